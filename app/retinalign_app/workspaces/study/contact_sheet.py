"""A thumbnail of every pair, the doubtful ones first. Each is read from the store as it comes into view."""

from pathlib import Path

from PySide6.QtCore import QAbstractListModel, QModelIndex, QSize, Qt
from PySide6.QtGui import QIcon, QPaintEvent, QPixmap, QPixmapCache
from PySide6.QtWidgets import QListView

from retinalign.study.rows import Row
from retinalign.study.store import open_store
from retinalign.study.summary import Study
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import tooltip
from retinalign_app.widgets.painting import draw_if_empty
from retinalign_app.widgets.tables import Index

_ROOT = QModelIndex()


class _Sheet(QAbstractListModel):
    def __init__(self, parent: QListView) -> None:
        super().__init__(parent)
        self.rows: list[Row] = []
        self.names: list[str] = []
        self.folder = Path()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.rows)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        row = self.rows[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            error = f", {row.errors.landmark_mean:.1f} px" if row.errors and row.key else ""
            return f"{self.names[row.pair][:26]}\n{row.verdict.capitalize()}{error}"
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{self.names[row.pair]}: {row.reason}")
        if role != Qt.ItemDataRole.DecorationRole:
            return None
        picture = QPixmap()
        if row.key and not QPixmapCache.find(row.key, picture):
            with open_store(self.folder) as store:
                picture.loadFromData(store.thumbnail(row.key))
            QPixmapCache.insert(row.key, picture)
        return icon(row.verdict) if picture.isNull() else QIcon(picture)


class ContactSheet(QListView):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Contact sheet")
        self._sheet = _Sheet(self)
        self.setModel(self._sheet)
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(190, 170))
        self.setGridSize(QSize(205, 225))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        draw_if_empty(self, "A checkerboard of every pair appears here when the study ends.")

    def row_at(self, index: QModelIndex) -> Row:
        return self._sheet.rows[index.row()]

    def show_study(self, study: Study | None, folder: Path, setting: int) -> None:
        self._sheet.beginResetModel()
        self._sheet.rows = study.doubtful_first(setting) if study else []
        self._sheet.names, self._sheet.folder = [pair.name for pair in study.pairs] if study else [], folder
        self._sheet.endResetModel()
