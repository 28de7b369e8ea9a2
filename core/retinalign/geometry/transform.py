"""The one kind of transform that every model produces.

Points are (x, y), 0-based, at pixel centres, in each file's full-resolution pixels as displayed. A transform maps
points of the floating image (the SLO) to points of the reference (the fundus photograph). Angles are in degrees,
clockwise on the screen.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError

TERMS = ("1", "x", "y", "x^2", "x*y", "y^2", "x^3", "x^2*y", "x*y^2", "y^3")
_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
_MANY_POINTS = 4000
_NEWTON_STEPS = 20
_INVERSE_TOLERANCE = 1e-7


def _multiplier(step_x: int, step_y: int) -> Array:
    """The matrix that multiplies a polynomial's coefficients by x or by y."""
    return np.array([[(i + step_x, j + step_y) == power for power in _POWERS] for i, j in _POWERS], float)


_TIMES_X, _TIMES_Y = _multiplier(1, 0), _multiplier(0, 1)
_BY_X = _TIMES_X.T * np.array(_POWERS)[:, :1]
_BY_Y = _TIMES_Y.T * np.array(_POWERS)[:, 1:]


def monomials(points: Array) -> Array:
    """The values of `TERMS` at each of N points, as (N, 10)."""
    terms = np.empty((len(TERMS), len(points)))
    terms[0], terms[1:3] = 1, points.T
    terms[3:5], terms[5] = terms[1] * terms[1:3], terms[2] ** 2
    terms[6:9], terms[9] = terms[1] * terms[3:6], terms[2] * terms[5]
    return terms.T


def substitution(affine: Array) -> Array:
    """The matrix S with `monomials(affine applied to p) == S @ monomials(p)`. Complex entries are allowed."""
    times_u, times_v = (a * _TIMES_X + b * _TIMES_Y + c * np.eye(10) for a, b, c in affine[:2])
    rows = np.zeros((10, 10), times_u.dtype)
    rows[0, 0] = 1
    for first, count in ((0, 1), (1, 2), (3, 3)):
        degree = rows[first : first + count]
        rows[first + count : first + 2 * count] = degree @ times_u
        rows[first + 2 * count] = degree[-1] @ times_v
    return rows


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
    moved: Array = np.asarray(points, float) @ affine[:2, :2].T + affine[:2, 2]
    return moved


