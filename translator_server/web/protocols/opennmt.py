"""OpenNMT-py's routes, and the admin routes and probes that go with them."""

import logging
from typing import Any, get_args

from flask import Blueprint, Response, g, jsonify, request

from translator_server.errors import (
    BadRequestError,
    OverloadedError,
    ServerModelError,
    UnavailableError,
)
from translator_server.messages import Item, Result
from translator_server.models.base import Model, State
from translator_server.registry.items import CloneBody, read_items, validated
from translator_server.telemetry import metrics
from translator_server.web import context
from translator_server.web.access import access
from translator_server.web.context import Protocol, Service, json_body, record, server, service

logger = logging.getLogger(__name__)

routes = Blueprint("opennmt", __name__)
GET_OR_POST = ["GET", "POST"]


def error_body(error: ServerModelError) -> dict[str, Any]:
    return {"status": "error", "error": str(error), "code": error.code}


def render_error(error: ServerModelError) -> Response:
    body = error_body(error)
    reference = (request.view_args or {}).get("model", "")
    if reference.isascii() and reference.isdigit() and len(reference) < 19:
        body["model_id"] = int(reference)
    response = jsonify(body)
    # OpenNMT-py answers 200 only for what goes wrong once a request has reached the models.
    legacy = server().config.legacy_status_codes and g.get("reached_models")
    response.status_code = (
        200 if legacy and not isinstance(error, OverloadedError) else error.status
    )
    return response


PROTOCOL = Protocol(routes, render_error, under_url_root=True)


@routes.post("/translate")
@access("translate")
def translate() -> Response:
    items = read_items(json_body())
    g.reached_models = True
    results = context.translate(items)
    ranks = max((len(result.translations) for result in results), default=1)
    return jsonify(
        [
            [_entry(*pair, rank) for pair in zip(items, results, strict=True)]
            for rank in range(ranks)
        ]
    )


def _entry(item: Item, result: Result, rank: int) -> dict[str, Any]:
    translation = result.ranked(rank)
    entry = {
        "src": item.src,
        "tgt": translation.text,
        "n_best": len(result.translations),
        # JSON has no infinity, which a forced or forbidden token can give.
        "pred_score": max(-1e30, translation.score),
    }
    if translation.alignments:
        entry["align"], entry["align_score"] = zip(*translation.alignments, strict=True)
    if result.warnings:
        entry["warnings"] = result.warnings
    return entry


@routes.get("/models")
@access("read")
def models() -> Response:
    return jsonify(server().list_models())


@routes.get("/health")
@access("open")
def health() -> Response:
    return jsonify(status="ok")


@routes.get("/ready")
@access("open")
def ready() -> Response:
    if service().admission.draining:
        raise UnavailableError("The server is shutting down.")
    if reason := server().why_not_ready():
        raise UnavailableError(reason)
    return jsonify(status="ok")


@routes.get("/metrics")
@access("read")
def prometheus() -> Response:
    models = server().models
    statuses = {m.label: m.status() for key, m in models.items() if not server().is_clone(key)}
    states: dict[tuple[str, ...], int] = {
        (label, state): int(status.state == state)
        for label, status in statuses.items()
        for state in get_args(State)
    }
    queued: dict[tuple[str, ...], int] = {(label,): s.queued for label, s in statuses.items()}
    replicas: dict[tuple[str, ...], int] = {
        (label,): s.replicas for label, s in statuses.items() if s.replicas is not None
    }
    gauges = [
        metrics.gauge("model_state", "1 for the state a model is in.", ["model", "state"], states),
        metrics.gauge("queue_sentences", "Sentences waiting for a worker.", ["model"], queued),
        metrics.gauge("model_replicas", "Replicas running under Ray.", ["model"], replicas),
        metrics.gauge("clones", "Clones.", [], {(): len(models) - len(statuses)}),
        metrics.gauge(
            "active_requests", "Requests under way.", [], {(): service().admission.active}
        ),
    ]
    return Response(metrics.exposition(gauges), content_type=metrics.CONTENT_TYPE)


def _model(reference: str) -> Model:
    g.reached_models = True
    model = server().model(reference)
    record().model = model.label
    return model


def _done(model: Model) -> Response:
    return jsonify(model_id=model.config.id, status="ok")


@routes.post("/clone_model/<path:model>")
def clone_model(model: str) -> Response:
    body = validated(CloneBody, json_body(default={}))
    opt = body.opt.model_dump(exclude_none=True) if body.opt else None
    clone_id, seconds = server().clone_model(_model(model).config.id, opt, body.timeout)
    return jsonify(status="ok", model_id=clone_id, load_time=seconds)


@routes.route("/load_model/<path:model>", methods=GET_OR_POST)
def load_model(model: str) -> Response:
    (found := _model(model)).load(context.current_call())
    return _done(found)


@routes.route("/unload_model/<path:model>", methods=GET_OR_POST)
def unload_model(model: str) -> Response:
    (found := _model(model)).unload()
    return _done(found)


@routes.route("/to_cpu/<path:model>", methods=GET_OR_POST)
def to_cpu(model: str) -> Response:
    stay = request.args.get("stay", "false").lower()
    if stay not in ("true", "1", "false", "0"):
        raise BadRequestError("'stay' should be true or false.")
    (found := _model(model)).to_cpu(stay=stay in ("true", "1"))
    return _done(found)


@routes.route("/to_gpu/<path:model>", methods=GET_OR_POST)
def to_gpu(model: str) -> Response:
    device = request.args.get("device")
    if device is not None and not (device.isascii() and device.isdigit() and len(device) < 4):
        raise BadRequestError("'device' should be a GPU's number, such as 0.")
    (found := _model(model)).to_gpu(None if device is None else int(device))
    return _done(found)


@routes.delete("/models/<path:model>")
def delete_model(model: str) -> Response:
    server().delete_model((found := _model(model)).config.id)
    return _done(found)


@routes.post("/reload_model/<path:model>")
def reload_model(model: str) -> Response:
    server().reload_model((found := _model(model)).config.id)
    return _done(found)


@routes.post("/reload")
def reload() -> Response:
    return jsonify(status="ok", **reload_config(service()))


def reload_config(service: Service) -> dict[str, Any]:
    """For the route and for SIGHUP. The outcome is logged either way."""
    try:
        changes = service.server.reload()
    except ServerModelError as error:
        logger.error("The reload failed, and the old config serves on. %s", error)
        raise
    logger.info("Reloaded the config.", extra={"fields": changes})
    threads_for = service.admission.threads_for
    if threads_for and service.server.config.limits.max_concurrent_requests > threads_for:
        note = f"limits.max_concurrent_requests stays at {threads_for} until a restart."
        logger.warning("%s", note)
        return {**changes, "note": note}
    return changes
