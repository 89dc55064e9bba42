"""Tells a document's prose from its program code, and from the codes in its tables.

A style that is named for code settles it. A fixed-width font marks code too, except in a sentence
or a heading. But the prose itself may have such a font, as a screenplay's does. So the paragraphs
of a member vote, by their letters. If the font loses, only a sign such as `=` marks code.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from translator_server.files.inline import Code, Span, translate_spans, write_spans
from translator_server.files.passes import Part
from translator_server.files.xml_elements import escape
from translator_server.text.identifiers import codes_in_tables

# A paragraph has these marks, and so have the `properties` of a span's style.
_NAMED_FOR_CODE = "named for code"
_FIXED_WIDTH = "fixed width"
_PROPORTIONAL = "proportional"
HEADING = "heading"

_HEADING_STYLE = re.compile(r"(?i)caption|heading|title")
# Matches the name of a style for code, such as `Source Code` or `Verbatim Char`.
_CODE_STYLE = re.compile(
    r"(?i)(?!.*(?:caption|heading|title|conduct|(?:uni|bar|post|zip) ?code))"
    r".*(?:code|verbatim|source.{0,4}text|teletype|html.?(?:keyboard|sample|typewriter)|macro)"
)
# Matches the name of a fixed-width font, or of a style that has one.
_FIXED_FONT = re.compile(
    r"(?i)courier|consol|menlo|monaco|mono(?![a-z])|monospace|\bcode\b|cascadia|preformatted"
)
# A text reads as the first of these that it has.
_READINGS = (
    # It starts and ends as a sentence does.
    ("prose", re.compile(r"(?s)\A[\"“‘«(]?[^\W\da-z_].*[.!?。！？][\"”’»)]?\Z")),
    # These are signs, as in `x = 1`, `run()` and `ls -l`.
    ("code", re.compile(r"[={}<>\\|]|\w\(|[a-z]_[a-z]|\A[$#/]|\s--?[a-z]")),
    # A sentence ends in it.
    ("prose", re.compile(r"\w\w[.!?](?:\s+[^\W\da-z_]|\Z)")),
    # These are hints, as in `break;` and `git pull`.
    ("likely code", re.compile(r";\Z|\A[a-z]\S*(?: \S+){0,4}(?<![.,!?])\Z")),
)
# Each letter votes on whether the font marks code. In a proportional paragraph, its vote is 1.
_VOTES = {"prose": -1, "unknown": -0.2, "likely code": 1, "code": 1}
_MAX_ANCESTORS = 20

# A row is its table, and its cells' texts.
Row = tuple[Hashable, Sequence[str]]


class Style(NamedTuple):
    name: str
    parent: str | None = None
    font: str | None = None


class Styles(dict[str | None, Style]):
    """A document's styles, by their ids."""

    default_font: str | None = None

    def marks(self, style_id: str | None, font: str | None = None) -> set[str]:
        """Return the marks of a text in this style. It may have a font of its own."""
        marks = set()
        for _ in range(_MAX_ANCESTORS):
            if not style_id:
                break
            name, style_id, own_font = self.get(style_id, Style(style_id))
            if _CODE_STYLE.match(name):
                return {_NAMED_FOR_CODE}
            if _HEADING_STYLE.search(name):
                marks.add(HEADING)
            font = font or own_font or (name if _FIXED_FONT.search(name) else None)
        if font:
            marks.add(_FIXED_WIDTH if _FIXED_FONT.search(font) else _PROPORTIONAL)
        return marks

    def paragraph_marks(self, style_id: str | None) -> set[str]:
        marks = self.marks(style_id)
        return marks if marks - {HEADING} else marks | self.marks(None, self.default_font)


class Paragraph(NamedTuple):
    spans: Sequence[Span]
    marks: set[str]
    in_table: bool

    @property
    def text(self) -> str:
        return "".join(s.content if isinstance(s.content, str) else " " for s in self.spans).strip()

    @property
    def is_fixed_width(self) -> bool:
        words = (s for s in self.spans if isinstance(s.content, str) and s.content.strip())
        return all(
            span.style.properties & {_NAMED_FOR_CODE, _FIXED_WIDTH}
            or (_FIXED_WIDTH in self.marks and _PROPORTIONAL not in span.style.properties)
            for span in words
        )


class Translator:
    """Translates a member's paragraphs, and keeps their code."""

    def __init__(self, part: Part, paragraphs: Iterable[Paragraph], rows: Iterable[Row]) -> None:
        """The member's paragraphs and its tables' rows are read only if they are needed."""
        self.part = part
        self._paragraphs = paragraphs
        self._rows = rows
        self._has_warned = False

    def translate(
        self, paragraph: Paragraph, write_text: Callable[[str], str] = escape
    ) -> list[Span] | None:
        is_code_cell = paragraph.in_table and paragraph.text in self._codes
        if is_code_cell or _NAMED_FOR_CODE in paragraph.marks:
            return None
        spans, code_marks = paragraph.spans, {_NAMED_FOR_CODE}
        if paragraph.is_fixed_width:
            if self._is_code(paragraph):
                return None
        elif any(_FIXED_WIDTH in span.style.properties for span in spans) and self._font_marks_code:
            code_marks.add(_FIXED_WIDTH)
        # Each stretch of code becomes one word that must not change.
        kept: list[Span] = []
        for (is_code, within), group in groupby(
            spans, lambda span: (bool(code_marks & span.style.properties), span.within)
        ):
            stretch = list(group)
            if is_code and any(str(span.content).strip() for span in stretch):
                written = write_spans((span._replace(within=()) for span in stretch), write_text)
                stretch = [Span(Code("word", written), within)]
            kept += stretch
        return translate_spans(self.part, kept)

    def _is_code(self, paragraph: Paragraph) -> bool:
        """Judge a paragraph that has a fixed width."""
        reading = _reading(paragraph.text)
        if reading == "code" or not any(map(str.isalpha, paragraph.text)):
            return True
        if reading == "prose" or HEADING in paragraph.marks or not self._font_marks_code:
            return False
        if reading == "unknown" and not self._has_warned:
            self._has_warned = True
            message = "Lines in a fixed-width font stay, as code. Give any prose another font."
            self.part.warn("untranslated", message, paragraph.text)
        return True

    @cached_property
    def _font_marks_code(self) -> bool:
        total = 0.0
        for paragraph in self._paragraphs:
            vote = _VOTES[_reading(paragraph.text)] if paragraph.is_fixed_width else 1
            total += vote * sum(map(str.isalpha, paragraph.text))
        return total > 0

    @cached_property
    def _codes(self) -> set[str]:
        return codes_in_tables(self._rows)


def may_be_code(text: str, style_id: str | None, font: str | None) -> bool:
    """Judge a paragraph by itself, without the document's styles."""
    marks = Styles().marks(style_id, font)
    return "code" in _reading(text.strip()) or bool(marks & {_NAMED_FOR_CODE, _FIXED_WIDTH})


def _reading(text: str) -> str:
    return next((reading for reading, pattern in _READINGS if pattern.search(text)), "unknown")
