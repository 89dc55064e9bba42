"""Lets long passes over text run one at a time.

The GIL runs only one of them anyway, but it knows no priority: behind twenty busy threads, a probe
waits for most of a second. So all but one sleep. A slice ends by itself, and needs no release when
its thread goes on to wait for a model or a client.
"""

import threading
import time
from collections.abc import Callable

SLICE_SECONDS = 0.02


class TimeSlices:
    def __init__(self) -> None:
        # No lock guards these. If two threads race, both run for one slice, which is harmless.
        self._holder = 0
        self._ends = 0.0
        self._is_wanted = False

    def wait_for_slice(self, poll: Callable[[], object]) -> None:
        """Return when the calling thread may work on. `poll` raises if its request has ended."""
        poll()
        thread = threading.get_ident()
        if self._holder == thread:
            if time.monotonic() < self._ends:
                return
            if self._is_wanted:
                # The others wake at about this time, and one of them should go first.
                time.sleep(SLICE_SECONDS / 10)
        while (left := self._ends - time.monotonic()) > 0:
            self._is_wanted = True
            time.sleep(left)
            poll()
        self._ends = time.monotonic() + SLICE_SECONDS
        self._holder = thread
        self._is_wanted = False
