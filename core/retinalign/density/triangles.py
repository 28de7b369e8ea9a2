"""The isocontour and NP-windows estimators: exact areas between level lines on planar triangles.

A level line of one image cuts a corner off a triangle, and that corner is a triangle too. The strip between two level
lines is therefore a difference of corners, and the same cut serves the second image and the third. Nothing divides
by a gradient, so flat patches and parallel gradients need no special case.

Triangles go through in batches, one short loop for each step, so that the arithmetic vectorises. Noisy values defeat
a processor's guess at how often a loop repeats, so the first few bins of each triangle are done whether needed or not.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import MAX_BINS, Bins

Axis = tuple[float, float]
Triple = tuple[float, float, float]

# Differences of corners leave rounding noise of about this size, in pixels, in cells that are truly empty.
_NOISE = 1e-12
_BATCH, _USUAL_BINS = 512, 4
# One more triangle may add two pieces for every bin to a batch that is almost full.
_ROOM = _BATCH + 2 * MAX_BINS + 8
# A batch has a column for each triangle: both images' values at its vertices, its area, and its first row in the table.
_A, _B, _AREA, _ROW, _FIELDS = 0, 3, 6, 7, 8
# Whole numbers for each: its first cell and how many follow, its first row and how many follow, and two lists.
_CELL, _MORE_CELLS, _FIRST_ROW, _MORE_ROWS, _CHOSEN, _STEP, _SPANS = range(7)


def np_windows(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Dowson et al.: the triangles join the centres of four neighbouring pixels."""
    assert bins_a.count <= MAX_BINS
    table = _table(1, bins_a.count, bins_b.count)
    _add_pairs(np.ascontiguousarray(a), np.ascontiguousarray(b), bins_a.axis, bins_b.axis, table)
    areas: Array = _areas(table)[0]
    return areas


