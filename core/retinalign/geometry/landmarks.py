"""Landmark pairs, the transform through them, and the ones that disagree with the rest."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import FitError, InputError, SettingsError
from retinalign.geometry.accuracy import GroundTruth
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.models import MODELS, Fitter, as_complex, fit_transform
from retinalign.geometry.thin_plate import fit_thin_plate

SPLINE = "spline"
LANDMARK_MODELS = ("auto", *MODELS, SPLINE)

_AUTO_MODELS = ("similarity", "affine", "quadratic")
# A richer model is taken if it brings the left-out error below this share of the simpler one's.
_RICHER_MODEL_ERROR_RATIO = 0.7
# In pixels. It is added to each model's error, so that gains below the precision of a click do not count.
_CLICK_ERROR = 0.3
_OUTLIER_RATIO = 4.0
# Of the landmarks' spread: a smaller miss is within the reach of an ordinary click.
_MIN_OUTLIER_SHARE = 0.012
_MIN_OUTLIER_PIXELS = 2
_MAX_REFITS = 40


@dataclass(frozen=True)
class Landmark:
    """One spot of the retina, as a point in each image.

    Parameters
    ----------
    reference, floating : (x, y) or None
        In the pixels of the fundus and of the SLO. Either may still be missing.
    enabled : bool
        Whether a fit uses it.
    name : str
        As in BigWarp's files.
    """

    reference: Point | None = None
    floating: Point | None = None
    enabled: bool = True
    name: str = ""

    def __post_init__(self) -> None:
        for side in ("reference", "floating"):
            if (point := getattr(self, side)) is not None:
                try:
                    x, y = map(float, point)
                except (TypeError, ValueError):
                    raise InputError(f"A landmark's {side} point must be two numbers, x and y.") from None
                object.__setattr__(self, side, (x, y))

    @property
    def is_usable(self) -> bool:
        return self.enabled and self.reference is not None and self.floating is not None


@dataclass(frozen=True, eq=False)
class LandmarkFit:
    """The transform through some landmarks, and how well each agrees with it.

    Attributes
    ----------
    transform : Mapping or None
        From SLO points to fundus points; None if the landmarks do not determine it.
    model : str
        The model that was fitted.
    problem : str
        What is needed, when there is no transform.
    residuals : dict of int to float
        In reference pixels, by the index of the landmark.
    rms : float
        The root mean square of the residuals of the landmarks that were used.
    outliers : frozenset of int
        The indices of the landmarks that disagree with the rest. They are still in the fit.
    truth : GroundTruth or None
        For measuring another transform; None without a usable landmark.
    """

    transform: Mapping | None
    model: str
    problem: str
    residuals: dict[int, float]
    outliers: frozenset[int]
    truth: GroundTruth | None

    @property
    def rms(self) -> float:
        used = 0 if self.truth is None else len(self.truth.floating_points)
        if self.transform is None or self.truth is None or not used:
            return 0.0
        misses = self.transform(self.truth.floating_points) - self.truth.reference_points
        return float(np.sqrt((misses**2).sum() / used))


def as_landmarks(landmarks: Iterable[Landmark | ArrayLike]) -> tuple[Landmark, ...]:
    """Each may also be four numbers: the reference's x and y, and then the floating image's."""

    def from_numbers(row: ArrayLike) -> Landmark:
        try:
            a, b, c, d = np.ravel(row).tolist()
        except ValueError:
            raise InputError(
                "A landmark is a Landmark, or four numbers: the fundus's x and y, and the SLO's."
            ) from None
        return Landmark((a, b), (c, d))

    return tuple(each if isinstance(each, Landmark) else from_numbers(each) for each in landmarks)


def fit_landmarks(landmarks: Iterable[Landmark | ArrayLike], model: str = "auto", scale: float = 1.0) -> LandmarkFit:
    """Fit a transform to the landmarks that are enabled and have both points.

    Parameters
    ----------
    landmarks : iterable of Landmark, or (N, 4) array
        A row is the fundus's x and y and then the SLO's, in pixels.
    model : str
        A model of `Settings`, or "spline" for a thin-plate spline. "auto" takes a richer model only if it predicts
        left-out landmarks clearly better.
    scale : float
        Fundus pixels per SLO pixel, for "translation" and "rigid", which keep it.

    Returns
    -------
    LandmarkFit

    Examples
    --------
    >>> ra.fit_landmarks([[11, 22, 1, 2], [110, 25, 100, 5], [15, 120, 5, 100]]).transform([0, 0])
    """
    if model not in LANDMARK_MODELS:
        raise SettingsError(f"There is no model called {model!r}: choose from {', '.join(LANDMARK_MODELS)}.")
    return _fit(as_landmarks(landmarks), model, scale)


@functools.lru_cache(maxsize=64)
def _fit(landmarks: tuple[Landmark, ...], model: str, scale: float) -> LandmarkFit:
    used = [index for index, landmark in enumerate(landmarks) if landmark.is_usable]
    floating = np.array([landmarks[index].floating for index in used], float).reshape(-1, 2)
    reference = np.array([landmarks[index].reference for index in used], float).reshape(-1, 2)
    # A spline passes through an outlier too, so it takes a polynomial to find one.
    polynomial = model if model in MODELS else _supported_model(floating, reference)
    chosen = SPLINE if model == SPLINE else polynomial
    try:
        transform = (
            fit_thin_plate(floating, reference)
            if model == SPLINE
            else fit_transform(chosen, floating, reference, scale=scale)
        )
    except FitError as error:
        return LandmarkFit(
            None, chosen, str(error), {}, frozenset(), GroundTruth(None, reference, floating) if used else None
        )
    placed = {
        index: (*mark.floating, *mark.reference)
        for index, mark in enumerate(landmarks)
        if mark.floating and mark.reference
    }
    points = np.array(list(placed.values()))
    residuals = dict(zip(placed, np.hypot(*(transform(points[:, :2]) - points[:, 2:]).T).tolist(), strict=True))
    outliers = frozenset(used[index] for index in _outliers(polynomial, floating, reference, scale))
    return LandmarkFit(transform, chosen, "", residuals, outliers, GroundTruth(transform, reference, floating))


def require_within(
    landmarks: tuple[Landmark, ...], reference_shape: tuple[int, int], floating_shape: tuple[int, int], name: str
) -> tuple[Landmark, ...]:
    """Refuse landmarks that mostly miss their images: they are for other files, or the other way round."""
    for side, role, (height, width) in (("reference", "fundus", reference_shape), ("floating", "SLO", floating_shape)):
        points = np.array([point for mark in landmarks if (point := getattr(mark, side))]).reshape(-1, 2)
        if 2 * np.count_nonzero(((points < -1) | (points > np.array([width, height]))).any(axis=1)) > len(points):
            raise InputError(
                f"Most points of {name} lie outside the {role} ({width} × {height} px): is it for other images?"
            )
    return landmarks


def _left_out_errors(model: str, floating: Array, reference: Array, scale: float = 1.0) -> Array:
    """Each pair's distance from where all the others put it."""
    fitter, targets = Fitter(MODELS[model], floating, scale=scale), as_complex(reference)
    if not MODELS[model].free_scale and len(floating) <= _MAX_REFITS:
        predicted = [fitter.design[i] @ fitter.solve(targets, 1 - row) for i, row in enumerate(np.eye(len(targets)))]
        return np.asarray(np.abs(np.array(predicted) - targets))
    # For a linear fit, that is the residual over one minus the pair's leverage.
    leverage = (np.abs(np.linalg.qr(fitter.design)[0]) ** 2).sum(axis=1)
    residuals = np.abs(fitter.design @ fitter.solve(targets, np.ones(len(targets))) - targets)
    errors: Array = residuals / np.maximum(1 - leverage, 1e-6)
    return errors


