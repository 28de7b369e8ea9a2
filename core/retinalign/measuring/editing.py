"""Making and changing marks. Each function returns what the mark becomes; points are in its own image's pixels."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.shapes import Rings, as_ring, encloses, region_of, rings_of, subdivided
from retinalign.measuring.chart import Chart, PlacedMark
from retinalign.model.eye import Eye, new_id
from retinalign.model.mark import Mark, MarkKind

# Two outlines of different visits are of one lesion if they share this much of the smaller.
_MIN_SHARED_AREA = 0.3
# In pixels: points that add less than this to a shape are dropped.
_TOLERANCE = 0.05


def with_mark(eye: Eye, placed: PlacedMark) -> Eye:
    """It replaces one with its id, the eye's grid, or its image's outline of the same lesion."""
    new, images = placed.mark, []
    for index, image in enumerate(eye.images):
        marks = {mark.id: mark for mark in image.marks} | ({new.id: new} if index == placed.image else {})
        kept = (each for each in marks.values() if each is new or not _is_replaced(each, new, index == placed.image))
        images.append(dataclasses.replace(image, marks=tuple(kept)))
    return dataclasses.replace(eye, images=tuple(images))


def _is_replaced(old: Mark, new: Mark, is_on_same_image: bool) -> bool:
    return old.kind == new.kind == "grid" or (is_on_same_image and old.subject == new.subject)


def without_mark(eye: Eye, mark_id: str) -> Eye:
    images = (dataclasses.replace(each, marks=tuple(m for m in each.marks if m.id != mark_id)) for each in eye.images)
    return dataclasses.replace(eye, images=tuple(images))


def with_text(eye: Eye, named: Mark, text: str) -> Eye:
    """A lesion has one name at all its visits."""

    def renamed(marks: Iterable[Mark]) -> tuple[Mark, ...]:
        return tuple(dataclasses.replace(each, text=text) if each.subject == named.subject else each for each in marks)

    return dataclasses.replace(eye, images=tuple(dataclasses.replace(i, marks=renamed(i.marks)) for i in eye.images))


def new_mark(chart: Chart, image: int, kind: MarkKind, rings: Rings) -> PlacedMark:
    """An outline joins the lesion that it overlaps at another visit."""
    same = _same_lesion(chart, image, rings) if kind == "outline" else None
    number = 1 + max((each.mark.number for each in chart.marks if each.mark.kind == kind), default=0)
    if same is not None:
        return PlacedMark(image, Mark(new_id(), kind, same.number, rings, same.text, lesion=same.subject))
    return PlacedMark(image, Mark(new_id(), kind, number, rings))


def outline_through(points: Array) -> Rings:
    """Empty if they enclose nothing."""
    return rings_of(region_of([points]), _TOLERANCE)


def reshaped(placed: PlacedMark, rings: Iterable[Array]) -> PlacedMark:
    """A corrected copy is no longer a draft. Points that could not be mapped leave it as it was."""
    if not (given := list(rings)) or not all(np.isfinite(ring).all() for ring in given):
        return placed
    return placed._replace(mark=dataclasses.replace(placed.mark, rings=tuple(map(as_ring, given)), is_draft=False))


def combined(placed: PlacedMark, rings: Rings, *, subtract: bool) -> PlacedMark:
    own, other = region_of(placed.mark.rings), region_of(rings)
    region = own - other if subtract else own | other
    return (
        placed if math.isclose(region.area, own.area) else reshaped(placed, map(np.array, rings_of(region, _TOLERANCE)))
    )


def copied(chart: Chart, placed: PlacedMark, target: int) -> PlacedMark:
    rings = rings_of(_region_under(chart.aligned.mapping(placed.image, target), placed.mark.rings), 4 * _TOLERANCE)
    return PlacedMark(
        target, dataclasses.replace(placed.mark, id=new_id(), rings=rings, is_draft=True, lesion=placed.mark.subject)
    )


def is_other_visit(eye: Eye, first: int, second: int) -> bool:
    """By their dates, or without those if they are of one kind."""
    one, other = eye.images[first], eye.images[second]
    return first != second and (one.date != other.date if one.date and other.date else one.modality == other.modality)


def has_lesion(eye: Eye, image: int, mark: Mark) -> bool:
    return any(each.subject == mark.subject for each in eye.images[image].marks)


def is_outlined(eye: Eye, image: int, point: Point) -> bool:
    outlines = (mark for mark in eye.images[image].marks if mark.kind == "outline" and not mark.is_draft)
    return any(encloses([*map(np.array, mark.rings)], point) for mark in outlines)


def next_visit(chart: Chart, placed: PlacedMark) -> int | None:
    """The next image that is aligned with its own and lacks this lesion, of the same kind if there is one."""
    eye, own = chart.eye, placed.image
    later = [
        index
        for index in range(own + 1, len(eye.images))
        if is_other_visit(eye, own, index) and chart.between(own, index) and not has_lesion(eye, index, placed.mark)
    ]
    return min(later, key=lambda index: eye.images[index].modality != eye.images[own].modality, default=None)


def _region_under(mapping: Mapping, rings: Rings) -> Any:
    return region_of([mapping(subdivided(ring, closed=True)) for ring in rings])


def _same_lesion(chart: Chart, image: int, rings: Rings) -> Mark | None:
    taken = {mark.subject for mark in chart.eye.images[image].marks if mark.kind == "outline" and not mark.is_draft}
    region, best, found = region_of(rings), 0.0, None
    for source, mark in chart.marks:
        if mark.kind == "outline" and mark.subject not in taken and (mapping := chart.between(source, image)):
            other = _region_under(mapping, mark.rings)
            shared = (region & other).area
            if (
                shared > _MIN_SHARED_AREA * min(region.area, other.area)
                and (fit := shared / (region | other).area) > best
            ):
                best, found = fit, mark
    return found
