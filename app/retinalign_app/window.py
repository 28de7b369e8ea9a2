"""The main window: menus, the list of eyes, the workspaces, and files that are dropped or named on the command line."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QMenuBar, QSizePolicy, QSplitter, QStackedWidget, QTabBar

from retinalign.geometry.mapping import Mapping
from retinalign.storage.project_file import PROJECT_SUFFIX
from retinalign.study.record import is_study_folder
from retinalign_app.help import HelpViewer
from retinalign_app.jobs.worker import Worker
from retinalign_app.project_actions import ProjectActions
from retinalign_app.theme import style_sheet
from retinalign_app.widgets.controls import action, column, fill_menu, frame, menu, row
from retinalign_app.workspaces.context import Context, Workspace
from retinalign_app.workspaces.estimators.workspace import EstimatorsWorkspace
from retinalign_app.workspaces.eye_list.navigator import Navigator
from retinalign_app.workspaces.eye_list.panel import EyePanel
from retinalign_app.workspaces.ground_truth.workspace import GroundTruthWorkspace
from retinalign_app.workspaces.register.slots import dropped_paths, is_image_path
from retinalign_app.workspaces.register.workspace import RegisterWorkspace
from retinalign_app.workspaces.review.workspace import ReviewWorkspace
from retinalign_app.workspaces.study.workspace import StudyWorkspace

# Less than the widest workspace would ask for, so that the list of eyes fits beside it on a laptop.
_MIN_WORKSPACE_WIDTH = 1050


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().setFixedHeight(27)
        self.context = context = Context(self)
        self.projects, self.help, self.eyes = ProjectActions(context), HelpViewer(self), EyePanel(context)
        self.navigator, self.review = Navigator(context, self.eyes), ReviewWorkspace(context, self.eyes)
        self.register, self.ground_truth = RegisterWorkspace(context), GroundTruthWorkspace(context)
        self.estimators, self.study = EstimatorsWorkspace(context), StudyWorkspace(context)
        self.workspaces: list[Workspace] = [self.register, self.review, self.ground_truth, self.estimators, self.study]
        self.tabs, self._pages, self.bar = QTabBar(drawBase=False, expanding=False), QStackedWidget(), QMenuBar()
        self.tabs.setObjectName("workspaces")
        self.tabs.setAccessibleName("Workspace")
        for workspace in self.workspaces:
            self.tabs.addTab(workspace.name)
            self._pages.addWidget(workspace)
        self._make_menus()
        self.bar.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        top = row((frame(row(self.bar, None)), 1), self.tabs, (self.navigator, 1))
        top.setContentsMargins(6, 0, 8, 0)
        self._pages.setMinimumWidth(_MIN_WORKSPACE_WIDTH)
        body = row(self.eyes, (self._pages, 1), spacing=0)
        self.setCentralWidget(frame(column(frame(top, "topBar"), context.notice, (body, 1), spacing=0)))
        self._may_close = False
        self._return_to = self.register.name
        self.tabs.currentChanged.connect(self._switch)
        context.workspace_wanted.connect(self.show_workspace)
        context.paths_wanted.connect(self.open_paths)
        context.refinement_wanted.connect(self._refine)
        context.manual_alignment_wanted.connect(self._align_by_hand)
        context.manual_alignment_ended.connect(lambda: self.show_workspace(self._return_to))
        context.opener.eyes_opened.connect(self._show_eyes)
        context.menus_changed.connect(self._fill_menus)
        context.document.changed.connect(self._retitle)
        # Last, because under a style sheet every widget is restyled each time it is put into another.
        self.setStyleSheet(style_sheet())
        self._restore_layout()
        self._switch(0)
        self._retitle()

    @property
    def workspace(self) -> Workspace:
        return self.workspaces[self.tabs.currentIndex()]

    def show_workspace(self, name: str) -> None:
        """An unknown name, as from another version's project, changes nothing."""
        for index, workspace in enumerate(self.workspaces):
            if workspace.name == name:
                self.tabs.setCurrentIndex(index)

    def open_paths(self, paths: list[Path]) -> None:
        if not paths:
            return
        self.context.notice.hide()
        opener, eye, are_images = self.context.opener, self.context.document.eye, all(map(is_image_path, paths))
        is_of_pairs = len(paths) <= 2 and not any(map(is_image_path, paths))
        if len(paths) <= 2 and paths[0].suffix.lower() == PROJECT_SUFFIX:
            self.projects.open(paths[0])
        elif is_of_pairs and self.workspace is self.ground_truth and not is_study_folder(paths[0]):
            self.study.annotate_source(*paths)
        elif is_of_pairs and (self.workspace is self.study or not paths[0].is_dir() or is_study_folder(paths[0])):
            self.show_workspace("Study")
            self.study.open_paths(paths)
        elif len(paths) > 2 or not are_images:
            opener.open_eyes(paths)
        elif self.workspace is self.review:
            opener.open_eyes(paths, eye.id if eye and len(paths) == 1 else None)
        else:
            opener.open_pair(paths)
            if self.workspace is self.study:
                self.show_workspace("Register")

    def _show_eyes(self) -> None:
        if self.workspace in (self.ground_truth, self.study):
            self.navigator.unfold()
            self.eyes.enter_pair()
        else:
            self.show_workspace("Review")

    def _open_sample(self) -> None:
        self.context.open_sample()
        if self.workspace is self.review:
            self.show_workspace("Register")

    def _make_menus(self) -> None:
        context, projects, keys = self.context, self.projects, QKeySequence.StandardKey
        self._recent, self._export = QMenu("Open &recent", self), QMenu("&Export", self)
        self._view, self._tools = QMenu("&View", self), QMenu("&Tools", self)
        self._recent.aboutToShow.connect(self._fill_recent)
        undo, redo = (
            context.document.history.createUndoAction(self, "&Undo"),
            context.document.history.createRedoAction(self, "&Redo"),
        )
        undo.setShortcuts(keys.Undo)
        redo.setShortcuts([QKeySequence(each) for each in ("Ctrl+Shift+Z", "Ctrl+Y")])
        context.document.history.indexChanged.connect(self.statusBar().clearMessage)
        self._switches = [
            action(self, workspace.name, partial(self.show_workspace, workspace.name), f"Ctrl+{number}")
            for number, workspace in enumerate(self.workspaces, 1)
        ]
        file_entries = [
            action(self, "&Open images…", context.browse_images, keys.Open, "open"),
            action(self, "Open a fo&lder…", context.browse_folder),
            action(self, "Open a &fundus photograph…", partial(context.browse_images, "reference")),
            action(self, "Open an SLO &image…", partial(context.browse_images, "floating")),
            action(self, "&Try the sample", self._open_sample),
            action(self, "Tr&y a sample eye", context.open_sample_eye),
            None,
            action(self, "&New project", projects.new, keys.New),
            action(self, "Open a &project…", projects.browse, "Ctrl+Shift+O"),
            self._recent,
            action(self, "&Save", projects.save, keys.Save),
            action(self, "Save &as…", projects.save_as, "Ctrl+Shift+S"),
            None,
            action(self, "Patient &details…", context.sharing.review, tip="See and change what exports hide"),
            self._export,
            None,
            action(self, "&Quit", self.close, "Ctrl+Q"),
        ]
        help_entries = [
            action(self, "&Help for this workspace", lambda: self.help.show_workspace(self.workspace.name), "F1"),
            action(
                self, "&Keyboard shortcuts", lambda: self.help.show_shortcuts(self.workspace.name, self.bar), "Ctrl+/"
            ),
            action(self, "Show &log", self.help.show_log),
            action(self, "&About Retinalign", self.help.show_about),
        ]
        edit = menu(self, "&Edit", [undo, redo, None, *self.eyes.edits.entries])
        for each in (
            menu(self, "&File", file_entries),
            edit,
            self._view,
            self._tools,
            menu(self, "&Help", help_entries),
        ):
            self.bar.addMenu(each)

    def _fill_recent(self) -> None:
        paths = self.context.preferences.recent_projects
        fill_menu(self._recent, [])
        self._recent.addActions(
            [action(self._recent, path.name.replace("&", "&&"), partial(self.projects.open, path)) for path in paths]
        )
        if not paths:
            self._recent.addAction("No projects yet").setEnabled(False)

    def _switch(self, index: int) -> None:
        self._return_to = self.register.name
        self.eyes.show_pairs(self.workspace.works_on_pairs)
        self.context.show_hint("")
        self._pages.setCurrentIndex(index)
        self.navigator.refresh()
        self.context.workspace_name = self.workspace.name
        self._fill_menus()

    def _fill_menus(self) -> None:
        """Only the entries of the workspace in view are in the menus, so only its shortcuts work."""
        fill_menu(
            self._view,
            [*self._switches, None, *self.navigator.entries, None, *self.workspace.view_entries],
        )
        fill_menu(self._tools, self.workspace.tool_entries)
        fill_menu(self._export, self.workspace.export_entries)

    def _refine(self, pose: Mapping) -> None:
        self.register.refine(pose)
        self.show_workspace("Register")

    def _align_by_hand(self) -> None:
        origin = self.workspace.name
        self.ground_truth.begin_manual_alignment()
        self.show_workspace("Ground truth")
        self._return_to = origin

    def _retitle(self) -> None:
        document = self.context.document
        self.setWindowTitle(f"{document.path.stem if document.path else 'Untitled'}[*] – Retinalign")
        self.setWindowModified(document.is_modified)

    def _restore_layout(self) -> None:
        preferences = self.context.preferences
        if not self.restoreGeometry(preferences.layout("window")):
            self.resize(
                self.screen()
                .availableSize()
                .boundedTo(self.screen().availableSize() * 0.9)
                .expandedTo(self.minimumSizeHint())
            )
            if self.screen().availableSize().width() <= 1440:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        for each in self.findChildren(QSplitter):
            each.restoreState(preferences.layout(each.objectName()))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        event.acceptProposedAction()
        self.open_paths(dropped_paths(event.mimeData()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._may_close:
            self.projects.leave(self._allow_closing)
        event.setAccepted(self._may_close)
        if self._may_close:
            self.shut_down(discard=True)

    def _allow_closing(self) -> None:
        self._may_close = True
        QTimer.singleShot(0, self, self.close)  # if a save came first, the close event has long been refused

    def shut_down(self, *, discard: bool) -> None:
        """Stop every job and timer. Without `discard`, unsaved work stays for the next start to recover."""
        self._may_close = True
        if self.isVisible():
            self.context.preferences.store("window", self.saveGeometry())
            for each in self.findChildren(QSplitter):
                self.context.preferences.store(each.objectName(), each.saveState())
        self.hide()
        self.help.hide()
        workers = self.findChildren(Worker)
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.close()
        for timer in self.findChildren(QTimer):
            timer.stop()
        self.projects.autosave.close(discard=discard)
