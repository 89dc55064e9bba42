"""The steps that every request passes through, whatever its protocol.

Before the view, the guard starts the request's record, checks its key, admits it and reads its
body. Afterwards it releases the slot and ends the record. It turns every exception into an error
in the shape of the route's protocol.
"""

import logging

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from translator_server.errors import (
    BadRequestError,
    MethodNotAllowedError,
    NotFoundError,
    ServerModelError,
    TooLargeError,
)
from translator_server.telemetry.logs import without_message
from translator_server.web.access import access_of, add_cors_headers, authorize
from translator_server.web.bodies import receive_body
from translator_server.web.context import declared_methods, record, server, service
from translator_server.web.record import RequestRecord
from translator_server.web.wire_protocol import WireProtocol

logger = logging.getLogger(__name__)


def install_guard(app: Flask) -> None:
    app.before_request(_before_request)
    app.after_request(_after_request)
    app.register_error_handler(Exception, _answer_error)


def _before_request() -> None:
    g.record = RequestRecord(request)
    view = current_app.view_functions.get(request.endpoint or "")
    if view is None or request.method == "OPTIONS":
        return
    level = access_of(view)
    config = server().config
    find_key = _protocol().find_key
    # A protocol with its own way of passing a key may have it in the body.
    key_needs_body = find_key is not None

    if not key_needs_body:
        authorize(level, config, find_key)
    # Admit the request before reading its body, so that a refusal is quick and takes no memory.
    if level in ("translate", "admin"):
        g.slot = service().admission.admit(level, config.limits)
    receive_body(g.get("slot"), config.limits)
    if key_needs_body:
        authorize(level, config, find_key)


def _after_request(response: Response) -> Response:
    # A stream ends after Flask's context has gone, so `end` must not look anything up in that.
    request_record = record()
    slot = g.get("slot")
    admission = service().admission

    def end() -> None:
        if slot:
            admission.release(slot)
        request_record.end(response.status_code)

    response.headers["X-Request-Id"] = request_record.request_id
    response.headers["X-Content-Type-Options"] = "nosniff"
    add_cors_headers(response, server().config)
    if response.mimetype == "text/event-stream":
        response.call_on_close(end)
    else:
        end()
    return response


def _protocol() -> WireProtocol:
    """Return the route's protocol.

    A wrong path or method matches no route. Its first segment then chooses the protocol, so that
    `/v2/nowhere` gets an error that a DeepL client can read.
    """
    if request.url_rule:
        return service().protocol_of(request.url_rule)
    for rule in current_app.url_map.iter_rules():
        if _first_segment(rule.rule) == _first_segment(request.path):
            return service().protocol_of(rule)
    return service().protocols["opennmt"]


def _first_segment(path: str) -> str:
    return path.removeprefix("/").partition("/")[0]


def as_public_error(caught: Exception, request_id: str) -> ServerModelError:
    """Turn any exception into an error that may be shown to the caller."""
    if isinstance(caught, ServerModelError):
        return caught
    if isinstance(caught, NotFound):
        root = service().url_root
        return NotFoundError(f"There is no such route. GET {root}/openapi.json lists them.")
    if isinstance(caught, MethodNotAllowed):
        methods = declared_methods(caught.valid_methods)
        return MethodNotAllowedError(f"This route takes {' or '.join(methods)}.")
    if isinstance(caught, HTTPException):
        kind = TooLargeError if caught.code == 413 else BadRequestError
        return kind(caught.description)
    logger.error("Request %s failed: %s", request_id, without_message(caught))
    return ServerModelError(f"The server has a fault. Its log has it under the id {request_id}.")


def _answer_error(caught: Exception) -> Response:
    error = as_public_error(caught, record().request_id)
    record().error_code = error.code
    response = _protocol().render_error(error)
    if isinstance(caught, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(sorted(caught.valid_methods or ()))
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if response.status_code == 429:
        response.headers["Retry-After"] = "1"
    return response
