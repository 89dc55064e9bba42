"""The queue in front of an engine, and the worker threads that feed the engine from it.

A free worker takes what waits, at once. The engine has no queue of its own, so a sentence can be
dropped or overtaken until the moment when it enters a batch.
"""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from translator_server.engines.base import Engine, Hypothesis, Sentence
from translator_server.engines.rules import is_out_of_memory
from translator_server.errors import EngineError, ServerModelError
from translator_server.machine import return_freed_memory
from translator_server.messages import Decoding
from translator_server.scheduling import policy
from translator_server.scheduling.ticket import BatchTrace, Job, Ticket
from translator_server.telemetry import traces
from translator_server.telemetry.logs import without_message

logger = logging.getLogger(__name__)


class Batcher:
    def __init__(self, engine: Engine, clock: Callable[[], float] = time.monotonic) -> None:
        # How many requests have failed in the engine since a batch last succeeded.
        self.failures = 0
        self._engine = engine
        self._clock = clock

        # This condition's lock is re-entrant. It guards the fields below, and the tickets' queues.
        self._changed = threading.Condition()
        # The tickets that have waiting sentences. The dict serves as an ordered set.
        self._tickets: dict[Ticket, None] = {}
        # How many batches are running, and how many of those hold a large request's sentences.
        self._running = 0
        self._running_large = 0
        # Until then, large requests leave one worker to small ones.
        self._reserved_until = 0.0
        self._closed = False

        threads = engine.workers + 1 if engine.spare_worker else engine.workers
        self._threads = [
            threading.Thread(target=self._work, name="batcher", daemon=True) for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def queued(self) -> int:
        with self._changed:
            return sum(len(ticket.waiting) for ticket in self._tickets)

    def close(self) -> None:
        """Return once the engine is idle. No ticket may be open."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    # These are called by tickets.

    def submit(self, ticket: Ticket, sentences: Sequence[Sentence]) -> deque[Job]:
        """Queue the sentences, and return their jobs in the order given."""
        now = self._clock()
        jobs = [Job(sentence, ticket, now) for sentence in sentences]
        order = policy.queue_order(sentences, ticket.call.streaming)
        with self._changed:
            if jobs and not ticket.closed:
                # A request's later sentences are repairs that it is waiting for, so they go first.
                ticket.waiting.extendleft(jobs[position] for position in reversed(order))
                if ticket not in self._tickets:
                    ticket.next_turn = self._clock()
                    self._tickets[ticket] = None
                self._changed.notify()
            if ticket.size == "small" and not ticket.is_warm_up:
                self._reserved_until = now + policy.RESERVE_SECONDS
        return deque(jobs)

    def withdraw(self, ticket: Ticket) -> None:
        with self._changed:
            self._tickets.pop(ticket, None)
            ticket.waiting.clear()

    def wake(self) -> None:
        """Tell the workers that a stream offers more of its sentences now."""
        with self._changed:
            self._changed.notify()

    # These are called by running batches, on the engine's threads.

    def refill(self, options: Decoding, rows: int, urgent_only: bool) -> list[Job]:
        if not self._tickets or rows < 1:
            return []
        with self._changed:
            workers = self._workers()
            tickets = [each for each in self._tickets if policy.may_join_batch(each.size, workers)]
            if urgent_only:
                tickets = [ticket for ticket in tickets if ticket.size == "small"]
            jobs = self._take(tickets, rows, partial(policy.choose_refill, options, rows))
        self._record_entry(jobs)
        return jobs

    def finish(self, job: Job, hypotheses: Sequence[Hypothesis] | None) -> None:
        """Every job that a batch took ends here, with no hypotheses if it was dropped."""
        with self._changed:
            if hypotheses is not None:
                job.ticket.deliver(job, hypotheses)
            if job.trace:
                job.trace.unfinished -= 1
                if not job.trace.unfinished:
                    job.trace.span.end()

    # The rest runs on the workers.

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        """Wait for a batch and run it. Return False once the batcher is closed."""
        with self._changed:
            while not (jobs := self._choose_batch()):
                if self._closed:
                    return False
                # Nothing signals the end of the reserve, so poll while anything waits.
                self._changed.wait(0.1 if self._tickets else None)
            is_large = any(job.ticket.size == "large" for job in jobs)
            self._running += 1
            if is_large:
                self._running_large += 1
            if self._tickets:
                self._changed.notify()

        self._record_entry(jobs)
        started = self._clock()
        self._run(_Batch(self, jobs, may_refill=True))
        if all(job.ticket.size == "small" for job in jobs):
            sentences = [job.sentence for job in jobs]
            time.sleep(policy.pause_after_batch(sentences, self._clock() - started, self.queued()))
        else:
            # glibc keeps a heap for each thread, so trim it after a large batch.
            return_freed_memory()

        with self._changed:
            self._running -= 1
            if is_large:
                self._running_large -= 1
        return True

    def _choose_batch(self) -> list[Job]:
        workers = self._workers()
        tickets = [each for each in self._tickets if policy.may_start_batch(each.size, workers)]
        free_workers = max(1, workers.total - workers.running)
        rows = self._engine.batch_rows
        choose = partial(policy.choose_batch, self._engine.batch_tokens, rows, free_workers)
        return self._take(tickets, rows * free_workers, choose)

    def _workers(self) -> policy.Workers:
        reserving = self._clock() < self._reserved_until
        return policy.Workers(self._engine.workers, self._running, self._running_large, reserving)

    def _take(
        self,
        tickets: Iterable[Ticket],
        rows: int,
        choose: Callable[[Sequence[policy.Waiting]], list[int]],
    ) -> list[Job]:
        """Show the policy up to `rows` sentences of each ticket, and take those that it chooses."""
        now = self._clock()
        queues = {
            ticket: policy.Waiting(offered, resting=ticket.next_turn > now)
            for ticket in sorted(tickets, key=lambda ticket: ticket.next_turn)
            if (offered := ticket.offer(rows))
        }
        if not queues:
            return []
        jobs: list[Job] = []
        for ticket, count in zip(queues, choose(list(queues.values())), strict=True):
            if count:
                jobs += (ticket.waiting.popleft() for _ in range(count))
                ticket.taken += count
                ticket.next_turn = now + policy.REST_SECONDS
                if not ticket.waiting:
                    del self._tickets[ticket]
        return jobs

    def _record_entry(self, jobs: Sequence[Job]) -> None:
        """Measure and trace jobs that enter the engine together."""
        if not jobs or jobs[0].ticket.meter is None:
            return
        now = self._clock()
        jobs[0].ticket.meter.record("batch_size", len(jobs))
        for job in jobs:
            if job.ticket.meter:
                job.ticket.meter.record("queue_wait", now - job.queued_at)
        waits = {job.ticket: (job.ticket.call.trace, now - job.queued_at) for job in jobs}
        if span := traces.start_batch(list(waits.values()), len(jobs)):
            trace = BatchTrace(span, len(jobs))
            for job in jobs:
                job.trace = trace

    def _run(self, batch: "_Batch") -> None:
        retries: list[list[Job]] = []
        try:
            self._engine.translate(batch)
            if any(map(batch.wanted, batch.unfinished)):
                raise RuntimeError("a sentence was left without a result")
            if batch.has_results:
                self.failures = 0
        except Exception as error:
            jobs = list(batch.unfinished.values())
            retries = _parts_to_retry(jobs, error)
            with self._changed:
                # A request that spans several batches fails, and is counted, only once.
                if jobs and not retries and not jobs[0].ticket.closed:
                    jobs[0].ticket.fail(self._as_request_error(error))
        # The retries run only now, because the error's traceback kept the failed batch's tensors.
        for part in retries:
            self._run(_Batch(self, part, may_refill=False))
        if not retries:
            for job in batch.unfinished.values():
                self.finish(job, None)

    def _as_request_error(self, error: Exception) -> ServerModelError:
        if isinstance(error, ServerModelError) and error.status < 500:
            return error
        self.failures += 1
        logger.error("The engine failed: %s", without_message(error))
        if is_out_of_memory(error):
            return EngineError("Out of memory on one sentence. Lower beam_size or max_length.")
        return EngineError(f"The engine failed: {error}. Try again; if it persists, see the log.")


def _parts_to_retry(jobs: list[Job], error: Exception) -> list[list[Job]]:
    """Halve a batch that was too large. Else split it by request, to find the one that fails."""
    if is_out_of_memory(error) and len(jobs) > 1:
        return [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
    tickets = dict.fromkeys(job.ticket for job in jobs)
    if len(tickets) > 1:
        return [[job for job in jobs if job.ticket is ticket] for ticket in tickets]
    return []


class _Batch:
    """The engine's view of some jobs: see `engines.base.Batch`."""

    def __init__(self, batcher: Batcher, jobs: Sequence[Job], may_refill: bool) -> None:
        self.sentences = [job.sentence for job in jobs]
        # By row number.
        self.unfinished = dict(enumerate(jobs))
        self.has_results = False
        self._batcher = batcher
        self._may_refill = may_refill
        self._row_numbers = itertools.count(len(jobs))

    def finish(self, row: int, hypotheses: Sequence[Hypothesis]) -> None:
        if job := self.unfinished.pop(row, None):
            self.has_results = True
            self._batcher.finish(job, hypotheses)

    def wanted(self, row: int) -> bool:
        job = self.unfinished.get(row)
        return job is not None and not job.ticket.closed

    def urgent(self, row: int) -> bool:
        job = self.unfinished.get(row)
        return job is not None and job.ticket.size == "small"

    def refill(self, rows: int, urgent_only: bool = False) -> Mapping[int, Sentence]:
        # A batch that is refilled may never end, so the rows that nobody wants leave it here.
        for row in [row for row, job in self.unfinished.items() if job.ticket.closed]:
            self._batcher.finish(self.unfinished.pop(row), None)
        if not self._may_refill:
            return {}
        jobs = self._batcher.refill(self.sentences[0].options, rows, urgent_only)
        added = {next(self._row_numbers): job for job in jobs}
        self.unfinished.update(added)
        return {row: job.sentence for row, job in added.items()}
