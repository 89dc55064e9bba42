"""The routes that change models. They extend OpenNMT-py's, and have the same shape of error."""

import logging
import re
from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, jsonify, request
from typing_extensions import NotRequired

from translator_server.errors import BadRequestError, ServerModelError
from translator_server.models.base import Model
from translator_server.registry.items import CloneBody, validated
from translator_server.web.access import access
from translator_server.web.bodies import json_body
from translator_server.web.context import Service, current_call, record, server, service
from translator_server.web.protocols import opennmt
from translator_server.web.wire_protocol import GET_OR_POST, MODEL_IN_PATH, documented

logger = logging.getLogger(__name__)

routes = Blueprint("admin", __name__)
PROTOCOL = replace(opennmt.PROTOCOL, blueprint=routes)

# Matches a GPU's number from 0 to 999, such as "1".
_GPU_NUMBER = re.compile(r"[0-9]{1,3}")


class ModelDone(opennmt.Ok):
    model_id: int


def _find_model(reference: str) -> Model:
    opennmt.allow_legacy_status()
    model = server().model(reference)
    record().model = model.label
    return model


def _done(model: Model) -> Response:
    return jsonify(model_id=model.config.id, status="ok")


@routes.route("/load_model/<path:model>", methods=GET_OR_POST)
@access("admin")
@documented("Load a model", parameters=(MODEL_IN_PATH,), reply=ModelDone)
def load_model(model: str) -> Response:
    found = _find_model(model)
    call = current_call()
    call.on_model(found.label)
    found.load(call)
    return _done(found)


@routes.route("/unload_model/<path:model>", methods=GET_OR_POST)
@access("admin")
@documented("Unload a model until its next request", parameters=(MODEL_IN_PATH,), reply=ModelDone)
def unload_model(model: str) -> Response:
    found = _find_model(model)
    found.unload()
    return _done(found)


@routes.route("/to_cpu/<path:model>", methods=GET_OR_POST)
@access("admin")
@documented(
    "Free a model's GPU until its next request or, with stay, serve from the CPU",
    parameters=({"name": "stay", "in": "query", "schema": {"type": "boolean"}}, MODEL_IN_PATH),
    reply=ModelDone,
)
def to_cpu(model: str) -> Response:
    stay = request.args.get("stay", "false").lower()
    if stay not in ("true", "1", "false", "0"):
        raise BadRequestError("'stay' should be true or false.")
    found = _find_model(model)
    found.to_cpu(stay=stay in ("true", "1"))
    return _done(found)


_DEVICE_IN_QUERY = {
    "name": "device",
    "in": "query",
    "schema": {"type": "integer", "minimum": 0, "maximum": 999},
}


@routes.route("/to_gpu/<path:model>", methods=GET_OR_POST)
@access("admin")
@documented(
    "Serve a model from a GPU", parameters=(_DEVICE_IN_QUERY, MODEL_IN_PATH), reply=ModelDone
)
def to_gpu(model: str) -> Response:
    device = request.args.get("device")
    if device is not None and not _GPU_NUMBER.fullmatch(device):
        raise BadRequestError("'device' should be a GPU's number, such as 0.")
    found = _find_model(model)
    found.to_gpu(None if device is None else int(device))
    return _done(found)


class Cloned(ModelDone):
    load_time: float


@routes.post("/clone_model/<path:model>")
@access("admin")
@documented(
    "Clone a model",
    parameters=(MODEL_IN_PATH,),
    body=CloneBody | None,
    optional_body=True,
    reply=Cloned,
)
def clone_model(model: str) -> Response:
    body = validated(CloneBody, json_body(optional=True))
    opt = body.opt.model_dump(exclude_none=True) if body.opt else None
    parent = _find_model(model)
    clone_id, seconds = server().clone_model(parent.config.id, opt, body.timeout)
    return jsonify(status="ok", model_id=clone_id, load_time=seconds)


@routes.delete("/models/<path:model>")
@access("admin")
@documented("Remove a clone", parameters=(MODEL_IN_PATH,), reply=ModelDone)
def delete_model(model: str) -> Response:
    found = _find_model(model)
    server().delete_model(found.config.id)
    return _done(found)


@routes.post("/reload_model/<path:model>")
@access("admin")
@documented("Read a model's weights again", parameters=(MODEL_IN_PATH,), reply=ModelDone)
def reload_model(model: str) -> Response:
    found = _find_model(model)
    server().reload_model(found.config.id)
    return _done(found)


class Reloaded(opennmt.Ok):
    added: list[int]
    changed: list[int]
    removed: list[int]
    note: NotRequired[str]


@routes.post("/reload")
@access("admin")
@documented("Read the config again", reply=Reloaded)
def reload() -> Response:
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
