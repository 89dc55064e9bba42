"""One client's connection: it receives a whole request, has it answered, and sends the reply.

    idle → receiving → answering → sending → idle, or lingering until it closes

Only `answering` takes a thread, so a client that sends or reads slowly holds none. In that state
the thread alone writes to the socket and decides what comes next, and the event loop only watches
for a hang-up. In every other state the connection is the loop's.
"""

import contextlib
import logging
import math
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE
from typing import Literal, Protocol

from flask import Flask

from translator_server.errors import (
    BadRequestError,
    OverloadedError,
    ServerModelError,
    UnavailableError,
)
from translator_server.telemetry.logs import without_message
from translator_server.web.admission import SMALL_BODY_BYTES
from translator_server.web.context import DELIVERY, Delivery
from translator_server.web.guard import Screening, screen
from translator_server.web.process.buffers import BufferBudget
from translator_server.web.process.loop import EventLoop
from translator_server.web.process.reader import BrokenHttpError, Environ, RequestReader
from translator_server.web.process.threads import Job
from translator_server.web.process.writer import CONTINUE, error_reply, write_reply

logger = logging.getLogger(__name__)

# A client has this long to send its request, head and body together, or to read its reply. Each
# `MIN_BYTES_A_SECOND` bytes win it a second back, so a large body only has to keep moving.
TRANSFER_SECONDS = 20
MIN_BYTES_A_SECOND = 4096
# A load balancer usually closes an idle connection after 60 s. If the server closed it first, the
# balancer could send a request into a closed connection.
IDLE_SECONDS = 75
_LINGER_SECONDS = 2
_LARGE_READ_BYTES = 256 * 1024

State = Literal["idle", "receiving", "answering", "sending", "lingering", "closed"]


class Host(Protocol):
    """What a connection needs of the `HttpServer`."""

    app: Flask
    loop: EventLoop
    stopping: bool
    authorized_requests: BufferBudget
    unauthorized_requests: BufferBudget
    unread_replies: BufferBudget

    def touched(self, connection: "Connection") -> None: ...

    def closed(self, connection: "Connection") -> None: ...

    def start(self, environ: Environ, job: Job) -> None: ...


