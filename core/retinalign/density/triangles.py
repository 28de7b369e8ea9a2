"""The isocontour and NP-windows estimators: exact areas between level lines on planar triangles.

A level line of one image cuts a corner off a triangle, and that corner is a triangle too. The strip between two level
lines is therefore a difference of corners, and the same cut serves the second image and the third. Nothing divides
by a gradient, so flat patches and parallel gradients need no special case.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins

Axis = tuple[float, float]
Triple = tuple[float, float, float]

# Differences of corners leave rounding noise of about this size, in pixels, in cells that are truly empty.
_NOISE = 1e-12


def np_windows(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Dowson et al.: the triangles join the centres of four neighbouring pixels."""
    areas = np.zeros((1, bins_a.count, bins_b.count))
    _add_pairs(np.ascontiguousarray(a), np.ascontiguousarray(b), bins_a.axis, bins_b.axis, areas)
    return _without_noise(areas[0])


def isocontour(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Rajwade et al.: the triangles halve each pixel's own square."""
    return np_windows(_corners(a), _corners(b), bins_a, bins_b)


def np_windows_triple(a: Array, b: Array, c: Array, bins: Bins) -> Array:
    areas = np.zeros((bins.count,) * 3)
    _add_triples(a, b, c, bins.axis, areas)
    return _without_noise(areas)


def isocontour_triple(a: Array, b: Array, c: Array, bins: Bins) -> Array:
    return np_windows_triple(_corners(a), _corners(b), _corners(c), bins)


def _corners(values: Array) -> Array:
    """The values at ±0.5 px. Along the frame they continue the slope inside, so a ramp stays a ramp."""
    corners = np.empty((values.shape[0] + 1, values.shape[1] + 1), values.dtype)
    rows = np.empty((values.shape[0] + 1, values.shape[1]), values.dtype)
    for source, target in ((values, rows), (rows.T, corners.T)):
        np.add(source[1:], source[:-1], out=target[1:-1])
        target[0], target[-1] = 3 * source[0] - source[1], 3 * source[-1] - source[-2]
    corners *= 0.25
    return corners


def _without_noise(areas: Array) -> Array:
    areas[areas < _NOISE] = 0
    return areas


@helper
def _sorted(first: float, second: float) -> tuple[float, float]:
    """Quicker than min and max, which take care over NaN."""
    return first if first < second else second, first if first > second else second


@helper
def _bin(position: float, count: int) -> int:
    return int(_sorted(_sorted(position, 0.0)[1], count - 0.5)[0])


@helper
def _halves(values: Array, y: int, x: int, axis: Axis) -> tuple[Triple, Triple]:
    """The upper-left and the lower-right triangle of a square, with their vertices' positions in bins."""
    slope, offset = axis
    top, bottom, left, right = np.uint64(y), np.uint64(y + 1), np.uint64(x), np.uint64(x + 1)
    across, below = values[top, right] * slope + offset, values[bottom, left] * slope + offset
    return (values[top, left] * slope + offset, across, below), (values[bottom, right] * slope + offset, across, below)


@helper
def _ordered(key: Triple, other: Triple) -> Triple:
    """`other` in the order that sorts `key`."""
    # Single choices between two numbers compile without branches, which noisy images would defeat.
    swap = key[0] > key[1]
    first, second = other[1] if swap else other[0], other[0] if swap else other[1]
    lesser, greater = _sorted(key[0], key[1])
    lowest, highest = key[2] < lesser, key[2] >= greater
    between = first if lowest else other[2]
    return other[2] if lowest else first, second if highest else between, other[2] if highest else second


@helper
def _corner(key: Triple, level: float, other: Triple) -> tuple[float, Triple]:
    """The corner that a level line of sorted `key` cuts off: its share of the area, and `other` at its vertices.

    The share is positive for the corner below the line and negative for the corner above it.
    """
    below = level <= key[1]
    tip, far = key[0] if below else key[2], key[2] if below else key[0]
    start, end = other[0] if below else other[2], other[2] if below else other[0]
    to_middle, to_far = (level - tip) / (key[1] - tip), (level - tip) / (far - tip)
    vertices = (start, start + to_middle * (other[1] - start), start + to_far * (end - start))
    return (to_middle * to_far if below else -to_middle * to_far), vertices


@helper
def _add_line(areas: Array, plane: int, row: int, moved: bool, area: float, b: Triple) -> None:
    """Spread a triangle's area along a row by its values of `b`; if `moved`, take the same from the next row."""
    lesser, greater = _sorted(b[0], b[1])
    inner, high = _sorted(greater, b[2])
    low, middle = _sorted(lesser, inner)
    count, u64 = areas.shape[2], np.uint64
    first, last = _bin(low, count), _bin(high, count)
    # The area below a level rises as one parabola up to the middle vertex, and as another from there on.
    rising, falling = area / ((middle - low) * (high - low)), area / ((high - middle) * (high - low))
    here, cells = u64((plane * areas.shape[1] + row) * count), areas.flat
    so_far = 0.0
    column = first
    while column < last:  # too short to be worth the vector code that `for` would get
        level = column + 1.0
        below, above = rising * (level - low) ** 2, area - falling * (high - level) ** 2
        up_to = below if level <= middle else above
        cells[here + u64(column)] += up_to - so_far
        if moved:
            cells[here + u64(count + column)] -= up_to - so_far
        so_far, column = up_to, column + 1
    cells[here + u64(last)] += area - so_far
    if moved:
        cells[here + u64(count + last)] -= area - so_far


@helper
def _add_triangle(areas: Array, plane: int, area: float, a: Triple, b: Triple) -> None:
    # All of it goes to the row of the middle vertex; each level line then moves its corner one row outwards.
    a, b, count = _ordered(a, a), _ordered(a, b), areas.shape[1]
    _add_line(areas, plane, _bin(a[1], count), False, area, b)
    for row in range(_bin(a[0], count), _bin(a[2], count)):
        share, corner = _corner(a, row + 1.0, b)
        _add_line(areas, plane, row, True, area * share, corner)


@kernel
def _add_pairs(a: Array, b: Array, axis_a: Axis, axis_b: Axis, areas: Array) -> None:
    for y in range(a.shape[0] - 1):
        for x in range(a.shape[1] - 1):
            (upper_a, lower_a), (upper_b, lower_b) = _halves(a, y, x, axis_a), _halves(b, y, x, axis_b)
            # Written out twice, so that the processor can work on both triangles at once.
            shared = upper_a[1] + upper_a[2] + upper_b[1] + upper_b[2]
            if not np.isnan(shared + upper_a[0] + upper_b[0]):
                _add_triangle(areas, 0, 0.5, upper_a, upper_b)
            if not np.isnan(shared + lower_a[0] + lower_b[0]):
                _add_triangle(areas, 0, 0.5, lower_a, lower_b)


@kernel
def _add_triples(a: Array, b: Array, c: Array, axis: Axis, areas: Array) -> None:
    count = areas.shape[0]
    for y in range(a.shape[0] - 1):
        for x in range(a.shape[1] - 1):
            halves = _halves(a, y, x, axis), _halves(b, y, x, axis), _halves(c, y, x, axis)
            for half in range(2):
                key, second, third = halves[0][half], halves[1][half], halves[2][half]
                if np.isnan(sum(key) + sum(second) + sum(third)):
                    continue
                key, second, third = _ordered(key, key), _ordered(key, second), _ordered(key, third)
                _add_triangle(areas, _bin(key[1], count), 0.5, second, third)
                for plane in range(_bin(key[0], count), _bin(key[2], count)):
                    share, corner = _corner(key, plane + 1.0, second)
                    for side in range(2):
                        area = share * (0.5 - side)
                        _add_triangle(areas, plane + side, area, corner, _corner(key, plane + 1.0, third)[1])
