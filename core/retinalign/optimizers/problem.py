"""What an optimizer is given."""

from collections.abc import Callable
from dataclasses import dataclass

from retinalign.arrays import Array


@dataclass(frozen=True, eq=False)
class Problem:
    """`costs` takes (N, dimensions) points and gives N costs, so that a batch can use every core.

    `steps` is the size of the first move along each axis, `reach` how far a global search should stray, and `low`
    and `high` the box that a grid covers, with at most `grid_points` points at first.
    """

    costs: Callable[[Array], list[float]]
    steps: Array
    reach: float
    low: Array
    high: Array
    grid_points: int
    tolerance: float
    seed: tuple[int, ...]

    @property
    def dimensions(self) -> int:
        return len(self.steps)

    def cost(self, point: Array) -> float:
        return self.costs(point[None])[0]
