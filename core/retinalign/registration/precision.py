"""How well a block's peak fixes its offset. On one straight vessel, it fixes only the offset across it."""

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.smoothing import Displacements
from retinalign.registration.blocks import Blocks, Peaks

# The correlation that a peak at the edge of the reach must gain over one at its middle.
NEAREST_PEAK = 0.04
# Neighbouring pixels are alike and blocks overlap, so about this many pixels make one measurement.
_PIXELS_PER_MEASUREMENT = 22
# Noise alone curves a ridge of scores by about this much along its length.
_NOISE_CURVATURE, _NOISE_SHARE = 0.01, 0.1
# In grid pixels: no block is better than this, however clear.
_MIN_ERROR = 0.1
# A peak of a block this large counts from the first correlation on, and fully from the second.
_STANDARD_BLOCK, _SIGNIFICANT = 28, (0.18, 0.35)


def measured_offsets(blocks: Blocks, peaks: Peaks) -> Displacements:
    """The offsets of the significant peaks, in floating pixels."""
    correlation = np.clip(peaks.heights, 0, 0.95)
    weights = np.interp(correlation * np.sqrt(blocks.areas) / _STANDARD_BLOCK, _SIGNIFICANT, (0, 1))
    curvatures, axes = _principal(peaks.curvatures)
    curvatures = curvatures**2 / (curvatures + _NOISE_CURVATURE + _NOISE_SHARE * curvatures[:, 1:])
    along_axes = (blocks.areas / _PIXELS_PER_MEASUREMENT * correlation / (1 - correlation**2))[:, None] * curvatures
    along_axes /= 1 + along_axes * _MIN_ERROR**2
    axes = axes / np.diag(blocks.comparison.to_floating)[:2, None]
    precisions = sum(along_axes[:, k, None, None] * axes[:, :, k, None] * axes[:, None, :, k] for k in (0, 1))
    offsets = Displacements(blocks.centres, blocks.moved(peaks.offsets) - blocks.centres, np.asarray(precisions))
    return offsets.weighted(weights * peaks.is_inside)


def _principal(matrices: Array) -> tuple[Array, Array]:
    """As `np.linalg.eigh` for N positive 2×2 matrices, in closed form, which is quicker."""
    (xx, xy), (_, yy) = matrices.transpose(1, 2, 0)
    gap, angle = np.hypot(xx - yy, 2 * xy), np.arctan2(2 * xy, xx - yy) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    values = np.maximum(np.column_stack([xx + yy - gap, xx + yy + gap]) / 2, 0)
    return values, np.array([[-sin, cos], [cos, sin]]).transpose(2, 0, 1)
