"""This front's link to Ray Serve: putting deployments up, taking them down, and watching them."""

import logging
import math
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve.context import _get_global_client
from ray.serve.exceptions import RayServeException

from translator_server.cluster.replica import MAX_REQUESTS, REPORT_SECONDS, Replica, Spec
from translator_server.config.schema import Limits, Replicas
from translator_server.errors import LoadError, UnavailableError

logger = logging.getLogger(__name__)

# Replicas restart when this changes. Raise it whenever what is sent to them changes its shape.
_VERSION = "3"
_PREFIX = "translator-"
_POLL_SECONDS = 1.0
# A head node that does not answer holds a shutdown up for no longer than this.
_LAST_POLL_SECONDS = 3.0
# Finds our own message in a traceback that ends "...errors.LoadError: On node a (10.0.0.2): ...".
_LOAD_ERROR = re.compile(r"\.LoadError: (On node .*)")
_AUTOSCALING = {
    "target_ongoing_requests": 2,
    "metrics_interval_s": 1,
    "look_back_period_s": 5,
    "upscale_delay_s": 5,
    "downscale_delay_s": 30,
}


@dataclass(frozen=True)
class View:
    """A deployment, as Serve last described it."""

    spec: Spec | None = None
    # How many replicas have their weights.
    running: int = 0
    # Whether one of those is taking up a new config.
    updating: bool = False
    # Whether Serve wants any replica at all.
    starting: bool = True
    # Since when replicas have been wanted and no node has had room for any.
    unplaced_since: float | None = None
    # The cores that its replicas have reserved, or are waiting for.
    cpus: float = 0
    # Why a replica did not start.
    error: str | None = None


class Cluster:
    def __init__(self, address: str) -> None:
        handler = signal.getsignal(signal.SIGTERM)
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level="error")
        if threading.current_thread() is threading.main_thread():
            # Ray has installed a handler that would end the process with no drain.
            signal.signal(signal.SIGTERM, handler)
        logging.getLogger("ray.serve").setLevel(logging.CRITICAL)
        serve.start(proxy_location="Disabled")
        self.limits = Limits()
        self.views: dict[str, View] = {}
        # Deployments that Serve is still taking down.
        self.leaving: set[str] = set()
        self.closed = threading.Event()
        # Deployments and status polls share one lock, so no view is older than the last change.
        self._lock = threading.Lock()
        self.refresh()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()

    def close(self) -> None:
        """Let a poll under way finish, since Ray's shutdown raises SystemExit in its thread."""
        self.closed.set()
        self._poller.join(_LAST_POLL_SECONDS)

    def gpu_count(self) -> int:
        return int(ray.cluster_resources().get("GPU", 0))

    def lacks_room(self) -> bool:
        """Whether a deployment waits for a node, and will not get one unless another leaves."""
        views = self.views.values()
        waiting = [view.unplaced_since for view in views if view.unplaced_since]
        if not waiting:
            return False
        # A replica that is merely slow to start has no node yet either, so the cores are counted.
        # That misses what other jobs hold, which shows when a request is about to give up.
        is_overbooked = sum(view.cpus for view in views) > ray.cluster_resources().get("CPU", 0)
        return is_overbooked or time.monotonic() - min(waiting) > self.limits.lock_timeout * 2 / 3

    def deploy(self, name: str, spec: Spec, replicas: Replicas, gpu: bool) -> None:
        """Replicas that are there already keep running, and take up `spec`."""
        bounds = {"min_replicas": replicas.min, "max_replicas": replicas.max}
        deployment = serve.deployment(
            Replica,
            # Ray 2.60 can report only a mapping.
            user_config={"spec": spec},
            ray_actor_options={"num_cpus": 0, "num_gpus": replicas.gpus}
            if gpu
            else {"num_cpus": replicas.cpus},
            max_ongoing_requests=MAX_REQUESTS,
            max_queued_requests=self.limits.max_concurrent_requests,
            max_constructor_retry_count=3,
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.2,
            graceful_shutdown_timeout_s=3600,
            logging_config={"enable_access_log": False},
            **(
                {"num_replicas": replicas.max}
                if replicas.min == replicas.max
                else {"autoscaling_config": _AUTOSCALING | bounds}
            ),
        )
        # Left to itself, Serve makes up a version each time, and so restarts every replica.
        bound = deployment.options(version=_VERSION, _internal=True).bind(math.ceil(replicas.cpus))
        with self._talking_to_serve():
            serve.run_many(
                [serve.RunTarget(bound, name, route_prefix=None)],
                wait_for_ingress_deployment_creation=False,
                wait_for_applications_running=False,
            )
            view = replace(self.views.get(name, View()), unplaced_since=None, error=None)
            self.views = {**self.views, name: view}

    def delete(self, name: str) -> None:
        """Serve lets the requests under way finish."""
        with self._talking_to_serve():
            serve.delete(name, _blocking=False)
            self.views = {other: view for other, view in self.views.items() if other != name}
            self.leaving.add(name)

    def refresh(self) -> None:
        with self._talking_to_serve():
            # The public `serve.status` does not say whether a replica has found a node.
            applications = _get_global_client().get_serve_details()["applications"]
            self.views = {
                name: _view(application, self.views.get(name, View()))
                for name, application in applications.items()
                if name.startswith(_PREFIX) and application["status"] != "DELETING"
            }
            self.leaving = applications.keys() - self.views.keys()

    @contextmanager
    def _talking_to_serve(self) -> Iterator[None]:
        silent = UnavailableError("Ray Serve does not answer. Check the cluster's head node.")
        if not self._lock.acquire(timeout=self.limits.lock_timeout):
            raise silent
        try:
            yield
        except RayError as error:
            raise silent from error
        finally:
            self._lock.release()

    def _poll(self) -> None:
        while not self.closed.wait(_POLL_SECONDS):
            try:
                self.refresh()
            except UnavailableError:
                # Requests report this themselves, if it lasts.
                pass
            except Exception:
                logger.exception("Ray Serve's status could not be read. The polls go on.")


