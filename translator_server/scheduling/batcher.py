"""The queue in front of an engine, and the workers that feed the engine from it."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from translator_server.engines.base import Engine, Hypothesis, Sentence
from translator_server.errors import EngineError, ServerModelError
from translator_server.machine import return_freed_memory
from translator_server.messages import Decoding
from translator_server.scheduling import policy
from translator_server.scheduling.ticket import BatchTrace, Job, Ticket
from translator_server.telemetry import metrics, traces
from translator_server.telemetry.logs import without_message

logger = logging.getLogger(__name__)

# After its turn, a request yields to fresh ones for this long.
REST_SECONDS = 2.0
# For this long after a small request, large ones leave a worker free for the next.
RESERVE_SECONDS = 2.0


class Batcher:
    """A free worker takes what waits. What still waits can be dropped or reordered."""

    def __init__(self, engine: Engine, clock: Callable[[], float] = time.monotonic) -> None:
        # Requests that failed in the engine since it last finished a batch.
        self.failures = 0
        self._engine, self._clock = engine, clock
        self._changed = threading.Condition()
        # Those with waiting sentences, as an ordered set.
        self._tickets: dict[Ticket, None] = {}
        # -1 while the spare worker runs.
        self._free = engine.workers
        # How many running batches have a large request in them.
        self._large = 0
        self._reserved_until = 0.0
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, name="batcher", daemon=True)
            for _ in range(engine.workers + engine.spare_worker)
        ]
        for worker in self._workers:
            worker.start()

    def queued(self) -> int:
        with self._changed:
            return sum(len(ticket.waiting) for ticket in self._tickets)

    def submit(self, ticket: Ticket, sentences: Sequence[Sentence]) -> deque[Job]:
        now = self._clock()
        jobs = [Job(sentence, ticket, now) for sentence in sentences]
        order = policy.queue_order(sentences, ticket.call.streaming)
        with self._changed:
            if jobs and not ticket.closed:
                # Later sentences are repairs, which the request is waiting for: they go first.
                ticket.waiting.extendleft(jobs[position] for position in reversed(order))
                if ticket not in self._tickets:
                    ticket.due, self._tickets[ticket] = self._clock(), None
                self._changed.notify()
            if ticket.small and ticket.label:
                self._reserved_until = now + RESERVE_SECONDS
        return deque(jobs)

    def withdraw(self, ticket: Ticket) -> None:
        with self._changed:
            self._tickets.pop(ticket, None)
            ticket.waiting.clear()

    def wake(self) -> None:
        """A stream offers more of its sentences now."""
        with self._changed:
            self._changed.notify()

    def close(self) -> None:
        """Returns once the engine is idle. No ticket may be open."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def refill(self, options: Decoding, rows: int, urgent_only: bool) -> list[Job]:
        if not self._tickets or rows < 1:
            return []
        with self._changed:
            # What a free worker may take is left to it.
            tickets = [
                ticket
                for ticket in self._tickets
                if (ticket.small or not urgent_only) and (self._free < 1 or self._held_back(ticket))
            ]
            jobs = self._take(tickets, rows, partial(policy.choose_refill, options, rows))
        return self._observed(jobs)

    def finish(self, job: Job, hypotheses: Sequence[Hypothesis] | None) -> None:
        with self._changed:
            if hypotheses is not None:
                job.ticket.deliver(job, hypotheses)
            if job.trace:
                job.trace.unfinished -= 1
                if not job.trace.unfinished:
                    job.trace.span.end()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (jobs := self._next_batch()):
                    if self._closed:
                        return
                    # What waits now may be held back only by the reserve, which runs out.
                    self._changed.wait(0.1 if self._tickets else None)
                batch = _Batch(self, jobs, may_refill=True)
                self._free -= 1
                large = any(job.ticket.large for job in jobs)
                self._large += large
                if self._tickets:
                    self._changed.notify()
            self._observed(jobs)
            started = self._clock()
            self._run(batch)
            # Or each of the engine's threads would keep the memory of its largest batch.
            if not all(job.ticket.small for job in jobs):
                return_freed_memory()
            else:
                took = self._clock() - started
                time.sleep(policy.regroup_seconds(batch.sentences, took, self.queued()))
            with self._changed:
                self._free += 1
                self._large -= large
            # An idle worker must not keep a finished request's text in memory.
            del batch, jobs

    def _next_batch(self) -> list[Job]:
        if self._free > 0:
            tickets = [ticket for ticket in self._tickets if not self._held_back(ticket)]
        elif self._large == self._engine.workers:
            # The spare worker: a line shares the cores with a document rather than wait for it.
            tickets = [ticket for ticket in self._tickets if ticket.small]
        else:
            return []
        free = max(1, self._free)
        choose = partial(policy.choose_batch, self._engine.batch_tokens, free)
        return self._take(tickets, policy.MAX_ROWS * free, choose)

    def _held_back(self, ticket: Ticket) -> bool:
        """Whether the ticket must leave the last worker to small requests."""
        last = 0 < self._large >= self._engine.workers - 1
        return last and ticket.large and self._clock() < self._reserved_until

    def _take(
        self,
        tickets: Iterable[Ticket],
        rows: int,
        choose: Callable[[Sequence[policy.Waiting]], list[int]],
    ) -> list[Job]:
        now = self._clock()
        queues = {
            ticket: policy.Waiting(offered, resting=ticket.due > now)
            for ticket in sorted(tickets, key=lambda ticket: ticket.due)
            if (offered := ticket.offer(rows))
        }
        if not queues:
            return []
        jobs: list[Job] = []
        for ticket, count in zip(queues, choose(list(queues.values())), strict=True):
            if count:
                jobs += (ticket.waiting.popleft() for _ in range(count))
                ticket.taken += count
                ticket.due = now + REST_SECONDS
                if not ticket.waiting:
                    del self._tickets[ticket]
        return jobs

    def _observed(self, jobs: list[Job]) -> list[Job]:
        if not jobs or not jobs[0].ticket.label:
            return jobs
        now = self._clock()
        metrics.BATCH_SIZE.labels(jobs[0].ticket.label).observe(len(jobs))
        for job in jobs:
            metrics.QUEUE_WAIT.labels(job.ticket.label).observe(now - job.queued_at)
        waits = {job.ticket: (job.ticket.call.trace, now - job.queued_at) for job in jobs}
        if span := traces.start_batch(list(waits.values()), len(jobs)):
            trace = BatchTrace(span, len(jobs))
            for job in jobs:
                job.trace = trace
        return jobs

    def _run(self, batch: "_Batch") -> None:
        try:
            self._engine.translate(batch)
            if any(map(batch.wanted, batch.unfinished)):
                raise RuntimeError("a sentence was left without a result")
            self.failures = 0
        except Exception as error:
            self._retry(list(batch.unfinished.values()), error)
        else:
            for job in batch.unfinished.values():
                self.finish(job, None)

    def _retry(self, jobs: list[Job], error: Exception) -> None:
        """Halve a batch that was too large; else find out whose sentences the engine fails on."""
        tickets = dict.fromkeys(job.ticket for job in jobs)
        if isinstance(error, MemoryError) and len(jobs) > 1:
            parts = [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
        elif len(tickets) > 1:
            parts = [[job for job in jobs if job.ticket is ticket] for ticket in tickets]
        else:
            parts = []
            for ticket in tickets:
                ticket.fail(self._failure(error))
            for job in jobs:
                self.finish(job, None)
        for part in parts:
            self._run(_Batch(self, part, may_refill=False))

    def _failure(self, error: Exception) -> ServerModelError:
        if isinstance(error, ServerModelError) and error.status < 500:
            return error
        self.failures += 1
        logger.error("The engine failed: %s", without_message(error))
        if isinstance(error, MemoryError):
            return EngineError("Out of memory on one sentence. Lower beam_size or max_length.")
        return EngineError(f"The engine failed: {error}. Try again; if it persists, see the log.")


class _Batch:
    """The engine's view of its rows: see `engines.base.Batch`."""

    def __init__(self, batcher: Batcher, jobs: Sequence[Job], may_refill: bool) -> None:
        self.sentences = [job.sentence for job in jobs]
        self.unfinished = dict(enumerate(jobs))
        self._batcher, self._may_refill = batcher, may_refill
        self._rows = itertools.count(len(jobs))

    def finish(self, row: int, hypotheses: Sequence[Hypothesis]) -> None:
        if job := self.unfinished.pop(row, None):
            self._batcher.finish(job, hypotheses)

    def wanted(self, row: int) -> bool:
        job = self.unfinished.get(row)
        return job is not None and not job.ticket.closed

    def urgent(self, row: int) -> bool:
        job = self.unfinished.get(row)
        return job is not None and job.ticket.small

    def refill(self, rows: int, urgent_only: bool = False) -> Mapping[int, Sentence]:
        # A batch that is refilled may never end, so rows that nobody wants leave it here.
        for row in [row for row, job in self.unfinished.items() if job.ticket.closed]:
            self._batcher.finish(self.unfinished.pop(row), None)
        rows = rows if self._may_refill else 0
        jobs = self._batcher.refill(self.sentences[0].options, rows, urgent_only)
        added = {next(self._rows): job for job in jobs}
        self.unfinished.update(added)
        return {row: job.sentence for row, job in added.items()}
