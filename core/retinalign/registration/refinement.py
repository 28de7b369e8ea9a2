"""Refitting a pose to its block matches, and choosing the model that they support."""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.models import MODELS, Fitter, as_complex
from retinalign.geometry.transform import Transform
from retinalign.registration.blocks import Blocks, find_peaks
from retinalign.registration.comparison import VESSEL_EDGES, Comparison, Overlap

_MIN_BLOCKS, _MIN_COVER = 6, 0.6
_ROUNDS = 10
_GROUPS_PER_SIDE = 5
# Half-overlapping blocks are not independent: about four make one measurement, and a model needs two for each term.
_BLOCKS_PER_TERM = 8
# Times the lowest left-out loss: up to the first a model is as good, and from the second an affine one is plainly off.
_ADEQUATE_LOSS, _CURVED_LOSS = 1.1, 1.4


@dataclass(frozen=True)
class Pass:
    """The grid's span, the block and the reach in its pixels, and the models to choose from, simplest first."""

    size: int
    block: int
    reach: int
    models: tuple[str, ...]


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
    blocks = Blocks(Comparison(overlap, step.size, VESSEL_EDGES), step.block, step.reach, _MIN_COVER)
    peaks = find_peaks(blocks.correlations)
    found = peaks.is_inside & (peaks.heights > 0)
    if np.count_nonzero(found) < _MIN_BLOCKS:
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


def supported_model(pairs: Correspondences, models: tuple[str, ...]) -> str:
    """The simplest model that predicts left-out groups of neighbouring blocks about as well as the best.

    Where the overlap is plainly curved it is the richest such model instead: a retina's curve does not stop at the
    second degree, and the rest of it shows at the rim, where blocks are too few to sway the mean. A model that
    would fold the floating field beyond the overlap is not considered.
    """
    if len(models) == 1:
        return models[0]
    ranks = pairs.floating.argsort(axis=0, kind="stable").argsort(axis=0) * _GROUPS_PER_SIDE // len(pairs.floating)
    groups = ranks @ (1, _GROUPS_PER_SIDE)
    others = groups != np.arange(_GROUPS_PER_SIDE**2)[:, None]
    losses: dict[str, float] = {}
    for model in models:
        if losses and len(groups) < _BLOCKS_PER_TERM * MODELS[model].points_needed:
            break
        fitter = pairs.fitter(model)
        solution, weights = _robust_solution(fitter, pairs)
        if losses and np.isinf(pairs.transform(fitter, solution).distortion(pairs.overlap.floating.points)):
            continue
        solutions = fitter.solve(pairs.reference, weights * others + 1e-9, _flat(solution))
        predicted = (fitter.design * solutions[groups]).sum(axis=1)
        squares = np.abs((predicted - pairs.reference) / pairs.pixel) ** 2
        losses[model] = np.average(squares / (1 + squares), weights=pairs.weights)
    lowest = min(losses.values())
    adequate = [model for model, loss in losses.items() if loss <= _ADEQUATE_LOSS * lowest]
    return adequate[-1 if losses.get("affine", 0) > _CURVED_LOSS * lowest else 0]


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
