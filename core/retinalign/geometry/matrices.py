"""3×3 affine matrices, and the places of an image's frame."""

import math

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array


def similarity_matrix(
    scale: float = 1.0, angle: float = 0.0, source: ArrayLike = (0, 0), target: ArrayLike = (0, 0)
) -> Array:
    """The 3×3 matrix that scales and turns about `source`, and puts that point on `target`."""
    cos, sin = scale * math.cos(math.radians(angle)), scale * math.sin(math.radians(angle))
    return matrix_about(np.array([[cos, -sin], [sin, cos]]), source, target)


def matrix_about(linear: Array, source: ArrayLike, target: ArrayLike) -> Array:
    """The 3×3 matrix with this linear part that puts `source` on `target`."""
    matrix = np.eye(3)
    matrix[:2, :2] = linear
    matrix[:2, 2] = target - linear @ np.asarray(source, float)
    return matrix


def resize_matrix(small_shape: tuple[int, ...], large_shape: tuple[int, ...]) -> Array:
    """From the pixels of one image to those of another that covers the same frame."""
    scales = np.array([large_shape[1] / small_shape[1], large_shape[0] / small_shape[0]])
    return matrix_about(np.diag(scales), (-0.5, -0.5), (-0.5, -0.5))


def centre_of(shape: tuple[int, ...]) -> Array:
    return np.asarray(np.array([shape[1] - 1, shape[0] - 1]) / 2)


def corners_of(shape: tuple[int, ...]) -> Array:
    """The centres of the corner pixels, clockwise from the top left."""
    return np.asarray(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * 2 * centre_of(shape))


def apply_matrix(affine: Array, points: ArrayLike) -> Array:
    moved: Array = np.matmul(np.asarray(points, float), affine[:2, :2].T, order="C")
    # As complex numbers, since numpy is slow to add along an axis of two.
    moved.view(complex)[...] += complex(affine[0, 2], affine[1, 2])
    return moved
