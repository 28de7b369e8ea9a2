"""All the measurements of a project as one table, with one value on each line."""

import math
from collections.abc import Iterator

from retinalign.errors import InputError
from retinalign.eyes.updating import Loader, in_one_frame
from retinalign.measuring.chart import Chart, Size
from retinalign.measuring.growth import growths
from retinalign.measuring.listing import all_sector_means, measurements
from retinalign.model.eye import Eye
from retinalign.model.image import SIDE_LABELS
from retinalign.model.project import Project
from retinalign.storage.layer_files import load_layer
from retinalign.work import checkpoint

_IMAGE_COLUMNS = ("eye", "side", "image", "kind", "day", "alignment")
_VALUE_COLUMNS = ("item", "text", "quantity", "value", "unit", "scale", "remark")
_NAMING_COLUMNS = ("eye_name", "label", "date")
_Line = tuple[int | None, tuple[object, ...]]


def has_measurements(eye: Eye) -> bool:
    return any(image.has_work for image in eye.images)


def measurement_table(project: Project, load: Loader, *, with_names: bool = False) -> list[tuple[object, ...]]:
    """Eyes and images go by their numbers and visits by days, unless `with_names` adds labels and dates."""
    rows: list[tuple[object, ...]] = [(*_IMAGE_COLUMNS, *_VALUE_COLUMNS, *_NAMING_COLUMNS * with_names)]
    for number, eye in ((number, eye) for number, eye in enumerate(project.eyes, 1) if has_measurements(eye)):
        checkpoint()
        layers, lost = {}, list[_Line]()
        for at, link in ((at, link) for at, each in enumerate(eye.images) for link in each.layers):
            try:
                layers[eye.images[at].link.key, link.content] = load_layer(
                    link, load(eye.images[at].link).prepared.image
                )
            except InputError as error:
                lost.append((at, (link.anonymous_name, *[""] * 5, str(error) if with_names else "could not be read")))
        chart = Chart(eye, in_one_frame(eye, load), layers)
        for index, values in (*_lines(chart), *lost):
            image = None if index is None else eye.images[index]
            side = SIDE_LABELS[(image and image.laterality) or eye.laterality]
            where = ("",) * 4
            if image and index is not None:
                where = index + 1, image.modality, eye.day_of(index), str(chart.aligned.verdicts[index])  # type: ignore[assignment]
            names = eye.title, image.label if image else "", str(image.date or "") if image else ""
            rows.append((number, side, *where, *values, *names * with_names))
    return rows


def _lines(chart: Chart) -> Iterator[_Line]:
    for image, name, text, size in measurements(chart):
        remark = "reaches the edge of the image" * size.is_cut
        yield (
            image,
            (name, text, "area" if size.is_area else "length", _value(size.value), _unit(size), _scale(size), remark),
        )
    for image, mark in chart.marks:
        if mark.is_draft:
            yield image, (mark.name, mark.text, "area", "", "", "", "a copy that nobody has corrected or confirmed")
        elif not chart.is_readable(image):
            yield image, (mark.name, mark.text, "", "", "", "", "its image could not be read")
    for growth in growths(chart):
        mark, size = growth.outlines[0].mark, growth.sizes[0]
        scale = "estimate" if growth.is_estimate else _scale(size)
        quantities = ("growth of area", _unit(size)), ("growth of square root of area", _unit(size)[:-1])
        remark = "over images " + " ".join(str(each.image + 1) for each in growth.outlines)
        for (quantity, unit), rate in zip(quantities, growth.rates or (), strict=False):
            yield None, (mark.name, mark.text, quantity, _value(rate), f"{unit}/year", scale, remark)
    for image, link, grid, means in all_sector_means(chart):
        name = f"{link.anonymous_name}{f' {chart.eye.images[image].layers.index(link) + 1}' * bool(link.file)}"
        for sector, mean in zip(grid.names, means.tolist(), strict=True):
            scale, remark = "estimate" if grid.is_estimate else "stated", "too few values" * math.isnan(mean)
            yield image, (name, "", f"mean, {sector.lower()}", _value(mean), link.unit.replace("µ", "u"), scale, remark)


def _value(value: float) -> float:
    return float(f"{value:.6g}")


def _unit(size: Size) -> str:
    """In ASCII, which every spreadsheet reads."""
    return size.unit.replace("²", "2")


def _scale(size: Size) -> str:
    return "none" if size.calibration is None else "estimate" if size.is_estimate else "stated"
