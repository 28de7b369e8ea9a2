"""Drawing a `Figure` with matplotlib: for a paper on white, or for the window on its dark surface."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from string import ascii_lowercase
from typing import Any

import numpy as np

from retinalign.display.figures import (
    RESULT_COLOUR,
    SERIES_COLOURS,
    TRAIL_COLOUR,
    TRUTH_COLOUR,
    Boxes,
    Curves,
    Figure,
    HeatMap,
    Photo,
)
from retinalign.errors import SettingsError
from retinalign.work import checkpoint

LINE_STYLES = ("-", "--", ":", "-.")
_DARK_SURFACE, _DARK_TEXT, _DARK_LINES = "#16181d", "#d5d9e0", "#5b6270"
_COMMON = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, which journals ask for and readers can search
    "svg.fonttype": "none",
    "svg.hashsalt": "retinalign",
    "text.parse_math": False,  # a user's label with dollar signs stays text
}
# For the scripts that matplotlib's own font lacks.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Arial Unicode MS")
_JOURNAL = {"font.size": 7, "axes.titlesize": 7.5, "legend.fontsize": 7, "figure.titlesize": 7.5}
FIGURE_WIDTHS_MM = (60, 400)
_MM_PER_INCH = 25.4
_INCHES_PER_LETTER = 0.06
_DARK = {
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), _DARK_SURFACE),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _DARK_TEXT),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _DARK_LINES),
}
# matplotlib's settings and font cache are shared by all threads.
_lock = threading.RLock()


@contextmanager
def styled(changes: dict[str, Any] | None = None) -> Iterator[None]:
    with _lock:
        import matplotlib
        import matplotlib.font_manager

        installed = set(matplotlib.font_manager.get_font_names())
        fonts = {"font.family": ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]}
        style: Any = _COMMON | fonts | (changes or {})
        with matplotlib.rc_context(style):
            yield


@contextmanager
def sheet(inches: tuple[float, float], changes: dict[str, Any] | None = None, kind: Any = None) -> Iterator[Any]:
    """An empty matplotlib figure in the product's style; save it inside the block."""
    with styled(changes):
        import matplotlib.figure

        yield (kind or matplotlib.figure.Figure)(inches, layout="constrained")


def encoded(drawn: Any, kind: str, dpi: float) -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def draw_figure(
    figure: Figure,
    kind: str = "png",
    *,
    dark: bool = False,
    inches: tuple[float, float] | None = None,
    dpi: float = 200,
    width_mm: float | None = None,
) -> bytes:
    """The bytes of a PNG, SVG or PDF."""
    with plotted(figure, dark=dark, inches=inches, width_mm=width_mm) as drawn:
        return encoded(drawn, kind, dpi)


