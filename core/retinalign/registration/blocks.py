"""Scoring half-overlapping blocks of a comparison at each nearby offset, and finding each block's best offset."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.density.estimator import Bins, Estimator
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.spline import SplineGrid
from retinalign.images.features import flatten
from retinalign.lanes import LANES, filled, load, rounded_up, store
from retinalign.lazy import cached_property
from retinalign.registration.comparison import Comparison, cell_sums
from retinalign.work import CORES, spread

_MIN_COVER = 0.5
_THREADED_PRODUCTS = 10_000_000
_ROWS_AT_ONCE = 4
# It keeps a block without any structure from dividing by zero.
MIN_ENERGY = 1e-4
# The rows and the columns of a block's four cells, from its own place.
_CORNERS = np.array([[(0, 0, 1, 1)], [(0, 1, 0, 1)]])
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

    def midway_to(self, other: "Peaks") -> "Peaks":
        """Two scores of a block err differently, so the mean of their best offsets is truer than either."""
        return Peaks(
            (self.offsets + other.offsets) / 2, self.heights, self.curvatures, self.is_inside & other.is_inside
        )


class Blocks:
    """The blocks of `size` grid pixels that lie in both fields. Scores are (N, shifts, shifts), for y and then x."""

    def __init__(self, comparison: Comparison, size: int, reach: int, min_cover: float = _MIN_COVER) -> None:
        self.comparison, self.size, self.reach = comparison, size, reach
        assert size % 4 == 0, "The kernels take two rows of a half block at a time."
        self._cell = size // 2
        self._rows, self._columns = (max(2, -(-side // self._cell)) for side in comparison.shape)
        cover = self._block_sums(self._padded(comparison.both))
        self.places = np.ascontiguousarray(np.argwhere(cover >= min_cover * size**2))
        self.areas = cover[tuple(self.places.T)]
        self.centres = apply_matrix(comparison.to_floating, (self.places[:, ::-1] + 1) * self._cell - 0.5)

    def __len__(self) -> int:
        return len(self.places)

    def among(self, chosen: Array, reach: int, shrinkage: int = 1) -> "Blocks":
        """Some of these blocks, with another reach, for `correlations_of` planes that are this many times smaller."""
        assert self.size % (4 * shrinkage) == 0
        some = copy.copy(self)
        some.reach, some.places = reach, self.places[chosen]
        some.size, some._cell = self.size // shrinkage, self._cell // shrinkage
        some.areas, some.centres = self.areas[chosen], self.centres[chosen]
        vars(some).pop("correlations", None)
        return some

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

    def at_blocks(self, plane: Array) -> Array:
        """The reverse of `plane`."""
        return np.asarray(plane[tuple(self.places.T + 1)])

    def sums(self, plane: Array) -> Array:
        """Of a plane on the grid, over each block."""
        return np.asarray(self._block_sums(self._padded(plane))[tuple(self.places.T)])

    @cached_property
    def correlations(self) -> Array:
        """The normalised correlation of the two orientation fields."""
        return self.correlations_of(self.comparison.floating.field, self.comparison.reference.field)

    def correlations_of(self, floating: Array, reference: Array) -> Array:
        """The normalised correlation of any two stacks of planes on the grid."""
        floating, reference = self._padded(floating), self._padded(reference, self.reach, spare=LANES)
        own, others = (np.zeros(each.shape[1:], np.float32) for each in (floating, reference))
        _inverse_norms(floating, self.size, self._cell, own)
        _inverse_norms(reference, self.size, 1, others)
        factors = own[tuple(self.places.T * self._cell)]
        return self._scores(partial(_correlate_cells, floating, reference, self._cell), factors, others)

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
        look_up = partial(_look_up_cells, self._padded(_bin_numbers(b, bins_b)), reference, table.ravel(), self._cell)
        return self._scores(look_up, 1 / self.areas, np.ones(np.add(reference.shape, LANES), np.float32))

    def _scores(self, fill: Callable[[Array, Array], None], factors: Array, place_factors: Array) -> Array:
        """Four cells make a block. `fill` is given the rows and columns of some cells, and sums each at each shift.

        A block's sum is multiplied by its own factor, and by that of the place to which its corner is shifted.
        """
        shifts = 2 * self.reach + 1
        used = np.zeros((self._rows, self._columns), bool)
        corners = tuple(self.places.T[..., None] + _CORNERS)
        used[corners] = True
        cells, quarters = (
            np.ascontiguousarray(np.argwhere(used)),
            np.ascontiguousarray(used.cumsum().reshape(used.shape)[corners] - 1),
        )
        sums = np.empty((len(cells), rounded_up(shifts, _ROWS_AT_ONCE), rounded_up(shifts)), np.float32)
        parts = CORES if sums.size * self._cell**2 > _THREADED_PRODUCTS else 1
        spread(lambda part: fill(*part), zip(np.array_split(cells, parts), np.array_split(sums, parts), strict=True))
        scores = np.empty(len(self) * shifts**2 + LANES, np.float32)
        _join_cells(sums, quarters, factors, place_factors, self.places * self._cell, shifts, scores)
        return scores[:-LANES].reshape(-1, shifts, shifts)

    def _padded(self, planes: Array, margin: int = 0, spare: int = 0) -> Array:
        """With zeros up to whole cells, a margin all round, and `spare` more rows and columns at the end."""
        height, width = planes.shape[-2:]
        sides = (count * self._cell + 2 * margin + spare for count in (self._rows, self._columns))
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


@kernel
def _correlate_cells(floating: Array, reference: Array, side: int, cells: Array, sums: Array) -> None:
    """Sixteen shifts across and four down at a time, and two rows of an even `side`, so that loads are shared."""
    height, width = reference.shape[1:]
    for index in range(len(cells)):
        top, left = cells[index, 0] * side, cells[index, 1] * side
        for dy in range(0, sums.shape[1], _ROWS_AT_ONCE):
            for dx in range(0, sums.shape[2], LANES):
                a = b = c = d = filled(np.float32(0))
                for part in range(len(floating)):
                    for y in range(top, top + side, 2):
                        uppers, lowers = floating[part, y, left:], floating[part, y + 1, left:]
                        start = (part * height + y + dy) * width + left + dx
                        for x in range(side):
                            upper, lower, at = uppers[x], lowers[x], start + x
                            # Each sum waits for one addition a step, and not for two products.
                            above, below = load(reference, at), load(reference, at + width)
                            a = a + (upper * above + lower * below)
                            above, below = below, load(reference, at + 2 * width)
                            b = b + (upper * above + lower * below)
                            above, below = below, load(reference, at + 3 * width)
                            c = c + (upper * above + lower * below)
                            d = d + (upper * below + lower * load(reference, at + 4 * width))
                stride = sums.shape[2]
                place = (index * sums.shape[1] + dy) * stride + dx
                store(sums, place, a)
                store(sums, place + stride, b)
                store(sums, place + 2 * stride, c)
                store(sums, place + 3 * stride, d)


@kernel
def _look_up_cells(floating: Array, reference: Array, table: Array, side: int, cells: Array, sums: Array) -> None:
    shifts = len(reference) - len(floating) + 1
    for index in range(len(cells)):
        top, left = cells[index, 0] * side, cells[index, 1] * side
        for dy in range(shifts):
            for dx in range(shifts):
                even = odd = np.float32(0)
                for y in range(top, top + side):
                    columns, rows, x = floating[y, left:], reference[y + dy, left + dx :], np.uint64(0)
                    while x < side:  # too short to be worth the vector code that `for` would get
                        even += table[np.uint32(rows[x] + columns[x])]
                        odd += table[np.uint32(rows[x + np.uint64(1)] + columns[x + np.uint64(1)])]
                        x += np.uint64(2)
                sums[index, dy, dx] = even + odd


@kernel
def _join_cells(
    sums: Array, quarters: Array, factors: Array, place_factors: Array, corners: Array, shifts: int, scores: Array
) -> None:
    """The lanes that run past the end of a row of `scores` are overwritten by the next."""
    size, stride, width = sums.shape[1] * sums.shape[2], sums.shape[2], place_factors.shape[1]
    for index in range(len(quarters)):
        a, b, c, d = quarters[index]
        for dy in range(shifts):
            for dx in range(0, shifts, LANES):
                at, place = dy * stride + dx, (corners[index, 0] + dy) * width + corners[index, 1] + dx
                total = load(sums, a * size + at) + load(sums, b * size + at)
                total = total + load(sums, c * size + at) + load(sums, d * size + at)
                store(scores, (index * shifts + dy) * shifts + dx, factors[index] * total * load(place_factors, place))


@kernel
def _inverse_norms(planes: Array, side: int, step: int, inverses: Array) -> None:
    """One over the root of the energy in the square of this side from each pixel on, in every `step`-th row."""
    f32, width = np.float32, planes.shape[2]
    columns, rounded, energies = np.zeros(width), np.zeros(width + side + LANES, f32), np.empty(width + LANES, f32)
    for y in range(planes.shape[1]):
        top = y + 1 - side
        for part in range(len(planes)):
            entering, leaving, share = planes[part, y], planes[part, max(top - 1, 0)], f32(top > 0)
            for x in range(width):
                columns[x] += np.float64(entering[x] * entering[x]) - np.float64(share * (leaving[x] * leaving[x]))
        if top < 0 or top % step:
            continue
        for x in range(width):
            rounded[x] = columns[x]
        for x in range(0, width, LANES):
            even = odd = filled(f32(MIN_ENERGY / 2))
            for k in range(x, x + side, 2):
                even, odd = even + load(rounded, k), odd + load(rounded, k + 1)
            store(energies, x, even + odd)
        out = inverses[top]
        for x in range(width):
            out[x] = f32(1) / np.sqrt(energies[x])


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
