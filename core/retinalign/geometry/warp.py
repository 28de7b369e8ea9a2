"""Bilinear resampling of one float32 plane, the inner loop of every comparison."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel


def warp_plane(source: Array, coefficients: Array, shape: tuple[int, ...]) -> Array:
    """Sample `source` where a transform's (3, 10) coefficients put each pixel of a new grid; NaN outside."""
    warped = np.empty(shape, np.float32)
    scratch = np.empty((3, shape[1]), np.float32), np.empty((2, shape[1]), np.uint64)
    _warp(neighbour_pairs(source), source.shape[0], source.shape[1], coefficients, warped, *scratch)
    return warped


def neighbour_pairs(plane: Array) -> Array:
    """Each float32 pixel with its right-hand neighbour, as one 64-bit word: half as many scattered reads."""
    return np.ndarray(plane.size - 1, np.uint64, plane, strides=4)


@kernel
def _warp(pairs: Array, height: int, width: int, c: Array, warped: Array, scratch: Array, words: Array) -> None:
    # Three short loops a row, so that the first and the last vectorise around the scattered reads.
    index, across, down = scratch[0].view(np.uint32), scratch[1], scratch[2]
    top_words, bottom_words = words[0], words[1]
    tops, bottoms = top_words.view(np.float32), bottom_words.view(np.float32)
    f32, i32 = np.float32, np.int32
    last_x, last_y, slack, zero = f32(width - 1), f32(height - 1), f32(1e-3), f32(0)
    stride = np.uint64(width)
    for y in range(warped.shape[0]):
        u0, v0 = (
            f32(c[0, 0] + y * (c[0, 2] + y * (c[0, 5] + y * c[0, 9]))),
            f32(c[1, 0] + y * (c[1, 2] + y * (c[1, 5] + y * c[1, 9]))),
        )
        u1, v1 = f32(c[0, 1] + y * (c[0, 4] + y * c[0, 8])), f32(c[1, 1] + y * (c[1, 4] + y * c[1, 8]))
        u2, v2 = f32(c[0, 3] + y * c[0, 7]), f32(c[1, 3] + y * c[1, 7])
        u3, v3 = f32(c[0, 6]), f32(c[1, 6])
        w0, w1 = f32(c[2, 0] + y * c[2, 2]), f32(c[2, 1])
        for x in range(warped.shape[1]):
            t = f32(i32(x))
            perspective = f32(1) / (w0 + t * w1)
            u = (u0 + t * (u1 + t * (u2 + t * u3))) * perspective
            v = (v0 + t * (v1 + t * (v2 + t * v3))) * perspective
            inside = (u >= -slack) & (u <= last_x + slack) & (v >= -slack) & (v <= last_y + slack)
            column = i32(u if u < last_x else last_x - f32(1)) if inside else i32(0)
            row = i32(v if v < last_y else last_y - f32(1)) if inside else i32(0)
            index[x] = i32(i32(row * i32(width)) + column)
            across[x] = u - f32(column) if inside else f32(np.nan)
            down[x] = v - f32(row) if inside else zero
        for x in range(warped.shape[1]):
            at = np.uint64(index[x])
            top_words[x], bottom_words[x] = pairs[at], pairs[at + stride]
        out = warped[y]
        for x in range(warped.shape[1]):
            top = tops[2 * x] + across[x] * (tops[2 * x + 1] - tops[2 * x])
            bottom = bottoms[2 * x] + across[x] * (bottoms[2 * x + 1] - bottoms[2 * x])
            out[x] = top + down[x] * (bottom - top)
