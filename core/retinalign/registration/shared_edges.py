"""A second guard against drawn graphics, for those that one image does not betray: blurred, thick or filled ones.

A match between two graphics rests on the edges that are the strongest in both images. A match between vessels goes
on in the fainter ones.
"""

import math

import numpy as np

from retinalign.arrays import Array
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


class SharedEdges:
    """The edges that are among the strongest in both images, under one pose."""

    def __init__(self, overlap: Overlap) -> None:
        self._overlap, self._comparison = overlap, (comparison := overlap.fine)
        sides = (comparison.reference, comparison.floating)
        (first, steepness), (second, other) = (_strongest_edges(side.values, comparison.both > 0) for side in sides)
        self._shared = first & second
        beside = comparison.both * ~dilated(self._shared, _AFFECTED)
        self.carry_the_match = _evidence(comparison, beside) < _MIN_SHARE_BESIDE * _evidence(
            comparison, comparison.both
        )
        self.are_drawn = self.carry_the_match and min(steepness, other) > _MAX_VESSEL_STEEPNESS

    def pixels(self) -> tuple[Array, Array]:
        """Where they lie among the working pixels of the reference and of the floating image."""
        overlap, to_grid = self._overlap, np.linalg.inv(self._comparison.to_floating)
        wide = eroded(dilated(self._shared, _LEFT_OUT + _MAX_STROKE_WIDTH - 1), _MAX_STROKE_WIDTH).astype(np.float32)

        def within(image: PreparedImage, to_floating: Mapping) -> Array:
            plane = image.plane(image.finest)
            return warp_plane(wide, to_floating, plane.values.shape, to_grid, plane.to_image) > 0.5

        return within(overlap.reference, overlap.pose.inverted()), within(overlap.floating, IDENTITY)


def _strongest_edges(values: Array, within: Array) -> tuple[Array, float]:
    """Where they are, and how many times steeper than the usual slope the very strongest are."""
    down, across = values[2:, 1:-1] - values[:-2, 1:-1], values[1:-1, 2:] - values[1:-1, :-2]
    slopes = np.zeros_like(values)
    np.fmax(np.sqrt(down * down + across * across), 0, out=slopes[1:-1, 1:-1])
    usual, strong, strongest = np.quantile(
        np.append(slopes[::2, ::2][within[::2, ::2]], 0), (0.6, 1 - _STRONGEST_SHARE, 0.99)
    )
    return slopes > strong, float(strongest / (usual + 1e-6))


def _evidence(comparison: Comparison, weights: Array) -> float:
    return comparison.correlation(weights) * math.sqrt(float(weights.sum()))
