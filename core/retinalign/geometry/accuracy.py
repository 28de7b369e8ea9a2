"""How far a transform is from the ground truth, in reference pixels."""

from dataclasses import dataclass
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of, corners_of

_BACKWARDS_FACTOR = 10


@dataclass(frozen=True)
class Errors:
    """Legg's T (at the floating image's centre), R (degrees) and Regerr (its corners), and the landmarks' error.

    The first three are NaN when the landmarks are too few to give a transform.
    """

    translation: float
    rotation: float
    corners: float
    landmark_mean: float
    landmark_median: float


@final
@dataclass(frozen=True, eq=False)
class GroundTruth:
    transform: Mapping | None
    reference_points: Array
    floating_points: Array

    def fits_backwards(self, found: Mapping) -> bool:
        """Whether it is far better from the reference to the floating image than the way that it was given."""
        ends = self.floating_points, self.reference_points
        forwards, backwards = (_distances(found(source), target).mean() for source, target in (ends, ends[::-1]))
        return bool(_BACKWARDS_FACTOR * (backwards + 1) < forwards)

    def errors(self, found: Mapping, floating_shape: tuple[int, int]) -> Errors:
        distances = _distances(found(self.floating_points), self.reference_points)
        mean, median = float(distances.mean()), float(np.median(distances))
        if self.transform is None:
            return Errors(np.nan, np.nan, np.nan, mean, median)
        centre, corners = centre_of(floating_shape), corners_of(floating_shape)
        return Errors(
            float(_distances(found(centre), self.transform(centre))),
            abs((found.angle_at(centre) - self.transform.angle_at(centre) + 180) % 360 - 180),
            float(_distances(found(corners), self.transform(corners)).mean()),
            mean,
            median,
        )


def truth_from_transform(transform: Mapping, floating_shape: tuple[int, int]) -> GroundTruth:
    """Without landmarks, a 5×5 grid over the middle of the floating image stands in for them."""
    shares = np.linspace(0.4, 1.6, 5)
    points = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2) * centre_of(floating_shape)
    return GroundTruth(transform, transform(points), points)


def tolerance(reference_shape: tuple[int, int]) -> float:
    """A pair counts as aligned when its median landmark error is within this."""
    return max(3.0, max(reference_shape) / 100)


def _distances(first: Array, second: Array) -> Array:
    return np.asarray(np.nan_to_num(np.linalg.norm(first - second, axis=-1), nan=np.inf, posinf=np.inf))
