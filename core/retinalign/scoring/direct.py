"""The estimators and measures on plain arrays, with no flattening and no field of view."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.density.estimator import Bins
from retinalign.density.table import find_estimator
from retinalign.errors import InputError, SettingsError
from retinalign.geometry.mapping import Mapping, as_mapping
from retinalign.geometry.matrices import centre_of
from retinalign.images.image import Image, split_alpha
from retinalign.images.loading import ImageSource, read_image
from retinalign.images.prepared import CHANNEL_WEIGHTS, Plane
from retinalign.scoring import shifts
from retinalign.scoring.measures import find_measure
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid, surface


class _Grey(NamedTuple):
    """Luminance on the 0-255 scale, as float64."""

    values: Array
    is_8_bit: bool


def bin_count(values: ArrayLike, rule: str = "scott") -> int:
    """Count the bins that a rule gives some values.

    Parameters
    ----------
    values : array
        Of any shape, and taken as they are. Those that are not finite are left out.
    rule : str
        The name of a binning rule, or of any other estimator.

    Returns
    -------
    int
        2 to 256, and no more than integer values have levels.
    """
    given = np.asarray(values)
    samples = given.astype(float).ravel()
    samples = samples[np.isfinite(samples)]
    if not samples.size:
        raise InputError("There are no finite values to count bins for.")
    return find_estimator(rule).bins(samples, given.dtype.kind in "biu").count


def joint_distribution(
    a: ImageSource,
    b: ImageSource,
    c: ImageSource | None = None,
    *,
    estimator: str = "scott",
    mask: ArrayLike | None = None,
) -> Array:
    """Estimate the joint distribution of the grey values of aligned images.

    Parameters
    ----------
    a, b : path, array or Image
        Of one shape. NaN leaves a pixel out. Values that are not 8-bit are stretched to 0-255.
    c : path, array or Image, optional
        A third image, for the estimators "isocontour" and "np-windows".
    estimator : str
        As in `Settings`.
    mask : (H, W) bool array, optional
        False leaves a pixel out.

    Returns
    -------
    array
        An axis of bins for each image, so its rows follow `a`. It sums to 1.
    """
    chosen = find_estimator(estimator)
    greys = [_grey(source, mask) for source in (a, b, c) if source is not None]
    shapes = {values.shape for values, _ in greys} | (set() if mask is None else {np.shape(np.atleast_2d(mask))})
    if len(shapes) > 1:
        raise InputError(f"The images must be aligned and of one shape, not {' and '.join(map(str, sorted(shapes)))}.")
    if chosen.triple is not None and min(shapes.pop()) < 2:
        raise InputError(f"The {estimator} estimator needs images of at least 2 × 2 px.")
    missing = np.logical_or.reduce([np.isnan(values) for values, _ in greys])
    planes = [np.where(missing, np.nan, values) for values, _ in greys]
    if c is None:
        weights = chosen.joint(planes[0], planes[1], *(chosen.bins(planes[i], greys[i].is_8_bit) for i in (0, 1)))
    elif chosen.triple is None:
        raise SettingsError(f"Only isocontour and np-windows take three images, not {estimator}.")
    else:
        weights = chosen.triple(planes[0], planes[1], planes[2], Bins(chosen.count))
    if not weights.any():
        raise InputError("The images have no pixels in common to compare.")
    distribution: Array = weights / weights.sum()
    return distribution


def similarity(
    a: ImageSource, b: ImageSource, *, estimator: str = "scott", measure: str = "mi", mask: ArrayLike | None = None
) -> float:
    """Measure how much two aligned images tell about each other.

    Parameters
    ----------
    a, b, mask
        As in `joint_distribution`.
    estimator, measure : str
        As in `Settings`.

    Returns
    -------
    float
        Entropies and mutual information are in bits.

    Examples
    --------
    >>> ra.similarity("slo.png", "slo.png", estimator="fixed:32", measure="nmi")
    """
    return find_measure(measure).score(joint_distribution(a, b, estimator=estimator, mask=mask))


def similarity_surface(
    reference: ImageSource,
    floating: ImageSource,
    transform: Mapping | ArrayLike,
    *,
    dx: ArrayLike | None = None,
    dy: ArrayLike | None = None,
    angle: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    estimator: str = "scott",
    measure: str = "mi",
) -> Array:
    """Evaluate a measure around a transform, on every floating pixel, over one or two parameters.

    Parameters
    ----------
    reference, floating : path, array or Image
        Taken as they are, with no flattening and no field of view.
    transform : Mapping or (3, 3) array
        From floating points to reference points.
    dx, dy : 1-D array, optional
        Shifts, in reference pixels.
    angle, scale : 1-D array, optional
        Clockwise turns in degrees, and factors, about the floating image's centre.
    estimator, measure : str
        As in `Settings`.

    Returns
    -------
    array
        Rows follow the later parameter, so `dx` and `dy` give (len(dy), len(dx)). A pose without overlap is NaN.
    """
    transform = as_mapping(transform)
    objective = plain_objective(reference, floating, transform, estimator, measure)
    centre = centre_of(objective.floating.values.shape)
    grid = PoseGrid.over(transform, centre, dx=dx, dy=dy, angle=angle, scale=scale)
    return shifts.shift_surface(objective, grid) if shifts.suits(objective, grid) else surface(objective, grid)


def plain_objective(
    reference: ImageSource, floating: ImageSource, anchor: Mapping, estimator: str, measure: str
) -> Objective:
    """The objective on every pixel of two images as they are, with rules applied at each pose."""
    greys = [_grey(source) for source in (reference, floating)]
    if any(min(values.shape) < 2 for values, _ in greys):
        raise InputError("A surface needs images of at least 2 × 2 px.")
    first, second = (Plane(np.ascontiguousarray(values, np.float32), np.eye(3)) for values, _ in greys)
    integers = greys[0].is_8_bit, greys[1].is_8_bit
    return Objective(
        first, second, find_estimator(estimator), find_measure(measure), anchor, rebin=True, integers=integers
    )


def _grey(source: ImageSource, mask: ArrayLike | None = None) -> _Grey:
    """An image that is not 8-bit is scaled by the range of what is not masked."""
    if isinstance(source, np.ndarray | list | tuple):
        pixels, opaque = split_alpha("The array", np.atleast_2d(source))
    else:
        image = source if isinstance(source, Image) else read_image(source)
        pixels, opaque = image.pixels, image.opaque
    values = pixels @ np.array(CHANNEL_WEIGHTS["luminance"]) if pixels.ndim == 3 else pixels.astype(float)
    for kept in (opaque, None if mask is None else np.atleast_2d(np.asarray(mask, bool))):
        if kept is not None and kept.shape == values.shape:
            values[~kept] = np.nan
    used = pixels[np.isfinite(values)]
    if pixels.dtype == np.uint8 or not used.size:
        return _Grey(values, pixels.dtype == np.uint8)
    low, high = float(used.min()), float(used.max())
    return _Grey((values - low) / (high - low or 1) * 255, False)
