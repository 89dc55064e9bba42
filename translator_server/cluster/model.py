"""A model whose weights are on Ray Serve's replicas."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from translator_server import catalogue
from translator_server.cluster.deployment import Cluster, Deployment
from translator_server.cluster.replica import Report, Spec
from translator_server.cluster.request import Request
from translator_server.config.schema import Limits, ModelConfig, Replicas
from translator_server.errors import ConflictError, LoadError, ServerModelError, UnavailableError
from translator_server.messages import Call, Item, Piece
from translator_server.models.backend import LocalBackend
from translator_server.models.base import Backend, Model, State, Status
from translator_server.models.inspector import Inspector

logger = logging.getLogger(__name__)

_PATIENT = Call(stall_timeout=math.inf)
# A model that was used more recently than this may be half-way through a pivot.
_GIVE_WAY_SECONDS = 3.0


class RayBackend(Backend):
    def __init__(self, address: str) -> None:
        self._cluster = Cluster(address)

    def check(self, config: ModelConfig) -> list[str]:
        """A front checks a model's files as a local server would."""
        return LocalBackend().check(config)

    def set_limits(self, limits: Limits) -> None:
        # The catalogue's default budget is not one that the user has set.
        if "memory_mb" in limits.model_fields_set - self._cluster.limits.model_fields_set:
            logger.warning("limits.memory_mb has no effect under Ray, which places the replicas.")
        self._cluster.limits = limits

    def model(self, config: ModelConfig) -> "RayModel":
        return RayModel(config, self._cluster)

    def close(self) -> None:
        self._cluster.close()


