"""Finding what a device or a viewer drew on an image. Matching leaves it out, and shared pictures hide its text.

Grids and scan lines match each other better than vessels do, and captions name patients.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.filters import blur, shrink, stretched
from retinalign.images.ink_network import SHARING_WEIGHTS_FILE, SIDE_STEP, WEIGHTS_FILE, ink_scores
from retinalign.images.morphology import parts_with
from retinalign.work import spread

# Top, bottom, left and right, as in a slice.
Box = tuple[int, int, int, int]

# The network runs only around cells that have a sharp edge, and is shown `_CONTEXT` pixels beyond them.
_CELL, _CONTEXT = 32, 32
_BAND_PIXELS = 150_000
_MIN_TILE_CELLS, _MAX_TILE_SIDE = 4, 1024
# The smallest copies of an image that are searched.
_MIN_STROKE_SIDE, _MIN_TEXT_SIDE = 200, 100
# Starting the network costs as much as running it on this many pixels.
_TILE_OVERHEAD = 12_000
# In log-odds: a stroke or a caption must be sure somewhere, and then reaches as far as it is likely.
_LIKELY_STROKE, _SURE_STROKE = 0.7, 3.5
_LIKELY_TEXT = -1.5
# In grey levels. The faintest captions that can be read stand out by nearly twice this.
_MIN_TEXT_CONTRAST, _MIN_HUE_CONTRAST = 16.0, 20.0
_CAPTION_MARGIN = 3
_MIN_CONTRAST = 10.0
# In pixels: the blurs that fill a stroke from around it, and how far the widest reaches.
_FILL_SIGMAS, _FILL_REACH = (2.0, 6.0, 24.0), 72
# In cells of the text scores. A dead pixel, with the ringing around it, is surely ink and can pass for a letter.
_PIECE, _GLINT_CELLS, _CAPTION_REACH = 24, 3, 30


class TextRule(NamedTuple):
    """The score that makes a caption: anywhere, on a sure stroke, and beside another.

    Its least height is in cells of the scores. A place is searched if `min_pixels` of a cell stand out there.
    """

    sure: float = 3.0
    sure_on_ink: float = 3.0
    beside: float = 3.0
    min_height: int = 1
    min_pixels: int = 1
    weights_file: str = SHARING_WEIGHTS_FILE


_FOR_MATCHING = TextRule(min_pixels=4, weights_file=WEIGHTS_FILE)
# Before a picture is shared, text that is only probable counts too if it is surely ink, or more of a caption.
_FOR_SHARING = TextRule(sure_on_ink=0.0, beside=-0.5, min_pixels=10)
_FOR_HUE = TextRule(sure=4.0, sure_on_ink=2.0, min_pixels=10)
# At half the size, letters that were blurred or enlarged are sharp again. So are vessels, so it takes a surer score.
_FOR_SOFT_LETTERS = TextRule(sure=3.5, beside=0.0, min_height=2, min_pixels=20)
# Still smaller copies are searched for very large letters alone.
_FOR_LARGE_LETTERS = TextRule(sure=5.0, beside=0.0, min_height=5, min_pixels=20)


@dataclass(frozen=True, eq=False)
class Ink:
    """`strokes` marks all that is drawn, at half the image's size. `captions` are boxes around text, in its pixels."""

    strokes: Array
    captions: tuple[Box, ...]


