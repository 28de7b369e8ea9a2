"""An image made ready for comparison: grey, masked to its field of view, and available at any coarser resolution."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.transform import apply_matrix, resize_matrix
from retinalign.images.field import FIELD_SIZE, find_field
from retinalign.images.filters import enlarge, shape_within, shrink
from retinalign.images.image import Image, kernel_pixels
from retinalign.images.lettering import find_captions

Channel = Literal["auto", "luminance", "red", "green", "blue"]
CHANNEL_WEIGHTS = {"luminance": (0.299, 0.587, 0.114), "red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1)}

WORKING_SIZE = 1024
_FALSE_COLOUR_SCATTER = 0.045


@dataclass(frozen=True)
class Region:
    """A rectangle of an image, in its pixels, to which the comparison is confined or which it leaves out."""

    left: float
    top: float
    right: float
    bottom: float
    exclude: bool = False

    def mapped(self, mapping: Callable[[Array], Array]) -> "Region | None":
        """The rectangle around its corners in another image's frame."""
        corners = mapping(np.array([(x, y) for x in (self.left, self.right) for y in (self.top, self.bottom)]))
        (left, top), (right, bottom) = np.sort(corners, axis=0)[[0, -1]].tolist()
        return Region(left, top, right, bottom, self.exclude) if np.isfinite(corners).all() else None


