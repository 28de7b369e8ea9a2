"""Values over an image's frame: maps, masks, and points that each have a value."""

import functools
from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.figures import HeatMap, value_range
from retinalign.display.picture import Picture
from retinalign.display.sketch import Dot, Sketch, Stroke, Tag, joined
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.geometry.shapes import contours_of
from retinalign.images.image import usual_range

COLOUR_MAPS = ("viridis", "magma", "cividis", "coolwarm")
MAX_LABELS = 32
_LABEL_COLOURS = ("#ff8fd0", "#7dffb0", "#ffb060", "#b0a0ff", "#f0f070", "#70e0ff")
_MASK_ALPHA, _OUTLIER_PERCENT = 90, 0.02
_MISSING_CODES, _MAX_REAL_VALUE = (-99999, -32768, -9999, -999, 9999, 32767, 65535, 99999), 1e20
# An outline with more points, as of a whole vessel tree, would slow the window. Such a mask is only tinted.
_MAX_OUTLINE_POINTS = 12_000
_MAX_LABELLED_POINTS, _SAMPLES_PER_REGION = 300, 400


@dataclass(frozen=True, eq=False)
class ColourScale:
    colours: Array
    limits: tuple[float, float]
    unit: str

    def colour_of(self, values: Array) -> Array:
        """RGBA; NaN is transparent."""
        shares = (np.nan_to_num(values) - self.limits[0]) / ((self.limits[1] - self.limits[0]) or 1)
        return rgba(self.colours[np.clip(shares * 255, 0, 255).astype(np.uint8)], np.isfinite(values) * np.uint8(255))


@dataclass(frozen=True, eq=False)
class Layer:
    """Over an image of this `shape`. A map has `values` on a grid of any size, and a mask has `labels`, with 0 for
    none. `regions` has for each label its area in the image's pixels, and points that sample it from the top down.
    `cut_labels` reach its edge. `spots` are x, y and a value.
    """

    shape: tuple[int, int]
    picture: Picture | None = None
    scale: ColourScale | None = None
    sketch: Sketch = ()
    values: Array | None = None
    labels: Array | None = None
    regions: dict[int, tuple[float, Array]] = field(default_factory=dict)
    cut_labels: frozenset[int] = frozenset()
    spots: Array | None = None
    spot_texts: tuple[str, ...] = field(default=(), repr=False)

    def values_at(self, points: Array) -> Array:
        """Of a map or a mask, at its nearest cell; NaN beyond it."""
        grid, found = self.labels if self.values is None else self.values, np.full(len(points), np.nan)
        if grid is not None:
            cells = np.floor(apply_matrix(resize_matrix(self.shape, grid.shape), points) + 0.5)
            inside = ((cells >= 0) & (cells < grid.shape[::-1])).all(axis=1)
            found[inside] = grid[tuple(cells[inside].astype(int).T[::-1])]
        return found


@functools.cache
def colour_table(name: str) -> Array:
    """256 RGB colours."""
    import matplotlib

    return np.asarray(matplotlib.colormaps[name](np.linspace(0, 1, 256), bytes=True))[:, :3]


def heat_pixels(panel: HeatMap) -> Array:
    return ColourScale(colour_table(panel.colour_map), panel.levels, "").colour_of(panel.values)


def map_layer(values: Array, shape: tuple[int, int], colour_map: str = "viridis", unit: str = "") -> Layer:
    """NaN is missing. A picture in colour is shown as it is, and has no values."""
    if values.ndim == 3:
        colours = (np.clip(np.nan_to_num(values) / usual_range(values)[1], 0, 1) * 255).round().astype(np.uint8)
        return Layer(shape, Picture(rgba(colours, np.isfinite(values[..., 0]) * np.uint8(255)), shape))
    values = _without_codes(values)
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, (_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT)).tolist() if known.size else (0.0, 0.0)
    limits = (low, high) if low < high else value_range(known)
    scale = ColourScale(colour_table(colour_map), limits, unit)
    return Layer(shape, Picture(scale.colour_of(values), shape), scale, values=values)


def _without_codes(values: Array) -> Array:
    """With NaN for the usual codes for "missing", if they lie far from all other values."""
    is_code = np.isin(values, _MISSING_CODES) | (np.abs(values) > _MAX_REAL_VALUE)
    low, high = value_range(values[~is_code])
    return np.where(is_code & ((values < 2 * low - high) | (values > 2 * high - low)), np.nan, values)


def mask_layer(labels: Array, shape: tuple[int, int]) -> Layer:
    """`labels` are whole numbers, with 0 for the background."""
    to_image, tint, strokes = resize_matrix(labels.shape, shape), np.zeros((*labels.shape, 4), np.uint8), []
    regions = {}
    for index, label in enumerate(np.unique(labels[labels != 0]).tolist()):
        colour, inside = label_colour(index), labels == label
        tint[inside] = *bytes.fromhex(colour[1:]), _MASK_ALPHA
        cells = np.argwhere(inside)[:, ::-1]
        some = cells[np.linspace(0, len(cells) - 1, _SAMPLES_PER_REGION).astype(int)]
        regions[label] = float(len(cells) * np.linalg.det(to_image)), apply_matrix(to_image, some)
        rings = [np.vstack([ring, ring[0]]) for ring in contours_of(inside.astype(np.float32), 0.5)]
        strokes.append(Stroke(apply_matrix(to_image, joined(rings)), colour, 1.2))
    is_light = sum(len(stroke.points) for stroke in strokes) <= _MAX_OUTLINE_POINTS
    at_edge = frozenset(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]).tolist())
    picture, sketch = Picture(tint, shape, smooth=False), tuple(strokes) * is_light
    return Layer(shape, picture, sketch=sketch, labels=labels, regions=regions, cut_labels=at_edge)


def label_colour(index: int) -> str:
    return _LABEL_COLOURS[index % len(_LABEL_COLOURS)]


def points_layer(spots: Array, texts: list[str], shape: tuple[int, int], colour_map: str, unit: str) -> Layer:
    scale = ColourScale(colour_table(colour_map), (float(spots[:, 2].min()), float(spots[:, 2].max())), unit)
    colours = np.array([f"#{bytes(each[:3]).hex()}" for each in scale.colour_of(spots[None, :, 2])[0]])
    dots = [Dot(spots[colours == colour, :2], str(colour), 5) for colour in np.unique(colours)]
    tags = [Tag(spot[None, :2], text, side="below", needed=False) for spot, text in zip(spots, texts, strict=True)]
    sketch: Sketch = (*dots, *(tags if len(tags) <= _MAX_LABELLED_POINTS else ()))
    return Layer(shape, scale=scale, sketch=sketch, spots=spots, spot_texts=tuple(texts))
