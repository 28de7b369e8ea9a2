"""Sixteen float32 values that a kernel keeps in registers, for the few inner loops that numba cannot arrange itself.

Lanes can be added, subtracted and multiplied, the last also by a number. The functions here say what each other step
means. Inside a kernel `lanes_compiled` replaces them by vector instructions, which check no bounds.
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


def at_least(lanes: Array, floor: np.float32 | Array) -> Array:
    return np.where(lanes < floor, floor, lanes)


def interleaved(first: Array, second: Array) -> tuple[Array, Array]:
    """Their values in turn, as two lanes."""
    both = np.column_stack([first, second]).ravel()
    return both[:LANES], both[LANES:]


def rounded_up(count: int, step: int = LANES) -> int:
    return -(-count // step) * step
