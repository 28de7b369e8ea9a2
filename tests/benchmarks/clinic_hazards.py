"""What clinics meet, put on real pairs: drawn graphics, eye movements, distortion and haze.

The truth is model-labelled: our own result on the clean pair, after the known distortion.
"""

import functools
import io
from dataclasses import dataclass

import numpy as np
import reporting  # noqa: F401 - it puts the helpers of the tests on the path
from datasets import labelled
from PIL import Image, ImageDraw
from scipy import ndimage

import retinalign as ra
from support import hairy, striped

SETS = ("fundus-slo", "fundus-angiogram")
INKS = ("white", "lime", "yellow", "red", "cyan", "black", "#4080ff")
MIN_SIDE = 300
ALIGNED_SHARE, WRONG_SHARE = 0.01, 0.015


# A distortion takes places as complex numbers, from -1 to 1 across the frame, to where their content comes from.
def jump(z, random):
    """The eye moves once during the scan, mostly sideways."""
    row = random.choice((-1, 1)) * random.uniform(0.15, 0.6)
    shift = random.choice((-1, 1)) * random.uniform(0.06, 0.2) * np.exp(1j * random.normal(0, 0.5))
    return z + shift * ((z.imag - row) * row > 0)


def drift(z, random):
    """The eye wanders during the scan."""
    sideways, down = (np.sin(random.uniform(3, 5.5) * z.imag + random.uniform(0, 7)) for _ in range(2))
    return z + random.uniform(0.02, 0.04) * (sideways + 0.4j * down)


def lens(z, random):
    arm = z - complex(*random.normal(0, 0.08, 2))
    return z + arm * random.choice((-0.5, 1)) * random.uniform(0.08, 0.25) * np.abs(arm) ** random.choice((2, 4))


def bulge(z, random):
    """A detachment or a tumour lifts a part of the retina, which then shows parallax."""
    middle, shift = (size * np.exp(7j * random.random()) for size in random.uniform((0.1, 0.05), (0.6, 0.1)))
    return z + shift * np.exp(-((np.abs(z - middle) / random.uniform(0.3, 0.5)) ** 2))


def lump(z, random):
    """A bulge so narrow and steep that a smooth field may not follow it."""
    middle, shift = (size * np.exp(7j * random.random()) for size in random.uniform((0.3, 0.06), (0.85, 0.12)))
    return z + shift * np.exp(-((np.abs(z - middle) / random.uniform(0.15, 0.28)) ** 2))


def patch(z, random):
    """A montage's loose tile, of 1 to 5% of the frame."""
    middle, shift = (size * np.exp(7j * random.random()) for size in random.uniform((0.1, 0.05), (0.75, 0.12)))
    return z + shift * (np.abs(z - middle) < random.uniform(0.13, 0.26))


def twist(z, random):
    """A tile in the macula that has turned about its own middle, by 7 to 13°."""
    middle = random.uniform(0, 0.3) * np.exp(7j * random.random())
    turn = random.choice((-1, 1)) * random.uniform(0.12, 0.22)
    return np.where(np.abs(z - middle) < random.uniform(0.3, 0.42), middle + (z - middle) * np.exp(1j * turn), z)


def flick(z, random):
    """The eye jumps during the scan, and comes back a few lines later."""
    shift = random.choice((-1, 1)) * random.uniform(0.04, 0.12)
    return z + shift * (np.abs(z.imag - random.uniform(-0.8, 0.8)) < random.uniform(0.03, 0.1))


def haze(z, random):
    return z


DISTORTIONS = (jump, drift, lens, bulge, haze)
# They move up to about a tenth of the overlap, so they are judged by its worst hundredth.
SMALL_PARTS = (lump, patch, twist, flick)


# A graphic is a list of lines, each of complex points within the unit circle or so.
CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 181))
GRAPHICS = {
    "etdrs": [CIRCLE, CIRCLE / 2, CIRCLE / 6, *(np.array([1 / 6, 1]) * CIRCLE[22] * 1j**k for k in range(4))],
    "raster": [np.array([-1, 1]) + 1j * row for row in np.linspace(-0.8, 0.8, 13)],
    "star": [np.array([-1, 1]) * CIRCLE[15 * k] for k in range(6)],
    "lattice": [(np.array([-1, 1]) + 1j * row) * turn for row in np.linspace(-1, 1, 6) for turn in (1, 1j)],
    "dashed rings": [size * CIRCLE[k : k + 4] for k in range(0, 180, 6) for size in (0.6, 1.2)],
    "test points": [complex(x, y) / 3.5 + 0.02 * CIRCLE[::10] for x in range(-3, 4) for y in range(-3, 4)],
}


@dataclass(frozen=True)
class Hazard:
    """`points` cover the overlap, and belong at `places`. Both are None for different eyes."""

    kind: str
    name: str
    reference: np.ndarray
    floating: np.ndarray
    points: np.ndarray | None = None
    places: np.ndarray | None = None

    @property
    def is_small_part(self):
        return self.kind in {part.__name__ for part in SMALL_PARTS}

    def errors(self, transform):
        return np.nan_to_num(np.hypot(*(transform(self.points) - self.places).T), nan=np.inf)

    def error_share(self, transform):
        """The 90th percentile over the overlap, or the 99th, as a share of the reference's longer side."""
        percentile = 99 if self.is_small_part else 90
        return np.percentile(self.errors(transform), percentile, method="higher") / max(self.reference.shape)


