"""A view of a scene that zooms and pans. Frames are drawn in the background; meanwhile the last one is stretched."""

import math
from collections.abc import Callable

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QImage,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QShowEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from retinalign.arrays import Array
from retinalign.display.footer import scale_bar
from retinalign.display.layers import ColourScale
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.geometry.mapping import Point
from retinalign.images.region import Region
from retinalign_app.jobs.worker import Complaint, Post, Worker
from retinalign_app.theme import colour
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.painting import draw_crosshair, draw_placeholder, draw_tag, haloed_pens, pen, to_image

ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}
# The picture, what it shows, and in how many panes.
_Frame = tuple[QImage, Viewport, int]
_CLICK_TOLERANCE = 4
_MAX_ZOOM, ZOOM_STEP = 64, 1.4
# Of the zoom at which the image fits.
_MIN_ZOOM_SHARE = 0.25
# A wheel's notch in Qt's eighths of a degree, and the zoom that it gives.
WHEEL_NOTCH, _ZOOM_PER_NOTCH = 120, 1.25
_MAX_SCALE_BAR_LENGTH = 130


class Tool:
    """What the pointer does besides panning. Points are in the pixels of the scene's reference image."""

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        """Whether to take a drag that starts here; if not, it pans."""
        return False

    def drag(self, point: Point) -> None:
        """The pointer moved while this tool held the drag."""

    def drop(self, point: Point) -> None:
        """That drag ended."""

    def click(self, point: Point) -> None:
        """A press and release in one place, which `grab` did not take."""

    def right_click(self, point: Point) -> None:
        """A click with the right button."""

    def readout(self, point: Point) -> str:
        return ""

    def key(self, event: QKeyEvent) -> bool:
        return False

    def paint(self, painter: QPainter) -> None:
        """Draw over the image, in the view's coordinates."""


