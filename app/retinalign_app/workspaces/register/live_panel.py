"""The run as it happens: its surface, its convergence and its joint histogram."""

import dataclasses
import time
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal, SignalInstance
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QFrame, QSizePolicy, QStackedWidget

from retinalign.arrays import Array
from retinalign.display.figures import RESULT_COLOUR, TRAIL_COLOUR, TRUTH_COLOUR, Figure, HeatMap
from retinalign.display.layers import ColourScale, colour_table
from retinalign.display.panels import (
    AUTOMATIC_MARKER,
    convergence_panel,
    cut_crossing,
    cut_panels,
    joint_caption,
    joint_figure,
    surface_grid,
    surface_panel,
)
from retinalign.geometry.mapping import Mapping
from retinalign.registration.maximising import LEVEL_NAMES
from retinalign.registration.trace import Steps
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid, coarse_to_fine
from retinalign.work import limit_threads, rest
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import action, check_box, column, combo, frame, label, menu, row, tool_button
from retinalign_app.widgets.painting import ColourBar
from retinalign_app.widgets.plots import CurvePlot, JointPicture, JointPlot, SurfaceMap
from retinalign_app.widgets.relief_view import ReliefView
from retinalign_app.workspaces.context import Context

# Of the reference and of the floating image.
Shapes = tuple[tuple[int, int], tuple[int, int]]

_AXIS_NAMES = {"dx": "x", "dy": "y", "angle": "angle", "scale": "scale"}
_AXIS_PAIRS = (("dx", "dy"), ("dx", "angle"), ("dy", "angle"), ("dx", "scale"), ("dy", "scale"), ("angle", "scale"))
_VIEWS = {
    "Map": "A heat map with contours",
    "3-D": "A shaded surface: drag to turn it",
    "Cuts": "Along each axis through the result",
}
_MAP, _RELIEF, _CUTS = range(len(_VIEWS))
_KEYS = {
    "▲ start": TRAIL_COLOUR,
    "— trail": TRAIL_COLOUR,
    "○ result": RESULT_COLOUR,
    "✕ truth": TRUTH_COLOUR,
    "★ automatic": AUTOMATIC_MARKER.colour,
}
_MIN_PAUSE_SECONDS, _PAUSE_PER_SECOND_OF_WORK = 0.5, 8
_PLACEHOLDER = "The score of every nearby pose appears here during a run. Point at it to preview a pose."


@dataclass(frozen=True, eq=False)
class Subject:
    """What the surface is of. `finished` once `origin` is the run's result.

    `reach` is the shift that it must take in, and `level` that of the pyramid, in a replay.
    """

    objective: Objective
    origin: Mapping
    shapes: Shapes
    finished: bool
    reach: float = 0
    automatic: Mapping | None = None
    level: int | None = None


