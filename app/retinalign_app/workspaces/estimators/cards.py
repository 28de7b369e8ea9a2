"""A card for each estimator, in as many columns as fit."""

import dataclasses
from functools import partial

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QGridLayout, QWidget

from retinalign.comparing.bench import EstimatorCard
from retinalign.display.figures import RESULT_COLOUR, TRUTH_COLOUR
from retinalign.display.layers import heat_pixels
from retinalign_app.theme import colour, icon
from retinalign_app.widgets.controls import tooltip
from retinalign_app.widgets.painting import draw_cross, draw_fitted, draw_placeholder, pen, to_image

_CARD_WIDTH, _CARD_HEIGHT, _GAP = 320, 292, 10
_CAPTIONS = ("Fundus, binned", "SLO, binned", "Their histograms", "Joint", "Surface", "Where its run ended")


class CardView(QAbstractButton):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.setAccessibleName(f"Card of {title}")
        self.setFixedHeight(_CARD_HEIGHT)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.title, self.waiting = title, "Waiting…"
        self.card: EstimatorCard | None = None
        self._pictures: dict[str, QImage] = {}
        self._surface = QImage()
        self._limits: tuple[float, float] | None = None

    def show_card(self, card: EstimatorCard, limits: tuple[float, float] | None) -> None:
        if card is self.card and limits == self._limits:
            return
        if card is not self.card:
            self._pictures = {name: to_image(pixels) for name, pixels in card.pictures._asdict().items()}
            self.setToolTip(tooltip(f"{card.caption}. {card.run.assessment.reason}"))
            self.setAccessibleDescription(f"{card.caption}; {card.run.assessment.verdict}")
        self.card, self._limits = card, limits
        self._surface = to_image(heat_pixels(dataclasses.replace(card.surface, limits=limits)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(pen("accent" if self.hasFocus() else "line", 1))
            painter.setBrush(colour("panel"))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            font = painter.font()
            font.setBold(True)
            painter.setFont(font)
            painter.setPen(colour("text"))
            painter.drawText(QPointF(_GAP, 22), self.title)
            font.setBold(False)
            font.setPixelSize(11)
            painter.setFont(font)
            if self.card is None:
                draw_placeholder(painter, QRectF(self.rect()), self.waiting)
            else:
                self._paint_card(painter, self.card)

    def _paint_card(self, painter: QPainter, card: EstimatorCard) -> None:
        verdict = str(card.run.assessment.verdict)
        outcome = f"{verdict}, {card.errors.landmark_mean:.1f} px" if card.errors else verdict
        left = self.width() - _GAP - painter.fontMetrics().horizontalAdvance(outcome)
        icon(verdict).paint(painter, left - 20, 10, 15, 15)
        painter.drawText(QPointF(left, 22), outcome)
        painter.setPen(colour("muted"))
        painter.drawText(QPointF(_GAP, 39), f"At the {card.origin}: {card.caption}")
        width, height = (self.width() - 4 * _GAP) / 3, (self.height() - 50) / 2
        cells = [QRectF(_GAP + i % 3 * (width + _GAP), 47 + i // 3 * height, width, height - 20) for i in range(6)]
        for cell, caption in zip(cells, _CAPTIONS, strict=True):
            painter.drawText(QRectF(cell.left(), cell.bottom(), width, 17), Qt.AlignmentFlag.AlignCenter, caption)
        for index, picture in ((0, "fundus"), (1, "slo"), (5, "overlay")):
            draw_fitted(painter, cells[index], self._pictures[picture])
        self._paint_surface(painter, card, draw_fitted(painter, cells[4], self._surface))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.fillRect(cells[3], colour("black"))
        painter.drawImage(cells[3], self._pictures["joint"])
        half = cells[2].height() / 2
        for index, bars in enumerate(self._pictures[name] for name in ("fundus_histogram", "slo_histogram")):
            painter.drawImage(QRectF(cells[2].left(), cells[2].top() + index * half + 3, width, half - 3), bars)

    def _paint_surface(self, painter: QPainter, card: EstimatorCard, area: QRectF) -> None:
        left, right, top, bottom = card.surface.extent
        for place, tone in ((card.surface.result, RESULT_COLOUR), (card.surface.truth, TRUTH_COLOUR)):
            if place is not None:
                x, y = card.surface.pinned(place)
                at = area.topLeft() + QPointF(
                    area.width() * (x - left) / (right - left), area.height() * (y - top) / (bottom - top)
                )
                painter.setPen(pen(tone, 1.2, dashed=(x, y) != place))
                if tone == RESULT_COLOUR:
                    painter.drawEllipse(at, 7, 7)
                else:
                    draw_cross(painter, at, 2)


class CardGrid(QWidget):
    opened = Signal(EstimatorCard)

    def __init__(self) -> None:
        super().__init__()
        self.views: dict[str, CardView] = {}
        self._order: list[str] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(_GAP, _GAP, _GAP, _GAP)
        self._grid.setSpacing(_GAP)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)

    def expect(self, titles: list[str]) -> None:
        for view in self.views.values():
            self._grid.removeWidget(view)
            view.hide()
            view.deleteLater()
        self.views = {title: CardView(title) for title in titles}
        for view in self.views.values():
            view.clicked.connect(partial(self._open, view))
        self._order = titles
        self._arrange()
        self.update()

    def _open(self, view: CardView) -> None:
        if view.card is not None:
            self.opened.emit(view.card)

    def put_first(self, titles: list[str]) -> None:
        if (order := list(dict.fromkeys([*titles, *self.views]))) != self._order:
            self._order = order
            self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        columns = max(1, self.width() // (_CARD_WIDTH + _GAP))
        for index, title in enumerate(self._order):
            self._grid.addWidget(self.views[title], *divmod(index, columns))
        for index in range(max(columns, self._grid.columnCount())):
            self._grid.setColumnStretch(index, int(index < columns))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.views:
            with QPainter(self) as painter:
                text = (
                    "Each estimator gets a card here: the images as it bins them, its joint "
                    "distribution, its surface and its overlay."
                )
                draw_placeholder(painter, QRectF(self.rect()), text)
