"""Both images on one grid over their overlap, and how well their vessels agree there."""

import copy
import math
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import similarity_matrix
from retinalign.geometry.spline import SplineGrid
from retinalign.geometry.transform import IDENTITY
from retinalign.geometry.warp import warp_plane
from retinalign.images.features import orientation_field, without_trend
from retinalign.images.prepared import PreparedImage
from retinalign.images.ridges import ridges
from retinalign.lazy import cached_property
from retinalign.work import side_by_side

# With this much evidence, so many blocks match that a registration can leave out its cautious passes.
AMPLE_EVIDENCE = 50.0
# With less than this, the vessels do not match at all.
MIN_EVIDENCE = 8.0
_MIN_POINTS, _MIN_PIXELS = 12, 400
_MIN_GRID = 128
# The coarse grid sees through noise, and the fine one sees thin vessels.
_COARSE_GRID, _FINE_GRID = 150, 300
_OVERSAMPLING = 1.25
_CELLS_PER_FIELD = 25
_AMPLE_BREADTH = 7.0
_MAX_OPTICAL_DISTORTION = 1.4
_NEAR_SHIFTS = 8
_THREADED_PIXELS = 40_000
# A wild pose can stretch the overlap; its grid is then coarsened, not allowed to fill the memory.
_MAX_GRID_STRETCH = 2.5


class Overlap:
    """Where a pose lays the two fields on each other. Lengths are in floating pixels.

    `width` is that of the smaller field, as the root of its area, and `wider` that of the other.
    """

    def __init__(self, reference: PreparedImage, floating: PreparedImage, pose: Mapping) -> None:
        self.reference, self.floating, self.pose = reference, floating, pose
        shared = _overlap_points(reference, floating, pose)
        self.is_empty = len(shared) < _MIN_POINTS
        self.points = floating.points if self.is_empty else shared
        self.scale = float(np.clip(np.nan_to_num(pose.scale_at(self.points.mean(axis=0)), nan=1), 1e-3, 1e3))
        self.width, self.wider = sorted((floating.diameter, reference.diameter / self.scale))

    def under(self, pose: Mapping) -> "Overlap":
        return self if pose is self.pose else Overlap(self.reference, self.floating, pose)

    def whole(self) -> "Overlap":
        """Whatever regions the images were prepared with."""
        if not (self.reference.regions or self.floating.regions):
            return self
        return Overlap(self.reference.varied(regions=()), self.floating.varied(regions=()), self.pose)

    @property
    def stiffening(self) -> float:
        """How much smoother its distortion is than that of two whole fields: a small view spans less of the eye."""
        return math.sqrt(self.wider / self.width)

    @property
    def coarser_pixel(self) -> float:
        """The larger of the two images' pixels."""
        return max(self.floating.sharpest, self.reference.sharpest / self.scale)

    @property
    def resolution(self) -> int:
        """The largest span of a grid that both images can fill with detail."""
        return max(round(_OVERSAMPLING * self.width / self.coarser_pixel), _MIN_GRID)

    def spline_grid(self, cells_per_field: int, margin: float) -> SplineGrid:
        spacing = self.width / cells_per_field * np.diag(self.floating.from_square)[:2]
        low, high = self.bounds(margin)
        # A wild pose can stretch the overlap, and a fit's cost grows with the fourth power of the cells.
        return SplineGrid.over(low, high, spacing * max(1, ((high - low) / spacing).max() / (2 * cells_per_field)))

    @property
    def share(self) -> float:
        """Of the floating field."""
        return float(self.reference.covers(self.pose(self.floating.points)).mean())

    @cached_property
    def coarse(self) -> "Comparison":
        return Comparison(copy.copy(self), _COARSE_GRID, ALL_EDGES)  # a cycle would keep both images in memory

    @cached_property
    def fine(self) -> "Comparison":
        return Comparison(copy.copy(self), _FINE_GRID, ALL_EDGES)

    @property
    def evidence(self) -> float:
        return max(self.coarse.evidence, self.fine.evidence)

    def has_evidence(self, level: float) -> bool:
        """Quicker than comparing `evidence`, since the coarse grid mostly settles it."""
        return self.coarse.evidence >= level or self.fine.evidence >= level

    def bounds(self, margin: float) -> tuple[Array, Array]:
        """The corners of a box around it, within the floating image's frame. `margin` is a share of the width."""
        reach = (
            (margin + 1 / math.sqrt(len(self.floating.points))) * self.width * np.diag(self.floating.from_square)[:2]
        )
        low, high = self.points.min(axis=0) - reach, self.points.max(axis=0) + reach
        return np.maximum(low, 0), np.minimum(high, self.floating.image.shape[::-1])


