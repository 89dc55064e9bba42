"""A model that runs in this process: its state, its lock, and who is using it."""

import logging
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from translator_server.config.schema import ModelConfig
from translator_server.deadline import Watch
from translator_server.errors import (
    ConflictError,
    OverloadedError,
    ServerModelError,
    UnavailableError,
)
from translator_server.messages import Call, Item, Languages, Piece
from translator_server.models.base import State, Status
from translator_server.models.copies import Copy
from translator_server.scheduling.ticket import Ticket
from translator_server.telemetry import metrics
from translator_server.telemetry.meter import Meter

if TYPE_CHECKING:
    from translator_server.models.backend import Loaded, LocalBackend

logger = logging.getLogger(__name__)

# An engine that fails this many requests in a row is replaced.
MAX_FAILURES = 3


@dataclass
class _Load:
    """A load under way. It ends with a share of the copy for each waiter, or with an error."""

    waiters: int = 0
    # False after an unload: the waiters are served, and then the weights go.
    keep: bool = True
    outcome: "Loaded | ServerModelError | None" = None
    done: threading.Event = field(default_factory=threading.Event)


class LocalModel:
    """See `base.Model` for what each method promises."""

    def __init__(self, config: ModelConfig, backend: "LocalBackend") -> None:
        self.config, self.label = config, config.label
        self._backend, self._copies = backend, backend.copies
        # Guards the fields below. Never held while loading or decoding.
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None
        self._parked = self._closed = False
        self._load: _Load | None = None
        self._error: str | None = None
        self._device = config.wanted_device
        self._languages: Languages | None = None
        self._users = 0
        self._meter = Meter(self.label)
        self._last_used = backend.clock()
        # Held for the whole of a load or a swap, so that they take turns.
        self._building = threading.Lock()

    @property
    def loaded(self) -> bool:
        return self._loaded is not None

    def status(self) -> Status:
        with self._locked():
            loaded, state = self._loaded, self._state()
        return Status(
            state=state,
            device=loaded.copy.placement.device if loaded else self._backend.resolve(self._device),
            engine=self._backend.engine_name(self.config),
            error=self._error,
            queued=loaded.copy.batcher.queued() if loaded else 0,
            translated=self._meter.sentences,
        )

    def languages(self) -> Languages:
        known = self._languages or self._backend.languages(self.config)
        # A load that has ended meanwhile knows better.
        self._languages = known = self._languages or known
        return known

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        with self._using(call) as loaded:
            ticket = Ticket(loaded.copy.batcher, call, self.label)
            with closing(ticket):
                yield from loaded.pipeline.translate(
                    items, ticket.decode, self._meter, call.streaming
                )

    def load(self, call: Call | None = None) -> None:
        with self._using(call or Call(stall_timeout=float("inf"))):
            pass

    def reload(self, config: ModelConfig | None = None) -> None:
        moved = config is not None and config.wanted_device != self.config.wanted_device
        device = config.wanted_device if config and moved else self._device
        retry = self._error is not None
        self._swap(config or self.config, device, fresh=config is None, load=retry)

    def successor(self, config: ModelConfig) -> "LocalModel":
        new = self.clone(config)
        new._meter.sentences = self._meter.sentences
        if self.label == self.config.label:
            new.label = config.label
        if self.loaded:
            new._install(new._build(config, new._device, swap=True))
        return new

    def unload(self) -> None:
        with self._locked():
            if self._load:
                self._load.keep = False
            held = self._detach()
        self._let_go(*held)

    def to_cpu(self, stay: bool = False) -> None:
        if stay:
            self._swap(self.config, "cpu")
        else:
            self._park()

    def to_gpu(self, device: int | None = None) -> None:
        named = [name for name in (self._device, self.config.wanted_device) if ":" in name]
        wanted = f"cuda:{device}" if device is not None else next(iter(named), "cuda:0")
        if problem := self._backend.missing_gpu(wanted):
            raise ConflictError(f"{problem} Model {self.config.label} stays where it is.")
        self._swap(self.config, wanted, load=True)

    def clone(self, config: ModelConfig) -> "LocalModel":
        clone = self._backend.model(config)
        clone.label = self.label
        if config.wanted_device == self.config.wanted_device:
            clone._device = self._device
        return clone

    def sweep(self) -> None:
        loaded = self._loaded
        if loaded and loaded.copy.batcher.failures >= MAX_FAILURES:
            logger.warning("Model %s keeps failing, so it is loaded again.", self.config.label)
            self._copies.retire(loaded.copy)
            with self._locked():
                self._begin_load()
        elif self.config.on_timeout == "to_cpu":
            self._park(only_if_idle=True)
        else:
            with self._locked():
                held = self._detach() if self._idle() else (None, False)
            self._let_go(*held)

    def close(self) -> None:
        self._closed = True
        self.unload()

    def evict(self, copy: Copy) -> None:
        with self._locked():
            held = self._detach() if self._loaded and self._loaded.copy is copy else (None, False)
        self._let_go(*held)

    def _state(self) -> State:
        if self._loaded and not self._parked:
            return "ready"
        if self._load and self._load.keep:
            return "loading"
        return "parked" if self._loaded else "failed" if self._error else "unloaded"

    def _idle(self) -> bool:
        return (
            not self._users and 0 <= self.config.timeout <= self._backend.clock() - self._last_used
        )

    @contextmanager
    def _locked(self, lock: "threading.Lock | None" = None) -> Iterator[None]:
        lock, timeout = lock or self._lock, self._backend.limits.lock_timeout
        if not lock.acquire(timeout=timeout):
            raise UnavailableError(
                f"Model {self.config.label} has been busy loading or moving for {timeout:g} s. "
                "Try again, or raise limits.lock_timeout."
            )
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _using(self, call: Call) -> "Iterator[Loaded]":
        """Holds a share of the copy, so that nothing frees it while the request runs."""
        with self._locked():
            source = self._loaded if self._loaded and not self._parked else self._join_load()
            if not isinstance(source, _Load):
                self._copies.retain(source.copy, requests=1)
            self._users += 1
        try:
            loaded = self._await(source, call) if isinstance(source, _Load) else source
            try:
                yield loaded
            finally:
                self._copies.release(loaded.copy, users=0, requests=1)
        finally:
            with self._locked():
                self._users -= 1
                self._last_used = self._backend.clock()

    def _begin_load(self) -> _Load:
        if self._load is None:
            self._load = _Load()
            threading.Thread(target=self._run_load, args=[self._load], daemon=True).start()
        self._load.keep = True
        return self._load

    def _join_load(self) -> _Load:
        load = self._begin_load()
        # A slow load must not take up every thread of the server.
        if load.waiters >= max(64, self._backend.limits.max_concurrent_requests // 2):
            raise OverloadedError(
                f"Too many wait for model {self.config.label} to load. Try again."
            )
        load.waiters += 1
        return load

    def _await(self, load: _Load, call: Call) -> "Loaded":
        watch = Watch(call)
        try:
            while not load.done.wait(watch.patience()):
                pass
        except ServerModelError:
            with self._locked():
                if load.outcome is None:
                    load.waiters -= 1
                    raise
        assert load.outcome is not None
        if isinstance(load.outcome, ServerModelError):
            raise type(load.outcome)(*load.outcome.args) from load.outcome.__cause__
        return load.outcome

    def _run_load(self, load: _Load) -> None:
        with self._building:
            try:
                outcome: Loaded | ServerModelError = self._build(self.config, self._device)
            except ServerModelError as error:
                outcome = error
                logger.error("%s", error)
            with self._lock:
                self._load, load.outcome = None, outcome
                if isinstance(outcome, ServerModelError):
                    held, self._error = self._detach(), str(outcome)
                else:
                    self._copies.retain(outcome.copy, requests=load.waiters)
                    held = self._install(outcome) if load.keep else (outcome, False)
        self._let_go(*held)
        load.done.set()

    def _swap(
        self, config: ModelConfig, device: str, fresh: bool = False, load: bool = False
    ) -> None:
        """Build the new beside the old, which serves meanwhile, and serves on if that fails."""
        with self._locked(self._building):
            new = None
            if load or self._loaded:
                new = self._build(config, device, swap=self.loaded, fresh=fresh)
            with self._lock:
                self.config, self._device = config, device
                self._languages = new.languages if new else None
                held = self._install(new) if new else (None, False)
        self._let_go(*held)

    def _build(
        self, config: ModelConfig, device: str, swap: bool = False, fresh: bool = False
    ) -> "Loaded":
        started = time.monotonic()
        loaded = self._backend.load(config, device, self.label, swap, fresh)
        seconds = time.monotonic() - started
        metrics.LOAD_TIME.labels(self.label).observe(seconds)
        place = loaded.copy.placement.device
        logger.info("Model %s is ready on %s after %.1f s.", config.label, place, seconds)
        return loaded

    def _park(self, only_if_idle: bool = False) -> None:
        with self._locked():
            loaded = self._loaded
            if not loaded or self._parked or loaded.copy.placement.device == "cpu":
                return
            if only_if_idle and not self._idle():
                return
            self._parked = True
            self._copies.retain(loaded.copy, parkers=1)
        self._copies.release(loaded.copy)

    def _install(self, new: "Loaded") -> "tuple[Loaded | None, bool]":
        """Under the lock. Returns what to let go of, outside it."""
        if self._closed:
            return new, False
        old = self._detach()
        self._loaded, self._languages, self._error = new, new.languages, None
        self._last_used = self._backend.clock()
        return old

    def _detach(self) -> "tuple[Loaded | None, bool]":
        held = self._loaded, self._parked
        self._loaded, self._parked = None, False
        return held

    def _let_go(self, loaded: "Loaded | None", parked: bool) -> None:
        if loaded:
            self._copies.release(loaded.copy, users=int(not parked), parkers=int(parked))
