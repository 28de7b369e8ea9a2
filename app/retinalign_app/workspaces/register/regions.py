"""Drawing the rectangles that a registration keeps to or leaves out, and outlining the search's candidates."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter

from retinalign.geometry.mapping import Mapping, Point
from retinalign.images.region import Region
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, menu, tooltip
from retinalign_app.widgets.image_view import ImageView, Tool
from retinalign_app.widgets.painting import draw_tag, haloed_pens, pen
from retinalign_app.workspaces.register.settings_form import SettingsForm

_MIN_SIDE = 8


class RegionTool(Tool):
    def __init__(self, view: ImageView, form: SettingsForm) -> None:
        self._view, self._form = view, form
        self._exclude: bool | None = None
        self._on_slo = False
        self._start: Point = (0, 0)
        self._drawing: Region | None = None
        self.candidates: Sequence[Sequence[Point]] = ()
        self.menu = menu(
            view,
            "Re&gion",
            [
                action(view, "Compare only inside a rectangle", partial(self._begin_drawing, False)),
                action(view, "Leave out a rectangle of the fundus", partial(self._begin_drawing, True)),
                action(view, "Leave out a rectangle of the SLO", partial(self._begin_drawing, True, True)),
                action(view, "Clear the regions", partial(form.set_regions, {})),
            ],
        )
        self.menu.setIcon(icon("region"))
        self.menu.menuAction().setToolTip(tooltip("Keep the registration to a region of the fundus, or leave one out"))
        form.changed.connect(view.update)

    def _begin_drawing(self, exclude: bool | None, on_slo: bool = False) -> None:
        self._exclude, self._on_slo = exclude, on_slo
        self._view.setCursor(Qt.CursorShape.ArrowCursor if exclude is None else Qt.CursorShape.CrossCursor)
        self._view.update()

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        self._start = point
        return self._exclude is not None

    def drag(self, point: Point) -> None:
        self._drawing = Region.between(self._start, point, exclude=bool(self._exclude))

    def drop(self, point: Point) -> None:
        drawn, self._drawing, on_slo = self._drawing, None, self._on_slo
        self._begin_drawing(None)
        if drawn and drawn.shorter_side * self._view.zoom > _MIN_SIDE:
            key = "floating_regions" if on_slo else "reference_regions"
            if region := (self._pose and drawn.mapped(self._pose.inverse) if on_slo else drawn):
                self._form.set_regions(self._form.regions | {key: (*self._form.regions.get(key, ()), region)})

    @property
    def _pose(self) -> Mapping | None:
        return self._view.scene.pose if self._view.scene else None

    def paint(self, painter: QPainter) -> None:
        for outline in self.candidates:
            painter.setPen(pen("accent", 1, dashed=True))
            painter.drawPolygon([self._view.to_view(corner) for corner in outline])
        of_slo = (self._pose and region.mapped(self._pose) for region in self._form.regions.get("floating_regions", ()))
        for region in filter(None, (*self._form.regions.get("reference_regions", ()), *of_slo, self._drawing)):
            box = self._view.box_of(region)
            for stroke in haloed_pens("check" if region.exclude else "accent", dashed=region.exclude):
                painter.setPen(stroke)
                painter.drawRect(box)
            draw_tag(painter, box.topLeft() + QPointF(3, 3), "Left out" if region.exclude else "Compared")
        if self._exclude is not None and self._drawing is None:
            draw_tag(painter, QPointF(8, 34), "Drag a rectangle on the image")
