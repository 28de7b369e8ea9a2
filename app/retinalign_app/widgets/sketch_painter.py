"""Drawing a sketch in a widget."""

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from retinalign.display.sketch import HALO_OPACITY, HALO_WIDTH, Dot, Sketch, Stroke, tag_boxes, with_ends
from retinalign_app.widgets.painting import draw_tag, pen


def paint_sketch(painter: QPainter, sketch: Sketch, area: QRectF, top: float = 0) -> None:
    """Its points are in the widget's pixels. Labels keep below `top`."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for each in sketch:
        if isinstance(each, Stroke):
            _paint_stroke(painter, each)
        elif isinstance(each, Dot):
            painter.setPen(pen("black", 1))
            painter.setBrush(QColor(each.colour))
            for x, y in each.points.tolist():
                if area.contains(x, y):
                    painter.drawEllipse(QPointF(x, y), each.radius, each.radius)
    metrics, room = painter.fontMetrics(), round(area.width()) - 16

    def fitted(text: str) -> str:
        return metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, room)

    size = area.width(), area.height()
    for tag, (left, above, *_) in tag_boxes(sketch, lambda text: metrics.horizontalAdvance(fitted(text)), size, top):
        draw_tag(painter, QPointF(left, above), fitted(tag.text), tag.colour)
    painter.restore()


def _paint_stroke(painter: QPainter, stroke: Stroke) -> None:
    path, ink = pg.arrayToQPath(*with_ends(stroke).T, connect="finite"), QColor(stroke.colour)
    # Qt is ten times quicker with lines of one device pixel, so the many faint ones get thinner and stronger.
    thinning = painter.device().devicePixelRatioF() if stroke.opacity < 1 and stroke.width <= 1 else 1
    ink.setAlphaF(min(stroke.opacity * thinning, 1))
    halo = pen(QColor.fromRgbF(0, 0, 0, HALO_OPACITY), stroke.width + HALO_WIDTH)
    for each in (*[halo] * (stroke.opacity == 1), pen(ink, stroke.width / thinning, dashed=stroke.dashed)):
        painter.strokePath(path, each)
