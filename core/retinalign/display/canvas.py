"""The pictures of one image that the overlay modes draw from."""

from dataclasses import dataclass
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import frozen, kernel
from retinalign.display.picture import Picture, mix, unpack_rgba
from retinalign.images.features import flatten
from retinalign.images.filters import blur_inside, enlarge, shape_within, shrink, split_missing, stretched
from retinalign.images.hiding import Hiding
from retinalign.images.image import kernel_pixels
from retinalign.images.prepared import CHANNEL_WEIGHTS, PreparedImage
from retinalign.lazy import cached_property

DISPLAY_CHANNELS = ("colour", *CHANNEL_WEIGHTS)
OPAQUE = np.uint32(0xFF000000)
_MAX_FULL_RESOLUTION_SIZE = 2048
_VESSEL_SPAN = 520
_EDGE_COLOUR = (80, 255, 235)
_EDGE_SHARE = 9
_HIDDEN_COLOUR = (20, 90, 220)


@dataclass(frozen=True)
class Look:
    """How an image is shown; it never affects a registration. Brightness and contrast run from -1 to 1."""

    channel: str = "colour"
    brightness: float = 0.0
    contrast: float = 0.0
    auto_levels: bool = False
    inverted: bool = False

    def applied(self, frame: Array, levels: Array) -> Array:
        """`levels` are the image's darkest, median and brightest colour.

        Contrast turns about the median, so that a dark image does not turn black.
        """
        if self == Look():
            return frame
        alpha, colours = frame & OPAQUE, unpack_rgba(frame)
        if self.channel == "colour":
            red, green, blue = (
                self._table(levels.min(), middle, levels.max()) << 8 * index for index, middle in enumerate(levels[1])
            )
            shown: Array = red[colours[..., 0]] | green[colours[..., 1]] | blue[colours[..., 2]]
        else:
            weights = np.rint(np.array(CHANNEL_WEIGHTS[self.channel]) * 256).astype(np.uint16)
            grey = sum(colours[..., index] * weight for index, weight in enumerate(weights) if weight) >> 8
            shown = (self._table(*levels @ weights / 256) * np.uint32(0x010101))[grey]
        shown |= alpha
        shown *= frame != 0
        return shown

    def _table(self, darkest: float, middle: float, brightest: float) -> Array:
        low, high = (darkest, max(brightest, darkest + 1)) if self.auto_levels else (0, 255)
        ramp, pivot = (
            np.clip((each - low) / (high - low), 0, 1) ** 3**-self.brightness for each in (np.arange(256), middle)
        )
        table = np.clip((ramp - pivot) * 4**self.contrast + pivot, 0, 1)
        return np.asarray(np.rint(255 * (1 - table if self.inverted else table)), np.uint32)


