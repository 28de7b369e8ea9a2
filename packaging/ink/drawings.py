"""Text and graphics as devices and viewers draw them, laid on a simulated retina and saved as users save it."""

import functools
import itertools
import string
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont
from retinas import as_jpeg, log_uniform

from retinalign.arrays import Array

_INKS = (
    *[(255, 255, 255)] * 5,
    *[(0, 0, 0)] * 2,
    *[(0, 255, 0), (255, 255, 0), (255, 0, 0), (0, 0, 255), (0, 255, 255), (255, 0, 255), (255, 160, 0)],
)
_MIN_CONTRAST = 17
_ALPHABETS = (
    string.ascii_uppercase,
    string.ascii_lowercase,
    string.digits,
    string.digits + "-./:",
    "ÄéøñßЖШдя,°#()",
    "LIiljJT17tf",
)


def example(retina: Array, side: int, fonts: Sequence[str], random: Generator) -> tuple[Array, Array, Array]:
    """An image of `side` px, the share of each pixel that ink covers, and where lines of text are."""
    drawn = round(side * (random.uniform(0.75, 1.4) if random.random() < 0.25 else 1))
    left, top = random.integers(0, len(retina) - drawn + 1, 2)
    pixels = np.rot90(retina[top : top + drawn, left : left + drawn], int(random.integers(4))).astype(np.float32)
    if random.random() < 0.1:  # many files have a black or a white line along an edge
        np.rot90(pixels, int(random.integers(4)))[: random.integers(1, 4)] = random.choice((0, 0, 255))
    if random.random() < 0.15:  # a sensor's noise in poor light
        pixels = np.clip(
            pixels + random.normal(0, random.uniform(3, 25), (drawn, drawn, random.choice((1, 3)))), 0, 255
        ).astype(np.float32)
    is_grey = bool((pixels[..., 0] == pixels[..., 2]).all())
    pixels = np.minimum(pixels * np.float32(random.uniform(0.7, 1.25)), 255)
    stays_grey, ink, text = is_grey and random.random() < 0.6, *np.zeros((2, drawn, drawn), np.float32)
    for _ in range(random.choice(3, p=(0.62, 0.3, 0.08))):
        ink = np.maximum(ink, _paint(pixels, _graphic(drawn, random), stays_grey, random))
    for _ in range(random.choice(3, p=(0.45, 0.43, 0.12))):
        glyphs, box = _caption(drawn, fonts, random)
        if np.asarray(glyphs).any():
            ink = np.maximum(ink, _paint(pixels, glyphs, stays_grey, random))
            text = np.maximum(text, np.asarray(box) / 255)
    picture = Image.fromarray((pixels + 0.5).astype(np.uint8))
    if drawn != side:
        picture = picture.resize((side, side), Image.Resampling(random.choice((1, 2, 3, 4))))
        ink, text = (
            np.asarray(Image.fromarray(part).resize((side, side), Image.Resampling.BOX)) for part in (ink, text)
        )
    if random.random() < 0.5:
        picture = as_jpeg(picture, random.integers(50, 97))
    return np.asarray(picture, np.float32), ink, text


def _paint(pixels: Array, strokes: Image.Image, grey: bool, random: Generator) -> Array:
    """Lay strokes on the pixels in an ink that shows there, perhaps with a shadow or an outline."""
    cover = np.asarray(strokes, np.float32) / 255
    if not cover.any():
        return cover
    under = pixels[cover > cover.max() / 2]
    least = _MIN_CONTRAST + 0.5 * min(under.std(axis=0).max(), 40)
    for _ in range(40):
        choice, opacity = random.random(), 1 if random.random() < 0.7 else random.uniform(0.15, 0.8)
        near = under.mean(axis=0) + random.choice((-1, 1)) * random.uniform(25, 80)
        any_colour = random.uniform(0, 255, random.choice((1, 3))) * np.ones(3)
        colour = np.array(_INKS[random.integers(len(_INKS))] if choice < 0.45 else near if choice < 0.6 else any_colour)
        colour = np.clip(np.full(3, colour @ (0.3, 0.59, 0.11)) if grey else colour, 0, 255)
        difference = opacity * (colour - under)
        if np.median(np.maximum(np.abs(difference @ (0.3, 0.59, 0.11)), np.abs(difference).max(axis=1) / 2.5)) > least:
            break
    covered = cover
    if random.random() < 0.12:
        shadow = ImageChops.offset(strokes, 1) if random.random() < 0.5 else strokes.filter(ImageFilter.MaxFilter(3))
        covered = np.maximum(cover, np.asarray(shadow, np.float32) / 255)
        pixels += covered[..., None] * (255 * (colour.mean() < 90) - pixels)
    pixels += (np.float32(opacity) * cover)[..., None] * (colour.astype(np.float32) - pixels)
    return np.asarray(covered / covered.max())


