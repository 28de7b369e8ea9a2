"""Lines and outlines in a plane. An outline is a set of closed rings, and a ring inside another is a hole."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.geometry.mapping import Point

Ring = tuple[Point, ...]
Rings = tuple[Ring, ...]

# A straight side bends under a curved mapping, so it is mapped in this many pieces or more.
_PIECES = 96
_STORED_DECIMALS = 3


def as_ring(points: ArrayLike) -> Ring:
    return tuple((x, y) for x, y in np.round(np.asarray(points, float), _STORED_DECIMALS).tolist())


def length_of(points: Array) -> float:
    return float(np.hypot(*np.diff(points, axis=0).T).sum())


def subdivided(points: ArrayLike, *, closed: bool = False) -> Array:
    """The same line with points along its long sides. A closed one ends where it starts."""
    corners = np.asarray(points, float)
    corners = np.vstack([corners, corners[:1]]) if closed else corners
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(corners, axis=0).T))])
    stops = np.union1d(along, np.linspace(0, along[-1], _PIECES))
    return np.column_stack([np.interp(stops, along, axis) for axis in corners.T])


def circle(radius: float, count: int = _PIECES) -> Array:
    """About the origin, and closed."""
    angles = np.linspace(0, 2 * np.pi, count + 1)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def region_of(rings: Sequence[ArrayLike]) -> Any:
    """As a shapely geometry. Every loop of a ring that crosses itself counts, and counts once."""
    import shapely

    given = (np.asarray(ring, float) for ring in rings)
    filled = (shapely.Polygon(ring) for ring in given if len(ring) > 2 and np.isfinite(ring).all())
    parts = (shapely.make_valid(each, method="structure", keep_collapsed=False) for each in filled)
    return functools.reduce(operator.xor, parts, shapely.Polygon())


def rings_of(region: Any, tolerance: float = 0.0) -> Rings:
    """The largest first, without the points that lie within `tolerance` of a straight side."""
    import shapely

    parts = sorted(shapely.get_parts(region.simplify(tolerance)), key=lambda part: -part.area)
    return tuple(as_ring(np.array(ring.coords[:-1])) for ring in shapely.get_rings(parts))


def area_of(rings: Sequence[ArrayLike]) -> float:
    return float(region_of(rings).area)


def encloses(rings: Sequence[ArrayLike], point: Point | Array) -> bool:
    import shapely

    return bool(shapely.contains_xy(region_of(rings), point[0], point[1]))


def nearest_on(points: Array, point: ArrayLike) -> tuple[int, Array, float]:
    """On the line through some points: the index at which the nearest side starts, the place, and its distance."""
    starts, sides = points[: max(len(points) - 1, 1)], np.diff(points, axis=0) if len(points) > 1 else 0 * points
    shares = np.clip(((point - starts) * sides).sum(axis=1) / np.maximum((sides**2).sum(axis=1), 1e-12), 0, 1)
    places = starts + shares[:, None] * sides
    distances = np.nan_to_num(np.hypot(*(places - point).T), nan=np.inf)
    index = int(distances.argmin())
    return index, places[index], float(distances[index])


def dragged_smoothly(ring: ArrayLike, index: int, shift: ArrayLike, reach: float) -> Array:
    """With one point moved, and its neighbours by less and less, up to `reach` along the ring."""
    points = np.asarray(ring, float)
    along = np.concatenate([[0], np.cumsum(np.hypot(*(np.roll(points, -1, axis=0) - points).T))])
    distances = np.abs(along[:-1] - along[index])
    shares = np.minimum(np.minimum(distances, along[-1] - distances) / min(reach, along[-1] / 4), 1)
    return np.asarray(points + np.cos(np.pi / 2 * shares)[:, None] ** 2 * np.asarray(shift))


def contours_of(values: Array, level: float) -> list[Array]:
    """The closed rings around the values above a level, in the grid's pixels. They close along its edge."""
    import contourpy

    # The added rim mirrors the edge about the level, which puts the contour half a pixel beyond the last value.
    padded = np.pad(np.nan_to_num(values - level, nan=-1.0), 1, mode="edge")
    inner, padded = padded[1:-1, 1:-1], -np.abs(padded) - 1e-9
    padded[1:-1, 1:-1] = inner
    lines: Any = contourpy.contour_generator(z=padded, line_type="Separate").lines(0)
    return [line[:-1] - 1 for line in lines if len(line) > 3]
