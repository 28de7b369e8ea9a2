"""A small convolutional network that tells drawn pixels from retina.

It was trained on simulated images alone, by `packaging/ink/train.py`, which builds its layers from `LAYERS`.
"""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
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
    height, width = colour.shape[0] // 2, colour.shape[1] // 2
    planes = np.empty((8, height, width), np.float32)
    _split_cells(np.ascontiguousarray(colour, np.float32), planes)
    planes[:4] -= blur(planes[6], _BACKGROUND_SIGMA)
    for plane in planes[4:6] if colour.shape[2] > 1 else ():
        plane -= blur(plane, _BACKGROUND_SIGMA)
    planes[:6] /= np.sqrt(np.float32(_CONTRAST_KNEE) * (np.abs(planes[:6]) + np.float32(_CONTRAST_KNEE)))
    planes[6:] = planes[6:] / np.float32(64) - np.float32(2)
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
    pooled = np.empty((len(planes), planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    _pool(planes, pooled)
    return pooled


@kernel
def _pool(planes: Array, pooled: Array) -> None:
    for plane in range(len(pooled)):
        for y in range(pooled.shape[1]):
            upper, lower, out = planes[plane, 2 * y], planes[plane, 2 * y + 1], pooled[plane, y]
            for x in range(len(out)):
                out[x] = max(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1])


@kernel
def _split_cells(colour: Array, planes: Array) -> None:
    green, blue, f32 = colour.shape[2] // 2, colour.shape[2] - 1, np.float32
    for y in range(planes.shape[1]):
        for x in range(planes.shape[2]):
            reds, greens, blues = f32(0), f32(0), f32(0)
            for part in range(4):
                row, column = 2 * y + part // 2, 2 * x + part % 2
                r, g, b = colour[row, column, 0], colour[row, column, green], colour[row, column, blue]
                planes[part, y, x] = f32(0.3) * r + f32(0.55) * g + f32(0.15) * b
                reds, greens, blues = reds + r / 4, greens + g / 4, blues + b / 4
            planes[4, y, x], planes[5, y, x] = reds - greens, blues - greens
            planes[6, y, x] = f32(0.3) * reds + f32(0.55) * greens + f32(0.15) * blues
            planes[7, y, x] = max(reds, greens, blues) - min(reds, greens, blues)
