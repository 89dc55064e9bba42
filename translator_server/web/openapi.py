"""`/openapi.json`, built from what the app's views declare with `documented` and `access`."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from flask import Blueprint, Response, current_app, jsonify, request
from pydantic import TypeAdapter

from translator_server.config.keys import Keyring
from translator_server.web.access import Access, access, access_of, needs_key
from translator_server.web.context import declared_methods, server, service
from translator_server.web.protocols import libretranslate, opennmt
from translator_server.web.wire_protocol import (
    Operation,
    Spec,
    WireProtocol,
    documented,
    operation_of,
)

routes = Blueprint("openapi", __name__)
PROTOCOL = replace(opennmt.PROTOCOL, blueprint=routes, has_legacy_status=False)
libretranslate_routes = Blueprint("libretranslate_spec", __name__)
LIBRETRANSLATE_PROTOCOL = replace(libretranslate.PROTOCOL, blueprint=libretranslate_routes)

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


@dataclass(frozen=True)
class _Endpoint:
    """One method on one path, with all that its view and its protocol declare."""

    path: str
    method: str
    view_name: str
    level: Access
    operation: Operation
    protocol: WireProtocol

    def shapes(self) -> list[Any]:
        operation = self.operation
        declared = (operation.reply, operation.events, operation.body, operation.fields)
        return [shape for shape in (*declared, self.protocol.error_shape) if shape is not None]


@dataclass(frozen=True)
class _Schemas:
    by_shape: dict[Any, Spec]
    # The schemas that those refer to by name.
    components: dict[str, Spec]


@routes.get("/openapi.json")
@access("open")
@documented("This document", reply=dict[str, Any])
def document() -> Response:
    return _reply(_TITLE)


@libretranslate_routes.get("/spec")
@access("open")
@documented("LibreTranslate's part of this document", reply=dict[str, Any])
def spec() -> Response:
    """Dialect accepts a server only if this document has the protocol's name as its title."""
    return _reply(LIBRETRANSLATE_PROTOCOL.name)


def _reply(title: str) -> Response:
    with _WRITING:
        return Response(_document(title, service().keyring, request.script_root), mimetype=_JSON)


@lru_cache(maxsize=4)
def _document(title: str, keyring: Keyring, script_root: str) -> bytes:
    """A document is slow to write, so it is kept until a reload replaces the `keyring`."""
    endpoints = [each for each in _endpoints() if title in (_TITLE, each.protocol.name)]
    schemas = _schemas(frozenset(shape for each in endpoints for shape in each.shapes()))
    paths: dict[str, Spec] = {}
    key_schemes = dict(_STANDARD_KEY_SCHEMES)
    for endpoint in endpoints:
        methods = paths.setdefault(endpoint.path, {})
        # Where two routes collide, the first one serves the path.
        methods.setdefault(endpoint.method.lower(), _describe(endpoint, schemas))
        key_schemes.update(endpoint.protocol.key_schemes)
    return jsonify(
        openapi="3.1.0",
        info={"title": title, "version": "1", "description": f"The routes of {_TITLE}."},
        servers=[{"url": script_root or "/"}],
        paths=paths,
        components={"schemas": schemas.components, "securitySchemes": key_schemes},
    ).get_data()


def _endpoints() -> Iterator[_Endpoint]:
    for rule in current_app.url_map.iter_rules():
        view = current_app.view_functions[rule.endpoint]
        operation = operation_of(view)
        if operation is None:
            continue
        path = _PATH_VARIABLE.sub(r"{\1}", rule.rule)
        protocol = service().protocol_of(rule)
        for method in declared_methods(rule.methods):
            yield _Endpoint(path, method, view.__name__, access_of(view), operation, protocol)


@cache
def _schemas(shapes: frozenset[Any]) -> _Schemas:
    schemas, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes],
        ref_template="#/components/schemas/{model}",
    )
    return _Schemas({shape: schema for (shape, _), schema in schemas.items()}, definitions["$defs"])


def _describe(endpoint: _Endpoint, schemas: _Schemas) -> Spec:
    operation, protocol = endpoint.operation, endpoint.protocol
    error_schema = schemas.by_shape[protocol.error_shape]
    success = {"description": "Success", "content": _success_content(endpoint, schemas)}
    failure = {"description": "An error", "content": {_JSON: {"schema": error_schema}}}
    described: Spec = {
        "operationId": f"{protocol.name}_{endpoint.view_name}_{endpoint.method}".lower(),
        "summary": operation.summary,
        "tags": ["Admin" if endpoint.level == "admin" else protocol.name],
        "security": _security(endpoint),
        "parameters": _parameters(endpoint, schemas),
        "responses": {str(operation.status): success, "4XX": failure, "5XX": failure},
    }
    if endpoint.method in _METHODS_WITH_BODY and (operation.body or operation.fields):
        described["requestBody"] = _request_body(operation, schemas)
    return described


def _security(endpoint: _Endpoint) -> list[Spec]:
    if not needs_key(endpoint.level, server().config):
        return []
    return [{name: []} for name in (*endpoint.protocol.key_schemes, *_STANDARD_KEY_SCHEMES)]


def _parameters(endpoint: _Endpoint, schemas: _Schemas) -> list[Spec]:
    operation = endpoint.operation
    parameters = list(operation.parameters)
    if operation.fields and endpoint.method not in _METHODS_WITH_BODY:
        fields = schemas.components[operation.fields.__name__]
        for name, schema in fields["properties"].items():
            required = name in fields.get("required", ())
            parameters.append({"name": name, "in": "query", "schema": schema, "required": required})
    if endpoint.level == "translate":
        parameters.append(_TIMEOUT_HEADER)
    return parameters


def _request_body(operation: Operation, schemas: _Schemas) -> Spec:
    media = {"schema": schemas.by_shape[operation.body or operation.fields]}
    if operation.example:
        media["example"] = operation.example
    content = {_JSON: media, _FORM: media} if operation.fields else {_JSON: media}
    if operation.fields and "file" in operation.fields.model_fields:
        content = {"multipart/form-data": media}
    return {"required": not operation.optional_body, "content": content}


def _success_content(endpoint: _Endpoint, schemas: _Schemas) -> Spec:
    operation, protocol = endpoint.operation, endpoint.protocol
    content = {}
    if operation.reply is str:
        content[operation.text_type] = {"schema": schemas.by_shape[str]}
    elif operation.reply is bytes:
        content["*/*"] = {"schema": schemas.by_shape[bytes]}
    elif operation.reply:
        schema = schemas.by_shape[operation.reply]
        if protocol.has_legacy_status and server().config.legacy_status_codes:
            schema = {"anyOf": [schema, schemas.by_shape[protocol.error_shape]]}
        content[_JSON] = {"schema": schema}
    if operation.events:
        content["text/event-stream"] = {"schema": _event_schema(schemas.by_shape[operation.events])}
    return content


def _event_schema(data_schema: Spec) -> Spec:
    json_data = {"type": "string", "contentMediaType": _JSON, "contentSchema": data_schema}
    data = {"anyOf": [{"const": "[DONE]"}, json_data]}
    return {"type": "object", "required": ["data"], "properties": {"data": data}}
