"""What a person has drawn on an image."""

import math
from dataclasses import dataclass
from typing import Literal, final

from retinalign.errors import InputError
from retinalign.geometry.shapes import Rings

MarkKind = Literal["pin", "arrow", "ruler", "outline", "grid"]

MAX_TEXT_LENGTH = 200
_POINT_COUNTS = {"pin": 1, "grid": 1, "arrow": 2, "ruler": 2}


@final
@dataclass(frozen=True)
class Mark:
    """`rings` are in the pixels of the image that has the mark. Only an outline has several; an arrow ends at its tip.

    Outlines with one `lesion` follow it through the visits; `number` is only shown. One that `is_draft` was copied
    from another visit, and measures nothing until a person has corrected or confirmed it.
    A ruler with `known_mm` gives the eye a scale.
    """

    id: str
    kind: MarkKind
    number: int
    rings: Rings
    text: str = ""
    is_draft: bool = False
    known_mm: float | None = None
    lesion: str = ""

    def __post_init__(self) -> None:
        sizes = [len(ring) for ring in self.rings]
        is_whole = min(sizes, default=0) > 2 if self.kind == "outline" else sizes == [_POINT_COUNTS[self.kind]]
        has_length = self.known_mm is None or (self.kind == "ruler" and self.known_mm > 0)
        if not (is_whole and has_length and all(math.isfinite(x + y) for ring in self.rings for x, y in ring)):
            raise InputError(f"{self.name} has points that do not make one.")

    @property
    def subject(self) -> str:
        """The same for all the outlines of a lesion, and else for this mark alone."""
        return self.lesion or self.id

    @property
    def name(self) -> str:
        return "ETDRS grid" if self.kind == "grid" else f"{self.kind.capitalize()} {self.number}"

    @property
    def title(self) -> str:
        return self.text or self.name
