"""Where a later image differs from the baseline by more than lighting, focus, noise and alignment explain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.picture import Picture, Viewport, unpack_rgba
from retinalign.display.placed import Placed, Sheet
from retinalign.geometry.lattice import every_pixel
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.geometry.transform import IDENTITY
from retinalign.images.filters import blur_inside
from retinalign.images.prepared import PreparedImage
from retinalign.lazy import cached_property
from retinalign.registration.verdict import Assessment
from retinalign.work import spread

DARKER_COLOUR, BRIGHTER_COLOUR = (255, 150, 30), (60, 200, 255)
CHANGE_KEY = "orange is darker, blue is brighter, hatched is not verified"

_SIZE = 1100
# In pixels of that grid: the blur against noise, and how far a vessel may have moved between the two.
_SMOOTHING, _SHIFT_TOLERANCE = 1.1, 1
_FOCUS_BLURS = (0.0, 0.8, 1.5, 2.5)
# Focus is compared on what is finer than this blur.
_DETAIL_SIGMA = 8.0
# Fewer pixels give no estimate of the noise.
_MIN_VERIFIED_PIXELS = 100
# The standard deviation of a normal distribution over its median absolute deviation.
_SIGMA_PER_MAD = 1.48
# A pixel this many standard deviations from the lighting has changed, and keeps this weight in its estimate.
_CHANGED_SIGMAS, _CHANGED_WEIGHT = 3, 0.02
_TREND_ROUNDS, _MIN_TREND_SAMPLES = 6, 31
# Shares of the width: the blurs that leave the lighting, and the one over which noise is measured.
_LIGHTING, _NOISE = (0.07, 0.01), 0.04
# A difference along a sharp edge, as a share of the edge's own contrast, is put down to focus.
_EDGE_SHARE = 0.25
# What both show nearby, such as a vessel with its changing reflex, counts as noise by this share.
_SHARED, _STRUCTURE_SHARE = 0.004, 0.15
# In standard deviations.
_MIN_SCORE = 5.0
_TINT, _OUTLINE_GAP = 110, 5
# The least noise that is assumed, as a share of the brightness.
_MIN_NOISE = 0.012
# Added before the logarithm, so that noise in black parts is not amplified.
_DARK_OFFSET = 10.0
_ROUNDS = 4
# Shares of the width: a change that is thicker than any vessel, and the margin around it.
_THICK, _THICK_MARGIN = 0.012, 0.015
# Along a rim of this share of the width, a broad difference is mostly flare, and counts for less.
_RIM, _RIM_WEIGHT = 0.12, 0.35
_MAX_LEFT_OUT_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Change:
    """Where a later image differs from the baseline, on a grid over their overlap.

    Attributes
    ----------
    scores : (H, W) array
        In standard deviations: positive where the later image is brighter, and NaN where not verified.
    marked : (H, W) bool array
        The changes that are large enough to show.
    view : Viewport
        The grid. Its `to_image` leads to the eye's common frame.
    assessment : Assessment
        The verdict on the alignment of the two.
    """

    scores: Array
    view: Viewport
    assessment: Assessment

    @cached_property
    def marked(self) -> Array:
        from scipy import ndimage

        return np.asarray(ndimage.binary_opening(np.abs(self.scores) >= _MIN_SCORE, np.ones((2, 2), bool)))

    @property
    def sheet(self) -> Sheet:
        """Each change is tinted, and outlined a little way off so that even the smallest is seen."""
        from scipy import ndimage

        distances, nearest = ndimage.distance_transform_edt(~self.marked, return_indices=True)
        is_brighter, size = self.scores[tuple(nearest)] > 0, max(self.scores.shape) / _SIZE
        outline = np.clip(1 + size - np.abs(distances - 2 - _OUTLINE_GAP * size), 0, 1) * self.marked.any()
        colours = np.array([DARKER_COLOUR, BRIGHTER_COLOUR], np.uint8)[is_brighter.astype(int)]
        pixels = rgba(colours, np.maximum(_TINT * self.marked, 255 * outline).astype(np.uint8))
        return Sheet(Picture(pixels, (self.view.height, self.view.width)), self.view)


class Difference:
    """Two placed images on one grid over their overlap. `assessment` is of the later against the baseline."""

    def __init__(self, baseline: Placed, later: Placed, assessment: Assessment) -> None:
        from scipy import ndimage

        self._images, self._assessment = (baseline, later), assessment
        low = np.maximum(baseline.bounds[:2], later.bounds[:2])
        high = np.maximum(np.minimum(baseline.bounds[2:], later.bounds[2:]), low + 8)
        size = round((high - low).max() / max(baseline.scale, later.scale))
        self._view = Viewport.around((low[0], low[1], high[0], high[1]), max(8, min(_SIZE, size)))
        frames = [unpack_rgba(each.sample(each.canvas.picture, self._view)) for each in self._images]
        self._inside = ndimage.binary_erosion((frames[0][..., 3] == 255) & (frames[1][..., 3] == 255), iterations=4)
        self._trusted, self._scores = self._trusted_by(assessment), np.zeros(self._inside.shape, np.float32)
        if np.count_nonzero(self._trusted) >= _MIN_VERIFIED_PIXELS:
            before, after = (np.log(frame[..., 1] + np.float32(_DARK_OFFSET)) for frame in frames)
            self._scores = _scores(before, after, self._inside.astype(np.float32), self._trusted) * self._inside
        else:
            self._trusted[:] = False

    def without_lesions(self) -> tuple[PreparedImage, PreparedImage] | None:
        """Both images without their broad changes, if any of those is not verified.

        The edge of a lesion that has grown looks like a vessel that is out of place.
        """
        area = np.count_nonzero(self._inside)
        broad = _thick_changes(self._scores, np.sqrt(area)) & self._inside
        if np.count_nonzero(broad) > _MAX_LEFT_OUT_SHARE * area or not (broad & ~self._trusted).any():
            return None
        return _without(self._images[0], broad, self._view), _without(self._images[1], broad, self._view)

    def change(self, assess: Callable[[PreparedImage, PreparedImage], Assessment]) -> Change:
        """`assess` judges the two as they are placed."""
        assessment, trusted = self._assessment, self._trusted
        if images := self.without_lesions():
            wider = self._trusted_by(again := assess(*images))
            assessment, trusted = (again, wider) if wider.sum() > trusted.sum() else (assessment, trusted)
        return Change(np.where(trusted, self._scores, np.nan), self._view, assessment)

    def _trusted_by(self, assessment: Assessment) -> Array:
        assert assessment.survey is not None
        errors, later, view = assessment.survey.errors, self._images[1], self._view
        radii = every_pixel(
            lambda at: errors(later.from_frame(view.to_image(at)))[..., None], self._inside.shape, step=8
        )
        return np.asarray(self._inside & (radii[0] <= errors.bridged_within))


def _thick_changes(scores: Array, width: float) -> Array:
    """Those in the commoner direction. Anything that is out of place changes both ways, so half of it remains."""
    from scipy import ndimage

    side = max(3, round(_THICK * width))
    cores = (ndimage.minimum_filter(sign * scores >= _MIN_SCORE, side) for sign in (1, -1))
    return np.asarray(ndimage.maximum_filter(max(cores, key=np.sum), side + 2 * round(_THICK_MARGIN * width)))


def _without(image: Placed, part: Array, view: Viewport) -> PreparedImage:
    from scipy import ndimage

    prepared, to_frame = image.canvas.prepared, image.to_frame or IDENTITY
    shape = prepared.colour.shape[:2]
    to_image = resize_matrix(shape, image.canvas.shape)
    places = every_pixel(lambda at: view.from_image(to_frame(apply_matrix(to_image, at))), shape, step=16)
    return prepared.without(ndimage.map_coordinates(part, np.nan_to_num(places[::-1], nan=-1), order=0))


def _scores(before: Array, after: Array, mask: Array, verified: Array) -> Array:
    """A small lesion is told from its own surroundings, and a large one from the lighting of the whole."""
    from scipy import ndimage

    before, after = _equally_sharp(before, after, mask, verified)
    broad, fine = spread(lambda scale: _scores_at(scale, before, after, mask, verified), _LIGHTING)
    # Beside a large lesion, the surroundings are no reference for the lighting.
    is_beside = _thick_changes(broad * mask, float(np.sqrt(mask.sum())))
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1] / (_RIM * np.sqrt(mask.sum()))
    broad = broad * np.clip(depth, _RIM_WEIGHT, 1)
    return np.where((np.abs(fine) > np.abs(broad)) & ~is_beside, fine, broad)


def _scores_at(lighting: float, before: Array, after: Array, mask: Array, verified: Array) -> Array:
    from scipy import ndimage

    def blurred(plane: Array, sigma: float, weights: Array = mask) -> Array:
        return blur_inside((plane * weights).astype(np.float32), weights, sigma)

    width = float(np.sqrt(mask.sum()))
    own, theirs = (each - blurred(each, _LIGHTING[1] * width) for each in (before, after))
    contrast = float(np.percentile(np.abs(theirs[verified]), 60) / (np.percentile(np.abs(own[verified]), 60) + 1e-6))
    excess = after - contrast * before
    light = guess = _trend(excess, verified) if lighting == _LIGHTING[0] else blurred(excess, lighting * width)
    # Each round leaves out what has changed. Smooth lighting is filled in from around, and a lesion is not.
    for _ in range(_ROUNDS):
        scatter = _SIGMA_PER_MAD * np.median(np.abs(excess - light)[verified][::5]) + _MIN_NOISE
        is_alike = np.abs(excess - light) < _CHANGED_SIGMAS * scatter
        weights = mask * np.where(is_alike, np.float32(1), np.float32(_CHANGED_WEIGHT))
        light = blurred(np.where(is_alike, excess, guess), lighting * width, weights)
    expected = after - excess + light
    low, high, low_now, high_now = (
        extreme(plane, 2 * _SHIFT_TOLERANCE + 1)
        for plane in (expected, after)
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    difference = after - expected
    # No shift by a pixel explains it, in one image or else in the other.
    beyond = np.max([after - high, low - after, expected - high_now, low_now - expected, 0 * after], axis=0)
    beyond = np.maximum(beyond - _EDGE_SHARE * np.minimum(high - low, high_now - low_now), 0)
    noise = np.sqrt(blurred(np.where(is_alike, difference**2, (2 * scatter) ** 2), _NOISE * width, weights))
    shared = np.minimum(*(np.sqrt(blurred(each**2, _SHARED * width)) for each in (contrast * own, theirs)))
    noise = np.hypot(np.maximum(noise, _MIN_NOISE), _STRUCTURE_SHARE * shared)
    return np.asarray(np.sign(difference) * beyond / noise, np.float32)


def _trend(plane: Array, within: Array) -> Array:
    """A quadratic through most of the plane."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in plane.shape)
    x, y = np.broadcast_arrays(x[None], y[:, None])
    terms, some = np.array([x**0, x, y, x * y, x * x, y * y]), (slice(None, None, 6),) * 2
    design, values = terms[:, *some][:, within[some]].T, plane[some][within[some]]
    fit = np.array([np.median(plane[within]), 0, 0, 0, 0, 0])
    for _ in range(_TREND_ROUNDS if len(values) >= _MIN_TREND_SAMPLES else 0):
        misses = np.abs(values - design @ fit)
        near = misses <= 2 * np.median(misses) + _MIN_NOISE
        fit = np.linalg.lstsq(design[near], values[near])[0]
    return np.tensordot(fit.astype(np.float32), terms, 1)


class _Smoothed(NamedTuple):
    """`detail` samples the plane's fine structure."""

    plane: Array
    detail: Array


def _equally_sharp(before: Array, after: Array, mask: Array, verified: Array) -> tuple[Array, Array]:
    """Both smoothed, and the sharper one more, by as much as makes their detail most alike."""

    def smoothed(plane: Array, more: float) -> _Smoothed:
        fine = blur_inside(plane * mask, mask, float(np.hypot(_SMOOTHING, more)))
        return _Smoothed(fine, (fine - blur_inside(fine * mask, mask, _DETAIL_SIGMA))[verified][::7])

    firsts, seconds = ([smoothed(plane, more) for more in _FOCUS_BLURS] for plane in (before, after))
    choices = [(first, seconds[0]) for first in firsts] + [(firsts[0], second) for second in seconds[1:]]
    first, second = max(choices, key=lambda pair: np.nan_to_num(np.corrcoef(pair[0].detail, pair[1].detail)[0, 1]))
    return first.plane, second.plane
