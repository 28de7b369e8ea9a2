"""Are captions on real images illegible in all that is exported, and is clean retina left alone?

python tests/benchmarks/captions.py [--seed N] [--count N] FONT_FILES...
"""

import argparse
import string
import tempfile
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from datasets import data_folder
from PIL import ImageFont
from reporting import check, describe_machine, finish, note
from scipy import ndimage

import retinalign as ra
from lettering import Caption, is_legible, lettered
from retinalign.display.overlay import Scene, Style
from retinalign.images.filters import stretched
from retinalign.images.prepared import PreparedImage
from retinalign.storage.exports import blanked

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


def shared_pictures(pixels):
    """The image as the SLO and as the fundus of each kind of picture, all in its own pixels."""
    image = PreparedImage(ra.Image(pixels))
    result = ra.assess(image, image, np.eye(3))
    with tempfile.TemporaryDirectory() as folder:
        ra.export_result(result, folder)
        yield from (iio.imread(Path(folder, name)) for name in ("registered.tif", "overlay.png"))
    yield Scene.of(result).export(result.run.assessment, Style("green-magenta"))


def measure_captions(count, fonts, seed):
    before = after = 0
    for path, pixels, captions in captioned_images(count, fonts, seed):
        pictures = list(shared_pictures(pixels))
        for caption in captions:
            before += is_legible(caption, pixels, pixels)
            if any(is_legible(caption, pixels, picture) for picture in pictures):
                after += 1
                print(f"Legible: {caption.text!r}, {caption.font.size} px, ink {np.array(caption.ink)}, on {path.name}")
    note(f"Of {count} captions, legible with nothing hidden", before)
    check(f"Of {count} captions, legible in any exported picture", after, "≤", count / 100)


def measure_blurred(count, fonts, seed):
    """As in a photograph of a screen. Letters under 13 px do not survive the blur."""
    random, outcomes = np.random.default_rng(seed), []
    for _, sharp, captions in captioned_images(count, fonts, seed):
        pixels = ndimage.gaussian_filter(sharp, random.uniform(0.8, 1.5), axes=(0, 1))
        shown = blanked(PreparedImage(ra.Image(pixels)).hiding)
        picture = shown.pixels * stretched(shown.opaque, pixels.shape)[..., None]
        readable = (each for each in captions if each.font.size >= 13 and is_legible(each, pixels, pixels))
        outcomes += [is_legible(each, pixels, picture) for each in readable]
    check(f"Of {len(outcomes)} blurred captions, legible after hiding", sum(outcomes), "≤", len(outcomes) / 100)


def measure_clean_images():
    shares = {}
    for path in {path.read_bytes(): path for group in real_images() for path in group}.values():
        image = PreparedImage(ra.load_image(path))
        shares[path.name] = 100 * (1 - blanked(image.hiding).opaque.sum() / np.count_nonzero(image.hiding.field > 127))
    touched = {name: round(float(share), 3) for name, share in shares.items() if share}
    print(f"Something is hidden in {len(touched)} of {len(shares)} images, in % of the field: {touched}")
    check("Hidden of the field of images without captions, at worst", max(shares.values()), "≤", 0.1, "%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    options = parser.parse_args()
    describe_machine()
    measure_clean_images()
    measure_captions(options.count, options.fonts, options.seed)
    measure_blurred(options.count // 2, options.fonts, options.seed)
    finish()
