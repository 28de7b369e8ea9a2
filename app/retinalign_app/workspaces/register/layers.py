"""Showing a topography map or a segmentation of the SLO on the fundus."""

import dataclasses
from functools import partial
from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QInputDialog

from retinalign.display.canvas import Canvas
from retinalign.display.layers import COLOUR_MAPS, Layer, make_layer
from retinalign.images.hiding import text_of_map
from retinalign.images.image import Image
from retinalign.model.image import LayerLink
from retinalign.storage.arrays_on_disk import read_map
from retinalign.storage.exports import blanked, require_same_frame
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, menu, tooltip
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.workspaces.context import Context

LAYER_FILTER = "Maps (*.tif *.tiff *.png *.npy *.csv *.xlsx *.txt *.jpg *.bmp *.dcm);;All files (*)"


class Layers(QObject):
    """The project keeps each SLO's layer as a link; `image` is the map that it leads to, once that has loaded."""

    def __init__(self, context: Context, overlay: OverlayView) -> None:
        super().__init__(overlay)
        self._context, self._overlay = context, overlay
        self.image: Image | None = None
        self._shown: tuple[LayerLink | None, Canvas | None] = (None, None)
        self._worker = Worker(self, context.complain)
        context.watch("Loading the layer…", self._worker)
        self._colour_maps = group = QActionGroup(self)
        for name in COLOUR_MAPS:
            entry = group.addAction(action(self, name.capitalize(), partial(self._change, colour_map=name)))
            entry.setCheckable(True)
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
        context.document.changed.connect(self._follow)
        context.pair_images.changed.connect(self._follow)

    @property
    def link(self) -> LayerLink | None:
        slo = self._context.document.sides[1]
        return slo.layer if slo else None

    def _enable_entries(self) -> None:
        for entry in self.menu.actions()[2:]:
            entry.setEnabled(self.link is not None)
        self._colour_maps.actions()[COLOUR_MAPS.index(self.link.colour_map) if self.link else 0].setChecked(True)

    def remove(self) -> None:
        self._store("remove the layer", None)

    def _store(self, text: str, layer: LayerLink | None) -> None:
        if slo := self._context.document.sides[1]:
            self._context.document.edit_image(text, slo.link, layer=layer)

    def _browse(self, labels: bool) -> None:
        """The project changes only once the map has proved good."""
        if path := self._context.dialogs.file("Open a map of the SLO's frame", LAYER_FILTER, "layers"):
            self._load(LayerLink(str(path.absolute()), labels), None, is_new=True)

    def _change(self, **changes: Any) -> None:
        if self.link is not None:
            self._store("change the layer", dataclasses.replace(self.link, **changes))

    def _ask_unit(self) -> None:
        unit, accepted = QInputDialog.getText(
            self._overlay,
            "Layer",
            "The unit of the map's values, such as µm:",
            text=self.link.unit if self.link else "",
        )
        if accepted:
            self._change(unit=unit[:20])

    def _follow(self) -> None:
        (before, canvas), link = self._shown, self.link
        if (link, self._context.pair_images.floating) == self._shown:
            return
        self._shown = link, self._context.pair_images.floating
        is_same_map = (
            link and before and (link.path, link.labels, canvas) == (before.path, before.labels, self._shown[1])
        )
        if not is_same_map:
            self._worker.cancel()
            self.image = None
            self._overlay.show_layer(None)
        if link is not None:
            self._load(link, self.image, is_new=False)

    def _load(self, link: LayerLink, known: Image | None, *, is_new: bool) -> None:
        if (floating := self._context.pair_images.floating) is None:
            return

        def load(_: Post) -> tuple[Image, Layer]:
            image = known or read_map(link.path, floating.shape, labels=link.labels)
            require_same_frame(image, floating.shape, "SLO")
            if known is None and (hiding := text_of_map(image, labels=link.labels)):
                image = blanked(hiding)
            return image, make_layer(
                image.pixels,
                floating.shape,
                shown=image.opaque,
                labels=link.labels,
                colour_map=link.colour_map,
                unit=link.unit,
            )

        def show(loaded: tuple[Image, Layer]) -> None:
            self.image, self._shown = loaded[0], (link, floating)
            if is_new:
                self._context.notice.hide()
                self._store("show a layer", link)
            self._overlay.show_layer(loaded[1])

        self._worker.start(load, show)