@dataclass(frozen=True, eq=False)
class Plane:
    """Float32 grey values, NaN where there are none, and the matrix from their grid to the image's pixels."""

    values: Array
    to_image: Array

    @cached_property
    def from_image(self) -> Array:
        return np.linalg.inv(self.to_image)

    @property
    def pixel_size(self) -> float:
        return math.sqrt(self.to_image[0, 0] * self.to_image[1, 1])

    def shrunk(self, factor: float) -> "Plane":
        """Area-averaged over the same frame, with pixels `factor` times as large; never finer."""
        shape = shape_within(self.values.shape, max(self.values.shape) / factor)
        if shape == self.values.shape:
            return self
        return Plane(shrink(self.values, shape), self.to_image @ resize_matrix(shape, self.values.shape))

    def strided(self, stride: int) -> "Plane":
        return Plane(
            np.ascontiguousarray(self.values[::stride, ::stride]), self.to_image @ np.diag([stride, stride, 1])
        )

    def cropped(self, low: Array, high: Array) -> "Plane":
        """The part between two corners given in the image's pixels."""
        size = np.array(self.values.shape[::-1])
        left, top = np.clip(np.floor(apply_matrix(self.from_image, low)), 0, size - 2).astype(int)
        right, bottom = np.maximum(np.ceil(apply_matrix(self.from_image, high)) + 1, (left + 2, top + 2)).astype(int)
        shift = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
        return Plane(np.ascontiguousarray(self.values[top:bottom, left:right]), self.to_image @ shift)

    def points(self, count: int) -> Array:
        """About `count` evenly spaced image points where the plane has values."""
        stride = max(1, int(math.sqrt(np.count_nonzero(np.isfinite(self.values)) / count)))
        found = np.argwhere(np.isfinite(self.values[stride // 2 :: stride, stride // 2 :: stride]))
        return apply_matrix(self.to_image, found[:, ::-1] * stride + stride // 2)

    def covers(self, points: Array) -> Array:
        """Which image points fall on a value."""
        at = np.rint(apply_matrix(self.from_image, points))
        inside: Array = np.all((at >= 0) & (at < self.values.shape[::-1]), axis=1)
        columns, rows = at[inside].astype(int).T
        inside[inside] = np.isfinite(self.values[rows, columns])
        return inside


class PreparedImage:
    """Everything about one image that does not depend on its partner."""

    def __init__(self, image: Image, channel: Channel = "auto", regions: tuple[Region, ...] = ()) -> None:
        self.image, self.channel, self.regions = image, channel, regions
        shape = shape_within(image.shape, WORKING_SIZE)
        low, high = image.grey_range
        self.colour = shrink(kernel_pixels(image.pixels), shape).reshape(*shape, -1)
        if (low, high) != (0, 255):
            self.colour = (self.colour - np.float32(low)) * np.float32(255 / (high - low))
        if image.opaque is not None:
            self.colour[shrink(image.opaque.view(np.uint8), shape) < 0.99] = np.nan
        self._to_image = resize_matrix(shape, image.shape)
        small = shrink(self.colour, shape_within(shape, FIELD_SIZE))
        self.field = find_field(np.nan_to_num(small), np.isfinite(small[..., 0]))
        shrinkage = len(self.field) / shape[0]
        for box in find_captions(np.nan_to_num(self.colour[..., self.colour.shape[2] // 2])):
            top, bottom, left, right = (round(edge * shrinkage) for edge in box)
            self.field[top : bottom + 1, left : right + 1] = False
        self._field_colours = small[::4, ::4][self.field[::4, ::4]]
        self._measure()

    def _measure(self) -> None:
        self._greys: dict[bool, Plane] = {}
        self._levels: dict[int, Plane] = {0: self._vessel_plane()}
        self.points = self.plane(self.finest * max(self.colour.shape) / 256).points(600)
        if len(self.points) < 100:
            cause = "the chosen regions leave" if self.regions else "it shows"
            raise InputError(f"{self.image.name} cannot be aligned: {cause} too little retina.")
        self.diameter = self.finest * math.sqrt(np.count_nonzero(np.isfinite(self._levels[0].values)))

    @property
    def finest(self) -> float:
        """The size of a working pixel, in the image's pixels."""
        return self._levels[0].pixel_size

    @cached_property
    def has_natural_colour(self) -> bool:
        """False for grey, and for false colour, whose green channel loses the darkest range.

        False colours lie along one curve. Where compression has scattered them, they still show in a green that
        runs over most of its range or sits at zero.
        """
        colours = self._field_colours
        if colours.shape[1] == 1 or len(colours) < 64 or np.abs(np.diff(colours, axis=1)).mean() < 1:
            return False
        ordered = colours[np.argsort(colours.sum(axis=1))]
        scatter = np.abs(np.diff(ordered, axis=0)).mean() / (colours.std(axis=0).mean() + 1e-6)
        darkest, brightest = np.percentile(colours[:, 1], (3, 97))
        lost = np.mean((colours[:, 1] < 4) & (colours[:, 0] > 40))
        return bool(scatter > _FALSE_COLOUR_SCATTER and brightest - darkest < 190 and lost < 0.05)

    def grey(self, *, field_only: bool) -> Plane:
        """The chosen channel, or else the luminance, on the 0-255 scale, with the user's regions applied."""
        if field_only not in self._greys:
            self._greys[field_only] = self._channel_plane(self.channel, field_only)
        return self._greys[field_only]

    def _channel_plane(self, channel: Channel, field_only: bool) -> Plane:
        if self.colour.shape[2] == 1 or channel == "green":
            values = self.colour[..., self.colour.shape[2] // 2].copy()
        else:
            weights = CHANNEL_WEIGHTS["luminance" if channel == "auto" else channel]
            values = np.einsum("yxc,c->yx", self.colour, np.array(weights, np.float32))
        if field_only:
            values[enlarge(self.field.astype(np.float32), values.shape) < 0.5] = np.nan
        if self.regions:
            values[~self._allowed()] = np.nan
        return Plane(values, self._to_image)

    def plane(self, pixel_size: float) -> Plane:
        """The field of view at the level of a pyramid, in steps of √2, that suits sampling at this pixel size."""
        return self._level(max(0, math.floor(2 * math.log2(pixel_size / self.finest) + 0.35)))

    def varied(
        self, *, colour: Array | None = None, channel: Channel | None = None, regions: tuple[Region, ...] | None = None
    ) -> "PreparedImage":
        """The same field of view with other values, such as noisy ones, another channel or other regions."""
        changed = copy.copy(self)
        changed.channel, changed.regions = channel or self.channel, self.regions if regions is None else regions
        if colour is None and (changed.channel, changed.regions) == (self.channel, self.regions):
            return self
        changed.colour = self.colour if colour is None else colour
        changed._measure()
        return changed

    def _vessel_plane(self) -> Plane:
        best: Channel = "green" if self.has_natural_colour else "luminance"
        return self._channel_plane(best if self.channel == "auto" else self.channel, field_only=True)

    def _level(self, level: int) -> Plane:
        if level not in self._levels:
            source = max(0, level - 2)
            self._levels[level] = self._level(source).shrunk(math.sqrt(2) ** (level - source))
        return self._levels[level]

    def _allowed(self) -> Array:
        height, width = self.colour.shape[:2]
        xs = np.arange(width) * self._to_image[0, 0] + self._to_image[0, 2]
        ys = np.arange(height) * self._to_image[1, 1] + self._to_image[1, 2]
        allowed = np.full((height, width), all(region.exclude for region in self.regions))
        for region in sorted(self.regions, key=lambda region: region.exclude):
            rows, columns = (ys >= region.top) & (ys <= region.bottom), (xs >= region.left) & (xs <= region.right)
            allowed[np.ix_(rows, columns)] = not region.exclude
        return allowed