def with_graphic(pixels, lines, centre, radius, random):
    """In any ink, opaque or not, on a grey or a colour image, and perhaps saved as a JPEG."""
    picture = Image.fromarray(pixels).convert("RGB")
    strokes = Image.new("L", (4 * picture.width, 4 * picture.height))
    width, opacity = int(random.integers(4, 11)), int(random.choice((255, 255, 150)))
    for line in lines:
        places = 4 * (complex(*centre) + radius * line)
        ImageDraw.Draw(strokes).line([(z.real, z.imag) for z in places], opacity, width)
    picture.paste(str(random.choice(INKS)), mask=strokes.reduce(4))
    if random.random() < 0.3:
        picture.save(buffer := io.BytesIO(), "JPEG", quality=85)
        picture = Image.open(buffer)
    return np.asarray(picture)


@functools.cache
def clean_pairs():
    """For each set, the name and the result of each pair that is reliable as it stands."""
    results = [[(case.name, ra.register(case.reference, case.floating)) for case in labelled(name)] for name in SETS]
    return [
        [(name, r) for name, r in own if r.verdict == "reliable" and min(r.floating.image.shape) >= MIN_SIDE]
        for own in results
    ]


def _truth(clean, sources):
    """The points of a distorted image whose content both fields show, and where they belong."""
    points = np.argwhere(np.ones(sources.shape[:2])[::7, ::7])[:, ::-1] * 7
    sources = sources[points[:, 1], points[:, 0]]
    shared = clean.floating.covers(sources) & clean.reference.covers(clean.transform(sources))
    return points[shared].astype(float), clean.transform(sources[shared])


def distorted(name, clean, distortion, random):
    pixels = np.atleast_3d(clean.floating.image.pixels)
    half = np.array(pixels.shape[1::-1]) / 2
    frame = (np.dstack(np.indices(pixels.shape[:2])[::-1]) / half - 1) @ (1, 1j)
    moved = distortion(frame, random)
    sources = (np.dstack([moved.real, moved.imag]) + 1) * half
    bent = np.dstack([ndimage.map_coordinates(plane, sources.T[::-1], order=1) for plane in pixels.transpose(2, 0, 1)])
    bent = bent.transpose(1, 0, 2)
    if distortion is haze:
        depth = ((frame * np.exp(7j * random.random())).real - random.uniform(0, 0.4)) * 5
        thickness = (np.clip(depth, 0, 1) * (bent.max(axis=2) > 20))[..., None]
        milk = ndimage.uniform_filter(bent.astype(float), len(bent) // 8, axes=(0, 1)) + random.normal(
            0, 2, (*depth.shape, 1)
        )
        bent = np.clip(bent + thickness * (milk - bent), 0, 255).astype(np.uint8)
    return Hazard(distortion.__name__, name, clean.reference.image.pixels, bent, *_truth(clean, sources))


def under_graphic(name, clean, stranger, graphic, random):
    """The same eye with the graphic at another place in each image, and another eye with the same graphic."""

    def centred(image):
        size = np.array(image.shape[::-1])
        return with_graphic(image.pixels, GRAPHICS[graphic], size / 2, size.min() / 3, random)

    size = np.array(clean.floating.image.shape[::-1])
    shift = random.uniform(0.03, 0.1) * size.max() * np.exp(7j * random.random())
    centre, radius = clean.transform(size / 2 + np.array([shift.real, shift.imag])), size.min() / 3
    radius *= clean.transform.scale_at(size / 2)
    marked = with_graphic(clean.reference.image.pixels, GRAPHICS[graphic], centre, radius, random)
    truth = _truth(clean, np.dstack(np.indices(size[::-1])[::-1]).astype(float))
    yield Hazard("graphics, same eye", f"{name}, {graphic}", marked, centred(clean.floating.image), *truth)
    yield Hazard("graphics, other eye", f"{name}, {graphic}", marked, centred(stranger.floating.image))


def under_pattern(name, clean, stranger, pattern, seed):
    """Two eyes from one camera, which leaves the same pattern on both."""
    own = clean.floating.image.pixels
    other = np.asarray(Image.fromarray(stranger.floating.image.pixels).resize(own.shape[1::-1]))
    return Hazard("pattern, other eye", f"{name}, {pattern.__name__}", pattern(own, seed), pattern(other, seed))


def hazards(seed, graphics_per_pair=3):
    random, sets = np.random.default_rng(seed), clean_pairs()
    for own, others in zip(sets, sets[::-1], strict=True):
        for name, clean in own:
            yield from (distorted(name, clean, distortion, random) for distortion in DISTORTIONS + SMALL_PARTS)
            for graphic in random.choice(list(GRAPHICS), graphics_per_pair, replace=False):
                yield from under_graphic(name, clean, others[random.integers(len(others))][1], str(graphic), random)
            for pattern in (striped, hairy):
                yield under_pattern(
                    name, clean, others[random.integers(len(others))][1], pattern, random.integers(1000)
                )
