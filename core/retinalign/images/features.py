"""Two views of a retina that look alike in every modality: its orientation field, and its flattened grey values."""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.images.filters import blur, blur_inside, split_missing

_CONTINUATION_STEP = 5
_CLIP_PERCENTILES = (0.2, 99.8)


def orientation_field(plane: Array, sigma: float, knee: float = 1.0) -> tuple[Array, Array]:
    """The locally normalised square of the gradient gx + i·gy, as (2, H, W), and the float32 mask.

    Squaring makes dark and bright vessels alike. Edges count equally once their energy is over `knee` times that of
    their surroundings, so a high knee lets the retinal vessels outweigh the choroid behind them.
    """
    values, mask = split_missing(plane)
    field = np.zeros((3, *plane.shape), np.float32)
    _squared_gradient(blur_inside(values, mask, sigma), mask, field)
    # The floor keeps the rounding noise of a saturated patch from counting as structure.
    field[2] += blur_inside(field[2], mask, 10 * sigma) * np.float32(knee) + np.float32(1e-3)
    field[:2] /= field[2]
    return field[:2], mask


def without_trend(field: Array, mask: Array, sigma: float) -> Array:
    """Remove, in place, the broad flow of the vessels, which every eye shares."""
    for part in field:
        part -= blur(part, sigma)
        part *= mask
    return field


def continuation(field: Array) -> Array:
    """The product of an orientation field with itself a few pixels along each edge. Vessels go on; noise does not."""
    products = np.zeros(field.shape[1:], np.float32)
    _continuation(field, products)
    return products


def flatten(plane: Array, fine: float, coarse: float) -> Array:
    """A difference of Gaussians over its local RMS, on a 0-255 scale; NaN stays."""
    values, mask = split_missing(plane)
    detail = (blur_inside(values, mask, fine) - blur_inside(values, mask, coarse)) * mask
    power = detail * detail
    floor = 0.1 * power.sum() / max(mask.sum(), 1) + 1e-6
    detail /= np.sqrt(blur_inside(power, mask, 4 * coarse) + np.float32(floor))
    stride = 1 + max(plane.shape) // 256
    samples = detail[::stride, ::stride][mask[::stride, ::stride] > 0]
    low, high = np.percentile(samples, _CLIP_PERCENTILES) if len(samples) else (0, 0)
    scaled = np.clip((detail - np.float32(low)) * np.float32(255 / max(high - low, 1e-6)), 0, 255)
    scaled[mask == 0] = np.nan
    return np.asarray(scaled)


@kernel
def _squared_gradient(smooth: Array, mask: Array, field: Array) -> None:
    for y in range(1, smooth.shape[0] - 1):
        left, right, above, below = smooth[y], smooth[y, 2:], smooth[y - 1, 1:], smooth[y + 1, 1:]
        inside, real, imaginary, energy = mask[y, 1:], field[0, y, 1:], field[1, y, 1:], field[2, y, 1:]
        for x in range(smooth.shape[1] - 2):
            gx, gy = (right[x] - left[x]) * inside[x], (below[x] - above[x]) * inside[x]
            real[x], imaginary[x], energy[x] = gx * gx - gy * gy, (gx + gx) * gy, gx * gx + gy * gy


@kernel
def _continuation(field: Array, products: Array) -> None:
    step = _CONTINUATION_STEP
    for y in range(step, products.shape[0] - step):
        for x in range(step, products.shape[1] - step):
            real, imaginary = field[0, y, x], field[1, y, x]
            cosine = real / math.sqrt(real * real + imaginary * imaginary + 1e-12)
            # The field holds twice the gradient's angle, and the edge runs at right angles to the gradient.
            dx = round(step * math.copysign(math.sqrt(max(1 - cosine, 0) / 2), -imaginary))
            dy = round(step * math.sqrt(max(1 + cosine, 0) / 2))
            along_real = field[0, y + dy, x + dx] + field[0, y - dy, x - dx]
            along_imaginary = field[1, y + dy, x + dx] + field[1, y - dy, x - dx]
            products[y, x] = (real * along_real + imaginary * along_imaginary) / 2
