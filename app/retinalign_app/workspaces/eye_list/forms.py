"""The two small dialogs of the list of eyes."""

import dataclasses
import datetime

from PySide6.QtCore import QDate
from PySide6.QtWidgets import QDialogButtonBox, QLineEdit, QWidget

from retinalign.images.modality import MODALITY_WORDS
from retinalign.model.eye import Eye
from retinalign.model.image import EyeImage, ImageLink
from retinalign_app.widgets.controls import choose, combo, label, named
from retinalign_app.widgets.dialogs import Form


class ImageForm(Form):
    """The kind is chosen from a list, since it appears in exports, where a typed name must not."""

    def __init__(self, parent: QWidget, image: EyeImage) -> None:
        super().__init__(parent, image.link.name)
        self.label = named(QLineEdit(image.label), "Label")
        kinds = dict.fromkeys((*MODALITY_WORDS, image.modality))
        self.modality = combo("Kind", [(kind, kind or "Not known") for kind in kinds])
        self.side = combo("Side", [("", "Not known"), ("R", "Right (OD)"), ("L", "Left (OS)")])
        choose(self.modality, image.modality)
        choose(self.side, image.laterality or "")
        self.date = named(QLineEdit(str(image.date or "")), "Date", "Year, month and day; empty if it is not known")
        self.date.setPlaceholderText("Not known, or as 2025-03-31")
        self.problem = label("Give the date as year-month-day, and not in the future.", "warning")
        self.date.textChanged.connect(self._check_date)
        self._check_date()
        for name, field in (("Label", self.label), ("Kind", self.modality), ("Side", self.side), ("Date", self.date)):
            self.lines.addRow(name, field)
        self.lines.addRow(self.problem)
        self.lines.addRow(self.buttons)

    @property
    def _day(self) -> datetime.date | None:
        day = QDate.fromString(self.date.text().strip(), "yyyy-M-d")
        return (
            datetime.date(day.year(), day.month(), day.day()) if day.isValid() and day <= QDate.currentDate() else None
        )

    def _check_date(self) -> None:
        is_good = self._day is not None or not self.date.text().strip()
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(is_good)
        self.problem.setHidden(is_good)

    def applied(self, image: EyeImage) -> EyeImage:
        return dataclasses.replace(
            image,
            label=self.label.text().strip() or image.label,
            modality=self.modality.currentData(),
            laterality=self.side.currentData() or None,
            date=self._day,
        )


class PairForm(Form):
    def __init__(self, parent: QWidget, eye: Eye) -> None:
        super().__init__(parent, "Another pair")
        self._eye, names = eye, ("Fundus (stays)", "SLO (is moved)")
        self.sides = [combo(name, list(enumerate(image.label for image in eye.images))) for name in names]
        for index, (name, side) in enumerate(zip(names, self.sides, strict=True)):
            choose(side, index)
            self.lines.addRow(name, side)
        for side in self.sides:
            side.currentIndexChanged.connect(self._allow)
        self.lines.addRow(self.buttons)

    @property
    def links(self) -> list[ImageLink]:
        return [self._eye.images[side.currentIndex()].link for side in self.sides]

    def _allow(self) -> None:
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(len(set(self.links)) == 2)
