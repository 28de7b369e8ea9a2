"""The isocontour and NP-windows estimators: exact areas between level lines on planar triangles.

A level line of one image cuts a corner off a triangle, and that corner is a triangle too. The strip between two level
lines is therefore a difference of corners, and the same cut serves the second image and the third. Nothing divides
by a gradient, so flat patches and parallel gradients need no special case.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins

Triple = tuple[float, float, float]

# Differences of corners leave rounding noise of about this size, in pixels, in cells that are truly empty.
_NOISE = 1e-12


def np_windows(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Dowson et al.: the triangles join the centres of four neighbouring pixels."""
    return _areas(_positions(a, bins_a), _positions(b, bins_b), bins_a, bins_b)


def isocontour(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Rajwade et al.: the triangles halve each pixel's own square."""
    return _areas(_positions(_corners(a), bins_a), _positions(_corners(b), bins_b), bins_a, bins_b)


def np_windows_triple(a: Array, b: Array, c: Array, bins: Bins) -> Array:
    areas = np.zeros((bins.count,) * 3)
    _add_triples(_positions(a, bins), _positions(b, bins), _positions(c, bins), areas)
    return _without_noise(areas)


def isocontour_triple(a: Array, b: Array, c: Array, bins: Bins) -> Array:
    return np_windows_triple(_corners(a), _corners(b), _corners(c), bins)


def _corners(values: Array) -> Array:
    """The values at ±0.5 px. Along the frame they continue the slope inside, so a ramp stays a ramp."""
    corners = np.empty((values.shape[0] + 1, values.shape[1] + 1))
    rows = np.empty((values.shape[0] + 1, values.shape[1]), values.dtype)
    for source, target in ((values, rows), (rows.T, corners.T)):
        np.add(source[1:], source[:-1], out=target[1:-1])
        target[0], target[-1] = 3 * source[0] - source[1], 3 * source[-1] - source[-2]
    corners *= 0.25
    return corners


def _positions(values: Array, bins: Bins) -> Array:
    slope, offset = bins.axis
    positions: Array = np.multiply(values, slope, dtype=np.float64, order="C")
    positions += offset
    return positions


def _areas(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    areas = np.zeros((1, bins_a.count, bins_b.count))
    _add_pairs(a, b, areas)
    return _without_noise(areas[0])


def _without_noise(areas: Array) -> Array:
    areas[areas < _NOISE] = 0
    return areas


@helper
def _bin(position: float, count: int) -> int:
    return int(min(max(position, 0.0), count - 0.5))


@helper
def _triangle(values: Array, y: int, x: int, half: int) -> Triple:
    """The upper-left or lower-right half of a square."""
    return values[y + half, x + half], values[y, x + 1], values[y + 1, x]


@helper
def _ordered(key: Triple, other: Triple) -> Triple:
    """`other` in the order that sorts `key`."""
    first, second = (other[0], other[1]) if key[0] <= key[1] else (other[1], other[0])
    low, high = min(key[0], key[1]), max(key[0], key[1])
    if key[2] < low:
        return other[2], first, second
    return (first, other[2], second) if key[2] < high else (first, second, other[2])


@helper
def _corner(key: Triple, level: float, other: Triple) -> tuple[float, Triple]:
    """The corner that a level line of sorted `key` cuts off: its share of the area, and `other` at its vertices.

    The share is positive for the corner below the line and negative for the corner above it.
    """
    below = level <= key[1]
    tip, far = (key[0], key[2]) if below else (key[2], key[0])
    start, end = (other[0], other[2]) if below else (other[2], other[0])
    to_middle, to_far = (level - tip) / (key[1] - tip), (level - tip) / (far - tip)
    vertices = (start, start + to_middle * (other[1] - start), start + to_far * (end - start))
    return (to_middle * to_far if below else -to_middle * to_far), vertices


@helper
def _add_line(areas: Array, plane: int, row: int, moved: bool, area: float, b: Triple) -> None:
    """Spread a triangle's area along a row by its values of `b`; if `moved`, take the same from the next row."""
    low, high = min(b[0], b[1], b[2]), max(b[0], b[1], b[2])
    middle = max(min(b[0], b[1]), min(max(b[0], b[1]), b[2]))
    count, so_far = areas.shape[2], 0.0
    last = _bin(high, count)
    here, below = (np.uint64(plane), np.uint64(row)), (np.uint64(plane), np.uint64(row + 1))
    for column in range(_bin(low, count), last + 1):
        up_to = area
        if column < last:
            share = _corner((low, middle, high), column + 1.0, b)[0]
            up_to *= share if column + 1 <= middle else 1 + share
        areas[here[0], here[1], np.uint64(column)] += up_to - so_far
        if moved:
            areas[below[0], below[1], np.uint64(column)] -= up_to - so_far
        so_far = up_to


@helper
def _add_triangle(areas: Array, plane: int, area: float, a: Triple, b: Triple) -> None:
    # All of it goes to the row of the middle vertex; each level line then moves its corner one row outwards.
    a, b, count = _ordered(a, a), _ordered(a, b), areas.shape[1]
    _add_line(areas, plane, _bin(a[1], count), False, area, b)
    for row in range(_bin(a[0], count), _bin(a[2], count)):
        share, corner = _corner(a, row + 1.0, b)
        _add_line(areas, plane, row, True, area * share, corner)


@kernel
def _add_pairs(a: Array, b: Array, areas: Array) -> None:
    for y in range(a.shape[0] - 1):
        for x in range(a.shape[1] - 1):
            for half in range(2):
                first, second = _triangle(a, y, x, half), _triangle(b, y, x, half)
                if not np.isnan(first[0] + first[1] + first[2] + second[0] + second[1] + second[2]):
                    _add_triangle(areas, 0, 0.5, first, second)


@kernel
def _add_triples(a: Array, b: Array, c: Array, areas: Array) -> None:
    count = areas.shape[0]
    for y in range(a.shape[0] - 1):
        for x in range(a.shape[1] - 1):
            for half in range(2):
                key, second, third = _triangle(a, y, x, half), _triangle(b, y, x, half), _triangle(c, y, x, half)
                if np.isnan(sum(key) + sum(second) + sum(third)):
                    continue
                key, second, third = _ordered(key, key), _ordered(key, second), _ordered(key, third)
                _add_triangle(areas, _bin(key[1], count), 0.5, second, third)
                for plane in range(_bin(key[0], count), _bin(key[2], count)):
                    share, corner = _corner(key, plane + 1.0, second)
                    for side in range(2):
                        area = share * (0.5 - side)
                        _add_triangle(areas, plane + side, area, corner, _corner(key, plane + 1.0, third)[1])
