"""Estimators made from the user's own functions."""

import math
from functools import partial

import numpy as np

from retinalign.additions import Addition
from retinalign.arrays import Array
from retinalign.density.estimator import MAX_BINS, Bins, Estimator
from retinalign.density.histogram import histogram
from retinalign.density.rules import Rule, Sample


def estimator_of(addition: Addition) -> Estimator:
    name, label, summary = addition.name, addition.label, addition.summary
    if addition.kind == "rule":
        rule = Rule(name, label, summary, partial(_count, addition))
        return Estimator(name, label, summary, histogram, rule=rule, is_histogram=True)
    trial = np.random.default_rng(0).uniform(0, 255, (2, 1000))
    return Estimator(name, label, summary, partial(_joint, addition), len(_weights(addition, *trial)))


def _count(addition: Addition, sample: Sample) -> float:
    count = addition.call(sample.values[~np.isnan(sample.values)].astype(float))
    if not isinstance(count, int | float | np.number) or math.isnan(count):
        raise addition.error(f"must return a number of bins, not {count!r:.60}")
    return max(float(count), 2.0)


def _weights(addition: Addition, a: Array, b: Array) -> Array:
    if isinstance(returned := addition.call(a, b), tuple):
        raise addition.error("must return one array: of np.histogram2d's three, the first")
    weights = np.asarray(returned)
    is_square = weights.ndim == 2 and 2 <= len(weights) == weights.shape[1] <= MAX_BINS
    if not (is_square and weights.dtype.kind in "buif" and weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise addition.error(f"must return a square array of weights, 2 to {MAX_BINS} a side, none of them negative")
    return weights.astype(float, order="C")


def _joint(addition: Addition, a: Array, b: Array, bins_a: Bins, bins_b: Bins) -> Array:
    both = ~np.isnan(a + b)
    if not both.any():
        return np.zeros((bins_a.count, bins_b.count))
    weights = _weights(addition, a[both].astype(float), b[both].astype(float))
    if len(weights) != bins_a.count:
        raise addition.error("must return an array of the same size every time")
    return np.asarray(weights * (np.count_nonzero(both) / weights.sum()))
