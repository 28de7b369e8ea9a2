"""The pictures of one image that the overlay modes draw from."""

from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.display.picture import Picture, unpacked
from retinalign.images.features import flatten
from retinalign.images.filters import blur_inside, enlarge, shape_within, shrink, split_missing
from retinalign.images.image import Image, kernel_pixels
from retinalign.images.prepared import CHANNEL_WEIGHTS, PreparedImage

DISPLAY_CHANNELS = ("colour", *CHANNEL_WEIGHTS)
_LONGEST_SIDE = 6000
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
        alpha, colours = frame & np.uint32(0xFF000000), unpacked(frame)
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
    def frame(self) -> Picture:
        """The whole image, surround and captions included."""
        return Picture(rgba(self._pixels(), 255), self.shape)

    @cached_property
    def field(self) -> Picture:
        """The retina alone."""
        pixels = self._pixels()
        inside = enlarge(self.prepared.field.astype(np.float32), pixels.shape) >= 0.5
        picture = rgba(pixels, 255)
        picture.view(np.uint32)[..., 0] *= inside
        return Picture(picture, self.shape)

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

    def _pixels(self) -> Array:
        return eight_bit(self.prepared.image, _LONGEST_SIDE) if self._full_detail else _bytes(self.prepared.colour)


def eight_bit(image: Image, longest: int) -> Array:
    """An image's pixels for the screen, no larger than `longest`."""
    shape, (low, high) = shape_within(image.shape, longest), image.grey_range
    pixels = image.pixels if shape == image.shape else shrink(kernel_pixels(image.pixels), shape)
    return pixels if pixels.dtype == np.uint8 else _bytes((pixels - np.float32(low)) * np.float32(255 / (high - low)))


def rgba(pixels: Array, alpha: Array | int) -> Array:
    """Grey or RGB bytes with an alpha channel."""
    colours = np.atleast_3d(pixels)
    picture = np.empty((*colours.shape[:2], 4), np.uint8)
    for channel in range(3):
        picture[..., channel] = colours[..., channel % colours.shape[2]]
    picture[..., 3] = alpha
    return picture


def _bytes(values: Array) -> Array:
    return np.asarray(np.fmin(np.fmax(values + np.float32(0.5), 0), 255), np.uint8)
