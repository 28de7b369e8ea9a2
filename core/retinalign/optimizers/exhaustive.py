"""A multi-resolution grid: every point of the whole box, then ever finer steps around the best."""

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
    return math.prod(counts) + len(spacings) * (len(_steps(problem)) + 1)


def exhaustive(problem: Problem) -> Array:
    counts, spacings = _plan(problem)
    # Points sit in the middle of equal cells, so that refining one can reach the whole of its cell.
    axes = [
        low + (np.arange(n) + 0.5) * (high - low) / n
        for low, high, n in zip(problem.low, problem.high, counts, strict=True)
    ]
    best, best_cost = _lowest(problem, np.array(list(itertools.product(*axes))))
    steps = _steps(problem)
    for spacing in spacings:
        points = np.clip(best + steps * spacing, problem.low, problem.high)
        costs = np.array(problem.costs(points))
        # The axes are nearly independent, so the better step along each, all taken at once, stands for the diagonals.
        is_taken = (costs < best_cost) & (costs < costs.reshape(-1, 2)[:, ::-1].ravel())
        together = best + (points - best)[is_taken].sum(axis=0)
        places = np.vstack([best, points, together])
        heights = [best_cost, *costs, *problem.costs(together[None])]
        best, best_cost = places[np.argmin(heights)], min(heights)
    return best


def _steps(problem: Problem) -> Array:
    """One back and one forth along each axis that is free."""
    axes = np.eye(problem.dimensions)[problem.high > problem.low]
    return np.stack([-axes, axes], axis=1).reshape(-1, problem.dimensions)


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
