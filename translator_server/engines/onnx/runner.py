"""One worker's searches on the ONNX graphs: see `stepwise.loop.Runner`."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import Layout
from translator_server.engines.onnx.slots import Slots
from translator_server.engines.stepwise.search import Search
from translator_server.engines.stepwise.vocabulary import Vocabulary

# Sentences stop entering at this many rows or source tokens, which bounds a worker's memory.
SLOTS = 40
TOKENS = 2048
# Bulk rows are those that are not urgent. They stop sooner, so an urgent one can start at once.
BULK_SLOTS = 32
BULK_TOKENS = 1280
# Bulk rows pause while an urgent row decodes, but for no longer than they have run, so a stream
# of small requests leaves them about half of the worker. Time is counted in rows advanced: a step
# costs its rows and STEP_COST more, and the longest pause is about 150 steps of one row.
STEP_COST = 4
LONGEST_PAUSE = 750
# Between two steps, encoding stops after this many tokens, since all other rows wait for it.
BURST_TOKENS = 48


class Graphs(Protocol):
    layout: Layout
    target_vocabulary: Vocabulary

    def encode(self, tokens: tuple[str, ...]) -> NDArray[np.float32]: ...

    def step(self, slots: Slots, tokens: list[int]) -> NDArray[np.float32]: ...


class OnnxRunner:
    def __init__(self, graphs: Graphs) -> None:
        self.vocabulary = graphs.target_vocabulary
        self._graphs = graphs
        self._slots = Slots(graphs.layout, SLOTS)
        # The search and the lane in each slot.
        self._rows: list[tuple[Search, int]] = []
        self._urgent: set[Search] = set()
        self._pause_left = LONGEST_PAUSE
        self._encoded = 0

    def room(self, urgent: bool) -> int:
        if not self._rows:
            return 1
        searches = [search for search, _ in self._rows]
        if self._encoded >= BURST_TOKENS or not _is_within(searches, SLOTS, TOKENS):
            return 0
        bulk = [search for search in searches if search not in self._urgent]
        takes_bulk = not self._bulk_pauses() and _is_within(bulk, BULK_SLOTS, BULK_TOKENS)
        return 1 if urgent or takes_bulk else 0

    def add(self, search: Search, urgent: bool) -> bool:
        if len(self._rows) + search.lanes > self._slots.size:
            if self._rows:
                return False
            self._slots = Slots(self._graphs.layout, search.lanes)
        memory = self._graphs.encode(search.sentence.tokens)
        for lane in range(search.lanes):
            self._slots.add(memory)
            self._rows.append((search, lane))
        self._encoded += len(memory)
        if urgent:
            self._urgent.add(search)
        return True

    def remove(self, search: Search) -> None:
        self._urgent.discard(search)
        # This goes backwards, because removing a row moves the last one into its slot.
        for slot in reversed(range(len(self._rows))):
            if self._rows[slot][0] is search:
                self._slots.remove(slot)
                self._rows[slot] = self._rows[-1]
                self._rows.pop()

    def step(self) -> None:
        self._encoded = 0
        first = self._first_to_advance()
        rows = self._rows[first:]
        slots_of: dict[Search, list[int]] = {search: [0] * search.lanes for search, _ in rows}
        for slot, (search, lane) in enumerate(rows, start=first):
            slots_of[search][lane] = slot
        scores = self._graphs.step(self._slots, [search.tokens[lane] for search, lane in rows])
        for search, slots in slots_of.items():
            count = search.candidates_needed()
            candidates = [_best(scores[slot - first], count) for slot in slots]
            attention = None
            if search.keeps_attention:
                attention = np.array([self._slots.attention(slot) for slot in slots])
            search.advance(candidates, attention)
            for lane, parent in enumerate(search.parents):
                if parent != lane:
                    self._slots.copy_target(slots[parent], slots[lane])

    def _bulk_pauses(self) -> bool:
        has_bulk = any(search not in self._urgent for search, _ in self._rows)
        return has_bulk and bool(self._urgent) and self._pause_left > 0

    def _first_to_advance(self) -> int:
        """Rows enter at the end, so urgent ones mostly come last."""
        urgent = [search in self._urgent for search, _ in self._rows]
        if not self._bulk_pauses():
            self._pause_left = min(LONGEST_PAUSE, self._pause_left + urgent.count(False))
            return 0
        first = urgent.index(True)
        # A search's lanes all advance or all pause.
        advancing = {search for search, _ in self._rows[first:]}
        if any(search in advancing for search, _ in self._rows[:first]):
            first = 0
        self._pause_left -= STEP_COST + len(urgent) - first
        return first


def _is_within(rows: list[Search], slots: int, tokens: int) -> bool:
    return len(rows) < slots and sum(len(search.sentence.tokens) for search in rows) < tokens


def _best(scores: NDArray[np.float32], count: int) -> tuple[list[int], list[float]]:
    if count == 1:
        best = int(scores.argmax())
        return [best], [scores.item(best)]
    ids = np.argpartition(scores, -count)[-count:]
    ids = ids[np.argsort(-scores[ids])]
    return ids.tolist(), scores[ids].tolist()
