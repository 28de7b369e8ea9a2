"""Dilating and eroding by a rectangle. These few shifted copies are quicker than scipy's filters."""

import numpy as np

from retinalign.arrays import Array

# The odd side of a square, or a rectangle's height and width.
Size = int | tuple[int, int]


def dilated(plane: Array, size: Size) -> Array:
    """The largest value around each pixel of a mask or a grey plane."""
    return _extremes(plane, size, np.maximum)


def eroded(plane: Array, size: Size) -> Array:
    """The smallest value around each pixel. The frame's edge does not erode."""
    return _extremes(plane, size, np.minimum)


def opened(mask: Array, size: Size) -> Array:
    """The parts of a mask that the rectangle fits into, without reaching beyond the frame."""
    return dilated(eroded(np.pad(mask, 1), size)[1:-1, 1:-1], size)


def parts_with(labels: Array, chosen: Array) -> Array:
    """The mask of the labelled parts that have one of the chosen labels. The label 0 is no part."""
    is_chosen = np.bincount(chosen, minlength=labels.max() + 1) > 0
    is_chosen[0] = False
    return np.asarray(is_chosen.take(labels))


def _extremes(plane: Array, size: Size, extreme: np.ufunc) -> Array:
    """Each step doubles the reach."""
    plane = plane.copy()
    for lines, side in zip((plane, plane.T), (size, size) if isinstance(size, int) else size, strict=True):
        reach = 0
        while (step := min(reach + 1, side // 2 - reach)) > 0:
            pairs = extreme(lines[step:], lines[:-step])
            lines[step:] = pairs
            extreme(lines[:-step], pairs, out=lines[:-step])
            reach += step
    return plane
