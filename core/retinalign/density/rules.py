"""The rules that choose a histogram's number of bins from its samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.density.estimator import MAX_BINS, Bins


class Sample:
    """The statistics of the values that are not NaN."""

    def __init__(self, values: Array) -> None:
        self.values = values.ravel()
        count, self.low, self.high, second, third, fourth = _moments(self.values)
        self.n: int = count
        self.sigma: float = math.sqrt(second)
        self.skewness = third / (self.sigma**3 or 1)
        self.kurtosis = fourth / (second**2 or 1)

    def bins_of_width(self, factor: float) -> float:
        """How many bins of width `factor`·n^(-1/3) cover the range."""
        return (self.high - self.low) * math.cbrt(self.n) / factor


def _sturges(sample: Sample) -> float:
    return 1 + math.log2(sample.n)


def _doane(sample: Sample) -> float:
    n = sample.n
    spread = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _sturges(sample) + math.log2(1 + abs(sample.skewness) / spread)


def _sturges_kurtosis(sample: Sample) -> float:
    return _sturges(sample) + math.log2(1 + sample.kurtosis * math.sqrt(sample.n / 6))


def _scott(sample: Sample) -> float:
    return sample.bins_of_width(3.49 * sample.sigma)


def _scott_skew(sample: Sample) -> float:
    # With t = √(e^(s²) - 1) the log-normal's skewness is t³ + 3t, which the hyperbolic sine inverts.
    t = 2 * math.sinh(math.asinh(abs(sample.skewness) / 2) / 3)
    if t < 1e-6:
        return _scott(sample)
    s2 = math.log1p(t * t)
    factor = math.cbrt(2 / (s2 + 2)) * math.sqrt(s2) / (math.exp(1.25 * s2) * t)
    return _scott(sample) / factor


def _freedman_diaconis(sample: Sample) -> float:
    # A vectorised sort beats np.percentile's selection several times over.
    ordered = np.sort(sample.values)  # NaN goes last
    first, third = (
        ordered[int(at)] + at % 1 * (float(ordered[math.ceil(at)]) - float(ordered[int(at)]))
        for at in ((sample.n - 1) * 0.25, (sample.n - 1) * 0.75)
    )
    return sample.bins_of_width(2 * float(third - first)) if third > first else _scott(sample)


@dataclass(frozen=True)
class Rule:
    name: str
    label: str
    summary: str
    count: Callable[[Sample], float]

    def __call__(self, values: Array, integers: bool) -> Bins:
        sample = Sample(values)
        if sample.n < 3 or sample.high == sample.low or sample.sigma == 0:
            return Bins(2, sample.low, sample.high)
        wanted = math.ceil(min(self.count(sample), 1e9) - 1e-9)
        most = min(MAX_BINS, int(sample.high - sample.low) + 1) if integers else MAX_BINS
        return Bins(max(2, min(wanted, most)), sample.low, sample.high, wanted)


RULES = {
    rule.name: rule
    for rule in (
        Rule("scott", "Scott", "Bins of width 3.49 σ n^(-1/3): the best for normal data.", _scott),
        Rule("scott-skew", "Scott with skewness", "Scott's bins, narrowed as the values are more skewed.", _scott_skew),
        Rule(
            "freedman-diaconis",
            "Freedman-Diaconis",
            "Bins of width 2 IQR n^(-1/3), which outliers do not sway.",
            _freedman_diaconis,
        ),
        Rule(
            "devroye",
            "Devroye",
            "Bins of width 2.72 σ n^(-1/3), a little finer than Scott's.",
            lambda sample: sample.bins_of_width(2.72 * sample.sigma),
        ),
        Rule(
            "taylor",
            "Taylor",
            "Bins of width 2.29 σ^(2/3) n^(-1/3): so fine that they are usually capped.",
            lambda sample: sample.bins_of_width(2.29 * sample.sigma ** (2 / 3)),
        ),
        Rule("sturges", "Sturges", "1 + log₂ n bins: few, and set by the number of pixels alone.", _sturges),
        Rule("doane", "Doane", "Sturges' bins, and more as the values are more skewed.", _doane),
        Rule(
            "sturges-kurtosis",
            "Sturges with kurtosis",
            "Sturges' bins, and more as the values are more peaked.",
            _sturges_kurtosis,
        ),
    )
}


@kernel
def _moments(values: Array) -> tuple[int, float, float, float, float, float]:
    """Of the values that are not NaN: their number, lowest and highest, and second, third and fourth central moments.

    One pass of sums is enough, because sums taken about the middle of the range lose few digits.
    """
    low, high = np.inf, -np.inf
    for value in values:
        low, high = (value if value < low else low), (value if value > high else high)
    low, high = (low, high) if low <= high else (0.0, 0.0)
    middle = (low + high) / 2
    count = first = second = third = fourth = 0.0
    for i in range(len(values)):
        offset = values[i] - middle
        count += 1.0 if offset == offset else 0.0
        offset = offset if offset == offset else 0.0
        square = offset * offset
        first, second, third, fourth = first + offset, second + square, third + square * offset, fourth + square**2
    n = max(count, 1.0)
    mean, second, third, fourth = first / n, second / n, third / n, fourth / n
    return (
        int(count),
        low,
        high,
        max(second - mean**2, 0.0),
        third - 3 * mean * second + 2 * mean**3,
        fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4,
    )
