"""The table of transform models, and least-squares fits of each.

With z = x + iy, every model is a sum of terms c·z^p·conj(z)^q with complex c, so one solver serves them all.
"""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import FitError
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import apply_matrix, similarity_matrix
from retinalign.geometry.transform import Transform, monomials, substitution
from retinalign.lazy import cached_property

# Row k holds the x, y coefficients of the k-th of 1, z, z*, z², z z*, z*², z³, z² z*, z z*², z*³.
_COMPLEX_TERMS = substitution(np.array([[1, 1j, 0], [1, -1j, 0]]))
_TERM_DEGREES = np.array([0, 1, 1, 2, 2, 2, 3, 3, 3, 3])
_RIDGE_BY_DEGREE = np.array([0, 1e-4, 1e-5, 1e-5])
# Under this ratio of singular values, a click's error of half a pixel swings the far side of the image.
_WORST_CONDITIONING = {1: 0.02, 2: 0.004, 3: 0.001}


@dataclass(frozen=True)
class Model:
    name: str
    label: str
    summary: str
    terms: tuple[int, ...]
    free_scale: bool = True
    free_angle: bool = True

    @property
    def points_needed(self) -> int:
        return len(self.terms) if self.free_angle else 1

    @property
    def degree(self) -> int:
        return int(_TERM_DEGREES[self.terms[-1]])

    @cached_property
    def basis(self) -> Array:
        return _COMPLEX_TERMS[list(self.terms)]


MODELS = {
    model.name: model
    for model in (
        Model("translation", "Translation", "A shift, at a fixed scale.", (0, 1), free_scale=False, free_angle=False),
        Model("rigid", "Rigid", "A shift and a rotation, at a fixed scale.", (0, 1), free_scale=False),
        Model("similarity", "Similarity", "A shift, a rotation and one scale.", (0, 1)),
        Model("affine", "Affine", "A shift, a rotation, two scales and a shear.", (0, 1, 2)),
        Model("quadratic", "Quadratic", "Follows the curve of the retina across a wide field.", tuple(range(6))),
        Model("radial", "Radial", "Quadratic, with the radial distortion of a lens.", (*range(6), 7)),
        Model("cubic", "Cubic", "Every term up to the third degree, for wide, sharp pairs.", tuple(range(10))),
    )
}


class Fitter:
    """Fits one model to one set of floating points, for any targets and weights."""

    def __init__(self, model: Model, floating: Array, *, scale: float = 1.0, mirrored: bool = False) -> None:
        centre = floating.mean(axis=0)
        self.radius = float(np.abs(floating - centre).max()) or 1.0
        self._normalise = similarity_matrix(1 / self.radius, 0, centre)
        if mirrored:
            self._normalise[0] *= -1
        self.model, self._scale, self._home = model, scale, (float(centre[0]), float(centre[1]))
        self.design: Array = monomials(apply_matrix(self._normalise, floating)) @ model.basis.T
        self._ridge = _RIDGE_BY_DEGREE[_TERM_DEGREES[list(model.terms)]]
        self._adjoint, self._identity = np.ascontiguousarray(self.design.conj().T), np.eye(len(model.terms))

    def solve(self, reference: Array, weights: Array, prior: Array | None = None) -> Array:
        """The complex coefficients for complex targets; a `prior` adds a weak pull towards its coefficients.

        For a model with a free scale, rows of weights give rows of coefficients.
        """
        weighted = self._adjoint * weights[..., None, :]
        ridge = (self._ridge if prior is not None else 1e-14 * np.sign(self._ridge)) * weights.sum(-1, keepdims=True)
        normal, right = weighted @ self.design + ridge[..., None] * self._identity, weighted @ reference
        solution: Array = np.linalg.solve(normal, (right if prior is None else right + ridge * prior)[..., None])[
            ..., 0
        ]
        if not self.model.free_scale:
            turn = np.exp(1j * np.angle(solution[1])) if self.model.free_angle else 1
            solution[1] = turn * self._scale * self.radius
            solution[0] = np.average(reference - solution[1] * self.design[:, 1], weights=weights)
        return solution

    def transform(self, solution: Array) -> Transform:
        polynomial = solution @ self._to_terms
        return Transform(tuple(polynomial.real.tolist()), tuple(polynomial.imag.tolist()), home=self._home)

    @cached_property
    def _to_terms(self) -> Array:
        return np.asarray(self.model.basis @ substitution(self._normalise))


def simplest_model(pose: Mapping) -> str:
    """From affine up, the one that can follow a given pose."""
    degree = pose.degree if isinstance(pose, Transform) else 3
    return "affine" if pose.is_affine else "cubic" if degree == 3 else "quadratic"


def as_complex(points: Array) -> Array:
    return points[:, 0] + 1j * points[:, 1]


def fit_transform(
    model: str, floating: Array, reference: Array, *, scale: float = 1.0, mirrored: bool = False
) -> Transform:
    """The least-squares transform of a model through (N, 2) point pairs. `scale` serves the models that fix it."""
    chosen = MODELS[model]
    missing = chosen.points_needed - len(floating)
    if missing > 0:
        raise FitError(f"The {model} model needs {chosen.points_needed} pairs of points: add {missing} more.")
    if chosen.free_angle:
        _require_spread(chosen, floating)
        _require_spread(chosen, reference)
    fitter = Fitter(chosen, floating, scale=scale, mirrored=mirrored)
    return fitter.transform(fitter.solve(as_complex(reference), np.ones(len(floating))))


def _require_spread(model: Model, points: Array) -> None:
    if np.ptp(points, axis=0).max() < 1:
        raise FitError("The points lie on one spot: add a pair further away.")
    singular = np.linalg.svd(Fitter(model, points).design, compute_uv=False)
    if singular[-1] < _WORST_CONDITIONING[model.degree] * singular[0]:
        shape = "line" if model.degree == 1 else "line or curve"
        raise FitError(f"The points lie along one {shape}: the {model.name} model needs a pair well away from it.")
