"""A request's side of the queue: it hands in sentences, and waits for their hypotheses."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from translator_server.deadline import Watch
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import ServerModelError
from translator_server.messages import Call

if TYPE_CHECKING:
    from opentelemetry.trace import Span

# A stream starts with this many sentences under way, and each that it reads lets as many more go.
# So its first comes quickly, and a repair of that one finds a free worker.
_STREAM_STEP = 4
# In sentences.
_SMALL_REQUEST, _LARGE_REQUEST = 4, 32


@dataclass(eq=False)
class BatchTrace:
    """The span of sentences that entered the engine together. It ends with the last of them."""

    span: "Span"
    unfinished: int


@dataclass(eq=False, slots=True)
class Job:
    sentence: Sentence
    ticket: "Ticket"
    queued_at: float
    hypotheses: Sequence[Hypothesis] | None = None
    trace: BatchTrace | None = None


class Queue(Protocol):
    def submit(self, ticket: "Ticket", sentences: Sequence[Sentence]) -> deque[Job]: ...

    def withdraw(self, ticket: "Ticket") -> None: ...

    def wake(self) -> None: ...


class Ticket:
    """One request's place in a batcher. Closing it drops the sentences that are left."""

    def __init__(self, queue: Queue, call: Call, label: str | None) -> None:
        """`label` is the model's; a warm-up has none, and stays out of the metrics."""
        self.call, self.label = call, label
        self.waiting: deque[Job] = deque()
        self.due = 0.0
        self.taken = self._allowed = 0
        self.error: ServerModelError | None = None
        self.closed = False
        self._queue = queue
        self._watch = Watch(call)
        self._awaited: Job | None = None
        self._changed = threading.Event()

    @property
    def small(self) -> bool:
        return self.taken + len(self.waiting) <= _SMALL_REQUEST

    @property
    def large(self) -> bool:
        return self.taken + len(self.waiting) > _LARGE_REQUEST

    def decode(self, sentences: Sequence[Sentence]) -> Iterator[Sequence[Hypothesis]]:
        self._watch.progress()
        self._watch.patience()
        if not sentences:
            return iter(())
        # Later sentences are repairs, which may all go at once.
        self._allowed += len(sentences) if self._allowed else _STREAM_STEP
        return self._results(self._queue.submit(self, sentences))

    def close(self) -> None:
        self.closed = True
        self._queue.withdraw(self)

    def offer(self, rows: int) -> list[Sentence]:
        if self.call.streaming:
            rows = min(rows, self._allowed - self.taken)
        return [job.sentence for job in itertools.islice(self.waiting, max(rows, 0))]

    def deliver(self, job: Job, hypotheses: Sequence[Hypothesis]) -> None:
        job.hypotheses = hypotheses
        self._watch.progress()
        if job is self._awaited:
            self._changed.set()

    def fail(self, error: ServerModelError) -> None:
        self.error = error
        self.close()
        self._changed.set()

    def _results(self, jobs: deque[Job]) -> Iterator[Sequence[Hypothesis]]:
        while jobs:
            self._awaited = job = jobs.popleft()
            while job.hypotheses is None:
                if self.error:
                    raise self.error
                self._changed.wait(self._watch.patience())
                self._changed.clear()
            yield job.hypotheses
            if self.call.streaming and self.waiting:
                self._allowed += _STREAM_STEP
                # Time that the reader took is no stall.
                self._watch.progress()
                self._queue.wake()
