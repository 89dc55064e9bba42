"""Finds each paragraph's alignment, and the free space that its translation may take.

A paragraph grows sideways, and then downwards, until it meets text or the edge of a shape. What
it has taken stands in the way of the next, so no two rooms overlap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from translator_server.files.kinds.pdf.geometry import Bands, Box, union
from translator_server.files.kinds.pdf.lines import Line
from translator_server.files.kinds.pdf.marks import Shape
from translator_server.files.kinds.pdf.paragraphs import Paragraph

Alignment = Literal["left", "centre", "right", "justified"]
# Edges within this many points of each other are aligned.
_TOLERANCE = 0.8
# New text stays this many ems away from what is beside it.
_PADDING = 0.3
# A line that starts within this many ems of a bullet or a border is aligned to the left.
_BESIDE = 0.6
# This share of the gap below a paragraph may be taken.
_GAP_SHARE = 0.6


@dataclass
class Room:
    box: Box
    alignment: Alignment
    # Whether it lies between two rules, as a cell does.
    is_cell: bool
    # Whether it is a line that belongs with what is beside it, such as a bullet or a label.
    is_in_row: bool
    # What reaches into the box, as a picture does that the text flows around.
    intruders: list[Box]


def find_margins(page: Box, lines: Sequence[Line]) -> Box:
    """Return the part of a page that text may take."""
    text = union(line.box for line in lines)
    margin = max(0, min(text.left - page.left, page.right - text.right, 0.12 * page.width))
    margins = union([page.grown(-margin, -min(margin, 0.08 * page.height)), text])
    # Running text shows where the margin really is.
    if sum(line.box.right > text.right - 0.03 * page.width for line in lines) > 3:
        is_near = margins.right - text.right < 0.15 * page.width
        return margins._replace(right=text.right) if is_near else margins
    return margins


def find_seams(shapes: dict[Shape, Box]) -> set[Box]:
    """Return the sides at which two boxes of one colour meet. A reader sees no border there."""
    filled = [(box.edges(), shape.paint) for shape, box in shapes.items() if box.width]
    lefts = {(edges[0], paint) for edges, paint in filled}
    return {edges[1] for edges, paint in filled if paint and (edges[1], paint) in lefts}


class FreeSpace:
    def __init__(
        self, paragraphs: list[Paragraph], edges: list[Box], seams: set[Box], margins: Box
    ) -> None:
        self.paragraphs, self._seams, self._margins = paragraphs, seams, margins
        self._edges, self._edges_by_x = Bands(edges), Bands(edges, Box.flipped)
        self._texts = Bands(paragraphs, lambda each: each.box)
        self._lines = Bands(line.box for each in paragraphs for line in each.lines)
        self._taken = {each: each.box for each in paragraphs}
        # New text may replace the dots that lead to a page's number, except the last few.
        for leader in (each for each in paragraphs if each.lines[0].is_leader):
            self._taken[leader] = leader.box._replace(left=leader.box.right - leader.size)
        # A heading must not reach into a gap in the next column.
        prose = (each for each in paragraphs if each.is_wide and len(each.lines) > 2)
        self._columns = Bands(each.box.grown(0, 4 * each.size) for each in prose)

    def share_out(self) -> dict[Paragraph, Room]:
        translated = (each for each in self.paragraphs if each.spans or each.is_changed)
        rooms = {paragraph: self._widen(paragraph) for paragraph in translated}
        texts_by_x = Bands(self.paragraphs, lambda each: self._taken[each].flipped())
        for paragraph, room in rooms.items():
            room.box = self._taken[paragraph] = self._deepened(paragraph, texts_by_x)
        return rooms

    def _widen(self, paragraph: Paragraph) -> Room:
        box, em, margins = paragraph.box, paragraph.size, self._margins
        core = _core(box, em)
        edges = self._edges.level_with(core)
        others = [each for each in self._texts.level_with(core) if each is not paragraph]
        texts = [self._taken[each] for each in others]
        beside = [*edges, *texts, *self._columns.level_with(core)]
        left = max((each.right for each in beside if each.right <= core.left), default=-math.inf)
        ahead = [each for each in beside if each.left >= core.right]
        right = min((each.left for each in ahead), default=math.inf)
        border = min((each.left for each in ahead if each not in self._seams), default=math.inf)
        for text in filter(core.shares_x, texts):
            # A cell may be clipped where the next one starts, so that their boxes overlap.
            left = box.left if text.left < core.left and text.right < core.right else left
            right = box.right if text.right > core.right and text.left > core.left else right
        between = box._replace(left=left, right=right)
        is_cell = {left, right} <= {edge.left for edge in edges}
        is_framed = is_cell or box.left - left < _BESIDE * em
        alignment = _alignment(paragraph, self._lines, between if is_framed else margins)
        # A paragraph that lies within a taller one's box does not grow, and the other avoids it.
        if not any(each.shares_x(core) and each.height > box.height for each in texts):
            walls = between.grown(-_PADDING * em, 0).clipped(self._row(core))
            if box.right < right < border and alignment == "left" and len(paragraph.lines) == 1:
                # As in a spreadsheet, a label may run on into an empty cell.
                walls = walls._replace(right=border - _PADDING * em)
            self._taken[paragraph] = _widened(box, union([box, walls.clipped(margins)]), alignment)

        has_neighbour = paragraph.has_marker or not all(each.is_wide for each in others)
        is_in_row = has_neighbour and not is_cell and len(paragraph.lines) == 1
        # What crosses the old text, as a background does, may cross the new text too.
        own = [_core(line.box, em) for line in paragraph.lines]
        inside = filter(core.shares_x, edges + texts)
        intruders = [each for each in inside if not any(map(each.overlaps, own))]
        return Room(self._taken[paragraph], alignment, is_cell, is_in_row, intruders)

    def _row(self, core: Box) -> Box:
        """In a table without vertical rules, a row ends where its horizontal rules do."""
        in_column = self._edges_by_x.level_with(core.flipped())
        rules = [each for each in in_column if each.left <= core.left < core.right <= each.right]
        rules.sort(key=lambda rule: rule.top)
        for below, above in pairwise(rules):
            if below.top < core.bottom < above.top and abs(below.right - above.right) < _TOLERANCE:
                return union([below, above])
        return self._margins

    def _deepened(self, paragraph: Paragraph, texts_by_x: Bands[Paragraph]) -> Box:
        box = self._taken[paragraph]
        core = _core(box, paragraph.size)
        texts = texts_by_x.level_with(core.flipped())
        others = [self._taken[each] for each in texts if each is not paragraph]
        in_column = {*self._edges_by_x.level_with(core.flipped()), *others}
        tops = [each.top for each in in_column - self._seams if each.bottom < core.bottom]
        gap = max(0, box.bottom - max([self._margins.bottom, *tops]))
        return box._replace(bottom=box.bottom - max(_GAP_SHARE * gap, gap - paragraph.size))


def _core(box: Box, em: float) -> Box:
    """Trim a text's box, as its neighbours may overlap its rim."""
    return box.grown(-0.1 * em, -0.25 * em)


