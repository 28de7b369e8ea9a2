"""Finding a small part of the overlap that belongs somewhere else, such as a lifted patch or a few lines of a scan.

Its vessels are often too thin for one block to match. So the blocks that do not hold are matched in groups, and a
group's best offset is weighed against its scores at all the other offsets, which show what chance gives.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.registration.blocks import Blocks
from retinalign.work import spread

# In grid pixels: the farthest that a part is looked for, and the offset up to which it counts as in place.
_REACH, _IN_PLACE = 31, 5.0
# In steps between blocks. A small round group is about a seventh of the width across. A turn shows best in a large one.
_SMALL_RADIUS, _LARGE_RADIUS = 3.2, 5.0
_MIN_BLOCKS, _MIN_LARGE_BLOCKS = 6, 25
# In standard deviations of chance: just above what correctly aligned pairs reach, as they are and when turned.
_SIGNIFICANT, _SIGNIFICANT_TURNED = 6.8, 5.9
_MIN_LEAD = 1.0
# A thick vessel scores widely at all offsets. Chance counts as no more than this a block, so that it is still found.
_MAX_CHANCE = 0.22
_TURNS, _TURNED_SMALL_GROUPS = np.radians((-12, -7.5, 7.5, 12)).tolist(), 24
_OFFSETS = (np.arange(-_REACH, _REACH + 1) + 1j * np.arange(-_REACH, _REACH + 1)[:, None]).ravel()


def stray_distances(blocks: Blocks, loose: Array, has_vessels: Array) -> Array:
    """For each block, how far off its group matches, in floating pixels; 0 if nowhere. Only `loose` ones are tried."""
    distances, tried = np.zeros(len(blocks)), blocks.among(loose, _REACH)
    small, large = _groups(tried.places, has_vessels[loose])
    if not len(members := np.concatenate([small, large])):
        return distances
    own, counts = tried.correlations.reshape(len(tried), -1), members.sum(axis=1)
    scores = _group_scores(tried, members, 0.0)
    # Offsets that take a block out of the field score nothing, and say nothing of chance.
    scored = members @ np.count_nonzero(own, axis=1) / counts
    chance = np.sqrt(np.einsum("gs,gs->g", scores, scores) / np.maximum(scored, 1))
    chance = np.minimum(chance, _MAX_CHANCE * np.sqrt(counts))
    in_place = scores[:, np.abs(_OFFSETS) <= _IN_PLACE].max(axis=1)
    needed, needed_turned = (
        np.maximum(level * chance, in_place + _MIN_LEAD * chance) for level in (_SIGNIFICANT, _SIGNIFICANT_TURNED)
    )
    found = [_distances(tried, members, 0.0, scores, needed)]
    # A turned part matches only dimly as it is, so the small groups that come nearest are tried turned. One that turned
    # about its own middle does not match at all, so the large groups that are not surely in place are tried too.
    nearest = np.argsort((needed / scores.max(axis=1).clip(1e-6))[: len(small)])[:_TURNED_SMALL_GROUPS]
    chosen = np.append(nearest, len(small) + np.flatnonzero((in_place < _SIGNIFICANT * chance)[len(small) :]))
    some, enough = members[chosen], needed_turned[chosen]
    found += spread(lambda turn: _distances(tried, some, turn, _group_scores(tried, some, turn), enough), _TURNS)
    distances[loose] = np.max(found, axis=0) * blocks.comparison.pixel_size
    return distances


def _groups(places: Array, has_vessels: Array) -> tuple[Array, Array]:
    """Which blocks are in each small group and in each large one.

    A small group is round, or has the vessels along a line, since a scan's lines move as one.
    """
    # Neighbouring round groups are nearly the same, so only some are needed.
    points, is_odd = places @ (1j, 1), places % 2 == 1
    discs = np.abs(points[is_odd[:, 0] == is_odd[:, 1], None] - points) <= _SMALL_RADIUS
    large = np.abs(points[~is_odd.any(axis=1), None] - points) <= _LARGE_RADIUS
    small = np.concatenate([discs, *((np.unique(each)[:, None] == each) & has_vessels for each in places.T)])
    return small[small.sum(axis=1) >= _MIN_BLOCKS], large[large.sum(axis=1) >= _MIN_LARGE_BLOCKS]


def _turning(blocks: Blocks, members: Array, turn: float) -> Array:
    """How a turn about each group's middle moves each block, as (groups, blocks) of x + iy in whole grid pixels."""
    places = blocks.places @ (1j, 1) * blocks.size / 2
    middles = members @ places / members.sum(axis=1)
    return np.asarray(np.round(1j * turn * places) - np.round(1j * turn * middles)[:, None])


def _group_scores(blocks: Blocks, members: Array, turn: float) -> Array:
    """At each offset of a group's middle, as (groups, shifts²)."""
    moves, sums = _turning(blocks, members, turn), np.zeros((len(members), len(_OFFSETS)), np.float32)
    # A move past the end of a row of offsets wraps into the next. That only adds chance at the edge of the reach.
    in_rows = (moves.real + (2 * _REACH + 1) * moves.imag).astype(int)
    _sum_groups(members, in_rows, blocks.correlations.reshape(len(blocks), -1), sums)
    return sums


def _distances(blocks: Blocks, members: Array, turn: float, scores: Array, needed: Array) -> Array:
    """For each block, the farthest that it moves with any group whose best score is above what is needed."""
    is_stray = scores.max(axis=1) > needed
    moves = _OFFSETS[scores[is_stray].argmax(axis=1), None] + _turning(blocks, members[is_stray], turn)
    return np.asarray((members[is_stray] * np.abs(moves)).max(axis=0, initial=0))


@kernel
def _sum_groups(members: Array, moves: Array, scores: Array, sums: Array) -> None:
    for group in range(len(members)):
        for block in range(len(scores)):
            if members[group, block]:
                move = moves[group, block]
                total, own = sums[group, max(-move, 0) :], scores[block, max(move, 0) :]
                for shift in range(min(len(total), len(own))):
                    total[shift] += own[shift]
