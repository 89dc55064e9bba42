"""The HTTP server: one event loop that moves all bytes, and pools of threads that run the app.

It buffers as nginx does. A request gets a thread only once it has wholly arrived, and gives the
thread back before its reply is read. So slow or silent clients hold up nobody, however many.
"""

import logging
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial
from selectors import EVENT_READ

from flask import Flask
from werkzeug.exceptions import HTTPException

from translator_server.web.access import access_of
from translator_server.web.admission import MAX_ADMIN_CALLS, SMALL_BODY_BYTES
from translator_server.web.bodies import body_limit_of
from translator_server.web.context import service
from translator_server.web.process.buffers import BufferBudget
from translator_server.web.process.connection import Connection
from translator_server.web.process.loop import EventLoop, run_guarded
from translator_server.web.process.reader import Environ, RequestReader
from translator_server.web.process.threads import Job, ThreadPool

logger = logging.getLogger(__name__)

# This many connections are accepted in a row, before the open ones get their turn again.
_ACCEPTS_IN_A_ROW = 256

# Requests that are arriving may hold this much, or the largest body that a route takes if that is
# more. Callers that have not shown a key yet have the smaller share.
_AUTHORIZED_BYTES = 128 * 2**20
_UNAUTHORIZED_BYTES = 32 * 2**20
_UNREAD_REPLY_BYTES = 128 * 2**20
# No budget counts a body that has arrived, until the guard does. So past this much in all, a large
# body does not wait for its turn to start.
_POSTPONED_BYTES = 16 * 2**20
# The system would buffer megabytes for each client that does not read, and so hide that it stalls.
_UNSENT_IN_SYSTEM_BYTES = 64 * 1024

# Each translation slot has a thread. When all are taken, these further ones send the refusals.
_REFUSAL_THREADS = 4
_PROBE_THREADS = 2
_READ_THREADS = 32

_SWEEP_SECONDS = 0.2
# Each refusal takes the loop a moment, so thousands that are due together are spread out.
_EXPIRIES_IN_A_SWEEP = 200
# At shutdown, clients have this long to read their replies.
_CLOSING_SECONDS = 5


class HttpServer:
    def __init__(self, app: Flask, max_connections: int) -> None:
        self.app = app
        self.loop = EventLoop()
        self.stopping = False
        self.authorized_requests = BufferBudget(lambda: self._at_least_a_body(_AUTHORIZED_BYTES))
        self.unauthorized_requests = BufferBudget(
            lambda: self._at_least_a_body(_UNAUTHORIZED_BYTES)
        )
        self.unread_replies = BufferBudget(lambda: _UNREAD_REPLY_BYTES)

        self._max_connections = max_connections
        self._postponed_bytes = 0
        # The connection whose client has been silent for longest is first.
        self._connections: OrderedDict[Connection, None] = OrderedDict()
        # Each kind of route has its own threads, so that a probe never queues behind translations.
        slots = service(app).admission.slots_at_start or max_connections
        self._translations = ThreadPool(slots + _REFUSAL_THREADS)
        self._probes = ThreadPool(_PROBE_THREADS)
        self._others = ThreadPool(MAX_ADMIN_CALLS + _READ_THREADS)
        self._pool_for_route = lru_cache(maxsize=256)(self._choose_pool)

    def serve(self, listener: socket.socket, goes_on: Callable[[], bool]) -> None:
        """Serve until `goes_on`, which is polled, says no. Then let the last replies leave."""
        # Connections inherit these options.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if option := getattr(socket, "TCP_NOTSENT_LOWAT", None):
            listener.setsockopt(socket.IPPROTO_TCP, option, _UNSENT_IN_SYSTEM_BYTES)
        listener.setblocking(False)
        accept = partial(self._accept, listener, listener.getsockname())
        while goes_on():
            # Accepting pauses until here if the system has refused a connection.
            self.loop.watch(listener, EVENT_READ, accept)
            self._run_for(_SWEEP_SECONDS)
            self._sweep()

        self.loop.unwatch(listener)
        listener.close()
        self.stopping = True
        gives_up = time.monotonic() + _CLOSING_SECONDS
        while self._connections and time.monotonic() < gives_up:
            self._run_for(_SWEEP_SECONDS / 4)
            for connection in list(self._connections):
                if connection.state in ("idle", "receiving"):
                    connection.expire()
            self._sweep()
        self.loop.close()

    def _run_for(self, seconds: float) -> None:
        ends = time.monotonic() + seconds
        while (left := ends - time.monotonic()) > 0:
            self.loop.run_once(left)

    def _accept(self, listener: socket.socket, address: tuple[str, int]) -> None:
        for _ in range(_ACCEPTS_IN_A_ROW):
            try:
                sock, client = listener.accept()
            except BlockingIOError:
                return
            except ConnectionError:
                continue
            except OSError as error:
                logger.error("A connection could not be accepted: %s", error)
                self.loop.unwatch(listener)
                return
            sock.setblocking(False)
            connection = Connection(self, sock, RequestReader(address, client))
            self._connections[connection] = None
            if len(self._connections) > self._max_connections:
                # The new connection takes the place of the one that has been silent longest.
                next(each for each in self._connections if each.state != "answering").close()
            # Its request has usually arrived with it, and need not wait for the next turn.
            run_guarded(connection.receive)

    def _sweep(self) -> None:
        """One pass over all deadlines costs less than a timer for each request would."""
        now = time.monotonic()
        expired = [each for each in self._connections if each.deadline <= now]
        for connection in expired[:_EXPIRIES_IN_A_SWEEP]:
            # An earlier expiry may have evicted this one.
            if connection.deadline <= now:
                run_guarded(connection.expire)

    def _at_least_a_body(self, capacity: int) -> int:
        limits = service(self.app).server.config.limits
        views = self.app.view_functions.values()
        return max(capacity, *(body_limit_of(view, limits).max_bytes for view in views))

    # Connections call these.

    def touched(self, connection: Connection) -> None:
        self._connections.move_to_end(connection)

    def closed(self, connection: Connection) -> None:
        del self._connections[connection]

    def start(self, environ: Environ, job: Job) -> None:
        pool = self._pool_for_route(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        size = len(environ["wsgi.input"].getvalue())
        may_wait = size <= SMALL_BODY_BYTES or self._postponed_bytes + size <= _POSTPONED_BYTES
        if pool is self._probes or not may_wait:
            pool.submit(job)
        else:
            self._postponed_bytes += size
            self.loop.postpone(partial(self._start_in_turn, pool, job, size))

    def _start_in_turn(self, pool: ThreadPool, job: Job, size: int) -> None:
        """In a crowd, start one job at a time, and let it have the GIL before the next.

        The GIL knows no priority. If hundreds of threads wanted it at once, the loop would get
        only every hundredth turn, and a probe would lie unread for seconds.
        """
        self._postponed_bytes -= size
        if not self.loop.has_backlog:
            pool.submit(job)
            return
        begun = threading.Event()

        def signal_and_run() -> None:
            begun.set()
            job()

        if pool.submit(signal_and_run):
            begun.wait(_SWEEP_SECONDS)

    def _choose_pool(self, method: str, path: str) -> ThreadPool:
        try:
            endpoint, _ = self.app.url_map.bind("").match(
                path.encode("latin-1").decode(errors="replace"), method
            )
        except HTTPException:
            return self._others
        if endpoint in ("opennmt.health", "opennmt.ready"):
            return self._probes
        is_translation = access_of(self.app.view_functions[endpoint]) == "translate"
        return self._translations if is_translation else self._others
