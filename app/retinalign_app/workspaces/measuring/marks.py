"""The marks of the eye in view: which tool is active, which mark is selected, and every change to them."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from retinalign.eyes.aligned import AlignedEye
from retinalign.geometry.mapping import Point
from retinalign.geometry.shapes import Rings
from retinalign.images.lesions import grow_outline
from retinalign.measuring.chart import Chart, PlacedMark
from retinalign.measuring.editing import is_outlined, new_mark, with_mark
from retinalign.measuring.sectors import grid_of
from retinalign.model.eye import Eye
from retinalign.model.image import ImageLink
from retinalign.model.mark import MarkKind
from retinalign_app.jobs.worker import Turns
from retinalign_app.workspaces.context import Context

# Each moves the edge by a tenth of the contrast, so a fifth step would leave the edge altogether.
_MAX_GROW_STEPS = 4
_NO_SCALE = (
    "The ETDRS grid is 6 mm wide, and no scale is known there. Draw a ruler across the optic disc or a known "
    "length, right-click it, and give its length."
)


class Seed(NamedTuple):
    """The click from which an outline is grown, and how many steps further than its edge."""

    link: ImageLink
    point: Point
    more: int = 0


class Marks(QObject):
    """`chart` is None while the eye is not in one frame. During a drag it is ahead of the document."""

    changed = Signal()

    def __init__(self, context: Context, parent: QObject) -> None:
        super().__init__(parent)
        self._context, self._document = context, context.document
        self.chart: Chart | None = None
        self._latest: Chart | None = None
        self.tool, self._selected = "select", ""
        self.seeds: dict[str, Seed] = {}
        self._grower = Turns(self, context.complain)
        context.watch("Finding the edge…", self._grower, cancellable=False)
        context.attachments.changed.connect(self.follow)

    @property
    def selected(self) -> PlacedMark | None:
        return self.chart.find(self._selected) if self.chart else None

    @property
    def stored(self) -> Chart | None:
        """The latest chart with the document's marks. Edits go by it, so that none is lost to a new alignment."""
        return self._latest and self._latest.updated(self._document.project.refreshed(self._latest.eye))

    def show_eye(self, eye: Eye | None, aligned: AlignedEye | None) -> None:
        if eye is None or aligned is None:
            self.chart = None
        else:
            self._context.attachments.follow(eye)
            layers, old = self._context.attachments.layers, self.chart
            self.chart = old.updated(eye, layers) if old and old.aligned is aligned else Chart(eye, aligned, layers)
            self._latest = self.chart
        self.changed.emit()

    def follow(self) -> None:
        """Go back to what the document has."""
        if self.chart and (eye := self._document.eye) and eye.id == self.chart.eye.id:
            self.show_eye(eye, self.chart.aligned if eye.is_aligned_like(self.chart.eye) else None)

    def use(self, tool: str) -> None:
        self.tool = tool
        self.changed.emit()

    def select(self, placed: PlacedMark | None) -> None:
        self._selected = placed.mark.id if placed else ""
        self.changed.emit()

    def preview(self, placed: PlacedMark) -> None:
        if self.chart:
            self.chart = self.chart.updated(with_mark(self.chart.eye, placed))
            self.select(placed)

    def store(self, text: str, placed: PlacedMark, gesture: object = None) -> None:
        self._selected = placed.mark.id
        self.seeds.pop(placed.mark.id, None)
        self.edit(text, lambda eye: with_mark(eye, placed), gesture)

    def edit(self, text: str, change: Callable[[Eye], Eye], gesture: object = None) -> None:
        if chart := self.stored:
            project = self._document.project
            for image in (each for each in change(chart.eye).images if each not in chart.eye.images):
                project = project.with_image(image)  # another eye may have the same file
            self._document.edit(text, project, gesture=gesture)
        self.follow()

    def add(self, image: int, kind: MarkKind, rings: Rings) -> PlacedMark | None:
        if (chart := self.stored) is None or not rings:
            return None
        placed = new_mark(chart, image, kind, rings)
        if kind == "grid" and grid_of(chart, placed) is None:
            self._context.notice.tell(_NO_SCALE, mark="info")
            return None
        self.store(f"add {'the grid' if kind == 'grid' else placed.mark.name.lower()}", placed)
        return placed

    def grow(self, seed: Seed, then: Callable[[int, Rings], None]) -> None:
        """`then` gets the image's index and the outline. Clicks wait their turn, so that none is lost."""

        def done(rings: Rings) -> None:
            if self._latest and (image := self._latest.eye.index_of(seed.link)) is not None:
                self._context.notice.hide()
                then(image, rings)

        load = self._context.cache.load
        self._grower.add(lambda _: grow_outline(load(seed.link).prepared, seed.point, seed.more), done)

    def grow_new(self, seed: Seed) -> None:
        def add(image: int, rings: Rings) -> None:
            # An earlier click, still waiting its turn when this one came, may have outlined the lesion.
            if self.stored and is_outlined(self.stored.eye, image, seed.point):
                return
            if placed := self.add(image, "outline", rings):
                self.seeds[placed.mark.id] = seed
                self.changed.emit()

        self.grow(seed, add)

    def regrow(self, step: int) -> None:
        if (placed := self.selected) is None or (before := self.seeds.get(placed.mark.id)) is None:
            return
        more = min(max(before.more + step, -_MAX_GROW_STEPS), _MAX_GROW_STEPS)
        self.seeds[placed.mark.id] = seed = before._replace(more=more)

        def replace(image: int, rings: Rings) -> None:
            if self.stored and (present := self.stored.find(placed.mark.id)) and placed.mark.id in self.seeds:
                regrown = PlacedMark(image, dataclasses.replace(present.mark, rings=rings))
                self.edit("grow the outline", lambda eye: with_mark(eye, regrown))

        self.grow(seed, replace)
