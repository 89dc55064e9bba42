"""XLIFF's inline codes. Two that mark the ends of a range become a pair around its words."""

import re
from collections.abc import Iterator
from functools import partial

from translator_server.files.inline import Code, Role, Span, translate_spans, write_spans
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.passes import Part
from translator_server.files.xml_elements import COMMENT, Element, tags

_PAIRS = ("g", "pc", "mrk")
# These elements start or end something in the original document, or in an annotation.
_STARTS = ("bx", "bpt", "sc", "sm")
_ENDS = ("ex", "ept", "ec", "em")
# Matches Angular's name for either tag of an element, such as `START_LINK_1` or `CLOSE_LINK`.
_ANGULAR_TAG = re.compile(r"(?:START|(?P<end>CLOSE))_(?P<name>\w+?)(?:_\d+)?")
# Matches its name for the start of an element that holds code, or the name of an icon.
_ANGULAR_CODE = re.compile(r"START_TAG_(?:CODE|PRE|KBD|SAMP|MAT_ICON)(?:_\d+)?\Z")
# Matches a tag that a placeholder holds, such as `<a href="x">` or `</a>`.
_NATIVE_TAG = re.compile(r"<(?P<end>/)?(?P<name>\w+)(?:\s[^<>]*)?(?<!/)>")


def translated_with_codes(part: Part, source: Element, form: Form | None) -> str | None:
    """Return the content of a source's translation, or None if it stays as it is."""
    translate = partial(StringTranslator(part, "xml").translate, form=form)

    def written(is_fixed: bool) -> str | None:
        spans = translate_spans(part, list(_spans(part, source, (), is_fixed)), translate)
        return write_spans(spans) if spans else None

    content = written(is_fixed=False)
    ordered = [code for code in source.descendants() if _keeps_order(code)]
    places = [(content or "").find(part.text[code.start : code.content_start]) for code in ordered]
    # The reading pass cannot know which of the two will be needed.
    if len(ordered) > 1 and (places != sorted(places) or not part.file.is_writing):
        return written(is_fixed=True)
    return content


def _keeps_order(code: Element) -> bool:
    return code.get("canReorder") in ("no", "firstNo")


def _spans(
    part: Part, element: Element, within: tuple[Code, ...], is_fixed: bool
) -> Iterator[Span]:
    """With `is_fixed`, the codes that must keep their order are breaks, which never move."""
    ends = _ends(element)
    children = iter(element.children)
    for child in children:
        if isinstance(child, str):
            yield Span(child, within)
            continue
        written = part.text[child.start : child.end]
        is_break = child.get("mtype") == "seg" or (is_fixed and _keeps_order(child))
        is_kept = child.get("translate") == "no" or child.get("mtype") == "protected"
        holds_code = _ANGULAR_CODE.match(child.get("equivStart") or child.get("id") or "")
        if holds_code and (child in ends or child.children):
            last = ends.get(child, child)
            while child is not last and next(children) is not last:
                pass
            yield Span(Code("word", part.text[child.start : last.end]), within)
        elif child.name in _PAIRS and child.children and not is_kept:
            opening, closing = tags(part, child)
            if is_break:
                yield Span(Code("break", opening), within)
                yield from _spans(part, child, within, is_fixed)
                yield Span(Code("break", closing), within)
            else:
                yield from _spans(part, child, (*within, Code("pair", opening, closing)), is_fixed)
        elif end := None if is_break else ends.get(child):
            within = (*within, Code("pair", written, part.text[end.start : end.end], key=end))
            yield Span("", within)
        elif within and within[-1].key is child:
            within = within[:-1]
        else:
            yield Span(Code("break" if is_break else _role(child), written), within)


def _ends(element: Element) -> dict[Element, Element]:
    """Return the end of each range, by its start. Of two ranges that overlap, one is left out."""
    ends = {}
    started: list[tuple[str, Element]] = []
    for code in element.elements():
        name, is_end = _range(code)
        if name and not is_end:
            started.append((name, code))
        elif name and any(name == each for each, _ in started):
            while (start := started.pop())[0] != name:
                pass
            ends[start[1]] = code
    return ends


def _range(code: Element) -> tuple[str | None, bool]:
    """Return the name of the range that a code starts or ends, if any, and whether it ends it."""
    if code.name in _STARTS + _ENDS:
        return code.get("startRef") or code.get("rid") or code.get("id"), code.name in _ENDS
    tag = _ANGULAR_TAG.fullmatch(code.get("equiv") or code.get("id") or "")
    tag = tag or _NATIVE_TAG.fullmatch(code.text() if code.name == "ph" else "")
    return (tag["name"], bool(tag["end"])) if tag else (None, False)


def _role(code: Element) -> Role:
    name = code.get("equiv") or code.get("id") or ""
    if code.name in (*_STARTS, *_ENDS, "it", COMMENT) or _ANGULAR_TAG.fullmatch(name):
        return "edge"
    if code.get("ctype") == "lb" or code.get("subType") == "xlf:lb" or name == "LINE_BREAK":
        return "line_break"
    return "word" if code.children else "object"
