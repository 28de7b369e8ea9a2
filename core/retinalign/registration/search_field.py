"""One image's orientation field, ready for the search to sample at any scale and angle."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.geometry.matrices import resize_matrix
from retinalign.images.features import orientation_field, without_trend
from retinalign.images.filters import blur, shrink
from retinalign.images.prepared import PreparedImage
from retinalign.lanes import LANES

# Blurs, in search pixels: before the gradient, against aliasing, of the trend that is taken off, and of the energy.
_GRADIENT_SIGMA, _ALIASING_SIGMA, _TREND_SIGMA, _ENERGY_SIGMA = 0.2, 0.37, 5.0, 2.0
_MIN_GRADIENT_SIGMA = 0.8


class _Level(NamedTuple):
    """The two parts of the field, its energy and its mask, as (4, H, W), with pixels half as large as the search's."""

    values: Array
    from_image: Array


class SearchField:
    """`pixel_size` is that of a search pixel, in the image's own."""

    def __init__(self, image: PreparedImage) -> None:
        self.image = image
        self._centre = (image.points.min(axis=0) + image.points.max(axis=0)) / 2
        self._square = image.to_square[:2, :2]
        self._spokes = (image.points - self._centre) @ self._square @ (1, 1j)
        self._radii: dict[tuple[float, ...], float] = {}
        self._levels: dict[int, _Level] = {}

    def prepare(self, pixel_sizes: Sequence[float]) -> None:
        for number in sorted({self._level_number(size) for size in pixel_sizes} - set(self._levels)):
            self._levels[number] = self._level(self.image.finest * 2 ** (number / 2))

    def _level_number(self, pixel_size: float) -> int:
        return round(2 * math.log2(pixel_size / self.image.finest))

    def _level(self, pixel_size: float) -> _Level:
        # The field is computed before shrinking, so that thin vessels survive.
        plane = self.image.plane(pixel_size / 4)
        sigma = max(_MIN_GRADIENT_SIGMA, _GRADIENT_SIGMA * pixel_size / plane.pixel_size)
        field, mask = orientation_field(plane.values, sigma)
        factor = max(1.0, pixel_size / 2 / plane.pixel_size)
        shape = (max(2, round(mask.shape[0] / factor)), max(2, round(mask.shape[1] / factor)))
        unit = pixel_size / plane.pixel_size / factor
        planes = np.empty((4, *shape), np.float32)
        planes[:2] = [blur(shrink(part, shape), _ALIASING_SIGMA * unit) for part in field]
        planes[3] = shrink(mask, shape)
        without_trend(planes[:2], planes[3], _TREND_SIGMA * unit)
        planes[2] = blur(planes[0] ** 2 + planes[1] ** 2, _ENERGY_SIGMA * unit)
        return _Level(planes, np.linalg.inv(plane.to_image @ resize_matrix(shape, mask.shape)))

    def extent(self, pixel_size: float, angles: Sequence[float]) -> int:
        """The side of a square, in search pixels, that holds the field at each of these angles."""
        if (key := tuple(angles)) not in self._radii:
            turned = np.exp(1j * np.radians(key))[:, None] * self._spokes
            self._radii[key] = float(np.abs(turned.view(float)).max())
        return max(math.ceil(2 * self._radii[key] / pixel_size) + 1, LANES)

    def grids(self, pixel_size: float, side: int, angles: Sequence[float], mirrored: bool = False) -> Array:
        """For each angle, the matrix from a square of search pixels to the image."""
        axes = pixel_size * np.exp(1j * np.radians(angles))[:, None] * (-1 if mirrored else 1, 1j)
        grids = np.zeros((len(axes), 3, 3))
        grids[:, :2, :2] = self.image.from_square[:2, :2] @ np.stack([axes.real, axes.imag], axis=1)
        grids[:, :2, 2], grids[:, 2, 2] = self._centre - grids[:, :2, :2].sum(axis=2) * (side - 1) / 2, 1
        return grids

    def sample(self, pixel_size: float, side: int, grids: Array) -> Array:
        """The field's two parts, its energy and its mask on each grid, as (grids, 4, side, side); 0 outside."""
        level = self._levels[self._level_number(pixel_size)]
        # The values are doubled directions, so they turn twice as fast as the grid.
        turns = (grids[:, :2, 0] @ self._square @ (1, -1j) / pixel_size) ** 2
        sampled = np.zeros((len(grids), 4, side, side), np.float32)
        _sample(level.values, level.from_image @ grids, turns, sampled)
        return sampled


@helper
def _between(flat: Array, at: np.uint64, stride: np.uint64, across: np.float32, down: np.float32) -> np.float32:
    below, step = at + stride, np.uint64(1)
    upper = flat[at] + across * (flat[at + step] - flat[at])
    lower = flat[below] + across * (flat[below + step] - flat[below])
    value: np.float32 = upper + down * (lower - upper)
    return value


@kernel
def _sample(values: Array, matrices: Array, turns: Array, sampled: Array) -> None:
    """Bilinear, like `warp_plane`, but for hundreds of tiny grids whose four planes share their places."""
    f32, u64, last_y, last_x = np.float32, np.uint64, values.shape[1] - 1, values.shape[2] - 1
    flat, stride, size = values.ravel(), u64(values.shape[2]), u64(values[0].size)
    for index in range(len(matrices)):
        (a, b, c), (d, e, f) = matrices[index, 0], matrices[index, 1]
        out, cos, sin = sampled[index], f32(turns[index].real), f32(turns[index].imag)
        handedness = f32(1 if a * e > b * d else -1)
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                u, v = a * x + b * y + c, d * x + e * y + f
                if 0 <= u < last_x and 0 <= v < last_y:
                    left, top = int(u), int(v)
                    at, across, down = u64(top) * stride + u64(left), f32(u - left), f32(v - top)
                    real = _between(flat, at, stride, across, down)
                    imaginary = _between(flat, at + size, stride, across, down)
                    out[0, y, x], out[1, y, x] = (
                        cos * real - sin * imaginary,
                        handedness * (sin * real + cos * imaginary),
                    )
                    out[2, y, x] = _between(flat, at + u64(2) * size, stride, across, down)
                    out[3, y, x] = _between(flat, at + u64(3) * size, stride, across, down)
