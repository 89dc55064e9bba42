"""A paragraph's glyphs as spans for the model, and their translation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import regex

from translator_server.files.inline import PLAIN, Code, Role, Span, translate_spans
from translator_server.files.kinds.pdf.lines import Line
from translator_server.files.kinds.pdf.marks import Bar, Glyph, Paint
from translator_server.files.kinds.pdf.paragraphs import PROSE_WIDTH, STOP, Paragraph
from translator_server.files.kinds.pdf.source_fonts import Look
from translator_server.files.passes import Part
from translator_server.text.prose import UNSPACED

RIGHT_TO_LEFT = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}"
# Stands for glyphs that are drawn again as they are.
KEPT = "\ufffc"
# Matches a character that another font may lack, or that would be read backwards.
_SPECIAL = regex.compile(rf"(?![©®™°])[\p{{So}}\ufffd{RIGHT_TO_LEFT}]")
# Matches kept glyphs with the digits and signs that make them one formula, as in `2x + y = 1`.
_FORMULA = regex.compile(rf"\d*{KEPT}(?:[-−+=<>/|()\[\]\d ]*{KEPT})*\d*(?: ?[+=<>] ?\d+)*")
# Matches what may be variables, such as `x` or `dx` but not `No`, or the name of a function.
_VARIABLE = regex.compile(
    r"(?<!\p{L})(?:(?P<function>sin|cos|tan|log|exp|lim|det|(?:arg)?(?:max|min))"
    r"|\p{Lu}|\p{Ll}{1,3})(?!\p{L})"
)
# groff sets the hyphens of `--help` as minus signs.
_MINUS_FOR_HYPHEN = regex.compile(r"−(?=[−\p{L}])")
# Matches a sign of an address, to which no program adds a hyphen.
_ADDRESS = regex.compile(r"@|://|www\.|/.*\.\p{Ll}{2}")
# Matches sentences of eight words or more, with no sign of code.
_SENTENCES = regex.compile(r"\p{Lu}\p{Ll}*(?:[,.]? \p{L}[-\p{L}'’]*| \d+){7,}[.!?]")
# Matches the start of a sentence that may be mostly a formula, such as `Since ` or `so that `.
_LEAD_IN = regex.compile(r" (?:\p{L}{1,3} )?\p{L}\p{Ll}{3,},? (?!=)")
# Matches a sign of a program's line, such as `=`, `{` or a final `);`.
_STATEMENT = regex.compile(r"[={}]|[\]) ];$")
_WORD = regex.compile(rf"\p{{L}}{{2}}|[{UNSPACED}]")
# Matches a word that is hardly a variable, such as `house` or `Yes`.
_PLAIN_WORD = regex.compile(rf"\p{{L}}{{4,}}|\p{{Lu}}\p{{Ll}}+|[{UNSPACED}]")
_UNSPACED = regex.compile(rf"[{UNSPACED}。、，]")
# Matches a space, a character of a script without spaces, or a word.
_TOKEN = regex.compile(rf" |[{UNSPACED}]\p{{P}}*|[^ {UNSPACED}]+")


class Style(NamedTuple):
    look: Look
    size: float
    rise: float
    paint: Paint
    bars: tuple[Bar, ...]


@dataclass(eq=False)
class Kept:
    """A formula, a piece of code or a symbol, which moves with its sentence."""

    glyphs: Sequence[Glyph]
    baseline: float


def read_spans(paragraph: Paragraph, words: set[str], is_typewritten: bool) -> list[Span]:
    """Return no spans for numbers, formulas and code. `words` are those of the page."""
    spans: list[Span] = []
    prose = ""
    if _SENTENCES.fullmatch(paragraph.text):
        glyphs = (glyph for line in paragraph.lines for glyph in line.glyphs)
        is_typewritten |= all(glyph.look.family == "mono" for glyph in glyphs)
    # In a formula, short words in italics are variables.
    is_in_italics = paragraph.look.is_italic and len(_PLAIN_WORD.findall(paragraph.text)) > 1
    for line in paragraph.lines:
        masked = _masked(line, line.text, lambda glyph: _is_kept(glyph, is_typewritten))
        if not is_in_italics and (_has_formula(line) or not _PLAIN_WORD.search(line.text)):
            masked = _without_variables(line, masked)
        spans = joined(spans, list(_line_spans(line, masked, paragraph.size)), words)
        prose += f" {masked}"
    if _has_formula(paragraph.lines[0]) and not _LEAD_IN.match(prose):
        letters = sum(map(len, _PLAIN_WORD.findall(prose)))
        if letters < 0.25 * len(prose.replace(" ", "")):
            return []
    return spans if _WORD.search(prose) and not _is_listing(paragraph.lines[0]) else []


def _is_listing(line: Line) -> bool:
    """LaTeX sets code in an ordinary face, whose letters it spreads or crowds to fill columns."""
    if not _STATEMENT.search(line.text):
        return False
    pairs = (pair for pair in pairwise(line.glyphs) if all(each.text.isalpha() for each in pair))
    gaps = [abs(second.left - first.right) for first, second in pairs]
    return sum(gap > 0.04 * line.size for gap in gaps) > len(gaps) / 2


def _has_formula(line: Line) -> bool:
    """Look for a mathematical font, or for an index on a letter in italics."""
    drawn = [glyph for glyph in line.glyphs if glyph.text != " "]
    has_index = any(one.look.is_italic and line.rise(other) < 0 for one, other in pairwise(drawn))
    return has_index or any(glyph.font.has_symbols for glyph in drawn)


def _without_variables(line: Line, masked: str) -> str:
    def replacement(word: regex.Match[str]) -> str:
        is_italic = all(glyph.look.is_italic for glyph in line.glyphs[word.start() : word.end()])
        is_function = word["function"] and _has_formula(line)
        return KEPT * len(word[0]) if is_italic or is_function else str(word[0])

    return str(_VARIABLE.sub(replacement, _masked(line, masked, line.rise)))


def _masked(line: Line, text: str, is_kept: Callable[[Glyph], object]) -> str:
    pairs = zip(line.glyphs, text, strict=True)
    return "".join(KEPT if each != " " and is_kept(glyph) else each for glyph, each in pairs)


def _is_kept(glyph: Glyph, is_typewritten: bool) -> bool:
    is_code = glyph.look.family == "mono" and not is_typewritten
    return is_code or glyph.font.has_symbols or bool(_SPECIAL.match(glyph.text))


def _line_spans(line: Line, masked: str, size: float) -> Iterator[Span]:
    def formatting(glyph: Glyph) -> tuple[tuple[object, ...], Style | None]:
        if glyph.text == " ":
            return glyph.anchors, None
        rise = line.rise(glyph)
        # Small capitals are capitals in a smaller size, and would cut each word in two.
        is_usual = not rise and (glyph.text.isupper() or abs(glyph.size - size) < 0.06 * size)
        own_size = size if is_usual else round(glyph.size, 1)
        return glyph.anchors, Style(glyph.look, own_size, rise, glyph.paint, glyph.bars)

    code_of = cache(_code)
    done = 0
    for start, end in [*(each.span() for each in _FORMULA.finditer(masked)), (len(masked), 0)]:
        for (anchors, style), glyphs in groupby(line.glyphs[done:start], formatting):
            text = _MINUS_FOR_HYPHEN.sub("-", "".join([glyph.text for glyph in glyphs]))
            yield Span(text, _pairs(anchors), code_of(style) if style else PLAIN)
        if kept := line.glyphs[start:end]:
            yield Span(Code("word", "", key=Kept(kept, line.baseline)), _pairs(kept[0].anchors))
        done = end


def _pairs(anchors: tuple[object, ...]) -> tuple[Code, ...]:
    return tuple(Code("pair", "", key=anchor) for anchor in anchors)


def _code(style: Style) -> Code:
    role: Role = "pair" if not style.rise else "superscript" if style.rise > 0 else "subscript"
    is_on = {"bold": style.look.is_bold, "italic": style.look.is_italic, "bars": style.bars}
    return Code(role, "", key=style, properties=frozenset(key for key in is_on if is_on[key]))


def _text(span: Span) -> str:
    return span.content if isinstance(span.content, str) else KEPT


def joined(first: list[Span], second: list[Span], words: set[str]) -> list[Span]:
    """Join two lines. A hyphen between them goes, unless the page shows that it belongs there."""
    if not first:
        return second
    last, end, start = first[-1], _text(first[-1]), _text(second[0])
    if broken := regex.search(r"(\p{L}+)([-‐\xad])$", end):
        head, tail = broken[1].lower(), regex.match(r"\p{L}*", start)[0].lower()
        are_words = {head, tail} <= words and head + tail not in words
        is_compound = are_words or f"{head}-{tail}" in words or bool(_ADDRESS.search(end + start))
        stays = broken[2] != "\xad" and (is_compound or not (start[:1].islower() or end.isupper()))
        return [*first[:-1], last._replace(content=end[:-1] + "-" * stays), *second]
    if isinstance(last.content, Code) and isinstance(kept := last.content.key, Kept):
        end = "".join(glyph.text for glyph in kept.glyphs)
    # Code and addresses break after a sign, where they have no space.
    if _UNSPACED.match(end[-1:]) or regex.search(r"\S[/—]$|\p{L}[-_]$", end):
        return first + second
    within = last.within if last.within == second[0].within else ()
    return [*first, Span(" ", within), *second]


def sequel_of(
    paragraph: Paragraph, page: list[Paragraph], overleaf: list[Paragraph]
) -> Paragraph | None:
    """Find where its last sentence goes on, in the next column or on the next page."""
    last, em = paragraph.lines[-1], paragraph.size
    if not paragraph.spans or STOP.search(last.text) or not _fills_column(paragraph, page):
        return None
    under = last.box.grown(0, 2 * em)
    for other in page[page.index(paragraph) + 1 :] + overleaf:
        if other.spans and (other.size, other.look.family) == (em, paragraph.look.family):
            is_higher = other.box.top > paragraph.box.top + em and other.box.left > last.box.right
            is_elsewhere = is_higher or other in overleaf
            if is_elsewhere and other.text[0].islower() and not other.carried:
                return other
            if len(other.lines) > 1 or (not is_elsewhere and other.box.overlaps(under)):
                break
    return None


def _fills_column(paragraph: Paragraph, page: list[Paragraph]) -> bool:
    """Tell whether its last line reaches the column's edge. A contents entry never counts."""
    last, em = paragraph.lines[-1].box, paragraph.size
    if last.width <= PROSE_WIDTH * em or last.right <= paragraph.box.right - 5 * em:
        return False
    columns = (each.box for each in page if each.lines[1:])
    is_flush = any(abs(column.right - last.right) < 5 * em for column in columns)
    has_leader = any(each.lines[0].is_leader and each.box.shares_y(last) for each in page)
    return is_flush and not has_leader


