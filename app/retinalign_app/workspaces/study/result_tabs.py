"""The views of a study: its pairs, its rows as they arrive, and what they add up to."""

import math
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from retinalign.arrays import Table
from retinalign.study.captures import CaptureStudy
from retinalign.study.pairs import Pairing, StudyPair
from retinalign.study.rows import Row
from retinalign.study.summary import Study
from retinalign_app.widgets.controls import column, combo, frame, label, row
from retinalign_app.widgets.figure_view import FigureView
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.study.contact_sheet import ContactSheet

_RESULT_HEADER = (
    "Pair",
    "Name",
    "Setting",
    "Verdict",
    "Error (px)",
    "T (px)",
    "R (°)",
    "Regerr (px)",
    "Time (s)",
    "Reason",
)
_PAIRS_TAB, _RESULTS_TAB, _SUMMARY_TAB = range(3)
_NO_PAIRS = "Choose the pairs on the left, or drop a folder or a manifest here. The pairing is shown before the run."
_ABOUT_DIFFERENCES = (
    "Means over the same pairs, with seeds pooled. Each p is from an exact test by eye, corrected for all the tests "
    "here. Low and high bound intervals that hold together at 95%, and are blank where the eyes are too few."
)
_NEEDS_TRUTH = "This needs a finished study whose pairs have ground truth."


def _conclusions_first(differences: Table) -> Table:
    return [(*line[:2], line[-1], *line[2:-1]) for line in differences]


