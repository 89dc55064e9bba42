"""Boxes, in points, with y pointing up.

Text is laid out in a frame that is turned with it, so no other code knows of rotation.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from pdfminer.utils import Matrix, Point, apply_matrix_rect

T = TypeVar("T")
_BAND_POINTS = 8


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def shares_x(self, other: "Box") -> bool:
        return self.left < other.right and other.left < self.right

    def shares_y(self, other: "Box") -> bool:
        return self.bottom < other.top and other.bottom < self.top

    def overlaps(self, other: "Box") -> bool:
        return self.shares_y(other) and self.shares_x(other)

    def grown(self, x: float, y: float) -> "Box":
        return Box(self.left - x, self.bottom - y, self.right + x, self.top + y)

    def clipped(self, clip: "Box") -> "Box":
        return Box(*map(max, self[:2], clip[:2]), *map(min, self[2:], clip[2:]))

    def transformed(self, matrix: Matrix) -> "Box":
        return Box(*apply_matrix_rect(matrix, self))

    def flipped(self) -> "Box":
        """Swap x and y, so that `Bands` finds what is in a column."""
        return Box(self.bottom, self.left, self.top, self.right)

    def edges(self) -> list["Box"]:
        sides = [self._replace(right=self.left), self._replace(left=self.right)]
        return [*sides, self._replace(top=self.bottom), self._replace(bottom=self.top)]


class Bands(Generic[T]):
    """Things sorted into strips by height, so that a search does not cover the whole page."""

    def __init__(self, things: Iterable[T], box_of: Callable[[Any], Box] = Box._make) -> None:
        self.all = list(things)
        self._boxes = list(map(box_of, self.all))
        # Only a height at which something starts has a band, so a huge box costs no more.
        self._floors = sorted({box.bottom // _BAND_POINTS for box in self._boxes})
        self._bands: dict[int, list[int]] = {}
        for number, box in enumerate(self._boxes):
            for band in self._crossed_by(box):
                self._bands.setdefault(band, []).append(number)

    def _crossed_by(self, box: Box) -> range:
        low, high = sorted(bisect(self._floors, y // _BAND_POINTS) for y in (box.bottom, box.top))
        return range(low, high + 1)

    def level_with(self, box: Box) -> list[T]:
        """Return those that share its height, in their first order."""
        near = set[int]().union(*(self._bands.get(band, ()) for band in self._crossed_by(box)))
        return [self.all[number] for number in sorted(near) if box.shares_y(self._boxes[number])]


def around(points: Iterable[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def union(boxes: Iterable[Box]) -> Box:
    return around(corner for box in boxes for corner in (box[:2], box[2:]))


def rotation(degrees: float) -> Matrix:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return cos, sin, -sin, cos, 0, 0
