"""Mappings between images: called on points, inverted and composed.

Points are (x, y), 0-based, at pixel centres, in each file's full-resolution pixels as displayed. A registration maps
points of the floating image (the SLO) to points of the reference (the fundus photograph). Angles are in degrees,
clockwise on the screen.
"""

import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, final

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.matrices import similarity_matrix

Point = tuple[float, float]

_NEWTON_STEPS = 30
_INVERSE_TOLERANCE = 1e-7
_DIFFERENCE_STEP = 0.01
_DISTORTION_SAMPLES = 60


class Mapping(ABC):
    """From the points of one image, the source, to those of another, the target.

    Every kind is an immutable value. A registration's source is the SLO, and its target is the fundus photograph.

    Attributes
    ----------
    home : (x, y)
        A source point at which the mapping is known to be sound.
    is_curved : bool
        Whether no matrix describes it.
    is_mirrored : bool
        Whether it turns left into right.
    matrix : (3, 3) array
        For column vectors (x, y, 1). Asking a curved mapping for it is an error.

    Methods
    -------
    __call__, inverse, inverted, then, after, displaced, scale_at, angle_at
    """

    home: Point

    def __bool__(self) -> Literal[True]:
        return True

    def __call__(self, points: ArrayLike) -> Array:
        """Map points from the source to the target.

        Parameters
        ----------
        points : (..., 2) array
            (x, y) in source pixels.

        Returns
        -------
        (..., 2) array
            (x, y) in target pixels.
        """
        given = as_points(points)
        with np.errstate(all="ignore"):
            return self.forward(given.reshape(-1, 2)).reshape(given.shape)

    def inverse(self, points: ArrayLike) -> Array:
        """Map points from the target back to the source.

        Parameters
        ----------
        points : (..., 2) array
            (x, y) in target pixels.

        Returns
        -------
        (..., 2) array
            (x, y) in source pixels; NaN where there is no such point.
        """
        given = as_points(points)
        with np.errstate(all="ignore"):
            return self.backward(given.reshape(-1, 2)).reshape(given.shape)

    def inverted(self) -> "Mapping":
        """Give the mapping that goes the other way.

        Returns
        -------
        Mapping
            From the target to the source.
        """
        return Inverse(self)

    def then(self, later: "Mapping | Array") -> "Mapping":
        """Compose this mapping with one that follows it.

        Parameters
        ----------
        later : Mapping or (3, 3) array
            From this one's target.

        Returns
        -------
        Mapping
            `later(self(points))`.
        """
        return compose(self, later)

    def after(self, earlier: "Mapping | Array") -> "Mapping":
        """Compose this mapping with one that comes before it.

        Parameters
        ----------
        earlier : Mapping or (3, 3) array
            To this one's source.

        Returns
        -------
        Mapping
            `self(earlier(points))`.
        """
        return compose(earlier, self)

    def displaced(
        self, pivot: ArrayLike, dx: float = 0.0, dy: float = 0.0, angle: float = 0.0, scale: float = 1.0
    ) -> "Mapping":
        """Follow this mapping with a turn and a scaling about a point, and then a shift.

        Parameters
        ----------
        pivot : (x, y)
            In target pixels.
        dx, dy : float
            In target pixels.
        angle : float
            In degrees, clockwise on the screen.
        scale : float
            A factor.

        Returns
        -------
        Mapping
        """
        return self.then(similarity_matrix(scale, angle, pivot, np.add(pivot, (dx, dy))))

    @abstractmethod
    def forward(self, points: Array) -> Array:
        """What a kind of mapping supplies: the same as a call, for (N, 2) floats."""

    def backward(self, points: Array) -> Array:
        """Newton's method from `home`. Past a fold there are second solutions, which are not on the retina."""
        found, active = np.full_like(points, self.home), np.arange(len(points))
        handedness = -1 if self.is_mirrored else 1
        for _ in range(_NEWTON_STEPS):
            (u, v), ((ux, uy), (vx, vy)) = (
                (self.forward(found[active]) - points[active]).T,
                self.slopes(found[active]).transpose(1, 2, 0),
            )
            determinant = ux * vy - uy * vx
            move = np.column_stack([vy * u - uy * v, ux * v - vx * u]) / determinant[:, None]
            found[active] -= move
            found[active[~(handedness * determinant > 0)]] = np.nan
            active = active[(np.abs(move).max(axis=1) > _INVERSE_TOLERANCE) & ~np.isnan(found[active, 0])]
            if not len(active):
                break
        found[active] = np.nan
        return found

    def slopes(self, points: Array) -> Array:
        """The local linear part at each of N points, as (N, 2, 2)."""
        steps = _DIFFERENCE_STEP * np.array([[[1, 0], [0, 1]], [[-1, 0], [0, -1]]])
        ahead, behind = self(points[:, None] + steps[:, None])
        return np.asarray((ahead - behind).transpose(0, 2, 1) / (2 * _DIFFERENCE_STEP))

    def jacobian(self, point: ArrayLike) -> Array:
        """The local 2×2 linear part at one point."""
        return np.asarray(self.slopes(as_points(point).reshape(1, 2))[0])

    @property
    def parts(self) -> tuple["Mapping", ...]:
        """The mappings that this one applies in turn."""
        return (self,)

    def merged(self, later: "Mapping") -> "Mapping | None":
        """One mapping of a simple kind that does the work of this one and the next, if there is such a one."""
        return None

    @property
    def is_curved(self) -> bool:
        return True

    @property
    def is_affine(self) -> bool:
        return False

    @property
    def matrix(self) -> Array:
        """The 3×3 matrix, for column vectors. A curved mapping has none."""
        raise InputError('This mapping is curved, so no matrix describes it: register with model="affine" to get one.')

    def scale_at(self, point: ArrayLike) -> float:
        """Give the local magnification.

        Parameters
        ----------
        point : (x, y)
            In source pixels.

        Returns
        -------
        float
            Target pixels per source pixel.
        """
        (a, b), (c, d) = self.jacobian(point)
        return math.sqrt(abs(a * d - b * c))

    @property
    def is_mirrored(self) -> bool:
        (a, b), (c, d) = self.jacobian(self.home)
        return bool(a * d < b * c)

    def angle_at(self, point: ArrayLike) -> float:
        """Give the local rotation, from the polar decomposition, after undoing a left-right mirror.

        Parameters
        ----------
        point : (x, y)
            In source pixels.

        Returns
        -------
        float
            In degrees, clockwise on the screen.
        """
        (a, b), (c, d) = self.jacobian(point) * (-1 if self.is_mirrored else 1, 1)
        return math.degrees(math.atan2(c - b, a + d))

    def distortion(self, points: Array) -> float:
        """The largest magnification at these points, in any direction, over the smallest; infinite across a fold."""
        linear = np.nan_to_num(self.slopes(points[:: max(1, len(points) // _DISTORTION_SAMPLES)]))
        stretches, areas = np.linalg.svd(linear, compute_uv=False), np.linalg.det(linear)
        return float(stretches.max() / stretches.min()) if areas.min() * areas.max() > 0 else math.inf


@final
@dataclass(frozen=True)
class Chain(Mapping):
    """Several mappings, applied in turn. Make one with `then` or `after`."""

    links: tuple[Mapping, ...]

    def __post_init__(self) -> None:
        if not self.links:
            raise InputError("A chain of mappings needs at least one.")

    @property
    def parts(self) -> tuple[Mapping, ...]:
        return self.links

    @property
    def home(self) -> Point:  # type: ignore[override]
        return self.links[0].home

    def forward(self, points: Array) -> Array:
        for link in self.links:
            points = link.forward(points)
        return points

    def backward(self, points: Array) -> Array:
        for link in reversed(self.links):
            points = link.backward(points)
        return points

    def inverted(self) -> Mapping:
        return compose(*(link.inverted() for link in reversed(self.links)))


@final
@dataclass(frozen=True)
class Inverse(Mapping):
    """A mapping whose inverse has no closed form, used the other way. Make one with `inverted`."""

    original: Mapping

    @property
    def home(self) -> Point:  # type: ignore[override]
        x, y = self.original(self.original.home).tolist()
        return x, y

    def forward(self, points: Array) -> Array:
        return self.original.backward(points)

    def backward(self, points: Array) -> Array:
        return self.original.forward(points)

    def inverted(self) -> Mapping:
        return self.original


def compose(*steps: Mapping | Array) -> Mapping:
    """The mappings or matrices applied in turn. Neighbours that one polynomial can stand for become that one."""
    links: list[Mapping] = []
    for part in (part for step in steps for part in as_mapping(step).parts):
        joined = links[-1].merged(part) if links else None
        links = [*links, part] if joined is None else [*links[:-1], joined]
    return links[0] if len(links) == 1 else Chain(tuple(links))


def as_mapping(given: Mapping | ArrayLike) -> Mapping:
    from retinalign.geometry.transform import Transform

    if isinstance(given, str | os.PathLike):
        raise InputError(f"A transform must be a mapping or a 3×3 matrix, not the name of a file ({given}).")
    return given if isinstance(given, Mapping) else Transform.from_matrix(given)


def as_points(points: ArrayLike) -> Array:
    array = np.asarray(points, float)
    if array.shape[-1:] != (2,):
        raise InputError(f"Points must have the shape (N, 2), not {array.shape}.")
    return array
