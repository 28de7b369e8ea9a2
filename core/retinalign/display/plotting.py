"""Drawing a `Figure` with matplotlib: for a paper on white, or for the window on its dark surface."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
    "svg.fonttype": "none",
    "svg.hashsalt": "retinalign",
    "text.parse_math": False,  # a user's label with dollar signs stays text
}
_DARK = {
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), _DARK_SURFACE),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _DARK_TEXT),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _DARK_LINES),
}
# matplotlib's settings and font cache are shared by all threads.
_lock = threading.Lock()


@contextmanager
def sheet(inches: tuple[float, float], *, dark: bool = False) -> Iterator[Any]:
    """An empty matplotlib figure in the product's style; save it inside the block."""
    with _lock:
        import matplotlib
        import matplotlib.figure

        style: Any = _COMMON | (_DARK if dark else {})
        with matplotlib.rc_context(style):
            yield matplotlib.figure.Figure(inches, layout="constrained")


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
) -> bytes:
    """The bytes of a PNG, SVG or PDF."""
    with sheet(inches or figure.inches, dark=dark) as drawn:
        if figure.title:
            drawn.suptitle(figure.title, fontweight="bold")
        for index, panel in enumerate(figure.panels):
            checkpoint()
            relief = isinstance(panel, HeatMap) and panel.relief
            axes = drawn.add_subplot(figure.rows, figure.columns, index + 1, projection="3d" if relief else None)
            axes.set_title(panel.title)
            match panel:
                case Curves():
                    _curves(axes, panel)
                case HeatMap():
                    (_relief if relief else _heat_map)(axes, panel)
                case Boxes():
                    _boxes(axes, panel)
                case Photo():
                    axes.imshow(panel.pixels, cmap="gray", vmin=0, vmax=255)
                    axes.set_axis_off()
        return encoded(drawn, kind, dpi)


def _curves(axes: Any, panel: Curves) -> None:
    for index, series in enumerate(panel.series):
        turn, place = divmod(index, len(SERIES_COLOURS))
        look = {"color": SERIES_COLOURS[place], "label": series.label}
        if series.kind == "bars":
            axes.fill_between(series.x, series.y, step="mid", linewidth=0, **look)
        elif series.kind == "dots":
            axes.plot(series.x, series.y, ".", markersize=2.5, **look)
        else:
            steps = "steps-post" if series.kind == "steps" else "default"
            axes.plot(series.x, series.y, LINE_STYLES[turn % len(LINE_STYLES)], linewidth=1.4, drawstyle=steps, **look)
    for index, rule in enumerate(panel.rules):
        axes.axvline(rule.x, color=rule.colour, linewidth=1, linestyle=LINE_STYLES[1 + index % 3], label=rule.label)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if len(panel.series) > 4:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    elif any(item.label for item in panel.series) or any(rule.label for rule in panel.rules):
        axes.legend()


def _heat_map(axes: Any, panel: HeatMap) -> None:
    left, right, first, last = panel.extent
    low, high = panel.levels
    shown = axes.imshow(
        panel.values, panel.colour_map, vmin=low, vmax=high, origin="lower", extent=panel.extent, aspect="auto"
    )
    if panel.contours:
        axes.plot(*panel.contour_lines().T, color="black", alpha=0.35, linewidth=0.5)
    if panel.trail is not None and len(panel.trail):
        axes.plot(*panel.trail.T, color=TRAIL_COLOUR, linewidth=0.8, label="Optimizer's trail")
    for label, place, marker, colour in (
        ("Result", panel.result, "o", RESULT_COLOUR),
        ("Ground truth", panel.truth, "x", TRUTH_COLOUR),
    ):
        if place is not None:
            axes.plot(*place, marker, color=colour, fillstyle="none", markersize=8, markeredgewidth=1.8, label=label)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xlim=(left, right))
    axes.set_ylim((first, last) if panel.y_up else (last, first))
    axes.figure.colorbar(shown, ax=axes, label=panel.value_label)
    if axes.get_legend_handles_labels()[1]:
        axes.legend(frameon=True, facecolor="#333333", edgecolor="none", labelcolor="white", loc="upper right")


def _relief(axes: Any, panel: HeatMap) -> None:
    low, high = panel.levels
    x, y = np.meshgrid(panel.x, panel.y)
    shown = axes.plot_surface(x, y, panel.values, cmap=panel.colour_map, vmin=low, vmax=high, linewidth=0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.invert_yaxis()
    axes.figure.colorbar(shown, ax=axes, label=panel.value_label, shrink=0.7)


def _boxes(axes: Any, panel: Boxes) -> None:
    samples = [values[np.isfinite(values)] for values in panel.samples.values()]
    lines = {"color": axes.xaxis.label.get_color()}
    axes.boxplot(
        samples,
        tick_labels=list(panel.samples),
        orientation="horizontal",
        showmeans=True,
        widths=0.6,
        boxprops=lines,
        whiskerprops=lines,
        capprops=lines,
        medianprops={"color": SERIES_COLOURS[0], "linewidth": 2},
        meanprops={"marker": "*", "markerfacecolor": SERIES_COLOURS[1], "markeredgecolor": SERIES_COLOURS[1]},
        flierprops={"marker": "+", "markersize": 4, "markeredgecolor": lines["color"]},
    )
    axes.invert_yaxis()
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=0)
    axes.set_xlabel(f"{panel.value_label}; the bar is the median and the star the mean")
