"""The live 2-D plots. Each keeps its items and only changes their data, so a frame costs little."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QShowEvent, QTransform
from PySide6.QtWidgets import QStackedLayout, QWidget

from retinalign.display.figures import RESULT_COLOUR, SERIES_COLOURS, TRAIL_COLOUR, TRUTH_COLOUR, Curves, HeatMap
from retinalign.display.layers import heat_pixels
from retinalign.display.panels import joint_panel, marginal_pictures
from retinalign.lazy import cached_property
from retinalign.scoring.objective import Joint
from retinalign_app.jobs.pacing import Pacer
from retinalign_app.theme import COLOURS, colour
from retinalign_app.widgets.controls import label
from retinalign_app.widgets.painting import draw_placeholder, to_image

Panel = TypeVar("Panel", Curves, HeatMap)

_LINE_STYLES = (Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine, Qt.PenStyle.DashDotLine)

_SYMBOLS = {"o": ("o", 7), ".": ("o", 4), "x": ("x", 8), "s": ("s", 7), "^": ("t1", 11), "*": ("star", 15)}


def series_pen(index: int, width: int = 1) -> QPen:
    turn, place = divmod(index, len(SERIES_COLOURS))
    stroke: QPen = pg.mkPen(SERIES_COLOURS[place], width=width, style=_LINE_STYLES[turn % len(_LINE_STYLES)])
    return stroke


def series_swatch(index: int) -> QPixmap:
    """A short piece of a series' line, for a legend."""
    swatch = QPixmap(22, 12)
    swatch.fill(Qt.GlobalColor.transparent)
    with QPainter(swatch) as painter:
        painter.setPen(series_pen(index, 2))
        painter.drawLine(0, 6, 22, 6)
    return swatch


