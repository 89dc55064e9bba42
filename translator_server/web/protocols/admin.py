"""The routes that change models. They extend OpenNMT-py's, and have the same shape of error."""

import logging
from typing import cast
from uuid import uuid4

from pydantic import Field
from typing_extensions import NotRequired

from translator_server.errors import ServerModelError
from translator_server.models.base import Model
from translator_server.registry.clones import CloneBody
from translator_server.registry.items import validated
from translator_server.web.bodies import Body, json_body
from translator_server.web.context import Service, current_call, record, server, service
from translator_server.web.protocols import opennmt

logger = logging.getLogger(__name__)

protocol = opennmt.protocol.extension()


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


class ToCpuQuery(Body):
    stay: bool = False


@protocol.route("GET POST /to_cpu/<path:model>", "admin")
def to_cpu(model: str, query: ToCpuQuery) -> ModelDone:
    """Free a model's GPU until its next request or, with stay, serve from the CPU."""
    found = _find_model(model)
    found.to_cpu(stay=query.stay)
    return _done(found)


class ToGpuQuery(Body):
    device: int | None = Field(None, ge=0, le=999)


@protocol.route("GET POST /to_gpu/<path:model>", "admin")
def to_gpu(model: str, query: ToGpuQuery) -> ModelDone:
    """Serve a model from a GPU."""
    found = _find_model(model)
    found.to_gpu(query.device)
    return _done(found)


class Cloned(ModelDone):
    load_time: float


@protocol.route("POST /clone_model/<path:model>", "admin", json_body=CloneBody | None)
def clone_model(model: str) -> Cloned:
    """Clone a model."""
    body = validated(CloneBody, json_body(optional=True))
    parent = _find_model(model)
    clone_id, seconds = server().clone_model(parent.config.id, body.options(), body.timeout)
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
    service().edition = uuid4()
    return _done(found)


class Reloaded(opennmt.Ok):
    added: list[int]
    changed: list[int]
    removed: list[int]
    note: NotRequired[str]


@protocol.route("POST /reload", "admin")
def reload() -> Reloaded:
    """Read the config again."""
    return reload_config(service())


def reload_config(service: Service) -> Reloaded:
    """Read the config again, and log the outcome: SIGHUP also calls this, and gets no reply."""
    had_api_keys = bool(service.server.config.api_keys)
    try:
        changes = service.server.reload()
    except ServerModelError as error:
        logger.error("The reload failed, and the old config serves on. %s", error)
        raise
    service.edition = uuid4()
    logger.info("Reloaded the config.", extra={"fields": changes})
    notes = []
    if had_api_keys and not service.server.config.api_keys:
        notes.append("The config has no api_keys any more, so callers need no key.")
    if service.server.config.data_dir != service.server.store.data_dir:
        notes.append("data_dir stays as it was until a restart.")
    reply = cast(Reloaded, {"status": "ok", **changes})
    if notes:
        reply["note"] = " ".join(notes)
        logger.warning("%s", reply["note"])
    return reply
