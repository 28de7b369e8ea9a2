"""The joint histogram: plain, or with each sample shared between the nearest bins."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.density.estimator import Bins

_CHUNK = 512


def histogram(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    counts = np.zeros(bins_a.count * bins_b.count + _CHUNK, np.uint32)
    cells = np.empty(_CHUNK, np.uint32)
    _count(a.ravel(), b.ravel(), *bins_a.axis, *bins_b.axis, bins_a.count, bins_b.count, counts, cells)
    return counts[:-_CHUNK].reshape(bins_a.count, bins_b.count).astype(float)


def shared_histogram(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Each sample is shared linearly between the bin centres around it, so the result is continuous in the pose."""
    weights = np.zeros(bins_a.count * bins_b.count)
    cells, shares = np.empty(_CHUNK, np.uint32), np.empty((3, _CHUNK), np.float32)
    _share(a.ravel(), b.ravel(), *bins_a.axis, *bins_b.axis, bins_a.count, bins_b.count, weights, cells, shares)
    return weights.reshape(bins_a.count, bins_b.count)


@kernel
def _count(
    a: Array, b: Array, slope_a: float, offset_a: float, slope_b: float, offset_b: float, m: int, n: int,
    counts: Array, cells: Array,
) -> None:  # fmt: skip
    last_a, last_b, i32 = m - 1.0, n - 1.0, np.int32
    for start in range(0, len(a), _CHUNK):
        part_a, part_b = a[start : start + _CHUNK], b[start : start + _CHUNK]
        for k in range(len(part_a)):
            row, column = part_a[k] * slope_a + offset_a, part_b[k] * slope_b + offset_b
            present = (row == row) & (column == column)
            row, column = (row if row > 0 else 0.0), (column if column > 0 else 0.0)
            cell = i32(row if row < last_a else last_a) * i32(n) + i32(column if column < last_b else last_b)
            # Missing pixels go to spare cells, each to its own so that a run of them does not queue on one.
            cells[k] = i32(cell) if present else i32(m * n + k)
        for k in range(len(part_a)):
            counts[cells[k]] += np.uint32(1)


@kernel
def _share(
    a: Array, b: Array, slope_a: float, offset_a: float, slope_b: float, offset_b: float, m: int, n: int,
    weights: Array, cells: Array, shares: Array,
) -> None:  # fmt: skip
    f32, i32 = np.float32, np.int32
    zero, last_a, last_b = f32(0), f32(m - 1.0001), f32(n - 1.0001)
    mass, down, across = shares[0], shares[1], shares[2]
    one, stride = np.uint64(1), np.uint64(n)
    for start in range(0, len(a), _CHUNK):
        part_a, part_b = a[start : start + _CHUNK], b[start : start + _CHUNK]
        for k in range(len(part_a)):
            row = f32(part_a[k]) * f32(slope_a) + f32(offset_a - 0.5)
            column = f32(part_b[k]) * f32(slope_b) + f32(offset_b - 0.5)
            mass[k] = f32(1) if (row == row) & (column == column) else zero
            row, column = (row if row > zero else zero), (column if column > zero else zero)
            row, column = (row if row < last_a else last_a), (column if column < last_b else last_b)
            cells[k] = i32(row) * i32(n) + i32(column)
            down[k], across[k] = row - f32(i32(row)), column - f32(i32(column))
        for k in range(len(part_a)):
            if mass[k] > zero:
                cell, lower, right = np.uint64(cells[k]), np.float64(down[k]), np.float64(across[k])
                both = lower * right
                weights[cell] += 1 - lower - right + both
                weights[cell + one] += right - both
                weights[cell + stride] += lower - both
                weights[cell + stride + one] += both
