"""Groups lines into paragraphs.

Lines that follow each other evenly, in one size and with no rule between them, form a stack.
A stack is then cut wherever a line was ended by its author, and not for lack of room.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import regex

from translator_server.files.inline import Span
from translator_server.files.kinds.pdf.geometry import Bands, Box, union
from translator_server.files.kinds.pdf.lines import Line
from translator_server.files.kinds.pdf.source_fonts import Look
from translator_server.text.prose import UNSPACED

# A line of this many ems is running text, and hardly a label or a cell.
PROSE_WIDTH = 14
# Matches the end of a sentence, such as `end.` or `end?”`.
STOP = regex.compile(r"[.!?:。！？][\"'”’)\]]*$")
# Matches a bullet, or a label such as `2.`, `(a)` or `3.1`, with the space after it. A doubtful
# one, such as `A.` or `12`, may as well start a sentence.
_MARKER = regex.compile(
    r"(?P<bullet>[•‣·∙＊\ufffd■-➿] ?)(?=[^\ufffd])"
    r"|(?:[-–—*]|\(?(?:\d{1,2}|[a-z]|[ivx]{2,4})[.)]|\[\d+\]) (?=\S)"
    r"|\d{1,2}(?:\.\d{1,2})+\.? (?=\p{Lu})"
    r"|(?P<doubtful>o|\(?[A-Z]{1,4}[.)]|(?:[A-Z]\.)?\d[\d.]*) (?=\S)"
)
# Matches the end of a line that must go on, such as `of`, `one,` or `exam-`.
_OPEN_END = regex.compile(r"(?: \p{Ll}{1,3}| &|\p{L}[-‐\xad,])$")
_FIRST_WORD = regex.compile(rf"[{UNSPACED}]|[^ ]+")


@dataclass(eq=False)
class Paragraph:
    lines: list[Line]
    has_marker: bool = False
    # What it says, and then its translation. Text that stays as it is has no spans.
    spans: list[Span] = field(default_factory=list)
    # The end of a translated sentence that began in the column before.
    carried: list[Span] = field(default_factory=list)
    is_changed: bool = False

    @cached_property
    def box(self) -> Box:
        """Ask for this, the text and the look only once the paragraph has all its lines."""
        return union(line.box for line in self.lines)

    @cached_property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @cached_property
    def look(self) -> Look:
        looks = Counter(glyph.look for line in self.lines for glyph in line.glyphs)
        return looks.most_common(1)[0][0]

    @property
    def size(self) -> float:
        return self.lines[0].size

    @cached_property
    def is_wide(self) -> bool:
        return self.box.width > PROSE_WIDTH * self.size

    @property
    def angle(self) -> int:
        return self.lines[0].glyphs[0].angle


def find_paragraphs(lines: list[Line], edges: Sequence[Box], margins: Box) -> list[Paragraph]:
    rules = Bands(edge for edge in edges if edge.width > edge.height)
    sides = Bands(edge for edge in edges if not edge.width)
    bands = Bands(lines, lambda line: line.box)
    stacks = _stacks(_with_initials(lines, bands), rules)
    return [paragraph for stack in stacks for paragraph in _cut(stack, sides, bands, margins)]


def _with_initials(lines: list[Line], bands: Bands[Line]) -> list[Line]:
    """A large initial becomes the first letter of the highest line beside it."""
    kept = list(lines)
    for initial in (line for line in lines if len(line.text) == 1 and line.text.isupper()):
        level = bands.level_with(initial.box)
        near = (line for line in level if abs(line.box.left - initial.box.right) < line.size)
        beside = [line for line in near if initial.size > 2 * line.size]
        if len(beside) > 1:
            line = max(beside, key=lambda line: line.baseline)
            line.glyphs[0].text = initial.text + line.glyphs[0].text
            line.attached += initial.glyphs
            kept.remove(initial)
    return kept


def _stacks(lines: list[Line], rules: Bands[Box]) -> list[list[Line]]:
    stacks: list[list[Line]] = []
    previous: list[Line] = []
    for line in lines:
        # A table is drawn row by row, so only running text may go on after another line.
        whole = (each for each in stacks[-4:] if not (each[-1].is_piece or line.is_piece))
        recent = [each for each in whole if _runs_on(each[-1], line, PROSE_WIDTH)]
        for stack in filter(None, [previous, *reversed(recent)]):
            if _is_next(stack, line, rules):
                break
        else:
            stacks.append(stack := [])
        stack.append(line)
        previous = stack
    return stacks


def _runs_on(above: Line, line: Line, min_width: float = 0) -> bool:
    """Tell whether the words show that a sentence goes on."""
    if STOP.search(above.text) or above.box.width < min_width * above.size:
        return False
    return line.text.lstrip('(“"')[:1].islower() or bool(_OPEN_END.search(above.text))


def _is_next(stack: list[Line], line: Line, rules: Bands[Box]) -> bool:
    above = stack[-1]
    pitch = (above.baseline - line.baseline) / line.size
    is_double_spaced = pitch < 2.5 and _runs_on(above, line, PROSE_WIDTH)
    usual = (stack[-2].baseline - above.baseline) / line.size if len(stack) > 1 else 1.45
    # A browser moves lines apart to make room for a superscript or a subscript.
    usual += min(0.5, max(map(abs, [*above.rises.values(), *line.rises.values()])) / line.size)
    if pitch < 0.8 or (pitch > usual + 0.25 and not (is_double_spaced and len(stack) == 1)):
        return False
    if abs(above.size - line.size) > 0.06 * line.size or not above.box.shares_x(line.box):
        return False
    between = above.box.clipped(line.box)._replace(bottom=line.baseline, top=above.baseline)
    crossing = filter(between.shares_x, rules.level_with(between))
    return not any(rule.width > between.width - 1 for rule in crossing)


def _cut(
    stack: list[Line], sides: Bands[Box], lines: Bands[Line], margins: Box
) -> Iterator[Paragraph]:
    box, em = union(line.box for line in stack), stack[0].size
    full_lines = sum(line.box.right > box.right - 0.12 * box.width for line in stack)
    # `limit` is the right edge at which lines wrap, unless a rule or a picture comes first.
    if box.width < min(PROSE_WIDTH * em, margins.width / 2):
        limit = math.inf
    elif full_lines >= max(3, len(stack) / 3):
        limit = box.right
    else:
        beside = [each.box.left for each in lines.level_with(box) if each.box.left >= box.right]
        limit = min([margins.right, *beside]) - 0.5 * em
    paragraph = None
    for line in stack:
        marker, starts_item = _marker(line)
        # A bullet or a box to tick may be a shape.
        before = line.box._replace(left=line.box.left - 1.5 * em, right=line.box.left)
        marks = filter(before.shares_x, sides.level_with(before))
        starts_item |= any(each.height < em for each in marks)
        if paragraph and not starts_item:
            above = paragraph.lines[-1]
            level = [each.left for each in sides.level_with(above.box.grown(0, em))]
            wall = min((x for x in level if x > above.box.right), default=math.inf) - 0.5 * em
            is_outdented = paragraph.has_marker and line.box.left < above.box.left - 0.3 * em
            is_marked = marker and (is_outdented or not above.text[-1].islower())
            if not is_marked and _goes_on(paragraph, line, min(wall, box.right), min(wall, limit)):
                paragraph.lines.append(line)
                continue
        if paragraph:
            yield paragraph
        if marker:
            yield Paragraph([Line(line.glyphs[: len(marker.rstrip())])])
            attached, line = line.attached, Line(line.glyphs[len(marker) :])
            line.attached = attached
        paragraph = Paragraph([line], has_marker=bool(marker) or starts_item)
    if paragraph:
        yield paragraph


def _marker(line: Line) -> tuple[str, bool]:
    """Return what may be a list's marker, and whether it surely is: a wide space sets it off."""
    # A large bracket, which hangs from above its line, may have no more text than a bullet has.
    if not (match := _MARKER.match(line.text)) or line.rise(line.glyphs[0]) > 0.6 * line.size:
        return "", False
    first, *others = [each.box.width for each in line.glyphs if each.text == " "] or [0]
    # TeX widens the space after a full stop, as in a line that starts with `4.1. Then`.
    least = 1.4 * min(others, default=0.3 * line.size)
    if match[0].endswith(". ") and not match["doubtful"]:
        least *= 2
    is_sure = bool(match["bullet"]) or first > least
    return ("" if match["doubtful"] and not is_sure else match[0]), is_sure


