"""A surface over shifts by whole pixels, for histograms with fixed bins.

Such shifts share their interpolation weights and read neighbouring pixels, so one pass over the floating image fills
the histograms of a whole row of the surface, with no scattered reads.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.density.estimator import Bins
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid
from retinalign.work import spread

_LANES = 8
_LEAST_SHIFTS = 8
_MOST_COUNTERS = 2**24
_SNAP = 1e-3


def suits(objective: Objective, grid: PoseGrid) -> bool:
    estimator = objective.estimator
    if (
        list(grid.axes) != ["dx", "dy"]
        or not estimator.is_histogram
        or estimator.rule
        or len(grid.axes["dx"]) < _LEAST_SHIFTS
    ):
        return False
    whole = all(
        np.array_equal(steps, steps.round())
        for steps in (values - values.min() for values in grid.axes.values() if len(values))
    )
    span = np.ptp(grid.axes["dx"]) + 1
    return bool(
        whole
        and len(grid.axes["dy"])
        and span <= 3 * len(grid.axes["dx"])
        and span * estimator.count**2 <= _MOST_COUNTERS
    )


def shift_surface(objective: Objective, grid: PoseGrid) -> Array:
    """What `surface` gives, for planes that are at their images' own resolution."""
    dx, dy, bins = grid.axes["dx"], grid.axes["dy"], Bins(objective.estimator.count)
    slope, offset = bins.axis
    span = int(np.ptp(dx) + 1)
    lanes = -(-span // _LANES) * _LANES
    padded = np.pad(objective.reference.values, ((1, 1), (lanes + 1, lanes + 1)), constant_values=np.nan)
    pixels = np.argwhere(np.isfinite(objective.floating.values))
    levels = np.minimum(
        objective.floating.values[tuple(pixels.T)].astype(float) * slope + offset, bins.count - 1
    ).astype(np.uint8)
    # In the order of their bins, the pixels touch one small table of counts at a time.
    order = np.argsort(levels, kind="stable")
    places = np.clip(np.nan_to_num(grid.pose(dx.min(), dy.min())(pixels[order, ::-1]), nan=-1e9), -1e9, 1e9) + np.array(
        [lanes + 1, 1]
    )
    corners = np.floor(places + _SNAP)
    shares = np.where(places - corners < _SNAP, 0, places - corners).astype(np.float32)
    corners, levels, wanted = corners.astype(np.int64), levels[order], (dx - dx.min()).astype(int)

    def row(down: int) -> list[float]:
        counts = np.zeros((bins.count, span, bins.count + 1), np.uint32)
        # Half a float32's last place lifts a value on a bin's edge into the bin above, as in the histogram.
        _count_shifts(
            padded, corners, shares, levels, down, np.float32(slope * (1 + 2e-7)), counts, np.empty(lanes, np.uint32)
        )
        joints = np.ascontiguousarray(counts[:, wanted, :-1].transpose(1, 2, 0), float)
        return [objective.measure.score(joint) if joint.any() else np.nan for joint in joints]

    return np.array(spread(row, (dy - dy.min()).astype(int).tolist()))


@kernel
def _count_shifts(
    padded: Array,
    corners: Array,
    shares: Array,
    levels: Array,
    down: int,
    slope: np.float32,
    counts: Array,
    cells: Array,
) -> None:
    flat, tables, u64, f32, i32 = padded.ravel(), counts.ravel(), np.uint64, np.float32, np.int32
    lanes, count, width = len(cells), counts.shape[0], padded.shape[1]
    last = f32(count - 1)
    for pixel in range(len(levels)):
        column, row = corners[pixel, 0], corners[pixel, 1] + down
        if row < 0 or row >= padded.shape[0] - 1 or column < 0 or column + lanes >= width:
            continue
        across, lower = shares[pixel, 0], shares[pixel, 1]
        # A neighbour of no weight is not read, so that a pixel on the very edge still counts.
        at, right, below = row * width + column, int(across > 0), width * int(lower > 0)
        top_left, top_right = flat[u64(at) :], flat[u64(at + right) :]
        bottom_left, bottom_right = flat[u64(at + below) :], flat[u64(at + below + right) :]
        for lane in range(lanes):
            top = top_left[lane] + across * (top_right[lane] - top_left[lane])
            bottom = bottom_left[lane] + across * (bottom_right[lane] - bottom_left[lane])
            position = (top + lower * (bottom - top)) * slope
            # NaN fails both comparisons, and goes to a spare counter.
            cells[lane] = i32(position if position < last else last if position >= last else last + f32(1))
        table = u64(levels[pixel]) * u64(counts.shape[1] * (count + 1))
        for lane in range(counts.shape[1]):
            tables[table + u64(cells[lane])] += np.uint32(1)
            table += u64(count + 1)