def find_ink(
    pixels: Array,
    within: Array,
    sharpness: float,
    to_levels: Callable[[Array], Array] = np.asarray,
    rule: TextRule = _FOR_MATCHING,
) -> Ink:
    """Search (H, W, C) pixels wherever a mask of the same frame, at any resolution, is true.

    `to_levels` brings a part of the pixels to a 0-255 scale, on which ink stands out by `sharpness` at least.
    """
    height, width = pixels.shape[:2]
    strokes = np.zeros((-(-height // 2), -(-width // 2)), bool)

    def search(tile: Box) -> list[Box]:
        top, bottom, left, right = _grown(tile, _CONTEXT, pixels.shape)
        part = to_levels(pixels[top:bottom, left:right])
        if part.dtype.kind == "f" and np.isnan(part).any():
            part = np.nan_to_num(part)
        if np.any(padding := [(0, -side % SIDE_STEP) for side in part.shape[:2]]):
            part = np.pad(part, (*padding, (0, 0)), mode="reflect")
        stroke_scores, text_scores = ink_scores(part, rule.weights_file)
        place = strokes[top // 2 : -(-bottom // 2), left // 2 : -(-right // 2)]
        is_ink = stroke_scores > _SURE_STROKE
        place[_sure_parts(stroke_scores > _LIKELY_STROKE, is_ink)[: len(place), : place.shape[1]] > 0] = True
        on_ink = np.asarray(is_ink.reshape(len(text_scores), 2, -1, 2).any(axis=(1, 3)))
        text = _text_parts(text_scores, on_ink, rule)
        return [
            _grown(
                (top + 4 * t, top + 4 * b, left + 4 * l, left + 4 * r),
                _CAPTION_MARGIN + min(b - t, r - l, 24) // 2,
                pixels.shape,
            )
            for t, b, l, r in _boxes(_in_pieces(text))  # noqa: E741
        ]

    found = spread(search, _tiles(_sharp_pixels(pixels, within, to_levels, sharpness) >= rule.min_pixels))
    return Ink(strokes, tuple(itertools.chain.from_iterable(found)))


def find_captions(pixels: Array, within: Array, to_levels: Callable[[Array], Array]) -> list[Box]:
    """Boxes around all text, from the smallest at full resolution to the largest in smaller copies."""
    boxes = list(find_ink(pixels, within, _MIN_TEXT_CONTRAST, to_levels, _FOR_SHARING).captions)
    if pixels.shape[2] == 3:  # the network goes mostly by brightness, and green letters can be as bright as retina
        boxes += find_ink(pixels, within, _MIN_HUE_CONTRAST, lambda part: _hue(to_levels(part)), _FOR_HUE).captions
    half = shrink(pixels, (-(-len(pixels) // 2), -(-pixels.shape[1] // 2)))
    copies = [(half, _FOR_SOFT_LETTERS), *((each, _FOR_LARGE_LETTERS) for each in _reductions(half, 3, _MIN_TEXT_SIDE))]
    for smaller, rule in copies:
        down, across = (side / own for side, own in zip(pixels.shape[:2], smaller.shape[:2], strict=True))
        found = find_ink(smaller, within, _MIN_TEXT_CONTRAST, to_levels, rule).captions
        boxes += [(int(t * down), int(b * down), int(l * across), int(r * across)) for t, b, l, r in found]  # noqa: E741
    return boxes


def _hue(colour: Array) -> Array:
    """Red against green, as a grey image."""
    hue = np.subtract(colour[..., 0], colour[..., 1], dtype=np.float32)
    hue *= 0.5
    hue += 128
    return np.asarray(hue.clip(0, 255, out=hue)[..., None])


def _reductions(pixels: Array, factor: int, min_side: int) -> Iterator[Array]:
    while min(pixels.shape[:2]) >= factor * min_side:
        pixels = shrink(pixels, (len(pixels) // factor, pixels.shape[1] // factor))
        yield pixels


def broad_strokes(pixels: Array, within: Array, sharpness: float) -> Array:
    """A mask of the pixels under strokes that are too thick or too soft to be found at full size."""
    around = np.zeros(pixels.shape[:2], bool)
    for smaller in _reductions(pixels, 2, _MIN_STROKE_SIDE):
        if (found := find_ink(smaller, within, sharpness).strokes).any():
            around |= stretched(found, around.shape)
    if not around.any():
        return around
    # A coarse mask is far wider than a thin line, so only what stands out within it is ink.
    contrasts = np.abs(pixels[around] - _from_around(pixels, around))
    around[around] = (contrasts > _MIN_CONTRAST).any(axis=1)
    return around


def painted_over(plane: Array, strokes: Array) -> Array:
    """A plane whose pixels under `strokes` are filled from around them. NaN stays."""
    filled = plane.copy()
    if strokes.any():
        filled[strokes] = _from_around(plane[..., None], strokes)[:, 0]
    return filled


def _from_around(pixels: Array, strokes: Array) -> Array:
    """For each pixel under `strokes`, as (N, C): the mean of the others in the finest blur that reaches it."""
    rows, columns = (np.flatnonzero(strokes.any(axis=axis)).tolist() for axis in (1, 0))
    top, bottom, left, right = _grown((rows[0], rows[-1] + 1, columns[0], columns[-1] + 1), _FILL_REACH, strokes.shape)
    planes, strokes = np.moveaxis(pixels[top:bottom, left:right], 2, 0), strokes[top:bottom, left:right]
    is_known, places = np.isfinite(planes[0]) & ~strokes, np.flatnonzero(strokes)
    weights, known = is_known.astype(np.float32), [np.where(is_known, plane, np.float32(0)) for plane in planes]
    filled = planes[:, strokes]
    waiting = np.flatnonzero(np.isfinite(filled[0]))
    for sigma in _FILL_SIGMAS:
        reached = blur(weights, sigma).take(places[waiting])
        now, waiting = waiting[reached > 0], waiting[reached <= 0]
        for out, plane in zip(filled, known, strict=True):
            out[now] = blur(plane, sigma).take(places[now]) / reached[reached > 0]
        if not len(waiting):
            break
    return np.asarray(filled.T)


def _sharp_pixels(pixels: Array, within: Array, to_levels: Callable[[Array], Array], sharpness: float) -> Array:
    rows, columns = (-(-side // _CELL) for side in pixels.shape[:2])
    counts = np.zeros((rows, columns), np.int32)

    def count(first: int) -> None:
        top, bottom = max(first * _CELL - 2, 0), min((first + rows_per_band) * _CELL + 2, len(pixels))
        inside = np.ascontiguousarray(stretched(within, pixels.shape, slice(top, bottom)))
        band = np.ascontiguousarray(to_levels(pixels[top:bottom]), np.float32)
        _count_sharp(band.reshape(len(band), -1), inside, np.float32(sharpness), top, counts)

    rows_per_band = 1 + _BAND_PIXELS // (_CELL * pixels.shape[1])
    spread(count, range(0, rows, rows_per_band))
    return counts


def _tiles(cells: Array, top: int = 0, left: int = 0) -> list[Box]:
    """Boxes that hold every marked cell, halved wherever that leaves the network less to look at."""
    rows, columns = (np.flatnonzero(cells.any(axis=axis)).tolist() for axis in (1, 0))
    if not rows:
        return []
    cells, top, left = cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], top + rows[0], left + columns[0]
    height, width = cells.shape
    whole = [(top * _CELL, (top + height) * _CELL, left * _CELL, (left + width) * _CELL)]
    if max(height, width) <= _MIN_TILE_CELLS:
        return whole
    if height > width:
        halves = _tiles(cells[: height // 2], top, left) + _tiles(cells[height // 2 :], top + height // 2, left)
    else:
        halves = _tiles(cells[:, : width // 2], top, left) + _tiles(cells[:, width // 2 :], top, left + width // 2)
    return halves if max(height, width) * _CELL > _MAX_TILE_SIDE else min(whole, halves, key=_cost)


def _cost(tiles: list[Box]) -> int:
    return sum(
        (bottom - top + 2 * _CONTEXT) * (right - left + 2 * _CONTEXT) + _TILE_OVERHEAD
        for top, bottom, left, right in tiles
    )


def _text_parts(scores: Array, on_ink: Array, rule: TextRule) -> Array:
    """A label for each line of text; 0 elsewhere."""
    from scipy import ndimage

    likely, sure = scores > _LIKELY_TEXT, scores > rule.sure
    if (probable := on_ink & (scores > rule.sure_on_ink) & ~sure).any():
        sure |= probable & ndimage.binary_opening(likely, np.ones((_GLINT_CELLS + 1,) * 2, bool))
    if rule.beside < rule.sure and sure.any():
        sure |= (scores > rule.beside) & ndimage.maximum_filter(sure, 2 * _CAPTION_REACH + 1)
    parts = _sure_parts(likely, sure)
    for top, bottom, left, right in _boxes(parts):
        if min(bottom - top, right - left) < rule.min_height:
            parts[top:bottom, left:right] = 0
    return parts


def _sure_parts(likely: Array, sure: Array) -> Array:
    """A label for each connected part that is likely throughout and sure somewhere; 0 elsewhere."""
    from scipy import ndimage

    if not sure.any():
        return np.zeros(sure.shape, int)
    labels = ndimage.label(likely, np.ones((3, 3)))[0]
    return np.asarray(labels * parts_with(labels, labels[sure]))


def _in_pieces(labels: Array) -> Array:
    """A label of its own for each piece of a part, so that boxes around a cross or a slanted line stay close to it."""
    if not labels.any():
        return labels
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
def _count_sharp(band: Array, inside: Array, sharpness: np.float32, top: int, counts: Array) -> None:
    """For each cell, how many pixels stand out by `sharpness` from those two pixels away on either side."""
    channels = band.shape[1] // inside.shape[1]
    reach, limit = 2 * channels, sharpness + sharpness
    line = np.zeros(band.shape[1], np.uint8)
    for y in range(2, len(band) - 2):
        above, below, middle = band[y - 2, reach:], band[y + 2, reach:], band[y, reach:]
        left, right, out = band[y], band[y, 2 * reach :], line[reach:]
        found = 0
        for x in range(band.shape[1] - 2 * reach):
            twice = middle[x] + middle[x]
            out[x] = (abs(twice - above[x] - below[x]) > limit) | (abs(twice - left[x] - right[x]) > limit)
            found += out[x]
        for x in range(inside.shape[1] if found else 0):
            at = np.uint64(x * channels)
            if (line[at] | line[at + np.uint64(channels // 2)] | line[at + np.uint64(channels - 1)]) and inside[y, x]:
                counts[(top + y) // _CELL, x // _CELL] += 1
