"""One registration of a study, as it runs in a worker, here or on a cluster."""

import dataclasses
import functools
import logging
from dataclasses import dataclass
from pathlib import Path

from retinalign.display.canvas import Canvas
from retinalign.display.overlay import Scene, Style
from retinalign.display.placed import Placed
from retinalign.errors import NO_MEMORY, InputError, RetinalignError
from retinalign.images.hiding import Corrections
from retinalign.images.prepared import PreparedImage
from retinalign.model.image import ImageLink
from retinalign.registration.pipeline import register
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Trace
from retinalign.storage.arrays_on_disk import picture_bytes
from retinalign.storage.exports import blanked, warped_files
from retinalign.work import Cancelled, limit_threads

THUMBNAIL_SIZE = 240
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """The links carry the files' present hashes. `image_path` asks for the registered image."""

    reference: ImageLink
    floating: ImageLink
    settings: Settings
    corrections: tuple[Corrections, Corrections] = (Corrections(), Corrections())
    image_path: Path | None = None
    keep_every_pixel: bool = False
    keep_failed: bool = False

    def writes_image(self, run: Run) -> bool:
        return self.image_path is not None and (self.keep_failed or not run.failed)


@dataclass(frozen=True)
class Outcome:
    """A run has no thumbnail if either image may show text that was not found."""

    run: Run | None
    problem: str = ""
    thumbnail: bytes = b""
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)


def perform(task: Task) -> Outcome:
    """Never raises for a bad pair: its outcome says what is wrong."""
    try:
        with limit_threads(1):
            reference, floating = map(_canvas, (task.reference, task.floating), task.corrections)
            run = dataclasses.replace(
                register(reference.prepared, floating.prepared, settings=task.settings).run, trace=Trace()
            )
            if reference.prepared.hiding.is_doubtful or floating.prepared.hiding.is_doubtful:
                return Outcome(run)
            scene, files = Scene((Placed(reference), Placed(floating, run.transform))), {}
            picture = scene.export(run.assessment, Style("checkerboard"), longest=THUMBNAIL_SIZE)
            if task.image_path and task.writes_image(run):
                slo = floating.prepared.image if task.keep_every_pixel else blanked(floating.prepared.hiding)
                files = warped_files(run, slo, task.image_path)
        return Outcome(run, "", picture_bytes(picture, ".jpg"), files)
    except MemoryError:
        return Outcome(None, NO_MEMORY)
    except RetinalignError as error:
        return Outcome(None, str(error))
    except Cancelled:
        raise
    except Exception as error:
        _log.exception("A registration of a study raised an error")
        return Outcome(None, f"An unexpected {type(error).__name__} stopped this registration.")


@functools.lru_cache(maxsize=4)
def _canvas(link: ImageLink, corrections: Corrections) -> Canvas:
    """A worker is handed one pair's settings in a row, so it reads and prepares each image once."""
    image = link.load()
    if not link.matches(image.facts.sha256):
        raise InputError(f"{link.name} changed while the study was running.")
    return Canvas(PreparedImage(image).corrected(corrections), full_detail=False, shared=True)
