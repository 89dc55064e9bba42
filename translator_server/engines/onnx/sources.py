"""What the decoder attends to: the encoded sources of the sentences in the slots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import HIDDEN, TOKEN_AXES, Layout
from translator_server.engines.onnx.pages import Pages
from translator_server.engines.onnx.targets import KeyValueCache

# The room for a source is a multiple of this many tokens, which is the width of the kernels.
ROOM_STEP = 16

# The encoder's outputs for one sentence, by name.
Encoded = Mapping[str, NDArray[Any]]
Arrays = dict[str, NDArray[Any]]


def room_for(length: int) -> int:
    return -(-length // ROOM_STEP) * ROOM_STEP


class Sources:
    """One source for each slot, which all its lanes read.

    A step reads the whole room of every slot, so the room follows the longest source.
    """

    def __init__(self, slots: int) -> None:
        self.room = 0
        self._lengths = [0] * slots
        # Each part is [layers, slots, heads, ., .].
        self._parts: Arrays = {}

    def put(self, slot: int, length: int, encoded: Encoded) -> None:
        self._lengths[slot] = 0
        wanted = room_for(max(length, *self._lengths))
        # Shrinking copies everything, so it waits until it saves a third.
        if not wanted <= self.room < wanted * 3 / 2:
            self._resize(wanted, encoded)
        self._lengths[slot] = length
        for name, part in encoded.items():
            self._parts[name][:, slot, :, : part.shape[-2], : part.shape[-1]] = part
        self._parts["offsets"][:, slot, :, :, length:] = HIDDEN

    def drop(self, slot: int) -> None:
        self._lengths[slot] = 0

    def copy(self, origin: int, slot: int) -> None:
        for part in self._parts.values():
            part[:, slot] = part[:, origin]
        self._lengths[slot] = self._lengths[origin]

    def arrays(self, slots: int) -> Arrays:
        """Return what the step graph is bound to, by name."""
        return {
            f"{name}_{layer}": array[:slots]
            for name, part in self._parts.items()
            for layer, array in enumerate(part)
        }

    def _resize(self, room: int, example: Encoded) -> None:
        taken = [slot for slot, length in enumerate(self._lengths) if length]
        slots = max(taken, default=-1) + 1
        for name, part in example.items():
            if name in self._parts and name not in TOKEN_AXES:
                continue
            shape = [len(part), len(self._lengths), *part.shape[1:]]
            if name in TOKEN_AXES:
                shape[TOKEN_AXES[name]] = room
            new = Pages(tuple(shape), part.dtype).array
            if name == "offsets":
                new[:, :slots] = HIDDEN
            if slots:
                old = self._parts[name]
                height, width = map(min, old.shape[-2:], new.shape[-2:])
                new[:, :slots, :, :height, :width] = old[:, :slots, :, :height, :width]
            self._parts[name] = new
        self.room = room


class CopiedSources:
    """`Sources` for the graphs of format 1, in which each lane has a float32 copy of its source."""

    def __init__(self, layout: Layout, slots: int, lanes: int) -> None:
        self._layout = layout
        self._lanes = lanes
        self._cache = KeyValueCache(layout, slots * lanes, side="source")

    @property
    def room(self) -> int:
        return self._cache.room

    def put(self, slot: int, length: int, encoded: Encoded) -> None:
        by_token = encoded["memory"].reshape(length, -1, self._layout.heads, self._layout.head_size)
        for row in self._rows(slot):
            self._cache.fill(row, np.transpose(by_token, (1, 2, 0, 3)))

    def drop(self, slot: int) -> None:
        for row in self._rows(slot):
            self._cache.drop(row)

    def copy(self, origin: int, slot: int) -> None:
        for rows in zip(self._rows(origin), self._rows(slot), strict=True):
            self._cache.copy(*rows, start=0)

    def arrays(self, slots: int) -> Arrays:
        rows = slots * self._lanes
        return {"source_lengths": self._cache.lengths[:rows], **self._cache.arrays(rows)}

    def _rows(self, slot: int) -> range:
        return range(slot * self._lanes, (slot + 1) * self._lanes)
