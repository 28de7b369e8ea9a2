"""The panes. Those in the common frame share one zoom and one crosshair."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFocusEvent, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from retinalign.display.overlay import Scene, Style
from retinalign.eyes.cards import MAX_PANES, Card, grid_columns
from retinalign.geometry.mapping import Point
from retinalign.measuring.chart import Shown
from retinalign_app.jobs.worker import Complaint
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import column, frame, label, row, tooltip
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.widgets.notice import Offer
from retinalign_app.workspaces.eye_list.states import State

_MAX_REASON_WIDTH = 300


class Content(NamedTuple):
    """`frame` is equal for two contents whose coordinates are the same."""

    card: Card
    scene: Scene | None
    caption: str
    state: State
    frame: object
    offer: Offer | None
    mm_per_pixel: float | None


class Pane(ImageView):
    focused = Signal()

    def __init__(self, number: int, complain: Complaint) -> None:
        super().__init__(f"Pane {number}", complain)
        self.content: Content | None = None
        self._mark, self.word, self.reason = QLabel(), label(), label(role="muted", wrap=True)
        self.button = QPushButton()
        self.button.clicked.connect(self._accept)
        self._verdict = frame(row(self._mark, self.word, margin=2, spacing=4), "chip")
        self._verdict.setContentsMargins(3, 0, 4, 0)
        self._advice = frame(row((self.reason, 1), self.button, margin=6), "chip")
        self._advice.setMaximumWidth(2 * _MAX_REASON_WIDTH)
        self._margins = column(row(None, self._verdict), None, row((self._advice, 100), None))
        self.setLayout(self._margins)
        self.show_content(None, Style())

    @property
    def is_linked(self) -> bool:
        return self.content is not None and self.content.card.in_frame

    @property
    def images(self) -> Shown:
        return self.content.card.captioned if self.content and self.scene else ()

    def show_content(self, content: Content | None, style: Style) -> None:
        before, self.content = self.content, content
        if content is None or before is None or content.frame != before.frame:
            self.show_scene(None)
        self._verdict.setVisible(content is not None)
        self._advice.setVisible(content is not None and content.state.is_doubtful)
        if content is None:
            return
        self.mm_per_pixel, self.placeholder, state = content.mm_per_pixel, content.caption, content.state
        if before is None or (content.scene, style) != (self.scene, self.scene_style):
            self.show_scene(content.scene, style, same_frame=True)
        self._margins.setContentsMargins(7, 7, 7, 44 if self.mm_per_pixel else 7)  # clear of the scale bar
        self.set_bounds(content.card.bounds)
        if before is None or state != before.state:
            self._mark.setPixmap(icon(state.mark).pixmap(16, 16))
            self.word.setText(state.word)
            self.reason.setText(state.reason)
            self._verdict.setToolTip(tooltip(state.reason))
        self.button.setVisible(content.offer is not None)
        self.button.setText(content.offer[0] if content.offer else "")
        self.caption = content.caption
        self.update()

    def caption_room(self) -> int:
        return super().caption_room() - self._verdict.width() - 4

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        if event.reason() in (Qt.FocusReason.MouseFocusReason, Qt.FocusReason.TabFocusReason):
            self.focused.emit()

    def _accept(self) -> None:
        if self.content and self.content.offer:
            self.content.offer[1]()


class PaneGrid(QWidget):
    def __init__(self, complain: Complaint, picked: Callable[[Card], object]) -> None:
        super().__init__()
        self.panes = [Pane(number + 1, complain) for number in range(MAX_PANES)]
        self._grid, self._count, self.columns = QGridLayout(self), 0, 0
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        for pane in self.panes:
            pane.setParent(self)
            pane.navigated.connect(partial(self._follow, pane))
            pane.hovered.connect(partial(self._point, pane))
            pane.focused.connect(lambda pane=pane: pane.content and picked(pane.content.card))
        self.show_message("")

    @property
    def shown(self) -> list[Pane]:
        return [pane for pane in self.panes if pane.content is not None]

    @property
    def leader(self) -> Pane:
        """The pane that the zoom buttons act on."""
        return max(self.panes, key=lambda pane: (pane.hasFocus(), pane.is_linked))

    def show_message(self, text: str) -> None:
        self.show_contents([], Style())
        self.panes[0].placeholder = text

    def show_contents(self, contents: Sequence[Content], style: Style) -> None:
        """The zoom stays for as long as the frame does."""
        frames = [content.frame for content in contents if content.card.in_frame]
        zoomed = (pane for pane in self.shown if pane.content and pane.content.frame in frames and not pane.is_fitted)
        place = next((((pane.centre.x(), pane.centre.y()), pane.zoom) for pane in zoomed), None)
        for index, pane in enumerate(self.panes):
            pane.show_content(contents[index] if index < len(contents) else None, style)
            if place and pane.is_linked and pane.is_fitted:
                pane.look_at(*place)
            if len(contents) != self._count:
                pane.linked_pointer = None
        self._arrange(max(len(contents), 1))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange(self._count)

    def _arrange(self, count: int) -> None:
        bounds = next((pane.content.card.bounds for pane in self.panes if pane.content and pane.is_linked), None)
        aspect = (bounds[2] - bounds[0]) / (bounds[3] - bounds[1]) if bounds else 1.0
        columns = grid_columns(count, self.width(), self.height(), aspect)
        if (count, columns) == (self._count, self.columns):
            return
        self._count, self.columns = count, columns
        for index, pane in enumerate(self.panes):
            self._grid.removeWidget(pane)
            if index < count:
                self._grid.addWidget(pane, *divmod(index, columns))
            pane.setVisible(index < count)
            self._grid.setColumnStretch(index, index < columns)
            self._grid.setRowStretch(index, index * columns < count)

    def _linked_to(self, pane: Pane) -> list[Pane]:
        return [other for other in self.panes if other is not pane and other.is_linked and pane.is_linked]

    def _follow(self, pane: Pane) -> None:
        for other in self._linked_to(pane):
            other.follow(pane)

    def _point(self, pane: Pane, point: Point | None) -> None:
        for other in self._linked_to(pane):
            other.linked_pointer = point
            other.update()
