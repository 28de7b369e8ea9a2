"""Showing what will be hidden before a picture is exported, so that the user can hide more or restore a part."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup, QImage, QKeySequence, QPainter
from PySide6.QtWidgets import QDialog, QWidget

from retinalign.display.canvas import Canvas, Look, hidden_tint
from retinalign.display.overlay import Scene
from retinalign.display.placed import Placed
from retinalign.eyes.cards import grid_columns
from retinalign.geometry.mapping import Point
from retinalign.images.hiding import Corrections
from retinalign.images.region import Region
from retinalign_app.jobs.worker import Complaint
from retinalign_app.widgets.controls import action, button, column, label, row, tool_button
from retinalign_app.widgets.image_view import ImageView, Tool
from retinalign_app.widgets.painting import haloed_pens, to_image

_MIN_SIDE = 3
_EXPLANATION = (
    "The blue parts are left out of everything that you export. Look for a name, a date or a number that is not "
    "blue, and drag a rectangle over it. The wheel zooms, and a drag with the right button pans."
)
_DOUBT = "The {} file says that text is written on its image, and none was found. Look closely before you go on."


class HidingTool(Tool):
    def __init__(self, view: ImageView, canvas: Canvas, corrections: Corrections, edited: list["HidingTool"]) -> None:
        self._view, self._canvas, self._edited = view, canvas, edited
        self.hides = True
        self._start: Point = (0, 0)
        self._drawing: Region | None = None
        self._tint = QImage()
        self.set_regions(corrections.regions)

    def set_regions(self, regions: tuple[Region, ...]) -> None:
        self.regions = regions
        self._tint = to_image(hidden_tint(self._canvas.prepared.hiding.corrected(Corrections(regions))))
        self._view.update()

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        self._start = point
        return True

    def drag(self, point: Point) -> None:
        self._drawing = Region.between(self._start, point, exclude=self.hides)

    def drop(self, point: Point) -> None:
        drawn, self._drawing = self._drawing, None
        if drawn and drawn.shorter_side * self._view.zoom > _MIN_SIDE:
            self._edited.append(self)
            self.set_regions((*self.regions, drawn))

    def paint(self, painter: QPainter) -> None:
        height, width = self._canvas.shape
        painter.drawImage(self._view.box_of(Region(-0.5, -0.5, width - 0.5, height - 0.5)), self._tint)
        if self._drawing:
            for stroke in haloed_pens("accent", dashed=not self.hides):
                painter.setPen(stroke)
                painter.drawRect(self._view.box_of(self._drawing))


class HidingDialog(QDialog):
    """The images' captions must have been found already: that takes too long for the window's thread."""

    def __init__(
        self,
        parent: QWidget,
        images: Sequence[tuple[str, Canvas, Look, Corrections]],
        complain: Complaint,
        accept_text: str,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Patient details")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(parent.size() * 0.88)
        self._edited: list[HidingTool] = []
        self.views, self.tools, doubts = [], [], []
        for name, canvas, look, corrections in images:
            view = ImageView(f"What is hidden of the {name}", complain)
            view.tools.append(tool := HidingTool(view, canvas, corrections, self._edited))
            view.setCursor(Qt.CursorShape.CrossCursor)
            view.show_scene(Scene((Placed(canvas, look=look),)))
            self.views.append(view)
            self.tools.append(tool)
            doubts += [_DOUBT.format(name)] * canvas.prepared.hiding.is_doubtful
        self.doubt = label(" ".join(doubts), "warning", wrap=True)
        self.doubt.setHidden(not doubts)
        group = QActionGroup(self)
        self._hide, restore = (
            group.addAction(action(self, text, self._set_mode, tip=tip))
            for text, tip in (("Hide more", "A drag hides"), ("Restore", "A drag brings back what is blue"))
        )
        for entry in group.actions():
            entry.setCheckable(True)
        self._hide.setChecked(True)
        undo = action(self, "Undo", self._undo, QKeySequence.StandardKey.Undo)
        self.addAction(undo)
        reset = action(self, "Reset", self._reset, tip="Hide only what was found automatically")
        buttons = [
            button(undo),
            button(reset),
            button(action(self, "Cancel", self.reject)),
            button(action(self, accept_text, self.accept), primary=True),
        ]
        titled = [
            column(label(name, "muted"), (view, 1), spacing=2)
            for (name, *_), view in zip(images, self.views, strict=True)
        ]
        across = grid_columns(len(titled), self.width(), self.height())
        modes = (tool_button(entry, flat=False) for entry in (self._hide, restore))
        self.setLayout(
            column(
                label("Could anything here identify the patient?", "heading"),
                label(_EXPLANATION, wrap=True),
                self.doubt,
                *(
                    (row(*((each, 1) for each in titled[at : at + across]), spacing=8), 1)
                    for at in range(0, len(titled), across)
                ),
                row(*modes, *buttons[:2], None, *buttons[2:]),
                margin=14,
            )
        )
        buttons[-1].setDefault(True)

    @property
    def corrections(self) -> list[Corrections]:
        return [Corrections(tool.regions, checked=True) for tool in self.tools]

    def done(self, result: int) -> None:
        for view in self.views:
            view.renderer.close()
        super().done(result)

    def _set_mode(self) -> None:
        for tool in self.tools:
            tool.hides = self._hide.isChecked()

    def _undo(self) -> None:
        if self._edited:
            tool = self._edited.pop()
            tool.set_regions(tool.regions[:-1])

    def _reset(self) -> None:
        self._edited.clear()
        for tool in self.tools:
            tool.set_regions(())