def _supported_model(floating: Array, reference: Array) -> str:
    chosen, lowest = _AUTO_MODELS[0], np.inf
    for model in _AUTO_MODELS:
        if len(floating) < MODELS[model].points_needed + MODELS[model].degree:
            break
        with contextlib.suppress(FitError):
            fit_transform(model, floating, reference)
            error = _left_out_errors(model, floating, reference).mean() + _CLICK_ERROR
            if error < _RICHER_MODEL_ERROR_RATIO * lowest:
                chosen, lowest = model, error
    return chosen


def _outliers(model: str, floating: Array, reference: Array, scale: float) -> list[int]:
    """Remove, one at a time, the pair that the others place far more badly than they place each other."""
    kept, found = np.arange(len(floating)), list[int]()
    while len(kept) >= MODELS[model].points_needed + 2 and len(found) < min(len(floating) // 4, _MAX_REFITS):
        errors = _left_out_errors(model, floating[kept], reference[kept], scale)
        fitter, targets = Fitter(MODELS[model], floating[kept], scale=scale), as_complex(reference[kept])
        residuals = np.abs(fitter.design @ fitter.solve(targets, np.ones(len(kept))) - targets)
        worst = int(np.argmax(errors * residuals))  # what leaving it out takes off the sum of squares
        rest = np.delete(kept, worst)
        usual = np.median(_left_out_errors(model, floating[rest], reference[rest], scale))
        floor = max(_MIN_OUTLIER_SHARE * np.ptp(reference, axis=0).max(), _MIN_OUTLIER_PIXELS)
        if errors[worst] < max(_OUTLIER_RATIO * usual, floor):
            break
        found.append(int(kept[worst]))
        kept = rest
    return found
