"""The runs of the current pair, newest first."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from retinalign.display.report import describe_errors
from retinalign.geometry.accuracy import GroundTruth
from retinalign.registration.result import Run
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import tooltip
from retinalign_app.widgets.painting import draw_if_empty


class RunList(QListWidget):
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Runs")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(90)
        self._runs: tuple[Run, ...] = ()
        self.itemSelectionChanged.connect(self._pick)
        self.itemClicked.connect(self._pick)

    def show_runs(self, runs: tuple[Run, ...], selected: Run | None, truth: GroundTruth | None) -> None:
        self.blockSignals(True)
        self._runs, scrolled = runs[::-1], self.verticalScrollBar().value()
        self.clear()
        for number, run in zip(range(len(runs), 0, -1), self._runs, strict=True):
            errors = (
                truth.errors(run.transform, run.floating.shape) if truth and truth.transform != run.transform else None
            )
            outcome = f"error {errors.landmark_mean:.1f} px" if errors else "" if run.manual else f"{run.seconds:.2f} s"
            verdict = str(run.assessment.verdict)
            facts = " · ".join(filter(None, (f"Run {number}", run.assessment.title.lower(), outcome)))
            item = QListWidgetItem(
                icon(verdict),
                f"{run.label.removeprefix('Automatic: ')}\n{facts}",
                self,
            )
            item.setToolTip(
                tooltip(run.label) + (tooltip(describe_errors(errors, run.mm_per_reference_pixel)) if errors else "")
            )
            if run is selected:
                self.verticalScrollBar().setValue(scrolled)
                self.setCurrentItem(item)
        self.blockSignals(False)

    def _pick(self) -> None:
        if self.selectedItems():
            self.picked.emit(self._runs[self.row(self.selectedItems()[0])])

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        draw_if_empty(self, "Every run stays here; a click brings it back.")
