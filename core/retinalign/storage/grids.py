"""A grid of numbers in a table, with or without the labels that pandas and R put around it."""

import re

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.storage.tables import Line, TextTable, is_number, split_lines

_MISSING = ("", "nan", "na", "n/a", "#n/a")
# Of a step: positions that were rounded for the table are not quite evenly spaced.
_STEP_TOLERANCE = 0.2


def read_grid(name: str, text: str, frame: tuple[int, int] | None = None) -> Array:
    """`frame` is the shape of the image that the grid covers, if that is known."""
    text = re.sub(r"^sep=.", "", text)  # Excel's hint
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    # A row of empty cells is a row of missing values here, so it must not be dropped as blank.
    rows = [
        f"nan{row}" if row.startswith(delimiter) and delimiter != " " else row.rstrip(" ") for row in text.splitlines()
    ]
    lines = split_lines(name, "\n".join(rows), delimiter)
    if len(lines) < 2 or len(lines[-1].cells) < 2:
        raise InputError(f"{name} is neither a grid of numbers nor a table with the columns x and y.")
    table = TextTable(name, delimiter, {}, lines)
    if len(lines[0].cells) == len(lines[1].cells) - 1 and _are_words(lines[0].cells):  # R leaves out the corner
        lines[0] = Line(lines[0].number, ["", *lines[0].cells])
    for line in lines:
        if len(line.cells) != len(lines[0].cells):
            raise table.error(line, f"a grid needs {len(lines[0].cells)} cells on every line, as on its first")
    cells = np.array([line.cells for line in lines], object)
    # Blank rows and columns at the end are missing values, or else what a spreadsheet leaves behind.
    is_blank = (cells == "") | (cells[:, 1:] == "").all(axis=1)[:, None] & (cells == "nan")
    filled = np.argwhere(~is_blank).max(axis=0, initial=1) + 1
    labels = np.array(_labels(table, cells[: filled[0], : filled[1]]))
    has_gaps = bool(is_blank[labels[0] : filled[0], labels[1] : filled[1]].any())
    height, width = labels + _extent(name, filled - labels, np.subtract(cells.shape, labels), frame, has_gaps)
    columns = {str(index): index for index in range(labels[1], width)}
    return np.array(
        TextTable(name, delimiter, columns, lines[labels[0] : height]).numbers(list(columns), _MISSING), float
    )


def _extent(name: str, filled: Array, whole: Array, frame: tuple[int, int] | None, has_gaps: bool) -> tuple[int, int]:
    """The rows and columns that count: those that give the frame's proportions, or all if others have gaps too."""
    shapes = {(int(height), int(width)) for height in (filled[0], whole[0]) for width in (filled[1], whole[1])}
    if frame is not None:
        misfits = {shape: abs(np.log(shape[0] * frame[1] / (shape[1] * frame[0]))) for shape in shapes}
        shapes = {shape for shape in shapes if misfits[shape] == min(misfits.values())}
    if len(shapes) > 1 and not has_gaps:
        raise InputError(f"{name} ends in blank rows or columns: delete them, or write NaN if they are missing values.")
    return max(shapes)


def _labels(table: TextTable, cells: Array) -> tuple[int, int]:
    """Whether the first row, and the first column, are labels."""
    top, left = cells[0, 1:].tolist(), cells[1:, 0].tolist()
    has_corner = cells[0, 0].casefold() in _MISSING or not (is_number(cells[0, 0]) or _are_words(top))
    if has_corner and all(_are_words(each) or _are_steps(each) for each in (top, left)):
        if _are_words(top):
            _require_numbered(table, top)
        return 1, 1
    if _are_words(cells[0].tolist()):
        _require_numbered(table, top)
        return 1, int(_counts(left))
    has_header, has_index = (_counts(lines[0].tolist()) and (lines[0] != lines[1]).any() for lines in (cells, cells.T))
    if _counts(top) and _counts(left):
        has_header = has_index = True
    if (has_header or has_index) and all(cell.lstrip("-").isdecimal() for cell in cells.flat):
        part = "row" if has_header else "column"
        raise table.error(
            table.lines[0], f"the first {part} may be labels or values; label rows and columns, or neither"
        )
    return int(has_header), int(has_index)


def _require_numbered(table: TextTable, headings: list[str]) -> None:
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
    return bool(len(steps) and steps.all() and np.ptp(steps) <= _STEP_TOLERANCE * abs(steps[0]))


def _counts(cells: list[str]) -> bool:
    return (
        len(cells) > 2 and cells[0].isdecimal() and cells == [str(int(cells[0]) + step) for step in range(len(cells))]
    )
