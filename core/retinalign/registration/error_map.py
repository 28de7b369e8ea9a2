"""How wrong a registration may be, place by place."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import as_points
from retinalign.geometry.spline import SplineGrid
from retinalign.lazy import cached_property

# Far from any match the radius is at least this many times that of a verified place, however smooth the mapping is.
UNSEEN_FACTOR = 1.1
# Radii are stored as float32.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class ErrorMap:
    """At floating points, the radius in reference pixels that holds the truth 95% of the time.

    `data` holds it at the corners of the grid's cells, row by row, as little-endian float32. Beyond the grid it grows
    by `growth` for each floating pixel. A place counts as verified up to the radius `verified_within`, and a result is
    reliable only if none in the overlap is over `limit`.
    """

    grid: SplineGrid
    data: bytes = field(repr=False)
    growth: float
    verified_within: float
    limit: float

    def __post_init__(self) -> None:
        if len(self.data) != 4 * (self.grid.rows + 1) * (self.grid.columns + 1) or not (self._radii >= 0).all():
            raise InputError("An error map's radii do not fit its grid.")

    @property
    def bridged_within(self) -> float:
        """Up to this radius a place is verified, or lacks only vessels of its own, as a new lesion does."""
        return UNSEEN_FACTOR * self.verified_within * (1 + _ROUNDING)

    @cached_property
    def _radii(self) -> Array:
        return np.frombuffer(self.data, "<f4").reshape(self.grid.rows + 1, self.grid.columns + 1)

    def __call__(self, points: ArrayLike) -> Array:
        """The radius at points of the shape (..., 2); NaN for a point that is NaN."""
        from scipy import ndimage

        given = as_points(points)
        cells = self.grid.in_cells(given.reshape(-1, 2))
        within = np.clip(np.nan_to_num(cells), 0, (self.grid.columns, self.grid.rows))
        beyond = np.hypot(*((cells - within) * self.grid.spacing).T)
        radii = ndimage.map_coordinates(self._radii, within.T[::-1], np.float64, order=1, mode="nearest")
        return np.asarray(radii + self.growth * beyond).reshape(given.shape[:-1])
