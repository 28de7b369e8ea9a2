"""The pieces of a study's report."""

import base64
from collections.abc import Mapping
from html import escape

from retinalign.arrays import Table
from retinalign.display.figures import Figure
from retinalign.display.plotting import draw_figure

HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Retinalign study</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1f24; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #dde }
th:first-child, td.text { text-align: left }
img { max-width: 100% }
.sheet { display: grid; grid-template-columns: repeat(auto-fill, 240px); gap: 1rem }
figure { margin: 0 } figcaption { font-size: 13px } p.note, dd { color: #556 } dt { font-weight: 600 }
</style><h1>Retinalign study</h1>
"""


def cell_text(value: object) -> str:
    return "–" if value != value else str(value)


def image_html(kind: str, data: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def table_html(lines: Table) -> str:
    header = "".join(f"<th>{escape(str(cell))}</th>" for cell in lines[0])
    body = (
        "".join(
            f'<td class="{"text" if isinstance(cell, str) else "number"}">{escape(cell_text(cell))}</td>'
            for cell in line
        )
        for line in lines[1:]
    )
    return f"<table><tr>{header}</tr>{''.join(f'<tr>{cells}</tr>' for cells in body)}</table>"


def figure_html(figure: Figure) -> str:
    return f"<h2>{escape(figure.title)}</h2>" + image_html("svg+xml", draw_figure(figure, "svg"), figure.title)


def terms_html(terms: Mapping[str, str]) -> str:
    entries = "".join(f"<dt>{escape(term)}</dt><dd>{escape(meaning)}</dd>" for term, meaning in terms.items())
    return f"<h2>Terms</h2><dl>{entries}</dl>"
