"""gunicorn's threaded worker, changed so that neither a slow client nor a crowd holds up others."""

import contextlib
import json
import logging
import selectors
import socket
import struct
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import Any

from gunicorn.http import errors
from gunicorn.workers.gthread import TConn, ThreadWorker

from translator_server.web.context import Service
from translator_server.web.record import new_id

logger = logging.getLogger(__name__)

# A client that sends or takes no byte for this long is dropped.
SILENCE_SECONDS = 20
_LINGER_SECONDS = 2.0
_REFUSING_THREADS = 2
# Connections that have given up their seat, and that the main loop has not got back yet.
_LEAVING = 8
# gunicorn skips at most this much of a body that was refused unread.
_SKIPPED_BYTES = 65536
_TOO_LONG = {
    errors.LimitRequestLine: (414, "The URL is too long. Send the text in the body."),
    errors.LimitRequestHeaders: (431, "The headers are too large. Send fewer or shorter ones."),
}


class CarefulWorker(ThreadWorker):
    @property
    def service(self) -> Service:
        found: Service = self.wsgi.extensions["translator_server"]
        return found

    def run(self) -> None:
        self._lingering: dict[TConn, float] = {}
        self._translating: set[TConn] = set()
        self._translation_paths = {
            rule.rule.encode()
            for rule in self.wsgi.url_map.iter_rules()
            if getattr(self.wsgi.view_functions[rule.endpoint], "access", None) == "translate"
        }
        self._refusals = ThreadPoolExecutor(
            _REFUSING_THREADS, initializer=self.service.admission.refuse_on_this_thread
        )
        # An engine needs the interpreter at each step, and should not wait 5 ms for it.
        sys.setswitchinterval(0.001)
        super().run()

    def accept(self, listener: socket.socket) -> None:
        """All that wait: one on each turn would leave a probe behind a crowd of newcomers."""
        before = -1
        while before < self.nr_conns < self.worker_connections:
            before = self.nr_conns
            super().accept(listener)

    def enqueue_req(self, conn: TConn) -> None:
        """A new connection waits in the poller until it has spoken, and holds no thread."""
        if conn.initialized or conn.data_ready:
            self._hand_over(conn)
            return
        with contextlib.suppress(OSError):
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                conn.sock.setsockopt(
                    socket.SOL_SOCKET, option, struct.pack("ll", SILENCE_SECONDS, 0)
                )
        conn.set_timeout()
        self.pending_conns.append(conn)
        on_readable = partial(self.on_pending_socket_readable, conn)
        self.poller.register(conn.sock, selectors.EVENT_READ, on_readable)

    def handle_request(self, req: Any, conn: TConn) -> Any:
        # If such a body is refused the connection has to close, and the reply should say so.
        if getattr(req.body.reader, "length", _SKIPPED_BYTES) >= _SKIPPED_BYTES:
            req.force_close()
        return super().handle_request(req, conn)

    def finish_request(self, conn: TConn, outcome: "Future[Any]") -> None:
        """Closing with unread input would reset the reply. gunicorn waits for it on this loop."""
        self._translating.discard(conn)
        if outcome.cancelled() or outcome.exception() or outcome.result():
            super().finish_request(conn, outcome)
            return
        try:
            conn.sock.setblocking(False)
            conn.sock.shutdown(socket.SHUT_WR)
        except OSError:
            self.nr_conns -= 1
            conn.close()
        else:
            self._lingering[conn] = time.monotonic() + _LINGER_SECONDS
            self.poller.register(conn.sock, selectors.EVENT_READ, partial(self._discard, conn))

    def murder_pending(self) -> None:
        """gunicorn calls this on each turn of its loop."""
        now = time.monotonic()
        if not self.alive:
            for conn in (*self.pending_conns, *self.keepalived_conns):
                conn.timeout = min(conn.timeout, now + 0.1)
        super().murder_pending()
        while self._lingering and self._lingering[conn := next(iter(self._lingering))] <= now:
            self._close(conn)

    def handle_error(self, req: Any, client: socket.socket, address: Any, error: Exception) -> None:
        """gunicorn would answer in HTML, and log the request line with its key or text."""
        kind = type(error)
        status, message = _TOO_LONG.get(kind, (400, f"This is not valid HTTP ({kind.__name__})."))
        code, request_id = "bad_request" if status == 400 else "too_large", new_id()
        fields = {"id": request_id, "status": status, "code": code, "cause": kind.__name__}
        logger.info("request", extra={"fields": fields})
        body = json.dumps({"status": "error", "error": message, "code": code})
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            f"X-Request-Id: {request_id}\r\n\r\n"
        )
        with contextlib.suppress(OSError):
            client.sendall((head + body).encode())

    def _hand_over(self, conn: TConn) -> None:
        """Translations past the limit queue for threads of their own, and not ahead of probes."""
        pool = self.tpool
        if self._is_translation(conn):
            seats = self.service.admission.seats(self.service.server.config.limits)
            if len(self._translating) < seats + _LEAVING:
                self._translating.add(conn)
            else:
                pool = self._refusals
        pool.submit(self.handle, conn).add_done_callback(
            lambda outcome: self.method_queue.defer(self.finish_request, conn, outcome)
        )

    def _is_translation(self, conn: TConn) -> bool:
        try:
            line = conn.sock.recv(512, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError:
            return False
        target = line.partition(b" ")[2].partition(b" ")[0]
        return target.partition(b"?")[0] in self._translation_paths

    def _discard(self, conn: TConn, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if client.recv(1 << 20):
                # Moved to the end, which keeps the deadlines in order.
                del self._lingering[conn]
                self._lingering[conn] = time.monotonic() + _LINGER_SECONDS
                return
        self._close(conn)

    def _close(self, conn: TConn) -> None:
        del self._lingering[conn]
        self.poller.unregister(conn.sock)
        self.nr_conns -= 1
        conn.close()
