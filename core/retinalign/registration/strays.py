"""Finding a small part of the overlap that belongs somewhere else, such as a lifted patch or a few lines of a scan.

Its vessels are often too thin for one block to match. So the blocks that do not hold are matched in groups, and a
group's best offset is weighed against its scores at all the other offsets, which show what chance gives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.filters import halved
from retinalign.lanes import LANES, at_least, filled, load, store
from retinalign.registration.blocks import Blocks
from retinalign.registration.comparison import Side
from retinalign.work import CORES, spread

# In grid pixels: the farthest that a part is looked for, and the offset up to which it counts as in place.
_REACH, _IN_PLACE = 31, 5.0
# In steps between blocks. A small round group is about a seventh of the width across. A turn shows best in a large one.
_SMALL_RADIUS, _LARGE_RADIUS = 3.0, 5.0
_MIN_BLOCKS, _MIN_LARGE_BLOCKS = 6, 25
# The best score must beat the score in place by this much, and this share of the latter's square is taken off its own.
_MIN_LEAD, _IN_PLACE_SHARE = 1.0, 0.5
_TURNS, _TURNED_SMALL_GROUPS = np.radians((-10, 10)).tolist(), 24
# In standard deviations of chance.
_SURELY_IN_PLACE = 6.8
# A thick vessel scores widely at all offsets. Chance counts as no more than this a block, so that it is still found.
_MAX_CHANCE = 0.22
# The kernel sums this many offsets at a time, which leaves out the last corner.
_RUN = 4 * LANES


class _Feature(NamedTuple):
    """What is matched, on a grid this many times smaller, and the most that one block's correlation counts for.

    The levels are in standard deviations of chance, and just above what correctly aligned pairs reach: for any group
    as it is, and for a small and a large one when turned.
    """

    planes: Callable[[Side], Array]
    shrinkage: int
    max_correlation: float
    level: float
    small_turned_level: float
    large_turned_level: float


_FEATURES = (
    # Ridges find the thinnest vessels. Any short piece of one matches some other piece, so blocks are capped.
    _Feature(lambda side: side.ridges, 1, 0.3, 5.7, 4.7, 3.6),
    # Edges find thick vessels, also in heavy speckle.
    _Feature(lambda side: np.array([halved(part) for part in side.field]), 2, 1.0, 6.2, 5.0, 4.4),
)


class _Scores(NamedTuple):
    """Of each group: its best score, the offset of that as x + iy, its best score in place, and its sum of squares."""

    best: Array
    offsets: Array
    in_place: Array
    power: Array


def stray_distances(blocks: Blocks, loose: Array, has_vessels: Array) -> Array:
    """For each block, how far off its group matches, in floating pixels; 0 if nowhere. Only `loose` ones are tried."""
    distances = np.zeros(len(blocks))
    small, large = _groups(blocks.places[loose], has_vessels[loose])
    if len(small) or len(large):
        found = spread(lambda feature: _distances_by(feature, blocks, loose, small, large), _FEATURES)
        distances[loose] = np.max(found, axis=0) * blocks.comparison.pixel_size
    return distances


def _distances_by(feature: _Feature, blocks: Blocks, loose: Array, small: Array, large: Array) -> Array:
    """For each loose block, in grid pixels."""
    matcher, members = _GroupMatcher(feature, blocks, loose), np.concatenate([small, large])
    scores, is_large = matcher.scores(members, 0.0), np.arange(len(members)) >= len(small)
    chance = np.sqrt(np.minimum(scores.power / matcher.scored_offsets(members), _MAX_CHANCE**2 * members.sum(axis=1)))
    in_place = np.maximum(scores.in_place / chance, 0)
    significance = _significance(scores.best / chance, in_place)
    is_stray = significance > feature.level
    found = [matcher.distances(members[is_stray], 0.0, scores.offsets[is_stray])]
    # A turned part matches only dimly as it is, so the small groups that come nearest are tried turned. One that turned
    # about its own middle does not match at all, so the large groups that are not surely in place are tried too.
    chosen = is_large & (in_place < _SURELY_IN_PLACE)
    chosen[np.argsort(-significance[: len(small)])[:_TURNED_SMALL_GROUPS]] = True
    some, needed = members[chosen], np.where(is_large[chosen], feature.large_turned_level, feature.small_turned_level)
    for turn in _TURNS:
        scores = matcher.scores(some, turn)
        is_stray = _significance(scores.best / chance[chosen], in_place[chosen]) > needed
        found.append(matcher.distances(some[is_stray], turn, scores.offsets[is_stray]))
    return np.asarray(np.max(found, axis=0) * feature.shrinkage)


def _significance(best: Array, in_place: Array) -> Array:
    """A vessel that lines up also matches a little way along itself, which is no sign that it has moved."""
    return np.asarray(np.sqrt(np.maximum(best**2 - _IN_PLACE_SHARE * in_place**2, 0)) * (best > in_place + _MIN_LEAD))


def _groups(places: Array, has_vessels: Array) -> tuple[Array, Array]:
    """Which blocks are in each small group and in each large one.

    A small group is round, or has the vessels along a line, since a scan's lines move as one.
    """
    rows, columns = places.T.astype(np.int32)

    def discs(middles: Array, radius: float) -> Array:
        return np.asarray((rows[middles, None] - rows) ** 2 + (columns[middles, None] - columns) ** 2 <= int(radius**2))

    lines = ((np.unique(each)[:, None] == each) & has_vessels for each in (rows, columns))
    # Neighbouring round groups are nearly the same, so only some are needed.
    small = np.concatenate([discs((rows + columns) % 2 == 0, _SMALL_RADIUS), *lines])
    large = discs((rows % 2 == 0) & (columns % 2 == 0), _LARGE_RADIUS)
    return small[small.sum(axis=1) >= _MIN_BLOCKS], large[large.sum(axis=1) >= _MIN_LARGE_BLOCKS]


class _GroupMatcher:
    """`members` say which blocks are in each group, and a `turn` is about the group's middle, in radians."""

    def __init__(self, feature: _Feature, blocks: Blocks, loose: Array) -> None:
        reach, sides = _REACH // feature.shrinkage, (blocks.comparison.floating, blocks.comparison.reference)
        tried, shifts = blocks.among(loose, reach, feature.shrinkage), np.arange(-reach, reach + 1)
        correlations = tried.correlations_of(*map(feature.planes, sides)).reshape(len(tried), -1)
        self._offsets, self._reach = (shifts + 1j * shifts[:, None]).ravel(), reach
        self._near = np.flatnonzero(np.abs(self._offsets) * feature.shrinkage <= _IN_PLACE)
        self._places = tried.places @ (1j, 1) * tried.size / 2
        # A sample of the offsets counts those that score closely enough.
        self._scored = np.count_nonzero(correlations[:, ::reach], axis=1) * reach
        # A turn moves a block's scores along their rows. Past the end they meet other scores, which only add chance.
        self._correlations = np.zeros((len(tried) + 2, len(self._offsets)), np.float32)
        np.minimum(correlations, feature.max_correlation, out=self._correlations[1:-1])

    def scored_offsets(self, members: Array) -> Array:
        """About how many count. Those that take a block out of the field score nothing, and say nothing of chance."""
        return np.asarray(np.maximum(members @ self._scored / members.sum(axis=1), 1))

    def scores(self, members: Array, turn: float) -> _Scores:
        groups, blocks = np.divmod(np.flatnonzero(members), members.shape[1])
        moves = self._moves(groups, blocks, turn)
        # In a long line, a turn takes the ends beyond the reach, and beyond the one block's scores that pad the array.
        kept = np.abs(moves) <= self._reach
        groups, in_rows = groups[kept], moves.real + (2 * self._reach + 1) * moves.imag
        starts = ((blocks + 1) * len(self._offsets) + in_rows.astype(np.int64))[kept]
        ends = np.searchsorted(groups, np.arange(len(members) + 1))
        found = np.empty((len(members), 4))

        def fill(part: int) -> None:
            first, last = len(members) * part // CORES, len(members) * (part + 1) // CORES
            _sum_groups(self._correlations, self._near, starts, ends[first : last + 1], found[first:last])

        spread(fill, range(CORES))
        return _Scores(found[:, 0], self._offsets[found[:, 1].astype(int)], found[:, 2], found[:, 3])

    def distances(self, members: Array, turn: float, offsets: Array) -> Array:
        """For each block, the farthest that it moves with any of these groups."""
        (groups, blocks), farthest = np.nonzero(members), np.zeros(len(self._places))
        np.maximum.at(farthest, blocks, np.abs(offsets[groups] + self._moves(groups, blocks, turn)))
        return farthest

    def _moves(self, groups: Array, blocks: Array, turn: float) -> Array:
        """How the turn moves each block of each group, as x + iy in whole pixels."""
        places = self._places[blocks]
        middles = (np.bincount(groups, places.real) + 1j * np.bincount(groups, places.imag)) / np.bincount(groups)
        return np.asarray(np.round(1j * turn * (places - middles[groups])))


