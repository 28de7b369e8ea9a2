"""The band under an exported picture: its verdict, its scale bar and its colour bar."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.display.layers import ColourScale
from retinalign.registration.verdict import Assessment

VERDICT_MARKS = {"reliable": "✔", "check": "⚠", "failed": "✖", "error": "∅"}
# The band's colour, and that of what is drawn on it. A failure must be seen even in a thumbnail.
_TONES = {"reliable": ("#000000", "#4cd08a"), "check": ("#f2c14e", "#000000"), "failed": ("#c62828", "#ffffff")}
_WARNINGS = {"reliable": "", "check": ": confirm the alignment", "failed": ": not aligned"}
_SCALE_BARS_UM = (5000, 2000, 1000, 500, 200, 100, 50, 20, 10)
_MIN_HEIGHT, _WIDTHS_PER_HEIGHT = 18, 28


def scale_bar(mm_per_pixel: float, longest: float) -> tuple[float, str]:
    """The length in pixels, and the label, of a bar of a round size."""
    length = next((um for um in _SCALE_BARS_UM if um / 1000 / mm_per_pixel <= longest), _SCALE_BARS_UM[-1])
    return length / 1000 / mm_per_pixel, f"{length // 1000} mm" if length >= 1000 else f"{length} µm"


def with_verdict(picture: Array, assessment: Assessment, mm_per_pixel: float | None, has_hidden: bool) -> Array:
    """`mm_per_pixel` is that of the picture."""
    verdict = str(assessment.verdict)
    (ground, ink), width = _TONES[verdict], picture.shape[1]
    band, draw, font = _band(width, ground)
    text = f"{VERDICT_MARKS[verdict]} {assessment.title}{'' if assessment.unconfirmed else _WARNINGS[verdict]}"
    text += " · text is hidden" * has_hidden
    margin, middle = band.height / 3, band.height / 2
    draw.text((margin, middle), text, ink, font, "lm")
    if mm_per_pixel:
        length, label = scale_bar(mm_per_pixel, width / 5)
        start = width - margin - length
        if font.getlength(text + label) + 4 * margin < start:
            draw.line((start, middle, width - margin - 1, middle), ink, max(2, band.height // 10))
            draw.text((start - margin, middle), label, ink, font, "rm")
    return np.vstack([picture, np.asarray(band)])


def with_caption(picture: Array, text: str, *, below: bool = False) -> Array:
    band, draw, font = _band(picture.shape[1], "black")
    room = band.width - band.height
    fitting = font.font_variant(size=max(6, min(font.size, int(font.size * room / max(font.getlength(text), 1)))))
    draw.text((band.height / 3, band.height / 2), text, "white", fitting, "lm")
    return np.vstack([np.asarray(band), picture][:: -1 if below else 1])


def with_colour_bars(picture: Array, scales: Iterable[ColourScale]) -> Array:
    import PIL.Image

    width, bands = picture.shape[1], []
    for scale in scales:
        band, draw, font = _band(width, "black")
        strip = PIL.Image.fromarray(scale.colours[None]).resize((max(1, width // 2), band.height // 3))
        band.paste(strip, (width // 4, band.height // 3))
        draw.text((0.24 * width, band.height / 2), f"{scale.limits[0]:.4g}", "white", font, "rm")
        draw.text((0.76 * width, band.height / 2), f"{scale.limits[1]:.4g} {scale.unit}", "white", font, "lm")
        bands.append(np.asarray(band))
    return np.vstack([picture, *bands]) if bands else picture


def _band(width: int, colour: str) -> tuple[Any, Any, Any]:
    """An empty band, a pen for it, and its font."""
    import matplotlib
    import PIL.Image
    import PIL.ImageDraw
    import PIL.ImageFont

    height = max(_MIN_HEIGHT, width // _WIDTHS_PER_HEIGHT)
    band = PIL.Image.new("RGB", (width, height), colour)
    font = PIL.ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", round(0.58 * height))
    return band, PIL.ImageDraw.Draw(band), font
