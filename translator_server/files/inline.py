"""A paragraph with inline codes: from a filter's spans to an item's XML, and back.

The runs `The invoi`, `ce is ` and a bold `overdue` become `The invoice is <g id="1">overdue</g>`.
The model sees the whole sentence, and the pipeline puts each tag back by alignment.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, change_attributes, escape, set_content
from translator_server.text.read.syntax.icu import only_plural

Role = Literal[
    "pair", "superscript", "subscript", "word", "object", "point", "edge", "line_break", "break"
]
# The pipeline knows these elements of XLIFF and HTML, and treats each as its role needs.
_PAIR_TAGS: dict[Role, str] = {"pair": "g", "superscript": "sup", "subscript": "sub"}
_SINGLE_TAGS: dict[Role, str] = {
    # The model sees a word, whose text must not change, such as a page number.
    "word": '<ph id="{}">x</ph>',
    # An object, such as an icon, acts as a word if spaces set it off, and as a point otherwise.
    "object": '<x id="{}"/>',
    # A point is hidden from the model, and follows the word that it touches, as a footnote does.
    "point": '<bx id="{}"/>',
    # An edge is a point that starts or ends a range, such as a bookmark. Edges keep their order.
    "edge": '<bx id="{}"/>',
    # A line break ends a sentence, unless that plainly goes on.
    "line_break": '<br id="{}"/>',
    # A break always ends a sentence, as a tab does.
    "break": '<p id="{}"/>',
}
# Matches one of the tags above, such as `<x id="2"/>`, `<g id="1">` or `</g>`.
_TAG = re.compile(r'<\w+ id="(?P<single>\d+)"(?:/>|>x</ph>)|<\w+ id="(?P<pair>\d+)">|</\w+>')
# Matches a code in an attribute: a number's place in a list's label, such as `%1` in Word or `%1%`
# in OpenDocument, or Excel's line end `_x000a_`.
_ATTRIBUTE_CODE = re.compile(r"(%\d%(?!\d)|%\d|_x000[aAdD]_)")
# Matches a number that has no word with it, such as `2.1`, `(a)` or `IV`.
_BARE_NUMBER = re.compile(r"[\W\d]*(?:[a-zA-Z]|[ivxlc]+|[IVXLC]+)?[\W\d]*")
# A style must cover this share of a paragraph's letters to be taken for its ordinary text.
_MIN_BASE_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Code:
    """Something inside a paragraph that is not text, as the file writes it."""

    role: Role
    opening: str = field(compare=False)
    closing: str = field(default="", compare=False)
    # Codes with equal keys are interchangeable, and neighbours merge. By default each is unique.
    key: Hashable = field(default_factory=object)
    # A style has a value here for each property that it turns on, such as bold or a colour.
    properties: frozenset[Hashable] = field(default=frozenset(), compare=False)
    # The two edges of a range have its id here. Where both are in one paragraph, they form a pair.
    opens: Hashable = field(default=None, compare=False)
    closes: Hashable = field(default=None, compare=False)


# This is the style of text that has no formatting of its own.
PLAIN = Code("pair", "")


class Span(NamedTuple):
    """Text with one formatting, or a single code."""

    content: str | Code
    # These pairs enclose the span, such as a link. The outermost comes first.
    within: tuple[Code, ...] = ()
    # Unlike a pair, a style may be repeated or dropped. Only text has one.
    style: Code = PLAIN


def translate_spans(
    part: Part, spans: Sequence[Span], translate: Callable[[str], str] | None = None
) -> list[Span] | None:
    """Return the translated spans, or None if they stay as they are.

    `translate` replaces `part.translate`, for strings whose placeholders need more care.
    """
    if not any(map(_count_letters, spans)):
        return None
    base = _base_style(spans)
    spans = _with_ranges_as_pairs(spans)
    codes: list[Code] = []
    source = _to_xml(list(_with_styles_as_pairs(spans, base)), codes)
    translation = translate(source) if translate else part.translate(source, "xml")
    if translation == source:
        return None
    # The target may have no use for one of a plural's forms, and so for its codes.
    translated = _from_xml(translation, codes, may_lack=bool(translate and only_plural(source)))
    if translated is None:
        message = "The translation lost its formatting codes, so the text was left as it was."
        part.warn("untranslated", message, source)
        return None
    styles = {span.style for span in spans}
    return [_with_own_style(span, styles, base) for span in _in_edge_order(translated, codes)]


def translate_plain(part: Part, element: Element) -> None:
    """Translate an element that holds nothing but text."""
    if translated := translate_spans(part, [Span(element.text())]):
        set_content(part, element, write_spans(translated))


def translate_label(part: Part, spans: Sequence[Span]) -> Sequence[Span]:
    """Translate what a cross-reference shows by itself, as the heading or caption it repeats is."""
    text = "".join(span.content for span in spans if isinstance(span.content, str))
    return spans if _BARE_NUMBER.fullmatch(text[:100]) else translate_spans(part, spans) or spans


def translate_attributes(part: Part, element: Element, limits: Mapping[str, int | None]) -> None:
    """Translate the attributes with these local names. Each may have a limit on its length."""
    values = {}
    for name, limit in limits.items():
        pieces = _ATTRIBUTE_CODE.split(element.get(name) or "")
        spans = [Span(text) for text in pieces]
        spans[1::2] = (Span(Code("word" if "%" in c else "line_break", c)) for c in pieces[1::2])
        value = write_spans(translate_label(part, spans), str)
        if value == "".join(pieces):
            continue
        if limit and len(value) > limit:
            part.warn("truncated", f"The translation was cut to its {limit} characters.", value)
            value = value[: limit - 1] + "…"
        values[name] = value
    change_attributes(part, element, values)


def write_spans(spans: Iterable[Span], write_text: Callable[[str], str] = escape) -> str:
    """Write spans in the file's own syntax."""
    pieces: list[str] = []
    for closed, started, span in _with_changes(_merged(spans)):
        pieces += (code.closing for code in closed)
        pieces += (code.opening for code in started)
        if isinstance(span.content, Code):
            pieces.append(span.content.opening)
        elif span.content:
            pieces += span.style.opening, write_text(span.content), span.style.closing
    return "".join(pieces)


