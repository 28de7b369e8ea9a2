"""Reading a file that a user named."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retinalign.errors import InputError
from retinalign.file_systems import cause_of, is_too_long

PathLike = str | os.PathLike[str]


def read_bytes(path: Path, limit: int) -> bytes:
    """A whole file, or an error that names it and the cause."""
    if file_size(path) > limit:
        raise InputError(f"{path.name} is over the limit of {limit // 2**20:,} MB.")
    with _explained(path):
        return path.read_bytes()


def read_part(path: Path, offset: int, size: int) -> bytes:
    with _explained(path), path.open("rb") as stream:
        stream.seek(offset)
        if len(part := stream.read(size)) < size:
            raise InputError(f"{path.name} is cut short; export or copy it again.")
        return part


def resolved(path: Path) -> Path:
    with _explained(path):
        return path.resolve()


def file_size(path: Path) -> int:
    """Never 0."""
    with _explained(path):
        if path.is_dir():
            raise InputError(f"{path.name} is a folder, not a file.")
        if not (size := path.stat().st_size):
            raise InputError(f"{path.name} is empty.")
        return size


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not is_too_long(path):
            raise InputError(f"{path.name} was not found in {path.absolute().parent}.") from None
        raise InputError(f"{path.name} cannot be read: {cause_of(error, path)}.") from None
