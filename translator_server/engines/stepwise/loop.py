"""Continuous batching: admit sentences, take a step, hand back those that ended, and repeat."""

from collections import deque
from typing import Protocol

from translator_server.engines.base import Batch, Hypothesis
from translator_server.engines.stepwise.search import Search, search_for
from translator_server.engines.stepwise.vocabulary import Vocabulary


class Runner(Protocol):
    """Runs the model for one worker, and keeps the decoder states of its searches."""

    vocabulary: Vocabulary

    def room(self) -> int:
        """How many more lanes may enter before the next step. At least 1 if it is empty."""

    def add(self, search: Search) -> bool:
        """Take a search in, or return False if it does not fit beside the others."""

    def remove(self, search: Search) -> None: ...

    def step(self) -> None:
        """Advance its searches, or some of them, by at least one token."""


def run_batch(runner: Runner, batch: Batch) -> None:
    """Run until no sentence is left. This does not return while the queue supplies more."""
    _Loop(runner, batch).run()


class _Loop:
    def __init__(self, runner: Runner, batch: Batch) -> None:
        self._runner = runner
        self._batch = batch
        # These rows have left the queue, and wait for room in the runner.
        self._waiting = deque(enumerate(batch.sentences))
        self._running: dict[int, Search] = {}

    def run(self) -> None:
        while True:
            self._admit()
            if not self._running:
                return
            self._runner.step()
            for row, search in list(self._running.items()):
                if search.done:
                    self._batch.finish(row, search.hypotheses())
                if search.done or not self._batch.wanted(row):
                    self._runner.remove(self._running.pop(row))

    def _admit(self) -> None:
        while True:
            room = self._runner.room()
            self._waiting.extend(self._batch.refill(0 if self._waiting else room).items())
            if not (room and self._waiting and self._start_next()):
                return

    def _start_next(self) -> bool:
        """Start the first waiting row. Return False if it does not fit yet."""
        row, sentence = self._waiting[0]
        if not sentence.tokens or sentence.max_length < 1:
            self._batch.finish(row, [Hypothesis((), 0.0, complete=not sentence.tokens)])
        elif self._batch.wanted(row):
            search = search_for(sentence, self._runner.vocabulary)
            if not self._runner.add(search):
                if not self._running:
                    raise MemoryError("The sentence does not fit even by itself.")
                return False
            self._running[row] = search
        self._waiting.popleft()
        return True
