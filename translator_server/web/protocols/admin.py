"""The routes that change models. They extend OpenNMT-py's, and have the same shape of error."""

import logging
import re
from typing import Any

from flask import Response, jsonify, request
from typing_extensions import NotRequired

from translator_server.errors import BadRequestError, ServerModelError
from translator_server.models.base import Model
from translator_server.registry.items import CloneBody, validated
from translator_server.web.bodies import json_body
from translator_server.web.context import Service, current_call, record, server, service
from translator_server.web.protocols import opennmt

logger = logging.getLogger(__name__)

protocol = opennmt.protocol.extension()

# Matches a GPU's number from 0 to 999, such as "1".
_GPU_NUMBER = re.compile(r"[0-9]{1,3}")
_GPU_SCHEMA = {"type": "integer", "minimum": 0, "maximum": 999}


class ModelDone(opennmt.Ok):
    model_id: int


def _find_model(reference: str) -> Model:
    opennmt.allow_legacy_status()
    model = server().model(reference)
    record().model = model.label
    return model


def _done(model: Model) -> ModelDone:
    return {"model_id": model.config.id, "status": "ok"}


@protocol.route("GET POST /load_model/<path:model>", "admin")
def load_model(model: str) -> ModelDone:
    """Load a model."""
    found = _find_model(model)
    call = current_call()
    call.on_model(found.label)
    found.load(call)
    return _done(found)


@protocol.route("GET POST /unload_model/<path:model>", "admin")
def unload_model(model: str) -> ModelDone:
    """Unload a model until its next request."""
    found = _find_model(model)
    found.unload()
    return _done(found)


@protocol.route("GET POST /to_cpu/<path:model>", "admin", query={"stay": {"type": "boolean"}})
def to_cpu(model: str) -> ModelDone:
    """Free a model's GPU until its next request or, with stay, serve from the CPU."""
    stay = request.args.get("stay", "false").lower()
    if stay not in ("true", "1", "false", "0"):
        raise BadRequestError("'stay' should be true or false.")
    found = _find_model(model)
    found.to_cpu(stay=stay in ("true", "1"))
    return _done(found)


@protocol.route("GET POST /to_gpu/<path:model>", "admin", query={"device": _GPU_SCHEMA})
def to_gpu(model: str) -> ModelDone:
    """Serve a model from a GPU."""
    device = request.args.get("device")
    if device is not None and not _GPU_NUMBER.fullmatch(device):
        raise BadRequestError("'device' should be a GPU's number, such as 0.")
    found = _find_model(model)
    found.to_gpu(None if device is None else int(device))
    return _done(found)


class Cloned(ModelDone):
    load_time: float


@protocol.route("POST /clone_model/<path:model>", "admin", json_body=CloneBody | None)
def clone_model(model: str) -> Cloned:
    """Clone a model."""
    body = validated(CloneBody, json_body(optional=True))
    opt = body.opt.model_dump(exclude_none=True) if body.opt else None
    parent = _find_model(model)
    clone_id, seconds = server().clone_model(parent.config.id, opt, body.timeout)
    return {"status": "ok", "model_id": clone_id, "load_time": seconds}


@protocol.route("DELETE /models/<path:model>", "admin")
def delete_model(model: str) -> ModelDone:
    """Remove a clone."""
    found = _find_model(model)
    server().delete_model(found.config.id)
    return _done(found)


@protocol.route("POST /reload_model/<path:model>", "admin")
def reload_model(model: str) -> ModelDone:
    """Read a model's weights again."""
    found = _find_model(model)
    server().reload_model(found.config.id)
    return _done(found)


class Reloaded(opennmt.Ok):
    added: list[int]
    changed: list[int]
    removed: list[int]
    note: NotRequired[str]


@protocol.route("POST /reload", "admin", reply=Reloaded)
def reload() -> Response:
    """Read the config again."""
    return jsonify(status="ok", **reload_config(service()))


def reload_config(service: Service) -> dict[str, Any]:
    """Read the config again, and log the outcome: SIGHUP also calls this, and gets no reply."""
    had_api_keys = bool(service.server.config.api_keys)
    try:
        changes = service.server.reload()
    except ServerModelError as error:
        logger.error("The reload failed, and the old config serves on. %s", error)
        raise
    logger.info("Reloaded the config.", extra={"fields": changes})
    notes = []
    if had_api_keys and not service.server.config.api_keys:
        notes.append("The config has no api_keys any more, so callers need no key.")
    if service.server.config.data_dir != service.server.store.data_dir:
        notes.append("data_dir stays as it was until a restart.")
    if notes:
        note = " ".join(notes)
        logger.warning("%s", note)
        return {**changes, "note": note}
    return changes
