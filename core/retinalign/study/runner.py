"""Running a study: the window, the command line and scripts all call `run_study`."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from retinalign.errors import RetinalignError
from retinalign.images.hiding import Corrections
from retinalign.model.image import ImageLink
from retinalign.reading import PathLike
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.storage.writing import Content, csv_bytes, remove_files, require_free, write_files
from retinalign.study.lanes import outcomes, width_for
from retinalign.study.pairs import StudyPair, listed_pairs
from retinalign.study.record import Record
from retinalign.study.report import report_html
from retinalign.study.rows import Row, error_row, results_table, run_row
from retinalign.study.store import Store, key_of, open_store, pair_keys
from retinalign.study.summary import Study
from retinalign.study.upgrading import keep_version_1, set_aside
from retinalign.study.worker import Task, task_for
from retinalign.work import checkpoint, spread

_DEFAULT_SETTINGS = Settings()
_WHOLE = "-whole"
OUTPUTS = ("results.csv", "summary.csv", "differences.csv", "report.html")


@dataclass(frozen=True)
class StudyProgress:
    """Sent by `run_study` for each row, whether it is new or was already stored.

    Attributes
    ----------
    row : Row
    done, total : int
        Numbers of rows.
    seconds_left : float or None
        An estimate; None for a row that was not run.
    """

    row: Row
    done: int
    total: int
    seconds_left: float | None


def run_study(
    pairs: PathLike | Sequence[StudyPair],
    out: PathLike,
    settings: Settings | Sequence[Settings] = _DEFAULT_SETTINGS,
    *,
    baseline: int = 0,
    executor: Executor | None = None,
    workers: int | None = None,
    save_images: bool = False,
    keep_every_pixel: bool = False,
    keep_failed: bool = False,
    checked: bool = False,
    names: bool = False,
    overwrite: bool = False,
    progress: Callable[[StudyProgress], object] | None = None,
) -> Study:
    """Register every pair under every setting, and write the tables and a report.

    The workers are processes that import the calling script, so call this under `if __name__ == "__main__":`.

    Parameters
    ----------
    pairs : path, or sequence of StudyPair
        A path is read by `find_pairs`.
    out : path
        The study's folder. What is already stored there is not done again.
    settings : Settings, or sequence of them
        Such as those of `cross` and `other_tool`.
    baseline : int
        The index of the setting that the others are compared with.
    executor : concurrent.futures.Executor, optional
        Runs the tasks in place of local processes.
    workers : int, optional
        The number of tasks in flight. By default, one process for each core.
    save_images : bool
        Also write each registered SLO.
    keep_every_pixel, keep_failed, checked : bool
        As in `export_result`.
    names : bool
        Put the pairs' names in the report.
    overwrite : bool
        Set aside the folder's other results, which otherwise stay in its tables, and replace files that are not this
        study's.
    progress : callable, optional
        Called with a `StudyProgress` for each row.

    Returns
    -------
    Study
        Only what was asked for; `read_study` gives all that the folder holds.

    Examples
    --------
    >>> ra.run_study("pairs.csv", "study", ra.cross(estimator=["scott", "fixed:32"])).table()
    """
    (listed, settings), out = listed_pairs(pairs, settings, workers, baseline), Path(out)
    inputs = {file for pair in listed for file in pair.files}
    links = list({link: None for pair in listed for link in (pair.reference, pair.floating)})
    current = dict(zip(links, spread(ImageLink.with_present_hash, links), strict=True))

    def task(index: int, setting: int) -> Task:
        """Of a pair as listed, and a setting by its place in the record."""
        first, second = (Corrections(each.regions, each.checked or checked) for each in listed[index].corrections)
        plain = dataclasses.replace(
            task_for(listed[index], record.settings[setting], current), corrections=(first, second)
        )
        name = f"pair-{pair_places[index] + 1:04}-setting-{setting + 1:03}-{key_of(plain)[:8]}"
        path = out / "images" / f"{name}{_WHOLE * keep_every_pixel}.tif" if save_images else None
        return dataclasses.replace(plain, image_path=path, keep_every_pixel=keep_every_pixel, keep_failed=keep_failed)

    rows: list[Row] = []
    recorded: list[Row] = []
    total = len(listed) * len(settings)

    def add(row: Row, seconds_left: float | None = None) -> None:
        rows.append(row)
        recorded.append(dataclasses.replace(row, pair=pair_places[row.pair], setting=setting_places[row.setting]))
        record.add_row(recorded[-1])
        if progress is not None:
            progress(StudyProgress(row, len(rows), total, seconds_left))

    keys = [key for pair in listed for key in pair_keys(current[pair.reference], current[pair.floating])]
    with open_store(out) as store:
        # The files of an earlier run on these pairs are this study's own to replace; any others are not.
        outputs = [out / name for name in (*OUTPUTS, *["images"] * save_images)]
        require_free(outputs, overwrite=overwrite or store.knows_any(keys), inputs=inputs)
        keep_version_1(out, store, OUTPUTS)
        store.note_pairs(keys)
        if overwrite and Record(store, out).holds_more_than(listed, settings):
            set_aside(out, (*OUTPUTS, "images"))
            store.forget_results()
        record = Record(store, out)
        hashes = [(current[pair.reference].sha256, current[pair.floating].sha256) for pair in listed]
        pair_places, setting_places = record.add_pairs(listed, hashes), record.add_settings(settings)
        record.set_baseline(setting_places[baseline])
        pending: dict[int, list[int]] = {}
        for index, pair in enumerate(listed):
            for setting, place in enumerate(setting_places):
                checkpoint()
                wanted = task(index, place)
                if problem := _changed(pair, wanted):
                    add(error_row(index, setting, pair, problem))
                elif run := _finished(store, wanted):
                    add(run_row(index, setting, pair, key_of(wanted), run))
                else:
                    pending.setdefault(index, []).append(setting)
            # The pair's ground truth may have changed, and its other results must be measured against the same.
            for place in sorted(set(range(len(record.settings))) - set(setting_places)):
                if run := store.run(key := key_of(task(index, place))):
                    record.add_row(run_row(pair_places[index], place, pair, key, run))
        store.commit()
        if save_images and not keep_every_pixel:  # they would pass for this run's, and may show a name
            whole = (out / "images").glob(f"pair-*-setting-*{_WHOLE}*")
            remove_files(path for path in whole if int(path.name.split("-")[1]) - 1 in pair_places)
        started, stored = time.perf_counter(), len(rows)
        groups = (
            [((index, each), task(index, setting_places[each])) for each in due] for index, due in pending.items()
        )
        width = width_for(workers, executor, total - stored)
        with closing(outcomes(groups, width, executor)) as finished:
            for (index, setting), outcome in finished:
                fresh = len(rows) + 1 - stored
                left = (time.perf_counter() - started) / fresh * (total - stored - fresh)
                if outcome.run is None:
                    add(error_row(index, setting, listed[index], outcome.problem), left)
                else:
                    key = key_of(task(index, setting_places[setting]))
                    write_files(outcome.files, overwrite=True, inputs=inputs)
                    store.add(key, outcome.run, outcome.thumbnail)
                    add(run_row(index, setting, listed[index], key, outcome.run), left)
                store.commit()
        _write_outputs(record.study(recorded), store, out, names, inputs)
    return Study(listed, settings, sorted(rows, key=lambda row: (row.pair, row.setting)), baseline)


def _finished(store: Store, task: Task) -> Run | None:
    """The stored run, unless a picture that is now wanted is missing."""
    run = store.run(key := key_of(task))
    if run is None or not store.thumbnail(key):
        return None if any(each.checked for each in task.corrections) else run
    return None if task.image_path and task.writes_image(run) and not task.image_path.exists() else run


def _write_outputs(study: Study, store: Store, out: Path, names: bool, inputs: Iterable[Path | None]) -> None:
    contents: list[Content] = [
        csv_bytes(results_table(study.rows, study.pairs, study.settings)),
        csv_bytes(study.table()),
        csv_bytes(study.differences()),
        report_html(study, store, names=names),
    ]
    for name, content in zip(OUTPUTS, contents, strict=True):
        write_files({out / name: content}, overwrite=True, inputs=inputs)


@contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on a Dask cluster, and how many tasks keep it busy. Its workers must see the same files."""
    try:
        from distributed import Client
    except ImportError:
        raise RetinalignError(
            "A cluster needs the dask extra: pip install '.[dask]' in the project's folder."
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise RetinalignError(f"No Dask scheduler answers at {address}.") from None
    # A lost scheduler is reported in one sentence, and Dask would add pages of its own.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with client:
        yield client.get_executor(pure=False), max(2, 2 * sum(client.nthreads().values()))


def _changed(pair: StudyPair, task: Task) -> str | None:
    for saved, present in ((pair.reference, task.reference), (pair.floating, task.floating)):
        if saved.sha256 and present.sha256 and saved.sha256 != present.sha256:
            return f"{saved.name} has changed since the project was saved."
    return None
