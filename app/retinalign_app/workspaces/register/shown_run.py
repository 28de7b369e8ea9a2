"""The run that Register shows, and which of its poses the overlay and the live plots have."""

from PySide6.QtCore import QObject, Signal

from retinalign.geometry.mapping import Mapping
from retinalign.registration.pipeline import prepare_pair
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Progress, Steps
from retinalign.scoring.measures import find_measure
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.widgets.replay import Replay
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.register.levels import RunSubjects
from retinalign_app.workspaces.register.live_panel import LivePanel, Shapes, Subject


class ShownRun(QObject):
    """The overlay has the pose under the pointer, or else that of a moment of the run, or else the run's result.

    `result` follows `run` once it is loaded. A run with the `watched` settings is then replayed.
    """

    changed = Signal()

    def __init__(self, context: Context, overlay: OverlayView, live: LivePanel, replay: Replay) -> None:
        super().__init__(overlay)
        self._context, self._images = context, context.pair_images
        self._overlay, self._live, self._replay = overlay, live, replay
        self.run: Run | None = None
        self.result: Result | None = None
        self.watched: Settings | None = None
        self._is_running = False
        self._moment: Mapping | None = None
        self._subjects: RunSubjects | None = None
        self._loader = Worker(self, context.complain)
        replay.moved.connect(self._show_moment)
        live.previewed.connect(self._preview)

    @property
    def is_of_other_images(self) -> bool:
        """Whether the files have changed since the run."""
        canvases, run = self._images.canvases, self.run
        if canvases is None or run is None:
            return False
        hashes = [canvas.prepared.image.facts.sha256 for canvas in canvases]
        return hashes != [run.reference.sha256, run.floating.sha256]

    def select(self, run: Run | None, automatic: Mapping | None) -> None:
        """`automatic` is the pose that the search found, which the surface marks."""
        known = self.result if self.result is not None and self.result.run is run else None
        self.run, self.result, self._moment, self._subjects = run, known, None, None
        self._loader.cancel()
        canvases = self._images.canvases
        if known is None or canvases is None:
            self._live.clear()
        if run is not None and canvases is not None and not self.is_of_other_images:

            def load(post: Post) -> RunSubjects:
                result = known or Result(run, *prepare_pair(canvases[0].prepared, canvases[1].prepared, run.settings))
                return RunSubjects(result, automatic)

            self._loader.start(load, self._show_result)
        self._replay.show_steps(None)
        self.changed.emit()
        self._preview(None)

    def clear_plots(self) -> None:
        self._loader.cancel()
        self._live.clear()

    def set_running(self, is_running: bool) -> None:
        self._is_running = self._overlay.view.draft = is_running
        self._moment = None
        self._replay.show_steps(None)
        self.changed.emit()

    def show_progress(self, event: Progress, settings: Settings, shapes: Shapes) -> None:
        steps, live = event.steps(), self._live
        if live.isVisible() and event.objective is not None:
            if live.subject is None or live.subject.objective is not event.objective:
                live.show_subject(Subject(event.objective, event.objective.anchor, shapes, finished=False))
            live.show_steps(steps)
        self._moment = steps.best(find_measure(settings.measure).maximised)
        self._preview(None)

    def show_plots(self, is_wanted: bool) -> None:
        self._live.setVisible(is_wanted)
        if is_wanted and self._subjects and not self._is_running:
            self._show_result(self._subjects)
        else:
            self._live.clear()

    def _show_result(self, subjects: RunSubjects) -> None:
        self._subjects, self.result, run = subjects, subjects.result, subjects.result.run
        self._replay.show_steps(run.trace.steps)
        self._live.open_on_whole(run.failed)
        self._show_moment(None)
        self.changed.emit()
        if run.settings == self.watched:
            self.watched = None
            self._replay.play.trigger()

    def _show_moment(self, steps: Steps | None) -> None:
        if self.run is not None:
            self._moment = None if steps is None else steps.best(find_measure(self.run.settings.measure).maximised)
            if self._subjects and not self._live.isHidden():
                self._live.show_subject(self._subjects.at(steps))
            self._live.show_steps(self.run.trace.steps if steps is None else steps, with_trials=steps is not None)
            self._preview(None)

    def _preview(self, pointed: Mapping | None) -> None:
        run, view = None if self._is_running else self.run, self._overlay.view
        pose = pointed or self._moment or (run.transform if run else None)
        preview = f"Preview: {self._live.readout}. Click to run from here"
        view.caption = preview if pointed else self._replay.moment if self._moment else ""
        trusted = run.transform if run and not run.failed else None
        survey = run.assessment.survey if run and pose is trusted and not self.is_of_other_images else None
        self._overlay.show_pair(self._images.reference, self._images.floating, pose, survey)
        if not self._is_running:
            self._overlay.settle_on(trusted)
        view.update()
        if pose is not None:
            self._live.show_pose(pose)
            if self._overlay.isVisible() and self._is_running:
                self._context.note_result_seen()
