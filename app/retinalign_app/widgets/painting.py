"""Small pieces of drawing that several widgets share."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractItemView, QWidget

from retinalign.arrays import Array
from retinalign.display.layers import ColourScale
from retinalign_app.theme import colour

CENTRED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
_FORMATS = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}


def to_image(pixels: Array) -> QImage:
    """A copy of grey, RGB or RGBA bytes."""
    height, width = pixels.shape[:2]
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    return QImage(pixels.tobytes(), width, height, width * channels, _FORMATS[channels]).copy()


def pen(tone: str | QColor, width: float = 1.5, *, dashed: bool = False) -> QPen:
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    return QPen(colour(tone) if isinstance(tone, str) else tone, width, style)


def haloed_pens(tone: str, width: float = 1.5, *, dashed: bool = False) -> tuple[QPen, QPen]:
    """Draw with each in turn, and the line shows on any retina."""
    return pen(QColor(0, 0, 0, 150), width + 2), pen(tone, width, dashed=dashed)


def draw_placeholder(painter: QPainter, area: QRectF, text: str) -> None:
    painter.setPen(colour("muted"))
    painter.drawText(area.adjusted(20, 8, -20, -8), CENTRED, text)


def draw_if_empty(view: QAbstractItemView, text: str) -> None:
    if not view.model().rowCount():
        with QPainter(view.viewport()) as painter:
            draw_placeholder(painter, QRectF(view.viewport().rect()), text)


def draw_tag(painter: QPainter, corner: QPointF, text: str, tone: str = "white") -> None:
    """Text on a dark plate, whose top left is at `corner`."""
    metrics = painter.fontMetrics()
    plate = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 10, metrics.height() + 2)
    painter.save()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(0, 0, 0, 150))
    painter.drawRoundedRect(plate, 4, 4)
    painter.setPen(colour(tone))
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()


def draw_cross(painter: QPainter, at: QPointF, reach: float) -> None:
    for arm in (QPointF(reach, reach), QPointF(reach, -reach)):
        painter.drawLine(at - arm, at + arm)


def draw_crosshair(painter: QPainter, at: QPointF) -> None:
    """Crosshairs that leave the very spot clear."""
    for stroke in haloed_pens("white", 1):
        painter.setPen(stroke)
        for arm in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
            painter.drawLine(at + arm * 4, at + arm * 12)


def draw_fitted(painter: QPainter, area: QRectF, image: QImage) -> QRectF:
    """The image as large as fits, in the middle of the area."""
    target = QRectF(QPointF(), image.size().toSizeF().scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio))
    target.moveCenter(area.center())
    painter.drawImage(target, image)
    return target


class ColourBar(QWidget):
    """A horizontal colour scale between its two limits."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(18)
        self.setAccessibleName("Colour scale")
        self._strip: QImage | None = None
        self._ends = ("", "")

    def show_scale(self, scale: ColourScale | None) -> None:
        self._strip = to_image(scale.colours[None]) if scale else None
        if scale:
            self._ends = f"{scale.limits[0]:.4g}", f"{scale.limits[1]:.4g} {scale.unit}".strip()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._strip is not None:
            with QPainter(self) as painter:
                left, right = (painter.fontMetrics().horizontalAdvance(text) + 8 for text in self._ends)
                painter.drawImage(QRectF(left, 5, self.width() - left - right, 8), self._strip)
                painter.setPen(colour("muted"))
                for text, side in zip(
                    self._ends, (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight), strict=True
                ):
                    painter.drawText(self.rect(), side | Qt.AlignmentFlag.AlignVCenter, text)
