"""The parameters that an optimizer moves, scaled so that one unit moves the overlap by one pixel, RMS."""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import apply_matrix, centre_of, matrix_about
from retinalign.geometry.models import Fitter, Model, as_complex
from retinalign.geometry.transform import Transform, packed
from retinalign.registration.comparison import Overlap
from retinalign.registration.settings import Settings

# Without ranges from the user, a grid from the centre covers these, which hold Rajwade's experiments.
_WIDE_ANGLE = (-25.0, 25.0)
_WIDE_SCALE = (2**-0.5, 2**0.5)
_WIDE_SHEAR = (-2.0, 2.0)
_WIDE_SHIFT_IN_RADII = 0.3
# Of the SLO's width.
_DISPLACEMENT = 0.08
_PARAMETERS = {"translation": 2, "rigid": 3, "similarity": 4, "affine": 6}


def conform(overlap: Overlap, model: Model, scale: float | None = None) -> Transform:
    """The transform of a model that is nearest to an overlap's pose. Its angles are true ones, whatever the pixels."""
    reference, floating, pose = overlap.reference, overlap.floating, overlap.pose
    points, targets = (
        apply_matrix(image.to_square, at)
        for image, at in ((floating, overlap.points), (reference, pose(overlap.points)))
    )
    fitter = Fitter(model, points, scale=scale or overlap.scale, mirrored=pose.is_mirrored)
    fitted = fitter.transform(fitter.solve(as_complex(targets), np.ones(len(points))))
    return fitted.between(floating.to_square, reference.from_square)


def displaced_start(settings: Settings, pose: Mapping, floating_shape: tuple[int, int], turn: int) -> Settings:
    """For a run that is worth watching: from a shift of a good pose, in another direction at each turn."""
    width = floating_shape[1] * pose.scale_at(centre_of(floating_shape))
    shift = _DISPLACEMENT * width * np.exp(1j * (0.6 + 2.4 * turn))
    start = pose.displaced((0, 0), float(shift.real), float(shift.imag))
    model = settings.model if settings.protocol.sweeps_angles else "translation"
    return settings.changed(start=start, model=model, keep_shape=True, match_vessels=False, local=False, pyramid=True)


class LinearSpace:
    """Shift, angle, scale, stretch and shear about the middle of the overlap: as many as the model has."""

    def __init__(self, overlap: Overlap, model: Model, pixel: float) -> None:
        start, mapped = overlap.pose, overlap.pose(overlap.points)
        self._to_square = np.diag(overlap.reference.to_square)[:2]
        self.dimensions = _PARAMETERS[model.name]
        self.start, self.pivot, self._pixel = start, mapped.mean(axis=0), pixel
        self.radius = max(math.sqrt(((mapped - self.pivot) ** 2).sum(axis=1).mean()) / pixel, 1.0)

    def pose(self, point: Array) -> Mapping:
        dx, dy, *rest = point.tolist()
        angle, scale, stretch, shear = (min(max(value / self.radius, -7), 7) for value in [*rest, 0, 0, 0, 0][:4])
        cos, sin, wide, high = math.cos(angle), math.sin(angle), math.exp(scale + stretch), math.exp(scale - stretch)
        linear = np.array([[cos, -sin], [sin, cos]]) @ np.array([[wide, shear * high], [shear * wide, high]])
        linear *= self._to_square / self._to_square[:, None]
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

    def __init__(self, overlap: Overlap, model: Model, pixel: float) -> None:
        self._start, fitter = conform(overlap, model), Fitter(model, overlap.points, mirrored=overlap.pose.is_mirrored)
        gram = fitter.design.conj().T @ fitter.design / len(overlap.points) + 1e-8 * np.eye(len(model.terms))
        solutions = np.linalg.inv(np.linalg.cholesky(gram)).conj() * pixel
        self.dimensions = 2 * len(solutions)
        self._changes = packed([fitter.transform(each) for each in (*solutions, *(1j * solutions))])

    def pose(self, point: Array) -> Mapping:
        return self._start.plus(point @ self._changes)
