"""Finding the A-scan under a point, and drawing scans: their lines on an image, and a B-scan's own marks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.display.footer import scale_bar
from retinalign.display.sketch import Dot, Sketch, Stroke, Tag, joined, moved
from retinalign.geometry.mapping import Point
from retinalign.images.image import Image
from retinalign.images.scans import THICKNESSES, Scan, mapped_thicknesses
from retinalign.measuring.chart import Chart, Shown

SCAN_COLOUR = "#55ff88"
_BOUNDARY_COLOURS = {"ILM": "#ff6b6b", "BM": "#5ee6ff", "RNFL": "#ffe14d"}
_OTHER_BOUNDARY = "#c9a0ff"
_POINTS_PER_LINE, _POINTS_PER_CIRCLE = 13, 97
# More lines would hide the retina, so those of a denser volume are fainter, and then fewer.
_MAX_CLEAR_LINES, _MAX_LINES = 12, 64
# Of the image's width: how far from a scan the pointer still finds it.
_REACH = 0.04


class ScanPlace(NamedTuple):
    scan: int
    a_scan: int


class ScanLines:
    """The scans of one image. Making this reads the file."""

    def __init__(self, image: Image) -> None:
        from scipy import spatial

        self.scans, self.problem, self._reach = image.scans, image.scan_problem, _REACH * max(image.shape)
        self.thicknesses = mapped_thicknesses(self.scans)
        self._starts = np.cumsum([0, *(len(scan.path) for scan in self.scans)])
        places = np.concatenate([np.empty((0, 2)), *(scan.path for scan in self.scans)])
        self._tree = spatial.KDTree(places, balanced_tree=False)

    @property
    def middle(self) -> ScanPlace:
        index = len(self.scans) // 2
        return ScanPlace(index, len(self.scans[index].path) // 2 if self.scans else 0)

    def nearest(self, point: Point | Array) -> ScanPlace | None:
        distance, index = self._tree.query(np.nan_to_num(point, nan=-1e6), distance_upper_bound=self._reach)
        scan = int(np.searchsorted(self._starts, index, side="right")) - 1
        return ScanPlace(scan, int(index - self._starts[scan])) if np.isfinite(distance) else None

    def stepped(self, place: ScanPlace, scans: int = 0, a_scans: int = 0) -> ScanPlace:
        scan = min(max(place.scan + scans, 0), len(self.scans) - 1)
        return ScanPlace(scan, min(max(place.a_scan + a_scans, 0), len(self.scans[scan].path) - 1))


@dataclass(frozen=True)
class ShownScan:
    """One place in the scans of the eye's image with this index."""

    image: int
    lines: ScanLines
    place: ScanPlace
    with_boundaries: bool = True

    @property
    def scan(self) -> Scan:
        return self.lines.scans[self.place.scan]

    @property
    def caption(self) -> str:
        thicknesses = {name: self.scan.thickness_um(*each)[self.place.a_scan] for name, each in THICKNESSES.items()}
        known = (f"{name.lower()} {value:.0f} µm" for name, value in thicknesses.items() if value == value)
        return " · ".join((f"B-scan {self.place.scan + 1} of {len(self.lines.scans)}", *known))

    def on_view(self, chart: Chart, shown: Shown) -> Sketch:
        """Faint lines for all the scans, a bright one for this, and a dot on its A-scan."""
        if (mapping := chart.to_view(self.image, shown)) is None:
            return ()
        scans, at = self.lines.scans, self.scan.path[self.place.a_scan]

        def faint_lines() -> Sketch:
            some = np.linspace(0, len(scans) - 1, min(len(scans), _MAX_LINES)).round().astype(int)
            lines = [_line(scans[index]) for index in some]
            ends = joined([lines[0], lines[-1], *(np.array([line[end] for line in lines]) for end in (0, -1))])
            if len(scans) <= _MAX_CLEAR_LINES:
                return moved((Stroke(joined(lines), SCAN_COLOUR, 1, opacity=0.5),), mapping)
            border = Stroke(ends, SCAN_COLOUR, 1, opacity=0.6)
            return moved((Stroke(joined(lines), SCAN_COLOUR, 1, opacity=0.13), border), mapping)

        own = Stroke(_line(self.scan), SCAN_COLOUR, 1.3), Dot(at[None], SCAN_COLOUR, 3.5)
        return *chart.cached((self.lines, self.image, *shown), faint_lines), *moved(own, mapping)


def _line(scan: Scan) -> Array:
    first, middle, last = scan.path[[0, len(scan.path) // 2, -1]]
    is_circle = np.hypot(*(last - first)) < np.hypot(*(middle - first))
    some = np.linspace(0, len(scan.path) - 1, _POINTS_PER_CIRCLE if is_circle else _POINTS_PER_LINE)
    return np.take(scan.path, some.round().astype(int), axis=0)


def scan_bytes(scan: Scan) -> Array:
    pixels = scan.pixels
    return pixels if pixels.dtype == np.uint8 else np.asarray(pixels * (255 / max(pixels.max(), 1)), np.uint8)


def retina_depth(pixels: Array) -> float:
    """The row about which a B-scan's signal lies."""
    weights = (pixels[:, ::4].astype(np.float32) ** 3).sum(axis=1) + 1e-6
    return float(weights @ np.arange(len(weights)) / weights.sum())


def b_scan_sketch(shown: ShownScan, depth: int) -> Sketch:
    """In the B-scan's pixels. The cursor is faint, so that what it points at shows through."""
    columns, a_scan = np.arange(len(shown.scan.path)), shown.place.a_scan
    boundaries = (
        Stroke(np.column_stack([columns + 0 * depths, depths]), _BOUNDARY_COLOURS.get(name, _OTHER_BOUNDARY), 1)
        for name, depths in shown.scan.layers.items()
        if shown.with_boundaries
    )
    return *boundaries, Stroke(np.array([(a_scan, -0.5), (a_scan, depth - 0.5)]), SCAN_COLOUR, 1.4, True, 0.75)


def b_scan_bars(mm_per_pixel: tuple[float, float], corner: Point, longest: float) -> Sketch:
    """Two bars of one true length from a corner of a picture, since a B-scan is drawn stretched in depth."""
    (x, y), (up, text) = corner, scale_bar(min(mm_per_pixel), longest)
    across, down = (up * min(mm_per_pixel) / mm for mm in mm_per_pixel)
    points = np.array([(x, y - down), (x, y), (x + across, y)])
    return Stroke(points, "#ffffff", 2), Tag(points[2:] - (0, 8), text, side="right")