@contextmanager
def plotted(
    figure: Figure,
    *,
    dark: bool = False,
    inches: tuple[float, float] | None = None,
    width_mm: float | None = None,
    kind: Any = None,
) -> Iterator[Any]:
    """On paper, several panels get letters. `width_mm` is a journal's, for which the text is smaller."""
    if width_mm is not None:
        narrowest, widest = FIGURE_WIDTHS_MM
        if not narrowest <= width_mm <= widest:
            raise SettingsError(f"A figure can be {narrowest} to {widest} mm wide, not {width_mm:g}.")
        figure, inches = figure.fitted_to(width_mm / _MM_PER_INCH)
    with sheet(inches or figure.inches, _DARK if dark else _JOURNAL if width_mm else None, kind) as drawn:
        if figure.title:
            drawn.suptitle(figure.title, fontweight="bold", wrap=True)
        scales: dict[Any, tuple[Any, str]] = {}
        # Pictures above plots are laid out apart, or they would give up the width that the plots' labels take.
        is_photo = [isinstance(panel, Photo) for panel in figure.panels]
        strips = drawn.subfigures(figure.rows) if all(is_photo[: figure.columns]) and not all(is_photo) else None
        for index, panel in enumerate(figure.panels):
            checkpoint()
            relief = isinstance(panel, HeatMap) and panel.relief is not None
            row, column = divmod(index, figure.columns)
            area, rows, place = (drawn, figure.rows, index) if strips is None else (strips[row], 1, column)
            axes = area.add_subplot(rows, figure.columns, place + 1, projection="3d" if relief else None)
            is_lettered = not dark and 1 < len(figure.panels) <= len(ascii_lowercase)
            letter = f"({ascii_lowercase[index]}) " if is_lettered else ""
            axes.set_title(letter + panel.title, loc="left" if is_lettered else "center")
            match panel:
                case Curves():
                    draw_curves(axes, panel)
                case HeatMap():
                    shown = (_relief if relief else _heat_map)(axes, panel)
                    scales |= {axes: (shown, panel.value_label)} if panel.has_colour_bar else {}
                    if figure.shares_axes:
                        axes.label_outer()
                case Boxes():
                    _boxes(axes, panel)
                case Photo():
                    axes.imshow(panel.pixels, cmap="gray", vmin=0, vmax=255)
                    axes.set_axis_off()
        _legend(drawn, on_maps=any(isinstance(panel, HeatMap) for panel in figure.panels))
        _colour_bars(scales)
        yield drawn


def _legend(drawn: Any, on_maps: bool) -> None:
    """One for all panels, and outside them, where it covers no data."""
    handles = {
        label: handle for axes in drawn.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if handles:
        # A map's white trail needs a dark plate.
        plate = {"frameon": True, "facecolor": "#333333", "edgecolor": "none", "labelcolor": "white"} if on_maps else {}
        width = drawn.get_figwidth()
        columns = max(1, int(width / (0.5 + _INCHES_PER_LETTER * max(map(len, handles)))))
        is_beside = len(handles) > 5 and width > 8
        place = {"loc": "outside right center"} if is_beside else {"loc": "outside lower center", "ncols": columns}
        drawn.legend(handles.values(), handles.keys(), **place, **plate)


def _colour_bars(scales: dict[Any, tuple[Any, str]]) -> None:
    """Maps on the same scale share one."""
    groups: dict[object, list[Any]] = {}
    for axes, (shown, label) in scales.items():
        groups.setdefault((label, shown.get_clim()), []).append(axes)
    for group in groups.values():
        shown, label = scales[group[0]]
        group[0].figure.colorbar(shown, ax=group, label=label, shrink=0.85)


def draw_curves(axes: Any, panel: Curves) -> None:
    for index, series in enumerate(panel.series):
        turn, place = divmod(index, len(SERIES_COLOURS))
        look = {"color": SERIES_COLOURS[place], "label": "" if panel.y_label.startswith(series.label) else series.label}
        if series.kind == "bars":
            axes.fill_between(series.x, series.y, step="mid", linewidth=0, **look)
        elif series.kind == "dots":
            axes.plot(series.x, series.y, ".", markersize=2.5, **look)
        elif series.kind == "joined dots":
            axes.plot(series.x, series.y, "o-", markersize=5, linewidth=1.4, **look)
        else:
            steps = "steps-post" if series.kind == "steps" else "default"
            axes.plot(series.x, series.y, LINE_STYLES[turn % len(LINE_STYLES)], linewidth=1.4, drawstyle=steps, **look)
    for index, rule in enumerate(panel.rules):
        axes.axvline(rule.x, color=rule.colour, linewidth=1, linestyle=LINE_STYLES[1 + index % 3], label=rule.label)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.from_zero:
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])


