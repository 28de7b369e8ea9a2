"""The papers' figures, drawn for the user's own pair."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from retinalign.comparing.bench import Bench
from retinalign.comparing.rajwade import NOISE_BLUR, rotation_figure, rotation_scores
from retinalign.density.table import find_estimator
from retinalign.display.figures import TRUTH_COLOUR, Curves, Figure, Panel, Photo, Series, VerticalLine
from retinalign.display.panels import joint_panel, marginal_panels
from retinalign.geometry.accuracy import tolerance, truth_from_transform
from retinalign.images.prepared import Plane
from retinalign.images.simulation import degraded
from retinalign.registration.settings import Settings
from retinalign.scoring.objective import Joint
from retinalign.scoring.surface import AXES
from retinalign.work import spread

_BIN_COUNTS = (32, 64, 128, 256)


def _legg(bench: Bench, estimator: str) -> Settings:
    return Settings.of("legg", estimator=estimator, scale=bench.origin.scale_at(bench.centre))


def _joint(bench: Bench, estimator: str) -> Joint:
    return bench.objective(_legg(bench, estimator)).joint(bench.origin)


def _run_and_measure(bench: Bench, settings: Settings) -> tuple[Photo, float, float]:
    """A run's overlay, its distance from the origin, and its score."""
    run = bench.run(settings)
    shape = run.floating.shape
    error = (bench.truth or truth_from_transform(bench.origin, shape)).errors(run.transform, shape).landmark_mean
    title = f"{find_estimator(settings.estimator).label}: {run.assessment.verdict}, {error:.1f} px off"
    return Photo(title, bench.overlay(run.transform, 700)), error, bench.objective(settings)(run.transform)


def _rebinned_images(bench: Bench, _: Settings) -> Figure:
    objective = bench.objective(_legg(bench, "scott"))
    rows: list[list[Panel]] = []
    for name in ("fixed:256", "sturges", "scott"):
        joint, label = _joint(bench, name), find_estimator(name).label
        histograms = marginal_panels(joint)
        pictures = bench.binned(objective, joint)
        fundus, slo = Photo(f"{label}: fundus", pictures[0]), Photo(f"{label}: SLO", pictures[1])
        rows.append([fundus, histograms[0], slo, histograms[1]])
    return Figure("Images and histograms under each binning", tuple(panel for row in rows for panel in row), 4)


def _overlays_by_rule(bench: Bench, _: Settings) -> Figure:
    bench.start(_legg(bench, "scott"))
    photos = spread(
        lambda name: _run_and_measure(bench, _legg(bench, name))[0], ("scott", "fixed:4", "fixed:8", "fixed:16")
    )
    return Figure(f"Legg's protocol under four binnings, against the {bench.origin_label.lower()}", tuple(photos), 2)


def _shift_curves(bench: Bench, _: Settings) -> Figure:
    cuts = [bench.cut(bench.objective(_legg(bench, f"fixed:{count}"))) for count in (256, 128, 64, 32, 16, 8)]
    rules = (VerticalLine(bench.origin_label, 0, TRUTH_COLOUR),)
    panels = (
        Curves(cut.label, AXES["dx"], "MI (bits)", (dataclasses.replace(cut, label="MI"),), rules) for cut in cuts
    )
    return Figure("MI against a shift in x, by number of bins", tuple(panels), 3)


def _result_beside_truth(bench: Bench, settings: Settings) -> Figure:
    found, error, score = _run_and_measure(bench, settings)
    objective = bench.objective(settings)
    true_score, measure = objective(bench.origin), objective.measure
    if error <= tolerance(bench.reference.image.shape):
        finding = (
            "The two agree" if bench.has_truth else "It agrees with the automatic result, which is no ground truth"
        )
    elif (score > true_score) == measure.maximised and np.isfinite(score):
        finding = f"The measure misleads: {measure.label} is better at the wrong pose"
    else:
        finding = f"The search failed: {measure.label} is better at the right pose"
    return Figure(
        f"{settings.protocol.label} preset. {finding}",
        (
            Photo(f"Result, {found.title}\n{measure.label} = {score:.4f}", found.pixels),
            Photo(f"{bench.origin_label}\n{measure.label} = {true_score:.4f}", bench.overlay(bench.origin, 700)),
        ),
        2,
    )


def _marginals(bench: Bench, _: Settings) -> Figure:
    panels = []
    for count in _BIN_COUNTS:
        curves = [marginal_panels(_joint(bench, f"{kind}:{count}"))[1].series[0] for kind in ("fixed", "isocontour")]
        series = (
            Series(label, curve.x, curve.y) for label, curve in zip(("Histogram", "Isocontour"), curves, strict=True)
        )
        panels.append(Curves(f"{count} bins", "SLO value", "Probability", tuple(series)))
    return Figure("The SLO's distribution: histogram and isocontour", tuple(panels), 2)


def _joints(bench: Bench, _: Settings) -> Figure:
    panels = []
    for kind, label in (("fixed", "Histogram"), ("isocontour", "Isocontour")):
        for count in _BIN_COUNTS:
            panel = joint_panel(_joint(bench, f"{kind}:{count}"))
            panels.append(dataclasses.replace(panel, title=f"{label}\n{panel.title}", limits=(-7, -1)))
    return Figure("Joint distributions: histogram and isocontour", tuple(panels), 4)


def _rotation_under_noise(variance: float, bench: Bench, _: Settings) -> Figure:
    objective = bench.objective(_legg(bench, "scott"))
    noisy = Plane(degraded(objective.floating.values, variance, NOISE_BLUR), objective.floating.to_image)
    angles = np.arange(-12.0, 12.5)
    poses = [bench.origin.displaced(bench.origin(bench.centre), angle=angle) for angle in angles]
    return rotation_figure(
        angles,
        rotation_scores(objective.reference, noisy, poses),
        VerticalLine(bench.origin_label, 0, TRUTH_COLOUR),
        variance,
    )


@dataclass(frozen=True)
class PaperFigure:
    label: str
    summary: str
    make: Callable[[Bench, Settings], Figure]

    def draw(self, bench: Bench, settings: Settings) -> Figure:
        figure = self.make(bench, settings)
        return dataclasses.replace(figure, title=figure.title + bench.degradation)


PAPER_FIGURES = (
    PaperFigure("Legg 2", "Rebinned images", _rebinned_images),
    PaperFigure("Legg 4", "Overlays by rule", _overlays_by_rule),
    PaperFigure("Legg 5", "MI against x shift", _shift_curves),
    PaperFigure("Legg 6", "Result beside truth", _result_beside_truth),
    PaperFigure("Rajwade 2", "Marginals", _marginals),
    PaperFigure("Rajwade 8", "Joint distributions", _joints),
    PaperFigure("Rajwade 11", "Rotation, noise 0.1", partial(_rotation_under_noise, 0.1)),
    PaperFigure("Rajwade 12", "Rotation, noise 0.8", partial(_rotation_under_noise, 0.8)),
)
