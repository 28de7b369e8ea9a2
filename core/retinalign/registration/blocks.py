"""Both orientation fields on one grid: how well they agree, and where each block would rather be."""

import math
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.geometry.transform import IDENTITY, Transform, apply_matrix, similarity_matrix, substitution
from retinalign.geometry.warp import warp_plane
from retinalign.images.features import orientation_field, without_trend
from retinalign.images.prepared import PreparedImage
from retinalign.work import spread

_LEAST_COVER = 0.6
_LEAST_PIXELS = 400
_SMALLEST_GRID = 128
_CELLS_A_FIELD = 25
_AMPLE_BREADTH = 7.0
_MOST_DISTORTION = 1.4
_NEAR_SHIFTS = 8
_THREADED_PIXELS = 40_000
# A wild pose can stretch the overlap; its grid is then coarsened, not allowed to fill the memory.
_LONGEST_GRID = 2.5


@dataclass(frozen=True, eq=False)
class Matches:
    """For each block that lies in both fields: its centre and the place that fits it best, as floating points.

    `peak` is the correlation there, or 0 where it lies at the edge of the reach; `here` is the correlation unmoved.
    """

    centres: Array
    places: Array
    peak: Array
    here: Array


class Comparison:
    """The overlap under a pose, on a grid along the floating image's axes on which the smaller field spans `size`."""

    def __init__(self, reference: PreparedImage, floating: PreparedImage, pose: Transform, size: int) -> None:
        shared = overlap_points(reference, floating, pose)
        self.overlap = len(shared) / len(floating.points)
        if len(shared) < 4:
            shared = floating.points
        self._shared, self._pose, self._size = shared, pose, size
        scale = min(max(pose.scale_at(shared.mean(axis=0)), 1e-3), 1e3) if self.overlap else 1.0
        smaller = min(floating.diameter, reference.diameter / scale)
        finest = min(floating.finest, reference.finest / scale, smaller / _SMALLEST_GRID)
        margin = floating.diameter / math.sqrt(len(floating.points)) + smaller / 30
        low = np.maximum(shared.min(axis=0) - margin, 0)
        high = np.minimum(shared.max(axis=0) + margin, floating.image.shape[::-1])
        self.pixel_size = max(smaller / size, finest, (high - low).max() / (_LONGEST_GRID * size))
        self.to_floating = similarity_matrix(self.pixel_size, target=low)
        width, height = np.ceil((high - low) / self.pixel_size).astype(int).clip(8)

        from_grid = substitution(self.to_floating)

        def field_of(job: tuple[PreparedImage, Transform, float]) -> tuple[Array, Array]:
            image, to_image, pixel_size = job
            plane = image.plane(pixel_size)
            coefficients = plane.from_image @ to_image.coefficients @ from_grid
            field, mask = orientation_field(warp_plane(plane.values, coefficients, (height, width)), 1.0)
            return without_trend(field, mask, 4.0), mask

        jobs = [(floating, IDENTITY, self.pixel_size), (reference, pose, self.pixel_size * scale)]
        fields = spread(field_of, jobs) if width * height > _THREADED_PIXELS else list(map(field_of, jobs))
        (self._floating, floating_mask), (self._reference, reference_mask) = fields
        self._both = floating_mask * reference_mask

    @property
    def evidence(self) -> float:
        """The fields' normalised correlation over the overlap, times the root of its number of pixels.

        Different eyes score by laying a few large vessels on each other, and by bending to do so. The evidence is
        therefore discounted when few cells carry it, and when the pose distorts more than optics do.
        """
        count = float(self._both.sum())
        if count < _LEAST_PIXELS:
            return 0.0
        first, second, energies = self._overlapping()
        cell = max(4, self._size // _CELLS_A_FIELD)
        cells = _cell_sums((first * second).sum(axis=0), cell).astype(float)
        correlation = cells.sum() / math.sqrt(energies + 1e-12)
        breadth = abs(cells.sum()) / math.sqrt((cells**2).sum() + 1e-12)
        return float(
            correlation
            * math.sqrt(count)
            * min(1, breadth / _AMPLE_BREADTH)
            * min(1, _MOST_DISTORTION / self._pose.distortion(self._shared))
        )

    def chance_evidence(self) -> float:
        """The RMS of the evidence over all the wrong shifts, undiscounted. A few thick vessels raise it."""
        from scipy import fft

        first, second, energies = self._overlapping()
        products = fft.irfft2((fft.rfft2(first) * fft.rfft2(second).conj()).sum(axis=0), self._both.shape)
        rows, columns = (np.abs(fft.fftfreq(side, 1 / side)) >= _NEAR_SHIFTS for side in products.shape)
        power = float(np.mean(products[rows[:, None] | columns].astype(float) ** 2)) * products.size
        return math.sqrt((power + 1e-12) / energies)

    def _overlapping(self) -> tuple[Array, Array, float]:
        """Both fields where they overlap, and the product of their energies."""
        first, second = self._floating * self._both, self._reference * self._both
        return first, second, float((first * first).sum()) * float((second * second).sum())

    def match(self, block: int, reach: int) -> Matches:
        """Match half-overlapping blocks of `block` grid pixels over shifts up to `reach`."""
        cell, shifts = block // 2, 2 * reach + 1
        rows, columns = (max(2, -(-side // cell)) for side in self._both.shape)
        floating = _padded(self._floating, 0, rows * cell, columns * cell)
        reference = _padded(self._reference, reach, rows * cell, columns * cell)
        cover = _block_sums(_padded(self._both[None], 0, rows * cell, columns * cell)[0], cell)
        cross = np.empty((rows, shifts, shifts, columns), np.float32)

        def correlate(row: int) -> None:
            _correlate_cells(floating, reference, row * cell, cell, cross[row], np.empty(columns * cell, np.float32))

        if cover.size > 200:
            spread(correlate, range(rows))
        else:
            list(map(correlate, range(rows)))
        blocks = np.argwhere(cover >= _LEAST_COVER * block**2)
        found = np.zeros((len(blocks), 4))
        energy = _block_sums(floating[0] ** 2 + floating[1] ** 2, cell)
        sums = np.zeros((reference.shape[1] + 1, reference.shape[2] + 1))
        _locate_peaks(
            cross, energy, reference, sums, np.ascontiguousarray(blocks), cell, np.empty((shifts, shifts)), found
        )
        centres = (blocks[:, ::-1] + 1) * cell - 0.5
        centres, places = (apply_matrix(self.to_floating, points) for points in (centres, centres + found[:, :2]))
        return Matches(centres, places, found[:, 2], found[:, 3])


def overlap_points(reference: PreparedImage, floating: PreparedImage, pose: Transform) -> Array:
    """Evenly spread floating points that a pose puts inside the reference's field."""
    return floating.points[reference.plane(reference.finest).covers(pose(floating.points))]


def _padded(planes: Array, margin: int, height: int, width: int) -> Array:
    padded = np.zeros((len(planes), height + 2 * margin, width + 2 * margin), np.float32)
    padded[:, margin : margin + planes.shape[1], margin : margin + planes.shape[2]] = planes
    return padded


def _cell_sums(plane: Array, cell: int) -> Array:
    rows, columns = (side // cell for side in plane.shape)
    bands = plane[: rows * cell, : columns * cell].reshape(rows, cell, columns * cell).sum(axis=1)
    cells: Array = bands.reshape(rows, columns, cell).sum(axis=2)
    return cells


def _block_sums(plane: Array, cell: int) -> Array:
    cells = _cell_sums(plane, cell)
    sums: Array = cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1]
    return sums


@kernel
def _correlate_cells(floating: Array, reference: Array, top: int, cell: int, cross: Array, line: Array) -> None:
    """The products of one row of cells, summed for each shift. Four cells make a block."""
    for dy in range(cross.shape[0]):
        for dx in range(cross.shape[1]):
            for x in range(len(line)):
                line[x] = 0
            for y in range(top, top + cell):
                real, imaginary = floating[0, y], floating[1, y]
                other_real, other_imaginary = reference[0, y + dy, dx:], reference[1, y + dy, dx:]
                for x in range(len(line)):
                    line[x] += real[x] * other_real[x] + imaginary[x] * other_imaginary[x]
            for column in range(cross.shape[2]):
                part, total = line[column * cell :], np.float32(0)
                for x in range(cell):
                    total += part[x]
                cross[dy, dx, column] = total


@helper
def _vertex(before: float, middle: float, after: float) -> float:
    return 0.5 * (before - after) / min(before - 2 * middle + after, -1e-12)


@kernel
def _locate_peaks(
    cross: Array, energy: Array, reference: Array, sums: Array, blocks: Array, cell: int, scores: Array, found: Array
) -> None:
    for y in range(reference.shape[1]):
        along = 0.0
        for x in range(reference.shape[2]):
            along += reference[0, y, x] ** 2 + reference[1, y, x] ** 2
            sums[y + 1, x + 1] = sums[y, x + 1] + along
    shifts, side = len(scores), 2 * cell
    reach = shifts // 2
    for index in range(len(blocks)):
        row, column = blocks[index, 0], blocks[index, 1]
        best, best_x, best_y = -1.0, 0, 0
        for dy in range(shifts):
            top, bottom = sums[row * cell + dy], sums[row * cell + dy + side]
            for dx in range(shifts):
                upper, lower, left = cross[row, dy, dx], cross[row + 1, dy, dx], column * cell + dx
                product = upper[column] + upper[column + 1] + lower[column] + lower[column + 1]
                other = bottom[left + side] - bottom[left] - top[left + side] + top[left]
                scores[dy, dx] = product / math.sqrt(abs(energy[row, column] * other) + 1e-3)
                if scores[dy, dx] > best:
                    best, best_x, best_y = scores[dy, dx], dx, dy
        found[index, 3] = scores[reach, reach]
        if best > 0 and 0 < best_x < shifts - 1 and 0 < best_y < shifts - 1:
            found[index, 0] = best_x - reach + _vertex(scores[best_y, best_x - 1], best, scores[best_y, best_x + 1])
            found[index, 1] = best_y - reach + _vertex(scores[best_y - 1, best_x], best, scores[best_y + 1, best_x])
            found[index, 2] = best
