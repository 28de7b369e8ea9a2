"""One registration of a study, as it runs in a worker, here or on a cluster."""

import dataclasses
import functools
import logging
from dataclasses import dataclass
from pathlib import Path

from retinalign.display.canvas import Canvas
from retinalign.display.overlay import Scene, Style
from retinalign.errors import InputError, RetinalignError
from retinalign.images.prepared import PreparedImage
from retinalign.registration.pipeline import register
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Trace
from retinalign.storage.arrays_on_disk import array_bytes
from retinalign.storage.exports import warped_files
from retinalign.storage.project import ImageLink
from retinalign.work import Cancelled, limit_threads

THUMBNAIL_SIZE = 240
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """The links carry the files' present hashes. `image_path` asks for the registered image."""

    reference: ImageLink
    floating: ImageLink
    settings: Settings
    image_path: Path | None = None


@dataclass(frozen=True)
class Outcome:
    run: Run | None
    problem: str = ""
    thumbnail: bytes = b""
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)


def perform(task: Task) -> Outcome:
    """Never raises for a bad pair: its outcome says what is wrong."""
    try:
        with limit_threads(1):
            reference, floating = _canvas(task.reference), _canvas(task.floating)
            run = register(reference.prepared, floating.prepared, settings=task.settings).run
            picture = Scene(reference, floating, run.transform).export(Style("checkerboard"), longest=THUMBNAIL_SIZE)
            files = warped_files(run, floating.prepared.image, task.image_path) if task.image_path else {}
        return Outcome(dataclasses.replace(run, trace=Trace()), "", array_bytes(picture, ".jpg"), files)
    except RetinalignError as error:
        return Outcome(None, str(error))
    except Cancelled:
        raise
    except Exception as error:
        _log.exception("A registration of a study raised an error")
        return Outcome(None, f"An unexpected {type(error).__name__} stopped this registration.")


@functools.lru_cache(maxsize=4)
def _canvas(link: ImageLink) -> Canvas:
    """A worker is handed one pair's settings in a row, so it reads and prepares each image once."""
    image = link.load()
    if not link.matches(image):
        raise InputError(f"{link.name} changed while the study was running.")
    return Canvas(PreparedImage(image), full_detail=False)
