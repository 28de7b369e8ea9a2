"""Capture maps of one or several estimators on a pair, and their ranking."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array, Table
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping, as_mapping
from retinalign.images.prepared import PreparedImage
from retinalign.inference import bootstrap_interval, share_interval
from retinalign.registration.capture import Capture
from retinalign.registration.capture_trial import CaptureTrial, seeded_starts
from retinalign.registration.comparison import Overlap
from retinalign.registration.pipeline import Source, prepare_pair, register
from retinalign.registration.settings import Settings
from retinalign.registration.verdict import Provenance, Verdict, judge

# The capture range is the distance within which this share of the starts reach the truth.
_RANGE_SUCCESS = 0.9
_STARTS_PER_REPORT = 16
# By the heading of each figure of the ranking, which is followed by the two ends of its interval.
_SCREEN_DECIMALS = {"Success (%)": 0, "Range (%)": 1, "Error (px)": 2, "Time (ms)": 0}


def capture(
    fundus: Source,
    slo: Source,
    *,
    truth: Mapping | ArrayLike | None = None,
    starts: int = 64,
    seed: int = 0,
    settings: Settings | None = None,
    **options: Any,
) -> Capture:
    """Run one estimator from many starts around the truth, and note which of them reach it.

    Parameters
    ----------
    fundus, slo : path, array, Image or PreparedImage
        The reference and the floating image.
    truth : Mapping or (3, 3) array, optional
        From SLO points to fundus points. By default the automatic result stands in for it.
    starts, seed : int
        The number of starts, 1 to 4,096, and their seed. The same two give every estimator the same starts, up to 20%
        of the SLO's width from the truth.
    settings : Settings, optional
        As in `register`.
    **options
        Fields of `Settings`, as in `register`, but the preset is "legg" unless another is named.

    Returns
    -------
    Capture

    Examples
    --------
    >>> ra.capture("fundus.png", "slo.png", starts=16, estimator="sturges").success
    """
    settings = Settings.of(**{"preset": "legg"} | options) if settings is None else settings.changed(**options)
    reference, floating = prepare_pair(fundus, slo, settings)
    pose = automatic_truth(reference, floating) if truth is None else as_mapping(truth)
    found = capture_of(reference, floating, settings, pose, starts, seed)
    if not found.success and truth is not None:
        given, inverse = (
            judge(Overlap(reference, floating, each), Provenance.HAND) for each in (pose, pose.inverted())
        )
        if given.verdict == Verdict.FAILED and inverse.verdict != Verdict.FAILED:
            raise InputError(
                "The vessels line up only under the inverse of `truth`: it must map the SLO to the fundus."
            )
    return dataclasses.replace(found, truth_is_automatic=truth is None)


def automatic_truth(reference: PreparedImage, floating: PreparedImage) -> Mapping:
    if (result := register(reference, floating)).verdict == Verdict.FAILED:
        raise InputError("These images have no ground truth and do not align automatically: align them by hand first.")
    return result.transform


def capture_of(
    reference: PreparedImage,
    floating: PreparedImage,
    settings: Settings,
    truth: Mapping,
    count: int,
    seed: int,
    report: Callable[[Capture], object] = lambda _: None,
) -> Capture:
    """`report` gets the map as it fills in."""
    trial = CaptureTrial(reference, floating, settings, truth)
    found = Capture(settings, truth, trial.width, seed)
    for number, (x, y) in enumerate(seeded_starts(count, seed, trial.width).tolist()):
        found = dataclasses.replace(found, attempts=(*found.attempts, trial.attempt((x, y), number)))
        if number % _STARTS_PER_REPORT == 0:
            report(found)
        if not found.surface_data:
            found = dataclasses.replace(found, surface_data=trial.surface_data(found.axis))
    return found


def capture_ranges(distances: Array, reached: Array) -> Array:
    """Along the last axis: the largest distance within which nine in ten of the starts reached the truth."""
    order = np.argsort(distances, axis=-1)
    distances, reached = (np.take_along_axis(each, order, -1) for each in (distances, reached))
    shares = np.cumsum(reached, axis=-1) / np.arange(1, reached.shape[-1] + 1)
    return np.asarray(np.where((shares >= _RANGE_SUCCESS) & reached, distances, 0).max(axis=-1, initial=0))


def capture_range(each: Capture) -> float:
    """In percent of the SLO's width."""
    return float(capture_ranges(100 * np.hypot(*each.starts.T) / each.width, each.reached))


def final_errors(each: Capture) -> Array:
    """Of the starts that reached the truth, in reference pixels."""
    return np.asarray(np.hypot(*each.ends[each.reached].T))


def ranking(captures: Sequence[Capture]) -> Table:
    """By success, then capture range, final error and time. Each has its 95% interval over the starts."""
    lines = sorted((_figures(each) for each in captures if each.attempts), key=lambda line: line[0])
    header = ["Rank", "Estimator"]
    for name in _SCREEN_DECIMALS:
        header += [name, f"{name.split()[0]}, low", f"{name.split()[0]}, high"]
    return [(*header, "Search failed", "Measure misled"), *((rank, *line) for rank, (_, line) in enumerate(lines, 1))]


def readable_ranking(table: Table) -> Table:
    """For the screen: each value with its interval in one cell, and the failures in one."""

    def joined(values: Sequence[object], digits: int) -> str:
        return "–" if values[0] != values[0] else "{:.{d}f}  ({:.{d}f}–{:.{d}f})".format(*values, d=digits)

    header, *lines = table
    places = {header.index(heading): digits for heading, digits in _SCREEN_DECIMALS.items()}
    label, search, measure = map(header.index, ("Estimator", "Search failed", "Measure misled"))
    readable = (
        (
            line[label],
            *(joined(line[at : at + 3], digits) for at, digits in places.items()),
            f"{line[search]} search, {line[measure]} measure",
        )
        for line in lines
    )
    return [("Estimator", *_SCREEN_DECIMALS, "Failures"), *readable]


def _figures(each: Capture) -> tuple[tuple[float, ...], tuple[object, ...]]:
    """What it is ranked by, and its line of the table."""
    distances, reached, errors = 100 * np.hypot(*each.starts.T) / each.width, each.reached, final_errors(each)
    times, count = 1000 * np.array([attempt.seconds for attempt in each.attempts]), len(reached)
    error = float(np.median(errors)) if len(errors) else math.nan
    columns = (
        (100 * each.success, *(100 * end for end in share_interval(int(reached.sum()), count))),
        (capture_range(each), *bootstrap_interval(lambda rows: capture_ranges(distances[rows], reached[rows]), count)),
        (error, *bootstrap_interval(lambda rows: np.median(errors[rows], axis=1), len(errors))),
        (times.mean(), *bootstrap_interval(lambda rows: times[rows].mean(axis=1), count)),
    )
    numbers = (
        round(float(value), digits) for values, digits in zip(columns, (1, 1, 2, 1), strict=True) for value in values
    )
    failures = (int(np.sum(each.outcomes == cause)) for cause in ("search", "measure"))
    sort_key = -each.success, -capture_range(each), float(np.nan_to_num(error)), float(times.mean())
    return sort_key, (each.settings.estimator_label, *numbers, *failures)
