"""`/openapi.json`: the app's own routes, with the models that validate their requests."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from flask import Blueprint, Flask, Response, current_app, jsonify, request
from pydantic import BaseModel, TypeAdapter

from translator_server.registry.items import CloneBody, ItemBody
from translator_server.web import openapi_replies as replies
from translator_server.web.access import access
from translator_server.web.context import Protocol, server
from translator_server.web.protocols import opennmt
from translator_server.web.protocols.deepl import (
    DeepLLanguagesQuery,
    DeepLResourceQuery,
    DeepLTranslateBody,
)
from translator_server.web.protocols.libretranslate import LibreDetectBody, LibreTranslateBody
from translator_server.web.protocols.openai import ChatBody

routes = Blueprint("openapi", __name__)
PROTOCOL = Protocol(routes, opennmt.render_error, under_url_root=True)

Schema = dict[str, Any]
_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"


@dataclass(frozen=True)
class Operation:
    summary: str
    reply: Any
    body: Any = None
    # Read from the query of a GET, and from the JSON or the form of a POST.
    fields: type[BaseModel] | None = None
    example: Any = None
    # The data of each server-sent event.
    events: Any = None
    query: tuple[tuple[str, Schema], ...] = ()


_ITEMS, _DONE = list[ItemBody] | ItemBody, replies.ModelDone
# By endpoint.
OPERATIONS = {
    "opennmt.translate": Operation(
        "Translate; the reply is indexed by rank, then by item",
        list[list[replies.Translation]],
        _ITEMS,
        example=[{"src": "Hello."}],
    ),
    "stream.translate": Operation(
        "Translate, with an event for each sentence",
        None,
        _ITEMS,
        example=[{"src": "Hello. How are you?"}],
        events=replies.Piece | replies.Error,
    ),
    "opennmt.models": Operation("List the models", list[replies.Model]),
    "opennmt.health": Operation("Whether the process is alive", replies.Ok),
    "opennmt.ready": Operation("Whether the server should get traffic", replies.Ok),
    "opennmt.prometheus": Operation("Metrics, in Prometheus' text format", str),
    "openapi.document": Operation("This document", dict[str, Any]),
    "opennmt.clone_model": Operation("Clone a model", replies.Cloned, CloneBody | None),
    "opennmt.load_model": Operation("Load a model", _DONE),
    "opennmt.unload_model": Operation("Unload a model until its next request", _DONE),
    "opennmt.to_cpu": Operation(
        "Free a model's GPU until its next request or, with stay, serve from the CPU",
        _DONE,
        query=(("stay", {"type": "boolean"}),),
    ),
    "opennmt.to_gpu": Operation(
        "Serve a model from a GPU",
        _DONE,
        query=(("device", {"type": "integer", "minimum": 0, "maximum": 999}),),
    ),
    "opennmt.delete_model": Operation("Remove a clone", _DONE),
    "opennmt.reload_model": Operation("Read a model's weights again", _DONE),
    "opennmt.reload": Operation("Read the config again", replies.Reloaded),
    "libretranslate.translate": Operation(
        "Translate a text or a list of texts",
        replies.LibreTranslation | replies.LibreTranslations,
        fields=LibreTranslateBody,
        example={"q": "Hello.", "source": "en", "target": "de"},
    ),
    "libretranslate.detect": Operation(
        "Detect a text's language", list[replies.LibreDetection], fields=LibreDetectBody
    ),
    "libretranslate.languages": Operation("List the languages", list[replies.LibreLanguage]),
    "deepl.translate": Operation(
        "Translate texts",
        replies.DeepLTranslations,
        fields=DeepLTranslateBody,
        example={"text": ["Hello."], "source_lang": "EN", "target_lang": "DE"},
    ),
    "deepl.languages": Operation(
        "List the sources or the targets", list[replies.DeepLLanguage], fields=DeepLLanguagesQuery
    ),
    "deepl.languages_by_resource": Operation(
        "List the languages", list[replies.DeepLResourceLanguage], fields=DeepLResourceQuery
    ),
    "deepl.usage": Operation("Characters translated since the start", replies.DeepLUsage),
    "deepl.glossary_pairs": Operation("Always an empty list", replies.DeepLGlossaryPairs),
    "openai.models": Operation("List the served names", replies.ChatModels),
    "openai.one_model": Operation("Look up a served name", replies.ChatModel),
    "openai.complete": Operation(
        "Translate the last user message; a stream ends with [DONE]",
        replies.ChatCompletion,
        ChatBody,
        example={"model": "0", "messages": [{"role": "user", "content": "Hello."}]},
        events=replies.ChatCompletion | replies.ChatError,
    ),
}
# By blueprint: the tag, the shape of errors, and the protocol's own ways of passing a key.
_OWN = ("OpenNMT", replies.Error, ())
_FAMILIES = {
    "libretranslate": ("LibreTranslate", replies.LibreError, ("libretranslate",)),
    "deepl": ("DeepL", replies.DeepLError, ("deepl",)),
    "openai": ("OpenAI", replies.ChatError, ()),
}
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "libretranslate": {"type": "apiKey", "in": "query", "name": "api_key"},
    "deepl": {"type": "http", "scheme": "DeepL-Auth-Key"},
}


@routes.get("/openapi.json")
@access("open")
def document() -> Response:
    return jsonify(
        openapi="3.1.0",
        info={"title": "translator-server", "version": "1"},
        servers=[{"url": request.script_root or "/"}],
        paths=_paths(current_app),
        components={"schemas": _schemas()[1], "securitySchemes": _KEYS},
    )


@cache
def _schemas() -> tuple[dict[Any, Schema], Schema]:
    """Each shape's schema, and the named schemas that those refer to."""
    shapes = [family[1] for family in (_OWN, *_FAMILIES.values())]
    for each in OPERATIONS.values():
        shapes += filter(None, (each.reply, each.body, each.fields, each.events))
    schemas, named = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in dict.fromkeys(shapes)],
        ref_template="#/components/schemas/{model}",
    )
    return {shape: schema for (shape, _), schema in schemas.items()}, named["$defs"]


