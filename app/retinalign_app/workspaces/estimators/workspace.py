"""The Estimators workspace."""

import dataclasses
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QPixmap, QShowEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QTabWidget, QWidget

from retinalign.comparing.bench import (
    Bench,
    Card,
    card_figure,
    comparison_table,
    cuts_figure,
    cuts_panel,
    shared_limits,
    surfaces_figure,
)
from retinalign.comparing.capturing import Table, ranking
from retinalign.comparing.paper_figures import PAPER_FIGURES, PaperFigure
from retinalign.display.capture_figures import conditions_of, curves_figure, maps_figure
from retinalign.display.figures import Figure
from retinalign.display.layers import ColourScale, colour_table
from retinalign.errors import SettingsError
from retinalign.registration.capture import Capture
from retinalign.registration.settings import PRESETS, Settings
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import (
    action,
    check_box,
    column,
    frame,
    label,
    menu,
    menu_button,
    progress_bar,
    row,
    run_button,
    scrolling,
    splitter,
    tool_button,
)
from retinalign_app.widgets.figure_view import FigureView
from retinalign_app.widgets.painting import ColourBar
from retinalign_app.widgets.plots import CurvePlot, series_swatch
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.estimators.capture_page import CapturePage
from retinalign_app.workspaces.estimators.cards import CardGrid
from retinalign_app.workspaces.estimators.replay_page import ReplayPage
from retinalign_app.workspaces.estimators.setup import Setup

_ERROR_COLUMN = 2
_EXPECTATIONS = {
    "automatic": "the vessels give the start, so estimators hardly differ",
    "legg": "each starts from the centre on raw values, so estimators differ widely and often fail, as in the paper",
    "rajwade": "each searches an affine grid on raw values, which takes a while",
}


