"""Finds the lines that a site's generator runs: MDX's tags and expressions, and shortcodes."""

from typing import NamedTuple

import regex

from translator_server.text.prose import Span
from translator_server.text.read.elements import JAVASCRIPT

_MAX_CHARACTERS = 20_000
_QUOTED = r""""[^"]*+"|'[^']*+'"""
_COMPONENT = regex.compile(
    rf"""(?:
    # A tag of JSX, such as <Tab label="One">. Its text and its end may follow on its line.
      (?P<tag><(?P<slash>/)?(?P<name>[A-Z][A-Z\d]*+[a-z.][\w.]*+|\w++(?=[^<>]*=\{{))
        (?:[^<>{{}}"']++|{_QUOTED}|{JAVASCRIPT})*+>)
      (?:(?P<text>[^\n<]*+)</(?P=name)>)?
    # A shortcode of Hugo or Liquid.
    | (?P<tag>\{{(?P<shortcode>\{{[<%]|%)-?\s*+(?P<name>/?[\w.-]++)[^{{}}]*+(?<=[>%])\}}\}}?)
    # An expression of MDX, which has a call, an operator or a comment.
    | (?=\{{[^{{}}%:#]*?(?:[(=?&]|/\*)){JAVASCRIPT}
    )[ \t]*+$""",
    regex.VERBOSE | regex.MULTILINE,
)
# Matches an attribute that a reader sees, such as `label="One"`, and skips all other values.
_LABEL = regex.compile(
    r"\s(?:label|title|alt|caption|description|placeholder|summary|header|tooltip)="
    rf"(?P<value>{_QUOTED})|{_QUOTED}|={JAVASCRIPT}"
)
# Matches the name of a component whose content is code.
_HOLDS_CODE = regex.compile(
    r"(?i)(?:source)?code(?:-?block)?|highlight|pre|script|style|mermaid|katex|math|verbatim"
)


class Component(NamedTuple):
    end: int
    # These are the ranges of its labels, without their quotes, and of the text on its line.
    labels: list[Span]
    text: Span | None
    # It opens an element whose content is on the following lines.
    opens: bool
    # It cannot be a word of a sentence.
    ends_paragraph: bool


def match_component(page: str, start: int, end: int) -> Component | None:
    """Match a component that starts here and ends with a line. One of code includes its content."""
    if page[start : start + 1] not in ("<", "{"):
        return None
    found = _COMPONENT.match(page, start, min(end, start + _MAX_CHARACTERS))
    if not found:
        return None
    tag, name = found["tag"] or "", found["name"] or ""
    stands_alone = bool(tag) and found["text"] is None and not tag.endswith("/>")
    opens = stands_alone and not found["slash"]
    holds_code = _HOLDS_CODE.fullmatch(name)
    if opens and holds_code:
        closing = regex.compile(rf"(?:</|\{{[<%]-?\s*+(?:/\s*+|end)){name}\b")
        if last := closing.search(page, found.end(), end):
            return Component(last.end(), [], None, opens=False, ends_paragraph=True)
    attributes = _LABEL.finditer(page, start, start + len(tag))
    labels = [(each.start(1) + 1, each.end(1) - 1) for each in attributes if each["value"]]
    has_prose = found["text"] and not holds_code and not found["text"].startswith("{")
    text = found.span("text") if has_prose else None
    return Component(found.end(), labels, text, opens and not found["shortcode"], stands_alone)
