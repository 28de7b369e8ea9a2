"""The one-page PDF report of a pair. It shows only the fields of view, and no file name."""

import textwrap
from datetime import date
from typing import Any

from retinalign.arrays import Array
from retinalign.density.table import find_estimator
from retinalign.display.errors import describe_survey
from retinalign.display.footer import VERDICT_MARKS
from retinalign.display.overlay import Scene, Style
from retinalign.display.placed import Placed
from retinalign.display.plotting import encoded, sheet
from retinalign.geometry.accuracy import TransformErrors
from retinalign.geometry.placement import Placement
from retinalign.images.image import ImageFacts
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import label_of
from retinalign.scoring.measures import find_measure
from retinalign.version import __version__

DISCLAIMER = "Research software, not a certified medical device."
A4 = (8.27, 11.69)


def made_by() -> str:
    return f"Made on {date.today()} by Retinalign {__version__}. {DISCLAIMER}"


def describe_image(facts: ImageFacts) -> str:
    parts = [f"{facts.width} × {facts.height} px"]
    if facts.laterality:
        parts.append("right eye" if facts.laterality == "R" else "left eye")
    if facts.mm_per_pixel:
        parts.append(f"{1000 * facts.mm_per_pixel:.1f} µm/px")
    return ", ".join(parts)


def describe_errors(errors: TransformErrors, mm_per_pixel: float | None) -> str:
    def length(pixels: float) -> str:
        return f"{pixels:.1f} px" + (f" ({1000 * pixels * mm_per_pixel:.0f} µm)" if mm_per_pixel else "")

    landmarks = f"Landmark error {length(errors.landmark_mean)}"
    if errors.translation != errors.translation:
        return landmarks
    return f"{landmarks} · T {length(errors.translation)} · R {errors.rotation:.2f}° · Regerr {length(errors.corners)}"


def describe_run(run: Run) -> list[tuple[str, str]]:
    """The numbers and settings of a run, as labelled lines."""
    place, settings, survey = Placement(run.transform, run.floating.shape), run.settings, run.trusted_survey
    mirrored = ", mirrored" if run.assessment.mirrored else ""
    return [
        ("Transform", f"{run.model}{mirrored}; scale {place.scale:.4f}, rotation {place.angle:.2f}°"),
        ("SLO centre", f"at ({place.centre[0]:.1f}, {place.centre[1]:.1f}) px of the fundus"),
        ("Overlap", f"{run.assessment.overlap:.0%} of the SLO's field; vessel evidence {run.assessment.evidence:.0f}"),
        *([("Error", describe_survey(survey, run.mm_per_reference_pixel))] if survey else []),
        (label_of(find_measure, settings.measure), "none" if run.score is None else f"{run.score:.4f}"),
        (
            "Estimator",
            f"{label_of(find_estimator, settings.estimator)}, {run.bins[0].count} × {run.bins[1].count} bins",
        ),
        ("Settings", run.label),
        ("Effort", f"{run.evaluations:,} evaluations, {run.seconds:.2f} s, seed {settings.seed}"),
    ]


def pair_report(result: Result, errors: TransformErrors | None = None) -> bytes:
    run = result.run
    lines = describe_run(run)
    if errors is not None:
        lines.append(("Ground truth", describe_errors(errors, run.mm_per_reference_pixel)))
    with sheet(A4) as page:
        page.get_layout_engine().set(rect=(0.06, 0.04, 0.88, 0.92))
        areas = page.subplot_mosaic("hh;ab;ce;tt", height_ratios=(0.9, 3.6, 4, 2.4))
        for area in areas.values():
            area.set_axis_off()
        _text(areas["h"], 0, 1, "Retinal registration report", size=16, weight="bold")
        _text(
            areas["h"],
            0,
            0.55,
            f"{VERDICT_MARKS[result.verdict]} {run.assessment.title}",
            size=12,
            weight="bold",
        )
        _text(areas["h"], 0.26, 0.54, textwrap.fill(result.reason, 72), size=10)
        scene = Scene.of(result, full_detail=False).shared()
        for key, role, canvas in (("a", "Fundus", scene.reference), ("b", "SLO", scene.floating or scene.reference)):
            _picture(areas[key], Scene((Placed(canvas),)).render_whole(Style(), 700))
            areas[key].set_title(f"{role}\n{describe_image(canvas.prepared.image.facts)}")
        _picture(areas["c"], scene.export(run.assessment, Style("checkerboard"), longest=1100))
        areas["c"].set_title("Checkerboard: vessels should run on unbroken")
        _picture(areas["e"], scene.export(run.assessment, Style("error"), longest=900))
        areas["e"].set_title("Expected error; hatched where not verified")
        for index, (label, text) in enumerate(lines):
            _text(areas["t"], 0, 0.95 - index / 10, label, weight="bold")
            _text(areas["t"], 0.17, 0.95 - index / 10, text)
        _text(
            areas["t"],
            0,
            0.04,
            made_by(),
            size=8,
            color="#555555",
        )
        return encoded(page, "pdf", 200)


def _picture(area: Any, pixels: Array) -> None:
    area.imshow(pixels, interpolation="none")  # embedded as it is: resampling takes a second and 100 MB


def _text(area: Any, x: float, y: float, text: str, **look: Any) -> None:
    area.text(x, y, text, va="top", transform=area.transAxes, in_layout=False, **look)
