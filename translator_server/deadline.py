"""Decides when a waiting request must give up."""

import math
import time

from translator_server.errors import DeadlineError
from translator_server.messages import Call

# How often a waiting request checks that its client is still there.
POLL_SECONDS = 0.2


class Deadline:
    """A request gives up at its own deadline, when it has stalled, or when its client has gone.

    Every wait has the form `while not event.wait(deadline.check())`.
    """

    def __init__(
        self, call: Call, stall: str | None = "The model is loading or overloaded"
    ) -> None:
        """`stall` says what a stall means here. A pass that waits for nothing has None."""
        self.call = call
        self._stall = stall
        self._stall_timeout = call.stall_timeout if stall else math.inf
        self._last_progress = self._last_poll = time.monotonic()

    def note_progress(self) -> None:
        """Start the stall timeout again."""
        self._last_progress = time.monotonic()

    def check(self) -> float:
        """Raise if the request must give up. Else return the seconds until the next check."""
        call = self.call
        now = time.monotonic()
        if call.deadline is not None and now >= call.deadline:
            raise DeadlineError(
                "The request passed its deadline. Raise X-Request-Timeout, or send less text."
            )
        stalls_at = self._last_progress + self._stall_timeout
        if now >= stalls_at:
            raise DeadlineError(
                f"No sentence of the request finished in {call.stall_timeout:g} s. {self._stall}. "
                "Try again, or raise limits.request_timeout."
            )
        if now - self._last_poll >= POLL_SECONDS:
            self._last_poll = now
            call.check()
        return min(POLL_SECONDS, stalls_at - now, (call.deadline or stalls_at) - now)
