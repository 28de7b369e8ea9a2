"""Two views of a retina that look alike in every modality: its orientation field, and its flattened grey values."""

import numpy as np

from retinalign.arrays import Array, quantiles
from retinalign.compiled import kernel
from retinalign.images.filters import blur, blur_inside, split_missing

_CONTINUATION_STEP = 5
_CLIP_SHARES, _SAMPLES_PER_SIDE = (0.002, 0.998), 256
# Of the mean power, so that the noise of a plain patch is not raised to full contrast.
_POWER_FLOOR = 0.1


def orientation_field(plane: Array, sigma: float, knee: float = 1.0) -> tuple[Array, Array]:
    """The locally normalised square of the gradient gx + i·gy, as (2, H, W), and the float32 mask.

    Squaring makes dark and bright vessels alike. Edges count equally once their energy is over `knee` times that of
    their surroundings, so a high knee lets the retinal vessels outweigh the choroid behind them.
    """
    values, mask = split_missing(plane)
    field, energy = np.empty((2, *plane.shape), np.float32), np.empty(plane.shape, np.float32)
    _squared_gradient(blur_inside(values, mask, sigma), mask, field, energy)
    surroundings = blur_inside(energy, mask, 10 * sigma)
    _normalise(field[0].ravel(), field[1].ravel(), energy.ravel(), surroundings.ravel(), np.float32(knee))
    return field, mask


def without_trend(field: Array, mask: Array, sigma: float) -> Array:
    """Remove, in place, the broad flow of the vessels, which every eye shares."""
    assert field.flags.c_contiguous
    for part in field:
        _subtract_within(part.ravel(), blur(part, sigma).ravel(), mask.ravel())
    return field


def continuation(field: Array) -> Array:
    """The product of an orientation field with itself a few pixels along each edge. Vessels go on; noise does not."""
    products = np.zeros(field.shape[1:], np.float32)
    _continuation(field, products)
    return products


def flatten(plane: Array, fine: float, coarse: float) -> Array:
    """A difference of Gaussians over its local RMS, on a 0-255 scale; NaN stays."""
    values, mask = split_missing(plane)
    detail = blur_inside(values, mask, fine)
    _subtract_within(detail.ravel(), blur_inside(values, mask, coarse).ravel(), mask.ravel())
    power = np.multiply(detail, detail, out=values)
    stride = 1 + max(plane.shape) // _SAMPLES_PER_SIDE
    some = np.s_[::stride, ::stride]
    present, around = mask[some] > 0, blur_inside(power, mask, 4 * coarse)
    floor = np.float32(_POWER_FLOOR * power[some].sum() / max(np.count_nonzero(present), 1) + 1e-6)
    samples = (detail[some] / np.sqrt(around[some] + floor))[present]
    low, high = quantiles(samples, _CLIP_SHARES)
    gain = np.float32(255 / max(high - low, 1e-6))
    _to_levels(detail.ravel(), around.ravel(), mask.ravel(), floor, np.float32(low), gain)
    return detail


@kernel
def _squared_gradient(smooth: Array, mask: Array, field: Array, energies: Array) -> None:
    for plane in (field[0], field[1], energies):
        for x in range(plane.shape[1]):
            plane[0, x] = plane[-1, x] = 0
        for y in range(plane.shape[0]):
            plane[y, 0] = plane[y, -1] = 0
    for y in range(1, smooth.shape[0] - 1):
        left, right, above, below = smooth[y], smooth[y, 2:], smooth[y - 1, 1:], smooth[y + 1, 1:]
        inside, real, imaginary, energy = mask[y, 1:], field[0, y, 1:], field[1, y, 1:], energies[y, 1:]
        for x in range(smooth.shape[1] - 2):
            gx, gy = (right[x] - left[x]) * inside[x], (below[x] - above[x]) * inside[x]
            real[x], imaginary[x], energy[x] = gx * gx - gy * gy, (gx + gx) * gy, gx * gx + gy * gy


@kernel
def _normalise(real: Array, imaginary: Array, energy: Array, surroundings: Array, knee: np.float32) -> None:
    for i in range(len(real)):
        # The floor keeps the rounding noise of a saturated patch from counting as structure.
        scale = np.float32(1) / (energy[i] + knee * surroundings[i] + np.float32(1e-3))
        real[i] *= scale
        imaginary[i] *= scale


@kernel
def _subtract_within(values: Array, trend: Array, mask: Array) -> None:
    for i in range(len(values)):
        values[i] = (values[i] - trend[i]) * mask[i]


@kernel
def _to_levels(detail: Array, power: Array, mask: Array, floor: np.float32, low: np.float32, gain: np.float32) -> None:
    f32 = np.float32
    for i in range(len(detail)):
        level = (detail[i] / np.sqrt(power[i] + floor) - low) * gain
        level = level if level > 0 else f32(0)
        detail[i] = (level if level < 255 else f32(255)) if mask[i] > 0 else f32(np.nan)


@kernel
def _continuation(field: Array, products: Array) -> None:
    step, width, f32 = _CONTINUATION_STEP, products.shape[1], np.float32
    reals, imaginaries, gaps = field[0].ravel(), field[1].ravel(), np.empty(width, np.int32)
    for y in range(step, products.shape[0] - step):
        real, imaginary = field[0, y], field[1, y]
        for x in range(width):
            cosine = real[x] / np.sqrt(real[x] * real[x] + imaginary[x] * imaginary[x] + f32(1e-12))
            # The field holds twice the gradient's angle, and the edge runs at right angles to the gradient.
            dx = np.int32(f32(step) * np.sqrt(abs(f32(1) - cosine) / f32(2)) + f32(0.5))
            dy = np.int32(f32(step) * np.sqrt(abs(f32(1) + cosine) / f32(2)) + f32(0.5))
            gaps[x] = dy * np.int32(width) + (dx if imaginary[x] < 0 else -dx)
        for x in range(step, width - step):
            ahead, behind = np.uint64(y * width + x + gaps[x]), np.uint64(y * width + x - gaps[x])
            along_real, along_imaginary = reals[ahead] + reals[behind], imaginaries[ahead] + imaginaries[behind]
            products[y, x] = (real[x] * along_real + imaginary[x] * along_imaginary) / f32(2)
