"""Nelder and Mead's simplex."""

import numpy as np

from retinalign.arrays import Array
from retinalign.optimizers.problem import Problem

_MAX_EVALUATIONS_PER_DIMENSION = 200
# A corner's cost, and its place.
_Corner = tuple[float, list[float]]


def simplex(problem: Problem) -> Array:
    """It takes scipy's steps, but on plain floats: scipy's arrays cost as much a step as a coarse level's MI."""
    evaluations = 0

    def corner(place: list[float]) -> _Corner:
        nonlocal evaluations
        evaluations += 1
        return problem.costs(np.array([place]))[0], place

    def between(start: list[float], end: list[float], share: float) -> _Corner:
        return corner([(1 - share) * a + share * b for a, b in zip(start, end, strict=True)])

    corners = [*map(corner, np.vstack([np.zeros(problem.dimensions), np.diag(problem.steps)]).tolist())]
    while True:
        corners.sort(key=lambda each: each[0])
        (least, best), (greatest, worst) = corners[0], corners[-1]
        size = max(abs(a - b) for _, place in corners[1:] for a, b in zip(place, best, strict=True))
        if size <= problem.tolerance or evaluations >= _MAX_EVALUATIONS_PER_DIMENSION * len(best):
            return np.array(best)
        middle = [sum(values) / len(best) for values in zip(*(place for _, place in corners[:-1]), strict=True)]
        reflected = between(middle, worst, -1)
        if reflected[0] < least:
            corners[-1] = min(reflected, between(middle, worst, -2), key=lambda each: each[0])
        elif reflected[0] < corners[-2][0]:
            corners[-1] = reflected
        else:
            is_outside = reflected[0] < greatest
            contracted = between(middle, worst, -0.5 if is_outside else 0.5)
            if contracted[0] <= reflected[0] if is_outside else contracted[0] < greatest:
                corners[-1] = contracted
            else:
                corners[1:] = [between(best, place, 0.5) for _, place in corners[1:]]


def expected_evaluations(problem: Problem) -> int:
    """About what the simplex needs to shrink to the tolerance, as measured on retinal pairs."""
    return round(float(problem.dimensions * (5 + 2.5 * np.log2(max(problem.steps.max() / problem.tolerance, 2)))))
