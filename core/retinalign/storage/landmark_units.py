"""BigWarp's landmarks are in the unit of each image as Fiji opens it, and the file does not say which that is."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.landmarks import Landmark
from retinalign.images.image import MIN_SIDE, ImageFacts

_SIDES = {"reference": "fundus", "floating": "SLO"}
# Of two readings that both fit an image, one that is this many times smaller lies in its corner, and is wrong.
_MIN_UNIT_RATIO = 4
# No landmarks of a retina all lie within this share of its image from the top left corner.
_CORNER_SHARE = 0.04
_ADVICE = "in Fiji, remove the scale of both images (Analyze ▸ Set Scale) and place or save the landmarks again"


def to_pixels(name: str, landmarks: Sequence[Landmark], images: Sequence[ImageFacts | None]) -> tuple[Landmark, ...]:
    """`images` are the reference and the floating image, if they are known."""
    units = []
    for (side, role), image in zip(_SIDES.items(), images, strict=True):
        points = np.array([point for mark in landmarks if (point := getattr(mark, side))]).reshape(-1, 2)
        unit = _unit(points, image)
        if unit is None:
            raise InputError(f"{name} may give the {role}'s points in a unit of length and not in pixels: {_ADVICE}.")
        units.append(1 / unit)
    return _scaled(landmarks, units)


def from_pixels(landmarks: Sequence[Landmark], images: Sequence[ImageFacts | None]) -> tuple[Landmark, ...]:
    return _scaled(landmarks, [np.array((image and image.imagej_spacing) or (1, 1)) for image in images])


def _unit(points: Array, image: ImageFacts | None) -> Array | None:
    """The size of a pixel in the points' unit, or None if that is in doubt."""
    pixel = np.ones(2)
    if not len(points):
        return pixel
    if image is None:
        return None if len(points) > 2 and np.abs(points).max() < MIN_SIDE and (points % 1).any() else pixel
    size = np.array(image.shape[::-1])
    stated = np.array(image.imagej_spacing or image.spacing_mm or pixel)
    as_pixels, as_stated = (float(np.median((np.abs(points) / unit / size).max(axis=1))) for unit in (pixel, stated))
    if (stated != 1).any() and as_stated <= 1:
        if as_pixels > 1 or as_stated > _MIN_UNIT_RATIO * as_pixels:
            return stated
        if as_pixels < _MIN_UNIT_RATIO * as_stated:
            return None
    return None if len(points) > 1 and (np.abs(points) < _CORNER_SHARE * size).all() else pixel


def _scaled(landmarks: Sequence[Landmark], factors: Sequence[Array]) -> tuple[Landmark, ...]:
    return tuple(
        dataclasses.replace(
            mark,
            reference=mark.reference and tuple(factors[0] * mark.reference),
            floating=mark.floating and tuple(factors[1] * mark.floating),
        )
        for mark in landmarks
    )
