"""Carrying a whole image into another frame, at its own depth."""

from typing import Literal

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.lattice import PointMap, every_pixel
from retinalign.work import spread

_STRIP_PIXELS = 200_000


def resample(
    pixels: Array, to_source: PointMap, shape: tuple[int, int], *, nearest: bool = False, opaque: Array | None = None
) -> tuple[Array, Array]:
    """The pixels on a new grid, and where they are valid. Elsewhere integers are 0 and floats NaN.

    `opaque` marks the valid pixels of the source, at its own resolution or any other.
    """
    from scipy import ndimage

    source = pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels
    channels = np.moveaxis(np.atleast_3d(source), 2, 0)
    moved = np.full((*shape, len(channels)), np.nan if source.dtype.kind == "f" else 0, source.dtype)
    valid = np.zeros(shape, bool)
    rows = max(4, _STRIP_PIXELS // shape[1])
    order: Literal[0, 1] = 0 if nearest or source.dtype == bool else 1

    def fill(top: int) -> None:
        strip = slice(top, min(top + rows, shape[0]))
        xs, ys = every_pixel(to_source, (strip.stop - top, shape[1]), top)
        inside = (xs >= -0.5) & (xs < pixels.shape[1] - 0.5) & (ys >= -0.5) & (ys < pixels.shape[0] - 0.5)
        places = np.array([ys[inside], xs[inside]])
        if opaque is not None:
            sides = np.array(opaque.shape)[:, None]
            cells = ((places + 0.5) * (sides / np.array(pixels.shape[:2])[:, None])).astype(int)
            seen = opaque[tuple(np.minimum(cells, sides - 1))]
            inside[inside], places = seen, places[:, seen]
        for index, channel in enumerate(channels):
            moved[strip, :, index][inside] = ndimage.map_coordinates(channel, places, order=order, mode="nearest")
        valid[strip] = inside & ~np.isnan(moved[strip, :, 0])

    spread(fill, range(0, shape[0], rows))
    return moved.reshape(*shape, *pixels.shape[2:]), valid
