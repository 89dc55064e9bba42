"""Reads a query or a form into fields.

Flask's `request.form` would change bytes that are not UTF-8 in silence, and take up to 200 bytes of
memory for each byte of a costly form. So this module gives the libraries' decoders small pieces.
"""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio.multipart import Data, Epilogue, Field, File, MultipartDecoder, NeedData

from translator_server.errors import BadRequestError
from translator_server.registry.items import limit_items

# A form may have this many fields beside its texts.
_MAX_OPTION_FIELDS = 100
_PIECE_BYTES = 16 * 1024
# Matches a piece that ends before a `%`, and so never inside an escape such as `%41`.
_QUOTED_PIECE = re.compile(rb".{1,%d}[^%%]*" % _PIECE_BYTES, re.DOTALL)


@dataclass(frozen=True)
class Upload:
    """The value of a field that is a file."""

    filename: str
    data: bytes = field(repr=False)


def read_urlencoded(data: bytes, content_type: str = "") -> dict[str, Any]:
    def unquoted(quoted: bytes) -> str:
        pieces = _QUOTED_PIECE.findall(quoted.replace(b"+", b" "))
        return _decoded(b"".join(map(unquote_to_bytes, pieces)), content_type)

    limit_items(data.count(b"&") - _MAX_OPTION_FIELDS)
    pairs = (pair.partition(b"=") for pair in data.removeprefix(b"\xef\xbb\xbf").split(b"&"))
    return _group_by_name((unquoted(name), unquoted(value)) for name, _, value in pairs if name)


def read_multipart(data: bytes, boundary: str) -> dict[str, Any]:
    limit_items(data.count(b"--" + boundary.encode()) - _MAX_OPTION_FIELDS)
    try:
        return _group_by_name(_parts(io.BytesIO(data), boundary))
    except (ValueError, RequestEntityTooLarge):
        raise BadRequestError(
            "The multipart form is broken or cut short. Check its boundary and its parts' headers, "
            "which have to be UTF-8."
        ) from None


def _parts(body: io.BytesIO, boundary: str) -> Iterator[tuple[str, str | Upload]]:
    decoder = MultipartDecoder(boundary.encode(), max_form_memory_size=2 * _PIECE_BYTES)
    while not isinstance(event := decoder.next_event(), Epilogue):
        if isinstance(event, NeedData):
            decoder.receive_data(body.read(_PIECE_BYTES) or None)
        elif isinstance(event, Field | File):
            part, content = event, io.BytesIO()
        elif isinstance(event, Data):
            content.write(event.data)
            if not event.more_data:
                yield part.name or "", _value_of(part, content.getvalue())


def _value_of(part: Field | File, content: bytes) -> str | Upload:
    if isinstance(part, File):
        return Upload(part.filename, content)
    return _decoded(content, part.headers.get("Content-Type", ""))


def _decoded(data: bytes, content_type: str) -> str:
    try:
        return data.decode("latin-1" if "iso-8859-1" in content_type.lower() else "utf-8")
    except UnicodeDecodeError:
        raise BadRequestError("The form or the query is not UTF-8. Encode it as UTF-8.") from None


def _group_by_name(pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
    """A field that is repeated, or that is named like `q[]`, becomes a list."""
    values_by_name: dict[str, list[object]] = {}
    for name, value in pairs:
        values_by_name.setdefault(name, []).append(value)
    grouped: dict[str, Any] = {}
    for name, values in values_by_name.items():
        is_list = len(values) > 1 or name.endswith("[]")
        grouped[name.removesuffix("[]")] = values if is_list else values[0]
    return grouped
