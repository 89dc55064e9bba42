"""Where local models get their weights: from a config to a warm copy on a device."""

import logging
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace

from translator_server import loading
from translator_server.bundle import Bundle
from translator_server.config.schema import Limits, ModelConfig
from translator_server.engines import cuda, open_engine
from translator_server.engines.base import Engine, Placement
from translator_server.errors import ConflictError, LoadError, ServerModelError
from translator_server.languages.codes import normalise
from translator_server.machine import return_freed_memory, usable_cores
from translator_server.messages import Languages
from translator_server.models.copies import Copies, Copy
from translator_server.models.local import LocalModel
from translator_server.pipeline import Pipeline
from translator_server.pipeline.hooks import check_hooks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """A model's share of a copy, and its own way of using it."""

    copy: Copy
    pipeline: Pipeline
    languages: Languages


class LocalBackend:
    """The arguments are all that a model touches outside the process, so tests replace them."""

    def __init__(
        self,
        prepare: Callable[[ModelConfig], Bundle] = loading.prepare,
        open_engine: Callable[[Bundle, Placement], Engine] = open_engine,
        gpu_count: Callable[[], int] = cuda.gpu_count,
        clock: Callable[[], float] = time.monotonic,
        cores: int | None = None,
    ) -> None:
        self.limits, self.clock = Limits(), clock
        self.copies = Copies(open_engine, self._evict, lambda: self.limits)
        self._prepare, self._gpu_count = prepare, gpu_count
        self._cores = cores or usable_cores()
        self._models: list[weakref.ref[LocalModel]] = []

    def model(self, config: ModelConfig) -> LocalModel:
        model = LocalModel(config, self)
        self._models.append(weakref.ref(model, self._models.remove))
        return model

    def check(self, config: ModelConfig) -> list[str]:
        return [*loading.check(config), *check_hooks(config)]

    def close(self) -> None:
        """Nothing outlives the models."""

    def languages(self, config: ModelConfig) -> Languages:
        try:
            return loading.languages(config)
        except ServerModelError:
            return configured_languages(config)

    def engine_name(self, config: ModelConfig) -> str | None:
        return loading.engine_name(config)

    def resolve(self, device: str) -> str:
        if device != "auto":
            return device
        return "cuda:0" if self._gpu_count() else "cpu"

    def missing_gpu(self, device: str) -> str | None:
        count = self._gpu_count()
        if int(device.removeprefix("cuda:")) < count:
            return None
        if count:
            return f"There is no {device}: this machine has cuda:0 to cuda:{count - 1}."
        return "No GPU was found. Check that nvidia-smi shows one, or use the CPU."

    def load(self, config: ModelConfig, device: str, label: str, swap: bool, fresh: bool) -> Loaded:
        """Whatever goes wrong is a `LoadError` that names the model."""
        try:
            bundle = self._prepare(config)
            copy = self._copy(config, bundle, device, swap, fresh)
            try:
                pipeline = Pipeline(config, bundle, copy.engine.check)
            except BaseException:
                self.copies.release(copy)
                raise
        except (Exception, SystemExit) as error:
            logger.debug("The load failed here:", exc_info=True)
            raise LoadError(f"Model {config.label} did not load: {_reason(error)}") from error
        return_freed_memory()
        return Loaded(copy, pipeline, bundle.languages)

    def _copy(
        self, config: ModelConfig, bundle: Bundle, device: str, swap: bool, fresh: bool
    ) -> Copy:
        on_cpu = Placement(
            "cpu",
            config.compute_type or bundle.cpu_compute_type,
            self._cores,
            config.ct2_translator_args,
        )
        if (gpu := self.resolve(device)) != "cpu":
            if problem := self.missing_gpu(gpu):
                raise ConflictError(f'{problem} For the CPU, set "device": "cpu" or "auto".')
            compute_type = config.compute_type or bundle.gpu_compute_type
            try:
                on_gpu = replace(on_cpu, device=gpu, compute_type=compute_type)
                return self.copies.acquire(bundle, on_gpu, swap, fresh)
            except Exception as error:
                if device != "auto":
                    raise
                logger.warning("Model %s falls back to the CPU: %s", config.label, _reason(error))
        return self.copies.acquire(bundle, on_cpu, swap, fresh)

    def _evict(self, copy: Copy) -> None:
        for reference in list(self._models):
            if model := reference():
                model.evict(copy)


def configured_languages(config: ModelConfig) -> Languages:
    """The pair that the config names, for a model whose own files cannot be read yet."""
    source, target = (normalise(code) if code else None for code in (config.source, config.target))
    return Languages((source,) if source else (), (target,) if target else (), source, target)


def _reason(error: BaseException) -> str:
    if isinstance(error, ServerModelError):
        return cuda.explain(error) or str(error)
    return cuda.explain(error) or f"{type(error).__name__}: {error}. Run with -d for the details."
