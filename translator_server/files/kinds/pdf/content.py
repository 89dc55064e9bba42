"""Runs a page's operators to find its glyphs and shapes, and which operator drew each.

Glyphs may be a stencil: a clip or a soft mask through which a later painting is seen, as in a
browser's gradient heading. They are hidden until that painting, and then count as filled with it.
Any other mask, and a pattern's tile, is an inset: a stream that is translated like a small page.
"""

import math
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from pdfminer.utils import MATRIX_IDENTITY, Matrix, Point, apply_matrix_pt, translate_matrix
from pdfminer.utils import mult_matrix as multiply
from pypdf import PdfWriter
from pypdf.generic import ContentStream, StreamObject

from translator_server.files.kinds.pdf.geometry import Box, around, rotation, union
from translator_server.files.kinds.pdf.marks import Glyph, Paint, Shape
from translator_server.files.kinds.pdf.objects import add_object, entry, to_pdf
from translator_server.files.kinds.pdf.source_fonts import SourceFont

Operation = tuple[Any, bytes]

_DEVICE_SPACES = {"g": "/DeviceGray", "rg": "/DeviceRGB", "k": "/DeviceCMYK"}
# The rendering modes of text. Those from 4 on also clip.
_STROKED, _FILLED_AND_STROKED, _INVISIBLE, _CLIPPING = 1, 2, 3, 4
_MAX_RULE_POINTS = 4
# By operator: the spacing of characters and words, the width in percent, the leading, the rise,
# the rendering mode, and a stroke's width.
_FIRST_NUMBERS = {"Tc": 0, "Tw": 0, "Tz": 100.0, "TL": 0, "Ts": 0, "Tr": 0, "w": 1}
_TILE = {"/PatternType": 1, "/PaintType": 1, "/TilingType": 1, "/XStep": 1, "/YStep": 1}


@dataclass
class _State:
    clip: Box
    matrix: Matrix = MATRIX_IDENTITY
    fill: Paint = field(default_factory=Paint)
    stroke: Paint = field(default_factory=Paint)
    font: SourceFont | None = None
    size: float = 0
    numbers: dict[str, float] = field(default_factory=_FIRST_NUMBERS.copy)
    # This is false under a blend mode, a mask, or a clip that is not a box.
    is_opaque: bool = True
    has_soft_mask: bool = False
    # While a stencil is in force, this has those of its glyphs that are not yet painted.
    stencil: list[Glyph] | None = None
    # The opacity of the enclosing transparency group, which applies on top of each mark's own.
    group_alpha: float = 1

    @property
    def stroke_width(self) -> float:
        return self.numbers["w"] * math.hypot(*self.matrix[:2])


class Content:
    """The glyphs and shapes of a page or an inset, in the order in which it draws them."""

    def __init__(self, pdf: PdfWriter, page: Any, fonts: dict[int, SourceFont]) -> None:
        self.pdf, self.source, self.fonts = pdf, page, fonts
        self.is_inset = isinstance(page, StreamObject)
        corners = page["/BBox"] if self.is_inset else page.cropbox
        self.box = Box(*map(float, corners)).transformed(MATRIX_IDENTITY)
        self.glyphs: list[Glyph] = []
        self.shapes: list[Shape] = []
        self.insets: list[Any] = []
        self._at_height: dict[int, list[Glyph]] = defaultdict(list)
        self.hidden_layers = entry(pdf.root_object, "/OCProperties", "/D", "/OFF", default=[])
        resources = entry(page, "/Resources", default=to_pdf({}))
        operators = page if self.is_inset else entry(page, "/Contents")
        self.stream = Stream(self, operators, resources, _State(self.box))
        self.glyphs = list(dict.fromkeys(reversed(self.glyphs)))[::-1]

    def add(self, new: Glyph) -> Glyph:
        """A browser repeats a stencil unseen, in reading order. That is one glyph, drawn last."""
        level = self._at_height[int(new.middle[1])]
        level.append(new)
        drawn = _first_twin(new, level) if new.is_hidden else new
        self.glyphs.append(drawn)
        return drawn

    def cover(self, box: Box, state: _State) -> None:
        """Text that a box hides, as a careless redaction does, must not come to the top."""
        is_opaque = state.is_opaque and state.fill.alpha == 1 and not state.fill.pattern
        if is_opaque and min(box.width, box.height) > _MAX_RULE_POINTS:
            for height in range(int(box.bottom), int(box.top) + 1):
                for glyph in self._at_height.get(height, ()):
                    glyph.is_hidden |= box.holds(*glyph.middle)


