"""An image made ready for comparison: grey, masked to its field of view, and available at any coarser resolution."""

import copy
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.matrices import apply_matrix, resize_matrix, similarity_matrix
from retinalign.geometry.transform import IDENTITY
from retinalign.geometry.warp import warp_plane
from retinalign.images.field import FIELD_SIZE, find_field, smooth_outline, without_rim
from retinalign.images.filters import enlarge, resized, shape_within, shrink
from retinalign.images.hiding import Corrections, Hiding
from retinalign.images.image import Image, kernel_pixels
from retinalign.images.ink import Box, broad_strokes, find_ink, painted_over
from retinalign.images.morphology import dilated, eroded, opened
from retinalign.images.region import Region
from retinalign.images.seams import seam_rows
from retinalign.lazy import cached_property
from retinalign.work import side_by_side

Channel = Literal["auto", "luminance", "red", "green", "blue"]
CHANNEL_WEIGHTS = {"luminance": (0.299, 0.587, 0.114), "red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1)}

WORKING_SIZE = 1024
# In grey levels. Fainter ink is no stronger than a vessel, and cannot outweigh all of them.
_MISLEADING_INK, _MISLEADING_BROAD_INK = 20.0, 35.0
_GREY_SPREAD, _GREY_SHARE, _COLOURED_SPREAD = 2.0, 0.6, 24.0
_MAX_STROKE_WIDTH, _TINT_GAP = 11, 41
_MIN_BESIDE_CAPTIONS = 0.15
_TILE, _CLOSE_UPS_KEPT = 256, 2
_FALSE_COLOUR_SCATTER = 0.045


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
        columns, rows = np.rint(apply_matrix(self.from_image, points)).T
        inside: Array = (columns >= 0) & (columns < self.values.shape[1]) & (rows >= 0) & (rows < len(self.values))
        inside[inside] = np.isfinite(self.values[rows[inside].astype(int), columns[inside].astype(int)])
        return inside


class PreparedImage:
    """An image with the work done that does not depend on its partner, for use in several registrations.

    Parameters
    ----------
    image : Image
    channel : {"auto", "luminance", "red", "green", "blue"}
        The channel that is compared.
    regions : tuple of Region
        The parts to keep or to leave out. A run takes these and the channel from its own settings.
    """

    def __init__(self, image: Image, channel: Channel = "auto", regions: tuple[Region, ...] = ()) -> None:
        self.image, self.channel, self.regions = image, channel, regions
        stretch = math.sqrt(image.pixel_aspect)
        # To coordinates in which the pixels are square and keep their area, so that angles and lengths are true.
        self.to_square, self.from_square = np.diag([stretch, 1 / stretch, 1]), np.diag([1 / stretch, stretch, 1])
        shape = self._square_shape(image.shape, WORKING_SIZE)
        self.colour = image.to_levels(resized(kernel_pixels(image.pixels), shape).reshape(*shape, -1))
        if image.opaque is not None:
            self.colour[resized(image.opaque.view(np.uint8), shape) < 0.99] = np.nan
        self._to_image = resize_matrix(shape, image.shape)
        small = shrink(self.colour, shape_within(shape, FIELD_SIZE))
        outline = find_field(np.nan_to_num(small), np.isfinite(small[..., 0]))
        self.field, self.hiding = without_rim(outline), Hiding(image, lambda: smooth_outline(outline, shape))
        ink, broad = side_by_side(
            lambda: find_ink(self.colour, self.field, _MISLEADING_INK),
            lambda: (
                _colour_on_grey(self.colour, self.field) | broad_strokes(self.colour, self.field, _MISLEADING_BROAD_INK)
            ),
        )
        strokes = ink.strokes.repeat(2, axis=0).repeat(2, axis=1)[: shape[0], : shape[1]] | broad
        self._strokes = _widened(strokes) if strokes.any() else None
        self._retina, self.field = self.field, _without_captions(self.field, ink.captions, len(self.field) / shape[0])
        self._field_colours = small[::4, ::4][self.field[::4, ::4]]
        self._has_own_values = True
        self._left_out: Array | None = None
        self._measure()

    def _square_shape(self, shape: tuple[int, ...], longest: float) -> tuple[int, int]:
        """With square pixels as fine as the finer of the file's two spacings, if that fits in `longest`."""
        aspect = self.image.pixel_aspect
        return shape_within((round(shape[0] / min(aspect, 1)), round(shape[1] * max(aspect, 1))), longest)

    def _measure(self, vessels: Plane | None = None) -> None:
        """`vessels` is the plane that is matched, if the caller already has it."""
        self._close_ups: dict[tuple[int, ...], Plane] = {}
        self._greys: dict[bool, Plane] = {}
        vars(self).pop("seams", None)
        self._levels: dict[int, Plane] = {0: vessels or self._channel_plane(self._vessel_channel, field_only=True)}
        shape = self._retina.shape
        to_image = resize_matrix(shape, self.image.shape)
        self.extent = Plane(np.where(self._retina & self._allowed(shape, to_image), 0, np.nan), to_image)
        self.points = self.extent.points(600)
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
        if len(colours) < 64 or _is_grey(colours):
            return False
        ordered = colours[np.argsort(colours.sum(axis=1))]
        scatter = np.abs(np.diff(ordered, axis=0)).mean() / (colours.T.copy().std(axis=1).mean() + 1e-6)
        darkest, brightest = np.percentile(colours[:, 1], (3, 97))
        lost = np.mean((colours[:, 1] < 4) & (colours[:, 0] > 40))
        return bool(scatter > _FALSE_COLOUR_SCATTER and brightest - darkest < 190 and lost < 0.05)

    @cached_property
    def seams(self) -> tuple[Array, Array]:
        """The x of each upright seam, and the y of each level one."""
        values, (across, down, _) = self._levels[0].values, self._to_image
        return seam_rows(values.T) * across[0] + across[2], seam_rows(values) * down[1] + down[2]

    def grey(self, *, field_only: bool) -> Plane:
        """The chosen channel, or else the luminance, on the 0-255 scale, with the user's regions applied."""
        if field_only not in self._greys:
            self._greys[field_only] = self._channel_plane(self.channel, field_only)
        return self._greys[field_only]

    def _channel_plane(self, channel: Channel, field_only: bool) -> Plane:
        values = _one_channel(self.colour, channel)
        if field_only:
            values[enlarge(self.field.astype(np.float32), values.shape) < 0.5] = np.nan
        if field_only and self._strokes is not None:
            values = painted_over(values, self._strokes)
        if field_only and self._left_out is not None:
            values[self._left_out] = np.nan
        if self.regions:
            values[~self._allowed(values.shape, self._to_image)] = np.nan
        return Plane(values, self._to_image)

    def plane(self, pixel_size: float) -> Plane:
        """The field of view at the level of a pyramid, in steps of √2, that suits sampling at this pixel size."""
        return self._level(max(0, math.floor(2 * math.log2(pixel_size / self.finest) + 0.35)))

    @property
    def sharpest(self) -> float:
        """The size of the finest pixel that `close_up` can give."""
        return min(self.finest, 1.0) if self._has_own_values else self.finest

    def close_up(self, pixel_size: float, points: Array) -> Plane:
        """Like `plane`, but where the working size is too coarse, cut from the full resolution around these points."""
        level = math.floor(2 * math.log2(max(pixel_size, self.sharpest) / self.finest) + 0.6)
        if level >= 0 or not np.isfinite(points).all():
            return self.plane(pixel_size)
        # Whole tiles, so that the next pass of a registration finds the same cut.
        size = np.array(self.image.shape[::-1])
        low = np.clip(np.floor(points.min(axis=0) / _TILE - 0.25) * _TILE, 0, np.maximum(size - _TILE, 0))
        high = np.clip(np.ceil(points.max(axis=0) / _TILE + 0.25) * _TILE, np.minimum(low + _TILE, size), size)
        key = (level, *low.astype(int).tolist(), *high.astype(int).tolist())
        known = self._close_ups
        plane = known.get(key) or self._cut(*key)
        self._close_ups = dict([*known.items(), (key, plane)][-_CLOSE_UPS_KEPT:])
        return plane

    def _cut(self, level: int, left: int, top: int, right: int, bottom: int) -> Plane:
        pixels, channel = np.atleast_3d(self.image.pixels[top:bottom, left:right]), self._vessel_channel
        if channel == "green":  # a third of the work
            pixels = pixels[..., pixels.shape[2] // 2, None]
        extent = np.array(pixels.shape[:2]) * np.diag(self.to_square)[1::-1]
        shape = self._square_shape(pixels.shape, extent.max() / (self.finest * 2 ** (level / 2)))
        values = _one_channel(self.image.to_levels(resized(kernel_pixels(pixels), shape)), channel)
        to_image = similarity_matrix(target=(left, top)) @ resize_matrix(shape, pixels.shape)
        # What the working size leaves out or paints over is left out here.
        working = self._levels[0]
        known = working.values if self._strokes is None else np.where(self._strokes, np.float32(np.nan), working.values)
        values += 0 * warp_plane(known, IDENTITY, shape, working.from_image @ to_image)
        return Plane(values, to_image)

    def covers(self, points: Array) -> Array:
        """Which points lie in the field of view. A caption hides the retina, but what is under it is mapped too."""
        return self.extent.covers(points)

    def varied(
        self, *, colour: Array | None = None, channel: Channel | None = None, regions: tuple[Region, ...] | None = None
    ) -> "PreparedImage":
        """The same field of view with other values, such as noisy ones, another channel or other regions."""
        changed = copy.copy(self)
        changed.channel, changed.regions = channel or self.channel, self.regions if regions is None else regions
        if colour is None and (changed.channel, changed.regions) == (self.channel, self.regions):
            return self
        changed.colour = self.colour if colour is None else colour
        changed._has_own_values = self._has_own_values and colour is None
        changed._measure()
        return changed

    def without(self, pixels: Array) -> "PreparedImage":
        """With these working pixels left out of the matching."""
        changed = copy.copy(self)
        changed._left_out = pixels if self._left_out is None else pixels | self._left_out
        changed._measure(Plane(np.where(pixels, np.float32(np.nan), self._levels[0].values), self._to_image))
        return changed

    def corrected(self, corrections: Corrections) -> "PreparedImage":
        """With the user's changes to what shared pictures hide. They do not affect a registration."""
        changed = copy.copy(self)
        changed.hiding = self.hiding.corrected(corrections)
        return changed

    @property
    def _vessel_channel(self) -> Channel:
        return self.channel if self.channel != "auto" else "green" if self.has_natural_colour else "luminance"

    def _level(self, level: int) -> Plane:
        if level not in self._levels:
            source = max(0, level - 2)
            self._levels[level] = self._level(source).shrunk(math.sqrt(2) ** (level - source))
        return self._levels[level]

    def _allowed(self, shape: tuple[int, ...], to_image: Array) -> Array:
        height, width = shape
        xs = np.arange(width) * to_image[0, 0] + to_image[0, 2]
        ys = np.arange(height) * to_image[1, 1] + to_image[1, 2]
        allowed = np.full((height, width), all(region.exclude for region in self.regions))
        for region in sorted(self.regions, key=lambda region: region.exclude):
            rows, columns = (ys >= region.top) & (ys <= region.bottom), (xs >= region.left) & (xs <= region.right)
            allowed[np.ix_(rows, columns)] = not region.exclude
        return allowed


def _without_captions(field: Array, captions: tuple[Box, ...], shrinkage: float) -> Array:
    """For the matching. Boxes that would leave it next to nothing are around a drawing on a tiny image."""
    rest = field.copy()
    for box in captions:
        top, bottom, left, right = (round(edge * shrinkage) for edge in box)
        rest[top : bottom + 1, left : right + 1] = False
    return rest if np.count_nonzero(rest) > _MIN_BESIDE_CAPTIONS * np.count_nonzero(field) else field


def _is_grey(colours: Array) -> bool:
    """Of (N, C) colours, all but a minority such as drawn lines."""
    return bool(np.mean(np.ptp(np.ascontiguousarray(colours.T), axis=0) < _GREY_SPREAD) > _GREY_SHARE)


def _colour_on_grey(colour: Array, field: Array) -> Array | bool:
    """On a grey image, whatever has a colour was drawn. Vessels show under a tint, so only its edge counts."""
    places = np.array(np.divmod(np.flatnonzero(field)[::23], field.shape[1]))
    some = colour[tuple(places * len(colour) // len(field) % np.array(colour.shape[:2])[:, None])]
    if colour.shape[2] == 1 or not len(some) or not _is_grey(some):
        return False
    red, green, blue = np.moveaxis(colour, 2, 0)
    coloured = np.maximum(np.abs(red - green), np.abs(blue - green)) > _COLOURED_SPREAD
    if not coloured.any():
        return False
    # Dark vessels take no tint, so the gaps that they leave are closed.
    tinted = dilated(opened(coloured, _MAX_STROKE_WIDTH), _TINT_GAP)
    return np.asarray(coloured & ~eroded(tinted, _TINT_GAP + _MAX_STROKE_WIDTH - 1))


def _widened(strokes: Array) -> Array:
    """By a pixel all round, which takes in the colours that compression smears."""
    return np.asarray(dilated(strokes, (3, 1)) | dilated(strokes, (1, 3)))


def _one_channel(colour: Array, channel: Channel) -> Array:
    if colour.shape[2] == 1 or channel == "green":
        return colour[..., colour.shape[2] // 2].copy()
    weights = CHANNEL_WEIGHTS["luminance" if channel == "auto" else channel]
    return np.asarray(np.einsum("yxc,c->yx", colour, np.array(weights, np.float32)))
