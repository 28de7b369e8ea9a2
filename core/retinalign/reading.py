"""Reading a file that a user named."""

import os
from pathlib import Path

from retinalign.errors import InputError

PathLike = str | os.PathLike[str]


def read_bytes(path: Path, limit: int) -> bytes:
    """A whole file, or an error that names it and the cause."""
    try:
        if path.is_dir():
            raise InputError(f"{path.name} is a folder, not a file.")
        size = path.stat().st_size
        if size > limit:
            raise InputError(f"{path.name} is over the limit of {limit // 2**20:,} MB.")
        if size == 0:
            raise InputError(f"{path.name} is empty.")
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path.name} was not found in {path.absolute().parent}.") from None
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None
