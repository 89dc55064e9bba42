"""The queue in front of an engine, and the worker threads that feed the engine from it.

A free worker takes what waits, at once. The engine has no queue of its own, so a sentence can be
dropped or overtaken until the moment when it enters a batch.
"""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence

from translator_server.engines.base import Engine, Hypothesis, Sentence
from translator_server.engines.rules import is_out_of_memory
from translator_server.errors import EngineError, ServerModelError
from translator_server.machine import return_freed_memory
from translator_server.scheduling import policy
from translator_server.scheduling.ticket import BatchTrace, Job, Ticket, Turns
from translator_server.telemetry import traces
from translator_server.telemetry.logs import without_message

logger = logging.getLogger(__name__)


class Batcher:
    def __init__(self, engine: Engine) -> None:
        # How many requests have failed in the engine since a batch last succeeded.
        self.failures = 0
        self._engine = engine

        # This lock guards the fields below, and those of the tickets.
        self._lock = threading.RLock()
        self._turns = Turns()
        # The batches that have begun and not ended, oldest first.
        self._batches: dict[policy.Size, list[_Batch]] = {"small": [], "large": []}
        # The large batches that have given their core away, in the order in which they go on.
        self._paused: deque[_Batch] = deque()
        self._closed = False
        # Idle workers wait on the first condition, and paused ones on the second.
        self._work_offered = threading.Condition(self._lock)
        self._core_freed = threading.Condition(self._lock)

        self._threads = [
            threading.Thread(target=self._work, name="batcher", daemon=True)
            for _ in range(engine.workers + engine.spare_workers)
        ]
        for thread in self._threads:
            thread.start()

    def queued(self) -> int:
        with self._lock:
            return self._turns.sentences()

    def close(self) -> None:
        """Return once the engine is idle. No ticket may be open."""
        with self._lock:
            self._closed = True
            self._work_offered.notify_all()
        for thread in self._threads:
            thread.join()

    # These are called by tickets.

    def submit(self, ticket: Ticket, sentences: Sequence[Sentence]) -> deque[Job]:
        """Queue the sentences, and return their jobs in the order given."""
        now = time.monotonic()
        jobs = [Job(sentence, ticket, now) for sentence in sentences]
        order = policy.queue_order(sentences)
        cost = sum(map(policy.cost_of, sentences))
        with self._lock:
            if jobs and not ticket.closed:
                ticket.waiting += (jobs[position] for position in order)
                ticket.cost += cost
                self._turns.add(ticket)
                self._signal()
        return deque(jobs)

    def withdraw(self, ticket: Ticket) -> None:
        with self._lock:
            self._turns.remove(ticket)
            ticket.waiting.clear()
            self._signal()

    # These are called by running batches, on the engine's threads.

    def refill(self, batch: "_Batch", lanes: int) -> list[Job]:
        with self._lock:
            if batch.size == "large":
                self._give_way(batch)
            if not self._turns or lanes < 1:
                return []
            rank = self._batches[batch.size].index(batch)
            jobs = self._take(policy.RunningBatch(batch.size, rank, lanes), lanes)
            if jobs:
                self._signal()
            return jobs

    def finish(self, job: Job, hypotheses: Sequence[Hypothesis] | None) -> None:
        """Every job that a batch took ends here, with no hypotheses if it was dropped."""
        with self._lock:
            if hypotheses is not None:
                job.ticket.deliver(job, hypotheses)
            if job.trace:
                job.trace.unfinished -= 1
                if not job.trace.unfinished:
                    job.trace.span.end()

    def record_entry(self, jobs: Sequence[Job], running: Collection[Job]) -> None:
        """Measure and trace jobs that enter a batch, in which others are `running`."""
        if jobs[0].ticket.meter is None:
            return
        now = time.monotonic()
        jobs[0].ticket.meter.record("batch_size", len(jobs) + len(running))
        # A request's later sentences join its span, or a document would have one for each.
        traced = {job.ticket: job.trace for job in running if job.trace}
        for job in jobs:
            if job.ticket.meter:
                job.ticket.meter.record("queue_wait", now - job.queued_at)
            if trace := traced.get(job.ticket):
                job.trace = trace
                trace.unfinished += 1
        new = [job for job in jobs if not job.trace]
        waits = {job.ticket: (job.ticket.call.trace, now - job.queued_at) for job in new}
        if new and (span := traces.start_batch(list(waits.values()), len(new))):
            trace = BatchTrace(span, len(new))
            for job in new:
                job.trace = trace

    # The rest runs on the workers.

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        """Wait for a batch and run it. Return False once the batcher is closed."""
        room = policy.NewBatch(self._engine.batch_tokens, self._engine.batch_rows)
        with self._lock:
            while not (jobs := self._take(room, room.rows * self._engine.workers)):
                if self._closed:
                    return False
                self._work_offered.wait()
            batch = _Batch(self, jobs, may_refill=True)
            self._batches[batch.size].append(batch)
            self._signal()
        self.record_entry(jobs, ())
        self._run(batch)
        with self._lock:
            self._batches[batch.size].remove(batch)
            self._signal()
        if batch.size == "large":
            # glibc keeps a heap for each thread, so trim it after a large batch.
            return_freed_memory()
        return True

    def _signal(self) -> None:
        """Call this after any change to what waits or runs, as that may change the shares."""
        if self._turns:
            self._work_offered.notify()
        self._core_freed.notify_all()

    def _workers(self) -> policy.Workers:
        batches = {size: len(running) for size, running in self._batches.items()}
        engine = self._engine
        return policy.Workers(engine.workers, engine.spare_workers, batches, self._turns.sizes())

    def _take(self, room: policy.NewBatch | policy.RunningBatch, rows: int) -> list[Job]:
        """Show the policy up to `rows` sentences of each ticket, and take those that it chooses."""
        queues = {
            ticket: policy.Waiting(ticket.offer(rows), ticket.size, ticket.call.caller)
            for ticket in self._turns.in_order()
        }
        counts = policy.choose(list(queues.values()), self._workers(), room)
        return self._turns.take(dict(zip(queues, counts, strict=True)))

    def _give_way(self, batch: "_Batch") -> None:
        """Wait while large batches have more than their share of the cores.

        The batches take turns to pause, one step each, so that no batch stalls for long.
        """
        self._paused.append(batch)
        if len(self._paused) > 1:
            self._core_freed.notify_all()
        while True:
            stepping = len(self._batches["large"]) - len(self._paused)
            if self._paused[0] is batch and stepping < policy.share("large", self._workers()):
                break
            self._core_freed.wait()
        self._paused.popleft()
        self._core_freed.notify_all()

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
            with self._lock:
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
        self.size = jobs[0].ticket.size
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

    def refill(self, lanes: int) -> Mapping[int, Sentence]:
        # A batch that is refilled may never end, so the rows that nobody wants leave it here.
        for row in [row for row, job in self.unfinished.items() if job.ticket.closed]:
            self._batcher.finish(self.unfinished.pop(row), None)
        jobs = self._batcher.refill(self, lanes) if self._may_refill else []
        if not jobs:
            return {}
        self._batcher.record_entry(jobs, self.unfinished.values())
        added = {next(self._row_numbers): job for job in jobs}
        self.unfinished.update(added)
        return {row: job.sentence for row, job in added.items()}