class ResultTabs(QTabWidget):
    """`pair_chosen` carries the index of a pair, and `row_chosen` a row's pair and the key of its run."""

    pair_chosen = Signal(int)
    row_chosen = Signal(StudyPair, str)

    def __init__(self, context: Context, annotate_button: QWidget) -> None:
        super().__init__(documentMode=True)
        self.setAccessibleName("Study views")
        self.tabBar().setDrawBase(False)
        self._context = context
        self.rows: list[Row] = []
        self._pairs: Sequence[StudyPair] = ()
        self.study: Study | None = None
        self.captures: CaptureStudy | None = None
        self._folder = Path()
        self.pair_table = DataTable("Pairs", _NO_PAIRS)
        self.results = DataTable("Results", "A line for each pair and setting appears here as it finishes.")
        self.summary = DataTable("Summary", "The paper's table appears here when the study ends or is paused.")
        self.differences = DataTable("Paired differences", f"Each setting against the baseline. {_NEEDS_TRUTH}")
        self.box_plot = FigureView("Box plot", _NEEDS_TRUTH, context.complain)
        self.curves = FigureView("Success curves", _NEEDS_TRUTH, context.complain)
        self.sheet, self._sheet_setting = ContactSheet(), combo("Setting shown", [])
        self._sheet_setting.setMinimumWidth(380)
        self._unmatched = label(role="warning", wrap=True)
        intervals = label(_ABOUT_DIFFERENCES, "muted", wrap=True)
        sheet_bar = row(self._sheet_setting, label("Doubtful pairs first; a double click opens one.", "muted"), None)
        pages = {
            "Pairs": column(self.pair_table, row((self._unmatched, 1), annotate_button), margin=8),
            "Results": column(self.results, margin=8),
            "Summary": column(self.summary, margin=8),
            "Box plot": column(self.box_plot),
            "Success": column(self.curves),
            "Differences": column(self.differences, intervals, margin=8),
            "Contact sheet": column(sheet_bar, self.sheet, margin=8),
        }
        for title, page in pages.items():
            self.addTab(frame(page), title)
        self._sheet_setting.currentIndexChanged.connect(self._show_sheet)
        self.pair_table.activated.connect(lambda index: self.pair_chosen.emit(self.pair_table.source_row(index)))
        self.results.activated.connect(self._choose_result)
        self.sheet.activated.connect(lambda index: self._choose(self.sheet.row_at(index)))
        self.currentChanged.connect(self._note_seen)

    def _choose_result(self, index: QModelIndex) -> None:
        if self.rows:
            self._choose(self.rows[self.results.source_row(index)])

    def _choose(self, chosen: Row) -> None:
        self.row_chosen.emit(self._pairs[chosen.pair], chosen.key)

    def _note_seen(self) -> None:
        if self.study is not None and self.currentWidget().isAncestorOf(self.sheet):
            self._context.annotator.note_seen(*self.study.pairs)

    def show_pairing(self, pairing: Pairing) -> None:
        lines = [
            (number, pair.name, pair.reference.name, pair.floating.name, _truth_name(pair))
            for number, pair in enumerate(pairing.pairs, 1)
        ]
        unmatched = [(math.nan, "Unmatched", path.name, "", "") for path in pairing.unmatched]
        self.pair_table.show_lines([("Pair", "Name", "Fundus", "SLO", "Ground truth"), *lines, *unmatched])
        self._unmatched.setText(f"Files with no partner: {len(unmatched)}, listed last." if unmatched else "")
        self._clear_results()
        self.setCurrentIndex(_PAIRS_TAB)

    def expect_rows(self) -> None:
        self._clear_results()
        self.results.show_lines([_RESULT_HEADER])
        self.setCurrentIndex(_RESULTS_TAB)

    def add_rows(self, rows: list[Row], pairs: Sequence[StudyPair], labels: Sequence[str]) -> None:
        self.rows, self._pairs = self.rows + rows, pairs
        self.results.append_lines([_result_line(each, pairs[each.pair].name, labels[each.setting]) for each in rows])

    def show_study(self, study: Study, table: Table, differences: Table, folder: Path) -> None:
        """The whole of a folder, which may hold more than was just run."""
        if len(study.rows) != len(self.rows) or list(study.pairs) != list(self._pairs):
            self.expect_rows()
            self.add_rows(list(study.rows), study.pairs, study.labels)
        self.study, self._folder = study, folder
        self.summary.show_lines(table)
        self.differences.show_lines(_conclusions_first(differences))
        self.box_plot.show_figure(study.box_plot() if study.has_truth else None)
        self.curves.show_figure(study.success_curves() if study.has_truth else None)
        self._sheet_setting.addItems(study.labels)
        self._sheet_setting.setCurrentIndex(study.best_setting)
        self.setCurrentIndex(_SUMMARY_TAB)

    def show_captures(self, study: CaptureStudy, table: Table, differences: Table) -> None:
        self.captures = study
        self.show_tables(list(study.results()), table)
        self.differences.show_lines(_conclusions_first(differences))
        self.box_plot.show_figure(study.box_plot())
        self.curves.show_figure(study.success_curves())

    def show_tables(self, results: Table, summary: Table) -> None:
        """Those whose rows lead to no run."""
        self.results.show_lines(results)
        self.summary.show_lines(summary)
        self.setCurrentIndex(_SUMMARY_TAB)

    @property
    def can_export(self) -> bool:
        view = self._view
        return view is not None and bool(view.figure if isinstance(view, FigureView) else view.model().rowCount())

    def export_view(self) -> None:
        view, stem = self._view, self.tabText(self.currentIndex()).lower().replace(" ", "-")
        if isinstance(view, FigureView):
            self._context.export_figure(stem, view.figure)
        elif view is not None:
            self._context.export_table(stem, view.lines)

    @property
    def _view(self) -> DataTable | FigureView | None:
        return self.currentWidget().findChild(DataTable) or self.currentWidget().findChild(FigureView)

    def _clear_results(self) -> None:
        self.study, self.captures, self.rows = None, None, []
        for table in (self.results, self.summary, self.differences):
            table.show_lines([])
        for view in (self.box_plot, self.curves):
            view.show_figure(None)
        self._sheet_setting.clear()
        self._show_sheet()

    def _show_sheet(self) -> None:
        self.sheet.show_study(self.study, self._folder, max(0, self._sheet_setting.currentIndex()))


def _truth_name(pair: StudyPair) -> str:
    return pair.landmarks.name if pair.landmarks else pair.annotation.credit if pair.annotation else "none"


def _result_line(each: Row, name: str, setting: str) -> tuple[object, ...]:
    errors = each.errors if each.key else None
    measured = (
        (errors.landmark_mean, errors.translation, errors.rotation, errors.corners) if errors else (math.nan,) * 4
    )
    numbers = (round(value, 2) for value in (*measured, each.seconds))
    return each.pair + 1, name, setting, each.verdict, *numbers, each.reason
