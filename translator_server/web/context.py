"""What a view needs of the request that it answers."""

import math
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, Response, current_app, g, request
from pydantic_core import from_json

from translator_server.errors import BadRequestError, ClientGoneError, ServerModelError
from translator_server.messages import Call, Item, Result
from translator_server.registry.items import limit_items
from translator_server.registry.server import TranslationServer
from translator_server.text.encoding import decode_text
from translator_server.web.access import header_key
from translator_server.web.admission import Admission
from translator_server.web.record import Record


@dataclass(frozen=True)
class Protocol:
    """A family of routes, with its own way of passing a key and its own shape of error."""

    blueprint: Blueprint
    render_error: Callable[[ServerModelError], Response]
    # May read the body, which is then read before the key is checked.
    find_key: Callable[[], str | None] = header_key
    under_url_root: bool = False


@dataclass(frozen=True)
class Service:
    server: TranslationServer
    admission: Admission
    url_root: str
    # By blueprint name.
    protocols: dict[str, Protocol]


def service() -> Service:
    found: Service = current_app.extensions["translator_server"]
    return found


def server() -> TranslationServer:
    return service().server


def record() -> Record:
    found: Record = g.record
    return found


def json_body(default: object = ...) -> Any:
    """JSON in any Unicode encoding, whatever the content type says. `default` is for no body."""
    data = request.get_data()
    if default is not ... and not data.strip():
        return default
    try:
        return from_json(decode_text(data), allow_inf_nan=False)
    except ValueError as error:
        raise BadRequestError(f"The body is not valid JSON: {str(error).rstrip('.')}.") from None


def current_call(streaming: bool = False) -> Call:
    """It holds no Flask state, so it stays usable while a reply streams."""
    admission, connection = service().admission, request.environ.get("gunicorn.socket")

    def check() -> None:
        admission.check_grace()
        if connection is not None and _has_closed(connection):
            raise ClientGoneError("The client closed the connection.")

    return Call(
        request_id=record().request_id,
        deadline=_deadline(),
        stall_timeout=server().config.limits.request_timeout,
        streaming=streaming,
        trace=record().trace,
        check=check,
        on_model=record().served_by,
    )


def translate(items: Sequence[Item]) -> list[Result]:
    limit_items(len(items))
    return server().translate(items, current_call())


def _deadline() -> float | None:
    header = request.headers.get("X-Request-Timeout")
    if header is None:
        return None
    try:
        seconds = float(header)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise BadRequestError("X-Request-Timeout should be a number of seconds above 0.")
    return record().started + seconds


def _has_closed(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except (BlockingIOError, ValueError):
        # A TLS socket cannot be peeked at, and raises ValueError.
        return False
    except OSError:
        return True
