"""What every estimator shares.

An estimator takes two aligned 2-D arrays on a 0-255 scale. Their mask travels inside them: a pixel that is NaN in
either is left out. Subsampling is by a stride, because the continuous estimators need neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass

from retinalign.arrays import Array

MAX_BINS = 256


@dataclass(frozen=True)
class Bins:
    """Equal bins from `low` to `high`; values beyond fall in the end bins. `wanted` is the count before any cap."""

    count: int
    low: float = 0.0
    high: float = 255.0
    wanted: int | None = None

    @property
    def capped(self) -> bool:
        return self.wanted not in (None, self.count)

    @property
    def per_unit(self) -> float:
        return self.count / ((self.high - self.low) or 1.0)

    @property
    def axis(self) -> tuple[float, float]:
        """The slope and offset from a value to its position in bins. A value on an edge belongs to the bin above."""
        return self.per_unit, 1e-11 - self.low * self.per_unit


JointFunction = Callable[[Array, Array, Bins, Bins], Array]


@dataclass(frozen=True)
class Estimator:
    """`joint` gives weights whose rows follow the first image, and whose sum is the area compared, in pixels.

    `rule` chooses an image's bins from its samples and whether they are whole numbers; without one, `count` bins
    span 0-255.
    """

    name: str
    label: str
    summary: str
    joint: JointFunction
    count: int = MAX_BINS
    rule: Callable[[Array, bool], Bins] | None = None
    is_histogram: bool = False
    triple: Callable[[Array, Array, Array, Bins], Array] | None = None

    def bins(self, samples: Array, integers: bool = False) -> Bins:
        return Bins(self.count) if self.rule is None else self.rule(samples, integers)
