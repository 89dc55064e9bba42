"""Groups glyphs into lines. A line ends at a rule or a wide gap, so each cell has its own.

Programs draw text in reading order, with few exceptions. That order keeps columns apart better
than any measure of the gaps does.
"""

import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter, itemgetter
from statistics import median

import regex

from translator_server.files.kinds.pdf.geometry import Bands, Box
from translator_server.files.kinds.pdf.marks import ASCENT, DESCENT, Bar, Glyph, Shape

# All distances are in ems.
_MIN_SPACE = 0.13
_MAX_SPACE = 1.05
_MAX_JUSTIFIED_SPACE = 3
_MAX_INLINE_HEIGHT = 1.7
# Matches the dots that lead to a page's number, or a blank to write on.
_FILLER = regex.compile(r" ?(?:[.·…] ?){5,}| ?_{3,} ?")
# TeX draws these accents by themselves, and then the letter under them.
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip("`´ˆ˜¯˘˙¨˚˝ˇ¸", _COMBINING, strict=True))


class Line:
    def __init__(self, glyphs: list[Glyph]) -> None:
        # Each gap between words has one space here, which the page itself may not draw.
        self.glyphs = glyphs
        # This has one character for each glyph, so that a match's offsets count glyphs.
        self.text = "".join([glyph.text[-1:] or "\u200b" for glyph in glyphs])
        exact_places = Counter(map(attrgetter("size", "baseline"), glyphs))
        places = Counter[tuple[float, float]]()
        for (size, baseline), count in exact_places.items():
            places[round(size, 1), round(baseline, 2)] += count
        # Superscripts and small capitals may outnumber the ordinary glyphs, but not by far.
        self.size, self.baseline = max(places, key=lambda place: places[place] * place[0] ** 4)
        # For each baseline: how far a superscript is above the line's own, or a subscript below.
        self.rises: dict[float, float] = {}
        for _, baseline in exact_places:
            rise = baseline - self.baseline
            self.rises[baseline] = round(rise, 1) if abs(rise) > 0.1 * self.size else 0
        bottom, top = self.baseline - DESCENT * self.size, self.baseline + ASCENT * self.size
        self.box = Box(glyphs[0].left, bottom, max([glyph.right for glyph in glyphs]), top)
        # These go when the line does: its shadow, its initial, and its bars.
        self.attached: list[Glyph | Shape] = []
        # Whether an icon or a frame has cut its row into pieces, which are no columns.
        self.is_piece = False
        self.is_leader = bool(_FILLER.fullmatch(self.text)) and "_" not in self.text

    def rise(self, glyph: Glyph) -> float:
        return self.rises[glyph.baseline]


def find_lines(glyphs: Sequence[Glyph], shapes: dict[Shape, Box]) -> list[Line]:
    bands = Bands(shapes.items(), itemgetter(1))
    rows = [Line(spaced) for row in _rows(glyphs) if (spaced := _spaced(row))]
    ends = sorted(row.box.right for row in rows)
    lines: list[Line] = []
    for row in rows:
        lines += _split(row, bands, _widest_space(row, lines[-1] if lines else None, ends))
    order = {line: number for number, line in enumerate(lines)}
    merged: list[Line] = []
    # Some programs draw a line's bold words after all the others.
    for line in sorted(lines, key=lambda line: (round(line.baseline), line.box.left)):
        if merged and _touches(last := merged[-1], line):
            row = Line(_spaced(last.glyphs + line.glyphs))
            parts = list(_split(row, bands, _widest_space(row, None, ends)))
            order |= dict.fromkeys(parts, min(order[last], order[line]))
            merged[-1:] = parts
        else:
            merged.append(line)
    return _without_shadows(sorted(merged, key=order.__getitem__))


def _touches(first: Line, second: Line) -> bool:
    end, start = first.glyphs[-1], second.glyphs[0]
    is_near = abs(start.left - end.right) < 0.4 * start.size
    return is_near and _follows(end, start) and not end.is_cut


def _rows(glyphs: Sequence[Glyph]) -> Iterator[list[Glyph]]:
    row: list[Glyph] = []
    for glyph in glyphs:
        if glyph.is_hidden or not _goes_on(row, glyph) or row[-1].is_cut:
            yield row
            row = []
        if not glyph.is_hidden:
            row.append(glyph)
    yield row


def _goes_on(row: list[Glyph], glyph: Glyph) -> bool:
    if row and _follows(row[-1], glyph):
        return True
    # A fraction's lower half is level with the text before the fraction.
    return any(_follows(each, glyph) for each in row[-6:-1])


def _follows(before: Glyph, glyph: Glyph) -> bool:
    small, large = before.size, glyph.size
    if small > large:
        small, large = large, small
    upper = glyph if glyph.baseline > before.baseline else before
    # TeX hangs a root, a sum or a large bracket from a baseline of its own, above the line.
    hangs = upper.font.has_symbols and abs(glyph.left - before.right) < large / 2
    is_level = abs(glyph.baseline - before.baseline) < (1.15 if hangs else 0.6) * large
    return is_level and large < 2.2 * small and glyph.left > before.left - large / 2


