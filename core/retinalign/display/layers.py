"""Coloured layers over the SLO's frame."""

import functools
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.figures import HeatMap
from retinalign.display.picture import Picture
from retinalign.images.image import usual_range

COLOUR_MAPS = ("viridis", "magma", "cividis", "coolwarm")


@dataclass(frozen=True, eq=False)
class Layer:
    """A map ready to draw. `colours` and `limits` make its colour bar; a segmentation or a coloured map has none."""

    picture: Picture
    colours: Array | None
    limits: tuple[float, float]
    unit: str


@functools.cache
def colour_table(name: str) -> Array:
    """256 RGB colours."""
    import matplotlib

    return np.asarray(matplotlib.colormaps[name](np.linspace(0, 1, 256), bytes=True))[:, :3]


def coloured(values: Array, table: Array, limits: tuple[float, float]) -> Array:
    """RGBA by a colour table; NaN is transparent."""
    shares = (np.nan_to_num(values) - limits[0]) / ((limits[1] - limits[0]) or 1)
    return rgba(table[np.clip(shares * 255, 0, 255).astype(np.uint8)], np.isfinite(values) * np.uint8(255))


def heat_pixels(panel: HeatMap) -> Array:
    return coloured(panel.values, colour_table(panel.colour_map), panel.levels)


def make_layer(
    values: Array,
    floating_shape: tuple[int, int],
    *,
    shown: Array | None = None,
    labels: bool = False,
    colour_map: str = "viridis",
    unit: str = "",
) -> Layer:
    """A topography map, or with `labels` a segmentation whose 0 is background, over the SLO's whole frame.

    It is transparent where `shown` is false.
    """
    limits, shown = usual_range(values), np.ones(values.shape[:2], bool) if shown is None else shown
    if values.ndim == 3:
        colours = (np.clip(np.nan_to_num(values) / limits[1], 0, 1) * 255).round().astype(np.uint8)
        picture = rgba(colours, (shown & values.any(axis=2) if labels else shown) * np.uint8(255))
        return Layer(Picture(picture, floating_shape, smooth=not labels), None, limits, unit)
    if labels:
        index = np.unique(np.nan_to_num(values), return_inverse=True)[1]
        picture = rgba(
            colour_table("hsv")[(index * 97 + 20) % 256], (shown & (np.nan_to_num(values) != 0)) * np.uint8(255)
        )
        return Layer(Picture(picture, floating_shape, smooth=False), None, limits, unit)
    table = colour_table(colour_map)
    values = np.where(shown, values.astype(float), np.nan)
    return Layer(Picture(coloured(values, table, limits), floating_shape), table, limits, unit)
