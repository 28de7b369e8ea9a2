"""Where images come in: the drop targets of the empty state, and the two thumbnails."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QSize, Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QIcon, QPixmap, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QToolButton, QWidget

from retinalign.display.canvas import Canvas
from retinalign.display.overlay import thumbnail
from retinalign.display.report import DISCLAIMER, describe_image
from retinalign.model.annotation import Side
from retinalign.storage.project_file import PROJECT_SUFFIX
from retinalign.storage.tables import TABLE_SUFFIXES
from retinalign_app.jobs.pair_images import SIDE_NAMES, SIDES
from retinalign_app.jobs.worker import Worker
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, button, column, label, named, row, tool_button, tooltip
from retinalign_app.widgets.painting import to_image
from retinalign_app.workspaces.context import Context

_PROMPTS = {"reference": "Fundus photograph", "floating": "SLO image"}


def dropped_paths(mime: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in mime.urls() if url.isLocalFile()]


def is_image_path(path: Path) -> bool:
    """Anything but a folder, a project or a manifest: a DICOM file may have any suffix."""
    return not path.is_dir() and path.suffix.lower() not in (PROJECT_SUFFIX, *TABLE_SUFFIXES)


class DropTarget(QToolButton):
    """One image's place: click to browse, or drop a file. Two files dropped on it go to their own places."""

    def __init__(self, context: Context, side: Side, picture: QSize) -> None:
        super().__init__()
        named(self, f"Open the {_PROMPTS[side]}", f"Click to open the {_PROMPTS[side]}, or drop a file here")
        self.setProperty("role", "slot")
        self.setAcceptDrops(True)
        self.setIconSize(picture)
        self._context, self._side = context, side
        self._canvas: Canvas | None = None
        self._drawer = Worker(self, context.complain)
        self.setIcon(self._symbol)
        self.clicked.connect(partial(context.browse_images, side))

    @property
    def _symbol(self) -> QIcon:
        return icon(SIDE_NAMES[self._side].lower(), "faint")

    def show_canvas(self, canvas: Canvas | None) -> None:
        if canvas is self._canvas:
            return
        self._canvas, size = canvas, 2 * self.iconSize().width()
        self._drawer.cancel()
        self.setIcon(self._symbol)
        if canvas is not None:
            self._drawer.start(
                lambda _: to_image(thumbnail(canvas, size)),
                lambda image: self.setIcon(QIcon(QPixmap.fromImage(image))),
            )

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = dropped_paths(event.mimeData())
        event.acceptProposedAction()
        if len(paths) == 1 and is_image_path(paths[0]):
            self._context.open_image(paths[0], self._side)
        else:
            self._context.paths_wanted.emit(paths)


class PairSlots(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.swap = action(self, "S&wap fundus and SLO", context.opener.swap, "Ctrl+T", "swap")
        self.targets = {side: DropTarget(context, side, QSize(96, 72)) for side in SIDES}
        self._names = {side: label(centred=True) for side in SIDES}
        self._facts = {side: label(role="muted", centred=True) for side in SIDES}
        columns = []
        for side in SIDES:
            self.targets[side].setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            for text in (self._names[side], self._facts[side]):
                text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            heading = label(SIDE_NAMES[side], "heading", centred=True)
            columns.append(
                (column(heading, self.targets[side], self._names[side], self._facts[side], None, spacing=2), 1)
            )
        middle = column(tool_button(self.swap), None)
        middle.setContentsMargins(0, 48, 0, 0)
        self.setLayout(row(columns[0], middle, columns[1], spacing=2))
        context.pair_images.changed.connect(self._refresh)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        pair = self._context.document.pair
        self.swap.setEnabled(pair is not None)
        for side in SIDES:
            link, canvas = pair and getattr(pair, side), getattr(self._context.pair_images, side)
            self.targets[side].show_canvas(canvas)
            name = link.name if link else "Not open"
            self._names[side].setText(
                self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, self.width() // 2 - 16)
            )
            self._names[side].setToolTip(tooltip(name))
            self._facts[side].setText(describe_image(canvas.prepared.image.facts).replace(", ", "\n") if canvas else "")


class Welcome(QWidget):
    """The empty state, which stays until both images are there."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.targets = {side: DropTarget(context, side, QSize(170, 130)) for side in SIDES}
        for target in self.targets.values():
            target.setFixedSize(270, 220)
            target.setStyleSheet("QToolButton { padding-top: 22px }")
            target.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.open_button = button(
            action(self, "Open…", context.browse_images, tip="Open both images at once"), primary=True
        )
        tip = "A public photograph, and an SLO image simulated from it"
        self.sample_button = button(action(self, "Try the sample", context.open_sample, tip=tip))
        tip = "Several visits of one eye, simulated from a public photograph, in the Review workspace"
        self.eye_button = button(action(self, "Try a sample eye", context.open_sample_eye, tip=tip))
        self._recent_heading, self._recent = label("Recent projects", "muted", centred=True), row(spacing=6)
        self.setLayout(
            column(
                None,
                label("Align a fundus photograph with an SLO image", "title", centred=True),
                label(
                    "Drop both files anywhere in this window: JPEG, PNG, TIFF, DICOM or Heidelberg .vol.",
                    "muted",
                    centred=True,
                ),
                row(None, *self.targets.values(), None, spacing=20, margin=12),
                row(None, self.open_button, self.sample_button, self.eye_button, None, spacing=12),
                label("For more than two images of an eye, drop them all, or their folder.", "muted", centred=True),
                column(self._recent_heading, row(None, self._recent, None), margin=16),
                None,
                label(DISCLAIMER, "muted", centred=True),
                margin=16,
            )
        )
        context.pair_images.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        pair, images = self._context.document.pair, self._context.pair_images
        for side, target in self.targets.items():
            link, canvas = pair and getattr(pair, side), getattr(images, side)
            target.show_canvas(canvas)
            state = "Drop it here, or click" if link is None else "Loading…" if images.loader.busy else link.name
            state = self.fontMetrics().elidedText(state, Qt.TextElideMode.ElideMiddle, 250).replace("&", "&&")
            target.setText(f"{_PROMPTS[side]}\n{state}")
        while (item := self._recent.takeAt(0)) is not None:
            if (old := item.widget()) is not None:
                old.deleteLater()
        recent = self._context.preferences.recent_projects[:4]
        self._recent_heading.setVisible(bool(recent))
        for path in recent:
            entry = action(
                self,
                path.stem[:28].replace("&", "&&"),
                partial(self._context.paths_wanted.emit, [path]),
                None,
                "open",
                str(path),
            )
            made = tool_button(entry, text=True)
            entry.setParent(made)
            self._recent.addWidget(made)
