"""The measuring tools, and what can be done to the selected mark."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QPointF, Qt, Signal
from PySide6.QtGui import QAction, QActionGroup, QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QInputDialog, QLineEdit, QWidget

from retinalign.eyes.scales import TYPICAL_DISC_MM
from retinalign.measuring.chart import PlacedMark
from retinalign.measuring.editing import copied, next_visit, with_text, without_mark
from retinalign.model.mark import MAX_TEXT_LENGTH
from retinalign_app.widgets.controls import action, menu, named, switch
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.measuring.marks import Marks


class _ToolText(NamedTuple):
    label: str
    key: str
    hint: str


_TOOLS = {
    "select": _ToolText(
        "Select", "S", "Click a mark to select it, and drag it or its points. A right click shows more."
    ),
    "pin": _ToolText("Pin", "P", "Click a place to pin it on every image."),
    "arrow": _ToolText("Arrow", "A", "Drag from where the text goes to what it points at."),
    "ruler": _ToolText("Ruler", "R", "Drag from one end to the other."),
    "outline": _ToolText("Outline by hand", "O", "Drag around the lesion, or click its corners and press Enter."),
    "grow": _ToolText(
        "Outline from a click", "W", "Click inside a lesion. Click it at each visit, and its growth is measured."
    ),
    "grid": _ToolText("ETDRS grid", "G", "Click the fovea."),
}
_CORRECTING = "Drag the edge to correct it. Shift-drag adds a part, and Ctrl-drag cuts one off."


class MarkCommands(QObject):
    """`copied_to` has the index of an image."""

    copied_to = Signal(int)
    text_wanted = Signal()

    def __init__(self, context: Context, marks: Marks, host: QWidget) -> None:
        super().__init__(host)
        self._context, self._marks, self._host = context, marks, host
        group = QActionGroup(self)
        self.tools = {
            name: group.addAction(
                switch(action(self, text, partial(marks.use, name), key, name, f"{text}. {tip[:-1]}"))
            )
            for name, (text, key, tip) in _TOOLS.items()
        }
        self.text = action(self, "Edit its &text…\tEnter", self.text_wanted.emit)
        self.delete = self._entry("&Delete the mark\tDel", self._delete)
        self.copy = self._entry("&Copy to the next visit", self._copy, "Ctrl+J")
        self.confirm = self._entry("Confirm the copy as it is\tEnter", self._confirm)
        self.larger = action(self, "Grow the outline further", partial(marks.regrow, 1), "]")
        self.smaller = action(self, "Grow the outline less far", partial(marks.regrow, -1), "[")
        self.disc = self._entry("It spans the optic disc", partial(self._give_length, length=TYPICAL_DISC_MM))
        self.length = self._entry("Give its true length…", self._ask_length)
        self.next = action(self, "Select the &next mark", self._select_next, "N")
        self._of_outlines = [self.copy, self.confirm, self.larger, self.smaller]
        self._of_rulers = [self.disc, self.length]
        self._of_marks = [self.text, *self._of_outlines, *self._of_rulers, self.delete]
        self.menu = menu(host, "&Measure", [*self.tools.values(), None, self.next, *self._of_marks])
        self._popup = menu(host, "Mark", [])
        marks.changed.connect(self._follow)
        self._follow()

    def confine_keys(self) -> None:
        """To the host, for a workspace whose lists take letters too."""
        for entry in self.menu.actions():
            entry.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            self._host.addAction(entry)

    @property
    def hint(self) -> str:
        """What to do next."""
        chart, placed, tool = self._marks.chart, self._marks.selected, self._marks.tool
        if chart is None or placed is None or tool not in ("select", "grow"):
            return "" if tool == "select" else _TOOLS[tool].hint
        if placed.mark.is_draft:
            return f"A copy measures nothing until it is corrected, or confirmed with Enter. {_CORRECTING}"
        if (size := chart.size(placed)) and size.calibration is None:
            return chart.why_in_pixels(placed.image)
        if placed.mark.kind == "outline":
            keys = " ] and [ grow it more or less." * self.larger.isEnabled()
            return _CORRECTING + (keys or " Ctrl+J copies it to the next visit." * self.copy.isEnabled())
        return "Drag it, or move it with the arrow keys. Enter edits its text, and Delete removes it."

    def confirm_or_edit(self) -> None:
        (self.confirm if self.confirm.isEnabled() else self.text).trigger()

    def pop_up(self, view: QWidget, at: QPointF) -> None:
        self._popup.clear()
        self._popup.addActions([each for each in self._of_marks if each.isEnabled()] or [*self.tools.values()])
        self._popup.popup(view.mapToGlobal(at.toPoint()))

    def edit_text(self, placed: PlacedMark, view: QWidget, at: QPointF) -> None:
        def store(text: str) -> None:
            self._marks.edit("edit the text", lambda eye: with_text(eye, placed.mark, " ".join(text.split())))

        _TextBox(view, at, placed.mark.text, store)

    def _entry(self, text: str, run: Callable[[PlacedMark], None], keys: str | None = None) -> QAction:
        return action(self, text, lambda: run(self._marks.selected) if self._marks.selected else None, keys)

    def _follow(self) -> None:
        chart, placed = self._marks.chart, self._marks.selected
        kind = placed.mark.kind if placed else ""
        self.tools[self._marks.tool].setChecked(True)
        enabled = {
            (*self.tools.values(),): chart is not None,
            (self.next,): bool(chart and chart.marks),
            (self.delete,): placed is not None,
            (self.text,): kind not in ("", "grid"),
            (self.copy,): bool(chart and placed and kind == "outline" and next_visit(chart, placed) is not None),
            (self.confirm,): bool(placed and placed.mark.is_draft),
            (self.larger, self.smaller): bool(placed and placed.mark.id in self._marks.seeds),
            (*self._of_rulers,): kind == "ruler",
        }
        for entries, is_enabled in enabled.items():
            for entry in entries:
                entry.setEnabled(is_enabled)

    def _select_next(self) -> None:
        if marks := (self._marks.chart.marks if self._marks.chart else []):
            at = marks.index(self._marks.selected) if self._marks.selected else -1
            self._marks.select(marks[(at + 1) % len(marks)])
            self._marks.use("select")

    def _delete(self, placed: PlacedMark) -> None:
        self._marks.edit(f"delete {placed.mark.name.lower()}", lambda eye: without_mark(eye, placed.mark.id))

    def _copy(self, placed: PlacedMark) -> None:
        if (chart := self._marks.chart) and (target := next_visit(chart, placed)) is not None:
            self._marks.store("copy to the next visit", copied(chart, placed, target))
            self.copied_to.emit(target)

    def _confirm(self, placed: PlacedMark) -> None:
        self._marks.store("confirm the copy", placed._replace(mark=dataclasses.replace(placed.mark, is_draft=False)))

    def _ask_length(self, placed: PlacedMark) -> None:
        question = "The true length of this ruler in mm, or 0 to take no scale from it:"
        length, accepted = QInputDialog.getDouble(self._host, "Scale", question, placed.mark.known_mm or 0, 0, 50, 3)
        if accepted:
            self._give_length(placed, length)

    def _give_length(self, placed: PlacedMark, length: float) -> None:
        size = self._marks.chart and self._marks.chart.size(placed)
        if length and size and size.calibration and size.calibration.scale.at is None:
            self._context.notice.tell("An image of this eye states its scale there, so none is needed.", mark="info")
        else:
            self._marks.store(
                "give a scale", placed._replace(mark=dataclasses.replace(placed.mark, known_mm=length or None))
            )


class _TextBox(QLineEdit):
    """On the image, where the text will be."""

    def __init__(self, view: QWidget, at: QPointF, text: str, store: Callable[[str], None]) -> None:
        super().__init__(text, view, maxLength=MAX_TEXT_LENGTH, placeholderText="Type a text, and press Enter")
        named(self, "Text of the mark")
        self._view, self._store, self._is_open = view, store, True
        self.resize(min(230, view.width()), 26)
        left, top = round(at.x()) - self.width() // 2, round(at.y()) - 32
        self.move(min(max(left, 0), view.width() - self.width()), min(max(top, 0), view.height() - self.height()))
        self.editingFinished.connect(partial(self._close, True))
        self.selectAll()
        self.show()
        self.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self._close(False) if event.key() == Qt.Key.Key_Escape else super().keyPressEvent(event)
        event.accept()  # Enter must not go on to the view

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self._close(True)

    def _close(self, keep: bool) -> None:
        if self._is_open:
            self._is_open = False
            if self.hasFocus():
                self._view.setFocus()
            self.hide()
            self.deleteLater()
            if keep:
                self._store(self.text())
