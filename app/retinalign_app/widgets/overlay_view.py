"""Two images under a pose, with the controls for how they are combined."""

import dataclasses
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from retinalign.display.canvas import Canvas
from retinalign.display.layers import Layer
from retinalign.display.overlay import MODES, Scene, Style
from retinalign.geometry.mapping import Mapping, Point
from retinalign.registration.verdict import Survey
from retinalign_app.document.document import Document
from retinalign_app.jobs.worker import Complaint
from retinalign_app.widgets.controls import (
    action,
    choose,
    column,
    combo,
    frame,
    label,
    menu,
    row,
    slider,
    tool_button,
    tooltip,
)
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.widgets.look_menu import LookMenu
from retinalign_app.widgets.painting import ColourBar

_ZOOM_STEP = 1.4
_WITH_SCALE = ("error", "layer")


class OverlayView(QWidget):
    """`compact` trades the row of mode buttons for a list."""

    def __init__(self, document: Document, complain: Complaint, *, compact: bool = False) -> None:
        super().__init__()
        self.view = ImageView("Overlay", complain)
        self.mode = "blend"
        self._amounts = dict.fromkeys(MODES, 50)
        self._phase, self._pointer = False, (0.5, 0.5)
        self._layer: Layer | None = None
        self._flicker = QTimer(self)
        self._flicker.timeout.connect(self._flip)
        self.look_menu = LookMenu(self, document)
        self.look_menu.changed.connect(self._restyle)
        self.mode_actions = self._make_mode_actions()
        keys = QKeySequence.StandardKey
        self._zoom_actions = [
            action(self, "Zoom &out", partial(self.view.zoom_by, 1 / _ZOOM_STEP), keys.ZoomOut, "zoom-out"),
            action(self, "Zoom &in", partial(self.view.zoom_by, _ZOOM_STEP), keys.ZoomIn, "zoom-in"),
            action(self, "&Fit to the view", self.view.fit, "Ctrl+0", "fit"),
        ]
        self.hatch = action(
            self,
            "&Hatch what is not verified",
            self._restyle,
            "Ctrl+H",
            "hatch",
            "Hatch the places where the vessels do not confirm the alignment",
        )
        self.hatch.setCheckable(True)
        self.hatch.setChecked(True)
        self._mode_menu = menu(self, "&Overlay", self.mode_actions.values())
        self.amount, self._amount_name, self._scale = slider("Amount", 0, 100, 50), label(role="muted"), ColourBar()
        self.amount.valueChanged.connect(self._set_amount)
        self._list = combo(
            "Overlay mode", [(name, mode.label, mode.summary) for name, mode in MODES.items() if name != "layer"]
        )
        self._list.activated.connect(lambda: self.set_mode(self._list.currentData()))
        self._layer_button = tool_button(self.mode_actions["layer"])
        self.extras, self._summary = row(spacing=2), label(role="muted", wrap=True)
        self._summary.setFixedHeight(34)
        self._compact = compact
        if compact:
            self._list.setMinimumWidth(110)
            self._unused = frame(row(self._layer_button, self._amount_name, self._scale, self._summary))
            bar = row(self._list, (self.amount, 1), tool_button(self.look_menu.menuAction()), margin=6)
            self.setLayout(column((self.view, 1), frame(bar, "panel"), spacing=0))
        else:
            self._unused = frame(row(self._list))
            modes = [tool_button(entry) for name, entry in self.mode_actions.items() if name != "layer"]
            self._amount_name.setMinimumWidth(56)
            self.amount.setMaximumWidth(240)
            tools = row(*map(tool_button, (self.look_menu.menuAction(), *self._zoom_actions)), spacing=2)
            second = row(self._amount_name, (self.amount, 2), (self._scale, 4), (self._summary, 4), self.extras, tools)
            second.setContentsMargins(6, 0, 0, 0)
            bar_column = column(row(*modes, self._layer_button, None, spacing=1), second, margin=6, spacing=2)
            self.setLayout(column((self.view, 1), frame(bar_column, "panel"), spacing=0))
        self._unused.setParent(self)
        self._unused.hide()
        self.view.hovered.connect(self._follow_pointer)
        self.view.legend_found.connect(self._show_legend)
        self.show_layer(None)

    @property
    def menu_entries(self) -> list[QAction | QMenu | None]:
        return [self._mode_menu, self.look_menu, None, *self._zoom_actions]

    def show_pair(
        self, reference: Canvas | None, floating: Canvas | None, pose: Mapping | None, survey: Survey | None = None
    ) -> None:
        old, parts = self.view.scene, (floating, pose, self._layer, survey)
        if old and (old.reference, old.floating, old.pose, old.layer, old.survey) == (reference, *parts):
            return
        self.view.show_scene(reference and Scene(reference, *parts, old.cache if old else {}))
        self._restyle(draw=False)

    def settle_on(self, pose: Mapping | None, *, frame_both: bool = True) -> None:
        """A pose that is trusted: the scale bar may rest on it, and Fit takes in all of the SLO."""
        if (scene := self.view.scene) is None:
            return
        self.view.mm_per_pixel = scene.mm_per_column(pose)
        if frame_both:
            self.view.set_bounds(pose and scene.bounds(pose))

    def show_layer(self, layer: Layer | None) -> None:
        self._layer = layer
        self.mode_actions["layer"].setEnabled(layer is not None)
        self._layer_button.setVisible(layer is not None)
        if self.view.scene is not None:
            self.view.scene = dataclasses.replace(self.view.scene, layer=layer)
        self.set_mode("layer" if layer else "blend" if self.mode == "layer" else self.mode)

    def set_mode(self, name: str) -> None:
        self.mode, amount = name, MODES[name].amount
        self.mode_actions[name].setChecked(True)
        choose(self._list, name)
        self._amount_name.setText(amount)
        self.amount.setEnabled(bool(amount))
        self.amount.setVisible(bool(amount) or self._compact)
        self._amount_name.setVisible(bool(amount))
        self._summary.setText(MODES[name].summary)
        self._summary.setVisible(name not in _WITH_SCALE)
        self._scale.setVisible(name in _WITH_SCALE)
        self.amount.setAccessibleName(amount or "Amount")
        self.amount.setToolTip(tooltip(amount))
        self.amount.setValue(self._amounts[name])
        self._scale.show_scale(None)
        self._restyle()

    def _show_legend(self, layer: Layer | None) -> None:
        self._scale.show_scale(*((layer.colours, layer.limits, layer.unit) if layer else (None,)))

    def _make_mode_actions(self) -> dict[str, QAction]:
        group, actions = QActionGroup(self), {}
        for index, (name, mode) in enumerate(MODES.items(), 1):
            keys = f"Alt+{index % 10}" if index <= 10 else "Ctrl+U" if name == "error" else None
            actions[name] = group.addAction(
                action(self, mode.label, partial(self.set_mode, name), keys, tip=mode.summary)
            )
            actions[name].setCheckable(True)
        return actions

    def _set_amount(self, value: int) -> None:
        self._amounts[self.mode] = value
        self._restyle()

    def _follow_pointer(self, point: Point | None) -> None:
        if point is None or self.mode not in ("lens", "swipe"):
            return
        at = self.view.to_view(point)
        self._pointer = at.x() / self.view.width(), at.y() / self.view.height()
        if self.mode == "swipe":
            self.amount.setValue(round(100 * self._pointer[0]))
        else:
            self._restyle()

    def _flip(self) -> None:
        self._phase = not self._phase
        self._restyle()

    def _restyle(self, *, draw: bool = True) -> None:
        amount, scene = self._amounts[self.mode] / 100, self.view.scene
        flickers = self.mode == "flicker" and scene is not None and scene.pose is not None
        # At most three flashes a second, the limit for photosensitive viewers.
        self._flicker.setInterval(round(900 - 730 * amount))
        if flickers:
            self._flicker.start()
        else:
            self._flicker.stop()
        if draw:
            fundus, slo = self.look_menu.looks
            self.view.show_scene(
                scene, Style(self.mode, amount, self._pointer, self._phase, fundus, slo, hatched=self.hatch.isChecked())
            )
