"""Two images under a pose, with the controls for how they are combined."""

from collections.abc import Sequence
from weakref import WeakSet

from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QMenu, QWidget

from retinalign.display.canvas import Canvas
from retinalign.display.layers import Layer
from retinalign.display.modes import MODES
from retinalign.display.overlay import Scene
from retinalign.display.placed import Placed
from retinalign.geometry.mapping import Mapping
from retinalign.registration.verdict import Survey
from retinalign_app.document.document import Document
from retinalign_app.jobs.pair_images import SIDE_NAMES
from retinalign_app.jobs.worker import Complaint
from retinalign_app.widgets.controls import choose, column, combo, frame, label, row, tool_button
from retinalign_app.widgets.image_view import ImageView, zoom_actions
from retinalign_app.widgets.look_menu import LookMenu
from retinalign_app.widgets.overlay_modes import OverlayModes


class OverlayView(QWidget):
    """`compact` trades the row of mode buttons for a list."""

    def __init__(self, document: Document, complain: Complaint, *, compact: bool = False) -> None:
        super().__init__()
        self.view = ImageView("Overlay", complain)
        self.modes = modes = OverlayModes(self.view)
        self._layers: tuple[tuple[Layer, Mapping], ...] = ()
        self._seen: WeakSet[Layer] = WeakSet()
        self.look_menu = LookMenu(self, document, [*SIDE_NAMES.values()], lambda: document.sides)
        self.look_menu.changed.connect(self._show_looks)
        self._zoom_actions = zoom_actions(self, lambda: self.view)
        self._list = combo(
            "Overlay mode", [(name, mode.label, mode.summary) for name, mode in MODES.items() if name != "layer"]
        )
        self._list.activated.connect(lambda: modes.set_mode(self._list.currentData()))
        self._layer_button = tool_button(modes.actions["layer"])
        self.extras, self._summary = row(spacing=2), label(role="muted", wrap=True)
        self._summary.setFixedHeight(34)
        self._list.setMinimumWidth(110)
        self._buttons: QWidget | None = None
        if compact:
            unused = frame(row(self._layer_button, modes.amount_name, modes.scale, self._summary))
            unused.setParent(self)
            unused.hide()
            bar = row(self._list, (modes.amount, 1), tool_button(self.look_menu.menuAction()), margin=6)
            self.setLayout(column((self.view, 1), frame(bar, "panel"), spacing=0))
        else:
            buttons = [tool_button(entry) for name, entry in modes.actions.items() if name != "layer"]
            tools = row(*map(tool_button, (self.look_menu.menuAction(), *self._zoom_actions)), spacing=2)
            second = row(modes.amount_name, (modes.amount, 2), (modes.scale, 4), (self._summary, 4), self.extras, tools)
            second.setContentsMargins(6, 0, 0, 0)
            self._buttons = frame(row(*buttons, self._layer_button, None, spacing=1))
            self._buttons.setMinimumWidth(1)
            bar_column = column(row(self._list, (self._buttons, 100), None, spacing=0), second, margin=6, spacing=2)
            self.area = row((self.view, 1), spacing=0)
            self.setLayout(column((self.area, 1), frame(bar_column, "panel"), spacing=0))
        modes.mode_changed.connect(self._follow_mode)
        modes.restyled.connect(lambda: self.view.show_scene(self.view.scene, modes.style))
        self.show_layers(())
        modes.set_mode("blend")

    @property
    def menu_entries(self) -> list[QAction | QMenu | None]:
        return [self.modes.menu, self.look_menu, None, *self._zoom_actions]

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Where the buttons would be cut short, the list stands in for them."""
        if self._buttons is not None:
            has_room = self._buttons.sizeHint().width() + 12 <= self.width()
            self._buttons.setVisible(has_room)
            self._list.setVisible(not has_room)

    def show_pair(
        self, reference: Canvas | None, floating: Canvas | None, pose: Mapping | None, survey: Survey | None = None
    ) -> None:
        old, (under, over) = self.view.scene, self.look_menu.looks
        images = [reference and Placed(reference, None, under), reference and floating and Placed(floating, pose, over)]
        scene = Scene(tuple(filter(None, images)), self._layers, survey, cache=old.cache if old else {})
        if old is None or (old.images, old.layers, old.survey) != (scene.images, scene.layers, scene.survey):
            self.view.show_scene(scene if reference else None)
            self.modes.follow_scene()

    def settle_on(self, pose: Mapping | None, *, frame_both: bool = True) -> None:
        """A pose that is trusted: the scale bar may rest on it, and Fit takes in all of the SLO."""
        if (scene := self.view.scene) is None:
            return
        self.view.mm_per_pixel = scene.mm_per_column(pose)
        if frame_both:
            self.view.set_bounds(pose and scene.bounds(pose))

    def show_layers(self, layers: Sequence[tuple[Layer, Mapping]]) -> None:
        """One that is new comes into view."""
        is_new, self._layers = any(layer not in self._seen for layer, _ in layers), tuple(layers)
        self._seen.update(layer for layer, _ in layers)
        self.modes.actions["layer"].setEnabled(bool(layers))
        self._layer_button.setVisible(bool(layers))
        if (scene := self.view.scene) is not None and scene.with_layers(layers) is not scene:
            self.view.show_scene(scene.with_layers(layers))
        if is_new or (self.modes.mode == "layer" and not layers):
            self.modes.set_mode("layer" if is_new else "blend")

    def _follow_mode(self, name: str) -> None:
        choose(self._list, name)
        self._summary.setText(MODES[name].summary)
        self._summary.setVisible(self.modes.scale.isHidden())

    def _show_looks(self) -> None:
        if self.view.scene is not None:
            self.view.show_scene(self.view.scene.with_looks(self.look_menu.looks))
