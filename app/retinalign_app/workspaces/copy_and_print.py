"""Copying and printing a picture."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QRectF
from PySide6.QtGui import QGuiApplication, QImage, QPageLayout, QPainter
from PySide6.QtWidgets import QDialog, QWidget

from retinalign.arrays import Array
from retinalign.errors import OutputError
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.painting import draw_fitted, to_image
from retinalign_app.workspaces.context import Context

DrawPicture = Callable[[], Array]


class CopyAndPrint(QObject):
    """Each is given a function that draws the picture, and calls it in the background."""

    def __init__(self, context: Context, parent: QWidget) -> None:
        super().__init__(parent)
        self._context, self._parent = context, parent
        self._copier, self._printer = Worker(self, context.complain), Worker(self, context.complain, finish_each=True)
        context.watch("Copying…", self._copier)
        context.watch("Printing…", self._printer, cancellable=False)

    def copy(self, draw: DrawPicture) -> None:
        def put(image: QImage) -> None:
            QGuiApplication.clipboard().setImage(image)
            self._context.say("The picture is on the clipboard.")

        self._copier.start(lambda _: to_image(draw()), put)

    def print(self, draw: DrawPicture) -> None:
        from PySide6.QtPrintSupport import QPrintDialog, QPrinter

        printer = QPrinter(QPrinter.PrinterMode.HighResolution)
        printer.setDocName("Retinalign")
        printer.setPageOrientation(QPageLayout.Orientation.Landscape)
        if QPrintDialog(printer, self._parent).exec() != QDialog.DialogCode.Accepted:
            return

        def send(_: Post) -> None:
            image, painter = to_image(draw()), QPainter()
            if not painter.begin(printer):
                raise OutputError("The printer did not take the page: check it, or export the picture instead.")
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            draw_fitted(painter, QRectF(painter.viewport()), image)
            painter.end()

        self._printer.start(send, lambda _: self._context.say("The picture has been sent to the printer."))
