"""A drop-down list that opens as columns of groups, so that every entry is in view."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QComboBox, QFrame, QToolButton, QWidget

from retinalign_app.widgets.controls import column, label, row

_LINES_PER_COLUMN = 11


class GroupedCombo(QComboBox):
    """`groups` gives the values under each heading."""

    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        self._groups = groups

    def showPopup(self) -> None:
        popup = QFrame(self, Qt.WindowType.Popup)
        popup.setObjectName("popup")
        popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        columns: list[list[QWidget]] = [[]]
        for heading, values in self._groups.items():
            if columns[-1] and len(columns[-1]) + len(values) >= _LINES_PER_COLUMN:
                columns.append([])
            title = label(heading, "muted")
            title.setContentsMargins(7, 8, 7, 2)
            columns[-1] += [title, *(self._button(self.findData(value), popup) for value in values)]
        popup.setLayout(row(*(column(*each, None, spacing=0) for each in columns), margin=8))
        popup.adjustSize()
        corner, screen = self.mapToGlobal(QPoint(0, self.height())), self.screen().availableGeometry()
        popup.move(min(corner.x(), screen.right() - popup.width()), min(corner.y(), screen.bottom() - popup.height()))
        popup.show()
        for button in popup.findChildren(QToolButton):
            if button.isChecked():
                button.setFocus()

    def _button(self, index: int, popup: QFrame) -> QToolButton:
        made = QToolButton()
        made.setText(self.itemText(index))
        made.setProperty("role", "flat")
        made.setToolTip(self.itemData(index, Qt.ItemDataRole.ToolTipRole))
        made.setCheckable(True)
        made.setChecked(index == self.currentIndex())
        made.clicked.connect(partial(self._choose, index, popup))
        return made

    def _choose(self, index: int, popup: QFrame) -> None:
        popup.close()
        self.setCurrentIndex(index)
