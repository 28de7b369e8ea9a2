"""The table of optimizers, from which the window, the command line and studies take their lists."""

from collections.abc import Callable
from dataclasses import dataclass

from retinalign.arrays import Array
from retinalign.optimizers.annealing import annealing, annealing_evaluations
from retinalign.optimizers.exhaustive import exhaustive, exhaustive_evaluations
from retinalign.optimizers.powell import powell
from retinalign.optimizers.problem import Problem
from retinalign.optimizers.simplex import expected_evaluations, simplex


@dataclass(frozen=True)
class Optimizer:
    """`evaluations` is exact for a grid, and otherwise an estimate for the progress bar."""

    name: str
    label: str
    summary: str
    minimise: Callable[[Problem], Array]
    evaluations: Callable[[Problem], int]
    is_grid: bool = False


OPTIMIZERS = {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer(
            "simplex", "Simplex", "Nelder-Mead: quick, and climbs the nearest peak.", simplex, expected_evaluations
        ),
        Optimizer(
            "annealing",
            "Annealing",
            "Random steps that cool, so it can leave a small peak; repeats under its seed.",
            annealing,
            annealing_evaluations,
        ),
        Optimizer(
            "powell",
            "Powell",
            "Line searches along conjugate directions.",
            powell,
            lambda problem: 2 * expected_evaluations(problem),
        ),
        Optimizer(
            "exhaustive",
            "Exhaustive",
            "Every point of a grid over the set ranges, then finer grids around the best.",
            exhaustive,
            exhaustive_evaluations,
            is_grid=True,
        ),
    )
}