class _Plot(QWidget, Generic[Panel]):
    """Axes, or while there is nothing to plot, a line that says what will appear.

    `pointed` and `chosen` carry a place in the axes' units; `pointed` None on leaving. The axes are made when they
    are first needed, and a panel is drawn a moment after it is given, if the plot is in view.
    """

    pointed = Signal(object)
    chosen = Signal(object)

    def __init__(self, name: str, placeholder: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMinimumHeight(70)
        self.panel: Panel | None = None
        self._labels, self._follows_pointer, self._is_stale = ("", ""), False, False
        self._pages = QStackedLayout(self)
        self._pages.addWidget(label(placeholder, "muted", wrap=True, centred=True))
        self._pacer = Pacer(self, self._take_turn)

    @cached_property
    def canvas(self) -> Any:
        canvas = pg.PlotWidget(background=COLOURS["panel"], enableMenu=False)
        canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        canvas.setAcceptDrops(False)
        axes, font = canvas.getPlotItem(), self.font()
        axes.setMouseEnabled(False, False)
        axes.hideButtons()
        font.setPixelSize(11)
        for side in ("left", "bottom"):
            axis = axes.getAxis(side)
            axis.setPen(COLOURS["faint"])
            axis.setTextPen(COLOURS["muted"])
            axis.setStyle(tickFont=font, maxTickLevel=1, maxTextLevel=0)
            axis.setTickDensity(1.6)
            axis.label.setFont(font)
            axis.enableAutoSIPrefix(False)
        axes.getAxis("bottom").setHeight(32)
        axes.layout.setContentsMargins(0, 6, 4, 0)
        if self._follows_pointer:
            canvas.viewport().installEventFilter(self)
            canvas.setCursor(Qt.CursorShape.CrossCursor)
        self._pages.addWidget(canvas)
        return canvas

    @property
    def axes(self) -> Any:
        return self.canvas.getPlotItem()

    def follow_pointer(self) -> None:
        self._follows_pointer = True

    def show_panel(self, panel: Panel | None) -> None:
        self.panel, self._is_stale = panel, panel is not None
        if panel is None:
            self._pages.setCurrentIndex(0)
        elif self.isVisible():
            self._pacer.request()

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._pacer.request()

    def _take_turn(self) -> None:
        """New labels take a turn of their own, since they lay the axes out afresh."""
        if (panel := self.panel) is None:
            return
        if self._labels != (panel.x_label, panel.y_label):
            self._labels = (panel.x_label, panel.y_label)
            self.axes.setLabels(bottom=panel.x_label, left=panel.y_label)
            self._pacer.request()
        else:
            self._is_stale = False
            self._draw(panel)
            self._pages.setCurrentIndex(1)

    def _draw(self, panel: Panel) -> None:
        raise NotImplementedError

    def eventFilter(self, watched: Any, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.pointed.emit(None)
        elif isinstance(event, QMouseEvent):
            at = self.canvas.mapToScene(event.position().toPoint())
            place = self.axes.vb.mapSceneToView(at).toTuple() if self.axes.vb.sceneBoundingRect().contains(at) else None
            if event.type() == QEvent.Type.MouseMove:
                self.pointed.emit(place)
            elif (
                event.type() == QEvent.Type.MouseButtonRelease and event.button() == Qt.MouseButton.LeftButton and place
            ):
                self.chosen.emit(place)
        return False

    def _pool(self, items: list[Any], count: int, make: Callable[[], Any]) -> list[Any]:
        while len(items) < count:
            items.append(make())
            self.axes.addItem(items[-1])
        for index, item in enumerate(items):
            item.setVisible(index < count)
        return items


class CurvePlot(_Plot[Curves]):
    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__(name, placeholder)
        self.curves: list[Any] = []
        self._rules: list[Any] = []

    def _draw(self, panel: Curves) -> None:
        series, rules = panel.series, panel.rules
        for index, (item, each) in enumerate(
            zip(self._pool(self.curves, len(series), pg.PlotDataItem), series, strict=False)
        ):
            if each.kind == "dots":
                item.setData(each.x, each.y, pen=pg.mkPen(COLOURS["faint"]), connect="finite")
            elif each.kind == "joined dots":
                stroke = series_pen(index, 2)
                item.setData(
                    each.x, each.y, pen=stroke, symbol="o", symbolSize=7, symbolBrush=stroke.color(), antialias=True
                )
            else:
                stroke = pg.mkPen(COLOURS["accent"]) if each.kind == "steps" else series_pen(index)
                steps = "right" if each.kind == "steps" else None
                item.setData(each.x, each.y, pen=stroke, connect="finite", stepMode=steps, antialias=True)
        if panel.from_zero:
            self.axes.setYRange(0, max(each.y.max() for each in series))
        tag = {"anchors": [(0, 0.5), (1, 0.5)], "fill": COLOURS["panel"] + "d0"}
        lines = self._pool(self._rules, len(rules), lambda: pg.InfiniteLine(label=" ", labelOpts=tag))
        for index, (line, rule) in enumerate(zip(lines, rules, strict=False)):
            line.setPen(pg.mkPen(rule.colour, style=Qt.PenStyle.DashLine))
            line.setValue(rule.x)
            line.label.setColor(rule.colour)
            line.label.setFormat(rule.label)
            line.label.setPosition(0.93 if len(series) > 2 else 0.12 + 0.22 * (index % 3))
            line.label.setFont(self.axes.getAxis("left").label.font())
            line.setZValue(1)


class SurfaceMap(_Plot[HeatMap]):
    """A contoured heat map."""

    def __init__(self, placeholder: str) -> None:
        super().__init__("Surface map", placeholder)
        self._drawn: HeatMap | None = None
        self.image = pg.ImageItem(axisOrder="row-major")
        self._contours = pg.PlotCurveItem(pen=pg.mkPen(0, 0, 0, 90), connect="finite", antialias=True)
        self._trail = pg.PlotCurveItem(pen=pg.mkPen(TRAIL_COLOUR, width=1), antialias=True)
        self.result = pg.ScatterPlotItem(symbol="o", size=12, pen=pg.mkPen(RESULT_COLOUR, width=2), brush=None)
        self._truth = pg.ScatterPlotItem(symbol="x", size=11, pen=pg.mkPen(0, 0, 0, 120), brush=TRUTH_COLOUR)
        self.markers: list[Any] = []

    def _draw(self, panel: HeatMap) -> None:
        old, self._drawn = self._drawn, panel
        if old is None:
            self.canvas.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for item in (self.image, self._contours, self._trail, self.result, self._truth):
                self.axes.addItem(item)
        if old is None or old.values is not panel.values:
            left, right, first, last = panel.extent
            self.image.setImage(
                heat_pixels(panel), autoLevels=False, rect=QRectF(left, first, right - left, last - first)
            )
            self._contours.setData(*panel.contour_lines().T)
            self.axes.invertY(not panel.y_up)
            self.axes.setRange(xRange=(left, right), yRange=(first, last), padding=0)
        self._trail.setData(*(([], []) if panel.trail is None else panel.trail.T))
        for item, place in ((self.result, panel.result), (self._truth, panel.truth)):
            item.setData(pos=[place] if place else [])
        self.axes.setAspectLocked(panel.is_square)
        for item, marker in zip(
            self._pool(self.markers, len(panel.markers), pg.ScatterPlotItem), panel.markers, strict=False
        ):
            symbol, size = _SYMBOLS[marker.symbol]
            outline = pg.mkPen(*(255, 255, 255, 110) if marker.symbol == "." else (0, 0, 0, 200))
            item.setData(pos=marker.points, symbol=symbol, size=size, brush=marker.colour, pen=outline)


class JointPicture:
    """A joint distribution made ready to draw, which can be done off the window's thread."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.image: QImage = to_image(heat_pixels(joint_panel(joint))[::-1])
        self.marginals = [to_image(pixels) for pixels in marginal_pictures(joint)]


class JointPlot(QWidget):
    """The joint distribution, with the fundus's histogram above it and the SLO's to its right."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Joint histogram")
        self.setMinimumHeight(70)
        self.picture: JointPicture | None = None

    def show_picture(self, picture: JointPicture | None) -> None:
        self.picture = picture
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(12 if self.picture is None else 11)
            painter.setFont(font)
            if self.picture is None:
                draw_placeholder(
                    painter, QRectF(self.rect()), "How the two images' grey values go together: sharper as they align."
                )
                return
            bars = min(30.0, self.height() / 6)
            area = QRectF(20, bars + 2, self.width() - 24 - bars, self.height() - bars - 20)
            painter.fillRect(area, colour("black"))
            painter.drawImage(area, self.picture.image)
            fundus, slo = self.picture.marginals
            painter.drawImage(QRectF(area.left(), 0, area.width(), bars), fundus)
            upright = slo.transformed(QTransform(0, -1, -1, 0, 0, 0))
            painter.drawImage(QRectF(area.right() + 2, area.top(), bars, area.height()), upright)
            painter.setPen(colour("muted"))
            painter.drawText(
                QRectF(area.left(), area.bottom(), area.width(), 18), Qt.AlignmentFlag.AlignCenter, "Fundus value"
            )
            painter.rotate(-90)
            painter.drawText(QRectF(-area.bottom(), 0, area.height(), 18), Qt.AlignmentFlag.AlignCenter, "SLO value")
