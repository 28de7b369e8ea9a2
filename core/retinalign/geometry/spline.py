"""The local field: a smooth displacement of every point, as a cubic B-spline on a regular grid."""

import math
from dataclasses import dataclass, field
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.lazy import cached_property

_NEWTON_STEPS = 60
_INVERSE_TOLERANCE = 1e-8
_SAMPLES_PER_CELL = 4


@dataclass(frozen=True)
class SplineGrid:
    """`columns` × `rows` cells from the point `origin` on. Each side has three more control points than cells."""

    origin: Point
    spacing: Point
    columns: int
    rows: int

    def __post_init__(self) -> None:
        if min(self.columns, self.rows) < 1 or not min(self.spacing) > 0:
            raise InputError("A local field's grid needs at least one cell, of a positive size.")

    @classmethod
    def over(cls, low: Array, high: Array, spacing: Array) -> "SplineGrid":
        columns, rows = np.maximum(np.ceil((high - low) / spacing), 1).astype(int).tolist()
        left, top = ((low + high - spacing * (columns, rows)) / 2).tolist()
        return cls((left, top), (float(spacing[0]), float(spacing[1])), columns, rows)

    @property
    def shape(self) -> tuple[int, int]:
        """Of the control points."""
        return self.rows + 3, self.columns + 3

    def in_cells(self, points: Array) -> Array:
        return np.ascontiguousarray((points - self.origin) / self.spacing)

    def samples(self, per_cell: int) -> Array:
        """Points all over the grid, as (rows, columns, 2)."""
        xs, ys = (np.arange(count * per_cell + 1) / per_cell for count in (self.columns, self.rows))
        return np.asarray(np.stack(np.meshgrid(xs, ys), axis=-1) * self.spacing + self.origin)

    def basis(self, points: Array) -> tuple[Array, Array]:
        """For each point, the flat index of the first of its 4×4 control points, and their weights as (N, 16)."""
        firsts, weights = np.empty(len(points), np.int64), np.empty((len(points), 16))
        _basis(self.in_cells(points), self.columns, self.rows, firsts, weights)
        return firsts, weights


@final
@dataclass(frozen=True)
class SplineField(Mapping):
    """Moves each point by a spline's value there. Beyond the grid the displacement stays as it is at the edge.

    `data` holds the control points' displacements as little-endian float32, in the order row, column, then x and y.
    """

    grid: SplineGrid
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.data) != 8 * math.prod(self.grid.shape) or not np.isfinite(np.frombuffer(self.data, "<f4")).all():
            raise InputError("A local field's displacements do not fit its grid.")

    @classmethod
    def of(cls, grid: SplineGrid, displacements: Array) -> "SplineField":
        return cls(grid, displacements.astype("<f4").tobytes())

    @cached_property
    def _controls(self) -> Array:
        """In cells."""
        return np.asarray(np.frombuffer(self.data, "<f4").reshape(*self.grid.shape, 2) / self.grid.spacing)

    @property
    def home(self) -> Point:  # type: ignore[override]
        (left, top), (across, down) = self.grid.origin, self.grid.spacing
        return left + across * self.grid.columns / 2, top + down * self.grid.rows / 2

    def forward(self, points: Array) -> Array:
        moved = np.array(points, float, order="C")
        _displace(self._controls, np.array(self.grid.origin, float), np.array(self.grid.spacing, float), moved)
        return moved

    def backward(self, points: Array) -> Array:
        places = self.grid.in_cells(points)
        _undo(self._controls, places)
        return np.asarray(places * self.grid.spacing + self.grid.origin)

    def keeps_stretch(self, share: float) -> bool:
        """Whether `least_stretch` reaches this. A spline is no steeper than its control points, a quick bound."""
        slopes = (np.linalg.norm(np.diff(self._controls, axis=axis), axis=2).max() for axis in (0, 1))
        return 1 - math.hypot(*slopes) >= share or self.least_stretch() >= share

    def least_stretch(self) -> float:
        """The least that any length grows along its own direction. While that is positive, nothing can fold."""
        places = self.grid.in_cells(self(self.grid.samples(_SAMPLES_PER_CELL))) * _SAMPLES_PER_CELL
        (uy, ux), (vy, vx) = np.gradient(places[..., 0]), np.gradient(places[..., 1])
        return float(((ux + vy - np.hypot(ux - vy, uy + vx)) / 2).min())


