"""OpenNMT-py's protocol, which is this server's own: translation, the models, and the probes.

The routes that change a model are in `admin.py`. The request's items are read by
`registry/items.py`, because the Python API takes the same ones.
"""

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Literal, cast, get_args

from flask import Response, g, request
from typing_extensions import NotRequired

from translator_server import messages
from translator_server.errors import ServerModelError, UnavailableError
from translator_server.models.base import State
from translator_server.registry.items import ItemBody, read_items
from translator_server.telemetry import metrics
from translator_server.web import context
from translator_server.web.bodies import json_body
from translator_server.web.context import server, service
from translator_server.web.events import Event, event_stream
from translator_server.web.wire_protocol import Reply, ReplyWithWarnings, WireProtocol

# A forced or forbidden token can give a score of minus infinity, which JSON cannot hold.
_LOWEST_SCORE = -1e30
# Matches an id that fits in 64 bits, such as "3".
_MODEL_ID = re.compile(r"[0-9]{1,18}")


class Error(Reply):
    status: Literal["error"]
    error: str
    code: str
    model_id: NotRequired[int]


def _error_body(error: ServerModelError) -> Error:
    return {"status": "error", "error": str(error), "code": error.code}


def _render_error(error: ServerModelError) -> tuple[Error, int]:
    body = _error_body(error)
    model_in_path = (request.view_args or {}).get("model", "")
    if _MODEL_ID.fullmatch(model_in_path):
        body["model_id"] = int(model_in_path)
    is_legacy = server().config.legacy_status_codes and g.get("allows_legacy_status", False)
    return body, 200 if is_legacy and error.status != 429 else error.status


def allow_legacy_status() -> None:
    """From here on, `legacy_status_codes` gives this request's errors the status 200.

    OpenNMT-py answers 200 only for what goes wrong after a request has reached the models.
    """
    g.allows_legacy_status = True


protocol = WireProtocol(
    "OpenNMT", _render_error, Error, under_url_root=True, has_legacy_status=True
)


class Translation(ReplyWithWarnings):
    src: str
    tgt: str
    n_best: int
    pred_score: float
    align: NotRequired[list[str]]
    align_score: NotRequired[list[str]]
    from_memory: NotRequired[bool]


@protocol.route(
    "POST /translate", "translate", example=[{"src": "Hello."}], json_body=list[ItemBody] | ItemBody
)
def translate() -> list[list[Translation]]:
    """Translate; the reply is indexed by rank, then by item."""
    items = _items()
    allow_legacy_status()
    results = context.translate(items)
    ranks = max((len(result.translations) for result in results), default=1)
    pairs = list(zip(items, results, strict=True))
    return [[_translation(item, result, rank) for item, result in pairs] for rank in range(ranks)]


def _items() -> list[messages.Item]:
    return read_items(json_body(), context.finder())


def _translation(item: messages.Item, result: messages.Result, rank: int) -> Translation:
    ranked = result.ranked(rank)
    entry: Translation = {
        "src": item.src,
        "tgt": ranked.text,
        "n_best": len(result.translations),
        "pred_score": max(_LOWEST_SCORE, ranked.score),
    }
    if ranked.alignments:
        entry["align"] = [alignment for alignment, _ in ranked.alignments]
        entry["align_score"] = [scores for _, scores in ranked.alignments]
    if result.from_memory:
        entry["from_memory"] = True
    if result.warnings:
        entry["warnings"] = list(result.warnings)
    return entry


class Piece(ReplyWithWarnings):
    """The optional keys come with an item's last piece."""

    index: int
    tgt: str
    finished: bool
    pred_score: NotRequired[float]
    source: NotRequired[str]
    target: NotRequired[str]
    confidence: NotRequired[float]
    from_memory: NotRequired[bool]


