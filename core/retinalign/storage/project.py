"""A project as immutable values: an edit makes a new one, which is all that undo and autosave need."""

import contextlib
import dataclasses
import hashlib
import re
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import final

from retinalign.errors import InputError
from retinalign.images.image import Image
from retinalign.images.loading import load_image
from retinalign.images.simulation import sample_pair, sample_photograph, simulated_truth
from retinalign.registration.result import Run
from retinalign.storage.annotation import Annotation, now
from retinalign.storage.image_notes import ImageNotes

SAMPLE_FUNDUS, SAMPLE_SLO = "sample:fundus", "sample:slo"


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
        return self.path in (SAMPLE_FUNDUS, SAMPLE_SLO) or self._seed is not None

    @property
    def file(self) -> Path | None:
        return None if self.is_built_in else Path(self.path)

    @property
    def key(self) -> str:
        """The same for all links to one image, wherever its file has moved."""
        return f"{self.sha256 or self.path}:{self.frame or 0}"

    @property
    def name(self) -> str:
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

    def matches(self, image: Image) -> bool:
        return self.is_built_in or self.sha256 in ("", image.facts.sha256)


@dataclass(frozen=True)
class Pair:
    """`scale` is reference pixels per floating pixel, if a manifest gave it."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    reference: ImageLink | None = None
    floating: ImageLink | None = None
    runs: tuple[Run, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    scale: float | None = None

    @property
    def images(self) -> tuple[object, ...]:
        """Equal for two pairs of the same files."""
        return tuple(link and (link.path, link.frame) for link in (self.reference, self.floating))

    @property
    def has_work(self) -> bool:
        return bool(self.runs or self.annotations)

    @property
    def name(self) -> str:
        return " + ".join(link.name for link in (self.reference, self.floating) if link) or "Empty pair"

    @property
    def ground_truth(self) -> Annotation | None:
        """The latest approved annotation that gives an alignment, or else the latest such draft."""
        ranked = sorted(self.annotations, key=lambda note: (note.approved, note.modified))[::-1]
        return next((note for note in ranked if note.transform is not None), None)


@dataclass(frozen=True)
class Place:
    """Where the user was when the project was saved."""

    workspace: str
    pair: str | None


@dataclass(frozen=True)
class Project:
    pairs: tuple[Pair, ...] = ()
    images: tuple[ImageNotes, ...] = ()
    left_at: Place | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if len({pair.id for pair in self.pairs}) < len(self.pairs):
            raise InputError("Two pairs have the same id.")

    @property
    def files(self) -> list[Path]:
        images = [link.file for pair in self.pairs for link in (pair.reference, pair.floating) if link and link.file]
        return images + [Path(notes.layer.path) for notes in self.images if notes.layer]

    def notes_on(self, link: ImageLink | None) -> ImageNotes:
        key = link.key if link else ""
        return next((notes for notes in self.images if notes.image == key), ImageNotes(key))

    def with_notes(self, notes: ImageNotes) -> "Project":
        others = tuple(each for each in self.images if each.image != notes.image)
        return dataclasses.replace(self, images=others if notes == ImageNotes(notes.image) else (*others, notes))

    def with_link(self, old: ImageLink, new: ImageLink) -> "Project":
        """The notes stay with the image, but nobody has yet checked what the new file shows."""
        notes = self.notes_on(old)
        unchecked = dataclasses.replace(notes.corrections, checked=False)
        moved = self.with_notes(dataclasses.replace(notes, image=new.key, corrections=unchecked))
        return moved._with_links(lambda link: new if link == old else link)

    def with_pairs(self, pairs: Iterable[Pair]) -> "Project":
        return dataclasses.replace(self, pairs=tuple(pairs))

    def find(self, pair_id: str | None) -> Pair | None:
        return next((pair for pair in self.pairs if pair.id == pair_id), None)

    def with_pair(self, pair: Pair) -> "Project":
        """With the pair of that id replaced, or this one added."""
        if self.find(pair.id) is None:
            return self.with_pairs((*self.pairs, pair))
        return self.with_pairs(pair if other.id == pair.id else other for other in self.pairs)

    def without_pair(self, pair_id: str) -> "Project":
        return self.with_pairs(pair for pair in self.pairs if pair.id != pair_id)

    def relocated(self, old: Path, new: Path) -> "Project":
        """With one image found at a new place, and any other missing one that has moved along with it."""

        def follow(file: Path) -> str:
            if file == old:
                return str(new)
            if file.is_relative_to(old.parent) and not file.exists():
                beside = new.parent / file.relative_to(old.parent)
                return str(beside if beside.exists() else file)
            return str(file)

        return self.with_paths(follow)

    def with_paths(self, change: Callable[[Path], str]) -> "Project":
        def moved(notes: ImageNotes) -> ImageNotes:
            layer = notes.layer and dataclasses.replace(notes.layer, path=change(Path(notes.layer.path)))
            return dataclasses.replace(notes, layer=layer)

        return dataclasses.replace(self, images=tuple(map(moved, self.images)))._with_links(
            lambda link: link if link.file is None else dataclasses.replace(link, path=change(link.file))
        )

    def _with_links(self, change: Callable[[ImageLink], ImageLink]) -> "Project":
        def changed(link: ImageLink | None) -> ImageLink | None:
            return link and change(link)

        return self.with_pairs(
            dataclasses.replace(pair, reference=changed(pair.reference), floating=changed(pair.floating))
            for pair in self.pairs
        )


def sample_project_pair(seed: int | None = None) -> Pair:
    """A built-in pair, with the transform that simulated it as its ground truth."""
    stamp, notes = now(), "The known transform of the simulated SLO."
    truth = Annotation("Simulator", stamp, stamp, "drag", dragged=simulated_truth(seed), approved=True, notes=notes)
    slo = ImageLink(SAMPLE_SLO if seed is None else f"{SAMPLE_SLO}:{seed}")
    return Pair(reference=ImageLink(SAMPLE_FUNDUS), floating=slo, annotations=(truth,))
