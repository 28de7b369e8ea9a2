"""One run of each estimator from the preset's own start: its cut, its line of the table, and its card."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from retinalign.comparing.bench import (
    Bench,
    EstimatorCard,
    card_figure,
    comparison_table,
    cuts_figure,
    cuts_panel,
    shared_limits,
    surfaces_figure,
)
from retinalign.display.layers import ColourScale, colour_table
from retinalign.registration.settings import Settings
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import (
    action,
    check_box,
    column,
    frame,
    label,
    progress_bar,
    row,
    scrolling,
    splitter,
)
from retinalign_app.widgets.figure_view import FigureView
from retinalign_app.widgets.painting import ColourBar
from retinalign_app.widgets.plots import CurvePlot, series_swatch
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.estimators.cards import CardGrid

_ERROR_COLUMN = 2
_PRESET_NOTES = {
    "automatic": "the vessels give the start, so estimators hardly differ",
    "legg": "each starts from the centre, so one run says little: the capture maps say more",
    "rajwade": "each searches an affine grid on raw values, which takes a while",
}


class CardsPage(QWidget):
    """`card_view` is for a page of its own, which `enlarged` asks for."""

    enlarged = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.cards: list[EstimatorCard] = []
        self.comparer = Worker(self, context.complain)
        self.shared = check_box("One colour scale", "Give all surfaces the same colour scale, or each its own", True)
        self.heading, self._key = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self._scale, self._bar = ColourBar(), progress_bar("Progress of the cards")
        self.plot = CurvePlot("All cuts", "The measure against a shift in x appears here, a line for each estimator.")
        self.table = DataTable("Estimators compared", "Bins, score, error and effort appear here.")
        self.grid = CardGrid()
        self.card_view = FigureView("Enlarged card", "Click a card to see it enlarged here.", context.complain)
        self.exports = [
            action(self, "All &cuts…", lambda: context.export_figure("cuts", cuts_figure(self.cards))),
            action(self, "All &surfaces…", self._export_surfaces),
            action(self, "&Table of the cards…", self._export_table),
            action(self, "The &enlarged card…", lambda: context.export_pictures("card", lambda: self.card_view.figure)),
        ]
        plot, table = (frame(column(each, margin=6), "panel") for each in (self.plot, self.table))
        self._scale.setFixedWidth(260)
        self._key.setContentsMargins(10, 6, 10, 0)
        top = splitter("compare-top", (plot, 300, 1), (table, 790, 1))
        cards = frame(column(self._key, (scrolling(self.grid), 1), spacing=0))
        body = splitter("compare-rows", (top, 230, 1), (cards, 400, 3), vertical=True)
        banner = row((self.heading, 1), self._scale, self.shared, margin=8, spacing=12)
        self.setLayout(column(banner, self._bar, (body, 1), spacing=0))
        self.shared.toggled.connect(self._show_cards)
        self.grid.opened.connect(self._enlarge)
        self.table.model().modelReset.connect(
            lambda: self.grid.put_first([str(line[0]) for line in self.table.lines[1:]])
        )
        self.comparer.busy_changed.connect(self._refresh)
        self.clear()

    def start(self, make_bench: Callable[[], Bench], each_one: Sequence[Settings]) -> None:
        """Unless it has been."""
        if self.cards or self.comparer.busy:
            return
        first, names = each_one[0], [each.estimator for each in each_one]
        self.heading.setText(f"One run each. {first.protocol.label} preset: {_PRESET_NOTES.get(first.preset, '')}.")
        self.grid.expect([each.estimator_label for each in each_one])
        self._bar.setRange(0, len(names))
        self.comparer.start(lambda post: make_bench().compare(first.runnable(), names, post), news=self._add_cards)

    def clear(self) -> None:
        self.comparer.cancel()
        self.cards = []
        self.heading.setText("Press Compare, and each estimator gets a card here.")
        self.grid.expect([])
        self.card_view.show_figure(None)
        self._show_cards()

    def _enlarge(self, card: EstimatorCard) -> None:
        self.enlarged.emit()
        self.card_view.show_figure(card_figure(card))
        self._refresh()

    def _export_surfaces(self) -> None:
        self._context.export_figure("surfaces", surfaces_figure(self.cards, self.shared.isChecked()))

    def _export_table(self) -> None:
        (header, *lines), conditions = self.table.lines, self.cards[0].conditions.replace("\n", ". ")
        self._context.export_table("estimators", [(*header, "Conditions"), *((*line, conditions) for line in lines)])

    def _add_cards(self, cards: list[EstimatorCard]) -> None:
        self._context.note_result_seen()
        self.cards = [*self.cards, *cards]
        self._show_cards()

    def _show_cards(self) -> None:
        cards = self.cards
        self._bar.setValue(len(cards))  # first, because it repaints all that has changed at once
        limits = shared_limits(cards) if cards and self.shared.isChecked() else None
        for card in cards:
            self.grid.views[card.label].show_card(card, limits)
        self._scale.show_scale(
            ColourScale(colour_table("viridis"), limits, cards[0].surface.value_label) if limits else None
        )
        # A moment later, so that the cards and the plot are not painted in one long turn of the event loop.
        QTimer.singleShot(
            40 if cards else 0, self, lambda: self.plot.show_panel(cuts_panel(self.cards) if self.cards else None)
        )
        swatches: dict[object, QPixmap] = {card.label: series_swatch(index) for index, card in enumerate(cards)}
        self.table.show_lines(comparison_table(cards) if cards else [], swatches)
        self.table.setColumnHidden(_ERROR_COLUMN, not any(card.errors for card in cards))
        self._key.setText(_key(cards, self._context.pair_images.truth_credit) if cards else "")
        self._refresh()

    def _refresh(self) -> None:
        self._bar.setVisible(self.comparer.busy)
        for view in self.grid.views.values():
            view.waiting = "Waiting…" if self.comparer.busy else "Not run"
        self.grid.update()
        for entry, is_ready in zip(self.exports, [self.cards] * 3 + [self.card_view.figure], strict=True):
            entry.setEnabled(bool(is_ready))


def _key(cards: list[EstimatorCard], credit: str) -> str:
    middle = f"✕, the ground truth of {credit}" if credit else "the automatic result"
    blank = " (blank: too little overlap)" if cards[0].surface.has_gaps else ""
    return (
        f"Surfaces span ±{cards[0].surface.x[-1]:.0f} px around {middle}{blank}. ○ is where the run ended, dashed if "
        "beyond. Click a card to enlarge it."
    )
