"""Moving between the pairs of the project."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from retinalign.storage.project import Pair
from retinalign_app.document.annotator import Annotator
from retinalign_app.document.document import Document
from retinalign_app.widgets.controls import action, combo, row, tool_button


def _mark(pair: Pair, annotator: str) -> str:
    return next((" ✔" if note.approved else " ✎" for note in pair.annotations if note.annotator == annotator), "")


class PairPicker(QWidget):
    def __init__(self, document: Document, annotator: Annotator) -> None:
        super().__init__()
        self._document, self._annotator = document, annotator
        self._texts: list[str] = []
        self.list = combo(
            "Pair", [], "The pairs of this project; a tick marks your approved annotation, a pencil your draft"
        )
        self.list.setFixedWidth(330)
        self.list.setPlaceholderText("No pair is open")
        self.previous = action(self, "&Previous pair", partial(self._step, -1), "Ctrl+PgUp", "previous")
        self.next = action(self, "&Next pair", partial(self._step, 1), "Ctrl+PgDown", "next")
        self.remove = action(self, "Re&move this pair from the project", self._remove)
        self.setLayout(row(None, tool_button(self.previous), self.list, tool_button(self.next), spacing=2))
        self.list.activated.connect(lambda index: document.select(document.project.pairs[index].id))
        document.changed.connect(self._refresh)
        annotator.renamed.connect(self._refresh)
        self._refresh()

    def _step(self, by: int) -> None:
        self._document.select(self._document.project.pairs[self.list.currentIndex() + by].id)

    def _remove(self) -> None:
        if (pair := self._document.pair) is not None:
            self._document.edit("remove pair", self._document.project.without_pair(pair.id))

    def _refresh(self) -> None:
        pairs, current = self._document.project.pairs, self._document.pair
        texts = [
            f"{number}/{len(pairs)}{_mark(pair, self._annotator.name)}  {pair.name}"
            for number, pair in enumerate(pairs, 1)
        ]
        if texts != self._texts:
            self._texts = texts
            self.list.clear()
            self.list.addItems(
                [self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, 290) for text in texts]
            )
        at = next((index for index, pair in enumerate(pairs) if pair is current), -1)
        self.list.setCurrentIndex(at)
        self.list.setEnabled(bool(pairs))
        self.previous.setEnabled(at > 0)
        self.next.setEnabled(at < len(pairs) - 1)
        self.remove.setEnabled(current is not None)
