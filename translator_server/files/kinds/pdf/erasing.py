"""Writes a stream again without its erased glyphs and shapes."""

from itertools import groupby
from typing import Any

from pypdf.generic import ContentStream

from translator_server.files.kinds.pdf.content import Stream
from translator_server.files.kinds.pdf.marks import Glyph
from translator_server.files.kinds.pdf.objects import add_object, entry, resource_name, to_pdf


def rewritten(stream: Stream) -> bytes:
    """Return no bytes if nothing has been erased."""
    offers = stream.substitutes.items()
    changes = {at: new for at, (marks, new) in offers if all(each.is_erased for each in marks)}
    for index, shown in stream.shown.items():
        if any(isinstance(item, Glyph) and item.is_erased for item in shown):
            runs: Any = groupby(map(_remains, shown), type)
            items = [b"".join(run) if kind is bytes else sum(run) for kind, run in runs]
            changes[index] = [to_pdf(items)], b"TJ"
    for index, form in stream.forms.items():
        # Other pages may draw the same form, so each use gets a copy.
        if data := rewritten(form):
            copied, category = add_object(stream.content.pdf, form.source, data), "/XObject"
            (name,), operator = stream.operations[index]
            if operator == b"gs":
                old, category = entry(stream.resources, "/ExtGState", name), "/ExtGState"
                copied = {**old, "/SMask": {**old["/SMask"], "/G": copied}}
            changes[index] = [resource_name(stream.resources, category, copied)], operator
    if not changes:
        return b""
    output = ContentStream(None, None)
    output.operations = [changes.get(*each) for each in enumerate(stream.operations)]
    return b"q\n" + output.get_data() + b"Q\n" * (len(stream.saved) + 1)


def _remains(item: Glyph | float) -> bytes | float:
    """An erased glyph becomes a move of its own width, so those that stay do not shift."""
    return (item.advance if item.is_erased else item.code) if isinstance(item, Glyph) else item
