"""How a view combines two images: the mode, its slider, and what follows the pointer or the clock."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QActionGroup

from retinalign.display.modes import MODES
from retinalign.display.overlay import Style
from retinalign.geometry.mapping import Point
from retinalign_app.widgets.controls import action, label, menu, slider, switch, tooltip
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.widgets.painting import ColourBar

_WITH_SCALE = ("error", "layer")
# At the slider's end this gives three flashes a second, the limit for photosensitive viewers.
_SLOWEST_FLICKER_MS, _FLICKER_MS_PER_STEP = 900, 7.3


class OverlayModes(QObject):
    """`restyled` follows every change of `style`. `names` are those of the two images, for the tooltips."""

    restyled = Signal()
    mode_changed = Signal(str)

    def __init__(self, view: ImageView, names: tuple[str, str] = ("fundus", "SLO")) -> None:
        super().__init__(view)
        self._view, self.mode = view, "blend"
        self._amounts = dict.fromkeys(MODES, 50)
        self._phase, self._pointer = False, (0.5, 0.5)
        self._flicker = QTimer(self)
        self._flicker.timeout.connect(self._flip)
        group, self.actions = QActionGroup(self), {}
        for index, (name, mode) in enumerate(MODES.items(), 1):
            keys = f"Alt+{index % 10}" if index <= 10 else "Ctrl+U" if name == "error" else None
            entry = action(self, mode.label, partial(self.set_mode, name), keys, tip=mode.summary_of(*names))
            self.actions[name] = group.addAction(switch(entry))
        self.menu = menu(view, "&Overlay", self.actions.values())
        tip = "Hatch the places where the vessels do not confirm the alignment"
        self.hatch = switch(action(self, "&Hatch what is not verified", self._restyle, "Ctrl+H", "hatch", tip), True)
        self.amount, self.amount_name, self.scale = slider("Amount", 0, 100, 50), label(role="muted"), ColourBar()
        self.amount_name.setMinimumWidth(56)
        self.amount.setMaximumWidth(240)
        self.amount.valueChanged.connect(self._set_amount)
        view.hovered.connect(self._follow_pointer)
        view.legend_found.connect(self.scale.show_scale)

    @property
    def style(self) -> Style:
        return Style(self.mode, self._amounts[self.mode] / 100, self._pointer, self._phase, self.hatch.isChecked())

    def set_mode(self, name: str) -> None:
        self.mode, amount = name, MODES[name].amount
        self.actions[name].setChecked(True)
        self.amount_name.setText(amount)
        for widget in (self.amount, self.amount_name):
            widget.setVisible(bool(amount))
        self.scale.setVisible(name in _WITH_SCALE)
        self.scale.show_scale(None)
        self.amount.setAccessibleName(amount or "Amount")
        self.amount.setToolTip(tooltip(amount))
        self.amount.setValue(self._amounts[name])
        self.mode_changed.emit(name)
        self._restyle()

    def follow_scene(self) -> None:
        """Flicker only while the view has two images to show in this mode."""
        scene = self._view.scene
        self._flicker.setInterval(round(_SLOWEST_FLICKER_MS - _FLICKER_MS_PER_STEP * self._amounts[self.mode]))
        if self._view.scene_style.mode == "flicker" and scene is not None and scene.pose is not None:
            self._flicker.start()
        else:
            self._flicker.stop()

    def _set_amount(self, value: int) -> None:
        self._amounts[self.mode] = value
        self._restyle()

    def _follow_pointer(self, point: Point | None) -> None:
        if point is None or self._view.scene_style.mode not in ("lens", "swipe"):
            return
        at = self._view.to_view(point)
        self._pointer = at.x() / self._view.width(), at.y() / self._view.height()
        if self.mode == "swipe":
            self.amount.setValue(round(100 * self._pointer[0]))
        else:
            self._restyle()

    def _flip(self) -> None:
        self._phase = not self._phase
        self._restyle()

    def _restyle(self) -> None:
        self.restyled.emit()
        self.follow_scene()
