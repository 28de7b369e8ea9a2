"""The pixels of the current pair: loading them as the document changes, and opening new ones."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal

from retinalign.display.canvas import Canvas
from retinalign.errors import InputError, SeveralFramesError
from retinalign.geometry.accuracy import GroundTruth
from retinalign.images.loading import load_image
from retinalign.images.prepared import PreparedImage
from retinalign.images.roles import looks_swapped
from retinalign.storage.annotation import Side
from retinalign.storage.project import ImageLink, Pair
from retinalign.work import spread
from retinalign_app.document.document import Document
from retinalign_app.jobs.worker import Complaint, Post, Worker

SIDES: tuple[Side, Side] = ("reference", "floating")
SIDE_NAMES = {"reference": "Fundus", "floating": "SLO"}
Loaded = tuple[ImageLink, Canvas]


@dataclass(frozen=True)
class Trouble:
    """Why an image of the current pair is not shown. `changed` if it opens, but is not the file that was saved."""

    link: ImageLink
    message: str
    changed: bool = False


class Session(QObject):
    """`changed` follows every change of the images, of the pair they belong to, or of the trouble with them."""

    changed = Signal()

    def __init__(
        self, document: Document, complain: Complaint, choose_frame: Callable[[Path, int], int | None]
    ) -> None:
        super().__init__(document)
        self._document, self._choose_frame = document, choose_frame
        self.reference: Canvas | None = None
        self.floating: Canvas | None = None
        self.trouble: Trouble | None = None
        self._shown: tuple[str | None, ImageLink | None, ImageLink | None] = (None, None, None)
        self._cache: dict[ImageLink, Canvas] = {}
        self.loader, self.opener = Worker(self, complain), Worker(self, complain)
        self._queued: list[Callable[[], None]] = []
        document.changed.connect(self._follow)
        document.replaced.connect(self._stop_opening)
        self.opener.busy_changed.connect(self._open_queued, Qt.ConnectionType.QueuedConnection)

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

    def open_images(
        self, paths: Sequence[Path], side: Side | None = None, frames: dict[Path, int] | None = None
    ) -> None:
        """Open one image or two. The document changes only once they have proved good."""
        chosen = frames or {}
        if len(paths) == 1 and self.opener.busy:  # half of a pair must not displace its other half
            self._queued.append(partial(self.open_images, paths, side, frames))
            return

        def load(path: Path) -> Loaded | tuple[Path, int]:
            try:
                image = load_image(path, frame=chosen.get(path))
            except SeveralFramesError as error:
                return path, error.count
            return ImageLink(str(path.absolute()), image.facts.sha256, chosen.get(path)), Canvas(PreparedImage(image))

        def opened(outcomes: list[Loaded | tuple[Path, int]]) -> None:
            loaded = []
            for first, second in outcomes:
                if isinstance(first, ImageLink) and isinstance(second, Canvas):
                    loaded.append((first, second))
                elif isinstance(first, Path) and isinstance(second, int):
                    if (frame := self._choose_frame(first, second)) is not None:
                        self.open_images(paths, side, chosen | {first: frame})
                    return
            self._cache |= dict(loaded)
            self._place(loaded, side)

        self.opener.start(lambda _: spread(load, paths), opened)

    def reload(self) -> None:
        """Try again for an image that was missing."""
        if self.trouble is not None:
            self._shown = (None, None, None)
            self._follow()

    def _open_queued(self) -> None:
        if self._queued and not self.opener.busy:
            self._queued.pop(0)()

    def _stop_opening(self) -> None:
        self._queued.clear()
        self.opener.cancel()

    def swap(self) -> None:
        if (pair := self._document.pair) is not None:
            self._show_pair("swap the images", pair.floating, pair.reference, pair)

    def _place(self, loaded: list[Loaded], side: Side | None) -> None:
        pair = self._document.pair or Pair()
        (link, canvas), *others = loaded
        if others:
            links = [link, others[0][0]][:: -1 if looks_swapped(canvas.prepared, others[0][1].prepared) else 1]
            self._show_pair("open images", links[0], links[1], None if pair.reference and pair.floating else pair)
        elif side is None and canvas.prepared.has_natural_colour and pair.reference and pair.floating:
            self._show_pair("open image", link, None, None)  # another photograph is most likely another eye
        elif (side or _free_side(pair, canvas)) == "reference":
            self._show_pair("open image", link, pair.floating, pair)
        else:
            self._show_pair("open image", pair.reference, link, pair)

    def _show_pair(
        self, text: str, reference: ImageLink | None, floating: ImageLink | None, instead_of: Pair | None
    ) -> None:
        """Runs and annotations belong to their images, so a pair that has any is kept and another is added."""
        known = next(
            (p for p in self._document.project.pairs if (p.reference, p.floating) == (reference, floating)), None
        )
        if known is not None:
            self._document.select(known.id)
            self.reload()
        else:
            base = Pair() if instead_of is None or instead_of.has_work else instead_of
            self._document.edit_pair(text, dataclasses.replace(base, reference=reference, floating=floating))

    def _follow(self) -> None:
        pair = self._document.pair
        wanted = (pair.id, pair.reference, pair.floating) if pair else (None, None, None)
        if wanted == self._shown:
            return
        self._shown, self.trouble = wanted, None
        self._cache = {link: canvas for link, canvas in self._cache.items() if link in wanted}
        missing = [link for link in wanted[1:] if link is not None and link not in self._cache]

        def load(_: Post) -> list[Loaded | Trouble]:
            return spread(_load_link, missing)

        if missing:
            self.loader.start(load, self._loaded)
        else:
            self.loader.cancel()
        self._loaded([])

    def _loaded(self, outcomes: list[Loaded | Trouble]) -> None:
        self.trouble = next((outcome for outcome in outcomes if isinstance(outcome, Trouble)), None)
        self._cache |= dict(outcome for outcome in outcomes if not isinstance(outcome, Trouble))
        self.reference, self.floating = (link and self._cache.get(link) for link in self._shown[1:])
        self.changed.emit()


def _free_side(pair: Pair, canvas: Canvas) -> Side:
    if (pair.reference is None) != (pair.floating is None):
        return "reference" if pair.reference is None else "floating"
    return "reference" if canvas.prepared.has_natural_colour else "floating"


def _load_link(link: ImageLink) -> Loaded | Trouble:
    try:
        image = link.load()
        if not link.matches(image):
            return Trouble(
                link, f"{link.name} has changed since it was added, so its runs and annotations may not fit.", True
            )
        return link, Canvas(PreparedImage(image))
    except InputError as error:
        return Trouble(link, str(error))
