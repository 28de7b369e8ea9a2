"""What every workspace is given: the document, its images and jobs, and ways to show messages."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QWidget

from retinalign.display.figures import Figure
from retinalign.eyes.cache import ImageCache
from retinalign.model.annotation import Side
from retinalign.model.image import SAMPLE_SLO, SAMPLE_VISITS, ImageLink
from retinalign.model.project import Place
from retinalign.model.sample import sample_eye, sample_project_pair
from retinalign.storage.exports import figure_bytes, mask_path
from retinalign.storage.writing import csv_bytes, write_files
from retinalign_app.document.annotator import Annotator
from retinalign_app.document.document import Document
from retinalign_app.document.preferences import Preferences
from retinalign_app.jobs.aligner import Aligner
from retinalign_app.jobs.attachments import Attachments
from retinalign_app.jobs.memory import return_free_memory
from retinalign_app.jobs.opener import Opener
from retinalign_app.jobs.pair_images import SIDE_NAMES, PairImages
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.activity import Activity
from retinalign_app.widgets.controls import label, switch
from retinalign_app.widgets.dialogs import IMAGE_FILTER, Destination, Dialogs
from retinalign_app.widgets.figure_width import FigureWidthMenu
from retinalign_app.widgets.notice import Notice
from retinalign_app.workspaces.sharing import Sharing

MenuEntries = Sequence[QAction | QMenu | None]
_FIGURE_FILTERS = ("PNG picture (*.png)", "SVG drawing (*.svg)", "PDF (*.pdf)", "The numbers, as CSV (*.csv)")


class Context(QObject):
    """The signals are requests that the main window carries out."""

    workspace_wanted = Signal(str)
    paths_wanted = Signal(list)
    refinement_wanted = Signal(object)
    manual_alignment_wanted = Signal()
    manual_alignment_ended = Signal()
    repair_wanted = Signal(object)
    menus_changed = Signal()

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.preferences = Preferences()
        self.dialogs = Dialogs(window, self.preferences)
        self.notice = Notice()
        self.complain = self.notice.complain
        self.document = Document(self)
        self.annotator = Annotator(self, self.preferences)
        self.cache = ImageCache()
        self.pair_images = PairImages(self.document, self.cache, self.complain)
        self.opener = Opener(self.document, self.cache, self.complain, self.dialogs.frame)
        self.opener.pair_chosen.connect(self.pair_images.reload)
        self.aligner = Aligner(self.document, self.cache, self.complain)
        self.watch("Opening…", self.opener.worker)
        self.watch("Loading…", self.pair_images.loader, cancellable=False)
        self.sharing = Sharing(window, self.document, self.cache, self.complain)
        self.watch("Looking for text…", self.sharing.finder)
        self.attachments = Attachments(self.document, self.cache, self.complain)
        self.watch("Loading layers and scans…", self.attachments.loader, cancellable=False)
        self.watch("Loading the layer…", self.attachments.adder)
        self.hint = label(role="muted")
        self.hint.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.hint.setIndent(8)
        window.statusBar().addWidget(self.hint, 1)
        self.figure_width = FigureWidthMenu(window, self.preferences)
        self.workspace_name = ""

    def note_result_seen(self) -> None:
        """An automatic alignment of the current pair is on the screen."""
        if self.document.pair is not None:
            self.annotator.note_seen(self.document.pair)

    @property
    def place(self) -> Place:
        return Place(self.workspace_name, self.document.current)

    def watch(
        self, text: str, worker: Worker, *, cancellable: bool = True, cancel: Callable[[], object] | None = None
    ) -> Activity:
        activity = Activity(text, worker, (cancel or worker.cancel) if cancellable else None)
        self._window.statusBar().addPermanentWidget(activity)
        activity.hide()
        return activity

    def fold(self, name: str, entry: QAction, *, shown: bool = True) -> QAction:
        """Make an action the switch of a panel, which stays as it was left."""
        entry.toggled.connect(lambda on: self.preferences.store(name, "shown" if on else "hidden"))
        return switch(entry, self.preferences.text(name, "shown" if shown else "hidden") == "shown")

    def show_hint(self, text: str) -> None:
        """It stays until another replaces it."""
        self.hint.setText(text)

    def say(self, text: str) -> None:
        self._window.statusBar().showMessage(text, 8000)

    def browse_images(self, side: Side | None = None) -> None:
        if side is None:
            self.paths_wanted.emit(self.dialogs.files("Open two or more images of an eye", IMAGE_FILTER, "images"))
        elif path := self.dialogs.file(f"Open the {SIDE_NAMES[side]} image", IMAGE_FILTER, "images"):
            self.open_image(path, side)

    def browse_folder(self) -> None:
        if folder := self.dialogs.folder("Open a folder of images", "images"):
            self.paths_wanted.emit([folder])

    def open_image(self, path: Path, side: Side) -> None:
        self.notice.hide()
        self.opener.open_pair([path], side)

    def open_sample(self) -> None:
        known = next((pair for pair in self.document.project.pairs if pair.floating == ImageLink(SAMPLE_SLO)), None)
        if known:
            self.document.select(known.id)
        else:
            self.document.edit_pair("open the sample", sample_project_pair())

    def open_sample_eye(self) -> None:
        project = self.document.project
        eye = next((eye for eye in project.eyes if eye.index_of(ImageLink(SAMPLE_VISITS[0])) is not None), sample_eye())
        self.document.edit("open the sample eye", project.with_eyes(eye), eye.id)
        self.document.select(eye.id)
        self.workspace_wanted.emit("Review")

    def write_in_background(self, write: Callable[[], Sequence[Path]]) -> None:
        """Each export has a worker of its own, so one never cancels another, and closing waits for it."""
        return_free_memory()
        worker = Worker(self, self.complain, finish_each=True)
        activity = self.watch("Exporting…", worker)

        def report(paths: Sequence[Path]) -> None:
            names = ", ".join(path.name for path in paths) if len(paths) < 4 else f"{len(paths)} files"
            self.say(f"Wrote {names} in {paths[0].parent}")

        worker.start(lambda _: write(), report)
        worker.busy_changed.connect(activity.deleteLater)

    def export(
        self,
        title: str,
        stem: str,
        filters: Sequence[str],
        make: Callable[[Destination], bytes | Mapping[Path, bytes]],
        *,
        with_mask: bool = False,
    ) -> None:
        """Ask where, then make and write the content off the window's thread."""
        target, inputs = self.dialogs.destination(title, stem, filters), self.inputs
        if target is None or (with_mask and not self.dialogs.may_replace([mask_path(target.path)])):
            return
        replace = target.replace or (with_mask and mask_path(target.path).exists())

        def write() -> list[Path]:
            made = make(target)
            return write_files(
                {target.path: made} if isinstance(made, bytes) else made, overwrite=replace, inputs=inputs
            )

        self.write_in_background(write)

    def export_figure(self, stem: str, figure: Figure | None) -> None:
        if figure is None:
            self.say("There is no plot to export yet.")
        else:
            width = self.figure_width.millimetres
            self.export(
                "Export the plot", stem, _FIGURE_FILTERS, lambda target: figure_bytes(figure, target.path.suffix, width)
            )

    def export_pictures(self, stem: str, figure: Callable[[], Figure | None]) -> None:
        """A figure that shows the current pair. Hiding more of it has it drawn anew."""

        def export() -> None:
            if (drawn := figure()) is None:
                self.say("The pictures are being drawn again: export them once they are back.")
            else:
                self.export_figure(stem, drawn)

        self.sharing.when_checked(export)

    def export_table(self, stem: str, lines: Sequence[Sequence[object]]) -> None:
        self.export("Export the table", stem, ["CSV (*.csv)"], lambda _: csv_bytes(lines))

    def numbered(self, stem: str) -> str:
        """A file name that tells the pairs of a project apart without naming a patient."""
        pairs = self.document.project.pairs
        number = next((index for index, pair in enumerate(pairs, 1) if pair is self.document.pair), 1)
        return f"{stem}-{number}" if len(pairs) > 1 else stem

    @property
    def inputs(self) -> list[Path | None]:
        return [self.document.path, *self.document.project.files]


class Workspace(QWidget):
    """The main window shows the current workspace's entries in its View, Tools and Export menus."""

    name = ""
    works_on_pairs = True

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.document, self.pair_images = context, context.document, context.pair_images

    @property
    def view_entries(self) -> MenuEntries:
        return ()

    @property
    def tool_entries(self) -> MenuEntries:
        return ()

    @property
    def export_entries(self) -> MenuEntries:
        return ()
