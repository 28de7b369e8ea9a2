"""The offset of each block that suits both its own scores and its neighbours' offsets, by belief propagation.

One block alone matches many places within a long reach. Together, blocks find a shift that they share, and they may
disagree sharply along a line, as where the eye moved during a scan.
"""

import dataclasses

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.registration.blocks import Blocks, Peaks, find_peaks

_SWEEPS = 2
# In units of correlation. Neighbours pay for each pixel by which their offsets differ, up to the cost of a jump.
_SLOPE_COST, _JUMP_COST = 0.015, 0.5
# For each pixel of offset, so that blocks without vessels stay; and for each by which a peak is off the consensus.
_OFFSET_COST, _STRAYING_COST = 0.001, 0.05
# Neighbours are of one group if their offsets differ by less than this; an island has under this share of
# the support of the main group.
_MAX_NEIGHBOUR_GAP, _ISLAND_SHARE = 3.0, 0.025
_STEPS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


def consensus_peaks(blocks: Blocks) -> Peaks:
    """Each block's best peak close to the offset on which it agrees with its neighbours."""
    if not len(blocks):
        return find_peaks(blocks.correlations)
    shifts = np.arange(-blocks.reach, blocks.reach + 1, dtype=np.float32)
    across, down = (np.maximum(np.abs(shifts - part[:, None]) - 2, 0) for part in _consensus_offsets(blocks).T)
    return find_peaks(blocks.correlations - np.float32(_STRAYING_COST) * (across[:, None] + down[..., None]))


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
    edged = np.pad(scores, ((0, 0), (1, 0), (1, 0)), mode="edge")
    pooled = np.maximum(edged[:, ::2], edged[:, 1::2])
    pooled = np.maximum(pooled[..., ::2], pooled[..., 1::2])
    offsets = np.arange(reach + 1) * 2 - reach - 0.5
    pooled = pooled * (blocks.areas / blocks.size**2).astype(np.float32)[:, None, None]
    pooled -= _OFFSET_COST * np.hypot(offsets, offsets[:, None]).astype(np.float32)
    numbers = np.full(blocks.places.max(axis=0) + 3, -1)
    numbers[tuple(blocks.places.T + 1)] = np.arange(len(blocks))
    neighbours = np.array([numbers[tuple((blocks.places + 1 + step).T)] for step in _STEPS])
    messages = np.zeros((4, *pooled.shape), np.float32)
    _propagate(pooled, neighbours, np.float32(2 * _SLOPE_COST), np.float32(_JUMP_COST), messages)
    best = (pooled + messages.sum(axis=0)).reshape(len(blocks), -1).argmax(axis=1)
    return np.asarray(offsets[np.column_stack(np.divmod(best, reach + 1))[:, ::-1]], np.float32)


@helper
def _spread_down(message: Array, cost: np.float32) -> None:
    for y in range(1, len(message)):
        for x in range(message.shape[1]):
            message[y, x] = max(message[y, x], message[y - 1, x] - cost)
    for y in range(len(message) - 2, -1, -1):
        for x in range(message.shape[1]):
            message[y, x] = max(message[y, x], message[y + 1, x] - cost)


@kernel
def _propagate(scores: Array, neighbours: Array, slope: np.float32, jump: np.float32, messages: Array) -> None:
    """`messages[way, block]` arrives at a block travelling right, left, down or up. Blocks are in reading order."""
    count, labels = len(scores), scores.shape[1] * scores.shape[2]
    for sweep in range(4 * _SWEEPS):
        way = sweep % 4
        for position in range(count):
            block = count - 1 - position if way % 2 else position
            if neighbours[way, block] < 0:
                continue
            message = messages[way, neighbours[way, block]]
            out, own, behind = (
                message.reshape(labels),
                scores[block].reshape(labels),
                messages[way, block].reshape(labels),
            )
            left, right = messages[way ^ 2, block].reshape(labels), messages[way ^ 3, block].reshape(labels)
            best = np.float32(-1e9)
            for k in range(labels):
                out[k] = own[k] + behind[k] + left[k] + right[k]
                best = max(best, out[k])
            for k in range(labels):
                out[k] = max(out[k] - best, -jump)
            _spread_down(message, slope)
            _spread_down(message.T, slope)
