"""Fitting a smooth field to measured displacements, and how uncertain that leaves it.

The field is a Gaussian process whose precision is a banded matrix. Its prior penalises bending and, over short
distances, changes of bending. Beyond the data a curve therefore straightens, and does not run away.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.geometry.spline import SplineField, SplineGrid
from retinalign.lazy import cached_property

# The field's slope is expected to stay within about this, which settles what the data leave open.
_USUAL_SLOPE = 0.3
_MIN_STRETCH = 0.25


@dataclass(frozen=True, eq=False)
class Displacements:
    """At each of N points, a displacement and the inverse of its 2×2 covariance."""

    points: Array
    values: Array
    precisions: Array

    def __len__(self) -> int:
        return len(self.points)

    def joined(self, other: "Displacements") -> "Displacements":
        mine, theirs = ((each.points, each.values, each.precisions) for each in (self, other))
        return Displacements(*(np.concatenate(parts) for parts in zip(mine, theirs, strict=True)))

    def weighted(self, weights: Array | float) -> "Displacements":
        """With each precision multiplied by its weight, and without those that then have none."""
        weights = np.broadcast_to(weights, len(self))
        kept = (weights > 1e-3) & np.isfinite(self.values[:, 0])
        return Displacements(self.points[kept], self.values[kept], self.precisions[kept] * weights[kept, None, None])

    def robust_weights(self, predicted: Array, tolerance: float) -> Array:
        """Geman-McClure's, for a width of `tolerance` beside each displacement's own uncertainty."""
        return np.asarray(1 / (1 + self._squared_shares(predicted, tolerance)) ** 2)

    def beyond(self, predicted: Array, tolerance: float) -> Array:
        """Which displacements are further from the predicted ones than `tolerance` and their own uncertainty."""
        return self._squared_shares(predicted, tolerance) > 1

    def _squared_shares(self, predicted: Array, tolerance: float) -> Array:
        widths = 1 + tolerance**2 * (self.precisions[:, 0, 0] + self.precisions[:, 1, 1])
        return np.asarray(self.misfits(predicted) / widths)

    def misfits(self, predicted: Array) -> Array:
        """The squared distances from predicted displacements, in standard deviations."""
        (x, y), ((xx, xy), (_, yy)) = (self.values - predicted).T, self.precisions.transpose(1, 2, 0)
        return np.asarray(x * (xx * x + 2 * xy * y) + yy * y * y)


class Prior(NamedTuple):
    """How freely a field bends, and over what share of the width a curve persists. A long one makes it stiff."""

    bending: float
    persistence: float


class FieldFitter:
    """Fits fields to one set of displacements, for any weights and prior.

    `width` is the length to which the prior is scaled.
    """

    def __init__(self, grid: SplineGrid, data: Displacements, width: float) -> None:
        self.grid, self.data, self._width = grid, data, width
        self._firsts, self._basis = grid.basis(data.points)
        self._cell = _cell_size(grid, width)

    def fit(self, weights: Array, prior: Prior) -> "FieldFit":
        from scipy.linalg import lapack

        shape, band = self.grid.shape, _prior_band(self.grid.shape, self._cell, prior) / self._width**2
        right = np.zeros(len(band))
        weighted = self.data.precisions * weights[:, None, None]
        _accumulate(self._firsts, self._basis, shape[1], weighted, np.ascontiguousarray(self.data.values), band, right)
        factor = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)[0]
        controls = lapack.dpbtrs(factor, right, lower=1)[0].reshape(-1, 2)
        field = SplineField.of(self.grid, controls)
        unexplained = float(weights @ self.data.misfits(np.zeros(2)) - right @ controls.ravel())
        return FieldFit(
            field, field.forward(self.data.points) - self.data.points, factor.T, prior, unexplained, self._width
        )

    def unfolded(self, weights: Array, fit: "FieldFit") -> "FieldFit":
        """Trust the data less until the field is far from folding. Without any trust it is zero, so this ends."""
        while not fit.field.keeps_stretch(_MIN_STRETCH):
            weights = weights / 3
            fit = self.fit(weights, fit.prior)
        return fit


@dataclass(frozen=True, eq=False)
class FieldFit:
    """`predicted` are the displacements at the data's points. Row i of `factor` is column i of the Cholesky factor."""

    field: SplineField
    predicted: Array
    factor: Array
    prior: Prior
    _unexplained: float
    _width: float

    @property
    def log_evidence(self) -> float:
        """How likely the data are under this fit's prior: the log marginal likelihood, up to a constant."""
        before = _prior_log_root(self.grid.shape, _cell_size(self.grid, self._width), self.prior)
        return float(before - np.log(self.factor[:, 0] * self._width).sum() - self._unexplained / 2)

    @property
    def grid(self) -> SplineGrid:
        return self.field.grid

    def covariances(self, points: Array) -> Array:
        """The 2×2 covariance of the displacement at each of N points."""
        found = np.zeros((len(points), 2, 2))
        _covariances(*self.grid.basis(points), self.grid.shape[1], self._inverse, found)
        return found

    @cached_property
    def _inverse(self) -> Array:
        inverse = np.zeros((len(self.factor), 2 * self.factor.shape[1] - 1))
        _invert_within_band(self.factor, inverse)
        return inverse


def _cell_size(grid: SplineGrid, width: float) -> float:
    return round(math.sqrt(grid.spacing[0] * grid.spacing[1]) / width, 6)


