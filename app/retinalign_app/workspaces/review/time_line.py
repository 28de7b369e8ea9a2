"""A slider whose stops are an eye's visits."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSlider

from retinalign.model.image import EyeImage
from retinalign_app.theme import colour
from retinalign_app.widgets.controls import named
from retinalign_app.widgets.painting import pen

_MARGIN, _MAX_NAME_WIDTH = 42, 84
# Visits of one day must not lie on each other, so this share of the line is spaced evenly.
_EVEN_SHARE = 0.25


class TimeLine(QSlider):
    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setPageStep(1)
        named(self, "Visit", "Drag, or use the arrow keys, to go through the visits")
        self.setObjectName("timeLine")
        self._shares: list[float] = []
        self._names: list[str] = []

    def show_visits(self, images: Sequence[EyeImage], labels: Sequence[str]) -> None:
        """Spaced by their dates if all have one and are in that order, and else evenly."""
        days, last = [image.date.toordinal() for image in images if image.date], max(len(images) - 1, 1)
        self._shares = [index / last for index in range(len(images))]
        if len(days) == len(images) and days == sorted(days) and len(set(days)) > 1:
            by_date = [(day - days[0]) / (days[-1] - days[0]) for day in days]
            self._shares = [_EVEN_SHARE * a + (1 - _EVEN_SHARE) * b for a, b in zip(self._shares, by_date, strict=True)]
        self._names = [image.day or text for image, text in zip(images, labels, strict=True)]
        self.setMaximum(max(len(images) - 1, 0))
        self.update()

    def stop(self, index: int) -> QPointF:
        return QPointF(_MARGIN + self._shares[index] * (self.width() - 2 * _MARGIN), 9)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._shares:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPixelSize(11)
            painter.setFont(font)
            painter.setPen(pen("faint", 2))
            painter.drawLine(self.stop(0), self.stop(-1))
            taken: list[QRectF] = []
            for index in sorted(range(len(self._names)), key=lambda index: index != self.value()):
                is_current, at = index == self.value(), self.stop(index)
                painter.setPen(pen("white" if is_current and self.hasFocus() else "panel", 1.5))
                painter.setBrush(colour("accent" if is_current else "muted"))
                painter.drawEllipse(at, *[7 if is_current else 5] * 2)
                name = painter.fontMetrics().elidedText(self._names[index], Qt.TextElideMode.ElideLeft, _MAX_NAME_WIDTH)
                width = painter.fontMetrics().horizontalAdvance(name) + 8
                box = QRectF(at.x() - width / 2, 17, width, 15)
                if not any(box.intersects(other) for other in taken):
                    taken.append(box)
                    painter.setPen(colour("text" if is_current else "muted"))
                    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, name)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._shares and event.buttons():
            self.setValue(min(range(len(self._shares)), key=lambda at: abs(self.stop(at).x() - event.position().x())))
