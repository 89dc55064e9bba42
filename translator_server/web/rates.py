"""Limits each caller's requests in any 60 seconds."""

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable

from translator_server.errors import RateLimitedError

WINDOW_SECONDS = 60


class Rates:
    """A sliding window over the times of each caller's requests."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._lock = threading.Lock()
        # Each caller's times, the oldest first. The caller that has been idle longest is first.
        self._times: OrderedDict[Hashable, deque[float]] = OrderedDict()

    def count(self, who: Hashable, limit: int) -> None:
        """Count a request, or raise. A refused one does not count."""
        with self._lock:
            now = self.clock()
            expired = now - WINDOW_SECONDS
            while self._times and next(iter(self._times.values()))[-1] <= expired:
                self._times.popitem(last=False)
            times = self._times.setdefault(who, deque())
            while times and times[0] <= expired:
                times.popleft()
            if len(times) >= limit:
                # After a reload has lowered the limit, more than one request has to expire.
                seconds = math.ceil(times[-limit] - expired)
                raise RateLimitedError(
                    f"The limit is {limit} requests a minute. Try again in {seconds} s, or send "
                    "more texts in each request.",
                    retry_after=seconds,
                )
            times.append(now)
            self._times.move_to_end(who)
