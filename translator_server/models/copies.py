"""Weights in memory: shared between models, held by leases, and kept within the memory budget.

A copy's leases decide its state. It runs while any lease is active, is parked while all of them
are parked, and is freed when the last one is released.
"""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Literal

from translator_server.bundle import Bundle
from translator_server.config.schema import Limits
from translator_server.engines.base import Engine, Hypothesis, Placement, Sentence
from translator_server.errors import EngineError, UnavailableError
from translator_server.loading.disk_budget import Hold
from translator_server.machine import return_freed_memory
from translator_server.messages import Call, Decoding
from translator_server.scheduling.batcher import Batcher
from translator_server.scheduling.ticket import Ticket

logger = logging.getLogger(__name__)

MB = 2**20
# The budget sets this much aside for the server itself, and for each copy's working memory.
SERVER_BYTES = 100 * MB
WORK_BYTES = 60 * MB
# A release waits this long for the memory to be freed. It can take longer, because the engine
# may still be running a batch whose requests have gone.
_RELEASE_SECONDS = 2.0
# A first translation can be slow, so a warm-up gets at least this long.
_WARM_UP_SECONDS = 300


class ParkedError(Exception):
    """The weights must be woken before a request can use them."""


class Copy:
    """One model's weights on one device, with the engine and the batcher that run them."""

    engine: Engine
    batcher: Batcher

    def __init__(self, key: str, bundle: Bundle, placement: Placement) -> None:
        # Models with equal keys share a copy.
        self.key = key
        self.bundle = bundle
        self.placement = placement

        # The pool's lock guards these.
        self.leases: set[Lease] = set()
        self.last_used = time.monotonic()
        # In a reload or a move, this lease serves until its model swaps it for one on this copy.
        self.replaces: weakref.ref[Lease] | None = None

        # This lock guards the next three, and is held while the engine opens, parks or closes.
        self.changing = threading.Lock()
        self.state: Literal["closed", "running", "parked"] = "closed"
        self.warm = False
        self.hold: Hold | None = None

    @property
    def predecessor(self) -> "Copy | None":
        """The copy that this one replaces, until the model releases its old lease."""
        lease = self.replaces() if self.replaces else None
        return lease.copy if lease and lease in lease.copy.leases else None

    @property
    def weights_in_ram(self) -> int:
        """The budget is of RAM, so a GPU's weights count only while they are parked."""
        in_ram = self.placement.device == "cpu" or self.state == "parked"
        return self.bundle.weight_bytes if in_ram else 0

    @property
    def size(self) -> int:
        return self.weights_in_ram + WORK_BYTES

    def hold_files(self, hold: Hold) -> None:
        """Keep the files in the cache until the copy is freed. One hold serves all its models."""
        with self.changing:
            earlier, self.hold = self.hold, hold
        if earlier:
            earlier.close()

    def try_out(self, text: str, max_tokens: int, options: Decoding, call: Call) -> Hypothesis:
        """Translate a text in the model's default pair, or else in its first."""
        languages = self.bundle.languages
        frame = self.bundle.frame(
            languages.default_source or next(iter(languages.sources), None),
            languages.default_target or next(iter(languages.targets), None),
        )
        tokens = (*frame.before, *self.bundle.source_tokenizer.encode(text), *frame.after)
        max_tokens = min(len(frame.target_prefix) + max_tokens, self.bundle.max_tokens)
        sentence = Sentence(tokens, frame.target_prefix, max_tokens, options)
        with closing(Ticket(self.batcher, call, meter=None)) as ticket:
            return next(ticket.decode([sentence]))[0]


