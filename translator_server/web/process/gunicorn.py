"""Runs the app in gunicorn's ASGI worker, which drains on SIGTERM and reloads on SIGHUP."""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.gasgi import ASGIWorker

from translator_server.config.schema import Config
from translator_server.errors import BadRequestError, ServerModelError, UnavailableError
from translator_server.machine import raise_file_limit
from translator_server.telemetry.logs import hide_error_message
from translator_server.telemetry.traces import stop_tracing
from translator_server.web.admission import GRACE_SECONDS
from translator_server.web.context import service
from translator_server.web.process.bridge import IDLE_SECONDS, Connection
from translator_server.web.protocols.admin import reload_config

logger = logging.getLogger(__name__)

# This many connections are allowed on top of `max_concurrent_requests`.
_SPARE_CONNECTIONS = 4096
# These descriptors are kept for models, logs and downloads.
_RESERVED_FILES = 256


def run_gunicorn(
    make_app: Callable[[Config], Flask], config: Config, listener: socket.socket
) -> None:
    """Serve until a signal ends the process. `make_app` is called in each new worker."""
    connections = config.limits.max_concurrent_requests + _SPARE_CONNECTIONS
    open_files = raise_file_limit(connections + _RESERVED_FILES)
    settings = {
        "bind": f"fd://{listener.detach()}",
        # A second worker would have its own weights and registry.
        "workers": 1,
        "worker_class": _Worker,
        "logger_class": _Logger,
        "asgi_loop": "asyncio",
        "worker_connections": max(open_files // 2, open_files - _RESERVED_FILES),
        "keepalive": IDLE_SECONDS,
        "limit_request_line": 8190,
        # No peer may send headers with underscores, which WSGI cannot tell from hyphens.
        "forwarded_allow_ips": "",
        "timeout": 120,
        "graceful_timeout": GRACE_SECONDS + 10,
        "control_socket_disable": True,
    }
    # The worker's collections would write to every imported object, and so copy the shared pages.
    gc.freeze()
    # A full collection stops every thread, for 0.4 s beside thousands of connections. At Python's
    # own threshold, their arrival sets off several in a row.
    gc.set_threshold(10_000)
    _Master(_Application(make_app, config, settings)).run()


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
        # There is no need to truncate the file: a pickle marks its own end.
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


class _Worker(ASGIWorker):
    def init_signals(self) -> None:
        super().init_signals()
        self.connections: set[Connection] = set()
        # The bytes of each large request that the app does not have yet.
        self.arriving: dict[Connection, int] = {}
        self.turn = asyncio.Lock()
        self._stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.add_signal_handler(number, self._stop.set)
        self.loop.add_signal_handler(signal.SIGHUP, self.loop.run_in_executor, None, self._reload)
        signal.signal(signal.SIGQUIT, lambda *_: os._exit(0))

    def run(self) -> None:
        for name in ("gunicorn.error", "asyncio"):
            logging.getLogger(name).addFilter(hide_error_message)
        # Any connection can get a thread, so no probe waits. Admission limits how many are busy.
        threads = ThreadPoolExecutor(self.cfg.worker_connections, "request")
        self.in_thread = partial(self.loop.run_in_executor, threads)
        self.loop.call_soon(self._tick)
        self.loop.run_until_complete(self._serve_and_drain())
        service(self.asgi).server.close()
        stop_tracing()
        sys.stdout.flush()
        # A normal exit would wait for threads, such as a download or a batch that nobody wants.
        os._exit(0)

    async def _serve_and_drain(self) -> None:
        server = await self.loop.create_server(
            lambda: Connection(self), sock=self.sockets[0].sock, backlog=_SPARE_CONNECTIONS
        )
        await self._stop.wait()
        gives_up = time.monotonic() + GRACE_SECONDS + 5
        admission = service(self.asgi).admission
        logger.info("Shutting down after %d requests under way.", admission.active_translations)
        # The port stays open during the drain, so new requests get a 503 instead of a reset.
        await asyncio.to_thread(admission.drain)
        server.close()
        self.alive = False
        while self.connections and time.monotonic() < gives_up:
            await asyncio.sleep(0.05)
            for connection in [each for each in self.connections if each.phase != "reply"]:
                connection.drop(UnavailableError("The server is shutting down. Try again."))

    def _reload(self) -> None:
        # A reload logs its own errors.
        with suppress(ServerModelError):
            reload_config(service(self.asgi))

    def _tick(self) -> None:
        self.loop.call_later(0.2, self._tick)
        if os.getppid() != self.ppid:
            # Whoever killed the master wants the server gone, and may need its port.
            logger.error("The master process has died, so the worker leaves at once.")
            os._exit(1)
        self.notify()
        now = time.monotonic()
        for connection in [each for each in self.connections if each.deadline < now]:
            connection.drop(BadRequestError("The request stalled. Send it again."))
        # An engine needs the GIL at each decoding step, and by default would wait 5 ms for it. But
        # each waiting thread wakes once an interval, so the interval grows with their number.
        requests = service(self.asgi).admission.active_translations
        sys.setswitchinterval(min(max(requests * 0.000025, 0.001), 0.005))


class _Logger(Logger):
    def setup(self, cfg: object) -> None:
        """Send gunicorn's warnings to our handler. Its debug lines would quote requests."""
        self.error_log.propagate = True
        self.error_log.setLevel(logging.WARNING)
