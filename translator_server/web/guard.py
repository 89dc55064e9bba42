"""The steps that every request passes through, whatever its protocol.

Before the view, the guard starts the request's record, checks its site and its key, admits it,
counts it toward its rate and takes its body. Afterwards it settles the quota, releases the slot and
ends the record. It turns every exception into an error in the shape of the route's protocol.
"""

import logging
from typing import Any

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from translator_server.config.keys import Caller
from translator_server.errors import (
    BadRequestError,
    ForbiddenError,
    MethodNotAllowedError,
    NotFoundError,
    ServerModelError,
    TooLargeError,
    UnauthorizedError,
)
from translator_server.store.usage import Reservation
from translator_server.telemetry.logs import without_message
from translator_server.web.access import (
    add_cors_headers,
    authorize,
    check_site,
    keys_in_headers,
)
from translator_server.web.admission import Slot
from translator_server.web.bodies import SMALL_BODY, BodyLimit, body_weight, fields, receive_body
from translator_server.web.context import DELIVERY, Delivery, record, service
from translator_server.web.record import RequestRecord
from translator_server.web.wire_protocol import Endpoint, WireProtocol, endpoint_of

logger = logging.getLogger(__name__)


def install_guard(app: Flask) -> None:
    app.before_request(_before_request)
    app.after_request(_after_request)
    app.register_error_handler(Exception, _answer_error)


def screen(app: Flask, head: dict[str, Any]) -> tuple[BodyLimit, bool]:
    """Check a request before its body is read, and raise if its head rules it out.

    Return the body's limit, and whether the head alone authorizes the caller.
    """
    with app.request_context(dict(head)):
        _check_site()
        if request.routing_exception:
            raise as_public_error(request.routing_exception, request_id="")
        endpoint = _endpoint()
        if endpoint is None:
            return SMALL_BODY, False
        is_authorized = _authorize_head(endpoint) is not None
        return endpoint.limit(), is_authorized


def _before_request() -> None:
    g.record = RequestRecord(request)
    _check_site()
    delivery: Delivery | None = request.environ.get(DELIVERY)
    if delivery and delivery.refusal and not request.routing_exception:
        raise delivery.refusal
    if endpoint := _endpoint():
        limit = endpoint.limit()
        g.caller = _authorize_head(endpoint) or _authorize_body(endpoint, limit)
        if not limit.folder:
            _admit(endpoint, g.caller, limit)
            receive_body(limit)


def _check_site() -> None:
    """A wrong path or method has no view, and is checked as an open route."""
    level = endpoint_of(request.url_rule).access if request.url_rule else "open"
    has_key_header = bool(keys_in_headers(_protocol().authorization_scheme))
    check_site(level, service().server.config, has_key_header)


def _endpoint() -> Endpoint | None:
    """Return None where Flask answers by itself: for OPTIONS, and for a wrong path or method."""
    rule = request.url_rule
    return endpoint_of(rule) if rule and request.method != "OPTIONS" else None


def _authorize_head(endpoint: Endpoint) -> Caller | None:
    """Return None if the head has no valid key, but the protocol allows one in the body."""
    keyring = service().keyring
    try:
        return authorize(endpoint.access, keyring, _keys_in_head() if keyring.by_name else ())
    except (UnauthorizedError, ForbiddenError):
        if endpoint.protocol.key_field is None:
            raise
        return None


def _keys_in_head() -> list[str]:
    protocol = _protocol()
    keys = keys_in_headers(protocol.authorization_scheme)
    if protocol.key_field and (in_query := request.args.get(protocol.key_field, "").strip()):
        keys.append(in_query)
    if protocol.key_header and (in_header := request.headers.get(protocol.key_header)):
        keys.append(in_header)
    return keys


def _authorize_body(endpoint: Endpoint, limit: BodyLimit) -> Caller:
    admission, keyring = service().admission, service().keyring
    slot = admission.admit(Slot("unauthorized", keyring.config.limits, body_weight(limit)))
    try:
        receive_body(limit)
        in_body = fields().get(endpoint.protocol.key_field or "")
    finally:
        admission.release(slot)
    key = str(in_body).strip() if isinstance(in_body, str | int) else None
    return authorize(endpoint.access, keyring, [key] if key else _keys_in_head())


def _admit(endpoint: Endpoint, caller: Caller, limit: BodyLimit) -> None:
    level, keyring = endpoint.access, service().keyring
    if caller.is_named:
        record().caller_name = caller.name
    weight = body_weight(limit)
    if level == "translate" or level == "admin":
        key = caller.name if keyring.has_teams else None
        g.slot = service().admission.admit(Slot(level, keyring.config.limits, weight, key))
    is_free = endpoint.small_ones_are_free and not weight
    if level == "translate" and caller.requests_per_minute and not is_free:
        who = caller.name or ("address", request.remote_addr)
        service().rates.count(who, caller.requests_per_minute)


def _after_request(response: Response) -> Response:
    # A stream ends after Flask's context has gone, so `end` must not look anything up in that.
    request_record = record()
    slot = g.get("slot")
    reservation: Reservation | None = g.get("reservation")
    shared = service()

    def end() -> None:
        if reservation and request_record.error_code:
            reservation.refund()
        elif reservation:
            reservation.spend()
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
    `/v2/nowhere` gets an error that a DeepL client can read. Failing that, it is the first one.
    """
    if request.url_rule:
        return endpoint_of(request.url_rule).protocol
    rules = list(current_app.url_map.iter_rules())
    similar = (rule for rule in rules if _first_segment(rule.rule) == _first_segment(request.path))
    return endpoint_of(next(similar, rules[0])).protocol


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
        # Flask adds these two to a route by itself.
        methods = sorted(set(caught.valid_methods or ()) - {"HEAD", "OPTIONS"})
        return MethodNotAllowedError(f"This route takes {' or '.join(methods)}.")
    if isinstance(caught, HTTPException):
        kind = TooLargeError if caught.code == 413 else BadRequestError
        return kind(caught.description)
    logger.error("Request %s failed: %s", request_id, without_message(caught))
    return ServerModelError(f"The server has a fault. Its log has it under the id {request_id}.")


def _answer_error(caught: Exception) -> Response:
    error = as_public_error(caught, record().request_id)
    record().error_code = error.code
    response = current_app.make_response(_protocol().render_error(error))
    if isinstance(caught, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(sorted(caught.valid_methods or ()))
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(error.retry_after)
    return response
