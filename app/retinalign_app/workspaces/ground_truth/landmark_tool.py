"""Placing and moving landmarks in one of the two views."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPainterPath

from retinalign.display.canvas import whole_frame
from retinalign.display.picture import Viewport, unpack_rgba
from retinalign.geometry.mapping import Point
from retinalign.model.annotation import Side
from retinalign_app.theme import colour
from retinalign_app.widgets.image_view import ARROWS, ImageView, Tool
from retinalign_app.widgets.painting import draw_crosshair, draw_tag, haloed_pens, pen, to_image
from retinalign_app.workspaces.ground_truth.editor import Editor

_GRAB_RADIUS = 9
_MAX_RINGS = 150
_MAGNIFIER_SIZE, _MAGNIFICATION = 132, 4


class LandmarkTool(Tool):
    def __init__(self, view: ImageView, editor: Editor, side: Side) -> None:
        self._view, self._editor, self._side = view, editor, side
        self._held: tuple[int, Point, object] | None = None
        self.magnifies = True
        self.partner = self
        view.setCursor(Qt.CursorShape.CrossCursor)

    def _points(self) -> dict[int, Point]:
        marks = enumerate(self._editor.annotation.landmarks)
        return {index: point for index, mark in marks if (point := getattr(mark, self._side)) is not None}

    def _inside(self, point: Point) -> bool:
        height, width = self._view.scene.reference.shape if self._view.scene else (0, 0)
        return -0.5 <= point[0] <= width - 0.5 and -0.5 <= point[1] <= height - 0.5

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        points = self._points()
        nearest = min(points, key=lambda index: math.dist(points[index], point), default=None)
        if nearest is None or math.dist(points[nearest], point) * self._view.zoom > _GRAB_RADIUS:
            return False
        # The point keeps its distance from the pointer, so that picking it up does not move it.
        self._held = nearest, (points[nearest][0] - point[0], points[nearest][1] - point[1]), object()
        self._editor.select(nearest)
        return True

    def drag(self, point: Point) -> None:
        if self._held is not None and self._held[0] in self._points():
            index, (dx, dy), gesture = self._held
            if self._inside(moved := (point[0] + dx, point[1] + dy)):
                self._editor.place(self._side, moved, index, gesture)

    def drop(self, point: Point) -> None:
        self._held = None

    def click(self, point: Point) -> None:
        if self._inside(point):
            self._editor.place(self._side, point)

    def key(self, event: QKeyEvent) -> bool:
        key, index = Qt.Key(event.key()), self._editor.selected
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            (self.partner if self.partner.is_awaited and not self.is_awaited else self).place_by_key()
        elif index is None:
            return False
        elif key in ARROWS and index in self._points():
            step = 0.1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1.0
            (x, y), (dx, dy) = self._points()[index], ARROWS[key]
            self._editor.place(self._side, (x + step * dx, y + step * dy), index, ("nudge", self._side, index))
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._editor.delete_selected()
        elif key == Qt.Key.Key_Space:
            self._editor.toggle()
        elif key == Qt.Key.Key_Escape:
            self._editor.select(None)
        else:
            return False
        return True

    @property
    def is_awaited(self) -> bool:
        return self._editor.annotation.waiting(self._side) is not None

    def place_by_key(self) -> None:
        """At the predicted spot, or else in the middle. The focus follows, so that the arrows move that point."""
        self._view.setFocus()
        self.click(self._editor.annotation.predicted(self._side) or (self._view.centre.x(), self._view.centre.y()))

    def paint(self, painter: QPainter) -> None:
        annotation, points, selected = self._editor.annotation, self._points(), self._editor.selected
        in_view = self._within(points, self._view.pane)
        # With many points, numbers could not be read, and rings would take long to draw.
        is_plain = {index for index in in_view if len(in_view) > _MAX_RINGS and annotation.landmarks[index].is_usable}
        is_plain -= {selected, *annotation.fit.outliers}
        for stroke in haloed_pens("reliable", 3):
            painter.setPen(stroke)
            painter.drawPoints([in_view[index] for index in is_plain])
        for index, at in in_view.items():
            if index in is_plain:
                continue
            mark = annotation.landmarks[index]
            flagged, tone = index in annotation.fit.outliers, self._tone(index)
            radius = 9 if index == selected else 6
            for stroke in haloed_pens(tone, 2.2 if index == selected else 1.4, dashed=not mark.is_usable):
                painter.setPen(stroke)
                painter.drawEllipse(at, radius, radius)
                painter.drawPoint(at)
            draw_tag(painter, at + QPointF(radius + 2, -radius - 14), f"{index + 1}{' !' if flagged else ''}", tone)
        if (expected := annotation.predicted(self._side)) is not None:
            at = self._view.to_view(expected)
            for stroke in haloed_pens("accent", dashed=True):
                painter.setPen(stroke)
                painter.drawEllipse(at, 16, 16)
            draw_tag(painter, at + QPointF(18, -26), f"{(annotation.waiting(self._side) or 0) + 1}?", "accent")
        focus = points.get(self._held[0]) if self._held else self._view.pointer
        if self.magnifies and focus is not None and self._inside(focus):
            self._paint_magnifier(painter, focus)

    def _within(self, points: dict[int, Point], area: QRectF) -> dict[int, QPointF]:
        """Where the points lie that are in an area of the view."""
        origin, zoom = self._view.to_view((0, 0)), self._view.zoom
        seen = QRectF((area.topLeft() - origin) / zoom, area.size() / zoom)
        left, top, right, bottom, dx, dy = seen.left(), seen.top(), seen.right(), seen.bottom(), origin.x(), origin.y()
        return {
            index: QPointF(dx + zoom * x, dy + zoom * y)
            for index, (x, y) in points.items()
            if left <= x <= right and top <= y <= bottom
        }

    def _tone(self, index: int) -> str:
        mark, flagged = self._editor.annotation.landmarks[index], index in self._editor.annotation.fit.outliers
        return "muted" if not mark.enabled else "check" if flagged else "reliable" if mark.is_usable else "white"

    def _paint_magnifier(self, painter: QPainter, point: Point) -> None:
        view, size = self._view, _MAGNIFIER_SIZE
        assert view.scene is not None
        box = QRectF(view.width() - size - 8, 8, size, size)
        if box.adjusted(-30, -30, 30, 30).contains(view.to_view(point)):
            box.moveBottom(view.height() - 8)
        ratio = view.devicePixelRatioF()
        close_up = Viewport(*point, 1 / (view.zoom * ratio * _MAGNIFICATION), round(size * ratio), round(size * ratio))
        pixels = unpack_rgba(whole_frame(view.scene.images[0].shown(close_up)))
        lens = QPainterPath()
        lens.addEllipse(box)
        painter.save()
        painter.setClipPath(lens)
        painter.fillRect(box, colour("black"))
        painter.drawImage(box, to_image(pixels))
        near = QRectF(0, 0, size / _MAGNIFICATION, size / _MAGNIFICATION)
        near.moveCenter(view.to_view(point))
        for index, at in self._within(self._points(), near).items():
            for stroke in haloed_pens(self._tone(index)):
                painter.setPen(stroke)
                painter.drawEllipse(box.center() + (at - near.center()) * _MAGNIFICATION, 4, 4)
        painter.restore()
        painter.setPen(pen("white", 1.5))
        painter.drawEllipse(box)
        draw_crosshair(painter, box.center())