class Stream:
    """The operators of a page, or of one use of a form XObject."""

    def __init__(self, content: Content, source: Any, resources: Any, state: _State) -> None:
        self.content, self.source, self.resources = content, source, resources
        self._state = state
        self._pattern = cache(partial(self._copy_pattern, state.matrix))
        self.saved: list[_State] = []
        self._text_matrix = self._line_matrix = MATRIX_IDENTITY
        self._path: list[list[Point]] = []
        self._clips = False
        # Each open piece of marked content has its operator's index, properties and first glyph.
        self._marked: list[tuple[int, Any, int]] = []
        # Keyed by an operator's index. A substitute replaces it once all its marks are erased.
        self.shown: dict[int, list[Glyph | float]] = {}
        self.forms: dict[int, Stream] = {}
        self.substitutes: dict[int, tuple[list[Glyph | Shape], Operation]] = {}
        self.operations: list[Operation] = []
        self._take(ContentStream(source, content.pdf, "bytes").operations)

    def _take(self, operations: list[Operation]) -> None:
        """`'` and `"` are kept as the plain operators that they stand for, so no move is erased."""
        for operands, operator in operations:
            # A surplus `Q` would undo the `q` that keeps this stream's state from the new text.
            if operator != b"Q" or self.saved:
                self._run(operator.decode("latin-1"), operands)
                self.operations += [] if operator in b"'\"" else [(operands, operator)]

    def _run(self, operator: str, operands: Any) -> None:
        state, index = self._state, len(self.operations)
        match operator, operands:
            case "q", _:
                self.saved.append(copy(state))
            case "Q", _:
                self._state = self.saved.pop()
            case "cm", [a, b, c, d, e, f]:
                state.matrix = multiply((a, b, c, d, e, f), state.matrix)
            case "gs", [name]:
                self._set_transparency(entry(self.resources, "/ExtGState", name), index)
            case _, [number] if operator in state.numbers:
                state.numbers = state.numbers | {operator: float(number)}
            case "g" | "rg" | "k" | "cs" | "sc" | "scn", _:
                state.fill = self._painted(state.fill, operator, operands)
            case "G" | "RG" | "K" | "CS" | "SC" | "SCN", _:
                state.stroke = self._painted(state.stroke, operator.lower(), operands)
            case "BT", _:
                self._text_matrix = self._line_matrix = MATRIX_IDENTITY
            case "ET", _ if state.stencil:
                # A clip that has lost all its glyphs would let the whole painting through.
                self.substitutes[index] = list(state.stencil), ([], b"ET 0 0 0 0 re W n")
            case "Tm", [a, b, c, d, e, f]:
                self._text_matrix = self._line_matrix = a, b, c, d, e, f
            case "Td" | "TD", [x, y]:
                self._text_matrix = self._line_matrix = translate_matrix(self._line_matrix, (x, y))
                if operator == "TD":
                    self._run("TL", [-y])
            case "T*", _:
                self._run("Td", [0, -state.numbers["TL"]])
            case "Tf", [name, size]:
                state.font, state.size = self._font(name), float(size)
            case ("TJ", [list(items)]) | ("Tj", items):
                self.shown[index] = self._show(items)
            case "'" | '"', [*spacing, string]:
                spaced = [([each], op) for each, op in zip(spacing, (b"Tw", b"Tc"), strict=False)]
                self._take([*spaced, ([], b"T*"), ([string], b"Tj")])
            case "re", [x, y, width, height]:
                self._run("m", [x, y])
                self._run("l", [x + width, y, x + width, y + height, x, y + height])
            case "m" | "l" | "c" | "v" | "y", _:
                if operator == "m" or not self._path:
                    self._path.append([])
                points = zip(operands[::2], operands[1::2], strict=False)
                self._path[-1] += (apply_matrix_pt(state.matrix, point) for point in points)
            case "W" | "W*", _:
                self._clips = True
            case "n" | "S" | "s" | "f" | "F" | "f*" | "B" | "B*" | "b" | "b*", _:
                self._end_path(operator, index)
            case "INLINE IMAGE", _:
                self._add_picture(None)
            case "sh", [name] if state.stencil:
                shading = self.resources["/Shading"].raw_get(name)
                self._fill_stencil_with({"/PatternType": 2, "/Shading": shading})
            case "Do", [name]:
                xobject = entry(self.resources, "/XObject", name)
                if (kind := entry(xobject, "/Subtype")) == "/Image":
                    self._add_picture(xobject)
                elif kind == "/Form" and not self._is_off(entry(xobject, "/OC")):
                    self.forms[index] = self._form(xobject, copy(state))
            case "BMC" | "BDC", [*_, properties]:
                if isinstance(properties, str):
                    properties = entry(self.resources, "/Properties", properties)
                self._marked.append((index, properties, len(self.content.glyphs)))
            case "EMC", _ if self._marked:
                self._end_marked(*self._marked.pop())

    def _set_transparency(self, settings: Any, index: int) -> None:
        state = self._state
        if (alpha := entry(settings, "/ca")) is not None:
            state.fill = replace(state.fill, alpha=alpha * state.group_alpha)
        if (alpha := entry(settings, "/CA")) is not None:
            state.stroke = replace(state.stroke, alpha=alpha * state.group_alpha)
        state.is_opaque &= entry(settings, "/BM") in (None, "/Normal", "/Compatible")
        if (mask := entry(settings, "/SMask")) and (mask != "/None" or state.has_soft_mask):
            state.has_soft_mask, state.is_opaque = mask != "/None", False
            state.stencil = self._read_mask(mask, index) if state.has_soft_mask else None

    def _read_mask(self, mask: Any, index: int) -> list[Glyph] | None:
        """Return its glyphs if it is a stencil."""
        glyphs, shapes, unseen = self.content.glyphs, self.content.shapes, Paint(alpha=0)
        first_glyph, first_shape = len(glyphs), len(shapes)
        form = self._form(mask["/G"], _State(self._state.clip, self._state.matrix, unseen, unseen))
        has_only_glyphs = glyphs[first_glyph:] and not shapes[first_shape:]
        if has_only_glyphs and mask["/S"] == "/Alpha" and "/TR" not in mask:
            self.forms[index] = form
            return glyphs[first_glyph:]
        del glyphs[first_glyph:], shapes[first_shape:]
        self.content.insets.append(mask.raw_get("/G"))
        # A browser first paints a stencil's box through an inverted mask, which shows nothing.
        return [] if "/TR" in mask else None

    def _fill_stencil(self, paint: Paint) -> None:
        while self._state.stencil:
            glyph = self._state.stencil.pop()
            glyph.paint = replace(paint, outline=glyph.paint.outline)
            glyph.is_hidden = not self._state.clip.holds(*glyph.middle)

    def _fill_stencil_with(self, entries: Any, tile: bytes = b"") -> None:
        pattern = add_object(self.content.pdf, entries | {"/Matrix": [*self._state.matrix]}, tile)
        self._fill_stencil(Paint("/Pattern", (), self._state.fill.alpha, pattern))

    def _copy_pattern(self, matrix: Matrix, name: str) -> Any:
        """A pattern is placed in its stream's space, and new text needs it in the page's."""
        source = entry(self.resources, "/Pattern", name, default={})
        tile = source.get_data() if isinstance(source, StreamObject) else b""
        self.content.insets += [source.indirect_reference] if tile else []
        matrix = multiply(entry(source, "/Matrix", default=MATRIX_IDENTITY), matrix)
        return add_object(self.content.pdf, {**source, "/Matrix": list(matrix)}, tile)

    def _painted(self, paint: Paint, operator: str, operands: Any) -> Paint:
        if operator == "cs":
            space = entry(self.resources, "/ColorSpace", *operands, default=operands[0])
            return Paint(getattr(space, "indirect_reference", None) or space, (), paint.alpha)
        if operands and isinstance(name := operands[-1], str):
            return Paint(paint.space, tuple(operands[:-1]), paint.alpha, self._pattern(name))
        return Paint(_DEVICE_SPACES.get(operator, paint.space), tuple(operands), paint.alpha)

    def _font(self, name: str) -> SourceFont:
        font = entry(self.resources, "/Font", name)
        if id(font) not in self.content.fonts:
            self.content.fonts[id(font)] = SourceFont(self.resources["/Font"].raw_get(name))
        return self.content.fonts[id(font)]

    def _show(self, items: Any) -> list[Glyph | float]:
        state, numbers, font = self._state, self._state.numbers, self._state.font
        if font is None or not state.size:
            return []
        width_scale = state.size * numbers["Tz"] / 100
        scaling = (width_scale, 0, 0, state.size, 0, numbers["Ts"])
        a, b, c, d, e, f = multiply(multiply(scaling, self._text_matrix), state.matrix)
        unit = math.hypot(a, b) or 1
        size = abs(a * d - b * c) / unit * font.em
        angle = round(math.degrees(math.atan2(b, a))) % 360
        left, baseline = apply_matrix_pt(rotation(-angle), (e, f))
        mode, paint = int(numbers["Tr"]) % _CLIPPING, state.fill
        if mode == _STROKED or (mode == _FILLED_AND_STROKED and state.stroke != state.fill):
            paint = replace(paint, outline=(mode, state.stroke, state.stroke_width))
        # Programs fake a bold face with a stroke of the same colour, and italics with a slant.
        look = font.look._replace(
            is_bold=font.look.is_bold or (mode == _FILLED_AND_STROKED and not paint.outline),
            is_italic=font.look.is_italic or abs(a * c + b * d) > 0.1 * unit * size,
        )
        alpha = max(paint.alpha, state.stroke.alpha) if paint.outline else paint.alpha
        is_invisible = mode == _INVISIBLE or size < 1 or not alpha
        lift = 0.3 * size / unit
        new_glyph = partial(Glyph, font, look, paint, angle, baseline, size)

        def point(along: float) -> Point:
            """Return a point on the page, halfway up the letters."""
            return e + a * along - b * lift, f + b * along + a * lift

        shown: list[Glyph | float] = []
        moved = 0.0
        for item in items:
            if not isinstance(item, bytes):
                shown.append(float(item))
                moved -= item / 1000
                continue
            for code, text, width in font.decode(item):
                advance = width + (numbers["Tc"] + numbers["Tw"] * (code == b" ")) / state.size
                x, y, start = e + moved * a, f + moved * b, left + moved * unit
                glyph = new_glyph(
                    text,
                    code,
                    matrix=(a, b, c, d, x, y),
                    advance=-1000 * advance,
                    middle=point(moved + width / 2),
                    left=start,
                    right=start + unit * width,
                    is_hidden=is_invisible or not state.clip.holds(*point(moved + 0.1)),
                    is_cut=not state.clip.holds(*point(moved + 0.9 * width)),
                )
                shown.append(self.content.add(glyph))
                moved += advance
        self._text_matrix = translate_matrix(self._text_matrix, (moved * width_scale, 0))
        if numbers["Tr"] >= _CLIPPING:
            letters = [each for each in shown if isinstance(each, Glyph) and each.text != " "]
            state.stencil = (state.stencil or []) + letters
        return shown

    def _end_path(self, operator: str, index: int) -> None:
        state, path = self._state, [points for points in self._path if points]
        boxes, rim = list(map(around, path)), max(state.stroke_width / 2, 0.1)
        is_stroke, is_drawn = operator in "Ss", operator != "n" and state.stencil is None
        paint = state.stroke if is_stroke else state.fill
        if operator != "n":
            self._fill_stencil(paint)
        for points, box in zip(path, boxes, strict=True) if is_drawn else ():
            if operator[0] in "SsBb":
                box = box.grown(0 if is_stroke else rim, rim)
            shape = Shape(box.clipped(state.clip))
            if shape.box.width < 0 or shape.box.height < 0:
                continue
            self.content.shapes.append(shape)
            # A rounded frame around words, as around a key's name, follows them as a tint.
            if is_frame := is_stroke and len(points) > 8 and points[0] == points[-1]:
                paint = replace(state.stroke, alpha=0.15)
            may_be_bar = len(path) == 1 and (len(points) == 2 or is_frame or not is_stroke)
            if may_be_bar and not paint.pattern:
                # A masked box on a line is the blurred shadow of the old words, and goes with them.
                shape.paint = Paint(alpha=0) if state.has_soft_mask else paint
                self.substitutes[index] = [shape], ([], b"n")
            if not is_stroke and (len(path) == 1 or operator == "f") and _is_box(points):
                self.content.cover(shape.box, state)
        if self._clips and boxes:
            state.clip = union(boxes).clipped(state.clip)
            state.is_opaque &= len(path) == 1 and _is_box(path[0])
        self._path, self._clips = [], False

    def _add_picture(self, image: Any) -> None:
        """`image` is None for an inline one, which leaves a stencil in the plain colour."""
        state = self._state
        if state.stencil and image:
            own = {"/XObject": {"/I": image.indirect_reference}}
            self._fill_stencil_with(_TILE | {"/BBox": [0, 0, 1, 1], "/Resources": own}, b"/I Do")
        self._fill_stencil(state.fill)
        if state.stencil is None:
            box = Box(0, 0, 1, 1).transformed(state.matrix).clipped(state.clip)
            self.content.shapes.append(Shape(box, is_picture=True))
            if image and not image.keys() & {"/SMask", "/Mask", "/ImageMask"}:
                self.content.cover(box, state)

    def _form(self, form: Any, state: _State) -> "Stream":
        state.matrix = multiply(entry(form, "/Matrix", default=MATRIX_IDENTITY), state.matrix)
        state.clip = Box(*form["/BBox"]).transformed(state.matrix).clipped(state.clip)
        if "/Group" in form:
            state.group_alpha = state.fill.alpha
        resources = entry(form, "/Resources", default=self.resources)
        return Stream(self.content, form, resources, state)

    def _is_off(self, layer: Any) -> bool:
        layer = entry(layer, "/OCGs", default=layer)
        return getattr(layer, "indirect_reference", None) in self.content.hidden_layers

    def _end_marked(self, index: int, properties: Any, first: int) -> None:
        text = entry(properties, "/ActualText")
        if isinstance(text, bytes):
            text = text.decode("utf-16" if text.startswith(b"\xfe\xff") else "latin-1", "replace")
        for number, glyph in enumerate(self.content.glyphs[first:]):
            glyph.is_hidden |= self._is_off(properties)
            if text is not None:
                glyph.text = "" if number else text
                # Readers would go on showing this text in place of the glyphs.
                self.substitutes[index] = [glyph], ([to_pdf("/Span")], b"BMC")


def _first_twin(glyph: Glyph, level: list[Glyph]) -> Glyph:
    alike = (each for each in level if (each.code, each.advance) == (glyph.code, glyph.advance))
    return next(each for each in alike if math.dist(each.middle, glyph.middle) < 0.1)


def _is_box(points: list[Point]) -> bool:
    corners = {(round(x, 1), round(y, 1)) for x, y in points}
    return len(corners) == 4 and all(len(set(axis)) == 2 for axis in zip(*corners, strict=True))
