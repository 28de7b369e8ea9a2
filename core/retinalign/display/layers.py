"""Coloured layers over the SLO's frame."""

import functools
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.figures import HeatMap
from retinalign.display.picture import Picture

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
    values: Array, floating_shape: tuple[int, int], *, labels: bool = False, colour_map: str = "viridis", unit: str = ""
) -> Layer:
    """A topography map, or with `labels` a segmentation whose 0 is background, over the SLO's whole frame."""
    finite = values[np.isfinite(values)]
    limits = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if values.ndim == 3:
        colours = (np.nan_to_num(values) * (255 / (limits[1] or 1))).astype(np.uint8)
        alpha = np.where(values.any(axis=2), 255, 0) if labels else 255
        return Layer(Picture(rgba(colours, alpha), floating_shape, smooth=not labels), None, limits, unit)
    if labels:
        index = np.unique(np.nan_to_num(values), return_inverse=True)[1]
        picture = rgba(colour_table("hsv")[(index * 97 + 20) % 256], (np.nan_to_num(values) != 0) * np.uint8(255))
        return Layer(Picture(picture, floating_shape, smooth=False), None, limits, unit)
    table = colour_table(colour_map)
    return Layer(Picture(coloured(values.astype(float), table, limits), floating_shape), table, limits, unit)


def with_colour_bar(picture: Array, layer: Layer) -> Array:
    """An RGB picture with the layer's scale in a band below it."""
    import PIL.Image
    import PIL.ImageDraw
    import PIL.ImageFont
    from matplotlib.font_manager import findfont

    if layer.colours is None:
        return picture
    width = picture.shape[1]
    height = max(24, width // 22)
    band = PIL.Image.new("RGB", (width, height))
    band.paste(PIL.Image.fromarray(layer.colours[None]).resize((width // 2, height // 3)), (width // 4, height // 3))
    draw, font = PIL.ImageDraw.Draw(band), PIL.ImageFont.truetype(findfont("DejaVu Sans"), height // 2)
    for share, text, anchor in (
        (0.24, f"{layer.limits[0]:.4g}", "rm"),
        (0.76, f"{layer.limits[1]:.4g} {layer.unit}", "lm"),
    ):
        draw.text((share * width, height / 2), text, "white", font, anchor)
    return np.vstack([picture, np.asarray(band)])
