"""How wide an exported plot is."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from retinalign.display.plotting import FIGURE_WIDTHS_MM
from retinalign_app.document.preferences import Preferences
from retinalign_app.widgets.controls import action, switch

_WIDTHS = {
    "As suits each plot": "",
    "One column (85 mm)": "85",
    "One and a half (130 mm)": "130",
    "Two columns (175 mm)": "175",
}
_KEY = "figure width"


class FigureWidthMenu(QMenu):
    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        super().__init__("&Width of plots", parent)
        self._preferences, group = preferences, QActionGroup(self)
        for text, value in _WIDTHS.items():
            entry = action(self, text, partial(preferences.store, _KEY, value))
            self.addAction(group.addAction(switch(entry, value == preferences.text(_KEY))))
        other = switch(action(self, "Another width…", self._ask), preferences.text(_KEY) not in _WIDTHS.values())
        self.addAction(group.addAction(other))

    @property
    def millimetres(self) -> int | None:
        text = self._preferences.text(_KEY)
        return int(text) if text.isdecimal() else None

    def _ask(self) -> None:
        present = self.millimetres or 120
        width, accepted = QInputDialog.getInt(self, "Width of plots", "In millimetres:", present, *FIGURE_WIDTHS_MM)
        self._preferences.store(_KEY, str(width if accepted else present))
