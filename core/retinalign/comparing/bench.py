"""Several estimators on one pair, each with its run and its surface on shared axes."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.comparing.capturing import automatic_truth, capture_of
from retinalign.display.canvas import Canvas
from retinalign.display.capture_figures import describe_degradation
from retinalign.display.figures import TRUTH_COLOUR, Curves, Figure, HeatMap, Photo, Series, VerticalLine, value_range
from retinalign.display.layers import heat_pixels
from retinalign.display.overlay import Scene, Style
from retinalign.display.panels import (
    joint_caption,
    joint_panel,
    marginal_pictures,
    rebinned,
    surface_panel,
)
from retinalign.display.placed import Placed
from retinalign.geometry.accuracy import GroundTruth, TransformErrors
from retinalign.geometry.lattice import lattice
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import apply_matrix, centre_of
from retinalign.images.prepared import PreparedImage
from retinalign.images.simulation import degraded
from retinalign.lazy import cached_property
from retinalign.registration.capture import Capture
from retinalign.registration.capture_trial import CaptureTrial
from retinalign.registration.locating import Located
from retinalign.registration.objectives import make_objective
from retinalign.registration.pipeline import find_start, run_from
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Recorder, Steps
from retinalign.scoring.objective import Joint, Objective
from retinalign.scoring.surface import AXES, PoseGrid, count_local_optima, surface

_CELLS, _CUT_POINTS = 17, 81
_SURFACE_REACH, _CUT_REACH = 24, 80


class Pictures(NamedTuple):
    """`fundus` and `slo` are as the bins render them, and `overlay` is where the run ended."""

    fundus: Array
    slo: Array
    joint: Array
    overlay: Array
    fundus_histogram: Array
    slo_histogram: Array


@dataclass(frozen=True, eq=False)
class EstimatorCard:
    """One estimator's single run from the preset's own start. `origin` names the pose that all but the overlay show."""

    label: str
    conditions: str
    run: Run
    errors: TransformErrors | None
    joint: Joint
    caption: str
    pictures: Pictures
    origin: str
    surface: HeatMap
    cut: Series
    local_optima: int


class Bench:
    """One pair, perhaps with noise and blur on its SLO, and what all estimators share on it."""

    def __init__(
        self,
        reference: PreparedImage,
        floating: PreparedImage,
        truth: GroundTruth | None,
        noise: float = 0,
        blur: float = 0,
    ) -> None:
        self.reference, self.truth, self._clean = reference, truth, floating
        self.floating = floating.varied(colour=degraded(floating.colour, noise, blur)) if noise or blur else floating
        added = describe_degradation(noise, blur)
        self.degradation = f"\n{added}" if added else ""
        self._noise, self._blur = noise, blur
        self.centre = centre_of(floating.image.shape)
        self._canvases = [Canvas(each, full_detail=False, shared=True) for each in (reference, self.floating)]
        self._starts: dict[Settings, Located] = {}

    @property
    def has_truth(self) -> bool:
        return self.truth is not None and self.truth.transform is not None

    @property
    def origin_label(self) -> str:
        return _origin_label(self.has_truth)

    @cached_property
    def origin(self) -> Mapping:
        """The middle of every surface: the ground truth, or else the automatic result on the clean pair."""
        known = None if self.truth is None else self.truth.transform
        return known or automatic_truth(self.reference, self._clean)

    def capture(self, settings: Settings, starts: int, seed: int, report: Callable[[Capture], object]) -> Capture:
        found = capture_of(self.reference, self.floating, settings, self.origin, starts, seed, report)
        return dataclasses.replace(found, noise=self._noise, blur=self._blur, truth_is_automatic=not self.has_truth)

    def replay(self, capture: Capture, index: int) -> Steps:
        """Every step of one of its attempts."""
        trial = CaptureTrial(self.reference, self.floating, capture.settings.runnable(), capture.truth)
        trial.attempt(capture.attempts[index].start, index, recorder := Recorder())
        return recorder.trace().steps

    def start(self, settings: Settings) -> Located:
        shared = dataclasses.replace(settings, estimator="scott")
        if shared not in self._starts:
            self._starts[shared] = find_start(self.reference, self.floating, shared, Recorder())
        return self._starts[shared]

    def run(self, settings: Settings) -> Run:
        """Its time leaves out the search, which all estimators share."""
        start = self.start(settings)
        return run_from(self.reference, self.floating, settings, start, Recorder(), time.perf_counter()).run

    def objective(self, settings: Settings) -> Objective:
        return make_objective(self.reference, self.floating, settings, self.origin)

    def shifts(self, objective: Objective, reach: float, count: int) -> Array:
        return np.linspace(-reach, reach, count) * objective.reference.pixel_size

    def cut(self, objective: Objective) -> Series:
        """The measure against a shift in x through the origin."""
        shifts = self.shifts(objective, _CUT_REACH, _CUT_POINTS)
        return Series(
            objective.estimator.label, shifts, surface(objective, PoseGrid(self.origin, self.centre, {"dx": shifts}))
        )

    def overlay(self, pose: Mapping, size: int) -> Array:
        """A checkerboard of the whole fundus."""
        return Scene((Placed(self._canvases[0]), Placed(self._canvases[1], pose))).render_whole(
            Style("checkerboard"), size
        )

    def binned(self, objective: Objective, joint: Joint) -> tuple[Array, Array]:
        """Both images as these bins render them, without what may name the patient."""
        height, width = objective.floating.values.shape
        grid = lattice(lambda pixels: apply_matrix(objective.floating.to_image, pixels), (height - 1, width - 1), 1)
        sides = (
            (objective.warped(self.origin), joint.reference_bins, self.reference, self.origin(grid)),
            (objective.floating.values, joint.floating_bins, self.floating, grid),
        )
        fundus, slo = (rebinned(values, bins) * image.hiding.covers(places) for values, bins, image, places in sides)
        return fundus, slo

    def card(self, settings: Settings) -> EstimatorCard:
        run, objective = self.run(settings), self.objective(settings)
        joint, shifts = objective.joint(self.origin), self.shifts(objective, _SURFACE_REACH, _CELLS)
        grid = PoseGrid(self.origin, self.centre, {"dx": shifts, "dy": shifts})
        scores, label = surface(objective, grid), objective.estimator.label
        truth = self.origin if self.has_truth else None
        fundus, slo = self.binned(objective, joint)
        return EstimatorCard(
            label,
            f"{settings.protocol.label} preset, {settings.optimizer}{self.degradation}",
            run,
            None if self.truth is None else self.truth.errors(run.transform, run.floating.shape),
            joint,
            joint_caption(joint),
            Pictures(
                fundus,
                slo,
                heat_pixels(joint_panel(joint))[::-1],
                self.overlay(run.transform, 560),
                *marginal_pictures(joint),
            ),
            self.origin_label.lower(),
            surface_panel(grid, scores, objective.measure, result=run.transform, truth=truth, title=label),
            self.cut(objective),
            count_local_optima(scores, objective.measure.maximised),
        )

    def compare(self, settings: Settings, estimators: Sequence[str], ready: Callable[[EstimatorCard], None]) -> None:
        """Hand over each card as it is finished. One at a time: only their surfaces gain from more cores."""
        for name in estimators:
            ready(self.card(dataclasses.replace(settings, estimator=name)))


def cuts_panel(cards: Sequence[EstimatorCard]) -> Curves:
    """Over the shifts that are allowed."""
    value_label, origin_label = cards[0].surface.value_label, _origin_label(cards[0].surface.truth is not None)
    allowed = np.isfinite([card.cut.y for card in cards]).any(axis=0)
    cuts = tuple(Series(card.label, card.cut.x[allowed], card.cut.y[allowed]) for card in cards)
    return Curves("", AXES["dx"], value_label, cuts, (VerticalLine(origin_label, 0, TRUTH_COLOUR),))


def cuts_figure(cards: Sequence[EstimatorCard]) -> Figure:
    return Figure(cards[0].conditions, (cuts_panel(cards),))


def card_figure(card: EstimatorCard) -> Figure:
    own, verdict = card.pictures, card.run.assessment.verdict
    pictures = {
        f"Fundus, binned, at the {card.origin}": own.fundus,
        "SLO, binned": own.slo,
        f"Where its run ended: {verdict}": own.overlay,
    }
    joint = joint_panel(card.joint, f"At the {card.origin}: {card.caption}")
    plots = joint, dataclasses.replace(card.surface, title="Surface"), cuts_panel([card])
    return Figure(f"{card.label}. {card.conditions}", (*map(Photo, pictures, pictures.values()), *plots), 3)


def _origin_label(has_truth: bool) -> str:
    return "Ground truth" if has_truth else "Automatic result"


def shared_limits(cards: Sequence[EstimatorCard]) -> tuple[float, float]:
    return value_range(np.empty(0), *(card.surface.values for card in cards))


def surfaces_figure(cards: Sequence[EstimatorCard], shared: bool) -> Figure:
    limits = shared_limits(cards) if shared else None
    panels = tuple(dataclasses.replace(card.surface, limits=limits) for card in cards)
    return Figure(cards[0].conditions, panels, min(3, len(cards)))


def comparison_table(cards: Sequence[EstimatorCard]) -> list[tuple[object, ...]]:
    columns: dict[str, Callable[[EstimatorCard], object]] = {
        "Estimator": lambda card: card.label,
        "Verdict": lambda card: str(card.run.assessment.verdict),
        "Error (px)": lambda card: round(card.errors.landmark_mean, 2) if card.errors else np.nan,
        "Bins": lambda card: card.joint.reference_bins.count,
        "SLO bins": lambda card: card.joint.floating_bins.count,
        "Score": lambda card: np.nan if card.run.score is None else round(card.run.score, 4),
        "Peaks": lambda card: card.local_optima,
        "Evaluations": lambda card: card.run.evaluations,
        "Time (s)": lambda card: round(card.run.seconds, 2),
    }
    return [tuple(columns), *(tuple(cell(card) for cell in columns.values()) for card in cards)]
