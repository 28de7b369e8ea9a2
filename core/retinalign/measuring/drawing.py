"""A chart's marks and layers as they appear in a picture of any of the eye's images."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from retinalign.arrays import Array
from retinalign.display.layers import label_colour
from retinalign.display.sketch import Dot, Sketch, Stroke, Tag, joined, moved
from retinalign.geometry.mapping import Point
from retinalign.geometry.shapes import as_ring, subdivided
from retinalign.measuring.chart import Chart, PlacedMark, Shown, rounded
from retinalign.measuring.editing import has_lesion, is_other_visit
from retinalign.measuring.sectors import SECTOR_MIDDLES, grid_lines, grid_of, sector_means
from retinalign.model.mark import Mark

MARK_COLOUR, GRID_COLOUR, SELECTED_COLOUR = "#ffe14d", "#e8eef5", "#5ee6ff"


def is_superseded(chart: Chart, placed: PlacedMark, shown: Shown) -> bool:
    """Whether the picture has a better outline of the same lesion: its own, or else that of the last earlier visit."""
    (image, mark), eye = placed, chart.eye
    if mark.kind != "outline" or image in shown:
        return False
    outlined_on = [at for at in range(len(eye.images)) if has_lesion(eye, at, mark) and chart.to_view(at, shown)]
    return image != max(
        outlined_on or [image], key=lambda at: (at in shown, not is_other_visit(eye, at, shown[0]), at < shown[0], at)
    )


def lines_of(chart: Chart, placed: PlacedMark) -> list[Array]:
    """In its own image's pixels."""
    mark = placed.mark
    if mark.kind == "grid" and (grid := grid_of(chart, placed)):
        return [grid.to_image(line) for line in grid_lines()]
    if mark.kind in ("pin", "grid"):
        return [np.array(mark.rings[0])]
    return [subdivided(ring, closed=mark.kind == "outline") for ring in mark.rings]


def _mark_sketch(chart: Chart, placed: PlacedMark, shown: Shown, *, is_selected: bool = False) -> Sketch:
    """An outline is dashed on another visit, and gives its area only on the image on which it was drawn."""
    (image, mark), mapping = placed, chart.to_view(placed.image, shown)
    if mapping is None:
        return ()
    colour = SELECTED_COLOUR if is_selected else GRID_COLOUR if mark.kind == "grid" else MARK_COLOUR
    lines = lines_of(chart, placed)
    if is_superseded(chart, placed, shown):
        return moved((Stroke(joined(lines), "#ffffff", 1.2, dashed=True, opacity=0.6),), mapping)
    if len(lines[0]) == 1:
        text = "The grid needs a scale" if mark.kind == "grid" else mark.text or str(mark.number)
        return moved((Dot(lines[0], colour), Tag(lines[0], text, colour, "right")), mapping)
    if mark.kind == "grid":
        return moved((Stroke(joined(lines), colour, 1.1), Dot(np.array(mark.rings[0]), colour, 2)), mapping)
    if mark.kind == "arrow":
        tail_y, tip_y = mapping(mark.rings[0])[:, 1]
        tags = [Tag(lines[0][:1], mark.text, colour, "above" if tail_y < tip_y else "below")] * bool(mark.text)
        return moved((Stroke(lines[0], colour, 2, ends="arrow"), *tags), mapping)
    size = chart.size(placed)
    if mark.kind == "ruler":
        rightmost = np.array([mark.rings[0][mapping(mark.rings[0])[:, 0].argmax()]])
        tag = Tag(rightmost, ": ".join(filter(None, (mark.text, str(size)))), colour, "right")
        return moved((Stroke(lines[0], colour, ends="ticks"), tag), mapping)
    is_from_other_visit = image not in shown and is_other_visit(chart.eye, image, shown[0])
    text = "a copy, to correct" if mark.is_draft else str(size)
    (stroke,) = moved((Stroke(joined(lines), colour, dashed=is_from_other_visit or mark.is_draft),), mapping)
    if image not in shown:
        return (stroke,)
    top = stroke.points[np.nan_to_num(stroke.points[:, 1], nan=np.inf).argmin()]
    return stroke, Tag(top[None], f"{mark.text or mark.number}: {text}", colour)


