"""What goes on a referral page."""

from collections.abc import Sequence

from PySide6.QtWidgets import QDialogButtonBox, QLineEdit, QPlainTextEdit, QWidget

from retinalign.sharing.referral import Letter
from retinalign_app.widgets.controls import check_box, column, label, named
from retinalign_app.widgets.dialogs import Form

_MAX_NAME_LENGTH, _MAX_COMMENT_LENGTH = 120, 6000


class ReferralForm(Form):
    """`views` are the pictures on offer."""

    def __init__(self, parent: QWidget, views: Sequence[str], author: str) -> None:
        super().__init__(parent, "Referral page")
        self.setMinimumWidth(520)
        self.views = {text: check_box(text, text, True) for text in views}
        self.comment = named(QPlainTextEdit(tabChangesFocus=True), "Comment")
        self.comment.setFixedHeight(110)
        self.patient = named(
            QLineEdit(maxLength=_MAX_NAME_LENGTH, placeholderText="Name or number, if you wish"), "Patient"
        )
        self.author = named(QLineEdit(author, maxLength=_MAX_NAME_LENGTH), "Signed by")
        self.dates = check_box("Give the visits' dates", "Otherwise they are days or months since the first")
        self.lines.addRow("Pictures", column(*self.views.values(), spacing=4))
        for name, field in (
            ("Comment", self.comment),
            ("Signed by", self.author),
            ("Patient", self.patient),
            ("", self.dates),
        ):
            self.lines.addRow(name, field)
        self.lines.addRow("", label("The patient's name goes on this page alone, and is not kept.", "muted"))
        self._limit = label(f"The comment is over {_MAX_COMMENT_LENGTH:,} letters long.", "warning")
        self.lines.addRow("", self._limit)
        self.lines.addRow(self.buttons)
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setText("Save as PDF…")
        self.comment.textChanged.connect(self._check)
        self.patient.textEdited.connect(self._offer_dates)
        self._check()
        self.comment.setFocus()

    @property
    def letter(self) -> Letter:
        return Letter(self.patient.text(), self.author.text(), self.comment.toPlainText(), self.dates.isChecked())

    def _offer_dates(self) -> None:
        """Once: a page with a name on it is usually wanted with its dates."""
        self.patient.textEdited.disconnect(self._offer_dates)
        self.dates.setChecked(True)

    def _check(self) -> None:
        fits = len(self.comment.toPlainText()) <= _MAX_COMMENT_LENGTH
        self._limit.setHidden(fits)
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(fits)
