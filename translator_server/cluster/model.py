"""A model whose weights are on Ray Serve's replicas."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from translator_server.cluster.deployment import Cluster, Deployment
from translator_server.cluster.replica import REPORT_SECONDS, Report, Spec
from translator_server.cluster.request import Request
from translator_server.config.schema import Limits, ModelConfig, Replicas
from translator_server.errors import ConflictError, LoadError, ServerModelError, UnavailableError
from translator_server.messages import Call, Item, Languages, Piece
from translator_server.models.backend import LocalBackend
from translator_server.models.base import State, Status
from translator_server.telemetry import metrics

logger = logging.getLogger(__name__)

_PATIENT = Call(stall_timeout=math.inf)


class RayBackend:
    def __init__(self, address: str) -> None:
        self.cluster = Cluster(address)
        # It reads what a model's files say of it, and loads no weights.
        self.files = LocalBackend()

    @property
    def limits(self) -> Limits:
        return self.cluster.limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        if limits.memory_mb and not self.cluster.limits.memory_mb:
            logger.warning("limits.memory_mb has no effect under Ray, which places the replicas.")
        self.cluster.limits = limits

    def model(self, config: ModelConfig) -> "RayModel":
        return RayModel(config, self)

    def check(self, config: ModelConfig) -> list[str]:
        return self.files.check(config)

    def close(self) -> None:
        self.cluster.closed.set()


class RayModel:
    """See `base.Model` for what each method promises."""

    def __init__(
        self, config: ModelConfig, backend: RayBackend, parent: "RayModel | None" = None
    ) -> None:
        self._backend, self._cluster = backend, backend.cluster
        # The configured model, whose deployments its clones use too.
        self._root: RayModel = parent._root if parent else self
        self._on_cpu_and_gpu: list[Deployment] = (
            parent._on_cpu_and_gpu
            if parent
            else [Deployment(self._cluster, config.id, gpu) for gpu in (False, True)]
        )
        # Changes when the weights are to be read again.
        self._mark = ""
        self._languages: Languages | None = None
        self._error: str | None = None
        self._closed = False
        self._users = self._translated = 0
        self._last_used = time.monotonic()
        self._lock = threading.Lock()
        # Held for the whole of a swap, so that swaps take turns.
        self._swapping = threading.Lock()
        inherits = parent and parent.config.wanted_device == config.wanted_device
        self._adopt(config, parent._gpu if parent and inherits else self._wants_gpu(config))
        self._held: Deployment | None = None
        self._attach()

    @property
    def loaded(self) -> bool:
        return self._state() == "ready"

    def status(self) -> Status:
        held, since = self._held, time.monotonic() - 2 * REPORT_SECONDS
        queues = held.queued.values() if held and self._users else ()
        return Status(
            state=self._state(),
            device="cuda:0" if self._gpu else "cpu",
            engine=self._backend.files.engine_name(self.config),
            error=self._error or (held.no_room() if held else None),
            queued=sum(count for reported, count in queues if reported > since),
            translated=self._translated,
            replicas=held.running if held else 0,
        )

    def languages(self) -> Languages:
        if self._languages is None:
            self._languages = self._backend.files.languages(self.config)
        return self._languages

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        with self._lock:
            deployment, spec = self._deployment, (self._json, self._root._mark)
            # The request's own hold: an unload meanwhile does not take its replicas away.
            deployment.hold()
            self._keep(deployment)
            self._users += 1
        try:
            yield from Request(deployment, spec, items, call).pieces(self._count)
            self._error = None
            with suppress(UnavailableError):
                deployment.publish()
                deployment.is_up()
        except LoadError as error:
            self._error = str(error)
            raise
        finally:
            with self._lock:
                self._users -= 1
                self._last_used = time.monotonic()
            deployment.release()

    def load(self, call: Call | None = None) -> None:
        list(self.translate([], call or _PATIENT))

    def reload(self, config: ModelConfig | None = None) -> None:
        moved = config and config.wanted_device != self.config.wanted_device
        gpu = self._wants_gpu(config) if config and moved else self._gpu
        self._swap(config or self.config, gpu, self._mark if config else secrets.token_hex(8))

    def successor(self, config: ModelConfig) -> "RayModel":
        """An id has one deployment, which changes in place."""
        self.reload(config)
        return self

    def unload(self) -> None:
        with self._lock:
            self._error = None
            self._keep(None)
        # Also what an earlier front has left on the other kind of device.
        for deployment in self._on_cpu_and_gpu if self._root is self else ():
            deployment.hold()
            deployment.release()

    def to_cpu(self, stay: bool = False) -> None:
        if stay:
            self._swap(self.config, False, self._mark)
        elif self._gpu:
            # A parked replica would still hold its share of the GPU in Ray's books.
            self.unload()

    def to_gpu(self, device: int | None = None) -> None:
        if (device or 0) >= (count := self._cluster.gpu_count()):
            raise ConflictError(
                f"The Ray cluster has {count or 'no'} GPU{'s' * (count > 1)}. Add a node that has "
                f"one. Model {self.config.label} stays where it is."
            )
        self._swap(self.config, True, self._mark, load=True)

    def clone(self, config: ModelConfig) -> "RayModel":
        return RayModel(config, self._backend, self)

    def sweep(self) -> None:
        self._attach()
        held, config = self._held, self.config
        if not held or not self._idle() or (config.on_timeout == "to_cpu" and not held.gpu):
            return
        idle = held.idle_seconds() if held.holders == 1 else math.inf
        with self._lock:
            self._last_used = max(self._last_used, time.monotonic() - idle)
            if self._idle():
                self._keep(None)

    def close(self) -> None:
        self._closed = True
        self.unload()

    @property
    def _deployment(self) -> Deployment:
        return self._on_cpu_and_gpu[self._gpu]

    def _state(self) -> State:
        view = held.view if (held := self._held) else None
        if view and view.starting and not view.running:
            return "loading"
        return "failed" if self._error else "ready" if view else "unloaded"

    def _attach(self) -> None:
        """Takes up a deployment that another front has put up."""
        with self._lock:
            if self._root is self and self._deployment.view and not self._deployment.holders:
                self._last_used = time.monotonic()
                self._keep(self._deployment)

    def _idle(self) -> bool:
        return not self._users and 0 <= self.config.timeout <= time.monotonic() - self._last_used

    def _wants_gpu(self, config: ModelConfig) -> bool:
        device = config.wanted_device
        return self._cluster.gpu_count() > 0 if device == "auto" else device != "cpu"

    def _keep(self, deployment: Deployment | None) -> None:
        before, self._held = self._held, None if self._closed else deployment
        if self._held:
            self._held.hold()
        if before:
            before.release()

    def _adopt(self, config: ModelConfig, gpu: bool) -> None:
        self.config: ModelConfig = config
        self._gpu: bool = gpu
        self._json = _for_replica(config, gpu)
        self.label, self._languages = self._root.config.label, None
        self._want(config, self._mark)

    def _want(self, config: ModelConfig, mark: str) -> None:
        for deployment in self._on_cpu_and_gpu if self._root is self else ():
            deployment.wanted = (_for_replica(config, deployment.gpu), mark), config.replicas

    def _swap(self, config: ModelConfig, gpu: bool, mark: str, load: bool = False) -> None:
        """One replica tries the new beside the old. Then Ray rolls it through the others."""
        self._attach()
        if not self._swapping.acquire(timeout=self._cluster.limits.lock_timeout):
            raise UnavailableError(f"Model {self.config.label} is busy loading. Try again.")
        target, is_root = self._on_cpu_and_gpu[gpu], self._root is self
        spec: Spec = _for_replica(config, gpu), mark if is_root else self._root._mark
        target.hold()
        try:
            if not target.running:
                self._want(config, mark)
            if load or target.view or (self._held and self._held.view):
                list(Request(target, spec, [], _PATIENT).pieces(self._count))
            self._want(config, mark)
            if is_root and target.view:
                target.roll()
            with self._lock:
                self._mark, self._error = mark, None
                self._adopt(config, gpu)
                self._keep(target if load or self._held else None)
        except ServerModelError:
            self._want(self.config, self._mark)
            if target.view:
                with suppress(ServerModelError):
                    target.publish()
            raise
        finally:
            self._swapping.release()
            target.release()

    def _count(self, report: Report) -> None:
        for name, method, value in report.measures:
            getattr(getattr(metrics, name).labels(self.label), method)(value)
        with self._lock:
            self._translated += sum(name == "SENTENCES" for name, _, _ in report.measures)
            if report.queued and self._held:
                now, (replica, count) = time.monotonic(), report.queued
                fresh = {k: v for k, v in self._held.queued.items() if now - v[0] < 60}
                self._held.queued = {**fresh, replica: (now, count)}


def _for_replica(config: ModelConfig, gpu: bool) -> str:
    """A replica has its own working directory, sees only the GPU it was given, and never idles."""
    changes = {
        "model_root": str(Path(config.model_root).absolute()),
        "device": "cpu" if not gpu else "auto" if config.wanted_device == "auto" else "cuda:0",
        "timeout": -1,
        "replicas": Replicas(),
    }
    return config.model_copy(update=changes).model_dump_json()
