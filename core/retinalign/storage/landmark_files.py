"""Landmarks in our CSV, BigWarp's and FIRE's formats."""

import re
from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from retinalign.errors import InputError, SettingsError
from retinalign.geometry.landmarks import Landmark, as_landmarks, require_within
from retinalign.geometry.mapping import Point
from retinalign.images.image import Image, ImageFacts
from retinalign.reading import PathLike
from retinalign.storage.landmark_units import from_pixels, to_pixels
from retinalign.storage.tables import DELIMITERS, Line, TextTable, find_table, read_text, split_lines
from retinalign.storage.writing import csv_bytes, write_files

LANDMARK_FORMATS = {
    "retinalign": "Retinalign CSV (*.csv)",
    "bigwarp": "BigWarp CSV (*.csv)",
    "fire": "FIRE text (*.txt)",
}
_POINT_COLUMNS = ("reference_x", "reference_y", "floating_x", "floating_y")
_BIGWARP = ("name", "active", "floating_x", "floating_y", "reference_x", "reference_y")
_ACTIVE = {"": True, "true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_MAX_LANDMARKS = 5000
_MAX_COORDINATE = 1e6

Images = tuple[Image | ImageFacts, Image | ImageFacts]


def read_landmarks(path: PathLike, images: Images | None = None) -> tuple[Landmark, ...]:
    """Read landmarks in Retinalign's, BigWarp's or FIRE's format.

    Parameters
    ----------
    path : path
        The format is told from the content.
    images : (fundus, slo), optional
        Each an `Image` or its `ImageFacts`. They give BigWarp's units, and points that were made for other images are
        refused.

    Returns
    -------
    tuple of Landmark
        In pixels.
    """
    name, text = Path(path).name, read_text(Path(path))
    ours = find_table(name, text, _POINT_COLUMNS, ("name", "active"))
    bigwarp = None if ours else _bigwarp_table(name, text)
    table = ours or bigwarp or _fire_table(name, text)
    if table is None:
        needed = f"the columns {', '.join(_POINT_COLUMNS)}, or BigWarp's or FIRE's layout"
        raise InputError(f"{name} holds no landmarks: it needs {needed}.")
    if not 0 < len(table.lines) <= _MAX_LANDMARKS:
        raise InputError(f"{name} must hold 1 to {_MAX_LANDMARKS:,} landmarks, not {len(table.lines):,}.")
    table.require_points(_POINT_COLUMNS)
    landmarks = []
    for line, values in zip(table.lines, table.numbers(_POINT_COLUMNS, ("", "Infinity")), strict=True):
        active = table.text(line, "active")
        if active.casefold() not in _ACTIVE:
            raise table.error(line, f"active must be true or false, not {active[:40]!r}")
        reference, floating = _point(table, line, values[:2]), _point(table, line, values[2:])
        if reference or floating:
            landmarks.append(Landmark(reference, floating, _ACTIVE[active.casefold()], table.text(line, "name")))
    fundus, slo = _facts(images)
    in_pixels = to_pixels(name, landmarks, (fundus, slo)) if bigwarp else tuple(landmarks)
    return require_within(in_pixels, fundus.shape, slo.shape, name) if fundus and slo else in_pixels


def needs_images(path: Path) -> bool:
    """Whether a file's units depend on its images."""
    return _bigwarp_table(path.name, read_text(path)) is not None


def _facts(images: Images | None) -> list[ImageFacts | None]:
    return [each.facts if isinstance(each, Image) else each for each in images or (None, None)]


def landmark_bytes(
    given: Iterable[Landmark | ArrayLike], kind: str = "retinalign", images: Images | None = None
) -> bytes:
    """BigWarp's format keeps unfinished and disabled pairs; the other two hold the usable ones alone."""
    if kind not in LANDMARK_FORMATS:
        raise SettingsError(f"There is no landmark format called {kind!r}: choose from {', '.join(LANDMARK_FORMATS)}.")
    landmarks = as_landmarks(given)
    if kind == "bigwarp":
        unplaced = ("Infinity", "Infinity")
        rows = [
            (
                mark.name or f"Pt-{index}",
                str(mark.enabled).lower(),
                *(mark.floating or unplaced),
                *(mark.reference or unplaced),
            )
            for index, mark in enumerate(from_pixels(landmarks, _facts(images)))
        ]
        return csv_bytes(rows, quote_all=True)
    pairs = [
        (*mark.reference, *mark.floating) for mark in landmarks if mark.enabled and mark.reference and mark.floating
    ]
    if kind == "fire":
        return "".join(" ".join(f"{value:.6f}" for value in pair) + "\n" for pair in pairs).encode()
    return csv_bytes([_POINT_COLUMNS, *pairs])


def write_landmarks(
    path: PathLike,
    landmarks: Iterable[Landmark | ArrayLike],
    kind: str = "retinalign",
    *,
    images: Images | None = None,
    overwrite: bool = False,
) -> None:
    """Write landmarks in Retinalign's, BigWarp's or FIRE's format.

    Parameters
    ----------
    path : path
    landmarks : iterable of Landmark, or (N, 4) array
        As in `fit_landmarks`.
    kind : {"retinalign", "bigwarp", "fire"}
        Only BigWarp's format keeps unfinished and disabled landmarks.
    images : (fundus, slo), optional
        BigWarp's format needs them if either is calibrated.
    overwrite : bool
        Whether an existing file may be replaced.
    """
    write_files({Path(path): landmark_bytes(landmarks, kind, images)}, overwrite=overwrite)


def _bigwarp_table(name: str, text: str) -> TextTable | None:
    for delimiter in DELIMITERS:
        lines = split_lines(name, text, delimiter)
        first = next((index for index, line in enumerate(lines) if _is_bigwarp(line)), None)
        if first is not None:
            table = TextTable(name, delimiter, {column: place for place, column in enumerate(_BIGWARP)}, lines[first:])
            for line in table.lines:
                if any(line.cells[len(_BIGWARP) :]):
                    raise table.error(line, "it has more than BigWarp's six cells; 3-D landmarks cannot be used")
            return table
    return None


def _is_bigwarp(line: Line) -> bool:
    return len(line.cells) >= len(_BIGWARP) and line.cells[1].casefold() in ("true", "false")


def _fire_table(name: str, text: str) -> TextTable | None:
    lines = [Line(number, row.split()) for number, row in enumerate(text.splitlines(), 1) if row.strip()]
    if (
        not lines
        or len(lines[0].cells) != len(_POINT_COLUMNS)
        or not all(re.search(r"\d$", cell) for cell in lines[0].cells)
    ):
        return None
    table = TextTable(name, " ", {column: place for place, column in enumerate(_POINT_COLUMNS)}, lines)
    for line in lines:
        if len(line.cells) != len(_POINT_COLUMNS):
            raise table.error(line, "FIRE's format has four numbers on each line")
    return table


def _point(table: TextTable, line: Line, values: list[float | None]) -> Point | None:
    x, y = values
    if x is None and y is None:
        return None
    if x is None or y is None:
        raise table.error(line, "a point has only one of its two coordinates")
    if max(abs(x), abs(y)) > _MAX_COORDINATE:
        raise table.error(line, f"({x:g}, {y:g}) lies far outside any image")
    return x, y