class LivePanel(QFrame):
    """`previewed` carries the pose under the pointer, which `readout` describes; `chosen` the pose that was clicked."""

    previewed = Signal(object)
    chosen = Signal(object)
    surface_shown = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.setMinimumWidth(290)
        self.subject: Subject | None = None
        self.panel: HeatMap | None = None
        self.readout = ""
        self._binned: tuple[Subject, Mapping] | None = None
        self._truth: Mapping | None = None
        self._steps: Steps | None = None
        self._surface: tuple[PoseGrid, Array] | None = None
        self._finished: dict[tuple[Subject, int, bool], tuple[PoseGrid, Array]] = {}
        self._shows_trials = self._is_forced_whole = self._was_whole = False
        self.surfacer = Worker(self, context.complain)
        self._joint_worker = Worker(self, context.complain, finish_each=True)
        self.map, self.relief = SurfaceMap(_PLACEHOLDER), ReliefView(_PLACEHOLDER, context.complain)
        self.cuts = (CurvePlot("Cut along the first axis", _PLACEHOLDER), CurvePlot("Cut along the second axis"))
        self.convergence = CurvePlot(
            "Convergence", "The score of each evaluation appears here, after you press Register."
        )
        self.joint, self._scale = JointPlot(), ColourBar()
        self.axes = combo(
            "Axes",
            [(i, f"{_AXIS_NAMES[a]} and {_AXIS_NAMES[b]}") for i, (a, b) in enumerate(_AXIS_PAIRS)],
            "The two parameters of the surface",
        )
        self.whole = check_box("Whole image", "Cover every place in the fundus, not only the neighbourhood of the pose")
        self._title, self._caption = label("Surface", "heading"), label(role="muted")
        self._caption.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._views = QStackedWidget()
        for view in (self.map, self.relief, frame(column(*self.cuts, spacing=0))):
            self._views.addWidget(view)
        group = QActionGroup(self)
        self.view_actions = [
            group.addAction(action(self, name, partial(self._show_view, index), tip=tip))
            for index, (name, tip) in enumerate(_VIEWS.items())
        ]
        for entry in self.view_actions:
            entry.setCheckable(True)
        self.view_actions[0].setChecked(True)
        self.view_menu = menu(self, "&Surface", self.view_actions)
        self.exports = [
            action(self, f"{name.capitalize()} plot…", partial(self._export, context, name), picture="export")
            for name in ("surface", "convergence", "joint histogram")
        ]
        self._lay_out()
        for plot in (self.map, *self.cuts):
            plot.follow_pointer()
        for source, axis in ((self.map, None), (self.relief, None), (self.cuts[0], 0), (self.cuts[1], 1)):
            source.pointed.connect(partial(self._point, self.previewed, axis))
            source.chosen.connect(partial(self._point, self.chosen, axis))
        self.axes.currentIndexChanged.connect(self._recompute)
        self.whole.toggled.connect(self._recompute)

    def _lay_out(self) -> None:
        self._key = {text: label(text, "muted") for text in _KEYS}
        for text, tone in _KEYS.items():
            self._key[text].setStyleSheet(f"color: {tone}")
        self._key_row = frame(row(None, *self._key.values(), None, spacing=9))
        self._key_row.setFixedHeight(16)
        surface, convergence, joint = map(tool_button, self.exports)
        self.setLayout(
            column(
                row((self._title, 1), *map(tool_button, self.view_actions), surface, spacing=2),
                row((self.axes, 1), self.whole),
                (self._views, 11),
                self._scale,
                self._key_row,
                row(label("Convergence", "heading"), None, convergence),
                (self.convergence, 5),
                row(label("Joint histogram", "heading"), None, joint),
                self._caption,
                (self.joint, 5),
                margin=10,
                spacing=3,
            )
        )
        for plot in (self._views, self.convergence, self.joint):
            plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.clear()

    def clear(self) -> None:
        self.subject, self._steps, self._surface, self._finished = None, None, None, {}
        self._binned = None
        self.surfacer.cancel()
        self._joint_worker.cancel()
        self.convergence.show_panel(None)
        self._show_joint(None)
        self._draw_surface()

    def show_subject(self, subject: Subject) -> None:
        if subject is not self.subject:
            self.subject, measure = subject, subject.objective.measure.label
            self._title.setText(f"{measure}, {LEVEL_NAMES[subject.level]}" if subject.level else f"{measure} surface")
            self._recompute()

    def open_on_whole(self, is_wanted: bool) -> None:
        """For a failed run. The user's own choice comes back with the next one that has not failed."""
        if is_wanted != self._is_forced_whole:
            self._was_whole = self.whole.isChecked() if is_wanted else self._was_whole
            self._is_forced_whole = is_wanted
            self.whole.setChecked(is_wanted or self._was_whole)

    def show_truth(self, truth: Mapping | None) -> None:
        if truth != self._truth:
            self._truth = truth
            self._draw_surface()

    def show_steps(self, steps: Steps, *, with_trials: bool = True) -> None:
        """The trail and the curve, up to a moment of the run."""
        self._steps, self._shows_trials = steps, with_trials
        if self.subject is not None:
            self.convergence.show_panel(convergence_panel(steps, self.subject.objective.measure, thinned=True))
            self._draw_surface()

    def show_pose(self, pose: Mapping) -> None:
        if (subject := self.subject) is not None and self._binned != (subject, pose):
            self._binned = subject, pose
            self._joint_worker.start(lambda _: JointPicture(subject.objective.joint(pose)), self._show_joint)

    def _show_joint(self, picture: JointPicture | None) -> None:
        self.joint.show_picture(picture)
        self._caption.setText(joint_caption(picture.joint) if picture else "")

    def _show_view(self, index: int) -> None:
        self._views.setCurrentIndex(index)
        self._draw_surface()

    def _recompute(self) -> None:
        if (subject := self.subject) is None:
            return
        axes, whole = _AXIS_PAIRS[self.axes.currentIndex()], self.whole.isChecked()
        # The true peak is narrower than a cell of the whole surface, so one cell is put on it.
        origin = (whole and subject.automatic) or subject.origin
        grid = surface_grid(subject.objective, origin, subject.shapes, axes, whole=whole, reach=subject.reach)
        if known := self._finished.get(key := (subject, self.axes.currentIndex(), whole)):
            self.surfacer.cancel()
            self._show_surface([known])
            return

        def keep(_: None) -> None:
            if subject.finished and self._surface:
                self._finished[key] = self._surface

        def compute(post: Post) -> None:
            # While the run goes on, the surface takes one core, and that for only a small share of the time.
            with limit_threads(None if subject.finished else 1):
                for scores in coarse_to_fine(subject.objective, grid):
                    post((grid, scores))
                    if not subject.finished:
                        rest(_MIN_PAUSE_SECONDS + _PAUSE_PER_SECOND_OF_WORK * time.thread_time())

        self.surfacer.start(compute, keep, news=self._show_surface)

    def _show_surface(self, previews: list[tuple[PoseGrid, Array]]) -> None:
        self._surface = previews[-1]
        self._draw_surface()
        self.surface_shown.emit()

    def _draw_surface(self) -> None:
        self.panel = None
        if self.subject is not None and self._surface is not None:
            result = self.subject.origin if self.subject.finished else None
            measure = self.subject.objective.measure
            self.panel = surface_panel(
                *self._surface,
                measure,
                steps=self._steps,
                result=result,
                truth=self._truth,
                automatic=self.subject.automatic,
                with_trials=self._shows_trials,
            )
        panel, view = self.panel, self._views.currentIndex()
        self.map.show_panel(panel if view == _MAP else None)
        self.relief.show_panel(panel if view == _RELIEF else None)
        for plot, cut in zip(self.cuts, cut_panels(panel) if panel and view == _CUTS else (None, None), strict=True):
            plot.show_panel(cut)
        self._scale.show_scale(
            ColourScale(colour_table(panel.colour_map), panel.levels, panel.value_label)
            if panel and view != _CUTS
            else None
        )
        for text, entry in self._key.items():
            needs = {"✕ truth": self._truth, "★ automatic": self.subject and self.subject.automatic}
            entry.setVisible(panel is not None and view != _CUTS and needs.get(text, True) is not None)

    def _point(self, signal: SignalInstance, cut_axis: int | None, place: tuple[float, float] | None) -> None:
        if place is None or self._surface is None or (panel := self.panel) is None:
            signal.emit(None)
            return
        if cut_axis is not None:
            x, y = cut_crossing(panel)
            place = (place[0], y) if cut_axis == 0 else (x, place[0])
        names = (panel.x_label, panel.y_label, panel.value_label)
        numbers = zip(names, (*place, panel.value_at(*place)), strict=True)
        self.readout = " · ".join(f"{name} {number:.3g}" for name, number in numbers if number == number)
        signal.emit(self._surface[0].pose(*place))

    def _export(self, context: Context, name: str) -> None:
        figure, view = None, self._views.currentIndex()
        if name == "surface" and self.panel is not None:
            relief = (self.relief.azimuth, self.relief.elevation) if view == _RELIEF else None
            panels = cut_panels(self.panel) if view == _CUTS else (dataclasses.replace(self.panel, relief=relief),)
            figure = Figure("", panels, len(panels))
        elif name == "convergence" and self.subject is not None and self._steps is not None:
            curves = convergence_panel(self._steps, self.subject.objective.measure)
            figure = curves and Figure("", (curves,))
        elif name == "joint histogram" and self.joint.picture is not None:
            figure = joint_figure(self.joint.picture.joint)
        context.export_figure(name.replace(" ", "-"), figure)
