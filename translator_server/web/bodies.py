"""A request's body: receiving it within the limits, and reading it as JSON or as fields.

LibreTranslate's and DeepL's clients send the same fields as JSON, as a form or in the query.
`fields` reads all three alike.
"""

import io
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any

from flask import g, request
from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field
from pydantic_core import from_json

from translator_server.errors import BadRequestError, TooLargeError
from translator_server.registry.items import Text, limit_items
from translator_server.web.context import server
from translator_server.web.forms import read_multipart, read_urlencoded

SMALL_BODY_BYTES = 16 * 1024
# Parsed, a value as short as `[]` takes 70 bytes. 50,000 items of eight keys each stay within this.
MAX_JSON_VALUES = 500_000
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


# Validation stops at the first fault, as it is slow to describe 50,000 of them.
Texts = Annotated[
    list[Text], FailFast(), BeforeValidator(_as_list, json_schema_input_type=list[str] | str)
]
Code = Annotated[Text, Field(min_length=1, max_length=64)]


@dataclass(frozen=True)
class BodyLimit:
    max_bytes: int
    # The key of `limits` that sets it, or None for a route that takes only a small body.
    setting: str | None
    # With this, the body is too large for memory. It goes to disk, and the view reads its stream.
    folder: Path | None = None

    @property
    def discount(self) -> int:
        """Toward the limit on all arriving requests, this many bytes of the body count as one."""
        return 32 if self.folder else 1

    def buffer(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.folder) if self.folder else io.BytesIO()

    def check(self, size: int) -> None:
        if size > self.max_bytes:
            message = f"This route takes a body of {self.max_bytes} bytes at most."
            if self.setting:
                message += f" Send less at a time, or raise limits.{self.setting}."
            raise TooLargeError(message)


SMALL_BODY = BodyLimit(SMALL_BODY_BYTES, None)


def configured_limit(setting: str, folder: Path | None = None) -> BodyLimit:
    return BodyLimit(getattr(server().config.limits, setting), setting, folder)


def body_weight(limit: BodyLimit) -> float:
    """Return the body's weight for admission. It is read only if its size is not declared."""
    size = request.content_length or len(receive_body(limit))
    limit.check(size)
    return size / limit.max_bytes if size > SMALL_BODY_BYTES else 0


def receive_body(limit: BodyLimit) -> bytes:
    # Werkzeug cuts a chunked body at this size in silence. The extra byte shows that it has.
    request.max_content_length = limit.max_bytes + 1
    data = request.get_data()
    if isinstance(request.input_stream, io.BytesIO):
        # This frees the server's copy of the body.
        request.input_stream.close()
    limit.check(len(data))
    if len(data) < (request.content_length or 0):
        raise BadRequestError("The body is shorter than its Content-Length. Send it again.")
    return data


def json_body(*, optional: bool = False) -> Any:
    """Read the body as JSON in any Unicode encoding, whatever its content type says.

    With `optional`, an empty body counts as an empty object.
    """
    data = request.get_data()
    if optional and not data.strip():
        return {}
    try:
        text = data.decode(json.detect_encoding(data))
        _limit_json_values(text)
        return from_json(text, allow_inf_nan=False, cache_strings="keys")
    except UnicodeDecodeError as error:
        cause = f"byte {error.start + 1} is not valid {error.encoding.upper()}. Encode it as UTF-8"
    except ValueError as error:
        cause = str(error)
        if "hex escape" in cause:
            cause = "a string holds half of a surrogate pair. Send whole characters"
    raise BadRequestError(f"The body is not valid JSON: {cause}.")


def _limit_json_values(text: str) -> None:
    """Count, without parsing, the commas and opening brackets that stand outside strings."""
    # An operator who allows larger bodies allows more values too.
    limit = max(MAX_JSON_VALUES, len(text) // 10)
    # With these two escapes gone, each quotation mark opens or closes a string.
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    outside = "".join(unescaped.split('"')[::2])
    if sum(map(outside.count, ",[{")) > limit:
        raise TooLargeError(f"The body has over {limit} JSON values. Send less at a time.")


def fields() -> dict[str, Any]:
    """Return the fields of the query and of the body. Where both have a field, the body's wins.

    A file is an `Upload`. A field that is null, or an option that is blank, counts as absent.
    """
    if "fields" not in g:
        sent = read_urlencoded(request.query_string) | _body_fields()
        g.fields = {
            name: value
            for name, value in sent.items()
            if value is not None and (value != "" or name in _TEXT_FIELDS)
        }
    found: dict[str, Any] = g.fields
    return found


def _body_fields() -> dict[str, Any]:
    data = request.get_data()
    # curl labels JSON as a form, so the content type alone cannot tell them apart.
    is_json = request.is_json or _JSON_START.match(data)
    is_multipart = request.mimetype == "multipart/form-data" and not is_json
    if not is_multipart:
        # A route's own, larger limit is for files.
        max_bytes = max(SMALL_BODY_BYTES, server().config.limits.max_body_bytes)
        BodyLimit(max_bytes, "max_body_bytes").check(len(data))
    if is_json:
        body = json_body(optional=True)
        if not isinstance(body, dict):
            raise BadRequestError("The body should be a JSON object or a form.")
        return body
    if is_multipart and data:
        return read_multipart(data, request.mimetype_params.get("boundary", ""))
    return read_urlencoded(data, request.content_type or "")
