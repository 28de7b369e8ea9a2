"""The result JSON: enough to use a registration, and to repeat it. It names no file."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from retinalign.geometry.transform import TERMS
from retinalign.reading import PathLike, read_bytes
from retinalign.registration.result import Run
from retinalign.registration.trace import Trace
from retinalign.registration.verdict import Verdict
from retinalign.storage.documents import read_document, to_json
from retinalign.version import __version__

_DIRECTION = (
    "The transform maps points of the floating image (the SLO) to the reference (the fundus photograph). Points are "
    "(x, y), 0-based, at pixel centres, in full-resolution pixels as displayed. With t the terms of a point, it goes "
    "to (x·t, y·t) / (w·t)."
)
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class _ResultFile:
    """`matrix` repeats a transform that is not curved, for column vectors."""

    format: Literal["retinalign-result"]
    version: Literal[1]
    retinalign: str
    verdict: Verdict
    reason: str
    direction: str
    terms: tuple[str, ...]
    matrix: list[list[float]] | None
    run: Run


def result_bytes(run: Run) -> bytes:
    matrix = None if run.transform.is_curved else run.transform.matrix.tolist()
    verdict, reason = run.assessment.verdict, run.assessment.reason
    plain = dataclasses.replace(run, trace=Trace())
    stored = _ResultFile("retinalign-result", 1, __version__, verdict, reason, _DIRECTION, TERMS, matrix, plain)
    return to_json(stored, readable=True)


def read_result(path: PathLike) -> Run:
    return read_document(_ResultFile, Path(path).name, read_bytes(Path(path), _MAX_BYTES), "retinalign-result", 1).run
