"""What every request passes through: its record, its key, its seat, its body and its errors."""

import io
import logging

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.wsgi import get_content_length, get_input_stream

from translator_server.config.schema import Limits
from translator_server.errors import (
    BadRequestError,
    MethodNotAllowedError,
    NotFoundError,
    ServerModelError,
    TooLargeError,
)
from translator_server.telemetry.logs import without_message
from translator_server.web.access import Access, allow_origin, authorize, header_key
from translator_server.web.admission import SMALL_BODY_BYTES, Seat
from translator_server.web.context import Protocol, record, server, service
from translator_server.web.record import Record

logger = logging.getLogger(__name__)


def guard(app: Flask) -> None:
    app.before_request(_enter)
    app.after_request(_leave)
    app.register_error_handler(Exception, _answer_error)


def _enter() -> None:
    g.record = Record(request)
    view = current_app.view_functions.get(request.endpoint or "")
    if view is None or request.method == "OPTIONS":
        return
    level: Access = getattr(view, "access", "admin")
    config, find_key = server().config, _protocol().find_key
    if find_key is header_key:
        authorize(level, config, find_key)
    # The seat comes before the body, so that a refusal is quick and holds no memory.
    if level in ("translate", "admin"):
        g.seat = service().admission.admit(level == "admin", config.limits)
    _read_body(g.get("seat"), config.limits)
    if find_key is not header_key:
        authorize(level, config, find_key)


def _read_body(seat: Seat | None, limits: Limits) -> None:
    limit = limits.max_body_bytes if seat else SMALL_BODY_BYTES

    def allow(size: int) -> None:
        if size > limit:
            remedy = "Send less at a time, or raise limits.max_body_bytes." if seat else ""
            raise TooLargeError(
                f"This route takes a body of {limit} bytes at most. {remedy}".strip()
            )
        if seat:
            service().admission.hold(seat, size, limits)

    declared = get_content_length(request.environ) or 0
    allow(declared)
    stream, body = get_input_stream(request.environ), io.BytesIO()
    while True:
        try:
            chunk = stream.read(65536)
        except Exception:
            raise BadRequestError(
                "The body stalled or its chunks are broken. Send it again."
            ) from None
        if not chunk:
            break
        allow(body.tell() + len(chunk))
        body.write(chunk)
    if body.tell() < declared:
        raise BadRequestError("The body is shorter than its Content-Length. Send it again.")
    body.seek(0)
    request.stream = body


def _leave(response: Response) -> Response:
    noted, seat, admission = record(), g.get("seat"), service().admission
    response.headers["X-Request-Id"] = noted.request_id
    response.headers["X-Content-Type-Options"] = "nosniff"
    allow_origin(response, server().config)

    def end() -> None:
        if seat:
            admission.leave(seat)
        noted.end(response.status_code)

    if response.mimetype == "text/event-stream":
        response.call_on_close(end)
    else:
        end()
    return response


def _protocol() -> Protocol:
    """That of the route; for a wrong method or path, that of the routes that it resembles."""
    protocols = service().protocols
    if request.blueprint:
        return protocols[request.blueprint]
    first_step = request.path.split("/")[1:2]
    for rule in current_app.url_map.iter_rules():
        if rule.rule.split("/")[1:2] == first_step:
            return protocols[rule.endpoint.partition(".")[0]]
    return protocols["opennmt"]


def as_error(caught: Exception, request_id: str) -> ServerModelError:
    """Whatever was raised, as an error that may be shown to the caller."""
    if isinstance(caught, ServerModelError):
        return caught
    if isinstance(caught, NotFound):
        root = service().url_root
        return NotFoundError(f"There is no such route. GET {root}/openapi.json lists them.")
    if isinstance(caught, MethodNotAllowed):
        methods = sorted(set(caught.valid_methods or ()) - {"HEAD", "OPTIONS"})
        return MethodNotAllowedError(f"This route takes {' or '.join(methods)}.")
    if isinstance(caught, HTTPException):
        return (TooLargeError if caught.code == 413 else BadRequestError)(caught.description)
    logger.error("Request %s failed: %s", request_id, without_message(caught))
    return ServerModelError(f"The server has a fault. Its log has it under the id {request_id}.")


def _answer_error(caught: Exception) -> Response:
    error = as_error(caught, record().request_id)
    record().error_code = error.code
    response = _protocol().render_error(error)
    if isinstance(caught, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(sorted(caught.valid_methods or ()))
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if response.status_code == 429:
        response.headers["Retry-After"] = "1"
    return response