def translate(part: Part, paragraph: Paragraph, sequel: Paragraph | None, words: set[str]) -> None:
    """A sentence that goes on in `sequel` is translated whole, and shared out by length."""
    head: list[Span] = []
    if sequel:
        stops = (number for number, span in enumerate(sequel.spans, 1) if STOP.search(_text(span)))
        head = sequel.spans[: next(stops, None)]
        del sequel.spans[: len(head)]
    spans = joined(paragraph.spans, head, words) if head else paragraph.spans
    if translated := translate_spans(part, spans):
        paragraph.is_changed = True
        if sequel:
            sequel.is_changed = True
            translated, head = _cut(translated, 1 - _length(head) / _length(spans))
    if sequel:
        sequel.carried += head
    paragraph.spans = paragraph.carried + (translated or paragraph.spans)


def _length(spans: Sequence[Span]) -> int:
    return sum(len(_text(span)) for span in spans)


def _cut(spans: Sequence[Span], share: float) -> tuple[list[Span], list[Span]]:
    """Cut between two words, after about this share of the text."""
    tokens: list[Span] = []
    for span in spans:
        parts = _TOKEN.findall(span.content) if isinstance(span.content, str) else [span.content]
        tokens += (span._replace(content=part) for part in parts)
    enough = share * _length(spans)
    for number, end in enumerate(accumulate(len(_text(token)) for token in tokens)):
        if number and end > enough and regex.match(f"[ {UNSPACED}]", _text(tokens[number])):
            return tokens[:number], tokens[number:]
    return tokens, []
