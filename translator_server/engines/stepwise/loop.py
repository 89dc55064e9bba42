"""Greedy decoding in which sentences come and go at every step."""

from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.base import Batch, Hypothesis, Sentence
from translator_server.engines.rules import banned_tokens, needs_attention, penalised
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


class Runner(Protocol):
    """One worker's hold on a model. Its rows are in slots, numbered from 0 with no gap."""

    vocabulary: Vocabulary

    def add(self, tokens: tuple[str, ...]) -> None:
        """Encode a sentence into the next slot."""

    def remove(self, slot: int) -> None:
        """Drop a slot's sentence. The last sentence moves into that slot."""

    def step(self, tokens: list[int]) -> NDArray[np.float32]:
        """Feed a token to each of the last slots. Return the log-probabilities of their next."""

    def attention(self, slot: int) -> NDArray[np.float32]:
        """Return what the slot attended to in the last step."""


@dataclass(slots=True)
class _Row:
    number: int
    sentence: Sentence
    urgent: bool
    # The start token, then the output.
    ids: list[int]
    log_probability: float = 0.0
    attention: list[NDArray[np.float32]] = field(default_factory=list)


def _has_room(rows: list[_Row], slots: int, tokens: int) -> bool:
    return len(rows) < slots and sum(len(row.sentence.tokens) for row in rows) < tokens


class Loop:
    """One worker's run, from a batch's first rows until no row is left."""

    def __init__(self, runner: Runner, batch: Batch) -> None:
        self._runner = runner
        self._batch = batch
        self._vocabulary = runner.vocabulary
        self._options = batch.sentences[0].options
        # The batch's first rows wait here until there is room for them.
        self._waiting = deque(enumerate(batch.sentences))
        # These are in the order of their slots.
        self._rows: list[_Row] = []
        self._pause_left = LONGEST_PAUSE

    def run(self) -> None:
        while True:
            for slot in reversed(range(len(self._rows))):
                if not self._batch.wanted(self._rows[slot].number):
                    self._remove(slot)
            self._admit()
            if not self._rows:
                return
            self._step(self._take_turn())

    def _admit(self) -> None:
        encoded = 0
        while encoded < BURST_TOKENS and _has_room(self._rows, SLOTS, TOKENS):
            takes_bulk = self._has_room_for_bulk()
            if self._waiting and (takes_bulk or self._is_due(self._waiting[0][0])):
                found = dict([self._waiting.popleft()])
            elif not (found := dict(self._batch.refill(1, urgent_only=not takes_bulk))):
                return
            for number, sentence in found.items():
                if self._batch.wanted(number):
                    self._add(number, sentence)
                    encoded += len(sentence.tokens)

    def _is_due(self, number: int) -> bool:
        return not self._batch.wanted(number) or self._batch.urgent(number)

    def _has_room_for_bulk(self) -> bool:
        bulk = [row for row in self._rows if not row.urgent]
        return not self._bulk_pauses() and _has_room(bulk, BULK_SLOTS, BULK_TOKENS)

    def _bulk_pauses(self) -> bool:
        has_both_kinds = len({row.urgent for row in self._rows}) == 2
        return has_both_kinds and self._pause_left > 0

    def _add(self, number: int, sentence: Sentence) -> None:
        if not sentence.tokens or sentence.max_length < 1:
            self._batch.finish(number, [Hypothesis((), 0.0, complete=not sentence.tokens)])
            return
        self._runner.add(sentence.tokens)
        self._rows.append(
            _Row(number, sentence, self._batch.urgent(number), [self._vocabulary.start])
        )

    def _remove(self, slot: int) -> None:
        self._runner.remove(slot)
        self._rows[slot] = self._rows[-1]
        self._rows.pop()

    def _take_turn(self) -> int:
        """Return the first slot to advance. Rows enter at the end, so urgent ones come last."""
        urgent = [row.urgent for row in self._rows]
        if not self._bulk_pauses():
            self._pause_left = min(LONGEST_PAUSE, self._pause_left + urgent.count(False))
            return 0
        first = urgent.index(True)
        self._pause_left -= STEP_COST + len(urgent) - first
        return first

    def _step(self, first: int) -> None:
        rows = self._rows[first:]
        end = self._vocabulary.end
        scores = self._runner.step([row.ids[-1] for row in rows])
        for index, row in enumerate(rows):
            for token in banned_tokens(row.ids[1:], self._options, end, self._vocabulary.unknown):
                scores[index, token] = -np.inf
        best: list[int] = scores.argmax(axis=1).tolist()
        # Backwards, since removing a row moves the last one.
        for index, row in reversed(list(enumerate(rows))):
            prefix = row.sentence.prefix
            done = len(row.ids) - 1
            if done < len(prefix):
                # As in the other engines, a forced token is certain.
                row.ids.append(self._vocabulary.id_of(prefix[done]))
            else:
                row.ids.append(best[index])
                row.log_probability += scores.item(index, best[index])
            if needs_attention(self._options):
                row.attention.append(self._runner.attention(first + index))
            if row.ids[-1] == end or done + 1 >= row.sentence.max_length:
                self._batch.finish(row.number, [self._hypothesis(row)])
                self._remove(first + index)

    def _hypothesis(self, row: _Row) -> Hypothesis:
        complete = row.ids[-1] == self._vocabulary.end
        ids = row.ids[1:-1] if complete else row.ids[1:]
        tokens = tuple(self._vocabulary.tokens[token] for token in ids)
        # A cut hypothesis has no end token to count.
        score = penalised(row.log_probability, len(row.ids) - 2, self._options)
        attention = np.array(row.attention)[: len(ids)] if row.attention else None
        return Hypothesis(tokens, score, complete, attention)
