"""Bringing a study's pairs into a project, to look at them or annotate them."""

import dataclasses
from collections.abc import Callable, Sequence

from retinalign.registration.result import Run
from retinalign.storage.annotation import Annotation, now
from retinalign.storage.landmark_files import read_landmarks
from retinalign.storage.project import ImageLink, Pair, Project
from retinalign.study.pairs import StudyPair
from retinalign.work import spread


def adopted(pairs: Sequence[StudyPair], run: Run | None = None) -> Callable[[Project], tuple[Project, str]]:
    """Read what the pairs need from disk, and return the quick step that adds them to a project.

    That step also gives the id of the first pair, which gains `run`. Pairs that the project has are not added again.
    """
    ready = spread(_as_project_pair, pairs)

    def merge(project: Project) -> tuple[Project, str]:
        known = {_images(pair): pair for pair in project.pairs}
        added = {_images(pair): pair for pair in ready if _images(pair) not in known}
        first, merged = (known | added)[_images(ready[0])], Project((*project.pairs, *added.values()))
        if run is not None and run not in first.runs:
            merged = merged.with_pair(dataclasses.replace(first, runs=(*first.runs, run)))
        return merged, first.id

    return merge


def _images(pair: Pair) -> tuple[object, ...]:
    return tuple(link and (link.path, link.frame) for link in (pair.reference, pair.floating))


def _as_project_pair(pair: StudyPair) -> Pair:
    def hashed(link: ImageLink) -> ImageLink:
        return link if link.sha256 else link.with_present_hash()

    annotation = pair.annotation
    if pair.landmarks is not None:
        stamp = now()
        annotation = Annotation("Landmark file", stamp, stamp, landmarks=read_landmarks(pair.landmarks))
    return Pair(
        reference=hashed(pair.reference),
        floating=hashed(pair.floating),
        annotations=(annotation,) if annotation else (),
    )
