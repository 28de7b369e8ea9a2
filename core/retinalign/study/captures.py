"""A study of capture maps: every setting from the same seeded starts on every pair."""

import dataclasses
import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retinalign.arrays import Table
from retinalign.comparing.capturing import capture_range, final_errors
from retinalign.display.capture_figures import success_curves
from retinalign.display.figures import Boxes, Figure
from retinalign.errors import SettingsError
from retinalign.inference import mean_interval
from retinalign.lazy import cached_property
from retinalign.model.image import ImageLink
from retinalign.reading import PathLike
from retinalign.registration.capture import Capture
from retinalign.registration.capture_trial import seeded_starts
from retinalign.registration.settings import Settings
from retinalign.storage.writing import csv_bytes, require_free, write_files
from retinalign.study.comparisons import differences_table, eye_numbers, group_labels, group_of, seed_groups
from retinalign.study.html import table_html
from retinalign.study.lanes import outcomes, width_for
from retinalign.study.pairs import StudyPair, listed_pairs
from retinalign.study.report import capture_report_html
from retinalign.study.rows import without_files
from retinalign.study.store import key_of, open_store, pair_keys
from retinalign.study.worker import Task, Trial, task_for
from retinalign.work import spread

CAPTURE_OUTPUTS = ("capture.csv", "capture-summary.csv", "capture-differences.csv", "capture-report.html")


@dataclass(frozen=True)
class CaptureRow:
    """One pair under one setting in a capture study.

    Attributes
    ----------
    pair, setting : int
        Indices into the study's lists.
    capture : Capture or None
    problem : str
        Why there is no capture.
    """

    pair: int
    setting: int
    capture: Capture | None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class CaptureStudy:
    """What `run_capture_study` found.

    A setting that fails on a pair scores 0 there, unless all of them do.

    Attributes
    ----------
    pairs : sequence of StudyPair
    settings : sequence of Settings
    rows : sequence of CaptureRow
        One for each pair and setting.
    baseline : int
        The index of the setting that the others are compared with.

    Methods
    -------
    table, differences, results
    """

    pairs: Sequence[StudyPair]
    settings: Sequence[Settings]
    rows: Sequence[CaptureRow]
    starts: int
    seed: int
    baseline: int = 0

    @cached_property
    def labels(self) -> list[str]:
        return group_labels(self.settings)

    @cached_property
    def _groups(self) -> list[dict[int, list[Capture]]]:
        """For each setting with its seeds, the captures of each pair."""
        places = {index: place for place, group in enumerate(seed_groups(self.settings)) for index in group}
        groups: list[dict[int, list[Capture]]] = [{} for _ in self.labels]
        for row in self.rows:
            if row.capture:
                groups[places[row.setting]].setdefault(row.pair, []).append(row.capture)
        return groups

    @cached_property
    def successes(self) -> list[dict[int, float]]:
        """For each setting, the share of starts that reached the truth on each pair."""
        shares = {(row.pair, row.setting): row.capture.success for row in self.rows if row.capture}
        pairs = sorted({pair for pair, _ in shares})
        return [
            {pair: float(np.mean([shares.get((pair, setting), 0) for setting in group])) for pair in pairs}
            for group in seed_groups(self.settings)
        ]

    def results(self) -> Iterator[tuple[object, ...]]:
        """List the figures of each pair under each setting.

        Yields
        ------
        tuple
            The header of `capture.csv`, then its lines.
        """
        yield (
            "pair",
            "name",
            "setting",
            "success_percent",
            "range_percent",
            "error_px",
            "search_failed_percent",
            "measure_misled_percent",
            "ms",
            "problem",
        )
        for row in self.rows:
            figures = _figures([row.capture] if row.capture else [])
            success = round(100 * row.capture.success, 1) if row.capture else math.nan
            problem = without_files(row.problem, self.pairs[row.pair])
            yield row.pair + 1, self.pairs[row.pair].name, self.settings[row.setting].label, success, *figures, problem

    def table(self) -> Table:
        """Summarise each setting, the most successful first.

        Returns
        -------
        list of tuple
            A header, then a line for each setting. Intervals are 95%, from resampling the eyes.
        """
        eyes, lines = np.array(eye_numbers(self.pairs)), []
        for label, group, shares in zip(self.labels, self._groups, self.successes, strict=True):
            values, own = np.array(list(shares.values())), eyes[list(shares)]
            success = [
                round(100 * float(each), 1)
                for each in ((values.mean(), *mean_interval(values, own)) if shares else [math.nan] * 3)
            ]
            figures = _figures([each for captures in group.values() for each in captures])
            lines.append((-np.nan_to_num(success[0]), (label, len(shares), len(set(own.tolist())), *success, *figures)))
        header = "Setting", "Pairs", "Eyes", "Success (%)", "Success, low", "Success, high", "Range (%)", "Error (px)"
        ranked = (line for _, line in sorted(lines, key=lambda each: each[0]))
        return [(*header, "Search failed (%)", "Measure misled (%)", "Time (ms)"), *ranked]

    def differences(self) -> Table:
        """Compare each setting's success with the baseline's.

        Returns
        -------
        list of tuple
            A header, then each setting minus the baseline, in percentage points.
        """
        baseline = group_of(self.settings, self.baseline)
        percents = [{pair: 100 * share for pair, share in each.items()} for each in self.successes]
        return differences_table(
            self.labels, baseline, eye_numbers(self.pairs), {("More success (%)", "Success"): percents}
        )

    def box_plot(self) -> Figure:
        samples = {
            label: 100 * np.array(list(each.values())) for label, each in zip(self.labels, self.successes, strict=True)
        }
        return Figure("Success on each pair", (Boxes("", "Starts that reached the truth (%)", samples, False),))

    def success_curves(self) -> Figure:
        pooled = ([each for own in group.values() for each in own] for group in self._groups)
        return Figure("Success against distance", (success_curves(dict(zip(self.labels, pooled, strict=True))),))

    def _repr_html_(self) -> str:
        return table_html(self.table())


