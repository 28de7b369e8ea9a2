"""An image of an eye: where its file is, and what the user has said and set about it."""

import contextlib
import dataclasses
import datetime
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, final

from retinalign.display.canvas import Look
from retinalign.display.layers import COLOUR_MAPS
from retinalign.errors import InputError
from retinalign.images.hiding import Corrections
from retinalign.images.image import Image, Laterality
from retinalign.images.loading import identifying_bytes, load_image
from retinalign.images.modality import modality_named, words_of
from retinalign.images.scans import THICKNESSES
from retinalign.images.simulation import VISIT_DATES, sample_pair, sample_photograph, sample_visit
from retinalign.model.mark import Mark

LayerKind = Literal["map", "mask", "points", "thickness"]

SAMPLE_FUNDUS, SAMPLE_SLO = "sample:fundus", "sample:slo"
SAMPLE_VISITS = tuple(f"sample:visit:{index}" for index in range(len(VISIT_DATES)))
# Any such seed fits in 64 bits.
_MAX_SEED_DIGITS = 18
SIDE_LABELS = {"R": "OD", "L": "OS", None: ""}


def is_storable(path: str) -> bool:
    """False for a name with bytes of another encoding, which would make every later save fail."""
    return re.search("[\0\ud800-\udfff]", path) is None


@final
@dataclass(frozen=True)
class ImageLink:
    """Where an image is, and the hash that it had.

    Attributes
    ----------
    path : str
        A file, or "sample:…" for a built-in image, with a seed if it is simulated.
    sha256 : str
        Empty if it is not known.
    frame : int or None
        Counted from 0, for a file of several frames.

    Methods
    -------
    load
    """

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
        return int(seed) if seed != self.path and seed.isdecimal() and len(seed) <= _MAX_SEED_DIGITS else None

    def load(self) -> Image:
        """Open the image.

        Returns
        -------
        Image
        """
        if self.path == SAMPLE_FUNDUS:
            return sample_photograph()
        if self.path in SAMPLE_VISITS:
            return sample_visit(SAMPLE_VISITS.index(self.path))
        if self.is_built_in:
            return sample_pair(self._seed).slo
        image = load_image(self.path, frame=self.frame)
        return (
            dataclasses.replace(image, file_sha256=self.sha256) if self._has_whole_hash(image.facts.sha256) else image
        )

    def with_present_hash(self) -> "ImageLink":
        """An unreadable file gets no hash; loading it says why."""
        digest = ""
        with contextlib.suppress(InputError):
            if self.file is not None and self.file.is_file():
                digest = hashlib.sha256(identifying_bytes(self.file)).hexdigest()
        return self if digest and self._has_whole_hash(digest) else dataclasses.replace(self, sha256=digest)

    def _has_whole_hash(self, present: str) -> bool:
        """Format 1 knew an OCT volume by the hash of all of its file."""
        if self.matches(present) or self.file is None:
            return False
        with self.file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256

    def matches(self, sha256: str) -> bool:
        return self.is_built_in or self.sha256 in ("", sha256)


@dataclass(frozen=True)
class LayerLink:
    """Values over an image's frame. `source` is their file, or for a thickness its name in the image's own scans."""

    kind: LayerKind
    source: str
    colour_map: str = COLOUR_MAPS[0]
    unit: str = ""
    is_shown: bool = True

    @property
    def file(self) -> Path | None:
        return None if self.kind == "thickness" else Path(self.source)

    @property
    def name(self) -> str:
        return self.file.stem if self.file else self.source

    @property
    def content(self) -> tuple[str, ...]:
        """Equal for two links that give the same layer."""
        return self.kind, self.source, self.colour_map, self.unit

    @property
    def anonymous_name(self) -> str:
        return self.kind.capitalize() if self.file else self.source

    def __post_init__(self) -> None:
        if self.colour_map not in COLOUR_MAPS or not (self.file or self.source in THICKNESSES):
            raise InputError("A layer has an unknown colour map or thickness.")


@final
@dataclass(frozen=True)
class EyeImage:
    """An image in a project, and what the user has set about it, for every pair and workspace.

    Attributes
    ----------
    link : ImageLink
    label : str
    modality : str
        Empty until it is known.
    laterality : {"R", "L"} or None
    date : datetime.date or None
        That of the visit.
    corrections : Corrections
        To what its exports hide.
    """

    link: ImageLink
    label: str
    modality: str = ""
    laterality: Laterality | None = None
    date: datetime.date | None = None
    look: Look = field(default_factory=Look)
    corrections: Corrections = field(default_factory=Corrections)
    layers: tuple[LayerLink, ...] = ()
    marks: tuple[Mark, ...] = ()

    @classmethod
    def of(cls, link: ImageLink) -> "EyeImage":
        label = Path(link.path).stem if link.file else link.name
        return cls(link, label, modality_named(words_of(label)))

    @property
    def has_work(self) -> bool:
        return bool(self.marks or self.layers)

    @property
    def day(self) -> str:
        return f"{self.date.day} {self.date:%b %Y}" if self.date else ""

    @property
    def description(self) -> str:
        """What a pane says of it."""
        return " · ".join(filter(None, (self.modality, SIDE_LABELS[self.laterality], self.day or self.label)))