class Edges(NamedTuple):
    """How an orientation field is made: its blur, its knee, and the blur of the trend that is taken off it."""

    sigma: float
    knee: float
    trend: float


# Every edge counts, which tells best whether two images are of one eye.
ALL_EDGES = Edges(1.0, 1.0, 4.0)
# The strongest thin edges decide, which places a block best.
VESSEL_EDGES = Edges(0.75, 6.0, 5.0)


class Side:
    """One image on the grid: its values, NaN where there are none, and their orientation field."""

    def __init__(self, values: Array, edges: Edges) -> None:
        self.values = values
        field, self.mask = orientation_field(values, edges.sigma, edges.knee)
        self.field = without_trend(field, self.mask, edges.trend)

    @cached_property
    def ridges(self) -> Array:
        return ridges(self.values)


class Comparison:
    """An overlap on a grid along the floating image's axes, on which the smaller field spans `size` pixels."""

    def __init__(self, overlap: Overlap, size: int, edges: Edges) -> None:
        reference, floating = overlap.reference, overlap.floating
        self.overlap, self.pose, self._size, self._edges = overlap, overlap.pose, size, edges
        low, high = overlap.bounds(1 / 30)
        extent = (high - low) * np.diag(floating.to_square)[:2]
        finest = min(floating.sharpest, reference.sharpest / overlap.scale, overlap.width / _MIN_GRID)
        self.pixel_size = max(overlap.width / size, finest, extent.max() / (_MAX_GRID_STRETCH * size))
        self.to_floating = similarity_matrix(self.pixel_size, target=low) @ floating.from_square
        # Even sides are the quickest to blur.
        width, height = (2 * np.ceil(extent / self.pixel_size / 2)).astype(int).clip(8).tolist()
        self.shape = height, width
        outline = low + (high - low) * np.argwhere(np.ones((3, 3))) / 2

        def floating_side() -> Side:
            plane = floating.close_up(self.pixel_size, outline)
            return Side(warp_plane(plane.values, IDENTITY, self.shape, plane.from_image, self.to_floating), edges)

        def reference_side() -> Side:
            self._plane = reference.close_up(self.pixel_size * overlap.scale, self.pose(outline))
            return self._reference_side()

        if width * height > _THREADED_PIXELS:
            self.floating, self.reference = side_by_side(floating_side, reference_side)
        else:
            self.floating, self.reference = floating_side(), reference_side()

    def _reference_side(self) -> Side:
        return Side(
            warp_plane(self._plane.values, self.pose, self.shape, self._plane.from_image, self.to_floating), self._edges
        )

    def under(self, pose: Mapping) -> "Comparison":
        """The same grid under a nearby pose, for half the work."""
        moved = copy.copy(self)
        moved.pose = pose
        moved.reference = moved._reference_side()
        for stale in ("both", "evidence"):
            moved.__dict__.pop(stale, None)
        return moved

    @cached_property
    def both(self) -> Array:
        """1 where both images have values, else 0."""
        return np.asarray(self.floating.mask * self.reference.mask)

    @cached_property
    def evidence(self) -> float:
        """The fields' normalised correlation over the overlap, times the root of its number of pixels.

        Different eyes score by laying a few large vessels on each other, and by bending to do so. The evidence is
        therefore discounted when few cells carry it, and when the pose distorts more than optics do.
        """
        count = float(self.both.sum())
        if count < _MIN_PIXELS:
            return 0.0
        products, energies = self.products(self.both)
        cells = cell_sums(products, max(4, self._size // _CELLS_PER_FIELD)).astype(float)
        correlation = cells.sum() / math.sqrt(energies + 1e-12)
        breadth = abs(cells.sum()) / math.sqrt((cells**2).sum() + 1e-12)
        return float(
            correlation
            * math.sqrt(count)
            * min(1, breadth / _AMPLE_BREADTH)
            * min(1, _MAX_OPTICAL_DISTORTION / self._distortion())
        )

    def _distortion(self) -> float:
        reference, floating = self.overlap.reference, self.overlap.floating
        points = self.overlap.points * np.diag(floating.to_square)[:2]
        return between_squares(reference, floating, self.pose).distortion(points)

    def chance_evidence(self) -> float:
        """The RMS of the evidence over all the wrong shifts, undiscounted. A few thick vessels raise it."""
        from scipy import fft

        first, second = self.floating.field * self.both, self.reference.field * self.both
        _, energies = self.products(self.both)
        products = fft.irfft2((fft.rfft2(first) * fft.rfft2(second).conj()).sum(axis=0), self.shape)
        rows, columns = (np.abs(fft.fftfreq(side, 1 / side)) >= _NEAR_SHIFTS for side in products.shape)
        power = float(np.mean(products[rows[:, None] | columns].astype(float) ** 2)) * products.size
        return math.sqrt((power + 1e-12) / energies)

    def correlation(self, within: Array) -> float:
        """Of the two fields, normalised, within a float32 mask."""
        products, energies = self.products(within)
        return float(products.sum()) / math.sqrt(energies + 1e-12)

    def products(self, within: Array) -> tuple[Array, float]:
        """Within a float32 mask: the plane of the two fields' products, and the product of their energies."""
        products = np.empty(self.shape, np.float32)
        first, second = (side.field.reshape(2, -1) for side in (self.floating, self.reference))
        return products, _multiply(first, second, within.ravel(), products.ravel())


def compare(
    reference: PreparedImage, floating: PreparedImage, pose: Mapping, size: int, edges: Edges = ALL_EDGES
) -> Comparison:
    return Comparison(Overlap(reference, floating, pose), size, edges)


def between_squares(reference: PreparedImage, floating: PreparedImage, pose: Mapping) -> Mapping:
    """The pose as it would be if both images had square pixels."""
    if reference.image.pixel_aspect == floating.image.pixel_aspect == 1:
        return pose
    return pose.after(floating.from_square).then(reference.to_square)


def _overlap_points(reference: PreparedImage, floating: PreparedImage, pose: Mapping) -> Array:
    """Evenly spread floating points that a pose puts inside the reference's field."""
    shared: Array = floating.points[reference.covers(pose(floating.points))]
    is_little = 0 < len(shared) < len(floating.points) / 4
    if is_little and reference.diameter < floating.diameter * pose.scale_at(shared.mean(axis=0)):
        # The reference is the smaller, so its own points lie closer together.
        others = pose.inverse(reference.points)
        others = others[floating.covers(others)]
        return others if len(others) > 2 * len(shared) else shared
    return shared


def cell_sums(plane: Array, cell: int) -> Array:
    rows, columns = (side // cell for side in plane.shape)
    bands = plane[: rows * cell, : columns * cell].reshape(rows, cell, columns * cell).sum(axis=1)
    cells: Array = bands.reshape(rows, columns, cell).sum(axis=2)
    return cells


@kernel
def _multiply(first: Array, second: Array, within: Array, products: Array) -> float:
    a, b, c, d, own, other = first[0], first[1], second[0], second[1], 0.0, 0.0
    for i in range(len(products)):
        products[i] = (a[i] * c[i] + b[i] * d[i]) * within[i]
        own += (a[i] * a[i] + b[i] * b[i]) * within[i]
        other += (c[i] * c[i] + d[i] * d[i]) * within[i]
    return own * other
