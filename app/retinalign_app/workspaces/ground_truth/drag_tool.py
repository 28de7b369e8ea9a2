"""Moving, turning and scaling the SLO over the fundus, by handles, keys or numbers."""

import math
from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPolygonF
from PySide6.QtWidgets import QFormLayout, QWidget

from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.placement import Placement
from retinalign_app.theme import colour
from retinalign_app.widgets.controls import number
from retinalign_app.widgets.image_view import ARROWS, ImageView, Tool
from retinalign_app.widgets.painting import draw_tag, haloed_pens, pen
from retinalign_app.workspaces.ground_truth.editor import Editor

_HANDLE, _GRAB_RADIUS = 5, 11
_TURN_KEYS = {"[": -0.1, "]": 0.1, "{": -1.0, "}": 1.0}
_SCALE_KEYS = {",": 1 / 1.001, ".": 1.001, "<": 1 / 1.01, ">": 1.01}


class DragTool(Tool):
    """A drag moves the SLO and pins it where it is dropped. One with Shift then turns and scales it about that pin."""

    def __init__(self, view: ImageView, editor: Editor) -> None:
        self._view, self._editor = view, editor
        self.pin: Point | None = None
        self._follow: Callable[[Point], Mapping] | None = None
        self._gesture = object()
        self._pins = False

    def turn_handle(self, place: Placement) -> Point:
        (left, top), (right, bottom) = place.corners[:2]
        return (left + right) / 2, (top + bottom) / 2

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        if (place := self._editor.placement) is None:
            return False

        def near(handle: Point) -> bool:
            return math.dist(handle, point) * self._view.zoom <= _GRAB_RADIUS

        pin, self._gesture, self._pins = self.pin, object(), False
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            self._follow = lambda to: place.turned_and_scaled(point, to, pivot=pin, turn=True, resize=True)
        elif any(map(near, place.corners)) or near(self.turn_handle(place)):
            turn, self.pin = near(self.turn_handle(place)), None
            self._follow = lambda to: place.turned_and_scaled(point, to, turn=turn, resize=not turn)
        elif QPolygonF([QPointF(*corner) for corner in place.corners]).containsPoint(
            QPointF(*point), Qt.FillRule.OddEvenFill
        ):
            self._follow, self._pins = lambda to: place.moved(to[0] - point[0], to[1] - point[1]), True
        else:
            return False
        return True

    def drag(self, point: Point) -> None:
        if self._follow is not None:
            self._editor.drag_to(self._follow(point), self._gesture)

    def drop(self, point: Point) -> None:
        self._follow, self.pin = None, point if self._pins else self.pin

    def key(self, event: QKeyEvent) -> bool:
        place, key, text = self._editor.placement, Qt.Key(event.key()), event.text()
        if place is None or not (key in ARROWS or text in _TURN_KEYS or text in _SCALE_KEYS):
            return False
        step = 0.1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1.0
        dx, dy = (step * part for part in ARROWS.get(key, (0, 0)))
        self._editor.drag_to(place.moved(dx, dy, _TURN_KEYS.get(text, 0), _SCALE_KEYS.get(text, 1), self.pin), "keys")
        self.pin = self.pin and (self.pin[0] + dx, self.pin[1] + dy)
        return True

    def paint(self, painter: QPainter) -> None:
        if (place := self._editor.placement) is None:
            return
        corners = [self._view.to_view(corner) for corner in place.corners]
        for stroke in haloed_pens("accent", 1.2):
            painter.setPen(stroke)
            painter.drawPolygon(corners)
        painter.save()
        painter.setPen(pen("ink", 1))
        painter.setBrush(colour("accent"))
        painter.drawRects([QRectF(at.x() - _HANDLE, at.y() - _HANDLE, 2 * _HANDLE, 2 * _HANDLE) for at in corners])
        painter.drawEllipse(self._view.to_view(self.turn_handle(place)), _HANDLE + 2, _HANDLE + 2)
        if self.pin is not None and self._follow is None:
            painter.setBrush(colour("white"))
            painter.drawEllipse(self._view.to_view(self.pin), 3, 3)
            draw_tag(painter, self._view.to_view(self.pin) + QPointF(8, -24), "Pin")
        painter.restore()


class PoseFields(QWidget):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor = editor
        self.fields = (
            number("x", -1e5, 1e5, 2, 1, "Where the SLO's centre lies in the fundus", " px"),
            number("y", -1e5, 1e5, 2, 1, "Where the SLO's centre lies in the fundus", " px"),
            number("Angle", -180, 180, 2, 0.1, "Clockwise", "°"),
            number("Scale", 0.01, 100, 4, 0.001, "Fundus pixels per SLO pixel", " ×"),
        )
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        for index, field in enumerate(self.fields):
            form.addRow(field.accessibleName(), field)
            field.valueChanged.connect(lambda value, index=index: self._apply(index, value))

    def refresh(self) -> None:
        if (place := self._editor.placement) is not None:
            for field, value in zip(self.fields, (*place.centre, place.angle, place.scale), strict=True):
                field.blockSignals(True)
                field.setValue(value)
                field.blockSignals(False)

    def _apply(self, index: int, value: float) -> None:
        """Only the edited number, so that the others keep the digits that the fields do not show."""
        if (place := self._editor.placement) is not None:
            changes = [value - place.centre[0], value - place.centre[1], value - place.angle, value / place.scale]
            dx, dy, angle, factor = (
                changes[i] if i == index else unchanged for i, unchanged in enumerate((0, 0, 0, 1))
            )
            self._editor.drag_to(place.moved(dx, dy, angle, factor), ("field", index))
