"""A study's self-contained HTML report. It names pairs by number unless asked for their names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from retinalign.arrays import Table
from retinalign.display.figures import Figure
from retinalign.display.footer import VERDICT_MARKS
from retinalign.display.report import DISCLAIMER
from retinalign.study.comparisons import eye_numbers
from retinalign.study.html import HEAD, figure_html, image_html, table_html, terms_html
from retinalign.study.pairs import StudyPair
from retinalign.study.rows import ERROR, Row
from retinalign.study.store import Store
from retinalign.study.summary import Study
from retinalign.version import __version__

_TERMS = {
    "Aligned": "The median landmark error is within 1% of the fundus's longer side, or 3 px if that is more.",
    "T, R, Regerr": "The error at the SLO's centre, that of its angle, and the mean error at its four corners.",
    "AUC": "The share of pairs whose mean landmark error is below a threshold, averaged over 1 to 25 px.",
    "Reliable, Check, Failed": "The program's own verdict, from the vessels and without the ground truth.",
    "Not run": "A file could not be used. Such a pair counts as a miss, and is left out of the means alone.",
    "With truth": "The pairs that have ground truth. Only they enter the errors, which are in fundus pixels.",
}
_CAPTURE_TERMS = {
    "Success": "The share of starts that ended within 2% of the SLO's width from the truth. Doing nothing scores 0.",
    "Range": "The distance within which nine in ten starts succeeded, in percent of the SLO's width.",
    "Error": "The median distance from the truth of the starts that succeeded, in fundus pixels.",
    "Search failed": "The run ended away from the truth, although the truth has the better score.",
    "Measure misled": "The run ended away from the truth, at a score better than any near the truth.",
    "Time": "What the evaluations of one start take.",
}
_TEST_TERMS = {
    "p": "The chance of so large a difference if the two settings were alike, corrected for all the table's tests.",
    "Differs": 'Whether a p is at most 0.05. "Not shown" does not mean that the settings are alike. '
    '"Too few eyes" means that no outcome could have been significant: n eyes give a p of at least 2 / 2ⁿ, before the '
    "correction.",
    "More error, More aligned": "The setting's mean landmark error, and its share of aligned pairs, minus the "
    "baseline's. Each is over the pairs that have it under both, which its own column counts.",
    "low, high": "The ends of an interval. In the differences it is blank where the eyes are too few to bound it.",
}
_TESTS = (
    "Each setting was compared with one baseline, on the same pairs, with seeds averaged "
    "within a pair. Differences were summed within each eye and tested by the exact two-sided sign-flip test, which "
    "for counts with one pair an eye is McNemar's exact test. P-values were corrected by Holm's method. The intervals "
    "of differences invert that test, and hold together at 95% by Bonferroni's bound."
)


def _truth_source(pair: StudyPair) -> str:
    return "landmark files" if pair.landmarks else pair.annotation.credit if pair.annotation else ""


def _methods_html(pairs: Sequence[StudyPair], what: str, has_tests: bool) -> str:
    sources = Counter(filter(None, map(_truth_source, pairs)))
    truth = f"{sources.total():,} had ground truth, from " + ", ".join(
        f"{name} ({count})" for name, count in sources.items()
    )
    eyes = len(set(eye_numbers(pairs)))
    text = (
        f"{len(pairs):,} image pairs of {eyes:,} eye{'s' * (eyes != 1)} were studied with Retinalign {__version__}. "
        f"Pairs counted as one eye if they were listed so, or shared an image. "
        f"{truth if sources else 'None had ground truth'}. {what} {_TESTS * has_tests}"
    )
    return f"{HEAD}<p>{DISCLAIMER}</p><h2>Methods</h2><p>{escape(text)}</p>"


def capture_report_html(
    pairs: Sequence[StudyPair], tables: tuple[Table, Table], figures: Sequence[Figure], starts: int, seed: int
) -> bytes:
    """`tables` are the summary and the differences."""
    what = (
        f"On each pair, every setting was run from the same {starts} starts (seed {seed}), spread evenly from 2% to "
        "20% of the SLO's width around the truth. Only the shift was optimised, at the true angle and scale. The "
        "interval of a success is from resampling the eyes."
    )
    has_tests = len(tables[1]) > 1
    pieces = (
        _methods_html(pairs, what, has_tests),
        f"<h2>Capture</h2>{table_html(tables[0])}",
        f"<h2>Paired differences</h2>{table_html(tables[1])}" * has_tests,
        *map(figure_html, figures),
        terms_html(_CAPTURE_TERMS | _TEST_TERMS),
    )
    return "".join(pieces).encode(errors="replace")


def report_html(study: Study, store: Store, *, names: bool = False) -> Iterator[bytes]:
    """The page in pieces, so that a large contact sheet is never all in memory."""
    return (piece.encode(errors="replace") for piece in _pieces(study, store, names))


def _pieces(study: Study, store: Store, names: bool) -> Iterator[str]:
    differences, count = study.differences(), len(study.settings)
    presets = {f"{each.protocol.label}: {each.protocol.summary}": None for each in study.settings if not each.tool}
    what = " ".join((f"Each pair was registered under {count:,} setting{'s' * (count > 1)}.", *presets))
    yield _methods_html(study.pairs, what, len(differences) > 1)
    yield "<h2>Summary</h2>" + table_html(study.table())
    if len(differences) > 1:
        yield "<h2>Paired differences</h2>" + table_html(differences)
    if study.has_truth:
        yield from map(figure_html, (study.box_plot(), study.success_curves()))
    yield terms_html(_TERMS | (_TEST_TERMS if len(differences) > 1 else {}))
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
    picture = image_html("jpeg", thumbnail, label) if thumbnail else ""
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"
