"""Simulated pieces of retina with nothing drawn on them: what the ink network must leave alone."""

import functools
import io

import numpy as np
import skimage.data
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

from retinalign.arrays import Array

SIDE = 224
_OVERSAMPLING = 2


def retina(random: Generator) -> Array:
    """RGB bytes: mostly made up, else cut from the sample photograph or from a natural texture."""
    choice = random.random()
    light = _synthetic(random) if choice < 0.8 else _cut_from("retina" if choice < 0.94 else "", random)
    return _photographed(light, random)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _noise(random: Generator, sigma: float, stretch: float = 1, angle: float | None = None) -> Array:
    """Smooth noise of unit variance, `stretch` times as long in one direction."""
    fy, fx, angle = (
        np.fft.fftfreq(SIDE)[:, None],
        np.fft.rfftfreq(SIDE),
        random.uniform(0, np.pi) if angle is None else angle,
    )
    along, across = fx * np.cos(angle) + fy * np.sin(angle), fy * np.cos(angle) - fx * np.sin(angle)
    response = 1 / (1 + (2 * np.pi * sigma) ** 2 * ((stretch * along) ** 2 + across**2) / 2) ** 2
    smooth = np.fft.irfft2(np.fft.rfft2(random.standard_normal((SIDE, SIDE))) * response, (SIDE, SIDE))
    return np.asarray((smooth - smooth.mean()) / smooth.std())


def _synthetic(random: Generator) -> Array:
    is_grey, zoom = random.random() < 0.55, log_uniform(random, 0.35, 5)

    def tint(red: float, green: float, blue: float) -> Array:
        return np.ones(3) if is_grey else np.array([red, green, blue]) * random.uniform(0.7, 1.3, 3)

    hue = [(1, 0.5, 0.2), (1, 0.3, 0.1), (0.9, 0.9, 0.05), (1, 0.75, 0.5)][random.choice(4, p=(0.5, 0.2, 0.2, 0.1))]
    shade = _noise(random, 45)[..., None] * random.uniform(0, 0.4) * tint(1, 1, 1)
    for sigma in (1, 2.5, 7):
        grain = _noise(random, sigma * zoom**0.5, log_uniform(random, 1, 8) if random.random() < 0.3 else 1)
        shade = shade + grain[..., None] * log_uniform(random, 0.004, 0.13) * tint(1, 1, 1)
    if random.random() < 0.35:  # the choroid
        ridges = np.exp(-((_noise(random, 5 * zoom, random.uniform(1, 4)) / 0.4) ** 2))
        shade = shade + ridges[..., None] * random.uniform(-0.25, 0.5) * tint(1, 0.4, 0.4)
    light = log_uniform(random, 35, 230) * tint(*hue) * np.exp(shade)
    is_angiogram = is_grey and random.random() < 0.5
    for _ in range(random.choice(4, p=(0.3, 0.35, 0.25, 0.1))):
        strength = random.uniform(0.3, 1.5) if random.random() < 0.6 else -random.uniform(0.3, 2.2)
        colour = tint(0.5, 1, 1.2 if strength > 0 else 0.8)
        light = light * np.exp(_lesions(random, zoom)[..., None] * strength * colour)
    vessels = _vessels(random, zoom)[..., None] * np.clip(1 + 0.2 * _noise(random, 8), 0.3, 2)[..., None]
    if is_angiogram:
        light = light * random.uniform(0.3, 0.8) + vessels * log_uniform(random, 40, 380)
    else:
        light = light * np.exp(-vessels * log_uniform(random, 0.12, 1.8) * tint(0.35, 1, 0.9))
    if random.random() < 0.08:  # lashes
        lashes = np.clip(_noise(random, 2 * zoom, 25) - 0.6, 0, 1) * (_noise(random, 50) > 0)
        light = light * (1 - 0.9 * ndimage.gaussian_filter(lashes, 1.5))[..., None]
    return np.asarray(light)


