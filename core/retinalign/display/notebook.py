"""Results as matplotlib figures, which a notebook shows without pyplot."""

import dataclasses
import io

import matplotlib.figure

from retinalign.display.capture_figures import capture_map, conditions_of, curves_of
from retinalign.display.figures import Figure, Panel, Photo
from retinalign.display.overlay import Scene, Style
from retinalign.display.panels import convergence_panel, surface_grid, surface_panel
from retinalign.display.plotting import plotted, styled
from retinalign.registration.capture import Capture
from retinalign.registration.result import Result
from retinalign.scoring.surface import surface

_PICTURE_SIZE = 700
# Of the figure's width. More would make the text in a picture too small to read.
_PIXELS_PER_MM = 4


class Plot(matplotlib.figure.Figure):
    """A matplotlib figure that is saved with its fonts embedded, whatever the caller's own settings."""

    def savefig(self, *arguments, **options) -> None:  # type: ignore[no-untyped-def]
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def plot_of(figure: Figure, width_mm: float | None = None) -> Plot:
    with plotted(figure, width_mm=width_mm, kind=Plot) as drawn:
        assert isinstance(drawn, Plot)
        return drawn


def capture_plot(capture: Capture, width_mm: float | None) -> Plot:
    return plot_of(Figure(conditions_of(capture), (capture_map(capture), curves_of([capture])), 2), width_mm)


def result_plot(result: Result, width_mm: float | None) -> Plot:
    run, scene, objective = result.run, Scene.of(result, full_detail=False), result.objective
    is_hidden = any(image.hiding.is_doubtful for image in (result.reference, result.floating))
    modes = {} if is_hidden else {"Checkerboard": "checkerboard", "Expected error": "error"}
    longest = min(_PICTURE_SIZE, round(_PIXELS_PER_MM * width_mm)) if width_mm else _PICTURE_SIZE
    panels: list[Panel] = [
        Photo(title, scene.export(run.assessment, Style(mode), longest=longest)) for title, mode in modes.items()
    ]
    grid = surface_grid(objective, run.transform, (run.reference.shape, run.floating.shape))
    panels.append(
        surface_panel(
            grid,
            surface(objective, grid),
            objective.measure,
            steps=run.trace.steps,
            result=run.transform,
            title="Surface",
        )
    )
    if curves := convergence_panel(run.trace.steps, objective.measure):
        panels.append(dataclasses.replace(curves, title="Convergence"))
    return plot_of(Figure(f"{run.assessment.title}. {run.label}", tuple(panels), 2), width_mm)
