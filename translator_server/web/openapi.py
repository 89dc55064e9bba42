"""`/openapi.json`, built from what the app's views declare."""

import re
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from inspect import getdoc
from types import NoneType
from typing import Any, get_args

from flask import Response, current_app, jsonify, request
from pydantic import TypeAdapter

from translator_server.config.keys import Keyring
from translator_server.web.access import needs_key
from translator_server.web.context import server, service
from translator_server.web.protocols import libretranslate, opennmt
from translator_server.web.wire_protocol import Endpoint, Spec, endpoint_of

protocol = opennmt.protocol.extension(has_legacy_status=False)
libretranslate_protocol = libretranslate.protocol.extension()

_TITLE = "translator-server"
_WRITING = threading.Lock()
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
_JSON = "application/json"
_FORM = "application/x-www-form-urlencoded"
# Matches a variable in a Flask rule, such as `<path:model>`, which OpenAPI writes as `{model}`.
_PATH_VARIABLE = re.compile(r"<(?:\w+:)?(\w+)>")
# Every protocol accepts a key in these two ways.
_STANDARD_KEY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_TIMEOUT_HEADER = {
    "name": "X-Request-Timeout",
    "in": "header",
    "schema": {"type": "number", "exclusiveMinimum": 0, "description": "A deadline in seconds"},
}
_MODEL_SCHEMA = {"type": "string", "description": "An id or a served name", "examples": ["0"]}

# This has the JSON Schema of each shape.
Schemas = dict[Any, Spec]


@protocol.route("GET /openapi.json", "open", reply=dict[str, Any])
def document() -> Response:
    """This document."""
    return _reply(_TITLE)


@libretranslate_protocol.route("GET /spec", "open", reply=dict[str, Any])
def spec() -> Response:
    """LibreTranslate's part of this document."""
    # Dialect accepts a server only if the title is the protocol's name.
    return _reply(libretranslate_protocol.name)


def _reply(title: str) -> Response:
    with _WRITING:
        return Response(_document(title, service().keyring, request.script_root), mimetype=_JSON)


@lru_cache(maxsize=4)
def _document(title: str, keyring: Keyring, script_root: str) -> bytes:
    """A document is slow to write, so it is kept until a reload replaces the `keyring`."""
    everything = [(rule.rule, endpoint_of(rule)) for rule in current_app.url_map.iter_rules()]
    listed = [
        (path, endpoint)
        for path, endpoint in everything
        if endpoint.protocol.is_in_openapi and title in (_TITLE, endpoint.protocol.name)
    ]
    schemas, named = _schemas(frozenset(shape for _, each in listed for shape in _shapes(each)))
    paths: dict[str, Spec] = {}
    key_schemes = dict(_STANDARD_KEY_SCHEMES)
    for path, endpoint in listed:
        operations = paths.setdefault(_PATH_VARIABLE.sub(r"{\1}", path), {})
        for method in endpoint.methods:
            # Where two routes collide, the first one serves the path.
            operations.setdefault(method.lower(), _describe(endpoint, method, schemas, named))
        key_schemes.update(endpoint.protocol.key_schemes)
    return jsonify(
        openapi="3.1.0",
        info={"title": title, "version": "1", "description": f"The routes of {_TITLE}."},
        servers=[{"url": script_root or "/"}],
        paths=paths,
        components={"schemas": named, "securitySchemes": key_schemes},
    ).get_data()


def _reply_shape(endpoint: Endpoint) -> Any:
    returned = endpoint.view.__annotations__["return"]
    return endpoint.reply if returned is Response else returned


def _shapes(endpoint: Endpoint) -> Iterator[Any]:
    declared = _reply_shape(endpoint), endpoint.events, endpoint.json_body, endpoint.fields
    return filter(None, (*declared, endpoint.query, endpoint.protocol.error_shape))


@cache
def _schemas(shapes: frozenset[Any]) -> tuple[Schemas, dict[str, Spec]]:
    """Return the shapes' schemas, and those that they refer to by name."""
    schemas, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes],
        ref_template="#/components/schemas/{model}",
    )
    return {shape: schema for (shape, _), schema in schemas.items()}, definitions["$defs"]


def _describe(endpoint: Endpoint, method: str, schemas: Schemas, named: dict[str, Spec]) -> Spec:
    success = {"description": "Success", "content": _success_content(endpoint, schemas)}
    error_schema = schemas[endpoint.protocol.error_shape]
    failure = {"description": "An error", "content": {_JSON: {"schema": error_schema}}}
    status = endpoint.status if success["content"] else 204
    key_schemes = (*endpoint.protocol.key_schemes, *_STANDARD_KEY_SCHEMES)
    is_guarded = needs_key(endpoint.access, server().config)
    described: Spec = {
        "operationId": f"{endpoint.name}_{method.lower()}",
        "summary": (getdoc(endpoint.view) or "").partition("\n")[0].removesuffix("."),
        "tags": ["Admin" if endpoint.access == "admin" else endpoint.protocol.name],
        "security": [{name: []} for name in key_schemes] if is_guarded else [],
        "parameters": list(_parameters(endpoint, method, named)),
        "responses": {str(status): success, "4XX": failure, "5XX": failure},
    }
    if method in _METHODS_WITH_BODY and (endpoint.json_body or endpoint.fields):
        described["requestBody"] = _request_body(endpoint, schemas)
    return described


def _parameters(endpoint: Endpoint, method: str, named: dict[str, Spec]) -> Iterator[Spec]:
    for name in _PATH_VARIABLE.findall(endpoint.path):
        schema = _MODEL_SCHEMA if name == "model" else {"type": "string"}
        yield {"name": name, "in": "path", "schema": schema, "required": True}
    if in_query := endpoint.query or (method not in _METHODS_WITH_BODY and endpoint.fields):
        fields = named[in_query.__name__]
        for name, schema in fields["properties"].items():
            is_required = name in fields.get("required", ())
            yield {"name": name, "in": "query", "schema": schema, "required": is_required}
    if endpoint.access == "translate":
        yield _TIMEOUT_HEADER


def _request_body(endpoint: Endpoint, schemas: Schemas) -> Spec:
    media = {"schema": schemas[endpoint.json_body or endpoint.fields]}
    if endpoint.example:
        media["example"] = endpoint.example
    if not endpoint.fields:
        return {"required": NoneType not in get_args(endpoint.json_body), "content": {_JSON: media}}
    fields = endpoint.fields.model_fields
    media_types = ["multipart/form-data"] if "file" in fields else [_JSON, _FORM]
    is_required = any(field.is_required() for field in fields.values())
    return {"required": is_required, "content": dict.fromkeys(media_types, media)}


def _success_content(endpoint: Endpoint, schemas: Schemas) -> Spec:
    content = {}
    if reply := _reply_shape(endpoint):
        media_type = {str: endpoint.text_type, bytes: "*/*"}.get(reply, _JSON)
        schema = schemas[reply]
        is_legacy = endpoint.protocol.has_legacy_status and server().config.legacy_status_codes
        if is_legacy and media_type == _JSON:
            schema = {"anyOf": [schema, schemas[endpoint.protocol.error_shape]]}
        content[media_type] = {"schema": schema}
    if endpoint.events:
        content["text/event-stream"] = {"schema": _event_schema(schemas[endpoint.events])}
    return content


def _event_schema(data_schema: Spec) -> Spec:
    json_data = {"type": "string", "contentMediaType": _JSON, "contentSchema": data_schema}
    data = {"anyOf": [{"const": "[DONE]"}, json_data]}
    return {"type": "object", "required": ["data"], "properties": {"data": data}}
