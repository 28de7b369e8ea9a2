"""The Register workspace: it starts a pair's runs, and chooses the one to show."""

import dataclasses

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget

from retinalign.errors import RetinalignError
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.placement import Placement
from retinalign.model.eye import Pair
from retinalign.model.project import Project
from retinalign.registration.pipeline import register
from retinalign.registration.poses import displaced_start
from retinalign.registration.result import Result, Run, best_run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Progress
from retinalign.registration.verdict import Verdict
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import (
    action,
    button,
    column,
    frame,
    label,
    menu,
    menu_button,
    row,
    run_button,
    scrolling,
    splitter,
    tool_button,
)
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.widgets.replay import Replay
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.register.exporting import Exports
from retinalign_app.workspaces.register.footer import VerdictLine, staleness
from retinalign_app.workspaces.register.live_panel import LivePanel
from retinalign_app.workspaces.register.measuring import PairMeasuring
from retinalign_app.workspaces.register.regions import RegionTool
from retinalign_app.workspaces.register.run_list import RunList
from retinalign_app.workspaces.register.settings_form import SettingsForm
from retinalign_app.workspaces.register.shown_run import ShownRun
from retinalign_app.workspaces.register.slots import PairSlots, Welcome


class RegisterWorkspace(Workspace):
    name = "Register"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._known_runs: tuple[Run, ...] = ()
        self._begun: set[tuple[object, ...]] = set()
        self._showing: object = None
        self._last_shown: dict[str, Run] = {}
        self.runner = Worker(self, self._run_failed, throttled=True)
        self.welcome, self.slots, self.form = Welcome(context), PairSlots(context), SettingsForm()
        self.overlay, self.live = OverlayView(self.document, context.complain), LivePanel(context)
        self.runs, self.verdict, self.replay = RunList(), VerdictLine(), Replay()
        self._shown = ShownRun(context, self.overlay, self.live, self.replay)
        self.regions = RegionTool(self.overlay.view, self.form)
        self.overlay.view.tools.append(self.regions)
        self.measuring = PairMeasuring(context, self.overlay)
        self.kit = self.measuring.kit
        self._exports = Exports(context, self.overlay, self.measuring, lambda: self.result)
        self.start_action = action(
            self, "&Register", self.start, "Ctrl+R", "play", "Align the two images with these settings"
        )
        tip = "Run these settings from a start beside the right answer, and replay the climb"
        self.watch_action = action(self, "&Watch it climb", self._start_displaced, "Ctrl+Shift+R", tip=tip)
        self.cancel_action = action(self, "&Cancel", self.cancel, "Esc", "stop", "Stop the run")
        self._remove = action(self, "Re&move the selected run", self._remove_run, picture="delete")
        self._by_hand = action(self, "Align by &hand", context.manual_alignment_wanted.emit, picture="landmarks")
        self._show_live = context.fold(
            "live",
            action(self, "&Live plots", self._toggle_live, "Ctrl+L", "right-panel", "Show or fold the live plots"),
        )
        self._show_settings = context.fold(
            "settings",
            action(
                self, "&Settings and runs", self._toggle_settings, "Ctrl+B", "left-panel", "Show or fold the settings"
            ),
        )
        self._lay_out()
        self._toggle_live()
        self._toggle_settings()
        self.pair_images.changed.connect(self._follow_images)
        self.document.changed.connect(self._follow_document)
        self.document.replaced.connect(self._prevent_automatic_runs)
        self.runner.busy_changed.connect(self._follow_runner)
        self.form.changed.connect(self._refresh)
        self.runs.picked.connect(self._pick)
        self._shown.changed.connect(self._refresh)
        self.live.chosen.connect(self._start_from_click)
        self._follow_images()

    def _lay_out(self) -> None:
        self.run_button = run_button(self.start_action, self.cancel_action)
        self._hand_button = button(self._by_hand)
        self.export_menu = menu(self, "Export", self.export_entries)
        self.export_button = menu_button(
            self.export_menu, "export", "Overlay, report, registered images and transforms"
        )
        for extra in (self.overlay.modes.hatch, self.regions.menu.menuAction()):
            self.overlay.extras.addWidget(tool_button(extra))
        self.overlay.area.addWidget(self.kit.strip())
        area = scrolling(self.form)
        self.form.more_toggled.connect(
            lambda: QTimer.singleShot(30, area, lambda: area.verticalScrollBar().setValue(self.form.more_button.y()))
        )
        settings = column(
            self.slots, (area, 1), row((self.run_button, 1), button(self.watch_action), spacing=6), margin=10
        )
        runs = column(row(label("Runs", "heading"), None, tool_button(self._remove)), self.runs, margin=10, spacing=2)
        self._left = left = splitter(
            "register-left", (frame(settings, "panel"), 520, 3), (frame(runs, "panel"), 170, 1), vertical=True
        )
        left.setMinimumWidth(280)
        folds = [tool_button(entry) for entry in (self._show_settings, self._show_live)]
        footer = column(
            self.verdict, row(folds[0], (self.replay, 1), self._hand_button, self.export_button, folds[1]), spacing=2
        )
        footer.setContentsMargins(12, 4, 10, 6)
        middle = frame(
            column((self.kit.over_scans("register-scans", self.overlay), 1), frame(footer, "footer"), spacing=0)
        )
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(splitter("register", (left, 292, 0), (middle, 744, 3), (self.live, 330, 1)))
        self.setLayout(column(self._pages))

    @property
    def run(self) -> Run | None:
        return self._shown.run

    @property
    def result(self) -> Result | None:
        return self._shown.result

    @property
    def view_entries(self) -> MenuEntries:
        return [
            *self.overlay.menu_entries,
            None,
            self.overlay.modes.hatch,
            self._show_settings,
            self._show_live,
            self.kit.scans.switch,
            self.live.view_menu,
        ]

    @property
    def tool_entries(self) -> MenuEntries:
        first = [
            self.start_action,
            self.watch_action,
            self.cancel_action,
            self.replay.play,
            self._remove,
            self._by_hand,
        ]
        return [*first, None, self.slots.swap, self.regions.menu, *self.kit.tool_entries]

    @property
    def export_entries(self) -> MenuEntries:
        return [*self._exports.entries, None, self.kit.table, *self.live.exports, self.context.figure_width]

    def start(self, settings: Settings | None = None) -> None:
        settings, pair, canvases = settings or self.form.settings, self.document.pair, self.pair_images.canvases
        if settings is None or pair is None or canvases is None:
            return
        self._begun.add((pair.id, pair.reference, pair.floating))

        def run(post: Post) -> Result:
            return register(canvases[0].prepared, canvases[1].prepared, settings=settings, progress=post)

        self.runner.start(
            run, lambda result: self._finish(pair, result), lambda events: self._follow_run(events, settings)
        )
        self._shown.clear_plots()
        self.verdict.show_progress("Starting", 0)

    def refine(self, pose: Mapping) -> None:
        self.start(dataclasses.replace(self.form.settings or Settings(), start=pose))

    @property
    def _automatic_pose(self) -> Mapping | None:
        found = best_run([run for run in self._known_runs if run.settings.start == "search" and not run.failed])
        return found.transform if found else None

    @property
    def _good_pose(self) -> Mapping | None:
        return self._automatic_pose or (self.pair_images.truth.transform if self.pair_images.truth else None)

    def _start_displaced(self) -> None:
        settings, pose, floating = self.form.settings, self._good_pose, self.pair_images.floating
        if settings and pose and floating:
            self._shown.watched = displaced_start(settings, pose, floating.shape, len(self._known_runs))
            self.start(self._shown.watched)

    def cancel(self) -> None:
        self.runner.cancel()
        kept = any(run is self.run for run in self._known_runs)
        self._select(self.run if kept else self._known_runs[-1] if self._known_runs else None)

    def _run_failed(self, error: RetinalignError) -> None:
        self.context.complain(error)
        self.cancel()

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_document()
        self._start_if_new()

    def _start_if_new(self) -> None:
        """Images that have just been opened need no further click. Those of a project that is opened wait for one."""
        pair = self.document.pair
        if self.isVisible() and pair and not pair.runs and (pair.id, pair.reference, pair.floating) not in self._begun:
            self.start()

    def _prevent_automatic_runs(self, project: Project) -> None:
        self._begun = {(pair.id, pair.reference, pair.floating) for pair in project.pairs}

    def _start_from_click(self, pose: Mapping | None) -> None:
        if pose is not None and self.run is not None and not self.runner.busy:
            self.start(dataclasses.replace(self.run.settings, start=pose, match_vessels=False, local=False))

    def _follow_run(self, events: list[Progress], settings: Settings) -> None:
        event, canvases = events[-1], self.pair_images.canvases
        if canvases is None:
            return
        self.verdict.show_progress(event.stage, event.fraction)
        shapes = canvases[0].shape, canvases[1].shape
        self.regions.candidates = [Placement(pose, shapes[1]).corners for pose in event.candidates]
        if event.current.kind != "check":  # there the result follows at once
            self._shown.show_progress(event, settings, shapes)

    def _finish(self, pair: Pair, result: Result) -> None:
        self._shown.result = result
        self.document.add_run(pair, result.run)

    def _follow_runner(self, busy: bool) -> None:
        self.regions.candidates = ()
        self._shown.set_running(busy)

    def _follow_images(self) -> None:
        pair = self.document.pair
        self.runner.cancel()
        self._pages.setCurrentIndex(
            int(self.pair_images.canvases is not None or (self.pair_images.loader.busy and self._pages.currentIndex()))
        )
        self.overlay.view.placeholder = "Loading…"
        if (showing := pair and (pair.id, pair.reference, pair.floating)) != self._showing:
            self._showing = showing
            self.form.forget_pair()
        self._known_runs = pair.runs if pair else ()
        last_shown = self._last_shown.get(pair.id if pair else "")
        self._pick(
            next((run for run in self._known_runs if run is last_shown and not run.failed), best_run(self._known_runs))
        )
        self._start_if_new()

    def _follow_document(self) -> None:
        """A run that has just appeared is shown; one that has gone gives way to the newest."""
        runs = self.document.pair.runs if self.document.pair else ()
        fresh = [run for run in runs if not any(run is known for known in self._known_runs)]
        self._known_runs = runs
        if fresh or not any(run is self.run for run in runs):
            wanted = (fresh or runs)[-1] if runs else None
            if wanted is not self.run and not self.runner.busy:
                self._select(wanted)
                return
        if self.isVisible():
            self._refresh()

    def _pick(self, run: Run | None) -> None:
        self.runner.cancel()
        if run is not None and not run.manual and not run.settings.keep_shape:
            self.form.show_settings(run.settings)
        self._select(run)

    def _select(self, run: Run | None) -> None:
        if run is not None and self.document.pair is not None:
            self._last_shown[self.document.pair.id] = run
        self._shown.select(run, self._automatic_pose)

    def _refresh(self) -> None:
        busy, run, truth = self.runner.busy, self.run, self.pair_images.truth
        self.start_action.setEnabled(self.pair_images.canvases is not None and self.form.settings is not None)
        self.watch_action.setEnabled(self.start_action.isEnabled() and not busy and self._good_pose is not None)
        self.cancel_action.setEnabled(busy)
        self._remove.setEnabled(run is not None and not busy)
        self._exports.enable(self.result is not None and not busy)
        self.export_button.setEnabled(self.result is not None and not busy)
        self._hand_button.setVisible(run is not None and run.assessment.verdict != Verdict.RELIABLE and not busy)
        self.live.show_truth(truth and truth.transform)
        if self.isVisible():
            self.measuring.follow(None if busy or self._shown.is_of_other_images else run)
        if busy:
            return
        if self.isVisible() and run is not None and not run.manual:
            self.context.note_result_seen()
        self.runs.show_runs(self._known_runs, run, truth)
        if run is None:
            self.verdict.show_message("Press Register to align the two images.")
            return
        stale = staleness(run, self.form.settings, self._shown.is_of_other_images)
        is_the_truth = truth is not None and truth.transform == run.transform
        errors = truth.errors(run.transform, run.floating.shape) if truth and not is_the_truth else None
        self.verdict.show_run(run, errors, self.pair_images.truth_credit, stale)

    def _remove_run(self) -> None:
        if (pair := self.document.pair) is not None:
            self.document.edit_pair(
                "remove run", dataclasses.replace(pair, runs=tuple(run for run in pair.runs if run is not self.run))
            )

    def _toggle_settings(self) -> None:
        self._left.setVisible(self._show_settings.isChecked())

    def _toggle_live(self) -> None:
        self._shown.show_plots(self._show_live.isChecked())
