"""A small convolutional network that tells drawn pixels from retina.

It was trained on simulated images alone, by `packaging/ink/train.py`, which builds its layers from `LAYERS`.
"""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.images.convolution import Convolution, convolved
from retinalign.images.filters import blur

WEIGHTS_FILE = "ink_weights.npz"
# The mean of those and of a copy that went on to learn slanted, translucent watermarks.
SHARING_WEIGHTS_FILE = "text_weights.npz"
# The sides of an input are multiples of this, because it is halved three times.
SIDE_STEP = 8
_BACKGROUND_SIGMA = 2.0
# Contrast is compressed beyond this many grey levels, so that faint ink and strong ink look alike.
_CONTRAST_KNEE = 8.0


class LayerShape(NamedTuple):
    """A 3×3 convolution whose taps are `dilation` pixels apart."""

    inputs: int
    outputs: int
    dilation: int = 1


LAYERS = {
    "fine": (LayerShape(8, 16), LayerShape(16, 16)),
    "middle": (LayerShape(16, 24), LayerShape(24, 24)),
    "coarse": (LayerShape(24, 32), LayerShape(32, 32, 2), LayerShape(32, 32, 4), LayerShape(32, 24)),
    "merged": (LayerShape(24, 24),),
    # Four scores for ink, one for each half-size pixel; one for text; and one that is not used.
    "scores": (LayerShape(24, 6),),
}


def network_input(colour: Array) -> Array:
    """From (H, W, C) values on a 0-255 scale to eight planes of half the size.

    They are the contrast of each pixel of a 2×2 cell, two contrasts of colour, the brightness and the saturation.
    """
    assert colour.shape[2] in (1, 3)
    height, width = colour.shape[0] // 2, colour.shape[1] // 2
    planes = np.empty((8, height, width), np.float32)
    _split_cells(np.ascontiguousarray(colour, np.float32), planes)
    background = blur(planes[6], _BACKGROUND_SIGMA).ravel()
    for plane in planes[:4]:
        _compress_contrast(plane.ravel(), background)
    for plane in planes[4:6] if colour.shape[2] > 1 else ():
        _compress_contrast(plane.ravel(), blur(plane, _BACKGROUND_SIGMA).ravel())
    planes[6:] /= 64
    planes[6:] -= 2
    return planes


def ink_scores(colour: Array, weights_file: str = WEIGHTS_FILE) -> tuple[Array, Array]:
    """The log-odds of ink at half the size, and of a line of text at a quarter of it."""
    stages = _stages(weights_file)
    middle = convolved(_halved(convolved(network_input(colour), stages["fine"])), stages["middle"])
    middle += convolved(_halved(middle), stages["coarse"]).repeat(2, axis=1).repeat(2, axis=2)
    scores = convolved(middle, stages["merged"] + stages["scores"])
    height, width = scores.shape[1:]
    return scores[:4].reshape(2, 2, height, width).transpose(2, 0, 3, 1).reshape(2 * height, 2 * width), scores[4]


@functools.cache
def _stages(file: str) -> dict[str, list[Convolution]]:
    with (resources.files(__package__) / file).open("rb") as stream:
        weights = dict(np.load(stream))
    return {
        name: [
            Convolution(
                weights[f"{name}.{index}.taps"], weights[f"{name}.{index}.biases"], layer.dilation, name != "scores"
            )
            for index, layer in enumerate(layers)
        ]
        for name, layers in LAYERS.items()
    }


def _halved(planes: Array) -> Array:
    rows = np.maximum(planes[:, ::2], planes[:, 1::2], order="C")
    pooled = np.empty((*rows.shape[:2], rows.shape[2] // 2), np.float32)
    _pool_pairs(rows.ravel(), pooled.ravel())
    return pooled


@kernel
def _pool_pairs(values: Array, pooled: Array) -> None:
    for i in range(len(pooled)):
        pooled[i] = values[2 * i] if values[2 * i] > values[2 * i + 1] else values[2 * i + 1]


@kernel
def _compress_contrast(values: Array, background: Array) -> None:
    knee = np.float32(_CONTRAST_KNEE)
    for i in range(len(values)):
        contrast = values[i] - background[i]
        values[i] = contrast / np.sqrt(knee * (abs(contrast) + knee))


@helper
def _split_channels(row: Array, channels: int, reds: Array, greens: Array, blues: Array) -> None:
    for x in range(len(reds)):
        reds[x], greens[x], blues[x] = row[channels * x], row[channels * x + channels // 2], row[channels * (x + 1) - 1]


@helper
def _brightness(red: np.float32, green: np.float32, blue: np.float32) -> np.float32:
    return np.float32(0.3) * red + np.float32(0.55) * green + np.float32(0.15) * blue


@kernel
def _split_cells(colour: Array, planes: Array) -> None:
    """In short loops over a pair of rows, each of which vectorises."""
    width, quarter = planes.shape[2], np.float32(0.25)
    rows, means = np.empty((2, 3, 2 * width), np.float32), np.empty((3, width), np.float32)
    for y in range(planes.shape[1]):
        for half in range(2):
            row, reds, greens, blues = colour[2 * y + half].ravel(), rows[half, 0], rows[half, 1], rows[half, 2]
            if colour.shape[2] == 3:
                _split_channels(row, 3, reds, greens, blues)
            else:
                _split_channels(row, 1, reds, greens, blues)
            left, right = planes[2 * half, y], planes[2 * half + 1, y]
            for x in range(width):
                left[x] = _brightness(reds[2 * x], greens[2 * x], blues[2 * x])
                right[x] = _brightness(reds[2 * x + 1], greens[2 * x + 1], blues[2 * x + 1])
        for channel in range(3):
            upper, lower, mean = rows[0, channel], rows[1, channel], means[channel]
            for x in range(width):
                mean[x] = quarter * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
        redness, blueness, brightness, saturation = planes[4, y], planes[5, y], planes[6, y], planes[7, y]
        for x in range(width):
            r, g, b = means[0, x], means[1, x], means[2, x]
            redness[x], blueness[x], brightness[x] = r - g, b - g, _brightness(r, g, b)
            saturation[x] = (abs(r - g) + abs(b - g) + abs(r - b)) / np.float32(2)
