"""A request's side of the queue: it hands in sentences, and waits for their hypotheses."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from translator_server.deadline import Deadline
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import ServerModelError
from translator_server.messages import Call
from translator_server.scheduling import policy
from translator_server.telemetry.meter import Meter

if TYPE_CHECKING:
    from opentelemetry.trace import Span


@dataclass(eq=False)
class BatchTrace:
    """The span of sentences that entered the engine together. It ends with the last of them."""

    span: "Span"
    unfinished: int


@dataclass(eq=False, slots=True)
class Job:
    """One sentence of one request, from when it is queued until its hypotheses are read."""

    sentence: Sentence
    ticket: "Ticket"
    queued_at: float
    hypotheses: Sequence[Hypothesis] | None = None
    trace: BatchTrace | None = None


class Queue(Protocol):
    """What a ticket needs of the `Batcher`."""

    def submit(self, ticket: "Ticket", sentences: Sequence[Sentence]) -> deque[Job]: ...

    def withdraw(self, ticket: "Ticket") -> None: ...


class Ticket:
    """One request's place in a batcher. Closing it drops the sentences that are left.

    The request's thread calls `decode` and `close`. The batcher calls the rest.
    """

    def __init__(self, queue: Queue, call: Call, meter: Meter | None) -> None:
        """A warm-up has no `meter`, which keeps it out of the metrics."""
        self.call = call
        self.meter = meter
        self.closed = False

        # The batcher's lock guards these two.
        # The jobs that no batch has taken yet, in the order in which they should go.
        self.waiting: deque[Job] = deque()
        # What all the sentences that it has submitted cost: see `policy.cost_of`.
        self.cost = 0

        self._queue = queue
        self._deadline = Deadline(call)
        self._error: ServerModelError | None = None
        # The request's thread sleeps on the event until this job is done.
        self._awaited: Job | None = None
        self._wake_reader = threading.Event()

    @property
    def size(self) -> policy.Size:
        return policy.size_of(self.cost)

    def decode(self, sentences: Sequence[Sentence]) -> Iterator[Sequence[Hypothesis]]:
        """Queue all the sentences now. The iterator waits for each one's n-best list, in order."""
        self._deadline.note_progress()
        self._deadline.check()
        return self._results(self._queue.submit(self, sentences))

    def close(self) -> None:
        self.closed = True
        self._queue.withdraw(self)

    def offer(self, rows: int) -> list[Sentence]:
        """Return up to `rows` of the waiting sentences, without taking them."""
        return [job.sentence for job in itertools.islice(self.waiting, rows)]

    def take(self, count: int) -> list[Job]:
        return [self.waiting.popleft() for _ in range(count)]

    def deliver(self, job: Job, hypotheses: Sequence[Hypothesis]) -> None:
        job.hypotheses = hypotheses
        self._deadline.note_progress()
        if job is self._awaited:
            self._wake_reader.set()

    def fail(self, error: ServerModelError) -> None:
        self._error = error
        self.close()
        self._wake_reader.set()

    def _results(self, jobs: deque[Job]) -> Iterator[Sequence[Hypothesis]]:
        while jobs:
            self._awaited = job = jobs.popleft()
            while job.hypotheses is None:
                if self._error:
                    raise self._error
                self._wake_reader.wait(self._deadline.check())
                self._wake_reader.clear()
            yield job.hypotheses
