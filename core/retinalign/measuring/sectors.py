"""The ETDRS grid: its lines, and the mean of a layer in each of its nine sectors."""

from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.lattice import every_pixel
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of, similarity_matrix
from retinalign.geometry.shapes import circle, subdivided
from retinalign.measuring.chart import Chart, PlacedLayer, PlacedMark

_RADII_MM = (0.5, 1.5, 3.0)
# Clockwise from the top of the image. A right eye's nose is to the right.
_QUADRANTS = {
    "R": ("superior", "nasal", "inferior", "temporal"),
    "L": ("superior", "temporal", "inferior", "nasal"),
    None: ("superior", "right", "inferior", "left"),
}
# An odd and an even count keep the samples off the diagonals, between two sectors.
_SAMPLES = (161, 160)
# A map must have values in this share of a sector for a mean to stand for it.
_MIN_COVERED_SHARE = 0.8
_SECTORS = 9
# In the grid's plane: the middle of each sector.
SECTOR_MIDDLES = np.array(
    [(0, 0), *((r * x, r * y) for r in (1.0, 2.25) for x, y in ((0, -1), (1, 0), (0, 1), (-1, 0)))]
)


@dataclass(frozen=True, eq=False)
class EtdrsGrid:
    """`to_image` leads from millimetres about its centre, upright as its image is, to that image's pixels."""

    image: int
    to_image: Mapping
    names: tuple[str, ...]
    is_estimate: bool


def grid_of(chart: Chart, placed: PlacedMark | None = None) -> EtdrsGrid | None:
    """Of a mark, or else the eye's own. None without a scale at its centre."""
    if (placed := placed or next((each for each in chart.marks if each.mark.kind == "grid"), None)) is None:
        return None
    sides = tuple(image.laterality for image in chart.eye.images)
    return chart.cached((placed, sides), lambda: _grid(chart, placed))


def _grid(chart: Chart, placed: PlacedMark) -> EtdrsGrid | None:
    centre = np.array(placed.mark.rings[0])
    if not chart.is_readable(placed.image) or (calibration := chart.scales.calibration(centre, placed.image)) is None:
        return None
    to_mm = calibration.to_mm.then(np.diag([-1.0 if calibration.to_mm.is_mirrored else 1, 1, 1]))
    to_image = to_mm.inverted().after(similarity_matrix(1, to_mm.angle_at(centre[0]), (0, 0), to_mm(centre[0])))
    if chart.scales.calibration(to_image(circle(_RADII_MM[1], 12)), placed.image) is None:
        return None
    joined = [index for index in range(len(chart.eye.images)) if chart.between(placed.image, index)]
    sides = {chart.eye.images[index].laterality for index in joined} - {None}
    quadrants = _QUADRANTS[sides.pop() if len(sides) == 1 else None]
    names = ("Centre", *(f"{ring} {quadrant}" for ring in ("Inner", "Outer") for quadrant in quadrants))
    outer = chart.scales.calibration(to_image(circle(_RADII_MM[-1], 12)), placed.image)
    return EtdrsGrid(placed.image, to_image, names, calibration.is_estimate or outer is None or outer.is_estimate)


def grid_lines() -> list[Array]:
    """In the grid's plane."""
    arms = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) / np.sqrt(2)
    spokes = [subdivided([_RADII_MM[0] * arm, _RADII_MM[-1] * arm])[::19] for arm in arms]
    return [*map(circle, _RADII_MM), *spokes]


def sector_means(chart: Chart, grid: EtdrsGrid, placed: PlacedLayer) -> Array | None:
    """In the order of the grid's names; NaN for a sector with too few values. None for a layer without values."""
    return chart.cached((grid, placed), lambda: _means(chart, grid, placed))


def _means(chart: Chart, grid: EtdrsGrid, placed: PlacedLayer) -> Array | None:
    layer, between = placed.layer, chart.between(grid.image, placed.image)
    if between is None or (layer.values is None and layer.spots is None):
        return None
    to_layer = grid.to_image.then(between)
    if layer.spots is not None:
        points, values = to_layer.inverse(layer.spots[:, :2]), layer.spots[:, 2]
    else:
        points = every_pixel(_sample_places, _SAMPLES).reshape(2, -1).T
        places = every_pixel(lambda cells: to_layer(_sample_places(cells)), _SAMPLES, step=8)
        values = layer.values_at(places.reshape(2, -1).T)
    sectors, known = _sectors_of(points), np.isfinite(values)
    counts, found, sums = (
        np.bincount(sectors, each, _SECTORS + 1)[:_SECTORS] for each in (None, known, np.nan_to_num(values))
    )
    return np.where((found > 0) & (found >= _MIN_COVERED_SHARE * counts), sums / np.maximum(found, 1), np.nan)


def _sample_places(cells: Array) -> Array:
    return np.asarray((cells - centre_of(_SAMPLES)) * 2 * _RADII_MM[-1] / min(_SAMPLES))


def _sectors_of(points: Array) -> Array:
    """The index of each point's sector, or `_SECTORS` beyond the grid."""
    x, y = np.nan_to_num(points, nan=1e6).T
    ring = np.searchsorted(_RADII_MM, np.hypot(x, y))
    quadrant = np.floor(np.arctan2(x, -y) / (np.pi / 2) + 0.5).astype(int) % 4
    return np.select([ring == 0, ring == 3], [0, _SECTORS], 4 * ring - 3 + quadrant)
