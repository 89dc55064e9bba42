"""A model that runs in this process: its state, and the changes from one state to another.

A model is ready while it holds a `Loaded`, which has its lease on a copy of the weights. Each
request takes a lease of its own, so the model can be unloaded, parked or swapped at any moment
without harming a request that is under way.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from translator_server.config.schema import ModelConfig
from translator_server.errors import ConflictError, EngineError, LoadError, UnavailableError
from translator_server.messages import Call, Item, Piece
from translator_server.models.base import Model, State, Status
from translator_server.models.copies import Copy, ParkedError
from translator_server.models.inspector import Inspector
from translator_server.models.loader import Loaded, Loader
from translator_server.models.pending import PendingLoad
from translator_server.scheduling.ticket import Ticket
from translator_server.telemetry.meter import Meter

logger = logging.getLogger(__name__)

# An engine that fails this many requests in a row is replaced.
MAX_FAILURES = 3


class LocalModel(Model):
    """See `base.Model` for what each public method promises."""

    def __init__(self, config: ModelConfig, loader: Loader, meter: Meter | None = None) -> None:
        super().__init__(config)
        self.meter = meter or self.meter
        self.inspector = Inspector(config, loader.inspect, loader.clock)
        self._loader = loader

        # Loads and swaps hold this lock from start to end, so that they go one at a time.
        self._build_lock = threading.Lock()
        # The fields below change under this lock. It is never held while weights load or run.
        self._state_lock = threading.Lock()
        self._loaded: Loaded | None = None
        self._pending: PendingLoad | None = None
        self._error: str | None = None
        self._closed = False
        # `_swap` and `sweep` compare this count before and after, so as not to undo an unload.
        # A load has `keep` instead, which a later request can set again.
        self._unloads = 0
        # Where the next load goes: the config's device, until a move changes it.
        self._device = config.wanted_device
        self._requests = 0
        self._last_used = loader.clock()

    @property
    def loaded(self) -> bool:
        return self._loaded is not None

    def status(self) -> Status:
        with self._state_lock:
            loaded = self._loaded
            state = self._state()
        return Status(
            state=state,
            device=loaded.device if loaded else self._loader.resolve(self._device),
            engine=loaded.inspection.engine if loaded else self.inspector.latest.engine,
            error=self._error,
            queued=loaded.lease.copy.batcher.queued() if loaded else 0,
            translated=self.meter.sentences,
        )

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        with self._leased(call) as loaded:
            ticket = Ticket(loaded.lease.copy.batcher, call, self.meter)
            with closing(ticket):
                yield from loaded.pipeline.translate(items, ticket.decode, self.meter, call)

    def load(self, call: Call | None = None) -> None:
        with self._leased(call or Call(stall_timeout=math.inf)):
            pass

    def unload(self) -> None:
        with self._state_lock:
            self._unloads += 1
            if self._pending:
                self._pending.keep = False
            loaded = self._loaded
            self._loaded = None
        _release(loaded)

    def close(self) -> None:
        with self._state_lock:
            self._closed = True
        self.unload()

    def reload(self, config: ModelConfig | None = None) -> None:
        has_failed = self._error is not None
        if config is None:
            self._swap(self.config, self._device, share=False, must_load=has_failed)
        else:
            self._swap(config, self._device_under(config), must_load=has_failed)

    def to_cpu(self, stay: bool = False) -> None:
        loaded = self._loaded
        if stay:
            self._swap(self.config, "cpu")
        elif loaded and loaded.device != "cpu":
            loaded.lease.park()

    def to_gpu(self, device: int | None = None) -> None:
        self.inspector.refuse_gpu_if_cpu_only()
        wanted = self._last_named_gpu() if device is None else f"cuda:{device}"
        if problem := self._loader.missing_gpu(wanted):
            raise ConflictError(f"{problem} Model {self.config.label} stays where it is.")
        loaded = self._loaded
        if loaded and loaded.device == wanted:
            with self._state_lock:
                self._device = wanted
            self.load()
        else:
            self._swap(self.config, wanted, must_load=True)

    def clone(self, config: ModelConfig) -> "LocalModel":
        clone = LocalModel(config, self._loader, Meter(self.label))
        clone._device = self._device_under(config)
        clone.inspector = self.inspector
        return clone

    def successor(self, config: ModelConfig) -> "LocalModel":
        new = LocalModel(config, self._loader)
        new._device = self._device_under(config)
        new.meter.sentences = self.meter.sentences
        if old := self._loaded:
            loaded = new._build(config, new._device, replaces=old)
            with new._state_lock:
                new._install(loaded)
        return new

    def sweep(self) -> None:
        with self._state_lock:
            loaded = self._loaded
            unloads_before = self._unloads
        if loaded is None:
            return
        if loaded.lease.copy.batcher.failures >= MAX_FAILURES:
            logger.warning("Model %s keeps failing, so it is loaded again.", self.config.label)
            self._loader.pool.evict(loaded.lease.copy)
            with self._state_lock:
                if self._unloads == unloads_before:
                    self._begin_load()
        elif self.config.on_timeout == "unload":
            self._unload_if(lambda loaded: self._is_idle())
        elif self._is_idle() and not loaded.lease.parked:
            # A park that fails has been logged, and is tried again after another timeout.
            with self._state_lock:
                self._last_used = self._loader.clock()
            with suppress(EngineError):
                self.to_cpu()

    def _state(self) -> State:
        if self._loaded and not self._loaded.lease.parked:
            return "ready"
        if self._pending and self._pending.keep:
            return "loading"
        if self._loaded:
            return "parked"
        return "failed" if self._error else "unloaded"

    def _is_idle(self) -> bool:
        idle_seconds = self._loader.clock() - self._last_used
        return not self._requests and 0 <= self.config.timeout <= idle_seconds

    def _device_under(self, config: ModelConfig) -> str:
        """A model that was moved stays there, unless the new config names another device."""
        same = config.wanted_device == self.config.wanted_device
        return self._device if same else config.wanted_device

    def _last_named_gpu(self) -> str:
        devices = (self._device, self.config.wanted_device)
        return next((device for device in devices if device.startswith("cuda:")), "cuda:0")

    # A request's hold on the weights.

    @contextmanager
    def _leased(self, call: Call) -> Iterator[Loaded]:
        """Give a request the model's pipeline and a lease of its own, loading first if need be."""
        with self._state_lock:
            self._requests += 1
        try:
            loaded = self._lease_for(call)
            try:
                yield loaded
            finally:
                loaded.lease.release()
        finally:
            with self._state_lock:
                self._requests -= 1
                self._last_used = self._loader.clock()

    def _lease_for(self, call: Call) -> Loaded:
        with self._state_lock:
            if self._loaded:
                with suppress(ParkedError):
                    return self._loaded.for_request()
            pending = self._begin_load()
            pending.waiters += 1
        return pending.wait(call)

    # Loads and swaps.

    def _begin_load(self) -> PendingLoad:
        """Load or wake on a thread of its own. Call this under the state lock."""
        if self._pending is None:
            pending = PendingLoad(self._state_lock)
            threading.Thread(target=self._run_load, args=[pending], daemon=True).start()
            self._pending = pending
        self._pending.keep = True
        return self._pending

    def _run_load(self, pending: PendingLoad) -> None:
        to_release = None
        with self._build_lock:
            try:
                loaded = self._wake_or_build()
            except LoadError as error:
                logger.error("%s", error)
                with self._state_lock:
                    self._pending = None
                    self._error = str(error)
                    pending.error = error
            else:
                with self._state_lock:
                    self._pending = None
                    pending.for_waiters = [loaded.for_request() for _ in range(pending.waiters)]
                    to_release = self._install(loaded) if pending.keep else loaded
        _release(to_release)
        pending.done.set()

    def _wake_or_build(self) -> Loaded:
        """Wake a parked model, which needs no file, or else build one.

        If waking fails, the model stays parked, or with the device "auto" is built anew.
        """
        with self._state_lock:
            held = self._loaded
            awake = replace(held, lease=held.lease.duplicate()) if held else None
        if awake is None:
            return self._build(self.config, self._device)
        try:
            self._loader.wake(self.config, awake.lease)
        except LoadError as error:
            if self._device != "auto":
                raise
            logger.warning("%s It falls back to the CPU.", error)
            return self._build(self.config, "cpu", replaces=held)
        return awake

    def _swap(
        self, config: ModelConfig, device: str, must_load: bool = False, share: bool = True
    ) -> None:
        """Build the new beside the old, which serves meanwhile, and serves on if the build fails.

        An unloaded model only takes note of the config and the device, unless it `must_load`.
        Without `share`, the weights are read again even if an equal copy is in memory.
        """
        timeout = self._loader.limits.lock_timeout
        if not self._build_lock.acquire(timeout=timeout):
            raise UnavailableError(
                f"Model {self.config.label} has been busy loading or moving for {timeout:g} s. "
                "Try again, or raise limits.lock_timeout."
            )
        try:
            with self._state_lock:
                old = self._loaded
                unloads_before = self._unloads
            new = None
            if old or must_load:
                new = self._build(config, device, replaces=old, share=share)
            with self._state_lock:
                self.config = config
                self._device = device
                if new and self._unloads == unloads_before:
                    to_release = self._install(new)
                else:
                    to_release = new
                    # The model stays unloaded, and its files may have changed.
                    self.inspector = Inspector(config, self._loader.inspect, self._loader.clock)
        finally:
            self._build_lock.release()
        _release(to_release)

    def _build(
        self, config: ModelConfig, device: str, replaces: Loaded | None = None, share: bool = True
    ) -> Loaded:
        old_lease = replaces.lease if replaces else None
        started = time.monotonic()
        loaded = self._loader.load(config, device, self._on_evict, old_lease, share)
        seconds = time.monotonic() - started
        self.meter.record("load_time", seconds)
        logger.info("Model %s is ready on %s after %.1f s.", config.label, loaded.device, seconds)
        return loaded

    def _install(self, new: Loaded) -> Loaded | None:
        """Call this under the state lock. It returns what to release, outside that lock."""
        if self._closed:
            return new
        old = self._loaded
        self._loaded = new
        self._error = None
        self._last_used = self._loader.clock()
        self.inspector.learn(new.inspection)
        return old

    def _on_evict(self, copy: Copy) -> None:
        self._unload_if(lambda loaded: loaded.lease.copy is copy)

    def _unload_if(self, condition: Callable[[Loaded], bool]) -> None:
        with self._state_lock:
            loaded = self._loaded
            if loaded is None or not condition(loaded):
                return
            self._loaded = None
        loaded.lease.release()


def _release(loaded: Loaded | None) -> None:
    if loaded:
        loaded.lease.release()
