"""A survey as pictures over the SLO's frame, and its errors in words."""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.layers import ColourScale, colour_table
from retinalign.display.picture import Picture
from retinalign.geometry.lattice import every_pixel
from retinalign.geometry.mapping import Mapping, Point, compose
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.images.filters import shape_within
from retinalign.images.prepared import PreparedImage
from retinalign.registration.verdict import Survey

_MAP_SIZE, _MARKS_SIZE = 640, 1200
_COLOUR_MAP = "viridis"
_ALIGNED_COLOUR, _MISALIGNED_COLOUR = (60, 200, 255, 255), (255, 215, 0, 255)
# Blocks overlap by half, so every other one covers the field.
_MARK_STRIDE = 2


@dataclass(frozen=True, eq=False)
class ErrorPictures:
    """`unverified` is opaque where the overlap is not verified."""

    radii: Picture
    scale: ColourScale
    unverified: Picture


def error_pictures(
    reference: PreparedImage, floating: PreparedImage, pose: Mapping, survey: Survey, mm_per_pixel: float | None
) -> ErrorPictures:
    shape = shape_within(floating.image.shape, _MAP_SIZE)
    table, full = colour_table(_COLOUR_MAP), floating.image.shape
    to_floating = resize_matrix(shape, full)
    points = apply_matrix(to_floating, np.argwhere(np.ones(shape))[:, ::-1])
    places = every_pixel(compose(to_floating, pose), shape).reshape(2, -1).T
    shared, radii = floating.covers(points) & reference.covers(places), np.full(len(points), np.nan)
    radii[shared] = survey.errors(points[shared])
    radii = radii.reshape(shape)
    factor, unit = (1000 * mm_per_pixel, "µm") if mm_per_pixel else (1, "px")
    most = float(f"{factor * survey.errors.limit:.2g}")
    scale = ColourScale(table, (0, most), f"{unit} or more")
    unverified = rgba(np.zeros(shape, np.uint8), (radii > survey.errors.verified_within) * np.uint8(255))
    return ErrorPictures(Picture(scale.colour_of(factor * radii), full), scale, Picture(unverified, full))


def agreement_picture(survey: Survey, floating_shape: tuple[int, int]) -> Picture:
    """A dot on each block whose vessels line up, and a cross on each whose vessels do not."""
    import PIL.Image
    import PIL.ImageDraw

    shape = shape_within(tuple(side * _MARKS_SIZE for side in floating_shape), _MARKS_SIZE)
    to_sheet, some = resize_matrix(floating_shape, shape), (slice(None, None, _MARK_STRIDE),) * 2
    centres, votes = apply_matrix(to_sheet, survey.matches.centres[some]), survey.matches.votes[some]
    radius = _MARK_STRIDE * min(np.diag(to_sheet)[:2] * survey.matches.grid.spacing) / 6
    sheet = PIL.Image.new("RGBA", shape[::-1])
    draw = PIL.ImageDraw.Draw(sheet)
    for x, y in centres[votes > 0].tolist():
        draw.circle((x, y), radius * 0.8, _ALIGNED_COLOUR)
    for x, y in centres[votes < 0].tolist():
        for slant in (-radius, radius):
            draw.line((x - radius, y - slant, x + radius, y + slant), _MISALIGNED_COLOUR, max(2, round(radius / 2)))
    return Picture(np.array(sheet), floating_shape)


def error_length(pixels: float | Array, mm_per_pixel: float | None) -> str:
    """In µm where a scale is known. An estimate deserves two digits."""
    length, unit = (1000 * mm_per_pixel * pixels, "µm") if mm_per_pixel else (pixels, "px")
    return f"{float(f'{length:.2g}'):g} {unit}"


def describe_survey(survey: Survey, mm_per_pixel: float | None) -> str:
    typical, largest = (error_length(each, mm_per_pixel) for each in (survey.median_error, survey.largest_error))
    return f"Expected error within {typical}, at worst {largest}"


def describe_place(
    reference: PreparedImage,
    floating: PreparedImage,
    pose: Mapping,
    survey: Survey,
    mm_per_pixel: float | None,
    at: Point,
) -> str:
    """What is known of the error at a reference point; nothing outside the overlap."""
    source = pose.inverse([at])
    if not (reference.covers(np.array([at]))[0] and floating.covers(source)[0]):
        return ""
    radius = float(survey.errors(source)[0])
    words = "Error here within" if radius <= survey.errors.verified_within else "Not verified here: may be off by"
    return f"{words} {error_length(radius, mm_per_pixel)}"
