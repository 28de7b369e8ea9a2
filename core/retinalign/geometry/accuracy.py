"""How far a transform is from the ground truth, in reference pixels."""

from dataclasses import dataclass
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of, corners_of

_BACKWARDS_FACTOR = 10


@dataclass(frozen=True)
class TransformErrors:
    """How far a transform is from the ground truth.

    The first three are NaN when the landmarks are too few to give a transform.

    Attributes
    ----------
    translation : float
        Legg's T: the distance at the floating image's centre, in reference pixels.
    rotation : float
        Legg's R, in degrees.
    corners : float
        Legg's Regerr: the mean distance at the floating image's corners, in reference pixels.
    landmark_mean, landmark_median : float
        Of the distances at the landmarks, in reference pixels.
    """

    translation: float
    rotation: float
    corners: float
    landmark_mean: float
    landmark_median: float


@final
@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Points that are known to correspond, and the transform through them.

    Attributes
    ----------
    transform : Mapping or None
        None if the points are too few.
    reference_points, floating_points : (N, 2) array
        (x, y) in the pixels of each image.

    Methods
    -------
    errors
    """

    transform: Mapping | None
    reference_points: Array
    floating_points: Array

    def fits_backwards(self, found: Mapping) -> bool:
        """Whether it is far better from the reference to the floating image than the way that it was given."""
        ends = self.floating_points, self.reference_points
        forwards, backwards = (_distances(found(source), target).mean() for source, target in (ends, ends[::-1]))
        return bool(_BACKWARDS_FACTOR * (backwards + 1) < forwards)

    def errors(self, found: Mapping, floating_shape: tuple[int, int]) -> TransformErrors:
        """Measure a transform against this truth.

        Parameters
        ----------
        found : Mapping
            From floating points to reference points.
        floating_shape : (height, width)
            Of the floating image, in pixels.

        Returns
        -------
        TransformErrors
        """
        distances = _distances(found(self.floating_points), self.reference_points)
        mean, median = float(distances.mean()), float(np.median(distances))
        if self.transform is None:
            return TransformErrors(np.nan, np.nan, np.nan, mean, median)
        centre, corners = centre_of(floating_shape), corners_of(floating_shape)
        return TransformErrors(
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
