"""Fourier transforms of many small planes. Sixteen columns go through together, three times as fast as in scipy."""

import functools
import math

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.lanes import LANES, filled, interleaved, load, store

# A row of a strip holds the real parts of its columns, and then the imaginary ones.
_ROW = 2 * LANES
_SIN_60 = math.sqrt(3) / 2
# The real and the imaginary lanes.
_Complex = tuple[Array, Array]


def fast_size(least: int) -> int:
    """The smallest size from `least` on that `transposed_spectra` takes: a product of twos and threes."""
    least = max(least, LANES)
    return min(threes << ((least - 1) // threes).bit_length() for threes in (1, 3, 9, 27, 81, 243))


def transposed_spectra(planes: Array, size: int) -> Array:
    """Of complex squares, given as (N, 2, side, side) float32 and padded with zeros to a side of `size`.

    The spectra have the same form, with x and y swapped, so a second transform swaps them back.
    """
    assert LANES <= planes.shape[-1] <= size == fast_size(size)
    spectra, room = np.empty((len(planes), 2, size, size), np.float32), np.empty((2 * size + 1) * _ROW, np.float32)
    # Lanes that straddle two cache lines are slower.
    strips = room[-room.ctypes.data // room.itemsize % LANES :]
    _transform(np.ascontiguousarray(planes), _roots(size), strips, spectra)
    return spectra


@functools.cache
def _roots(size: int) -> Array:
    roots = np.exp(-2j * np.pi * np.arange(size) / size)
    return np.column_stack([roots.real, roots.imag]).astype(np.float32)


@helper
def _turned(strips: Array, row: int, roots: Array, turn: int) -> _Complex:
    real, imaginary = load(strips, row * _ROW), load(strips, row * _ROW + LANES)
    cos, sin = roots[np.uint64(turn), 0], roots[np.uint64(turn), 1]
    return cos * real - sin * imaginary, cos * imaginary + sin * real


@helper
def _put(strips: Array, row: int, real: Array, imaginary: Array) -> None:
    store(strips, row * _ROW, real)
    store(strips, row * _ROW + LANES, imaginary)


@helper
def _butterfly(strips: Array, radix: int, at: int, gap: int, out: int, step: int, roots: Array, turn: int) -> None:
    """The transform of `radix` rows that lie `gap` apart from `at` on, into rows `step` apart from `out` on."""
    ax, ay = load(strips, at * _ROW), load(strips, at * _ROW + LANES)
    bx, by = _turned(strips, at + gap, roots, turn)
    if radix == 2:
        _put(strips, out, ax + bx, ay + by)
        _put(strips, out + step, ax - bx, ay - by)
        return
    cx, cy = _turned(strips, at + 2 * gap, roots, 2 * turn)
    if radix == 3:
        _put(strips, out, ax + bx + cx, ay + by + cy)
        x, y, across, down = ax - 0.5 * (bx + cx), ay - 0.5 * (by + cy), _SIN_60 * (by - cy), _SIN_60 * (cx - bx)
        _put(strips, out + step, x + across, y + down)
        _put(strips, out + 2 * step, x - across, y - down)
        return
    dx, dy = _turned(strips, at + 3 * gap, roots, 3 * turn)
    _put(strips, out, (ax + cx) + (bx + dx), (ay + cy) + (by + dy))
    _put(strips, out + step, (ax - cx) + (by - dy), (ay - cy) - (bx - dx))
    _put(strips, out + 2 * step, (ax + cx) - (bx + dx), (ay + cy) - (by + dy))
    _put(strips, out + 3 * step, (ax - cx) - (by - dy), (ay - cy) + (bx - dx))


@helper
def _transform_strip(parts: Array, rows: int, left: int, roots: Array, strips: Array) -> int:
    """Stockham's steps, back and forth between two strips. It returns the first row of the one with the result."""
    size, width, zero = len(roots), parts.shape[2], filled(np.float32(0))
    for y in range(rows):
        _put(strips, y, load(parts, y * width + left), load(parts, parts[0].size + y * width + left))
    for y in range(rows, size):
        _put(strips, y, zero, zero)
    source, target, length, count = 0, size, 1, size
    while count > 1:
        # Each `radix` interleaved transforms of this length become one, which leaves `count`.
        radix = 4 if count % 4 == 0 else 2 + count % 2
        count //= radix
        for k in range(length):
            for at in range(count):
                first, out = source + k * radix * count + at, target + k * count + at
                _butterfly(strips, radix, first, count, out, length * count, roots, k * count)
        source, target, length = target, source, length * radix
    return source


@helper
def _transpose(strips: Array, start: int, spare: int, out: Array, place: int, stride: int) -> None:
    """One part of sixteen rows of a strip. Four perfect shuffles transpose them."""
    for shuffle in range(4):
        for row in range(LANES // 2):
            first, second = interleaved(
                load(strips, start + row * _ROW), load(strips, start + (row + LANES // 2) * _ROW)
            )
            if shuffle < 3:
                store(strips, spare + 2 * row * _ROW, first)
                store(strips, spare + (2 * row + 1) * _ROW, second)
            else:
                store(out, place + 2 * row * stride, first)
                store(out, place + (2 * row + 1) * stride, second)
        start, spare = spare, spare ^ LANES


@kernel
def _transform(planes: Array, roots: Array, strips: Array, spectra: Array) -> None:
    side, size = planes.shape[3], len(roots)
    halfway = np.empty((2, side, size), np.float32)
    for index in range(len(planes)):
        for start in range(0, side, LANES):
            left = min(start, side - LANES)
            done = _transform_strip(planes[index], side, left, roots, strips)
            for first in range(0, size, LANES):
                top = min(first, size - LANES)
                for part in range(2):
                    at, place = (done + top) * _ROW + part * LANES, (part * side + left) * size + top
                    _transpose(strips, at, (size - done) * _ROW, halfway, place, size)
        for start in range(0, size, LANES):
            left = min(start, size - LANES)
            done = _transform_strip(halfway, side, left, roots, strips)
            for y in range(size):
                place = (2 * index * size + y) * size + left
                store(spectra, place, load(strips, (done + y) * _ROW))
                store(spectra, place + size * size, load(strips, (done + y) * _ROW + LANES))
