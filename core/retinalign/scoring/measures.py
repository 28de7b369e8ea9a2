"""The table of measures. Each takes the weights of a joint distribution, of any positive sum. Entropies are in bits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from retinalign.additions import Addition, added
from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.errors import SettingsError

_MANTISSA_BITS = 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    summary: str
    score: Callable[[Array], float]
    maximised: bool = True
    unit: str = "bits"

    @property
    def axis_label(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def entropies(joint: Array) -> tuple[float, float, float]:
    """H(A), H(B) and H(A, B), with the marginals as the sums of the rows and of the columns."""
    return _entropies(joint, np.empty(joint.shape[0]), np.zeros(joint.shape[1]))


def _mutual_information(joint: Array) -> float:
    a, b, both = entropies(joint)
    return max(a + b - both, 0.0)


def _normalised_mutual_information(joint: Array) -> float:
    a, b, both = entropies(joint)
    return (a + b) / both if both > _ROUNDING else 1.0


def _rho(joint: Array) -> float:
    a, b, both = entropies(joint)
    return 2 * both - a - b


def _renyi(alpha: float, joint: Array) -> float:
    def entropy(weights: Array) -> float:
        present = weights[weights > 0]
        largest = present.max()  # factored out, so that a high order cannot underflow
        return (math.log2(np.sum((present / largest) ** alpha)) + alpha * math.log2(largest / total)) / (1 - alpha)

    total = joint.sum()
    return entropy(joint.sum(axis=1)) + entropy(joint.sum(axis=0)) - entropy(joint)


def _cross_cumulative_residual_entropy(joint: Array) -> float:
    # With R(a, b) = P(A > a, B = b): E[ε(A | B)] = -Σ R log R + Σ_b (Σ_a R) log P(b).
    probabilities = joint / joint.sum()
    residual = np.ascontiguousarray(np.cumsum(probabilities[:0:-1], axis=0))
    columns = probabilities.sum(axis=0)
    conditional = residual.sum(axis=0) @ np.log2(np.where(columns > 0, columns, 1)) - _sum_x_log_x(residual.ravel())
    return float(-_sum_x_log_x(residual.sum(axis=1)) - conditional)


def _own_score(addition: Addition, joint: Array) -> float:
    score = addition.call(joint / joint.sum())
    if not isinstance(score, int | float | np.number) or not math.isfinite(score):
        raise addition.error(f"must return a finite number, not {score!r:.60}")
    return float(score)


def find_measure(name: str) -> Measure:
    """The measure called, for example, "nmi" or "renyi:2"."""
    if name in _PLAIN:
        return _PLAIN[name]
    if ":" not in str(name) and (own := added("measure").get(name)):
        return Measure(name, own.label, own.summary, partial(_own_score, own), own.maximised, unit="")
    kind, _, order = str(name).partition(":")
    if kind != "renyi":
        choices = ", ".join([*_PLAIN, *added("measure"), "renyi:ALPHA"])
        raise SettingsError(f"There is no measure called {name!r}: choose from {choices}.")
    try:
        alpha = float(order)
    except ValueError:
        alpha = math.nan
    if not 0 < alpha <= 100:
        raise SettingsError("The renyi measure needs an order above 0 and at most 100, as in renyi:2.")
    summary = f"MI from Rényi entropies of order {alpha:g}; it can be negative."
    return Measure(
        name, f"Rényi MI, α = {alpha:g}", summary, _mutual_information if alpha == 1 else partial(_renyi, alpha)
    )


_PLAIN = {
    measure.name: measure
    for measure in (
        Measure("mi", "MI", "Mutual information, H(A) + H(B) − H(A,B).", _mutual_information),
        Measure(
            "nmi",
            "NMI",
            "Normalised MI, (H(A) + H(B)) / H(A,B), which the size of the overlap sways less.",
            _normalised_mutual_information,
            unit="",
        ),
        Measure("joint-entropy", "Joint entropy", "H(A,B), minimised.", lambda joint: entropies(joint)[2], False),
        Measure(
            "normalised-joint-entropy",
            "Normalised joint entropy",
            "H(A,B) over ½ log₂ of the number of cells, minimised.",
            lambda joint: entropies(joint)[2] / (math.log2(joint.size) / 2),
            False,
            unit="",
        ),
        Measure("rho", "ρ", "The distance 2 H(A,B) − H(A) − H(B), minimised.", _rho, False),
        Measure(
            "ccre",
            "CCRE",
            "Cross cumulative residual entropy: MI's counterpart for cumulative distributions.",
            _cross_cumulative_residual_entropy,
            unit="bins·bits",
        ),
    )
}
MEASURES = _PLAIN | {name: find_measure(name) for name in ("renyi:0.5", "renyi:2")}


@helper
def _log2(value: float) -> float:
    """A logarithm, exact to rounding, that vectorises where the C library's cannot. It is finite at 0."""
    # value = 2^e · m with m within √2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits = np.float64(value).view(np.int64)
    biased = np.uint64(bits - _ROOT_HALF_BITS + (1023 << _MANTISSA_BITS)) >> np.uint64(_MANTISSA_BITS)
    mantissa = np.int64(bits - ((np.int64(biased) - 1023) << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * series)))
    return (np.int32(biased) - 1023.0) + s * series * 2.8853900817779268


@helper
def _x_log_x(weights: Array) -> tuple[float, float]:
    """Σ w log2 w, and Σ w."""
    information = total = 0.0
    for i in range(len(weights)):
        information += weights[i] * _log2(weights[i])
        total += weights[i]
    return information, total


@kernel
def _sum_x_log_x(weights: Array) -> float:
    return _x_log_x(weights)[0]


@kernel
def _entropies(joint: Array, rows: Array, columns: Array) -> tuple[float, float, float]:
    both = 0.0
    for i in range(len(rows)):
        row, total = joint[i], 0.0
        for j in range(len(columns)):
            columns[j] += row[j]
            total += row[j]
        rows[i] = total
        if total > 0:
            both += _x_log_x(row)[0]
    first, total = _x_log_x(rows)
    whole = _log2(total)
    return whole - first / total, whole - _x_log_x(columns)[0] / total, whole - both / total
