"""How many requests, and how much text, are let in at once; and letting them finish."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from translator_server.config.schema import Limits
from translator_server.errors import OverloadedError, UnavailableError

MAX_ADMIN_CALLS = 16
# All requests together hold at most this many bodies of the largest size.
BODIES_AT_ONCE = 4
# Smaller bodies always fit, so that documents cannot crowd out single sentences.
SMALL_BODY_BYTES = 16 * 1024
GRACE_SECONDS = 60


@dataclass
class Seat:
    admin: bool
    size: int = 0


class Admission:
    def __init__(self, threads_for: int | None = None) -> None:
        """`threads_for` is the number of requests that the process was started with threads for."""
        self.threads_for = threads_for
        self.draining = False
        self._grace_ends = float("inf")
        self._changed = threading.Condition()
        self._seats: Counter[bool] = Counter()
        self._bytes = 0
        self._thread = threading.local()

    @property
    def active(self) -> int:
        return self._seats[False]

    def seats(self, limits: Limits) -> int:
        wanted = limits.max_concurrent_requests
        return min(wanted, self.threads_for or wanted)

    def refuse_on_this_thread(self) -> None:
        """For a thread that answers refusals, and so must never be held by a translation."""
        self._thread.refuses = True

    def admit(self, admin: bool, limits: Limits) -> Seat:
        limit = MAX_ADMIN_CALLS if admin else self.seats(limits)
        with self._changed:
            if self.draining:
                raise UnavailableError("The server is shutting down. Try again when it is back.")
            if self._seats[admin] >= limit or hasattr(self._thread, "refuses"):
                raise OverloadedError(f"{limit} requests are under way. Try again shortly.")
            self._seats[admin] += 1
        return Seat(admin)

    def hold(self, seat: Seat, size: int, limits: Limits) -> None:
        """Count a request's body, as far as it is known, against the text that may wait."""
        if size <= max(seat.size, SMALL_BODY_BYTES):
            return
        with self._changed:
            if self._bytes - seat.size + size > BODIES_AT_ONCE * limits.max_body_bytes:
                raise OverloadedError("Too much text is waiting. Try again shortly.")
            self._bytes += size - seat.size
            seat.size = size

    def leave(self, seat: Seat) -> None:
        with self._changed:
            self._seats[seat.admin] -= 1
            self._bytes -= seat.size
            self._changed.notify_all()

    def drain(self, grace: float = GRACE_SECONDS) -> None:
        """Admit no more, and return when every admitted request has its answer."""
        with self._changed:
            self.draining = True
            self._grace_ends = time.monotonic() + grace
            # Past the grace, `check_grace` turns what is left into errors within a moment.
            self._changed.wait_for(lambda: not self._seats.total(), grace + 1)

    def check_grace(self) -> None:
        if time.monotonic() > self._grace_ends:
            raise UnavailableError(
                "The server shut down before this request finished. Send it again."
            )
