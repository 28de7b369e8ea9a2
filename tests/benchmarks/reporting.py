"""Timing, and printing figures against their targets."""

import operator
import platform
import statistics
import sys
import time
from importlib import metadata
from pathlib import Path

from retinalign.work import CORES

# Every benchmark imports this module, and so finds the helpers of the tests too.
sys.path.insert(0, str(Path(__file__).parents[1]))

_COMPARISONS = {"≥": operator.ge, "≤": operator.le}
_missed = []


def describe_machine(*packages):
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "numba", *packages))
    print(f"{platform.platform()}, {CORES} cores, Python {platform.python_version()}, {versions}", flush=True)


def seconds(work, repeats=1):
    """The median time of `work`, after a warm-up if it is repeated."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[repeats > 1 :])


def note(what, value, unit=""):
    print(f"{what:74} {value:9.4g} {unit}", flush=True)


def check(what, value, comparison, target, unit=""):
    met = _COMPARISONS[comparison](value, target)
    note(what, value, f"{unit:4} target {comparison} {target:g}: {'met' if met else 'MISSED'}")
    if not met:
        _missed.append(what)


def finish():
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)
