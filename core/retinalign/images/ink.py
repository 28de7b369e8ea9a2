"""Finding what a device or a viewer drew on an image. Matching leaves it out, and shared pictures hide its text.

Grids and scan lines match each other better than vessels do, and captions name patients.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.filters import blur_inside, shrink
from retinalign.images.ink_network import SIDE_STEP, ink_scores
from retinalign.work import spread

# Top, bottom, left and right, as in a slice.
Box = tuple[int, int, int, int]

# The network runs only around cells that have a sharp edge, and is shown `_CONTEXT` pixels beyond them.
_CELL, _CONTEXT = 32, 32
_LONGEST_TILE, _SMALLEST_SIDE = 1024, 200
# In log-odds: a stroke or a caption must be sure somewhere, and then reaches as far as it is likely.
_LIKELY_STROKE, _SURE_STROKE = 0.7, 3.5
_LIKELY_TEXT, _SURE_TEXT = -1.5, 3.0
_CAPTION_MARGIN = 3
_LEAST_CONTRAST = 10.0
# In cells of the text scores.
_PIECE = 24


@dataclass(frozen=True, eq=False)
class Ink:
    """`strokes` marks all that is drawn, at half the image's size. `captions` are boxes around text, in its pixels."""

    strokes: Array
    captions: tuple[Box, ...]


