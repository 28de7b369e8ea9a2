"""A tree that is told its rows, and changes only what differs."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from retinalign.arrays import Array
from retinalign_app.theme import colour, icon
from retinalign_app.widgets.controls import named, tooltip
from retinalign_app.widgets.painting import draw_fitted, to_image

_ICON = 38
# What a row stands for: its kind, and which one.
RowKey = tuple[str, object]


@dataclass(frozen=True, eq=False)
class TreeRow:
    """`ticked` is None for a row without a box."""

    key: RowKey
    text: str
    mark: str = ""
    tip: str = ""
    picture: Array | None = None
    ticked: bool | None = None
    children: Sequence["TreeRow"] = ()

    @property
    def appearance(self) -> tuple[object, ...]:
        return self.text, self.mark, self.tip, self.picture is None, self.ticked


class RowTree(QTreeWidget):
    picked = Signal(object)
    opened = Signal(object)
    ticked = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setIndentation(8)
        named(self, name).setToolTip("")
        self.setObjectName("eyes")
        self.setIconSize(QSize(_ICON, _ICON))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.items_by_key: dict[RowKey, QTreeWidgetItem] = {}
        self._rows: dict[RowKey, TreeRow] = {}
        self._keys: dict[int, RowKey] = {}
        self.currentItemChanged.connect(lambda item: self.picked.emit(self._keys[id(item)]) if item else None)
        self.itemActivated.connect(lambda item: self.opened.emit(self._keys[id(item)]))
        self.itemChanged.connect(self._tick)

    def show_rows(self, rows: Sequence[TreeRow], current: RowKey | None) -> None:
        """Never from within one of its own signals, since it may delete the item."""
        flat = {each.key: each for row in rows for each in (row, *row.children)}
        with QSignalBlocker(self):
            if [*flat] != [*self._rows]:
                self._rebuild(rows)
            for key, row in flat.items():
                if key not in self._rows or self._rows[key].appearance != row.appearance:
                    _fill_item(self.items_by_key[key], row)
            self._rows = flat
            if current in self.items_by_key and self.currentItem() is not self.items_by_key[current]:
                self.setCurrentItem(self.items_by_key[current])

    def _rebuild(self, rows: Sequence[TreeRow]) -> None:
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self._rows, self.items_by_key = {}, {}
        for row in rows:
            self.items_by_key[row.key] = parent = QTreeWidgetItem(self)
            self.items_by_key |= {child.key: QTreeWidgetItem(parent) for child in row.children}
        self._keys = {id(item): key for key, item in self.items_by_key.items()}
        self.expandAll()
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def _tick(self, item: QTreeWidgetItem) -> None:
        key = self._keys[id(item)]
        self._rows[key] = TreeRow(key, "")  # so that it is filled in again, even if the tick is refused
        self.ticked.emit(key)


def _fill_item(item: QTreeWidgetItem, row: TreeRow) -> None:
    item.setText(0, row.text)
    item.setToolTip(0, tooltip(row.tip))
    item.setIcon(0, _picture(row) if row.mark or row.picture is not None else QIcon())
    state = None if row.ticked is None else Qt.CheckState.Checked if row.ticked else Qt.CheckState.Unchecked
    item.setData(0, Qt.ItemDataRole.CheckStateRole, state)


def _picture(row: TreeRow) -> QIcon:
    """A thumbnail with the mark in its corner, or the mark alone."""
    is_image = row.key[0] == "image"
    pixmap = QPixmap(2 * _ICON if is_image else _ICON + 2, 2 * _ICON)
    pixmap.fill(colour("black" if is_image else "transparent"))
    with QPainter(pixmap) as painter:
        if row.picture is not None:
            draw_fitted(painter, pixmap.rect().toRectF(), to_image(row.picture))
        if row.mark and is_image:
            painter.fillRect(2 * _ICON - 32, 2 * _ICON - 32, 32, 32, colour("black"))
            icon(row.mark).paint(painter, 2 * _ICON - 30, 2 * _ICON - 30, 30, 30)
        elif row.mark:
            icon(row.mark).paint(painter, pixmap.rect())
    made = QIcon(pixmap)
    made.addPixmap(pixmap, QIcon.Mode.Selected)
    return made
