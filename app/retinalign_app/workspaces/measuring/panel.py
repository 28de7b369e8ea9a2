"""The list of what has been measured, with each lesion's growth and the means in the grid."""

import math

from PySide6.QtCore import QPointF, QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem

from retinalign.measuring.chart import Chart, PlacedMark, rounded
from retinalign.measuring.growth import Growth, growth_curves, growths
from retinalign.measuring.listing import all_sector_means
from retinalign_app.widgets.controls import action, column, label, tooltip
from retinalign_app.widgets.plots import CurvePlot
from retinalign_app.workspaces.measuring.commands import MarkCommands
from retinalign_app.workspaces.measuring.marks import Marks

_WIDTH, _PLOT_HEIGHT = 290, 190
_MARK_ID = Qt.ItemDataRole.UserRole
_EMPTY = "Nothing is measured yet. Take a tool from the strip on the left, and draw on any image."


class MeasurementsPanel(QFrame):
    def __init__(self, marks: Marks, commands: MarkCommands) -> None:
        super().__init__()
        self.setObjectName("measurements")
        self.setFixedWidth(_WIDTH)
        self._marks = marks
        self.tree = QTreeWidget(columnCount=2)
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setIndentation(12)
        self.tree.setAccessibleName("Measurements")
        self.tree.setItemsExpandable(False)
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.plot, self.note = CurvePlot("Growth"), label(role="muted", wrap=True)
        self.plot.setFixedHeight(_PLOT_HEIGHT)
        self.setLayout(column(label("Measurements", "heading"), (self.tree, 1), self.note, self.plot, margin=8))
        self._later = QTimer(self, singleShot=True, interval=0)
        self._later.timeout.connect(self._refresh)
        marks.changed.connect(self._later.start)
        self.tree.activated.connect(lambda: commands.confirm_or_edit())
        self.tree.addAction(delete := action(self, "Delete", commands.delete.trigger, "Del"))
        delete.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tree.customContextMenuRequested.connect(lambda at: commands.pop_up(self.tree, QPointF(at)))
        self.tree.currentItemChanged.connect(self._pick)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _pick(self, item: QTreeWidgetItem | None) -> None:
        if item and self._marks.chart and (placed := self._marks.chart.find(item.data(0, _MARK_ID))):
            self._marks.select(placed)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        chart, scrolled = self._marks.chart, self.tree.verticalScrollBar().value()
        found = growths(chart) if chart else []
        with QSignalBlocker(self.tree):
            self.tree.clear()
            if chart:
                self._list_marks(chart, found)
                self._list_layers(chart)
            self.tree.expandAll()
        self.tree.verticalScrollBar().setValue(scrolled)
        self.plot.setVisible(bool(found))
        self.plot.show_panel(growth_curves(found) if found else None)
        in_pixels = (
            [each for each in chart.marks if (size := chart.size(each)) and not size.calibration] if chart else []
        )
        self.note.setText(chart.why_in_pixels(in_pixels[0].image) if chart and in_pixels else "")
        if not self.tree.topLevelItemCount():
            self.note.setText(_EMPTY)
        self.note.setVisible(bool(self.note.text()))

    def _list_marks(self, chart: Chart, found: list[Growth]) -> None:
        groups: dict[str, list[PlacedMark]] = {}
        for each in sorted(chart.marks, key=lambda each: (each.mark.kind, each.mark.number)):
            groups.setdefault(each.mark.subject, []).append(each)
        for subject, group in groups.items():
            growth = next((each for each in found if each.outlines[0].mark.subject == subject), None)
            top = self._line(None, group[0].mark.title, "")
            for placed in group:
                image, size = chart.eye.images[placed.image], chart.size(placed)
                where = image.day if growth and image.day else chart.eye.short_labels[placed.image]
                item = self._line(top, where, "") if len(group) > 1 else top
                item.setText(1, "a copy" if placed.mark.is_draft else str(size or "").replace("(estimate)", "(est.)"))
                item.setData(0, _MARK_ID, placed.mark.id)
                if placed == self._marks.selected:
                    self.tree.setCurrentItem(item)
            if growth and (rates := growth.rate_texts):
                for text, rate in zip(("Growth a year", "√area a year"), rates, strict=True):
                    self._line(top, text, rate + " (est.)" * growth.is_estimate)
            elif growth:
                self._line(top, growth.summary, "").setFirstColumnSpanned(True)

    def _list_layers(self, chart: Chart) -> None:
        for placed in chart.layers:
            if sizes := chart.mask_sizes(placed):
                top = self._line(None, placed.link.name, "")
                for number, (size, _) in sizes.items():
                    (self._line(top, f"Label {number}", "") if len(sizes) > 1 else top).setText(1, str(size))
        for _, link, grid, means in all_sector_means(chart):
            top = self._line(None, f"Mean of {link.name}", link.unit + " (est.)" * grid.is_estimate)
            for name, mean in zip(grid.names, means.tolist(), strict=True):
                self._line(top, name, "–" if math.isnan(mean) else rounded(mean))

    def _line(self, parent: QTreeWidgetItem | None, text: str, value: str) -> QTreeWidgetItem:
        item = QTreeWidgetItem(parent or self.tree, [text, value])
        item.setToolTip(0, tooltip(text))
        item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        font = item.font(0)
        font.setBold(parent is None)
        item.setFont(0, font)
        return item
