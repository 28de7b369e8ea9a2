"""A transform as a person handles it: a position, an angle and a scale."""

import cmath
import math
from dataclasses import dataclass
from typing import final

from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.matrices import centre_of, corners_of, similarity_matrix
from retinalign.geometry.transform import Transform

_SCALES = (0.01, 100.0)


@final
@dataclass(frozen=True)
class Placement:
    """Where a transform puts the floating image's centre, and its angle and scale there."""

    transform: Mapping
    floating_shape: tuple[int, int]

    @classmethod
    def centred(
        cls, reference_shape: tuple[int, int], floating_shape: tuple[int, int], scale: float | None
    ) -> "Placement":
        """In the middle; without a known scale, as large as the reference."""
        scale = scale or min(reference_shape) / min(floating_shape)
        matrix = similarity_matrix(scale, 0, centre_of(floating_shape), centre_of(reference_shape))
        return cls(Transform.from_matrix(matrix), floating_shape)

    @property
    def centre(self) -> Point:
        x, y = self.transform(centre_of(self.floating_shape)).tolist()
        return x, y

    @property
    def angle(self) -> float:
        return self.transform.angle_at(centre_of(self.floating_shape))

    @property
    def scale(self) -> float:
        return self.transform.scale_at(centre_of(self.floating_shape))

    @property
    def corners(self) -> list[Point]:
        return [(x, y) for x, y in self.transform(corners_of(self.floating_shape)).tolist()]

    def bounds_with(self, reference_shape: tuple[int, int]) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of both images together, but no further out than the reference is wide."""
        height, width = reference_shape
        xs, ys = zip(
            *(corner for corner in self.corners if all(map(math.isfinite, corner))),
            (0, 0),
            (width, height),
            strict=True,
        )
        return max(min(xs), -width), max(min(ys), -height), min(max(xs), 2 * width), min(max(ys), 2 * height)

    def moved(
        self, dx: float = 0, dy: float = 0, angle: float = 0, factor: float = 1, pivot: Point | None = None
    ) -> Mapping:
        factor = min(max(self.scale * factor, _SCALES[0]), _SCALES[1]) / self.scale
        return self.transform.displaced(pivot or self.centre, dx, dy, angle, factor)

    def turned_and_scaled(
        self, grabbed: Point, to: Point, *, pivot: Point | None = None, turn: bool, resize: bool
    ) -> Mapping:
        """Turned, resized or both about a pivot, so that the grabbed point follows the pointer."""
        origin = complex(*(pivot or self.centre))
        before, after = complex(*grabbed) - origin, complex(*to) - origin
        if not before or not after:
            return self.transform
        size, angle = cmath.polar(after / before)
        return self.moved(angle=math.degrees(angle) if turn else 0, factor=size if resize else 1, pivot=pivot)
