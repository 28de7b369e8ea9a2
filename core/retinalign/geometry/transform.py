"""The polynomial mapping that every global model produces. It has a fast kernel of its own in `warp`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping, Point, compose
from retinalign.geometry.matrices import apply_matrix
from retinalign.lazy import cached_property

TERMS = ("1", "x", "y", "x^2", "x*y", "y^2", "x^3", "x^2*y", "x*y^2", "y^3")
_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
_MAX_POINTS_FOR_BLAS = 4000
_COEFFICIENTS = 3 * len(TERMS)
PACKED_NUMBERS = _COEFFICIENTS + 2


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


@final
@dataclass(frozen=True)
class Transform(Mapping):
    """A polynomial `Mapping` of up to the third degree, which every global model gives.

    It maps p to (x·t, y·t) / (w·t[:3]), where t holds the terms 1, x, y, x², xy, y², x³, x²y, xy² and y³ of p.

    Parameters
    ----------
    x, y : tuple of 10 floats
        The coefficients of the terms, for each target coordinate.
    w : tuple of 3 floats
        Those of the denominator.
    home : (x, y)
        A source point among those that it was fitted to. Far from there a polynomial may fold, so the inverse is sought
        from it.

    Methods
    -------
    from_matrix
    """

    x: tuple[float, ...]
    y: tuple[float, ...]
    w: tuple[float, ...] = (1.0, 0.0, 0.0)
    home: Point = (0.0, 0.0)

    def __post_init__(self) -> None:
        if (len(self.x), len(self.y), len(self.w)) != (len(TERMS), len(TERMS), 3) or not any(self.w):
            raise InputError("A transform needs 10 coefficients for x, 10 for y, and 3 for w that are not all zero.")

    @classmethod
    def from_coefficients(cls, coefficients: Array, home: Point = (0.0, 0.0)) -> Self:
        """From a (3, 10) array whose rows are x, y and w."""
        x, y, w = coefficients.tolist()
        return cls(tuple(x), tuple(y), tuple(w[:3]), home)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Make a transform from an affine or projective matrix.

        Parameters
        ----------
        matrix : (3, 3) array
            It acts on column vectors (x, y, 1), in pixels.

        Returns
        -------
        Transform
        """
        square = np.asarray(matrix, float)
        if square.shape != (3, 3) or not np.isfinite(square).all() or np.linalg.det(square) == 0:
            raise InputError("A transform's matrix must be 3×3, finite and invertible.")
        return cls.from_coefficients(_coefficients_of(square))

    @cached_property
    def coefficients(self) -> Array:
        return np.array([self.x, self.y, self.w + (0.0,) * 7])

    @property
    def degree(self) -> int:
        return 3 if any(self.x[6:] + self.y[6:]) else 2 if self.is_curved else 1

    @property
    def is_curved(self) -> bool:
        return any(self.x[3:]) or any(self.y[3:])

    @property
    def is_affine(self) -> bool:
        return not self.is_curved and not any(self.w[1:])

    @property
    def matrix(self) -> Array:
        return super().matrix if self.is_curved else self.coefficients[:, [1, 2, 0]]

    @cached_property
    def _affine(self) -> Array | None:
        return self.matrix / self.w[0] if self.is_affine else None

    def forward(self, points: Array) -> Array:
        if self._affine is not None:
            return apply_matrix(self._affine, points)
        homogeneous = _polynomials(self.coefficients, monomials(points))
        mapped: Array = homogeneous[:, :2] / homogeneous[:, 2:]
        return mapped

    def backward(self, points: Array) -> Array:
        if self.is_curved:
            return super().backward(points)
        found = self._inverse.forward(points)
        return np.where(np.isfinite(found), found, np.nan)

    def slopes(self, points: Array) -> Array:
        rows = np.concatenate([self.coefficients, self.coefficients @ _BY_X, self.coefficients @ _BY_Y])
        values = _polynomials(rows, monomials(points)).reshape(-1, 3, 3).transpose(0, 2, 1)
        place, weight = values[:, :2, :1], values[:, 2:, :1]
        local: Array = (values[:, :2, 1:] - place / weight * values[:, 2:, 1:]) / weight
        return local

    def inverted(self) -> Mapping:
        return super().inverted() if self.is_curved else self._inverse

    @cached_property
    def _inverse(self) -> Mapping:
        # The adjugate inverts up to a factor, and exists for a degenerate matrix too.
        (a, b, c), (x, y) = self.matrix, self(self.home).tolist()
        adjugate = np.column_stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)])
        if not adjugate[2].any():
            return super().inverted()
        return Transform.from_coefficients(_coefficients_of(adjugate), (x, y))

    def then(self, later: Mapping | Array) -> Mapping:
        # The optimizers' way, tens of thousands of times a run.
        if isinstance(later, np.ndarray) and later.shape == (3, 3) and not (later[2, 0] or later[2, 1]):
            return Transform.from_coefficients(later @ self.coefficients, self.home)
        return super().then(later)

    def plus(self, change: Array) -> "Transform":
        """With the x and y of a packed polynomial added to its own."""
        return Transform.from_coefficients(
            self.coefficients + change[:_COEFFICIENTS].reshape(3, 10) * [[1], [1], [0]], self.home
        )

    def between(self, earlier: Array, later: Array) -> "Transform":
        """With one affine matrix applied first, and another last."""
        x, y = np.linalg.solve(earlier, (*self.home, 1))[:2].tolist()
        return Transform.from_coefficients(later @ self.coefficients @ substitution(earlier), (x, y))

    def merged(self, later: Mapping) -> Mapping | None:
        if not isinstance(later, Transform):
            return None
        if later.is_affine or not (self.is_curved or later.is_curved):
            return Transform.from_coefficients(later.matrix @ self.coefficients, self.home)
        return None if self._affine is None else later.between(self._affine, np.eye(3))


def _coefficients_of(matrix: Array) -> Array:
    coefficients = np.zeros((3, len(TERMS)))
    coefficients[:, :3] = matrix[:, [2, 0, 1]] / (matrix[2, 2] or 1)
    return coefficients


def _polynomials(rows: Array, terms: Array) -> Array:
    # A large product would wake BLAS's threads, which then spin for longer than our own work takes.
    values: Array = terms @ rows.T if len(terms) < _MAX_POINTS_FOR_BLAS else np.einsum("rt,nt->rn", rows, terms).T
    return values


IDENTITY = Transform.from_matrix(np.eye(3))


def split_polynomial(mapping: Mapping) -> tuple[Mapping | None, Transform]:
    """What a mapping does before its last polynomial, if anything, and that polynomial."""
    *earlier, last = mapping.parts
    if not isinstance(last, Transform):
        return mapping, IDENTITY
    return compose(*earlier) if earlier else None, last


def packed(transforms: Sequence[Transform]) -> Array:
    """A row of `PACKED_NUMBERS` for each: its 30 coefficients and its home."""
    return np.array([(*each.x, *each.y, *each.w, *(0,) * 7, *each.home) for each in transforms]).reshape(
        -1, PACKED_NUMBERS
    )


def unpacked(row: Array) -> Transform:
    return Transform.from_coefficients(row[:_COEFFICIENTS].reshape(3, 10), tuple(row[_COEFFICIENTS:].tolist()))


def map_packed(rows: Array, points: Array) -> Array:
    """Where each of N packed polynomials puts each of M points, as (N, M, 2)."""
    homogeneous = rows[:, :_COEFFICIENTS].reshape(-1, 3, 10) @ monomials(points).T
    return np.asarray((homogeneous[:, :2] / homogeneous[:, 2:]).transpose(0, 2, 1))
