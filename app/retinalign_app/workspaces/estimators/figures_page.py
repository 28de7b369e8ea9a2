"""The papers' figures, for the open pair."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from retinalign.comparing.bench import Bench
from retinalign.comparing.paper_figures import PAPER_FIGURES, PaperFigure
from retinalign.display.figures import Figure
from retinalign.registration.settings import Settings
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import action, column, menu, switch, tool_button
from retinalign_app.widgets.figure_view import FigureView
from retinalign_app.workspaces.context import Context

Conditions = tuple[Callable[[], Bench], Settings]


class FiguresPage(QWidget):
    """`conditions` gives the present ones, if a pair is open. `wanted` asks for this page to be shown."""

    wanted = Signal()

    def __init__(self, context: Context, conditions: Callable[[], Conditions | None]) -> None:
        super().__init__()
        self._context, self._conditions = context, conditions
        self._chosen: PaperFigure | None = None
        self._drawer = Worker(self, context.complain)
        context.watch("Working out the figure…", self._drawer)
        self.view = FigureView(
            "Figure", "Choose one of the papers' figures above to see it for this pair.", context.complain
        )
        self._entries = [
            switch(action(self, f"{each.label}: {each.summary}", partial(self.choose, each))) for each in PAPER_FIGURES
        ]
        self.menu = menu(self, "The papers' &figures", self._entries)
        self.export = action(
            self, "The paper's &figure…", lambda: context.export_pictures("figure", lambda: self.view.figure)
        )
        chooser, buttons = QWidget(), QGridLayout()
        buttons.setContentsMargins(6, 6, 6, 6)
        buttons.setSpacing(4)
        for index, entry in enumerate(self._entries):
            chip = tool_button(entry, flat=False)
            chip.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            buttons.addWidget(chip, *divmod(index, 4))
        chooser.setLayout(buttons)
        self.setLayout(column(chooser, (self.view, 1), spacing=0))

    def choose(self, chosen: PaperFigure | None) -> None:
        self._chosen = chosen
        self.clear()
        for entry, each in zip(self._entries, PAPER_FIGURES, strict=True):
            entry.setChecked(each is chosen)
            entry.setEnabled(self._context.pair_images.canvases is not None)
        if chosen and (conditions := self._conditions()):
            self.wanted.emit()
            self.view.show_figure(None, f"{chosen.summary}…")
            self._drawer.start(lambda _: chosen.draw(conditions[0](), conditions[1]), self._show)

    def clear(self) -> None:
        self._drawer.cancel()
        self.view.show_figure(None)
        self.export.setEnabled(False)

    def redraw(self) -> None:
        if self.isVisible():
            self.choose(self._chosen)

    def _show(self, figure: Figure) -> None:
        self._context.note_result_seen()
        self.view.show_figure(figure)
        self.export.setEnabled(True)
