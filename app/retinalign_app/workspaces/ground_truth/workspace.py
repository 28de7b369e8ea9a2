"""The Ground truth workspace. It never shows an automatic result unless asked to, and then records that it did."""

from functools import partial

from PySide6.QtCore import QModelIndex
from PySide6.QtGui import QAction, QActionGroup, QHideEvent, QKeySequence, QShowEvent
from PySide6.QtWidgets import QStackedWidget

from retinalign.geometry.landmarks import SPLINE, Landmark
from retinalign.geometry.mapping import Mapping
from retinalign.model.annotation import Annotation
from retinalign.registration.choices import all_choices
from retinalign_app.jobs.pair_images import SIDE_NAMES, SIDES
from retinalign_app.widgets.controls import (
    action,
    button,
    choose,
    column,
    combo,
    frame,
    label,
    row,
    scrolling,
    splitter,
    switch,
    tool_button,
)
from retinalign_app.widgets.image_view import ZOOM_STEP
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.ground_truth.commands import Commands
from retinalign_app.workspaces.ground_truth.drag_tool import DragTool, PoseFields
from retinalign_app.workspaces.ground_truth.editor import Editor
from retinalign_app.workspaces.ground_truth.landmark_views import LandmarkViews
from retinalign_app.workspaces.ground_truth.record_panel import RecordPanel

_DRAG_HINT = "Drag one vessel crossing into place, then Shift-drag a second: the first stays pinned."
_DRAG_KEYS = (
    "Square handles scale and the round one turns.\n\nArrows move by 1 px, with "
    "Shift by 0.1 px.\n[ and ] turn by 0.1°.\n"
    ", and . scale by 0.1%.\n\nThe wheel zooms, and a drag with the right button pans."
)
_MANUAL_STEPS = (
    "1. Click a vessel crossing in one image, then the same one in the other.\n\n"
    "2. Do that for three or more crossings, far apart, until the vessels run on unbroken on the right.\n\n"
    "3. Press “Use this alignment”.\n\nIf an image is too dark, use View ▸ Brightness and contrast."
)
_PLACES = {"reference": "left", "floating": "right"}
_AUTO_MODEL = (
    "auto",
    "Automatic",
    "Similarity, affine or quadratic: a richer one only if it predicts left-out pairs better",
)
_SPLINE_MODEL = (
    SPLINE,
    "Thin-plate spline",
    "Passes through every landmark, and bends as little as it can between them",
)


