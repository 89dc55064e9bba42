"""Arrays that take memory only where they are written to."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Pages:
    """An array of zeros. Its memory goes back to the system with it, whichever thread made it."""

    def __init__(self, shape: tuple[int, ...], kind: DTypeLike = np.float32) -> None:
        size = np.dtype(kind).itemsize * math.prod(shape)
        try:
            self._map = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        except OSError as error:
            raise MemoryError(str(error)) from error
        self.array: NDArray[Any] = np.frombuffer(self._map, kind).reshape(shape)

    def release(self, row: int) -> None:
        """Give back the whole pages of `array[:, row]`, which is no longer read."""
        if not hasattr(mmap, "MADV_DONTNEED"):
            return
        part_bytes, row_bytes = self.array.strides[:2]
        for first in range(row * row_bytes, len(self._map), part_bytes):
            start = math.ceil(first / mmap.PAGESIZE) * mmap.PAGESIZE
            end = (first + row_bytes) // mmap.PAGESIZE * mmap.PAGESIZE
            if start < end:
                self._map.madvise(mmap.MADV_DONTNEED, start, end - start)
