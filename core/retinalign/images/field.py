"""Finding the field of view: the retina, without its surround, an information strip or a viewer around it."""

import numpy as np

from retinalign.arrays import Array, quantiles
from retinalign.images.filters import blur, enlarge
from retinalign.images.morphology import dilated, eroded, opened, parts_with

FIELD_SIZE = 320
# The surround is darker than the first, or beside a bright field, which glows into it, than the second.
_DARK = (8.0, 14.0)
_GLOW_SHARE, _MAX_GLOW = 0.2, 36.0
_FLAT = 2.0
_SCRAPS, _MIN_PLAIN = 0.35, 0.7
_MIN_SHARE, _MIN_SOLID_SHARE = 0.04, 0.15
# A viewer's bars and panels keep their colour to within this many grey levels over this many pixels.
_PANEL_TOLERANCE, _PANEL_RUN = 0.3, 11
_MIN_PANEL_SHARE = 0.02
_SATURATED = 250
_MIN_CONVEX = 0.97


def find_field(colour: Array, visible: Array) -> Array:
    """Where an (H, W, C) image of about `FIELD_SIZE` px, on a 0-255 scale, shows retina.

    `visible` is false where the file is transparent or has no value.
    """
    channels = np.ascontiguousarray(np.moveaxis(colour, 2, 0))
    brightest = channels.max(axis=0)
    black, bright = quantiles(brightest[::3, ::3], (0.01, 0.85))
    # In an underexposed photograph much of the retina is darker than the usual limit.
    darkest = min(np.clip(0.065 * bright, *_DARK), black + 0.12 * (bright - black))
    plain = dark = ~visible | (brightest <= darkest) | _glow(brightest)
    levels = _surround_levels(colour)
    for level, tolerance in levels:
        plain = plain | (np.abs(channels - level[:, None, None]).max(axis=0) <= tolerance)
    field = _within(plain) & visible
    # An even retina can pass for a plain surround, but what is then left is scraps and not a camera's field.
    is_grainy = any(tolerance > _FLAT and level.max() > _MAX_GLOW for level, tolerance in levels)
    if levels and (not _is_one_solid_shape(field) or (is_grainy and _is_ragged(field))):
        field = _within(dark) & visible
    # In heavy noise, black specks join up and pass for a surround, much of which is then not plain at all.
    outside = visible & ~field
    is_noise = field.mean() < _SCRAPS and np.count_nonzero(plain & outside) < _MIN_PLAIN * np.count_nonzero(outside)
    if field.mean() < _MIN_SHARE or is_noise:
        field = visible
    return _without_viewer(channels, field, ~dark)


def without_rim(field: Array) -> Array:
    """The rim is often brighter or darker than the retina, and two rims would match each other."""
    return eroded(field, 7 if max(field.shape) > FIELD_SIZE / 2 else 5)


def smooth_outline(field: Array, shape: tuple[int, ...]) -> Array:
    """Bytes on a finer grid that rise from 0 to 255 just inside the field's edge, without its steps."""
    nearness = enlarge(blur(field.astype(np.float32), 1.5), shape)
    return np.asarray(np.clip((nearness - np.float32(0.6)) * np.float32(255 / 0.25), 0, 255).astype(np.uint8))


def _without_viewer(channels: Array, field: Array, lit: Array) -> Array:
    """In a screenshot, the largest picture between the window's bars and panels."""
    from scipy import ndimage

    even = np.zeros(field.shape, bool)
    for axis, run in ((1, (_PANEL_RUN, 1)), (2, (1, _PANEL_RUN))):
        is_level = np.asarray((np.abs(np.diff(channels, axis=axis)) < _PANEL_TOLERANCE / 2).all(axis=0))
        even[: len(is_level), : is_level.shape[1]] |= opened(is_level, run)
    # Retina is as even as that only where it is black or burnt out, and then seldom out to the frame's edge.
    flat, enough = even & field & lit & (channels.min(axis=0) < _SATURATED), _MIN_PANEL_SHARE * np.count_nonzero(field)
    if np.count_nonzero(flat) <= enough:
        return field
    panels = ndimage.label(flat)[0]
    outermost = np.concatenate([panels[:4], panels[-4:], panels[:, :4], panels[:, -4:]], axis=None)
    if np.count_nonzero(parts_with(panels, outermost)) <= enough:
        return field
    pictures = ndimage.label(opened(field & ~even & lit, 5))[0]
    largest = _without_inlets(pictures == np.bincount(pictures.ravel(), minlength=2)[1:].argmax() + 1) & field
    return largest if largest.mean() >= _MIN_SHARE / 2 else field


