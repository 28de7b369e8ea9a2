"""The offset of each block that suits both its own scores and its neighbours' offsets, by belief propagation.

One block alone matches many places within a long reach. Together, blocks find a shift that they share, and they may
disagree sharply along a line, as where the eye moved during a scan.
"""

import dataclasses

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.lanes import LANES, at_least, filled, load, rounded_up, store
from retinalign.registration.blocks import Blocks, Peaks, find_peaks

_SWEEPS = 2
# In units of correlation. Neighbours pay for each pixel by which their offsets differ, up to the cost of a jump.
_SLOPE_COST, _JUMP_COST = 0.015, 0.5
# For each pixel of offset, so that blocks without vessels stay; and for each by which a peak is off the consensus.
_OFFSET_COST, _STRAYING_COST = 0.001, 0.05
# Neighbours are of one group if their offsets differ by less than this; an island has under this share of
# the support of the main group.
_MAX_NEIGHBOUR_GAP, _ISLAND_SHARE = 3.0, 0.025
# The cost of a label that only fills up a row.
_NEVER = 1e3
_STEPS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


def consensus_peaks(blocks: Blocks) -> Peaks:
    """Each block's best peak close to the offset on which it agrees with its neighbours."""
    if not len(blocks):
        return find_peaks(blocks.correlations)
    shifts = np.arange(-blocks.reach, blocks.reach + 1, dtype=np.float32)
    across, down = (np.maximum(np.abs(shifts - part[:, None]) - 2, 0) for part in _consensus_offsets(blocks).T)
    scores = blocks.correlations - np.float32(_STRAYING_COST) * across[:, None]
    scores -= np.float32(_STRAYING_COST) * down[..., None]
    return find_peaks(scores)


def without_islands(blocks: Blocks, peaks: Peaks) -> Peaks:
    """Small groups of blocks that part from all their neighbours have matched the wrong vessel, and do not count."""
    from scipy import ndimage

    offsets, present = blocks.plane(peaks.offsets @ (1, 1j)), blocks.plane(np.ones(len(blocks))) > 0
    # Blocks are at the even places of this plane, and the links between neighbours at the odd ones.
    linked = np.zeros(2 * np.array(present.shape) - 1, bool)
    linked[::2, ::2] = present
    linked[1::2, ::2] = np.abs(np.diff(offsets, axis=0)) < _MAX_NEIGHBOUR_GAP
    linked[::2, 1::2] = np.abs(np.diff(offsets, axis=1)) < _MAX_NEIGHBOUR_GAP
    groups = ndimage.label(linked)[0][tuple(2 * (blocks.places.T + 1))]
    support = np.bincount(groups, np.maximum(peaks.heights, 0) ** 2, minlength=1)
    is_island = (support[groups] < _ISLAND_SHARE * support.max()) & (np.hypot(*peaks.offsets.T) > _MAX_NEIGHBOUR_GAP)
    return dataclasses.replace(peaks, is_inside=peaks.is_inside & ~is_island)


def _consensus_offsets(blocks: Blocks) -> Array:
    """In grid pixels, to the nearest two."""
    scores, reach = blocks.correlations, blocks.reach
    offsets = np.arange(reach + 1) * 2 - reach - 0.5
    # The labels are the offsets in pairs. Their rows are filled up to whole lanes with labels that never win.
    beliefs = np.full((len(blocks), reach + 1, rounded_up(reach + 1)), -_NEVER, np.float32)
    distances = _OFFSET_COST * np.hypot(offsets, offsets[:, None])
    _pool(scores, (blocks.areas / blocks.size**2).astype(np.float32), distances.astype(np.float32), beliefs)
    numbers = np.full(blocks.places.max(axis=0) + 3, -1)
    numbers[tuple(blocks.places.T + 1)] = np.arange(len(blocks))
    neighbours = np.array([numbers[tuple((blocks.places + 1 + step).T)] for step in _STEPS])
    slopes = 2 * _SLOPE_COST * np.abs(np.arange(reach + 1)[:, None] - np.arange(beliefs.shape[2]))
    _propagate(beliefs, neighbours, slopes.astype(np.float32), np.zeros((4, *beliefs.shape), np.float32))
    best = beliefs.reshape(len(blocks), -1).argmax(axis=1)
    return np.asarray(offsets[np.column_stack(np.divmod(best, beliefs.shape[2]))[:, ::-1]], np.float32)


@kernel
def _pool(scores: Array, covers: Array, costs: Array, pooled: Array) -> None:
    """The best of each 2×2 scores, times its block's cover and less its cost. The first row and column stand alone."""
    line = np.empty(scores.shape[2] + 1, np.float32)
    for block in range(len(scores)):
        for y in range(len(costs)):
            upper, lower, out = scores[block, max(2 * y - 1, 0)], scores[block, 2 * y], pooled[block, y]
            for x in range(len(upper)):
                line[x + 1] = upper[x] if upper[x] > lower[x] else lower[x]
            line[0] = line[1]
            for x in range(len(costs)):
                out[x] = covers[block] * max(line[2 * x], line[2 * x + 1]) - costs[y, x]


@helper
def _spread(beliefs: Array, best: np.float32, slopes: Array, message: Array) -> None:
    """Each label gets the best of all the beliefs less the cost of the way there, at most a jump's; and less `best`."""
    rows, pitch = slopes.shape
    step, floor = filled(slopes[0, 1]), best - np.float32(_JUMP_COST)
    for left in range(0, pitch, LANES):
        reached = filled(floor)
        for y in range(rows):
            reached = at_least(reached - step, floor)
            for x in range(rows):
                if beliefs[y, x] > floor:
                    reached = at_least(reached, filled(beliefs[y, x]) - load(slopes, x * pitch + left))
            store(message, y * pitch + left, reached)
        for y in range(rows - 1, -1, -1):
            reached = at_least(reached - step, load(message, y * pitch + left))
            store(message, y * pitch + left, reached - filled(best))


@kernel
def _propagate(scores: Array, neighbours: Array, slopes: Array, messages: Array) -> None:
    """`messages[way, block]` arrives at a block travelling right, left, down or up. Blocks are in reading order.

    At the end they are added to the scores.
    """
    count, beliefs, highest = len(scores), np.empty_like(slopes), np.empty(LANES, np.float32)
    for sweep in range(4 * _SWEEPS):
        way = sweep % 4
        behind, left, right = messages[way], messages[way ^ 2], messages[way ^ 3]
        for position in range(count):
            block = count - 1 - position if way % 2 else position
            if neighbours[way, block] < 0:
                continue
            top = filled(np.float32(-_NEVER))
            for label in range(0, beliefs.size, LANES):
                at = block * beliefs.size + label
                total = load(scores, at) + load(behind, at) + load(left, at) + load(right, at)
                store(beliefs, label, total)
                top = at_least(top, total)
            store(highest, 0, top)
            _spread(beliefs, highest.max(), slopes, behind[neighbours[way, block]])
    for way in range(4):
        for at in range(0, scores.size, LANES):
            store(scores, at, load(scores, at) + load(messages, way * scores.size + at))
