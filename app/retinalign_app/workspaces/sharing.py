"""Asking the user, once for each image, to check what its exports hide."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from retinalign.display.canvas import Canvas
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.cards import MAX_PANES
from retinalign.model.image import EyeImage
from retinalign.work import spread
from retinalign_app.document.document import Document
from retinalign_app.jobs.pair_images import SIDE_NAMES
from retinalign_app.jobs.worker import Complaint, Worker
from retinalign_app.widgets.hiding_dialog import HidingDialog

_Named = Sequence[tuple[str, EyeImage]]


class Sharing(QObject):
    """Without images of their own, its methods mean the current pair's, or else the current eye's."""

    def __init__(self, window: QWidget, document: Document, cache: ImageCache, complain: Complaint) -> None:
        super().__init__(window)
        self._window, self._document, self._cache, self._complain = window, document, cache, complain
        self.finder = Worker(self, complain)
        self._subject: object = None
        self._dialog: HidingDialog | None = None
        document.changed.connect(self._follow)

    def when_checked(self, export: Callable[[], object], images: Sequence[EyeImage] | None = None) -> None:
        named = self._named(images)
        due = [(name, each) for name, each in named if not (each.corrections.checked or each.link.is_built_in)]
        if due:
            self._review(named if images is None else due, export)
        else:
            export()

    def review(self) -> None:
        self._review(self._named(None), None)

    def _named(self, images: Sequence[EyeImage] | None) -> _Named:
        if images is None and self._document.pair:
            sides = zip(SIDE_NAMES.values(), self._document.sides, strict=True)
            return [(name, image) for name, image in sides if image]
        images = images or (self._document.eye.images if self._document.eye else ())
        return [(image.label[:50], image) for image in dict.fromkeys(images)]

    def _review(self, named: _Named, export: Callable[[], object] | None) -> None:
        """A few at a time, so that each is large enough to read."""

        def searched(each: tuple[str, EyeImage]) -> Canvas:
            canvas = self._cache.load(each[1].link)
            _ = canvas.prepared.hiding.captions
            return canvas

        page, rest = named[:MAX_PANES], named[MAX_PANES:]
        then, text = (
            (partial(self._review, rest, export), "Next") if rest else (export, "Continue" if export else "Done")
        )
        if page:
            self.finder.start(lambda _: spread(searched, page), lambda canvases: self._open(page, canvases, text, then))

    def _open(self, named: _Named, canvases: list[Canvas], text: str, then: Callable[[], object] | None) -> None:
        shown = [
            (name, canvas, each.look, each.corrections) for (name, each), canvas in zip(named, canvases, strict=True)
        ]
        self._dialog = dialog = HidingDialog(self._window, shown, self._complain, text)

        def store() -> None:
            gesture = object()
            for (_, image), corrections in zip(named, dialog.corrections, strict=True):
                self._document.edit_image("check patient details", image.link, gesture=gesture, corrections=corrections)
            if then:
                then()

        dialog.finished.connect(lambda: setattr(self, "_dialog", None))
        dialog.accepted.connect(store)
        dialog.open()

    def _follow(self) -> None:
        """What was asked for belongs to the images that were in view."""
        pair = self._document.pair
        if (subject := (self._document.current, pair and pair.images)) != self._subject:
            self._subject = subject
            self.finder.cancel()
            if self._dialog is not None:
                self._dialog.reject()
