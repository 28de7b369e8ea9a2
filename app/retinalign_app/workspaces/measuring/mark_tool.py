"""The pointer and the keys on one view: drawing marks and correcting them."""

import math
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QPainter

from retinalign.display.sketch import Dot, Sketch, Tag, moved
from retinalign.geometry.mapping import Point
from retinalign.geometry.shapes import Rings, as_ring
from retinalign.measuring.chart import PlacedMark, Shown
from retinalign.measuring.drawing import SELECTED_COLOUR, draft_sketch, values_under, whole_sketch
from retinalign.measuring.editing import combined, outline_through
from retinalign.measuring.grips import Grip, editable, grip_at, handle_points, handles_of, mark_at, needs_copy
from retinalign_app.widgets.image_view import ARROWS, ImageView, Tool
from retinalign_app.widgets.sketch_painter import paint_sketch
from retinalign_app.workspaces.measuring.commands import MarkCommands
from retinalign_app.workspaces.measuring.marks import Marks, Seed
from retinalign_app.workspaces.measuring.scan_panel import ScanPanel

_SHIFT, _CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
# In the pixels of the screen.
_CLICK_TOLERANCE, _SPOT_REACH, _CAPTION_HEIGHT = 4, 9, 30


class MarkTool(Tool):
    """`shown` gives the indices of the images in the view, or none while it shows no aligned picture."""

    def __init__(
        self, view: ImageView, shown: Callable[[], Shown], marks: Marks, commands: MarkCommands, scans: ScanPanel
    ) -> None:
        self._view, self._images, self._marks, self._commands, self._scans = view, shown, marks, commands, scans
        # What is being drawn, in the view's points, with the index of the point at which this drag began.
        self._points: list[Point] = []
        self._first, self._drawn_with = 0, ("", tuple[int, ...]())
        self._start: Point = (0, 0)
        self._grip: Grip | None = None
        self._has_moved = False
        # While a part is added to an outline, or with True cut from it.
        self._subtracts: bool | None = None
        self._handle: tuple[str, int] = ("", 0)
        marks.changed.connect(self._follow)
        scans.changed.connect(view.update)
        view.hovered.connect(lambda point: scans.point_at(point, self.shown) if self.shown else None)

    @property
    def shown(self) -> Shown:
        return self._images() if self._marks.chart else ()

    @property
    def _pixel(self) -> float:
        return 1 / self._view.zoom

    def _follow(self) -> None:
        if self._drawn_with != (self._marks.tool, tuple(self.shown)):
            self._points, self._subtracts = [], None
        if self._grip is None or not self.shown:
            self._grip = None
            self._view.setCursor(
                Qt.CursorShape.ArrowCursor if self._marks.tool == "select" else Qt.CursorShape.CrossCursor
            )
        self._view.update()

    def _selection(self) -> Grip | None:
        chart, placed = self._marks.chart, self._marks.selected
        if not (chart and placed and self.shown and (found := editable(chart, placed, self.shown))):
            return None
        handles, (owner, number) = handles_of(found[0]), self._handle
        return Grip(
            *found, self._pixel, [None, *handles][number % (len(handles) + 1)] if owner == placed.mark.id else None
        )

    def grab(self, point: Point, modifiers: Qt.KeyboardModifier) -> bool:
        chart, tool, selected = self._marks.chart, self._marks.tool, self._marks.selected
        if chart is None or not self.shown:
            return False
        self._start, self._has_moved, self._drawn_with = point, False, (tool, tuple(self.shown))
        if not self._points and modifiers & (_SHIFT | _CONTROL) and selected and selected.mark.kind == "outline":
            self._subtracts = bool(modifiers & _CONTROL)
        elif not self._points and tool in ("select", "grow"):
            hit = mark_at(chart, self.shown, point, self._pixel)
            if hit is None and tool == "select" and selected and selected.image in self.shown:
                hit = selected if self._around(point) == selected else None
            if hit is None or (found := editable(chart, hit, self.shown)) is None:
                return False
            self._grip = grip_at(*found, point, self._pixel)
            return True
        elif tool in ("pin", "grid") or not (self._points or chart.image_under(point, self.shown)):
            return False
        self._first = len(self._points)
        self._points.append(point)
        return True

    def drag(self, point: Point) -> None:
        self._has_moved |= math.dist(point, self._start) > _CLICK_TOLERANCE * self._pixel
        if self._has_moved and self._grip:
            self._marks.preview(self._grip.moved(self._start, point))
        elif self._has_moved and self._points and (self._marks.tool == "outline" or self._subtracts is not None):
            self._points.append(point)

    def drop(self, point: Point) -> None:
        self.drag(point)
        grip, self._grip, points = self._grip, None, self._points
        if grip and self._has_moved:
            self._marks.store(f"move {grip.placed.mark.name.lower()}", grip.moved(self._start, point))
        elif grip:
            self.click(self._start)
        elif self._subtracts is not None:
            self._combine()
        elif points and self._marks.tool == "outline":
            is_closed = (
                len(points) > 3
                and min(math.dist(point, points[end]) for end in (0, -2)) <= 2 * _CLICK_TOLERANCE * self._pixel
            )
            if self._has_moved and not self._first:
                self._finish(points)
            elif is_closed and not self._has_moved:
                self._finish(points[:-1])
        elif points and math.dist(points[0], point) > _CLICK_TOLERANCE * self._pixel:
            self._finish([points[0], point])
        else:
            del points[1:]

    def click(self, point: Point) -> None:
        chart, tool = self._marks.chart, self._marks.tool
        if chart is None or not self.shown:
            return
        hit = mark_at(chart, self.shown, point, self._pixel, inside=True)
        is_outlined = hit and hit.mark.kind == "outline" and hit.image in self.shown and not hit.mark.is_draft
        if tool in ("pin", "grid"):
            self._finish([point])
        elif tool == "grow" and not is_outlined and (under := chart.image_under(point, self.shown)):
            self._marks.grow_new(Seed(chart.eye.images[under[0]].link, as_ring(under[1].inverse([point]))[0]))
        else:
            self._marks.select(hit)
            self._scans.hold()

    def right_click(self, point: Point) -> None:
        if self.shown:
            self._marks.select(self._around(point))
            self._commands.pop_up(self._view, self._view.to_view(point))

    def _around(self, point: Point) -> PlacedMark | None:
        chart, selected = self._marks.chart, self._marks.selected
        return mark_at(chart, self.shown, point, self._pixel, inside=True, favoured=selected) if chart else None

    def _finish(self, points: list[Point]) -> None:
        chart, tool, self._points = self._marks.chart, self._marks.tool, []
        if chart is None or (under := chart.image_under(points[0], self.shown)) is None:
            return
        own = under[1].inverse(points)
        rings = outline_through(own) if tool == "outline" else (as_ring(own),)
        if np.isfinite(own).all() and (placed := self._marks.add(under[0], tool, rings)):  # type: ignore[arg-type]
            self._marks.use("select")
            if tool == "arrow":
                self._commands.edit_text(placed, self._view, self._view.to_view(points[0]))

    def _combine(self) -> None:
        """A drag adds or cuts what it encloses, and a click the patch that it is in."""
        (points, self._points), (subtracts, self._subtracts) = (self._points, []), (bool(self._subtracts), None)
        if (chart := self._marks.chart) is None or (grip := self._selection()) is None:
            return

        is_new_copy = chart.find(grip.placed.mark.id) is None

        def store(image: int, rings: Rings) -> None:
            present = self._marks.stored and self._marks.stored.find(grip.placed.mark.id)
            if present or is_new_copy:
                placed = PlacedMark(image, (present or grip.placed).mark)
                self._marks.store("correct the outline", combined(placed, rings, subtract=subtracts))

        own = grip.to_view.inverse(points)
        if self._has_moved:
            store(grip.placed.image, outline_through(own))
        else:
            self._marks.grow(Seed(chart.eye.images[grip.placed.image].link, as_ring(own)[0]), store)

    def key(self, event: QKeyEvent) -> bool:
        key, marks, grip = event.key(), self._marks, self._selection()
        if not self.shown:
            return False
        if key == Qt.Key.Key_Space:
            self._click_by_key()
        elif key == Qt.Key.Key_Escape and self._points:
            self._points, self._subtracts = [], None
        elif key == Qt.Key.Key_Escape:
            marks.select(None) if marks.tool == "select" else marks.use("select")
        elif key in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            self._points.pop() if self._points else self._commands.delete.trigger()
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self._points:
            self._finish(self._points) if marks.tool == "outline" and len(self._points) > 2 else None
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and marks.selected:
            self._commands.confirm_or_edit()
        elif key == Qt.Key.Key_V and marks.selected:
            self._handle = marks.selected.mark.id, 1 + self._handle[1] * (self._handle[0] == marks.selected.mark.id)
        elif key in ARROWS and grip and marks.tool == "select":
            step = self._pixel * (10 if event.modifiers() & _SHIFT else 1)
            (x, y), (dx, dy) = grip.point, ARROWS[Qt.Key(key)]
            nudged = grip.moved((x, y), (x + step * dx, y + step * dy))
            self._handle = nudged.mark.id, self._handle[1] * (grip.handle is not None)
            marks.store(f"move {nudged.mark.name.lower()}", nudged, gesture=("nudge", nudged.mark.id))
        else:
            return False
        self._view.update()
        return True

    def _click_by_key(self) -> None:
        point = self._view.centre.x(), self._view.centre.y()
        self.drop(point) if self.grab(point, Qt.KeyboardModifier.NoModifier) else self.click(point)

    def readout(self, point: Point) -> str:
        if (chart := self._marks.chart) and self.shown and self._view.scene_style.shows_layers:
            return values_under(chart, point, self.shown, _SPOT_REACH * self._pixel)
        return ""

    @property
    def sketch(self) -> Sketch:
        """In the view's points."""
        chart, selected, scan, shown = self._marks.chart, self._marks.selected, self._scans.current, self.shown
        if chart is None or not shown:
            return ()
        own = whole_sketch(
            chart, shown, with_layers=self._view.scene_style.shows_layers, selected=selected and selected.mark.id
        )
        points = [*self._points, *[self._view.pointer] * bool(self._points)]
        is_outline = self._marks.tool == "outline" or self._subtracts is not None
        draft = draft_sketch(chart, shown, [*filter(None, points)], "outline" if is_outline else self._marks.tool)
        if self._points or self._grip:  # the labels would hide the edge that is being followed
            own = tuple(each for each in own if not isinstance(each, Tag) or each.colour == SELECTED_COLOUR)
        return *(scan.on_view(chart, shown) if scan else ()), *own, *draft, *self._handles

    def paint(self, painter: QPainter) -> None:
        view = self._view
        paint_sketch(painter, moved(self.sketch, view.to_pixels), view.pane, _CAPTION_HEIGHT)
        if self._marks.tool != "select" and view.hasFocus() and view.pointer is None and self.shown:
            view.paint_crosshair(painter, (view.centre.x(), view.centre.y()))

    @property
    def _handles(self) -> Sketch:
        chart, selected = self._marks.chart, self._marks.selected
        if not (chart and selected) or needs_copy(chart, selected, self.shown) or not (grip := self._selection()):
            return ()
        chosen = [Dot(np.array([grip.point]), "#ffffff", 5)] if grip.handle else []
        return Dot(handle_points(grip.placed, grip.to_view), SELECTED_COLOUR, 3), *chosen
