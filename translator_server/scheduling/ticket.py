"""What waits in a batcher: each request's ticket with its sentences, and the order of turns."""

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


class Turns:
    """Fair queuing: callers share the engine equally, by token cost, and so do their requests.

    After a turn, the next is due once others have been served as much. So a document that has just
    filled a batch lets many lines pass, and is never starved. The batcher's lock guards this.
    """

    def __init__(self) -> None:
        # Time is counted in the cost of all that has been served.
        self._now = 0
        # When each one's next turn is due. Both hold only those that have sentences waiting.
        self._tickets: dict[Ticket, int] = {}
        self._callers: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def sentences(self) -> int:
        return sum(len(ticket.waiting) for ticket in self._tickets)

    def sizes(self) -> frozenset[policy.Size]:
        return frozenset(ticket.size for ticket in self._tickets)

    def add(self, ticket: Ticket) -> None:
        self._tickets.setdefault(ticket, self._now)
        self._callers.setdefault(ticket.call.caller, self._now)

    def remove(self, ticket: Ticket) -> None:
        if self._tickets.pop(ticket, None) is None:
            return
        caller = ticket.call.caller
        if all(other.call.caller != caller for other in self._tickets):
            del self._callers[caller]

    def in_order(self) -> list[Ticket]:
        def due(ticket: Ticket) -> tuple[int, int]:
            return self._callers[ticket.call.caller], self._tickets[ticket]

        return sorted(self._tickets, key=due)

    def take(self, counts: dict[Ticket, int]) -> list[Job]:
        """Take so many sentences from each ticket, as one turn."""
        taken = {ticket: ticket.take(count) for ticket, count in counts.items() if count}
        costs = {
            ticket: sum(policy.cost_of(job.sentence) for job in jobs)
            for ticket, jobs in taken.items()
        }
        self._now += sum(costs.values())
        for ticket in taken:
            self._callers[ticket.call.caller] = self._now
        for ticket, cost in costs.items():
            self._tickets[ticket] = self._now + cost
            self._callers[ticket.call.caller] += cost
            if not ticket.waiting:
                self.remove(ticket)
        return [job for jobs in taken.values() for job in jobs]
