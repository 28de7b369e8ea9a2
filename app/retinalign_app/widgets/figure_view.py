"""Any figure, drawn in the background at the size of the widget."""

from PySide6.QtCore import QRectF, QTimer
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from retinalign.display.figures import Figure
from retinalign.display.plotting import draw_figure
from retinalign_app.jobs.worker import Complaint, Worker
from retinalign_app.widgets.painting import draw_fitted, draw_placeholder

_PIXELS_PER_INCH = 96


class FigureView(QWidget):
    def __init__(self, name: str, placeholder: str, complain: Complaint) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.figure: Figure | None = None
        self.image: QImage | None = None
        self._placeholder = self._text = placeholder
        self._drawer = Worker(self, complain)
        self._debounce = QTimer(self, singleShot=True, interval=120)
        self._debounce.timeout.connect(self._draw)

    def show_figure(self, figure: Figure | None, instead: str = "") -> None:
        self.figure, self.image = figure, None
        self._text = "Drawing…" if figure else instead or self._placeholder
        self._drawer.cancel()
        self._draw()
        self.update()

    def _draw(self) -> None:
        figure = self.figure
        if figure is not None and self.isVisible():
            # A crowded figure is drawn larger and shown smaller, so that its labels never collide.
            width, height = figure.min_inches
            density = min(_PIXELS_PER_INCH, self.width() / width, self.height() / height)
            inches, dpi = (self.width() / density, self.height() / density), density * self.devicePixelRatioF()
            self._drawer.start(
                lambda _: QImage.fromData(draw_figure(figure, dark=True, inches=inches, dpi=dpi)), self._show
            )

    def _show(self, image: QImage) -> None:
        self.image = image
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            area = QRectF(self.rect())
            if self.image is None:
                draw_placeholder(painter, area, self._text)
            else:
                draw_fitted(painter, area, self.image)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._debounce.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._debounce.start()
