"""One worker's searches on the native kernels: see `stepwise.loop.Runner`.

Each return from the kernels has to win the GIL back, which can take milliseconds. So a call does
all that it can: it encodes the new sentences, and takes many greedy steps. Only a search that
must choose its own tokens, such as a beam, makes the calls one step long.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.native import _kernels
from translator_server.engines.native.network import Network
from translator_server.engines.stepwise.search import Greedy, Search, best_tokens

# More rows are no faster, as each reads its own source and candidates at every step.
ROWS = 16
# No more sentences enter beside this many source tokens, which bounds a runner's memory.
SOURCE_TOKENS = 1024
# A call writes up to this many tokens. No sentence enters or leaves until it returns.
TOKENS_PER_CALL = 512


@dataclass(slots=True)
class _Slot:
    sentence: "_kernels.Sentence"
    # The SSRUs' states: [lanes, layers, width].
    states: NDArray[np.float32]
    # For a search that chooses its own tokens: the candidates, and each lane's scores for them.
    ids: NDArray[np.int32] | None = None
    scores: NDArray[np.float32] | None = None
    # What the last call's steps attended to: [lanes, steps, source tokens].
    attention: NDArray[np.float32] | None = None


class NativeRunner:
    def __init__(self, network: Network) -> None:
        self.vocabulary = network.target_vocabulary
        self._network = network
        self._slots: dict[Search, _Slot] = {}
        self._rows = 0
        self._source_tokens = 0

    def room(self) -> int:
        return max(0, ROWS - self._rows) if self._source_tokens < SOURCE_TOKENS else 0

    def add(self, search: Search) -> bool:
        sentence, candidates = self._network.new_sentence(search.sentence)
        slot = self._slots[search] = _Slot(sentence, self._network.new_states(search.lanes))
        if not (isinstance(search, Greedy) and search.takes_any_token):
            slot.ids = self._network.distinct(candidates)
            slot.scores = np.empty((search.lanes, len(slot.ids)), np.float32)
        self._rows += search.lanes
        self._source_tokens += len(search.sentence.tokens)
        return True

    def remove(self, search: Search) -> None:
        del self._slots[search]
        self._rows -= search.lanes
        self._source_tokens -= len(search.sentence.tokens)

    def step(self) -> None:
        is_free = all(slot.scores is None for slot in self._slots.values())
        steps = max(1, TOKENS_PER_CALL // self._rows) if is_free else 1
        rows = [row for each in self._slots.items() for row in _rows_of(*each, steps)]
        results = _kernels.decode(self._network.model, tuple(rows))
        first_row = 0
        for search, slot in self._slots.items():
            _advance(search, slot, *results[first_row])
            first_row += search.lanes


def _rows_of(search: Search, slot: _Slot, steps: int) -> "list[_kernels.Row]":
    steps = min(steps, search.sentence.max_length - search.steps)
    if search.keeps_attention:
        slot.attention = np.empty((search.lanes, steps, len(search.sentence.tokens)), np.float32)
    return [
        (
            *(slot.sentence, slot.states[lane], token, search.steps, steps),
            None if slot.attention is None else slot.attention[lane],
            None if slot.scores is None else slot.scores[lane],
        )
        for lane, token in enumerate(search.tokens)
    ]


def _advance(search: Search, slot: _Slot, tokens: bytes, scores: bytes) -> None:
    """`tokens` and `scores` are the kernels' own choices for the search's first lane."""
    if slot.ids is None or slot.scores is None:
        assert isinstance(search, Greedy)
        attention = None if slot.attention is None else slot.attention[0]
        search.extend(memoryview(tokens).cast("i"), memoryview(scores).cast("f"), attention)
        return
    count = min(search.candidates_needed(), len(slot.ids))
    best = [best_tokens(lane, count) for lane in slot.scores]
    attention = None if slot.attention is None else slot.attention[:, 0]
    search.advance([(slot.ids[places], values) for places, values in best], attention)
    slot.states = slot.states[search.parents]
