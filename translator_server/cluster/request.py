"""One request on Ray: cut into parts, spread over the replicas, and sent again where one dies."""

import asyncio
import logging
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from ray.exceptions import RayError
from ray.serve.exceptions import BackPressureError, RayServeException

from translator_server.cluster.deployment import Deployment
from translator_server.cluster.replica import Report, Spec
from translator_server.deadline import Deadline
from translator_server.errors import DeadlineError, OverloadedError, UnavailableError
from translator_server.messages import Call, Item, Piece

logger = logging.getLogger(__name__)

# A part holds about two batches of sentences.
PART_CHARACTERS = 8000
# With this many, a replica is never idle, and one large request makes Ray add replicas.
_PARTS_PER_REPLICA = 3
# A request that is itself what kills replicas must not go on to kill them all.
MAX_DEATHS = 3
# This is longer than a `Deadline`'s poll, so that the deployment is checked between two tries.
_RETRY_SECONDS = 0.25

# Reports are read on this loop, as Serve's blocking reads have no timeout.
_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, daemon=True).start()


@dataclass(eq=False)
class _Part:
    indices: list[int]
    deaths: int = 0
    delay: float = 0.0


def cut(items: Sequence[Item], streaming: bool) -> list[list[int]]:
    """Cut the items' positions into parts. Similar lengths go together, except in a stream."""
    parts: list[list[int]] = [[]]
    size = 0
    for index in sorted(range(len(items)), key=lambda i: i if streaming else -len(items[i].src)):
        if size >= PART_CHARACTERS:
            parts.append([])
            size = 0
        parts[-1].append(index)
        size += len(items[index].src)
    return parts


class Joiner:
    """Keeps a stream whole where a second replica starts an item again from its beginning."""

    def __init__(self) -> None:
        self.finished: set[int] = set()
        self._sent: defaultdict[int, list[str]] = defaultdict(list)
        self._repeats: dict[int, int] = {}

    def restart(self, indices: Sequence[int]) -> list[int]:
        """Return the items that are left to do, and prepare to skip their repeated pieces."""
        left = [index for index in indices if index not in self.finished]
        self._repeats |= {index: len(self._sent[index]) for index in left if index in self._sent}
        return left

    def take(self, piece: Piece) -> Piece | None:
        """Return the piece to pass on, or None if the caller has had it already.

        If two pieces of an item went out before its replica died, the next replica's first two are
        skipped.
        """
        index = piece.index
        result = piece.result
        if self._repeats.get(index):
            self._repeats[index] -= 1
            if not result:
                return None
            piece = replace(piece, text="")
        self._sent[index].append(piece.text)
        if not result:
            return piece
        self.finished.add(index)
        # Sampling or int8 may have worded the start otherwise this time.
        best = replace(result.translations[0], text="".join(self._sent.pop(index)))
        return replace(piece, result=replace(result, translations=(best, *result.translations[1:])))


class Request:
    """Sends the parts, and yields their pieces. A request with no items only loads the model."""

    def __init__(
        self, deployment: Deployment, spec: Spec, items: Sequence[Item], call: Call
    ) -> None:
        self._deployment = deployment
        self._spec = spec
        self._items = items
        self._call = call
        self._waiting = deque(map(_Part, cut(items, call.streaming)))
        self._in_flight: dict[_Part, Future[None]] = {}
        self._inbox: queue.SimpleQueue[tuple[_Part, Report | Exception]] = queue.SimpleQueue()
        self._joiner = Joiner()
        self._deadline = Deadline(call)
        # Remember any earlier load failure, so that only a new one is reported.
        self._known_failure = deployment.failure
        self._answered = False

    def pieces(self, record: Callable[[Report], None]) -> Generator[Piece, None, None]:
        self._deployment.check(self._known_failure)
        try:
            while self._waiting or self._in_flight:
                part, report = self._next()
                if isinstance(report, Exception):
                    self._retry(part, report)
                    continue
                self._answered = True
                record(report)
                if report.last:
                    del self._in_flight[part]
                for piece in report.pieces:
                    if taken := self._joiner.take(replace(piece, index=part.indices[piece.index])):
                        yield taken
                if report.error:
                    raise report.error from report.cause
                # Just after an unload, a replica that is on its way out may answer a load.
                if report.last and not self._items and not self._deployment.is_up():
                    self._waiting.append(_Part([], delay=_RETRY_SECONDS))
                # The replica itself gives up if no sentence finishes.
                self._deadline.note_progress()
        finally:
            for future in self._in_flight.values():
                future.cancel()

    def _next(self) -> tuple[_Part, Report | Exception]:
        while True:
            running = self._deployment.running
            try:
                patience = self._deadline.check()
            except DeadlineError:
                if running or self._answered:
                    raise
                raise UnavailableError(
                    f"No replica of {self._deployment.name} was ready in time. Try again."
                ) from None
            while self._waiting and len(self._in_flight) < _PARTS_PER_REPLICA * max(1, running):
                part = self._waiting.popleft()
                self._in_flight[part] = asyncio.run_coroutine_threadsafe(self._send(part), _LOOP)
            try:
                return self._inbox.get(timeout=patience)
            except queue.Empty:
                self._deployment.check(self._known_failure)

    async def _send(self, part: _Part) -> None:
        await asyncio.sleep(part.delay)
        call = self._call
        reports = None
        # Each machine has its own monotonic clock, and the call's functions stay here.
        left = None if call.deadline is None else call.deadline - time.monotonic()
        try:
            reports = self._deployment.handle.remote(
                self._spec,
                [self._items[index] for index in part.indices],
                Call(
                    call.request_id,
                    None,
                    call.stall_timeout,
                    call.streaming,
                    call.trace,
                    caller=call.caller,
                ),
                left,
            )
            async for report in reports:
                self._inbox.put((part, report))
                if report.last:
                    return
            raise RayError("The replica stopped before its last report.")
        except asyncio.CancelledError as error:
            # Serve raises this one too, for work that it has dropped.
            self._inbox.put((part, RayError(error)))
            if reports:
                await asyncio.to_thread(reports.cancel)
        except Exception as error:
            self._inbox.put((part, error))

    def _retry(self, part: _Part, error: Exception) -> None:
        del self._in_flight[part]
        if isinstance(error, BackPressureError) and not self._answered:
            raise OverloadedError(f"Too many wait for {self._deployment.name}. Try again.")
        if not isinstance(error, RayError | RayServeException):
            raise error
        deaths = part.deaths
        if isinstance(error, RayError):
            deaths += 1
            name = self._deployment.name
            kind = type(error).__name__
            logger.warning(
                "Request %s lost a replica of %s (%s).", self._call.request_id, name, kind
            )
            if deaths >= MAX_DEATHS:
                raise UnavailableError(
                    f"{deaths} replicas of {name} died on this request. See their logs."
                )
        left = self._joiner.restart(part.indices)
        self._waiting.appendleft(_Part(left, deaths, delay=_RETRY_SECONDS))