class Connection:
    def __init__(self, host: Host, sock: socket.socket, reader: RequestReader) -> None:
        self.state: State = "idle"
        # The host calls `expire` once this time has passed.
        self.deadline = time.monotonic() + IDLE_SECONDS
        self._host = host
        self._socket = sock
        self._reader = reader
        # What the guard said about the head of the request that is arriving, if it was asked.
        self._screening: Screening | None = None
        # What is left to send, and what to do once it has gone or the connection has closed.
        self._unsent = memoryview(b"")
        self._when_sent: Callable[[], None] = _do_nothing

        # While a request is answered, the loop notes what the client does in the next two fields.
        # Under this lock, the request's thread reads them and gives the connection back.
        self._lock = threading.Lock()
        self._early = b""
        self._has_left = False
        host.loop.watch(sock, EVENT_READ, self.receive)

    def expire(self) -> None:
        if self.state != "receiving":
            self.close()
        elif self._host.stopping:
            self._refuse(UnavailableError("The server is shutting down. Send the request again."))
        else:
            self._refuse(
                BadRequestError(
                    f"The request stalled. It has {TRANSFER_SECONDS} s to arrive, and longer only "
                    f"at {MIN_BYTES_A_SECOND} bytes a second or more. Send it again."
                )
            )

    def evict(self) -> None:
        if self.state == "receiving":
            self._refuse(OverloadedError("Too many large requests are arriving. Try again."))
        else:
            self.close()

    def close(self) -> None:
        if self.state == "closed":
            return
        self._enter("closed", math.inf)
        self._forget_request()
        self._host.closed(self)
        self._host.loop.unwatch(self._socket)
        self._socket.close()
        self._end_sending()

    # Receiving a request.

    def receive(self) -> None:
        # An event may be stale, because handling one connection can evict another.
        if self.state in ("sending", "closed"):
            return
        # No budget counts what is read ahead, so only a large body is read in large steps.
        is_large = self.state == "lingering" or self._reader.awaited_bytes > _LARGE_READ_BYTES
        try:
            data = self._socket.recv(_LARGE_READ_BYTES if is_large else SMALL_BODY_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        with self._lock:
            if self.state == "answering":
                self._note_early(data)
                return
        self._host.touched(self)
        if not data:
            self._on_end_of_input()
        elif self.state == "lingering":
            self._credit(len(data), _LINGER_SECONDS)
        else:
            self._read_request(data)

    def _note_early(self, data: bytes) -> None:
        self._early += data
        if not data:
            self._has_left = True
        if not data or len(self._early) >= SMALL_BODY_BYTES:
            self._host.loop.unwatch(self._socket)

    def _on_end_of_input(self) -> None:
        if self.state == "receiving":
            self._refuse(BadRequestError("The request was cut short. Send it again."))
        else:
            self.close()

    def _read_request(self, data: bytes) -> None:
        if self.state == "idle":
            # Some clients send a line break after a body. It begins no request.
            data = data.lstrip(b"\r\n")
            if not data:
                return
            self._enter("receiving", TRANSFER_SECONDS)
        reader = self._reader
        try:
            reader.feed(data)
            if not reader.is_complete:
                self._check_size()
        except BrokenHttpError as error:
            if reader.head is None:
                self._refuse_without_app(error.status, str(error))
            else:
                self._refuse(BadRequestError(f"{error} The body's chunks are broken."))
            return
        except ServerModelError as error:
            self._refuse(error.with_traceback(None))
            return

        if reader.is_complete:
            keep_alive = reader.keep_alive and not self._host.stopping
            environ, rest = reader.take()
            if rest:
                self._note_early(rest)
            self._dispatch(environ, keep_alive)
            return
        self._credit(len(data), TRANSFER_SECONDS)
        # A small request is not counted, so that a single sentence is never evicted.
        if reader.held_bytes > SMALL_BODY_BYTES:
            self._request_budget().hold(self, reader.held_bytes, len(data))

    def _check_size(self) -> None:
        """Have a large request screened by its head, so that no large body is read in vain."""
        head = self._reader.head
        if self._screening:
            self._screening.limit.check(self._reader.known_body_bytes)
        elif head and (self._reader.known_body_bytes > SMALL_BODY_BYTES or _awaits_continue(head)):
            self._host.loop.unwatch(self._socket)
            self._host.loop.postpone(partial(self._screen, head))

    def _screen(self, head: Environ) -> None:
        # The request may have expired or been evicted while it waited for its turn.
        if self._reader.head is not head:
            return
        self._host.loop.watch(self._socket, EVENT_READ, self.receive)
        self._request_budget().release(self)
        try:
            self._screening = screen(self._host.app, head)
            self._check_size()
        except ServerModelError as error:
            self._refuse(error.with_traceback(None))
            return
        if _awaits_continue(head):
            with contextlib.suppress(OSError):
                self._socket.send(CONTINUE)

    def _request_budget(self) -> BufferBudget:
        if self._screening and self._screening.is_authorized:
            return self._host.authorized_requests
        return self._host.unauthorized_requests

    def _refuse(self, error: ServerModelError) -> None:
        """Answer a request that has not wholly arrived. The app gives the error its shape."""
        if self._reader.head is None:
            self._refuse_without_app(error.status, str(error))
        else:
            self._dispatch(self._reader.head, keep_alive=False, refusal=error)

    def _refuse_without_app(self, status: int, message: str) -> None:
        self._forget_request()
        self._start_sending(memoryview(error_reply(status, message)), self._linger)

    def _forget_request(self) -> None:
        self._request_budget().release(self)
        self._screening = None
        self._reader.reset()

    def _dispatch(
        self, environ: Environ, keep_alive: bool, refusal: ServerModelError | None = None
    ) -> None:
        self._forget_request()
        self._enter("answering", math.inf)
        environ[DELIVERY] = Delivery(refusal, has_left=lambda: self._has_left)
        self._host.start(environ, partial(self._answer, environ, keep_alive))

    # Answering it. These run on the request's thread.

    def _answer(self, environ: Environ, keep_alive: bool) -> None:
        hand_over = self._host.loop.hand_over
        try:
            end, keep_alive = write_reply(self._host.app, environ, keep_alive, self._send_part)
            unsent = self._send_what_fits(memoryview(end))
        except BaseException as error:
            if not isinstance(error, OSError):
                logger.error("A reply broke off: %s", without_message(error))
            hand_over(self.close)
            return
        then = self._next_request if keep_alive else self._linger
        if unsent:
            hand_over(partial(self._start_sending, unsent, then))
            return
        with self._lock:
            if keep_alive and not self._early and not self._has_left:
                # This is the usual end, and the loop need not wake for it.
                self._enter("idle", IDLE_SECONDS)
                return
        hand_over(then)

    def _send_part(self, data: bytes) -> None:
        """A stream waits for each part to leave, so that it keeps pace with its reader."""
        if unsent := self._send_what_fits(memoryview(data)):
            sent = threading.Event()
            self._host.loop.hand_over(partial(self._start_sending, unsent, sent.set))
            sent.wait()
            if self.state == "closed":
                raise ConnectionAbortedError

    # Sending what the system could not take at once.

    def _send_what_fits(self, data: memoryview) -> memoryview:
        try:
            return data[self._socket.send(data) :]
        except BlockingIOError:
            return data

    def _start_sending(self, data: memoryview, then: Callable[[], None]) -> None:
        self._unsent = data
        self._when_sent = then
        self._enter("sending", TRANSFER_SECONDS)
        self._host.loop.watch(self._socket, EVENT_WRITE, self._on_writable)
        self._on_writable()

    def _on_writable(self) -> None:
        if self.state != "sending":
            return
        try:
            unsent = self._send_what_fits(self._unsent)
        except OSError:
            self.close()
            return
        sent = len(self._unsent) - len(unsent)
        self._unsent = unsent
        self._host.touched(self)
        if unsent:
            self._credit(sent, TRANSFER_SECONDS)
            # The whole reply stays in memory until its last byte has gone.
            self._host.unread_replies.hold(self, memoryview(unsent.obj).nbytes, sent)
            return
        self._enter("answering", math.inf)
        self._host.loop.watch(self._socket, EVENT_READ, self.receive)
        self._end_sending()

    def _end_sending(self) -> None:
        self._host.unread_replies.release(self)
        self._unsent = memoryview(b"")
        then = self._when_sent
        self._when_sent = _do_nothing
        then()

    # After the reply.

    def _next_request(self) -> None:
        if self.state == "closed":
            return
        self._enter("idle", IDLE_SECONDS)
        # If the client has closed its side, the loop reads that end again.
        self._host.loop.watch(self._socket, EVENT_READ, self.receive)
        early = self._early
        self._early = b""
        self._read_request(early)

    def _linger(self) -> None:
        """Stop writing, and discard input until the client closes or falls silent.

        Closing a socket with unread input resets it, and the client may then lose its reply.
        """
        try:
            self._socket.shutdown(socket.SHUT_WR)
        except OSError:
            self.close()
            return
        self._enter("lingering", _LINGER_SECONDS)
        self._host.loop.watch(self._socket, EVENT_READ, self.receive)

    def _enter(self, state: State, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.state = state

    def _credit(self, moved_bytes: int, most_seconds: float) -> None:
        earned = self.deadline + moved_bytes / MIN_BYTES_A_SECOND
        self.deadline = min(earned, time.monotonic() + most_seconds)


def _awaits_continue(head: Environ) -> bool:
    expects = head.get("HTTP_EXPECT", "").lower()
    return (expects, head["SERVER_PROTOCOL"]) == ("100-continue", "HTTP/1.1")


def _do_nothing() -> None:
    return None
