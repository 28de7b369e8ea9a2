"""The plots of one run: its surface, cuts, convergence and joint distribution."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from retinalign.arrays import Array
from retinalign.density.estimator import Bins
from retinalign.display.figures import (
    RESULT_COLOUR,
    TRUTH_COLOUR,
    Curves,
    Figure,
    HeatMap,
    Marker,
    Series,
    VerticalLine,
)
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of
from retinalign.registration.result import Run
from retinalign.registration.trace import Stage, Steps
from retinalign.scoring.measures import Measure
from retinalign.scoring.objective import Joint, Objective
from retinalign.scoring.surface import AXES, PoseGrid

_NEAR_CELLS, _WHOLE_CELLS = 33, 81
_NEAR_PIXELS = 12
# A typical point's distance from the centre, over a corner's. It makes a turn move the image as far as a shift does.
_TYPICAL_RADIUS_SHARE = 0.6
_MAX_ANGLE, _MAX_SCALE_CHANGE = 40, 0.5
# A trail's surface holds this percentile of its poses, with a margin.
_TRAIL_PERCENTILE, _TRAIL_MARGIN = 90, 1.15
_MAX_DOTS = 400
_SHORT_SIZES = {8: "⅛ size", 4: "¼ size", 2: "½ size", 1: "full size"}
TRIAL_MARKER = Marker("Trial poses", np.empty((0, 2)), ".", "#101010")
START_MARKER = Marker("Start", np.empty((0, 2)), "^", "#ffffff")
AUTOMATIC_MARKER = Marker("Automatic result", np.empty((0, 2)), "*", "#5ee6ff")
_BAR_COLOUR = (130, 139, 157, 255)


def surface_grid(
    objective: Objective,
    origin: Mapping,
    shapes: tuple[tuple[int, int], tuple[int, int]],
    axes: Sequence[str] = ("dx", "dy"),
    *,
    whole: bool = False,
    reach: float = 0,
) -> PoseGrid:
    """The neighbourhood of a pose, or all of the reference. `shapes` are the reference's and the floating image's.

    The neighbourhood takes in shifts of up to `reach`.
    """
    cells = _WHOLE_CELLS if whole else _NEAR_CELLS
    centre, steps = centre_of(shapes[1]), np.linspace(-1, 1, cells)
    near = max(_NEAR_PIXELS * objective.reference.pixel_size, reach)
    turn = near / (np.linalg.norm(centre) * origin.scale_at(centre) * _TYPICAL_RADIUS_SHARE)
    values = {
        "dx": near * steps,
        "dy": near * steps,
        "angle": np.degrees(turn) * steps,
        "scale": 1 + min(turn, _MAX_SCALE_CHANGE) * steps,
    }
    if whole:
        # Whole steps from the pose, so that one cell is the pose itself: the peak is narrower than a cell.
        for name, side, at in zip(("dx", "dy"), shapes[0][::-1], origin(centre), strict=True):
            step = side / (cells - 1)
            values[name] = (np.arange(cells) - np.clip(round(at / step), 0, cells - 1)) * step
        values |= {"angle": _MAX_ANGLE * steps, "scale": 1 + _MAX_SCALE_CHANGE * steps}
    return PoseGrid(origin, centre, {name: values[name] for name in axes})


def surface_panel(
    grid: PoseGrid,
    scores: Array,
    measure: Measure,
    *,
    steps: Steps | None = None,
    result: Mapping | None = None,
    truth: Mapping | None = None,
    title: str = "",
    automatic: Mapping | None = None,
    with_trials: bool = False,
) -> HeatMap:
    """`with_trials` marks every pose that the latest stage has tried."""
    (x_name, x), (y_name, y) = grid.axes.items()

    def place(pose: Mapping | None) -> tuple[float, float] | None:
        return None if pose is None else tuple(grid.coordinates(pose(grid.probes)[None])[0].tolist())

    trail, markers = None, []
    if steps is not None and len(best := improvements(steps, measure)):
        places, stage = steps.places(grid.probes), steps.stages[-1]
        trail = grid.coordinates(places[best])
        if with_trials and stage.kind == "global":
            tried = places[stage.first :: 1 + (len(steps) - stage.first) // _MAX_DOTS]
            markers.append(dataclasses.replace(TRIAL_MARKER, points=grid.coordinates(tried)))
        markers.append(dataclasses.replace(START_MARKER, points=trail[:1]))
    if automatic is not None:
        markers.append(dataclasses.replace(AUTOMATIC_MARKER, points=np.array([place(automatic)])))
    return HeatMap(
        title,
        AXES[x_name],
        AXES[y_name],
        measure.axis_label,
        x,
        y,
        scores,
        trail=trail,
        result=place(result),
        truth=place(truth),
        y_up=y_name not in ("dx", "dy"),
        markers=tuple(markers),
    )


def trail_reach(steps: Steps, stage: Stage, run: Run) -> float:
    """A little more than the shift, from the run's result, that holds nearly all of a stage's poses."""
    centre, after = centre_of(run.floating.shape), (each.first for each in steps.stages if each.first > stage.first)
    places = steps.places(centre[None])[stage.first : next(after, len(steps)), 0]
    distances = np.abs(places - run.transform(centre)).max(axis=1)
    return _TRAIL_MARGIN * float(max(distances[0], np.percentile(distances, _TRAIL_PERCENTILE)))


def cut_crossing(surface: HeatMap) -> tuple[float, float]:
    return surface.result or (surface.x.mean(), surface.y.mean())


def cut_panels(surface: HeatMap) -> tuple[Curves, Curves]:
    """The row and the column of a surface that pass nearest to its result."""
    x, y = cut_crossing(surface)
    cuts = (
        (surface.x_label, surface.x, surface.values[np.abs(surface.y - y).argmin()]),
        (surface.y_label, surface.y, surface.values[:, np.abs(surface.x - x).argmin()]),
    )
    marks = (("Result", surface.result, RESULT_COLOUR), ("Ground truth", surface.truth, TRUTH_COLOUR))
    first, second = (
        Curves(
            "",
            label,
            surface.value_label,
            (Series(surface.value_label, along, values),),
            tuple(VerticalLine(name, place[axis], colour) for name, place, colour in marks if place is not None),
        )
        for axis, (label, along, values) in enumerate(cuts)
    )
    return first, second


def improvements(steps: Steps, measure: Measure) -> Array:
    """The indices of the scored steps that were the best of their stage so far."""
    heights = steps.scores * (1 if measure.maximised else -1)
    parts = np.split(heights, [stage.first for stage in steps.stages])
    return np.flatnonzero(np.concatenate([np.fmax.accumulate(part) == part for part in parts]))


def convergence_panel(steps: Steps, measure: Measure, *, thinned: bool = False) -> Curves | None:
    """`thinned` keeps only as many evaluations as a small plot can show."""
    scored = np.flatnonzero(np.isfinite(steps.scores))
    if not len(scored):
        return None
    first = int(scored[0])
    best, dots = improvements(steps, measure), scored[:: 1 + thinned * len(scored) // _MAX_DOTS]
    held = np.append(best, best[-1:])
    series = (
        Series("Each evaluation", dots - first + 1, steps.scores[dots], "dots"),
        Series("Best so far", np.append(best, scored[-1:]) - first + 1, steps.scores[held], "steps"),
    )
    # A stage is listed again whenever its local field changes, so the first of each name is marked.
    starts: dict[str, int] = {}
    for stage in steps.stages:
        if name := "local" if stage.kind == "local" else _SHORT_SIZES.get(stage.level or 0):
            starts.setdefault(name, stage.first)
    rules = tuple(VerticalLine(name, start - first + 1) for name, start in starts.items())
    return Curves("", "Evaluations", measure.axis_label, series, rules)


def bin_centres(bins: Bins) -> Array:
    return bins.low + (np.arange(bins.count) + 0.5) / bins.per_unit


def joint_panel(joint: Joint, title: str = "") -> HeatMap:
    """The joint distribution on a logarithmic scale, with the fundus along x; empty cells are blank."""
    probabilities = joint.weights.T / (joint.weights.sum() or 1)
    logarithms = np.log10(np.where(probabilities > 0, np.maximum(probabilities, 1e-7), np.nan))
    return HeatMap(
        title or joint_caption(joint),
        "Fundus value",
        "SLO value",
        "log₁₀ probability",
        bin_centres(joint.reference_bins),
        bin_centres(joint.floating_bins),
        logarithms,
        contours=False,
        y_up=True,
        colour_map="magma",
    )


def joint_caption(joint: Joint) -> str:
    sides = (joint.reference_bins, joint.floating_bins)
    counts = " × ".join(str(bins.count) for bins in sides)
    capped = f" (capped from {' × '.join(str(bins.wanted or bins.count) for bins in sides)})"
    return f"{counts} bins{capped if any(bins.capped for bins in sides) else ''}, {empty_share(joint):.0%} empty"


def empty_share(joint: Joint) -> float:
    return float(np.mean(joint.weights == 0))


def marginal_panels(joint: Joint) -> tuple[Curves, Curves]:
    probabilities = joint.weights / (joint.weights.sum() or 1)
    fundus, slo = (
        Curves(
            f"{name}, {bins.count} bins",
            f"{name} value",
            "Probability",
            (Series("", bin_centres(bins), probabilities.sum(axis=axis), "bars"),),
        )
        for name, bins, axis in (("Fundus", joint.reference_bins, 1), ("SLO", joint.floating_bins, 0))
    )
    return fundus, slo


def marginal_pictures(joint: Joint) -> list[Array]:
    """The fundus's and the SLO's histograms as small RGBA bar charts, a column to a bin."""
    heights = np.linspace(1, 0, 48, endpoint=False)[:, None] - 0.02
    bars = (sums / (sums.max() or 1) > heights for sums in (joint.weights.sum(axis=1), joint.weights.sum(axis=0)))
    return [filled[..., None] * np.array(_BAR_COLOUR, np.uint8) for filled in bars]


def joint_figure(joint: Joint) -> Figure:
    return Figure("Joint distribution and its marginals", (joint_panel(joint), *marginal_panels(joint)), 3)


def rebinned(values: Array, bins: Bins) -> Array:
    """Grey bytes that show only the bin of each value; black where there is none."""
    index = np.clip(np.floor((values - bins.low) * bins.per_unit), 0, bins.count - 1)
    return np.asarray(np.nan_to_num(index * 255 / (bins.count - 1)).astype(np.uint8))