def _glow(brightest: Array) -> Array:
    """Stray light beside the camera's stop: nearly black, and close to something broad and far brighter."""
    nearby = dilated(eroded(brightest, 7), 25)
    return np.asarray(brightest < np.minimum(_GLOW_SHARE * nearby, _MAX_GLOW))


def _within(plain: Array) -> Array:
    """What is left when the plain regions that touch a corner are taken away."""
    from scipy import ndimage

    # Closing swallows lettering, and the thin blend between two kinds of surround.
    labels, _ = ndimage.label(eroded(dilated(plain, 5), 5))
    return _without_inlets(_main_parts(~parts_with(labels, labels[[0, 0, -1, -1], [0, -1, 0, -1]])))


def _is_one_solid_shape(field: Array) -> bool:
    """A disc fills 79% of the box around it."""
    if field.mean() < _MIN_SOLID_SHARE:
        return False
    height, width = (np.ptp(np.flatnonzero(field.any(axis=axis))) + 1 for axis in (1, 0))
    return bool(field.sum() > 0.68 * height * width)


def _is_ragged(field: Array) -> bool:
    """A camera's field is convex."""
    from scipy.spatial import ConvexHull

    return bool(
        field.sum() < _MIN_CONVEX * ConvexHull(np.argwhere(field & ~eroded(np.pad(field, 1), 3)[1:-1, 1:-1])).volume
    )


def _surround_levels(colour: Array) -> list[tuple[Array, float]]:
    """The colour and tolerance of each plain tone that two corners share."""
    side = max(3, min(colour.shape[:2]) // 32)
    ends = (slice(side), slice(-side, None))
    patches = np.array([colour[rows, columns].reshape(-1, colour.shape[2]) for rows in ends for columns in ends])
    levels = np.median(patches, axis=1)
    noise = 1.5 * np.median(np.abs(patches - levels[:, None]), axis=1).max(axis=1)
    tolerances = np.maximum(_FLAT, 3 * noise)
    neutral = np.ptp(levels, axis=1) < 24
    # Retina that fills the frame can be as even as a noisy surround, but is seldom so in all four corners.
    alike = (np.abs(levels[:, None] - levels).max(axis=2) <= _FLAT + noise[:, None] / 2).sum(axis=1)
    shared = neutral & (((noise < 0.3) & (alike >= 2)) | ((noise < 8) & (alike >= 3)))
    distinct = {tuple(levels[corner].round()): corner for corner in np.flatnonzero(shared)}
    return [(levels[corner].astype(np.float32), float(tolerances[corner])) for corner in distinct.values()]


def _main_parts(field: Array) -> Array:
    """Drop logos, blocks of text and thumbnails, but not a strip that a blink cuts off: that is as long as the rest."""
    from scipy import ndimage

    labels, count = ndimage.label(field)
    if count < 2:
        return field
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    boxes = ndimage.find_objects(labels)
    lengths = np.array([0, *(max(part.stop - part.start for part in box) for box in boxes)])
    kept: Array = ((areas > areas.max() / 16) & (lengths >= 0.6 * lengths[areas.argmax()]))[labels]
    return kept


def _without_inlets(field: Array) -> Array:
    """Take back black vessels that run in from the surround: they have retina on all four sides."""
    enclosed = np.ones_like(field)
    # Between the first and the last of each row and column. Short integers compare the quickest.
    for lines, out in ((field, enclosed), (field.T, enclosed.T)):
        places, lines = np.arange(lines.shape[1], dtype=np.int16), np.ascontiguousarray(lines)
        first, last = (each.argmax(axis=1)[:, None].astype(np.int16) for each in (lines, lines[:, ::-1]))
        out &= (places >= first) & (places[::-1] >= last) & lines.any(axis=1, keepdims=True)
    return enclosed
