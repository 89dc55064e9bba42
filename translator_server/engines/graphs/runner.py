"""The searches on one device: see `stepwise.loop.Runner`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.graphs import network as columns
from translator_server.engines.graphs.device import Device
from translator_server.engines.graphs.network import COLUMNS, FREE, SPARE_CELL, Network
from translator_server.engines.stepwise.search import Candidates, Greedy, Search
from translator_server.engines.stepwise.vocabulary import Vocabulary

# An input is padded to the next of these sizes, each of which has a graph. Longer ones run eagerly.
DECODER_ROWS = (1, 8, 32, 64, 128)
DECODER_LENGTHS = (64, 128, 256)
ENCODER_ROWS = (1, 8, 32)
ENCODER_LENGTHS = (64, 128)
ROWS = DECODER_ROWS[-1]
# While all searches are greedy, the device takes this many steps before its results are read.
STEPS_PER_READ = 8
# Up to this many candidates are read for all rows at once. A search that needs more, as sampling
# from the whole vocabulary does, reads those of its own rows.
SHARED_CANDIDATES = 64


@dataclass
class _Cells:
    """One search's part of the cache."""

    source: NDArray[np.int64]
    # For each lane and position, the cell that the lane writes.
    own: NDArray[np.int64]
    # For each lane and position, the cell that the lane reads, which an ancestor may have written.
    history: NDArray[np.int64]


def capture_graphs(network: Network, device: Device) -> None:
    """The largest go first, so that the smaller ones fit into their scratch memory."""
    for rows, length in sorted(product(DECODER_ROWS, DECODER_LENGTHS), reverse=True):
        for steps in (STEPS_PER_READ, 1):
            example = _decoder_padding(rows, length, steps)
            device.capture((rows, length, steps), partial(network.decode, steps), example)
    for rows, length in sorted(product(ENCODER_ROWS, ENCODER_LENGTHS), reverse=True):
        device.capture((rows, length), network.encode, _encoder_padding(rows, length))


