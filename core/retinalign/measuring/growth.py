"""How the area of each outlined lesion changes over the visits."""

from dataclasses import dataclass

import numpy as np

from retinalign.display.figures import Curves, Figure, Series
from retinalign.eyes.cards import MAX_PANES
from retinalign.eyes.scales import size_under
from retinalign.images.modality import are_alike
from retinalign.measuring.chart import Chart, PlacedMark, Size, rounded

DAYS_PER_YEAR = 365.25


@dataclass(frozen=True)
class Growth:
    """`sizes` are all in one unit: without a scale, the first visit's pixels. `years` is None if a date is missing."""

    title: str
    outlines: tuple[PlacedMark, ...]
    sizes: tuple[Size, ...]
    years: tuple[float, ...] | None
    is_of_one_kind: bool

    @property
    def is_estimate(self) -> bool:
        return any(size.is_estimate for size in self.sizes)

    @property
    def no_rate_reason(self) -> str:
        """Why it has no rate, if it has none."""
        causes = {
            "an outline reaches the edge of its image": any(size.is_cut for size in self.sizes),
            "the outlines are on different kinds of image": not self.is_of_one_kind,
            "the outlines rest on different scales": len(
                {size.calibration and size.calibration.scale for size in self.sizes}
            )
            > 1,
            "a visit has no date": self.years is None,
        }
        return next((text for text, applies in causes.items() if applies), "")

    @property
    def unit(self) -> str:
        return self.sizes[0].unit

    @property
    def rates(self) -> tuple[float, float] | None:
        """A year, of the area and of its square root, by least squares."""
        if self.years is None or self.no_rate_reason:
            return None
        areas = np.array([size.value for size in self.sizes])
        area, root = np.polyfit(self.years, np.column_stack([areas, np.sqrt(areas)]), 1)[0].tolist()
        return area, root

    @property
    def rate_texts(self) -> tuple[str, str] | None:
        rates = self.rates
        return rates and (f"{rounded(rates[0], '+')} {self.unit}", f"{rounded(rates[1], '+')} {self.unit[:-1]}")

    @property
    def summary(self) -> str:
        basis = " (estimate)" * self.is_estimate + " (in the first visit's pixels)" * (
            self.sizes[0].calibration is None
        )
        if (rates := self.rate_texts) is None:
            change = rounded(self.sizes[-1].value - self.sizes[0].value, "+")
            return f"{change} {self.unit} since the first{basis}. No rate: {self.no_rate_reason}."
        return f"{rates[0]} a year; √area {rates[1]} a year{basis}"


def growths(chart: Chart) -> list[Growth]:
    """Of the lesions that are outlined at two visits or more."""
    lesions: dict[str, list[PlacedMark]] = {}
    for each in sorted(chart.marks, key=lambda each: each.mark.number):
        if each.mark.kind == "outline" and not each.mark.is_draft and each.image in chart.aligned.to_frame:
            lesions.setdefault(each.mark.subject, []).append(each)
    visits = (_comparable(chart, outlines) for outlines in lesions.values())
    return [_growth(chart, outlines) for outlines in visits if len(outlines) > 1]


def outlined_visits(chart: Chart) -> list[int]:
    """The images on which growth is measured: all, or of many an even choice with the first and the last."""
    images = sorted({placed.image for growth in growths(chart) for placed in growth.outlines})
    return [images[round(at)] for at in np.linspace(0, len(images) - 1, min(len(images), MAX_PANES)).tolist()]


def _comparable(chart: Chart, outlines: list[PlacedMark]) -> list[PlacedMark]:
    """A lesion has another size in another kind of image, so the kind with the most visits is preferred."""
    kinds = [chart.eye.images[each.image].modality for each in outlines]
    groups = ([each for each, own in zip(outlines, kinds, strict=True) if are_alike(own, kind)] for kind in kinds)
    choices = [_one_for_each_day(chart, group) for group in (*groups, outlines)]
    return max(choices, key=lambda each: (len(each) > 1, _is_of_one_kind(chart, each), len(each)))


def _is_of_one_kind(chart: Chart, outlines: list[PlacedMark]) -> bool:
    kinds = {chart.eye.images[each.image].modality for each in outlines}
    return all(are_alike(one, other) for one in kinds for other in kinds)


def _one_for_each_day(chart: Chart, outlines: list[PlacedMark]) -> list[PlacedMark]:
    images = chart.eye.images
    days = {images[each.image].date or each.image: each for each in reversed(outlines)}
    ordered = sorted(days.values(), key=lambda each: each.image)
    is_dated = all(images[each.image].date for each in ordered)
    return sorted(ordered, key=lambda each: str(images[each.image].date)) if is_dated else ordered


def _growth(chart: Chart, outlines: list[PlacedMark]) -> Growth:
    sizes, first = [size for size in map(chart.size, outlines) if size], outlines[0].image
    if not all(size.calibration for size in sizes):
        areas = (size_under(chart.aligned.mapping(image, first), mark.rings, closed=True) for image, mark in outlines)
        sizes = [Size(area, True, None, size.is_cut) for area, size in zip(areas, sizes, strict=True)]
    dates = [date for each in outlines if (date := chart.eye.images[each.image].date)]
    years = tuple((date - dates[0]).days / DAYS_PER_YEAR for date in dates) if len(dates) == len(outlines) else None
    return Growth(outlines[0].mark.title, tuple(outlines), tuple(sizes), years, _is_of_one_kind(chart, outlines))


def growth_curves(found: list[Growth]) -> Curves:
    """Of those in the unit of the first."""
    alike = [each for each in found if each.unit == found[0].unit]
    is_dated = all(each.years for each in alike)
    series = []
    for each in alike:
        times = 12 * np.array(each.years) if is_dated else np.arange(len(each.sizes)) + 1.0
        series.append(Series(each.title, times, np.array([size.value for size in each.sizes]), "joined dots"))
    x_label = "Months since first outlined" if is_dated else "Visit"
    return Curves("", x_label, f"Area ({found[0].unit})", tuple(series), from_zero=True)


def growth_figure(found: list[Growth]) -> Figure | None:
    return Figure("", (growth_curves(found),)) if found else None
