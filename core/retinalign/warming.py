"""Compiling the kernels, and importing the slow libraries, before they are needed."""

from collections.abc import Callable, Iterator

import numpy as np

from retinalign.density.table import FAMILIES
from retinalign.display.canvas import Canvas
from retinalign.display.figures import Figure, HeatMap
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.display.placed import Placed
from retinalign.display.plotting import draw_figure
from retinalign.display.relief import Camera, Relief
from retinalign.geometry.matrices import corners_of
from retinalign.geometry.spline import SplineField
from retinalign.geometry.thin_plate import fit_thin_plate
from retinalign.geometry.transform import IDENTITY
from retinalign.images.filters import shrink
from retinalign.images.image import Image
from retinalign.images.prepared import PreparedImage
from retinalign.registration.pipeline import assess, register
from retinalign.scoring.direct import plain_objective
from retinalign.storage.result_file import result_bytes
from retinalign.work import checkpoint, limit_threads


def warm_up(done: Callable[[int, int], None] = lambda step, steps: None) -> None:
    """Run every kernel on a small picture, those of a default registration first."""
    steps = 7 + len(FAMILIES)
    with limit_threads(1):
        for step, _ in enumerate(_steps(), 1):
            checkpoint()
            done(step, steps)


def _steps() -> Iterator[object]:
    pixels = np.random.default_rng(0).integers(30, 220, (32, 32), np.uint8).repeat(3, 0).repeat(3, 1)
    prepared = PreparedImage(Image(pixels))
    shrink(pixels, (9, 9))  # as for a larger image
    canvas, view = Canvas(prepared), Viewport.whole(pixels.shape)
    yield [Scene((Placed(canvas), Placed(canvas, IDENTITY))).render(view, Style(mode)) for mode in ("blend", "montage")]
    result = register(prepared, prepared, scale=1)
    # Only a part that does not hold reaches the kernels that match loose blocks.
    partly = np.where(np.arange(len(pixels)) < len(pixels) // 2, pixels, pixels.T)
    yield result_bytes(result.run), assess(prepared, partly, IDENTITY)
    corners = corners_of(canvas.shape)
    bent = SplineField.of(grid := result.survey.errors.grid, np.zeros((*grid.shape, 2)))
    for mapping in (bent, fit_thin_plate(corners, corners)):
        yield Scene((Placed(canvas), Placed(canvas, mapping))).render(view, Style())
    axis = np.arange(4.0)
    surface = HeatMap("", "", "", "", axis, axis, np.outer(axis, axis))
    yield Relief(surface).render(Camera(0, 30, 8, 8)), surface.contour_lines()
    yield PreparedImage(Image(pixels.astype(np.uint16)))
    for kind, family in FAMILIES.items():
        yield plain_objective(pixels, pixels, IDENTITY, f"{kind}:{family.offered[0]}", "ccre")(IDENTITY)
    yield [draw_figure(Figure("", (surface,)), kind, dpi=10) for kind in ("png", "pdf")]
