"""The exports of a result."""

import dataclasses
from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence

from retinalign.arrays import Array
from retinalign.display.overlay import Scene, Style
from retinalign.display.report import pair_report
from retinalign.registration.result import Result
from retinalign.sharing.views import FLICKER_SECONDS, MAX_FRAME_SIZE, overlays_on, with_b_scan
from retinalign.storage.arrays_on_disk import animation_bytes, picture_bytes
from retinalign.storage.exports import (
    blanked,
    error_map_bytes,
    export_result,
    result_paths,
    warp_file,
    warped_files,
)
from retinalign.storage.itk_files import itk_bytes
from retinalign.storage.layer_files import read_layer_grid
from retinalign.storage.result_file import result_bytes
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.dialogs import ANIMATION_FILTERS, PICTURE_FILTERS, TABLE_PATTERNS, Destination
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.copy_and_print import CopyAndPrint, DrawPicture
from retinalign_app.workspaces.register.measuring import PairMeasuring

_IMAGE_FILTERS = ("TIFF, with its calibration (*.tif *.tiff)", "PNG (*.png)", "NumPy array (*.npy)")
_ITK_FILTERS = ("ITK transform (*.tfm)", "ITK displacement field (*.mha)")


class Exports:
    def __init__(
        self, context: Context, overlay: OverlayView, measuring: PairMeasuring, result: Callable[[], Result | None]
    ) -> None:
        self._context, self._overlay, self._measuring, self._result = context, overlay, measuring, result
        output, keys = CopyAndPrint(context, overlay), QKeySequence.StandardKey

        def entry(text: str, export: Callable[[Result], None], keys: str | None = None) -> QAction:
            return action(overlay, text, partial(self._with_result, export), keys)

        def pictured(
            text: str, export: Callable[[Result], None], keys: str | QKeySequence.StandardKey | None = None
        ) -> QAction:
            return action(
                overlay, text, partial(context.sharing.when_checked, partial(self._with_result, export)), keys
            )

        self.entries = [
            pictured("&Copy the overlay", partial(self._draw_for, output.copy, None), keys.Copy),
            pictured("Pr&int the overlay…", partial(self._draw_for, output.print, None), keys.Print),
            pictured("&Overlay at full resolution…", partial(self._draw_for, self._save, False), "Ctrl+E"),
            pictured("Overlay as on &screen…", partial(self._draw_for, self._save, True)),
            pictured("Flicker as an &animation…", self._flicker),
            pictured("Error &map…", self._error_map),
            pictured("&Report (PDF)…", self._report, "Ctrl+Shift+E"),
            None,
            pictured("SLO in the &fundus frame…", partial(self._registered, False)),
            pictured("Fundus in the S&LO frame…", partial(self._registered, True)),
            entry("La&yer in the fundus frame…", self._layer),
            entry("SLO &points in the fundus frame…", self._points),
            None,
            entry("Result (&JSON)…", self._json),
            entry("Transform for &ITK…", self._itk),
            pictured("&Everything, into a folder…", self._everything),
        ]

    def enable(self, enabled: bool) -> None:
        for entry in filter(None, self.entries):
            entry.setEnabled(enabled)

    def _with_result(self, export: Callable[[Result], None]) -> None:
        if (result := self._result()) is not None:
            export(result.corrected(*(image.corrections for image in filter(None, self._context.document.sides))))

    def _may_warp(self, result: Result) -> bool:
        """Such a file has no room for a verdict."""
        question = "This alignment failed, and the file will not show that."
        return not result.run.failed or self._context.dialogs.confirm(question, "Export it anyway")

    def _composed(self, result: Result) -> tuple[Scene, Style]:
        """As on the screen, but never with a previewed pose."""
        view, kit, shown = self._overlay.view, self._measuring.kit, self._measuring.shown
        style = dataclasses.replace(view.scene_style, hatched=view.scene_style.hatched and not result.run.failed)
        scene = Scene.of(result).with_looks(self._overlay.look_menu.looks)
        if (chart := kit.marks.chart) and shown:
            scene = overlays_on(scene, chart, shown, style, kit.scans.readable)
        return scene, style

    def _draw_for(self, send: Callable[[DrawPicture], None], as_on_screen: bool | None, result: Result) -> None:
        """With None, the whole unless the view is zoomed."""
        view, (scene, style), scan = self._overlay.view, self._composed(result), self._measuring.kit.scans.readable
        viewport = view.viewport() if as_on_screen or (as_on_screen is None and not view.is_fitted) else None

        def draw() -> Array:
            picture = scene.export(result.run.assessment, style, viewport)
            return with_b_scan(picture, scan, picture.shape[1] // style.panes)

        send(draw)

    def _save(self, draw: DrawPicture) -> None:
        stem = self._context.numbered("overlay")
        self._context.export(
            "Export the overlay", stem, PICTURE_FILTERS, lambda to: picture_bytes(draw(), to.path.suffix)
        )

    def _flicker(self, result: Result) -> None:
        scene, style = self._composed(result)

        def draw(target: Destination) -> bytes:
            styles = (dataclasses.replace(style, mode="flicker", phase=phase) for phase in (False, True))
            frames = [scene.export(result.run.assessment, each, longest=MAX_FRAME_SIZE) for each in styles]
            return animation_bytes(frames, target.path.suffix, FLICKER_SECONDS)

        self._context.export("Export the flicker", self._context.numbered("flicker"), ANIMATION_FILTERS, draw)

    def _error_map(self, result: Result) -> None:
        self._context.export(
            "Export the error map",
            self._context.numbered("error-map"),
            ("Picture with its scale (*.png)", "Errors in fundus pixels, as TIFF (*.tif *.tiff)"),
            lambda target: error_map_bytes(result, target.path.suffix),
        )

    def _report(self, result: Result) -> None:
        truth = self._context.pair_images.truth
        errors = truth and truth.errors(result.transform, result.run.floating.shape)
        self._context.export(
            "Export the report",
            self._context.numbered("report"),
            ["PDF (*.pdf)"],
            lambda _: pair_report(result, errors),
        )

    def _registered(self, inverse: bool, result: Result) -> None:
        if not self._may_warp(result):
            return
        image = result.reference if inverse else result.floating
        self._context.export(
            "Export the registered image and its mask",
            self._context.numbered("registered"),
            _IMAGE_FILTERS,
            lambda target: warped_files(result.run, blanked(image.hiding), target.path, inverse=inverse),
            with_mask=True,
        )

    def _layer(self, result: Result) -> None:
        slo = self._context.document.sides[1]
        grids = [each for each in (slo.layers if slo else ()) if each.is_shown and each.kind != "points"]
        if not grids:
            self._context.notice.tell("The SLO shows no map or mask: add one from Tools ▸ Layers first.", mark="info")
        if not grids or not self._may_warp(result):
            return
        read, labels = partial(read_layer_grid, grids[-1], result.floating.image), grids[-1].kind == "mask"
        self._context.export(
            "Export the layer and its mask",
            self._context.numbered("layer"),
            (*_IMAGE_FILTERS, "CSV grid (*.csv)"),
            lambda target: warped_files(result.run, read(), target.path, nearest=labels),
            with_mask=True,
        )

    def _points(self, result: Result) -> None:
        dialogs, inputs = self._context.dialogs, self._context.inputs
        source = dialogs.file(
            "Open a table of SLO points with the columns x and y", f"Tables ({TABLE_PATTERNS})", "layers"
        )
        if source and (target := dialogs.destination("Export the points", "points", ["CSV (*.csv)"])):
            self._context.write_in_background(
                lambda: warp_file(result.run, source, target.path, overwrite=target.replace, inputs=inputs)
            )

    def _json(self, result: Result) -> None:
        self._context.export(
            "Export the result", self._context.numbered("result"), ["JSON (*.json)"], lambda _: result_bytes(result.run)
        )

    def _itk(self, result: Result) -> None:
        filters = _ITK_FILTERS if result.transform.is_affine else _ITK_FILTERS[1:]
        self._context.export(
            "Export for ITK",
            self._context.numbered("transform"),
            filters,
            lambda target: itk_bytes(result.run, target.path.suffix.lower()),
        )

    def _everything(self, result: Result) -> None:
        if (folder := self._context.dialogs.folder("Export everything into", "exports")) is None:
            return
        if self._context.dialogs.may_replace(result_paths(folder, True)):
            inputs = self._context.inputs
            self._context.write_in_background(
                lambda: export_result(result, folder, report=True, overwrite=True, inputs=inputs)
            )
