"""The page for a referral: chosen views, measurements, how far they can be trusted, and a comment."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.display.footer import VERDICT_MARKS, scale_bar
from retinalign.display.layers import ColourScale
from retinalign.display.plotting import draw_curves, sheet
from retinalign.display.report import A4
from retinalign.display.sketch import Stroke, Tag
from retinalign.eyes.change import CHANGE_KEY
from retinalign.measuring.chart import Chart, rounded
from retinalign.measuring.growth import DAYS_PER_YEAR, Growth, growth_curves, growths
from retinalign.measuring.listing import Measurement, SectorMeans, all_sector_means, measurements
from retinalign.measuring.scan_lines import ShownScan
from retinalign.registration.verdict import Verdict
from retinalign.sharing.page import LINE, MUTED, ROW, WIDTH, Pages, wrapped
from retinalign.sharing.views import Shot, b_scan_picture, shared_scene
from retinalign.work import spread

_TITLE = "Retinal imaging summary"
_SIDES = {"R": "Right eye (OD)", "L": "Left eye (OS)", None: "Side not recorded"}
_VERDICT_COLOURS = {"reliable": "#1b7a45", "check": "#9a6200", "failed": "#c62828"}
_DOTS_PER_INCH, _SCREEN_PIXELS_PER_INCH = 300, 118
# In inches.
_GAP, _CAPTION, _PLOT_HEIGHT, _MAX_PICTURE_HEIGHT, _MIN_PICTURE_HEIGHT, _SIGNATURE = 0.1, 0.4, 1.75, 4.0, 1.4, 0.65
_TABLE_BESIDE_PLOT, _B_SCAN_WIDTH, _TWO_PAGE_PICTURE = 4.05, 4.5, 2.6
# A shorter span is given in days, since whole months would be too coarse.
_MIN_YEARS_IN_MONTHS = 0.3
# At 8 points.
_LETTERS_PER_INCH = 15.5


@dataclass(frozen=True)
class Letter:
    """All of it is what the user typed or asked for, for this page alone."""

    patient: str = ""
    author: str = ""
    comment: str = ""
    with_dates: bool = False


class _CaptionedPicture(NamedTuple):
    pixels: Array
    caption: str
    verdict: str
    remark: str
    has_hidden: bool = False


def referral_pdf(chart: Chart, views: Sequence[Sequence[Shot]], letter: Letter, scan: ShownScan | None = None) -> bytes:
    """Each of the `views` starts a row of pictures."""
    found, listed, sectors = growths(chart), measurements(chart), all_sector_means(chart)
    shots, rows = [shot for view in views for shot in view], []
    for view in filter(None, views):
        columns = (4 if sum(map(bool, views)) + bool(scan) > 1 else 2) if len(view) == 4 else min(len(view), 3)
        draw = partial(_captioned_picture, chart, letter, scan, min(WIDTH / columns, _MAX_PICTURE_HEIGHT * 1.2))
        drawn = spread(draw, view)
        rows += [drawn[at : at + columns] for at in range(0, len(drawn), columns)]
    if scan:
        pixels = b_scan_picture(scan, round(_B_SCAN_WIDTH * _DOTS_PER_INCH), _DOTS_PER_INCH / _SCREEN_PIXELS_PER_INCH)
        rows.append([_CaptionedPicture(pixels, scan.caption.partition(" · ")[0], "", "Along the bright green line")])
    figures = [figure for row in rows for figure in row]
    notes = _notes(chart, shots, listed, found, sectors, any(each.has_hidden for each in figures))
    shown = {each: None for shot in shots for each, _ in chart.layers_in(shot.card.captioned) if each.layer.scale}
    scales = [(each.link.anonymous_name, each.layer.scale) for each in shown if each.layer.scale]
    texts = (f"{mark.name}: {mark.text}" for _, mark in chart.marks if mark.kind in ("pin", "arrow") and mark.text)
    pointed = "\n".join(texts)
    with sheet(A4) as first:
        pages = Pages(first)
        _header(pages, chart, letter, found)
        rest = 0.3 * len(scales) + _SIGNATURE + 0.15 + 0.8 * LINE * len(wrapped(notes, WIDTH, 8))
        rest += bool(listed) * (0.42 + max(ROW * (len(listed) + 1), _PLOT_HEIGHT * bool(found)))
        rest += 0.1 + LINE * len(wrapped(pointed, WIDTH, 9))
        rest += bool(sectors) * (0.42 + ROW * (len(sectors) + 2))
        rest += bool(letter.comment.strip()) * (0.42 + LINE * len(wrapped(letter.comment, WIDTH, 10)))
        _pictures(pages, rows, pages.room - rest)
        for name, scale in scales:
            _colour_bar(pages, name, scale)
        _measurements(pages, chart, letter, listed, found)
        _sectors(pages, sectors)
        if pointed:
            pages.y += 0.1
            pages.paragraph(pointed)
        if letter.comment.strip():
            pages.heading("Comment", LINE)
            pages.paragraph(letter.comment, 10)
        pages.y += 0.15
        pages.paragraph(notes, 8, color=MUTED)
        _signature(pages, letter)
        return pages.pdf(_TITLE)


def _captioned_picture(
    chart: Chart, letter: Letter, scan: ShownScan | None, inches: float, shot: Shot
) -> _CaptionedPicture:
    card, scene, view = shot.card, shared_scene(chart, shot, scan), shot.viewport(round(inches * _DOTS_PER_INCH))
    if mm := chart.mm_per_pixel(card.captioned):
        pane = dataclasses.replace(view, width=view.width // shot.style.panes)
        length, text = scale_bar(mm * view.step, pane.width / 4)
        ends = pane.to_image(np.array([(0, 0), (length, 0)]) + np.array([0.04 * pane.width, 0.96 * pane.height]))
        scene = dataclasses.replace(
            scene, sketch=(*scene.sketch, Stroke(ends, "#ffffff", 2), Tag(ends.mean(axis=0)[None], text))
        )
    style = dataclasses.replace(
        shot.style, screen_width=_SCREEN_PIXELS_PER_INCH * view.width / shot.style.panes / _DOTS_PER_INCH
    )
    visits = [_image_name(chart, letter, index) for index in card.captioned]
    caption = card.caption(chart.eye, anonymous=True) if card.is_montage else " + ".join(visits)
    verdict, is_alone = str(card.assessment.verdict), len(chart.eye.images) == 1
    state = {"reliable": "Aligned reliably", "check": "Alignment not confirmed", "failed": "Not aligned"}[verdict]
    state = card.assessment.title if card.assessment.unconfirmed else state
    return _CaptionedPicture(
        scene.render_rgb(view, style),
        caption,
        "" if is_alone else verdict,
        "" if is_alone else state,
        scene.hides_retina,
    )


def _image_name(chart: Chart, letter: Letter, index: int) -> str:
    image = chart.eye.images[index]
    return ", ".join(filter(None, (f"{index + 1}. {image.modality or 'Image'}", _when(chart, letter, index))))


def _when(chart: Chart, letter: Letter, index: int) -> str:
    return chart.eye.images[index].day if letter.with_dates else chart.eye.interval_of(index)


def _header(pages: Pages, chart: Chart, letter: Letter, found: list[Growth]) -> None:
    pages.text(0, pages.y, _TITLE, size=17, weight="bold")
    pages.text(WIDTH, pages.y + 0.06, _SIDES[chart.eye.laterality], size=12, weight="bold", ha="right")
    pages.y += 0.38
    pages.paragraph(f"Patient: {letter.patient.strip() or '_' * 46}", 10)
    pages.rule(pages.y + 0.03, colour="black", width=1)
    pages.y += 0.15
    for growth in found:
        span = "" if growth.years is None else f" over {_span(growth.years[-1])}"
        pages.paragraph(f"{growth.title}: from {growth.sizes[0]} to {growth.sizes[-1]}{span}", 10, weight="bold")
        pages.paragraph(growth.summary, 10)
        pages.y += 0.07


def _span(years: float) -> str:
    return f"{round(12 * years)} months" if years > _MIN_YEARS_IN_MONTHS else f"{round(DAYS_PER_YEAR * years)} days"


def _pictures(pages: Pages, rows: list[list[_CaptionedPicture]], room: float) -> None:
    """They shrink, within reason, if everything then fits on one page."""
    aspects = [max(each.pixels.shape[1] / each.pixels.shape[0] for each in row) for row in rows]
    widest = np.array([(WIDTH + _GAP) / len(row) - _GAP for row in rows]) / aspects
    limits = np.linspace(_MAX_PICTURE_HEIGHT, _MIN_PICTURE_HEIGHT, 30)
    tallest = next((each for each in limits if (np.minimum(widest, each) + _CAPTION).sum() <= room), _TWO_PAGE_PICTURE)
    for row, aspect, height in zip(rows, aspects, np.minimum(widest, tallest).tolist(), strict=True):
        pages.need(height + _CAPTION)
        cell, y = (WIDTH + _GAP) / len(row), pages.y + height
        size = min(8, max(5, 8 * _LETTERS_PER_INCH * (cell - _GAP) / max(len(each.caption) for each in row)))
        for column, figure in enumerate(row):
            middle = (column + 0.5) * cell - _GAP / 2
            axes = pages.axes(middle - height * aspect / 2, pages.y, height * aspect, height)
            axes.imshow(figure.pixels, interpolation="none")
            axes.set_axis_off()
            pages.text(middle, y + 0.05, figure.caption, size=size, ha="center")
            remark = f"{VERDICT_MARKS.get(figure.verdict, '')} {figure.remark}".strip()
            pages.text(
                middle, y + 0.2, remark, size=7.5, ha="center", color=_VERDICT_COLOURS.get(figure.verdict, MUTED)
            )
        pages.y = y + _CAPTION


def _colour_bar(pages: Pages, name: str, scale: ColourScale) -> None:
    pages.need(0.3)
    pages.text(0, pages.y + 0.04, name, size=8.5)
    pages.text(1.95, pages.y + 0.04, f"{scale.limits[0]:.4g}", size=8.5, ha="right")
    (axes := pages.axes(2, pages.y + 0.04, 2, 0.12)).imshow(scale.colours[None], aspect="auto")
    axes.set_axis_off()
    pages.text(4.05, pages.y + 0.04, f"{scale.limits[1]:.4g} {scale.unit}", size=8.5)
    pages.y += 0.3


def _measurements(pages: Pages, chart: Chart, letter: Letter, listed: list[Measurement], found: list[Growth]) -> None:
    if not listed:
        return
    pages.heading("Measurements", _PLOT_HEIGHT if found else 2 * ROW)
    top, width = pages.y, _TABLE_BESIDE_PLOT if found else WIDTH
    if found:
        axes = pages.axes(width + 0.7, top, WIDTH - width - 0.72, _PLOT_HEIGHT - 0.42)
        draw_curves(axes, curves := growth_curves(found))
        axes.tick_params(labelsize=8)
        axes.grid(axis="y", linewidth=0.4, color="#dddddd")
        if len(curves.series) > 1:
            axes.legend(axes.lines, [each.label for each in curves.series], fontsize=7)
    rows = [
        (
            each.text or each.name,
            str(each.image + 1),
            _when(chart, letter, each.image),
            str(each.size).replace(" (estimate)", "*"),
        )
        for each in listed
    ]
    pages.table(
        [("Mark", "Image", "Visit", "Size"), *rows], [0, *(width - x for x in (2.6, 2.05, 1.05, 0))], left_aligned=3
    )
    if pages.y > top:
        pages.y = max(pages.y, top + _PLOT_HEIGHT * bool(found))


def _sectors(pages: Pages, sectors: list[SectorMeans]) -> None:
    if not sectors:
        return
    pages.heading("Means in the ETDRS grid" + "*" * sectors[0].grid.is_estimate, 3 * ROW)
    edges = [0, *np.linspace(2.1, WIDTH, 10).tolist()]
    for ring, column in (("Inner ring", 4), ("Outer ring", 8)):
        pages.text(edges[column], pages.y + 0.04, ring, size=8.5, color=MUTED, ha="center")
    pages.y += ROW
    header = ["", "Centre", *(f"{name.split()[1][:3].capitalize()}." for name in sectors[0].grid.names[1:])]
    rows = [
        [f"{image + 1}. {link.anonymous_name}{f' ({link.unit})' * bool(link.unit)}"]
        + ["–" if np.isnan(mean) else rounded(mean) for mean in means]
        for image, link, _, means in sectors
    ]
    pages.table([header, *rows], edges)


def _notes(
    chart: Chart,
    shots: Sequence[Shot],
    listed: list[Measurement],
    found: list[Growth],
    sectors: list[SectorMeans],
    has_hidden: bool,
) -> str:
    sizes, verdicts = [each.size for each in listed], chart.aligned.verdicts
    stating = sorted({size.calibration.scale.image + 1 for size in sizes if size.calibration and not size.is_estimate})
    measured = {each.image for each in listed} | {index for each in sectors for index in (each.image, each.grid.image)}
    doubtful = sorted(index + 1 for index in measured if verdicts[index] != Verdict.RELIABLE)
    is_incomplete = len(chart.layers) < sum(len(image.layers) for image in chart.eye.images) or not all(
        chart.is_readable(each.image) for each in chart.marks
    )
    several = len(chart.eye.images) > 1
    sentences = {
        f"Millimetres rest on the scale that the device states for image {', '.join(map(str, stating))}.": bool(
            stating
        ),
        "* An estimate: the scale was given by hand, or is from just beyond its image.": any(
            each.is_estimate for each in sizes
        )
        or any(each.grid.is_estimate for each in sectors),
        "Some marks or layers are left out, since their files could not be read.": is_incomplete,
        "Sizes in px have no known scale, and are in their own image's pixels.": any(
            not size.calibration for size in sizes
        ),
        "≥ marks an area that reaches the edge of its image.": any(size.is_cut for size in sizes),
        "Rates are straight lines fitted through the outlined visits.": any(growth.rates for growth in found),
        "Black patches hide text or graphics that were on an image.": has_hidden,
        "A white dashed line is the outline at another visit.": bool(found and shots),
        f"Changes since the first visit: {CHANGE_KEY}.": any(
            shot.card.scene and shot.card.scene.change for shot in shots
        ),
        f"The alignment of image {', '.join(map(str, doubtful))} is not confirmed by its vessels.": bool(doubtful)
        and several,
    }
    return " ".join(text for text, applies in sentences.items() if applies)


def _signature(pages: Pages, letter: Letter) -> None:
    pages.need(_SIGNATURE)
    y = pages.y + max(pages.room - 0.25, _SIGNATURE - 0.25)
    signed = wrapped(f"Signed: {letter.author}" if letter.author.strip() else "Signed", 4.2, 8.5)[0]
    for text, left, right in ((signed, 0, 4.2), ("Date", 4.8, WIDTH)):
        pages.rule(y, left, right, MUTED)
        pages.text(left, y + 0.05, text, size=8.5, color=MUTED)
