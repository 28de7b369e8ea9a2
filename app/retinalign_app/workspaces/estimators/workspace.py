"""The Estimators workspace."""

from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QFormLayout, QGridLayout, QSizePolicy, QTabWidget, QWidget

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
from retinalign.comparing.paper_figures import PAPER_FIGURES, PaperFigure
from retinalign.density.rules import RULES
from retinalign.density.table import ESTIMATORS, LEGG_ESTIMATORS
from retinalign.display.figures import Figure
from retinalign.display.layers import ColourScale, colour_table
from retinalign.errors import SettingsError
from retinalign.registration.choices import all_choices
from retinalign.registration.settings import PRESETS, Settings
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import (
    action,
    check_box,
    choose,
    column,
    combo,
    frame,
    label,
    menu,
    menu_button,
    progress_bar,
    row,
    run_button,
    scrolling,
    slider,
    splitter,
    tool_button,
)
from retinalign_app.widgets.figure_view import FigureView
from retinalign_app.widgets.painting import ColourBar
from retinalign_app.widgets.plots import CurvePlot, series_swatch
from retinalign_app.widgets.tables import DataTable, TickList
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.estimators.cards import CardGrid

_SETS = {"Rules": list(RULES), "Legg's 22": list(LEGG_ESTIMATORS), "None": []}
_ERROR_COLUMN = 2
_FIRST_TICKS = ("scott", "freedman-diaconis", "sturges", "fixed:256", "fixed:32", "fixed:8")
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
        self.lists = {
            name: combo(name.capitalize(), all_choices()[name]) for name in ("preset", "optimizer", "measure")
        }
        choose(self.lists["preset"], "legg")
        self.estimators = TickList("Estimators", all_choices()["estimator"])
        self.estimators.tick(_FIRST_TICKS)
        self.noise = slider("Noise", 0, 100, 0, "Gaussian noise on the SLO; its variance is on a 0-1 scale")
        self.blur = slider("Blur", 0, 60, 0, "Gaussian blur of the SLO, after the noise")
        self._amounts = label(role="muted"), label(role="muted")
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
        self.start_action = action(
            self, "&Compare", self.start, "Ctrl+R", "play", "Run each ticked estimator on the open pair"
        )
        self.cancel_action = action(self, "C&ancel", self.comparer.cancel, "Esc", "stop")
        self.figure_actions = [
            action(self, f"{each.label}: {each.summary}", partial(self.show_figure, each)) for each in PAPER_FIGURES
        ]
        self._figure_menu = menu(self, "The papers' &figures", self.figure_actions)
        self._exports = [
            action(self, "All &cuts…", lambda: context.export_figure("cuts", cuts_figure(self.cards)), "Ctrl+E"),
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
        self.lists["preset"].currentIndexChanged.connect(self._apply_preset)
        for signal in (
            *(box.currentIndexChanged for box in self.lists.values()),
            self.noise.valueChanged,
            self.blur.valueChanged,
        ):
            signal.connect(self._conditions_changed)
        self.shared.toggled.connect(self._show_cards)
        self.grid.opened.connect(self._enlarge)
        self.table.model().modelReset.connect(
            lambda: self.grid.put_first([str(line[0]) for line in self.table.lines[1:]])
        )
        self.comparer.busy_changed.connect(self._refresh)
        self.estimators.itemChanged.connect(self._refresh)
        self.pair_images.changed.connect(self._forget)
        self.document.changed.connect(self._follow_document)
        self._truth: object = None
        self._hidden: object = [(), ()]
        self._forget()

    def _lay_out(self) -> None:
        form = QFormLayout()
        for box in self.lists.values():
            form.addRow(box.accessibleName(), box)
        damage = QGridLayout()
        for line, (control, amount) in enumerate(zip((self.noise, self.blur), self._amounts, strict=True)):
            amount.setFixedWidth(62)
            for place, widget in enumerate((label(control.accessibleName()), control, amount)):
                damage.addWidget(widget, line, place)
        sets = [
            tool_button(action(self, name, partial(self.estimators.tick, names), tip=f"Tick: {name}"), flat=False)
            for name, names in _SETS.items()
        ]
        side = column(
            row(label("Tick"), None, *sets, spacing=4),
            (self.estimators, 1),
            run_button(self.start_action, self.cancel_action),
            margin=10,
        )
        side.insertLayout(0, form)
        side.insertLayout(3, damage)
        left = frame(side, "panel")
        left.setMinimumWidth(270)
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
        self.tabs.addTab(frame(column(banner, self.bar, (body, 1), spacing=0)), "Estimators")
        self.tabs.addTab(frame(column(chooser, (self.figure_view, 1), spacing=0)), "The papers' figures")
        self.tabs.addTab(self.card_view, "Enlarged card")
        self.tabs.setCornerWidget(
            frame(row(menu_button(menu(self, "Export", self._exports), "export", "Plots and the table"), margin=3))
        )
        for entry in self.figure_actions:
            entry.setCheckable(True)
        self.setLayout(column(splitter("compare", (left, 280, 0), (self.tabs, 1080, 1))))

    @property
    def tool_entries(self) -> MenuEntries:
        return [self.start_action, self.cancel_action, None, self._figure_menu]

    @property
    def export_entries(self) -> MenuEntries:
        return self._exports

    @property
    def _damage(self) -> tuple[float, float]:
        """The noise's variance, which grows slowly at first, and the blur's σ."""
        return 0.8 * (self.noise.value() / 100) ** 3, self.blur.value() / 10

    def _settings(self) -> Settings | None:
        try:
            return Settings.of(**{name: box.currentData() for name, box in self.lists.items()})
        except SettingsError as error:
            self.context.complain(error)
            return None

    def _bench_maker(self) -> "partial[Bench] | None":
        loaded = zip(self.pair_images.canvases or (), filter(None, self.document.sides), strict=False)
        images = [canvas.prepared.corrected(image.corrections) for canvas, image in loaded]
        return partial(Bench, images[0], images[1], self.pair_images.truth, *self._damage) if images else None

    def start(self) -> None:
        settings, make_bench, names = self._settings(), self._bench_maker(), self.estimators.ticked
        if settings is None or make_bench is None or not names:
            return
        self.cards = []
        self.grid.expect([ESTIMATORS[name].label for name in names])
        self.bar.setRange(0, len(names))
        self._show_cards()

        def compare(post: Post) -> None:
            make_bench().compare(settings, names, post)

        self.comparer.start(compare, news=self._add_cards)
        if self.sender() is not self._settle:
            self.tabs.setCurrentIndex(0)

    def show_figure(self, chosen: PaperFigure) -> None:
        settings, make_bench = self._settings(), self._bench_maker()
        self._shown_figure = chosen
        for entry, each in zip(self.figure_actions, PAPER_FIGURES, strict=True):
            entry.setChecked(each is chosen)
        if settings is not None and make_bench is not None:
            self.tabs.setCurrentIndex(1)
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

    def _apply_preset(self) -> None:
        usual = Settings.of(self.lists["preset"].currentData())
        choose(self.lists["optimizer"], usual.optimizer)
        choose(self.lists["measure"], usual.measure)

    def _conditions_changed(self) -> None:
        """What is shown no longer fits the controls, so it is cleared, and worked out again once they rest."""
        self.comparer.cancel()
        self.drawer.cancel()
        self.cards = []
        self.grid.expect(list(self.grid.views))
        self.figure_view.show_figure(None)
        self.card_view.show_figure(None)
        self._show_cards()
        self._settle.start()

    def _rerun(self) -> None:
        if self.grid.views:
            self.start()
        if self._shown_figure is not None and self.tabs.currentIndex() == 1:
            self.show_figure(self._shown_figure)

    def _follow_document(self) -> None:
        annotation = self.document.pair and self.document.pair.ground_truth
        if (truth := annotation and annotation.transform) != self._truth:
            self._truth = truth
            self._forget()
        if (hidden := [each.corrections.regions for each in filter(None, self.document.sides)]) != self._hidden:
            self._hidden = hidden
            self._conditions_changed()

    def _forget(self) -> None:
        self.grid.expect([])
        self._shown_figure = None
        for entry in self.figure_actions:
            entry.setChecked(False)
        self._conditions_changed()

    def _refresh(self) -> None:
        ready, busy, preset = (
            self.pair_images.canvases is not None,
            self.comparer.busy,
            self.lists["preset"].currentData(),
        )
        self.start_action.setEnabled(ready and bool(self.estimators.ticked))
        self.cancel_action.setEnabled(busy)
        self.bar.setVisible(busy)
        for view in self.grid.views.values():
            view.waiting = "Waiting…" if busy or self._settle.isActive() else "Not run"
        self.grid.update()
        for entry in self.figure_actions:
            entry.setEnabled(ready)
        figures = [view.figure is not None for view in (self.figure_view, self.card_view)]
        for entry, enabled in zip(self._exports, [bool(self.cards)] * 3 + figures, strict=True):
            entry.setEnabled(enabled)
        self._amounts[0].setText(f"σ² {self._damage[0]:.2g}" if self._damage[0] >= 1e-4 else "σ² 0")
        self._amounts[1].setText(f"σ {self._damage[1]:.1f} px")
        expectation = f"{PRESETS[preset].label} preset: {_EXPECTATIONS.get(preset, PRESETS[preset].summary)}."
        self.heading.setText(expectation if ready else "Open two images first: drop them on the window.")


def _key(cards: list[Card], credit: str) -> str:
    middle = f"✕, the ground truth of {credit}" if credit else "the automatic result"
    blank = " (blank: too little overlap)" if cards[0].surface.has_gaps else ""
    return (
        f"Surfaces span ±{cards[0].surface.x[-1]:.0f} px around {middle}{blank}. ○ is where the run ended, dashed if "
        "beyond. Click a card to enlarge it."
    )
