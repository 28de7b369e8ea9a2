"""Captions on images, and a judge of whether they can still be read that knows nothing of the detector."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

# A glyph counts as found where the picture correlates with its shape by more than this, and by this share of what
# it did before anything was hidden.
_FOUND, _FOUND_SHARE = 0.3, 0.6


@dataclass(frozen=True)
class Caption:
    text: str
    place: tuple[float, float]
    font: ImageFont.FreeTypeFont
    ink: tuple[int, int, int]

    def glyphs(self):
        """The (N, 2) pixels around each character, and how much of each it covers."""
        for index, character in enumerate(self.text):
            x, y = self.place[0] + self.font.getlength(self.text[:index]), self.place[1]
            left, top, right, bottom = np.add(self.font.getbbox(character), (x - 2, y - 2, x + 3, y + 3)).astype(int)
            if character.isalnum():
                sheet = Image.new("L", (right - left, bottom - top))
                ImageDraw.Draw(sheet).text((x - left, y - top), character, 255, self.font)
                yield np.add(np.argwhere(np.ones(sheet.size)), (left, top)), np.asarray(sheet).T.ravel() / 255


def lettered(pixels, captions, quality=None):
    """RGB with the captions drawn, and through JPEG if a quality is given."""
    picture = Image.fromarray(pixels).convert("RGB")
    for caption in captions:
        ImageDraw.Draw(picture).text(caption.place, caption.text, caption.ink, caption.font)
    if quality:
        picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
        picture = Image.open(buffer)
    return np.asarray(picture)


def _likeness(picture, points, cover):
    """The strongest correlation, over the channels, between a glyph and the picture at its points."""
    values = [
        ndimage.map_coordinates(plane, points.T[::-1], float, order=1)
        for plane in np.atleast_3d(picture).transpose(2, 0, 1)
    ]
    return max((abs(np.corrcoef(each, cover)[0, 1]) for each in values if each.std() > 1), default=0.0)


def is_legible(caption, original, picture, to_picture=lambda points: points):
    """Whether two characters are found again, or one of a caption of two or three."""
    found = [
        _likeness(picture, to_picture(points), cover) > max(_FOUND, _FOUND_SHARE * _likeness(original, points, cover))
        for points, cover in caption.glyphs()
    ]
    return sum(found) >= (1 if len(found) <= 3 else 2)
