"""Nelder and Mead's simplex."""

import numpy as np

from retinalign.arrays import Array
from retinalign.optimizers.problem import Problem


def simplex(problem: Problem) -> Array:
    from scipy.optimize import minimize

    first = np.vstack([np.zeros(problem.dimensions), np.diag(problem.steps)])
    return minimize(
        problem.cost,
        first[0],
        method="Nelder-Mead",
        options={
            "initial_simplex": first,
            "xatol": problem.tolerance,
            "fatol": np.inf,
            "maxfev": 200 * problem.dimensions,
        },
    ).x


def expected_evaluations(problem: Problem) -> int:
    """About what the simplex needs to shrink to the tolerance, as measured on retinal pairs."""
    return round(float(problem.dimensions * (5 + 2.5 * np.log2(max(problem.steps.max() / problem.tolerance, 2)))))
