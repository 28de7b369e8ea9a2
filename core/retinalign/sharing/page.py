"""A4 pages that are filled from the top down. Lengths are in inches."""

import io
import math
import re
from collections.abc import Sequence
from typing import Any

from retinalign.display.report import A4, made_by

MARGIN, WIDTH = 0.7, A4[0] - 1.4
MUTED, RULE = "#5a6270", "#c5cad3"
LINE, ROW = 0.19, 0.21
_BOTTOM = A4[1] - 0.75


class Pages:
    """`y` is how far down the present page is filled."""

    def __init__(self, first: Any) -> None:
        self._figures, self.y = [first], MARGIN
        first.set_layout_engine("none")

    @property
    def room(self) -> float:
        return _BOTTOM - self.y

    def need(self, height: float) -> None:
        """Go on to a new page unless that much is left."""
        if height > self.room:
            self._figures.append(type(self._figures[0])(A4, layout="none"))
            self.y = MARGIN

    def text(self, x: float, y: float, text: str, **look: Any) -> None:
        self._figures[-1].text((MARGIN + x) / A4[0], 1 - y / A4[1], text, **{"va": "top", "size": 9} | look)

    def rule(self, y: float, left: float = 0, right: float = WIDTH, colour: str = RULE, width: float = 0.6) -> None:
        from matplotlib.lines import Line2D

        xs = [(MARGIN + x) / A4[0] for x in (left, right)]
        self._figures[-1].add_artist(Line2D(xs, [1 - y / A4[1]] * 2, color=colour, linewidth=width))

    def axes(self, x: float, y: float, width: float, height: float) -> Any:
        return self._figures[-1].add_axes(
            ((MARGIN + x) / A4[0], 1 - (y + height) / A4[1], width / A4[0], height / A4[1])
        )

    def paragraph(self, text: str, size: float = 9, **look: Any) -> None:
        for line in wrapped(text, WIDTH, size, look.get("weight", "normal")):
            self.need(LINE * size / 10)
            self.text(0, self.y, line, size=size, **look)
            self.y += LINE * size / 10

    def heading(self, text: str, following: float) -> None:
        """Never apart from that much of what follows."""
        self.need(0.42 + following)
        self.text(0, self.y + 0.17, text, size=10.5, weight="bold")
        self.y += 0.42

    def table(self, rows: Sequence[Sequence[str]], edges: Sequence[float], *, left_aligned: int = 1) -> None:
        """The first row is the header. A cell's text is cut to lie between its two `edges`."""
        for number, cells in enumerate(rows):
            self.need(ROW)
            look = {"size": 8.5, "color": "black" if number else MUTED}
            for column, cell in enumerate(cells):
                first, *rest = wrapped(cell, edges[column + 1] - edges[column] - 0.12, 8.5) or [""]
                x, side = (edges[column], "left") if column < left_aligned else (edges[column + 1], "right")
                self.text(x, self.y + 0.04, first + "…" * bool(rest), ha=side, **look)
            self.y += ROW
            self.rule(self.y, edges[0], edges[-1], width=0.3 if number else 0.8)

    def pdf(self, title: str) -> bytes:
        from matplotlib.backends.backend_pdf import PdfPages

        buffer = io.BytesIO()
        with PdfPages(buffer, metadata={"Title": title}) as document:
            for number, figure in enumerate(self._figures, 1):
                counted = f"  Page {number} of {len(self._figures)}." * (len(self._figures) > 1)
                figure.text(MARGIN / A4[0], 0.035, made_by() + counted, size=7, color=MUTED)
                document.savefig(figure, dpi=300)
        return buffer.getvalue()


def wrapped(text: str, width: float, size: float, weight: str = "normal") -> list[str]:
    """By the widths of its letters. Line breaks stay, and a word that is too long is cut."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=size, weight=weight)

    def inches(words: str) -> float:
        return float(text_to_path.get_text_width_height_descent(words, font, False)[0] / 72)

    lines = []
    for paragraph in re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", text).strip().splitlines():
        line = ""
        for word in paragraph.split():
            step = max(1, math.floor(len(word) * 0.9 * width / inches(word))) if inches(word) > width else len(word)
            for part in (word[at : at + step] for at in range(0, len(word), step)):
                if line and inches(f"{line} {part}") > width:
                    lines.append(line)
                    line = ""
                line = f"{line} {part}".lstrip()
        lines.append(line)
    return lines
