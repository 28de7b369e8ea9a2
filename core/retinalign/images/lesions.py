"""Growing an outline from a click in a patch that is darker or brighter than what surrounds it."""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import Point
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.shapes import Rings, contours_of, region_of, rings_of
from retinalign.images.filters import blur_inside, split_missing
from retinalign.images.prepared import Plane, PreparedImage

# The field is this many pixels wide in the first search, in which a vessel is narrower than the median filter.
_COARSE_WIDTH, _MEDIAN_SIZES = 200, (7, 3)
_LEVELS = 28
# Of the field, and of the lesion.
_MAX_LESION_SHARE, _MIN_HOLE_SHARE = 0.45, 0.04
_MIN_PIXELS = 6
# The share by which the brightness changes in one coarse pixel. Noise and uneven lighting stay below it.
_MIN_EDGE_SLOPE = 0.015
# In coarse pixels: how far an edge is sought, and over what distance the brightness on each side of it is taken.
_BAND, _SURROUNDINGS = 2.0, 3.0
_SMALL_PATCH, _SNAP_DISTANCE = 200, 4
_DARK_LEVEL = 8
# Each step of `more` moves the edge by this share of the contrast across it.
_STEP = 0.1
_MIN_EDGE_LEVEL, _MAX_EDGE_LEVEL = 0.05, 0.95
# In coarse pixels: the brightness on each side is taken this far from the edge, clear of its blur.
_EDGE_CLEARANCE = 3
_NO_EDGE = "No clear edge surrounds that place. Click in the middle of the patch, or draw its outline."


def grow_outline(image: PreparedImage, seed: Point, more: int = 0) -> Rings:
    """In the image's pixels. The edge is at half the contrast, unless `more` moves it outwards or inwards."""
    from scipy import ndimage

    coarse, fine = image.plane(image.diameter / _COARSE_WIDTH), image.plane(image.finest)
    if not coarse.covers(np.array([seed]))[0]:
        raise InputError(_NO_EDGE)
    column, row = np.rint(apply_matrix(coarse.from_image, np.array(seed))).astype(int)
    filled, known = _filled(coarse)
    smoothed = (ndimage.median_filter(filled, size) for size in _MEDIAN_SIZES)
    if (found := next(filter(None, (_sharpest_patch(each, known, (row, column)) for each in smoothed)), None)) is None:
        raise InputError(_NO_EDGE)
    (mask, sign), share = found, min(max(0.5 - _STEP * more, _MIN_EDGE_LEVEL), _MAX_EDGE_LEVEL)
    smooth = ndimage.median_filter(filled, _MEDIAN_SIZES[int(mask.sum() < _SMALL_PATCH)])
    mask, values = _within_steepest_edge(smooth, mask, known), sign * smooth
    level, depth = _local_level(values, mask, known, share)
    for _ in range(abs(more)):
        mask = _patch_at(np.where(np.abs(depth) <= _BAND, values > level, mask) & known, mask)
        level, depth = _local_level(values, mask, known, share)
    return _traced(fine, sign, coarse, level, depth, contrast=float(np.abs(values - level)[mask].mean()))


def _filled(plane: Plane) -> tuple[Array, Array]:
    """With the nearest value where there is none, so that the rim of the field is no edge."""
    from scipy import ndimage

    known = np.isfinite(plane.values)
    return plane.values[
        tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))
    ], known


def _sharpest_patch(values: Array, known: Array, seed: tuple[int, int]) -> tuple[Array, int] | None:
    """Of the patches around the seed above or below each level, the one whose edge is steepest, and its sign."""
    from scipy import ndimage

    slopes, best, found = _slopes(values), _MIN_EDGE_SLOPE, None
    for sign in (1, -1):
        signed = sign * values
        for level in np.linspace(signed[seed], np.percentile(signed[known], 5), _LEVELS)[1:]:
            labels = ndimage.label((signed > level) & known)[0]
            patch = ndimage.binary_fill_holes(labels == labels[seed])
            if not labels[seed] or patch.sum() > _MAX_LESION_SHARE * known.sum():
                break
            edge = patch & ~ndimage.binary_erosion(patch | ~known, border_value=1)
            if patch.sum() >= _MIN_PIXELS and edge.any() and (steepness := np.exp(np.log(slopes[edge]).mean())) > best:
                best, found = steepness, (labels == labels[seed], sign)
    return found


