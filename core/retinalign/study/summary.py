"""What a study found: the paper's table, its box plot, success curves and paired differences."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from retinalign.arrays import Array
from retinalign.display.figures import Boxes, Curves, Figure, Series
from retinalign.registration.settings import Settings
from retinalign.study.pairs import StudyPair
from retinalign.study.rows import DOUBT_ORDER, ERROR, Row

Table = list[tuple[object, ...]]

_FIRE_THRESHOLDS = np.arange(1, 26)
_RESAMPLES = 2000


def fire_auc(mean_errors: Array) -> float:
    """FIRE's measure: the mean, over thresholds of 1 to 25 px, of the share of pairs whose error is below."""
    return float(np.mean(mean_errors[:, None] < _FIRE_THRESHOLDS)) if len(mean_errors) else math.nan


def bootstrap_interval(differences: Array, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile interval of the mean."""
    random = np.random.default_rng(seed)
    means = [random.choice(differences, (100, len(differences))).mean(axis=1) for _ in range(_RESAMPLES // 100)]
    low, high = np.percentile(means, (2.5, 97.5))
    return float(low), float(high)


@dataclass(frozen=True, eq=False)
class Study:
    """Pairs that could not be run count as misses in shares, medians and curves. Means cannot hold them, so the
    table gives their number beside the mean of the rest.
    """

    pairs: Sequence[StudyPair]
    settings: Sequence[Settings]
    rows: Sequence[Row]

    @cached_property
    def labels(self) -> list[str]:
        labels = [setting.label for setting in self.settings]
        return [label if labels.count(label) == 1 else f"{label} ({index + 1})" for index, label in enumerate(labels)]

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

        def merit(index: int) -> tuple[float, ...]:
            rows, auc = self.by_setting[index], fire_auc(self.errors(index, "landmark_mean"))
            return (
                sum(bool(row.aligned) for row in rows),
                sum(row.verdict == "reliable" for row in rows),
                np.nan_to_num(auc),
            )

        return max(range(len(self.settings)), key=merit)

    def errors(self, setting: int, name: str) -> Array:
        values = np.array([getattr(row.errors, name) for row in self.by_setting[setting] if row.errors])
        return np.asarray(values[~np.isnan(values)])

    def doubtful_first(self, setting: int) -> list[Row]:
        def doubt(row: Row) -> tuple[int, bool, float]:
            return DOUBT_ORDER.index(row.verdict), row.aligned is not False, np.nan_to_num(row.evidence)

        return sorted(self.by_setting[setting], key=doubt)

    def table(self) -> Table:
        """A line for each setting: verdicts, and with ground truth the columns of the paper's tables."""
        accuracy = ("Aligned", "Mean T (px)", "Mean R (°)", "Median T (px)", "Median R (°)", "Regerr (px)", "AUC")
        lines: Table = [
            ("Setting", "Pairs", *accuracy * self.has_truth, "Reliable", "Check", "Failed", "Not run", "Time (s)")
        ]
        for index, rows in enumerate(self.by_setting):
            t, r, corners = (self.errors(index, name) for name in ("translation", "rotation", "corners"))
            figures = (
                sum(bool(row.aligned) for row in rows),
                *(round(value, 2) for value in (_mean(t), _mean(r), _median(t), _median(r), _mean(corners))),
                round(fire_auc(self.errors(index, "landmark_mean")), 3),
            )
            verdicts = Counter(row.verdict for row in rows)
            seconds = round(_mean(np.array([row.seconds for row in rows])), 2)
            lines.append(
                (
                    self.labels[index],
                    len(rows),
                    *figures * self.has_truth,
                    *(verdicts[v] for v in DOUBT_ORDER[::-1]),
                    seconds,
                )
            )
        return lines

    def differences(self) -> Table:
        """Each setting against the best, on the same pairs, with 95% bootstrap intervals."""
        baseline = self.best_setting
        base = {row.pair: row for row in self.by_setting[baseline] if row.errors}
        lines: Table = [
            (
                "Setting",
                "Against",
                "Pairs",
                "More error (px)",
                "Error, low",
                "Error, high",
                "More aligned (%)",
                "Aligned, low",
                "Aligned, high",
            )
        ]
        for index, rows in enumerate(self.by_setting):
            shared = [(row, base[row.pair]) for row in rows if row.pair in base]
            gaps = np.array(
                [a.errors.landmark_mean - b.errors.landmark_mean for a, b in shared if a.errors and b.errors]
            )
            if index != baseline and np.isfinite(gaps).any():
                wins = np.array([100.0 * (bool(a.aligned) - bool(b.aligned)) for a, b in shared])
                values = [
                    value
                    for sample in (gaps[np.isfinite(gaps)], wins)
                    for value in (_mean(sample), *bootstrap_interval(sample))
                ]
                lines.append(
                    (self.labels[index], self.labels[baseline], len(shared), *(round(value, 2) for value in values))
                )
        return lines

    def box_plot(self) -> Figure:
        samples = {label: self.errors(index, "corners") for index, label in enumerate(self.labels)}
        return Figure("Registration error at the SLO's corners", (Boxes("", "Regerr (px)", samples),))

    def success_curves(self) -> Figure:
        thresholds, series = np.linspace(0, _FIRE_THRESHOLDS[-1], 101), []
        for index, label in enumerate(self.labels):
            errors = self.errors(index, "landmark_mean")
            if len(errors):
                shares = 100 * np.mean(errors[:, None] < thresholds, axis=0)
                series.append(Series(f"{label} (AUC {fire_auc(errors):.3f})", thresholds, shares, "steps"))
        panel = Curves("", "Mean landmark error below (px)", "Pairs (%)", tuple(series))
        return Figure("Success curves", (panel,))

    @property
    def not_run(self) -> int:
        return sum(row.verdict == ERROR for row in self.rows)


def _mean(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else math.nan


def _median(values: Array) -> float:
    return float(np.median(values)) if len(values) else math.nan
