"""What runs in a replica: local models on one set of weights, and the reports that they send.

Each request brings its model's config. So clones need no deployment of their own, and during a
reload each request is answered by the config that it was sent for, whichever replica gets it.
"""

import asyncio
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

import ray
from ray.serve._private import replica as serve_replica

from translator_server.config.schema import ModelConfig
from translator_server.errors import BadRequestError, ClientGoneError, LoadError, ServerModelError
from translator_server.messages import Call, Item, Piece
from translator_server.models.loader import Loader
from translator_server.models.local import LocalModel
from translator_server.telemetry import traces
from translator_server.telemetry.logs import configure_logging, without_message
from translator_server.telemetry.meter import Measure, Meter

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_REQUESTS = 128
REPORT_SECONDS = 1.0
# A config other than the deployment's is dropped after this long without a request.
_KEEP_SECONDS = 60.0

# A config as JSON, and a revision that changes when its weights are to be read again.
Spec = tuple[str, str]


@dataclass(frozen=True)
class Report:
    """A replica's news of a request. It carries errors too, as Serve would log a raised one."""

    pieces: list[Piece]
    measures: list[tuple[Measure, float]]
    # In a report on work that goes on: a replica's name, and the sentences that wait there.
    queued: tuple[str, int] | None = None
    last: bool = False
    error: ServerModelError | None = None
    # Pickling drops an error's cause.
    cause: BadRequestError | None = None


@dataclass
class _Work:
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    pieces: deque[Piece] = field(default_factory=deque)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.cancelled.is_set():
            raise ClientGoneError("The front dropped the request.")


class Replica:
    """Serve calls its methods on one event loop, so its fields need no lock."""

    def __init__(self, cores: int) -> None:
        configure_logging()
        traces.start_tracing()
        _stay_on_loopback()
        # Nobody scrapes a replica, so each model's measures wait here for a report to a front.
        self._measures: dict[Spec, deque[tuple[Measure, float]]] = {}
        self._loader = Loader(cores=cores)
        self._threads = ThreadPoolExecutor(MAX_REQUESTS)
        self._models: dict[Spec, LocalModel] = {}
        self._used: dict[Spec, float] = {}
        # This is the deployment's own config. The others came with requests.
        self._own: Spec = ("", "")
        self._last_used = time.monotonic()

    async def reconfigure(self, user_config: dict[str, Sequence[str]]) -> None:
        """Serve calls this at the start, and on one replica after another at a change."""
        config, revision = user_config["spec"]
        try:
            await asyncio.to_thread(self._model((config, revision)).load)
        except LoadError as error:
            raise _on_this_node(error) from None
        before = self._own
        self._own = config, revision
        if revision and revision != before[1]:
            await self._drop_others(unused_for=0)

    async def check_health(self) -> None:
        await self._drop_others(unused_for=_KEEP_SECONDS)
        if self._own in self._models:
            await asyncio.to_thread(self._models[self._own].sweep)

    async def idle_seconds(self) -> float:
        return time.monotonic() - self._last_used

    async def translate(
        self, spec: Spec, items: Sequence[Item], call: Call, seconds_left: float | None
    ) -> AsyncIterator[Report]:
        """Translate, with a report at least every `REPORT_SECONDS`. With no items, only load."""
        model = self._model(spec)
        measures = self._measures[spec]
        work = _Work()
        loop = asyncio.get_running_loop()
        deadline = None if seconds_left is None else time.monotonic() + seconds_left
        call = replace(call, deadline=deadline, check=work.check)
        running = loop.run_in_executor(self._threads, _translate, model, items, call, work, loop)
        running.add_done_callback(lambda _: work.changed.set())
        try:
            while True:
                timer = loop.call_later(
                    min(REPORT_SECONDS, call.stall_timeout / 2), work.changed.set
                )
                await work.changed.wait()
                work.changed.clear()
                timer.cancel()
                self._last_used = time.monotonic()
                if spec in self._used:
                    self._used[spec] = self._last_used
                last = running.done()
                report = Report(_drained(work.pieces), _drained(measures))
                if last:
                    error, cause = running.result()
                    yield replace(report, last=True, error=error, cause=cause)
                    return
                name = ray.get_runtime_context().get_actor_id()
                yield replace(report, queued=(name, model.status().queued))
        finally:
            work.cancelled.set()

    def __del__(self) -> None:
        """Serve calls this as it stops the replica."""
        traces.stop_tracing()

    def _model(self, spec: Spec) -> LocalModel:
        self._used[spec] = time.monotonic()
        if spec not in self._models:
            config = ModelConfig.model_validate_json(spec[0])
            measures = self._measures[spec] = deque()
            meter = Meter(config.label, lambda _, measure, value: measures.append((measure, value)))
            self._models[spec] = LocalModel(config, self._loader, meter)
        return self._models[spec]

    async def _drop_others(self, unused_for: float) -> None:
        since = time.monotonic() - unused_for
        unused = [spec for spec, used in self._used.items() if spec != self._own and used <= since]
        self._used = {spec: used for spec, used in self._used.items() if spec not in unused}
        models = [self._models.pop(spec) for spec in unused]
        for spec in unused:
            del self._measures[spec]
        for model in models:
            await asyncio.to_thread(model.close)


def _translate(
    model: LocalModel,
    items: Sequence[Item],
    call: Call,
    work: _Work,
    loop: asyncio.AbstractEventLoop,
) -> tuple[ServerModelError | None, BadRequestError | None]:
    try:
        with closing(model.translate(items, call)) as pieces:
            for piece in pieces:
                work.check()
                if call.streaming:
                    work.pieces.append(piece)
                    loop.call_soon_threadsafe(work.changed.set)
                elif piece.result:
                    work.pieces.append(replace(piece, text=piece.result.translations[0].text))
    except LoadError as error:
        cause = error.__cause__
        return _on_this_node(error), cause if isinstance(cause, BadRequestError) else None
    except ServerModelError as error:
        logger.info("Request %s ended with %s.", call.request_id, error.code)
        return error, None
    except Exception as error:
        logger.error("Request %s failed: %s", call.request_id, without_message(error))
        return _on_this_node(ServerModelError("The request failed. See the replica's log.")), None
    return None, None


def _drained(queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]


def _on_this_node(error: ServerModelError) -> ServerModelError:
    node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
    return type(error)(f"On node {node}: {' '.join(str(error).split())}")


def _stay_on_loopback() -> None:
    """After the constructor, Serve opens a port on every interface, whatever its node is on."""
    if ray.util.get_node_ip_address() == "127.0.0.1":
        listen = serve_replica.add_port_to_grpc_server
        serve_replica.add_port_to_grpc_server = lambda server, _: listen(server, "127.0.0.1:0")
