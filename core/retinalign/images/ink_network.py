"""A small convolutional network that tells drawn pixels from retina.

It was trained on simulated images alone, by `packaging/ink/train.py`, which builds its layers from `LAYERS`.
"""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.filters import blur
from retinalign.lanes import LANES, at_least, filled, load, store
from retinalign.work import CORES, checkpoint, spread

WEIGHTS_FILE = "ink_weights.npz"
# The mean of those and of a copy that went on to learn slanted, translucent watermarks.
SHARING_WEIGHTS_FILE = "text_weights.npz"
# The sides of an input are multiples of this, because it is halved three times.
SIDE_STEP = 8
_OUTPUTS_AT_ONCE, _THREADED_PRODUCTS = 4, 30_000_000
_BACKGROUND_SIGMA = 2.0
# Contrast is compressed beyond this many grey levels, so that faint ink and strong ink look alike.
_CONTRAST_KNEE = 8.0


class Layer(NamedTuple):
    """A 3×3 convolution whose taps are `dilation` pixels apart."""

    inputs: int
    outputs: int
    dilation: int = 1


LAYERS = {
    "fine": (Layer(8, 16), Layer(16, 16)),
    "middle": (Layer(16, 24), Layer(24, 24)),
    "coarse": (Layer(24, 32), Layer(32, 32, 2), Layer(32, 32, 4), Layer(32, 24)),
    "merged": (Layer(24, 24),),
    # Four scores for ink, one for each half-size pixel; one for text; and one spare, as outputs come in twos.
    "scores": (Layer(24, 6),),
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
    stage = functools.partial(_stage, _weights(weights_file))
    middle = stage("middle", _halved(stage("fine", network_input(colour))))
    middle += stage("coarse", _halved(middle)).repeat(2, axis=1).repeat(2, axis=2)
    scores = stage("scores", stage("merged", middle))
    height, width = scores.shape[1:]
    return scores[:4].reshape(2, 2, height, width).transpose(2, 0, 3, 1).reshape(2 * height, 2 * width), scores[4]


@functools.cache
def _weights(file: str) -> dict[str, Array]:
    """Laid out for `_convolve`, with outputs of zero to fill the last group."""
    weights = {}
    with (resources.files(__package__) / file).open("rb") as stream:
        for name, stored in np.load(stream).items():
            values = np.concatenate([stored, np.zeros((-len(stored) % _OUTPUTS_AT_ONCE, *stored.shape[1:]))])
            if name.endswith("taps"):
                values = np.moveaxis(values.reshape(-1, _OUTPUTS_AT_ONCE, *values.shape[1:]), 1, -1)
            weights[name] = np.ascontiguousarray(values, np.float32)
    return weights


def _stage(weights: dict[str, Array], name: str, planes: Array) -> Array:
    """With a border of zeros, a plane is convolved as one long row."""
    border = max(layer.dilation for layer in LAYERS[name])
    inside = np.s_[:, border : border + planes.shape[1], border : border + planes.shape[2]]
    given, sides = planes, (planes.shape[1] + 2 * border, max(planes.shape[2], LANES) + 2 * border)
    planes = np.zeros((len(given), *sides), np.float32)
    planes[inside] = given
    for index, layer in enumerate(LAYERS[name]):
        checkpoint()
        taps, biases = (weights[f"{name}.{index}.{part}"] for part in ("taps", "biases"))
        sources, planes = planes.reshape(layer.inputs, -1), np.empty((len(biases), *planes.shape[1:]), np.float32)
        floor = np.float32(-np.inf if name == "scores" else 0)
        _convolve_in_parts(sources, taps, biases, layer.dilation, floor, planes)
        planes[:, :border] = planes[:, -border:] = planes[..., :border] = planes[..., inside[2].stop :] = 0
    return planes[inside]


def _convolve_in_parts(sources: Array, taps: Array, biases: Array, gap: int, floor: np.float32, outputs: Array) -> None:
    width, flat = outputs.shape[2], outputs.reshape(len(outputs), -1)
    parts = CORES if taps.size * flat.shape[1] > _THREADED_PRODUCTS else 1
    spread(lambda part: _convolve(sources, taps, biases, gap, width, floor, flat, part, parts), range(parts))


def _halved(planes: Array) -> Array:
    rows = np.maximum(planes[:, ::2], planes[:, 1::2])
    pooled: Array = np.maximum(rows[..., ::2], rows[..., 1::2])
    return pooled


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


@kernel
def _convolve(
    sources: Array, taps: Array, biases: Array, gap: int, width: int, floor: np.float32, outputs: Array,
    part: int, parts: int,
) -> None:  # fmt: skip
    """One of so many parts of the row. `taps` are (outputs / 4, inputs, 9, 4): four outputs share each load."""
    length, centre, weights, u64 = sources.shape[1], gap * width + gap, taps.ravel(), np.uint64
    steps = -(-(length - 2 * centre) // LANES)
    for step in range(steps * part // parts, steps * (part + 1) // parts):
        start, tap = min(step * LANES, length - 2 * centre - LANES), u64(0)
        for group in range(len(taps)):
            bias = biases[4 * group :]
            a, b, c, d = filled(bias[0]), filled(bias[1]), filled(bias[2]), filled(bias[3])
            for source in range(len(sources)):
                for down in range(3):
                    for across in range(3):
                        values = load(sources, source * length + start + gap * (down * width + across))
                        a = a + weights[tap] * values
                        b = b + weights[tap + u64(1)] * values
                        c = c + weights[tap + u64(2)] * values
                        d = d + weights[tap + u64(3)] * values
                        tap += u64(4)
            place = 4 * group * length + centre + start
            store(outputs, place, at_least(a, floor))
            store(outputs, place + length, at_least(b, floor))
            store(outputs, place + 2 * length, at_least(c, floor))
            store(outputs, place + 3 * length, at_least(d, floor))
