"""The event loop: it waits for sockets, and runs what other threads hand to it.

asyncio would do too, but its transports let no other thread write. Handing every reply back to the
loop costs a wake-up and four more system calls, each of which gives up the GIL.
"""

import contextlib
import logging
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable

from translator_server.telemetry.logs import without_message

logger = logging.getLogger(__name__)

Callback = Callable[[], None]

# In each turn, postponed work gets this share of the time that the sockets took, so that it never
# starves, and this long at least.
_POSTPONED_SHARE = 0.25
_MIN_POSTPONED_SECONDS = 0.002


class EventLoop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._handed_over: deque[Callback] = deque()
        self._postponed: deque[Callback] = deque()
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        self.watch(self._bell, selectors.EVENT_READ, self._run_handed_over)

    def watch(self, sock: socket.socket, event: int, callback: Callback) -> None:
        """Call back whenever the socket is ready for this event, in place of any earlier one."""
        # The selector is given numbers, as its KeyError takes two system calls to show a socket.
        try:
            self._selector.modify(sock.fileno(), event, callback)
        except KeyError:
            self._selector.register(sock.fileno(), event, callback)

    def unwatch(self, sock: socket.socket) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(sock.fileno())

    def hand_over(self, callback: Callback) -> None:
        """Have the loop call back. This is the only method that another thread may use."""
        self._handed_over.append(callback)
        # A bell that is full has been rung already, and one that is closed has no listener.
        with contextlib.suppress(OSError):
            self._bell_push.send(b"\0")

    def postpone(self, callback: Callback) -> None:
        """Call back, in turn, once the sockets that are ready have been served.

        A probe is only recognised once it is read, so reading comes before all work that can wait.
        """
        self._postponed.append(callback)

    @property
    def has_backlog(self) -> bool:
        return bool(self._postponed)

    def run_once(self, timeout: float) -> None:
        ready = self._selector.select(0 if self._postponed else timeout)
        started = time.monotonic()
        for key, _ in ready:
            run_guarded(key.data)
        now = time.monotonic()
        ends = now + max(_MIN_POSTPONED_SECONDS, (now - started) * _POSTPONED_SHARE)
        while self._postponed and time.monotonic() < ends:
            run_guarded(self._postponed.popleft())

    def close(self) -> None:
        self._selector.close()
        self._bell.close()
        self._bell_push.close()

    def _run_handed_over(self) -> None:
        self._bell.recv(4096)
        for _ in range(len(self._handed_over)):
            run_guarded(self._handed_over.popleft())


def run_guarded(callback: Callback) -> None:
    """A fault in handling one connection must not end the loop that serves all of them."""
    try:
        callback()
    except Exception as error:
        logger.error("The handling of a connection failed: %s", without_message(error))
