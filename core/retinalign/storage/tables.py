"""Reading tables as spreadsheets save them. Every error names the file and the line."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinalign.errors import InputError
from retinalign.reading import read_bytes
from retinalign.storage.writing import unescaped

DELIMITERS = (",", ";", "\t", "|")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")
_MAX_CELLS = 5_000_000
_MAX_BYTES = 64 * 2**20
_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = re.compile(r"[\s_(\[/]+(px|pix|pixels?|[mµμucn]m|microns?|inch(?:es)?|deg(?:rees)?|°)[)\]]?$", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub-?)?totals?|sum|mean|average|median|gesamt|summe|mittelwert|moyenne", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]


@dataclass(frozen=True)
class TextTable:
    """The lines under a header. `columns` gives the place of each known column by its name."""

    name: str
    delimiter: str
    columns: dict[str, int]
    lines: list[Line]
    header: Sequence[str] = ()

    def cell(self, line: Line, place: int) -> str:
        return unescaped(line.cells[place]) if place < len(line.cells) else ""

    def text(self, line: Line, column: str) -> str:
        return self.cell(line, self.columns.get(column, len(line.cells)))

    def require_points(self, columns: Sequence[str]) -> None:
        """A note under the table, a spreadsheet's total or ImageJ's mean would pass for one more point."""
        for line in self.lines:
            if len(line.cells) <= max(self.columns[column] for column in columns):
                raise self.error(line, "it has too few cells")
            if word := next(
                (cell for cell in line.cells if _SUMMARY.fullmatch(cell.partition("(")[0].rstrip(" :"))), None
            ):
                raise self.error(line, f"{word!r} looks like a summary and not a point; delete that row, or rename it")

    def error(self, line: Line, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line.number}: {problem}.")

    def numbers(self, columns: Sequence[str], missing: Iterable[str] = ("",)) -> list[list[float | None]]:
        """The columns' values on each line, with one decimal mark for the whole table."""
        blank = {word.casefold() for word in missing}
        texts = [[self.text(line, column).replace("−", "-") for column in columns] for line in self.lines]
        cells = [
            (line, text)
            for line, row in zip(self.lines, texts, strict=True)
            for text in row
            if text.casefold() not in blank
        ]
        for line, text in cells:
            if not _NUMBER.fullmatch(text) or not math.isfinite(float(text.replace(",", "."))):
                raise self.error(line, f"{text[:40]!r} is not a plain number")
        self._require_clear_marks(cells)
        return [[None if text.casefold() in blank else float(text.replace(",", ".")) for text in row] for row in texts]

    def _require_clear_marks(self, cells: list[tuple[Line, str]]) -> None:
        commas, points = ([cell for cell in cells if mark in cell[1]] for mark in ",.")
        if commas and points:
            line, text = min(commas, points, key=len)[0]
            raise self.error(line, f"{text!r} has another decimal mark than the other numbers; use one throughout")
        # Where the mark is not the one that goes with this delimiter, 1,234 or 1.234 may be over a thousand.
        foreign = points if self.delimiter == ";" else commas
        if foreign and all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in foreign):
            line, text = foreign[0]
            raise self.error(line, f"{text!r} may hold a decimal mark or a thousands separator; add or drop a digit")


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.replace("−", "-")) is not None


def read_text(path: Path) -> str:
    """A text file as Excel or anything else saves it, or a workbook's active sheet with tabs between its cells."""
    from bs4.dammit import UnicodeDammit

    data = read_bytes(path, _MAX_BYTES)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path.name} is an Excel 97-2003 or a protected workbook: save it as .xlsx or as CSV.")
    if data.startswith(b"PK\3\4"):
        return _sheet_text(path.name, data)
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path.name} is not a table: in a spreadsheet, save it as CSV or as .xlsx.")
    return text


def _sheet_text(name: str, data: bytes) -> str:
    import openpyxl

    text, cells = io.StringIO(), 0
    try:
        sheet: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).active
        for row in sheet.iter_rows(values_only=True):
            if (cells := cells + max(1, len(row))) > _MAX_CELLS:
                break
            csv.writer(text, "excel-tab").writerow(row)
    except Exception:  # the errors are those of zipfile, the XML parser and openpyxl
        raise InputError(f"{name} is damaged, or is not an Excel workbook: save it as .xlsx or as CSV.") from None
    if cells > _MAX_CELLS:
        raise InputError(f"{name} is over the limit of {_MAX_CELLS:,} cells.")
    return text.getvalue()


def split_lines(name: str, text: str, delimiter: str) -> list[Line]:
    """The lines that hold anything, without the spaces around their cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        raise InputError(f"{name}, line {reader.line_num}: a quotation mark is never closed.") from None
    return [line for line in lines if any(line.cells) and not _is_comment(line.cells)]


def _is_comment(cells: list[str]) -> bool:
    """Not a point called "# 1", nor the header "# x,y" that numpy writes."""
    is_header = len(cells) > 1 and all(" " not in cell.removeprefix("# ") for cell in cells)
    return cells[0].startswith("# ") and not is_header and sum(map(is_number, cells)) < 2


def find_table(name: str, text: str, required: Sequence[str], optional: Sequence[str] = ()) -> TextTable | None:
    """The table under the first line that names every required column, in any order, case or spacing."""
    known = {_key(column): column for column in (*required, *optional)}
    for delimiter in (*DELIMITERS, *" " * text.startswith('"')):  # R puts spaces between quoted headings
        if delimiter not in text:
            continue
        lines = split_lines(name, text, delimiter)
        for index, header in enumerate(lines[:_MAX_TITLE_ROWS]):
            names = [known.get(_key(_UNIT.sub("", cell))) for cell in header.cells]
            if set(required) <= set(names):
                body = [line for line in lines[index + 1 :] if line.cells != header.cells]
                if _has_row_numbers(header, body):
                    header, names = Line(header.number, ["", *header.cells]), [None, *names]
                columns = {column: place for place, column in enumerate(names) if column}
                return _checked(TextTable(name, delimiter, columns, body, header.cells), header, names)
    return None


def _has_row_numbers(header: Line, body: list[Line]) -> bool:
    """As R writes them, without a heading."""
    numbered = (
        line.cells[0] == str(number) and len(line.cells) == len(header.cells) + 1 for number, line in enumerate(body, 1)
    )
    return len(body) > 1 and all(numbered)


def _checked(table: TextTable, header: Line, names: list[str | None]) -> TextTable:
    for column, place in table.columns.items():
        if (unit := _UNIT.search(header.cells[place])) and not unit[1].casefold().startswith("p"):
            raise table.error(header, f"the column {header.cells[place]!r} is not in pixels; convert it first")
        if names.count(column) > 1:
            raise table.error(header, f"there are two columns called {column}")
    for line in table.lines:
        if any(line.cells[len(header.cells) :]):
            raise table.error(
                line, f"it has more cells than the header; put quotes around a value with “{table.delimiter}”"
            )
    return table


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
