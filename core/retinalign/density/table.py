"""The table of estimators, from which the window, the command line and studies take their lists."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from retinalign.additions import added
from retinalign.density.added import estimator_of
from retinalign.density.estimator import MAX_BINS, Estimator
from retinalign.density.histogram import histogram
from retinalign.density.neighbours import nearest_neighbours
from retinalign.density.parzen import bspline, gaussian_kde
from retinalign.density.rules import RULES
from retinalign.density.triangles import isocontour, isocontour_triple, np_windows, np_windows_triple
from retinalign.errors import SettingsError


@dataclass(frozen=True)
class Family:
    """Estimators written `name:N`. `offered` are the values of N in lists; any in `allowed` can be asked for."""

    title: str
    label: str
    summary: str
    offered: tuple[int, ...]
    allowed: range
    make: Callable[[str, str, str, int], Estimator]


_BIN_COUNTS = range(2, MAX_BINS + 1)

FAMILIES = {
    "fixed": Family(
        "Fixed bins",
        "{} fixed bins",
        "A histogram of {} equal bins over 0-255.",
        (256, 128, 64, 32, 16, 8, 4),
        _BIN_COUNTS,
        lambda name, label, summary, n: Estimator(name, label, summary, histogram, n, is_histogram=True),
    ),
    "kde": Family(
        "Kernel density",
        "KDE, {} bins wide",
        "The 256² histogram, smoothed by a Gaussian {} bins wide.",
        (9, 17, 33),
        range(3, MAX_BINS, 2),
        lambda name, label, summary, n: Estimator(name, label, summary, partial(gaussian_kde, n)),
    ),
    "knn": Family(
        "Nearest neighbours",
        "kNN, {} neighbours",
        "Each cell's density from the smallest window around it that holds {} samples.",
        (8, 16, 32),
        range(1, 10_001),
        lambda name, label, summary, n: Estimator(name, label, summary, partial(nearest_neighbours, n)),
    ),
    "bspline": Family(
        "Parzen windows",
        "B-spline, {} bins",
        "Each sample spread over four of {} bins by a cubic B-spline.",
        (32, 64),
        _BIN_COUNTS,
        lambda name, label, summary, n: Estimator(name, label, summary, bspline, n),
    ),
    "np-windows": Family(
        "Triangles",
        "NP-windows, {} bins",
        "Exact areas of the triangles between pixel centres, in {} bins (Dowson et al.).",
        (64,),
        _BIN_COUNTS,
        lambda name, label, summary, n: Estimator(name, label, summary, np_windows, n, triple=np_windows_triple),
    ),
    "isocontour": Family(
        "Level lines",
        "Isocontour, {} bins",
        "Exact areas between both images' level lines, at {} levels (Rajwade et al.).",
        (32, 64, 128, 256),
        _BIN_COUNTS,
        lambda name, label, summary, n: Estimator(name, label, summary, isocontour, n, triple=isocontour_triple),
    ),
}


def find_estimator(name: str) -> Estimator:
    """The estimator called, for example, "scott" or "kde:17"."""
    if name in RULES:
        rule = RULES[name]
        return Estimator(name, rule.label, rule.summary, histogram, rule=rule, is_histogram=True)
    if ":" not in str(name) and (own := added("rule", "estimator").get(name)):
        return estimator_of(own)
    kind, _, number = str(name).partition(":")
    if kind not in FAMILIES:
        choices = ", ".join([*RULES, *added("rule", "estimator"), *(f"{family}:N" for family in FAMILIES)])
        raise SettingsError(f"There is no estimator called {name!r}: choose from {choices}.")
    family = FAMILIES[kind]
    if not (number.isdecimal() and len(number) < 9 and int(number) in family.allowed):
        numbers = f"{'an odd' if family.allowed.step == 2 else 'a'} number from {family.allowed[0]}"
        example = f"{kind}:{family.offered[0]}"
        raise SettingsError(f"The {kind} estimator needs {numbers} to {family.allowed[-1]}, as in {example}.")
    return family.make(name, family.label.format(number), family.summary.format(number), int(number))


ESTIMATOR_GROUPS = {"Binning rules": tuple(RULES)} | {
    family.title: tuple(f"{kind}:{n}" for n in family.offered) for kind, family in FAMILIES.items()
}
ESTIMATORS = {name: find_estimator(name) for names in ESTIMATOR_GROUPS.values() for name in names}

# The rows of Table 1 in Legg et al., in its order.
LEGG_ESTIMATORS = (
    *(f"fixed:{n}" for n in FAMILIES["fixed"].offered),
    *("devroye", "doane", "freedman-diaconis", "scott", "scott-skew", "sturges", "sturges-kurtosis", "taylor"),
    *("kde:9", "kde:17", "kde:33", "knn:8", "knn:16", "knn:32", "np-windows:64"),
)
