"""Reads forms: a query or an urlencoded body, and a multipart body with its files.

Both readers work in slices, and call `check` between them, which raises if the request should stop.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio.multipart import Data, Epilogue, Event, Field, File, MultipartDecoder, NeedData

from translator_server.deadline import checking
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.registry.items import limit_items

Check = Callable[[], object]

# A form may have this many fields beside its texts.
_MAX_OPTION_FIELDS = 100
_SLICE_BYTES = 16 * 1024
_MAX_PART_HEAD_BYTES = 16 * 1024


@dataclass(frozen=True)
class Upload:
    """The value of a field that is a file."""

    filename: str
    data: bytes = field(repr=False)


def read_urlencoded(data: bytes, encoding: str, check: Check) -> dict[str, Any]:
    # Counting is cheap, so a form with too many texts is refused before it is parsed.
    limit_items(data.count(b"&") - _MAX_OPTION_FIELDS)
    pairs = []
    for pair in checking(filter(None, data.removeprefix(b"\xef\xbb\xbf").split(b"&")), check):
        name, _, value = pair.replace(b"+", b" ").partition(b"=")
        pairs.append((_unquoted(name, encoding, check), _unquoted(value, encoding, check)))
    return _group_by_name(pairs)


def _unquoted(quoted: bytes, encoding: str, check: Check) -> str:
    """The library needs up to 200 bytes for each `%` that it is given at once."""
    slices = []
    start = 0
    while start + _SLICE_BYTES < len(quoted):
        check()
        end = start + _SLICE_BYTES
        # A slice must not end inside an escape such as `%41`.
        if (escape := quoted.rfind(b"%", end - 2, end)) >= 0:
            end = escape
        slices.append(unquote_to_bytes(quoted[start:end]))
        start = end
    slices.append(unquote_to_bytes(quoted[start:]))
    return _decoded(b"".join(slices), encoding)


def read_multipart(data: bytes, boundary: str, check: Check) -> dict[str, Any]:
    """Werkzeug's own form would put U+FFFD in place of bad bytes, and large files on the disk."""
    if not data:
        return {}
    limit_items(data.count(b"--" + boundary.encode()) - _MAX_OPTION_FIELDS)
    pairs: list[tuple[str, object]] = []
    try:
        for event in _multipart_events(data, boundary, check):
            if isinstance(event, Field | File):
                part = event
                content = io.BytesIO()
            elif isinstance(event, Data):
                content.write(event.data)
                if not event.more_data:
                    pairs.append((part.name or "", _value_of(part, content.getvalue())))
    except RequestEntityTooLarge:
        raise TooLargeError(
            f"A part of the form has a head of over {_MAX_PART_HEAD_BYTES} bytes, or the form "
            "does not start with the boundary that its Content-Type names."
        ) from None
    except UnicodeDecodeError:
        raise _not_utf8() from None
    except ValueError:
        raise BadRequestError(
            "The multipart form is broken or cut short. Check its boundary, and send it again."
        ) from None
    return _group_by_name(pairs)


def _multipart_events(data: bytes, boundary: str, check: Check) -> Iterator[Event]:
    decoder = MultipartDecoder(boundary.encode(), _MAX_PART_HEAD_BYTES + _SLICE_BYTES)
    start = 0
    while not isinstance(event := decoder.next_event(), Epilogue):
        if not isinstance(event, NeedData):
            yield event
            continue
        if start:
            check()
        # `None` tells the decoder that the body has ended.
        decoder.receive_data(data[start : start + _SLICE_BYTES] or None)
        start += _SLICE_BYTES


def _value_of(part: Field | File, content: bytes) -> str | Upload:
    if isinstance(part, File):
        return Upload(part.filename, content)
    is_latin = "iso-8859-1" in part.headers.get("Content-Type", "").lower()
    return _decoded(content, "latin-1" if is_latin else "utf-8")


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        raise _not_utf8() from None


def _not_utf8() -> BadRequestError:
    return BadRequestError("The form or the query is not valid UTF-8. Encode it as UTF-8.")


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
