"""Loading a layer, from its file or from the OCT scans of its image."""

from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.display.layers import MAX_LABELS, Layer, map_layer, mask_layer, points_layer
from retinalign.errors import InputError
from retinalign.images.hiding import text_of_map
from retinalign.images.image import Image
from retinalign.images.loading import OCT_SUFFIXES
from retinalign.images.scans import thickness_map
from retinalign.model.image import LayerLink
from retinalign.storage.arrays_on_disk import read_layer
from retinalign.storage.exports import blanked, require_same_frame
from retinalign.storage.point_files import find_points
from retinalign.storage.tables import read_text

_MAX_POINTS = 5000
_VALUE_HEADINGS = ("value", "sensitivity", "threshold", "db")
# A microperimeter writes this where the brightest stimulus was not seen, and counts it as -1 dB.
_NOT_SEEN = "<0"
# The share of a mask's pixels that its compression or its soft edges may have left between dark and bright.
_MAX_MID_GREY_SHARE = 0.1
# Of the brightest value: a pixel between these is neither dark nor bright.
_DARK_LEVEL, _BRIGHT_LEVEL = 0.2, 0.8
_MIN_SOLID_LABEL_SHARE = 0.8


def load_layer(link: LayerLink, image: Image) -> Layer:
    if link.file is not None and link.kind == "points":
        return points_layer(*_read_spots(link.file, image.shape), image.shape, link.colour_map, link.unit)
    grid = read_layer_grid(link, image)
    if link.kind == "mask":
        return mask_layer(_labels_of(grid), image.shape)
    values = grid.pixels.astype(np.float32)
    if values.ndim == 3 and not np.ptp(values, axis=2).any():
        values = values[..., 0]
    if grid.opaque is not None:
        values[~grid.opaque] = np.nan
    return map_layer(values, image.shape, link.colour_map, link.unit)


def read_layer_grid(link: LayerLink, image: Image) -> Image:
    """Of any layer but points. Text in a picture is blank."""
    if link.file is None:
        return Image(thickness_map(image.scans, link.source, image.shape), name=link.source)
    if link.file.suffix.lower() in OCT_SUFFIXES:
        raise InputError(f"{link.file.name} holds an SLO image and OCT scans, not a map: open it as an image.")
    grid = read_layer(link.file, labels=link.kind == "mask", covers=image.shape)
    require_same_frame(grid, image.shape, "image")
    hiding = text_of_map(grid, labels=link.kind == "mask")
    return blanked(hiding) if hiding else grid


def _labels_of(grid: Image) -> Array:
    """Soft or compressed edges are cut at half. More labels than can be told apart count as one."""
    from scipy import ndimage

    channels = np.atleast_3d(np.nan_to_num(grid.pixels)).astype(np.float32)
    if grid.opaque is not None:
        channels = (channels if channels[grid.opaque].any() else 1) * grid.opaque[..., None].astype(np.float32)
    is_grey = not np.ptp(channels, axis=2).any()
    codes = channels[..., 0] if is_grey else channels @ np.array([65536.0, 256, 1])
    if not (distinct := np.unique(codes[codes != 0])).size:
        raise InputError(f"{grid.name} marks nothing: every pixel of it is 0.")
    is_numbered = is_grey and np.array_equal(distinct, distinct.round()) and distinct.max() <= MAX_LABELS
    # A label fills an area somewhere. A value from a soft edge only ever lies on a line.
    filling = np.unique(codes[ndimage.maximum_filter(codes, 3) == ndimage.minimum_filter(codes, 3)])
    if is_numbered or len(distinct) <= 2 or np.isin(distinct, filling).mean() >= _MIN_SOLID_LABEL_SHARE:
        numbers = codes if is_numbered else np.searchsorted(distinct, codes) + 1 if len(distinct) <= MAX_LABELS else 1
        return np.where(codes != 0, numbers, 0).astype(int)
    shares = channels.max(axis=2) / (channels.max() or 1)
    mid_grey = np.mean((shares > _DARK_LEVEL) & (shares < _BRIGHT_LEVEL))
    if mid_grey > min(_MAX_MID_GREY_SHARE, np.mean(shares >= _BRIGHT_LEVEL)):
        raise InputError(f"{grid.name} has shades and no clear regions, so it is no mask: add it as a map.")
    return np.asarray(shares > 0.5, int)


def _read_spots(path: Path, shape: tuple[int, int]) -> tuple[Array, list[str]]:
    """The x, y and value of each point that has all three, and the values as they were written."""
    if (found := find_points(path.name, read_text(path), "floating", _VALUE_HEADINGS)) is None:
        raise InputError(
            f"{path.name} has no columns x and y. They are in the image's pixels, beside a column of values."
        )
    table = found.table
    named = [heading for heading in _VALUE_HEADINGS if heading in table.columns]
    others = [place for place, heading in enumerate(table.header) if heading and place not in table.columns.values()]
    if not named and len(others) != 1:
        raise InputError(f'{path.name} does not say which column holds the values: call it "value".')
    if len(table.lines) > _MAX_POINTS:
        raise InputError(f"{path.name} has over {_MAX_POINTS:,} points: add so many as a map.")
    table.columns["value"] = table.columns[named[0]] if named else others[0]
    values = np.array(table.numbers(["value"], ("", "NA", "NaN", _NOT_SEEN)), float).reshape(-1)
    is_unseen = np.array([table.text(line, "value") == _NOT_SEEN for line in table.lines], bool)
    spots = np.column_stack([found.points, np.where(is_unseen, -1, values)])
    outside = np.logical_or.reduce((found.points < -0.5) | (found.points > shape[::-1]), axis=1)
    for line in (line for line, is_outside in zip(table.lines, outside, strict=True) if is_outside):
        raise table.error(line, f"the point lies outside the image, which is {shape[1]} × {shape[0]} px")
    for line, spot in zip(table.lines, spots, strict=True):
        if np.isfinite(spot[2]) and np.isnan(spot[:2]).any():
            raise table.error(line, "the value has no x or no y")
    if not (whole := np.isfinite(spots).all(axis=1)).any():
        raise InputError(f"{path.name} has no point with an x, a y and a value.")
    texts = [_NOT_SEEN if unseen else f"{value:.4g}" for value, unseen in zip(values, is_unseen, strict=True)]
    return spots[whole], [text for text, is_whole in zip(texts, whole, strict=True) if is_whole]