def _figures(captures: Sequence[Capture]) -> tuple[float, ...]:
    """The mean capture range, the median final error, the share of each kind of failure, and the time of a start."""
    if not captures:
        return (math.nan,) * 5
    errors, outcomes = (
        np.concatenate([*map(final_errors, captures)]),
        np.concatenate([each.outcomes for each in captures]),
    )
    return (
        round(float(np.mean([*map(capture_range, captures)])), 1),
        round(float(np.median(errors)), 2) if len(errors) else math.nan,
        *(round(100 * float(np.mean(outcomes == cause)), 1) for cause in ("search", "measure")),
        round(1000 * float(np.mean([attempt.seconds for each in captures for attempt in each.attempts])), 1),
    )


def run_capture_study(
    pairs: PathLike | Sequence[StudyPair],
    out: PathLike,
    settings: Settings | Sequence[Settings],
    *,
    starts: int = 64,
    seed: int = 0,
    baseline: int = 0,
    executor: Executor | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int, float | None], object] | None = None,
) -> CaptureStudy:
    """Make a capture map of every pair under every setting, and write the tables and a report.

    Parameters
    ----------
    pairs, out, settings
        As in `run_study`, but every pair needs ground truth, and every setting must optimise.
    starts, seed : int
        As in `capture`. Each pair has starts of its own.
    baseline, executor, workers
        As in `run_study`.
    overwrite : bool
        Whether files in `out` that are not from a study of these pairs may be replaced.
    progress : callable, optional
        Gets how many are done, of how many, and the seconds left.

    Returns
    -------
    CaptureStudy
    """
    listed, chosen = listed_pairs(pairs, settings, workers, baseline)
    seeded_starts(starts, seed, 1)
    if any(each.tool or not each.protocol.optimises for each in chosen):
        raise SettingsError(
            "A capture study takes only settings that optimise: from its starts, doing nothing scores 0."
        )
    out, links = Path(out), list({link: None for pair in listed for link in (pair.reference, pair.floating)})
    current = dict(zip(links, spread(ImageLink.with_present_hash, links), strict=True))
    inputs, total = {file for pair in listed for file in pair.files}, len(listed) * len(chosen)
    # Each pair has starts of its own, or one unlucky pattern would run through the whole study.
    tasks = {
        (index, place): dataclasses.replace(
            task_for(pair, setting, current), trial=Trial(starts, _pair_seed(seed, pair)), truth=pair
        )
        for index, pair in enumerate(listed)
        for place, setting in enumerate(chosen)
    }
    keys, rows = {at: key_of(task) for at, task in tasks.items()}, []
    with open_store(out) as store:
        known = [key for pair in listed for key in pair_keys(current[pair.reference], current[pair.floating])]
        require_free(
            [out / name for name in CAPTURE_OUTPUTS], overwrite=overwrite or store.knows_any(known), inputs=inputs
        )
        store.note_pairs(known)
        due: dict[int, list[tuple[tuple[int, int], Task]]] = {}
        for at, task in tasks.items():
            if found := store.capture(keys[at]):
                rows.append(CaptureRow(*at, found))
            else:
                due.setdefault(at[0], []).append((at, task))
        started, stored = time.perf_counter(), len(rows)
        with closing(outcomes(due.values(), width_for(workers, executor, total - stored), executor)) as finished:
            for at, outcome in finished:
                rows.append(CaptureRow(*at, outcome.capture, outcome.problem))
                if outcome.capture:
                    store.add_capture(keys[at], outcome.capture)
                if progress is not None:
                    progress(
                        len(rows), total, (time.perf_counter() - started) / (len(rows) - stored) * (total - len(rows))
                    )
    study = CaptureStudy(listed, chosen, sorted(rows, key=lambda row: (row.pair, row.setting)), starts, seed, baseline)
    summary, differences = study.table(), study.differences()
    report = capture_report_html(
        listed, (summary, differences), (study.success_curves(), study.box_plot()), starts, seed
    )
    contents = (*map(csv_bytes, (study.results(), summary, differences)), report)
    write_files(
        dict(zip((out / name for name in CAPTURE_OUTPUTS), contents, strict=True)), overwrite=True, inputs=inputs
    )
    return study


def _pair_seed(seed: int, pair: StudyPair) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {pair.name}".encode(errors="replace")).digest()[:4])
