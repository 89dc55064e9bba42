"""A request's body: receiving it within the limits, and reading it as JSON or as fields.

LibreTranslate's and DeepL's clients send the same fields as JSON, as a form or in the query.
`fields` reads all three alike.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from flask import g, request
from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field
from werkzeug.wsgi import get_content_length, get_input_stream

from translator_server.config.schema import Limits
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.registry.items import Text, limit_items
from translator_server.web.access import View, access_of
from translator_server.web.admission import SMALL_BODY_BYTES, Slot
from translator_server.web.context import DELIVERY, check_request, service
from translator_server.web.forms import read_multipart, read_urlencoded
from translator_server.web.json_reader import read_json

_CHUNK_BYTES = 65536
# Matches JSON's first bracket and what may stand before it, as in b"\xff\xfe \0{": byte order
# marks, the zeros of UTF-16 and UTF-32, and whitespace.
_JSON_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0 \t\r\n]*[\[{]")
# The fields that hold the text to translate, for which an empty string is a real value.
_TEXT_FIELDS = ("q", "text")


class Body(BaseModel):
    """The base of a protocol's request bodies."""

    # The validator is built on first use, so start-up does not pay for protocols that go unused.
    model_config = ConfigDict(defer_build=True)


def _as_list(value: object) -> object:
    if not isinstance(value, str | list):
        raise ValueError("should be a string or a list of strings")
    if isinstance(value, str):
        return [value]
    limit_items(len(value))
    return value


# To describe each of 50,000 faults would hold the GIL for long, so a list stops at its first.
Texts = Annotated[
    list[Text], FailFast(), BeforeValidator(_as_list, json_schema_input_type=list[str] | str)
]
Code = Annotated[Text, Field(min_length=1, max_length=64)]


@dataclass(frozen=True)
class BodyLimit:
    max_bytes: int
    # The key of `limits` that sets it, or None for a route that takes only a small body.
    setting: str | None

    def check(self, size: int) -> None:
        if size > self.max_bytes:
            message = f"This route takes a body of {self.max_bytes} bytes at most."
            if self.setting:
                message += f" Send less at a time, or raise limits.{self.setting}."
            raise TooLargeError(message)


SMALL_BODY = BodyLimit(SMALL_BODY_BYTES, None)


def body_limit(setting: str) -> Callable[[View], View]:
    """Declare which key of `limits` bounds a view's body, in place of `max_body_bytes`."""

    def decorate(view: View) -> View:
        vars(view)["body_limit"] = setting
        return view

    return decorate


def body_limit_of(view: Callable[..., object], limits: Limits) -> BodyLimit:
    """A request that takes no slot is not counted, so it may send only a small body."""
    if access_of(view) not in ("translate", "admin"):
        return SMALL_BODY
    setting = getattr(view, "body_limit", "max_body_bytes")
    return BodyLimit(getattr(limits, setting), setting)


def receive_body(slot: Slot | None, limit: BodyLimit) -> int:
    """Read the whole body into memory, and return its size. Stop as soon as it passes a limit."""
    environ = request.environ
    declared = get_content_length(environ) or 0
    limit.check(declared)
    if DELIVERY in environ:
        count_body(slot, declared, limit)
        return declared

    stream = get_input_stream(environ)
    body = io.BytesIO()
    while True:
        try:
            chunk = stream.read(_CHUNK_BYTES)
        except Exception:
            # Each WSGI server raises exceptions of its own here.
            raise BadRequestError(
                "The body stalled or its chunks are broken. Send it again."
            ) from None
        if not chunk:
            break
        # Bytes count as they arrive, so that to announce a large body takes nothing from others.
        limit.check(body.tell() + len(chunk))
        count_body(slot, body.tell() + len(chunk), limit)
        body.write(chunk)
    size = body.tell()
    if size < declared:
        raise BadRequestError("The body is shorter than its Content-Length. Send it again.")
    body.seek(0)
    request.stream = body
    return size


def count_body(slot: Slot | None, size: int, limit: BodyLimit) -> None:
    if slot and size > SMALL_BODY_BYTES:
        service().admission.reserve(slot, size, limit.max_bytes)


def json_body(*, optional: bool = False) -> Any:
    """Read the body as JSON in any Unicode encoding, whatever its content type says.

    With `optional`, an empty body counts as an empty object.
    """
    data = request.get_data()
    if optional and not data.strip():
        return {}
    return read_json(data)


def fields() -> dict[str, Any]:
    """Return the fields of the query and of the body. Where both have a field, the body's wins.

    A file is an `Upload`. A field that is null, or an option that is blank, counts as absent.
    """
    if "fields" not in g:
        sent = read_urlencoded(request.query_string, "utf-8", check_request) | _body_fields()
        g.fields = {
            name: value
            for name, value in sent.items()
            if value is not None and (value != "" or name in _TEXT_FIELDS)
        }
    found: dict[str, Any] = g.fields
    return found


def key_field(name: str) -> str | None:
    """Return the API key that the client sent as a field."""
    key = fields().get(name)
    return str(key).strip() if isinstance(key, str | int) else None


def _body_fields() -> dict[str, Any]:
    data = request.get_data()
    # curl labels JSON as a form, so the content type alone cannot tell them apart.
    is_json = request.is_json or _JSON_START.match(data)
    is_multipart = request.mimetype == "multipart/form-data" and not is_json
    if not is_multipart:
        # A route's own, larger limit is for files.
        max_bytes = max(SMALL_BODY_BYTES, service().server.config.limits.max_body_bytes)
        BodyLimit(max_bytes, "max_body_bytes").check(len(data))
    if is_json:
        body = json_body(optional=True)
        if not isinstance(body, dict):
            raise BadRequestError("The body should be a JSON object or a form.")
        return body
    if is_multipart:
        return read_multipart(data, request.mimetype_params.get("boundary", ""), check_request)
    charset = request.mimetype_params.get("charset", "").lower()
    return read_urlencoded(data, "latin-1" if charset == "iso-8859-1" else "utf-8", check_request)
