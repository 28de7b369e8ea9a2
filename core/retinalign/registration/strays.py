"""Finding a small part of the overlap that belongs somewhere else, such as a lifted patch or a few lines of a scan.

Its vessels are often too thin for one block to match. So the blocks that do not hold are matched in groups, and a
group's best offset is weighed against its scores at all the other offsets, which show what chance gives.
"""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.registration.blocks import Blocks

# In grid pixels: the farthest that a part is looked for, and the offset up to which it counts as in place.
_REACH, _IN_PLACE = 31, 5.0
# In steps between blocks. A round group is about a seventh of the width across.
_GROUP_RADIUS = 3.2
_MIN_BLOCKS = 6
# In standard deviations of chance: just above what correctly aligned pairs reach, and the lead over the score in place.
_SIGNIFICANT, _MIN_LEAD = 6.8, 1.0
# A thick vessel scores widely at all offsets. Chance counts as no more than this a block, so that it is still found.
_MAX_CHANCE = 0.22
_TURNS, _TURNED_GROUPS = np.radians((-10, -5, 5, 10)).tolist(), 24
# In standard deviations: more tries give chance more scope.
_TURN_HANDICAP = 0.2


def stray_distances(blocks: Blocks, loose: Array, has_vessels: Array) -> Array:
    """For each block, how far off its group matches, in floating pixels; 0 if nowhere. Only `loose` ones are tried."""
    distances, tried = np.zeros(len(blocks)), blocks.among(loose, _REACH)
    if not len(members := _groups(tried.places, has_vessels[loose])):
        return distances
    own, counts = tried.correlations.reshape(len(tried), -1), members.sum(axis=1)
    scores = _group_scores(tried, members, 0.0)
    # Offsets that take a block out of the field score nothing, and say nothing of chance.
    scored = members @ np.count_nonzero(own, axis=1) / counts
    chance = np.sqrt(np.einsum("gs,gs->g", scores, scores) / np.maximum(scored, 1))
    chance = np.minimum(chance, _MAX_CHANCE * np.sqrt(counts))
    lengths = np.hypot(*np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]).ravel()
    needed = np.maximum(_SIGNIFICANT * chance, scores[:, lengths <= _IN_PLACE].max(axis=1) + _MIN_LEAD * chance)
    # A turned part matches only dimly as it is, so the groups that come nearest are tried turned.
    nearest = np.argsort(needed / scores.max(axis=1).clip(1e-6))[:_TURNED_GROUPS]
    for turn in _TURNS:
        turned = _group_scores(tried, members[nearest], turn)
        scores[nearest] = np.maximum(scores[nearest], turned - _TURN_HANDICAP * chance[nearest, None])
    is_stray = scores.max(axis=1) > needed
    found = members[is_stray] * lengths[scores[is_stray].argmax(axis=1), None]
    distances[loose] = found.max(axis=0, initial=0) * blocks.comparison.pixel_size
    return distances


def _groups(places: Array, has_vessels: Array) -> Array:
    """Which blocks are in each group: a round one, or the vessels along a line, since a scan's lines move as one."""
    # Neighbouring round groups are nearly the same, so every second one is enough.
    middles = places[places.sum(axis=1) % 2 == 0]
    discs = np.abs(middles[:, None] @ (1, 1j) - places @ (1, 1j)) <= _GROUP_RADIUS
    lines = [(np.unique(each)[:, None] == each) & has_vessels for each in places.T]
    members = np.concatenate([discs, *lines])
    return np.asarray(members[members.sum(axis=1) >= _MIN_BLOCKS])


def _group_scores(blocks: Blocks, members: Array, turn: float) -> Array:
    """At each offset of a group's middle, as (groups, shifts²), when it is turned about that middle."""
    shifts, places = 2 * blocks.reach + 1, blocks.places * blocks.size / 2
    middles = members @ places / members.sum(axis=1, keepdims=True)
    own, shared = (np.rint(turn * each).astype(int) @ (-1, shifts) for each in (places, middles))
    sums = np.zeros((len(members), shifts**2), np.float32)
    _sum_groups(members, own - shared[:, None], blocks.correlations.reshape(len(blocks), -1), sums)
    return sums


@kernel
def _sum_groups(members: Array, moves: Array, scores: Array, sums: Array) -> None:
    for group in range(len(members)):
        for block in range(len(scores)):
            if members[group, block]:
                move = moves[group, block]
                total, own = sums[group, max(-move, 0) :], scores[block, max(move, 0) :]
                for shift in range(min(len(total), len(own))):
                    total[shift] += own[shift]
