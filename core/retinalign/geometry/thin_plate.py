"""The thin-plate spline: the mapping that passes through every landmark and bends least."""

import math
from dataclasses import dataclass
from typing import final

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.errors import FitError, InputError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.models import fit_transform
from retinalign.lazy import cached_property

# Every landmark is a term for every pixel that is drawn.
MAX_LANDMARKS = 300
_FOLD_SAMPLES = 48


@final
@dataclass(frozen=True)
class ThinPlate(Mapping):
    """Takes each of `sources` to its place in `targets`. Far from them it becomes affine."""

    sources: tuple[Point, ...]
    targets: tuple[Point, ...]

    def __post_init__(self) -> None:
        if not 3 <= len(set(self.sources)) == len(self.sources) == len(self.targets) <= MAX_LANDMARKS:
            raise InputError(f"A thin-plate spline needs 3 to {MAX_LANDMARKS} pairs of distinct points.")

    @property
    def home(self) -> Point:  # type: ignore[override]
        x, y = np.mean(self.sources, axis=0).tolist()
        return x, y

    @cached_property
    def _solution(self) -> tuple[Array, float, Array]:
        """The sources about their middle in units of their spread, that unit, and the coefficients."""
        unit = float(np.ptp(self.sources, axis=0).max())
        centres = (np.array(self.sources) - self.home) / unit
        squares = ((centres[:, None] - centres) ** 2).sum(axis=2)
        affine = np.column_stack([np.ones(len(centres)), centres])
        system = np.block([[squares * np.log(squares + (squares == 0)), affine], [affine.T, np.zeros((3, 3))]])
        return centres, unit, np.linalg.lstsq(system, np.vstack([self.targets, np.zeros((3, 2))]))[0]

    def _evaluate(self, points: Array) -> Array:
        """For each point and each of x and y: the value, and its slopes along x and y."""
        centres, unit, coefficients = self._solution
        found = np.empty((len(points), 2, 3))
        _thin_plate(
            np.ascontiguousarray((points - self.home) / unit), centres, np.ascontiguousarray(coefficients), found
        )
        return np.asarray(found / (1, unit, unit))

    def forward(self, points: Array) -> Array:
        return self._evaluate(points)[..., 0]

    def slopes(self, points: Array) -> Array:
        return self._evaluate(points)[..., 1:]


def fit_thin_plate(floating: Array, reference: Array) -> ThinPlate:
    """Through (N, 2) point pairs; refused where it would fold."""
    if len(floating) < 3:
        raise FitError(f"The spline needs 3 pairs of points: add {3 - len(floating)} more.")
    if len(floating) > MAX_LANDMARKS:
        raise FitError(f"The spline takes at most {MAX_LANDMARKS} pairs of points: choose another model.")
    if len(np.unique(floating, axis=0)) < len(floating):
        raise FitError("Two landmarks lie on one spot, and the spline cannot pass through both: delete one.")
    handedness = -1 if fit_transform("affine", floating, reference).is_mirrored else 1
    spline = ThinPlate(tuple(map(tuple, floating.tolist())), tuple(map(tuple, reference.tolist())))
    low, high = floating.min(axis=0), floating.max(axis=0)
    xs, ys = np.linspace(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, _FOLD_SAMPLES).T
    samples = np.vstack([np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2), floating])
    if (handedness * np.linalg.det(spline.slopes(samples))).min() <= 0:
        raise FitError("A spline through these landmarks would fold the image: correct those that cross each other.")
    return spline


@kernel
def _thin_plate(points: Array, centres: Array, coefficients: Array, found: Array) -> None:
    count = len(centres)
    for index in range(len(points)):
        x, y, out = points[index, 0], points[index, 1], found[index]
        for axis in range(2):
            out[axis, 1], out[axis, 2] = coefficients[count + 1, axis], coefficients[count + 2, axis]
            out[axis, 0] = coefficients[count, axis] + x * out[axis, 1] + y * out[axis, 2]
        for k in range(count):
            dx, dy = x - centres[k, 0], y - centres[k, 1]
            square = dx * dx + dy * dy
            logarithm = math.log(square + 1e-300)
            for axis in range(2):
                weight = coefficients[k, axis]
                out[axis, 0] += weight * square * logarithm
                out[axis, 1] += weight * 2 * dx * (logarithm + 1)
                out[axis, 2] += weight * 2 * dy * (logarithm + 1)