def _alignment(paragraph: Paragraph, lines: Bands[Box], frame: Box) -> Alignment:
    """`lines` are all those of the page, and `frame` is the paragraph's cell or the margins."""
    box, own = paragraph.box, [line.box for line in paragraph.lines]

    def aligned(boxes: Sequence[Box], side: str) -> int:
        return sum(abs(getattr(each, side) - getattr(box, side)) < _TOLERANCE for each in boxes)

    if len(own) > 1:
        is_flush_left = aligned(own[1:], "left") == len(own) - 1
        if aligned(own, "centre") == len(own) > aligned(own, "left"):
            return "centre"
        if aligned(own, "right") == len(own) > 1 + is_flush_left and aligned(own, "left") == 1:
            return "right"
        is_flush_right = paragraph.is_wide and aligned(own[:-1], "right") == len(own) - 1
        return "justified" if is_flush_right and aligned(lines.all, "right") > 2 else "left"
    before, after, em = box.left - frame.left, frame.right - box.right, paragraph.size
    if paragraph.has_marker or before < _BESIDE * em:
        return "left"
    # A single line is aligned as its frame shows, or as most of the lines near it are.
    near = filter(box.shares_x, lines.level_with(box.grown(0, 6 * em)))
    others = [each for each in near if abs(each.width - box.width) > 2]
    votes: dict[Alignment, float] = {
        "left": aligned(others, "left") + 0.5,
        "centre": aligned(others, "centre") + 2 * (abs(before - after) < 3),
        "right": aligned(others, "right") / 2 + (after < em < before / 2),
    }
    return max(votes, key=votes.__getitem__)


def _widened(box: Box, walls: Box, alignment: Alignment) -> Box:
    if alignment == "centre":
        return box.grown(min(box.left - walls.left, walls.right - box.right), 0)
    if alignment == "right":
        return box._replace(left=walls.left)
    return box._replace(right=walls.right) if alignment == "left" else box
