"""Bounds how many passes over files run at once.

A pass holds a file's unpacked text in memory, and more passes at once would be no faster. Large
files have slots of their own, so that a small file never waits for them.
"""

import threading
from collections.abc import Callable

from translator_server.deadline import POLL_SECONDS

SMALL_BYTES = 2**20
_SMALL_SLOTS = threading.Semaphore(2)
_LARGE_SLOTS = threading.Semaphore(2)


class Slot:
    """One pass's slot. `check` raises if the wait for it should end."""

    def __init__(self, check: Callable[[], object]) -> None:
        self._check = check
        self._held: threading.Semaphore | None = None

    def hold(self, size: int) -> None:
        """Wait for a slot that fits this many bytes. A zip's size shows only once it is open."""
        slots = _SMALL_SLOTS if size <= SMALL_BYTES else _LARGE_SLOTS
        if self._held in (slots, _LARGE_SLOTS):
            return
        self.close()
        while not slots.acquire(timeout=POLL_SECONDS):
            self._check()
        self._held = slots

    def close(self) -> None:
        if self._held:
            self._held.release()
            self._held = None