def _vessels(random: Generator, zoom: float) -> Array:
    """Branching trees, from 0 to 1: some tortuous, some nearly straight, some fanning out from a disc."""
    sheet = Image.new("L", (_OVERSAMPLING * SIDE,) * 2)
    pen, disc = ImageDraw.Draw(sheet), complex(*random.uniform(0, SIDE, 2)) if random.random() < 0.25 else None
    twist, branching, reflex = log_uniform(random, 0.03, 0.45), log_uniform(random, 0.01, 0.12), random.random() < 0.3
    waiting = []
    for _ in range(random.integers(1, 2 + int(9 / zoom)) + 4 * (disc is not None)):
        heading = random.uniform(0, 2 * np.pi)
        start = disc or complex(*random.uniform(30, SIDE - 30, 2)) - SIDE * 0.7 * np.exp(1j * heading)
        waiting.append((start, heading, zoom * log_uniform(random, 1, 6), 1.7 * SIDE))
    paths: list[tuple[float, Array]] = []
    while waiting and len(paths) < 110:
        start, heading, width, length = waiting.pop(0)
        step = 2.5 * zoom**0.7
        bends = ndimage.gaussian_filter1d(random.standard_normal(int(length / step) + 3), random.uniform(1, 4))
        headings = heading + 3 * twist * bends + np.cumsum(0.3 * twist * bends + random.normal(0, 0.008))
        points = start + np.cumsum(step * np.exp(1j * headings))
        paths.append((width, points))
        for at in np.flatnonzero(random.random(len(points)) < branching) if width > 0.6 * zoom else ():
            turn = random.choice((-1, 1)) * random.uniform(0.4, 1.6)
            shorter = length * random.uniform(0.15, 0.6)
            waiting.append((points[at], headings[at] + turn, width * random.uniform(0.35, 0.8), shorter))
    for width, points in sorted(paths, key=lambda path: path[0]):
        depth = 255 * min(1, (width / zoom / 3.5) ** 0.6 * random.uniform(0.7, 1.2)) * min(1, 2 * width)
        for share, part in enumerate(np.array_split(np.arange(len(points) - 1), min(4, len(points) - 1))):
            line = [(_OVERSAMPLING * z.real, _OVERSAMPLING * z.imag) for z in points[part[0] : part[-1] + 2]]
            thickness = max(1, round(_OVERSAMPLING * width * (1 - 0.13 * share)))
            pen.line(line, int(depth * (1 - 0.12 * share)), thickness, "curve")
            if reflex and thickness > 7:
                pen.line(line, int(depth * 0.45), thickness // 4)
    vessels = np.asarray(sheet.reduce(_OVERSAMPLING), float) / 255
    return np.asarray(ndimage.gaussian_filter(vessels, zoom * random.uniform(0, 0.55)))


def _lesions(random: Generator, zoom: float) -> Array:
    """From 0 to 1: exudates, atrophy or pigment; drusen or microaneurysms; rows of laser scars; or a disc."""
    kind, softness = random.random(), log_uniform(random, 0.3, 2)
    if kind < 0.45:
        size = zoom * log_uniform(random, 0.8, 8)
        rough = _noise(random, size) + random.uniform(0.1, 0.6) * _noise(random, size / 3) + _noise(random, 25)
        patches = np.clip((rough - random.uniform(0.8, 3)) * log_uniform(random, 0.8, 6), 0, 1)
        return np.asarray(ndimage.gaussian_filter(patches * (1 + 0.2 * _noise(random, 1.5)), softness * 0.6))
    radius = zoom * log_uniform(random, 0.6, 4)
    if kind < 0.75:
        spread = random.uniform(15, 90) * np.array([1, 1 if random.random() < 0.7 else random.uniform(0.08, 0.4)])
        centres = random.normal(random.uniform(0, SIDE, 2), spread, (random.integers(2, 120), 2))
        radii = radius * random.uniform(0.4, 1.3, len(centres))
    elif kind < 0.88:
        radius, count = radius + 1.5, random.integers(2, 9, 2)
        centres = np.argwhere(np.ones(count)) * radius * random.uniform(2.8, 4.5) + random.uniform(0, SIDE / 2, 2)
        centres, radii = centres + random.normal(0, radius / 3, centres.shape), np.full(len(centres), radius)
    else:
        centres, radii = random.uniform(0, SIDE, (1, 2)), np.array([zoom * random.uniform(8, 35)])
    y, x = np.mgrid[:SIDE, :SIDE] + 0.2 * radius * np.array([_noise(random, 1.5 * radius) for _ in range(2)])
    spots, ring = np.zeros((SIDE, SIDE)), random.uniform(0.3, 1.4) * (random.random() < 0.25)
    for (cx, cy), size in zip(centres, radii, strict=True):
        near = tuple(slice(max(0, int(at - 2 * size - 2)), max(0, int(at + 2 * size + 3))) for at in (cy, cx))
        inwards = size - np.hypot(x[near] - cx, y[near] - cy)
        spot = np.clip(inwards + 0.5, 0, 1) - ring * np.clip(inwards - 0.4 * size, 0, 1)
        spots[near] += spot * random.uniform(0.4, 1)
    textured = np.clip(spots, -1, 1) * (1 + 0.15 * _noise(random, 1.5))
    return np.asarray(ndimage.gaussian_filter(textured, 0.3 + softness * zoom**0.5 * 0.7))


@functools.cache
def _public_image(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def _cut_from(name: str, random: Generator) -> Array:
    source = _public_image(name or random.choice(["grass", "gravel", "moon", "immunohistochemistry", "cat"]))
    side = min(SIDE * log_uniform(random, 0.4, 4 if name else 1.2), min(source.size))
    left, top = random.uniform(0, np.array(source.size) - side)
    piece = source.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    light = np.asarray(piece, float)
    if random.random() < 0.6:
        green = light[..., 1:2] * np.ones(3)
        gain = log_uniform(random, 1, 5) if name else random.uniform(0.3, 1.2)
        light = random.uniform(60, 170) + (green - np.median(green)) * gain * random.choice((-1, 1))
    return light


def _photographed(light: Array, random: Generator) -> Array:
    """Through optics, a sensor, the sharpening that devices apply, and the rim of a field."""
    is_grey = np.ptp(light, axis=2).max() < 1e-6
    light = ndimage.gaussian_filter(np.clip(light, 0, 600), log_uniform(random, 0.15, 1.2), axes=(0, 1))
    sigma, streaks = log_uniform(random, 0.1, 0.9), random.choice((1, 1, 3, 8))
    grains = np.dstack(
        [_noise(random, sigma, streaks, random.choice((0, np.pi / 2))) for _ in range(1 if is_grey else 3)]
    )
    strength = log_uniform(random, 0.4, 22 if is_grey else 14) * np.exp(0.3 * _noise(random, 5))[..., None]
    light = light + grains * strength * np.sqrt(light / 128 + 0.05)
    if random.random() < 0.08:  # every other line of a scan is displaced
        light[::2] = np.roll(light[::2], random.integers(1, 4), axis=1)
    for y, x in random.integers(4, SIDE - 4, (random.choice((0, 0, 0, 4)), 2)):  # dead pixels and glints, ringing
        reach = np.abs(np.arange(-3, 4)) * random.uniform(1.2, 3.2)
        ripples = np.cos(reach) * np.exp(-reach / random.uniform(1, 5))
        light[y - 3 : y + 4, x - 3 : x + 4] += np.outer(ripples, ripples)[..., None] * random.uniform(-220, 220)
    if random.random() < 0.25:
        light += random.uniform(0.4, 2.5) * (light - ndimage.gaussian_filter(light, random.uniform(1, 4), axes=(0, 1)))
    if not is_grey and random.random() < 0.06:  # false colour
        light = 3 * light[..., 1:2] * random.uniform(0.7, 1.5) - np.array([0, 200, 450])
    if random.random() < 0.18:
        y, x = np.mgrid[:SIDE, :SIDE] - random.uniform(0.2, 0.8, (2, 1, 1)) * SIDE
        radius, angle = log_uniform(random, 60, 1500), random.uniform(0, 2 * np.pi)
        inwards = radius - np.hypot(x - radius * np.cos(angle), y - radius * np.sin(angle))
        if random.random() < 0.4:  # a flat cut or a frame
            inwards = np.minimum(inwards + random.choice((0, 40, 999)), y + random.uniform(0, 40))
        if random.random() < 0.3:  # the notch that marks the top
            inwards = np.maximum(inwards, random.uniform(5, 25) - np.maximum(np.abs(x + y), np.abs(x - y)) / 1.4)
        if random.random() < 0.2:  # the bright or ringing rim that filters leave
            light = light + random.uniform(20, 140) * np.exp(-np.abs(inwards) / random.uniform(1, 5))[..., None]
        inside = np.clip(inwards / log_uniform(random, 0.3, 4) + 0.5, 0, 1)[..., None]
        surround = random.choice([0, 0, 0, 0, 3, 12, 255, random.uniform(20, 240)])
        light = light * inside + surround * (1 - inside)
    pixels = np.clip(light + 0.5, 0, 255).astype(np.uint8)
    return np.asarray(as_jpeg(Image.fromarray(pixels), random.integers(25, 95))) if random.random() < 0.3 else pixels


def as_jpeg(picture: Image.Image, quality: int | np.integer) -> Image.Image:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(buffer)
