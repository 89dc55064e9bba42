"""Lets long passes over text or items run one at a time.

The GIL runs only one of them anyway, but it knows no priority: behind twenty busy threads, a probe
waits for most of a second. So all but one sleep. A slice ends by itself, and needs no release when
its thread goes on to wait for a model or a client.
"""

import threading
import time
from collections.abc import Callable

SLICE_SECONDS = 0.02
# A tokenizer gives the GIL up for microseconds at a time. A thread that waits for it then wakes too
# late, and starts its switch interval again, so it may wait for long. A real pause lets it in.
_PAUSE_SECONDS = 0.0001
_SECONDS_BETWEEN_PAUSES = 0.005
# A thread that stands in line checks on its request this often.
_POLL_SECONDS = 0.5


class TimeSlices:
    def __init__(self) -> None:
        self._holder = 0
        self._ends = 0.0
        self._next_pause = 0.0
        # The thread that is next holds this lock, and alone watches the clock. If all that wait
        # woke at each slice's end, hundreds of them would crowd the GIL as if they were working.
        self._next_in_line = threading.Lock()

    def wait_for_slice(self, poll: Callable[[], object]) -> None:
        """Return when the calling thread may work on. `poll` raises if its request has ended."""
        poll()
        thread = threading.get_ident()
        if self._holder == thread and time.monotonic() < self._ends:
            if time.monotonic() >= self._next_pause:
                time.sleep(_PAUSE_SECONDS)
                self._next_pause = time.monotonic() + _SECONDS_BETWEEN_PAUSES
            return
        while not self._next_in_line.acquire(timeout=_POLL_SECONDS):
            poll()
        try:
            if (left := self._ends - time.monotonic()) > 0:
                time.sleep(left)
                poll()
            self._ends = time.monotonic() + SLICE_SECONDS
            self._holder = thread
        finally:
            self._next_in_line.release()


# A process has one GIL, so all its requests share these.
SLICES = TimeSlices()