def _view(application: dict[str, Any], before: View) -> View:
    deployment = application["deployments"].get(Replica.__name__)
    if not deployment:
        return View()
    live = [each for each in deployment["replicas"] if each["state"] != "STOPPING"]
    states = [each["state"] for each in live]
    unplaced = live and not any(each.get("node_id") for each in live)
    reasons = _LOAD_ERROR.findall(deployment["message"])
    if not reasons and deployment["status"] == "DEPLOY_FAILED":
        reasons = [f"A replica did not start: {deployment['message'].strip().splitlines()[-1]}"]
    if reasons and reasons[-1] != before.error:
        logger.error("%s", reasons[-1])
    return View(
        spec=tuple(deployment["deployment_config"]["user_config"]["spec"]),
        running=len(states) - states.count("STARTING"),
        updating="UPDATING" in states,
        starting=deployment["target_num_replicas"] > 0,
        unplaced_since=(before.unplaced_since or time.monotonic()) if unplaced else None,
        cpus=len(live) * deployment["deployment_config"]["ray_actor_options"]["num_cpus"],
        error=reasons[-1] if reasons else None,
    )


class Deployment:
    """A model's replicas on one kind of device. They go when the last holder lets go."""

    def __init__(self, cluster: Cluster, model_id: int, gpu: bool) -> None:
        self.cluster = cluster
        self.gpu = gpu
        self.name = f"{_PREFIX}{model_id}{'-gpu' if gpu else ''}"
        # What the replicas should load as they start, and how many there should be.
        self.wanted: tuple[Spec, Replicas] = (("", ""), Replicas())
        # Each failed load puts a new object here, so all who waited for that load can tell.
        self.failure: LoadError | None = None
        self.holders = 0
        # For each replica: when it last reported, and how many sentences waited there.
        self._queues: dict[str, tuple[float, int]] = {}
        self._published: tuple[Spec, Replicas, Limits] | None = None
        self._lock = threading.Lock()

    @property
    def view(self) -> View | None:
        return self.cluster.views.get(self.name)

    @cached_property
    def handle(self) -> Any:
        handle = serve.get_deployment_handle(Replica.__name__, self.name, _check_exists=False)
        return handle.options(method_name="translate", stream=True)

    @property
    def running(self) -> int:
        return view.running if (view := self.view) else 0

    def note_queue(self, replica: str, sentences: int) -> None:
        self._queues = {**self._recent_queues(), replica: (time.monotonic(), sentences)}

    def queued(self) -> int:
        return sum(sentences for _, sentences in self._recent_queues().values())

    def _recent_queues(self) -> dict[str, tuple[float, int]]:
        since = time.monotonic() - 2 * REPORT_SECONDS
        return {replica: report for replica, report in self._queues.items() if report[0] > since}

    def is_up(self) -> bool:
        """Whether a replica runs. If the last poll says no, this polls again."""
        if not self.running:
            self.cluster.refresh()
        return self.running > 0

    def hold(self) -> None:
        with self._lock:
            self.holders += 1

    def release(self) -> None:
        with self._lock:
            self.holders -= 1
            # A front that shuts down leaves its deployments to other fronts, and to its successor.
            if not self.holders and self.view and not self.cluster.closed.is_set():
                self.cluster.delete(self.name)

    def publish(self) -> None:
        """Tell Serve what is `wanted`. This also undoes another front's taking it down."""
        with self._lock:
            # A failed deployment would keep its failure if it were put up before it has gone.
            if self.failure and not self._published and self.name in self.cluster.leaving:
                return
            wanted = (*self.wanted, self.cluster.limits)
            if wanted != self._published or not self.view:
                self.cluster.deploy(self.name, *self.wanted, self.gpu)
                self._published = wanted

    def check(self, known_failure: LoadError | None) -> None:
        """Raise if a request should stop waiting for a replica. Else see that one is coming."""
        with self._lock:
            if (view := self.view) and view.error and not view.running:
                self.failure = LoadError(view.error)
                self._published = None
                # Serve would not try it again, and the next request should.
                self.cluster.delete(self.name)
        if self.failure is not known_failure:
            raise LoadError(str(self.failure))
        # Replicas that are serving get a new config only once one of them has answered by it.
        if not self.running:
            self.publish()
        if problem := self.no_room():
            raise UnavailableError(problem)

    def no_room(self) -> str | None:
        since = view.unplaced_since if (view := self.view) else None
        if since is None or time.monotonic() - since < self.cluster.limits.lock_timeout:
            return None
        unit = "GPU" if self.gpu else "CPU"
        return (
            f"No {unit} of the Ray cluster has room for a replica of {self.name}. "
            f"Add a node, unload a model, or lower replicas.{unit.lower()}s."
        )

    def roll(self) -> None:
        """Return once the running replicas have taken up `wanted`, or raise why one did not."""
        self.publish()
        gives_up = time.monotonic() + self.cluster.limits.request_timeout
        # Between two replicas, Serve shows none updating for a moment, so it takes three polls.
        calm = 0
        while calm < 3 and time.monotonic() < gives_up:
            time.sleep(0.15)
            self.cluster.refresh()
            view = self.view or View(self.wanted[0])
            if view.spec == self.wanted[0] and view.error:
                raise LoadError(view.error)
            calm = 0 if view.updating else calm + 1

    def idle_seconds(self) -> float:
        """Ask a replica how long it has been idle, which counts other fronts' requests too."""
        if not self.running:
            return math.inf
        try:
            asking = self.handle.options(method_name="idle_seconds", stream=False)
            return float(asking.remote().result(timeout_s=2))
        except (TimeoutError, RayError, RayServeException):
            return 0
