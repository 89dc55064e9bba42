"""Reads and makes pypdf's objects."""

from itertools import count
from typing import Any

from pypdf import PdfWriter, generic


def entry(value: Any, *keys: str, default: Any = None) -> Any:
    """Follow keys through dictionaries and references."""
    for key in keys:
        value = value and value.get_object()
        value = value.get(key) if isinstance(value, dict) else None
    value = value if value is None else value.get_object()
    return default if value is None or isinstance(value, generic.NullObject) else value


def to_pdf(value: Any) -> Any:
    """Convert plain values. A string that starts with a slash is a name."""
    if isinstance(value, generic.PdfObject):
        return value
    if isinstance(value, dict):
        return generic.DictionaryObject({to_pdf(key): to_pdf(each) for key, each in value.items()})
    if isinstance(value, list):
        return generic.ArrayObject(map(to_pdf, value))
    if isinstance(value, str):
        return generic.NameObject(value) if value[:1] == "/" else generic.TextStringObject(value)
    if isinstance(value, bytes):
        return generic.ByteStringObject(value)
    return generic.NumberObject(value) if isinstance(value, int) else generic.FloatObject(value)


def add_object(pdf: PdfWriter, entries: Any, data: bytes = b"") -> Any:
    """Add a dictionary, or with `data` a stream, and return a reference to it."""
    value = generic.DecodedStreamObject() if data else generic.DictionaryObject()
    # Entries that come from another stream may say how that one was encoded.
    encoding = "/Filter", "/DecodeParms"
    value.update(to_pdf({key: each for key, each in entries.items() if key not in encoding}))
    if isinstance(value, generic.StreamObject):
        value.set_data(data)
        value = value.flate_encode()
    # pypdf has no public way to add an object.
    return pdf._add_object(value)


def resource_name(resources: Any, category: str, value: Any) -> Any:
    """Return the name that a page has for a font or the like, and give it one if need be."""
    if entry(resources, category) is None:
        resources.update(to_pdf({category: {}}))
    named, value = resources[category], to_pdf(value)
    ours = (key for key, each in named.items() if key[2:].isdigit() and each == value)
    unused = (f"/T{number}" for number in count(len(named)) if f"/T{number}" not in named)
    name = to_pdf(next(ours, None) or next(unused))
    named[name] = value
    return name
