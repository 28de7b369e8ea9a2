"""Keeping what a study's folder holds before it is replaced: by a newer method than version 1's, or on request."""

import itertools
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from retinalign.reading import read_bytes
from retinalign.storage.result_file import result_bytes
from retinalign.storage.tables import read_text, split_lines
from retinalign.storage.writing import explained, require_replaceable, unescaped, write_files
from retinalign.study.store import Store

_MAX_BYTES = 2**31


def written_table(path: Path) -> list[tuple[object, ...]]:
    """A table as a study wrote it, for a folder that did not yet record its pairs."""
    lines = split_lines(path.name, read_text(path), ",") if path.is_file() else []
    return [tuple(map(unescaped, line.cells)) for line in lines if len(line.cells) == len(lines[0].cells)]


def set_aside(folder: Path, outputs: Iterable[str]) -> None:
    """Move the tables, the report and the images to the first free `earlier-N`: all of them, or none."""
    kept = next(path for number in itertools.count(1) if not (path := folder / f"earlier-{number}").exists())
    with explained(kept), ExitStack() as undo:
        kept.mkdir()
        undo.callback(kept.rmdir)
        for path in filter(Path.exists, (folder / name for name in outputs)):
            require_replaceable(path.glob("*"))  # of a folder, Windows would not say which file in it is open
            with explained(path, "moved"):
                undo.callback(path.rename(kept / path.name).rename, path)
        undo.pop_all()


def keep_version_1(folder: Path, store: Store, outputs: Iterable[str]) -> None:
    """Copy the tables and the report to `version-1`, and write each stored run there as a result file."""
    if store.version == 1:
        kept = folder / "version-1"
        for name in outputs:
            if (folder / name).is_file():
                write_files({kept / name: read_bytes(folder / name, _MAX_BYTES)}, overwrite=True)
        for number, run in enumerate(store.runs(), 1):
            write_files({kept / f"run-{number:04}.json": result_bytes(run)}, overwrite=True)
    store.mark_current()
