"""The surface in 3-D, which turns under the mouse or the arrow keys."""

import dataclasses
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from retinalign.arrays import Array
from retinalign.display.figures import RESULT_COLOUR, TRAIL_COLOUR, TRUTH_COLOUR, HeatMap
from retinalign.display.relief import Camera, Relief
from retinalign_app.jobs.worker import Complaint, Post, Worker
from retinalign_app.theme import colour
from retinalign_app.widgets.image_view import ARROWS
from retinalign_app.widgets.painting import draw_cross, draw_placeholder, haloed_pens, pen, to_image

_OVERSAMPLING = 2


class _Frame(NamedTuple):
    image: QImage
    relief: Relief
    camera: Camera


class ReliefView(QWidget):
    pointed = Signal(object)
    chosen = Signal(object)
    frame_shown = Signal()

    def __init__(self, placeholder: str, complain: Complaint) -> None:
        super().__init__()
        self.setAccessibleName("Surface in 3-D; drag or use the arrow keys to turn it")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.azimuth, self.elevation = 35.0, 32.0
        self._placeholder = placeholder
        self._panel: HeatMap | None = None
        self._frame: _Frame | None = None
        self._last: QPointF | None = None
        self._turned = False
        self._renderer = Worker(self, complain, finish_each=True)

    def show_panel(self, panel: HeatMap | None) -> None:
        old, self._panel = self._panel, panel
        if panel is None:
            self._renderer.cancel()
            self._frame = None
        elif old is None or old.values is not panel.values:
            self._refresh()
        self.update()

    def turn(self, across: float, down: float) -> None:
        self.azimuth, self.elevation = self.azimuth - across, min(max(self.elevation + down, 8), 90)
        self._refresh()

    def _refresh(self) -> None:
        panel, known = self._panel, self._frame.relief if self._frame else None
        if panel is None or not self.isVisible():
            return
        camera = Camera(self.azimuth, self.elevation, self.width(), self.height())

        def render(_: Post) -> _Frame:
            relief = known if known is not None and known.panel.values is panel.values else Relief(panel)
            fine = dataclasses.replace(camera, width=camera.width * _OVERSAMPLING, height=camera.height * _OVERSAMPLING)
            image = to_image(relief.render(fine)).convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
            return _Frame(image, relief, camera)

        self._renderer.start(render, self._show_frame)

    def _show_frame(self, frame: _Frame) -> None:
        self._frame = frame
        self.update()
        self.frame_shown.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(11 if self._frame else 12)
            painter.setFont(font)
            if self._frame is None or self._panel is None:
                draw_placeholder(painter, QRectF(self.rect()), self._placeholder)
                return
            image, relief, camera = self._frame
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            floor = _points(relief.floor(camera))
            painter.setPen(pen("faint", 1))
            painter.drawPolygon(floor)
            painter.drawImage(QRectF(0, 0, camera.width, camera.height), image)
            self._paint_axis_names(painter, floor, self._panel)
            if self._panel.trail is not None:
                painter.setPen(pen(TRAIL_COLOUR, 1))
                painter.drawPolyline(_points(relief.on_surface(camera, self._panel.trail)))
            for place, tone in ((self._panel.result, RESULT_COLOUR), (self._panel.truth, TRUTH_COLOUR)):
                for at in _points(relief.on_surface(camera, [place])) if place else []:
                    for stroke in haloed_pens(tone, 1.8):
                        painter.setPen(stroke)
                        if tone == RESULT_COLOUR:
                            painter.drawEllipse(at, 6, 6)
                        else:
                            draw_cross(painter, at, 3)

    def _paint_axis_names(self, painter: QPainter, floor: list[QPointF], panel: HeatMap) -> None:
        """Beside the two edges of the floor that are nearer."""
        middle = (floor[0] + floor[2]) / 2
        painter.setPen(colour("muted"))
        for first, name, values in ((0, panel.x_label, panel.x), (1, panel.y_label, panel.y)):
            edge = max(((floor[i] + floor[(i + 1) % 4]) / 2 for i in (first, first + 2)), key=QPointF.y)
            box = QRectF(0, 0, 84, 32)
            box.moveCenter(middle + (edge - middle) * 1.25 + QPointF(0, 16))
            box.moveTo(
                min(max(box.left(), 0), self.width() - box.width()), min(box.top(), self.height() - box.height())
            )
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, f"{name}\n{values[0]:.3g} to {values[-1]:.3g}")

    def _under(self, position: QPointF) -> tuple[float, float] | None:
        return self._frame.relief.under(self._frame.camera, position.x(), position.y()) if self._frame else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last, self._turned = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._last is None:
            self.pointed.emit(self._under(event.position()))
            return
        if not self._turned:
            self.pointed.emit(None)
        moved, self._last, self._turned = event.position() - self._last, event.position(), True
        self.turn(0.6 * moved.x(), 0.5 * moved.y())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._last = None
        if not self._turned and (place := self._under(event.position())) is not None:
            self.chosen.emit(place)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        arrow = ARROWS.get(Qt.Key(event.key()))
        if arrow is None:
            super().keyPressEvent(event)
        else:
            self.turn(6 * arrow[0], 5 * arrow[1])

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()


def _points(places: Array) -> list[QPointF]:
    return [QPointF(x, y) for x, y in places.tolist()]
