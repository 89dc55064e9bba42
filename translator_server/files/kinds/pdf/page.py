"""One page or inset, from its paragraphs to their translation in their place."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import regex
from pdfminer.utils import mult_matrix as multiply

from translator_server.files.kinds.pdf import annotations
from translator_server.files.kinds.pdf.content import Content
from translator_server.files.kinds.pdf.drawing import Canvas
from translator_server.files.kinds.pdf.erasing import rewritten
from translator_server.files.kinds.pdf.fitting import Fitting, Setting, fit
from translator_server.files.kinds.pdf.geometry import Bands, Box, rotation, union
from translator_server.files.kinds.pdf.lines import Line, attach_bars, find_lines
from translator_server.files.kinds.pdf.marks import ASCENT, DESCENT
from translator_server.files.kinds.pdf.objects import add_object, entry, to_pdf
from translator_server.files.kinds.pdf.paragraphs import Paragraph, find_paragraphs
from translator_server.files.kinds.pdf.room import FreeSpace, find_margins, find_seams
from translator_server.files.kinds.pdf.shaping import Shaper
from translator_server.files.kinds.pdf.source_fonts import UNKNOWN
from translator_server.files.kinds.pdf.spans import RIGHT_TO_LEFT, read_spans
from translator_server.files.passes import Part

_READABLE_POINTS = 6
_RIGHT_TO_LEFT = regex.compile(f"[{RIGHT_TO_LEFT}]")
# A font's subset may number its letters from `!` on, so that they read as these signs.
_FIRST_CODES = regex.compile("[!\"#$%&'*+]")
# Matches a word, but not the halves of one that a line's end has cut.
_WHOLE_WORD = regex.compile(r"(?<![-\p{L}]|- )\p{L}+(?:-\p{L}+)*(?![-\p{L}])")


class Obstacle(NamedTuple):
    """Why text cannot be translated."""

    cause: str
    remedy: str = "Translate the document that it was made from."


NO_WORDS = Obstacle("has no words, or only their outlines")
_SCAN = Obstacle("is a scan or a picture", "Turn it into a docx with an OCR program.")
_UNDECODABLE = Obstacle("has fonts that do not say which letters they draw")
_BACKWARD = Obstacle("has right-to-left text, which cannot be read reliably")
_VERTICAL = Obstacle("has vertical writing")
_HIDDEN = Obstacle("has hidden text")
DAMAGED = Obstacle("is damaged", "Repair it, or save it again from its program.")


class Page:
    def __init__(self, content: Content, part: Part) -> None:
        self.content, self._source, self.part = content, content.source, part
        self._visible = [glyph for glyph in self.content.glyphs if not glyph.is_hidden]
        annotations.find_anchors(self._source, self._visible)
        angles = dict.fromkeys(glyph.angle for glyph in self._visible if glyph.text.strip())
        self._spaces = list(map(self._lay_out, angles))
        self.paragraphs = [each for space in self._spaces for each in space.paragraphs]
        text = " ".join(paragraph.text for paragraph in self.paragraphs)
        self.words = set(_WHOLE_WORD.findall(text.lower()))
        self.obstacles = self._read_paragraphs(text)

    def _lay_out(self, angle: int) -> FreeSpace:
        """Find the paragraphs that run in one direction, and what stands in their way."""
        turn = rotation(-angle)
        # Slanted text is a watermark, which crosses all else, or a label on a chart's axis.
        # It keeps to its own box.
        is_slanted = angle % 90 != 0
        in_the_way = [] if is_slanted else self.content.shapes
        shapes = {shape: shape.box.transformed(turn) for shape in in_the_way}
        glyphs = [glyph for glyph in self.content.glyphs if glyph.angle == angle]
        lines = find_lines(glyphs, shapes)
        attach_bars(lines, shapes)
        edges = [edge for box in shapes.values() for edge in box.edges()]
        for each in annotations.annotations_of(self._source):
            if entry(each, "/Subtype") in ("/Widget", "/FreeText", "/Stamp"):
                edges += annotations.box_of(each).transformed(turn).edges()
        for glyph in self._visible:
            if glyph.angle != angle and (glyph.angle - angle) % 90 == 0:
                edges.append(glyph.box.transformed(rotation(glyph.angle - angle)))
        edges = list(dict.fromkeys(edges))
        margins = find_margins(self.content.box.transformed(turn), lines)
        paragraphs = find_paragraphs(lines, edges, margins)
        # A mask, which is always a group, may have nothing to show beyond its old words.
        if is_slanted or (self.content.is_inset and "/Group" in self._source):
            margins = union(line.box for line in lines)
            edges += (side for each in paragraphs for side in each.box.edges()[:2])
        return FreeSpace(paragraphs, edges, find_seams(shapes), margins)

    def _read_paragraphs(self, text: str) -> list[Obstacle]:
        """Set the spans of each translatable paragraph, and return the others' obstacles."""
        # A page in a typewriter's face is code only if it has the signs of code.
        typed = sum(len(each.text) for each in self.paragraphs if each.look.family == "mono")
        signs = len(regex.findall(r"[=_{}<>;()\[\]#$|\\/]", text))
        is_typewritten = typed > 0.8 * len(text) and signs < 0.015 * len(text)
        found = {paragraph: _obstacle(paragraph) for paragraph in self.paragraphs}
        # What seems readable on a page that is mostly lost is scraps, or the wrong letters.
        if sum(len(each.text) for each in found if found[each]) <= len(text) / 2:
            for paragraph in (each for each in found if not found[each]):
                paragraph.spans = read_spans(paragraph, self.words, is_typewritten)
        lost = [obstacle for obstacle, _ in Counter(found.values()).most_common() if obstacle]
        return lost if lost or self.content.is_inset else self._unseen_text(len(text))

    def _unseen_text(self, characters: int) -> list[Obstacle]:
        """Report text that is a picture, outlines or hidden glyphs."""
        page, shapes = self.content.box, self.content.shapes
        pictures = sum(shape.box.width * shape.box.height for shape in shapes if shape.is_picture)
        hidden = sum(glyph.is_hidden and glyph.text.isalpha() for glyph in self.content.glyphs)
        sizes = [paragraph.size for paragraph in self.paragraphs if paragraph.spans]
        # A scanner may add a small stamp, and hides the text that it has recognised.
        is_stamped = hidden > characters or (characters < 80 and max(sizes, default=0) < 14)
        if pictures and (not sizes or (is_stamped and pictures > 0.8 * page.width * page.height)):
            return [_SCAN]
        if hidden > 20:
            return [_HIDDEN]
        return [NO_WORDS] if not sizes and len(shapes) > 200 else []

    def write(self, shaper: Shaper) -> None:
        fittings = [
            Fitting(paragraph, room, shaper.words(paragraph.spans), shaper.is_right_to_left)
            for space in self._spaces
            for paragraph, room in space.share_out().items()
        ]
        if not (settings := fit(fittings)):
            return
        pdf, resources = self.content.pdf, self.content.stream.resources
        canvas = Canvas(pdf, resources)
        places: dict[Any, list[Box]] = {}
        first_lines = (each.lines[0] for each in self.paragraphs)
        leaders = Bands((line for line in first_lines if line.is_leader), lambda line: line.box)
        for paragraph, setting in settings.items():
            canvas.draw(setting, paragraph.angle)
            _erase(paragraph, setting, leaders)
            size = paragraph.size * setting.scale
            for anchor, box in _anchor_boxes(setting, size):
                places.setdefault(anchor, []).append(box.transformed(rotation(paragraph.angle)))
            if size < _READABLE_POINTS and setting.scale < 0.8:
                message = f"To fit on {self.part.member}, a text was shrunk to {size:.1f} points."
                self.part.warn("small_text", message, paragraph.text)
        for before, glyph in pairwise(self._visible):
            # An old space that stayed would cut a new word in two for a search.
            glyph.is_erased |= glyph.text == " " and before.is_erased
        for pattern in [each for each in places if not isinstance(each, annotations.Anchor)]:
            self._stretch(pattern, union(places.pop(pattern)))
        annotations.move_anchors(pdf, self._source, self._visible, places)
        data = rewritten(self.content.stream) + canvas.written()
        self._source[to_pdf("/Resources")] = resources
        if self.content.is_inset:
            stream = add_object(pdf, self._source, data).get_object()
            pdf._replace_object(self._source.indirect_reference, stream)
        else:
            self._source[to_pdf("/Contents")] = add_object(pdf, {}, data)

    def _stretch(self, pattern: Any, new: Box) -> None:
        """A pattern may end where its old words did, which would leave the new ones blank."""
        glyphs = (glyph for glyph in self._visible if glyph.paint.pattern == pattern)
        old = union([glyph.box.transformed(rotation(glyph.angle)) for glyph in glyphs] or [new])
        x, y = new.width / (old.width or 1), new.height / (old.height or 1)
        move = x, 0, 0, y, new.left - x * old.left, new.bottom - y * old.bottom
        pattern.get_object().update(to_pdf({"/Matrix": list(multiply(pattern["/Matrix"], move))}))


