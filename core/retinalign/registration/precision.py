"""How well a block's peak fixes its offset. On one straight vessel, it fixes only the offset across it."""

import numpy as np

from retinalign.geometry.smoothing import Displacements
from retinalign.registration.blocks import Blocks, Peaks

# The correlation that a peak at the edge of the reach must gain over one at its middle.
NEAREST_PEAK = 0.04
# Neighbouring pixels are alike and blocks overlap, so about this many pixels make one measurement.
_PIXELS_PER_MEASUREMENT = 22
# Noise alone curves a ridge of scores by about this much along its length.
_NOISE_CURVATURE, _NOISE_SHARE = 0.01, 0.1
# In grid pixels: no block is better than this, however clear.
_LEAST_ERROR = 0.1
# A peak of a block this large counts from the first correlation on, and fully from the second.
_STANDARD_BLOCK, _SIGNIFICANT = 28, (0.18, 0.35)


def measured_offsets(blocks: Blocks, peaks: Peaks, placed: Peaks | None = None) -> Displacements:
    """The offsets of the significant peaks, in floating pixels. They are those of `placed`, if that is given."""
    placed = placed or peaks
    correlation = np.clip(peaks.heights, 0, 0.95)
    weights = np.interp(correlation * np.sqrt(blocks.areas) / _STANDARD_BLOCK, _SIGNIFICANT, (0, 1))
    curvatures, axes = np.linalg.eigh(peaks.curvatures)
    curvatures = np.maximum(curvatures, 0)
    curvatures = curvatures**2 / (curvatures + _NOISE_CURVATURE + _NOISE_SHARE * curvatures[:, 1:])
    along_axes = (blocks.areas / _PIXELS_PER_MEASUREMENT * correlation / (1 - correlation**2))[:, None] * curvatures
    along_axes /= 1 + along_axes * _LEAST_ERROR**2
    axes = axes / np.diag(blocks.comparison.to_floating)[:2, None]
    precisions = np.einsum("nik,nk,njk->nij", axes, along_axes, axes)
    offsets = Displacements(blocks.centres, blocks.moved(placed.offsets) - blocks.centres, precisions)
    return offsets.weighted(weights * peaks.is_inside * placed.is_inside)
