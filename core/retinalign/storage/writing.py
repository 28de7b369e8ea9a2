"""Writing files so that a crash or a full disk leaves the old ones whole."""

import contextlib
import csv
import io
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from retinalign.errors import OutputError, TakenError
from retinalign.file_systems import cause_of, refused_name
from retinalign.work import checkpoint

Content = bytes | Iterable[bytes]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?([eE][+-]?\d+)?")


def require_free(paths: Iterable[Path], *, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to replace an input at all, or any other file without `overwrite`, or one that cannot be replaced."""
    paths = list(paths)
    for name in filter(None, map(refused_name, paths)):
        raise OutputError(f"Windows does not allow the name {name}: choose another.")
    taken = [path for path in paths if os.path.exists(path)]  # noqa: PTH110 - Path.exists raises on a closed folder
    sources = [source for source in inputs if source and os.path.exists(source)] if taken else []  # noqa: PTH110
    for path in taken:
        if any(path.samefile(source) for source in sources):
            raise OutputError(f"{path.name} is one of the inputs, and is never replaced: choose another name.")
        if not overwrite:
            raise TakenError(f"{path} exists already: choose another place.")
    require_replaceable(taken)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Asked before the first of a set is touched, so that a file open in a viewer leaves no mix of old and new."""
    for path in filter(os.path.isfile, paths):
        with explained(path, "replaced"):
            path.rename(path)  # changes nothing, but Windows refuses it for a file that is open
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path.name} could not be replaced in {path.parent}: it is read-only.")


@contextlib.contextmanager
def explained(path: Path, verb: str = "written") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path.name} could not be {verb} in {path.parent}: {cause_of(error, path)}.") from None


def remove_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with explained(path, "deleted"):
            path.unlink(missing_ok=True)


def write_files(
    files: Mapping[Path, Content], *, overwrite: bool = False, inputs: Iterable[Path | None] = ()
) -> list[Path]:
    """Write each file beside its target, and move them into place only when all are complete."""
    require_free(files, overwrite=overwrite, inputs=inputs)
    drafts: dict[Path, Path] = {}
    path = Path()
    try:
        for path, content in files.items():
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target] = target.with_name(f".{secrets.token_hex(6)}.part")
            with drafts[target].open("xb") as stream:
                stream.writelines([content] if isinstance(content, bytes) else content)
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                shutil.copymode(target, drafts[target])
        checkpoint()
        require_replaceable(drafts)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OutputError(f"{path.name} could not be written in {path.parent}: {cause_of(error, path)}.") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()
    return list(files)


def csv_bytes(rows: Iterable[Sequence[object]], *, quote_all: bool = False) -> bytes:
    """A CSV in which text cannot be taken for a formula, and missing numbers are empty."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="replace")


def unescaped(text: str) -> str:
    """A cell as it was before `csv_bytes` guarded it."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _cell(value: object) -> object:
    if isinstance(value, str):
        is_formula = value.lstrip(" ").startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(value)
        return f"'{value}" if is_formula else value
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    return value
