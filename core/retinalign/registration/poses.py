"""The parameters that an optimizer moves, scaled so that one unit moves the overlap by one pixel, RMS."""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.models import Fitter, Model, as_complex
from retinalign.geometry.transform import Transform, matrix_about
from retinalign.registration.settings import Settings

# Without ranges from the user, a grid from the centre covers these, which hold Rajwade's experiments.
_WIDE_ANGLE = (-25.0, 25.0)
_WIDE_SCALE = (2**-0.5, 2**0.5)
_WIDE_SHEAR = (-2.0, 2.0)
_WIDE_SHIFT_IN_RADII = 0.3
_PARAMETERS = {"translation": 2, "rigid": 3, "similarity": 4, "affine": 6}


def conform(pose: Transform, model: Model, points: Array, scale: float | None) -> Transform:
    """The transform of a model that is nearest to `pose` at the floating points."""
    centre = points.mean(axis=0)
    fitter = Fitter(model, points, scale=scale or pose.scale_at(centre), mirrored=pose.is_mirrored)
    return fitter.transform(fitter.solve(as_complex(pose(points)), np.ones(len(points))))


class LinearSpace:
    """Shift, angle, scale, stretch and shear about the middle of the overlap: as many as the model has."""

    def __init__(self, start: Transform, model: Model, points: Array, pixel: float) -> None:
        mapped = start(points)
        self.dimensions = _PARAMETERS[model.name]
        self.start, self.pivot, self._pixel = start, mapped.mean(axis=0), pixel
        self.radius = max(math.sqrt(((mapped - self.pivot) ** 2).sum(axis=1).mean()) / pixel, 1.0)

    def pose(self, point: Array) -> Transform:
        dx, dy, *rest = point.tolist()
        angle, scale, stretch, shear = (min(max(value / self.radius, -7), 7) for value in [*rest, 0, 0, 0, 0][:4])
        cos, sin, wide, high = math.cos(angle), math.sin(angle), math.exp(scale + stretch), math.exp(scale - stretch)
        linear = np.array([[cos, -sin], [sin, cos]]) @ np.array([[wide, shear * high], [shear * wide, high]])
        return self.start.then(matrix_about(linear, self.pivot, self.pivot + self._pixel * np.array([dx, dy])))

    def box(self, settings: Settings, near: float | None) -> tuple[Array, Array]:
        """The settings' ranges in these units. Those not set are `near` units each way, or else wide."""
        wide_shift = _WIDE_SHIFT_IN_RADII * self.radius * self._pixel
        shift = np.array(settings.shift_range or (-wide_shift, wide_shift)) / self._pixel
        scale = np.log(settings.scale_range or _WIDE_SCALE) * self.radius
        stretch = np.array([-1, 1]) * np.ptp(scale) / (2 if settings.scale_range else 6)
        angle = np.radians(settings.angle_range or _WIDE_ANGLE) * self.radius
        shear = np.radians(settings.shear_range or _WIDE_SHEAR) * self.radius / 2
        limits = np.array([shift, shift, angle, scale, stretch, shear])
        if near is not None:
            given = [settings.shift_range] * 2 + [settings.angle_range] + [settings.scale_range] * 2
            limits[[chosen is None for chosen in (*given, settings.shear_range)]] = (-near, near)
        return limits[: self.dimensions, 0], limits[: self.dimensions, 1]


class CurvedSpace:
    """Orthonormal polynomial displacements, added to the start."""

    def __init__(self, start: Transform, model: Model, points: Array, pixel: float) -> None:
        fitter = Fitter(model, points, mirrored=start.is_mirrored)
        gram = fitter.design.conj().T @ fitter.design / len(points) + 1e-8 * np.eye(len(model.terms))
        solutions = np.linalg.inv(np.linalg.cholesky(gram)).conj() * pixel
        self.dimensions = 2 * len(solutions)
        self._start = start
        self._basis = np.zeros((self.dimensions, 3, 10))
        self._basis[:, :2] = fitter.coefficients(np.concatenate([solutions, 1j * solutions]))

    def pose(self, point: Array) -> Transform:
        change = (point @ self._basis.reshape(-1, 30)).reshape(3, 10)
        return Transform.from_coefficients(self._start.coefficients + change, self._start.home)