@functools.lru_cache(maxsize=8)
def _prior_band(shape: tuple[int, int], cell: float, prior: Prior) -> Array:
    """The lower band of the prior's precision, for a width of 1."""
    slope, bending = 1 / _USUAL_SLOPE**2, 1 / (prior.bending * cell) ** 2
    weights = np.array([1e-3 * slope, slope, bending, bending * (prior.persistence / cell) ** 2])
    entries, places = _difference_penalties(shape)
    band = np.zeros((2 * shape[0] * shape[1], 2 * (3 * shape[1] + 3) + 2))
    band[:, places] = np.einsum("k,kij->ij", weights, entries)
    return band


@functools.lru_cache(maxsize=256)
def _prior_log_root(shape: tuple[int, int], cell: float, prior: Prior) -> float:
    """Half the log determinant of the prior's precision. It treats x and y alike, so one of them gives half of that."""
    from scipy.linalg import lapack

    return 2 * float(np.log(lapack.dpbtrf(_prior_band(shape, cell, prior)[::2, ::2].T, lower=1)[0][0]).sum())


@functools.lru_cache(maxsize=16)
def _difference_penalties(shape: tuple[int, int]) -> tuple[Array, Array]:
    """For differences of order 0 to 3, the diagonals of the penalty that are not zero, and their places in the band."""

    def diagonals(size: int, order: int) -> Array:
        differences = np.diff(np.eye(size), order, axis=0)
        gram = np.pad(differences.T @ differences, ((0, 0), (3, 3)))
        return np.array([np.diagonal(gram, offset)[:size] for offset in range(7)])

    rows, columns = ([diagonals(size, order) for order in range(4)] for size in shape)
    entries = np.zeros((4, 2 * shape[0] * shape[1], 3 * shape[1] + 4))
    for order in range(4):
        parts = [math.comb(order, k) * np.einsum("ai,bj->ijab", rows[k], columns[order - k]) for k in range(order + 1)]
        stencil = np.sum(parts, axis=0)
        for down, across in np.ndindex(4, 7):
            if (offset := down * shape[1] + across - 3) >= 0:
                entries[order, :, offset] += stencil[..., down + 3, across].ravel().repeat(2)
    used = np.flatnonzero(entries.any(axis=(0, 1)))
    return entries[..., used], 2 * used


@kernel
def _accumulate(
    firsts: Array, basis: Array, stride: int, precisions: Array, values: Array, band: Array, right: Array
) -> None:
    """Add the data to the normal equations. The x and y of each control point are neighbours."""
    for index in range(len(firsts)):
        xx, xy, yy = precisions[index, 0, 0], precisions[index, 0, 1], precisions[index, 1, 1]
        if xx + yy == 0:
            continue
        pull_x, pull_y = xx * values[index, 0] + xy * values[index, 1], xy * values[index, 0] + yy * values[index, 1]
        for a in range(16):
            first, weight = a // 4 * stride + a % 4, basis[index, a]
            at = np.uint64(2 * (firsts[index] + first))
            of_x, of_y = band[at], band[at + np.uint64(1)]
            right[at] += weight * pull_x
            right[at + np.uint64(1)] += weight * pull_y
            of_x[0] += weight * weight * xx
            of_x[1] += weight * weight * xy
            of_y[0] += weight * weight * yy
            for b in range(a + 1, 16):
                gap, both, one = (
                    np.uint64(2 * (b // 4 * stride + b % 4 - first)),
                    weight * basis[index, b],
                    np.uint64(1),
                )
                of_x[gap] += both * xx
                of_x[gap + one] += both * xy
                of_y[gap - one] += both * xy
                of_y[gap] += both * yy


@kernel
def _invert_within_band(factor: Array, inverse: Array) -> None:
    """Takahashi's recursion. Row i of `inverse` holds the columns around i, with the diagonal in the middle."""
    size, middle = len(factor), factor.shape[1] - 1
    for i in range(size - 1, -1, -1):
        count, column, own = min(middle, size - 1 - i), factor[i, 1:], 0.0
        for gap in range(1, count + 1):
            other, total = inverse[i + gap, middle + 1 - gap :], 0.0
            for k in range(count):
                total += column[k] * other[k]
            value = -total / factor[i, 0]
            inverse[i, middle + gap] = inverse[i + gap, middle - gap] = value
            own += column[gap - 1] * value
        inverse[i, middle] = (1 / factor[i, 0] - own) / factor[i, 0]


@kernel
def _covariances(firsts: Array, basis: Array, stride: int, inverse: Array, found: Array) -> None:
    middle = inverse.shape[1] // 2
    for index in range(len(firsts)):
        xx = xy = yy = 0.0
        for a in range(16):
            first = a // 4 * stride + a % 4
            of_x, of_y = inverse[2 * (firsts[index] + first)], inverse[2 * (firsts[index] + first) + 1]
            for b in range(16):
                at, both = np.uint64(middle + 2 * (b // 4 * stride + b % 4 - first)), basis[index, a] * basis[index, b]
                xx, xy, yy = xx + both * of_x[at], xy + both * of_x[at + np.uint64(1)], yy + both * of_y[at]
        found[index, 0, 0], found[index, 0, 1], found[index, 1, 0], found[index, 1, 1] = xx, xy, xy, yy
