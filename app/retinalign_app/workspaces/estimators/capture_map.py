"""One estimator's starts, drawn on its surface."""

import math

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from retinalign.display.capture_figures import OUTCOME_MARKERS, capture_map, describe_attempt
from retinalign.display.figures import TRUTH_COLOUR
from retinalign.display.layers import heat_pixels
from retinalign.geometry.mapping import Point
from retinalign.registration.capture import Capture
from retinalign_app.theme import colour
from retinalign_app.widgets.image_view import ARROWS
from retinalign_app.widgets.painting import draw_cross, draw_placeholder, haloed_pens, pen, to_image

_TITLE_HEIGHT, _REACH = 22, 12
# The surface is dimmed by this much, so that the marks on it stand out.
_DIMMING, _EDGE = QColor(0, 0, 0, 60), QColor(0, 0, 0, 170)


class CaptureMap(QWidget):
    """`pointed` has a line about the start under the pointer. `chosen` has the capture and the start's index."""

    pointed = Signal(str)
    chosen = Signal(object, int)

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setAccessibleName(f"Capture map of {title}")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(140, 140 + _TITLE_HEIGHT)
        self.title, self.waiting = title, "Waiting…"
        self.capture: Capture | None = None
        self._surface = QImage()
        self._current: int | None = None

    def show_capture(self, capture: Capture) -> None:
        if self.capture is None or capture.surface_data is not self.capture.surface_data:
            self._surface = to_image(heat_pixels(capture_map(capture)))
        self.capture = capture
        self.setAccessibleDescription(f"{capture.success:.0%} of the starts reached the truth")
        self.update()

    @property
    def area(self) -> QRectF:
        side = min(self.width(), self.height() - _TITLE_HEIGHT) - 2
        return QRectF((self.width() - side) / 2, _TITLE_HEIGHT, side, side)

    @property
    def _zoom(self) -> float:
        return self.area.width() / (len(axis := self.capture.axis) * float(axis[1] - axis[0])) if self.capture else 1

    def position_of(self, shift: Point) -> QPointF:
        return self.area.center() + QPointF(*shift) * self._zoom

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            area, capture = self.area, self.capture
            self._paint_title(painter, area, f"{capture.success:.0%}" if capture else "")
            painter.fillRect(area, colour("black"))
            if capture is None:
                draw_placeholder(painter, area, self.waiting)
                return
            painter.drawImage(area, self._surface)
            painter.fillRect(area, _DIMMING)
            painter.setClipRect(area)
            painter.setPen(pen(TRUTH_COLOUR, 1.3))
            painter.drawEllipse(area.center(), *[self.position_of((capture.tolerance, 0)).x() - area.center().x()] * 2)
            self._paint_starts(painter, capture, min(max(area.width() / 75, 2.2), 4))
            if self.hasFocus():
                painter.setPen(pen("accent", 2))
                painter.drawRect(area)

    def _paint_title(self, painter: QPainter, area: QRectF, success: str) -> None:
        line, font = QRectF(area.left(), 0, area.width(), _TITLE_HEIGHT), painter.font()
        painter.setPen(colour("text"))
        title = painter.fontMetrics().elidedText(self.title, Qt.TextElideMode.ElideRight, round(area.width()) - 42)
        painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, title)
        font.setBold(True)
        painter.save()
        painter.setFont(font)
        painter.drawText(line, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, success)
        painter.restore()

    def _paint_starts(self, painter: QPainter, capture: Capture, size: float) -> None:
        # Drawing holds the interpreter that the comparison needs, so each kind of mark sets its pens once.
        middle, zoom = self.area.center(), self._zoom
        for outcome, marker in OUTCOME_MARKERS.items():
            places = [middle + QPointF(*each.start) * zoom for each in capture.attempts if each.outcome == outcome]
            painter.setBrush(QColor(marker.colour))
            for stroke in haloed_pens(marker.colour, 1.5) if marker.symbol == "x" else [pen(_EDGE, 0.8)]:
                painter.setPen(stroke)
                for at in places:
                    if marker.symbol == "o":
                        painter.drawEllipse(at, size, size)
                    elif marker.symbol == "s":
                        painter.drawRect(QRectF(at.x() - size, at.y() - size, 2 * size, 2 * size))
                    else:
                        draw_cross(painter, at, size)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self._current is not None and self._current < len(capture.attempts):
            attempt = capture.attempts[self._current]
            for stroke in haloed_pens("white"):
                painter.setPen(stroke)
                painter.drawLine(self.position_of(attempt.start), self.position_of(attempt.end))
                painter.drawEllipse(self.position_of(attempt.start), size + 4, size + 4)

    def _point_at(self, index: int | None) -> None:
        self._current = index
        self.setCursor(Qt.CursorShape.ArrowCursor if index is None else Qt.CursorShape.PointingHandCursor)
        self.pointed.emit(describe_attempt(self.capture, index) if self.capture and index is not None else "")
        self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        offsets = (
            self.position_of(each.start) - event.position() for each in (self.capture.attempts if self.capture else ())
        )
        distance, index = min(
            ((math.hypot(each.x(), each.y()), at) for at, each in enumerate(offsets)), default=(math.inf, 0)
        )
        self._point_at(index if distance <= _REACH else None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if self._current is not None:
            self.chosen.emit(self.capture, self._current)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.capture and (arrow := ARROWS.get(Qt.Key(event.key()))):
            self._point_at(0 if self._current is None else (self._current + sum(arrow)) % len(self.capture.attempts))
        elif self._current is not None and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.chosen.emit(self.capture, self._current)
        else:
            super().keyPressEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._point_at(None)
