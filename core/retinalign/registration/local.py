"""The local stage: a smooth field that follows what no global model can, from coarse to fine.

The wide passes follow the vessels' orientation. The last also maximises the MI of the chosen estimator, block by block.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.density.estimator import Estimator
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.models import MODELS
from retinalign.geometry.smoothing import Displacements, FieldFit, FieldFitter, Prior
from retinalign.registration.blocks import Blocks, find_peaks
from retinalign.registration.comparison import AMPLE_EVIDENCE, MIN_EVIDENCE, VESSEL_EDGES, Comparison, Overlap
from retinalign.registration.consensus import consensus_peaks, without_islands
from retinalign.registration.poses import conform
from retinalign.registration.precision import NEAREST_PEAK, measured_offsets
from retinalign.work import checkpoint, spread


class LocalPass(NamedTuple):
    """The grid's span, the block and the reach in its pixels, and how often it may repeat while the field moves.

    An optional pass is left out if the first finds the start close all over.
    """

    size: int
    block: int
    reach: int
    repeats: int = 1
    is_optional: bool = False
    by_consensus: bool = False
    by_information: bool = False


PASSES = (
    LocalPass(240, 24, 23, repeats=3, by_consensus=True),
    LocalPass(240, 16, 6, repeats=4, is_optional=True),
    LocalPass(400, 28, 5, repeats=2),
    LocalPass(640, 20, 2, by_information=True),
)
# From a pose that is already close all over.
SHORT_PASSES = (PASSES[1]._replace(repeats=3), *PASSES[2:])
_MAX_REACH_SHARE = 0.1
_CELLS_PER_FIELD = 16
# The field goes on for this share of the width beyond the overlap. Further out, it keeps the displacement at its edge.
_MARGIN = 0.35
_MIN_BLOCKS = 8
# Under this evidence, and with no sign of a curve, a field gains about this factor by following noise.
_SOUND_EVIDENCE, _NOISE_GAIN = 28.0, 1.2
# From flexible to stiff. The passes use the first. Where the matches leave gaps, the result uses the likeliest.
_PRIORS = (Prior(0.6, 0.09), Prior(0.2, 0.6), Prior(0.06, 1.0))
# Where this share of the blocks match, a field has no gap in which to stray, and the most flexible one is the truest.
_DENSE_SHARE = 2 / 3
_FLAT = Prior(0.002, 1.0)
# Left-out tiles are far larger than blocks, since blocks overlap and their errors are alike.
_TILES_PER_FIELD = 4
_MIN_GAIN_OVER_FLAT = 1.3
# The wider tolerances are skipped if less than this share of the matches lies beyond the last.
_ROUNDS, _FEW_OUTLIERS = 3, 0.1
# The robust fit's first and last tolerance, in grid pixels.
_MAX_TOLERANCE, _TOLERANCE = 5.0, 0.8
# A pass has settled when it moves the field by less than this share of its reach.
_SETTLED = 0.14
# A pose is close all over if less than this share of the matches is further off than this many grid pixels.
_FEW_FAR_MATCHES, _CLOSE = 0.03, 1.6
# In blocks, which overlap by half: it takes in the diagonal neighbours.
_NEIGHBOUR_GAP = 0.75
# Coarser matches stay in the fit, for where the finer grid shows too little.
_EARLIER_WEIGHT = 0.3


class LocalStage:
    """It ends in an affine transform, after a local field if that predicts left-out blocks better.

    A curved polynomial is never kept, because it runs away beyond the matches.
    """

    def __init__(self, overlap: Overlap, estimator: Estimator, passes: Sequence[LocalPass] = PASSES) -> None:
        self._overlap, self._estimator, self._passes = overlap, estimator, passes
        self._affine = conform(overlap, MODELS["affine"])
        self._flat = overlap.pose if overlap.pose.is_affine else self._affine
        self._grid = overlap.spline_grid(_CELLS_PER_FIELD, _MARGIN)
        # Only a clear pair's passes are cut short: among few matches, the outliers may be the telling ones.
        self._is_clear = overlap.has_evidence(AMPLE_EVIDENCE)
        self._matched_share = 0.0
        self._priors = [Prior(bending, persistence * overlap.stiffening) for bending, persistence in _PRIORS]

    @property
    def is_worthwhile(self) -> bool:
        """Whether the vessels match at all. A field would bend to whatever it found in another eye."""
        return self._overlap.has_evidence(MIN_EVIDENCE)

    def run(self, moved: Callable[[Mapping], None]) -> Overlap:
        """The overlap under the result. `moved` hears of each pass."""
        before, known = self._overlap, self._follow_vessels(moved)
        if known is None or len(known) < _MIN_BLOCKS:
            return before.under(self._flat)
        after = before.under(self._simplest(known))
        if before.pose.is_affine and not before.has_evidence(_SOUND_EVIDENCE):
            return before if after.evidence < _NOISE_GAIN * before.evidence else after
        if self._is_clear or after.pose.is_affine:
            return after
        # Among few matches, a field that follows noise can pass the test on left-out tiles, but it gains no evidence.
        return max(after, before.under(self._flat), key=lambda overlap: overlap.evidence)

    def _follow_vessels(self, moved: Callable[[Mapping], None]) -> Displacements | None:
        pose: Mapping = self._flat if self._overlap.pose.is_affine else conform(self._overlap, MODELS["quadratic"])
        known: Displacements | None = None
        comparison, size = None, 0
        is_close = False
        for planned in self._passes:
            if planned.is_optional and is_close:
                continue
            step = planned._replace(size=min(planned.size, self._overlap.resolution))
            step = step._replace(reach=min(step.reach, round(_MAX_REACH_SHARE * step.size)))
            # Matches on the same grid are replaced, so that nothing counts twice.
            earlier = None if known is None or step.size == size else known.weighted(_EARLIER_WEIGHT)
            for _ in range(step.repeats):
                checkpoint()
                if comparison is not None and step.size == size:
                    comparison = comparison.under(pose)
                else:
                    comparison, size = Comparison(self._overlap.under(pose), step.size, VESSEL_EDGES), step.size
                if len(found := self._measure(comparison, step)) < _MIN_BLOCKS:
                    break
                data = found if earlier is None else found.joined(earlier)
                before = self._displacements(pose, data.points)
                is_close = known is None and self._is_close(data, before, step, comparison.pixel_size)
                if is_close:
                    known = data.weighted(data.robust_weights(before, _CLOSE * comparison.pixel_size))
                    break
                fit, weights = self._robust_fit(data, data.values if step.by_consensus else before, step, comparison)
                pose, known = fit.field.then(self._affine), data.weighted(weights)
                movement = np.percentile(np.hypot(*(fit.predicted - before).T), 98) / comparison.pixel_size
                if movement < _SETTLED * step.reach:
                    break
            if planned is not self._passes[-1]:
                moved(pose)
        return known

    def _is_close(self, data: Displacements, predicted: Array, step: LocalPass, pixel_size: float) -> bool:
        """Whether the matches that lie far off are few and scattered. Neighbours among them may be a bulge."""
        far = data.points[data.beyond(predicted, _CLOSE * pixel_size)]
        if not self._is_clear or len(far) >= _FEW_FAR_MATCHES * len(data):
            return False
        gaps = np.linalg.norm(far[:, None] - far, axis=2)
        return bool(np.count_nonzero(gaps < _NEIGHBOUR_GAP * step.block * pixel_size) == len(far))

    def _displacements(self, pose: Mapping, points: Array) -> Array:
        """What a field must add to these points, before the affine part, to do as `pose` does."""
        return np.asarray(self._affine.inverse(pose(points)) - points)

    def _measure(self, comparison: Comparison, step: LocalPass) -> Displacements:
        blocks = Blocks(comparison, step.block, step.reach)
        peaks = consensus_peaks(blocks) if step.by_consensus else find_peaks(blocks.correlations, NEAREST_PEAK)
        peaks = without_islands(blocks, peaks)
        if step.by_information and len(blocks):
            peaks = peaks.midway_to(find_peaks(blocks.information(self._estimator)))
        offsets = measured_offsets(blocks, peaks)
        self._matched_share = len(offsets) / max(len(blocks), 1)
        values = self._displacements(comparison.pose, offsets.points + offsets.values) + offsets.values
        return Displacements(offsets.points, values, offsets.precisions).weighted(1)

    def _robust_fit(
        self, data: Displacements, predicted: Array, step: LocalPass, comparison: Comparison
    ) -> tuple[FieldFit, Array]:
        fitter = FieldFitter(self._grid, data, self._overlap.width)
        first, last = min(0.7 * step.reach, _MAX_TOLERANCE), _TOLERANCE * (1 + step.by_consensus)
        for number, tolerance in enumerate(np.geomspace(first, last, _ROUNDS), 1):
            is_near = self._is_clear and data.beyond(predicted, last * comparison.pixel_size).mean() < _FEW_OUTLIERS
            if number < _ROUNDS and is_near and not step.by_consensus:
                continue
            weights = data.robust_weights(predicted, tolerance * comparison.pixel_size)
            fit = fitter.fit(weights, self._priors[0])
            predicted = fit.predicted
        return fitter.unfolded(weights, fit), weights

    def _simplest(self, data: Displacements) -> Mapping:
        """The field under the prior that suits the matches, unless no field is needed."""
        fitter, weights = FieldFitter(self._grid, data, self._overlap.width), np.ones(len(data))
        priors = self._priors[:1] if self._matched_share >= _DENSE_SHARE else self._priors
        fit = max(spread(lambda prior: fitter.fit(weights, prior), priors), key=lambda fit: fit.log_evidence)
        tiles = np.floor(self._grid.in_cells(data.points) * _TILES_PER_FIELD / _CELLS_PER_FIELD).sum(axis=1) % 2

        # Where the matches are many, a coarser grid tells a bent eye from a flat one as well.
        cells = 2 * _TILES_PER_FIELD if self._is_clear else _CELLS_PER_FIELD
        tester = FieldFitter(self._overlap.spline_grid(cells, _MARGIN), data, self._overlap.width)

        def left_out_loss(prior: Prior) -> float:
            even, odd = (tester.fit(1.0 * (tiles == half), prior).predicted for half in (0, 1))
            return float(np.log1p(data.misfits(np.where(tiles[:, None], even, odd))).mean())

        bent, flat = spread(left_out_loss, (fit.prior, _FLAT))
        # A flexible field bridges the left-out tiles badly, so a stiffer one may speak for it.
        if flat > _MIN_GAIN_OVER_FLAT * bent or flat > _MIN_GAIN_OVER_FLAT * left_out_loss(self._priors[-2]):
            return fitter.unfolded(weights, fit).field.then(self._affine)
        straight = tester.fit(weights, _FLAT)
        # The global stage's own answer stands, unless the matches have moved away from it.
        misfit, least = (
            data.misfits(each).mean() for each in (self._displacements(self._flat, data.points), straight.predicted)
        )
        if self._overlap.pose.is_affine and misfit < _MIN_GAIN_OVER_FLAT * least:
            return self._flat
        return conform(self._overlap.under(straight.field.then(self._affine)), MODELS["affine"])
