"""A second guard against drawn graphics, for those that one image does not betray: blurred, faint or filled ones.

A match between two graphics rests on the edges that are the strongest in both images. A match between vessels goes
on in the fainter ones.
"""

import math

import numpy as np

from retinalign.arrays import Array, quantiles
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.transform import IDENTITY
from retinalign.geometry.warp import warp_plane
from retinalign.images.morphology import dilated, eroded
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import Comparison, Overlap

_STRONGEST_SHARE = 0.12
# In grid pixels: the width around an edge that its match affects, that is left out, and of a stroke that is filled.
_AFFECTED, _LEFT_OUT, _MAX_STROKE_WIDTH = 13, 7, 9
# A match that keeps less than this share of its evidence without those edges rests on them.
_MIN_SHARE_BESIDE = 0.2
# The strongest vessels' edges are less than this many times as steep as an image's usual slope.
_MAX_VESSEL_STEEPNESS = 10.0
# What is fixed to both frames, such as a watermark or a hair on the optics, matches with no turn and no bend: to within
# this many grid pixels, which two pictures of an eye hardly ever do. Under such a pose, this share makes it drawn.
_UPRIGHT, _MIN_UPRIGHT_SHARE_BESIDE = 0.3, 0.12
# Of a match between vessels, at most half this share is the same all along a row or a column.
_MAX_STRIPED_SHARE = 0.16
# In grid pixels. A shorter line counts for less, since one vessel can fill it.
_MIN_LINE = 100
# Of the overlap's extent. It takes in all of the grid.
_MARGIN_SHARE = 0.15


class SharedEdges:
    """The edges that are among the strongest in both images, under one pose."""

    def __init__(self, overlap: Overlap) -> None:
        self._overlap, self._comparison = overlap, (comparison := overlap.fine)
        sides = (comparison.reference, comparison.floating)
        (first, steepness), (second, other) = (_strongest_edges(side.values, comparison.both > 0) for side in sides)
        self._shared = first & second
        beside = comparison.both * ~dilated(self._shared, _AFFECTED)
        rest, whole = (_evidence(comparison, within) for within in (beside, comparison.both))
        self.carry_the_match = rest < _MIN_SHARE_BESIDE * whole
        is_fixed = rest < _MIN_UPRIGHT_SHARE_BESIDE * whole and _is_upright(comparison)
        self.are_drawn = is_fixed or (self.carry_the_match and min(steepness, other) > _MAX_VESSEL_STEEPNESS)

    def pixels(self) -> tuple[Array, Array]:
        """Where they lie among the working pixels of the reference and of the floating image."""
        overlap, to_grid = self._overlap, np.linalg.inv(self._comparison.to_floating)
        wide = eroded(dilated(self._shared, _LEFT_OUT + _MAX_STROKE_WIDTH - 1), _MAX_STROKE_WIDTH).astype(np.float32)

        def within(image: PreparedImage, to_floating: Mapping, outline: Array) -> Array:
            # Only around the overlap, since a curved pose is slow to invert.
            whole, margin = image.plane(image.finest), _MARGIN_SHARE * np.ptp(outline, axis=0)
            part = whole.cropped(outline.min(axis=0) - margin, outline.max(axis=0) + margin)
            left, top = np.rint((whole.from_image @ part.to_image)[:2, 2]).astype(int)
            found = np.zeros(whole.values.shape, bool)
            moved = warp_plane(wide, to_floating, part.values.shape, to_grid, part.to_image)
            found[top : top + moved.shape[0], left : left + moved.shape[1]] = moved > 0.5
            return found

        in_reference = within(overlap.reference, overlap.pose.inverted(), overlap.pose(overlap.points))
        return in_reference, within(overlap.floating, IDENTITY, overlap.points)


def is_striped(comparison: Comparison) -> bool:
    """Whether the match rests on what is the same all along rows or columns, as a sensor's own pattern is."""
    both = comparison.both
    first, second = (side.field * both for side in (comparison.reference, comparison.floating))
    along_lines = sum(
        (first.sum(axis) * second.sum(axis) / np.maximum(both.sum(axis), _MIN_LINE)).sum() for axis in (-1, -2)
    )
    return bool(along_lines > _MAX_STRIPED_SHARE * np.einsum("kyx,kyx->", first, second))


def _is_upright(comparison: Comparison) -> bool:
    """Whether the pose only shifts and stretches each axis."""
    overlap = comparison.overlap
    axes = zip(overlap.points.T, overlap.pose(overlap.points).T, strict=True)
    misfit = sum(np.var(mapped - np.polyval(np.polyfit(own, mapped, 1), own)) for own, mapped in axes)
    return math.sqrt(misfit) < _UPRIGHT * comparison.pixel_size * overlap.scale


def _strongest_edges(values: Array, within: Array) -> tuple[Array, float]:
    """Where they are, and how many times steeper than the usual slope the very strongest are."""
    down, across = values[2:, 1:-1] - values[:-2, 1:-1], values[1:-1, 2:] - values[1:-1, :-2]
    slopes = np.zeros_like(values)
    np.fmax(np.sqrt(down * down + across * across), 0, out=slopes[1:-1, 1:-1])
    usual, strong, strongest = quantiles(slopes[::2, ::2][within[::2, ::2]], (0.6, 1 - _STRONGEST_SHARE, 0.99))
    return slopes > strong, float(strongest / (usual + 1e-6))


def _evidence(comparison: Comparison, weights: Array) -> float:
    return comparison.correlation(weights) * math.sqrt(float(weights.sum()))
