"""Plots as plain data, so that the screen, a PNG, an SVG and a CSV all show the same numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, final

import numpy as np

from retinalign.arrays import Array

# Okabe and Ito's colours, which stay apart under colour blindness, then a few more.
SERIES_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#b8a900", "#999999")
TRUTH_COLOUR, RESULT_COLOUR, TRAIL_COLOUR = "#ff5fb0", "#ff8c1a", "#ffffff"

# In inches, at the size of text that a journal takes.
_MIN_PANEL_WIDTH, _MIN_PANEL_HEIGHT = 1.6, 1.6

CsvRow = tuple[str, str, object, object, object]


@dataclass(frozen=True, eq=False)
class Series:
    label: str
    x: Array
    y: Array
    kind: Literal["line", "dots", "joined dots", "bars", "steps"] = "line"


@dataclass(frozen=True)
class VerticalLine:
    """A labelled vertical line."""

    label: str
    x: float
    colour: str = "#999999"


@final
@dataclass(frozen=True, eq=False)
class Curves:
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    rules: tuple[VerticalLine, ...] = ()
    from_zero: bool = False

    def rows(self) -> Iterator[CsvRow]:
        for series in self.series:
            yield from ((self.title, series.label, x, y, "") for x, y in zip(series.x, series.y, strict=True))
        yield from ((self.title, rule.label, rule.x, "", "") for rule in self.rules)


@dataclass(frozen=True, eq=False)
class Marker:
    """Places on a map, all with one symbol: a dot, a small dot, a cross, a square, a triangle or a star."""

    label: str
    points: Array
    symbol: Literal["o", ".", "x", "s", "^", "*"]
    colour: str


@dataclass(frozen=True, eq=False)
class HeatMap:
    """`values[row, column]` lies at `x[column]`, `y[row]`; y runs down, as in the images, unless `y_up`.

    With `relief`, an azimuth and an elevation in degrees, it is drawn in 3-D.
    """

    title: str
    x_label: str
    y_label: str
    value_label: str
    x: Array
    y: Array
    values: Array
    limits: tuple[float, float] | None = None
    trail: Array | None = None
    result: tuple[float, float] | None = None
    truth: tuple[float, float] | None = None
    contours: bool = True
    y_up: bool = False
    colour_map: str = "viridis"
    relief: tuple[float, float] | None = None
    markers: tuple[Marker, ...] = ()
    is_square: bool = False
    has_colour_bar: bool = True
    truth_label: str = "Ground truth"

    @property
    def levels(self) -> tuple[float, float]:
        return self.limits or value_range(self.values)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The outer edges of the cells: left, right, and the first and the last row's."""
        half_x, half_y = ((axis[-1] - axis[0]) / max(len(axis) - 1, 1) / 2 or 0.5 for axis in (self.x, self.y))
        return self.x[0] - half_x, self.x[-1] + half_x, self.y[0] - half_y, self.y[-1] + half_y

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    def pinned(self, place: tuple[float, float]) -> tuple[float, float]:
        """A place on the map, or for one beyond it the nearest on its edge."""
        left, right, first, last = self.extent
        return min(max(place[0], left), right), min(max(place[1], first), last)

    def value_at(self, x: float, y: float) -> float:
        return float(self.values[np.abs(self.y - y).argmin(), np.abs(self.x - x).argmin()])

    def contour_lines(self, count: int = 9) -> Array:
        """(N, 2) points along all the contours, with NaN between one line and the next."""
        import contourpy

        generator = contourpy.contour_generator(self.x, self.y, self.values, line_type="ChunkCombinedNan")
        levels = np.linspace(*self.levels, count + 2)[1:-1]
        lines = [np.asarray(chunk) for level in levels for chunk in generator.lines(level)[0] if chunk is not None]
        return np.concatenate([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in lines)])

    def rows(self) -> Iterator[CsvRow]:
        for (row, column), value in np.ndenumerate(self.values):
            yield self.title, self.value_label, self.x[column], self.y[row], value
        yield from ((self.title, "Trail", x, y, "") for x, y in ([] if self.trail is None else self.trail))
        yield from ((self.title, each.label, x, y, "") for each in self.markers for x, y in each.points)
        for label, place in (("Result", self.result), (self.truth_label, self.truth)):
            if place is not None:
                yield self.title, label, *place, ""


@dataclass(frozen=True, eq=False)
class Photo:
    title: str
    pixels: Array

    def rows(self) -> Iterator[CsvRow]:
        yield self.title, "Picture", "", "", ""


@dataclass(frozen=True, eq=False)
class Boxes:
    title: str
    value_label: str
    samples: dict[str, Array]
    is_logarithmic: bool = True

    def rows(self) -> Iterator[CsvRow]:
        for label, values in self.samples.items():
            yield from ((self.title, label, "", "", value) for value in values)


Panel = Curves | HeatMap | Photo | Boxes


@dataclass(frozen=True, eq=False)
class Figure:
    """With `shares_axes` its panels are square maps of one extent, and only the outer ones are labelled."""

    title: str
    panels: tuple[Panel, ...]
    columns: int = 1
    shares_axes: bool = False

    @property
    def rows(self) -> int:
        return -(-len(self.panels) // self.columns)

    @property
    def inches(self) -> tuple[float, float]:
        """Its size on paper."""
        if len(self.panels) > 1:
            return 3.7 * self.columns, 3.0 * self.rows + 0.3
        panel = self.panels[0]
        if isinstance(panel, Boxes):
            return 9.0, max(3.0, 1 + 0.22 * len(panel.samples))
        count = len(panel.series) if isinstance(panel, Curves) else 0
        return (6.8, 4.6) if count <= 4 else (10.5, max(4.6, 0.8 + 0.18 * count))

    def fitted_to(self, inches: float) -> tuple["Figure", tuple[float, float]]:
        """With no more columns than that width has room for, and its size then."""
        most = max(1, int(inches / _MIN_PANEL_WIDTH))
        if self.shares_axes:
            fitted = replace(self, columns=min(most, self.columns))
            return fitted, (inches, fitted.rows * ((inches - 0.6) / fitted.columns + 0.17) + 0.9 + 2.4 / inches)
        columns = next(each for each in range(min(most, self.columns), 0, -1) if self.columns % each == 0)
        fitted = replace(self, columns=columns)
        (width, height), least = fitted.inches, _MIN_PANEL_HEIGHT * fitted.rows + 0.6
        is_list = (len(self.panels) == 1 and height > 4.6) or isinstance(self.panels[0], Boxes)
        return fitted, (inches, max(height * (0.85 if is_list else inches / width), least))

    @property
    def min_inches(self) -> tuple[float, float]:
        """The size under which its labels would collide."""
        share = 0.68 if len(self.panels) > 1 else 0.9
        return self.inches[0] * share, self.inches[1] * share

    def table(self) -> list[tuple[object, ...]]:
        lines: list[tuple[object, ...]] = [("panel", "series", "x", "y", "value", "x axis", "y axis", "figure")]
        for panel in self.panels:
            axes = (panel.x_label, panel.y_label) if isinstance(panel, Curves | HeatMap) else ("", "")
            lines += [(*row, *axes, self.title) for row in panel.rows()]
        return lines


def value_range(*arrays: Array) -> tuple[float, float]:
    """The lowest and highest finite values, never equal."""
    finite = np.concatenate([values[np.isfinite(values)] for values in arrays])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    return low, max(high, low + 1e-9)
