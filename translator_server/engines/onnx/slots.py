"""Sentences that one worker is decoding, as the step graph sees them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import Layout
from translator_server.engines.onnx.pages import Pages
from translator_server.engines.onnx.sources import CopiedSources, Encoded, Sources
from translator_server.engines.onnx.targets import KeyValueCache, RecurrentStates


class Slots:
    """A slot holds one sentence: its source, and a row for each of its lanes.

    All slots have as many lanes. The graph reads one block of memory, so a step runs the first
    slots, and none of those may be empty.
    """

    def __init__(self, layout: Layout, size: int, lanes: int) -> None:
        self.lanes = lanes
        rows = size * lanes
        self._shares_sources = layout.format_version > 1
        self._sources = (
            Sources(size) if self._shares_sources else CopiedSources(layout, size, lanes)
        )
        self._targets = (RecurrentStates if layout.state_size else KeyValueCache)(layout, rows)
        self._tokens = np.zeros((rows, 1), np.int32)
        self._scores = Pages((rows, len(layout.target_vocabulary))).array
        self._attention = np.zeros((rows, 0), np.float32)
        # I/O bindings, by session and slots in use. They are valid for the sizes in `_bound_rooms`.
        self._bindings: dict[tuple[Any, int], Any] = {}
        self._bound_rooms = (0, 0)

    def rows_of(self, slot: int) -> range:
        return range(slot * self.lanes, (slot + 1) * self.lanes)

    def put(self, slot: int, length: int, encoded: Encoded) -> None:
        self._sources.put(slot, length, encoded)
        self._forget_stale_bindings()

    def drop(self, slot: int) -> None:
        self._sources.drop(slot)
        for row in self.rows_of(slot):
            self._targets.drop(row)

    def move(self, origin: int, slot: int) -> None:
        """Move a sentence to an empty slot."""
        self._sources.copy(origin, slot)
        for rows in zip(self.rows_of(origin), self.rows_of(slot), strict=True):
            self._targets.copy(*rows, start=0)
        self.drop(origin)

    def copy_output(self, origin: int, row: int, start: int) -> None:
        """Give a row the output so far of another one. They are equal before `start`."""
        self._targets.copy(origin, row, start)

    def step(self, session: Any, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Feed a token to each of the first rows. Return the log-probabilities of their next."""
        rows = len(tokens)
        self._targets.fit()
        self._forget_stale_bindings()
        self._tokens[:rows, 0] = tokens
        if (session, rows) not in self._bindings:
            self._bindings[session, rows] = self._bind(session, rows)
        session.run_with_iobinding(self._bindings[session, rows])
        self._targets.lengths[:rows] += 1
        return self._scores[:rows]

    def attention(self, slot: int, length: int) -> NDArray[np.float32]:
        """What each lane attended to in the last step, among its source's `length` tokens."""
        rows = self.rows_of(slot)
        return self._attention[rows.start : rows.stop, :length].copy()

    def _forget_stale_bindings(self) -> None:
        """A binding holds bare addresses, and an array moves whenever its room changes."""
        rooms = self._sources.room, self._targets.room
        if rooms != self._bound_rooms:
            self._bound_rooms = rooms
            self._bindings.clear()
            self._attention = np.zeros((len(self._tokens), self._sources.room), np.float32)

    def _bind(self, session: Any, rows: int) -> Any:
        slots = rows // self.lanes
        sources = slots if self._shares_sources else rows
        arrays = {
            "tokens": self._tokens[:rows],
            "positions": self._targets.lengths[:rows],
            "scores": self._scores[:rows, None],
            "attention": self._attention[:rows].reshape(sources, -1, self._sources.room),
            **self._sources.arrays(slots),
            **self._targets.arrays(rows),
        }
        binding = session.io_binding()
        for bind, ports in (
            (binding.bind_input, session.get_inputs()),
            (binding.bind_output, session.get_outputs()),
        ):
            for port in ports:
                array = arrays[port.name]
                bind(port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return binding
