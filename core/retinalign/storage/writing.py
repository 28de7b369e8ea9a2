"""Writing files so that a crash or a full disk leaves the old ones whole."""

import contextlib
import csv
import io
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from retinalign.errors import OutputError, TakenError
from retinalign.work import checkpoint

Content = bytes | Iterable[bytes]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?([eE][+-]?\d+)?")


def require_free(paths: Iterable[Path], *, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to replace an input at all, or any other file without `overwrite`."""
    taken = [path for path in paths if os.path.exists(path)]  # noqa: PTH110 - Path.exists raises on a closed folder
    sources = [source for source in inputs if source is not None and source.exists()] if taken else []
    for path in taken:
        if any(path.samefile(source) for source in sources):
            raise OutputError(f"{path.name} is one of the inputs, and is never replaced: choose another name.")
        if not overwrite:
            raise TakenError(f"{path} exists already: choose another place.")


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
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OutputError(f"{path.name} could not be written in {path.parent}: {error.strerror}.") from None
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
