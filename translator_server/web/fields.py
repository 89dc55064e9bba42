"""A request's fields, for protocols whose clients send JSON, a form or a query as they please."""

from typing import Annotated, Any
from urllib.parse import parse_qsl

from flask import g, request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from translator_server.errors import BadRequestError
from translator_server.registry.items import Text, limit_items
from translator_server.web.context import json_body

_TEXT_FIELDS = ("q", "text")


def _listed(value: object) -> object:
    if not isinstance(value, str | list):
        raise ValueError("should be a string or a list of strings")
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[Text], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Code = Annotated[Text, Field(min_length=1, max_length=64)]


class Fields(BaseModel):
    # Built on first use, so that start-up does not pay for protocols that nobody speaks.
    model_config = ConfigDict(defer_build=True)


def fields() -> dict[str, Any]:
    """The body's, over the query's. An option that is null or blank counts as absent."""
    if "fields" not in g:
        sent = _grouped(_pairs(request.query_string, "utf-8")) | _body()
        g.fields = {
            name: value
            for name, value in sent.items()
            if value is not None and (value != "" or name in _TEXT_FIELDS)
        }
    found: dict[str, Any] = g.fields
    return found


def key_field(name: str) -> str | None:
    key = fields().get(name)
    return None if key is None else str(key).strip()


def _body() -> dict[str, Any]:
    data = request.get_data()
    # curl labels JSON as a form. The bytes stripped are those of BOMs and of UTF-16.
    if request.is_json or data.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1] in (b"{", b"["):
        body = json_body(default={})
        if not isinstance(body, dict):
            raise BadRequestError("The body should be a JSON object or a form.")
        return body
    if request.mimetype != "multipart/form-data":
        latin = request.mimetype_params.get("charset", "").lower() == "iso-8859-1"
        return _grouped(_pairs(data, "latin-1" if latin else "utf-8"))
    try:
        # Werkzeug would put U+FFFD for what it cannot read.
        data.decode()
    except UnicodeDecodeError:
        raise _not_utf8() from None
    return _grouped(list(request.form.items(multi=True)))


def _pairs(data: bytes, encoding: str) -> list[tuple[str, str]]:
    # Counted before they are parsed, with room for the options.
    limit_items(data.count(b"&") - 100)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
        return parse_qsl(text, keep_blank_values=True, encoding=encoding, errors="strict")
    except UnicodeDecodeError:
        raise _not_utf8() from None


def _not_utf8() -> BadRequestError:
    return BadRequestError("The form or the query is not valid UTF-8. Encode it as UTF-8.")


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A field that is repeated, or named as `q[]`, is a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {
        name.removesuffix("[]"): found if found[1:] or name.endswith("[]") else found[0]
        for name, found in values.items()
    }
