"""All that an eye's marks and layers measure, in the order in which the window, the letter and the table give it."""

from typing import NamedTuple

from retinalign.arrays import Array
from retinalign.measuring.chart import Chart, Size
from retinalign.measuring.sectors import EtdrsGrid, grid_of, sector_means
from retinalign.model.image import LayerLink


class Measurement(NamedTuple):
    """`name` is the product's, and `text` the user's."""

    image: int
    name: str
    text: str
    size: Size


class SectorMeans(NamedTuple):
    image: int
    link: LayerLink
    grid: EtdrsGrid
    means: Array


def measurements(chart: Chart) -> list[Measurement]:
    """Of rulers, outlines and masks. A mask goes by its number, since its file's name may name the patient."""
    marks = sorted(chart.marks, key=lambda each: (each.mark.kind, each.mark.number))
    found = [
        Measurement(each.image, each.mark.name, each.mark.text, size) for each in marks if (size := chart.size(each))
    ]
    masks = [(at, link) for at, image in enumerate(chart.eye.images) for link in image.layers if link.kind == "mask"]
    for placed in (each for each in chart.layers if each.link.kind == "mask"):
        sizes, number = chart.mask_sizes(placed), masks.index((placed.image, placed.link)) + 1
        names = {label: f"Mask {number}{f', label {label}' * (len(sizes) > 1)}" for label in sizes}
        found += [Measurement(placed.image, names[label], "", size) for label, (size, _) in sizes.items()]
    return found


def all_sector_means(chart: Chart) -> list[SectorMeans]:
    if (grid := grid_of(chart)) is None:
        return []
    found = ((each, sector_means(chart, grid, each)) for each in chart.layers)
    return [SectorMeans(each.image, each.link, grid, means) for each, means in found if means is not None]