@protocol.route(
    "POST /translate/stream",
    "translate",
    example=[{"src": "Hello. How are you?"}],
    events=Piece | Error,
    json_body=list[ItemBody] | ItemBody,
)
def translate_stream() -> Response:
    """Translate, with an event for each sentence."""
    return event_stream(_items(), _piece_events, _error_body)


def _piece_events(pieces: Iterator[messages.Piece]) -> Iterator[Event]:
    for piece in pieces:
        event = {"index": piece.index, "tgt": piece.text, "finished": piece.result is not None}
        if result := piece.result:
            optional = {
                "pred_score": max(_LOWEST_SCORE, result.translations[0].score),
                "source": result.source,
                "target": result.target,
                "confidence": result.confidence,
                "from_memory": result.from_memory or None,
                "warnings": [asdict(notice) for notice in result.warnings] or None,
            }
            event |= {name: value for name, value in optional.items() if value is not None}
        yield event


class ModelLanguages(Reply):
    sources: list[str]
    targets: list[str]
    source: str | None
    target: str | None


class Download(Reply):
    """The bytes of the file that is being downloaded."""

    received: int
    total: int | None


class Model(Reply):
    """`queued` and `translated` are null for a key that may not see others' activity."""

    model_id: int
    name: str | None
    models: list[str]
    opt: dict[str, Any]
    timeout: float
    loaded: bool
    languages: ModelLanguages
    steerable: bool
    state: State
    device: str
    engine: str | None
    queued: int | None
    translated: int | None
    clone: bool
    source: str
    revision: str | None
    licence: str | None
    parent: NotRequired[int]
    download: NotRequired[Download]
    tokenizer: NotRequired[dict[str, Any]]
    error: NotRequired[str]
    replicas: NotRequired[int]


@protocol.route("GET /models", "read")
def models() -> list[Model]:
    """List the models."""
    hidden = {} if context.caller().sees_activity else {"queued": None, "translated": None}
    return [cast(Model, model | hidden) for model in server().list_models()]


class Ok(Reply):
    status: Literal["ok"]


@protocol.route("GET /health", "probe")
def health() -> Ok:
    """Whether the process is alive."""
    return {"status": "ok"}


@protocol.route("GET /ready", "probe")
def ready() -> Ok:
    """Whether the server should get traffic."""
    if service().admission.draining:
        raise UnavailableError("The server is shutting down.")
    if reason := server().why_not_ready():
        raise UnavailableError(reason)
    return {"status": "ok"}


@protocol.route("GET /metrics", "read", reply=str)
def prometheus() -> Response:
    """Metrics, in Prometheus' text format.

    Counters are updated as things happen. The gauges are read here, at each scrape.
    """
    # The keys of these three are the values of a gauge's labels.
    states: dict[tuple[str, ...], int] = {}
    queued: dict[tuple[str, ...], int] = {}
    replicas: dict[tuple[str, ...], int] = {}
    clones = 0
    for model_id, model in server().models.items():
        if server().is_clone(model_id):
            clones += 1
            continue
        status = model.status()
        # The catalogue may offer a thousand models.
        if model.config.offer and status.state == "unloaded":
            continue
        for state in get_args(State):
            states[model.label, state] = 1 if status.state == state else 0
        queued[(model.label,)] = status.queued
        if status.replicas is not None:
            replicas[(model.label,)] = status.replicas
    active = service().admission.active_translations
    gauges = [
        metrics.gauge("model_state", "1 for the state a model is in.", ["model", "state"], states),
        metrics.gauge("queue_sentences", "Sentences waiting for a worker.", ["model"], queued),
        metrics.gauge("model_replicas", "Replicas running under Ray.", ["model"], replicas),
        metrics.gauge("clones", "Clones.", [], {(): clones}),
        metrics.gauge("active_requests", "Requests under way.", [], {(): active}),
    ]
    caller = context.caller()
    only_caller = None if caller.is_admin else caller.name
    text = metrics.exposition(gauges, only_caller, caller.sees_activity)
    return Response(text, content_type=metrics.CONTENT_TYPE)
