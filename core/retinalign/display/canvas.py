"""The pictures of one image that the overlay modes draw from."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.display.picture import Picture, unpacked
from retinalign.images.features import flatten
from retinalign.images.filters import blur_inside, enlarge, shape_within, shrink, split_missing
from retinalign.images.image import kernel_pixels
from retinalign.images.prepared import CHANNEL_WEIGHTS, PreparedImage

DISPLAY_CHANNELS = ("colour", *CHANNEL_WEIGHTS)
OPAQUE = np.uint32(0xFF000000)
_LONGEST_KEPT_WHOLE = 2048
_VESSEL_SPAN = 520
_EDGE_COLOUR = (80, 255, 235)
_EDGE_SHARE = 9


@dataclass(frozen=True)
class Look:
    """How an image is shown; it never affects a registration. Brightness and contrast run from -1 to 1."""

    channel: str = "colour"
    brightness: float = 0.0
    contrast: float = 0.0

    def applied(self, frame: Array) -> Array:
        if self == Look():
            return frame
        ramp = (np.arange(256) / 255) ** (3**-self.brightness)
        table = np.clip(((ramp - 0.5) * 4**self.contrast + 0.5) * 255, 0, 255).round().astype(np.uint32)
        alpha, colours = frame & OPAQUE, unpacked(frame)
        if self.channel == "colour":
            shown: Array = table[colours[..., 0]] | (table << 8)[colours[..., 1]] | (table << 16)[colours[..., 2]]
        else:
            weights = np.rint(np.array(CHANNEL_WEIGHTS[self.channel]) * 256).astype(np.uint16)
            grey = sum(colours[..., index] * weight for index, weight in enumerate(weights) if weight) >> 8
            shown = (table * np.uint32(0x010101))[grey]
        shown |= alpha
        return shown


@final
class Canvas:
    """With `full_detail` off, pictures stop at the working size, which is enough for thumbnails and reports."""

    def __init__(self, prepared: PreparedImage, *, full_detail: bool = True) -> None:
        self.prepared, self.shape, self._full_detail = prepared, prepared.image.shape, full_detail

    @cached_property
    def picture(self) -> Picture:
        """The whole image. Its alpha marks the field of view: pass a sample to `whole_frame` or `field_only`."""
        image, whole = self.prepared.image, slice(None)
        field = _bytes(1 + 254 * enlarge(self.prepared.field.astype(np.float32), self.prepared.colour.shape))

        def with_alpha(pixels: Array, rows: slice = whole, columns: slice = whole) -> Array:
            alpha = field
            for axis, (side, part) in enumerate(zip(pixels.shape, (rows, columns), strict=False)):
                alpha = alpha.take(np.arange(side)[part] * field.shape[axis] // side, axis)
            return rgba(_on_screen(pixels[rows, columns], image.grey_range), alpha)

        if not self._full_detail:
            return Picture(rgba(_bytes(self.prepared.colour), field), self.shape)
        if max(self.shape) <= _LONGEST_KEPT_WHOLE:
            return Picture(with_alpha(image.pixels), self.shape)
        half = shrink(kernel_pixels(image.pixels), shape_within(self.shape, max(self.shape) / 2))
        return Picture(with_alpha(half), self.shape, close_up=partial(with_alpha, image.pixels))

    @cached_property
    def detail(self) -> Picture:
        """Local contrast alone, around mid-grey."""
        flat = self._flat - np.nanmedian(self._flat[::4, ::4]) + 128
        return Picture(rgba(_bytes(flat), np.isfinite(flat) * np.uint8(255)), self.shape)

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
        return Picture(rgba(np.broadcast_to(np.array(_EDGE_COLOUR, np.uint8), (*shape, 3)), alpha), self.shape)

    @cached_property
    def _flat(self) -> Array:
        plane = self.prepared.plane(self.prepared.finest)
        return flatten(plane.values, 0.8, max(3.0, self.prepared.diameter / plane.pixel_size / 50))


def whole_frame(sample: Array) -> Array:
    """Opaque all over the image, surround and captions included."""
    opaque: Array = (sample | OPAQUE) * (sample != 0)
    return opaque


def field_only(sample: Array) -> Array:
    """Opaque on the retina, and empty elsewhere."""
    opaque: Array = (sample | OPAQUE) * (sample >= 1 << 31)
    return opaque


def _on_screen(pixels: Array, grey_range: tuple[float, float]) -> Array:
    low, high = grey_range
    if pixels.dtype == np.uint8:
        return pixels
    return _bytes(pixels if grey_range == (0, 255) else (pixels - np.float32(low)) * np.float32(255 / (high - low)))


def rgba(pixels: Array, alpha: Array | int) -> Array:
    """Grey or RGB bytes with an alpha channel."""
    colours = np.atleast_3d(pixels)
    picture = np.empty((*colours.shape[:2], 4), np.uint8)
    for channel in range(3):
        picture[..., channel] = colours[..., channel % colours.shape[2]]
    picture[..., 3] = alpha
    return picture


def _bytes(values: Array) -> Array:
    rounded = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 128):  # in bands, which stay in the cache and need no large copies
        rounded[top : top + 128] = np.fmin(np.fmax(values[top : top + 128] + np.float32(0.5), 0), 255)
    return rounded
