"""Sixteen float32 values that a kernel keeps in registers, for the few inner loops that numba cannot arrange itself.

The functions here say what each step means. Inside a kernel, `lanes_compiled` replaces them by vector instructions,
which check no bounds: an array needs `LANES` values from each place on.
"""

import numpy as np

from retinalign.arrays import Array

LANES = 16


def filled(value: np.float32) -> Array:
    return np.full(LANES, value, np.float32)


def load(values: Array, place: int) -> Array:
    """`place` counts through all of a contiguous array, whatever its shape."""
    return values.flat[place : place + LANES]


def store(values: Array, place: int, lanes: Array) -> None:
    values.flat[place : place + LANES] = lanes


def multiply_add(total: Array, factor: np.float32, lanes: Array) -> Array:
    return total + factor * lanes


def greater(first: Array, second: Array) -> Array:
    return np.where(first > second, first, second)


def rounded_up(count: int, step: int = LANES) -> int:
    return -(-count // step) * step
