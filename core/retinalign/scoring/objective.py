"""The score of a pose: what an optimizer climbs, and what a surface shows."""

import math
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.density.estimator import Bins, Estimator
from retinalign.density.histogram import shared_histogram
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.warp import PlaneWarp
from retinalign.images.prepared import Plane
from retinalign.scoring.measures import Measure
from retinalign.work import checkpoint

_OUT_OF_BOUNDS_COST = 1e6


@dataclass(frozen=True, eq=False)
class Joint:
    """A joint distribution as weights; its rows follow the reference."""

    weights: Array
    reference_bins: Bins
    floating_bins: Bins


class Objective:
    """Interpolates the reference onto the floating plane's grid, and measures the two.

    Bins are chosen once, at the `anchor` pose, unless `rebin` chooses the reference's afresh at each pose. A pose
    that compares less than `min_area` pixels has no score.
    """

    def __init__(
        self,
        reference: Plane,
        floating: Plane,
        estimator: Estimator,
        measure: Measure,
        anchor: Mapping,
        *,
        rebin: bool = False,
        share_bins: bool = False,
        integers: tuple[bool, bool] = (False, False),
    ) -> None:
        self.reference, self.floating, self.estimator, self.measure = reference, floating, estimator, measure
        self.anchor = anchor
        self._estimate = shared_histogram if share_bins and estimator.is_histogram else estimator.joint
        self._rebin, self._integers = rebin and estimator.rule is not None, integers
        self._has_holes = bool(np.isnan(floating.values).any())
        self._warp: PlaneWarp | None = None
        warped = self.warped(anchor)
        self._reference_bins = self._bins_of_overlap(warped)
        self._floating_bins = estimator.bins(np.where(np.isnan(warped), warped, floating.values), integers[1])
        self.anchor_area = float(self.joint(anchor).weights.sum())
        self.min_area = 0.0

    @property
    def whole_area(self) -> float:
        """The area that is compared when the whole floating plane lies on the reference."""
        values, bins = self.floating.values, self._floating_bins
        return float(self._estimate(values, values, bins, bins).sum())

    def warped(self, pose: Mapping, shift: Point | None = None) -> Array:
        """`shift` follows the pose, in reference pixels. Many shifts of one pose share their preparation."""
        if (warp := self._warp) is None or warp.mapping is not pose:
            reference, floating = self.reference, self.floating
            warp = PlaneWarp(reference.values, pose, floating.values.shape, reference.from_image, floating.to_image)
            self._warp = warp
        return warp(shift)

    def joint(self, pose: Mapping, shift: Point | None = None) -> Joint:
        warped = self.warped(pose, shift)
        bins = self._bins_of_overlap(warped) if self._rebin else self._reference_bins
        return Joint(self._estimate(warped, self.floating.values, bins, self._floating_bins), bins, self._floating_bins)

    def __call__(self, pose: Mapping) -> float:
        """The measure at a pose; NaN where the overlap is too small."""
        return self.evaluate(pose)[0]

    def evaluate(self, pose: Mapping, shift: Point | None = None) -> tuple[float, float]:
        """The score, and a cost to minimise, which outside the allowed poses still slopes back towards them."""
        checkpoint()
        weights = self.joint(pose, shift).weights
        area = weights.sum()
        if area == 0 or area < self.min_area:
            return math.nan, _OUT_OF_BOUNDS_COST + self.min_area - area
        score = self.measure.score(weights)
        return score, -score if self.measure.maximised else score

    def _bins_of_overlap(self, warped: Array) -> Bins:
        samples = np.where(np.isnan(self.floating.values), self.floating.values, warped) if self._has_holes else warped
        return self.estimator.bins(samples, self._integers[0])
