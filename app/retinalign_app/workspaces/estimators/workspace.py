"""The Estimators workspace: it runs a comparison, keeps it with its pair, and hands it to the pages."""

import dataclasses
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTabWidget

from retinalign.arrays import Table
from retinalign.comparing.bench import Bench
from retinalign.comparing.capturing import ranking
from retinalign.display.capture_figures import conditions_of, curves_figure, maps_figure
from retinalign.errors import SettingsError
from retinalign.registration.capture import Capture
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import action, column, frame, menu, menu_button, row, run_button, splitter
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.estimators.capture_page import CapturePage
from retinalign_app.workspaces.estimators.cards_page import CardsPage
from retinalign_app.workspaces.estimators.figures_page import Conditions, FiguresPage
from retinalign_app.workspaces.estimators.replay_page import ReplayPage
from retinalign_app.workspaces.estimators.setup import Setup


class EstimatorsWorkspace(Workspace):
    name = "Estimators"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The comparison that is on the screen, once it is complete.
        self._finished: tuple[Capture, ...] = ()
        self._truth: object = None
        self._hidden: object = [(), ()]
        self.capturer = Worker(self, context.complain)
        tip = "Run each ticked estimator from many starts on the open pair"
        self.start_action = action(self, "&Compare", self.start, "Ctrl+R", "play", tip)
        self.cancel_action = action(self, "C&ancel", self._cancel, "Esc", "stop")
        self.setup = Setup(run_button(self.start_action, self.cancel_action))
        self.capture_page, self.replay_page = CapturePage(), ReplayPage(context)
        self.cards_page, self.figures_page = CardsPage(context), FiguresPage(context, self._conditions)
        export = context.export_figure
        self._exports = [
            action(self, "Capture &maps…", lambda: export("capture-maps", maps_figure(self._finished)), "Ctrl+E"),
            action(self, "Success against &distance…", lambda: export("success", curves_figure(self._finished))),
            action(self, "&Ranking…", self._export_ranking),
        ]
        self._lay_out()
        self._debounce = QTimer(self, singleShot=True, interval=300)
        self._debounce.timeout.connect(self._rerun)
        self.setup.changed.connect(self._conditions_changed)
        self.capture_page.chosen.connect(self._replay)
        self.cards_page.enlarged.connect(lambda: self.tabs.setCurrentWidget(self.cards_page.card_view))
        self.figures_page.wanted.connect(lambda: self.tabs.setCurrentWidget(self.figures_page))
        self.tabs.currentChanged.connect(self._make_cards)
        for signal in (
            self.capturer.busy_changed,
            self.cards_page.comparer.busy_changed,
            self.setup.estimators.itemChanged,
        ):
            signal.connect(self._refresh)
        self.pair_images.changed.connect(self._forget)
        self.document.changed.connect(self._follow_document)
        self._forget()

    def _lay_out(self) -> None:
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Compare views")
        self.tabs.tabBar().setDrawBase(False)
        pages = {
            "Capture maps": self.capture_page,
            "Replay": self.replay_page,
            "Cards": self.cards_page,
            "Enlarged card": self.cards_page.card_view,
            "The papers' figures": self.figures_page,
        }
        for title, page in pages.items():
            self.tabs.addTab(page, title)
        exports = menu_button(menu(self, "Export", self.export_entries), "export", "Plots and tables")
        self.tabs.setCornerWidget(frame(row(exports, margin=3)))
        self.setLayout(column(splitter("compare", (self.setup, 280, 0), (self.tabs, 1080, 1))))

    @property
    def tool_entries(self) -> MenuEntries:
        return [self.start_action, self.cancel_action, None, self.figures_page.menu]

    @property
    def export_entries(self) -> MenuEntries:
        others = (*self.cards_page.exports, self.figures_page.export)
        return [*self._exports, None, *others, None, self.context.figure_width]

    def _bench_maker(self) -> "partial[Bench] | None":
        loaded = zip(self.pair_images.canvases or (), filter(None, self.document.sides), strict=False)
        images = [canvas.prepared.corrected(image.corrections) for canvas, image in loaded]
        return partial(Bench, images[0], images[1], self.pair_images.truth, *self.setup.degradation) if images else None

    def _conditions(self) -> Conditions | None:
        try:
            return (make_bench, self.setup.settings()) if (make_bench := self._bench_maker()) else None
        except SettingsError as error:
            self.context.complain(error)
            return None

    def start(self) -> None:
        conditions, pair, names = self._conditions(), self.document.pair, self.setup.estimators.ticked
        if conditions is None or pair is None or not names:
            return
        each_one = [dataclasses.replace(conditions[1], estimator=name) for name in names]
        starts, seed = int(self.setup.starts.value()), int(self.setup.seed.value())

        def compare(post: Post) -> tuple[Capture, ...]:
            bench, found = conditions[0](), list[Capture]()
            for each in each_one:
                post(capture := bench.capture(each, starts, seed, post))
                found.append(capture)
                post(ranking(found))
            return tuple(found)

        def keep(found: tuple[Capture, ...]) -> None:
            self._finished = found
            self.document.absorb(lambda project: project.with_captures(pair, found))
            self._make_cards()
            self._refresh()

        self._clear()
        self.capture_page.expect({each.estimator: each.estimator_label for each in each_one})
        self.capturer.start(compare, keep, self._follow_captures)
        if self.sender() is not self._debounce and self.tabs.currentWidget() is not self.cards_page:
            self.tabs.setCurrentWidget(self.capture_page)

    def _cancel(self) -> None:
        self.capturer.cancel()
        self.cards_page.comparer.cancel()

    def _follow_captures(self, news: list[Capture | Table]) -> None:
        self.context.note_result_seen()
        self.capture_page.show_captures([each for each in news if isinstance(each, Capture)])
        if tables := [each for each in news if isinstance(each, list)]:
            self._show_ranking(tables[-1])

    def _show_ranking(self, table: Table) -> None:
        first = self.capture_page.captures[0]
        middle = f" Around the ground truth of {self.pair_images.truth_credit}." * (not first.truth_is_automatic)
        self.capture_page.show_ranking(table, f"{conditions_of(first)}.{middle} Click a start to replay it.")
        self._refresh()

    def _restore(self) -> None:
        """The pair's stored comparison, unless its ground truth has changed since."""
        captures, truth = self.document.pair.captures if self.document.pair else (), self.pair_images.truth
        present = truth and truth.transform
        is_current = captures and present == (None if captures[0].truth_is_automatic else captures[0].truth)
        if is_current and self.isVisible() and not self.capture_page.maps and self.pair_images.canvases:
            self._finished = captures
            self.setup.show_conditions(captures)
            self.capture_page.expect({each.settings.estimator: each.settings.estimator_label for each in captures})
            self._follow_captures([*captures])
            self.capturer.start(lambda _: ranking(captures), self._show_ranking)
            self._make_cards()

    def showEvent(self, event: QShowEvent) -> None:
        self._restore()

    def _replay(self, capture: Capture, index: int) -> None:
        if make_bench := self._bench_maker():
            self.tabs.setCurrentWidget(self.replay_page)
            self.replay_page.show_attempt(make_bench, capture, index)

    def _make_cards(self) -> None:
        """Only once they are looked at."""
        if self.tabs.currentWidget() is self.cards_page and self._finished and (make_bench := self._bench_maker()):
            self.cards_page.start(make_bench, [each.settings for each in self._finished])

    def _export_ranking(self) -> None:
        (header, *lines), conditions = self.capture_page.ranking, conditions_of(self._finished[0])
        self.context.export_table("ranking", [(*header, "Conditions"), *((*line, conditions) for line in lines)])

    def _clear(self) -> None:
        self.capturer.cancel()
        self._finished = ()
        self.replay_page.clear()
        self.cards_page.clear()

    def _conditions_changed(self) -> None:
        """What is shown no longer fits the controls, so it is cleared, and worked out again once they rest."""
        self._clear()
        self.figures_page.clear()
        self.capture_page.expect({name: each.title for name, each in self.capture_page.maps.items()})
        self._debounce.start()
        self._refresh()

    def _rerun(self) -> None:
        if self.capture_page.maps and not (self.capturer.busy or self._finished):  # else Compare was pressed meanwhile
            self.start()
        self.figures_page.redraw()

    def _follow_document(self) -> None:
        annotation = self.document.pair and self.document.pair.ground_truth
        if (truth := annotation and annotation.transform) != self._truth:
            self._truth = truth
            self._forget()
        if (hidden := [each.corrections.regions for each in filter(None, self.document.sides)]) != self._hidden:
            self._hidden = hidden
            for page in (self.cards_page, self.figures_page):
                page.clear()
            self._make_cards()
            self.figures_page.redraw()

    def _forget(self) -> None:
        self._debounce.stop()
        self._clear()
        self.capture_page.expect({})
        self.figures_page.choose(None)
        self._restore()
        self._refresh()

    def _refresh(self) -> None:
        ready, busy = self.pair_images.canvases is not None, self.capturer.busy or self.cards_page.comparer.busy
        self.start_action.setEnabled(ready and bool(self.setup.estimators.ticked))
        self.cancel_action.setEnabled(busy)
        self.capture_page.show_state(has_pair=ready, is_coming=busy or self._debounce.isActive())
        for entry in self._exports:
            entry.setEnabled(bool(self._finished) and len(self.capture_page.ranking) > 1)
