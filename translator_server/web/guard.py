"""The steps that every request passes through, whatever its protocol.

Before the view, the guard starts the request's record, checks its key, admits it and takes its
body. Afterwards it releases the slot and ends the record. It turns every exception into an error
in the shape of the route's protocol.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from translator_server.config.schema import Config
from translator_server.errors import (
    BadRequestError,
    ForbiddenError,
    MethodNotAllowedError,
    NotFoundError,
    ServerModelError,
    TooLargeError,
    UnauthorizedError,
)
from translator_server.telemetry.logs import without_message
from translator_server.web.access import (
    accepted_keys,
    access_of,
    add_cors_headers,
    authorize,
    keys_in_headers,
)
from translator_server.web.admission import Slot
from translator_server.web.bodies import (
    SMALL_BODY,
    BodyLimit,
    body_limit_of,
    count_body,
    key_field,
    receive_body,
)
from translator_server.web.context import (
    DELIVERY,
    Delivery,
    declared_methods,
    record,
    server,
    service,
)
from translator_server.web.record import RequestRecord
from translator_server.web.wire_protocol import WireProtocol

logger = logging.getLogger(__name__)

AnyView = Callable[..., object]


def install_guard(app: Flask) -> None:
    app.before_request(_before_request)
    app.after_request(_after_request)
    app.register_error_handler(Exception, _answer_error)


@dataclass(frozen=True)
class Screening:
    """What the head of a request allows."""

    limit: BodyLimit
    # If not, the caller may still have its key in the body.
    is_authorized: bool


def screen(app: Flask, head: dict[str, Any]) -> Screening:
    """Judge a request whose body has not arrived yet. Raise if its head alone rules it out."""
    with app.request_context(dict(head)):
        view = _view()
        if view is None:
            if request.routing_exception:
                raise as_public_error(request.routing_exception, request_id="")
            return Screening(SMALL_BODY, is_authorized=False)
        config = server().config
        return Screening(body_limit_of(view, config.limits), _authorize_head(view, config))


def _before_request() -> None:
    g.record = RequestRecord(request)
    if request.routing_exception:
        return
    delivery: Delivery | None = request.environ.get(DELIVERY)
    if delivery and delivery.refusal:
        raise delivery.refusal
    view = _view()
    if view is None:
        return
    config = server().config
    limit = body_limit_of(view, config.limits)
    if _authorize_head(view, config):
        receive_body(_admit(view, config), limit)
    else:
        size = _authorize_body(view, config, limit)
        count_body(_admit(view, config), size, limit)


def _view() -> AnyView | None:
    """Return None where Flask answers by itself: for OPTIONS, and for a wrong path or method."""
    rule = request.url_rule
    if rule is None or request.method == "OPTIONS":
        return None
    return current_app.view_functions[rule.endpoint]


def _authorize_head(view: AnyView, config: Config) -> bool:
    """Tell whether the head authorizes the caller. Raise if it does not, and no body could."""
    level = access_of(view)
    if not accepted_keys(level, config):
        authorize(level, config, offered=())
        return True
    try:
        authorize(level, config, _keys_in_head())
    except (UnauthorizedError, ForbiddenError):
        if _protocol().key_field is None:
            raise
        return False
    return True


def _keys_in_head() -> list[str]:
    protocol = _protocol()
    keys = keys_in_headers(protocol.authorization_scheme)
    if protocol.key_field and (in_query := request.args.get(protocol.key_field, "").strip()):
        keys.append(in_query)
    return keys


def _authorize_body(view: AnyView, config: Config, limit: BodyLimit) -> int:
    """Read the body within the share of the unauthorized, and check its key. Return its size."""
    admission = service().admission
    slot = admission.admit("unauthorized", config.limits)
    try:
        size = receive_body(slot, limit)
        in_body = key_field(_protocol().key_field or "")
    finally:
        admission.release(slot)
    authorize(access_of(view), config, [in_body] if in_body else _keys_in_head())
    return size


def _admit(view: AnyView, config: Config) -> Slot | None:
    level = access_of(view)
    if level != "translate" and level != "admin":
        return None
    slot = g.slot = service().admission.admit(level, config.limits)
    return slot


def _after_request(response: Response) -> Response:
    # A stream ends after Flask's context has gone, so `end` must not look anything up in that.
    request_record = record()
    slot = g.get("slot")
    shared = service()

    def end() -> None:
        if slot:
            shared.admission.release(slot)
        request_record.end(response.status_code)

    response.headers.add("X-Request-Id", request_record.request_id)
    response.headers.add("X-Content-Type-Options", "nosniff")
    add_cors_headers(response, shared.server.config)
    if response.is_streamed and response.mimetype == "text/event-stream":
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
