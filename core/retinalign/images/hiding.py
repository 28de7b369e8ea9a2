"""What of an image may leave in a picture: its retina, without text, as the user has corrected that."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.images.image import Image, kernel_pixels
from retinalign.images.ink import find_captions
from retinalign.images.region import Region
from retinalign.lazy import cached_property

_EVERYWHERE = np.ones((1, 1), bool)
_MAX_LABELS = 32


@dataclass(frozen=True)
class Corrections:
    """A person's changes to what the exports of an image hide.

    Parameters
    ----------
    regions : tuple of Region
        In the image's pixels, and applied in turn: one that excludes hides more, and any other restores.
    checked : bool
        Whether a person has looked at what is hidden.
    """

    regions: tuple[Region, ...] = ()
    checked: bool = False


class Hiding:
    """`field` gives a plane over the image's frame at any resolution, from 0 outside the retina to 255 inside."""

    def __init__(self, image: Image, field: Callable[[], Array]) -> None:
        self.image, self.corrections = image, Corrections()
        # The field and the text are worked out only when a picture needs them, and once for all the corrected copies.
        self._field = field = functools.cache(field)
        self._captions = functools.cache(lambda: _captions_of(image, _EVERYWHERE if image.has_text else field() > 0))

    @property
    def field(self) -> Array:
        return self._field()

    def corrected(self, corrections: Corrections) -> "Hiding":
        changed = copy.copy(self)
        changed.corrections = corrections
        vars(changed).pop("shown", None)
        return changed

    @property
    def captions(self) -> tuple[Region, ...]:
        return self._captions()

    @property
    def is_doubtful(self) -> bool:
        """The header says that there is text, none was found, and nobody has looked."""
        return self.image.has_text and not self.corrections.checked and not self.captions

    @cached_property
    def shown(self) -> Array:
        """Like `field`, and 0 wherever something is hidden."""
        shown, to_grid = self.field.copy(), resize_matrix(self.image.shape, self.field.shape)
        for region in (*self.captions, *self.corrections.regions):
            corners = np.array([(region.left, region.top), (region.right, region.bottom)])
            (left, top), (right, bottom) = np.clip(apply_matrix(to_grid, corners) + 0.5, 0, shown.shape[::-1])
            shown[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 0 if region.exclude else 255
        return shown

    @property
    def hides_retina(self) -> bool:
        return bool(((self.field == 255) & (self.shown == 0)).any())

    def covers(self, points: Array) -> Array:
        """Which of (..., 2) points of the image are shown."""
        from scipy import ndimage

        places = np.nan_to_num(apply_matrix(resize_matrix(self.image.shape, self.field.shape), points), nan=-9)
        shown = ndimage.map_coordinates(self.shown, np.moveaxis(places, -1, 0)[::-1], order=0, mode="grid-constant")
        return np.asarray(shown > 127)


def text_of_map(image: Image, *, labels: bool) -> Hiding | None:
    """For a picture that need not be of a retina. None for a table of numbers, and for a segmentation's few labels."""
    if image.file_sha256 is None or (labels and len(np.unique(image.pixels[::3, ::3])) <= _MAX_LABELS):
        return None
    return Hiding(image, lambda: np.full(image.shape, 255, np.uint8))


def _captions_of(image: Image, within: Array) -> tuple[Region, ...]:
    boxes = find_captions(np.atleast_3d(kernel_pixels(image.pixels)), within, image.to_levels)
    return tuple(Region(left - 0.5, top - 0.5, right - 0.5, bottom - 0.5, True) for top, bottom, left, right in boxes)