class GraphRunner:
    def __init__(
        self, network: Network, device: Device, source: Vocabulary, target: Vocabulary, cells: int
    ) -> None:
        self.vocabulary = target
        self._network = network
        self._device = device
        self._source_vocabulary = source
        # This is a stack: the cells before `_free` are free.
        self._stack = np.arange(SPARE_CELL + 1, cells)
        self._free = len(self._stack)
        self._cells: dict[Search, _Cells] = {}
        self._rows = 0
        self._unencoded: list[Search] = []

    def room(self) -> int:
        return min(ROWS - self._rows, ENCODER_ROWS[-1] - len(self._unencoded))

    def add(self, search: Search) -> bool:
        source_length = len(search.sentence.tokens)
        needed = source_length + search.lanes * search.sentence.max_length
        if needed > self._free or self._rows + search.lanes > ROWS:
            return False
        self._free -= needed
        taken = self._stack[self._free : self._free + needed].copy()
        own = taken[source_length:].reshape(search.lanes, -1)
        self._cells[search] = _Cells(taken[:source_length], own, own.copy())
        self._rows += search.lanes
        self._unencoded.append(search)
        return True

    def remove(self, search: Search) -> None:
        cells = self._cells.pop(search)
        self._rows -= search.lanes
        for returned in (cells.source, cells.own.ravel()):
            self._stack[self._free : self._free + len(returned)] = returned
            self._free += len(returned)

    def step(self) -> None:
        if self._unencoded:
            self._encode(self._unencoded)
            self._unencoded = []
        on_host = [search for search in self._cells if not _device_can_choose(search)]
        results = self._decode(1 if on_host else STEPS_PER_READ)
        tokens = results[:, :, 0].astype(np.int64).tolist()
        scores = results[:, :, 1].tolist()
        needed = {search: search.candidates_needed() for search in on_host}
        count = min(max(needed.values(), default=0), SHARED_CANDIDATES)
        shared = self._candidates(slice(0, self._rows), count) if on_host else []

        row = 0
        for search, cells in self._cells.items():
            lanes = slice(row, row + search.lanes)
            attention = None
            if search.keeps_attention:
                attention = results[lanes, :, 2 : 2 + len(cells.source)].copy()
            if _device_can_choose(search):
                assert isinstance(search, Greedy)
                search.extend(tokens[row], scores[row], None if attention is None else attention[0])
            else:
                candidates = shared[lanes]
                if needed[search] > count:
                    candidates = self._candidates(lanes, needed[search])
                search.advance(candidates, None if attention is None else attention[:, 0])
                cells.history[:, : search.steps] = cells.history[search.parents, : search.steps]
            row += search.lanes

    def _candidates(self, rows: slice, count: int) -> Candidates:
        with self._device.exclusively():
            return self._network.candidates(rows, count)

    def _encode(self, searches: Sequence[Search]) -> None:
        rows = _padded(len(searches), ENCODER_ROWS)
        length = _padded(max(len(each.sentence.tokens) for each in searches), ENCODER_LENGTHS)
        inputs = _encoder_padding(rows, length)
        for row, search in zip(inputs, searches, strict=False):
            ids = self._source_vocabulary.ids_of(search.sentence.tokens)
            row[0] = len(ids)
            row[1 : 1 + len(ids)] = ids
            row[1 + length : 1 + length + len(ids)] = self._cells[search].source
        self._device.run((rows, length), self._network.encode, inputs)

    def _decode(self, steps: int) -> NDArray[Any]:
        rows = _padded(self._rows, DECODER_ROWS)
        longest = max(max(len(each.sentence.tokens), each.steps + steps) for each in self._cells)
        length = _padded(longest, DECODER_LENGTHS)
        inputs = _decoder_padding(rows, length, steps)
        source_start = COLUMNS + steps
        target_start = source_start + length
        row = 0
        for search, cells in self._cells.items():
            lanes = inputs[row : row + search.lanes]
            row += search.lanes
            lanes[:, columns.TOKEN] = search.tokens
            lanes[:, columns.POSITION] = search.steps
            lanes[:, columns.SOURCE_LENGTH] = len(cells.source)
            lanes[:, source_start : source_start + len(cells.source)] = cells.source
            history = cells.history[:, : search.steps + steps]
            lanes[:, target_start : target_start + history.shape[1]] = history
            if _device_can_choose(search):
                lanes[0, columns.MIN_LENGTH] = search.options.min_length
                lanes[0, columns.BANS_UNKNOWN] = search.options.ban_unk_token
                if forced := search.prefix[search.steps : search.steps + steps]:
                    lanes[0, COLUMNS : COLUMNS + len(forced)] = forced
        function = partial(self._network.decode, steps)
        results = self._device.run((rows, length, steps), function, inputs)
        assert results is not None
        return results[: self._rows]


def _device_can_choose(search: Search) -> bool:
    return isinstance(search, Greedy) and not search.options.block_ngram_repeat


def _padded(size: int, sizes: Sequence[int]) -> int:
    """Past the last size, round up to the multiple of 16 that torch's fused attention needs."""
    return next((each for each in sizes if each >= size), -(-size // 16) * 16)


def _encoder_padding(rows: int, length: int) -> NDArray[np.int64]:
    """Each row is a sentence of one token, so that its attention has something to attend to."""
    inputs = np.full((rows, 1 + 2 * length), SPARE_CELL, np.int64)
    inputs[:, 0] = 1
    return inputs


def _decoder_padding(rows: int, length: int, steps: int) -> NDArray[np.int64]:
    inputs = np.full((rows, COLUMNS + steps + 2 * length), SPARE_CELL, np.int64)
    inputs[:, columns.SOURCE_LENGTH] = 1
    inputs[:, COLUMNS : COLUMNS + steps] = FREE
    return inputs
