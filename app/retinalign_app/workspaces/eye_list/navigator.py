"""In the top bar: where the user is, the way to the neighbours, and the switch of the list of eyes."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from retinalign_app.widgets.controls import action, row, tool_button
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.eye_list.panel import EyePanel, progress_mark


class Navigator(QWidget):
    """It steps through eyes in Review, and through pairs elsewhere. Each of the two remembers its own fold."""

    def __init__(self, context: Context, panel: EyePanel) -> None:
        super().__init__()
        self._context, self._document, self._panel = context, context.document, panel
        self.previous = action(self, "&Previous", partial(self._step, -1), "Ctrl+PgUp", "previous")
        self.next = action(self, "&Next", partial(self._step, 1), "Ctrl+PgDown", "next")
        self._folds = {
            lists_pairs: context.fold(
                "pairs" if lists_pairs else "eyes",
                action(self, "List of e&yes", self.refresh, "F9", "eyes", "Show or fold the list of eyes"),
                shown=not lists_pairs,
            )
            for lists_pairs in (False, True)
        }
        tip = "Show or fold the list of eyes (F9)"
        self._place = action(self, "", lambda: self._folds[panel.lists_pairs].trigger(), picture="eyes", tip=tip)
        self.place = tool_button(self._place, text=True, flat=False)
        self.place.setAccessibleName("List of eyes")
        self.place.setFixedWidth(290)
        self.setLayout(row(None, tool_button(self.previous), self.place, tool_button(self.next), spacing=2))
        for signal in (self._document.changed, panel.changed, context.annotator.renamed):
            signal.connect(self.refresh)

    @property
    def entries(self) -> list[QAction]:
        return [self._folds[self._panel.lists_pairs], self.previous, self.next]

    def unfold(self) -> None:
        self._folds[self._panel.lists_pairs].setChecked(True)
        self.refresh()

    def _stops(self) -> tuple[list[str], int]:
        """The ids to step through, and the place of the current one among them."""
        document, lists_pairs = self._document, self._panel.lists_pairs
        ids = [each.id for each in (document.project.pairs if lists_pairs else self._panel.eyes)]
        current = document.pair if lists_pairs else document.eye
        return ids, ids.index(current.id) if current else -1

    def _step(self, by: int) -> None:
        ids, at = self._stops()
        self._document.select(ids[at + by])

    def refresh(self) -> None:
        (ids, at), pair, eye = self._stops(), self._document.pair, self._document.eye
        kind = "pair" if self._panel.lists_pairs else "eye"
        name = eye.title if eye else ""
        if kind == "pair" and pair:
            name = progress_mark(pair, self._context.annotator.name) + pair.name
        text = f" {at + 1}/{len(ids)}  {name}" if at >= 0 else f" No {kind} is open"
        self._place.setText(self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, 245).replace("&", "&&"))
        self.place.setText(self._place.text())
        self.previous.setText(f"&Previous {kind}")
        self.next.setText(f"&Next {kind}")
        self.previous.setEnabled(at > 0)
        self.next.setEnabled(at < len(ids) - 1)
        self._panel.setVisible(self._folds[self._panel.lists_pairs].isChecked() and bool(self._document.project.eyes))