@kernel
def _sum_groups(correlations: Array, near: Array, starts: Array, ends: Array, found: Array) -> None:
    """The members of a group have their scores at the `starts` from its place in `ends` up to the next group's."""
    sums, highest = np.empty(correlations.shape[1] // _RUN * _RUN, np.float32), np.empty(LANES, np.float32)
    for group in range(len(found)):
        top = filled(np.float32(-np.inf))
        for shift in range(0, len(sums), _RUN):
            a = b = c = d = filled(np.float32(0))
            for member in range(ends[group], ends[group + 1]):
                at = starts[member] + shift
                a, b = a + load(correlations, at), b + load(correlations, at + LANES)
                c, d = c + load(correlations, at + 2 * LANES), d + load(correlations, at + 3 * LANES)
            store(sums, shift, a)
            store(sums, shift + LANES, b)
            store(sums, shift + 2 * LANES, c)
            store(sums, shift + 3 * LANES, d)
            top = at_least(top, at_least(at_least(a, b), at_least(c, d)))
        store(highest, 0, top)
        best, at, power = highest.max(), 0, np.float32(1e-12)
        while sums[at] < best:
            at += 1
        for shift in range(len(sums)):
            power += sums[shift] * sums[shift]
        found[group, 0], found[group, 1] = best, at
        found[group, 2], found[group, 3] = sums[near].max(), power
