"""How much each pixel lies on a thin line. This finds vessels so faint that their edges are lost in the texture."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.features import without_trend
from retinalign.images.filters import blur_inside, split_missing
from retinalign.lanes import LANES, at_least, filled, load, store

# In pixels: the blur across a line, and how far it is followed each way.
_LINE_SIGMA, _LINE_REACH = 1.25, 4
_ANGLES = np.arange(8) * np.pi / 8
# The weights of the second differences xx, yy and xy that give the curvature across each direction.
_ACROSS = np.column_stack([np.sin(_ANGLES) ** 2, np.cos(_ANGLES) ** 2, -np.sin(2 * _ANGLES)]).astype(np.float32)
_ALONG = np.round(np.exp(1j * _ANGLES)[:, None] * np.arange(-_LINE_REACH, _LINE_REACH + 1))
# Lines count equally once they are this many times as strong as is usual around them.
_KNEE, _SURROUNDINGS_SIGMA, _TREND_SIGMA = 2.0, 10.0, 3.0


def ridges(plane: Array) -> Array:
    """As (1, H, W), and 0 where the plane is NaN. Vessels are positive, whether they are dark or bright."""
    values, mask = split_missing(plane)
    margin, width = _LINE_REACH + 1, plane.shape[1]
    # Rows are laid end to end, with room above and below. A line at one side runs on into the other, which adds noise.
    curvatures = np.zeros((3, plane.size + 2 * margin * width + LANES), np.float32)
    start, lines = margin * width, np.empty(plane.size + LANES, np.float32)
    _second_differences(blur_inside(values, mask, _LINE_SIGMA), mask, start, curvatures)
    across = _ACROSS * _polarity((curvatures[0] + curvatures[1])[start:][: plane.size].reshape(plane.shape), mask)
    _line_contrasts(curvatures, start, across, (_ALONG.real + width * _ALONG.imag).astype(np.int64), lines)
    strengths = lines[: plane.size].reshape(plane.shape) * mask
    energies = np.square(strengths)
    strengths /= np.sqrt(energies + np.float32(_KNEE**2) * blur_inside(energies, mask, _SURROUNDINGS_SIGMA) + 1e-9)
    return without_trend(strengths[None], mask, _TREND_SIGMA)


def _polarity(laplacian: Array, mask: Array) -> np.float32:
    """1 if the vessels are dark, and -1 if bright. They are few and strong, so they skew the curvatures their way."""
    some, within = laplacian[::2, ::2], np.ascontiguousarray(mask[::2, ::2])
    scaled = some / np.sqrt(blur_inside(some * some, within, _SURROUNDINGS_SIGMA / 2) + 1e-6)
    return np.float32(1 if (scaled * scaled * scaled).sum() > 0 else -1)


@kernel
def _second_differences(smooth: Array, mask: Array, start: int, curvatures: Array) -> None:
    width = smooth.shape[1]
    for y in range(1, len(smooth) - 1):
        above, row, below, inside, at = smooth[y - 1], smooth[y], smooth[y + 1], mask[y, 1:], start + y * width + 1
        xx, yy, xy = curvatures[0, at:], curvatures[1, at:], curvatures[2, at:]
        for x in range(width - 2):
            xx[x] = (row[x] + row[x + 2] - row[x + 1] - row[x + 1]) * inside[x]
        for x in range(width - 2):
            yy[x] = (above[x + 1] + below[x + 1] - row[x + 1] - row[x + 1]) * inside[x]
        for x in range(width - 2):
            xy[x] = (above[x] - above[x + 2] - below[x] + below[x + 2]) * np.float32(0.25) * inside[x]


@kernel
def _line_contrasts(curvatures: Array, start: int, across: Array, steps: Array, lines: Array) -> None:
    """The square of how far the best direction's curvature, summed along it, exceeds the mean. A dot gives none."""
    zero, size = np.float32(0), curvatures.shape[1]
    for place in range(0, len(lines) - LANES, LANES):
        best, total = filled(np.float32(-np.inf)), filled(zero)
        for direction in range(len(steps)):
            xx = yy = xy = filled(zero)
            for step in steps[direction]:
                at = start + place + step
                xx, yy = xx + load(curvatures, at), yy + load(curvatures, at + size)
                xy = xy + load(curvatures, at + 2 * size)
            line = across[direction, 0] * xx + across[direction, 1] * yy + across[direction, 2] * xy
            best, total = at_least(best, line), total + line
        excess = best - np.float32(1 / len(steps)) * total
        store(lines, place, excess * excess)
