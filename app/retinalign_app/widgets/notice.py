"""The bar in which errors and offers appear, in place and without blocking anything."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame, QLabel, QPushButton

from retinalign.errors import RetinalignError
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, label, row, tool_button

Offer = tuple[str, Callable[[], object]]


class Notice(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.setAccessibleName("Notice")
        self._mark, self._message = QLabel(), label(wrap=True)
        self._offers: tuple[Offer, ...] = ()
        self.buttons = [QPushButton(), QPushButton()]
        for index, each in enumerate(self.buttons):
            each.clicked.connect(lambda _=False, index=index: self._accept(index))
        dismiss = tool_button(action(self, "Dismiss", self.hide, picture="close"))
        layout = row(self._mark, (self._message, 1), *self.buttons, dismiss)
        layout.setContentsMargins(12, 5, 8, 5)
        self.setLayout(layout)
        self.hide()

    @property
    def text(self) -> str:
        return "" if self.isHidden() else self._message.text()

    def tell(self, text: str, *offers: Offer, mark: str = "check") -> None:
        self._mark.setPixmap(icon(mark).pixmap(18, 18))
        self._message.setText(text)
        self.setAccessibleDescription(text)
        self._offers = offers
        for index, each in enumerate(self.buttons):
            each.setVisible(index < len(offers))
            each.setText(offers[index][0] if index < len(offers) else "")
        self.show()

    def complain(self, error: RetinalignError) -> None:
        self.tell(str(error))

    def _accept(self, index: int) -> None:
        self.hide()
        self._offers[index][1]()
