"""The plots of capture maps."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from retinalign.arrays import Array
from retinalign.display.figures import Curves, Figure, HeatMap, Marker, Series
from retinalign.display.panels import START_MARKER, TRIAL_MARKER, improvements
from retinalign.errors import SettingsError
from retinalign.registration.capture import MAX_START_SHARE, REACHED_SHARE, Capture, Outcome
from retinalign.registration.trace import Steps
from retinalign.scoring.measures import find_measure
from retinalign.scoring.surface import AXES

OUTCOME_MARKERS: dict[Outcome, Marker] = {
    "reached": Marker("Reached the truth", np.empty((0, 2)), "o", "#ffffff"),
    "search": Marker("The search failed", np.empty((0, 2)), "x", "#ff9d3c"),
    "measure": Marker("The measure prefers a wrong pose", np.empty((0, 2)), "s", "#ff4d6d"),
}
_DISTANCE_BANDS = 6


def describe_degradation(noise: float, blur: float) -> str:
    """Empty if nothing was added."""
    added = [f"noise of variance {noise:.2g}"] * bool(noise) + [f"a blur of σ {blur:g} px"] * bool(blur)
    return f"The SLO has {' and '.join(added)} added" if added else ""


def conditions_of(capture: Capture) -> str:
    settings, added = capture.settings, describe_degradation(capture.noise, capture.blur)
    text = (
        f"{settings.protocol.label} preset, {settings.optimizer}, {len(capture.attempts)} starts, seed {capture.seed}"
    )
    text += ", around the automatic result" * capture.truth_is_automatic
    return f"{text}. {added}" if added else text


def capture_map(capture: Capture) -> HeatMap:
    """The starts on the coarsest level's surface, each marked by its outcome."""
    try:
        value_label = find_measure(capture.settings.measure).axis_label
    except SettingsError:  # a measure of the user's that is not installed here
        value_label = capture.settings.measure
    starts, outcomes = capture.starts, capture.outcomes
    markers = tuple(
        dataclasses.replace(each, points=starts[outcomes == name]) for name, each in OUTCOME_MARKERS.items()
    )
    title = f"{capture.settings.estimator_label}: {capture.success:.0%}"
    axes = AXES["dx"], AXES["dy"], value_label, capture.axis, capture.axis
    middle = "Automatic result" if capture.truth_is_automatic else "Ground truth"
    return HeatMap(
        title, *axes, capture.surface, truth=(0, 0), truth_label=middle, contours=False, markers=markers, is_square=True
    )


def describe_attempt(capture: Capture, index: int) -> str:
    attempt = capture.attempts[index]
    start, end = math.hypot(*attempt.start), math.hypot(*attempt.end)
    endings = {
        "reached": f"it reached the truth, to within {end:.1f} px",
        "search": f"it stopped {end:.0f} px away, although the truth scores better: the search failed",
        "measure": f"it ended {end:.0f} px away, where the score is better than at the truth: the measure misleads",
    }
    return f"Start {index + 1}, {start:.0f} px from the truth: {endings[attempt.outcome]}."


def attempt_map(capture: Capture, index: int, steps: Steps) -> HeatMap:
    """One start's run so far, on the capture's surface."""
    start, places = np.array([capture.attempts[index].start]), steps.places(np.zeros((1, 2)))[:, 0]
    shifts = places - places[0] + start
    markers = dataclasses.replace(TRIAL_MARKER, points=shifts), dataclasses.replace(START_MARKER, points=start)
    trail = shifts[improvements(steps, find_measure(capture.settings.measure))]
    return dataclasses.replace(
        capture_map(capture),
        markers=markers,
        trail=trail,
        result=tuple(trail[-1]) if len(trail) else None,
        contours=True,
    )


def success_by_distance(captures: Sequence[Capture]) -> tuple[Array, Array]:
    """The middle of each band of distance, and the success in it, both in percent."""
    distances = np.concatenate([np.hypot(*each.starts.T) / each.width for each in captures])
    reached, edges = (
        np.concatenate([each.reached for each in captures]),
        np.linspace(REACHED_SHARE, MAX_START_SHARE, _DISTANCE_BANDS + 1),
    )
    counts, successes = (np.histogram(distances, edges, weights=weights)[0] for weights in (None, reached * 1.0))
    return 50 * (edges[1:] + edges[:-1])[counts > 0], 100 * successes[counts > 0] / counts[counts > 0]


def success_curves(groups: Mapping[str, Sequence[Capture]]) -> Curves:
    series = tuple(Series(label, *success_by_distance(each), "joined dots") for label, each in groups.items() if each)
    return Curves("", "Distance (% of the SLO's width)", "Reached the truth (%)", series, from_zero=True)


def curves_of(captures: Sequence[Capture]) -> Curves:
    return success_curves({each.settings.estimator_label: [each] for each in captures})


def maps_figure(captures: Sequence[Capture]) -> Figure:
    panels = tuple(dataclasses.replace(capture_map(each), has_colour_bar=False) for each in captures)
    key = f"{panels[0].value_label}, from each map's lowest (dark) to its highest; blank where a pose is not allowed"
    title = f"{conditions_of(captures[0])}. Colour: {key}"
    return Figure(title, panels, min(len(panels), 3 if len(panels) in (5, 6, 9) else 4), shares_axes=True)


def curves_figure(captures: Sequence[Capture]) -> Figure:
    return Figure(conditions_of(captures[0]), (curves_of(captures),))