@helper
def _weights(place: float, cells: int) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of the four control points around a place, their weights, and the weights of the slope."""
    held = min(place, float(cells)) if place > 0 else 0.0
    first = min(int(held), cells - 1)
    t = held - first
    s, inside = 1 - t, 1.0 if held == place else 0.0
    values = (s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6)
    return (
        first,
        values,
        (-inside * s * s / 2, inside * t * (1.5 * t - 2), inside * s * (2 - 1.5 * s), inside * t * t / 2),
    )


@helper
def _evaluate(controls: Array, x: float, y: float) -> tuple[float, float, float, float, float, float]:
    """The displacement (u, v), and its slopes along x and along y."""
    column, across, across_slope = _weights(x, controls.shape[1] - 3)
    row, down, down_slope = _weights(y, controls.shape[0] - 3)
    u = v = ux = vx = uy = vy = 0.0
    for i in range(4):
        row_u = row_v = row_ux = row_vx = 0.0
        for j in range(4):
            at_row, at_column = np.uint64(row + i), np.uint64(column + j)
            a, b = controls[at_row, at_column, 0], controls[at_row, at_column, 1]
            row_u, row_v = row_u + across[j] * a, row_v + across[j] * b
            row_ux, row_vx = row_ux + across_slope[j] * a, row_vx + across_slope[j] * b
        u, v, ux, vx = u + down[i] * row_u, v + down[i] * row_v, ux + down[i] * row_ux, vx + down[i] * row_vx
        uy, vy = uy + down_slope[i] * row_u, vy + down_slope[i] * row_v
    return u, v, ux, vx, uy, vy


@kernel
def _displace(controls: Array, origin: Array, spacing: Array, points: Array) -> None:
    for index in range(len(points)):
        x, y = (points[index, 0] - origin[0]) / spacing[0], (points[index, 1] - origin[1]) / spacing[1]
        u, v, _, _, _, _ = _evaluate(controls, x, y)
        points[index, 0] += u * spacing[0]
        points[index, 1] += v * spacing[1]


@kernel
def _undo(controls: Array, places: Array) -> None:
    """Newton's method, which halves any step that does not bring it nearer."""
    for index in range(len(places)):
        wanted_x, wanted_y = places[index, 0], places[index, 1]
        x, y, step_x, step_y, nearest = wanted_x, wanted_y, 0.0, 0.0, np.inf
        places[index, 0] = places[index, 1] = np.nan
        for _ in range(_NEWTON_STEPS):
            u, v, ux, vx, uy, vy = _evaluate(controls, x, y)
            miss_x, miss_y = x + u - wanted_x, y + v - wanted_y
            miss = abs(miss_x) + abs(miss_y)
            if not miss > _INVERSE_TOLERANCE:
                places[index, 0], places[index, 1] = x + 0 * miss, y + 0 * miss
                break
            if miss < nearest:
                determinant, nearest = (1 + ux) * (1 + vy) - uy * vx, miss
                step_x = ((1 + vy) * miss_x - uy * miss_y) / determinant
                step_y = ((1 + ux) * miss_y - vx * miss_x) / determinant
                x, y = x - step_x, y - step_y
            else:
                step_x, step_y = step_x / 2, step_y / 2
                x, y = x + step_x, y + step_y


@kernel
def _basis(places: Array, columns: int, rows: int, firsts: Array, weights: Array) -> None:
    for index in range(len(places)):
        column, across, _ = _weights(places[index, 0], columns)
        row, down, _ = _weights(places[index, 1], rows)
        firsts[index] = row * (columns + 3) + column
        for i in range(4):
            for j in range(4):
                weights[index, 4 * i + j] = down[i] * across[j]
