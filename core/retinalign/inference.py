"""Exact tests and their intervals. The unit is the eye, since its pairs and their seeds are not independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array

SIGNIFICANCE = 0.05
# Differences are rounded so that their sizes sum to at most this, which keeps the exact distribution small.
_MAX_UNITS = 200_000
# Shares of up to 16 seeds, and of 32 or 64 starts, are whole multiples of its inverse.
_COMMON_DENOMINATOR = 720_720 * 4
_HALF_SAMPLES, _RESAMPLES = 20_000, 1000
# Resampling fewer eyes gives far too narrow an interval.
_MIN_EYES_TO_RESAMPLE = 5


def sign_flip_p(differences: Array) -> float:
    """The exact two-sided p of their sum, if each is as likely negative as positive.

    For differences of 1, 0 and -1 this is McNemar's exact test.
    """
    units = np.rint(differences * _COMMON_DENOMINATOR)
    if not (total := np.abs(units).sum()):
        return 1.0
    divisor = int(np.gcd.reduce(units.astype(np.int64))) if total < 2**62 else 1
    units = np.rint(units / max(divisor, total / _MAX_UNITS)).astype(int)
    chances, filled = np.zeros(np.abs(units).sum() + 1), 1
    chances[0] = 1
    for size in np.sort(np.abs(units[units != 0])).tolist():
        halves = chances[:filled] / 2
        chances[:filled] = halves
        chances[size : size + filled] += halves
        filled += size
    return min(1.0, 2 * float(chances[: min(units[units > 0].sum(), -units[units < 0].sum()) + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level that they are held to."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1))
    return [float(each) for each in np.minimum(adjusted, 1)[np.argsort(order)]]


@dataclass(frozen=True, eq=False)
class Paired:
    """A difference for each pair, and the eye that the pair is of."""

    differences: Array
    eyes: Array

    @property
    def mean(self) -> float:
        return float(self.differences.mean()) if len(self.differences) else math.nan

    @property
    def _by_eye(self) -> tuple[Array, Array]:
        eyes = np.unique(self.eyes, return_inverse=True)[1]
        return np.bincount(eyes, self.differences), np.bincount(eyes)

    @property
    def p(self) -> float:
        return sign_flip_p(self._by_eye[0]) if len(self.differences) else 1.0

    def interval(self, level: float = SIGNIFICANCE) -> tuple[float, float]:
        """The means that the test would not reject at this level: percentiles of random halves of the eyes.

        NaN where the eyes, or the halves, are too few for any to be rejected.
        """
        sums, counts = self._by_eye if len(self.differences) else (np.empty(0), np.empty(0))
        if 2.0 ** (1 - len(sums)) > level:
            return math.nan, math.nan
        if 2 ** len(sums) <= _HALF_SAMPLES:
            halves = (np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1).astype(np.uint8)
        else:
            halves = np.random.default_rng(0).integers(0, 2, (_HALF_SAMPLES, len(sums)), np.uint8)
        totals, sizes = np.concatenate(
            [part @ np.column_stack([sums, counts]) for part in np.array_split(halves, 20)]
        ).T
        means = np.sort(totals[sizes > 0] / sizes[sizes > 0])
        beyond = math.floor(level / 2 * (len(means) + 1)) - 1
        return (float(means[beyond]), float(means[-1 - beyond])) if beyond >= 0 else (math.nan, math.nan)


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, SIGNIFICANCE / 2) if count else 0.0
    return float(low), float(betaincinv(count + 1, total - count, 1 - SIGNIFICANCE / 2)) if count < total else 1.0


def bootstrap_interval(statistic: Callable[[Array], Array], count: int) -> tuple[float, float]:
    """The 95% percentile interval. `statistic` takes rows of indices into `count` items, and gives a value for each."""
    if not count:
        return math.nan, math.nan
    values = statistic(np.random.default_rng(0).integers(count, size=(_RESAMPLES, count)))
    low, high = np.percentile(values, (100 * SIGNIFICANCE / 2, 100 - 100 * SIGNIFICANCE / 2))
    return float(low), float(high)


def mean_interval(values: Array, eyes: Array) -> tuple[float, float]:
    """The 95% interval of a mean over pairs, from resampling their eyes. NaN where they are few, or all agree."""
    numbers = np.unique(eyes, return_inverse=True)[1]
    sums, counts = np.bincount(numbers, values), np.bincount(numbers)
    if len(sums) < _MIN_EYES_TO_RESAMPLE or not np.ptp(sums / counts):
        return math.nan, math.nan
    return bootstrap_interval(lambda rows: sums[rows].sum(axis=1) / counts[rows].sum(axis=1), len(sums))
