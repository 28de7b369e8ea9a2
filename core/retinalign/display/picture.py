"""An 8-bit RGBA picture that can be drawn quickly at any zoom and through any transform."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.geometry.lattice import PointMap, lattice
from retinalign.geometry.matrices import apply_matrix, resize_matrix

_STEP = 16
_SHARP_FROM_ZOOM = 6
# A level may be enlarged by this much before a finer one is used.
_MAX_ENLARGEMENT = 1.3
# A gain applies to a value plus this, which keeps it from following the noise of a black channel.
DARK_LEVEL = 6.0
_MAX_LOG_GAIN = 1.3
_GAINS = np.exp((np.arange(256) - 128) * (_MAX_LOG_GAIN / 127)).astype(np.float32)


@dataclass(frozen=True)
class Viewport:
    """A grid of output pixels over a part of an image.

    With a `band`, only those rows are drawn.

    Attributes
    ----------
    x, y : float
        The image point at the grid's centre.
    step : float
        The width of an output pixel, in image pixels.
    width, height : int
        In output pixels.

    Methods
    -------
    to_image, from_image
    """

    x: float
    y: float
    step: float
    width: int
    height: int
    band: range | None = None

    @property
    def rows(self) -> range:
        return self.band or range(self.height)

    @classmethod
    def whole(cls, shape: tuple[int, int], longest: int | None = None) -> "Viewport":
        step = max(shape) / longest if longest else 1.0
        height, width = (max(1, round(side / step)) for side in shape)
        return cls((shape[1] - 1) / 2, (shape[0] - 1) / 2, step, width, height)

    @classmethod
    def around(cls, bounds: tuple[float, float, float, float], longest: int | None = None) -> "Viewport":
        """Of a left, top, right and bottom, widened to whole pixels."""
        (left, top), (right, bottom) = map(math.floor, bounds[:2]), map(math.ceil, bounds[2:])
        view = cls.whole((bottom - top, right - left), longest)
        return cls(view.x + left, view.y + top, view.step, view.width, view.height)

    def cropped(self, columns: range) -> "Viewport":
        shift = (columns.start + columns.stop - self.width) / 2 * self.step
        return dataclasses.replace(self, x=self.x + shift, width=len(columns))

    def halved(self) -> "Viewport":
        """One pixel for every two of its columns and of the rows that are drawn."""
        width, height = (-(-side // 2) for side in (self.width, len(self.rows)))
        x, y = self.to_image(np.array([width - 0.5, self.rows.start + height - 0.5])).tolist()
        return Viewport(x, y, 2 * self.step, width, height)

    def to_image(self, pixels: Array) -> Array:
        """Carry points from the grid to the image.

        Parameters
        ----------
        pixels : (..., 2) array
            (x, y) in output pixels.

        Returns
        -------
        (..., 2) array
            (x, y) in image pixels.
        """
        places: Array = (pixels - np.array([self.width - 1, self.height - 1]) / 2) * self.step + (self.x, self.y)
        return places

    def from_image(self, points: Array) -> Array:
        """Carry points from the image to the grid.

        Parameters
        ----------
        points : (..., 2) array
            (x, y) in image pixels.

        Returns
        -------
        (..., 2) array
            (x, y) in output pixels.
        """
        pixels: Array = (points - (self.x, self.y)) / self.step + np.array([self.width - 1, self.height - 1]) / 2
        return pixels


class Picture:
    """(H, W, 4) pixels that cover the frame of an image of `image_shape`, with halved copies for zooming out.

    A large image is kept at a lower resolution, and `close_up` gives any rows and columns of it at the full one.
    """

    def __init__(
        self,
        rgba: Array,
        image_shape: tuple[int, int],
        *,
        smooth: bool = True,
        close_up: Callable[[slice, slice], Array] | None = None,
    ) -> None:
        self._image_shape, self._close_up = image_shape, close_up
        self._levels = [_as_words(rgba)]
        self._from_image = resize_matrix(image_shape, rgba.shape)
        self._smooth = smooth

    def sample(self, viewport: Viewport, to_image: PointMap | None = None) -> Array:
        """The view as packed RGBA, (H, W) uint32. `to_image` leads from the viewport's image to this one."""

        def mapping(pixels: Array) -> Array:
            points = viewport.to_image(pixels)
            return points if to_image is None else to_image(points)

        shape = len(viewport.rows), viewport.width
        places = lattice(mapping, shape, _STEP, viewport.rows.start)
        strides = np.linalg.norm(np.diff(places[::4], axis=1), axis=2)
        step = float(np.median(strides[np.isfinite(strides)])) / _STEP if np.isfinite(strides).any() else 1.0
        stored_step = step * self._from_image[0, 0]
        if self._close_up is not None and stored_step * _MAX_ENLARGEMENT < 1:
            known = places[np.isfinite(places).all(axis=2)].reshape(-1, 2)
            size = np.array(self._image_shape[::-1])
            left, top = np.clip(known.min(axis=0, initial=size.max()) - 2, 0, size - 2).astype(int)
            right, bottom = np.clip(known.max(axis=0, initial=0) + 3, (left + 2, top + 2), size).astype(int)
            level, places = _as_words(self._close_up(slice(top, bottom), slice(left, right))), places - (left, top)
        else:
            level, step = (
                self._level(int(math.log2(max(stored_step * _MAX_ENLARGEMENT, 1))) if self._smooth else 0),
                stored_step,
            )
            places = apply_matrix(resize_matrix(self._image_shape, level.shape), places)
        frame = np.empty(shape, np.uint32)
        nearest = not self._smooth or step * _SHARP_FROM_ZOOM < 1
        _sample(level, np.nan_to_num(places.astype(np.float32), nan=-1e6), nearest, frame)
        return frame

    def _level(self, wanted: int) -> Array:
        import PIL.Image

        levels = self._levels
        while len(levels) <= wanted and min(levels[-1].shape) >= 16:
            # RGBX keeps Pillow from weighting the colours by their alpha.
            larger = PIL.Image.frombuffer("RGBX", levels[-1].shape[::-1], levels[-1], "raw", "RGBX", 0, 1)
            halved = larger.resize((larger.width // 2, larger.height // 2), PIL.Image.Resampling.BOX)
            levels = [*levels, np.array(halved).view(np.uint32)[..., 0]]
        self._levels = max(self._levels, levels, key=len)
        return levels[min(wanted, len(levels) - 1)]


def _as_words(rgba: Array) -> Array:
    return np.ascontiguousarray(rgba).view(np.uint32)[..., 0]


def unpack_rgba(frame: Array) -> Array:
    """A packed frame's bytes, as (H, W, 4)."""
    return frame.view(np.uint8).reshape(*frame.shape, 4)


def pack_rgba(red: int, green: int, blue: int, alpha: int = 255) -> np.uint32:
    return np.uint32(red | green << 8 | blue << 16 | alpha << 24)


def mix(under: Array, over: Array, weight: float, *, multiply: bool = False) -> Array:
    """`over` laid on `under` by its alpha times `weight`; where only `over` has a picture, it shows whole.

    With `multiply`, its grey scales the colour below instead, with mid-grey as no change.
    """
    mixed = np.empty_like(under)
    _mix(under.ravel(), over.ravel(), round(256 * weight), multiply, mixed.ravel())
    return mixed


def gain_bytes(log_gains: Array) -> Array:
    return np.asarray(np.clip(log_gains * (127 / _MAX_LOG_GAIN) + 128.5, 0, 255), np.uint8)


def blend(toned: Iterable[tuple[int, Array, Array]], shape: tuple[int, int]) -> Array:
    """The weighted mean of frames.

    Each comes after its first column, and before a frame of half its size, of `gain_bytes` with the weight as alpha.
    """
    sums, mixed = np.zeros((*shape, 5), np.float32), np.empty(shape, np.uint32)
    for left, frame, tone in toned:
        _add_weighted(frame, tone, left, _GAINS, sums)
    _weighted_mean(sums.reshape(-1, 5), mixed.ravel())
    return mixed


@kernel
def _add_weighted(frames: Array, tones: Array, left: int, gains: Array, all_sums: Array) -> None:
    for y in range(len(frames)):
        frame, tone, sums = frames[y], tones[y // 2], all_sums[y, left:]
        for i in range(len(frame)):
            alpha = np.float32(frame[i] >> 24)
            if alpha > 0:
                own = tone[np.uint64(i >> 1)]
                weight = alpha * np.float32((own >> 24) + 0.1)
                for channel in range(3):
                    value = np.float32(frame[i] >> 8 * channel & 255) + np.float32(DARK_LEVEL)
                    sums[i, channel] += weight * value * gains[own >> 8 * channel & 255]
                sums[i, 3] += weight
                sums[i, 4] = max(sums[i, 4], alpha)


@kernel
def _weighted_mean(sums: Array, mixed: Array) -> None:
    for i in range(len(mixed)):
        colour = int(sums[i, 4]) << 24
        if colour:
            share, opacity = np.float32(1) / sums[i, 3], sums[i, 4] * np.float32(1 / 255)
            for channel in range(3):
                value = (sums[i, channel] * share - np.float32(DARK_LEVEL)) * opacity
                colour |= int(min(max(value + np.float32(0.5), 0), 255)) << 8 * channel
        mixed[i] = colour


@helper
def _spread_channels(colour: int) -> int:
    """Four channels with a spare byte above each, so that one multiplication weights them all."""
    wide = np.int64(colour)
    return (wide | wide << 24) & 0x00FF00FF00FF00FF  # type: ignore[return-value]


@helper
def _between(first: int, second: int, share: int) -> int:
    return (first * (256 - share) + second * share + 0x0080008000800080) >> 8 & 0x00FF00FF00FF00FF


@helper
def _pack_channels(wide: int) -> int:
    return (wide | wide >> 24) & 0xFFFFFFFF


@kernel
def _sample(source: Array, places: Array, nearest: bool, frame: Array) -> None:
    height, width = source.shape
    right, bottom, u64 = (width - 1) << 16, (height - 1) << 16, np.uint64
    for y in range(frame.shape[0]):
        above, below, down = places[y // _STEP], places[y // _STEP + 1], y % _STEP / _STEP
        for cell in range((frame.shape[1] + _STEP - 1) // _STEP):
            # Fixed point, with 16 bits after the point.
            u = int(65536 * (above[cell, 0] + down * (below[cell, 0] - above[cell, 0])))
            v = int(65536 * (above[cell, 1] + down * (below[cell, 1] - above[cell, 1])))
            du = (int(65536 * (above[cell + 1, 0] + down * (below[cell + 1, 0] - above[cell + 1, 0]))) - u) // _STEP
            dv = (int(65536 * (above[cell + 1, 1] + down * (below[cell + 1, 1] - above[cell + 1, 1]))) - v) // _STEP
            out = frame[y, cell * _STEP : (cell + 1) * _STEP]
            for x in range(len(out)):
                if u < -32768 or v < -32768 or u >= right + 32768 or v >= bottom + 32768:
                    out[x] = 0
                elif nearest or u < 0 or v < 0 or u >= right or v >= bottom:
                    out[x] = source[u64(v + 32768 >> 16), u64(u + 32768 >> 16)]
                else:
                    row, column, across, one = u64(v >> 16), u64(u >> 16), u >> 8 & 255, u64(1)
                    upper = _between(
                        _spread_channels(source[row, column]), _spread_channels(source[row, column + one]), across
                    )
                    lower = _between(
                        _spread_channels(source[row + one, column]),
                        _spread_channels(source[row + one, column + one]),
                        across,
                    )
                    out[x] = _pack_channels(_between(upper, lower, v >> 8 & 255))
                u, v = u + du, v + dv


@kernel
def _mix(under: Array, over: Array, weight: int, multiply: bool, mixed: Array) -> None:
    for i in range(len(under)):
        low, high = np.int64(under[i]), np.int64(over[i])
        alpha = high >> 24
        if alpha == 0:
            mixed[i] = low
        elif alpha == 255 and weight == 256 and not multiply:
            mixed[i] = high
        elif multiply:
            gain, colour = 256 + (((high & 255) - 128) * weight * alpha >> 15), low & 0xFF000000
            for shift in (0, 8, 16):
                colour |= min(int((low >> shift & 255) * gain >> 8), 255) << shift
            mixed[i] = colour
        else:
            share = (alpha + 1) * (256 - (256 - weight) * (low >> 24) // 255) >> 8
            mixed[i] = _pack_channels(_between(_spread_channels(low), _spread_channels(high), share)) | 0xFF000000  # type: ignore[arg-type]
