"""Parzen windows: a Gaussian over the 256² histogram, and the cubic B-spline."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins
from retinalign.density.histogram import histogram
from retinalign.images.filters import convolve, gaussian_taps

_SPLINE_MARGIN = 2


def gaussian_kde(width: int, a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """The window of `width` bins spans ±2.5σ, as MATLAB's `gausswin` does."""
    joint, radius = histogram(a, b, bins_a, bins_b), width // 2
    rows, columns = np.flatnonzero(joint.any(axis=1)), np.flatnonzero(joint.any(axis=0))
    if len(rows):
        reached = tuple(slice(max(0, used[0] - radius), used[-1] + radius + 1) for used in (rows, columns))
        joint[reached] = convolve(joint[reached], gaussian_taps(radius / 2.5, radius, np.float64))
    return joint


def bspline(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    padded = np.zeros((bins_a.count + 2 * _SPLINE_MARGIN, bins_b.count + 2 * _SPLINE_MARGIN))
    _add_splines(a.ravel(), b.ravel(), *bins_a.axis, *bins_b.axis, padded)
    # What spills over an edge is reflected back, so no mass is lost.
    for lines in (padded, padded.T):
        lines[2:4] += lines[1::-1]
        lines[-4:-2] += lines[:-3:-1]
    return padded[_SPLINE_MARGIN:-_SPLINE_MARGIN, _SPLINE_MARGIN:-_SPLINE_MARGIN].copy()


@helper
def _spline(position: float, count: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four padded bins that a sample reaches, and its weight in each."""
    shifted = min(max(position, 0.0), float(count)) + 0.5
    first = int(shifted)
    t = shifted - first
    s, sixth = 1 - t, 1 / 6
    return first, (s * s * s * sixth, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t * sixth)


@kernel
def _add_splines(
    a: Array, b: Array, slope_a: float, offset_a: float, slope_b: float, offset_b: float, padded: Array
) -> None:
    m, n = padded.shape[0] - 2 * _SPLINE_MARGIN, padded.shape[1] - 2 * _SPLINE_MARGIN
    for k in range(len(a)):
        if a[k] == a[k] and b[k] == b[k]:
            row, down = _spline(a[k] * slope_a + offset_a, m)
            column, across = _spline(b[k] * slope_b + offset_b, n)
            for i in range(4):
                for j in range(4):
                    padded[np.uint64(row + i), np.uint64(column + j)] += down[i] * across[j]
