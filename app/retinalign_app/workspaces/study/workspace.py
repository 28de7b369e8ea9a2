"""The Study workspace: choosing the pairs, and running, pausing and resuming."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QInputDialog

from retinalign.arrays import Table
from retinalign.errors import SettingsError
from retinalign.model.project import Project
from retinalign.registration.settings import Settings
from retinalign.study.adoption import prepare_merge
from retinalign.study.captures import CAPTURE_OUTPUTS, CaptureStudy, run_capture_study
from retinalign.study.pairs import Pairing, StudyPair, find_pairs, project_pairs, simulated_pairs
from retinalign.study.record import is_study_folder, read_study
from retinalign.study.runner import StudyProgress, run_study
from retinalign.study.store import open_store
from retinalign.study.summary import Study
from retinalign.study.upgrading import written_table
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import (
    action,
    button,
    column,
    frame,
    label,
    menu,
    menu_button,
    progress_bar,
    row,
    run_button,
    scrolling,
    splitter,
)
from retinalign_app.widgets.dialogs import TABLE_PATTERNS
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.study.plan_panel import PlanPanel
from retinalign_app.workspaces.study.result_tabs import ResultTabs

_OF_CAPTURES = "These are a capture study's tables. For its plots, choose its pairs and settings and run it here."
_FROM_VERSION_1 = "Version 1 did not record this study's pairs. To go on with it, choose them again and run it here."


class StudyWorkspace(Workspace):
    name = "Study"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.pairs: Sequence[StudyPair] = ()
        self.folder: Path | None = None
        self._paused = self._from_project = False
        self._report_name = "report.html"
        self._settings: Sequence[Settings] = ()
        self.runner, self._finder, self._summariser = (Worker(self, context.complain) for _ in range(3))
        context.watch("Reading the pairs…", self._finder)
        self.plan = PlanPanel(lambda: context.dialogs.folder("The folder of the other tool's transforms", "studies"))
        self.status, self.bar = label(wrap=True), progress_bar("Progress of the study")
        self._make_actions()
        self.tabs = ResultTabs(context, button(self.ground_truth))
        self._lay_out()
        self.runner.busy_changed.connect(self._refresh)
        self.plan.changed.connect(self._refresh)
        self.tabs.currentChanged.connect(self._refresh)
        self.tabs.pair_chosen.connect(lambda index: self._open(self.pairs[index : index + 1], "Ground truth"))
        self.tabs.row_chosen.connect(lambda pair, key: self._open([pair], "Register", key))
        self._refresh()

    def _make_actions(self) -> None:
        dialogs = self.context.dialogs
        self.sources = [
            action(
                self,
                "A &manifest…",
                lambda: self.open_source(dialogs.file("Open a manifest", f"Tables ({TABLE_PATTERNS})", "studies")),
            ),
            action(
                self,
                "A &folder, by file name…",
                lambda: self.open_source(dialogs.folder("Open a folder of pairs", "studies")),
            ),
            action(self, "&Two folders: fundus, then SLO…", self._browse_two_folders),
            action(self, "The open &project", self._use_project),
            action(self, "&Simulated pairs…", self._simulate),
        ]
        self._source_menu = menu(self, "Choose the &pairs", self.sources)
        self.start_action = action(
            self, "&Run", self.start, "Ctrl+R", "play", "Run what is not yet stored in the study's folder"
        )
        self.pause_action = action(
            self, "Pa&use", self._pause, "Esc", "pause", "Stop for now; everything finished is kept"
        )
        self._choose_folder = action(
            self,
            "Results &folder…",
            self._browse_results,
            picture="open",
            tip="Choose where results go, or open an earlier study",
        )
        self.ground_truth = action(
            self,
            "&Annotate these pairs",
            lambda: self._open(self.pairs, "Ground truth"),
            picture="landmarks",
            tip="Add them to the project, and walk through them",
        )
        self._report = action(self, "Open the &HTML report", self._open_report)
        self._export = action(self, "The table or plot &in view…", lambda: self.tabs.export_view(), "Ctrl+E")

    def _lay_out(self) -> None:
        run = run_button(self.start_action, self.pause_action)
        self.source_button = menu_button(
            self._source_menu, "open", "From a manifest, folders, the project or the simulator"
        )
        left = frame(column(self.source_button, (scrolling(self.plan), 1), run, margin=10), "panel")
        left.setMinimumWidth(300)
        exports = menu_button(menu(self, "Export", self.export_entries), "export", "Tables, plots and the report")
        self.tabs.setCornerWidget(frame(row(exports, margin=3)))
        footer = frame(
            row((column(self.status, self.bar, spacing=3), 1), button(self._choose_folder), margin=10, spacing=16),
            "footer",
        )
        self.setLayout(
            column(splitter("study", (left, 300, 0), (frame(column((self.tabs, 1), footer, spacing=0)), 1060, 1)))
        )

    @property
    def tool_entries(self) -> MenuEntries:
        return [
            self._source_menu,
            *self.plan.quick_actions,
            None,
            self._choose_folder,
            self.start_action,
            self.pause_action,
            None,
            self.ground_truth,
        ]

    @property
    def export_entries(self) -> MenuEntries:
        return [self._export, self._report, None, self.context.figure_width]

    def open_paths(self, paths: Sequence[Path]) -> None:
        """What was dropped: an earlier study, or a source of pairs."""
        if len(paths) == 1 and is_study_folder(paths[0]):
            self._reopen(paths[0])
        else:
            self.open_source(*paths)

    def annotate_source(self, source: Path, floating_folder: Path | None = None) -> None:
        """Take a source's pairs straight to Ground truth. This workspace stays as it is."""

        def add(pairing: Pairing) -> None:
            self._open(pairing.pairs, "Ground truth")
            if pairing.unmatched:
                names = ", ".join(path.name for path in pairing.unmatched[:5]) + ", …" * (len(pairing.unmatched) > 5)
                self.context.notice.tell(f"No partner was found for {names}.", mark="info")

        self._finder.start(lambda _: find_pairs(source, floating_folder), add)

    def _reopen(self, folder: Path) -> None:
        has_captures = (folder / CAPTURE_OUTPUTS[0]).exists()

        def read(_: Post) -> tuple[Study, Table, Table]:
            study = read_study(folder)
            if study.rows:
                return study, study.table(), study.differences()
            names = CAPTURE_OUTPUTS[:2] if has_captures else ("results.csv", "summary.csv")
            return study, written_table(folder / names[0]), written_table(folder / names[1])

        def show(outcome: tuple[Study, Table, Table]) -> None:
            study, first, second = outcome
            self.show_pairing(Pairing(tuple(study.pairs or self.pairs)))
            self.folder, self._report_name = folder, "report.html"
            if study.settings:
                self.plan.show_settings(study.settings, study.baseline)
            if study.rows:
                self.tabs.show_study(study, first, second, folder)
            elif first:
                self.tabs.show_tables(first, second)
                self.context.notice.tell(_OF_CAPTURES if has_captures else _FROM_VERSION_1, mark="info")
            self._refresh()

        self._finder.start(read, show)

    def open_source(self, source: Path | None, floating_folder: Path | None = None) -> None:
        if source is not None:
            self._find(partial(find_pairs, source, floating_folder))

    def _browse_two_folders(self) -> None:
        first = self.context.dialogs.folder("The folder of fundus photographs", "studies")
        if first and (second := self.context.dialogs.folder("The folder of SLO images", "studies")):
            self.open_source(first, second)

    def _use_project(self) -> None:
        project = self.document.project
        self._find(lambda: Pairing(project_pairs(project)), from_project=True)

    def _simulate(self) -> None:
        count, accepted = QInputDialog.getInt(self, "Simulated pairs", "How many pairs?", 20, 1, 10_000)
        if accepted:
            self._find(lambda: Pairing(simulated_pairs(count)))

    def _find(self, find: Callable[[], Pairing], *, from_project: bool = False) -> None:
        def show(pairing: Pairing) -> None:
            self.folder = None  # the last folder holds another study's results
            self.show_pairing(pairing)
            self._from_project = from_project
            if not self.pairs:
                self.context.notice.tell("The project has no complete pair yet: open two images first.", mark="info")

        self._finder.start(lambda _: find(), show)

    def show_pairing(self, pairing: Pairing) -> None:
        self.runner.cancel()
        self.pairs, self._paused, self._from_project = pairing.pairs, False, False
        self._summariser.cancel()
        self.tabs.show_pairing(pairing)
        self._refresh()

    def _ask_folder(self) -> Path | None:
        return self.context.dialogs.folder("A folder for the results, or an earlier study's", "results")

    def _browse_results(self) -> None:
        if (folder := self._ask_folder()) and is_study_folder(folder):
            self._reopen(folder)
        else:
            self.folder = folder or self.folder
            self._refresh()

    def start(self) -> None:
        try:
            settings = self.plan.settings()
        except SettingsError as error:
            self.context.complain(error)
            return
        self.folder = self.folder or self._ask_folder()
        if self._from_project:  # its annotations may have changed since it was chosen
            self.show_pairing(Pairing(project_pairs(self.document.project)))
            self._from_project = True
        pairs, folder = self.pairs, self.folder
        if folder is None or not pairs:
            return
        baseline = self.plan.baseline.currentIndex()
        if self.plan.is_capture:
            self._start_captures(folder, settings, baseline)
            return
        save_images, names = self.plan.save_images.isChecked(), self.plan.names.isChecked()

        def run(post: Post) -> tuple[Study, Table, Table]:
            run_study(pairs, folder, settings, baseline=baseline, save_images=save_images, names=names, progress=post)
            study = read_study(folder)
            return study, study.table(), study.differences()

        def finish(outcome: tuple[Study, Table, Table]) -> None:
            self.tabs.show_study(*outcome, folder)
            self._refresh()

        self._summariser.cancel()
        self.tabs.expect_rows()
        self._paused, self._settings, self._report_name = False, settings, "report.html"
        self.runner.start(run, finish, partial(self._follow, [setting.label for setting in settings]))
        self.status.setText("Starting the workers…")
        self.bar.setValue(0)

    def _start_captures(self, folder: Path, settings: Sequence[Settings], baseline: int) -> None:
        pairs = self.pairs

        def run(post: Post) -> tuple[CaptureStudy, Table, Table]:
            study = run_capture_study(pairs, folder, settings, baseline=baseline, progress=lambda *news: post(news))
            return study, study.table(), study.differences()

        def finish(outcome: tuple[CaptureStudy, Table, Table]) -> None:
            self.tabs.show_captures(*outcome)
            self._refresh()

        self.tabs.expect_rows()
        self._paused, self._settings, self._report_name = False, (), CAPTURE_OUTPUTS[-1]
        self.runner.start(run, finish, lambda news: self._show_progress(*news[-1]))
        self._show_progress(0, len(pairs) * len(settings), None)

    def _pause(self) -> None:
        self._paused = True
        self.runner.cancel()
        so_far = Study(self.pairs, self._settings, list(self.tabs.rows))
        self._summariser.start(lambda _: so_far.table(), self.tabs.summary.show_lines)

    def _follow(self, labels: list[str], events: list[StudyProgress]) -> None:
        self.tabs.add_rows([event.row for event in events], self.pairs, labels)
        self._show_progress(events[-1].done, events[-1].total, events[-1].seconds_left)

    def _show_progress(self, done: int, total: int, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f", about {timedelta(seconds=round(seconds_left))} left"
        self.status.setText("Writing the report…" if done == total else f"{done:,} of {total:,} runs{left}")
        self.bar.setValue(1000 * done // total)

    def _refresh(self) -> None:
        busy = self.runner.busy
        self.start_action.setText("&Resume" if self._paused else "&Run")
        # The button would lose the focus if both were disabled for a moment.
        self.start_action.setEnabled(bool(self.pairs))
        self.pause_action.setEnabled(busy)
        self.start_action.setEnabled(bool(self.pairs) and not busy)
        self.bar.setVisible(busy)
        self.plan.setEnabled(not busy)
        self.source_button.setEnabled(not busy)
        self._choose_folder.setEnabled(not busy)
        self.ground_truth.setEnabled(bool(self.pairs))
        self._report.setEnabled(bool(self.tabs.study or self.tabs.captures))
        self._export.setEnabled(self.tabs.can_export)
        if not busy:
            where = f"Results are in {self.folder}." if self.folder else "Run asks for a folder for the results."
            self.status.setText(f"{self._state()} {where}" if self.pairs else "No pairs are chosen yet.")

    def _state(self) -> str:
        pairs, done = len(self.pairs), len(self.tabs.rows)
        if self.tabs.captures:
            return f"{len(self.tabs.captures.rows):,} capture maps are finished."
        if self._paused and not self._settings:
            return "Paused."
        if self._paused:
            return f"Paused after {done:,} of {pairs * len(self._settings):,} runs."
        if self.tabs.study is not None:
            return f"{done:,} of {len(self.tabs.study.pairs) * len(self.tabs.study.settings):,} runs are finished."
        return f"Pairs × settings: {pairs:,} × {self.plan.count:,} = {pairs * self.plan.count:,} runs."

    def _open_report(self) -> None:
        if self.folder is not None and not QDesktopServices.openUrl(
            QUrl.fromLocalFile(str(self.folder / self._report_name))
        ):
            self.context.notice.tell(
                f"No browser could be started. The report is {self.folder / self._report_name}.", mark="info"
            )

    def _open(self, pairs: Sequence[StudyPair], workspace: str, key: str = "") -> None:
        """Add pairs of the study to the project, with the stored run of a row, and go to the first."""
        folder = self.folder

        def read(_: Post) -> Callable[[Project], tuple[Project, str]]:
            if not key or folder is None:
                return prepare_merge(pairs)
            with open_store(folder) as store:
                return prepare_merge(pairs, store.run(key))

        def add(merge: Callable[[Project], tuple[Project, str]]) -> None:
            project, first = merge(self.document.project)
            self.document.edit("add pairs from the study", project, first)
            self.document.select(first)
            self.context.workspace_wanted.emit(workspace)

        if pairs:
            self._finder.start(read, add)
