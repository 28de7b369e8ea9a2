"""From two prepared images and the settings to the objective at each level of the pyramid."""

import math

import numpy as np

from retinalign.density.table import find_estimator
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of
from retinalign.images.features import flatten
from retinalign.images.prepared import Plane, PreparedImage
from retinalign.registration.comparison import Overlap
from retinalign.registration.settings import Settings
from retinalign.scoring.measures import find_measure
from retinalign.scoring.objective import Objective
from retinalign.work import spread

_PAPER_TEMPLATE_WIDTH = 260
_FIELD_SPAN = 560
_SAMPLES = 40_000
_FINE_SIGMA = 0.7
_COARSE_SIGMAS_PER_FIELD = 110
_MIN_SIDE = 12
_FITS_MARGIN = 1.06


def make_objective(
    reference: PreparedImage, floating: PreparedImage, settings: Settings, anchor: Mapping, level: int = 1
) -> Objective:
    """The objective around `anchor`, with pixels `level` times as large as the finest."""
    overlap = Overlap(reference, floating, anchor)
    scale, smaller = overlap.scale, overlap.width
    paper = settings.protocol.paper_frames
    coarsest = max(floating.finest, reference.finest / scale)
    finest = max(coarsest, floating.image.shape[1] / _PAPER_TEMPLATE_WIDTH if paper else smaller / _FIELD_SPAN)
    pixel_size = min(finest * level, min(floating.image.shape) / _MIN_SIDE)

    def plane_of(job: tuple[PreparedImage, float]) -> Plane:
        image, magnification = job
        size = min(pixel_size * magnification, min(image.image.shape) / _MIN_SIDE)
        if paper or settings.values == "raw":
            plane = image.grey(field_only=not paper)
            plane = plane.shrunk(size / plane.pixel_size)
        else:
            plane = image.plane(size)
        if settings.values == "raw":
            return plane
        unit = size / plane.pixel_size
        coarse = max(smaller / pixel_size / _COARSE_SIGMAS_PER_FIELD, 3 * _FINE_SIGMA)
        return Plane(flatten(plane.values, _FINE_SIGMA * unit, coarse * unit), plane.to_image)

    fixed, moving = spread(plane_of, [(reference, scale), (floating, 1.0)])
    if not paper:
        moving = _subsampled(moving, overlap, near=settings.starts_near)
    eight_bit = [settings.values == "raw" and side.image.pixels.dtype == np.uint8 for side in (reference, floating)]
    objective = Objective(
        fixed,
        moving,
        find_estimator(settings.estimator),
        find_measure(settings.measure),
        anchor,
        rebin=settings.rebin,
        share_bins=settings.share_bins,
        integers=(eight_bit[0], eight_bit[1]),
    )
    # MI rises as the overlap shrinks, so a pose may not give much of it up.
    objective.min_area = objective.anchor_area / 2
    if settings.protocol.sweeps_angles:
        fits = np.all(_FITS_MARGIN * scale * centre_of(floating.image.shape) < centre_of(reference.image.shape))
        whole = objective.whole_area
        objective.min_area = (
            0.995 * whole if fits and not settings.reference_regions else min(whole / 2, 0.9 * objective.anchor_area)
        )
    return objective


def _subsampled(plane: Plane, overlap: Overlap, near: bool) -> Plane:
    """About `_SAMPLES` of the pixels; if the pose is `near` its answer, only those around the overlap."""
    area = overlap.floating.diameter**2
    if near and not overlap.is_empty:
        plane, area = plane.cropped(*overlap.bounds(0.02)), area * overlap.share
    return plane.strided(max(1, round(math.sqrt(area / _SAMPLES) / plane.pixel_size)))