def find_ink(pixels: Array, within: Array, sharpness: float, to_levels: Callable[[Array], Array] = np.asarray) -> Ink:
    """Search (H, W, C) pixels wherever a mask of the same frame, at any resolution, is true.

    `to_levels` brings a part of the pixels to a 0-255 scale, on which ink stands out by `sharpness` at least.
    """
    height, width = pixels.shape[:2]
    strokes = np.zeros((-(-height // 2), -(-width // 2)), bool)

    def search(tile: Box) -> list[Box]:
        top, bottom, left, right = _grown(tile, _CONTEXT, pixels.shape)
        part = np.nan_to_num(to_levels(pixels[top:bottom, left:right]))
        padding = [(0, -side % SIDE_STEP) for side in part.shape[:2]]
        stroke_scores, text_scores = ink_scores(np.pad(part, (*padding, (0, 0)), mode="reflect"))
        place = strokes[top // 2 : -(-bottom // 2), left // 2 : -(-right // 2)]
        place[_sure_parts(stroke_scores, _LIKELY_STROKE, _SURE_STROKE)[: len(place), : place.shape[1]] > 0] = True
        return [
            _grown(
                (top + 4 * t, top + 4 * b, left + 4 * l, left + 4 * r),
                _CAPTION_MARGIN + min(b - t, r - l, 24) // 2,
                pixels.shape,
            )
            for t, b, l, r in _boxes(_in_pieces(_sure_parts(text_scores, _LIKELY_TEXT, _SURE_TEXT)))  # noqa: E741
        ]

    found = spread(search, _tiles(_cell_sharpness(pixels, within, to_levels) > sharpness))
    return Ink(strokes, tuple(itertools.chain.from_iterable(found)))


def broad_strokes(pixels: Array, within: Array, sharpness: float) -> Array:
    """A mask of the pixels under strokes that are too thick or too soft to be found at full size."""
    around, smaller = np.zeros(pixels.shape[:2], bool), pixels
    while min(smaller.shape[:2]) >= 2 * _SMALLEST_SIDE:
        smaller = shrink(smaller, (len(smaller) // 2, smaller.shape[1] // 2))
        if (found := find_ink(smaller, within, sharpness).strokes).any():
            around |= _stretched(found, around.shape)
    if not around.any():
        return around
    # A coarse mask is far wider than a thin line, so only what stands out within it is ink.
    contrasts = [np.abs(plane - painted_over(plane, around)) for plane in np.moveaxis(pixels, 2, 0)]
    return np.asarray(np.max(contrasts, axis=0) > _LEAST_CONTRAST)


def _stretched(mask: Array, shape: tuple[int, ...]) -> Array:
    rows, columns = (np.arange(side) * own // side for side, own in zip(shape, mask.shape, strict=False))
    return np.asarray(mask[rows][:, columns])


def painted_over(plane: Array, strokes: Array) -> Array:
    """A plane whose pixels under `strokes` are filled from around them. NaN stays."""
    known = np.isfinite(plane) & ~strokes
    values, filled = np.where(known, plane, np.float32(0)), plane.copy()
    # The finest blur that reaches a pixel fills it.
    for sigma in (24.0, 6.0, 2.0):
        blurred = blur_inside(values, known.astype(np.float32), sigma)
        np.copyto(filled, blurred, where=strokes & np.isfinite(plane) & (blurred > 0))
    return filled


def _cell_sharpness(pixels: Array, within: Array, to_levels: Callable[[Array], Array]) -> Array:
    rows, columns = (-(-side // _CELL) for side in pixels.shape[:2])
    sharpness = np.zeros((rows, columns), np.float32)
    inside_columns = np.arange(pixels.shape[1]) * within.shape[1] // pixels.shape[1]
    for row in range(rows):
        top, bottom = max(row * _CELL - 2, 0), min((row + 1) * _CELL + 2, len(pixels))
        inside = within[np.arange(top, bottom) * len(within) // len(pixels)][:, inside_columns]
        band = np.ascontiguousarray(to_levels(pixels[top:bottom]), np.float32)
        _sharpest(band.reshape(len(band), -1), np.ascontiguousarray(inside), sharpness[row])
    return sharpness


def _tiles(cells: Array) -> Iterator[Box]:
    """Boxes around groups of marked cells, none longer than `_LONGEST_TILE`."""
    from scipy import ndimage

    groups = ndimage.label(ndimage.binary_dilation(cells, np.ones((3, 3), bool)), np.ones((3, 3)))[0]
    for top, bottom, left, right in _boxes(groups * cells):
        rows, columns = (
            np.linspace(low, high, math.ceil((high - low) * _CELL / _LONGEST_TILE) + 1).astype(int).tolist()
            for low, high in ((top, bottom), (left, right))
        )
        for (t, b), (l, r) in itertools.product(itertools.pairwise(rows), itertools.pairwise(columns)):  # noqa: E741
            if cells[t:b, l:r].any():
                yield t * _CELL, b * _CELL, l * _CELL, r * _CELL


def _sure_parts(scores: Array, likely: float, sure: float) -> Array:
    """A label for each connected part that is likely throughout and sure somewhere; 0 elsewhere."""
    from scipy import ndimage

    if scores.max() <= sure:
        return np.zeros(scores.shape, int)
    labels = ndimage.label(scores > likely, np.ones((3, 3)))[0]
    return np.asarray(labels * np.isin(labels, labels[scores > sure]))


def _in_pieces(labels: Array) -> Array:
    """A label of its own for each piece of a part, so that boxes around a cross or a slanted line stay close to it."""
    rows, columns = np.indices(labels.shape) // _PIECE
    pieces = (labels * (rows.max() + 1) + rows) * (columns.max() + 1) + columns
    return np.asarray(np.searchsorted(np.unique(pieces[labels > 0]), pieces, "right") * (labels > 0))


def _boxes(labels: Array) -> list[Box]:
    from scipy import ndimage

    return [
        (down.start, down.stop, across.start, across.stop)
        for down, across in filter(None, ndimage.find_objects(labels))
    ]


def _grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    top, bottom, left, right = box
    return max(top - margin, 0), min(bottom + margin, shape[0]), max(left - margin, 0), min(right + margin, shape[1])


@kernel
def _sharpest(band: Array, inside: Array, sharpness: Array) -> None:
    """For each cell of a band, how far a pixel at most stands out from those two pixels away on either side."""
    channels = band.shape[1] // inside.shape[1]
    reach = 2 * channels
    line = np.zeros(band.shape[1], np.float32)
    for y in range(2, len(band) - 2):
        above, below, middle = band[y - 2, reach:], band[y + 2, reach:], band[y, reach:]
        left, right, out = band[y], band[y, 2 * reach :], line[reach:]
        for x in range(band.shape[1] - 2 * reach):
            out[x] = max(abs(2 * middle[x] - above[x] - below[x]), abs(2 * middle[x] - left[x] - right[x])) / 2
        for x in range(inside.shape[1]):
            if inside[y, x]:
                for channel in range(channels):
                    if line[x * channels + channel] > sharpness[x // _CELL]:
                        sharpness[x // _CELL] = line[x * channels + channel]
