"""The result JSON: enough to use a registration, and to repeat it. It names no file."""

import dataclasses
from pathlib import Path

from retinalign.geometry.transform import TERMS
from retinalign.reading import PathLike, read_bytes
from retinalign.registration.result import Run
from retinalign.registration.trace import Trace
from retinalign.storage import schema
from retinalign.storage.conversion import from_stored, to_stored
from retinalign.storage.documents import read_document, to_json
from retinalign.version import __version__

_DIRECTION = (
    "The transform maps points of the floating image (the SLO) to the reference (the fundus photograph). Points are "
    "(x, y), 0-based, at pixel centres, in full-resolution pixels as displayed. A chain applies its links in turn. "
    "A polynomial sends a point with the terms t to (x·t, y·t) / (w·t). A field adds a cubic B-spline's value."
)
_MAX_BYTES = 64 * 2**20


def result_bytes(run: Run) -> bytes:
    stored = schema.ResultFile(
        retinalign=__version__,
        verdict=run.assessment.verdict,
        reason=run.assessment.reason,
        direction=_DIRECTION,
        terms=TERMS,
        matrix=None if run.transform.is_curved else run.transform.matrix.tolist(),
        run=to_stored(dataclasses.replace(run, trace=Trace())),
    )
    return to_json(stored, readable=True)


def read_result(path: PathLike) -> Run:
    """Read a stored registration, without its images.

    Parameters
    ----------
    path : path
        The `result.json` of `export_result`.

    Returns
    -------
    Run
    """
    data = read_bytes(Path(path), _MAX_BYTES)
    run: Run = read_document(schema.ResultFile, Path(path).name, data, lambda stored: from_stored(stored.run))
    return run
