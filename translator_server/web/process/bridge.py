"""Carries a connection's requests from gunicorn's event loop to Flask, and their replies back.

The loop receives a whole request, a thread runs the app, and the loop sends the reply. A streamed
reply takes a thread only while it makes its next chunk. So a slow client holds no thread.

Past the limit on connections or on arriving bytes, the slowest client is dropped. Refusing the
newest instead would let stalled clients keep all others out.
"""

import asyncio
import fcntl
import io
import math
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from termios import TIOCOUTQ
from typing import Any, Literal
from urllib.parse import unquote_to_bytes, urlsplit

from flask import Response
from gunicorn.asgi.protocol import ASGIProtocol

from translator_server.errors import BadRequestError, OverloadedError, ServerModelError
from translator_server.store.disk import store_error
from translator_server.web.bodies import SMALL_BODY, SMALL_BODY_BYTES
from translator_server.web.context import DELIVERY, Delivery, service
from translator_server.web.guard import screen

# A request has this long to arrive. Each `MIN_BYTES_A_SECOND` bytes add a second, up to this.
TRANSFER_SECONDS = 20
MIN_BYTES_A_SECOND = 4096
# A client may send or read nothing for this long. It is longer than a load balancer's usual 60 s,
# or that could send a request into a connection that we have just closed.
IDLE_SECONDS = 75
_DISCARD_SECONDS = 3
# The requests that are still arriving may take this much memory, not counting the largest.
ARRIVING_BYTES = 128 * 2**20
# From 64 KiB on, gunicorn calls `writelines`, which ignores flow control in early Python 3.12.
_PIECE_BYTES = 60 * 1024
# Up to this many requests may start at once. Beyond that, only `/ready` does not wait for its turn.
_BURST = 64

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Connection(ASGIProtocol):  # type: ignore[misc]
    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.app = self._start_request
        self.phase: Literal["idle", "head", "body", "reply"] = "idle"
        self._allow(IDLE_SECONDS)
        self._has_left = False
        self._lacks_key = False
        self._received, self._limit = 0, SMALL_BODY
        self._refusal: ServerModelError | None = None
        self._socket = transport.get_extra_info("socket")
        # Large buffers, the system's or the loop's, would hide how far the client has read.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _PIECE_BYTES)
        transport.set_write_buffer_limits(high=0)
        connections = self.worker.connections
        connections.add(self)
        if len(connections) > self.cfg.worker_connections:
            slowest = min(connections, key=lambda each: (each.deadline == math.inf, each.active_at))
            connections.remove(slowest)
            slowest.transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._refusal:
            self._allow(_DISCARD_SECONDS)
            return
        if self.phase == "idle":
            self.phase = "head"
        if self.phase != "reply":
            seconds = self.deadline - time.monotonic() + len(data) / MIN_BYTES_A_SECOND
            self._allow(min(seconds, TRANSFER_SECONDS))
        super().data_received(data)
        self._received += len(data) // self._limit.discount
        # A small request is not counted, so that a single sentence always gets in.
        if self._received > SMALL_BODY_BYTES:
            arriving = self.worker.arriving
            arriving[self] = self._received
            while sum(arriving.values()) - max(arriving.values()) > ARRIVING_BYTES:
                slowest = min(arriving, key=lambda each: (not each._lacks_key, each.deadline))
                slowest.drop(OverloadedError("Too many large requests are arriving. Try again."))

    def eof_received(self) -> bool:
        """Stay open for a reply that is due, as the client may have closed only its own side."""
        self._has_left = True
        if self.phase != "reply":
            self._allow(1)
        return self.phase != "idle" and not self._refusal

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._has_left = True
        self.worker.connections.discard(self)
        self.worker.arriving.pop(self, None)
        # gunicorn would leave `send` waiting.
        self.resume_writing()

    def drop(self, reason: ServerModelError) -> None:
        """Close the connection. A client whose body is arriving is told the reason first."""
        self.worker.arriving.pop(self, None)
        if self.phase == "body":
            self._refusal = reason
            self._request.cancel()
        else:
            self.transport.abort()

    def _allow(self, seconds: float) -> None:
        """The worker drops the connection unless its client moves on within this time."""
        self.active_at = time.monotonic()
        self.deadline = self.active_at + seconds

    async def _start_request(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._request = asyncio.create_task(self._serve(_environ(scope), receive, send))
            # gunicorn cancels this call after a hang-up, but the reply still has to be closed.
            await asyncio.shield(self._request)

    async def _serve(self, environ: Message, receive: Receive, send: Send) -> None:
        self.phase = "body"
        try:
            with suppress(asyncio.CancelledError):
                await self._read_body(environ, receive)
        except OSError as error:
            self._refusal = store_error("written", error.strerror)
        except ServerModelError as error:
            # The traceback would keep the body in memory.
            self._refusal = error.with_traceback(None)
        self.phase = "reply"
        self._allow(math.inf)
        self._received, self._limit = 0, SMALL_BODY
        self.worker.arriving.pop(self, None)
        environ[DELIVERY] = Delivery(self._refusal, has_left=lambda: self._has_left)
        # gunicorn does not tell an HTTP/1.0 client that its connection stays open.
        keep_alive = not self._refusal and environ["SERVER_PROTOCOL"] == "HTTP/1.1"
        with suppress(ConnectionError):
            await self._answer(environ, send, keep_alive)
        if self._refusal:
            # Closing with unread input resets the connection, and the client may lose the reply.
            self._allow(_DISCARD_SECONDS)
            while not self._has_left and (await receive())["type"] != "http.disconnect":
                pass
        self.phase = "idle"
        self._allow(IDLE_SECONDS)
        if self._has_left or not keep_alive:
            self.transport.close()

    async def _read_body(self, environ: Message, receive: Receive) -> None:
        declared = int(environ.get("CONTENT_LENGTH", 0))
        is_chunked = environ.pop("HTTP_TRANSFER_ENCODING", None)
        # The head of a large request is checked first, so that no large body is read in vain.
        if declared > SMALL_BODY_BYTES or is_chunked or "HTTP_EXPECT" in environ:
            self._limit, is_authorized = screen(self.worker.asgi, environ)
            self._lacks_key = not is_authorized
        self._limit.check(declared)
        body = self._limit.buffer()
        more_body = True
        while more_body and not self._refusal:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise BadRequestError("The request was cut short. Send it again.")
            body.write(message["body"])
            more_body = message["more_body"]
            self._limit.check(body.tell())
        environ["CONTENT_LENGTH"] = str(body.tell())
        body.seek(0)
        environ["wsgi.input"] = body

    async def _answer(self, environ: Message, send: Send, keep_alive: bool) -> None:
        path = environ["PATH_INFO"].encode("latin-1").decode(errors="replace")
        root = service(self.worker.asgi).url_root
        if self._refusal or path in ("/health", f"{root}/health"):
            # These never block, so they get no thread. Thousands of refusals may come at once, and
            # under load a thread would cost the probe several more turns of the loop.
            response = self._call_app(environ)
        elif len(self.worker.connections) <= _BURST or path == f"{root}/ready":
            response = await self.worker.in_thread(self._call_app, environ)
        else:
            # Start one thread at a time, or a burst of them would starve the loop of the GIL.
            await self.worker.turn.acquire()
            response = await self.worker.in_thread(self._call_app, environ, self.worker.turn)
        if not keep_alive:
            response.headers["Connection"] = "close"
        body, _, headers = response.get_wsgi_response(environ)
        status = response.status_code
        await send({"type": "http.response.start", "status": status, "headers": headers})
        if response.is_streamed:
            try:
                await self._stream(response, iter(body), send)
            finally:
                await self.worker.in_thread(response.close)
        else:
            with response:
                await self._write(b"".join(body), send)
        await send({"type": "http.response.body"})

    def _call_app(self, environ: Message, turn: asyncio.Lock | None = None) -> Response:
        if turn:
            self.worker.loop.call_soon_threadsafe(turn.release)
        with self.worker.asgi.request_context(environ):
            response: Response = self.worker.asgi.full_dispatch_request()
        return response

    async def _stream(self, response: Response, chunks: Iterator[bytes], send: Send) -> None:
        bytes_to_come = response.content_length or 0
        while (chunk := await self.worker.in_thread(next, chunks, None)) is not None:
            await self._write(chunk, send)
            bytes_to_come -= len(chunk)
            # A finished download deletes its file, so first wait until the client has it all.
            if bytes_to_come <= 0 and response.mimetype != "text/event-stream":
                await self._wait_until_acknowledged()

    async def _write(self, data: bytes, send: Send) -> None:
        """Return once the system has taken the data. Raise if the client has gone."""
        for start in range(0, len(data), _PIECE_BYTES):
            self._allow(IDLE_SECONDS)
            piece = data[start : start + _PIECE_BYTES]
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            if self.transport.is_closing():
                raise ConnectionResetError
        self._allow(math.inf)

    async def _wait_until_acknowledged(self) -> None:
        self._allow(IDLE_SECONDS)
        pause = 0.001
        while not self.transport.is_closing():
            if self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                break
            # Only Linux tells how many bytes the client's system has yet to acknowledge.
            if sys.platform != "linux" or not any(fcntl.ioctl(self._socket, TIOCOUTQ, bytes(4))):
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.5)
        self.transport.abort()
        raise ConnectionResetError


def _environ(scope: Message) -> Message:
    # A client that takes the server for a proxy sends the whole URL.
    path = scope["raw_path"] if scope["path"].startswith("/") else urlsplit(scope["raw_path"]).path
    environ = {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(),
    }
    for name, value in scope["headers"]:
        key = name.decode().upper().replace("-", "_")
        if key not in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            key = f"HTTP_{key}"
        text = value.decode("latin-1")
        environ[key] = f"{environ[key]},{text}" if key in environ else text
    return environ
