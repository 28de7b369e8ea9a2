"""The list of eyes. The current one is unfolded: into its images in Review, and into its pairs elsewhere."""

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame

from retinalign.images.modality import COLOUR
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import column, label, menu, row, tool_button, tooltip
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.eye_list.edits import EyeEdits
from retinalign_app.workspaces.eye_list.states import EyeStates
from retinalign_app.workspaces.eye_list.tree import RowKey, RowTree, TreeRow

_WIDTH = 212
_MAX_SKIPPED_ROWS = 500


class EyePanel(QFrame):
    """`changed` follows the selected image and the order of the eyes. `ticked` has the index of an image."""

    changed = Signal()
    ticked = Signal(int)

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.setObjectName("eyePanel")
        self.setFixedWidth(_WIDTH)
        self._context, self._document = context, context.document
        self.lists_pairs, self.states, self.tree = True, EyeStates(context), RowTree("Eyes")
        self._selected: RowKey | None = None
        self._selected_in: str | None = None
        self._ticks: dict[int, bool] = {}
        self.edits = EyeEdits(context, self, lambda: self.image)
        self._menu = menu(self, "Change this eye or image", self.edits.entries)
        self._menu.setIcon(icon("more"))
        self._menu.menuAction().setToolTip(tooltip("Rename, correct, reorder, move or remove"))
        heading = row(
            label("Eyes", "heading"), None, *map(tool_button, (self.edits.add, self._menu.menuAction())), spacing=2
        )
        heading.setContentsMargins(10, 4, 4, 2)
        self.setLayout(column(heading, (self.tree, 1), spacing=0))
        self._later = QTimer(self, singleShot=True, interval=0)
        self._later.timeout.connect(self._refresh)
        for signal in (
            self._document.changed,
            self.states.changed,
            context.annotator.renamed,
            context.opener.eyes_opened,
        ):
            signal.connect(self.refresh_soon)
        self.tree.picked.connect(self._pick)
        self.tree.opened.connect(self._open, Qt.ConnectionType.QueuedConnection)
        self.tree.ticked.connect(self._tick)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tree.customContextMenuRequested.connect(self._show_menu)

    @property
    def image(self) -> EyeImage | None:
        """The selected image of the current eye."""
        images = self._document.eye.images if self._document.eye and not self.lists_pairs else ()
        return next((image for image in images if ("image", image.link.key) == self._selected), None)

    @property
    def eyes(self) -> list[Eye]:
        """As listed: in Review the doubtful ones come first."""
        eyes = self._document.project.eyes
        return [*eyes] if self.lists_pairs else sorted(eyes, key=lambda eye: not self.states.of_eye(eye).is_doubtful)

    def show_pairs(self, lists_pairs: bool) -> None:
        self.lists_pairs = lists_pairs
        self.enter_pair()
        self.refresh_soon()

    def enter_pair(self) -> None:
        """Where the work is on pairs, go from an eye to its first pair."""
        if self.lists_pairs and (eye := self._document.eye) and self._document.pair is None:
            if eye.pairs:
                self._document.select(eye.pairs[0].id)
            elif len(eye.images) > 1:
                first, second, *_ = sorted(eye.images, key=lambda image: image.modality != COLOUR)
                self._document.select_pair(first.link, second.link)

    def show_ticks(self, ticks: dict[int, bool]) -> None:
        """For the images that the view can show, whether it does."""
        self._ticks = ticks
        self.refresh_soon()

    def select_image(self, image: EyeImage) -> None:
        self._pick(("image", image.link.key))

    def refresh_soon(self) -> None:
        self._later.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        document, skipped = self._document, self._context.opener.skipped
        if document.current != self._selected_in:
            self._selected, self._selected_in = None, document.current
        if not self.lists_pairs:
            self.states.ask_about(document.project.eyes)
        self.edits.refresh()
        self.changed.emit()
        if not self.isVisible():
            return
        rows = [self._pair_rows(eye) if self.lists_pairs else self._image_rows(eye) for eye in self.eyes]
        if skipped:
            is_open = self._selected is not None and self._selected[0] == "skipped"
            listed = enumerate(skipped[: _MAX_SKIPPED_ROWS * is_open])
            files = [TreeRow(("skipped", index), each.path.name, tip=each.reason) for index, each in listed]
            text = f"Left out\n{len(skipped)} {'file' if len(skipped) == 1 else 'files'}"
            rows.append(TreeRow(("skipped", None), text, "info", "Click a file to see why", children=files))
        keys = {each.key for top in rows for each in (top, *top.children)}
        wanted = (self._selected, ("pair", document.current), ("eye", document.eye and document.eye.id))
        self.tree.show_rows(rows, next((key for key in wanted if key in keys), None))

    def _image_rows(self, eye: Eye) -> TreeRow:
        images, has_visits = [], len({image.date for image in eye.images}) > 1
        for index, image in enumerate(eye.images if eye is self._document.eye else ()):
            state, key = self.states.of_image(eye, index), image.link.key
            detail = state.word if state.is_doubtful else (has_visits and image.day) or image.modality
            text = f"{eye.short_labels[index]}\n{detail}"
            tip = f"{image.link.name}: {image.description}. {state.reason}"
            picture = self._context.cache.thumbnails.get(key)
            images.append(TreeRow(("image", key), text, state.mark, tip, picture, self._ticks.get(index)))
        state = self.states.of_eye(eye)
        return TreeRow(("eye", eye.id), f"{eye.title}\n{state.word}", state.mark, eye.title, children=images)

    def _pair_rows(self, eye: Eye) -> TreeRow:
        def pair_row(pair: Pair) -> TreeRow:
            text = "\n".join(link.name for link in pair.links)
            return TreeRow(
                ("pair", pair.id), f"{progress_mark(pair, self._context.annotator.name)}{text}", tip=pair.name
            )

        if len(eye.pairs) == 1 and len(eye.images) <= 2:
            return pair_row(eye.pairs[0])
        pairs = [*map(pair_row, eye.pairs), TreeRow(("new pair", eye.id), "Another pair…", "add")]
        text = f"{eye.title}\n{len(eye.images)} images"
        return TreeRow(("eye", eye.id), text, "eyes", eye.title, children=pairs if eye is self._document.eye else ())

    def _pick(self, key: RowKey) -> None:
        kind, which = key
        if kind in ("eye", "pair"):
            self._document.select(str(which))
            self.enter_pair()
        elif kind == "skipped" and isinstance(which, int):
            self._context.notice.tell(self._context.opener.skipped[which].reason, mark="info")
        self._selected, self._selected_in = key, self._document.current
        self.edits.refresh()
        self.changed.emit()
        self.refresh_soon()

    def _open(self, key: RowKey) -> None:
        entry = {"image": self.edits.details, "eye": self.edits.rename, "new pair": self.edits.new_pair}.get(key[0])
        if entry is not None:
            entry.trigger()

    def _tick(self, key: RowKey) -> None:
        for index, image in enumerate(self._document.eye.images if self._document.eye else ()):
            if key == ("image", image.link.key):
                self.ticked.emit(index)
        self.refresh_soon()

    def _show_menu(self, position: QPoint) -> None:
        self._menu.popup(self.tree.viewport().mapToGlobal(position))


def progress_mark(pair: Pair, annotator: str) -> str:
    """A tick for an approved annotation, and a pencil for a draft."""
    return next(("✔ " if note.approved else "✎ " for note in pair.annotations if note.annotator == annotator), "")
