"""The process under gunicorn: one worker that drains on SIGTERM and reloads on SIGHUP."""

import contextlib
import logging
import os
import pickle
import resource
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from translator_server.config.schema import Config
from translator_server.errors import ServerModelError
from translator_server.telemetry.traces import stop_tracing
from translator_server.web.admission import GRACE_SECONDS
from translator_server.web.context import Service
from translator_server.web.process.worker import CarefulWorker
from translator_server.web.protocols.opennmt import reload_config

logger = logging.getLogger(__name__)


def run_gunicorn(
    make_app: Callable[[Config], Flask], config: Config, listener: socket.socket, threads: int
) -> None:
    settings = {
        "bind": f"fd://{listener.detach()}",
        # A second worker would have its own weights and registry.
        "workers": 1,
        "worker_class": _Worker,
        "logger_class": _Logger,
        "threads": threads,
        "worker_connections": max(threads + 1, _raise_file_limit(16 * threads) - 256),
        # Longer than a load balancer's usual 60 s, so that it is never the one surprised.
        "keepalive": 75,
        "timeout": 120,
        "graceful_timeout": GRACE_SECONDS + 10,
        "limit_request_line": 8190,
        "control_socket_disable": True,
        # Else any loopback caller could move the routes with a SCRIPT_NAME header.
        "forwarder_headers": "",
    }
    _Master(_Application(make_app, config, settings)).run()


def _raise_file_limit(wanted: int) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


class _Application(BaseApplication):
    def __init__(
        self, make_app: Callable[[Config], Flask], config: Config, settings: dict[str, Any]
    ) -> None:
        self._make_app, self._settings = make_app, settings
        # A nameless file that outlives a worker: the last good config, and the next free id.
        self._memory = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._remember(config, 0)
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        """Runs in each new worker."""
        self._memory.seek(0)
        config, next_id = pickle.loads(self._memory.read())
        app = self._make_app(config)
        server = app.extensions["translator_server"].server
        server.next_id = max(server.next_id, next_id)
        server.on_change = lambda: self._remember(server.config, server.next_id)
        return app

    def _remember(self, config: Config, next_id: int) -> None:
        os.pwrite(self._memory.fileno(), pickle.dumps((config, next_id)), 0)


class _Master(Arbiter):
    def handle_hup(self) -> None:
        """gunicorn would replace the worker, and with it every loaded model."""
        self.kill_workers(signal.SIGHUP)

    def handle_int(self) -> None:
        """Ctrl-C drains as SIGTERM does; a second one stops at once."""
        self.handle_term()

    def handle_ttin(self) -> None:
        """gunicorn would add a worker."""


class _Worker(CarefulWorker):
    def init_signals(self) -> None:
        self._has_app, self._leaving = threading.Event(), False
        super().init_signals()
        signal.signal(signal.SIGINT, self.handle_exit)
        signal.signal(signal.SIGHUP, lambda *_: self._in_thread(reload_config))

    def handle_exit(self, number: int, frame: object) -> None:
        if not self._leaving:
            self._leaving = True
            self._in_thread(self._drain)

    def handle_quit(self, number: int, frame: object) -> None:
        os._exit(0)

    def run(self) -> None:
        self._has_app.set()
        super().run()
        self.service.server.close()
        stop_tracing()
        sys.stdout.flush()
        # A download or a batch that nobody waits for must not hold up the exit.
        os._exit(0)

    def _in_thread(self, action: Callable[[Service], object]) -> None:
        def act() -> None:
            self._has_app.wait()
            # The action has logged it.
            with contextlib.suppress(ServerModelError):
                action(self.service)

        threading.Thread(target=act, daemon=True).start()

    def _drain(self, service: Service) -> None:
        """The port stays open meanwhile, so that newcomers get a 503 and not a reset."""
        logger.info("Shutting down after %d requests under way.", service.admission.active)
        service.admission.drain()
        super().handle_exit(signal.SIGTERM, None)


class _Logger(Logger):
    def setup(self, cfg: object) -> None:
        """gunicorn's warnings go through our handler; its debug lines would quote requests."""
        self.error_log.propagate = True
        self.error_log.setLevel(logging.WARNING)
