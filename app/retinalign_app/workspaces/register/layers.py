"""Showing a topography map or a segmentation of the SLO on the fundus."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QInputDialog

from retinalign.display.layers import COLOUR_MAPS, Layer, make_layer
from retinalign.images.image import Image
from retinalign.storage.arrays_on_disk import read_layer
from retinalign.storage.exports import require_same_frame
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, menu, tooltip
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.workspaces.context import Context

LAYER_FILTER = "Maps (*.tif *.tiff *.png *.npy *.csv *.txt *.jpg *.bmp *.dcm);;All files (*)"


class Layers(QObject):
    def __init__(self, context: Context, overlay: OverlayView) -> None:
        super().__init__(overlay)
        self._context, self._overlay = context, overlay
        self.image: Image | None = None
        self.labels = False
        self._colour_map, self._unit = COLOUR_MAPS[0], ""
        self._worker = Worker(self, context.complain)
        context.watch("Loading the layer…", self._worker)
        group = QActionGroup(self)
        for name in COLOUR_MAPS:
            entry = group.addAction(action(self, name.capitalize(), partial(self._recolour, name)))
            entry.setCheckable(True)
            entry.setChecked(name == self._colour_map)
        self.menu = menu(
            overlay,
            "&Layer",
            [
                action(self, "Show a topography map…", partial(self._browse, False)),
                action(self, "Show a segmentation…", partial(self._browse, True)),
                None,
                menu(overlay, "Colour map", group.actions()),
                action(self, "Unit…", self._ask_unit),
                action(self, "Remove the layer", self.remove),
            ],
        )
        self.menu.aboutToShow.connect(self._enable_entries)
        self.menu.setIcon(icon("layer"))
        self.menu.menuAction().setToolTip(
            tooltip("Carry a topography map or a segmentation of the SLO onto the fundus")
        )

    def _enable_entries(self) -> None:
        for entry in self.menu.actions()[2:]:
            entry.setEnabled(self.image is not None)

    def remove(self) -> None:
        self._worker.cancel()
        self.image = None
        self._overlay.show_layer(None)

    def _browse(self, labels: bool) -> None:
        if path := self._context.dialogs.file("Open a map of the SLO's frame", LAYER_FILTER, "layers"):
            self._load(path, labels)

    def _recolour(self, name: str) -> None:
        self._colour_map = name
        self._load(self.image, self.labels)

    def _ask_unit(self) -> None:
        unit, accepted = QInputDialog.getText(
            self._overlay, "Layer", "The unit of the map's values, such as µm:", text=self._unit
        )
        if accepted:
            self._unit = unit[:20]
            self._load(self.image, self.labels)

    def _load(self, source: Path | Image | None, labels: bool) -> None:
        floating, colour_map, unit = self._context.session.floating, self._colour_map, self._unit
        if source is None or floating is None:
            return

        def load(_: Post) -> tuple[Image, Layer]:
            image = source if isinstance(source, Image) else read_layer(source, labels=labels)
            require_same_frame(image, floating.shape, "SLO")
            return image, make_layer(image.pixels, floating.shape, labels=labels, colour_map=colour_map, unit=unit)

        def show(loaded: tuple[Image, Layer]) -> None:
            self.image, self.labels = loaded[0], labels
            self._overlay.show_layer(loaded[1])

        self._worker.start(load, show)
