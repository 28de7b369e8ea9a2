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
from retinalign.work import checkpoint

WEIGHTS_FILE = "ink_weights.npz"
# The mean of those and of a copy that went on to learn slanted, translucent watermarks.
SHARING_WEIGHTS_FILE = "text_weights.npz"
# The sides of an input are multiples of this, because it is halved three times.
SIDE_STEP = 8
_CHUNK = 512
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
    with (resources.files(__package__) / file).open("rb") as stream:
        return {name: values.astype(np.float32) for name, values in np.load(stream).items()}


def _stage(weights: dict[str, Array], name: str, planes: Array) -> Array:
    """With a border of zeros, a plane is convolved as one long row."""
    border = max(layer.dilation for layer in LAYERS[name])
    planes = np.pad(planes, ((0, 0), (border, border), (border, border)))
    for index, layer in enumerate(LAYERS[name]):
        checkpoint()
        taps, biases = (weights[f"{name}.{index}.{part}"] for part in ("taps", "biases"))
        sources, planes = planes.reshape(layer.inputs, -1), np.empty((layer.outputs, *planes.shape[1:]), np.float32)
        floor = np.float32(-np.inf if name == "scores" else 0)
        _convolve(sources, taps, biases, layer.dilation, planes.shape[2], floor, planes.reshape(layer.outputs, -1))
        planes[:, :border] = planes[:, -border:] = planes[..., :border] = planes[..., -border:] = 0
    return planes[:, border:-border, border:-border]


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
    sources: Array, taps: Array, biases: Array, gap: int, width: int, floor: np.float32, outputs: Array
) -> None:
    # Two outputs at a time share the loads of their nine inputs.
    centre = gap * width + gap
    for start in range(0, sources.shape[1] - 2 * centre, _CHUNK):
        count = min(_CHUNK, sources.shape[1] - 2 * centre - start)
        for output in range(0, len(outputs), 2):
            first, second = outputs[output, centre + start :], outputs[output + 1, centre + start :]
            for x in range(count):
                first[x], second[x] = biases[output], biases[output + 1]
            for source in range(len(sources)):
                p, q, r0 = taps[output, source], taps[output + 1, source], sources[source, start:]
                p0, p1, p2, p3, p4, p5, p6, p7, p8 = p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8]
                q0, q1, q2, q3, q4, q5, q6, q7, q8 = q[0], q[1], q[2], q[3], q[4], q[5], q[6], q[7], q[8]
                r3, r6 = r0[gap * width :], r0[2 * gap * width :]
                r1, r4, r7, r2, r5, r8 = r0[gap:], r3[gap:], r6[gap:], r0[2 * gap :], r3[2 * gap :], r6[2 * gap :]
                for x in range(count):
                    a, b, c, d, e, f, g, h, i = r0[x], r1[x], r2[x], r3[x], r4[x], r5[x], r6[x], r7[x], r8[x]
                    first[x] += p0 * a + p1 * b + p2 * c + p3 * d + p4 * e + p5 * f + p6 * g + p7 * h + p8 * i
                    second[x] += q0 * a + q1 * b + q2 * c + q3 * d + q4 * e + q5 * f + q6 * g + q7 * h + q8 * i
            for x in range(count):
                first[x], second[x] = max(first[x], floor), max(second[x], floor)
