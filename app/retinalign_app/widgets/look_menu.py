"""Channel, brightness and contrast, which belong to each image and are kept in the project."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QGridLayout, QMenu, QWidget, QWidgetAction

from retinalign.display.canvas import DISPLAY_CHANNELS, Look
from retinalign.model.image import EyeImage
from retinalign_app.document.document import Document
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, check_box, choose, combo, label, slider, tooltip

_CHANNEL_NAMES = {"green": "Green (red-free)"}


class LookControls:
    def __init__(self, name: str, edited: Callable[[], object]) -> None:
        channels = [(value, _CHANNEL_NAMES.get(value, value.capitalize())) for value in DISPLAY_CHANNELS]
        self.heading, self.channel = label(name, "heading"), combo(f"{name} channel", channels)
        self.brightness, self.contrast = (slider(f"{name} {what}", -100, 100, 0) for what in ("brightness", "contrast"))
        self.auto_levels = check_box("Auto-levels", "Stretch the retina's own range from black to white")
        self.inverted = check_box("Invert", "Show the negative")
        self.widgets = (self.heading, self.channel, self.brightness, self.contrast, self.auto_levels, self.inverted)
        self.channel.setMinimumWidth(150)
        sliders, boxes = (self.brightness, self.contrast), (self.auto_levels, self.inverted)
        for signal in (
            self.channel.currentIndexChanged,
            *(s.valueChanged for s in sliders),
            *(b.toggled for b in boxes),
        ):
            signal.connect(lambda _: edited())

    @property
    def look(self) -> Look:
        levels = self.brightness.value() / 100, self.contrast.value() / 100
        return Look(self.channel.currentData(), *levels, self.auto_levels.isChecked(), self.inverted.isChecked())

    def show(self, look: Look) -> None:
        blockers = [QSignalBlocker(widget) for widget in self.widgets]
        choose(self.channel, look.channel)
        self.brightness.setValue(round(100 * look.brightness))
        self.contrast.setValue(round(100 * look.contrast))
        self.auto_levels.setChecked(look.auto_levels)
        self.inverted.setChecked(look.inverted)
        for blocker in blockers:
            blocker.unblock()


class LookMenu(QMenu):
    """A column for each of the `images`, whose `looks` it follows."""

    changed = Signal()

    def __init__(
        self, parent: QWidget, document: Document, names: Sequence[str], images: Callable[[], Sequence[EyeImage | None]]
    ) -> None:
        super().__init__("&Brightness and contrast", parent, icon=icon("adjust"))
        self.menuAction().setToolTip(tooltip("Channel, brightness and contrast of each image, for display only"))
        self._document, self._images, self.looks = document, images, [Look()] * len(names)
        panel, grid = QWidget(), QGridLayout()
        self.controls = [LookControls(name, partial(self._store, index)) for index, name in enumerate(names)]
        for index, controls in enumerate(self.controls, 1):
            for line, widget in enumerate(controls.widgets):
                grid.addWidget(widget, line, index)
        for line, text in enumerate(("Channel", "Brightness", "Contrast"), 1):
            grid.addWidget(label(text, "muted"), line, 0)
        grid.setSpacing(10)
        panel.setLayout(grid)
        holder = QWidgetAction(self)
        holder.setDefaultWidget(panel)
        self.addAction(holder)
        self.addAction(action(self, "Reset", self._reset))
        document.changed.connect(self.follow)

    def follow(self) -> None:
        if (looks := [image.look if image else Look() for image in self._images()]) != self.looks:
            self.looks = looks
            for controls, look in zip(self.controls, looks, strict=True):
                controls.show(look)
            self.changed.emit()

    def _store(self, index: int) -> None:
        if image := self._images()[index]:
            self._document.edit_image("change the display", image.link, gesture="look", look=self.controls[index].look)

    def _reset(self) -> None:
        gesture = object()
        for image in filter(None, self._images()):
            self._document.edit_image("reset the display", image.link, gesture=gesture, look=Look())
