"""Pictures that lie somewhere in a scene's frame."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import Canvas, Look
from retinalign.display.picture import Picture, Viewport
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of
from retinalign.images.hiding import Corrections
from retinalign.lazy import cached_property

# Left, top, right and bottom.
Bounds = tuple[float, float, float, float]

# The points that sample a field lie up to this share of its width from its edge.
_FIELD_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Sheet:
    """A picture whose pixels are those of a view of the frame."""

    picture: Picture
    view: Viewport

    def sample(self, viewport: Viewport) -> Array:
        return self.picture.sample(viewport, self.view.from_image)


@dataclass(frozen=True)
class Placed:
    """An image under its look. Without `to_frame`, its pixels are the frame.

    `tone` has its gain in each colour, and its weight among the images that it overlaps.
    """

    canvas: Canvas
    to_frame: Mapping | None = None
    look: Look = field(default_factory=Look)
    tone: Sheet | None = None

    def from_frame(self, points: Array) -> Array:
        return points if self.to_frame is None else self.to_frame.inverse(points)

    def sample(self, picture: Picture, viewport: Viewport) -> Array:
        """Any picture that covers this image's frame."""
        return picture.sample(viewport, self.to_frame and self.to_frame.inverse)

    def shown(self, viewport: Viewport) -> Array:
        return self.look.applied(self.sample(self.canvas.picture, viewport), self.canvas.levels)

    def corrected(self, corrections: Corrections) -> "Placed":
        return dataclasses.replace(self, canvas=Canvas(self.canvas.prepared.corrected(corrections)))

    def shared(self) -> "Placed":
        return dataclasses.replace(self, canvas=self.canvas.shared())

    @property
    def scale(self) -> float:
        """The size of its pixels in the frame."""
        return 1.0 if self.to_frame is None else self.to_frame.scale_at(centre_of(self.canvas.shape))

    @cached_property
    def bounds(self) -> Bounds:
        """Of its field of view."""
        prepared = self.canvas.prepared
        margin = _FIELD_MARGIN * prepared.diameter * np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
        points = np.clip(prepared.points[:, None] + margin, -0.5, np.subtract(self.canvas.shape[::-1], 0.5))
        places = (points if self.to_frame is None else self.to_frame(points)).reshape(-1, 2) + 0.5
        (left, top), (right, bottom) = np.nanmin(places, axis=0).tolist(), np.nanmax(places, axis=0).tolist()
        return left, top, right, bottom


def bounds_of(images: Sequence[Placed]) -> Bounds:
    lefts, tops, rights, bottoms = zip(*(image.bounds for image in images), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
