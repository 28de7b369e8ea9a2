"""Classical simulated annealing: Gaussian steps, the Metropolis rule, and geometric cooling."""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.optimizers.problem import Problem
from retinalign.optimizers.simplex import expected_evaluations

_EVALUATIONS_VS_SIMPLEX = 6
_PROBES = 12
_COOLING = 1e-4


def annealing_evaluations(problem: Problem) -> int:
    return _EVALUATIONS_VS_SIMPLEX * expected_evaluations(problem)


def annealing(problem: Problem) -> Array:
    random = np.random.default_rng(problem.seed)
    count = annealing_evaluations(problem) - _PROBES - 1
    directions = random.standard_normal((count + _PROBES, problem.dimensions)) / math.sqrt(problem.dimensions)
    best = current = np.zeros(problem.dimensions)
    best_cost = current_cost = problem.cost(current)
    # The first temperature accepts a small one of the changes that the first steps bring about a third of the time.
    changes = np.abs(np.array(problem.costs(problem.reach * directions[count:])) - current_cost)
    temperatures = max(float(np.percentile(changes, 25)), 1e-12) * np.geomspace(1, _COOLING, count)
    steps = np.geomspace(problem.reach, problem.tolerance, count)[:, None] * directions[:count]
    for index, (step, allowance) in enumerate(zip(steps, temperatures * random.exponential(size=count), strict=True)):
        if index == count // 2:  # the steps are now too short to leave a basin, so finish in the best one seen
            current, current_cost = best, best_cost
        cost = problem.cost(current + step)
        if cost < current_cost + allowance:
            current, current_cost = current + step, cost
            if cost < best_cost:
                best, best_cost = current, cost
    return best
