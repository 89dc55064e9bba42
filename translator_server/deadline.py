"""When a waiting request must give up."""

import time

from translator_server.errors import DeadlineError
from translator_server.messages import Call

_POLL_SECONDS = 0.2


class Watch:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._progressed = self._polled = time.monotonic()

    def progress(self) -> None:
        self._progressed = time.monotonic()

    def patience(self) -> float:
        """How long to wait before asking again. Raises if the wait is over."""
        call, now = self._call, time.monotonic()
        if call.deadline is not None and now >= call.deadline:
            raise DeadlineError(
                "The request passed its deadline. Raise X-Request-Timeout, or send less text."
            )
        stalls_at = self._progressed + call.stall_timeout
        if now >= stalls_at:
            raise DeadlineError(
                f"No sentence of the request finished in {call.stall_timeout:g} s: the model is "
                "loading or overloaded. Try again, or raise limits.request_timeout."
            )
        if now - self._polled >= _POLL_SECONDS:
            self._polled = now
            call.check()
        return min(_POLL_SECONDS, stalls_at - now, (call.deadline or stalls_at) - now)
