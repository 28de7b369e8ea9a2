"""A study's self-contained HTML report. It names pairs by number unless asked for their names."""

import base64
from collections.abc import Iterator
from html import escape

from retinalign.display.footer import VERDICT_MARKS
from retinalign.display.plotting import draw_figure
from retinalign.display.report import DISCLAIMER
from retinalign.study.rows import ERROR, Row
from retinalign.study.store import Store
from retinalign.study.summary import Study, Table
from retinalign.version import __version__

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Retinalign study</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1f24; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #dde }
th:first-child, td.text { text-align: left }
img { max-width: 100% }
.sheet { display: grid; grid-template-columns: repeat(auto-fill, 240px); gap: 1rem }
figure { margin: 0 } figcaption { font-size: 13px } p.note { color: #556 }
</style><h1>Retinalign study</h1>
"""


def cell_text(value: object) -> str:
    return "–" if value != value else str(value)


def report_html(study: Study, store: Store, *, names: bool = False) -> Iterator[bytes]:
    """The page in pieces, so that a large contact sheet is never all in memory."""
    return (piece.encode(errors="replace") for piece in _pieces(study, store, names))


def _pieces(study: Study, store: Store, names: bool) -> Iterator[str]:
    yield _HEAD
    yield (
        f"<p>{len(study.pairs):,} pairs under {len(study.settings):,} settings. "
        f"Retinalign {__version__}. {DISCLAIMER}</p>"
    )
    yield "<h2>Summary</h2>" + _table(study.table())
    if study.has_truth:
        yield (
            '<p class="note">Errors are in fundus pixels. Aligned means that the median landmark error is within 1% '
            "of the fundus's longer side. Pairs that were not run count as misses, "
            "and are left out of the means alone.</p>"
        )
        for figure in (study.box_plot(), study.success_curves()):
            yield f"<h2>{figure.title}</h2>" + _image("svg+xml", draw_figure(figure, "svg"), figure.title)
        if len(differences := study.differences()) > 1:
            yield "<h2>Paired differences</h2>" + _table(differences)
            yield '<p class="note">Each setting minus the best one, with 95% bootstrap intervals of the mean.</p>'
    yield f"<h2>Contact sheet, doubtful pairs first</h2><p>{escape(study.labels[study.best_setting])}. "
    yield 'Numbers match the <code>pair</code> column of results.csv.</p><div class="sheet">'
    for row in study.doubtful_first(study.best_setting):
        yield _tile(row, study.pairs[row.pair].name if names else None, store.thumbnail(row.key))
    yield "</div></html>\n"


def _tile(row: Row, name: str | None, thumbnail: bytes) -> str:
    label = name or f"Pair {row.pair + 1}"
    # An error may quote a line of a landmark file.
    reason = "It could not be run: results.csv says why." if row.verdict == ERROR and name is None else row.reason
    error = f" Landmark error {row.errors.landmark_mean:.1f} px." if row.errors and row.verdict != ERROR else ""
    caption = f"<b>{escape(label)}: {VERDICT_MARKS[row.verdict]} {row.verdict}.</b> {escape(reason)}{error}"
    return f"<figure>{_image('jpeg', thumbnail, label) if thumbnail else ''}<figcaption>{caption}</figcaption></figure>"


def _image(kind: str, data: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _table(lines: Table) -> str:
    header = "".join(f"<th>{escape(str(cell))}</th>" for cell in lines[0])
    body = (
        "".join(
            f'<td class="{"text" if isinstance(cell, str) else "number"}">{escape(cell_text(cell))}</td>'
            for cell in line
        )
        for line in lines[1:]
    )
    return f"<table><tr>{header}</tr>{''.join(f'<tr>{cells}</tr>' for cells in body)}</table>"
