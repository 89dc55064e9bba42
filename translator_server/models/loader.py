"""From a config and a device to warm weights and a pipeline."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from translator_server import catalogue, engines
from translator_server.bundle import Bundle, Inspection
from translator_server.config.schema import Limits, ModelConfig
from translator_server.engines import cuda
from translator_server.engines.base import Engine, Placement
from translator_server.errors import ConflictError, LoadError, ServerModelError, UnfitEngineError
from translator_server.loading import disk_cache
from translator_server.machine import return_freed_memory, usable_cores
from translator_server.models.copies import Copy, Lease, Pool
from translator_server.models.probe import refuse_if_broken
from translator_server.pipeline.nmt import NmtPipeline

logger = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Loaded:
    """All that it takes to translate. A request has the model's, but with a lease of its own."""

    lease: Lease
    pipeline: NmtPipeline
    inspection: Inspection

    @property
    def device(self) -> str:
        return self.lease.device

    def for_request(self) -> "Loaded":
        return Loaded(self.lease.for_request(), self.pipeline, self.inspection)


class Loader:
    """Its arguments are all that a model touches outside the process, so tests replace them."""

    def __init__(
        self,
        inspect: Callable[[ModelConfig, bool], Inspection] = catalogue.inspect,
        prepare: Callable[[ModelConfig, str], Bundle] = catalogue.prepare,
        open_engine: Callable[[Bundle, Placement], Engine] = engines.open_engine,
        gpu_count: Callable[[], int] = cuda.gpu_count,
        clock: Callable[[], float] = time.monotonic,
        cores: int | None = None,
    ) -> None:
        self.inspect = inspect
        self.clock = clock
        self.limits = Limits()
        self.pool = Pool(open_engine, lambda: self.limits)
        self._prepare = prepare
        self._gpu_count = gpu_count
        self._cores = cores or usable_cores()

    def resolve(self, device: str) -> str:
        return cuda.resolve(device, self._gpu_count)

    def missing_gpu(self, device: str) -> str | None:
        """Say what is wrong, if this machine has no such GPU."""
        count = self._gpu_count()
        if int(device.removeprefix("cuda:")) < count:
            return None
        if count:
            return f"There is no {device}: this machine has cuda:0 to cuda:{count - 1}."
        return "No GPU was found. Check that nvidia-smi shows one, or use the CPU."

    def load(
        self,
        config: ModelConfig,
        device: str,
        on_evict: Callable[[Copy], None],
        replaces: Lease | None = None,
        share: bool = True,
    ) -> Loaded:
        """Whatever goes wrong is raised as a `LoadError` that names the model.

        `replaces` is the lease that serves meanwhile. If that is parked on the same device, the new
        one ends up parked too. `on_evict` and `share` are those of `Pool.lease`.
        """

        def open_on(device: str, bundle: Bundle) -> Loaded:
            args = config.ct2_translator_args
            placement = Placement(device, bundle.compute_type, self._cores, args)
            lease = self.pool.lease(bundle, placement, on_evict, replaces, share)
            parks = replaces is not None and replaces.parked and device == replaces.device
            try:
                self.pool.start(lease.copy, wake=not parks)
                if bundle.probe and not parks:
                    refuse_if_broken(lease.copy, config.weights)
                pipeline = NmtPipeline(config, bundle, lease.copy.engine.check)
                if parks:
                    lease.park()
            except BaseException:
                lease.release()
                raise
            engine = engines.public_name(bundle.engine)
            found = Inspection(
                bundle.languages, engine, cpu_only=bundle.cpu_only, origin=bundle.origin
            )
            return Loaded(lease, pipeline, found)

        with _naming_the_model(config, "load"), ExitStack() as on_failure:
            if hold := catalogue.hold(config, lambda: self.limits.disk_mb):
                on_failure.callback(hold.close)
            loaded = _mending_files(config, lambda: self._load(config, device, open_on))
            on_failure.pop_all()
        if hold:
            hold.account()
            loaded.lease.copy.hold_files(hold)
        return_freed_memory()
        return loaded

    def pull(self, config: ModelConfig) -> Bundle:
        """Bring all that a model needs into the cache, so that it serves with no network."""
        device = self.resolve(config.wanted_device)
        if device != "cpu" and self.missing_gpu(device):
            # An image for a GPU is often built without one, and only a card tells its precisions.
            device = "cpu"
        catalogue.keep(config)
        catalogue.fetch_again(config, only_if_incomplete=True)
        bundle = _mending_files(config, lambda: self._prepare(config, device))
        # A server that shares the cache may have asked for the model meanwhile.
        catalogue.keep(config)
        if bundle.fallback_engine:
            # The cache may be copied to a machine with no network, and a GPU or another CPU.
            self._prepare(config.on_engine(bundle.fallback_engine), device)
        if bundle.probe and device == "cpu":
            # A load runs the probe, so a broken model shows now, while there is a network.
            self.load(config, device, on_evict=lambda copy: None).lease.release()
        return bundle

    def wake(self, config: ModelConfig, lease: Lease) -> None:
        """Bring parked weights back to their GPU. On a `LoadError`, the lease is released."""
        with _naming_the_model(config, "return to its GPU"):
            try:
                self.pool.start(lease.copy)
            except BaseException:
                lease.release()
                raise

    def _load(
        self, config: ModelConfig, wanted: str, open_on: Callable[[str, Bundle], Loaded]
    ) -> Loaded:
        def open_on_any_engine(device: str, bundle: Bundle, unfit: type[Exception]) -> Loaded:
            try:
                return open_on(device, bundle)
            except unfit as error:
                engine = bundle.fallback_engine
                if engine is None:
                    raise
                logger.warning("Model %s falls back to %s: %s", config.label, engine, error)
            return open_on(device, self._prepare(config.on_engine(engine), device))

        device = self.resolve(wanted)
        if device != "cpu":
            if problem := self.missing_gpu(device):
                raise ConflictError(f'{problem} For the CPU, set "device": "cpu" or "auto".')
            bundle = self._prepare(config, device)
            if bundle.cpu_only:
                if wanted != "auto":
                    raise ConflictError('It has no engine for a GPU. Set "device": "cpu".')
                return open_on("cpu", bundle)
            try:
                # torch may fail in many ways on a card that CTranslate2 runs on.
                return open_on_any_engine(device, bundle, Exception)
            except Exception as error:
                if wanted != "auto":
                    raise
                logger.warning("Model %s falls back to the CPU: %s", config.label, _reason(error))
        return open_on_any_engine("cpu", self._prepare(config, "cpu"), UnfitEngineError)


def _mending_files(config: ModelConfig, load: Callable[[], T]) -> T:
    """Call `load`, and again if it failed on files that have then been replaced."""
    try:
        return disk_cache.rebuilding_on_failure(load)
    except LoadError as error:
        if not catalogue.fetch_again(config):
            raise
        logger.warning("%s The source now gives other files, so those are tried.", error)
        return load()


@contextmanager
def _naming_the_model(config: ModelConfig, action: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        logger.debug("The load failed here:", exc_info=True)
        raise LoadError(f"Model {config.label} did not {action}: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    if remedy := cuda.explain(error):
        return remedy
    if isinstance(error, ServerModelError):
        return str(error)
    return f"{type(error).__name__}: {error}. Run with -d for the details."
