"""What a view can reach while it answers a request: the server, and the request's own state."""

import math
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from flask import Flask, current_app, g, request

from translator_server.config.keys import Caller, Keyring
from translator_server.errors import BadRequestError, ClientGoneError, ServerModelError
from translator_server.languages.codes import normalise
from translator_server.languages.detection import detect
from translator_server.messages import Call, Item, Result
from translator_server.registry.items import Finder
from translator_server.registry.server import TranslationServer
from translator_server.store.usage import Reservation
from translator_server.web.admission import Admission
from translator_server.web.rates import Rates
from translator_server.web.record import RequestRecord

# The key of a `Delivery` in the WSGI environ.
DELIVERY = "translator_server.delivery"


@dataclass(frozen=True)
class Delivery:
    """What `process/bridge.py` tells the app about a request that it has received."""

    # If the request did not arrive whole, this is the error to answer it with.
    refusal: ServerModelError | None
    has_left: Callable[[], bool]


@dataclass
class Service:
    """What all requests to one app share. The app keeps it in `extensions`."""

    server: TranslationServer
    url_root: str
    admission: Admission = field(default_factory=Admission)
    rates: Rates = field(default_factory=Rates)
    # This is new at each start and reload, after which the page must not reuse a translation.
    edition: UUID = field(default_factory=uuid4)
    _keyring: Keyring | None = None

    @property
    def keyring(self) -> Keyring:
        """The keys of the current config, which a reload may have replaced."""
        config, keyring = self.server.config, self._keyring
        if keyring is None or keyring.config is not config:
            keyring = self._keyring = Keyring(config)
        return keyring

    def caller_named(self, name: str) -> Caller | None:
        """Return an earlier request's caller, or None if the server would no longer let it in."""
        keyring = self.keyring
        if name or keyring.config.api_keys:
            return keyring.by_name.get(name)
        return keyring.anonymous


def service(app: Flask = current_app) -> Service:
    found: Service = app.extensions["translator_server"]
    return found


def server() -> TranslationServer:
    return service().server


def record() -> RequestRecord:
    found: RequestRecord = g.record
    return found


def caller() -> Caller:
    """Until the guard has found a key, the caller is anonymous."""
    found: Caller = g.get("caller") or Caller()
    return found


def finder() -> Finder:
    return server().finder(caller())


def reserve(characters: int) -> Reservation:
    """Take characters from the caller's quota. The guard gives them back if the request fails."""
    reservation = g.reservation = server().store.usage.reserve(caller(), characters)
    return reservation


def translate(items: Sequence[Item]) -> list[Result]:
    call = current_call()
    reserve(sum(len(item.src) for item in items))
    return server().translate(items, call)


def source_language(item: Item, result: Result) -> tuple[str, float]:
    """Return the language that an item was read as, and the confidence in that, from 0 to 1."""
    if result.source:
        return normalise(result.source), 1.0 if result.confidence is None else result.confidence
    # Routing names no source for a model with no known languages, but the reply needs one.
    if item.source and item.source.lower() != "auto":
        return normalise(item.source), 1.0
    return detect(item.src, ())[0]


def current_call(streaming: bool = False) -> Call:
    """Describe the request to the registry.

    The `Call` refers to none of Flask's context, so it stays usable while a reply streams.
    """
    shared = service()
    request_record = record()
    slot = g.get("slot")
    environ = request.environ
    delivery: Delivery | None = environ.get(DELIVERY)
    # gunicorn's own workers pass the socket, where `create_app` runs under one of them.
    connection = environ.get("gunicorn.socket")

    def check() -> None:
        shared.admission.check_grace()
        if (delivery and delivery.has_left()) or (connection and _has_closed(connection)):
            raise ClientGoneError("The client closed the connection.")

    def on_model(label: str) -> None:
        request_record.model = label
        # A server's only model need not leave room for others.
        if slot and len(shared.server.models) > 1:
            shared.admission.move_to_model(slot, label)

    return Call(
        request_id=request_record.request_id,
        deadline=_deadline(environ.get("HTTP_X_REQUEST_TIMEOUT")),
        stall_timeout=shared.server.config.limits.request_timeout,
        streaming=streaming,
        trace=request_record.trace,
        check=check,
        on_model=on_model,
        caller=caller().name,
    )


def _deadline(header: str | None) -> float | None:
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
        return connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b""
    except (BlockingIOError, ValueError):
        # There is nothing to read, or it is a TLS socket, which does not allow peeking.
        return False
    except OSError:
        return True
