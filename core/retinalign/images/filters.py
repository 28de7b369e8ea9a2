"""Blurring and resizing. These run hundreds of times in a registration, where scipy's took ten times as long."""

import functools
import math

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import frozen, helper, kernel
from retinalign.lanes import rounded_up
from retinalign.work import spread

_MAX_DIRECT_SIGMA = 3.5
_ALL = slice(None)
_THREADED_VALUES, _BAND_ROWS = 4_000_000, 128
# Each pass over a row takes this many taps, or this many pixels of a shrunk one, since passes cost more than products.
_TAPS_AT_ONCE, _PIXELS_AT_ONCE = 3, 4


@functools.lru_cache(maxsize=256)
def gaussian_taps(sigma: float, radius: int, dtype: type = np.float32) -> Array:
    """The centre and one side of a Gaussian whose whole sum is 1, and zeros up to a radius that `convolve` takes."""
    half = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return np.pad(half / (2 * half.sum() - half[0]), (0, max(-radius % _TAPS_AT_ONCE, _TAPS_AT_ONCE - radius))).astype(
        dtype
    )


def convolve(plane: Array, taps: Array) -> Array:
    """Convolve both axes with `gaussian_taps`. The edges reflect, so the sum is kept."""
    blurred = np.empty(plane.shape, plane.dtype)
    _convolve(np.ascontiguousarray(plane), taps, blurred, np.empty(plane.shape[1] + 2 * len(taps), plane.dtype))
    return blurred


def blur(plane: Array, sigma: float) -> Array:
    """A Gaussian blur of a float32 plane without NaN. Wide ones are done at a lower resolution."""
    if sigma <= _MAX_DIRECT_SIGMA or min(plane.shape) < 2 * sigma:
        return convolve(plane, gaussian_taps(sigma, math.ceil(2.7 * sigma)))
    factor = int(sigma / 1.7)
    small = shrink(plane, (math.ceil(plane.shape[0] / factor), math.ceil(plane.shape[1] / factor)))
    # Shrinking and enlarging add a variance of a quarter of a small pixel.
    return enlarge(blur(small, math.sqrt((sigma / factor) ** 2 - 0.25)), plane.shape)