def _heat_map(axes: Any, panel: HeatMap) -> Any:
    left, right, first, last = panel.extent
    low, high = panel.levels
    shown = axes.imshow(
        panel.values,
        panel.colour_map,
        vmin=low,
        vmax=high,
        origin="lower",
        extent=panel.extent,
        aspect="equal" if panel.is_square else "auto",
        interpolation="bicubic" if panel.contours or panel.is_square else "nearest",
        interpolation_stage="rgba",
    )
    if panel.contours:
        axes.plot(*panel.contour_lines().T, color="black", alpha=0.35, linewidth=0.5)
    _marks(axes, panel)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xlim=(left, right))
    axes.set_ylim((first, last) if panel.y_up else (last, first))
    return shown


def _relief(axes: Any, panel: HeatMap) -> Any:
    (low, high), (azimuth, elevation) = panel.levels, panel.relief or (0, 0)
    x, y = np.meshgrid(panel.x, panel.y)
    axes.computed_zorder = False  # or the surface would hide the marks that lie on it
    shown = axes.plot_surface(x, y, panel.values, cmap=panel.colour_map, vmin=low, vmax=high, linewidth=0)
    _marks(axes, panel)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.invert_yaxis()
    axes.view_init(elevation, azimuth - 90)
    axes.set_box_aspect(None, zoom=0.88)
    return shown


def _marks(axes: Any, panel: HeatMap) -> None:
    def plot(places: Any, *style: str, **look: Any) -> None:
        if panel.relief is not None:
            places = [(*panel.pinned(place), panel.value_at(*place)) for place in places]
        axes.plot(*np.transpose(places), *style, **look)

    for each in (marker for marker in panel.markers if len(marker.points)):
        size = {".": 2, "^": 8, "*": 10}.get(each.symbol, 4)
        edge = {"markeredgewidth": 1.2} if each.symbol in "x." else {"markeredgecolor": "black", "markeredgewidth": 0.4}
        plot(each.points.tolist(), each.symbol, color=each.colour, markersize=size, label=each.label, **edge)
    if panel.trail is not None and len(panel.trail):
        plot(panel.trail, color=TRAIL_COLOUR, linewidth=0.8, label="Optimizer's trail")
    for label, place, marker, colour in (
        ("Result", panel.result, "o", RESULT_COLOUR),
        (
            panel.truth_label,
            panel.truth,
            "o" if any(each.symbol == "x" for each in panel.markers) else "x",
            TRUTH_COLOUR,
        ),
    ):
        if place is not None:
            look = {"color": colour, "fillstyle": "none", "markersize": 8, "markeredgewidth": 1.8, "clip_on": False}
            if panel.pinned(place) != place:
                label, marker = f"{label}, beyond the edge", "D"
            plot([panel.pinned(place)], marker, label=label, in_layout=False, **look)


def _boxes(axes: Any, panel: Boxes) -> None:
    samples = [values[np.isfinite(values)] for values in panel.samples.values()]
    lines = {"color": axes.xaxis.label.get_color()}
    axes.boxplot(
        samples,
        tick_labels=list(panel.samples),
        orientation="horizontal",
        showmeans=True,
        showfliers=False,
        widths=0.6,
        boxprops=lines,
        whiskerprops=lines,
        capprops=lines,
        medianprops={"color": SERIES_COLOURS[0], "linewidth": 2},
        meanprops={"marker": "*", "markerfacecolor": SERIES_COLOURS[1], "markeredgecolor": SERIES_COLOURS[1]},
    )
    for line, values in enumerate(samples, 1):
        spread = np.random.default_rng(line).uniform(-0.2, 0.2, len(values))
        look = {"color": lines["color"], "markersize": 3, "markeredgewidth": 0, "rasterized": len(values) > 500}
        axes.plot(values, line + spread, "o", alpha=0.4, **look)
    axes.invert_yaxis()
    # Under one decade, a logarithmic axis would have next to no ticks.
    if panel.is_logarithmic and any(np.any(values > 10) for values in samples):
        axes.set_xscale("symlog", linthresh=1)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=0)
    axes.set_xlabel(f"{panel.value_label}\nbar: median, star: mean")
