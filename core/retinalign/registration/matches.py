"""What each block of a finished registration found, as plain data."""

from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.spline import SplineGrid
from retinalign.lazy import cached_property

_NUMBERS_PER_BLOCK = 4


@dataclass(frozen=True)
class Matches:
    """A block at each corner of a grid's cells, in floating pixels.

    `data` holds, row by row, each block's best offset in x and y, its correlation and its vote, as little-endian
    float16. The vote is 1 where the vessels line up, -1 where they do not, and 0 where there are too few to tell.
    """

    grid: SplineGrid
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.data) != 2 * _NUMBERS_PER_BLOCK * (self.grid.rows + 1) * (self.grid.columns + 1):
            raise InputError("A run's matches do not fit their grid.")

    @classmethod
    def of(cls, grid: SplineGrid, offsets: Array, correlations: Array, votes: Array) -> "Matches":
        return cls(grid, np.dstack([offsets, correlations, votes]).astype("<f2").tobytes())

    @cached_property
    def _planes(self) -> Array:
        return np.frombuffer(self.data, "<f2").reshape(self.grid.rows + 1, -1, _NUMBERS_PER_BLOCK).astype(float)

    @property
    def centres(self) -> Array:
        return self.grid.samples(1)

    @property
    def offsets(self) -> Array:
        return self._planes[..., :2]

    @property
    def correlations(self) -> Array:
        return self._planes[..., 2]

    @property
    def votes(self) -> Array:
        return self._planes[..., 3]
