"""One registration of a study, as it runs in a worker, here or on a cluster."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from retinalign.additions import PickledAdditions
from retinalign.comparing.capturing import capture_of
from retinalign.display.canvas import Canvas
from retinalign.display.overlay import Scene, Style
from retinalign.display.placed import Placed
from retinalign.errors import NO_MEMORY, InputError, RetinalignError
from retinalign.geometry.accuracy import GroundTruth
from retinalign.images.hiding import Corrections
from retinalign.images.prepared import PreparedImage
from retinalign.model.image import ImageLink
from retinalign.registration.capture import Capture
from retinalign.registration.pipeline import judged, prepare_pair, register
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Trace
from retinalign.registration.verdict import Provenance
from retinalign.storage.arrays_on_disk import picture_bytes
from retinalign.storage.exports import blanked, warped_files
from retinalign.storage.foreign_transforms import TRANSFORM_SUFFIXES, read_transform
from retinalign.study.pairs import StudyPair
from retinalign.work import Cancelled, limit_threads

THUMBNAIL_SIZE = 240
_log = logging.getLogger(__name__)


class Trial(NamedTuple):
    starts: int
    seed: int


@dataclass(frozen=True)
class Task:
    """The links carry the files' present hashes. `image_path` asks for the registered image.

    With a `trial` it makes a capture map, and with `transform` it judges another tool's file. Both read `truth`.
    """

    reference: ImageLink
    floating: ImageLink
    settings: Settings
    corrections: tuple[Corrections, Corrections] = (Corrections(), Corrections())
    image_path: Path | None = None
    keep_every_pixel: bool = False
    keep_failed: bool = False
    additions: PickledAdditions = dataclasses.field(default_factory=PickledAdditions)
    trial: Trial | None = None
    transform: ImageLink | None = None
    truth: StudyPair | None = None

    def writes_image(self, run: Run) -> bool:
        return self.image_path is not None and (self.keep_failed or not run.failed)


@dataclass(frozen=True)
class TaskResult:
    """A run has no thumbnail if either image may show text that was not found."""

    run: Run | None
    problem: str = ""
    thumbnail: bytes = b""
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    capture: Capture | None = None


def task_for(pair: StudyPair, settings: Settings, current: Mapping[ImageLink, ImageLink]) -> Task:
    """`current` gives each link its file's present hash."""
    chosen = settings if settings.scale or not pair.scale else dataclasses.replace(settings, scale=pair.scale)
    task = Task(
        current[pair.reference], current[pair.floating], chosen, additions=PickledAdditions.of(chosen.additions)
    )
    if not settings.tool:
        return task
    names = (Path(settings.tool, pair.name + suffix) for suffix in TRANSFORM_SUFFIXES)
    found = next((path for path in names if path.is_file()), Path(settings.tool, pair.name + TRANSFORM_SUFFIXES[0]))
    return dataclasses.replace(task, transform=ImageLink(str(found)).with_present_hash(), truth=pair)


def perform(task: Task) -> TaskResult:
    """Never raises for a bad pair: its outcome says what is wrong."""
    try:
        with limit_threads(1):
            reference, floating = map(_canvas, (task.reference, task.floating), task.corrections)
            task.additions.unpack()
            if task.trial:
                return TaskResult(None, capture=_capture(task, task.trial, reference.prepared, floating.prepared))
            run = dataclasses.replace(_result(task, reference.prepared, floating.prepared).run, trace=Trace())
            if reference.prepared.hiding.is_doubtful or floating.prepared.hiding.is_doubtful:
                return TaskResult(run)
            scene, files = Scene((Placed(reference), Placed(floating, run.transform))), {}
            picture = scene.export(run.assessment, Style("checkerboard"), longest=THUMBNAIL_SIZE)
            if task.image_path and task.writes_image(run):
                slo = floating.prepared.image if task.keep_every_pixel else blanked(floating.prepared.hiding)
                files = warped_files(run, slo, task.image_path)
        return TaskResult(run, "", picture_bytes(picture, ".jpg"), files)
    except MemoryError:
        return TaskResult(None, NO_MEMORY)
    except RetinalignError as error:
        return TaskResult(None, str(error))
    except Cancelled:
        raise
    except Exception as error:
        _log.exception("A registration of a study raised an error")
        return TaskResult(None, f"An unexpected {type(error).__name__} stopped this registration.")


def _truth(task: Task, reference: PreparedImage, floating: PreparedImage) -> GroundTruth | None:
    return task.truth.truth((reference.image.facts, floating.image.facts)) if task.truth else None


def _capture(task: Task, trial: Trial, *images: PreparedImage) -> Capture:
    if (truth := _truth(task, *images)) is None or truth.transform is None:
        raise InputError("This pair has no ground truth that gives a transform.")
    return capture_of(*prepare_pair(images[0], images[1], task.settings), task.settings, truth.transform, *trial)


def _result(task: Task, reference: PreparedImage, floating: PreparedImage) -> Result:
    if task.transform is None:
        return register(reference, floating, settings=task.settings)
    path, truth = Path(task.transform.path), _truth(task, reference, floating)
    try:
        pose = read_transform(
            path, (reference.image.facts, floating.image.facts), truth.floating_points if truth else None
        )
    except InputError as error:  # the row already names the pair, and its folder may name a person
        raise InputError(
            str(error).replace(f" in {path.absolute().parent}", "").replace(path.name, "Its transform")
        ) from None
    if truth and truth.fits_backwards(pose):
        raise InputError("Its transform fits the ground truth only the other way round: invert it.")
    return judged(reference, floating, pose, task.settings, Provenance.GIVEN_START)


@functools.lru_cache(maxsize=4)
def _canvas(link: ImageLink, corrections: Corrections) -> Canvas:
    """A worker is handed one pair's settings in a row, so it reads and prepares each image once."""
    image = link.load()
    if not link.matches(image.facts.sha256):
        raise InputError(f"{link.name} changed while the study was running.")
    return Canvas(PreparedImage(image).corrected(corrections), full_detail=False, shared=True)
