"""Project files: JSON with images by relative path and hash."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import final

from retinalign.errors import ConflictError, OutputError
from retinalign.model.project import Project
from retinalign.reading import PathLike, read_bytes, resolved
from retinalign.storage import schema
from retinalign.storage.conversion import from_stored, to_stored
from retinalign.storage.documents import read_document, to_json
from retinalign.storage.writing import explained, write_files

PROJECT_SUFFIX = ".retinalign"
_MAX_BYTES = 2**30


@final
@dataclass(frozen=True)
class Origin:
    """The file of a project, as it was when last read or written.

    Attributes
    ----------
    path : str
    sha256 : str
        The hash of its content.
    """

    path: str
    sha256: str


def read_project(path: PathLike) -> tuple[Project, Origin]:
    """Read a project, without loading its images.

    Parameters
    ----------
    path : path
        A `.retinalign` file.

    Returns
    -------
    project : Project
    origin : Origin
        With it, `write_project` may replace that file.
    """
    path = resolved(Path(path))
    data = read_bytes(path, _MAX_BYTES)
    return _parse(path, data)[0], Origin(str(path), hashlib.sha256(data).hexdigest())


def write_project(path: PathLike, project: Project, origin: Origin | None = None, *, overwrite: bool = False) -> Origin:
    """Save a project, with its images by relative path.

    Parameters
    ----------
    path : path
        A `.retinalign` file.
    project : Project
    origin : Origin, optional
        The file that it names is replaced only if nothing else has changed it.
    overwrite : bool
        Whether any existing file may be replaced.

    Returns
    -------
    Origin
        For the next save.
    """
    with explained(Path(path)):
        path = Path(path).resolve()
    if origin is not None and Path(origin.path) == path and not overwrite:
        _require_unchanged(path, origin)
        overwrite = True
    stored = project.with_paths(lambda image: relative_path(image, path.parent))
    data = to_json(_stored(stored), readable=True)
    write_files({path: data}, overwrite=overwrite, inputs=project.files)
    return Origin(str(path), hashlib.sha256(data).hexdigest())


def write_autosave(path: Path, project: Project, origin: Origin | None) -> None:
    write_files({path: to_json(_stored(project, origin))}, overwrite=True)


def _stored(project: Project, recovers: Origin | None = None) -> schema.ProjectFile:
    return schema.ProjectFile(
        eyes=to_stored(project.eyes),
        left_at=to_stored(project.left_at),
        recovers=None if recovers is None else schema.Origin(recovers.path, recovers.sha256),
    )


def read_autosave(path: Path) -> tuple[Project, Origin | None]:
    return _parse(path, read_bytes(path, _MAX_BYTES))


def _parse(path: Path, data: bytes) -> tuple[Project, Origin | None]:
    def convert(stored: schema.ProjectFile) -> tuple[Project, Origin | None]:
        project = Project(*map(from_stored, (stored.eyes, stored.left_at))).with_paths(
            lambda image: os.path.normpath(path.parent / image)
        )
        return project, Origin(stored.recovers.path, stored.recovers.sha256) if stored.recovers else None

    return read_document(schema.ProjectFile, path.name, data, convert)


def _require_unchanged(path: Path, origin: Origin) -> None:
    try:
        changed = path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != origin.sha256
    except OSError as error:
        raise OutputError(f"{path.name} could not be checked before saving: {error.strerror}.") from None
    if changed:
        raise ConflictError(
            f"{path.name} was changed by another window or program: save under another name to keep both."
        )


def relative_path(image: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(image.parent.resolve() / image.name, folder)).as_posix()
    except (ValueError, OSError):  # on Windows, another drive or a share that no longer answers
        return image.absolute().as_posix()
