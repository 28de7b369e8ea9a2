"""Are captions on real images illegible in all that is exported, and is clean retina left alone?

python tests/benchmarks/captions.py [--seed N] FONT_FILES...
"""

import string

import imageio.v3 as iio
import numpy as np
from datasets import data_folder
from PIL import ImageFont

from lettering import Caption, lettered

SETS = ("fundus-slo", "fundus-angiogram", "fire-p", "wide-field", "small-field", "infant-series", "unlabelled")
NAMES = ("Li", "Wu", "Ng", "DOE", "Jane", "Müller", "Okafor", "SMITH", "García", "Ito", "Ali", "Kim", "O'Neil", "Ivy")
INKS = ("ffffff", "ffffff", "000000", "ffff00", "00ff00", "ff0000", "00ffff", "2040ff", "c8c8c8", "808080", "404040")
# In grey levels of luminance, or 2.5 times as many in one channel.
VISIBLE_CONTRAST = 25
CAPTIONS_PER_IMAGE = 4


def real_images():
    """By set, so that the large sets do not crowd out the rest."""
    groups = [sorted(path for path in (data_folder() / name).iterdir() if path.suffix != ".csv") for name in SETS]
    return [[path for path in group if min(iio.improps(path).shape[:2]) >= 300] for group in groups]


def _text(random):
    def drawn(letters, count):
        return "".join(random.choice(list(letters), count))

    date = f"{random.integers(1930, 2020)}-{random.integers(1, 13):02}-{random.integers(1, 29):02}"
    first, last = random.choice(NAMES, 2)
    short = (drawn(string.ascii_uppercase, 2), drawn(string.digits, random.integers(2, 5)), first)
    return str(random.choice((*short, date, f"{last}, {first}", f"ID {drawn(string.digits, 7)}", f"{last} {date}")))


def _caption(pixels, fonts, random):
    """None if it does not fit, or cannot be seen there."""
    font = ImageFont.truetype(random.choice(fonts), round(np.exp(random.uniform(np.log(9), np.log(60)))))
    text = _text(random)
    room = np.subtract(pixels.shape[1::-1], font.getbbox(text)[2:]) - 4
    if room.min() < 4:
        return None
    ink = tuple(bytes.fromhex(random.choice(INKS))) if random.random() < 0.7 else tuple(random.integers(0, 256, 3))
    caption = Caption(text, tuple(random.integers(3, room).tolist()), font, ink)
    under = np.concatenate(
        [pixels[tuple(points[cover > cover.max() / 2].T[::-1] - 1)] for points, cover in caption.glyphs()]
    )
    steps = np.subtract(ink, under.reshape(len(under), -1), dtype=float)
    contrast = np.maximum(np.abs(steps @ (0.3, 0.59, 0.11)), np.abs(steps).max(axis=1) / 2.5)
    return caption if np.percentile(contrast, 25) >= VISIBLE_CONTRAST else None


def _apart(first, second):
    (a, b), (c, d) = (np.add(each.font.getbbox(each.text), each.place * 2).reshape(2, 2) for each in (first, second))
    return bool(((a > d + 20) | (c > b + 20)).any())


def captioned_images(count, fonts, seed):
    """The pixels and their captions; half of the images have been through JPEG."""
    random, groups = np.random.default_rng(seed), real_images()
    for _ in range(count // CAPTIONS_PER_IMAGE):
        path = random.choice(groups[random.choice(len(groups), p=(0.15, 0.3, 0.1, 0.03, 0.15, 0.07, 0.2))])
        pixels, captions = iio.imread(path), []
        while len(captions) < CAPTIONS_PER_IMAGE:
            if (caption := _caption(pixels, fonts, random)) and all(_apart(caption, other) for other in captions):
                captions.append(caption)
        yield path, lettered(pixels, captions, int(random.integers(70, 96)) * (random.random() < 0.5)), captions
