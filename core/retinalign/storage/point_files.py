"""Tables of points, whose other columns are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.storage.tables import TextTable, find_table
from retinalign.storage.writing import csv_bytes, unescaped


@dataclass(frozen=True, eq=False)
class PointTable:
    """`points` are (N, 2), with NaN for empty cells."""

    table: TextTable
    points: Array

    def moved_to(self, points: Array, measures: Mapping[str, Array]) -> bytes:
        """A CSV of any name, the new x and y, the measures, and then the table's other columns."""
        table = self.table
        named = [table.columns["name"]] if "name" in table.columns else []
        others = [
            place
            for place, heading in enumerate(table.header)
            if place not in table.columns.values()
            and heading not in ("error_px", "error_um")
            and (heading or any(table.cell(line, place) for line in table.lines))
        ]
        rows: list[list[object]] = [
            [*["name"] * len(named), "x", "y", *measures, *(unescaped(table.header[place]) for place in others)]
        ]
        for line, numbers in zip(table.lines, np.column_stack([points, *measures.values()]).tolist(), strict=True):
            rows.append([*(table.cell(line, at) for at in named), *numbers, *(table.cell(line, at) for at in others)])
        return csv_bytes(rows)


def find_points(name: str, text: str, side: str, optional: Sequence[str] = ()) -> PointTable | None:
    """From the columns x and y, `side`_x and `side`_y, or those that ImageJ, scikit-image and napari write."""
    for columns in (
        ("x", "y"),
        (f"{side}_x", f"{side}_y"),
        ("xm", "ym"),
        ("centroid-1", "centroid-0"),
        ("axis-1", "axis-0"),
    ):
        if table := find_table(name, text, columns, ("name", *optional)):
            table.require_points(columns)
            return PointTable(table, np.array(table.numbers(columns, ("", "NA", "NaN")), float).reshape(-1, 2))
    return None
