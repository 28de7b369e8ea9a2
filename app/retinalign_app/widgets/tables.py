"""A sortable table of plain values, and a list of things to tick."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPaintEvent, QPixmap
from PySide6.QtWidgets import QAbstractItemView, QListWidget, QListWidgetItem, QTableView

from retinalign.study.html import cell_text
from retinalign.study.rows import DOUBT_ORDER
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import named, tooltip
from retinalign_app.widgets.painting import draw_if_empty

Index = QModelIndex | QPersistentModelIndex
Line = Sequence[object]
_ROOT = QModelIndex()
_MAX_COLUMN_WIDTH = 420


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.header: Line = ()
        self.lines: list[Line] = []
        self.order: list[int] = []
        self.decimals: dict[int, int] = {}
        self.swatches: dict[object, QPixmap] = {}

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.header)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if orientation == Qt.Orientation.Horizontal and section < len(self.header):
            if role == Qt.ItemDataRole.DisplayRole:
                return self.header[section]
            if role == Qt.ItemDataRole.TextAlignmentRole:
                return _alignment(self.lines[0][section] if self.lines else "")
        return None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role not in _ROLES:
            return None
        value = self.lines[self.order[index.row()]][index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return self.text(value, index.column())
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return _alignment(value)
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(value) if isinstance(value, str) else None
        if value in self.swatches:
            return self.swatches[value]
        return icon(str(value)) if self.header[index.column()] == "Verdict" and value in DOUBT_ORDER else None

    def text(self, value: object, column: int) -> str:
        """Numbers of one column share their decimals, and every cell has room at its sides."""
        aligned = isinstance(value, float) and value == value
        return f" {value:.{self.decimals.get(column, 2)}f} " if aligned else f" {cell_text(value)} "

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self.order = list(range(len(self.lines)))
        if 0 <= column < len(self.header):
            values = [line[column] for line in self.lines]
            present = [index for index in self.order if values[index] == values[index]]
            present.sort(key=values.__getitem__, reverse=order == Qt.SortOrder.DescendingOrder)  # type: ignore[arg-type]
            self.order = present + [index for index in self.order if values[index] != values[index]]
        self.endResetModel()


_ROLES = {
    int(role)
    for role in (
        Qt.ItemDataRole.DisplayRole,
        Qt.ItemDataRole.TextAlignmentRole,
        Qt.ItemDataRole.ToolTipRole,
        Qt.ItemDataRole.DecorationRole,
    )
}
_LEFT, _RIGHT = (
    int(side | Qt.AlignmentFlag.AlignVCenter) for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)


def _alignment(value: object) -> int:
    return _LEFT if isinstance(value, str) else _RIGHT


class DataTable(QTableView):
    """The first line given is the header. NaN shows as a dash, and sorts last."""

    def __init__(self, name: str, placeholder: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.placeholder = placeholder
        self._model = _Model(self)
        self.setModel(self._model)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(24)
        self.horizontalHeader().setResizeContentsPrecision(12)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)

    @property
    def lines(self) -> list[Line]:
        """The header, and the lines in the order shown."""
        return [self._model.header, *(self._model.lines[index] for index in self._model.order)]

    def source_row(self, index: QModelIndex) -> int:
        return self._model.order[index.row()]

    def show_lines(self, lines: Sequence[Line], swatches: dict[object, QPixmap] | None = None) -> None:
        """`swatches` gives cells a picture by their value, so that the table is also a plot's legend."""
        self._model.swatches = swatches or {}
        self._model.header, self._model.lines = lines[0] if lines else (), list(lines[1:])
        self._model.sort(self.horizontalHeader().sortIndicatorSection(), self.horizontalHeader().sortIndicatorOrder())
        self._fit_columns()

    def append_lines(self, lines: Sequence[Line]) -> None:
        """At the end whatever the sorting, so that the view and its selection stay still."""
        first = len(self._model.lines)
        self._model.beginInsertRows(_ROOT, first, first + len(lines) - 1)
        self._model.lines += lines
        self._model.order += range(first, first + len(lines))
        self._model.endInsertRows()
        if not first:
            self._fit_columns()

    def _fit_columns(self) -> None:
        metrics, sample = self.fontMetrics(), self._model.lines[:60]
        for index, heading in enumerate(self._model.header):
            values = [line[index] for line in sample]
            self._model.decimals[index] = (
                max((len(str(value).partition(".")[2]) for value in values if isinstance(value, float)), default=0) or 2
            )
            widest = max(metrics.horizontalAdvance(self._model.text(value, index)) for value in (heading, *values))
            self.setColumnWidth(
                index,
                min(
                    widest + (38 if heading == "Verdict" or (self._model.swatches and not index) else 12),
                    _MAX_COLUMN_WIDTH,
                ),
            )
        last_is_text = bool(sample) and isinstance(sample[0][-1], str)
        self.horizontalHeader().setStretchLastSection(last_is_text)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        draw_if_empty(self, self.placeholder)


class TickList(QListWidget):
    """A click anywhere on a line ticks it."""

    def __init__(self, name: str, entries: Iterable[tuple[str, str, str]]) -> None:
        super().__init__()
        named(self, name, f"{name} to include")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        for value, text, summary in entries:
            item = QListWidgetItem(text, self)
            item.setData(Qt.ItemDataRole.UserRole, value)
            item.setToolTip(tooltip(summary))
            item.setCheckState(Qt.CheckState.Unchecked)
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)  # or a click on the square would count twice
        self.itemPressed.connect(self._toggle)

    @property
    def ticked(self) -> list[str]:
        items = map(self.item, range(self.count()))
        return [item.data(Qt.ItemDataRole.UserRole) for item in items if item.checkState() == Qt.CheckState.Checked]

    def tick(self, values: Iterable[str]) -> None:
        wanted = set(values)
        for item in map(self.item, range(self.count())):
            item.setCheckState(
                Qt.CheckState.Checked if item.data(Qt.ItemDataRole.UserRole) in wanted else Qt.CheckState.Unchecked
            )

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentRow() >= 0:
            self._toggle(self.currentItem())
        else:
            super().keyPressEvent(event)

    def _toggle(self, item: QListWidgetItem) -> None:
        is_ticked = item.checkState() == Qt.CheckState.Checked
        item.setCheckState(Qt.CheckState.Unchecked if is_ticked else Qt.CheckState.Checked)
