"""How far a project's annotators agree, their consensus, and all their landmarks in one table."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Table
from retinalign.errors import InputError
from retinalign.geometry.landmarks import Landmark
from retinalign.geometry.shapes import as_ring
from retinalign.geometry.thin_plate import MAX_LANDMARKS
from retinalign.inference import mean_interval
from retinalign.lazy import cached_property
from retinalign.model.annotation import Annotation, disagreement, now
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from retinalign.model.project import Project
from retinalign.work import checkpoint

CONSENSUS = "Consensus"


class Distance(NamedTuple):
    """The mean distance between two annotators on the pair with this index."""

    pair: int
    annotators: tuple[str, str]
    pixels: float


def _loaded_shape(link: ImageLink) -> tuple[int, int]:
    return link.load().shape


@dataclass(frozen=True, eq=False)
class Agreement:
    """How far the annotators of a project agree.

    Only approved annotations count. Distances are in reference pixels, at the places that either annotator used.

    Parameters
    ----------
    project : Project
        From `read_project`.
    shape_of : callable, optional
        Gives the (height, width) of an `ImageLink`, which a dragged alignment needs. By default the image is loaded.

    Methods
    -------
    table, by_pair, with_consensus, annotations
    """

    project: Project
    shape_of: Callable[[ImageLink], tuple[int, int]] = _loaded_shape

    def __post_init__(self) -> None:
        if not isinstance(self.project, Project):
            raise InputError("Agreement takes a project: `project, _ = read_project(path)` gives one.")

    @cached_property
    def distances(self) -> list[Distance]:
        found = []
        for index, pair in enumerate(self.project.pairs):
            checkpoint()
            for first, second in itertools.combinations(_approved(pair), 2):
                distance = disagreement(first, second, self._shape(pair))
                names = first.annotator, second.annotator
                found.append(Distance(index, names, np.nan if distance is None else distance))
        return found

    def table(self) -> Table:
        """Summarise the distances between each two annotators.

        Returns
        -------
        list of tuple
            A header, then a line for each two annotators. The interval is 95%, from resampling the eyes.
        """
        pairs, lines = self.project.pairs, []
        for names in sorted({each.annotators for each in self.distances}):
            own = [each for each in self.distances if each.annotators == names]
            values = np.array([each.pixels for each in own])
            eyes = [self.project.eye_of(pairs[each.pair].id) for each in own]
            ends = mean_interval(values, np.array([eye.id for eye in eyes if eye]))
            numbers = (round(float(each), 2) for each in (values.mean(), *ends, np.median(values), values.max()))
            lines.append((*names, len(own), *numbers, own[int(values.argmax())].pair + 1))
        return [
            (
                "Annotator",
                "And",
                "Pairs",
                "Mean (px)",
                "Mean, low",
                "Mean, high",
                "Median (px)",
                "Worst (px)",
                "Worst pair",
            ),
            *lines,
        ]

    def by_pair(self) -> Table:
        """List the distance between each two annotators on each pair.

        Returns
        -------
        list of tuple
            A header, then the lines. Pairs are numbered from 1.
        """
        lines = ((each.pair + 1, *each.annotators, round(each.pixels, 2)) for each in self.distances)
        return [("Pair", "Annotator", "And", "Distance (px)"), *lines]

    def consensus(self) -> dict[str, Annotation]:
        """By the id of each pair that several have approved: the median of their alignments, at all their landmarks."""
        found, stamp = {}, now()
        for pair in (each for each in self.project.pairs if len(_approved(each)) > 1):
            notes, shape = _approved(pair), self._shape(pair)
            used = np.concatenate([truth.floating_points for note in notes if (truth := note.truth(shape))])
            points = np.unique(used.round(1), axis=0)
            points = points[:: 1 + len(points) // (MAX_LANDMARKS + 1)]
            places = np.median([note.transform(points) for note in notes if note.transform], axis=0)
            landmarks = tuple(map(Landmark, as_ring(places), as_ring(points)))
            models = {note.model for note in notes if note.method == "landmarks"}
            found[pair.id] = Annotation(
                CONSENSUS,
                stamp,
                max(stamp, *(note.modified for note in notes)),
                model="spline" if "spline" in models else "auto",
                landmarks=landmarks,
                approved=True,
                notes=f"The median of {', '.join(note.annotator for note in notes)}.",
                from_automatic=any(note.from_automatic for note in notes),
                saw_automatic=any(note.saw_automatic for note in notes),
            )
        return found

    def with_consensus(self) -> Project:
        """Add the median of the annotators' alignments to each pair that several have approved.

        Returns
        -------
        Project
            One in which the consensus is the ground truth, until someone approves a later annotation.
        """
        return with_annotations(self.project, self.consensus())

    def annotations(self) -> Iterator[tuple[object, ...]]:
        """List every landmark of every annotation, drafts too.

        Yields
        ------
        tuple
            A header, then a line for each landmark, in the pixels of its images. Pairs are numbered from 1.
        """
        about = (
            "pair",
            "annotator",
            "approved",
            "saw_automatic",
            "from_automatic",
            "method",
            "model",
            "modified",
            "notes",
        )
        yield *about, "landmark", "enabled", "reference_x", "reference_y", "floating_x", "floating_y"
        for number, pair in enumerate(self.project.pairs, 1):
            for note in pair.annotations:
                for index, mark in enumerate(note.as_landmarks(self._shape(pair)) or [Landmark()], 1):
                    points = (*(mark.reference or ("", "")), *(mark.floating or ("", "")))
                    yield (
                        number,
                        *(getattr(note, name) for name in about[1:]),
                        mark.name or index,
                        mark.enabled,
                        *points,
                    )

    def _shape(self, pair: Pair) -> tuple[int, int]:
        """The floating image's, which only a dragged alignment needs."""
        if pair.floating is None or all(note.method == "landmarks" for note in pair.annotations):
            return 1, 1
        return pair.runs[-1].floating.shape if pair.runs else self.shape_of(pair.floating)


def _approved(pair: Pair) -> list[Annotation]:
    notes = (each for each in pair.annotations if each.approved and each.transform and each.annotator != CONSENSUS)
    return sorted(notes, key=lambda each: each.annotator)


def with_annotations(project: Project, notes: dict[str, Annotation]) -> Project:
    """By the pairs' ids. Each replaces that of its annotator."""
    for pair in (each for each in project.pairs if each.id in notes):
        others = (each for each in pair.annotations if each.annotator != notes[pair.id].annotator)
        project = project.with_pair(dataclasses.replace(pair, annotations=(*others, notes[pair.id])))
    return project