class Lease:
    """The hold of one model, or of one request, on a copy."""

    def __init__(self, pool: "Pool", copy: Copy, on_evict: Callable[[Copy], None] | None) -> None:
        """Create a lease under the pool's lock. A request has no `on_evict`: it is waited for."""
        self.copy = copy
        self.on_evict = on_evict
        self.parked = False
        self._pool = pool
        copy.leases.add(self)

    @property
    def device(self) -> str:
        return self.copy.placement.device

    @property
    def is_for_request(self) -> bool:
        return self.on_evict is None

    def for_request(self) -> "Lease":
        """Give a request a lease of its own. This raises `ParkedError` if this one is parked."""
        with self._pool.lock:
            if self.parked:
                raise ParkedError
            return Lease(self._pool, self.copy, None)

    def duplicate(self) -> "Lease":
        """Give the same holder another, active lease. Call `Pool.start` to wake its copy."""
        with self._pool.lock:
            return Lease(self._pool, self.copy, self.on_evict)

    def park(self) -> None:
        """Keep the weights, but let them leave the GPU once no other lease is active.

        If they cannot leave, the lease becomes active again, and this raises `EngineError`.
        """
        with self._pool.lock:
            self.parked = True
        self._pool.settle(self.copy)

    def release(self) -> None:
        with self._pool.lock:
            self.copy.leases.discard(self)
            self.copy.last_used = time.monotonic()
            if _is_needed(self.copy):
                return
        settling = threading.Thread(target=self._settle, daemon=True)
        try:
            settling.start()
            settling.join(_RELEASE_SECONDS)
        except RuntimeError:
            # Python is exiting, and starts no more threads.
            self._settle()

    def _settle(self) -> None:
        # The pool has logged the failure, and whoever released this lease did not ask for a park.
        with suppress(EngineError):
            self._pool.settle(self.copy)