def _spaced(row: list[Glyph]) -> list[Glyph]:
    """Put one space into each gap, whether the page draws none there or several."""
    drawn = [(number, glyph) for number, glyph in enumerate(row) if glyph.text != " "]
    gaps = [after.left - before.right for (_, before), (_, after) in pairwise(drawn)]
    # A heading may have space between all its letters. The dots of a leader do not count.
    inner = [gap for gap, (_, before) in zip(gaps, drawn, strict=False) if before.text.isalnum()]
    tracking = max(0, median(inner)) if len(inner) > 3 else 0
    spaced = [glyph for _, glyph in drawn[:1]]
    for gap, ((start, before), (end, after)) in zip(gaps, pairwise(drawn), strict=True):
        least = _MIN_SPACE * after.size + (tracking if tracking < 0.5 * after.size else 0)
        if before.text in _ACCENTS and gap < -0.2 * after.size:
            letter = after.text.replace("ı", "i") + _ACCENTS[before.text]
            before.text, after.text = "", unicodedata.normalize("NFC", letter)
        elif gap > least or (end > start + 1 and gap > 0.05 * after.size):
            space = replace(before, text=" ", code=b"", left=before.right, right=after.left)
            space.anchors = tuple(each for each in before.anchors if each in after.anchors)
            spaced.append(space)
        spaced.append(after)
    return spaced


def _split(whole: Line, shapes: Bands[tuple[Shape, Box]], widest_space: float) -> Iterator[Line]:
    row = whole.glyphs
    middle = whole.baseline + 0.3 * whole.size
    # A rule or an icon divides a line, and so does the side of a box that is no mere highlight.
    dividers: list[Box] = []
    for shape, box in shapes.level_with(whole.box._replace(bottom=middle, top=middle)):
        if box.shares_x(whole.box):
            has_sides = box.height > whole.size and not (shape.paint and _hugs(box, whole))
            dividers += box.edges()[:2] if has_sides else [box]
    cuts, has_icon = {0, len(row)}, False
    for number, gap in ((number, each) for number, each in enumerate(row) if each.text == " "):
        heights = [box.height for box in dividers if gap.left < box.left <= box.right < gap.right]
        has_icon |= bool(heights) and max(heights) <= _MAX_INLINE_HEIGHT * whole.size
        if heights or gap.right - gap.left > widest_space * whole.size:
            cuts.add(number)
    for filler in _FILLER.finditer(whole.text):
        cuts |= set(filler.span())
    for start, end in pairwise(sorted(cuts)):
        text = whole.text[start:end]
        if text.strip(" ") == whole.text:
            yield whole
        elif text.strip(" "):
            first = start + len(text) - len(text.lstrip(" "))
            line = Line(row[first : start + len(text.rstrip(" "))])
            line.is_piece = has_icon
            yield line


def _hugs(box: Box, line: Line) -> bool:
    """A highlight is about as high as its line, and ends near a letter. A form's field does not."""
    ends = (glyph.right for glyph in line.glyphs if glyph.text != " ")
    is_low = box.height <= _MAX_INLINE_HEIGHT * line.size
    return is_low and any(abs(box.right - end) < line.size for end in ends)


def _widest_space(row: Line, above: Line | None, ends: Sequence[float]) -> float:
    """A justified line has wide spaces too, but unlike the gaps in a table they are all alike."""
    spaces = [(each.right - each.left) / row.size for each in row.glyphs if each.text == " "]
    if not spaces or sum(map(str.islower, row.text)) < len(row.text) / 2:
        return _MAX_SPACE
    if above and abs(above.box.left - row.box.left) + abs(above.box.right - row.box.right) < 0.5:
        return 2 * _MAX_JUSTIFIED_SPACE
    usual = median(spaces)
    alike = sum(abs(space - usual) < 0.15 * usual for space in spaces)
    if alike < max(2, len(spaces) / 2) or min(spaces) < usual / 3:
        return _MAX_SPACE
    # Gaps in a table may be alike by chance. A justified line also ends where others do.
    end, slack = row.box.right, 0.2 * row.size
    is_flush = bisect(ends, end + slack) - bisect(ends, end - slack) > 2
    if usual > _MAX_SPACE and not is_flush:
        return _MAX_SPACE
    # TeX stretches the space after a full stop the most.
    stretch = 5 if is_flush and ". " in row.text else 3
    return max(_MAX_SPACE, min(stretch * usual, _MAX_JUSTIFIED_SPACE))


def _without_shadows(lines: list[Line]) -> list[Line]:
    """A shadow, or a faked bold face, is the same text drawn twice."""
    kept: list[Line] = []
    by_text: dict[str, Line] = {}
    for line in reversed(lines):
        upper = by_text.get(line.text)
        if upper and upper.box.grown(0, -0.6 * line.size).overlaps(line.box):
            upper.attached += line.glyphs
        else:
            by_text[line.text] = line
            kept.append(line)
    return kept[::-1]


def attach_bars(lines: Sequence[Line], shapes: dict[Shape, Box]) -> None:
    """Move the shapes that start and end with a line's glyphs from `shapes` to those glyphs."""
    bands = Bands(lines, lambda line: line.box.grown(0, 0.2 * line.size))
    for shape, box in list(shapes.items()):
        for line in bands.level_with(box) if shape.paint and box.width > 0.5 * box.height else ():
            reach = line.box.grown(0.45 * line.size, 0.35 * line.size)
            if not (reach.holds(*box[:2]) and reach.holds(*box[2:])):
                continue
            glyphs = [each for each in line.glyphs if box.left < each.box.centre < box.right]
            if shape.paint and glyphs:
                bar = Bar(round(box.bottom - line.baseline, 1), round(box.height, 1), shape.paint)
                if [each.text for each in glyphs] == [" "] and glyphs[0].look.family != "mono":
                    # TeX draws an underscore as a rule.
                    glyphs.pop().text = "_"
                for glyph in glyphs:
                    glyph.bars += (bar,)
                line.attached.append(shape)
                del shapes[shape]
                break
