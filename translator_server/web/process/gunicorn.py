"""Runs the HTTP server in a gunicorn worker, which drains on SIGTERM and reloads on SIGHUP."""

import contextlib
import gc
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
from gunicorn.workers.base import Worker

from translator_server.config.schema import Config
from translator_server.errors import ServerModelError
from translator_server.telemetry.traces import stop_tracing
from translator_server.web.admission import GRACE_SECONDS
from translator_server.web.context import Service, service
from translator_server.web.process.http_server import HttpServer
from translator_server.web.protocols.admin import reload_config

logger = logging.getLogger(__name__)

# Beside those of admitted requests, this many connections may be idle, arriving or refused.
_SPARE_CONNECTIONS = 4096
# These descriptors are kept for models, logs and downloads.
_RESERVED_FILES = 256
# The bounds of Python's switch interval, which grows with the requests under way.
_SHORTEST_SWITCH_SECONDS = 0.001
_LONGEST_SWITCH_SECONDS = 0.005
_SWITCH_SECONDS_FOR_EACH_REQUEST = 0.000025
_COLLECTOR_THRESHOLDS = gc.get_threshold()


def run_gunicorn(
    make_app: Callable[[Config], Flask], config: Config, listener: socket.socket
) -> None:
    """Serve until a signal ends the process. `make_app` is called in each new worker."""
    connections = config.limits.max_concurrent_requests + _SPARE_CONNECTIONS
    open_files = _raise_file_limit(connections + _RESERVED_FILES)
    settings = {
        "bind": f"fd://{listener.detach()}",
        "backlog": _SPARE_CONNECTIONS,
        # A second worker would have its own weights and registry.
        "workers": 1,
        "worker_class": _Worker,
        "logger_class": _Logger,
        "worker_connections": max(open_files // 2, open_files - _RESERVED_FILES),
        "timeout": 120,
        "graceful_timeout": GRACE_SECONDS + 10,
        "control_socket_disable": True,
    }
    # The collector would walk all the modules' objects again and again, and copy their pages.
    gc.freeze()
    _Master(_Application(make_app, config, settings)).run()


def _raise_file_limit(wanted: int) -> int:
    """Raise the limit on open files as far as the system allows. Return how many may be used."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed


def _set_switch_interval(requests: int) -> None:
    """An engine needs the GIL at each decoding step, and by default would wait 5 ms for it.

    But every thread that waits for the GIL wakes once in each interval. With hundreds of them, a
    short interval keeps the cores busy with nothing but that.
    """
    interval = requests * _SWITCH_SECONDS_FOR_EACH_REQUEST
    sys.setswitchinterval(min(max(interval, _SHORTEST_SWITCH_SECONDS), _LONGEST_SWITCH_SECONDS))


def _put_off_full_collections(holds_much_text: bool) -> None:
    """A full collection holds the GIL while it walks every sentence, which can take a second."""
    young, middle, full = _COLLECTOR_THRESHOLDS
    gc.set_threshold(young, middle, full * 100 if holds_much_text else full)


class _Application(BaseApplication):
    """Builds a worker's app. A worker that replaces a dead one starts from that one's state.

    The state is the last good config and the next free model id. It is kept in an unnamed file,
    which the master opens and every worker inherits.
    """

    def __init__(
        self, make_app: Callable[[Config], Flask], config: Config, settings: dict[str, Any]
    ) -> None:
        self._make_app = make_app
        self._settings = settings
        self._state_file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._save_state(config, next_id=0)
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        """gunicorn calls this in each new worker."""
        self._state_file.seek(0)
        config, next_id = pickle.loads(self._state_file.read())
        app = self._make_app(config)
        server = service(app).server
        server.next_id = max(server.next_id, next_id)
        server.on_change = lambda: self._save_state(server.config, server.next_id)
        return app

    def _save_state(self, config: Config, next_id: int) -> None:
        # A pickle marks its own end, so the rest of a longer, earlier one does no harm.
        os.pwrite(self._state_file.fileno(), pickle.dumps((config, next_id)), 0)


class _Master(Arbiter):
    def handle_hup(self) -> None:
        """Pass SIGHUP on. gunicorn would replace the worker, and lose every loaded model."""
        self.kill_workers(signal.SIGHUP)

    def handle_int(self) -> None:
        """Ctrl-C drains as SIGTERM does. A second Ctrl-C stops the server at once."""
        self.handle_term()

    def handle_ttin(self) -> None:
        """Ignore SIGTTIN, on which gunicorn would add a worker."""


class _Worker(Worker):
    def init_signals(self) -> None:
        self._app_loaded = threading.Event()
        self._exiting = False
        super().init_signals()
        signal.signal(signal.SIGINT, self.handle_exit)
        signal.signal(signal.SIGHUP, lambda *_: self._run_in_thread(reload_config))

    def handle_exit(self, number: int, frame: object) -> None:
        # Ctrl-C arrives twice: from the terminal, and as the master's SIGTERM.
        if not self._exiting:
            self._exiting = True
            self._run_in_thread(self._drain_and_stop)

    def handle_quit(self, number: int, frame: object) -> None:
        os._exit(0)

    def run(self) -> None:
        self._app_loaded.set()
        server = HttpServer(self.wsgi, self.cfg.worker_connections)
        server.serve(self.sockets[0].sock, self._goes_on)
        service(self.wsgi).server.close()
        stop_tracing()
        sys.stdout.flush()
        # A normal exit would wait for threads, such as a download or a batch that nobody wants.
        os._exit(0)

    def _goes_on(self) -> bool:
        if os.getppid() != self.ppid:
            # Whoever killed the master wants the server gone, and may need its port.
            logger.error("The master process has died, so the worker leaves at once.")
            os._exit(1)
        self.notify()
        admission = service(self.wsgi).admission
        _set_switch_interval(admission.active_translations)
        _put_off_full_collections(admission.holds_much_text)
        return bool(self.alive)

    def _run_in_thread(self, action: Callable[[Service], object]) -> None:
        """A signal's handler runs on the main loop, which has to go on answering requests."""

        def run_action() -> None:
            # A signal may arrive while the app is still being built.
            self._app_loaded.wait()
            # The action logs its own errors.
            with contextlib.suppress(ServerModelError):
                action(service(self.wsgi))

        threading.Thread(target=run_action, daemon=True).start()

    def _drain_and_stop(self, service: Service) -> None:
        """The port stays open during the drain, so new requests get a 503 instead of a reset."""
        admission = service.admission
        logger.info("Shutting down after %d requests under way.", admission.active_translations)
        admission.drain()
        super().handle_exit(signal.SIGTERM, None)


class _Logger(Logger):
    def setup(self, cfg: object) -> None:
        """Send gunicorn's warnings to our handler. Its debug lines would quote requests."""
        self.error_log.propagate = True
        self.error_log.setLevel(logging.WARNING)
