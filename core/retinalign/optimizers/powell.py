"""Powell's conjugate directions."""

import numpy as np

from retinalign.arrays import Array
from retinalign.optimizers.problem import Problem

_MAX_EVALUATIONS_PER_DIMENSION = 300


def powell(problem: Problem) -> Array:
    from scipy.optimize import minimize

    return minimize(
        problem.cost,
        np.zeros(problem.dimensions),
        method="Powell",
        # scipy's line searches stop at 100 times xtol, relative to their step.
        options={
            "direc": np.diag(problem.steps),
            "xtol": 1e-3,
            "ftol": 1e-4,
            "maxfev": _MAX_EVALUATIONS_PER_DIMENSION * problem.dimensions,
        },
    ).x