def _layers_sketch(chart: Chart, shown: Shown) -> Sketch:
    """With each mask's area, and in the grid the sector means of the topmost layer that has any."""
    parts: list[Stroke | Dot | Tag] = []
    for placed, mapping in chart.layers_in(shown):
        sizes = enumerate(chart.mask_sizes(placed).values())
        tags = (Tag(np.array([point]), str(size), label_colour(index)) for index, (size, point) in sizes)
        parts += moved((*placed.layer.sketch, *tags), mapping)
    return (*parts, *_sector_tags(chart, shown))


def _sector_tags(chart: Chart, shown: Shown) -> Iterator[Stroke | Dot | Tag]:
    grid = grid_of(chart)
    maps = [each for each, _ in chart.layers_in(shown) if each.layer.values is not None]
    if grid and maps and (mapping := chart.to_view(grid.image, shown)):
        means = sector_means(chart, grid, maps[-1])
        known = zip(grid.to_image(SECTOR_MIDDLES), [] if means is None else means, strict=False)
        tags = tuple(Tag(at[None], rounded(mean), side="on", needed=False) for at, mean in known if mean == mean)
        yield from moved(tags, mapping)


def without_drafts(chart: Chart) -> Chart:
    """For an export: nobody has yet looked at them."""
    images = (dataclasses.replace(i, marks=tuple(m for m in i.marks if not m.is_draft)) for i in chart.eye.images)
    return chart.updated(dataclasses.replace(chart.eye, images=tuple(images)))


def whole_sketch(chart: Chart, shown: Shown, *, with_layers: bool, selected: str | None = None) -> Sketch:
    """`selected` is the id of a mark."""

    def of(placed: PlacedMark) -> Sketch:
        is_selected, surroundings = placed.mark.id == selected, is_superseded(chart, placed, shown)
        key = (
            placed,
            *shown,
            is_selected,
            surroundings,
            is_other_visit(chart.eye, placed.image, shown[0]),
        )
        return chart.cached(key, lambda: _mark_sketch(chart, placed, shown, is_selected=is_selected))

    return *(_layers_sketch(chart, shown) if with_layers else ()), *(part for each in chart.marks for part in of(each))


def draft_sketch(chart: Chart, shown: Shown, points: list[Point], tool: str) -> Sketch:
    """A mark that is being drawn through these points of the view. A ruler shows its length already."""
    if len(points) < 2 or (under := chart.image_under(points[0], shown)) is None or tool == "outline":
        return (
            (Stroke(np.array(points), SELECTED_COLOUR), Dot(np.array(points[:1]), SELECTED_COLOUR, 3)) if points else ()
        )
    if not np.isfinite(ends := under[1].inverse([points[0], points[-1]])).all():
        return ()
    mark = Mark("", "ruler" if tool == "ruler" else "arrow", 0, (as_ring(ends),))
    return _mark_sketch(chart, PlacedMark(under[0], mark), shown, is_selected=True)


def values_under(chart: Chart, point: Point, shown: Shown, reach: float) -> str:
    """What the shown layers say at a point of the view. One of their points counts within `reach` of it."""
    texts = []
    for (_, link, layer), mapping in chart.layers_in(shown):
        if layer.spots is not None:
            distances = np.nan_to_num(np.hypot(*(mapping(layer.spots[:, :2]) - point).T), nan=np.inf)
            text = layer.spot_texts[distances.argmin()] if distances.min() <= reach else ""
        else:
            value = float(layer.values_at(mapping.inverse([point]))[0])
            is_mask = layer.labels is not None
            text = (
                "" if value != value or (is_mask and not value) else f"label {value:g}" if is_mask else rounded(value)
            )
        texts += [f"{link.name[:30]}: {text} {link.unit}".strip()] * bool(text)
    return " · ".join(texts)
