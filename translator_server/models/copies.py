"""Weights in memory: shared between models, counted, and kept within the memory budget."""

import threading
import time
from collections.abc import Callable

from translator_server.bundle import Bundle
from translator_server.config.schema import Limits
from translator_server.engines.base import Engine, Placement, Sentence
from translator_server.errors import LoadError
from translator_server.machine import return_freed_memory
from translator_server.messages import Call, Decoding
from translator_server.scheduling.batcher import Batcher
from translator_server.scheduling.ticket import Ticket

MB = 2**20
# What the budget sets aside for the server itself, and for each copy's work beside its weights.
SERVER_BYTES = 100 * MB
WORK_BYTES = 60 * MB
# Letting go waits this long for the memory, and no longer: a dropped batch may still be running.
_SETTLE_SECONDS = 2.0


class Copy:
    """Weights on one device, with their engine and batcher.

    It runs while it has users, is parked while it has only parkers, and is freed with the last.
    """

    engine: Engine
    batcher: Batcher

    def __init__(self, key: str, bundle: Bundle, placement: Placement) -> None:
        self.key, self.bundle, self.placement = key, bundle, placement
        self.size = bundle.weight_bytes + WORK_BYTES
        # Serving models and requests; parked models; requests alone. Under the pool's lock.
        self.users = self.parkers = self.requests = 0
        self.last_used = time.monotonic()
        # Held while the engine opens, parks, resumes or closes.
        self.changing = threading.Lock()
        self.opened = self.running = False


class Copies:
    def __init__(
        self,
        open_engine: Callable[[Bundle, Placement], Engine],
        evict: Callable[[Copy], None],
        limits: Callable[[], Limits],
    ) -> None:
        """`evict` makes every model let go of a copy."""
        self._open_engine, self._evict, self._limits = open_engine, evict, limits
        self._lock = threading.Lock()
        # Those that a model may join. An evicted or replaced copy only drains.
        self._shared: dict[str, Copy] = {}
        self._in_memory: set[Copy] = set()
        self._making_room = threading.Lock()

    def acquire(
        self, bundle: Bundle, placement: Placement, swap: bool = False, fresh: bool = False
    ) -> Copy:
        """A warm copy, with one more user. A `swap` may exceed the budget; `fresh` shares none."""
        key = repr((bundle.engine, bundle.path.resolve(), bundle.stamp, placement))
        with self._lock:
            copy = self._shared.get(key)
            if fresh or copy is None:
                copy = self._shared[key] = Copy(key, bundle, placement)
            copy.users += 1
        try:
            with copy.changing:
                if not copy.running:
                    self._start(copy, swap)
        except BaseException:
            self.release(copy)
            raise
        return copy

    def retain(self, copy: Copy, users: int = 0, parkers: int = 0, requests: int = 0) -> None:
        """Change the counts of a copy that the caller knows to have another holder."""
        with self._lock:
            copy.users += users + requests
            copy.parkers += parkers
            copy.requests += requests
            copy.last_used = time.monotonic()

    def release(self, copy: Copy, users: int = 1, parkers: int = 0, requests: int = 0) -> None:
        self.retain(copy, -users, -parkers, -requests)
        if not copy.users:
            settling = threading.Thread(target=self._settle, args=[copy], daemon=True)
            try:
                settling.start()
                settling.join(_SETTLE_SECONDS)
            except RuntimeError:
                # Python is ending, and starts no more threads.
                self._settle(copy)

    def retire(self, copy: Copy) -> None:
        """Take a copy from its models. Requests under way finish on it."""
        with self._lock:
            self._unshare(copy)
        self._evict(copy)

    def _start(self, copy: Copy, swap: bool) -> None:
        if copy.opened:
            copy.engine.resume()
        else:
            self._reserve(copy, swap)
            copy.engine = self._open_engine(copy.bundle, copy.placement)
            copy.opened = True
        copy.batcher = Batcher(copy.engine)
        try:
            _warm(copy, self._limits().request_timeout)
        except BaseException:
            copy.batcher.close()
            raise
        copy.running = True

    def _settle(self, copy: Copy) -> None:
        with copy.changing:
            with self._lock:
                if copy.users:
                    return
                keep = copy.parkers > 0
                if not keep:
                    self._unshare(copy)
            try:
                if copy.running:
                    copy.running = False
                    copy.batcher.close()
                    if keep:
                        copy.engine.park()
                if copy.opened and not keep:
                    copy.opened = False
                    copy.engine.close()
            finally:
                if not keep:
                    return_freed_memory()
                    with self._lock:
                        self._in_memory.discard(copy)

    def _unshare(self, copy: Copy) -> None:
        if self._shared.get(copy.key) is copy:
            del self._shared[copy.key]

    def _reserve(self, copy: Copy, swap: bool) -> None:
        limits = self._limits()
        if limits.memory_mb is not None and copy.bundle.weight_bytes > limits.memory_mb * MB:
            raise LoadError(
                f"its weights take {copy.bundle.weight_bytes // MB} MB, more than "
                f"limits.memory_mb ({limits.memory_mb}). Raise that, or use a smaller model."
            )
        if limits.memory_mb is None or swap:
            with self._lock:
                self._in_memory.add(copy)
            return
        with self._lock:
            # An earlier try that failed has counted it in, and it must not wait for itself.
            self._in_memory.discard(copy)
        gives_up = time.monotonic() + limits.request_timeout
        with self._making_room:
            while leaving := self._claim(copy, limits.memory_mb * MB - SERVER_BYTES):
                if time.monotonic() > gives_up:
                    raise LoadError("busy models fill limits.memory_mb. Raise it, or try again.")
                # Again on each round: a copy that was loading has no holder to evict yet.
                for other in leaving:
                    self.retire(other)
                time.sleep(0.02)

    def _claim(self, copy: Copy, budget: int) -> list[Copy]:
        """Count the copy in if it fits or is alone; else name those that have to go first."""
        with self._lock:
            excess = sum(other.size for other in self._in_memory) + copy.size - budget
            leaving = []
            for other in sorted(self._in_memory, key=self._eviction_order):
                if excess <= 0:
                    break
                excess -= other.size
                leaving.append(other)
            if not leaving:
                self._in_memory.add(copy)
            return leaving

    def _eviction_order(self, copy: Copy) -> tuple[bool, bool, float]:
        """Those already draining, then the idle, each least recently used first."""
        busy = copy.requests > 0 or (copy.users > 0 and not copy.running)
        return self._shared.get(copy.key) is copy, busy, copy.last_used


def _warm(copy: Copy, timeout: float) -> None:
    """A missing GPU library shows only at the first translation."""
    bundle = copy.bundle
    languages = bundle.languages
    frame = bundle.frame(
        languages.default_source or next(iter(languages.sources), None),
        languages.default_target or next(iter(languages.targets), None),
    )
    tokens = (*frame.before, *bundle.source_tokenizer.encode("a"), *frame.after)
    sentence = Sentence(tokens, frame.target_prefix, len(frame.target_prefix) + 2, Decoding())
    ticket = Ticket(copy.batcher, Call(stall_timeout=max(timeout, 300)), label=None)
    try:
        next(ticket.decode([sentence]))
    finally:
        ticket.close()
