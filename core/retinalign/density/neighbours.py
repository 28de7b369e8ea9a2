"""The k-nearest-neighbour density on the 256² histogram."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins
from retinalign.density.histogram import histogram


def nearest_neighbours(k: int, a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Around each cell a square grows, cut at the edges, until it holds `k` samples: its count over its area."""
    joint = histogram(a, b, bins_a, bins_b)
    total = joint.sum()
    if total:
        _grow_windows(joint, np.zeros((bins_a.count + 1, bins_b.count + 1), np.int32), min(k, int(total)))
        joint *= total / joint.sum()
    return joint


@helper
def _window(sums: Array, row: int, column: int, radius: int) -> tuple[int, int]:
    """The count and the area of a square window."""
    top, left = np.uint64(max(row - radius, 0)), np.uint64(max(column - radius, 0))
    bottom = np.uint64(min(row + radius + 1, sums.shape[0] - 1))
    right = np.uint64(min(column + radius + 1, sums.shape[1] - 1))
    count = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return count, np.int64((bottom - top) * (right - left))  # type: ignore[return-value]


@kernel
def _grow_windows(joint: Array, sums: Array, k: int) -> None:
    for row in range(joint.shape[0]):
        along = 0
        for column in range(joint.shape[1]):
            along += int(joint[row, column])
            sums[row + 1, column + 1] = sums[row, column + 1] + along
    for row in range(joint.shape[0]):
        radius = 0
        for column in range(joint.shape[1]):
            # The radii of neighbouring cells differ by one at most.
            radius = max(radius - 1, 0)
            count, area = _window(sums, row, column, radius)
            while count < k:
                radius += 1
                count, area = _window(sums, row, column, radius)
            joint[row, column] = count / area