class RayModel(Model):
    """See `models.base.Model` for what each method promises."""

    def __init__(
        self, config: ModelConfig, cluster: Cluster, parent: "RayModel | None" = None
    ) -> None:
        super().__init__(config)
        self._cluster = cluster
        # The root is the configured model. Its clones use its deployments.
        self._root: RayModel = parent._root if parent else self
        # One runs on CPUs and one on GPUs. The key says whether it is the GPU's.
        self._deployments: dict[bool, Deployment] = (
            parent._deployments
            if parent
            else {gpu: Deployment(cluster, config.id, gpu) for gpu in (False, True)}
        )
        # This changes when the replicas are to read the weights again.
        self._revision = ""
        # A swap holds this lock from start to end, so that swaps go one at a time.
        self._swap_lock = threading.Lock()

        # This lock guards the fields below.
        self._lock = threading.Lock()
        # The deployment that this model keeps up. Holding one is what "loaded" means here.
        self._held: Deployment | None = None
        self._error: str | None = None
        self._closed = False
        self._requests = 0
        self._last_used = time.monotonic()

        inherits = parent and parent.config.wanted_device == config.wanted_device
        self._adopt(config, parent._gpu if parent and inherits else self._wants_gpu(config))
        self._attach()

    def status(self) -> Status:
        held = self._held
        return Status(
            state=self._state(),
            device="cuda:0" if self._gpu else "cpu",
            engine=self.inspector.latest.engine,
            error=self._error or (held.no_room() if held else None),
            queued=held.queued() if held and self._requests else 0,
            translated=self.meter.sentences,
            replicas=held.running if held else 0,
        )

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        with self._lock:
            deployment = self._deployment
            spec = self._json, self._root._revision
            # The request has a hold of its own, so an unload does not take its replicas away.
            deployment.hold()
            self._keep(deployment)
            self._requests += 1
        try:
            yield from Request(deployment, spec, items, call).pieces(self._record)
            self._error = None
            # One replica has succeeded with this config, so publish it to all.
            with suppress(UnavailableError):
                deployment.publish()
                deployment.is_up()
        except LoadError as error:
            self._error = str(error)
            raise
        finally:
            with self._lock:
                self._requests -= 1
                self._last_used = time.monotonic()
            deployment.release()

    def load(self, call: Call | None = None) -> None:
        list(self.translate([], call or _PATIENT))

    def reload(self, config: ModelConfig | None = None) -> None:
        moved = config and config.wanted_device != self.config.wanted_device
        gpu = self._wants_gpu(config) if config and moved else self._gpu
        self._swap(config or self.config, gpu, self._revision if config else secrets.token_hex(8))

    def successor(self, config: ModelConfig) -> "RayModel":
        """An id has one deployment, which changes in place."""
        self.reload(config)
        return self

    def unload(self) -> None:
        with self._lock:
            self._error = None
            self._keep(None)
        if self._root is self:
            # A release also takes down what an earlier front has left on the other kind of device.
            for deployment in self._deployments.values():
                deployment.hold()
                deployment.release()

    def to_cpu(self, stay: bool = False) -> None:
        if stay:
            self._swap(self.config, False, self._revision)
        elif self._gpu:
            # A parked replica would still hold its share of the GPU in Ray's books.
            self.unload()

    def to_gpu(self, device: int | None = None) -> None:
        self.inspector.refuse_gpu_if_cpu_only()
        if (device or 0) >= (count := self._cluster.gpu_count()):
            noun = "GPUs" if count > 1 else "GPU"
            raise ConflictError(
                f"The Ray cluster has {count or 'no'} {noun}. Add a node that has "
                f"one. Model {self.config.label} stays where it is."
            )
        self._swap(self.config, True, self._revision, load=True)

    def clone(self, config: ModelConfig) -> "RayModel":
        return RayModel(config, self._cluster, self)

    def sweep(self) -> None:
        self._attach()
        held = self._held
        if held and self.config.offer:
            self._give_way()
        if not held or not self._idle() or (self.config.on_timeout == "to_cpu" and not held.gpu):
            return
        # Other fronts may be using the replicas, so ask one before taking them down.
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
        return self._deployments[self._gpu]

    def _state(self) -> State:
        view = held.view if (held := self._held) else None
        if view and view.starting and not view.running:
            return "loading"
        if self._error:
            return "failed"
        return "ready" if view else "unloaded"

    def _attach(self) -> None:
        """Take up a deployment that another front has put up."""
        with self._lock:
            if self._root is self and self._deployment.view and not self._deployment.holders:
                self._last_used = time.monotonic()
                self._keep(self._deployment)

    def _give_way(self) -> None:
        """The catalogue has more models than fit, so an idle one makes room for one that waits."""
        if self._cluster.lacks_room():
            with self._lock:
                if not self._requests and time.monotonic() - self._last_used > _GIVE_WAY_SECONDS:
                    self._keep(None)

    def _idle(self) -> bool:
        return not self._requests and 0 <= self.config.timeout <= time.monotonic() - self._last_used

    def _wants_gpu(self, config: ModelConfig) -> bool:
        device = config.wanted_device
        return self._cluster.gpu_count() > 0 if device == "auto" else device != "cpu"

    def _keep(self, deployment: Deployment | None) -> None:
        """Hold this deployment in the place of the one held so far. Call this under the lock."""
        before = self._held
        self._held = None if self._closed else deployment
        if self._held:
            self._held.hold()
        if before:
            before.release()

    def _adopt(self, config: ModelConfig, gpu: bool) -> None:
        self.config = config
        self._gpu: bool = gpu
        self._json = _for_replica(config, gpu)
        self.meter.label = self._root.config.label
        self.inspector = Inspector(config, catalogue.inspect)
        self._want(config, self._revision)

    def _want(self, config: ModelConfig, revision: str) -> None:
        """Say what new replicas should load. That is the root's config, and never a clone's."""
        if self._root is self:
            for gpu, deployment in self._deployments.items():
                deployment.wanted = (_for_replica(config, gpu), revision), config.replicas

    def _swap(self, config: ModelConfig, gpu: bool, revision: str, load: bool = False) -> None:
        """One replica tries the new beside the old. Then Ray rolls it through the others."""
        self._attach()
        if not self._swap_lock.acquire(timeout=self._cluster.limits.lock_timeout):
            raise UnavailableError(f"Model {self.config.label} is busy loading. Try again.")
        target = self._deployments[gpu]
        is_root = self._root is self
        spec: Spec = _for_replica(config, gpu), revision if is_root else self._root._revision
        target.hold()
        try:
            if not target.running:
                self._want(config, revision)
            if load or target.view or (self._held and self._held.view):
                list(Request(target, spec, [], _PATIENT).pieces(self._record))
            self._want(config, revision)
            if is_root and target.view:
                target.roll()
            with self._lock:
                self._revision = revision
                self._error = None
                self._adopt(config, gpu)
                self._keep(target if load or self._held else None)
        except ServerModelError:
            self._want(self.config, self._revision)
            if target.view:
                with suppress(ServerModelError):
                    target.publish()
            raise
        finally:
            self._swap_lock.release()
            target.release()

    def _record(self, report: Report) -> None:
        for measure, value in report.measures:
            self.meter.record(measure, value)
        if report.queued and (held := self._held):
            held.note_queue(*report.queued)


def _for_replica(config: ModelConfig, gpu: bool) -> str:
    """A replica has its own working directory, sees only the GPU it was given, and never idles."""
    device = "auto" if config.wanted_device == "auto" else "cuda:0"
    changes = {
        "model_root": str(Path(config.model_root).absolute()),
        "device": device if gpu else "cpu",
        "timeout": -1,
        "replicas": Replicas(),
    }
    return config.model_copy(update=changes).model_dump_json()
