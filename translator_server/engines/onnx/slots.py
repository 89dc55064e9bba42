"""The sentences that one worker is decoding, as the step graph sees them."""

import math
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import Layout

# A cache's room, the number of positions that it can hold, is a multiple of this many positions.
ROOM_STEP = 32
# A slot keeps the memory for this many positions between sentences, and gives back any more.
KEPT_POSITIONS = 48


class _Pages:
    """An array of zeros that takes memory only where it is written to."""

    def __init__(self, *shape: int) -> None:
        try:
            self._map = mmap.mmap(-1, 4 * math.prod(shape), access=mmap.ACCESS_COPY)
        except OSError as error:
            raise MemoryError(str(error)) from error
        self.array = np.frombuffer(self._map, np.float32).reshape(shape)

    def release(self, row: int) -> None:
        """Give back the whole pages of a row that is no longer read."""
        size = self.array.strides[0]
        start = math.ceil(row * size / mmap.PAGESIZE) * mmap.PAGESIZE
        end = (row + 1) * size // mmap.PAGESIZE * mmap.PAGESIZE
        if start < end and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED, start, end - start)


class KeyValueCache:
    """One side's keys and values for each layer, as [slots, heads, positions, head size]."""

    def __init__(self, layout: Layout, slots: int) -> None:
        self.room = 1
        self.parts = [
            _Pages(slots, layout.heads, 1, layout.head_size) for _ in range(2 * layout.layers)
        ]
        self.lengths = np.zeros(slots, np.int32)

    def fit(self, incoming: int = 0) -> bool:
        """Leave room for one position past the longest row, and not far more. True if it moved."""
        lengths = self.lengths.tolist()
        longest = max(incoming, *lengths)
        wanted = (longest * 3 // 2 // ROOM_STEP + 2) * ROOM_STEP
        if longest + 1 < self.room <= 2 * wanted:
            return False
        self.room = wanted
        for index, old in enumerate(self.parts):
            slots, heads, _, head_size = old.array.shape
            new = self.parts[index] = _Pages(slots, heads, wanted, head_size)
            for slot, length in enumerate(lengths):
                if length:
                    new.array[slot, :, :length] = old.array[slot, :, :length]
        return True

    def replace(self, slot: int, by: int) -> None:
        """Drop a slot's sentence, and move that of `by` there, if that is another."""
        dropped = self.lengths[slot]
        moved = self.lengths[by] if slot != by else 0
        for part in self.parts:
            if dropped > KEPT_POSITIONS:
                part.release(slot)
            part.array[slot, :, :moved] = part.array[by, :, :moved]
            if moved > KEPT_POSITIONS:
                part.release(by)
        self.lengths[slot], self.lengths[by] = moved, 0

    def copy(self, parent: int, slot: int) -> None:
        length = self.lengths[parent]
        for part in self.parts:
            part.array[slot, :, :length] = part.array[parent, :, :length]


class RecurrentStates:
    """What a recurrent decoder has in the place of a `KeyValueCache`: [slots, 1, state size]."""

    def __init__(self, layout: Layout, slots: int) -> None:
        self.parts = [_Pages(slots, 1, layout.state_size) for _ in range(layout.layers)]
        self.lengths = np.zeros(slots, np.int32)

    def fit(self) -> bool:
        return False

    def replace(self, slot: int, by: int) -> None:
        """Move the sentence of `by` to a slot. The next one in `by` starts from zeros."""
        self.copy(by, slot)
        self.lengths[slot] = self.lengths[by]
        self.lengths[by] = 0
        for part in self.parts:
            part.array[by] = 0

    def copy(self, parent: int, slot: int) -> None:
        for part in self.parts:
            part.array[slot] = part.array[parent]


class Slots:
    """Slots from 0 to `used` are taken, since the graph reads its rows from one block of memory."""

    def __init__(self, layout: Layout, size: int) -> None:
        self.size = size
        self.used = 0
        self._source = KeyValueCache(layout, size)
        self._target = (RecurrentStates if layout.state_size else KeyValueCache)(layout, size)
        self._tokens = np.zeros((size, 1), np.int32)
        self._scores = _Pages(size, len(layout.target_vocabulary)).array
        self._attention = np.zeros((size, 1, 1), np.float32)
        self._bindings: dict[tuple[Any, int, int], Any] = {}

    def add(self, memory: NDArray[np.float32]) -> None:
        """Take the next slot for a sentence, given [tokens, cache parts, heads, head size]."""
        self._fit(len(memory))
        for part, values in zip(self._source.parts, memory.transpose(1, 2, 0, 3), strict=True):
            part.array[self.used, :, : len(memory)] = values
        self._source.lengths[self.used] = len(memory)
        self.used += 1

    def remove(self, slot: int) -> None:
        """The last sentence moves to the slot."""
        self.used -= 1
        self._source.replace(slot, by=self.used)
        self._target.replace(slot, by=self.used)

    def copy_target(self, parent: int, slot: int) -> None:
        """Give a slot the output so far of another one, which is as long."""
        self._target.copy(parent, slot)

    def step(self, session: Any, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Feed a token to each of the last slots. Gives the log-probabilities of their next."""
        self._fit()
        first = self.used - len(tokens)
        rows = slice(first, self.used)
        key = session, first, self.used
        self._tokens[rows, 0] = tokens
        if key not in self._bindings:
            self._bindings[key] = self._bind(session, rows)
        session.run_with_iobinding(self._bindings[key])
        self._target.lengths[rows] += 1
        return self._scores[rows]

    def attention(self, slot: int) -> NDArray[np.float32]:
        """What the slot attended to in the last step."""
        return self._attention[slot, 0, : self._source.lengths[slot]].copy()

    def _fit(self, incoming: int = 0) -> None:
        if self._source.fit(incoming):
            self._attention = np.zeros((len(self._tokens), 1, self._source.room), np.float32)
            self._bindings.clear()
        if self._target.fit():
            self._bindings.clear()

    def _bind(self, session: Any, rows: slice) -> Any:
        """A binding holds bare addresses, so it must not outlive the arrays."""
        inputs: dict[str, NDArray[Any]] = {
            "tokens": self._tokens,
            "positions": self._target.lengths,
            "source_lengths": self._source.lengths,
        }
        outputs = {"scores": self._scores[:, None], "attention": self._attention}
        for side, cache in (("source", self._source), ("target", self._target)):
            for index, part in enumerate(cache.parts):
                inputs[f"{side}_{index}"] = outputs[f"{side}_{index}_out"] = part.array
        binding = session.io_binding()
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                view = array[rows]
                bind(name, "cpu", 0, view.dtype, view.shape, view.ctypes.data)
        return binding