class Pool:
    """All the copies in this process."""

    def __init__(
        self, open_engine: Callable[[Bundle, Placement], Engine], limits: Callable[[], Limits]
    ) -> None:
        self._open_engine = open_engine
        self._limits = limits
        # This lock is only ever held for a moment. Take it after a copy's `changing`, not before.
        self.lock = threading.Lock()
        # The copies that a model may join, by key. Any other copy only finishes its requests.
        self._joinable: dict[str, Copy] = {}
        # The copies that count against the budget.
        self._in_memory: set[Copy] = set()
        # Loads that have to evict go one at a time.
        self._evicting = threading.Lock()

    def lease(
        self,
        bundle: Bundle,
        placement: Placement,
        on_evict: Callable[[Copy], None],
        replaces: Lease | None = None,
        share: bool = True,
    ) -> Lease:
        """Lease the copy of these weights, which may still be closed or parked: see `start`.

        Without `share`, it is a new copy even if an equal one is in memory.
        The pool calls `on_evict` when it wants the lease released. The lease that a new copy
        `replaces` serves on meanwhile, so the budget may be exceeded by that lease's copy.
        """
        key = repr((bundle.engine, bundle.path.resolve(), bundle.stamp, placement))
        with self.lock:
            copy = self._joinable.get(key) if share else None
            if copy is None:
                copy = self._joinable[key] = Copy(key, bundle, placement)
                copy.replaces = weakref.ref(replaces) if replaces else None
            return Lease(self, copy, on_evict)

    def start(self, copy: Copy, wake: bool = True) -> None:
        """Return once a leased copy runs and is warm. Without `wake`, a parked one stays parked."""
        with copy.changing:
            if copy.state == "closed":
                self._reserve_memory(copy)
                try:
                    copy.engine = self._open_engine(copy.bundle, copy.placement)
                except BaseException:
                    # Other leases may keep the copy, but it holds no memory for others to wait for.
                    with self.lock:
                        self._in_memory.discard(copy)
                    raise
                _start_batcher(copy)
            elif copy.state == "parked":
                if not wake:
                    return
                copy.engine.resume()
                _start_batcher(copy)
            if not copy.warm:
                # A missing GPU library shows only at the first translation.
                timeout = max(self._limits().request_timeout, _WARM_UP_SECONDS)
                copy.try_out("a", 2, Decoding(), Call(stall_timeout=timeout))
                copy.warm = True

    def settle(self, copy: Copy) -> None:
        """Park or free a copy, if its leases allow that."""
        with copy.changing:
            with self.lock:
                if _is_needed(copy):
                    return
                keep_weights = bool(copy.leases)
                if not keep_weights:
                    self._stop_sharing(copy)
            if not keep_weights:
                self._free(copy)
            elif copy.state == "running":
                self._park(copy)

    def evict(self, copy: Copy) -> None:
        """Take a copy from its models. The requests that are under way finish on it."""
        with self.lock:
            self._stop_sharing(copy)
            holders = [lease.on_evict for lease in copy.leases if lease.on_evict]
        for on_evict in holders:
            on_evict(copy)

    def _park(self, copy: Copy) -> None:
        copy.batcher.close()
        try:
            copy.engine.park()
        except Exception as error:
            # Some of the weights may have moved. If they do not come back either, the engine's
            # next requests fail, and its models are loaded again.
            with suppress(Exception):
                copy.engine.resume()
            _start_batcher(copy)
            with self.lock:
                for lease in copy.leases:
                    lease.parked = False
            message = f"The weights could not leave {copy.placement.device}, and serve on there"
            logger.error("%s: %s", message, error)
            raise EngineError(f"{message}: {error}. Try again, or unload the model.") from error
        copy.state = "parked"
        copy.warm = False

    def _free(self, copy: Copy) -> None:
        try:
            if copy.state == "running":
                copy.batcher.close()
            if copy.state != "closed":
                copy.engine.close()
        finally:
            copy.state = "closed"
            return_freed_memory()
            with self.lock:
                self._in_memory.discard(copy)
            if copy.hold:
                copy.hold.close()

    def _stop_sharing(self, copy: Copy) -> None:
        if self._joinable.get(copy.key) is copy:
            del self._joinable[copy.key]
            # If this copy was for a reload that failed, the one that serves on gets its key back.
            if (old := copy.predecessor) and old.key == copy.key:
                self._joinable[old.key] = old

    def _reserve_memory(self, copy: Copy) -> None:
        """Count a copy against the budget, first evicting others until it fits."""
        limits = self._limits()
        if limits.memory_mb is None:
            with self.lock:
                self._in_memory.add(copy)
            return
        if copy.weights_in_ram > limits.memory_mb * MB:
            raise UnavailableError(
                f"its weights take {copy.weights_in_ram // MB} MB, more than "
                f"limits.memory_mb ({limits.memory_mb}). Raise that, or use a smaller model."
            )
        gives_up = time.monotonic() + limits.request_timeout
        with self._evicting:
            while in_the_way := self._try_to_fit(copy, limits.memory_mb * MB - SERVER_BYTES):
                if time.monotonic() > gives_up:
                    raise UnavailableError(
                        "busy models fill limits.memory_mb. Raise it, or try again."
                    )
                # Evict in every round, because a model that is still loading ignores an eviction.
                for other in in_the_way:
                    self.evict(other)
                time.sleep(0.02)

    def _try_to_fit(self, copy: Copy, budget: int) -> list[Copy]:
        """Count the copy in if it fits or is alone. Else return the copies that have to go."""
        with self.lock:
            others = [other for other in self._in_memory if other not in (copy, copy.predecessor)]
            excess = copy.size + sum(other.size for other in others) - budget
            in_the_way = []
            for other in sorted(others, key=self._eviction_order):
                if excess <= 0:
                    break
                excess -= other.size
                in_the_way.append(other)
            if not in_the_way:
                self._in_memory.add(copy)
            return in_the_way

    def _eviction_order(self, copy: Copy) -> tuple[int, float]:
        """Rank copies that are leaving anyway, then idle ones, then busy ones, each by last use."""
        is_replaced = any(other.predecessor is copy for other in self._in_memory)
        if is_replaced or self._joinable.get(copy.key) is not copy:
            return 0, copy.last_used
        has_requests = any(lease.is_for_request for lease in copy.leases)
        is_starting = _is_needed(copy) and not copy.warm
        return (2 if has_requests or is_starting else 1), copy.last_used


def _is_needed(copy: Copy) -> bool:
    return any(not lease.parked for lease in copy.leases)


def _start_batcher(copy: Copy) -> None:
    copy.batcher = Batcher(copy.engine)
    copy.state = "running"
