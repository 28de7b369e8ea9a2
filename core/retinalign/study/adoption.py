"""Bringing a study's pairs into a project, to look at them or annotate them."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence

from retinalign.errors import InputError
from retinalign.model.annotation import Annotation, now
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from retinalign.model.project import Project
from retinalign.registration.result import Run
from retinalign.storage.landmark_files import needs_images, read_landmarks
from retinalign.study.pairs import StudyPair
from retinalign.work import spread


def prepare_merge(pairs: Sequence[StudyPair], run: Run | None = None) -> Callable[[Project], tuple[Project, str]]:
    """Read what the pairs need from disk, and return the quick step that adds them to a project.

    That step also gives the id of the first pair, which gains `run`. Pairs that the project has are not added again.
    """
    ready = spread(_as_project_pair, pairs)

    def merge(project: Project) -> tuple[Project, str]:
        known = {pair.images: pair for pair in project.pairs}
        added = {pair.images: pair for pair in ready if pair.images not in known}
        first, merged = (known | added)[ready[0].images], project.with_new_pairs(added.values())
        if run is not None and run not in first.runs:
            merged = merged.with_pair(dataclasses.replace(first, runs=(*first.runs, run)))
        return merged, first.id

    return merge


def _as_project_pair(pair: StudyPair) -> Pair:
    def hashed(link: ImageLink) -> ImageLink:
        return link if link.sha256 else link.with_present_hash()

    annotation = pair.annotation
    if pair.landmarks is not None:
        stamp = now()
        # A pair whose landmarks cannot be read is all the more in need of annotating.
        with contextlib.suppress(InputError):
            images = (pair.reference.load(), pair.floating.load()) if needs_images(pair.landmarks) else None
            landmarks = read_landmarks(pair.landmarks, images)
            annotation = Annotation("Landmark file", stamp, stamp, landmarks=landmarks, approved=True)
    return Pair(
        reference=hashed(pair.reference),
        floating=hashed(pair.floating),
        annotations=(annotation,) if annotation else (),
        scale=pair.scale,
    )
