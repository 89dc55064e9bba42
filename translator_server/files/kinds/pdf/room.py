"""Finds each paragraph's alignment, and the free space that its translation may take.

A paragraph grows sideways, and then downwards, until it meets text or the edge of a shape. What
it has taken is an obstacle to the next, so no two rooms overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from translator_server.files.kinds.pdf.geometry import Box, union
from translator_server.files.kinds.pdf.lines import Line
from translator_server.files.kinds.pdf.paragraphs import Paragraph

Alignment = Literal["left", "centre", "right", "justified"]
# Edges within this many points of each other are aligned.
_TOLERANCE = 0.8
# New text stays this many ems away from what is beside it.
_PADDING = 0.3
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
    intruders: list[Box] = field(default_factory=list)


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


def find_rooms(
    paragraphs: Sequence[Paragraph], edges: Sequence[Box], margins: Box
) -> dict[Paragraph, Room]:
    lines = [line.box for each in paragraphs for line in each.lines]
    # The dots that lead to a page's number give way, but the last few.
    taken = {
        each: each.box._replace(left=each.box.right - each.size)
        if each.lines[0].is_leader
        else each.box
        for each in paragraphs
    }
    # A heading must not reach into a gap in the next column.
    columns = [
        each.box.grown(0, 4 * each.size) for each in paragraphs if each.is_wide and each.lines[2:]
    ]
    rooms: dict[Paragraph, Room] = {}
    for paragraph in (each for each in paragraphs if each.spans or each.is_changed):
        box, em = paragraph.box, paragraph.size
        core = box.grown(-0.1 * em, -0.15 * em)
        others = [other for each, other in taken.items() if each is not paragraph]
        level = [each for each in (*edges, *others) if each.shares_y(core)]
        beside = level + [each for each in columns if each.shares_y(core)]
        left = max((each.right for each in beside if each.right <= core.left), default=None)
        right = min((each.left for each in beside if each.left >= core.right), default=None)
        rules = {edge.left for edge in edges if edge.shares_y(core)}
        is_cell = left in rules and right in rules
        walls = box._replace(
            left=margins.left if left is None else max(margins.left, left + _PADDING * em),
            right=margins.right if right is None else min(margins.right, right - _PADDING * em),
        )
        frame = box._replace(left=left, right=right) if is_cell and left and right else margins
        alignment = _alignment(paragraph, lines, frame)
        labels = (each.box for each in paragraphs if each is not paragraph and not each.is_wide)
        has_neighbour = paragraph.has_marker or any(map(core.shares_y, labels))
        is_in_row = has_neighbour and not is_cell and len(paragraph.lines) == 1
        room = rooms[paragraph] = Room(box, alignment, is_cell, is_in_row)
        inside = [each for each in level if each.shares_x(core)]
        if not any(each in others and each.height > box.height for each in inside):
            room.box = taken[paragraph] = _widened(box, union([box, walls]), alignment)
        own = [line.box.grown(-0.1 * em, -0.15 * em) for line in paragraph.lines]
        room.intruders = [each for each in inside if not any(map(each.overlaps, own))]
    for paragraph, room in rooms.items():
        box = room.box
        core = box.grown(-0.1 * paragraph.size, -0.3 * paragraph.size)
        others = [other for each, other in taken.items() if each is not paragraph]
        below = [
            each for each in (*edges, *others) if each.shares_x(core) and each.bottom < core.bottom
        ]
        floor = max([margins.bottom, *(each.top for each in below)])
        gap = max(0, box.bottom - floor)
        room.box = box._replace(bottom=box.bottom - max(_GAP_SHARE * gap, gap - paragraph.size))
        taken[paragraph] = room.box
    return rooms


def _alignment(paragraph: Paragraph, lines: Sequence[Box], frame: Box) -> Alignment:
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
        is_flush_right = aligned(own[:-1], "right") == len(own) - 1 and aligned(lines, "right") > 2
        return "justified" if is_flush_right and paragraph.is_wide else "left"
    before, after, em = box.left - frame.left, frame.right - box.right, paragraph.size
    if paragraph.has_marker or before < 0.6 * em:
        return "left"
    # A single line is aligned as its frame shows, or as most of the lines near it are.
    near = box.grown(0, 6 * em)
    others = [each for each in lines if each.overlaps(near) and abs(each.width - box.width) > 2]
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
