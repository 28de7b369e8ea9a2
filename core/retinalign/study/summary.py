"""What a study found: the paper's table, its box plot, success curves and paired differences."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array, Table
from retinalign.display.figures import Boxes, Curves, Figure, Series
from retinalign.lazy import cached_property
from retinalign.registration.settings import Settings
from retinalign.study.comparisons import differences_table, distinct, eye_numbers, group_labels, group_of, seed_groups
from retinalign.study.html import table_html
from retinalign.study.pairs import StudyPair
from retinalign.study.rows import DOUBT_ORDER, Row

_FIRE_THRESHOLDS = np.arange(1, 26)


def fire_auc(mean_errors: Array) -> float:
    """FIRE's measure: the mean, over thresholds of 1 to 25 px, of the share of pairs whose error is below."""
    return float(np.mean(mean_errors[:, None] < _FIRE_THRESHOLDS)) if len(mean_errors) else math.nan


@dataclass(frozen=True, eq=False)
class Study:
    """What `run_study` found.

    Pairs that could not be run count as misses in shares, medians and curves. Means cannot hold them, so the table
    gives their number beside the mean of the rest. Tables and plots pool the settings that differ only in their seeds.

    Attributes
    ----------
    pairs : sequence of StudyPair
    settings : sequence of Settings
    rows : sequence of Row
        One for each pair and setting.
    baseline : int
        The index of the setting that the others are compared with.

    Methods
    -------
    table, differences
    """

    pairs: Sequence[StudyPair]
    settings: Sequence[Settings]
    rows: Sequence[Row]
    baseline: int = 0

    @cached_property
    def labels(self) -> list[str]:
        return distinct([setting.label for setting in self.settings])

    @cached_property
    def pooled(self) -> dict[str, list[Row]]:
        """The rows of each setting with all its seeds, by their label."""
        rows = ([row for index in group for row in self.by_setting[index]] for group in seed_groups(self.settings))
        return dict(zip(group_labels(self.settings), rows, strict=True))

    @cached_property
    def by_setting(self) -> list[list[Row]]:
        groups: list[list[Row]] = [[] for _ in self.settings]
        for row in sorted(self.rows, key=lambda row: row.pair):
            groups[row.setting].append(row)
        return groups

    @property
    def has_truth(self) -> bool:
        return any(row.errors for row in self.rows)

    @cached_property
    def best_setting(self) -> int:
        """The one with the most aligned pairs, then the most reliable ones, then the highest AUC."""

        def sort_key(index: int) -> tuple[float, ...]:
            rows, auc = self.by_setting[index], fire_auc(self.errors(index, "landmark_mean"))
            return (
                sum(bool(row.aligned) for row in rows),
                sum(row.verdict == "reliable" for row in rows),
                np.nan_to_num(auc),
            )

        return max(range(len(self.settings)), key=sort_key)

    def errors(self, setting: int, name: str) -> Array:
        return _errors(self.by_setting[setting], name)

    def doubtful_first(self, setting: int) -> list[Row]:
        def doubt(row: Row) -> tuple[int, bool, float]:
            return DOUBT_ORDER.index(row.verdict), row.aligned is not False, np.nan_to_num(row.evidence)

        return sorted(self.by_setting[setting], key=doubt)

    def table(self) -> Table:
        """Summarise each setting: its verdicts, and with ground truth the columns of Legg's tables.

        Returns
        -------
        list of tuple
            A header, which gives the units, then a line for each setting.
        """
        accuracy = ("Aligned", "Mean T (px)", "Mean R (°)", "Median T (px)", "Median R (°)", "Regerr (px)", "AUC")
        counts = "Reliable", "Check", "Failed", "Not run"
        lines: Table = [
            ("Setting", "Pairs", *accuracy * self.has_truth, *counts, "Time (s)", *["With truth"] * self.has_truth)
        ]
        for label, rows in self.pooled.items():
            t, r, corners = (_errors(rows, name) for name in ("translation", "rotation", "corners"))
            pairs, verdicts = len({row.pair for row in rows}), Counter(row.verdict for row in rows)
            seeds = len({row.setting for row in rows})
            figures = (
                _per_seed(sum(bool(row.aligned) for row in rows), seeds),
                *(round(value, 2) for value in (_mean(t), _mean(r), _median(t), _median(r), _mean(corners))),
                round(fire_auc(_errors(rows, "landmark_mean")), 3),
            )
            seconds = round(_mean(np.array([row.seconds for row in rows])), 2)
            with_truth = [len({row.pair for row in rows if row.errors})] * self.has_truth
            shares = (_per_seed(verdicts[each], seeds) for each in DOUBT_ORDER[::-1])
            lines.append((label, pairs, *figures * self.has_truth, *shares, seconds, *with_truth))
        return lines

    def differences(self) -> Table:
        """Compare each setting with the baseline on the same pairs, with exact tests by eye.

        Returns
        -------
        list of tuple
            A header, which gives the units, then each setting minus the baseline.
        """

        def by_pair(value: Callable[[Row], float]) -> list[dict[int, float]]:
            found = []
            for rows in self.pooled.values():
                values: dict[int, list[float]] = {}
                for row in (each for each in rows if each.errors):
                    values.setdefault(row.pair, []).append(value(row))
                found.append({pair: sum(each) / len(each) for pair, each in values.items()})
            return found

        quantities = {
            ("More error (px)", "Error"): by_pair(lambda row: row.errors.landmark_mean if row.errors else math.nan),
            ("More aligned (%)", "Aligned"): by_pair(lambda row: 100.0 * bool(row.aligned)),
        }
        baseline = group_of(self.settings, self.baseline)
        return differences_table(list(self.pooled), baseline, eye_numbers(self.pairs), quantities)

    def box_plot(self) -> Figure:
        samples = {label: _errors(rows, "corners") for label, rows in self.pooled.items()}
        return Figure("Registration error at the SLO's corners", (Boxes("", "Regerr (px)", samples),))

    def success_curves(self) -> Figure:
        thresholds, series = np.linspace(0, _FIRE_THRESHOLDS[-1], 101), []
        for label, rows in self.pooled.items():
            if len(errors := _errors(rows, "landmark_mean")):
                shares = 100 * np.mean(errors[:, None] < thresholds, axis=0)
                series.append(Series(f"{label} (AUC {fire_auc(errors):.3f})", thresholds, shares, "steps"))
        panel = Curves("", "Mean landmark error below (px)", "Pairs (%)", tuple(series))
        return Figure("Success curves", (panel,))

    def _repr_html_(self) -> str:
        return table_html(self.table())


def _errors(rows: Sequence[Row], name: str) -> Array:
    values = np.array([getattr(row.errors, name) for row in rows if row.errors])
    return np.asarray(values[~np.isnan(values)])


def _per_seed(count: int, seeds: int) -> float:
    return count if seeds < 2 else round(count / seeds, 1)


def _mean(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else math.nan


def _median(values: Array) -> float:
    return float(np.median(values)) if len(values) else math.nan
