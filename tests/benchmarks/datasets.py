"""The real pairs under RETINALIGN_DATA, and the harder and the mismatched sets derived from them."""

import csv
import functools
import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

import retinalign as ra
from retinalign.geometry.matrices import centre_of, similarity_matrix
from retinalign.images.prepared import PreparedImage

LABELLED_SETS = (
    "fundus-slo",
    "fundus-angiogram",
    "small-field",
    "fire-p",
    "wide-field",
    "small-in-wide",
    "infant-series",
)
FAULTS = ("none", "dark", "hazy", "saturated", "blurred", "noisy")


@dataclass(frozen=True)
class Case:
    name: str
    reference: object
    floating: object
    reference_points: np.ndarray
    floating_points: np.ndarray
    tolerance: float

    def errors(self, transform):
        return np.nan_to_num(np.hypot(*(transform(self.floating_points) - self.reference_points).T), nan=np.inf)


@dataclass(frozen=True)
class HardCase(Case):
    view: np.ndarray
    source: Path


def data_folder():
    return Path(os.environ["RETINALIGN_DATA"])


def labelled(name):
    """A pair is aligned when its median error is within 1% of the reference's longer side, and at least 3 px.

    In an ultra-widefield reference 1% is many vessels wide, so there it is 5 px.
    """
    import imageio.v3 as iio

    folder = data_folder() / name
    with (folder / "pairs.csv").open(newline="") as lines:
        rows = list(csv.DictReader(lines))
    for row in rows:
        marks = np.loadtxt(folder / row["landmarks"], delimiter=",", skiprows=1)
        reference = folder / row["reference"]
        side = max(iio.improps(reference).shape[:2])
        tolerance = 5 if side > 3600 else max(3, side / 100)
        yield Case(row["name"], reference, folder / row["floating"], marks[:, :2], marks[:, 2:], tolerance)


def _images_by_set():
    """Eyes recur only within a set."""
    return [
        sorted(path for path in (data_folder() / name).iterdir() if path.suffix != ".csv")
        for name in ("fundus-slo", "fundus-angiogram", "fire-p", "unlabelled")
    ]


def different_eyes(count, seed=0):
    """Pairs of paths from two different sets."""
    random, crossings = np.random.default_rng(seed), list(itertools.permutations(_images_by_set(), 2))
    pairings = {}
    while len(pairings) < count:
        pairings[tuple(group[random.integers(len(group))] for group in crossings[random.integers(len(crossings))])] = 1
    return list(pairings)


def view_of_another_eye(seed):
    """A hard case's view and a whole image from another set, in either role: a few vessels fit anywhere more easily."""
    case, random = hard_case(seed), np.random.default_rng([seed, 1])
    others = [group for group in _images_by_set() if case.source not in group]
    group = others[random.integers(len(others))]
    return (case.view, group[random.integers(len(group))])[:: random.choice((1, -1))]


@functools.cache
def _sources():
    return [case for name in ("fundus-slo", "fundus-angiogram", "fire-p") for case in labelled(name)]


@functools.lru_cache(maxsize=64)
def _whole(index):
    """A whole pair's model-labelled truth, if its landmarks bear it out and its evidence is 40 or more."""
    case = _sources()[index]
    result = ra.register(case.reference, case.floating)
    sound = np.median(case.errors(result.transform)) <= case.tolerance and result.run.assessment.evidence >= 40
    return result if sound else None


def hard_case(seed):
    """A seeded view of one image of a real pair against the whole of the other, in either role.

    The view is 25% to 100% of its field's width and turned by up to 30°; 25% or more of it overlaps the other image;
    and one of the two is dark, hazy, saturated, blurred or noisy in five cases of six.
    """
    random = np.random.default_rng(seed)
    while (whole := _whole(int(random.integers(len(_sources()))))) is None:
        pass
    source, other = whole.floating, whole.reference
    width = np.ptp(source.points[:, 0])
    lattice = np.stack(np.meshgrid(*[np.linspace(0, 1, 16)] * 2), axis=-1).reshape(-1, 2)
    while True:
        share, angle = 4 ** random.uniform(-1, 0), random.uniform(-30, 30)
        size = int(random.integers(384, 769))
        middle = source.points[random.integers(len(source.points))]
        view = similarity_matrix(share * width / size, angle, centre_of((size, size)), middle)
        in_source = ra.Transform.from_matrix(view)(lattice * (size - 1))
        seen = source.plane(1).covers(in_source)
        shared = seen & other.plane(1).covers(whole.transform(in_source))
        if seen.mean() >= 0.65 and shared.sum() >= 0.25 * seen.sum():
            break
    images = [other.image.pixels, _resampled(source, view, size)]
    points = [whole.transform(in_source[shared]), lattice[shared] * (size - 1)]
    fault, harmed, order = FAULTS[seed % len(FAULTS)], random.integers(2), 1 if random.random() < 0.6 else -1
    retina = (other.diameter, source.diameter * size / (share * width))[harmed]
    images[harmed] = _degraded(images[harmed], fault, retina, random)
    name = (
        f"{seed}: {whole.floating.image.name} view {share:.2f}, {angle:.0f}°, overlap {shared.sum() / seen.sum():.2f}"
    )
    tolerance = max(3, max(images[::order][0].shape[:2]) / 100)
    return HardCase(f"{name}, {fault}", *images[::order], *points[::order], tolerance, images[1], source.image.path)


def _resampled(source: PreparedImage, view, size):
    pixels = np.atleast_3d(source.image.pixels)
    step = np.hypot(*view[:2, 0])
    swap = view[[1, 0, 2]][:, [1, 0, 2]]
    channels = [
        ndimage.affine_transform(
            ndimage.uniform_filter(channel, round(step)) if step > 1.5 else channel, swap, 0, (size, size), order=1
        )
        for channel in np.moveaxis(pixels, 2, 0)
    ]
    return np.dstack(channels).squeeze()


def _degraded(pixels, fault, retina, random):
    """`retina` is the width of the whole field in these pixels, so that blur and noise are alike at any size."""
    values = np.atleast_3d(pixels).astype(np.float32)
    if fault == "dark":
        values = values * random.uniform(0.15, 0.3)
    elif fault == "hazy":
        clear = random.uniform(0.25, 0.45)
        values = clear * values + (1 - clear) * 150
    elif fault == "saturated":
        grey = values[..., values.shape[2] // 2]
        values = values * 255 / np.percentile(grey[grey > 10], random.uniform(65, 85))
    elif fault == "blurred":
        values = ndimage.gaussian_filter(values, retina * random.uniform(0.002, 0.004), axes=(0, 1), truncate=2.5)
    elif fault == "noisy":
        sigma = min(20, random.uniform(4, 8) * retina / 600)
        values = values + sigma * random.standard_normal(values.shape, np.float32)
    return np.clip(values, 0, 255).round().astype(np.uint8).squeeze()
