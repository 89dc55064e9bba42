"""The sentences that one worker is decoding, as the step graph sees them."""

import math
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.formats.onnx_layout import Layout

# A cache grows by this many positions or more at a time.
ROOM_STEP = 32


def _untouched(*shape: int) -> NDArray[np.float32]:
    """Zeros that take memory only where they are written to, and give all of it back."""
    try:
        pages = mmap.mmap(-1, 4 * math.prod(shape), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(str(error)) from error
    return np.frombuffer(pages, np.float32).reshape(shape)


class _Cache:
    """One side's keys and values: [each layer's two, slots, heads, positions, head size]."""

    def __init__(self, layout: Layout, slots: int) -> None:
        self.array = _untouched(2 * layout.layers, slots, layout.heads, 1, layout.head_size)
        self.lengths = np.zeros(slots, np.int32)

    def fit(self, longest: int) -> bool:
        """Leave room for one position past `longest`, and not far more. True if it moved."""
        old, room = self.array, self.array.shape[3]
        wanted = (longest * 3 // 2 // ROOM_STEP + 2) * ROOM_STEP
        if longest < room <= 2 * wanted:
            return False
        self.array = _untouched(*old.shape[:3], wanted, old.shape[4])
        for slot, length in enumerate(self.lengths):
            self.array[:, slot, :, :length] = old[:, slot, :, :length]
        return True

    def move(self, slot: int, to: int) -> None:
        length = self.lengths[to] = self.lengths[slot]
        if slot != to:
            for part in self.array:
                part[to, :, :length] = part[slot, :, :length]
        self.lengths[slot] = 0


class Slots:
    """Slots from 0 to `used` are taken, since the graph reads its rows from one block of memory."""

    def __init__(self, layout: Layout, size: int) -> None:
        self.used = 0
        self._source, self._target = _Cache(layout, size), _Cache(layout, size)
        self._tokens = np.zeros((size, 1), np.int32)
        self._scores = _untouched(size, len(layout.target_vocabulary))
        self._attention = _untouched(1)
        self._bindings: dict[tuple[Any, int, int], Any] = {}

    def add(self, memory: NDArray[np.float32]) -> None:
        """Take the next slot for a sentence, given the encoder's output."""
        self._fit(len(memory))
        self._source.array[:, self.used, :, : len(memory)] = memory.transpose(1, 2, 0, 3)
        self._source.lengths[self.used] = len(memory)
        self.used += 1

    def remove(self, slot: int) -> None:
        """The last sentence moves to the slot."""
        self.used -= 1
        self._source.move(self.used, slot)
        self._target.move(self.used, slot)

    def step(self, session: Any, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Feed a token to each of the last slots. Gives the log-probabilities of their next."""
        self._fit()
        first = self.used - len(tokens)
        rows, key = slice(first, self.used), (session, first, self.used)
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
        source, target = self._source, self._target
        if source.fit(max(incoming, *source.lengths.tolist())):
            self._attention = _untouched(len(self._tokens), 1, source.array.shape[3])
            self._bindings.clear()
        if target.fit(max(target.lengths.tolist())):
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
            for index, part in enumerate(cache.array):
                inputs[f"{side}_{index}"] = outputs[f"{side}_{index}_out"] = part
        binding = session.io_binding()
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                part = array[rows]
                bind(name, "cpu", 0, part.dtype, part.shape, part.ctypes.data)
        return binding
