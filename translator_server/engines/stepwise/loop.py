"""Greedy decoding in which sentences come and go at every step."""

from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.base import Batch, Hypothesis, Sentence, penalised
from translator_server.engines.onnx.layout import Layout
from translator_server.engines.onnx.slots import Slots

# Sentences stop entering at this many rows or source tokens, which bounds a worker's memory.
SLOTS, TOKENS = 40, 2048
# Those of large requests stop sooner, so that an urgent one can start at once.
BULK_SLOTS, BULK_TOKENS = 32, 1280
# They pause while an urgent row decodes, but for no longer than they have run, so that a stream of
# small requests leaves them about half of the worker. Time is counted in rows advanced: a step
# costs its rows and STEP_COST more, and the longest pause is about 150 steps of one row.
STEP_COST, LONGEST_PAUSE = 4, 750
# Between two steps, encoding stops after this many tokens, since all other rows wait for it.
BURST_TOKENS = 48


class Graphs(Protocol):
    layout: Layout
    target_ids: dict[str, int]

    def encode(self, tokens: tuple[str, ...]) -> NDArray[np.float32]: ...

    def step(self, slots: Slots, tokens: list[int]) -> NDArray[np.float32]: ...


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


class Search:
    """One worker's run, from a batch's first rows until no row is left."""

    def __init__(self, graphs: Graphs, batch: Batch) -> None:
        self._graphs, self._batch = graphs, batch
        self._options = options = batch.sentences[0].options
        self._keeps_attention = options.attention or options.report_align or options.replace_unk
        layout = graphs.layout
        self._start, self._end, self._unknown = (
            graphs.target_ids.get(token, 0)
            for token in (layout.start_token, layout.end_token, layout.unknown_token)
        )
        self._waiting = deque(enumerate(batch.sentences))
        self._slots = Slots(layout, SLOTS)
        # In the order of their slots.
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
        return self._pause_left > 0 and 0 < sum(row.urgent for row in self._rows) < len(self._rows)

    def _add(self, number: int, sentence: Sentence) -> None:
        if not sentence.tokens or sentence.max_length < 1:
            self._batch.finish(number, [Hypothesis((), 0.0, complete=not sentence.tokens)])
            return
        self._slots.add(self._graphs.encode(sentence.tokens))
        self._rows.append(_Row(number, sentence, self._batch.urgent(number), [self._start]))

    def _remove(self, slot: int) -> None:
        self._slots.remove(slot)
        self._rows[slot] = self._rows[-1]
        self._rows.pop()

    def _take_turn(self) -> int:
        """The first slot to advance. Rows enter at the end, so urgent ones come after the rest."""
        urgent = [row.urgent for row in self._rows]
        if not self._bulk_pauses():
            self._pause_left = min(LONGEST_PAUSE, self._pause_left + urgent.count(False))
            return 0
        first = urgent.index(True)
        self._pause_left -= STEP_COST + len(urgent) - first
        return first

    def _step(self, first: int) -> None:
        rows = self._rows[first:]
        scores = self._graphs.step(self._slots, [row.ids[-1] for row in rows])
        for index, row in enumerate(rows):
            for token in self._banned(row):
                scores[index, token] = -np.inf
        best: list[int] = scores.argmax(axis=1).tolist()
        # Backwards, since removing a row moves the last one.
        for index, row in reversed(list(enumerate(rows))):
            prefix, done = row.sentence.prefix, len(row.ids) - 1
            if done < len(prefix):
                # As in the other engines, a forced token is certain.
                row.ids.append(self._graphs.target_ids.get(prefix[done], self._unknown))
            else:
                row.ids.append(best[index])
                row.log_probability += scores.item(index, best[index])
            if self._keeps_attention:
                row.attention.append(self._slots.attention(first + index))
            if row.ids[-1] == self._end or done + 1 >= row.sentence.max_length:
                self._batch.finish(row.number, [self._hypothesis(row)])
                self._remove(first + index)

    def _banned(self, row: _Row) -> list[int]:
        options, ids = self._options, row.ids
        banned = [self._unknown] if options.ban_unk_token else []
        if len(ids) <= options.min_length:
            banned.append(self._end)
        if size := options.block_ngram_repeat:
            tail = ids[len(ids) - size + 1 :]
            banned += (ids[i] for i in range(size, len(ids)) if ids[i - size + 1 : i] == tail)
        return banned

    def _hypothesis(self, row: _Row) -> Hypothesis:
        complete, vocabulary = row.ids[-1] == self._end, self._graphs.layout.target_vocabulary
        ids = row.ids[1 : len(row.ids) - complete]
        tokens = tuple(vocabulary[token] for token in ids)
        # A cut hypothesis has no end token to count.
        score = penalised(row.log_probability, len(row.ids) - 2, self._options)
        attention = np.array(row.attention)[: len(ids)] if row.attention else None
        return Hypothesis(tokens, score, complete, attention)
