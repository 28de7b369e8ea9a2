"""What a user has set for one image. It follows the image into every pair and workspace."""

from dataclasses import dataclass, field

from retinalign.display.canvas import Look
from retinalign.display.layers import COLOUR_MAPS
from retinalign.errors import InputError
from retinalign.images.hiding import Corrections


@dataclass(frozen=True)
class LayerLink:
    """A map of the image's frame, in a file of its own. With `labels` it is a segmentation."""

    path: str
    labels: bool = False
    colour_map: str = COLOUR_MAPS[0]
    unit: str = ""

    def __post_init__(self) -> None:
        if self.colour_map not in COLOUR_MAPS:
            raise InputError("A layer has an unknown colour map.")


@dataclass(frozen=True)
class ImageNotes:
    """`image` is the `key` of the image's link."""

    image: str
    look: Look = field(default_factory=Look)
    corrections: Corrections = field(default_factory=Corrections)
    layer: LayerLink | None = None
