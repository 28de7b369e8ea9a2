"""The OCT scans that were taken along with an image, and where they lie on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Point
from retinalign.lazy import cached_property

# The boundaries between which each thickness is measured.
THICKNESSES = {"Retinal thickness": ("ILM", "BM"), "Nerve fibre layer": ("ILM", "RNFL")}

_MAP_POINTS_PER_SCAN, _MAP_SIZE = 192, 512
_MIN_SCANS_PER_MAP = 3


@dataclass(frozen=True, eq=False)
class Scan:
    """One OCT B-scan, whose pixels and boundaries are read from the file when they are asked for.

    Attributes
    ----------
    pixels : (depth, A-scans) array
        As a viewer shows them: bytes, or floats from 0 to 1. Those of a `.vol` are the fourth root of what is stored,
        and 0 where missing.
    path : (A-scans, 2) array
        Where each A-scan lies, as (x, y) in the pixels of the image.
    layers : dict of str to array
        By a boundary's name, its depth in pixels at each A-scan; NaN where it is missing.
    spacing_mm : (across, in depth)
        The size of a pixel, in mm.

    Methods
    -------
    thickness_um
    """

    path: Array = field(repr=False)
    spacing_mm: tuple[float, float]
    read_pixels: Callable[[], Array] = field(repr=False)
    read_layers: Callable[[], dict[str, Array]] = field(repr=False)

    @property
    def pixels(self) -> Array:
        """(depth, A-scans), as a viewer shows them: bytes, or floats from 0 to 1."""
        return self.read_pixels()

    @cached_property
    def layers(self) -> dict[str, Array]:
        """Each segmented boundary's depth in pixels at each A-scan, NaN where it is missing."""
        return {name: depths for name, depths in self.read_layers().items() if np.isfinite(depths).any()}

    def thickness_um(self, top: str = "ILM", bottom: str = "BM") -> Array:
        """Measure the distance between two boundaries.

        Parameters
        ----------
        top, bottom : str
            Names in `layers`.

        Returns
        -------
        (A-scans,) array
            In µm; NaN where either is missing.
        """
        missing = np.full(len(self.path), np.nan)
        return np.asarray(
            1000 * self.spacing_mm[1] * (self.layers.get(bottom, missing) - self.layers.get(top, missing))
        )


def scan_path(start: Point, end: Point, count: int, spacing_mm: tuple[float, float], *, is_circle: bool) -> Array:
    """From millimetres, counted from the image's corner, to its pixels.

    A circle's `end` is its centre. It starts on the temporal side, and passes above the centre first.
    """
    if is_circle:
        arm = complex(*start) - complex(*end)
        turns = np.arange(count) / count * (1 if arm.real < 0 else -1)
        places = complex(*end) + arm * np.exp(2j * np.pi * turns)
        return np.asarray(np.column_stack([places.real, places.imag]) / spacing_mm - 0.5)
    return np.linspace(start, end, count) / spacing_mm - 0.5


def spacing_along(path: Array, spacing_mm: tuple[float, float]) -> float:
    """The distance in mm from one A-scan to the next."""
    return float(np.hypot(*((path[1] - path[0]) * spacing_mm)))


def valid_depths(depths: Array, deepest: int) -> Array:
    """Heidelberg writes the largest float32 where a boundary is missing."""
    return np.where((depths >= 0) & (depths <= deepest), depths, np.nan).astype(float)


def mapped_thicknesses(scans: Sequence[Scan]) -> list[str]:
    """The names of those that the scans give over an area."""
    if len(scans) < _MIN_SCANS_PER_MAP:
        return []
    found = scans[len(scans) // 2].layers.keys() | scans[0].layers.keys()
    return [name for name, boundaries in THICKNESSES.items() if found.issuperset(boundaries)]


def thickness_map(scans: Sequence[Scan], name: str, shape: tuple[int, int]) -> Array:
    """In µm over an image's frame, interpolated between the scans, and NaN beyond them."""
    from scipy import interpolate, spatial

    kept = [np.linspace(0, len(scan.path) - 1, _MAP_POINTS_PER_SCAN).round().astype(int) for scan in scans]
    places = np.concatenate([scan.path[some] for scan, some in zip(scans, kept, strict=True)])
    values = [scan.thickness_um(*THICKNESSES[name])[some] for scan, some in zip(scans, kept, strict=True)]
    rows, columns = (round(side * _MAP_SIZE / max(shape)) for side in shape)
    ys, xs = ((np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip((rows, columns), shape, strict=True))
    try:
        between = interpolate.LinearNDInterpolator(places, np.concatenate(values))
    except spatial.QhullError:  # all the scans lie on one line
        return np.full((rows, columns), np.nan, np.float32)
    return np.asarray(between(*np.meshgrid(xs, ys)), np.float32)
