"""Writes the operators that draw a page's new text."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

from pdfminer.utils import mult_matrix as multiply
from pypdf import PdfWriter

from translator_server.files.kinds.pdf.fitting import Placed, Setting
from translator_server.files.kinds.pdf.geometry import rotation
from translator_server.files.kinds.pdf.marks import Bar, Paint
from translator_server.files.kinds.pdf.objects import resource_name
from translator_server.files.kinds.pdf.spans import Kept

# The slant of italics, where a font has none of its own.
_SLANT = 0.2


class Canvas:
    def __init__(self, pdf: PdfWriter, resources: Any) -> None:
        self._pdf, self._name = pdf, partial(resource_name, resources)
        # All bars lie below all text, as a highlight must not cover the line above it.
        self._bars: list[str] = []
        self._text: list[str] = []
        self._painting = cache(self._paint)

    def written(self) -> bytes:
        return "\n".join(self._bars + self._text).encode()

    def draw(self, setting: Setting, angle: int) -> None:
        start = f"q {_numbers(*rotation(angle))} cm"
        self._bars.append(start)
        self._text += start, "BT"
        for line in setting.lines:
            for _, group in groupby(line, _formatting):
                run = list(group)
                if isinstance(kept := run[0].piece.content, Kept):
                    self._text += self._kept(kept, run[0], setting)
                else:
                    self._text += self._run(run, setting)
        self._bars.append("Q")
        self._text.append("ET Q")

    def _run(self, run: Sequence[Placed], setting: Setting) -> Iterator[str]:
        first = run[0]
        assert not isinstance(first.piece.content, Kept)
        style, face, _ = first.piece.content
        if not all(placed.piece.is_space for placed in run):
            self._draw_bars(style.bars, first._replace(right=run[-1].right), setting.scale)
        size, narrowing = style.size * setting.scale, setting.width_scale / setting.scale
        slant = _SLANT if style.look.is_italic and not face.is_italic else 0
        baseline = first.baseline + style.rise * setting.scale
        yield self._painting(style.paint)
        yield f"{self._name('/Font', face.reference(self._pdf))} {size:.3f} Tf"
        yield f"{_numbers(narrowing, 0, slant, 1, first.left, baseline)} Tm"
        # `pen` is where a reader has got to by the font's own widths, in ems.
        shown, pen = "", 0.0
        for placed in run:
            assert not isinstance(placed.piece.content, Kept)
            x = (placed.left - first.left) / (size * narrowing)
            for each in placed.piece.content[2]:
                move = round(1000 * (pen - x - each.x))
                code = f"{move or ''}<{face.code(each.glyph, each.text):04x}>"
                shown += f"]TJ {each.y * size:.2f} Ts[{code}]TJ 0 Ts[" if each.y else code
                pen += face.width(each.glyph) - move / 1000
                x += each.advance
        yield f"[{shown.replace('><', '')}]TJ"

    def _kept(self, kept: Kept, placed: Placed, setting: Setting) -> Iterator[str]:
        """Draw glyphs again in their own font, moved and scaled as one."""
        x = placed.left - kept.glyphs[0].left * setting.width_scale
        y = placed.baseline - kept.baseline * setting.scale
        move = setting.width_scale, 0, 0, setting.scale, x, y
        for glyph in kept.glyphs:
            left, right = (x + edge * setting.width_scale for edge in (glyph.left, glyph.right))
            self._draw_bars(glyph.bars, placed._replace(left=left, right=right), setting.scale)
            if glyph.code:
                matrix = multiply(multiply(glyph.matrix, rotation(-glyph.angle)), move)
                yield self._painting(glyph.paint)
                yield f"{self._name('/Font', glyph.font.reference)} 1 Tf {_numbers(*matrix)} Tm"
                yield f"<{glyph.code.hex()}>Tj"

    def _draw_bars(self, bars: Sequence[Bar], placed: Placed, scale: float) -> None:
        for bar in bars:
            bottom, height = placed.baseline + bar.bottom * scale, max(bar.height * scale, 0.3)
            box = placed.left, bottom, placed.right - placed.left, height
            self._bars.append(f"{self._painting(bar.paint)} {_numbers(*box)} re f")

    def _paint(self, paint: Paint) -> str:
        alpha = self._name("/ExtGState", {"/ca": paint.alpha})
        fill = f"{alpha} gs {self._colour(paint, 'cs', 'scn')}"
        if not paint.outline:
            return f"{fill} 0 Tr"
        mode, stroke, width = paint.outline
        return f"{fill} {self._colour(stroke, 'CS', 'SCN')} {_numbers(width)} w {mode} Tr"

    def _colour(self, paint: Paint, set_space: str, set_colour: str) -> str:
        is_named = isinstance(paint.space, str)
        space = paint.space if is_named else self._name("/ColorSpace", paint.space)
        pattern = self._name("/Pattern", paint.pattern) if paint.pattern else ""
        colour = _numbers(*paint.colour) + pattern
        return f"{space} {set_space} {colour} {set_colour if colour else ''}"


def _formatting(placed: Placed) -> object:
    content = placed.piece.content
    return content if isinstance(content, Kept) else content[:2]


def _numbers(*numbers: float) -> str:
    return " ".join(f"{number:.4f}".rstrip("0").rstrip(".") for number in numbers)
