"""What the decoder remembers of each row's output so far. The step graph updates it in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import Layout
from translator_server.engines.onnx.pages import Pages

# A cache's room, the number of positions that it can hold, is a multiple of this many positions.
ROOM_STEP = 32
# A row keeps the memory for this many positions between sentences, and gives back any more.
KEPT_POSITIONS = 48


class KeyValueCache:
    """Each layer's keys and values, as [2 * layers, rows, heads, positions, head size]."""

    def __init__(self, layout: Layout, rows: int, side: str = "target") -> None:
        self.room = 1
        self.lengths = np.zeros(rows, np.int32)
        self._side = side
        self._pages = Pages((2 * layout.layers, rows, layout.heads, 1, layout.head_size))

    def fit(self, incoming: int = 0) -> None:
        """Leave room for one position past the longest row, and not far more."""
        lengths = self.lengths.tolist()
        longest = max(incoming, *lengths)
        wanted = (longest * 3 // 2 // ROOM_STEP + 2) * ROOM_STEP
        if longest + 1 < self.room <= 2 * wanted:
            return
        old = self._pages
        self.room = wanted
        self._pages = Pages((*old.array.shape[:3], wanted, old.array.shape[4]))
        for row, length in enumerate(lengths):
            if length:
                self._pages.array[:, row, :, :length] = old.array[:, row, :, :length]
                old.release(row)

    def fill(self, row: int, parts: NDArray[np.float32]) -> None:
        length = parts.shape[2]
        self.fit(length)
        self._pages.array[:, row, :, :length] = parts
        self.lengths[row] = length

    def drop(self, row: int) -> None:
        if self.lengths[row] > KEPT_POSITIONS:
            self._pages.release(row)
        self.lengths[row] = 0

    def copy(self, origin: int, row: int, start: int) -> None:
        """Make a row equal another one. They are equal already before the position `start`."""
        self.lengths[row] = end = self.lengths[origin]
        array = self._pages.array
        array[:, row, :, start:end] = array[:, origin, :, start:end]

    def arrays(self, rows: int) -> dict[str, NDArray[Any]]:
        return _in_place(self._side, self._pages.array[:, :rows])


class RecurrentStates:
    """What a recurrent decoder has in the place of a `KeyValueCache`: [layers, rows, 1, size]."""

    room = 1

    def __init__(self, layout: Layout, rows: int) -> None:
        self.lengths = np.zeros(rows, np.int32)
        self._states = Pages((layout.layers, rows, 1, layout.state_size)).array

    def fit(self) -> None:
        """A state does not grow."""

    def drop(self, row: int) -> None:
        self._states[:, row] = 0
        self.lengths[row] = 0

    def copy(self, origin: int, row: int, start: int) -> None:
        self._states[:, row] = self._states[:, origin]
        self.lengths[row] = self.lengths[origin]

    def arrays(self, rows: int) -> dict[str, NDArray[Any]]:
        return _in_place("target", self._states[:, :rows])


def _in_place(side: str, parts: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Name each part both as the graph's input and as its output."""
    return {
        f"{side}_{index}{suffix}": part
        for index, part in enumerate(parts)
        for suffix in ("", "_out")
    }