@final
@dataclass(frozen=True)
class Transform:
    """Maps p to (x·t, y·t) / (w·t[:3]), where t holds the `TERMS` of p.

    `home` is a floating point among those that it was fitted to. Far from there a polynomial may fold, so the
    inverse is sought from it.
    """

    x: tuple[float, ...]
    y: tuple[float, ...]
    w: tuple[float, ...] = (1.0, 0.0, 0.0)
    home: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if (len(self.x), len(self.y), len(self.w)) != (len(TERMS), len(TERMS), 3) or not any(self.w):
            raise InputError("A transform needs 10 coefficients for x, 10 for y, and 3 for w that are not all zero.")

    @classmethod
    def from_coefficients(cls, coefficients: Array, home: tuple[float, float] = (0.0, 0.0)) -> Self:
        """From a (3, 10) array whose rows are x, y and w."""
        x, y, w = coefficients.tolist()
        return cls(tuple(x), tuple(y), tuple(w[:3]), home)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """From an affine or projective 3×3 matrix that acts on column vectors."""
        square = np.asarray(matrix, float)
        if square.shape != (3, 3) or not np.isfinite(square).all() or np.linalg.det(square) == 0:
            raise InputError("A transform's matrix must be 3×3, finite and invertible.")
        coefficients = np.zeros((3, len(TERMS)))
        coefficients[:, :3] = square[:, [2, 0, 1]] / (square[2, 2] or 1)
        return cls.from_coefficients(coefficients)

    @cached_property
    def coefficients(self) -> Array:
        return np.array([self.x, self.y, self.w + (0.0,) * 7])

    @property
    def is_curved(self) -> bool:
        return any(self.x[3:]) or any(self.y[3:])

    @property
    def is_affine(self) -> bool:
        return not self.is_curved and not any(self.w[1:])

    @property
    def matrix(self) -> Array:
        """The 3×3 matrix, for column vectors. A curved transform has none."""
        if self.is_curved:
            raise InputError("This transform is curved, so no matrix describes it.")
        return self.coefficients[:, [1, 2, 0]]

    def __call__(self, points: ArrayLike) -> Array:
        """Map (N, 2) floating points, or a single one, to the reference."""
        given = _as_points(points)
        terms, weights = monomials(given.reshape(-1, 2)), self.coefficients
        # A large product would wake BLAS's threads, which then spin for longer than our own work takes.
        homogeneous = terms @ weights.T if len(terms) < _MANY_POINTS else np.einsum("rt,nt->rn", weights, terms).T
        with np.errstate(all="ignore"):
            mapped: Array = homogeneous[:, :2] / homogeneous[:, 2:]
        return mapped.reshape(given.shape)

    def inverse(self, points: ArrayLike) -> Array:
        """Map reference points to the floating image; NaN where there is no such point."""
        given = _as_points(points)
        with np.errstate(all="ignore"):
            return self._solve(given.reshape(-1, 2)).reshape(given.shape)

    def _solve(self, wanted: Array) -> Array:
        # Newton's method on (x·t - X w·t, y·t - Y w·t), which is linear, so exact in one step, unless curved.
        found = np.full_like(wanted, self.home)
        rows = np.concatenate([self.coefficients, self.coefficients @ _BY_X, self.coefficients @ _BY_Y])
        active = np.arange(len(wanted))
        for step in range(_NEWTON_STEPS):
            values = (rows @ monomials(found[active]).T).reshape(3, 3, -1)
            (u, v), (ux, vx), (uy, vy) = values[:, :2] - values[:, 2:] * wanted[active].T
            determinant = ux * vy - uy * vx
            move = np.column_stack([vy * u - uy * v, ux * v - vx * u]) / determinant[:, None]
            found[active] -= move
            if not self.is_curved:
                return np.where(np.isfinite(found), found, np.nan)
            if step == 0:
                handedness = np.sign(determinant)
            # Past a fold the polynomial has second solutions, which are not on the retina.
            found[active[np.sign(determinant) != handedness[active]]] = np.nan
            active = active[(np.abs(move).max(axis=1) > _INVERSE_TOLERANCE) & ~np.isnan(found[active, 0])]
            if not len(active):
                break
        found[active] = np.nan
        return found

    def jacobian(self, point: ArrayLike) -> Array:
        """The local 2×2 linear part at a floating point."""
        terms = monomials(np.asarray(point, float)[None])[0]
        value = self.coefficients @ terms
        slopes = np.column_stack([self.coefficients @ _BY_X @ terms, self.coefficients @ _BY_Y @ terms])
        local: Array = (slopes[:2] - np.outer(value[:2] / value[2], slopes[2])) / value[2]
        return local

    def scale_at(self, point: ArrayLike) -> float:
        """Reference pixels per floating pixel."""
        (a, b), (c, d) = self.jacobian(point)
        return math.sqrt(abs(a * d - b * c))

    @property
    def is_mirrored(self) -> bool:
        (a, b), (c, d) = self.jacobian(self.home)
        return bool(a * d < b * c)

    def distortion(self, points: Array) -> float:
        """The largest magnification at these points, in any direction, over the smallest; infinite across a fold."""
        moved = self(points[:: max(1, len(points) // 60), None] + np.array([[0, 0], [1, 0], [0, 1]]))
        linear = np.nan_to_num(moved[:, 1:] - moved[:, :1])
        stretches, areas = np.linalg.svd(linear, compute_uv=False), np.linalg.det(linear)
        return float(stretches.max() / stretches.min()) if areas.min() * areas.max() > 0 else math.inf

    def angle_at(self, point: ArrayLike) -> float:
        """The rotation in the polar decomposition of the local linear part, after undoing a left-right mirror."""
        (a, b), (c, d) = self.jacobian(point) * (-1 if self.is_mirrored else 1, 1)
        return math.degrees(math.atan2(c - b, a + d))

    def after(self, affine: Array) -> "Transform":
        """The transform that applies a 3×3 affine matrix first."""
        x, y = np.linalg.solve(affine, (*self.home, 1))[:2].tolist()
        return Transform.from_coefficients(self.coefficients @ substitution(affine), (x, y))

    def then(self, affine: Array) -> "Transform":
        """The transform that applies a 3×3 affine matrix last."""
        return Transform.from_coefficients(affine @ self.coefficients, self.home)

    def displaced(
        self, pivot: ArrayLike, dx: float = 0.0, dy: float = 0.0, angle: float = 0.0, scale: float = 1.0
    ) -> "Transform":
        """Turned and scaled about a reference point, then shifted by reference pixels."""
        return self.then(similarity_matrix(scale, angle, pivot, np.add(pivot, (dx, dy))))


def _as_points(points: ArrayLike) -> Array:
    array = np.asarray(points, float)
    if array.shape[-1:] != (2,):
        raise InputError(f"Points must have the shape (N, 2), not {array.shape}.")
    return array


IDENTITY = Transform.from_matrix(np.eye(3))
