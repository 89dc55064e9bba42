"""Finds the attributes of HTML that a reader sees, and those that state a page's language."""

from collections.abc import Iterator
from typing import NamedTuple

from translator_server.languages.codes import base_language, is_right_to_left
from translator_server.messages import Item
from translator_server.text import bounds
from translator_server.text.read.elements import Tag, find_attributes, find_tags
from translator_server.text.read.markup import asks_to_be_kept, is_kept_by_name

_READABLE = ("alt", "title", "placeholder", "aria-label")
_LANGUAGE = ("lang", "xml:lang")
_ENTITY_BY_QUOTE = {'"': "&quot;", "'": "&#39;"}


class Edit(NamedTuple):
    """A range of the source, and the text to replace it. With None, that is its translation."""

    start: int
    end: int
    text: str | None = None


def find_edits(item: Item, source: str | None, target: str | None) -> Iterator[Edit]:
    """Yield the edits in order, outside the elements that are not to be translated."""
    src = item.src
    kept_until = 0
    for tag in bounds.counted(find_tags(src, item.format)):
        if tag.kind not in ("open", "empty") or tag.start < kept_until:
            continue
        is_excluded = asks_to_be_kept(tag, src) or tag.name in item.ignore_tags
        if is_excluded or is_kept_by_name(tag, item):
            kept_until = tag.element_end
        # The placeholder of a `<textarea>` is read, though its content stays.
        if not is_excluded:
            yield from sorted(_tag_edits(tag, src, source, target))


def as_value(translation: str, src: str, edit: Edit) -> str:
    """Make a translation fit between the quotes of the value that it replaces."""
    quote = src[edit.start - 1]
    if quote in _ENTITY_BY_QUOTE:
        return translation.replace(quote, _ENTITY_BY_QUOTE[quote])
    return '"' + translation.replace('"', "&quot;") + '"'


def _tag_edits(tag: Tag, src: str, source: str | None, target: str | None) -> Iterator[Edit]:
    attributes = find_attributes(src, tag)

    def value(name: str) -> str:
        return src[slice(*attributes[name])] if name in attributes else ""

    is_description = tag.name == "meta" and value("name").lower() == "description"
    for name in (*_READABLE, "content") if is_description else _READABLE:
        if value(name).strip():
            yield Edit(*attributes[name])
    if not target:
        return

    # A quotation that states another language than the page's keeps it.
    stated = value("lang") or value("xml:lang")
    is_source = bool(stated and source) and base_language(stated) == base_language(source or "")
    source_direction = "rtl" if is_right_to_left(source or target) else "ltr"
    follows_source = source and not stated and value("dir").lower() == source_direction
    if not (is_source or follows_source or tag.name in ("html", "body")):
        return
    direction = "rtl" if is_right_to_left(target) else "ltr"
    settings = {**dict.fromkeys(_LANGUAGE, target), "dir": direction}
    for name, setting in settings.items():
        if name in attributes and value(name).lower() != "auto":
            yield Edit(*attributes[name], setting)
    if tag.name == "html":
        added = "" if "lang" in attributes else f' lang="{target}"'
        if direction == "rtl" and "dir" not in attributes:
            added += ' dir="rtl"'
        name_end = tag.start + len("<html")
        yield Edit(name_end, name_end, added)
