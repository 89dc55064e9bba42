"""Decides when a waiting request must give up."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

from translator_server.errors import DeadlineError
from translator_server.messages import Call
from translator_server.time_slices import SLICES

# How often a waiting request checks that its client is still there.
POLL_SECONDS = 0.2
_VALUES_BETWEEN_CHECKS = 64
# A pass over more values than this is long, and takes turns with other long passes.
_VALUES_OF_A_SHORT_PASS = 256
THROTTLE_SECONDS = 0.001

T = TypeVar("T")


class Deadline:
    """A request gives up at its own deadline, when it has stalled, or when its client has gone.

    Every wait has the form `while not event.wait(deadline.check())`.
    """

    def __init__(
        self, call: Call, stall: str | None = "The model is loading or overloaded"
    ) -> None:
        """`stall` says what a stall means here. A pass that waits for nothing has None."""
        self._call = call
        self._stall = stall
        self._stall_timeout = call.stall_timeout if stall else math.inf
        self._last_progress = self._last_poll = time.monotonic()

    def note_progress(self) -> None:
        """Start the stall timeout again."""
        self._last_progress = time.monotonic()

    def check(self) -> float:
        """Raise if the request must give up. Else return the seconds until the next check."""
        call = self._call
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


def checking(values: Iterable[T], check: Callable[[], object]) -> Iterator[T]:
    """Go through the values of a request, and now and then check whether it should stop."""
    is_long = length_hint(values) > _VALUES_OF_A_SHORT_PASS
    if is_long:
        SLICES.wait_for_slice(check)
    for number, value in enumerate(values, 1):
        if number % _VALUES_BETWEEN_CHECKS == 0:
            if is_long or number > _VALUES_OF_A_SHORT_PASS:
                SLICES.wait_for_slice(check)
            else:
                check()
        yield value


def throttled(check: Callable[[], object]) -> Callable[[], None]:
    """Make a check cheap enough to call for every sentence: it skips calls that come too soon."""
    due = -math.inf

    def check_if_due() -> None:
        nonlocal due
        if time.monotonic() >= due:
            check()
            due = time.monotonic() + THROTTLE_SECONDS

    return check_if_due
