"""From an inspection to the error map. Four causes of error are estimated at each place, and added in quadrature."""

import math
from collections.abc import Callable

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.models import MODELS
from retinalign.geometry.smoothing import FieldFitter, Prior
from retinalign.images.morphology import dilated
from retinalign.registration.comparison import Overlap
from retinalign.registration.error_map import UNSEEN_FACTOR, ErrorMap
from retinalign.registration.inspection import Inspection
from retinalign.registration.poses import conform
from retinalign.work import spread

# Shares of a field's diameter: the most error of a reliable result, and the most of a verified place.
_RELIABLE_ERROR, _VERIFIED_ERROR = 0.015, 0.006
# The shares are of the wider field, which counts as no more than this many times the smaller.
_MAX_FIELD_RATIO = 2.5
_MIN_LIMIT_PIXELS = 3.5
# A place and its neighbours are not verified if the nearest match is more than this many times the limit away.
_UNSEEN_LIMITS = 3.5
_CELLS_PER_FIELD = 10
# Of the error that a mapping of two whole fields leaves, where no match constrains it.
_RESIDUAL = Prior(0.1, 0.25)
# A roughness of 1% of the width makes that this many times larger.
_BENDING_PER_ROUGHNESS = 2.0 / 0.01
# The radius that holds 95% of a two-dimensional normal distribution; and the least error, in grid pixels.
_RADIUS_IN_SIGMAS, _MIN_ERROR = 2.45, 0.5
# How far off a part may be that nothing ties to the rest, as a share of the width.
_EYE_MOVEMENT = 0.12
# The rest were set on distorted real pairs, so that the radius holds the truth as often as it says.
_GAP_SLOPE, _DISSENT_SLOPE, _BEYOND_SLOPE = 0.02, 0.1, 0.1
_CHANGE_SHARE, _ROUGHNESS_SHARE, _CURVATURE_SHARE, _DISSENT_SHEAR = 1.1, 0.1, 3.0, 1.0


def error_map(inspection: Inspection) -> ErrorMap:
    overlap, points = inspection.overlap, inspection.grid.samples(1)
    radii = np.sqrt(sum(cause**2 for cause in causes(inspection)))
    # In the direction that the mapping magnifies most, which matters where pixels are not square.
    slopes = overlap.pose.slopes(points.reshape(-1, 2)) @ overlap.floating.from_square[:2, :2]
    (a, b), (c, d) = np.nan_to_num(slopes, nan=overlap.scale).transpose(1, 2, 0)
    radii *= ((np.hypot(a + d, b - c) + np.hypot(a - d, b + c)) / 2).reshape(radii.shape)
    limit = reliable_error(overlap)
    verified = limit * _VERIFIED_ERROR / _RELIABLE_ERROR
    # A part that shows no vessel could have moved without a trace, so it never counts as verified. The steep
    # rise leaves the places near a match their own small radius.
    gaps = dilated(inspection.nearest_matches[0] * inspection.shared, 3) * inspection.step * overlap.scale
    radii = np.maximum(radii, verified * np.minimum((gaps / (_UNSEEN_LIMITS * limit)) ** 3, UNSEEN_FACTOR))
    data = np.nan_to_num(radii, nan=overlap.wider * overlap.scale).astype("<f4").tobytes()
    return ErrorMap(inspection.grid, data, _BEYOND_SLOPE * overlap.scale, verified, limit)


def reliable_error(overlap: Overlap) -> float:
    """The most that a reliable result may be wrong anywhere in the overlap, in reference pixels."""
    width = min(overlap.wider, _MAX_FIELD_RATIO * overlap.width) * overlap.scale
    diameter = min(2 / math.sqrt(math.pi) * width, max(overlap.reference.image.shape))
    longer_side = float(np.diag(overlap.reference.from_square).max())
    return max(_RELIABLE_ERROR * diameter, _MIN_LIMIT_PIXELS * overlap.coarser_pixel * overlap.scale) * longer_side


def causes(inspection: Inspection) -> tuple[Array, Array, Array, Array]:
    """Planes of radii in floating pixels: what the matches leave open, what a gap hides, dissent, and a jump."""
    from scipy import ndimage

    overlap, points, holds = inspection.overlap, inspection.grid.samples(1), inspection.holds
    # How the mapping departs from the curve of a plain eye. Where it had to, it may have missed more.
    plain = conform(overlap, MODELS["quadratic"])
    bend, sampled = (np.nan_to_num(overlap.pose(at) - plain(at)) / overlap.scale for at in (points, overlap.points))
    roughness = math.sqrt((sampled**2).sum(axis=1).mean())
    steps, nearest = inspection.nearest_matches
    change = np.linalg.norm(bend - bend[nearest], axis=2) if holds.any() else np.full(holds.shape, overlap.width)
    inner = bend[2:, 1:-1] + bend[:-2, 1:-1] + bend[1:-1, 2:] + bend[1:-1, :-2] - 4 * bend[1:-1, 1:-1]
    curvature = ndimage.gaussian_filter(np.pad(np.linalg.norm(inner, axis=2), 1, mode="edge"), 1)
    shear = np.linalg.norm(np.gradient(bend, axis=(0, 1)), axis=(0, 3))
    # Across a gap between matches, the mapping's change may have been sudden and not gradual.
    gap = _GAP_SLOPE * steps * inspection.step + _CHANGE_SHARE * change
    gap += _ROUGHNESS_SHARE * roughness + _CURVATURE_SHARE * curvature
    dissent = np.minimum(inspection.dissent, 2) * (
        _DISSENT_SLOPE * steps * inspection.step + _DISSENT_SHEAR * (steps + 1) * shear
    )
    jobs: tuple[Callable[[], Array], ...] = (
        lambda: inspection.elsewhere,
        lambda: _left_open(inspection, roughness / overlap.width),
        lambda: _EYE_MOVEMENT * overlap.width * (inspection.adrift | inspection.unmatched),
    )
    elsewhere, left_open, loose = spread(lambda job: job(), jobs)
    return left_open, gap, dissent, np.maximum(elsewhere, loose)


def _left_open(inspection: Inspection, roughness: float) -> Array:
    """The smooth offset that the blocks still show, and its uncertainty along the least certain direction."""
    overlap, points, residuals = inspection.overlap, inspection.grid.samples(1), inspection.residuals
    bending = _RESIDUAL.bending * math.hypot(overlap.width / overlap.wider, _BENDING_PER_ROUGHNESS * roughness)
    prior = Prior(min(bending, 1.0), _RESIDUAL.persistence * overlap.stiffening)
    fitter = FieldFitter(overlap.spline_grid(_CELLS_PER_FIELD, 0.05), residuals, overlap.width)
    fit = fitter.fit(np.ones(len(residuals)), prior)
    for tolerance in (2, 1):
        fit = fitter.fit(residuals.robust_weights(fit.predicted, tolerance * inspection.pixel_size), prior)
    square = np.diag(overlap.floating.to_square)[:2]
    (xx, xy), (_, yy) = (fit.covariances(points.reshape(-1, 2)) * np.outer(square, square)).transpose(1, 2, 0)
    sigmas = np.sqrt((xx + yy + np.hypot(xx - yy, 2 * xy)) / 2).reshape(points.shape[:2])
    offsets = np.linalg.norm((fit.field(points) - points) * square, axis=2)
    return np.asarray(offsets + np.hypot(_RADIUS_IN_SIGMAS * sigmas, _MIN_ERROR * inspection.pixel_size))
