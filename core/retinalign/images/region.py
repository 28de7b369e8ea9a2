"""Rectangles that a user draws on an image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array


@dataclass(frozen=True)
class Region:
    """A rectangle of an image that is kept or left out.

    Parameters
    ----------
    left, top, right, bottom : float
        In the image's pixels.
    exclude : bool
        Whether it is left out.
    """

    left: float
    top: float
    right: float
    bottom: float
    exclude: bool = False

    @classmethod
    def between(cls, corner: tuple[float, float], opposite: tuple[float, float], *, exclude: bool) -> "Region":
        (left, right), (top, bottom) = (sorted(ends) for ends in zip(corner, opposite, strict=True))
        return cls(left, top, right, bottom, exclude)

    def mapped(self, mapping: Callable[[Array], Array]) -> "Region | None":
        """The rectangle around its corners in another image's frame."""
        corners = mapping(np.array([(x, y) for x in (self.left, self.right) for y in (self.top, self.bottom)]))
        (left, top), (right, bottom) = np.sort(corners, axis=0)[[0, -1]].tolist()
        return Region(left, top, right, bottom, self.exclude) if np.isfinite(corners).all() else None

    @property
    def shorter_side(self) -> float:
        return min(self.right - self.left, self.bottom - self.top)