def _count_letters(span: Span) -> int:
    return sum(map(str.isalpha, span.content)) if isinstance(span.content, str) else 0


def _merged(spans: Iterable[Span]) -> Iterator[Span]:
    """Join neighbouring texts that have the same formatting."""
    for (is_text, within, style), group in groupby(
        spans, lambda span: (isinstance(span.content, str), span.within, span.style)
    ):
        if is_text:
            yield Span("".join(str(span.content) for span in group), within, style)
        else:
            yield from group


def _with_changes(spans: Iterable[Span]) -> Iterator[tuple[Sequence[Code], Sequence[Code], Span]]:
    """Yield each span after the pairs that close and open before it. A last span closes all."""
    old: tuple[Code, ...] = ()
    for span in [*spans, Span("")]:
        new, shared = span.within, 0
        while shared < min(len(old), len(new)) and old[shared] == new[shared]:
            shared += 1
        yield old[shared:][::-1], new[shared:], span
        old = new


def _with_ranges_as_pairs(spans: Sequence[Span]) -> list[Span]:
    """Make a pair of each range that has words, such as a comment's, so that it keeps them."""
    paired: list[Span] = []
    # Each open range has its first edge, and that edge's index in `paired`.
    starts: dict[Hashable, tuple[Code, int]] = {}
    for span in spans:
        code, within = span.content, span.within
        if isinstance(code, Code) and code.opens:
            starts[code.opens] = code, len(paired)
        elif isinstance(code, Code) and code.closes in starts:
            first, start = starts.pop(code.closes)
            inside = paired[start + 1 :]
            if paired[start].within == within and any(map(_count_letters, inside)):
                outer = (*within, Code("pair", first.opening, code.opening))
                paired[start:] = (
                    s._replace(within=outer + s.within[len(within) :]) for s in inside
                )
                # A range that crosses this one's end stays two edges.
                starts = {key: value for key, value in starts.items() if value[1] < start}
                continue
        paired.append(span)
    return paired


