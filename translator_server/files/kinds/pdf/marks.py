"""What a page draws: glyphs and shapes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pdfminer.utils import Matrix, Point

from translator_server.files.kinds.pdf.geometry import Box
from translator_server.files.kinds.pdf.source_fonts import Look, SourceFont

# A line of text is taken to reach this many ems above and below its baseline.
ASCENT, DESCENT = 0.78, 0.22


@dataclass(frozen=True)
class Paint:
    # A name, such as `/DeviceRGB`, or the object that defines the colour space.
    space: Any = field(default="/DeviceGray", hash=False)
    colour: tuple[float, ...] = (0,)
    alpha: float = 1
    # A reference to a gradient or a tile, whose matrix leads to the page's own space.
    pattern: Any = None
    # Outlined text has its rendering mode here, and its stroke's colour and width in points.
    outline: "tuple[int, Paint, float] | None" = None


class Bar(NamedTuple):
    """An underline, a line through the text, or a highlight. It is measured from the baseline."""

    bottom: float
    height: float
    paint: Paint


@dataclass(slots=True, eq=False)
class Glyph:
    font: SourceFont
    look: Look
    paint: Paint
    # The baseline, left and right are in the frame that is turned by this many degrees.
    angle: int
    baseline: float
    size: float
    text: str
    code: bytes
    # From the font's units to the page's.
    matrix: Matrix
    # The number in a `TJ` array that moves as far as this glyph does.
    advance: float
    # Its centre on the page.
    middle: Point
    left: float
    right: float
    is_hidden: bool
    # Whether its end is clipped off, as in a cell that is too narrow.
    is_cut: bool
    is_erased: bool = False
    bars: tuple[Bar, ...] = ()
    # The links and highlights over it. `annotations` fills this in.
    anchors: tuple[Any, ...] = ()

    @property
    def box(self) -> Box:
        bottom = self.baseline - DESCENT * self.size
        return Box(self.left, bottom, self.right, bottom + self.size)


@dataclass(slots=True, eq=False)
class Shape:
    """A path or a picture."""

    box: Box
    # Only a path that might be a `Bar` has this.
    paint: Paint | None = None
    is_picture: bool = False
    is_erased: bool = False
