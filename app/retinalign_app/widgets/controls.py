"""Short ways to make the ordinary controls, each with its accessible name and tooltip."""

import html
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence, QMouseEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSlider,
    QSplitter,
    QStyle,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from retinalign_app.theme import icon

W = TypeVar("W", bound=QWidget)
B = TypeVar("B", bound=QBoxLayout)
# A widget or a layout, alone or with its stretch; None is empty space that stretches.
Item = QWidget | QBoxLayout | tuple[QWidget | QBoxLayout, int] | None

_HANDLE_WIDTH = 14  # as in the style sheet


def tooltip(text: str) -> str:
    """Qt reads a tooltip as markup, and wraps it only then."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def named(widget: W, name: str, tip: str = "") -> W:
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip(tip or name))
    return widget


def label(text: str = "", role: str = "", *, wrap: bool = False, centred: bool = False) -> QLabel:
    """Always plain text, so a file name or a note can never be markup."""
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setProperty("role", role)
    if centred:
        made.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return made


def action(
    parent: QObject,
    text: str,
    run: Callable[[], object],
    keys: str | QKeySequence.StandardKey | None = None,
    picture: str = "",
    tip: str = "",
) -> QAction:
    made = QAction(text, parent)
    made.triggered.connect(lambda: run())
    if keys is not None:
        made.setShortcut(QKeySequence(keys))
    if picture:
        made.setIcon(icon(picture))
    shortcut = made.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip(tooltip((tip or made.iconText()) + (f" ({shortcut})" if shortcut else "")))
    return made


def switch(entry: QAction, checked: bool = False) -> QAction:
    entry.setCheckable(True)
    entry.setChecked(checked)
    return entry


def menu(parent: QWidget, title: str, entries: Iterable[QAction | QMenu | None]) -> QMenu:
    made = QMenu(title, parent)
    fill_menu(made, entries)
    return made


def fill_menu(target: QMenu, entries: Iterable[QAction | QMenu | None]) -> None:
    """None is a separator."""
    target.clear()
    for entry in entries:
        if entry is None:
            target.addSeparator()
        else:
            target.addAction(entry.menuAction() if isinstance(entry, QMenu) else entry)


def button(source: QAction, text: str = "", *, primary: bool = False) -> QPushButton:
    """A push button that follows an action."""
    made = _following(lambda: source, [source], text, primary)
    if not primary:
        made.setIcon(source.icon())
    return made


def run_button(start: QAction, stop: QAction) -> QPushButton:
    """The main button of a workspace, which is `stop` while that is enabled. Being one widget, it keeps the focus."""
    return _following(lambda: stop if stop.isEnabled() else start, [start, stop], "", primary=True)


def _following(current: Callable[[], QAction], sources: list[QAction], text: str, primary: bool) -> QPushButton:
    made = QPushButton()
    made.setProperty("role", "primary" if primary else "")

    def follow() -> None:
        source = current()
        gap = "" if primary or source.icon().isNull() else " "
        made.setText(gap + (text or source.text().replace("&", "")))
        made.setEnabled(source.isEnabled())
        made.setToolTip(source.toolTip())

    follow()
    for source in sources:
        source.changed.connect(follow)
    made.clicked.connect(lambda: current().trigger())
    return made


def tool_button(source: QAction, *, text: bool = False, flat: bool = True) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(source)
    made.setProperty("role", "flat" if flat else "")
    made.setAccessibleName(source.iconText())
    made.setIconSize(QSize(17, 17))
    if text and not source.icon().isNull():
        made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    if source.menu() is not None:
        made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return made


def menu_button(source: QMenu, picture: str, tip: str) -> QPushButton:
    made = named(
        QPushButton(icon(picture), " " + source.title().replace("&", "")), source.title().replace("&", ""), tip
    )
    made.setMenu(source)
    made.setProperty("menu", True)
    return made


def combo(name: str, entries: Iterable[Sequence[object]], tip: str = "", empty: QComboBox | None = None) -> QComboBox:
    """Each entry is its value, its label, and optionally a line of explanation. `empty` is a list to fill."""
    made = _without_wheel(named(QComboBox() if empty is None else empty, name, tip))
    made.setMaxVisibleItems(24)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for value, text, *summary in entries:
        made.addItem(str(text), value)
        made.setItemData(made.count() - 1, tooltip("".join(map(str, summary))), Qt.ItemDataRole.ToolTipRole)
    return made


def choose(box: QComboBox, value: object) -> None:
    box.setCurrentIndex(max(0, box.findData(value)))


def number(
    name: str, low: float, high: float, decimals: int, step: float, tip: str = "", suffix: str = ""
) -> QDoubleSpinBox:
    made = QDoubleSpinBox(decimals=decimals, minimum=low, maximum=high, singleStep=step, suffix=suffix)
    made.setKeyboardTracking(False)
    made.setMinimumWidth(64)
    return _without_wheel(named(made, name, tip))


def slider(name: str, low: int, high: int, value: int, tip: str = "") -> QSlider:
    made = named(_JumpingSlider(Qt.Orientation.Horizontal), name, tip)
    made.setRange(low, high)
    made.setValue(value)
    return made


def check_box(text: str, tip: str, checked: bool = False) -> QCheckBox:
    made = named(QCheckBox(text), text, tip)
    made.setChecked(checked)
    return made


def progress_bar(name: str) -> QProgressBar:
    return named(QProgressBar(textVisible=False, maximum=1000), name)


def row(*items: Item, margin: int = 0, spacing: int = 8) -> QHBoxLayout:
    return _filled(QHBoxLayout(), items, margin, spacing)


def column(*items: Item, margin: int = 0, spacing: int = 8) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, margin, spacing)


def frame(layout: QBoxLayout, style: str = "") -> QFrame:
    made = QFrame()
    made.setObjectName(style)
    made.setLayout(layout)
    return made


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    return area


def splitter(name: str, *parts: tuple[QWidget, int, int], vertical: bool = False) -> QSplitter:
    """Each part is a widget, its first size and its stretch. The window remembers the sizes under `name`."""
    made = QSplitter(
        Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal, handleWidth=1, childrenCollapsible=False
    )
    made.setObjectName(name)
    for index, (widget, _, stretch) in enumerate(parts):
        made.addWidget(widget)
        made.setStretchFactor(index, stretch)
    made.setSizes([size for _, size, _ in parts])
    return made


def _filled(layout: B, items: Iterable[Item], margin: int, spacing: int) -> B:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        part, stretch = item if isinstance(item, tuple) else (item, 0)
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, stretch)
        else:
            layout.addLayout(part, stretch)
    return layout


class _JumpingSlider(QSlider):
    """A click on the track goes there, where Qt's own slider would move by one page."""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        span = self.width() - _HANDLE_WIDTH
        pointed = round(event.position().x()) - _HANDLE_WIDTH // 2
        handle = QStyle.sliderPositionFromValue(self.minimum(), self.maximum(), self.value(), span)
        if event.button() == Qt.MouseButton.LeftButton and abs(pointed - handle) > _HANDLE_WIDTH / 2:
            self.setValue(QStyle.sliderValueFromPosition(self.minimum(), self.maximum(), pointed, span))
        super().mousePressEvent(event)


class _WheelGuard(QObject):
    """Scrolling a panel must not change the settings that pass under the pointer."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QWidget) and not watched.hasFocus():
            event.ignore()
            return True
        return False


def _without_wheel(widget: W) -> W:
    widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    widget.installEventFilter(_WheelGuard(widget))
    return widget
