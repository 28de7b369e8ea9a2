"""Bringing files into the project, as a pair or as eyes. The project changes only once they have proved good."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal

from retinalign.display.canvas import Canvas
from retinalign.errors import InputError, SeveralFramesError
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.grouping import Skipped, added_to, describe, group_files
from retinalign.images.loading import load_image
from retinalign.images.prepared import PreparedImage
from retinalign.images.roles import looks_swapped
from retinalign.model.annotation import Side
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage, ImageLink
from retinalign.work import spread
from retinalign_app.document.document import Document
from retinalign_app.jobs.worker import Complaint, Worker


class _Loaded(NamedTuple):
    image: EyeImage
    canvas: Canvas


class _SeveralFrames(NamedTuple):
    path: Path
    frames: int


class Opener(QObject):
    """`skipped` are the opened files that are in no eye."""

    pair_chosen = Signal()
    eyes_opened = Signal()

    def __init__(
        self,
        document: Document,
        cache: ImageCache,
        complain: Complaint,
        choose_frame: Callable[[Path, int], int | None],
    ) -> None:
        super().__init__(document)
        self._document, self._cache, self._complain, self._choose_frame = document, cache, complain, choose_frame
        self.worker = Worker(self, complain)
        self.skipped: list[Skipped] = []
        self._queued: list[Callable[[], None]] = []
        document.replaced.connect(self._forget)
        self.worker.busy_changed.connect(self._open_queued, Qt.ConnectionType.QueuedConnection)

    def open_eyes(self, paths: Sequence[Path], into: str | None = None) -> None:
        """Files and folders. With the id of an eye, they all join it."""
        if self.worker.busy:
            self._queued.append(partial(self.open_eyes, paths, into))
            return

        def add(grouped: tuple[list[Eye], list[Skipped]]) -> None:
            eyes, skipped = grouped
            if not eyes:
                reasons = " ".join(each.reason for each in skipped[:3])
                self._complain(InputError(reasons or f"{paths[0].name} holds no files."))
                return
            try:
                project, first = added_to(self._document.project, eyes, into)
            except InputError as error:
                self._complain(error)
                return
            self.skipped = [*{each.path: each for each in (*self.skipped, *skipped)}.values()]
            self._document.edit("open images", project, first)
            self._document.select(first)
            self.eyes_opened.emit()

        self.worker.start(lambda _: group_files(paths), add)

    def open_pair(self, paths: Sequence[Path], side: Side | None = None, frames: dict[Path, int] | None = None) -> None:
        """Two images, or one for the current pair."""
        chosen = frames or {}
        if len(paths) == 1 and self.worker.busy:  # half of a pair must not displace its other half
            self._queued.append(partial(self.open_pair, paths, side, frames))
            return

        def load(path: Path) -> _Loaded | _SeveralFrames:
            try:
                image = load_image(path, frame=chosen.get(path))
            except SeveralFramesError as error:
                return _SeveralFrames(path, error.count)
            link = ImageLink(str(path.absolute()), image.facts.sha256, chosen.get(path))
            canvas = self._cache.peek(link) or self._cache.add(link, Canvas(PreparedImage(image)))
            return _Loaded(describe(link, canvas.prepared), canvas)

        def opened(outcomes: list[_Loaded | _SeveralFrames]) -> None:
            unclear = next((each for each in outcomes if isinstance(each, _SeveralFrames)), None)
            if unclear is None:
                self._place([each for each in outcomes if isinstance(each, _Loaded)], side)
            elif (frame := self._choose_frame(unclear.path, unclear.frames)) is not None:
                self.open_pair(paths, side, chosen | {unclear.path: frame})

        self.worker.start(lambda _: spread(load, paths), opened)

    def swap(self) -> None:
        if (pair := self._document.pair) is not None:
            self._show_pair("swap the images", [pair.floating, pair.reference], pair, [])

    def _open_queued(self) -> None:
        if self._queued and not self.worker.busy:
            self._queued.pop(0)()

    def _forget(self) -> None:
        self._queued, self.skipped = [], []
        self.worker.cancel()

    def _place(self, loaded: list[_Loaded], side: Side | None) -> None:
        pair, images = self._document.pair or Pair(), [each.image for each in loaded]
        link, canvas, is_whole = images[0].link, loaded[0].canvas, len(pair.links) == 2
        if len(loaded) == 2:
            links = [link, images[1].link][:: -1 if looks_swapped(canvas.prepared, loaded[1].canvas.prepared) else 1]
            self._show_pair("open images", [*links], None if is_whole else pair, images)
        elif side is None and canvas.prepared.has_natural_colour and is_whole:
            self._show_pair("open image", [link, None], None, images)  # another photograph is most likely another eye
        elif (side or _free_side(pair, canvas)) == "reference":
            self._show_pair("open image", [link, pair.floating], pair, images)
        else:
            self._show_pair("open image", [pair.reference, link], pair, images)

    def _show_pair(
        self, text: str, links: list[ImageLink | None], instead_of: Pair | None, images: list[EyeImage]
    ) -> None:
        """Runs and annotations belong to their images, so a pair that has any is kept and another is added."""
        before = self._document.project
        if known := next((pair for pair in before.pairs if [pair.reference, pair.floating] == links), None):
            self._document.select(known.id)
            self.pair_chosen.emit()
            return
        base = Pair() if instead_of is None or instead_of.has_work else instead_of
        project = before.with_pair(dataclasses.replace(base, reference=links[0], floating=links[1]))
        for image in (each for each in images if not before.has_image(each.link)):
            project = project.with_image(image)
        self._document.edit(text, project, base.id)


def _free_side(pair: Pair, canvas: Canvas) -> Side:
    if (pair.reference is None) != (pair.floating is None):
        return "reference" if pair.reference is None else "floating"
    return "reference" if canvas.prepared.has_natural_colour else "floating"