def _paths(app: Flask) -> Schema:
    paths: dict[str, Schema] = {}
    for rule in app.url_map.iter_rules():
        if rule.endpoint in OPERATIONS:
            path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)
            level = getattr(app.view_functions[rule.endpoint], "access", "admin")
            for method in sorted((rule.methods or set()) - {"HEAD", "OPTIONS"}):
                described = _described(rule.endpoint, method, level, "model" in rule.arguments)
                # Where two routes collide, the first serves.
                paths.setdefault(path, {}).setdefault(method.lower(), described)
    return paths


def _described(endpoint: str, method: str, level: str, names_model: bool) -> Schema:
    operation, schemas, config = OPERATIONS[endpoint], _schemas()[0], server().config
    tag, error, own_keys = _FAMILIES.get(endpoint.partition(".")[0], _OWN)
    is_open = level == "open" or (level == "languages" and config.public_languages)
    needs_key = not is_open and (config.admin_keys if level == "admin" else config.api_keys)
    failure = {"description": "An error", "content": {_JSON: {"schema": schemas[error]}}}
    success = {"description": "Success", "content": _content(operation)}
    if (
        config.legacy_status_codes
        and endpoint.startswith("opennmt.")
        and operation.reply is not str
    ):
        success["content"] = {
            _JSON: {"schema": {"anyOf": [schemas[operation.reply], schemas[error]]}}
        }
    described = {
        "operationId": f"{endpoint.replace('.', '_')}_{method.lower()}",
        "summary": operation.summary,
        "tags": ["Admin" if level == "admin" else tag],
        "security": [{key: []} for key in (*own_keys, "bearer", "header") if needs_key],
        "parameters": _parameters(operation, method, level, names_model),
        "responses": {"200": success, "4XX": failure, "5XX": failure},
    }
    if method == "POST" and (shape := operation.body or operation.fields):
        media = {"schema": schemas[shape]}
        media |= {"example": operation.example} if operation.example else {}
        described["requestBody"] = {
            "required": bool(operation.example) or shape is LibreDetectBody,
            "content": dict.fromkeys((_JSON, _FORM) if operation.fields else (_JSON,), media),
        }
    return described


def _content(operation: Operation) -> Schema:
    schemas, content = _schemas()[0], {}
    if operation.reply:
        media_type = "text/plain" if operation.reply is str else _JSON
        content[media_type] = {"schema": schemas[operation.reply]}
    if operation.events:
        as_json = {"contentMediaType": _JSON, "contentSchema": schemas[operation.events]}
        data = {"anyOf": [{"const": "[DONE]"}, {"type": "string", **as_json}]}
        event = {"type": "object", "required": ["data"], "properties": {"data": data}}
        content["text/event-stream"] = {"schema": event}
    return content


def _parameters(operation: Operation, method: str, level: str, names_model: bool) -> list[Schema]:
    found: list[Schema] = [
        {"name": name, "in": "query", "schema": schema} for name, schema in operation.query
    ]
    if operation.fields and method == "GET":
        shape = _schemas()[1][operation.fields.__name__]
        found += [
            {"name": name, "in": "query", "schema": schema}
            | {"required": name in shape.get("required", ())}
            for name, schema in shape["properties"].items()
        ]
    if names_model:
        name = {"type": "string", "description": "An id or a served name", "examples": ["0"]}
        found.append({"name": "model", "in": "path", "required": True, "schema": name})
    if level == "translate":
        seconds = {"type": "number", "exclusiveMinimum": 0, "description": "A deadline in seconds"}
        found.append({"name": "X-Request-Timeout", "in": "header", "schema": seconds})
    return found