def _base_style(spans: Sequence[Span]) -> Code:
    """Choose the style that needs no tag. Words that the translation adds will get it too."""
    letters = Counter[Code]()
    # A link's style must not spread to the words around the link.
    outside = [span for span in spans if not span.within and _count_letters(span)]
    for span in outside or spans:
        letters[span.style] += _count_letters(span)
    enough = _MIN_BASE_SHARE * letters.total()
    base = max(letters, key=lambda style: (style.role == "pair", letters[style]))
    # A sentence may be bold for the most part, and its ordinary text is still the plain one.
    for style, count in letters.most_common():
        if count >= enough and style.role == "pair" and style.properties < base.properties:
            base = style
    return base


def _with_styles_as_pairs(spans: Sequence[Span], base: Code) -> Iterator[Span]:
    """Make each style other than the base the innermost pair of its text.

    A single space or a code has no style that shows. It joins the texts around it if they agree,
    so that a bookmark does not cut a bold phrase in two.
    """
    waiting: list[Span] = []
    previous: tuple[Code, ...] = ()
    for span in _merged(spans):
        if isinstance(span.content, Code) or span.content in ("", " "):
            waiting.append(span)
            continue
        pairs = span.within if span.style == base else (*span.within, span.style)
        for between in waiting:
            is_joined = pairs == previous and between.within == span.within
            yield Span(between.content, pairs if is_joined else between.within)
        yield Span(span.content, pairs)
        waiting = []
        previous = pairs
    yield from waiting


def _with_own_style(span: Span, styles: set[Code], base: Code) -> Span:
    """Undo `_with_styles_as_pairs`."""
    style = next((code for code in reversed(span.within) if code in styles), base)
    return Span(span.content, tuple(code for code in span.within if code not in styles), style)


def _to_xml(spans: Sequence[Span], codes: list[Code]) -> str:
    """Write spans as an item's XML. A tag's id is the place that its code gets in `codes`."""
    pieces: list[str] = []
    for closed, started, span in _with_changes(spans):
        pieces += (f"</{_PAIR_TAGS[code.role]}>" for code in closed)
        for code in started:
            pieces.append(f'<{_PAIR_TAGS[code.role]} id="{len(codes)}">')
            codes.append(code)
        if isinstance(span.content, Code):
            pieces.append(_SINGLE_TAGS[span.content.role].format(len(codes)))
            codes.append(span.content)
        else:
            pieces.append(html.escape(span.content, quote=False))
    return "".join(pieces)


def _from_xml(xml: str, codes: Sequence[Code], may_lack: bool) -> list[Span] | None:
    """Read a translation. Return None if its tags are not the source's, as a hook may cause."""
    by_id = {str(number): code for number, code in enumerate(codes)}
    missing = set() if may_lack else set(by_id)
    spans: list[Span] = []
    within: tuple[Code, ...] = ()
    done = 0
    for tag in _TAG.finditer(xml):
        # Even empty text is kept, so that a pair which has lost its words is still written.
        spans.append(Span(html.unescape(xml[done : tag.start()]), within))
        done = tag.end()
        tag_id = tag["single"] or tag["pair"]
        if tag_id is None and within:
            within = within[:-1]
        elif tag_id not in by_id:
            return None
        elif tag["pair"]:
            within = (*within, by_id[tag_id])
        else:
            spans.append(Span(by_id[tag_id], within))
        missing.discard(tag_id)
    spans.append(Span(html.unescape(xml[done:]), within))
    return None if missing or within else spans


def _in_edge_order(spans: Sequence[Span], codes: Sequence[Code]) -> Iterator[Span]:
    """Put the edges back in their first order, because a range must not end before it starts."""
    edges = (code for code in codes if code.role == "edge")
    for span in spans:
        if isinstance(span.content, Code) and span.content.role == "edge":
            yield span._replace(content=next(edges, span.content))
        else:
            yield span
