"""Tells a document's program code from its prose, by its style or its font.

A style that is named for code settles it. A fixed-width font does so only amid other text, or if
the text reads like code, since a screenplay has such a font too.
"""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from translator_server.files.inline import Code, Span, write_spans

# A style's `properties` gain these marks.
_NAMED_FOR_CODE = "named for code"
_FIXED_WIDTH = "fixed width"
Marks = frozenset[str]

# Matches the name of a style for code, such as `Source Code` or `Verbatim Char`.
_CODE_STYLE = re.compile(
    r"(?i)(?!.*(?:caption|heading|title|conduct|(?:uni|bar|post|zip) ?code))"
    r".*(?:code|verbatim|source.{0,4}text|teletype|html.?(?:keyboard|sample|typewriter)|macro)"
)
# Matches the name of a fixed-width font, or of a style that has one.
_FIXED_FONT = re.compile(
    r"(?i).*(?:courier|consol|menlo|monaco|mono(?![a-z])|monospace|\bcode\b|cascadia|preformatted)"
)
# Matches a sign of code, as in `x = 1`, `run()`, `ls -l` and `git pull`.
_CODE_SIGN = re.compile(
    r"[={}<>\\|]|\w\(|[a-z]_[a-z]|;\s*\Z|\A\s*[$#/]|\s--?[a-z]"
    r"|\A\s*[a-z]\S*(?: \S+){0,4}(?<![.,!?])\Z"
)
# Matches a text that starts and ends as a sentence does.
_SENTENCE = re.compile(r"(?s)\s*[^\W\da-z_].*[.!?。！？]\s*")
_MAX_ANCESTORS = 20


class Style(NamedTuple):
    name: str
    parent: str | None = None
    font: str | None = None


class Styles(dict[str | None, Style]):
    """A document's styles, by their ids."""

    def marks(self, style_id: str | None, font: str | None = None) -> Marks:
        """Return the marks of a text in this style. It may have a font of its own."""
        for _ in range(_MAX_ANCESTORS):
            if not style_id:
                break
            name, style_id, own_font = self.get(style_id, Style(style_id))
            if _CODE_STYLE.match(name):
                return frozenset({_NAMED_FOR_CODE})
            font = font or own_font or (name if _FIXED_FONT.match(name) else None)
        return frozenset({_FIXED_WIDTH} if font and _FIXED_FONT.match(font) else ())


def reads_like_code(text: str) -> bool:
    return bool(_CODE_SIGN.search(text)) and not _SENTENCE.fullmatch(text)


def with_code_kept(
    spans: Sequence[Span], write_text: Callable[[str], str], paragraph: Marks = frozenset()
) -> Sequence[Span]:
    """Make each stretch of code one word that must not change. A paragraph of code gives none."""
    if _NAMED_FOR_CODE in paragraph:
        return []
    texts = [span for span in spans if isinstance(span.content, str)]
    marks = {_NAMED_FOR_CODE, _FIXED_WIDTH}
    if paragraph or all(marks & s.style.properties for s in texts if str(s.content).strip()):
        if reads_like_code("".join(str(span.content) for span in texts)):
            return []
        marks = {_NAMED_FOR_CODE}
    kept: list[Span] = []
    for (is_code, within), group in groupby(
        spans, lambda span: (bool(marks & span.style.properties), span.within)
    ):
        stretch = list(group)
        if is_code and any(str(span.content).strip() for span in stretch):
            written = write_spans((span._replace(within=()) for span in stretch), write_text)
            stretch = [Span(Code("word", written), within)]
        kept += stretch
    return kept