def halved(plane: Array) -> Array:
    """The float32 mean of each 2×2 pixels. An odd side's last pixel counts twice."""
    small = np.empty((-(-plane.shape[0] // 2), -(-plane.shape[1] // 2)), np.float32)
    _halve(frozen(np.ascontiguousarray(plane, np.float32)), small)
    return small


def split_missing(plane: Array) -> tuple[Array, Array]:
    """The plane with 0 for NaN, and a float32 mask of the other pixels."""
    values, mask = np.empty_like(plane, order="C"), np.empty_like(plane, order="C")
    _split_missing(plane.ravel(), values.ravel(), mask.ravel())
    return values, mask


def blur_inside(values: Array, mask: Array, sigma: float) -> Array:
    """Blur `values`, which are 0 outside the mask, without letting the outside in."""
    blurred = blur(values, sigma)
    _divide(blurred.ravel(), blur(mask, sigma).ravel())
    return blurred


def shrink(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Area-average (H, W) or (H, W, C) pixels to a smaller float32 image. NaN spreads to the pixels that it touches."""
    height, width = pixels.shape[:2]
    if (height, width) == tuple(shape[:2]):
        return pixels.astype(np.float32, order="C")
    if pixels.shape == (2 * shape[0], 2 * shape[1]) and pixels.dtype == np.float32:
        return halved(pixels)
    rows = frozen(np.ascontiguousarray(pixels).reshape(height, -1))
    small = np.empty((*shape[:2], *pixels.shape[2:]), np.float32)
    (row_at, row_share), columns = _coverage(height, shape[0]), _coverage(width, shape[1])
    small_rows = small.reshape(shape[0], -1)

    def fill(band: slice) -> None:
        _shrink(rows, row_at[band], row_share[band], *columns, small_rows[band], np.empty(rows.shape[1], np.float32))

    if rows.size > _THREADED_VALUES:
        spread(fill, (slice(top, top + _BAND_ROWS) for top in range(0, shape[0], _BAND_ROWS)))
    else:
        fill(_ALL)
    return small


def resized(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Like `shrink`, but interpolated along an axis that grows."""
    small = shrink(pixels, (min(shape[0], pixels.shape[0]), min(shape[1], pixels.shape[1])))
    if small.shape[:2] == tuple(shape[:2]):
        return small
    planes = np.ascontiguousarray(np.moveaxis(np.atleast_3d(small), 2, 0))
    return np.dstack([enlarge(plane, shape) for plane in planes]).reshape(*shape[:2], *pixels.shape[2:])


def stretched(plane: Array, shape: tuple[int, ...], rows: slice = _ALL, columns: slice = _ALL) -> Array:
    """The nearest values on another grid over the same frame, or on some rows and columns of it."""
    ys, xs = (
        (2 * np.arange(shape[axis])[part] + 1) * plane.shape[axis] // (2 * shape[axis])
        for axis, part in enumerate((rows, columns))
    )
    # Picking columns is the slow step, so it is done once for each distinct row.
    distinct, repeated = np.unique(ys, return_inverse=True)
    return np.asarray(plane.take(distinct, 0).take(xs, 1).take(repeated, 0))


def shape_within(shape: tuple[int, ...], longest: float) -> tuple[int, int]:
    """The shape of the same proportions whose longer side is at most `longest`."""
    factor = min(1.0, longest / max(shape[:2]))
    return max(2, round(shape[0] * factor)), max(2, round(shape[1] * factor))


def enlarge(plane: Array, shape: tuple[int, ...]) -> Array:
    """Interpolate a float32 plane bilinearly onto a finer grid over the same frame."""
    wide, large = np.empty((plane.shape[0], shape[1]), np.float32), np.empty(shape[:2], np.float32)
    if large.shape == (2 * plane.shape[0], 2 * plane.shape[1]):
        _double(np.ascontiguousarray(plane), large)
    else:
        _enlarge(plane, *_neighbours(plane.shape[0], shape[0]), *_neighbours(plane.shape[1], shape[1]), wide, large)
    return large


@functools.lru_cache(maxsize=512)
def _coverage(large: int, small: int) -> tuple[Array, Array]:
    """For each small pixel, the large pixels under it and their shares. Spare places repeat one, with no share."""
    edges = np.arange(small + 1) * large / small
    first, last = np.floor(edges[:-1, None] + 1e-9), np.ceil(edges[1:, None] - 1e-9) - 1
    covered = first + np.arange(rounded_up(int((last - first).max()) + 1, _PIXELS_AT_ONCE))
    shares = np.clip(np.minimum(covered + 1, edges[1:, None]) - np.maximum(covered, edges[:-1, None]), 0, None)
    return np.minimum(covered, last).astype(np.uint32), (shares * small / large).astype(np.float32)


@functools.lru_cache(maxsize=512)
def _neighbours(small: int, large: int) -> tuple[Array, Array]:
    position = np.clip((np.arange(large) + 0.5) * small / large - 0.5, 0, small - 1)
    before = np.minimum(position.astype(np.uint32), small - 2)
    return before, (position - before).astype(np.float32)


@helper
def _reflected(index: int, size: int) -> int:
    while index < 0 or index >= size:
        index = -index - 1 if index < 0 else 2 * size - 1 - index
    return index


@kernel
def _convolve(plane: Array, taps: Array, blurred: Array, padded: Array) -> None:
    height, width = plane.shape
    radius = len(taps) - 1
    middle = padded[radius:]
    for y in range(height):
        row, out, centre = plane[y], blurred[y], taps[0]
        for k in range(1, radius, _TAPS_AT_ONCE):
            a, b, c = plane[_reflected(y - k, height)], plane[_reflected(y + k, height)], taps[k]
            d, e, f = plane[_reflected(y - k - 1, height)], plane[_reflected(y + k + 1, height)], taps[k + 1]
            g, h, i = plane[_reflected(y - k - 2, height)], plane[_reflected(y + k + 2, height)], taps[k + 2]
            for x in range(width):
                so_far = centre * row[x] if k == 1 else middle[x]
                middle[x] = so_far + c * (a[x] + b[x]) + f * (d[x] + e[x]) + i * (g[x] + h[x])
        for k in range(radius):
            padded[radius - 1 - k] = middle[_reflected(k, width)]
            middle[width + k] = middle[_reflected(width + k, width)]
        for k in range(1, radius, _TAPS_AT_ONCE):
            left, right, c, f, i = padded[radius - k - 2 :], padded[radius + k :], taps[k], taps[k + 1], taps[k + 2]
            for x in range(width):
                so_far = centre * middle[x] if k == 1 else out[x]
                out[x] = (
                    so_far
                    + c * (left[x + 2] + right[x])
                    + f * (left[x + 1] + right[x + 1])
                    + i * (left[x] + right[x + 2])
                )


@helper
def _shrink_row(line: Array, column_at: Array, column_share: Array, channels: np.uint64, out: Array) -> None:
    for k in range(0, column_at.shape[1], _PIXELS_AT_ONCE):
        for x in range(len(column_at)):
            at, shares, place = column_at[x, k:], column_share[x, k:], np.uint64(x) * channels
            a, b, c, d = at[0] * channels, at[1] * channels, at[2] * channels, at[3] * channels
            p, q, r, s = shares[0], shares[1], shares[2], shares[3]
            for channel in range(channels):
                total = p * line[a + channel] + q * line[b + channel] + r * line[c + channel] + s * line[d + channel]
                out[place + channel] = (out[place + channel] if k else np.float32(0)) + total


@kernel
def _shrink(
    rows: Array, row_at: Array, row_share: Array, column_at: Array, column_share: Array, small: Array, sums: Array
) -> None:
    channels, f32 = np.uint64(small.shape[1] // len(column_at)), np.float32
    for y in range(len(row_at)):
        for k in range(0, row_at.shape[1], _PIXELS_AT_ONCE):
            a, b, c, d = rows[row_at[y, k]], rows[row_at[y, k + 1]], rows[row_at[y, k + 2]], rows[row_at[y, k + 3]]
            p, q, r, s = row_share[y, k], row_share[y, k + 1], row_share[y, k + 2], row_share[y, k + 3]
            for x in range(len(sums)):
                sums[x] = (sums[x] if k else f32(0)) + p * f32(a[x]) + q * f32(b[x]) + r * f32(c[x]) + s * f32(d[x])
        # A constant count lets the compiler unroll the channels.
        if channels == 1:
            _shrink_row(sums, column_at, column_share, np.uint64(1), small[y])
        elif channels == 3:
            _shrink_row(sums, column_at, column_share, np.uint64(3), small[y])
        else:
            _shrink_row(sums, column_at, column_share, channels, small[y])


@kernel
def _halve(plane: Array, small: Array) -> None:
    for y in range(len(small)):
        upper, lower, out = plane[2 * y], plane[min(2 * y + 1, len(plane) - 1)], small[y]
        out[-1] = np.float32(0.5) * (upper[-1] + lower[-1])
        for x in range(len(upper) // 2):
            out[x] = np.float32(0.25) * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])


@kernel
def _double(small: Array, large: Array) -> None:
    """`_enlarge` for the commonest factor, at which the weights are constant and the loops vectorise."""
    near, far, line = np.float32(0.75), np.float32(0.25), np.empty(small.shape[1] + 2, np.float32)
    for y in range(len(large)):
        own, other, out = small[y // 2], small[min(max(y // 2 + 2 * (y % 2) - 1, 0), len(small) - 1)], large[y]
        for x in range(len(own)):
            line[x + 1] = near * own[x] + far * other[x]
        line[0], line[-1] = line[1], line[-2]
        for x in range(len(out) // 2):
            out[2 * x], out[2 * x + 1] = near * line[x + 1] + far * line[x], near * line[x + 1] + far * line[x + 2]


@kernel
def _enlarge(plane: Array, above: Array, down: Array, left: Array, across: Array, wide: Array, large: Array) -> None:
    for y in range(plane.shape[0]):
        for x in range(len(left)):
            first = plane[y, left[x]]
            wide[y, x] = first + across[x] * (plane[y, left[x] + np.uint32(1)] - first)
    for y in range(len(above)):
        top, bottom, out, share = wide[above[y]], wide[above[y] + 1], large[y], down[y]
        for x in range(len(left)):
            out[x] = top[x] + share * (bottom[x] - top[x])


@kernel
def _divide(values: Array, weights: Array) -> None:
    for i in range(len(values)):
        values[i] /= weights[i] + np.float32(1e-6)


@kernel
def _split_missing(plane: Array, values: Array, mask: Array) -> None:
    for i in range(len(plane)):
        present = plane[i] == plane[i]
        values[i] = plane[i] if present else np.float32(0)
        mask[i] = np.float32(1) if present else np.float32(0)
