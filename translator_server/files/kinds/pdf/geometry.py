"""Boxes, in points, with y pointing up.

Text is laid out in a frame that is turned with it, so no other code knows of rotation.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pdfminer.utils import Matrix, Point, apply_matrix_rect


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

    def edges(self) -> list["Box"]:
        sides = [self._replace(right=self.left), self._replace(left=self.right)]
        return [*sides, self._replace(top=self.bottom), self._replace(bottom=self.top)]


def around(points: Iterable[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def union(boxes: Iterable[Box]) -> Box:
    return around(corner for box in boxes for corner in (box[:2], box[2:]))


def rotation(degrees: float) -> Matrix:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return cos, sin, -sin, cos, 0, 0