class EstimatorsWorkspace(Workspace):
    name = "Estimators"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.cards: list[Card] = []
        self._shown_figure: PaperFigure | None = None
        self.comparer, self.drawer = Worker(self, context.complain), Worker(self, context.complain)
        context.watch("Working out the figure…", self.drawer)
        self.start_action = action(
            self, "&Compare", self.start, "Ctrl+R", "play", "Run each ticked estimator on the open pair"
        )
        self.cancel_action = action(self, "C&ancel", self._cancel, "Esc", "stop")
        self.setup = Setup(run_button(self.start_action, self.cancel_action))
        self.capturer, self.capture_page, self.replay_page = (
            Worker(self, context.complain),
            CapturePage(),
            ReplayPage(context),
        )
        self._stored: tuple[Capture, ...] = ()
        self.shared = check_box("One colour scale", "Give all surfaces the same colour scale, or each its own", True)
        self.heading, self._scale, self.bar = (
            label(role="heading", wrap=True),
            ColourBar(),
            progress_bar("Progress of the comparison"),
        )
        self.plot = CurvePlot("All cuts", "The measure against a shift in x appears here, a line for each estimator.")
        self.table = DataTable("Estimators compared", "Bins, score, error and effort appear here.")
        self.grid = CardGrid()
        self.figure_view = FigureView(
            "Figure", "Choose one of the papers' figures above to see it for this pair.", context.complain
        )
        self.card_view = FigureView("Enlarged card", "Click a card to see it enlarged here.", context.complain)
        self.figure_actions = [
            action(self, f"{each.label}: {each.summary}", partial(self.show_figure, each)) for each in PAPER_FIGURES
        ]
        self._figure_menu = menu(self, "The papers' &figures", self.figure_actions)
        page = self.capture_page
        self._capture_exports = [
            action(
                self,
                "Capture &maps…",
                lambda: context.export_figure("capture-maps", maps_figure(page.captures)),
                "Ctrl+E",
            ),
            action(
                self,
                "Success against &distance…",
                lambda: context.export_figure("success", curves_figure(page.captures)),
            ),
            action(self, "&Ranking…", self._export_ranking),
        ]
        self._exports = [
            action(self, "All &cuts…", lambda: context.export_figure("cuts", cuts_figure(self.cards))),
            action(
                self,
                "All &surfaces…",
                lambda: context.export_figure("surfaces", surfaces_figure(self.cards, self.shared.isChecked())),
            ),
            action(self, "&Table…", self._export_table),
            action(
                self, "The paper's &figure…", lambda: context.export_pictures("figure", lambda: self.figure_view.figure)
            ),
            action(self, "The &enlarged card…", lambda: context.export_pictures("card", lambda: self.card_view.figure)),
        ]
        self._lay_out()
        self._settle = QTimer(self, singleShot=True, interval=300)
        self._settle.timeout.connect(self._rerun)
        self.setup.changed.connect(self._conditions_changed)
        page.chosen.connect(self._replay)
        self.tabs.currentChanged.connect(self._make_cards)
        self.capturer.busy_changed.connect(self._refresh)
        self.shared.toggled.connect(self._show_cards)
        self.grid.opened.connect(self._enlarge)
        self.table.model().modelReset.connect(
            lambda: self.grid.put_first([str(line[0]) for line in self.table.lines[1:]])
        )
        self.comparer.busy_changed.connect(self._refresh)
        self.setup.estimators.itemChanged.connect(self._refresh)
        self.pair_images.changed.connect(self._forget)
        self.document.changed.connect(self._follow_document)
        self._truth: object = None
        self._hidden: object = [(), ()]
        self._forget()

    def _lay_out(self) -> None:
        top = splitter(
            "compare-top",
            (frame(column(self.plot, margin=6), "panel"), 300, 1),
            (frame(column(self.table, margin=6), "panel"), 790, 1),
        )
        self._scale.setFixedWidth(260)
        banner = row((self.heading, 1), self._scale, self.shared, margin=8, spacing=12)
        self._key = label(role="muted", wrap=True)
        self._key.setContentsMargins(10, 6, 10, 0)
        cards = frame(column(self._key, (scrolling(self.grid), 1), spacing=0))
        body = splitter("compare-rows", (top, 230, 1), (cards, 400, 3), vertical=True)
        figures = QGridLayout()
        figures.setContentsMargins(6, 6, 6, 6)
        figures.setSpacing(4)
        for index, entry in enumerate(self.figure_actions):
            chip = tool_button(entry, flat=False)
            chip.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            figures.addWidget(chip, *divmod(index, 4))
        chooser = QWidget()
        chooser.setLayout(figures)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Compare views")
        self.tabs.tabBar().setDrawBase(False)
        self._cards_page = frame(column(banner, self.bar, (body, 1), spacing=0))
        self._figures_page = frame(column(chooser, (self.figure_view, 1), spacing=0))
        pages = self.capture_page, self.replay_page, self._cards_page, self.card_view, self._figures_page
        for page, title in zip(
            pages, ("Capture maps", "Replay", "Cards", "Enlarged card", "The papers' figures"), strict=True
        ):
            self.tabs.addTab(page, title)
        self.tabs.setCornerWidget(
            frame(
                row(menu_button(menu(self, "Export", self.export_entries), "export", "Plots and the table"), margin=3)
            )
        )
        for entry in self.figure_actions:
            entry.setCheckable(True)
        self.setLayout(column(splitter("compare", (self.setup, 280, 0), (self.tabs, 1080, 1))))

    @property
    def tool_entries(self) -> MenuEntries:
        return [self.start_action, self.cancel_action, None, self._figure_menu]

    @property
    def export_entries(self) -> MenuEntries:
        return [*self._capture_exports, None, *self._exports, None, self.context.figure_width]

    def _settings(self) -> Settings | None:
        try:
            return self.setup.settings()
        except SettingsError as error:
            self.context.complain(error)
            return None

    def _bench_maker(self) -> "partial[Bench] | None":
        loaded = zip(self.pair_images.canvases or (), filter(None, self.document.sides), strict=False)
        images = [canvas.prepared.corrected(image.corrections) for canvas, image in loaded]
        return partial(Bench, images[0], images[1], self.pair_images.truth, *self.setup.degradation) if images else None

    def start(self) -> None:
        settings, make_bench, names = self._settings(), self._bench_maker(), self.setup.estimators.ticked
        if settings is None or make_bench is None or (pair := self.document.pair) is None or not names:
            return
        each_one = [dataclasses.replace(settings, estimator=name) for name in names]
        starts, seed = int(self.setup.starts.value()), int(self.setup.seed.value())

        def compare(post: Post) -> tuple[Capture, ...]:
            bench, found = make_bench(), list[Capture]()
            for each in each_one:
                post(capture := bench.capture(each, starts, seed, post))
                found.append(capture)
                post(ranking(found))
            return tuple(found)

        def keep(found: tuple[Capture, ...]) -> None:
            self._stored = found
            self.document.absorb(lambda project: project.with_captures(pair, found))
            self._make_cards()

        self._clear()
        self.capture_page.expect({each.estimator: each.estimator_label for each in each_one})
        self.capturer.start(compare, keep, self._follow_captures)
        if self.sender() is not self._settle and self.tabs.currentWidget() is not self._cards_page:
            self.tabs.setCurrentWidget(self.capture_page)

    def _cancel(self) -> None:
        self.capturer.cancel()
        self.comparer.cancel()

    def _follow_captures(self, news: list[Capture | Table]) -> None:
        self.context.note_result_seen()
        self.capture_page.show_captures([each for each in news if isinstance(each, Capture)])
        if tables := [each for each in news if isinstance(each, list)]:
            self._show_ranking(tables[-1])

    def _show_ranking(self, table: Table) -> None:
        first, truth = self.capture_page.captures[0], self.pair_images.truth
        is_true = truth is not None and truth.transform == first.truth
        middle = f"the ground truth of {self.pair_images.truth_credit}" if is_true else "the automatic result"
        self.capture_page.show_ranking(table, f"{conditions_of(first)}. Around {middle}. Click a start to replay it.")
        self._refresh()

    def _restore(self) -> None:
        """The pair's stored comparison, unless its ground truth has changed since."""
        captures, truth = self.document.pair.captures if self.document.pair else (), self.pair_images.truth
        is_current = captures and (truth is None or truth.transform in (None, captures[0].truth))
        if is_current and self.isVisible() and not self.capture_page.maps and self.pair_images.canvases:
            self._stored = captures
            self.setup.show_conditions(captures)
            self.capture_page.expect({each.settings.estimator: each.settings.estimator_label for each in captures})
            self._follow_captures([*captures])
            self.capturer.start(lambda _: ranking(captures), self._show_ranking)

    def showEvent(self, event: QShowEvent) -> None:
        self._restore()

    def _replay(self, capture: Capture, index: int) -> None:
        if make_bench := self._bench_maker():
            self.tabs.setCurrentWidget(self.replay_page)
            self.replay_page.show_attempt(make_bench, capture, index)

    def _make_cards(self) -> None:
        """Only once they are looked at."""
        make_bench, names = self._bench_maker(), [each.settings.estimator for each in self._stored]
        is_due = self.tabs.currentWidget() is self._cards_page and not (self.cards or self.comparer.busy)
        if is_due and make_bench and names:
            settings = self._stored[0].settings
            self.grid.expect([each.settings.estimator_label for each in self._stored])
            self.bar.setRange(0, len(names))
            self.comparer.start(
                lambda post: make_bench().compare(settings.runnable(), names, post), news=self._add_cards
            )
            self._show_cards()

    def _export_ranking(self) -> None:
        (header, *lines), conditions = self.capture_page.ranking, conditions_of(self.capture_page.captures[0])
        self.context.export_table("ranking", [(*header, "Conditions"), *((*line, conditions) for line in lines)])

    def show_figure(self, chosen: PaperFigure) -> None:
        settings, make_bench = self._settings(), self._bench_maker()
        self._shown_figure = chosen
        for entry, each in zip(self.figure_actions, PAPER_FIGURES, strict=True):
            entry.setChecked(each is chosen)
        if settings is not None and make_bench is not None:
            self.tabs.setCurrentWidget(self._figures_page)
            self.figure_view.show_figure(None, f"{chosen.summary}…")
            self.drawer.start(lambda _: chosen.draw(make_bench(), settings), self._show_paper_figure)

    def _show_paper_figure(self, figure: Figure) -> None:
        self.context.note_result_seen()
        self.figure_view.show_figure(figure)
        self._refresh()

    def _enlarge(self, card: Card) -> None:
        self.tabs.setCurrentWidget(self.card_view)
        self.card_view.show_figure(card_figure(card))
        self._refresh()

    def _export_table(self) -> None:
        (header, *lines), conditions = self.table.lines, self.cards[0].conditions.replace("\n", ". ")
        self.context.export_table("estimators", [(*header, "Conditions"), *((*line, conditions) for line in lines)])

    def _add_cards(self, cards: list[Card]) -> None:
        self.context.note_result_seen()
        order = list(self.grid.views)
        self.cards = sorted([*self.cards, *cards], key=lambda card: order.index(card.label))
        self._show_cards()

    def _show_cards(self) -> None:
        cards = self.cards
        self.bar.setValue(len(cards))  # first, because it repaints all that has changed at once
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
        self._key.setText(_key(cards, self.pair_images.truth_credit) if cards else "")
        self._refresh()

    def _clear(self) -> None:
        self._cancel()
        self.cards, self._stored = [], ()
        self.grid.expect([])
        self.replay_page.clear()
        self.card_view.show_figure(None)
        self._show_cards()

    def _conditions_changed(self) -> None:
        """What is shown no longer fits the controls, so it is cleared, and worked out again once they rest."""
        self.drawer.cancel()
        self.figure_view.show_figure(None)
        self.capture_page.expect({name: each.title for name, each in self.capture_page.maps.items()})
        self._settle.start()
        self._clear()

    def _rerun(self) -> None:
        if self.capture_page.maps:
            self.start()
        if self._shown_figure is not None and self.tabs.currentWidget() is self._figures_page:
            self.show_figure(self._shown_figure)

    def _follow_document(self) -> None:
        annotation = self.document.pair and self.document.pair.ground_truth
        if (truth := annotation and annotation.transform) != self._truth:
            self._truth = truth
            self._forget()
        if (hidden := [each.corrections.regions for each in filter(None, self.document.sides)]) != self._hidden:
            self._hidden, self.cards = hidden, []
            self.comparer.cancel()
            self.drawer.cancel()
            for view in (self.card_view, self.figure_view):
                view.show_figure(None)
            self._make_cards()
            if self._shown_figure is not None and self.tabs.currentWidget() is self._figures_page:
                self.show_figure(self._shown_figure)

    def _forget(self) -> None:
        self.capture_page.expect({})
        self._shown_figure = None
        for entry in self.figure_actions:
            entry.setChecked(False)
        self._conditions_changed()
        self._settle.stop()
        self._restore()

    def _refresh(self) -> None:
        ready, busy, preset = (
            self.pair_images.canvases is not None,
            self.comparer.busy or self.capturer.busy,
            self.setup.lists["preset"].currentData(),
        )
        self.start_action.setEnabled(ready and bool(self.setup.estimators.ticked))
        self.cancel_action.setEnabled(busy)
        self.bar.setVisible(busy)
        waiting = "Waiting…" if busy or self._settle.isActive() else "Not run"
        for view in self.grid.views.values():
            view.waiting = waiting
        for each in self.capture_page.maps.values():
            each.waiting = waiting
        self.tabs.currentWidget().update()
        for entry in self._capture_exports:
            entry.setEnabled(len(self.capture_page.ranking) > 1 and not self.capturer.busy)
        for entry in self.figure_actions:
            entry.setEnabled(ready)
        figures = [view.figure is not None for view in (self.figure_view, self.card_view)]
        for entry, enabled in zip(self._exports, [bool(self.cards)] * 3 + figures, strict=True):
            entry.setEnabled(enabled)
        expectation = (
            f"One run each. {PRESETS[preset].label} preset: {_EXPECTATIONS.get(preset, PRESETS[preset].summary)}."
        )
        self.heading.setText(expectation if ready else "Open two images first: drop them on the window.")


def _key(cards: list[Card], credit: str) -> str:
    middle = f"✕, the ground truth of {credit}" if credit else "the automatic result"
    blank = " (blank: too little overlap)" if cards[0].surface.has_gaps else ""
    return (
        f"Surfaces span ±{cards[0].surface.x[-1]:.0f} px around {middle}{blank}. ○ is where the run ended, dashed if "
        "beyond. Click a card to enlarge it."
    )