class ImageView(QWidget):
    navigated = Signal()
    hovered = Signal(object)
    frame_shown = Signal()
    legend_found = Signal(object)

    def __init__(self, name: str, complain: Complaint) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(160, 140)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.scene: Scene | None = None
        self.scene_style = Style()
        # The first that wants a drag or a key gets it.
        self.tools: list[Tool] = []
        self.placeholder = self.caption = ""
        self.mm_per_pixel: float | None = None
        self.centre, self.zoom = QPointF(), 1.0
        self.pointer: Point | None = None
        self.linked_pointer: Point | None = None
        self.draft = False
        self._fitted = True
        self._bounds: tuple[float, float, float, float] | None = None
        self._frame: _Frame | None = None
        self._pressed: QPointF | None = None
        self._last = QPointF()
        self._holder: Tool | None = None
        self._travelled = False
        self.renderer = Worker(self, complain, finish_each=True)

    def show_scene(self, scene: Scene | None, scene_style: Style | None = None, *, same_frame: bool = False) -> None:
        """Another reference image starts afresh, unless it lies in the `same_frame` as the last."""
        another = (
            scene is None or self.scene is None or (scene.reference is not self.scene.reference and not same_frame)
        )
        self.scene, self.scene_style = scene, scene_style or self.scene_style
        if another:
            self.renderer.cancel()
            self._frame, self._fitted, self._bounds = None, True, None
        self._refresh()

    def set_bounds(self, bounds: tuple[float, float, float, float] | None) -> None:
        """The left, top, right and bottom that Fit shows; None for the reference's frame."""
        if bounds != self._bounds:
            self._bounds = bounds
            self._refresh()

    def fit(self) -> None:
        self._fitted = True
        self._refresh()
        self.navigated.emit()

    def look_at(self, centre: Point, zoom: float | None = None) -> None:
        least = _MIN_ZOOM_SHARE * self._fitting_zoom()
        self.centre, self.zoom = QPointF(*centre), min(max(zoom or self.zoom, least), _MAX_ZOOM)
        self._fitted = False
        self._refresh()

    def follow(self, other: "ImageView") -> None:
        self.centre, self.zoom, self._fitted = other.centre, other.zoom, other.is_fitted
        self._refresh()

    def zoom_by(self, factor: float, about: Point | None = None) -> None:
        fixed = self.centre if about is None else QPointF(*about)
        zoom = min(max(self.zoom * factor, _MIN_ZOOM_SHARE * self._fitting_zoom()), _MAX_ZOOM)
        self._navigate(fixed + (self.centre - fixed) * (self.zoom / zoom), zoom)

    @property
    def is_fitted(self) -> bool:
        return self._fitted

    @property
    def readout(self) -> str:
        """What the layers and the error map say of the place under the pointer, or under another view's."""
        if self.scene is None or (point := self.pointer or self.linked_pointer) is None:
            return ""
        return " · ".join(filter(None, (*(tool.readout(point) for tool in self.tools), self.scene.error_text(point))))

    @property
    def pane(self) -> QRectF:
        """The area that shows the image once: half the view when side by side."""
        return QRectF(0, 0, self.width() / self._panes, self.height())

    def caption_room(self) -> int:
        return self.width() - 26

    def to_view(self, point: Point) -> QPointF:
        return (QPointF(*point) - self.centre) * self.zoom + self.pane.center()

    def to_pixels(self, points: Array) -> Array:
        """Like `to_view`, for many."""
        places: Array = (points - self.centre.toTuple()) * self.zoom + self.pane.center().toTuple()
        return places

    def box_of(self, region: Region) -> QRectF:
        return QRectF(self.to_view((region.left, region.top)), self.to_view((region.right, region.bottom)))

    def to_scene(self, position: QPointF) -> Point:
        """The image point in the middle of the screen pixel under the pointer."""
        ratio = self.devicePixelRatioF()
        x, y = ((math.floor(value * ratio + 1e-6) + 0.5) / ratio for value in (position.x(), position.y()))
        point = (
            QPointF(x % self.pane.width() if 0 <= x < self.width() else x, y) - self.pane.center()
        ) / self.zoom + self.centre
        return point.x(), point.y()

    def viewport(self, ratio: float | None = None) -> Viewport:
        ratio = ratio or self.devicePixelRatioF()
        width, height = max(2, round(self.width() * ratio)), max(2, round(self.height() * ratio))
        return Viewport(self.centre.x(), self.centre.y(), 1 / (self.zoom * ratio), width, height)

    @property
    def _panes(self) -> int:
        return self.scene_style.panes if self.scene is not None and self.scene.pose is not None else 1

    @property
    def _extent(self) -> QRectF:
        height, width = self.scene.reference.shape if self.scene else (1, 1)
        left, top, right, bottom = self._bounds or (0, 0, width, height)
        return QRectF(left - 0.5, top - 0.5, right - left, bottom - top)

    def _fitting_zoom(self) -> float:
        return 0.97 * min(self.pane.width() / self._extent.width(), self.height() / self._extent.height())

    def _navigate(self, centre: QPointF, zoom: float) -> None:
        self.look_at((centre.x(), centre.y()), zoom)
        self.navigated.emit()

    def _refresh(self) -> None:
        self.update()
        scene, scene_style, panes = self.scene, self.scene_style, self._panes
        if scene is None:
            return
        if self._fitted:
            self.centre, self.zoom = self._extent.center(), self._fitting_zoom()
        viewport = self.viewport(0.5 if self.draft else None)

        def render(_: Post) -> tuple[_Frame, list[ColourScale]]:
            image = to_image(scene.render(viewport, scene_style))
            image.reinterpretAsFormat(QImage.Format.Format_RGBX8888)
            return (image.convertToFormat(QImage.Format.Format_RGB32), viewport, panes), scene.legends(scene_style)

        if self.isVisible():
            self.renderer.start(render, self._show_frame)

    def _show_frame(self, drawn: tuple[_Frame, list[ColourScale]]) -> None:
        self._frame, legends = drawn
        self.legend_found.emit(legends[-1] if legends else None)
        self.update()
        self.frame_shown.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colour("surface" if self.scene is None else "black"))
            if self.scene is None:
                draw_placeholder(painter, QRectF(self.rect()), self.placeholder)
            for index in range(self._panes if self._frame else 0):
                painter.save()
                painter.translate(index * self.pane.width(), 0)
                painter.setClipRect(self.pane)
                self._paint_pane(painter, index)
                painter.restore()
            self._paint_scale_bar(painter)
            if self.caption and self.scene is not None:
                text = painter.fontMetrics().elidedText(self.caption, Qt.TextElideMode.ElideMiddle, self.caption_room())
                draw_tag(painter, QPointF(8, 8), text)
            if readout := self.readout:
                readout = painter.fontMetrics().elidedText(readout, Qt.TextElideMode.ElideLeft, self.width() - 30)
                width = painter.fontMetrics().horizontalAdvance(readout)
                draw_tag(
                    painter,
                    QPointF(self.width() - width - 18, self.height() - painter.fontMetrics().height() - 10),
                    readout,
                )
            if self.hasFocus():
                painter.setPen(pen("chosen", 2))
                painter.drawRect(self.rect())

    def _paint_pane(self, painter: QPainter, index: int) -> None:
        assert self._frame is not None
        image, viewport, panes = self._frame
        width, magnification = image.width() / panes, viewport.step * self.zoom
        target = QRectF(0, 0, width * magnification, image.height() * magnification)
        target.moveCenter(self.to_view((viewport.x, viewport.y)))
        painter.drawImage(target, image, QRectF(min(index, panes - 1) * width, 0, width, image.height()))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for tool in self.tools:
            tool.paint(painter)
        if (point := self.linked_pointer or (self.pointer if self._panes > 1 else None)) is not None:
            self.paint_crosshair(painter, point)

    def paint_crosshair(self, painter: QPainter, point: Point) -> None:
        draw_crosshair(painter, self.to_view(point))

    def _paint_scale_bar(self, painter: QPainter) -> None:
        if self.mm_per_pixel and self._frame:
            length, text = scale_bar(self.mm_per_pixel / self.zoom, _MAX_SCALE_BAR_LENGTH)
            start = QPointF(14, self.height() - 12)
            for stroke in haloed_pens("white", 2):
                painter.setPen(stroke)
                painter.drawLine(start, start + QPointF(length, 0))
            draw_tag(painter, start - QPointF(2, 26), text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.scene is not None and self._pressed is None:
            self._pressed = self._last = event.position()
            is_left, self._travelled = event.button() == Qt.MouseButton.LeftButton, False
            point = self.to_scene(event.position())
            self._holder = next((each for each in self.tools if is_left and each.grab(point, event.modifiers())), None)
            self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._pressed is not None and self._holder:
            self._holder.drag(self.to_scene(position))
        elif self._pressed is not None and (
            self._travelled or (position - self._pressed).manhattanLength() > _CLICK_TOLERANCE
        ):
            self._navigate(self.centre - (position - self._last) / self.zoom, self.zoom)
            self._last, self._travelled = position, True
        self._hover(None if self.scene is None else self.to_scene(position))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed is not None and self._holder:
            self._holder.drop(self.to_scene(event.position()))
        elif pressed is not None and not self._travelled:
            for tool in self.tools:
                (tool.click if event.button() == Qt.MouseButton.LeftButton else tool.right_click)(
                    self.to_scene(pressed)
                )
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.scene is not None:
            self.zoom_by(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / WHEEL_NOTCH), self.to_scene(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.scene is None or any(tool.key(event) for tool in self.tools):
            return
        if (arrow := ARROWS.get(Qt.Key(event.key()))) is not None:
            self._navigate(self.centre + QPointF(*arrow) * (40 / self.zoom), self.zoom)
        else:
            super().keyPressEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _hover(self, point: Point | None) -> None:
        self.pointer = point
        self.hovered.emit(point)
        self.update()


def zoom_actions(parent: QWidget, view: Callable[[], ImageView]) -> list[QAction]:
    keys = QKeySequence.StandardKey
    return [
        action(parent, "Zoom &out", lambda: view().zoom_by(1 / ZOOM_STEP), keys.ZoomOut, "zoom-out"),
        action(parent, "Zoom &in", lambda: view().zoom_by(ZOOM_STEP), keys.ZoomIn, "zoom-in"),
        action(parent, "&Fit to the view", lambda: view().fit(), "Ctrl+0", "fit"),
    ]
