"""One B-scan, with the cursor's A-scan and the segmented boundaries."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from retinalign.display.sketch import moved
from retinalign.errors import InputError
from retinalign.measuring.scan_lines import ShownScan, b_scan_bars, b_scan_sketch, retina_depth, scan_bytes
from retinalign.sharing.views import B_SCAN_STRETCH
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.theme import colour
from retinalign_app.widgets.image_view import ARROWS, WHEEL_NOTCH
from retinalign_app.widgets.painting import draw_placeholder, pen, to_image
from retinalign_app.widgets.sketch_painter import paint_sketch

_ENLARGED_DEPTH_MM = 1.0


class _Loaded(NamedTuple):
    """`depth` is the row about which the retina lies."""

    shown: ShownScan
    image: QImage
    depth: float


class BScanView(QWidget):
    """`stepped` asks to go on by so many scans and A-scans. `scan_shown` has its caption, and if it is segmented."""

    stepped = Signal(int, int)
    scan_shown = Signal(str, bool)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("B-scan")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumHeight(120)
        self.loaded: _Loaded | None = None
        self.message, self._is_enlarged, self._turned = "", True, 0
        self._wanted: ShownScan | None = None
        self._reader = Worker(self, lambda error: self._say(str(error)), finish_each=True)

    def show_scan(self, shown: ShownScan | None, otherwise: str = "") -> None:
        def read(_: Post) -> _Loaded | str:
            assert shown is not None
            try:
                pixels, _ = scan_bytes(shown.scan), shown.scan.layers  # type: ignore[assignment]
            except InputError as error:
                return str(error)
            return _Loaded(shown, to_image(pixels), retina_depth(pixels))

        before, self._wanted = self._wanted, shown
        if shown is None:
            self._reader.cancel()
            self._say(otherwise)
        elif before is None or before.scan is not shown.scan:
            self._reader.start(read, lambda found: self._say(found) if isinstance(found, str) else self._take(found))
        elif self.loaded is not None:
            self._take(self.loaded)

    def set_enlarged(self, is_enlarged: bool) -> None:
        self._is_enlarged = is_enlarged
        self.update()

    def _take(self, loaded: _Loaded) -> None:
        wanted, self.message = self._wanted, ""
        self.loaded = loaded._replace(shown=wanted) if wanted and wanted.scan is loaded.shown.scan else loaded
        self.scan_shown.emit(self.loaded.shown.caption, bool(loaded.shown.scan.layers))
        self.update()

    def _say(self, message: str) -> None:
        self.loaded, self.message = None, message
        self.scan_shown.emit("", False)
        self.update()

    @property
    def target(self) -> QRectF:
        """Where the whole B-scan lies. Enlarged, its top and bottom are beyond the widget."""
        assert self.loaded is not None
        (shown, image, depth), (across, down) = self.loaded, self.loaded.shown.scan.spacing_mm
        width_mm, depth_mm = across * len(shown.scan.path), down * image.height()
        per_mm = self.height() / (min(depth_mm, _ENLARGED_DEPTH_MM) if self._is_enlarged else depth_mm)
        width, height = min(self.width(), width_mm * per_mm / B_SCAN_STRETCH), depth_mm * per_mm
        top = min(max(self.height() / 2 - height * depth / image.height(), self.height() - height), 0)
        return QRectF((self.width() - width) / 2, top, width, height)

    def position_of(self, a_scan: float, depth: float) -> QPointF:
        assert self.loaded is not None
        target, size = self.target, self.loaded.image.size()
        shares = (a_scan + 0.5) / size.width(), (depth + 0.5) / size.height()
        return target.topLeft() + QPointF(shares[0] * target.width(), shares[1] * target.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            area = QRectF(self.rect())
            painter.fillRect(area, colour("black"))
            if self.loaded is None:
                draw_placeholder(painter, area, self.message)
                return
            shown, image, target = self.loaded.shown, self.loaded.image, self.target
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(target, image)
            steps, origin = (target.width() / image.width(), target.height() / image.height()), self.position_of(0, 0)
            own = moved(b_scan_sketch(shown, image.height()), lambda points: points * steps + origin.toTuple())
            spacing = shown.scan.spacing_mm[0] / steps[0], shown.scan.spacing_mm[1] / steps[1]
            bars = b_scan_bars(spacing, (target.left() + 12, area.bottom() - 10), area.height() / 3)
            paint_sketch(painter, (*own, *bars), area)
            if self.hasFocus():
                painter.setPen(pen("chosen", 2))
                painter.drawRect(area)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.loaded and self._wanted:
            share = (event.position().x() - self.target.left()) / self.target.width()
            self.stepped.emit(0, int(share * self.loaded.image.width()) - self._wanted.place.a_scan)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._turned += event.angleDelta().y()
        notches = int(self._turned / WHEEL_NOTCH)
        self._turned -= notches * WHEEL_NOTCH
        self.stepped.emit(notches, 0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if arrow := ARROWS.get(Qt.Key(event.key())):
            self.stepped.emit(
                -arrow[1], arrow[0] * (10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
            )
        else:
            super().keyPressEvent(event)
