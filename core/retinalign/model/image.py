"""An image of an eye: where its file is, and what the user has said and set about it."""

import contextlib
import dataclasses
import datetime
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import final

from retinalign.display.canvas import Look
from retinalign.display.layers import COLOUR_MAPS
from retinalign.errors import InputError
from retinalign.images.hiding import Corrections
from retinalign.images.image import Image, Laterality
from retinalign.images.loading import load_image
from retinalign.images.modality import modality_named, words_of
from retinalign.images.simulation import VISIT_DATES, sample_pair, sample_photograph, sample_visit

SAMPLE_FUNDUS, SAMPLE_SLO = "sample:fundus", "sample:slo"
SAMPLE_VISITS = tuple(f"sample:visit:{index}" for index in range(len(VISIT_DATES)))
SIDE_LABELS = {"R": "OD", "L": "OS", None: ""}


def is_storable(path: str) -> bool:
    """False for a name with bytes of another encoding, which would make every later save fail."""
    return re.search("[\0\ud800-\udfff]", path) is None


@final
@dataclass(frozen=True)
class ImageLink:
    """Where an image is, and the hash that it had. "sample:…" names a built-in image, with a seed if simulated."""

    path: str
    sha256: str = ""
    frame: int | None = None

    def __post_init__(self) -> None:
        if not is_storable(self.path):
            raise InputError(f"{self.path!a} holds a character that cannot be stored: rename the file or its folder.")

    @property
    def is_built_in(self) -> bool:
        return self.path in (SAMPLE_FUNDUS, SAMPLE_SLO, *SAMPLE_VISITS) or self._seed is not None

    @property
    def file(self) -> Path | None:
        return None if self.is_built_in else Path(self.path)

    @property
    def key(self) -> tuple[str, int]:
        """The same for all links to one image, whether or not they know its hash."""
        return self.path, self.frame or 0

    @property
    def name(self) -> str:
        if self.path in SAMPLE_VISITS:
            return f"Simulated visit {SAMPLE_VISITS.index(self.path) + 1}"
        if self.is_built_in:
            return "Sample photo" if self.path == SAMPLE_FUNDUS else "Simulated SLO"
        return Path(self.path).name

    @property
    def _seed(self) -> int | None:
        seed = self.path.removeprefix(f"{SAMPLE_SLO}:")
        return int(seed) if seed != self.path and seed.isdecimal() and len(seed) < 19 else None

    def load(self) -> Image:
        if self.path == SAMPLE_FUNDUS:
            return sample_photograph()
        if self.path in SAMPLE_VISITS:
            return sample_visit(SAMPLE_VISITS.index(self.path))
        if self.is_built_in:
            return sample_pair(self._seed).slo
        return load_image(self.path, frame=self.frame)

    def with_present_hash(self) -> "ImageLink":
        """An unreadable file gets no hash; loading it says why."""
        digest = ""
        with contextlib.suppress(OSError):
            if self.file is not None and self.file.is_file():
                with self.file.open("rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return dataclasses.replace(self, sha256=digest)

    def matches(self, sha256: str) -> bool:
        return self.is_built_in or self.sha256 in ("", sha256)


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


@final
@dataclass(frozen=True)
class EyeImage:
    """All of this follows the image into every pair and workspace. `modality` is empty until it is known."""

    link: ImageLink
    label: str
    modality: str = ""
    laterality: Laterality | None = None
    date: datetime.date | None = None
    look: Look = field(default_factory=Look)
    corrections: Corrections = field(default_factory=Corrections)
    layer: LayerLink | None = None

    @classmethod
    def of(cls, link: ImageLink) -> "EyeImage":
        label = Path(link.path).stem if link.file else link.name
        return cls(link, label, modality_named(words_of(label)))

    @property
    def day(self) -> str:
        return f"{self.date.day} {self.date:%b %Y}" if self.date else ""

    @property
    def description(self) -> str:
        """What a pane says of it."""
        return " · ".join(filter(None, (self.modality, SIDE_LABELS[self.laterality], self.day or self.label)))