@functools.lru_cache(maxsize=4096)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def _caption(side: int, fonts: Sequence[str], random: Generator) -> tuple[Image.Image, Image.Image]:
    """The glyphs of a line or a few, and the boxes around them."""
    size = round(log_uniform(random, 8, 20) if random.random() < 0.55 else log_uniform(random, 14, 72))
    font, glyphs, boxes = (
        _font(fonts[int(random.integers(len(fonts)))], size),
        *(Image.new("L", (side,) * 2) for _ in "ab"),
    )
    pen, (x, y) = ImageDraw.Draw(glyphs), random.uniform(0.1, 0.9, 2) * side
    pen.fontmode = "1" if random.random() < 0.15 else "L"
    for line in range(1 if random.random() < 0.85 else 3):
        lengths = [2 + random.integers(2)] if random.random() < 0.45 else random.integers(2, 8, random.integers(1, 4))
        alphabets = [_ALPHABETS[random.choice(6, p=(0.32, 0.25, 0.19, 0.11, 0.03, 0.1))] for _ in lengths]
        words = ["".join(random.choice(list(letters), n)) for letters, n in zip(alphabets, lengths, strict=True)]
        words = [word.capitalize() if word.islower() and random.random() < 0.7 else word for word in words]
        place = (x, y + 1.3 * size * line)
        pen.text(place, " ".join(words), 255, font, "mm")
        ImageDraw.Draw(boxes).rectangle(pen.textbbox(place, " ".join(words), font, "mm"), 255)
    if random.random() < 0.3:
        angle = random.uniform(-55, 55) if random.random() < 0.75 else random.choice((90, 180, 270))
        glyphs, boxes = (sheet.rotate(angle, Image.Resampling.BICUBIC) for sheet in (glyphs, boxes))
    return glyphs, boxes


def _graphic(side: int, random: Generator) -> Image.Image:
    """Lines, rings, boxes, rasters, grids, outlines, arrows or markers: solid or dashed, smooth or jagged."""
    fineness = 1 if random.random() < 0.3 else 3
    sheet = Image.new("L", (side * fineness,) * 2)
    pen, width = (
        ImageDraw.Draw(sheet),
        max(1, round(fineness * log_uniform(random, 0.7, 2 if random.random() < 0.6 else 7))),
    )
    middle = complex(*random.uniform(0.1, 0.9, 2)) * side
    turn = np.exp(1j * (random.uniform(0, 2 * np.pi) if random.random() < 0.5 else random.integers(8) * np.pi / 4))
    circle, along = np.exp(2j * np.pi * np.linspace(0, 1, 241)), np.linspace(-side, side, 161)
    kind, size, paths = random.integers(9), log_uniform(random, 12, 90), list[Array]()
    if kind == 0:  # scan lines, or a crosshair
        paths = [
            along * np.exp(1j * np.pi * k / count) for count in [random.choice((1, 1, 2, 6))] for k in range(count)
        ]
    elif kind == 1:  # a ring or an ellipse, mostly far larger than the piece
        radius = log_uniform(random, 12, 500)
        paths = [radius * (circle.real + 1j * circle.imag * random.choice((1, 1, random.uniform(0.5, 1))) - 1)]
    elif kind == 2:  # a box, a triangle or the like
        corners = np.exp(2j * np.pi * (np.arange(9) + 0.5) / random.choice((4, 4, 4, 3, 6))) * size * 2
        paths = [np.linspace(a, b, 60) - corners[0] for a, b in itertools.pairwise(corners[:7])]
    elif kind == 3:  # a raster or a lattice
        gap = width / fineness * 2 + log_uniform(random, 3, 60)
        lines = [along + 1j * gap * k for k in range(-random.integers(12), random.integers(1, 12))]
        paths = lines + [1j * line for line in lines] * (random.random() < 0.4)
    elif kind == 4:  # an ETDRS grid
        spokes = [np.linspace(size / 2, 3 * size, 60) * 1j**k * (1 + 1j) / 2**0.5 for k in range(4)]
        paths = [*(size * share * circle for share in (0.5, 1.5, 3)), *spokes]
    elif kind == 5:  # an outline
        waves = sum(random.normal(0, 0.25 / k) * (circle**k * np.exp(6j * random.random())).real for k in range(2, 6))
        paths = [size * circle * (1 + waves)]
    elif kind == 6:  # an arrow, or a caliper
        ends = [np.linspace(0, min(size / 3, 16), 8) * np.exp(1j * k) for k in (-1, 1) * random.choice((0.5, 1.57), 1)]
        paths = [np.linspace(0, 2 * size, 60) + 0j, *ends]
    else:  # test points: crosses, squares or dots
        radius, shape = random.uniform(2.5, 8), random.integers(3)
        for at in (middle + random.normal(0, 45, (random.integers(1, 25), 2)) @ (1, 1j)) * fineness:
            x, y, reach = at.real, at.imag, radius * fineness
            if shape == 0:
                pen.line((x - reach, y, x + reach, y, x, y, x, y - reach, x, y + reach), 255, min(width, 2 * fineness))
            else:
                (pen.ellipse, pen.rectangle)[shape - 1]((x - reach, y - reach, x + reach, y + reach), 255)
    dash = log_uniform(random, 3, 14) + width / fineness if random.random() < 0.22 else 1e9
    for path in paths:
        points = (middle + turn * path) * fineness
        travelled = np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))]) / fineness
        for start in np.arange(0, travelled[-1], 1.8 * dash):
            steps = [start, *travelled[(travelled > start) & (travelled < start + dash)], start + dash]
            part = np.interp(steps, travelled, points)
            if np.abs(part - middle * fineness).min() < 1.3 * side * fineness:
                pen.line([(z.real, z.imag) for z in part], 255, width, "curve" if width > 4 else None)
    return sheet.reduce(fineness)