@final
class Canvas:
    """With `full_detail` off, pictures stop at the working size, which is enough for thumbnails and reports.

    One that is `shared` is blank wherever the image's `hiding` says.
    """

    def __init__(self, prepared: PreparedImage, *, full_detail: bool = True, shared: bool = False) -> None:
        self.prepared, self.shape = prepared, prepared.image.shape
        self._full_detail, self._is_shared = full_detail, shared

    def shared(self) -> "Canvas":
        return self if self._is_shared else Canvas(self.prepared, full_detail=self._full_detail, shared=True)

    @cached_property
    def levels(self) -> Array:
        """The darkest, the median and the brightest red, green and blue of the retina, as rows."""
        some = (slice(None, None, 8),) * 2
        colours = self.prepared.colour[some][self.prepared.hiding.field[some] == 255]
        found = np.nanpercentile(colours, (0.5, 50, 99.8), axis=0) if len(colours) else [[0], [128], [255]]
        return np.broadcast_to(found, (3, 3))

    @cached_property
    def picture(self) -> Picture:
        """The whole image. Its alpha marks the field of view: pass a sample to `whole_frame` or `field_only`."""
        # The picture keeps `part`, which must not hold this canvas: the cycle would keep its pixels in memory.
        image, hiding, whole, is_shared = self.prepared.image, self.prepared.hiding, slice(None), self._is_shared

        def with_alpha(colours: Array, shape: tuple[int, ...], rows: slice = whole, columns: slice = whole) -> Array:
            alpha = stretched(hiding.shown if is_shared else hiding.field, shape, rows, columns)
            pixels = rgba(colours if colours.dtype == np.uint8 else _bytes(colours), alpha)
            if is_shared:
                pixels.view(np.uint32)[..., 0] *= alpha > 0
            return pixels

        def part(rows: slice = whole, columns: slice = whole) -> Array:
            return with_alpha(image.to_levels(image.pixels[rows, columns]), image.shape, rows, columns)

        if not self._full_detail:
            return Picture(with_alpha(self.prepared.colour, self.prepared.colour.shape), self.shape)
        if max(self.shape) <= _MAX_FULL_RESOLUTION_SIZE:
            return Picture(part(), self.shape)
        half = image.to_levels(shrink(kernel_pixels(image.pixels), shape_within(self.shape, max(self.shape) / 2)))
        return Picture(with_alpha(half, half.shape), self.shape, close_up=part)

    def _derived(self, colours: Array, alpha: Array) -> Picture:
        if self._is_shared:
            alpha = alpha * (stretched(self.prepared.hiding.shown, alpha.shape) > 0)
        return Picture(rgba(colours, alpha), self.shape)

    @cached_property
    def detail(self) -> Picture:
        """Local contrast alone, around mid-grey."""
        flat = self._flat - np.nanmedian(self._flat[::4, ::4]) + 128
        return self._derived(_bytes(flat), np.isfinite(flat) * np.uint8(255))

    @cached_property
    def edges(self) -> Picture:
        """The outlines of the vessels: the steepest slopes, thinned to where the curvature changes sign."""
        plane = self.prepared.plane(self.prepared.diameter / _VESSEL_SPAN).values
        values, mask = split_missing(plane)
        sigma = max(1.3, self.prepared.diameter / self.prepared.finest / 450 * len(plane) / len(self.prepared.colour))
        shape = (2 * plane.shape[0], 2 * plane.shape[1])
        gy, gx = np.gradient(enlarge(blur_inside(values, mask, sigma), shape))
        inside = (enlarge(mask, shape) > 0.99).astype(np.float32)
        slope = np.hypot(gx, gy) * inside
        sy, sx = np.gradient(slope)
        along = (sx * gx + sy * gy) / (slope + 1e-6)
        ay, ax = np.gradient(along)
        bend = -(ax * gx + ay * gy) / (slope + 1e-6)
        on_ridge = np.clip(1.4 - np.abs(along) / np.maximum(bend, 1e-9), 0, 1) * (bend > 0)
        strength = slope / (blur_inside(slope, inside, 40) + slope.mean() + 1e-6)
        cut = np.percentile(strength[::4, ::4], 100 - _EDGE_SHARE) + 1e-6
        alpha = _bytes(255 * on_ridge * np.clip(2.5 * strength / cut - 1.7, 0, 1))
        return self._derived(np.broadcast_to(np.array(_EDGE_COLOUR, np.uint8), (*shape, 3)), alpha)

    @cached_property
    def _flat(self) -> Array:
        plane = self.prepared.plane(self.prepared.finest)
        return flatten(plane.values, 0.8, max(3.0, self.prepared.diameter / plane.pixel_size / 50))


def whole_frame(sample: Array) -> Array:
    """Opaque all over the image, surround and captions included."""
    opaque: Array = (sample | OPAQUE) * (sample != 0)
    return opaque


def field_only(sample: Array) -> Array:
    """Fading to black at the edge of the retina, and empty beyond."""
    faded: Array = mix(np.zeros_like(sample), sample, 1) & ~OPAQUE | sample & OPAQUE
    return faded


def hidden_tint(hiding: Hiding) -> Array:
    """RGBA over an image's frame that tints what is hidden, and lets it be read."""
    return rgba(np.broadcast_to(np.array(_HIDDEN_COLOUR, np.uint8), (*hiding.shown.shape, 3)), ~hiding.shown // 2)


def rgba(pixels: Array, alpha: Array | int) -> Array:
    """Grey or RGB bytes with an alpha channel."""
    colours, shape = np.ascontiguousarray(pixels, np.uint8), pixels.shape[:2]
    alphas, picture = np.ascontiguousarray(np.broadcast_to(alpha, shape), np.uint8), np.empty(shape, np.uint32)
    _pack(frozen(colours.ravel()), frozen(alphas.ravel()), picture.ravel())
    return unpack_rgba(picture)


def _bytes(values: Array) -> Array:
    rounded = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 128):  # in bands, which stay in the cache and need no large copies
        rounded[top : top + 128] = np.fmin(np.fmax(values[top : top + 128] + np.float32(0.5), 0), 255)
    return rounded


@kernel
def _pack(colours: Array, alphas: Array, words: Array) -> None:
    u32 = np.uint32
    if len(colours) == len(words):
        for i in range(len(words)):
            words[i] = u32(colours[i]) * u32(0x010101) | u32(alphas[i]) << 24
    else:
        for i in range(len(words)):
            red, green, blue = u32(colours[3 * i]), u32(colours[3 * i + 1]), u32(colours[3 * i + 2])
            words[i] = red | green << 8 | blue << 16 | u32(alphas[i]) << 24