def _goes_on(paragraph: Paragraph, line: Line, longest: float, limit: float) -> bool:
    """`longest` is where the stack's longest line ends, and `limit` where a line has to."""
    above, em = paragraph.lines[-1], line.size
    shift = line.box.left - above.box.left
    is_centred = abs(shift) > 0.1 * em > abs(line.box.centre - above.box.centre)
    word = line.glyphs[_FIRST_WORD.match(line.text).end() - 1].right - line.box.left
    reach = above.box.right + (word + 0.6 * em) / (2 if is_centred else 1)
    if not any(map(str.isalpha, above.text)) or line.is_leader:
        return False
    if abs(shift) > 4 * em and any(glyph.font.has_symbols for glyph in line.glyphs + above.glyphs):
        # One of the two is a formula on a line of its own.
        return False
    looks = [{glyph.look for glyph in each.glyphs} for each in (above, line)]
    if looks[0].isdisjoint(looks[1]) and not _runs_on(above, line, PROSE_WIDTH):
        return False
    if _runs_on(above, line) and " " in above.text and reach > longest - 0.15 * above.box.width:
        return True
    # An outdent may end a first line's indent, unless the look changes too, as for a new term.
    is_new = len(paragraph.lines) > 1 or above.glyphs[-1].look not in looks[1]
    is_indented = shift > 0.5 * em or (shift < -0.5 * em and is_new)
    return reach > limit and not (is_indented and not is_centred and STOP.search(above.text))
