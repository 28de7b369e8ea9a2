"""A smooth mapping of every pixel of a large grid, from its exact values at every few."""

from collections.abc import Callable

import numpy as np

from retinalign.arrays import Array

PointMap = Callable[[Array], Array]


def lattice(mapping: PointMap, shape: tuple[int, int], step: int, top: int = 0) -> Array:
    """The mapped places, as (rows, columns, 2), of every `step`-th pixel from row `top` on, to beyond the last."""
    xs, ys = (np.arange((side - 1) // step + 2) * step for side in shape[::-1])
    return mapping((xs + 1j * (ys[:, None] + top)).view(float).reshape(len(ys), len(xs), 2))


def every_pixel(mapping: PointMap, shape: tuple[int, int], top: int = 0, step: int = 4) -> Array:
    """The mapped x and y of each pixel, as (2, H, W)."""
    places = np.moveaxis(lattice(mapping, shape, step, top), 2, 0)
    shares = np.arange(step, dtype=places.dtype) / step
    wide = places[..., :-1, None] + np.diff(places, axis=2)[..., None] * shares
    wide = wide.reshape(len(places), places.shape[1], -1)[..., : shape[1]]
    full: Array = wide[:, :-1, None] + np.diff(wide, axis=1)[:, :, None] * shares[:, None]
    return full.reshape(len(places), -1, shape[1])[:, : shape[0]]
