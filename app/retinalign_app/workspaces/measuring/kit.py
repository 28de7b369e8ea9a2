"""Everything that a workspace needs to measure on its views."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QWidget

from retinalign.measuring.chart import Shown
from retinalign.measuring.growth import growth_figure, growths
from retinalign.model.image import EyeImage
from retinalign.sharing.table import has_measurements, measurement_table
from retinalign.storage.writing import csv_bytes
from retinalign_app.widgets.controls import action, column, frame, splitter, tool_button
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.workspaces.context import Context, MenuEntries
from retinalign_app.workspaces.measuring.commands import MarkCommands
from retinalign_app.workspaces.measuring.layers import LayerMenu
from retinalign_app.workspaces.measuring.mark_tool import MarkTool
from retinalign_app.workspaces.measuring.marks import Marks
from retinalign_app.workspaces.measuring.scan_panel import ScanPanel


class MeasuringKit(QObject):
    """`target` gives the image to which a layer is added."""

    def __init__(self, context: Context, host: QWidget, target: Callable[[], EyeImage | None]) -> None:
        super().__init__(host)
        self._context, self._host = context, host
        self._tools: dict[ImageView, MarkTool] = {}
        self.marks = Marks(context, self)
        self.commands, self.scans = MarkCommands(context, self.marks, host), ScanPanel(context, self.marks)
        self.layers = LayerMenu(context, host, target)
        self.table = action(self, "All &measurements of the project (CSV)…", self._export_table)
        self.plot = action(self, "The &growth plot…", self._export_plot)
        self.marks.changed.connect(self._show_hint)
        self.commands.text_wanted.connect(self._edit_text)
        for entry in (*self.commands.tools.values(), self.commands.next):
            entry.triggered.connect(lambda: self._view.setFocus())

    @property
    def tool_entries(self) -> MenuEntries:
        return [self.commands.menu, self.layers]

    def attach(self, view: ImageView, shown: Callable[[], Shown]) -> None:
        self._tools[view] = tool = MarkTool(view, shown, self.marks, self.commands, self.scans)
        view.tools.append(tool)

    def strip(self, *last: QAction) -> QFrame:
        """The tools, one above the other."""
        tools = map(tool_button, self.commands.tools.values())
        oct_button = tool_button(self.scans.switch)
        self.scans.switch.visibleChanged.connect(lambda: oct_button.setVisible(self.scans.switch.isVisible()))
        strip = frame(
            column(*tools, tool_button(self.layers.menuAction()), oct_button, None, *map(tool_button, last), spacing=3),
            "strip",
        )
        strip.setContentsMargins(1, 4, 0, 4)
        oct_button.hide()
        return strip

    def over_scans(self, name: str, images: QWidget) -> QWidget:
        return splitter(name, (images, 440, 2), (self.scans, 220, 1), vertical=True)

    @property
    def _view(self) -> ImageView:
        """The one with the focus, or else that of the selected mark's image."""
        selected = self.marks.selected

        def sort_key(view: ImageView) -> tuple[bool, ...]:
            shown = self._tools[view].shown
            return bool(shown), view.hasFocus(), bool(selected and selected.image in shown)

        return max(self._tools, key=sort_key)

    def _edit_text(self) -> None:
        chart, placed, view = self.marks.chart, self.marks.selected, self._view
        if chart and placed and (shown := self._tools[view].shown):
            mapping = chart.to_view(placed.image, shown)
            x, y = mapping(placed.mark.rings[0][0]).tolist() if mapping else (view.centre.x(), view.centre.y())
            self.commands.edit_text(placed, view, view.to_view((x, y)))

    def _show_hint(self) -> None:
        hint, chart, selected = self.commands.hint, self.marks.chart, self.marks.selected
        if chart and selected and selected.mark.kind == "outline" and not selected.mark.is_draft:
            own = [each for each in growths(chart) if each.outlines[0].mark.subject == selected.mark.subject]
            hint = f"{own[0].title}: {own[0].summary.rstrip('.')}.  {hint}" if own else hint
        if self._host.isVisible():
            self._context.show_hint(hint)

    def _export_plot(self) -> None:
        self._context.export_figure("growth", growth_figure(growths(self.marks.chart)) if self.marks.chart else None)

    def _export_table(self) -> None:
        context, project = self._context, self._context.document.project
        if not any(map(has_measurements, project.eyes)):
            context.notice.tell("Nothing has been measured yet: draw a ruler or an outline first.", mark="info")
            return
        question = "Your labels may hold names or dates. How should the table name the eyes and their visits?"
        if answer := context.dialogs.ask(question, "By number", "By my labels and dates"):
            with_names = answer != "By number"
            context.export(
                "Export the measurements",
                "measurements",
                ["CSV (*.csv)"],
                lambda _: csv_bytes(measurement_table(project, context.cache.load, with_names=with_names)),
            )
