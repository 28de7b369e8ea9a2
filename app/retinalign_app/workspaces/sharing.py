"""The look that a person takes, once for each image, at what its pictures hide."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from retinalign.display.canvas import Canvas
from retinalign.images.prepared import PreparedImage
from retinalign_app.document.document import Document
from retinalign_app.jobs.session import SIDE_NAMES, Session
from retinalign_app.jobs.worker import Complaint, Worker
from retinalign_app.widgets.hiding_dialog import HidingDialog


class Sharing(QObject):
    def __init__(self, window: QWidget, document: Document, session: Session, complain: Complaint) -> None:
        super().__init__(window)
        self._window, self._document, self._session, self._complain = window, document, session, complain
        self.finder = Worker(self, complain)
        session.changed.connect(self.finder.cancel)

    @property
    def images(self) -> list[PreparedImage]:
        """The current pair's, as the user has corrected them; none while they load."""
        loaded = zip(self._session.canvases or (), self._document.notes, strict=False)
        return [canvas.prepared.corrected(notes.corrections) for canvas, notes in loaded]

    def when_checked(self, export: Callable[[], object]) -> None:
        pair = self._document.pair
        links = (pair.reference, pair.floating) if pair else ()
        images = zip(links, self._document.notes, strict=False)
        if all(notes.corrections.checked or (link and link.is_built_in) for link, notes in images):
            export()
        else:
            self.review(export)

    def review(self, export: Callable[[], object] | None = None) -> None:
        if (canvases := self._session.canvases) is not None:
            self.finder.start(
                lambda _: [canvas.prepared.hiding.captions for canvas in canvases],
                lambda _: self._open(canvases, export),
            )

    def _open(self, canvases: tuple[Canvas, Canvas], export: Callable[[], object] | None) -> None:
        images = [
            (name, canvas, notes.look, notes.corrections)
            for name, canvas, notes in zip(SIDE_NAMES.values(), canvases, self._document.notes, strict=True)
        ]
        dialog = HidingDialog(self._window, images, self._complain, "Export…" if export else "Done")

        def store() -> None:
            gesture = object()
            for index, corrections in enumerate(dialog.corrections):
                self._document.edit_notes("check patient details", index, gesture=gesture, corrections=corrections)
            if export:
                export()

        dialog.accepted.connect(store)
        self._session.changed.connect(dialog.reject)
        dialog.open()
