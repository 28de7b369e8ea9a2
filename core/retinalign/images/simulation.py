"""A seeded simulator of SLO images, and the samples that need no download."""

import datetime
import functools
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.matrices import centre_of, similarity_matrix
from retinalign.geometry.transform import Transform
from retinalign.images.filters import blur_inside, split_missing
from retinalign.images.image import Image
from retinalign.images.loading import load_image

# Of scikit-image's photograph (Mikael Häggström, CC0), in its pixels.
_DISC = (225.0, 640.0)
_DISC_RADIUS, _DISC_EDGE = 95.0, 9
# The disc lies too near the rim to be the very middle of a view.
_BESIDE_DISC = (65, 0)
# A seeded view's offset lies between these, which keeps most of it within the field.
_VIEW_OFFSETS = (0, -160), (260, 160)
_LESION, _LESION_EDGE = (800.0, 760.0), 5
_PIXELS_PER_DEGREE = 31.0
_SLO_DEGREES, _MAX_TURN_DEGREES = 15.0, 3
_MM_PER_DEGREE = 0.29

# The look of an SLO image, chosen by eye. Shares of the light: lost at the disc, at a width's distance, and in atrophy.
_DISC_LOSS, _VIGNETTING, _ATROPHY_LOSS = 0.72, 0.6, 0.7
# In grey levels of the photograph: the brightest of its surround, and what keeps a contrast finite there.
_SURROUND_LEVEL, _DARK_LEVEL = 12, 4
# Blurs: of the lighting, as a share of the width; and in pixels, of the optics and of the speckle.
_LIGHTING_SHARE, _OPTICS_SIGMA, _SPECKLE_SIGMA = 1 / 12, 0.9, 0.7
_TONE_GAIN = 0.9
# The lesion's outline is a circle with waves on it: their number, their share of its radius, and their phase.
_LOBES = ((3, 0.14, 1), (5, 0.07, 0))

VISIT_DATES = (datetime.date(2024, 3, 4), datetime.date(2025, 1, 13), datetime.date(2026, 2, 9))
# Each visit's offset from the disc, its turn, its exposure, and its lesion's radius.
_VISITS = (((330, 40), 1.5, 1.0, 42), ((370, 10), -2.5, 0.8, 58), ((300, 70), 3.5, 1.1, 78))


@dataclass(frozen=True)
class SimulatedPair:
    """A photograph, an SLO image that is simulated from it, and their true alignment.

    Attributes
    ----------
    fundus, slo : Image
    truth : Transform
        From SLO points to fundus points.
    """

    fundus: Image
    slo: Image
    truth: Transform


@functools.cache
def sample_photograph() -> Image:
    photograph = load_image(Path(str(resources.files("skimage") / "data" / "retina.jpg")))
    return Image(photograph.pixels, name="Sample photo")


def sample_pair(seed: int | None = None) -> SimulatedPair:
    """Give a real photograph, and a 15° SLO image near its optic disc that is simulated from it.

    Parameters
    ----------
    seed : int, optional
        Picks another view of the same photograph, turned within ±3°.

    Returns
    -------
    SimulatedPair

    Examples
    --------
    >>> sample = ra.sample_pair()
    >>> ra.register(sample.fundus, sample.slo)
    """
    return simulate_pair(simulated_truth(seed), seed=seed or 0)


def sample_visit(index: int) -> Image:
    """Simulated autofluorescence of the sample's eye, with a patch of atrophy that is larger at each visit."""
    offset, angle, exposure, radius = _VISITS[index]
    size, degrees = 640, 28
    truth = view_transform(offset, angle, degrees, size)
    arms = (truth(np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1)) - _LESION) @ (1, 1j)
    outline = radius * (1 + sum(share * np.cos(count * np.angle(arms) + phase) for count, share, phase in _LOBES))
    atrophy = np.clip((outline - np.abs(arms)) / _LESION_EDGE, 0, 1)
    healthy = simulate_pair(truth, size=size, seed=100 + index, speckle=0.07).slo.pixels
    pixels = healthy * exposure * (1 - _ATROPHY_LOSS * atrophy)
    mm = degrees * _MM_PER_DEGREE / size
    return Image(np.clip(pixels, 0, 255).astype(np.uint8), (mm, mm), name=f"Simulated visit {index + 1}")


def simulated_truth(seed: int | None = None) -> Transform:
    """The sample's view, or with a seed another near the disc, turned within ±3° as in the task of Legg et al."""
    if seed is None:
        return view_transform(angle=2.0)
    random = np.random.default_rng(seed)
    return view_transform(random.uniform(*_VIEW_OFFSETS), random.uniform(-_MAX_TURN_DEGREES, _MAX_TURN_DEGREES))


def degraded(values: Array, variance: float, sigma: float, seed: int = 0) -> Array:
    """Rajwade's noise on 0-255 values: Gaussian, its variance on a 0-1 scale, clipped, then blurred by `sigma` px."""
    noise = np.random.default_rng(seed).standard_normal(values.shape[:2], np.float32) * np.float32(255 * variance**0.5)
    channels = np.moveaxis(np.clip(np.atleast_3d(values) + noise[..., None], 0, 255), 2, 0).astype(
        np.float32, order="C"
    )
    if sigma > 0:
        channels = np.array([blur_inside(*split_missing(plane), sigma) + 0 * plane for plane in channels])
    return np.ascontiguousarray(np.moveaxis(channels, 0, 2)).reshape(values.shape)


def view_transform(
    offset: tuple[float, float] | Array = (0, 0), angle: float = 0, degrees: float = _SLO_DEGREES, size: int = 384
) -> Transform:
    """The truth of a square view of the sample photograph that is `degrees` wide, beside the disc by `offset`."""
    middle = np.add(_DISC, offset) + _BESIDE_DISC
    scale = degrees * _PIXELS_PER_DEGREE / size
    return Transform.from_matrix(similarity_matrix(scale, angle, centre_of((size, size)), middle))


def simulate_pair(truth: Transform, *, size: int = 384, seed: int = 0, speckle: float = 0.16) -> SimulatedPair:
    """What an SLO might see of the sample photograph: a dark disc, another tone curve, blur and speckle.

    It resamples with scipy, so that the tests do not check the product's own warp against itself.
    """
    from scipy import ndimage, special

    fundus, random = sample_photograph(), np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1)
    places = truth(grid)
    green = ndimage.map_coordinates(fundus.pixels[..., 1], places.T[::-1], np.float64, order=1).T
    inside = green > _SURROUND_LEVEL
    contrast = green / (ndimage.gaussian_filter(green, _LIGHTING_SHARE * size) + _DARK_LEVEL)
    disc = special.expit((_DISC_RADIUS - np.linalg.norm(places - _DISC, axis=-1)) / _DISC_EDGE)
    brightest = random.uniform(0.4, 0.6, 2) * size
    vignette = 1 - _VIGNETTING * (np.linalg.norm(grid - brightest, axis=-1) / size) ** 2
    sharp = np.tanh(_TONE_GAIN * contrast**2) * (1 - _DISC_LOSS * disc) * vignette
    reflectance = ndimage.gaussian_filter(sharp, _OPTICS_SIGMA)
    grain = 1 + speckle * ndimage.gaussian_filter(random.standard_normal((size, size)), _SPECKLE_SIGMA)
    pixels = np.clip(255 * reflectance * grain * inside, 0, 255).round().astype(np.uint8)
    return SimulatedPair(fundus, Image(pixels, name="Simulated SLO"), truth)