def isocontour(a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    """Rajwade et al.: the triangles halve each pixel's own square."""
    return np_windows(_corners(a), _corners(b), bins_a, bins_b)


def np_windows_triple(a: Array, b: Array, c: Array, bins: Bins) -> Array:
    assert bins.count <= MAX_BINS
    table = _table(bins.count, bins.count, bins.count)
    _add_triples(a, b, c, bins.axis, table)
    return _areas(table)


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


def _table(planes: int, rows: int, columns: int) -> Array:
    """It holds whole triangles in the row of their middle vertex, and the corners that cross each level line.

    A spare plane takes the zeros that are added past the last cell.
    """
    return np.zeros((planes + 1, 2, rows, columns))


def _areas(table: Array) -> Array:
    for whole, crossing in table[:-1]:  # in place, since three images at 256 bins already take 270 MB
        whole += crossing
        whole[1:] -= crossing[:-1]
        whole[whole < _NOISE] = 0
    return table[:-1, 0]


@helper
def _sorted(first: float, second: float) -> tuple[float, float]:
    """Quicker than min and max, which take care over NaN."""
    return first if first < second else second, first if first > second else second


@helper
def _bin(position: float, count: int) -> int:
    return np.int32(_sorted(_sorted(position, 0.0)[1], count - 0.5)[0])  # type: ignore[return-value]


@helper
def _half(values: Array, y: int, x: int, half: int, axis: Axis) -> Triple:
    """The upper-left or the lower-right triangle of a square, with its vertices' positions in bins."""
    (slope, offset), u64 = axis, np.uint64
    tip, across, below = values[y + half, u64(x + half)], values[y, u64(x + 1)], values[y + 1, u64(x)]
    return tip * slope + offset, across * slope + offset, below * slope + offset


@helper
def _get(batch: Array, field: int, k: int) -> Triple:
    return batch[field, k], batch[field + 1, k], batch[field + 2, k]


@helper
def _set(batch: Array, field: int, k: int, values: Triple) -> None:
    batch[field, k], batch[field + 1, k], batch[field + 2, k] = values


@helper
def _or_zero(values: Triple, present: bool) -> Triple:
    return values[0] if present else 0.0, values[1] if present else 0.0, values[2] if present else 0.0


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
def _parabolas(b: Triple, area: float) -> tuple[float, float]:
    """The area below a level rises as one parabola up to the middle vertex, and as another from there on."""
    low, middle, high = b
    return area / ((middle - low) * (high - low)), area / ((high - middle) * (high - low))


@helper
def _area_below(level: float, b: Triple, area: float, rising: float, falling: float) -> float:
    below, above = rising * (level - b[0]) ** 2, area - falling * (b[2] - level) ** 2
    return below if level <= b[1] else above


@helper
def _spread_along_rows(batch: Array, count: int, table: Array, spans: Array, parts: Array) -> None:
    """Spread each triangle's area along its row by its values of `b`."""
    columns, cells, u64 = table.shape[3], table.flat, np.uint64
    for k in range(count):
        b = _get(batch, _B, k)
        lesser, greater = _sorted(b[0], b[1])
        inner, high = _sorted(greater, b[2])
        low, middle = _sorted(lesser, inner)
        first = _bin(low, columns)
        _set(batch, _B, k, (low - first, middle - first, high - first))
        spans[_CELL, k], spans[_MORE_CELLS, k] = np.int32(batch[_ROW, k] * columns) + first, _bin(high, columns) - first
    for k in range(count):
        b, area, so_far = _get(batch, _B, k), batch[_AREA, k], 0.0
        rising, falling = _parabolas(b, area)
        for step in range(_USUAL_BINS):
            up_to = _area_below(step + 1.0, b, area, rising, falling)
            up_to = up_to if step < spans[_MORE_CELLS, k] else area
            parts[step, k], so_far = up_to - so_far, up_to
        _set(parts, _USUAL_BINS, k, (so_far, rising, falling))
    wide = 0
    for k in range(count):
        cell = u64(spans[_CELL, k])
        for step in range(_USUAL_BINS):
            cells[cell + u64(step)] += parts[step, k]
        spans[_CHOSEN, u64(wide)] = k
        wide += spans[_MORE_CELLS, k] >= _USUAL_BINS
    for index in range(wide):
        k = np.uint32(spans[_CHOSEN, index])  # type: ignore[assignment]
        b, area, (so_far, rising, falling) = _get(batch, _B, k), batch[_AREA, k], _get(parts, _USUAL_BINS, k)
        cell, last = u64(spans[_CELL, k] + _USUAL_BINS), u64(spans[_CELL, k] + spans[_MORE_CELLS, k])
        level = _USUAL_BINS + 1.0
        while cell < last:  # too short to be worth the vector code that `for` would get
            up_to = _area_below(level, b, area, rising, falling)
            cells[cell] += up_to - so_far
            cell, level, so_far = cell + u64(1), level + 1, up_to
        cells[last] += area - so_far


@helper
def _list_cuts(spans: Array, k: int, count: int) -> tuple[int, int]:
    """List the level lines that cross the triangles from `k` on, up to a batch; gives the next `k` and their count."""
    cuts, u64 = 0, np.uint64
    while k < count and cuts < _BATCH:
        for step in range(_USUAL_BINS):
            spans[_CHOSEN, u64(cuts + step)], spans[_STEP, u64(cuts + step)] = k, step
        step, crossed = _USUAL_BINS, spans[_MORE_ROWS, k]
        while step < crossed:
            spans[_CHOSEN, u64(cuts + step)], spans[_STEP, u64(cuts + step)] = k, step
            step += 1
        k, cuts = k + 1, cuts + crossed
    return k, cuts


@helper
def _add_batch(batch: Array, count: int, table: Array, corners: Array, spans: Array, parts: Array) -> None:
    rows = table.shape[2]
    for k in range(count):
        a, b = _get(batch, _A, k), _get(batch, _B, k)
        present = not np.isnan(a[0] + a[1] + a[2] + b[0] + b[1] + b[2])
        a, b = _or_zero(a, present), _or_zero(b, present)
        a, b = _ordered(a, a), _ordered(a, b)
        _set(batch, _A, k, a)
        _set(batch, _B, k, b)
        batch[_AREA, k] *= present
        spans[_FIRST_ROW, k], spans[_MORE_ROWS, k] = _bin(a[0], rows), _bin(a[2], rows) - _bin(a[0], rows)
    k = 0
    while k < count:
        k, cuts = _list_cuts(spans, k, count)
        for cut in range(cuts):
            source = np.uint32(spans[_CHOSEN, cut])
            for field in range(_FIELDS):
                corners[field, cut] = batch[field, source]
            corners[_FIELDS, cut] = spans[_FIRST_ROW, source] + spans[_STEP, cut]
        for cut in range(cuts):
            share, corner = _corner(_get(corners, _A, cut), corners[_FIELDS, cut] + 1, _get(corners, _B, cut))
            _set(corners, _B, cut, corner)
            corners[_AREA, cut] *= share
            corners[_ROW, cut] += rows + corners[_FIELDS, cut]
        _spread_along_rows(corners, cuts, table, spans, parts)
    for whole in range(count):
        batch[_ROW, whole] += _bin(batch[_A + 1, whole], rows)
    _spread_along_rows(batch, count, table, spans, parts)


@kernel
def _add_pairs(a: Array, b: Array, axis_a: Axis, axis_b: Axis, table: Array) -> None:
    # Made here, because loops vectorise only if the compiler knows how far apart the fields lie.
    batch, corners = np.empty((_FIELDS, _ROOM)), np.empty((_FIELDS + 1, _ROOM))
    spans, parts = np.empty((_SPANS, _ROOM), np.int32), np.empty((_USUAL_BINS + 3, _ROOM))
    for y in range(a.shape[0] - 1):
        for x in range(0, a.shape[1] - 1, _BATCH):
            for half in range(2):
                count = min(_BATCH, a.shape[1] - 1 - x)
                for k in range(count):
                    _set(batch, _A, k, _half(a, y, x + k, half, axis_a))
                for k in range(count):
                    _set(batch, _B, k, _half(b, y, x + k, half, axis_b))
                    batch[_AREA, k], batch[_ROW, k] = 0.5, 0
                _add_batch(batch, count, table, corners, spans, parts)


@helper
def _queue(batch: Array, k: int, a: Triple, b: Triple, area: float, row: int) -> int:
    _set(batch, _A, k, a)
    _set(batch, _B, k, b)
    batch[_AREA, k], batch[_ROW, k] = area, row
    return k + 1


@kernel
def _add_triples(a: Array, b: Array, c: Array, axis: Axis, table: Array) -> None:
    batch, corners = np.empty((_FIELDS, _ROOM)), np.empty((_FIELDS + 1, _ROOM))
    spans, parts = np.empty((_SPANS, _ROOM), np.int32), np.empty((_USUAL_BINS + 3, _ROOM))
    planes, rows, count = len(table) - 1, 2 * table.shape[2], 0
    for y in range(a.shape[0] - 1):
        for half in range(2):
            for x in range(a.shape[1] - 1):
                key, second, third = _half(a, y, x, half, axis), _half(b, y, x, half, axis), _half(c, y, x, half, axis)
                if not np.isnan(sum(key)):
                    key, second, third = _ordered(key, key), _ordered(key, second), _ordered(key, third)
                    count = _queue(batch, count, second, third, 0.5, rows * _bin(key[1], planes))
                    for plane in range(_bin(key[0], planes), _bin(key[2], planes)):
                        share, corner = _corner(key, plane + 1.0, second)
                        other = _corner(key, plane + 1.0, third)[1]
                        count = _queue(batch, count, corner, other, share / 2, rows * plane)
                        count = _queue(batch, count, corner, other, -share / 2, rows * (plane + 1))
                if count >= _BATCH or x == a.shape[1] - 2:
                    _add_batch(batch, count, table, corners, spans, parts)
                    count = 0
