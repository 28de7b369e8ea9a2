"""Adding, changing and removing the layers of an eye's images, and their colour bars."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QInputDialog, QMenu, QWidget

from retinalign.display.layers import COLOUR_MAPS
from retinalign.model.image import EyeImage, LayerKind, LayerLink
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, fill_menu, label, menu, row, slider, switch, tooltip
from retinalign_app.widgets.dialogs import TABLE_PATTERNS
from retinalign_app.widgets.painting import ColourBar
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.measuring.marks import Marks

_GRID_FILTER = "Maps (*.tif *.tiff *.png *.npy *.csv *.xlsx *.txt *.jpg *.bmp *.dcm);;All files (*)"
_KINDS: dict[LayerKind, tuple[str, str]] = {
    "map": ("Add a map of values…", _GRID_FILTER),
    "mask": ("Add a mask or a segmentation…", _GRID_FILTER),
    "points": ("Add points with values…", f"Tables ({TABLE_PATTERNS});;All files (*)"),
}
_MAX_NAME_LENGTH, _MAX_UNIT_LENGTH, _MAX_BARS = 32, 20, 3


class LayerMenu(QMenu):
    """`target` gives the image to which a file is added."""

    def __init__(self, context: Context, parent: QWidget, target: Callable[[], EyeImage | None]) -> None:
        super().__init__("&Layers", parent)
        self._context, self._target = context, target
        self.setIcon(icon("layer"))
        self.menuAction().setToolTip(tooltip("Layers: maps, masks and points with values, on every image of the eye"))
        self.aboutToShow.connect(self.fill)

    def fill(self) -> None:
        for old in (*self.findChildren(QMenu), *self.findChildren(QAction)):
            if old is not self.menuAction():
                old.deleteLater()
        target, eye = self._target(), self._context.document.eye
        entries: list[QAction | QMenu | None] = []
        if target:
            heading = action(self, f"In the pixels of {_plain(target.label)}", lambda: None)
            heading.setEnabled(False)
            entries += [
                heading,
                *(action(self, text, partial(self._browse, target, kind)) for kind, (text, _) in _KINDS.items()),
            ]
        for image in eye.images if eye else ():
            lines, present = self._context.attachments.scans.get(image.link), [each.source for each in image.layers]
            for name in (each for each in (lines.thicknesses if lines else ()) if each not in present):
                add = partial(self._context.attachments.add, image.link, LayerLink("thickness", name, unit="µm"))
                entries.append(action(self, f"Add the {name.lower()} map of {_plain(image.label)}", add))
        own = (self._submenu(image, link) for image in (eye.images if eye else ()) for link in image.layers)
        fill_menu(self, [*entries, None, *own])

    def _submenu(self, image: EyeImage, link: LayerLink) -> QMenu:
        change = partial(self._change, image, link)
        entries: list[QAction | None] = [
            switch(action(self, "Shown", partial(change, is_shown=not link.is_shown)), link.is_shown),
            None,
        ]
        if link.kind != "mask":
            entries += [
                switch(action(self, name.capitalize(), partial(change, colour_map=name)), name == link.colour_map)
                for name in COLOUR_MAPS
            ]
            entries += [None, *[action(self, "Unit…", partial(self._ask_unit, image, link))] * bool(link.file)]
        remove = action(self, "Remove", partial(self._replace, image, link, "remove the layer"))
        return menu(self, f"{_plain(link.name)}{' (hidden)' * (not link.is_shown)}", [*entries, remove])

    def _browse(self, image: EyeImage, kind: LayerKind) -> None:
        title, filters = _KINDS[kind]
        if path := self._context.dialogs.file(title.rstrip("…"), filters, "layers"):
            self._context.notice.hide()
            self._context.attachments.add(image.link, LayerLink(kind, str(path.absolute())))

    def _ask_unit(self, image: EyeImage, link: LayerLink) -> None:
        question = "The unit of its values, such as µm or dB:"
        unit, accepted = QInputDialog.getText(self.parentWidget(), "Layer", question, text=link.unit)
        if accepted:
            self._change(image, link, unit=" ".join(unit.split())[:_MAX_UNIT_LENGTH])

    def _change(self, image: EyeImage, link: LayerLink, **changes: Any) -> None:
        self._replace(image, link, "change the layer", dataclasses.replace(link, **changes))

    def _replace(self, image: EyeImage, old: LayerLink, text: str, new: LayerLink | None = None) -> None:
        layers = (new if each == old else each for each in self._context.document.project.image(image.link).layers)
        self._context.document.edit_image(text, image.link, layers=tuple(filter(None, layers)))


def _plain(text: str) -> str:
    return text[:_MAX_NAME_LENGTH].replace("&", "&&").replace("\t", " ")


class LayerBar(QFrame):
    """The colour bars of the topmost layers, and the opacity of all."""

    def __init__(self, marks: Marks) -> None:
        super().__init__()
        self.setObjectName("footer")
        self._marks, self.opacity = marks, slider("Opacity of the layers", 5, 100, 50)
        self.opacity.setFixedWidth(110)
        self.bars = [(label(role="muted"), ColourBar()) for _ in range(_MAX_BARS)]
        parts = (part for name, bar in self.bars for part in (name, (bar, 4)))
        self.setLayout(row(*parts, None, label("Opacity", "muted"), self.opacity, spacing=12))
        self.setContentsMargins(10, 2, 10, 2)
        for _, bar in self.bars:
            bar.setMaximumWidth(360)
        marks.changed.connect(self._follow)
        self.hide()

    def _follow(self) -> None:
        shown = [each for each in (self._marks.chart.layers if self._marks.chart else ()) if each.link.is_shown]
        scaled = [each for each in shown if each.layer.scale][-_MAX_BARS:]
        self.setVisible(bool(shown))
        for index, (name, bar) in enumerate(self.bars):
            name.setVisible(index < len(scaled))
            bar.setVisible(index < len(scaled))
            if index < len(scaled):
                name.setText(scaled[index].link.name[:_MAX_NAME_LENGTH])
                bar.show_scale(scaled[index].layer.scale)