def _slopes(values: Array) -> Array:
    """Of the logarithm, so that an edge counts the same in a dark part, such as the fovea."""
    from scipy import ndimage

    return np.asarray(ndimage.gaussian_gradient_magnitude(np.log(np.maximum(values, 0) + _DARK_LEVEL), 1.0) + 1e-6)


def _within_steepest_edge(values: Array, mask: Array, known: Array) -> Array:
    """One level does not suit all of an edge, so each part of it moves to the steepest place nearby."""
    from scipy import ndimage
    from skimage.segmentation import watershed

    inside, outside = ndimage.distance_transform_edt(mask | ~known) * mask, ndimage.distance_transform_edt(~mask)
    core = _patch_at(inside >= min(_SNAP_DISTANCE, inside.max()), mask)
    markers = np.where(core & known, 1, 2 * (outside > _SNAP_DISTANCE))
    return _patch_at(watershed(_slopes(values), markers, mask=known) == 1, mask)


def _local_level(values: Array, mask: Array, known: Array, share: float) -> tuple[Array, Array]:
    """The level between the brightness inside and outside near each place, and how deep inside the place is."""
    from scipy import ndimage

    depth = ndimage.distance_transform_edt(mask | ~known) - ndimage.distance_transform_edt(~mask)
    depth = np.where(known, depth, np.where(ndimage.binary_dilation(mask, iterations=2), _BAND, -_BAND - 1))
    core = mask & (depth >= min(_EDGE_CLEARANCE, depth[mask].max()))
    sides = (core.astype(np.float32), (known & (depth <= -_EDGE_CLEARANCE)).astype(np.float32))
    inside, outside = (blur_inside((values * side).astype(np.float32), side, _SURROUNDINGS) for side in sides)
    return outside + share * (inside - outside), depth


def _patch_at(candidates: Array, earlier: Array) -> Array:
    """The connected part that overlaps the earlier mask most, with its small holes filled."""
    from scipy import ndimage

    labels = ndimage.label(candidates)[0]
    if not (counts := np.bincount(labels[earlier & candidates])).any():
        return earlier
    patch = labels == counts.argmax()
    holes = ndimage.label(ndimage.binary_fill_holes(patch) & ~patch)[0]
    return np.asarray(patch | ((holes > 0) & (np.bincount(holes.ravel())[holes] < _MIN_HOLE_SHARE * patch.sum())))


def _traced(fine: Plane, sign: int, coarse: Plane, level: Array, depth: Array, contrast: float) -> Rings:
    """Where the finest values cross the level, near the coarse edge."""
    import shapely
    from scipy import ndimage

    near = np.argwhere(depth >= -_BAND)[:, ::-1]
    fine = fine.cropped(*apply_matrix(coarse.to_image, np.array([near.min(axis=0) - 1, near.max(axis=0) + 1])))
    pixels = np.moveaxis(np.indices(fine.values.shape), 0, -1)[..., ::-1]
    places = np.moveaxis(apply_matrix(coarse.from_image @ fine.to_image, pixels), -1, 0)[::-1]
    level, depth = (ndimage.map_coordinates(each, places, order=1, mode="nearest") for each in (level, depth))
    ratio = coarse.pixel_size / fine.pixel_size
    above = sign * blur_inside(*split_missing(fine.values), max(0.7, ratio / 3)) - level
    # Away from the coarse edge, a vessel or a speck cannot outweigh the side that it lies on.
    lead = np.sign(depth) * np.maximum(np.abs(depth) - 1.5, 0) * contrast
    score = np.where(np.isfinite(fine.values), np.where(np.abs(depth) > _BAND + 1, lead, above + lead), np.nan)
    parts = shapely.get_parts(region_of([apply_matrix(fine.to_image, ring) for ring in contours_of(score, 0)]))
    if not len(parts):
        raise InputError(_NO_EDGE)
    largest = max(parts, key=lambda part: part.area)
    holes = [ring for ring in largest.interiors if shapely.Polygon(ring).area > _MIN_HOLE_SHARE * largest.area]
    return rings_of(shapely.Polygon(largest.exterior, holes), min(0.3 * fine.pixel_size, math.sqrt(largest.area) / 500))
