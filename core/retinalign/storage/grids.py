"""A grid of numbers in a table, with or without the labels that pandas and R put around it."""

import re

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.storage.tables import Line, Table, is_number, split_lines

_MISSING = ("", "nan", "na", "n/a", "#n/a")


def read_grid(name: str, text: str) -> Array:
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    # A row of empty cells is a row of missing values here, so it must not be dropped as blank.
    rows = [
        f"nan{row}" if row.startswith(delimiter) and delimiter != " " else row.rstrip(" ") for row in text.splitlines()
    ]
    lines = split_lines(name, "\n".join(rows), delimiter)
    if len(lines) < 2 or len(lines[-1].cells) < 2:
        raise InputError(f"{name} is neither a grid of numbers nor a table with the columns x and y.")
    table = Table(name, delimiter, {}, lines)
    if len(lines[0].cells) == len(lines[1].cells) - 1 and _are_words(lines[0].cells):  # R leaves out the corner
        lines[0] = Line(lines[0].number, ["", *lines[0].cells])
    for line in lines:
        if len(line.cells) != len(lines[0].cells):
            raise table.error(line, f"a grid needs {len(lines[0].cells)} cells on every line, as on its first")
    has_header, has_index = _labels(table, np.array([line.cells for line in lines], object))
    columns = {str(index): index for index in range(has_index, len(lines[0].cells))}
    return np.array(Table(name, delimiter, columns, lines[has_header:]).numbers(list(columns), _MISSING), float)


def _labels(table: Table, cells: Array) -> tuple[bool, bool]:
    """Whether the first row, and the first column, are labels."""
    top, left = cells[0, 1:].tolist(), cells[1:, 0].tolist()
    has_corner = cells[0, 0].casefold() in _MISSING or not (is_number(cells[0, 0]) or _are_words(top))
    if has_corner and all(_are_words(each) or _are_steps(each) for each in (top, left)):
        if _are_words(top):
            _require_numbered(table, top)
        return True, True
    if _are_words(cells[0].tolist()):
        _require_numbered(table, top)
        return True, _counts(left)
    has_header, has_index = (_counts(lines[0].tolist()) and (lines[0] != lines[1]).any() for lines in (cells, cells.T))
    if (has_header or has_index) and all(cell.lstrip("-").isdecimal() for cell in cells.flat):
        part = "row" if has_header else "column"
        raise table.error(
            table.lines[0], f"the first {part} may be labels or values; label rows and columns, or neither"
        )
    return bool(has_header), bool(has_index)


def _require_numbered(table: Table, headings: list[str]) -> None:
    """A grid's columns are called V1, V2 and so on. Other headings are those of a table of measurements."""
    if len({re.sub(r"[\d.,]+", "", heading) for heading in headings}) > 1 or not re.search(r"\d", headings[0]):
        raise InputError(f"{table.name} is neither a grid of numbers nor a table with the columns x and y.")


def _are_words(cells: list[str]) -> bool:
    return not any(is_number(cell) or cell.casefold() in _MISSING for cell in cells)


def _are_steps(cells: list[str]) -> bool:
    """Evenly spaced numbers, such as positions."""
    if not all(map(is_number, cells)):
        return False
    steps = np.diff([float(cell.replace(",", ".").replace("−", "-")) for cell in cells])
    return bool(len(steps) and steps.all() and np.ptp(steps) <= 0.2 * abs(steps[0]))


def _counts(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(first + step) for step in range(len(cells))] for first in (0, 1))
