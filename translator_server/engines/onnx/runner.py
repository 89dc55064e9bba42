"""One worker's searches on the ONNX graphs: see `stepwise.loop.Runner`."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.onnx.layout import Layout
from translator_server.engines.onnx.slots import Slots
from translator_server.engines.onnx.sources import Encoded, room_for
from translator_server.engines.rules import MAX_FORCED_TOKENS, MAX_SEARCH_TOKENS
from translator_server.engines.stepwise.search import Candidates, Greedy, Search, best_tokens
from translator_server.engines.stepwise.vocabulary import Vocabulary

# These limit a runner's memory: its searches, their rows, and their source tokens. `_fits` also
# limits how far its caches could grow. There are more rows than searches for the sake of beams,
# whose lanes are cheap because they share a source.
SEARCHES = 32
ROWS = 48
TOKENS = 1280
# This many lanes enter between two steps. Those of equal length share a pass of the encoder.
ADMITTED = 4
# Up to this many candidates are found one by one, which is quicker than partitioning the scores.
FEW_CANDIDATES = 16


class Graphs(Protocol):
    layout: Layout
    target_vocabulary: Vocabulary

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[Encoded]: ...

    def step(self, slots: Slots, tokens: Sequence[int]) -> NDArray[np.float32]: ...


class OnnxRunner:
    def __init__(self, graphs: Graphs) -> None:
        self.vocabulary = graphs.target_vocabulary
        self._graphs = graphs
        # Searches with the same number of lanes step together. That number is the key.
        self._groups: dict[int, _Group] = {}
        self._searches: set[Search] = set()
        self._rows = 0
        self._tokens = 0
        # The lanes that have entered since the last step.
        self._admitted = 0

    def room(self) -> int:
        if self._admitted:
            return max(0, ADMITTED - self._admitted)
        has_places = len(self._searches) + ADMITTED <= SEARCHES and self._rows + ADMITTED <= ROWS
        return ADMITTED if has_places and self._tokens < TOKENS else 0

    def add(self, search: Search) -> bool:
        if self._searches and not self._fits(search):
            return False
        if search.lanes not in self._groups:
            self._groups[search.lanes] = _Group(self._graphs, search.lanes)
        self._groups[search.lanes].add(search)
        self._searches.add(search)
        self._rows += search.lanes
        self._admitted += search.lanes
        self._tokens += _weighted_tokens(search)
        return True

    def remove(self, search: Search) -> None:
        self._groups[search.lanes].remove(search)
        self._searches.remove(search)
        self._rows -= search.lanes
        self._tokens -= _weighted_tokens(search)

    def step(self) -> None:
        self._admitted = 0
        for lanes, group in list(self._groups.items()):
            if not group.step():
                del self._groups[lanes]

    def _fits(self, search: Search) -> bool:
        searches = [search, *self._searches]
        longest = max(len(each.sentence.tokens) for each in searches)
        # Every source is padded to the longest.
        sources = len(searches) * room_for(longest)
        rows = self._rows + search.lanes
        if len(searches) > SEARCHES or rows > ROWS or sources > MAX_SEARCH_TOKENS:
            return False
        if self._graphs.layout.state_size:
            # A recurrent decoder's memory does not grow with its output.
            return True
        most = sum(each.lanes * each.sentence.max_length for each in searches)
        forced = sum(each.lanes * _forced_length(each) for each in searches)
        return most <= MAX_SEARCH_TOKENS and forced <= MAX_FORCED_TOKENS


def _weighted_tokens(search: Search) -> int:
    """Each lane after the first counts half, as it needs no source of its own."""
    return len(search.sentence.tokens) * (1 + search.lanes) // 2


def _forced_length(search: Search) -> int:
    return min(search.sentence.options.min_length, search.sentence.max_length)


class _Group:
    """Searches with equal lanes, and their slots."""

    def __init__(self, graphs: Graphs, lanes: int) -> None:
        self._graphs = graphs
        self._slots = Slots(graphs.layout, min(SEARCHES, max(1, ROWS // lanes)), lanes)
        # By slot. A slot stays empty until the next step, in case a new search comes to fill it.
        self._searches: list[Search | None] = []
        # New searches, by the length of their source. They get slots at the next step.
        self._unencoded: dict[int, list[Search]] = {}

    def add(self, search: Search) -> None:
        self._unencoded.setdefault(len(search.sentence.tokens), []).append(search)

    def remove(self, search: Search) -> None:
        slot = self._searches.index(search)
        self._slots.drop(slot)
        self._searches[slot] = None

    def step(self) -> bool:
        """Advance each search by a token. Return False if there is none."""
        self._encode()
        searches = self._without_gaps()
        if not searches:
            return False
        lanes = self._slots.lanes
        tokens = [token for search in searches for token in search.tokens]
        scores = self._graphs.step(self._slots, tokens)
        # One call for all rows, since each call gives up the GIL and may wait to get it back.
        few = max(search.candidates_needed() for search in searches) if lanes > 1 else 1
        best = _best_few(scores, min(few, FEW_CANDIDATES))
        for slot, search in enumerate(searches):
            attention = None
            if search.keeps_attention:
                attention = self._slots.attention(slot, len(search.sentence.tokens))
            if isinstance(search, Greedy) and search.allows(best[slot][0][0]):
                search.extend(*best[slot], attention)
                continue
            rows = self._slots.rows_of(slot)
            candidates: Candidates = best[rows.start : rows.stop]
            if (count := search.candidates_needed()) > len(candidates[0][0]):
                candidates = [best_tokens(scores[row], count) for row in rows]
            search.advance(candidates, attention)
            for lane, parent in enumerate(search.parents):
                if parent != lane and not search.done:
                    self._slots.copy_output(rows[parent], rows[lane], search.shared_steps[lane])
        return True

    def _encode(self) -> None:
        for length, searches in self._unencoded.items():
            sources = self._graphs.encode([search.sentence.tokens for search in searches])
            for search, source in zip(searches, sources, strict=True):
                if None not in self._searches:
                    self._searches.append(None)
                slot = self._searches.index(None)
                self._slots.put(slot, length, source)
                self._searches[slot] = search
        self._unencoded.clear()

    def _without_gaps(self) -> list[Search]:
        while None in self._searches:
            last = self._searches.pop()
            if last is not None:
                slot = self._searches.index(None)
                self._slots.move(len(self._searches), slot)
                self._searches[slot] = last
        return [search for search in self._searches if search]


def _best_few(scores: NDArray[np.float32], count: int) -> list[tuple[list[int], list[float]]]:
    """Find each row's best by hiding those found so far. The scores are as they were afterwards."""
    rows = np.arange(len(scores))
    ids = np.empty((count, len(scores)), np.intp)
    values = np.empty((count, len(scores)), np.float32)
    for rank in range(count):
        ids[rank] = scores.argmax(axis=1)
        values[rank] = scores[rows, ids[rank]]
        scores[rows, ids[rank]] = -np.inf
    scores[rows, ids] = values
    return list(zip(ids.T.tolist(), values.T.tolist(), strict=True))
