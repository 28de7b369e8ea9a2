"""Channel, brightness and contrast, which belong to each image and are kept in the project."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QGridLayout, QMenu, QWidget, QWidgetAction

from retinalign.display.canvas import DISPLAY_CHANNELS, Look
from retinalign_app.document.document import Document
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, choose, combo, label, slider, tooltip


class LookMenu(QMenu):
    """`looks` are those of the current pair's fundus and SLO."""

    changed = Signal()

    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__("&Brightness and contrast", parent, icon=icon("adjust"))
        self.menuAction().setToolTip(tooltip("Channel, brightness and contrast of each image, for display only"))
        self._document, self.looks = document, [Look(), Look()]
        panel, grid = QWidget(), QGridLayout()
        self.controls = []
        for index, name in enumerate(("Fundus", "SLO")):
            channel = combo(f"{name} channel", [(value, value.capitalize()) for value in DISPLAY_CHANNELS])
            brightness, contrast = (slider(f"{name} {what}", -100, 100, 0) for what in ("brightness", "contrast"))
            channel.setMinimumWidth(130)
            for signal in (channel.currentIndexChanged, brightness.valueChanged, contrast.valueChanged):
                signal.connect(partial(self._store, index))
            for line, widget in enumerate((label(name, "heading"), channel, brightness, contrast)):
                grid.addWidget(widget, line, index + 1)
            self.controls.append((channel, brightness, contrast))
        for line, text in enumerate(("Channel", "Brightness", "Contrast"), 1):
            grid.addWidget(label(text, "muted"), line, 0)
        grid.setSpacing(10)
        panel.setLayout(grid)
        holder = QWidgetAction(self)
        holder.setDefaultWidget(panel)
        self.addAction(holder)
        self.addAction(action(self, "Reset", self._reset))
        document.changed.connect(self._follow)

    def _store(self, index: int, _: int) -> None:
        channel, brightness, contrast = self.controls[index]
        look = Look(channel.currentData(), brightness.value() / 100, contrast.value() / 100)
        self._document.edit_notes("change the display", index, gesture="look", look=look)

    def _reset(self) -> None:
        gesture = object()
        for index in range(len(self.controls)):
            self._document.edit_notes("reset the display", index, gesture=gesture, look=Look())

    def _follow(self) -> None:
        if (looks := [notes.look for notes in self._document.notes]) == self.looks:
            return
        self.looks = looks
        for (channel, brightness, contrast), look in zip(self.controls, looks, strict=True):
            with QSignalBlocker(channel), QSignalBlocker(brightness), QSignalBlocker(contrast):
                choose(channel, look.channel)
                brightness.setValue(round(100 * look.brightness))
                contrast.setValue(round(100 * look.contrast))
        self.changed.emit()
