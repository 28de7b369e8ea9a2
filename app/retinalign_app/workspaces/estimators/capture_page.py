"""The capture maps of a comparison, with success against distance and the ranking."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QPixmap, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from retinalign.arrays import Table
from retinalign.comparing.capturing import readable_ranking
from retinalign.display.capture_figures import OUTCOME_MARKERS, curves_of
from retinalign.display.figures import TRUTH_COLOUR
from retinalign.eyes.cards import grid_columns
from retinalign.registration.capture import Capture
from retinalign_app.widgets.controls import column, frame, label, row, scrolling, splitter
from retinalign_app.widgets.plots import CurvePlot, series_swatch
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.estimators.capture_map import CaptureMap

_GLYPHS = {"o": "●", "x": "✕", "s": "■"}
_MIN_MAP_WIDTH = 160
_EMPTY = (
    "Press Compare. Each ticked estimator is run from the same starts around the truth, and each start is marked by "
    "whether it got there."
)


class CapturePage(QWidget):
    """`chosen` has a capture and the index of one of its starts."""

    chosen = Signal(object, int)

    def __init__(self) -> None:
        super().__init__()
        self.maps: dict[str, CaptureMap] = {}
        self.ranking: Table = []
        self._about = ""
        self.note, self._empty = label(role="muted"), label(_EMPTY, "muted", wrap=True, centred=True)
        self.note.setMinimumWidth(1)
        self.plot = CurvePlot("Success against distance", "Success against the distance of the start appears here.")
        self.table = DataTable("Ranking", "The ranking appears here, with 95% intervals over the starts.")
        self._grid, holder = QGridLayout(), QWidget()
        holder.setLayout(layout := column((self._empty, 1), margin=8))
        layout.addLayout(self._grid, 1)
        self._area = scrolling(holder)
        keys = {f"{_GLYPHS[each.symbol]} {each.label}": each.colour for each in OUTCOME_MARKERS.values()}
        key = [label(text, "muted") for text in (*keys, "○ The truth")]
        for entry, tone in zip(key, (*keys.values(), TRUTH_COLOUR), strict=True):
            entry.setStyleSheet(f"color: {tone}")
        top = column(
            row(*key, label("Black: the pose is not allowed", "muted"), None, spacing=16), self.note, spacing=2
        )
        top.setContentsMargins(10, 6, 10, 0)
        panels = (frame(column(each, margin=6), "panel") for each in (self.plot, self.table))
        bottom = splitter("capture-bottom", (next(panels), 270, 1), (next(panels), 810, 2))
        maps = frame(column(top, (self._area, 1), spacing=0))
        self.setLayout(column(splitter("capture-rows", (maps, 440, 3), (bottom, 200, 1), vertical=True)))

    @property
    def captures(self) -> list[Capture]:
        return [each.capture for each in self.maps.values() if each.capture]

    def expect(self, titles: dict[str, str]) -> None:
        """By the estimators' names."""
        for old in self.maps.values():
            self._grid.removeWidget(old)
            old.hide()
            old.deleteLater()
        self.maps = {name: CaptureMap(title) for name, title in titles.items()}
        for each in self.maps.values():
            each.chosen.connect(self.chosen)
            each.pointed.connect(lambda text: self.note.setText(text or self._about))
        self._empty.setVisible(not titles)
        self.show_ranking([], "")
        self._arrange()

    def show_state(self, *, has_pair: bool, is_coming: bool) -> None:
        self._empty.setText(_EMPTY if has_pair else "Open two images first: drop them on the window.")
        for each in self.maps.values():
            each.waiting = "Waiting…" if is_coming else "Not run"
            each.update()

    def show_captures(self, captures: Sequence[Capture]) -> None:
        for name, each in {each.settings.estimator: each for each in captures}.items():
            self.maps[name].show_capture(each)

    def show_ranking(self, ranking: Table, about: str) -> None:
        self.ranking, self._about = ranking, about
        self.note.setText(about)
        ranked = [each for each in self.captures if each.settings.estimator_label in {line[1] for line in ranking}]
        swatches: dict[object, QPixmap] = {
            each.settings.estimator_label: series_swatch(at) for at, each in enumerate(ranked)
        }
        self.table.show_lines(readable_ranking(ranking) if ranking else [], swatches)
        self.plot.show_panel(curves_of(ranked) if ranked else None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        width, height = self.width() - 30, max(self._area.height(), 0.55 * self.height())
        columns = min(grid_columns(len(self.maps) or 1, width, height, 0.9), max(1, width // _MIN_MAP_WIDTH))
        for index, each in enumerate(self.maps.values()):
            self._grid.addWidget(each, *divmod(index, columns))
        for index in range(max(columns, self._grid.columnCount())):
            self._grid.setColumnStretch(index, int(index < columns))
