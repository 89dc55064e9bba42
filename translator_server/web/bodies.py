"""A request's body: receiving it within the limits, and reading it as JSON or as fields.

LibreTranslate's and DeepL's clients send the same fields as JSON, as a form or in the query.
`fields` reads all three alike.
"""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn
from urllib.parse import parse_qsl

from flask import g, request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from werkzeug.wsgi import get_content_length, get_input_stream

from translator_server.config.schema import Limits
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.registry.items import Text, limit_items
from translator_server.web.access import View, access_of
from translator_server.web.admission import SMALL_BODY_BYTES, Slot
from translator_server.web.context import DELIVERY, service

_CHUNK_BYTES = 65536
# Hooks copy an item and Ray pickles it. Both recurse, so deeper JSON could overflow the stack.
_MAX_JSON_DEPTH = 200
# What may stand before JSON's first bracket: byte order marks, the zeros of UTF-16 and UTF-32,
# and whitespace.
_JSON_PADDING = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
# The fields that hold the text to translate, for which an empty string is a real value.
_TEXT_FIELDS = ("q", "text")
# A form may have this many fields beside its texts.
_MAX_OPTION_FIELDS = 100


class Body(BaseModel):
    """The base of a protocol's request bodies."""

    # The validator is built on first use, so start-up does not pay for protocols that go unused.
    model_config = ConfigDict(defer_build=True)


def _as_list(value: object) -> object:
    if not isinstance(value, str | list):
        raise ValueError("should be a string or a list of strings")
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[Text], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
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
    try:
        value = json.loads(data, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise _not_json(f"{cause} at line {error.lineno} column {error.colno}") from None
    except UnicodeDecodeError as error:
        cause = f"byte {error.start + 1} is not valid {error.encoding.upper()}"
        raise _not_json(f"{cause}. Encode it as UTF-8") from None
    except ValueError:
        # Python refuses to convert an integer of more than 4,300 digits.
        raise _not_json("a number has too many digits") from None
    except RecursionError:
        raise _too_deep() from None
    _refuse_surrogates_and_deep_nesting(value)
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise _not_json(f"JSON has no {name}")


def _refuse_surrogates_and_deep_nesting(value: object) -> None:
    """The `json` module accepts both, but later stages could not encode or copy them."""
    level = [value]
    for _ in range(_MAX_JSON_DEPTH + 1):
        below: list[object] = []
        for member in level:
            if isinstance(member, str):
                try:
                    member.encode()
                except UnicodeEncodeError:
                    raise _not_json(
                        "a string holds half of a surrogate pair. Send whole characters"
                    ) from None
            elif isinstance(member, list):
                below += member
            elif isinstance(member, dict):
                below += member.keys()
                below += member.values()
        if not below:
            return
        level = below
    raise _too_deep()


def _not_json(cause: str) -> BadRequestError:
    return BadRequestError(f"The body is not valid JSON: {cause}.")


def _too_deep() -> BadRequestError:
    return _not_json(f"it is nested more than {_MAX_JSON_DEPTH} deep")


def fields() -> dict[str, Any]:
    """Return the fields of the query and of the body. Where both have a field, the body's wins.

    A field that is null, or an option that is blank, counts as absent.
    """
    if "fields" not in g:
        sent = _form_fields(request.query_string, "utf-8") | _body_fields()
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
    return None if key is None else str(key).strip()


def _body_fields() -> dict[str, Any]:
    data = request.get_data()
    # curl labels JSON as a form, so the content type alone cannot tell them apart.
    if request.is_json or data.lstrip(_JSON_PADDING).startswith((b"{", b"[")):
        body = json_body(optional=True)
        if not isinstance(body, dict):
            raise BadRequestError("The body should be a JSON object or a form.")
        return body
    if request.mimetype == "multipart/form-data":
        return _multipart_fields(data)
    charset = request.mimetype_params.get("charset", "").lower()
    return _form_fields(data, "latin-1" if charset == "iso-8859-1" else "utf-8")


def _multipart_fields(data: bytes) -> dict[str, Any]:
    # Werkzeug would silently put U+FFFD in place of the bytes that it cannot read.
    try:
        data.decode()
    except UnicodeDecodeError:
        raise _not_utf8() from None
    return _group_by_name(list(request.form.items(multi=True)))


def _form_fields(data: bytes, encoding: str) -> dict[str, Any]:
    # Counting is cheap, so a form with too many texts is refused before it is parsed.
    limit_items(data.count(b"&") - _MAX_OPTION_FIELDS)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
        pairs = parse_qsl(text, keep_blank_values=True, encoding=encoding, errors="strict")
    except UnicodeDecodeError:
        raise _not_utf8() from None
    return _group_by_name(pairs)


def _not_utf8() -> BadRequestError:
    return BadRequestError("The form or the query is not valid UTF-8. Encode it as UTF-8.")


def _group_by_name(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A field that is repeated, or that is named like `q[]`, becomes a list."""
    values_by_name: dict[str, list[str]] = {}
    for name, value in pairs:
        values_by_name.setdefault(name, []).append(value)
    grouped: dict[str, Any] = {}
    for name, values in values_by_name.items():
        is_list = len(values) > 1 or name.endswith("[]")
        grouped[name.removesuffix("[]")] = values if is_list else values[0]
    return grouped
