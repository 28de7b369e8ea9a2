"""A multi-resolution grid: every point of the whole box, then of ever finer grids around the best."""

import itertools
import math

import numpy as np

from retinalign.arrays import Array
from retinalign.optimizers.problem import Problem

_REFINEMENT = 0.7
_BATCH = 64
# The first grid is widened by this factor until it has few enough points.
_SPACING_GROWTH = 1.05


def exhaustive_evaluations(problem: Problem) -> int:
    counts, spacings = _plan(problem)
    return math.prod(counts) + len(spacings) * len(_around(problem))


def exhaustive(problem: Problem) -> Array:
    counts, spacings = _plan(problem)
    # Points sit in the middle of equal cells, so that refining one can reach the whole of its cell.
    axes = [
        low + (np.arange(n) + 0.5) * (high - low) / n
        for low, high, n in zip(problem.low, problem.high, counts, strict=True)
    ]
    best, best_cost = _lowest(problem, np.array(list(itertools.product(*axes))))
    around = _around(problem)
    for spacing in spacings:
        point, cost = _lowest(problem, np.clip(best + around * spacing, problem.low, problem.high))
        if cost < best_cost:
            best, best_cost = point, cost
    return best


def _around(problem: Problem) -> Array:
    """A point's neighbours along one or two axes. The axes are nearly independent, so the rest add little."""
    moves = np.array(list(itertools.product(*[(0, -1, 1) if free else (0,) for free in problem.high > problem.low])))
    near: Array = moves[np.isin(np.abs(moves).sum(axis=1), (1, 2))]
    return near


def _plan(problem: Problem) -> tuple[list[int], list[float]]:
    """The first grid's points along each axis, equally spaced in pixels, and the spacing of each later grid."""
    widths = problem.high - problem.low
    spacing = 1.0
    while math.prod(counts := [2 * round(width / spacing / 2 - 0.49) + 1 for width in widths]) > problem.grid_points:
        spacing *= _SPACING_GROWTH
    rounds = math.ceil(math.log(2 * problem.tolerance / spacing, _REFINEMENT)) if widths.any() else 0
    return counts, [spacing * _REFINEMENT ** (index + 1) for index in range(rounds)]


def _lowest(problem: Problem, points: Array) -> tuple[Array, float]:
    costs = [cost for start in range(0, len(points), _BATCH) for cost in problem.costs(points[start : start + _BATCH])]
    return points[np.argmin(costs)], min(costs)