def _erase(paragraph: Paragraph, setting: Setting, leaders: Bands[Line]) -> None:
    """Erase its glyphs, and the dots of a leader that the new text reaches."""
    for line in paragraph.lines:
        for mark in (*line.glyphs, *line.attached):
            mark.is_erased = True
    for new in filter(None, setting.lines):
        reach = Box(new[0].left, new[0].baseline, new[-1].right + 2, new[0].baseline)
        for leader in leaders.level_with(reach.grown(0, DESCENT * paragraph.size)):
            for dot in leader.glyphs:
                dot.is_erased |= reach.shares_x(dot.box)


def _obstacle(paragraph: Paragraph) -> Obstacle | None:
    glyphs = [glyph for line in paragraph.lines for glyph in line.glyphs]
    text = "".join(glyph.text for glyph in glyphs if not glyph.font.has_symbols).replace(" ", "")
    if glyphs[0].font.is_vertical:
        return _VERTICAL
    if len(_RIGHT_TO_LEFT.findall(text)) > len(text) / 4:
        return _BACKWARD
    signs = _FIRST_CODES.findall(text)
    is_scrambled = len(set(signs)) > 4 and len(signs) > len(text) / 4
    return _UNDECODABLE if is_scrambled or text.count(UNKNOWN) > max(2, len(text) / 8) else None


def _anchor_boxes(setting: Setting, size: float) -> Iterator[tuple[Any, Box]]:
    for line in setting.lines:
        for anchor in dict.fromkeys(each for placed in line for each in placed.piece.anchors):
            own = [placed for placed in line if anchor in placed.piece.anchors]
            bottom, top = own[0].baseline - DESCENT * size, own[0].baseline + ASCENT * size
            yield anchor, Box(own[0].left, bottom, own[-1].right, top)
