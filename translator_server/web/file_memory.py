"""Bounds the memory that the files under way hold together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from translator_server.errors import OverloadedError

# The files under way may together hold this many times `limits.max_file_bytes`.
LARGEST_FILES_AT_ONCE = 4


def _refuse() -> None:
    raise OverloadedError("Too many files are being translated. Try again shortly.")


class FileMemory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held_bytes = 0

    @contextmanager
    def holding(
        self, size: int, max_file_bytes: float, when_full: Callable[[], object] = _refuse
    ) -> Iterator[None]:
        """Count a file's bytes. `when_full` raises or waits, but one file alone always fits."""
        while not self._take(size, LARGEST_FILES_AT_ONCE * max_file_bytes):
            when_full()
        try:
            yield
        finally:
            with self._lock:
                self._held_bytes -= size

    def _take(self, size: int, budget: float) -> bool:
        with self._lock:
            if self._held_bytes and self._held_bytes + size > budget:
                return False
            self._held_bytes += size
            return True
