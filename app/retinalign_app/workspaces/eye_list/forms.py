"""The two small dialogs of the list of eyes."""

import dataclasses
import datetime

from PySide6.QtCore import QDate, Qt
from PySide6.QtWidgets import QDateEdit, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from retinalign.images.modality import MODALITY_WORDS
from retinalign.model.eye import Eye
from retinalign.model.image import EyeImage, ImageLink
from retinalign_app.widgets.controls import check_box, choose, combo, named, row


class _Form(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self.lines, kinds = QFormLayout(self), QDialogButtonBox.StandardButton
        self.lines.setSpacing(10)
        self.buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)


class ImageForm(_Form):
    """The kind is chosen from a list, since it appears in exports, where a typed name must not."""

    def __init__(self, parent: QWidget, image: EyeImage) -> None:
        super().__init__(parent, image.link.name)
        self.label = named(QLineEdit(image.label), "Label")
        kinds = dict.fromkeys((*MODALITY_WORDS, image.modality))
        self.modality = combo("Kind", [(kind, kind or "Not known") for kind in kinds])
        self.side = combo("Side", [("", "Not known"), ("R", "Right (OD)"), ("L", "Left (OS)")])
        choose(self.modality, image.modality)
        choose(self.side, image.laterality or "")
        day = QDate(*image.date.timetuple()[:3]) if image.date else QDate.currentDate()
        self.date = named(QDateEdit(day), "Date", "Year, month and day")
        self.date.setDisplayFormat("yyyy-MM-dd")
        self.undated = check_box("Not known", "Such an image keeps the place that you give it", image.date is None)
        self.date.dateChanged.connect(lambda: self.undated.setChecked(False))
        for name, field in (("Label", self.label), ("Kind", self.modality), ("Side", self.side)):
            self.lines.addRow(name, field)
        self.lines.addRow("Date", row((self.date, 1), self.undated))
        self.lines.addRow(self.buttons)

    def applied(self, image: EyeImage) -> EyeImage:
        day = self.date.date()
        return dataclasses.replace(
            image,
            label=self.label.text().strip() or image.label,
            modality=self.modality.currentData(),
            laterality=self.side.currentData() or None,
            date=None if self.undated.isChecked() else datetime.date(day.year(), day.month(), day.day()),
        )


class PairForm(_Form):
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
