"""Refitting a pose to its block matches, and choosing the model that they support."""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.models import MODELS, Fitter, as_complex
from retinalign.geometry.transform import Transform
from retinalign.registration.blocks import Blocks, find_peaks
from retinalign.registration.comparison import VESSEL_EDGES, Comparison, Overlap

_LEAST_BLOCKS = 6
_ROUNDS = 10
_AUTO_MODELS = ("similarity", "affine", "quadratic", "radial", "cubic")
_GROUPS_A_SIDE = 5
_ABOUT_AS_LOW = 1.1
_PLAINLY_CURVED = 1.4


@dataclass(frozen=True)
class Pass:
    size: int
    block: int
    reach: int
    model: str


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Matched points, in square pixels: floating as (N, 2), reference as complex numbers.

    `predicted` is where the overlap's pose puts them, and `pixel` is a grid pixel in the reference.
    """

    overlap: Overlap
    floating: Array
    reference: Array
    predicted: Array
    weights: Array
    pixel: float
    reach: int

    def fitter(self, model: str) -> Fitter:
        return Fitter(MODELS[model], self.floating, mirrored=self.overlap.pose.is_mirrored)

    def transform(self, fitter: Fitter, solution: Array) -> Transform:
        return fitter.transform(solution).between(self.overlap.floating.to_square, self.overlap.reference.from_square)


def correspondences(overlap: Overlap, step: Pass) -> Correspondences | None:
    blocks = Blocks(Comparison(overlap, step.size, VESSEL_EDGES), step.block, step.reach, min_cover=0.6)
    peaks = find_peaks(blocks.correlations)
    found = peaks.is_inside & (peaks.heights > 0)
    if np.count_nonzero(found) < _LEAST_BLOCKS:
        return None
    centres = blocks.centres[found]
    matched, predicted = (
        as_complex(apply_matrix(overlap.reference.to_square, overlap.pose(points)))
        for points in (blocks.moved(peaks.offsets)[found], centres)
    )
    floating, pixel = apply_matrix(overlap.floating.to_square, centres), blocks.comparison.pixel_size * overlap.scale
    return Correspondences(overlap, floating, matched, predicted, peaks.heights[found] ** 2, pixel, step.reach)


def refit(pairs: Correspondences, model: str) -> Transform:
    """Reweighted least squares, whose Geman-McClure width shrinks from the reach to one grid pixel."""
    fitter = pairs.fitter(model)
    return pairs.transform(fitter, _robust_solution(fitter, pairs)[0])


def supported_model(pairs: Correspondences) -> str:
    """The simplest model that predicts left-out groups of neighbouring blocks about as well as the best.

    Where the overlap is plainly curved it is the richest such model instead: a retina's curve does not stop at the
    second degree, and the rest of it shows at the rim, where blocks are too few to sway the mean. A model that
    would fold the floating field beyond the overlap is not considered.
    """
    ranks = pairs.floating.argsort(axis=0, kind="stable").argsort(axis=0) * _GROUPS_A_SIDE // len(pairs.floating)
    groups = ranks @ (1, _GROUPS_A_SIDE)
    losses: dict[str, float] = {}
    for model in _AUTO_MODELS:
        # Half-overlapping blocks are not independent: about four of them make one measurement.
        if losses and len(groups) < 8 * MODELS[model].points_needed:
            break
        fitter = pairs.fitter(model)
        solution, weights = _robust_solution(fitter, pairs)
        if losses and np.isinf(pairs.transform(fitter, solution).distortion(pairs.overlap.floating.points)):
            continue
        predicted = np.empty_like(pairs.reference)
        for group in np.unique(groups):
            out = groups == group
            predicted[out] = fitter.design[out] @ fitter.solve(pairs.reference, weights * ~out + 1e-9, _flat(solution))
        squares = np.abs((predicted - pairs.reference) / pairs.pixel) ** 2
        losses[model] = np.average(squares / (1 + squares), weights=pairs.weights)
    lowest = min(losses.values())
    adequate = [model for model, loss in losses.items() if loss <= _ABOUT_AS_LOW * lowest]
    return adequate[-1 if losses.get("affine", 0) > _PLAINLY_CURVED * lowest else 0]


def _flat(solution: Array) -> Array:
    """The affine part of a solution."""
    return solution * (np.arange(len(solution)) < 3)


def _robust_solution(fitter: Fitter, pairs: Correspondences) -> tuple[Array, Array]:
    predicted = pairs.predicted
    linear = np.linalg.lstsq(fitter.design[:, :3], predicted)[0]
    prior = np.concatenate([linear, np.zeros(fitter.design.shape[1] - len(linear))])
    for width in np.geomspace(pairs.reach, 1, _ROUNDS) * pairs.pixel:
        weights = pairs.weights / (1 + np.abs((predicted - pairs.reference) / width) ** 2) ** 2
        solution = fitter.solve(pairs.reference, weights, prior)
        predicted = fitter.design @ solution
    return solution, weights
