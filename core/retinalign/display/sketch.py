"""Lines, dots and labels over a picture, as plain data, so that the window and an export draw the same."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from retinalign.arrays import Array
from retinalign.display.plotting import sheet
from retinalign.geometry.lattice import PointMap

# Sizes are in the pixels of a screen.
TEXT_SIZE, HALO_WIDTH = 13, 2.0
HALO_OPACITY = PLATE_OPACITY = 0.6
_ARROW_HEAD, _TICK, _GAP = 13, 5, 7
# Left, top, width and height.
Box = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Stroke:
    """A point that is NaN breaks the line. One that is not opaque has no dark halo."""

    points: Array
    colour: str
    width: float = 1.6
    dashed: bool = False
    opacity: float = 1.0
    ends: Literal["", "arrow", "ticks"] = ""


@dataclass(frozen=True, eq=False)
class Dot:
    points: Array
    colour: str
    radius: float = 4.0


@dataclass(frozen=True, eq=False)
class Tag:
    """Beside the one of its `points`. One that is not `needed` is left out where it would cover another."""

    points: Array
    text: str
    colour: str = "#ffffff"
    side: Literal["above", "below", "right", "on"] = "above"
    needed: bool = True


Sketch = tuple[Stroke | Dot | Tag, ...]


def joined(lines: list[Array]) -> Array:
    """As the points of one stroke."""
    return np.concatenate([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in lines)])


def moved(sketch: Sketch, mapping: PointMap) -> Sketch:
    """All points in one call, since a curved mapping costs as much for one point as for hundreds."""
    if not sketch:
        return ()
    points = np.concatenate([each.points for each in sketch])
    known = np.isfinite(points[:, 0])
    points[known] = mapping(points[known])
    parts = np.split(points, np.cumsum([len(each.points) for each in sketch])[:-1])
    return tuple(dataclasses.replace(each, points=part) for each, part in zip(sketch, parts, strict=True))


def with_ends(stroke: Stroke) -> Array:
    """Its points with its arrow head or its ticks. They must be in the pixels of a screen."""
    if not stroke.ends:
        return stroke.points
    first, last = stroke.points[[0, -1]] @ (1, 1j)
    along = (last - first) / (abs(last - first) or 1)
    head = [last - _ARROW_HEAD * along * np.exp(0.45j * np.array([1, 0, -1])) * (1, 0, 1)]
    ticks = [end + _TICK * along * np.array([1j, -1j]) for end in (first, last)]
    extra = [np.column_stack([each.real, each.imag]) for each in (head if stroke.ends == "arrow" else ticks)]
    return joined([stroke.points, *extra])


def tag_boxes(
    sketch: Sketch, width_of: Callable[[str], float], size: tuple[float, float], top: float = 0
) -> Iterator[tuple[Tag, Box]]:
    """Where each tag of a view goes: inside the view, below `top`, and clear of the others."""
    taken: list[Box] = []
    for tag in sorted((each for each in sketch if isinstance(each, Tag)), key=lambda each: not each.needed):
        (x, y), width, height = tag.points[0].tolist(), width_of(tag.text) + 10, TEXT_SIZE + 6
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            continue
        left = min(max(x + _GAP if tag.side == "right" else x - width / 2, 2), max(size[0] - width - 2, 2))
        wanted = y + {"above": -_GAP - height, "below": _GAP}.get(tag.side, -height / 2)
        tops = [wanted + step * (height + 1) for step in ((0, -1, 1, -2, 2) if tag.needed else (0,))]
        boxes = [(left, min(max(each, top + 2), size[1] - height - 2), width, height) for each in tops]
        free = [box for box in boxes if not any(_overlap(box, other) for other in taken)]
        if free or tag.needed:
            taken.append((free or boxes)[0])
            yield tag, taken[-1]


def _overlap(first: Box, second: Box) -> bool:
    return all(first[a] < second[a] + second[a + 2] and second[a] < first[a] + first[a + 2] for a in (0, 1))


def with_sketch(picture: Array, sketch: Sketch, magnification: float) -> Array:
    """RGB with a sketch that is in its pixels. Lines and text are `magnification` times as large as on a screen."""
    import PIL.Image
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    if not sketch:
        return picture
    # One point of the drawing is one pixel of a screen.
    size = picture.shape[1] / magnification, picture.shape[0] / magnification
    with sheet(((size[0] + 0.01) / 72, (size[1] + 0.01) / 72)) as page:
        page.set(dpi=72 * magnification, facecolor="none", layout_engine="none")
        axes = page.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
        axes.set_axis_off()
        canvas: Any = FigureCanvasAgg(page)
        _draw(axes, moved(sketch, lambda points: (points + 0.5) / magnification), size)
        canvas.draw()
        ink = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba()))
    drawn = PIL.Image.fromarray(picture).copy()  # Pillow may share the caller's pixels
    drawn.paste(ink, (0, 0), ink)
    return np.asarray(drawn)


def _draw(axes: Any, sketch: Sketch, size: tuple[float, float]) -> None:
    from matplotlib.font_manager import FontProperties
    from matplotlib.patches import Rectangle
    from matplotlib.patheffects import withStroke

    for each in sketch:
        if isinstance(each, Stroke):
            halo = (
                []
                if each.opacity < 1
                else [withStroke(linewidth=each.width + HALO_WIDTH, foreground=(0, 0, 0, HALO_OPACITY))]
            )
            look = {"color": each.colour, "linewidth": each.width, "alpha": each.opacity, "path_effects": halo}
            axes.plot(*with_ends(each).T, "--" if each.dashed else "-", **look)
        elif isinstance(each, Dot):
            axes.plot(*each.points.T, "o", color=each.colour, markersize=2 * each.radius, markeredgecolor="black")
    renderer, font = axes.figure.canvas.get_renderer(), FontProperties(size=TEXT_SIZE - 1)

    def width_of(text: str) -> float:
        return float(renderer.get_text_width_height_descent(text, font, False)[0] * 72 / axes.figure.dpi)

    for tag, (left, top, width, height) in tag_boxes(sketch, width_of, size):
        axes.add_patch(Rectangle((left, top), width, height, facecolor="black", alpha=PLATE_OPACITY, zorder=3))
        axes.text(left + 5, top + height / 2, tag.text, color=tag.colour, fontproperties=font, va="center", zorder=4)
