"""Scoring half-overlapping blocks of a comparison at each nearby offset, and finding each block's best offset."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins, Estimator
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.spline import SplineGrid
from retinalign.images.features import flatten
from retinalign.registration.comparison import Comparison, cell_sums
from retinalign.work import spread

_MIN_COVER = 0.5
_THREADED_CELLS = 200
_FINE_SIGMA, _COARSE_SIGMA = 0.5, 6.0
# As if this many unrelated pixels had been seen too, so that an empty cell of the joint has a finite logarithm.
_UNRELATED_PIXELS = 100
_JOINT_SAMPLES = 80_000


@dataclass(frozen=True, eq=False)
class Peaks:
    """Each block's best offset in grid pixels, its score there, and the 2×2 curvature of the score there.

    `is_inside` is false where the best offset lies at the edge of the reach, so that a better one may lie beyond.
    """

    offsets: Array
    heights: Array
    curvatures: Array
    is_inside: Array


class Blocks:
    """The blocks of `size` grid pixels that lie in both fields. Scores are (N, shifts, shifts), for y and then x."""

    def __init__(self, comparison: Comparison, size: int, reach: int, min_cover: float = _MIN_COVER) -> None:
        self.comparison, self.size, self.reach = comparison, size, reach
        self._cell = size // 2
        self._rows, self._columns = (max(2, -(-side // self._cell)) for side in comparison.shape)
        cover = self._block_sums(self._padded(comparison.both))
        self.places = np.ascontiguousarray(np.argwhere(cover >= min_cover * size**2))
        self.areas = cover[tuple(self.places.T)]
        self.centres = apply_matrix(comparison.to_floating, (self.places[:, ::-1] + 1) * self._cell - 0.5)

    def __len__(self) -> int:
        return len(self.places)

    def moved(self, offsets: Array) -> Array:
        """The floating points at these offsets from the centres."""
        return np.asarray(self.centres + offsets * np.diag(self.comparison.to_floating)[:2])

    @property
    def lattice(self) -> SplineGrid:
        """Its corners are the places of all the blocks, in both fields or not, and one more all round."""
        to_floating = self.comparison.to_floating
        left, top = apply_matrix(to_floating, (-0.5, -0.5)).tolist()
        return SplineGrid(
            (left, top), (self._cell * to_floating[0, 0], self._cell * to_floating[1, 1]), self._columns, self._rows
        )

    def plane(self, values: Array) -> Array:
        """A value for each block, laid out on the `lattice`; 0 where there is no block."""
        plane = np.zeros((self._rows + 1, self._columns + 1), np.result_type(values, float))
        plane[tuple(self.places.T + 1)] = values
        return plane

    def sums(self, plane: Array) -> Array:
        """Of a plane on the grid, over each block."""
        return np.asarray(self._block_sums(self._padded(plane))[tuple(self.places.T)])

    @cached_property
    def correlations(self) -> Array:
        """The normalised correlation of the two orientation fields."""
        floating = self._padded(self.comparison.floating.field)
        reference = self._padded(self.comparison.reference.field, self.reach)
        scores = self._scores(
            lambda top, cells, line: _correlate_cells(floating, reference, top, self._cell, cells, line)
        )
        energy = self._block_sums(floating[0] ** 2 + floating[1] ** 2)
        _normalise(scores, energy, reference, np.zeros(np.add(reference.shape[1:], 1)), self.places, self._cell)
        return scores

    def information(self, estimator: Estimator) -> Array:
        """The mean of log₂ p(a,b) / (p(a) p(b)) over each block. Over all blocks, unmoved, that is the MI."""
        sides = (self.comparison.reference, self.comparison.floating)
        a, b = spread(lambda side: flatten(side.values, _FINE_SIGMA, _COARSE_SIGMA), sides)
        stride = max(1, round(math.sqrt(float(self.areas.sum()) / 4 / _JOINT_SAMPLES)))
        some_a, some_b = (
            np.ascontiguousarray(x[::stride, ::stride] + 0 * y[::stride, ::stride]) for x, y in ((a, b), (b, a))
        )
        bins_a, bins_b = estimator.bins(some_a), estimator.bins(some_b)
        table = _pointwise_information(estimator.joint(some_a, some_b, bins_a, bins_b))
        reference = self._padded(_bin_numbers(a, bins_a) * np.uint32(table.shape[1]), self.reach)
        floating, flat = self._padded(_bin_numbers(b, bins_b)), table.ravel()
        scores = self._scores(
            lambda top, cells, line: _look_up_cells(floating, reference, flat, top, self._cell, cells, line)
        )
        scores /= self.areas[:, None, None]
        return scores

    def _scores(self, fill: Callable[[int, Array, Array], None]) -> Array:
        """`fill` sums one row of cells for each shift. Four cells make a block."""
        shifts = 2 * self.reach + 1
        cells = np.empty((self._rows, shifts, shifts, self._columns), np.float32)

        def fill_row(row: int) -> None:
            fill(row * self._cell, cells[row], np.empty(self._columns * self._cell, np.float32))

        if self._rows * self._columns > _THREADED_CELLS:
            spread(fill_row, range(self._rows))
        else:
            list(map(fill_row, range(self._rows)))
        scores = np.empty((len(self), shifts, shifts), np.float32)
        _join_cells(cells, self.places, scores)
        return scores

    def _padded(self, planes: Array, margin: int = 0) -> Array:
        """With zeros up to whole cells, and a margin all round."""
        height, width = planes.shape[-2:]
        sides = (self._rows * self._cell + 2 * margin, self._columns * self._cell + 2 * margin)
        padded = np.zeros((*planes.shape[:-2], *sides), planes.dtype)
        padded[..., margin : margin + height, margin : margin + width] = planes
        return padded

    def _block_sums(self, plane: Array) -> Array:
        cells = cell_sums(plane, self._cell)
        sums: Array = cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1]
        return sums


def find_peaks(scores: Array, pull: float = 0.0) -> Peaks:
    """`pull` is taken off a score at the edge of the reach, and less within, so the nearest of equal peaks wins."""
    found = np.zeros((len(scores), 7))
    _find_peaks(scores, pull / (scores.shape[1] // 2) ** 2, found)
    return Peaks(found[:, :2], found[:, 2], found[:, [3, 4, 4, 5]].reshape(-1, 2, 2), found[:, 6] > 0)


def _pointwise_information(joint: Array) -> Array:
    """The table, after a first row and column of zeros for missing pixels."""
    total = joint.sum() + 1e-9
    unrelated = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / total
    floor = _UNRELATED_PIXELS / joint.size
    return np.pad(np.log2((joint + floor) / (unrelated + floor)), (1, 0)).astype(np.float32)


def _bin_numbers(values: Array, bins: Bins) -> Array:
    """From 1 on; 0 for a missing pixel."""
    slope, offset = np.array(bins.axis, np.float32)
    return np.asarray(np.fmax(np.clip(values * slope + offset, 0, bins.count - 1) + 1, 0), np.uint32)


@helper
def _sum_cells(line: Array, cell: int, sums: Array) -> None:
    for column in range(len(sums)):
        part, total = line[column * cell :], np.float32(0)
        for x in range(cell):
            total += part[x]
        sums[column] = total


@kernel
def _correlate_cells(floating: Array, reference: Array, top: int, cell: int, cells: Array, line: Array) -> None:
    for dy in range(cells.shape[0]):
        for dx in range(cells.shape[1]):
            for x in range(len(line)):
                line[x] = 0
            for y in range(top, top + cell):
                real, imaginary = floating[0, y], floating[1, y]
                other_real, other_imaginary = reference[0, y + dy, dx:], reference[1, y + dy, dx:]
                for x in range(len(line)):
                    line[x] += real[x] * other_real[x] + imaginary[x] * other_imaginary[x]
            _sum_cells(line, cell, cells[dy, dx])


@kernel
def _look_up_cells(
    floating: Array, reference: Array, table: Array, top: int, cell: int, cells: Array, line: Array
) -> None:
    for dy in range(cells.shape[0]):
        for dx in range(cells.shape[1]):
            for x in range(len(line)):
                line[x] = 0
            for y in range(top, top + cell):
                columns, rows = floating[y], reference[y + dy, dx:]
                for x in range(len(line)):
                    line[x] += table[np.uint32(rows[x] + columns[x])]
            _sum_cells(line, cell, cells[dy, dx])


@kernel
def _join_cells(cells: Array, places: Array, scores: Array) -> None:
    for index in range(len(places)):
        row, column = places[index, 0], places[index, 1]
        for dy in range(scores.shape[1]):
            for dx in range(scores.shape[2]):
                upper, lower = cells[row, dy, dx], cells[row + 1, dy, dx]
                scores[index, dy, dx] = upper[column] + upper[column + 1] + lower[column] + lower[column + 1]


@kernel
def _normalise(scores: Array, energy: Array, reference: Array, sums: Array, places: Array, cell: int) -> None:
    for y in range(reference.shape[1]):
        along = 0.0
        for x in range(reference.shape[2]):
            along += reference[0, y, x] ** 2 + reference[1, y, x] ** 2
            sums[y + 1, x + 1] = sums[y, x + 1] + along
    side = 2 * cell
    for index in range(len(places)):
        row, column = places[index, 0], places[index, 1]
        for dy in range(scores.shape[1]):
            top, bottom = sums[row * cell + dy, column * cell :], sums[row * cell + dy + side, column * cell :]
            for dx in range(scores.shape[2]):
                other = bottom[dx + side] - bottom[dx] - top[dx + side] + top[dx]
                scores[index, dy, dx] /= math.sqrt(abs(energy[row, column] * other) + 1e-3)


@kernel
def _find_peaks(scores: Array, pull: float, found: Array) -> None:
    shifts = scores.shape[1]
    reach = shifts // 2
    for index in range(len(scores)):
        s, best, x, y = scores[index], -np.inf, reach, reach
        for dy in range(shifts):
            for dx in range(shifts):
                score = s[dy, dx] - pull * ((dx - reach) ** 2 + (dy - reach) ** 2)
                if score > best:
                    best, x, y = score, dx, dy
        found[index, 2] = s[y, x]
        if not (0 < x < shifts - 1 and 0 < y < shifts - 1):
            continue
        # A paraboloid through the nine scores around the best. With Sobel's weights a slanted ridge has no curvature
        # along its length, so it is not taken for a peak. The step is damped there.
        slope_x = slope_y = xx = yy = 0.0
        for k in range(-1, 2):
            weight = 0.25 if k else 0.5
            slope_x += weight * (s[y + k, x + 1] - s[y + k, x - 1]) / 2
            slope_y += weight * (s[y + 1, x + k] - s[y - 1, x + k]) / 2
            xx += weight * (2 * s[y + k, x] - s[y + k, x - 1] - s[y + k, x + 1])
            yy += weight * (2 * s[y, x + k] - s[y - 1, x + k] - s[y + 1, x + k])
        xx, yy = max(xx, 0.0), max(yy, 0.0)
        most = math.sqrt(xx * yy)
        xy = min(max((s[y + 1, x - 1] + s[y - 1, x + 1] - s[y + 1, x + 1] - s[y - 1, x - 1]) / 4, -most), most)
        damping = 0.02 * (xx + yy) + 1e-12
        determinant = (xx + damping) * (yy + damping) - xy * xy
        found[index, 0] = x - reach + min(max(((yy + damping) * slope_x - xy * slope_y) / determinant, -1.0), 1.0)
        found[index, 1] = y - reach + min(max(((xx + damping) * slope_y - xy * slope_x) / determinant, -1.0), 1.0)
        found[index, 3], found[index, 4], found[index, 5], found[index, 6] = xx, xy, yy, 1.0