class GroundTruthWorkspace(Workspace):
    name = "Ground truth"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.editor = editor = Editor(context)
        self.commands = Commands(context, editor)
        self._manual_pair_id: str | None = None
        self.views, self.record, self.fields = (
            LandmarkViews(context, editor),
            RecordPanel(context, editor),
            PoseFields(editor),
        )
        self.preview, self.overlay = (
            OverlayView(self.document, context.complain, compact=compact) for compact in (True, False)
        )
        self.drag_tool = DragTool(self.overlay.view, editor)
        self.overlay.view.tools.append(self.drag_tool)
        self.preview.modes.set_mode("checkerboard")
        self.preview.view.placeholder = "The overlay appears here once two landmarks are placed."
        self.overlay.view.placeholder = "Open a fundus photograph and an SLO image to align them by hand."
        self.table = DataTable("Landmarks", "Each pair of points is listed here with its residual.")
        self.table.setSortingEnabled(False)
        self.model = combo(
            "Model",
            [_AUTO_MODEL, *all_choices()["model"][1:], _SPLINE_MODEL],
            "The transform to fit through the landmarks",
        )
        self.hint, self.fit_text = label(wrap=True), label(role="muted", wrap=True)
        self._make_actions()
        self._lay_out()
        editor.changed.connect(self._refresh)
        self.commands.imported.connect(partial(self.by_landmarks.setChecked, True))
        self.pair_images.changed.connect(self._follow_images)
        self.preview.look_menu.changed.connect(self._show_images)
        self.model.activated.connect(
            lambda: editor.change("change model", model=self.model.currentData(), method="landmarks")
        )
        self.table.selectionModel().currentRowChanged.connect(self._pick)
        self.table.activated.connect(lambda index: editor.toggle(index.row()))

    def _make_actions(self) -> None:
        editor, group = self.editor, QActionGroup(self)

        def option(text: str, tip: str, checked: bool, keys: str | None = None, picture: str = "") -> QAction:
            return switch(action(self, text, self._switched, keys, picture, tip), checked)

        self.by_landmarks = group.addAction(
            option("&Landmarks", "Click matching points in the two images", True, "Ctrl+K", "landmarks")
        )
        self.by_dragging = group.addAction(
            option("&Drag", "Move, turn and scale the SLO over the fundus", False, "Ctrl+D", "drag")
        )
        self._link = option("Lin&k the views", "Zoom, pan and point in both images together, once there is a fit", True)
        self._magnify = option("&Magnifier", "Show a close-up of the place under the pointer", True)
        self.show_automatic = option(
            "Show the &automatic result", "In the small overlay. The annotation records that you saw it", False
        )
        self.from_automatic = action(
            self,
            "Start &from the automatic result",
            self._start_from_automatic,
            tip="The annotation records that it began there",
        )
        self.toggle = action(
            self,
            "Switch the landmark &on or off",
            editor.toggle,
            picture="error",
            tip="Leave the selected pair out of the fit, or put it back (Space)",
        )
        self.delete = action(
            self,
            "Dele&te the landmark",
            editor.delete_selected,
            picture="delete",
            tip="Delete the selected pair (Delete)",
        )
        self.clear = action(
            self, "&Clear", editor.clear, tip="Remove all landmarks and the dragged pose; this can be undone"
        )
        self._use_landmarks = action(
            self, "Use the landmarks inst&ead", lambda: editor.change("use the landmarks", method="landmarks")
        )
        self._back = action(self, "Back", self.context.manual_alignment_ended.emit)
        keys = QKeySequence.StandardKey
        self._zooms = [
            action(self, "Zoom &out", partial(self._zoom, 1 / ZOOM_STEP), keys.ZoomOut, "zoom-out"),
            action(self, "Zoom &in", partial(self._zoom, ZOOM_STEP), keys.ZoomIn, "zoom-in"),
            action(self, "&Fit to the view", partial(self._zoom, None), "Ctrl+0", "fit"),
        ]

    def _lay_out(self) -> None:
        commands = self.commands
        files = row(button(commands.load, "Import…"), button(commands.save, "Export…"), button(self.clear), spacing=4)
        uses = [button(entry) for entry in (self.from_automatic, commands.refine, commands.use)]
        approval = button(commands.approve_next, primary=True)
        self._left = QStackedWidget()
        for page in (
            column((scrolling(frame(column(self.record, None))), 1), files, *uses, approval, margin=10, spacing=6),
            column(
                label("Align by hand", "heading"),
                label(_MANUAL_STEPS, wrap=True),
                None,
                button(self.clear),
                button(self._back),
                button(commands.use, primary=True),
                margin=10,
                spacing=6,
            ),
        ):
            self._left.addWidget(frame(page, "panel"))
        left = self._left
        left.setMinimumWidth(270)
        self._zoom_buttons = frame(row(*map(tool_button, self._zooms), spacing=2))
        methods = (tool_button(entry, text=True) for entry in (self.by_landmarks, self.by_dragging))
        bar = frame(row(*methods, (self.hint, 1), self._zoom_buttons, margin=6), "panel")
        bar.setFixedHeight(50)
        tools = row(label("Model"), (self.model, 1), tool_button(self.toggle), tool_button(self.delete), spacing=4)
        self._landmarks_button = button(self._use_landmarks)
        self._points = points = frame(
            column(tools, self.fit_text, self._landmarks_button, (self.table, 1), margin=10, spacing=6), "panel"
        )
        fit = splitter("annotate-fit", (self.preview, 320, 1), (points, 340, 1), vertical=True)
        fit.setMinimumWidth(250)
        numbers = frame(
            column(label("Pose", "heading"), self.fields, label(_DRAG_KEYS, "muted", wrap=True), None, margin=10),
            "panel",
        )
        numbers.setMinimumWidth(220)
        self._pages = QStackedWidget()
        self._pages.addWidget(splitter("annotate-landmarks", (self.views, 830, 4), (fit, 260, 1)))
        self._pages.addWidget(splitter("annotate-drag", (self.overlay, 830, 1), (numbers, 260, 0)))
        self.setLayout(
            column(splitter("annotate", (left, 270, 0), (frame(column(bar, (self._pages, 1), spacing=0)), 1090, 1)))
        )

    @property
    def view_entries(self) -> MenuEntries:
        if self.by_dragging.isChecked():
            return self.overlay.menu_entries
        return [*self.preview.menu_entries[:3], *self._zooms, None, self._link, self._magnify, self.show_automatic]

    @property
    def tool_entries(self) -> MenuEntries:
        edits = [self.toggle, self.delete, self.clear, self.commands.load, self.from_automatic, self._use_landmarks]
        ends = [self.commands.refine, self.commands.use, self.commands.approve_next]
        return [self.by_landmarks, self.by_dragging, None, *edits, None, *ends, None, self.commands.agreement]

    @property
    def export_entries(self) -> MenuEntries:
        return [self.commands.save, self.commands.save_all]

    def begin_manual_alignment(self) -> None:
        """Until the user leaves this pair or this workspace, the one way on is to use the alignment."""
        self._manual_pair_id = self.document.pair.id if self.document.pair else None

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._manual_pair_id = None

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()
        # Not the name field, where the first key would rename the annotator.
        (self.overlay.view if self.by_dragging.isChecked() else self.views.views["reference"]).setFocus()

    @property
    def _automatic(self) -> Mapping | None:
        runs = self.document.pair.runs if self.document.pair else ()
        return next((run.transform for run in reversed(runs) if not run.manual), None)

    def _follow_images(self) -> None:
        self.drag_tool.pin = None
        self.show_automatic.setChecked(False)
        if (annotation := self.editor.annotation).modified:
            (self.by_dragging if annotation.method == "drag" else self.by_landmarks).setChecked(True)
        self._show_images()
        self._refresh()

    def _switched(self) -> None:
        if self.show_automatic.isChecked() and self.document.pair:
            self.context.note_result_seen()
            self.editor.change("see the automatic result", saw_automatic=True)
        self._refresh()

    def _show_images(self) -> None:
        self.views.show_images(self.preview.look_menu.looks)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        editor, dragging = self.editor, self.by_dragging.isChecked()
        annotation, place, ready = editor.annotation, editor.placement, editor.is_ready
        entered = self._pages.currentIndex() != dragging
        if entered:
            self._pages.setCurrentIndex(dragging)
            self.context.menus_changed.emit()
        self._zoom_buttons.setVisible(not dragging)
        commands, is_manual = (
            self.commands,
            self.document.pair is not None and self.document.pair.id == self._manual_pair_id,
        )
        self._left.setCurrentIndex(is_manual)
        self._points.setVisible(not is_manual)
        for (side, view), image in zip(self.views.views.items(), self.document.sides, strict=True):
            view.caption = image.description if is_manual and image else SIDE_NAMES[side]
        for entry in (commands.refine, commands.use):
            entry.setEnabled(ready and annotation.transform is not None)
        commands.approve_next.setEnabled(commands.use.isEnabled() and not is_manual)
        for entry in (self.from_automatic, self.show_automatic):
            entry.setEnabled(ready and self._automatic is not None)
        for entry in (self.toggle, self.delete):
            entry.setEnabled(editor.selected is not None)
        commands.load.setEnabled(ready)
        commands.save.setEnabled(ready and (bool(annotation.landmarks) or annotation.dragged is not None))
        self.clear.setEnabled(commands.save.isEnabled())
        # Undo, or another annotator, may bring back an annotation that has not seen it.
        self.show_automatic.setChecked(self.show_automatic.isChecked() and annotation.saw_automatic)
        self.record.refresh()
        self.hint.setText(
            "Open two images first: drop them on the window."
            if not ready
            else _DRAG_HINT
            if dragging
            else _next_step(annotation, _PLACES if is_manual else SIDE_NAMES)
        )
        if dragging:
            self.overlay.show_pair(
                self.pair_images.reference if place else None, self.pair_images.floating, place and place.transform
            )
            self.overlay.settle_on(annotation.transform, frame_both=entered)
            self.overlay.view.update()
            self.fields.refresh()
        else:
            self._refresh_landmarks(annotation)

    def _refresh_landmarks(self, annotation: Annotation) -> None:
        fit, automatic = annotation.fit, self.show_automatic.isChecked()
        pose = self._automatic if automatic else annotation.transform
        self.preview.view.caption = (
            "Automatic result" if automatic else "Dragged" if annotation.method == "drag" else ""
        )
        self.preview.show_pair(self.pair_images.reference if pose else None, self.pair_images.floating, pose)
        self.views.linked = self._link.isChecked()
        for tool in self.views.tools.values():
            tool.magnifies = self._magnify.isChecked()
        self.views.refresh()
        choose(self.model, annotation.model)
        overridden = annotation.method == "drag" and annotation.dragged is not None
        quality = fit.problem or f"{fit.model.capitalize()} fit, RMS residual {fit.rms:.2f} px"
        self.fit_text.setText(
            f"The dragged pose is the alignment, not these landmarks. {quality}" if overridden else quality
        )
        self._use_landmarks.setEnabled(overridden and fit.transform is not None)
        self._landmarks_button.setVisible(self._use_landmarks.isEnabled())
        lines = [
            (index + 1, round(fit.residuals.get(index, float("nan")), 2), _state(mark, index in fit.outliers))
            for index, mark in enumerate(annotation.landmarks)
        ]
        self.table.show_lines([("No.", "Residual (px)", "State"), *lines])
        if self.editor.selected is not None:
            self.table.selectRow(self.editor.selected)

    def _pick(self, index: QModelIndex) -> None:
        if index.isValid() and index.row() != self.editor.selected:
            self.views.reveal(index.row())
            self.editor.select(index.row())

    def _zoom(self, factor: float | None) -> None:
        views = list(self.views.views.values())
        for view in views if factor is None else [next((view for view in views if view.hasFocus()), views[0])]:
            if factor is None:
                view.fit()
            else:
                view.zoom_by(factor)

    def _start_from_automatic(self) -> None:
        self.by_dragging.setChecked(True)
        self.context.note_result_seen()
        self.editor.change(
            "start from the automatic result",
            dragged=self._automatic,
            method="drag",
            from_automatic=True,
            saw_automatic=True,
        )
        self._refresh()


def _next_step(annotation: Annotation, names: dict[str, str]) -> str:
    for side in SIDES:
        if (index := annotation.waiting(side)) is not None:
            return f"Now click point {index + 1} in the {names[side]} image."
    if annotation.fit.outliers:
        return f"Landmark {min(annotation.fit.outliers) + 1} disagrees with the rest: drag it, or delete it."
    if annotation.fit.transform is None:
        return "Click a vessel crossing in either image, then the same one in the other. The wheel zooms; a drag pans."
    return "Add landmarks far apart until the overlay holds everywhere. Drag any point to correct it."


def _state(mark: Landmark, flagged: bool) -> str:
    return "off" if not mark.enabled else "unfinished" if not mark.is_usable else "⚠ outlier" if flagged else ""
