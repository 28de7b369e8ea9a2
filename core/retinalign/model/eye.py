"""An eye: its images, and the pairs of them that have been registered or annotated."""

import dataclasses
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import final

from retinalign.images.image import Laterality
from retinalign.lazy import cached_property
from retinalign.model.annotation import Annotation
from retinalign.model.image import SIDE_LABELS, EyeImage, ImageLink
from retinalign.registration.capture import Capture
from retinalign.registration.result import Run, best_run

_DAYS_PER_MONTH, _MAX_INTERVAL_IN_DAYS = 30.44, 120


def new_id() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class Pair:
    """Two images in a project, and the work that was done on them.

    Attributes
    ----------
    reference, floating : ImageLink or None
        The fundus and the SLO.
    runs : tuple of Run
    annotations : tuple of Annotation
    captures : tuple of Capture
        Its last comparison of estimators.
    scale : float or None
        Reference pixels per floating pixel, if a manifest gave it.
    ground_truth : Annotation or None
        The latest approved annotation that gives an alignment, or else the latest such draft.
    """

    id: str = field(default_factory=new_id)
    reference: ImageLink | None = None
    floating: ImageLink | None = None
    runs: tuple[Run, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    scale: float | None = None
    captures: tuple[Capture, ...] = ()

    @property
    def links(self) -> list[ImageLink]:
        return [link for link in (self.reference, self.floating) if link]

    @property
    def images(self) -> tuple[object, ...]:
        """Equal for two pairs of the same files."""
        return tuple(link and link.key for link in (self.reference, self.floating))

    @property
    def has_work(self) -> bool:
        return bool(self.runs or self.annotations or self.captures)

    @property
    def has_manual_work(self) -> bool:
        return bool(self.annotations) or any(run.manual for run in self.runs)

    @property
    def name(self) -> str:
        return " + ".join(link.name for link in self.links) or "Empty pair"

    @property
    def ground_truth(self) -> Annotation | None:
        """The latest approved annotation that gives an alignment, or else the latest such draft."""
        ranked = sorted(self.annotations, key=lambda note: (note.approved, note.modified))[::-1]
        return next((note for note in ranked if note.transform is not None), None)


@final
@dataclass(frozen=True)
class Eye:
    """An eye in a project: its images, and the pairs of them that have been registered or annotated.

    Attributes
    ----------
    name : str
    images : tuple of EyeImage
        In the order of their visits.
    pairs : tuple of Pair
        One may keep an image that has since left the eye.
    """

    id: str = field(default_factory=new_id)
    name: str = ""
    images: tuple[EyeImage, ...] = ()
    pairs: tuple[Pair, ...] = ()

    @property
    def title(self) -> str:
        return self.name or (self.images[0].label if self.images else "Empty")

    @cached_property
    def _indices(self) -> dict[object, int]:
        return {image.link.key: index for index, image in enumerate(self.images)}

    def anonymous_description(self, index: int) -> str:
        """An image by its number and its visit by an interval: a label or a date may identify the patient."""
        image = self.images[index]
        parts = f"{index + 1}. {image.modality}", SIDE_LABELS[image.laterality], self.interval_of(index)
        return " · ".join(filter(None, parts))

    def day_of(self, index: int) -> int | None:
        """Counted from the first visit."""
        date = self.images[index].date
        return (date - min(each.date for each in self.images if each.date)).days if date else None

    def interval_of(self, index: int) -> str:
        days = self.day_of(index)
        return (
            ""
            if days is None
            else f"day {days}"
            if days < _MAX_INTERVAL_IN_DAYS
            else f"month {round(days / _DAYS_PER_MONTH)}"
        )

    @property
    def laterality(self) -> Laterality | None:
        """None unless all the images that state one agree."""
        sides = {image.laterality for image in self.images} - {None}
        return sides.pop() if len(sides) == 1 else None

    def description(self, index: int) -> str:
        """With the image's label, where another would read the same."""
        text = self.images[index].description
        is_unique = sum(image.description == text for image in self.images) == 1
        return text if is_unique else f"{text} · {self.short_labels[index]}"

    @cached_property
    def short_labels(self) -> list[str]:
        """Without the words with which all the labels begin."""
        parts = [re.split(r"(?<=[_ ])", image.label) for image in self.images]
        shared = len(os.path.commonprefix([words[:-1] for words in parts])) if len(parts) > 1 else 0  # noqa: RUF071
        return ["".join(words[shared:]) or image.label for words, image in zip(parts, self.images, strict=True)]

    def largest_visit(self, indices: Sequence[int]) -> list[int]:
        """Those of the day that has most of them, and the undated. A blend of visits shows an eye that never was."""
        days = Counter(self.images[index].date for index in indices if self.images[index].date)
        fullest = max(days, key=lambda day: (days[day], str(day)), default=None)
        return [index for index in indices if self.images[index].date in (fullest, None)]

    def index_of(self, link: ImageLink | None) -> int | None:
        return self._indices.get(link and link.key)

    @cached_property
    def runs(self) -> dict[tuple[int, int], Run]:
        """The best run of each pair, by the indices of its images. Those of an image that has changed are left out."""
        found = {}
        for pair in self.pairs:
            reference, floating = self.index_of(pair.reference), self.index_of(pair.floating)
            if reference is not None and floating is not None and reference != floating:
                first, second = self.images[reference].link, self.images[floating].link
                current = [
                    run
                    for run in pair.runs
                    if first.matches(run.reference.sha256) and second.matches(run.floating.sha256)
                ]
                if run := best_run(current):
                    found[reference, floating] = run
        return found

    def is_aligned_like(self, other: "Eye") -> bool:
        """Whether the two have the same images in the same order, and the very same runs."""
        return other is self or (
            [image.link for image in self.images] == [image.link for image in other.images]
            and {ends: id(run) for ends, run in self.runs.items()}
            == {ends: id(run) for ends, run in other.runs.items()}
        )

    def pair_of(self, reference: ImageLink, floating: ImageLink) -> Pair:
        """A new one, not yet in the eye, if there is none."""
        known = (pair for pair in self.pairs if pair.images == (reference.key, floating.key))
        return next(known, None) or Pair(reference=reference, floating=floating)

    def with_images(self, images: Iterable[EyeImage]) -> "Eye":
        """Those that it has already stay as they are."""
        added = {image.link.key: image for image in images if self.index_of(image.link) is None}
        return dataclasses.replace(self, images=(*self.images, *added.values())).by_date() if added else self

    def by_date(self) -> "Eye":
        """Images without a date keep their places, and the others are sorted among the rest."""
        dated = iter(sorted((image for image in self.images if image.date), key=lambda image: str(image.date)))
        return dataclasses.replace(self, images=tuple(next(dated) if image.date else image for image in self.images))

    def with_moved(self, link: ImageLink, step: int) -> "Eye":
        """With an image earlier or later in the order."""
        images, at = list(self.images), self.index_of(link) or 0
        images.insert(max(at + step, 0), images.pop(at))
        return dataclasses.replace(self, images=tuple(images))

    def with_pair(self, pair: Pair) -> "Eye":
        """With the pair of that id replaced, or this one added."""
        pairs = {each.id: each for each in self.pairs} | {pair.id: pair}
        return dataclasses.replace(self, pairs=tuple(pairs.values()))

    def without(self, links: Iterable[ImageLink]) -> "Eye":
        """Their pairs go too, except those in which a person has annotated or aligned."""
        gone = {link.key for link in links}
        return dataclasses.replace(
            self,
            images=tuple(image for image in self.images if image.link.key not in gone),
            pairs=tuple(pair for pair in self.pairs if pair.has_manual_work or gone.isdisjoint(pair.images)),
        )
