"""The images of the current pair, which are loaded as the document changes."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from retinalign.display.canvas import Canvas
from retinalign.errors import ChangedError, InputError
from retinalign.eyes.cache import ImageCache
from retinalign.geometry.accuracy import GroundTruth
from retinalign.model.annotation import Side
from retinalign.model.image import ImageLink
from retinalign.work import spread
from retinalign_app.document.document import Document
from retinalign_app.jobs.worker import Complaint, Worker

SIDES: tuple[Side, Side] = ("reference", "floating")
SIDE_NAMES = {"reference": "Fundus", "floating": "SLO"}


@dataclass(frozen=True)
class Trouble:
    """Why an image is not shown."""

    link: ImageLink
    error: InputError

    @property
    def changed(self) -> bool:
        """It opens, but is not the file that was saved."""
        return isinstance(self.error, ChangedError)


class PairImages(QObject):
    """`changed` follows every change of the images, of the pair they belong to, or of the trouble with them."""

    changed = Signal()

    def __init__(self, document: Document, cache: ImageCache, complain: Complaint) -> None:
        super().__init__(document)
        self._document, self._cache = document, cache
        self.reference: Canvas | None = None
        self.floating: Canvas | None = None
        self.trouble: Trouble | None = None
        self._shown: tuple[str | None, ImageLink | None, ImageLink | None] = (None, None, None)
        self.loader = Worker(self, complain)
        document.changed.connect(self._follow)

    @property
    def canvases(self) -> tuple[Canvas, Canvas] | None:
        return (self.reference, self.floating) if self.reference and self.floating else None

    @property
    def truth_credit(self) -> str:
        annotation = self._document.pair.ground_truth if self._document.pair else None
        return annotation.credit if annotation else ""

    @property
    def truth(self) -> GroundTruth | None:
        annotation = self._document.pair.ground_truth if self._document.pair else None
        return annotation.truth(self.floating.shape) if annotation and self.floating else None

    def reload(self) -> None:
        """Try again for an image that was missing."""
        if self.trouble is not None:
            self._shown = (None, None, None)
            self._follow()

    def _follow(self) -> None:
        pair = self._document.pair
        wanted = (pair.id, pair.reference, pair.floating) if pair else (None, None, None)
        if wanted == self._shown:
            return
        self._shown, links = wanted, wanted[1:]
        at_hand = [link and self._cache.peek(link) for link in links]
        if any(link and not canvas for link, canvas in zip(links, at_hand, strict=True)):
            self.loader.start(lambda _: spread(self._load, links), self._show)
        else:
            self.loader.cancel()
        self._show([*at_hand])

    def _load(self, link: ImageLink | None) -> Canvas | Trouble | None:
        if link is None:
            return None
        try:
            return self._cache.load(link)
        except InputError as error:
            return Trouble(link, error)

    def _show(self, outcomes: list[Canvas | Trouble | None]) -> None:
        self.trouble = next((each for each in outcomes if isinstance(each, Trouble)), None)
        self.reference, self.floating = (each if isinstance(each, Canvas) else None for each in outcomes)
        self.changed.emit()
