"""gunicorn's threaded worker, changed so that slow clients and overload hold up nobody else.

The worker has a main loop, which polls idle connections, and a pool of threads, each of which
answers one request at a time. Only `handle_request` and `handle_error` run on those threads, so
the state here needs no lock. It differs from gunicorn's worker in these ways:

- A new connection gets a thread only once it has sent something.
- A pool of its own refuses translations past the limit, so probes do not queue behind them.
- A connection that is closing lingers in the poller, instead of blocking the main loop.
- Broken HTTP is answered in JSON, and is not quoted in the log.
"""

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

from translator_server.web.access import access_of
from translator_server.web.context import Service, service
from translator_server.web.record import new_request_id

logger = logging.getLogger(__name__)

# A client that sends or reads no byte for this long is dropped.
SILENCE_SECONDS = 20
# A closing connection is kept until its client has sent nothing for this long.
_LINGER_SECONDS = 2.0
# At shutdown, an idle connection has this long to send a request.
_IDLE_SECONDS_AT_SHUTDOWN = 0.1
_REFUSAL_THREADS = 2
# A request releases its slot a moment before the main loop hears that it has ended. The main
# loop's count of translations may therefore be too high, and it allows for this many.
_FINISHING_TRANSLATIONS = 8
# To reuse a connection, gunicorn skips an unread body up to this size. Past it, it closes.
_MAX_SKIPPED_BYTES = 65536
_TOO_LONG = {
    errors.LimitRequestLine: (414, "The URL is too long. Send the text in the body."),
    errors.LimitRequestHeaders: (431, "The headers are too large. Send fewer or shorter ones."),
}


class ResponsiveWorker(ThreadWorker):
    @property
    def service(self) -> Service:
        return service(self.wsgi)

    def run(self) -> None:
        # Each closing connection, with the time at which to close it. The earliest is first.
        self._lingering: dict[TConn, float] = {}
        # The connections that are on the main pool for a translation.
        self._translating: set[TConn] = set()
        self._translation_paths = {
            rule.rule.encode()
            for rule in self.wsgi.url_map.iter_rules()
            if access_of(self.wsgi.view_functions[rule.endpoint]) == "translate"
        }
        self._refusal_pool = ThreadPoolExecutor(
            _REFUSAL_THREADS, initializer=self.service.admission.refuse_on_this_thread
        )
        # An engine needs the GIL at each decoding step. By default it would wait 5 ms for it.
        sys.setswitchinterval(0.001)
        super().run()

    def accept(self, listener: socket.socket) -> None:
        """Accept every waiting connection.

        gunicorn accepts one on each turn of its loop, which leaves a probe behind all the others.
        """
        while self.nr_conns < self.worker_connections:
            before = self.nr_conns
            super().accept(listener)
            if self.nr_conns == before:
                return

    def enqueue_req(self, conn: TConn) -> None:
        """Give a connection to a thread or, if it is new and silent, to the poller."""
        if conn.initialized or conn.data_ready:
            self._submit(conn)
            return
        silence = struct.pack("ll", SILENCE_SECONDS, 0)
        with contextlib.suppress(OSError):
            conn.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, silence)
            conn.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, silence)
        conn.set_timeout()
        self.pending_conns.append(conn)
        # gunicorn's callback sets `data_ready`, and calls this method again.
        on_readable = partial(self.on_pending_socket_readable, conn)
        self.poller.register(conn.sock, selectors.EVENT_READ, on_readable)

    def _submit(self, conn: TConn) -> None:
        pool = self.tpool
        if self._is_translation(conn):
            slots = self.service.admission.translation_slots(self.service.server.config.limits)
            if len(self._translating) < slots + _FINISHING_TRANSLATIONS:
                self._translating.add(conn)
            else:
                pool = self._refusal_pool
        # `method_queue` runs `finish_request` on the main loop.
        pool.submit(self.handle, conn).add_done_callback(
            lambda outcome: self.method_queue.defer(self.finish_request, conn, outcome)
        )

    def _is_translation(self, conn: TConn) -> bool:
        """Peek at the request line, such as `POST /translate?q=a HTTP/1.1`, and leave it unread."""
        try:
            start = conn.sock.recv(512, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError:
            return False
        _, _, after_method = start.partition(b" ")
        url, _, _ = after_method.partition(b" ")
        path, _, _ = url.partition(b"?")
        return path in self._translation_paths

    def handle_request(self, req: Any, conn: TConn) -> Any:
        # If a large body is refused unread, the connection has to close. The reply's headers must
        # say so, and that is decided here. A chunked body has no length, and may be large.
        length = getattr(req.body.reader, "length", None)
        if length is None or length >= _MAX_SKIPPED_BYTES:
            req.force_close()
        return super().handle_request(req, conn)

    def handle_error(self, req: Any, client: socket.socket, address: Any, error: Exception) -> None:
        """gunicorn would answer in HTML and log the request line, which may hold a key or text."""
        cause = type(error).__name__
        status, message = _TOO_LONG.get(type(error), (400, f"This is not valid HTTP ({cause})."))
        code = "bad_request" if status == 400 else "too_large"
        request_id = new_request_id()
        fields = {"id": request_id, "status": status, "code": code, "cause": cause}
        logger.info("request", extra={"fields": fields})
        body = json.dumps({"status": "error", "error": message, "code": code})
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            f"X-Request-Id: {request_id}\r\n\r\n"
        )
        with contextlib.suppress(OSError):
            client.sendall((head + body).encode())

    def finish_request(self, conn: TConn, outcome: "Future[Any]") -> None:
        """Take a connection back from its thread. A false result means that it should close."""
        self._translating.discard(conn)
        if outcome.cancelled() or outcome.exception() or outcome.result():
            super().finish_request(conn, outcome)
        else:
            self._linger(conn)

    def _linger(self, conn: TConn) -> None:
        """Stop writing, and discard input until the client closes or falls silent.

        Closing a socket with unread input resets it, and the client may then lose its reply.
        gunicorn also waits for that input, but it blocks the main loop while it does.
        """
        try:
            conn.sock.setblocking(False)
            conn.sock.shutdown(socket.SHUT_WR)
        except OSError:
            self._close(conn)
            return
        self._lingering[conn] = time.monotonic() + _LINGER_SECONDS
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(self._discard_input, conn))

    def _discard_input(self, conn: TConn, client: socket.socket) -> None:
        try:
            data = client.recv(2**20)
        except OSError:
            data = b""
        if data:
            # Moving the entry to the end keeps the deadlines in order.
            del self._lingering[conn]
            self._lingering[conn] = time.monotonic() + _LINGER_SECONDS
        else:
            self._stop_lingering(conn)

    def murder_pending(self) -> None:
        """Close the connections whose time is up. gunicorn calls this on each turn of its loop."""
        now = time.monotonic()
        if not self.alive:
            for conn in (*self.pending_conns, *self.keepalived_conns):
                conn.timeout = min(conn.timeout, now + _IDLE_SECONDS_AT_SHUTDOWN)
        super().murder_pending()
        while self._lingering:
            conn, deadline = next(iter(self._lingering.items()))
            if deadline > now:
                break
            self._stop_lingering(conn)

    def _stop_lingering(self, conn: TConn) -> None:
        del self._lingering[conn]
        self.poller.unregister(conn.sock)
        self._close(conn)

    def _close(self, conn: TConn) -> None:
        self.nr_conns -= 1
        conn.close()
