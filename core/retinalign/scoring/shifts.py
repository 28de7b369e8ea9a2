"""A surface over shifts, for histograms with fixed bins.

Under all the shifts of a tile of the surface, one floating pixel lands in one small patch of the reference. A single
pass therefore fills the histograms of the whole tile, and shares each interpolated row between the shifts that need it.
"""

import itertools
import math

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.density.estimator import Bins
from retinalign.geometry.warp import neighbour_pairs
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid
from retinalign.work import checkpoint, spread

_TILE_WIDTH, _TILE_HEIGHT = 48, 7
_MIN_SHIFTS = 8
_MAX_COUNTERS = 6_500_000
_PIXELS_PER_CALL = 200_000


def suits(objective: Objective, grid: PoseGrid) -> bool:
    fixed_histogram = objective.estimator.is_histogram and objective.estimator.rule is None
    return fixed_histogram and list(grid.axes) == ["dx", "dy"] and grid.shape[0] > 0 and grid.shape[1] >= _MIN_SHIFTS


def shift_surface(objective: Objective, grid: PoseGrid) -> Array:
    """What `surface` gives, for planes that are at their images' own resolution."""
    bins, reference, floating = Bins(objective.estimator.count), objective.reference.values, objective.floating.values
    slope, offset = bins.axis
    pixels = np.flatnonzero(np.isfinite(floating))
    levels = np.minimum(floating.flat[pixels].astype(float) * slope + offset, bins.count - 1).astype(np.uint8)
    # In the order of their bins, the pixels touch one small table of counts at a time.
    order = np.argsort(levels, kind="stable")
    places = grid.origin(np.column_stack(np.divmod(pixels[order], floating.shape[1])[::-1]))
    places, levels = np.ascontiguousarray(places, np.float32), levels[order]
    pairs, scores = neighbour_pairs(reference), np.empty(grid.shape)
    # Half a float32's last place lifts a value on a bin's edge into the bin above, as in the histogram.
    to_bin = np.float32(slope * (1 + 2e-7))

    def fill(tile: tuple[Array, ...]) -> None:
        dy, dx = (grid.axes[name][part].astype(np.float32) for name, part in zip(("dy", "dx"), tile, strict=True))
        counts = np.zeros((bins.count, len(dy), len(dx), bins.count + 1), np.int32)
        for first in range(0, len(levels), _PIXELS_PER_CALL):
            checkpoint()
            some = slice(first, first + _PIXELS_PER_CALL)
            _count_shifts(reference, pairs, places[some], levels[some], dx, dy, to_bin, counts)
        for (down, row), (along, column) in itertools.product(*map(enumerate, tile)):
            joint = np.empty((bins.count, bins.count))
            overlaps = _copy_joint(counts, down, along, joint) > 0
            scores[row, column] = objective.measure.score(joint) if overlaps else np.nan

    rows = min(_TILE_HEIGHT, _MAX_COUNTERS // (_TILE_WIDTH * bins.count**2))
    parts = (
        np.array_split(np.arange(side), math.ceil(side / most))
        for side, most in zip(grid.shape, (rows, _TILE_WIDTH), strict=True)
    )
    spread(fill, itertools.product(*parts))
    return scores


@helper
def _split(place: np.float32, size: int) -> tuple[np.int32, np.float32]:
    """The pixel before a place, and how far beyond it the place lies: NaN outside the image, as in `warp_plane`."""
    last, slack = np.float32(size - 1), np.float32(1e-3)
    inside = (place >= -slack) & (place <= last + slack)
    before = np.int32(place if place < last else last - np.float32(1)) if inside else np.int32(0)
    return before, place - np.float32(before) if inside else np.float32(np.nan)


@kernel
def _count_shifts(
    reference: Array,
    pairs: Array,
    places: Array,
    levels: Array,
    dx: Array,
    dy: Array,
    to_bin: np.float32,
    counts: Array,
) -> None:
    u64, f32, i32 = np.uint64, np.float32, np.int32
    # One block of a size that the compiler knows, so that each short loop becomes a few vector instructions.
    block = np.zeros((4 + 7 * _TILE_HEIGHT, _TILE_WIDTH), np.float32)
    shifts, across, columns, tables = block[0], block[1], block[2].view(np.uint32), block[3].view(np.uint32)
    cells, lines = block[4 : 4 + _TILE_HEIGHT].view(np.uint32), block[4 + _TILE_HEIGHT : 4 + 3 * _TILE_HEIGHT]
    ends = block[4 + 3 * _TILE_HEIGHT :].reshape(2 * _TILE_HEIGHT, 2 * _TILE_WIDTH)
    words, flat = ends.view(np.uint64), counts.ravel()
    rows, upper, down = np.empty(2 * _TILE_HEIGHT, np.uint64), np.empty(len(dy), np.uint64), np.empty_like(dy)
    lanes, steps, count = len(dx), len(dy), counts.shape[0]
    (height, width), plane = reference.shape, reference.ravel()
    in_a_row = True  # shifts by one pixel each read neighbours, with no scattered reads
    for lane in range(lanes):
        shifts[lane], tables[lane] = dx[lane], lane * (count + 1)
        in_a_row &= abs(dx[lane] - dx[0] - lane) < 1e-5
    last_bin = f32(count - 1)
    for pixel in range(len(levels)):
        x, y = places[pixel, 0], places[pixel, 1]
        for lane in range(_TILE_WIDTH):
            columns[lane], across[lane] = _split(x + shifts[lane], width)
        needed, previous = 0, i32(-2)
        for step in range(steps):
            row, down[step] = _split(y + dy[step], height)
            needed += 0 if row == previous else 1 if row == previous + 1 else 2
            upper[step], rows[needed - 2], rows[needed - 1], previous = needed - 2, row * width, (row + 1) * width, row
        first = u64(columns[0])
        if in_a_row and across[0] >= 0 and first + u64(_TILE_WIDTH) < u64(width):
            for line in range(needed):
                start, share = rows[line] + first, across[0]
                for lane in range(_TILE_WIDTH):
                    left = plane[start + u64(lane)]
                    lines[line, lane] = left + share * (plane[start + u64(lane + 1)] - left)
        else:
            for line in range(needed):
                start = rows[line]
                for lane in range(lanes):
                    words[line, lane] = pairs[start + u64(columns[lane])]
            for line in range(needed):
                for lane in range(_TILE_WIDTH):
                    left = ends[line, 2 * lane]
                    lines[line, lane] = left + across[lane] * (ends[line, 2 * lane + 1] - left)
        for step in range(steps):
            top, bottom, share = upper[step], upper[step] + u64(1), down[step]
            for lane in range(_TILE_WIDTH):
                position = (lines[top, lane] + share * (lines[bottom, lane] - lines[top, lane])) * to_bin
                # NaN fails both comparisons, and goes to a spare counter.
                level = position if position < last_bin else last_bin if position >= last_bin else last_bin + f32(1)
                cells[step, lane] = tables[lane] + i32(level)
        for step in range(steps):
            table = u64((levels[pixel] * steps + step) * lanes * (count + 1))
            for lane in range(lanes):
                flat[table + u64(cells[step, lane])] += i32(1)


@kernel
def _copy_joint(counts: Array, down: int, along: int, joint: Array) -> int:
    """The histogram of one shift, with rows that follow the reference, and its sum."""
    total = 0
    for level in range(len(joint)):
        of_level = counts[level, down, along]
        for row in range(len(joint)):
            joint[row, level] = of_level[row]
            total += of_level[row]
    return total
