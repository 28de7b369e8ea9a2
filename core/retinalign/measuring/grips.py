"""Picking a mark in a view, and moving it or one of its points."""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.shapes import area_of, dragged_smoothly, encloses, nearest_on
from retinalign.measuring.chart import Chart, PlacedMark, Shown
from retinalign.measuring.drawing import is_superseded, lines_of
from retinalign.measuring.editing import copied, is_other_visit, reshaped

# An outline with more points is smooth: it shows only some of them, and a point takes its neighbours along.
_MAX_CORNERS, _HANDLES_WHEN_SMOOTH = 24, 12
# In the pixels of the screen.
_NEAR, _PULL_REACH = 7.0, 60.0


@dataclass(frozen=True, eq=False)
class Grip:
    """`handle` is a ring and one of its points, or None for the whole mark. `pixel` is a screen's, in the view."""

    placed: PlacedMark
    to_view: Mapping
    pixel: float
    handle: tuple[int, int] | None = None

    def moved(self, start: Point, end: Point) -> PlacedMark:
        """As by a drag between two points of the view."""
        first, last = self.to_view.inverse([start, end])
        rings = [np.array(ring) for ring in self.placed.mark.rings]
        if self.handle is None:
            return reshaped(self.placed, (ring + last - first for ring in rings))
        which, index = self.handle
        if len(rings[which]) > _MAX_CORNERS:
            reach = _PULL_REACH * self.pixel / self.to_view.scale_at(rings[which][index])
            rings[which] = dragged_smoothly(
                rings[which], index, last - first, max(reach, 1.5 * np.hypot(*(last - first)))
            )
        else:
            rings[which][index] += last - first
        return reshaped(self.placed, rings)

    @property
    def point(self) -> Point:
        """In the view."""
        which, index = self.handle or (0, 0)
        x, y = self.to_view(self.placed.mark.rings[which][index]).tolist()
        return x, y


def handles_of(placed: PlacedMark) -> list[tuple[int, int]]:
    if placed.mark.kind in ("pin", "grid"):
        return []
    return [
        (which, index)
        for which, ring in enumerate(placed.mark.rings)
        for index in range(0, len(ring), 1 if len(ring) <= _MAX_CORNERS else len(ring) // _HANDLES_WHEN_SMOOTH)
    ]


def handle_points(placed: PlacedMark, to_view: Mapping) -> Array:
    return to_view(np.reshape([placed.mark.rings[which][index] for which, index in handles_of(placed)], (-1, 2)))


def needs_copy(chart: Chart, placed: PlacedMark, shown: Shown) -> bool:
    """To correct another visit's outline is to correct a copy of it on this one."""
    is_elsewhere = placed.mark.kind == "outline" and placed.image not in shown
    return is_elsewhere and is_other_visit(chart.eye, placed.image, shown[0])


def editable(chart: Chart, placed: PlacedMark, shown: Shown) -> tuple[PlacedMark, Mapping] | None:
    """With its mapping to the view."""
    if is_superseded(chart, placed, shown) or chart.to_view(placed.image, shown) is None:
        return None
    if needs_copy(chart, placed, shown):
        placed = copied(chart, placed, shown[0])
    return (placed, mapping) if (mapping := chart.to_view(placed.image, shown)) else None


def mark_at(
    chart: Chart, shown: Shown, point: Point, pixel: float, *, inside: bool = False, favoured: PlacedMark | None = None
) -> PlacedMark | None:
    """The one whose line is nearest, if any is near. With `inside`, else the favoured or the smallest around it."""
    near, around = [], []
    for placed in chart.marks:
        if (mapping := chart.to_view(placed.image, shown)) is None or is_superseded(chart, placed, shown):
            continue
        lines = [mapping(line) for line in lines_of(chart, placed)]
        centre = [mapping(placed.mark.rings[0])] * (placed.mark.kind == "grid")
        distance = min(nearest_on(line, point)[2] for line in (*lines, *centre))
        near += [(placed.image not in shown, distance, placed)] * (distance <= _NEAR * pixel)
        if inside and placed.mark.kind == "outline" and encloses(lines, point):
            around.append((placed != favoured, area_of(lines), placed))
    return min(near or around, key=lambda each: each[:2])[2] if near or around else None


def grip_at(placed: PlacedMark, to_view: Mapping, point: Point, pixel: float) -> Grip:
    """Of a point near the pointer. On an outline's side one is added, and anywhere else it is of the whole."""
    if placed.mark.kind in ("pin", "grid"):
        return Grip(placed, to_view, pixel)
    rings, own = [np.array(ring) for ring in placed.mark.rings], to_view.inverse(point)
    near = _NEAR * pixel / to_view.scale_at(own)
    sides = [nearest_on(np.vstack([ring, ring[:1]]), own) for ring in rings]
    which = min(range(len(rings)), key=lambda each: sides[each][2])
    (side, place, distance), corners = sides[which], np.hypot(*(rings[which] - own).T)
    if corners.min() <= near:
        return Grip(placed, to_view, pixel, (which, int(corners.argmin())))
    if placed.mark.kind != "outline" or not distance <= near:
        return Grip(placed, to_view, pixel)
    rings[which] = np.insert(rings[which], side + 1, place, axis=0)
    return Grip(reshaped(placed, rings), to_view, pixel, (which, side + 1))
