"""Breaks a translation into lines, at the largest scale at which it fits its room.

The paragraphs of one style on a page share a scale, so that the page looks even. A label among
running text, or a paragraph that needs much less, goes on shrinking alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from translator_server.files.kinds.pdf.geometry import Box
from translator_server.files.kinds.pdf.marks import ASCENT, DESCENT
from translator_server.files.kinds.pdf.paragraphs import Paragraph
from translator_server.files.kinds.pdf.room import Room
from translator_server.files.kinds.pdf.shaping import Piece, Word, in_visual_order

_STEP = 0.975
# Below this scale, each line takes a word whatever is in its way, so that the search ends.
_LAST_RESORT_SCALE = 0.05
_MIN_SHARED_SCALE, _OUTLIER_SCALE = 0.81, 0.76
# Shrunken glyphs also become narrower, by up to a tenth. That shows less than a smaller size.
_MIN_NARROWING = 0.9
# From one baseline to the next, in ems.
_USUAL_PITCH, _MIN_PITCH = 1.2, 1.08
# A justified line stays ragged if its spaces would have to grow by more than this many ems.
_MAX_STRETCH = 0.9


class Placed(NamedTuple):
    piece: Piece
    left: float
    right: float
    baseline: float


class Setting(NamedTuple):
    """A paragraph as it will be drawn."""

    scale: float
    width_scale: float
    lines: list[list[Placed]]


@dataclass
class Fitting:
    paragraph: Paragraph
    room: Room
    words: Sequence[Word]
    is_right_to_left: bool

    def largest(self, scale: float) -> Setting:
        return next(filter(None, (self._at(scale * _STEP**step) for step in count())))

    def _at(self, scale: float) -> Setting | None:
        lines, em = self.paragraph.lines, self.paragraph.size
        drop = lines[0].baseline - lines[-1].baseline
        pitch = drop / (len(lines) - 1) if len(lines) > 1 else _USUAL_PITCH * em
        tight = min(pitch, max(_MIN_PITCH * em, 0.9 * pitch))
        width_scale = scale * max(scale, _MIN_NARROWING)
        for each in (pitch, tight):
            if (placed := self._lines(scale, width_scale, each * scale)) is not None:
                return Setting(scale, width_scale, placed)
        return None

    def _lines(self, scale: float, width_scale: float, pitch: float) -> list[list[Placed]] | None:
        em = self.paragraph.size
        baseline = self.paragraph.lines[0].baseline
        lines: list[list[Placed]] = []
        done = 0
        while done < len(self.words):
            if baseline - DESCENT * em * scale < self.room.box.bottom - 0.01:
                return None
            slot = self._slot(baseline, scale, is_first=not lines)
            pieces: list[Piece] = []
            width = 0.0
            for word in self.words[done:]:
                width += sum(piece.width for piece in word) * width_scale
                space = word[-1].width * width_scale if word[-1].is_space else 0
                if width - space > slot.width + 0.01 and (pieces or scale > _LAST_RESORT_SCALE):
                    break
                pieces += word
                done += 1
            if not pieces:
                return None
            lines.append(list(self._placed(pieces, slot, baseline, width_scale, done)))
            baseline -= pitch
        return lines

    def _slot(self, baseline: float, scale: float, is_first: bool) -> Box:
        """Return the part of the room that a line may take."""
        paragraph, em = self.paragraph, self.paragraph.size
        left, _, right, _ = self.room.box
        if self.room.alignment in ("left", "justified") and paragraph.lines[1:]:
            later = min(line.box.left for line in paragraph.lines[1:])
            indent = (paragraph.lines[0].box.left if is_first else later) - left
            is_mirrored = self.is_right_to_left and not self.room.intruders
            left, right = (left, right - indent) if is_mirrored else (left + indent, right)
        slot = Box(left, baseline - DESCENT * em * scale, right, baseline + ASCENT * em * scale)
        old = min(paragraph.lines, key=lambda line: abs(line.baseline - baseline)).box
        intruders = self.room.intruders if scale > _LAST_RESORT_SCALE else []
        for intruder in filter(slot.shares_y, intruders):
            if intruder.centre < old.centre:
                left = max(left, intruder.right + 0.4 * em)
            else:
                right = min(right, intruder.left - 0.4 * em)
        return slot._replace(left=left, right=right)

    def _placed(
        self, pieces: list[Piece], slot: Box, baseline: float, width_scale: float, done: int
    ) -> Iterator[Placed]:
        while pieces and pieces[-1].is_space:
            pieces.pop()
        slack = slot.width - sum(piece.width for piece in pieces) * width_scale
        alignment, stretch = self.room.alignment, 0.0
        spaces = sum(piece.is_space for piece in pieces)
        is_justified = alignment == "justified" and done < len(self.words)
        if is_justified and slack < spaces * _MAX_STRETCH * self.paragraph.size:
            stretch, slack = slack / max(spaces, 1), 0
        if alignment != "centre" and self.is_right_to_left and not self.room.is_in_row:
            alignment = "right"
        left = slot.left + slack * {"centre": 0.5, "right": 1}.get(alignment, 0)
        for piece in in_visual_order(pieces):
            right = left + piece.width * width_scale + stretch * piece.is_space
            yield Placed(piece, left, right, baseline)
            left = right


def fit(fittings: Sequence[Fitting]) -> Mapping[Paragraph, Setting]:
    styles: dict[object, list[Fitting]] = {}
    for each in fittings:
        style = each.paragraph.look, each.paragraph.size, each.room.is_cell
        styles.setdefault(style, []).append(each)
    scales: dict[Paragraph, float] = {}
    for group in styles.values():
        leading = [each for each in group if each.paragraph.is_wide] or group
        needs = [each.largest(1).scale for each in leading if each.paragraph.is_changed]
        usual = [need for need in needs if need > _OUTLIER_SCALE]
        deciding = usual if len(usual) > len(needs) / 2 else needs
        shared = max(_MIN_SHARED_SCALE, min(deciding, default=1))
        scales |= {each.paragraph: shared for each in group}
    # A name that the model has left alone is drawn again only to match the others.
    drawn = (each for each in fittings if each.paragraph.is_changed or scales[each.paragraph] < 1)
    return {each.paragraph: each.largest(scales[each.paragraph]) for each in drawn}
