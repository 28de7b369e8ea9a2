"""One frame for all of an eye's images, solved from all their links at once so that errors do not pile up.

Each image's place in the frame is a B-spline of its own pixels. A link says that a point of one image and a point of
another have the same place, which is linear in the splines' coefficients.
"""

import functools
import math
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.eyes.links import Link, Linkage
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.spline import SplineField, SplineGrid
from retinalign.geometry.transform import Transform
from retinalign.images.image import ImageFacts
from retinalign.work import spread

# As many as a pair's local field has.
_CELLS = 16
# How freely an image bends where no link holds it, and over what share of its width a curve persists.
_BENDING, _PERSISTENCE = 0.35, 0.25
_RADIUS_IN_SIGMAS = 2.45
_MIN_STRETCH, _STIFFENING = 0.2, 30.0
# Of the links, for threads. It is fixed, so that the sums round alike on any number of cores.
_PARTS = 2


def solve_frame(linkage: Linkage) -> dict[int, Mapping]:
    """For each image of the eye, the mapping from its pixels to the frame: the anchor's pixels, made square."""
    from scipy import sparse

    anchor, *others = linkage.groups[0]
    spacing = linkage.facts[anchor].spacing_mm if others else None
    stretch = math.sqrt(spacing[0] / spacing[1]) if spacing else 1.0
    to_square = Transform.from_matrix(np.diag([stretch, 1 / stretch, 1]))
    if not others:
        return {anchor: to_square}
    grids = {index: _grid_over(linkage.facts[index]) for index in others}
    scales = {index: linkage.scale_of(index) for index in (anchor, *others)}
    links = [link for link in linkage.links if link.reference in scales]

    def normal_equations(some: list[Link]) -> tuple[Any, Array]:
        rows, targets = zip(*(_equations(link, grids, to_square, scales[link.reference]) for link in some), strict=True)
        design = sparse.vstack(rows, "csr")
        return design.T.tocsr() @ design, design.T @ np.vstack(targets)

    parts = spread(normal_equations, (links[first::_PARTS] for first in range(min(_PARTS, len(links)))))
    normal, right = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
    widths = [scales[index] * max(linkage.facts[index].shape) for index in others]
    prior = sparse.block_diag(
        [_bending(grids[index].shape) / width**2 for index, width in zip(others, widths, strict=True)]
    )
    for stiffness in _STIFFENING ** np.arange(6):
        mappings = _mappings(grids, _solved(normal + stiffness * prior, right))
        if all(field.keeps_stretch(_MIN_STRETCH) for field, _ in mappings.values()):
            break
    return {anchor: to_square} | {index: field.then(affine) for index, (field, affine) in mappings.items()}


def _grid_over(facts: ImageFacts) -> SplineGrid:
    size = np.array(facts.shape[::-1], float)
    return SplineGrid.over(np.zeros(2), size, np.full(2, size.max() / _CELLS))


def _equations(link: Link, grids: dict[int, SplineGrid], anchor: Mapping, scale: float) -> tuple[Any, Array]:
    """Rows over the coefficients of all the grids, and what they should come to, in standard deviations."""
    from scipy import sparse

    points, places, radii = link.matches
    weights = _RADIUS_IN_SIGMAS / (scale * radii[:, None])
    ends = {link.floating: (points, weights), link.reference: (places, -weights)}
    starts = dict(zip(grids, np.cumsum([0, *(math.prod(grid.shape) for grid in grids.values())]), strict=False))
    free = [_basis(grids[index], starts[index], *end) for index, end in ends.items() if index in grids]
    values, columns = (np.hstack(each) for each in zip(*free, strict=True))
    parts = values.ravel(), columns.ravel(), np.arange(len(points) + 1) * values.shape[1]
    rows = sparse.csr_array(parts, (len(points), sum(math.prod(grid.shape) for grid in grids.values())))
    known = [-weight * anchor(at) for index, (at, weight) in ends.items() if index not in grids]
    return rows, known[0] if known else np.zeros_like(points)


def _basis(grid: SplineGrid, start: int, points: Array, weights: Array) -> tuple[Array, Array]:
    """For each point, the weights of sixteen coefficients and their columns. The grid's first column is `start`."""
    firsts, values = grid.basis(points)
    return values * weights, start + firsts[:, None] + (np.arange(4)[:, None] * grid.shape[1] + np.arange(4)).ravel()


@functools.lru_cache(maxsize=16)
def _bending(shape: tuple[int, int]) -> Any:
    """The precision of the prior for a width of 1: second and third differences, which leave an affine map free."""
    from scipy import sparse

    def gram(size: int, order: int) -> Any:
        differences = np.diff(np.eye(size), order, axis=0)
        return sparse.csr_array(differences.T @ differences)

    rows, columns = shape
    second, third = (
        sum(math.comb(order, k) * sparse.kron(gram(rows, k), gram(columns, order - k)) for k in range(order + 1))
        for order in (2, 3)
    )
    return (second + third * (_PERSISTENCE * _CELLS) ** 2) * (_CELLS / _BENDING) ** 2


def _solved(matrix: Any, right: Array) -> Array:
    from scipy.sparse import linalg

    factors = linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return np.asarray(factors.solve(right))


def _mappings(grids: dict[int, SplineGrid], coefficients: Array) -> dict[int, tuple[SplineField, Transform]]:
    """Each spline as a local field and the affine map after it."""
    found, ends = {}, np.cumsum([math.prod(grid.shape) for grid in grids.values()])
    for (index, grid), places in zip(grids.items(), np.split(coefficients, ends[:-1]), strict=True):
        nodes = (np.argwhere(np.ones(grid.shape))[:, ::-1] - 1) * grid.spacing + grid.origin
        linear = np.linalg.lstsq(np.column_stack([nodes, np.ones(len(nodes))]), places)[0]
        affine = Transform.from_matrix(np.vstack([linear.T, (0, 0, 1)]))
        found[index] = SplineField.of(grid, affine.inverse(places) - nodes), affine
    return found
