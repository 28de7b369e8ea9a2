"""Landmarks in our CSV, BigWarp's and FIRE's formats, and plain lists of points."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, SettingsError
from retinalign.geometry.landmarks import Landmark, require_within
from retinalign.geometry.mapping import Point
from retinalign.reading import PathLike
from retinalign.storage.tables import DELIMITERS, Line, Table, find_table, read_text, split_lines
from retinalign.storage.writing import csv_bytes, write_files

LANDMARK_FORMATS = {
    "retinalign": "Retinalign CSV (*.csv)",
    "bigwarp": "BigWarp CSV (*.csv)",
    "fire": "FIRE text (*.txt)",
}
_OURS = ("reference_x", "reference_y", "floating_x", "floating_y")
_BIGWARP = ("name", "active", "floating_x", "floating_y", "reference_x", "reference_y")
_ACTIVE = {"": True, "true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_MOST_LANDMARKS = 5000
_FARTHEST = 1e6


def read_landmarks(
    path: PathLike, shapes: tuple[tuple[int, int], tuple[int, int]] | None = None
) -> tuple[Landmark, ...]:
    """Read any of the three formats. Given both images' shapes, refuse points that were made for others."""
    name, text = Path(path).name, read_text(Path(path))
    table = find_table(name, text, _OURS, ("name", "active")) or _bigwarp_table(name, text) or _fire_table(name, text)
    if table is None:
        raise InputError(
            f"{name} holds no landmarks: it needs the columns {', '.join(_OURS)}, or BigWarp's or FIRE's layout."
        )
    if not 0 < len(table.lines) <= _MOST_LANDMARKS:
        raise InputError(f"{name} must hold 1 to {_MOST_LANDMARKS:,} landmarks, not {len(table.lines):,}.")
    landmarks = []
    for line, values in zip(table.lines, table.numbers(_OURS, ("", "Infinity")), strict=True):
        active = table.text(line, "active")
        if len(line.cells) <= max(table.columns[column] for column in _OURS):
            raise table.error(line, "it has too few cells")
        if active.casefold() not in _ACTIVE:
            raise table.error(line, f"active must be true or false, not {active[:40]!r}")
        reference, floating = _point(table, line, values[:2]), _point(table, line, values[2:])
        if reference or floating:
            landmarks.append(Landmark(reference, floating, _ACTIVE[active.casefold()], table.text(line, "name")))
    return tuple(landmarks) if shapes is None else require_within(tuple(landmarks), *shapes, name)


def landmark_bytes(landmarks: Sequence[Landmark], kind: str = "retinalign") -> bytes:
    """BigWarp's format keeps unfinished and disabled pairs; the other two hold the usable ones alone."""
    if kind not in LANDMARK_FORMATS:
        raise SettingsError(f"There is no landmark format called {kind!r}: choose from {', '.join(LANDMARK_FORMATS)}.")
    if kind == "bigwarp":
        unplaced = ("Infinity", "Infinity")
        rows = [
            (
                mark.name or f"Pt-{index}",
                str(mark.enabled).lower(),
                *(mark.floating or unplaced),
                *(mark.reference or unplaced),
            )
            for index, mark in enumerate(landmarks)
        ]
        return csv_bytes(rows, quote_all=True)
    pairs = [
        (*mark.reference, *mark.floating) for mark in landmarks if mark.enabled and mark.reference and mark.floating
    ]
    if kind == "fire":
        return "".join(" ".join(f"{value:.6f}" for value in pair) + "\n" for pair in pairs).encode()
    return csv_bytes([_OURS, *pairs])


def write_landmarks(
    path: PathLike, landmarks: Sequence[Landmark], kind: str = "retinalign", *, overwrite: bool = False
) -> None:
    write_files({Path(path): landmark_bytes(landmarks, kind)}, overwrite=overwrite)


def find_points(name: str, text: str, side: str) -> tuple[Table, Array] | None:
    """A table with the columns x and y, or `side`_x and `side`_y, and its (N, 2) points; NaN for empty cells."""
    for columns in (("x", "y"), (f"{side}_x", f"{side}_y")):
        if table := find_table(name, text, columns, ("name",)):
            return table, np.array(table.numbers(columns), float).reshape(-1, 2)
    return None


def _bigwarp_table(name: str, text: str) -> Table | None:
    for delimiter in DELIMITERS:
        lines = split_lines(name, text, delimiter)
        first = next((index for index, line in enumerate(lines) if _is_bigwarp(line)), None)
        if first is not None:
            table = Table(name, delimiter, {column: place for place, column in enumerate(_BIGWARP)}, lines[first:])
            for line in table.lines:
                if any(line.cells[len(_BIGWARP) :]):
                    raise table.error(line, "it has more than BigWarp's six cells; 3-D landmarks cannot be used")
            return table
    return None


def _is_bigwarp(line: Line) -> bool:
    return len(line.cells) >= len(_BIGWARP) and line.cells[1].casefold() in ("true", "false")


def _fire_table(name: str, text: str) -> Table | None:
    lines = [Line(number, row.split()) for number, row in enumerate(text.splitlines(), 1) if row.strip()]
    if not lines or len(lines[0].cells) != len(_OURS) or not all(re.search(r"\d$", cell) for cell in lines[0].cells):
        return None
    table = Table(name, " ", {column: place for place, column in enumerate(_OURS)}, lines)
    for line in lines:
        if len(line.cells) != len(_OURS):
            raise table.error(line, "FIRE's format has four numbers on each line")
    return table


def _point(table: Table, line: Line, values: list[float | None]) -> Point | None:
    x, y = values
    if x is None and y is None:
        return None
    if x is None or y is None:
        raise table.error(line, "a point has only one of its two coordinates")
    if max(abs(x), abs(y)) > _FARTHEST:
        raise table.error(line, f"({x:g}, {y:g}) lies far outside any image")
    return x, y
