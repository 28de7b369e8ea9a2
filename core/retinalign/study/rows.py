"""One row of a study: a pair under a setting."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from retinalign.errors import InputError
from retinalign.geometry.accuracy import TransformErrors, tolerance
from retinalign.geometry.placement import Placement
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.study.pairs import StudyPair

ERROR = "error"
DOUBT_ORDER = (ERROR, "failed", "check", "reliable")
_LOST = TransformErrors(*[math.inf] * 5)
_SETTING_COLUMNS = ("preset", "estimator", "measure", "optimizer", "pyramid", "values", "seed")


@dataclass(frozen=True, slots=True)
class Row:
    """One pair under one setting in a study.

    Attributes
    ----------
    pair, setting : int
        Indices into the study's lists.
    verdict, reason : str
        As in `Result`, or "error" for a pair that could not be run.
    errors : TransformErrors or None
        None without ground truth. Infinite for a pair that could not be run, so that it counts as a miss.
    aligned : bool or None
        Whether the median landmark error is within 1% of the reference's longer side, or 3 px if that is more.
    seconds : float
        How long the run took.
    """

    pair: int
    setting: int
    verdict: str
    reason: str
    errors: TransformErrors | None = None
    aligned: bool | None = None
    key: str = ""
    model: str = ""
    evidence: float = math.nan
    score: float = math.nan
    pose: tuple[float, ...] = (math.nan,) * 4
    mm_per_pixel: float = math.nan
    evaluations: int = 0
    seconds: float = math.nan


def error_row(index: int, setting: int, pair: StudyPair, problem: str) -> Row:
    judged = pair.landmarks is not None or pair.annotation is not None
    return Row(index, setting, ERROR, problem, _LOST if judged else None, False if judged else None)


def without_files(problem: str, pair: StudyPair) -> str:
    """For files that are passed on: the name of a file or a folder may be a patient's."""
    files = {
        "The fundus file": pair.reference.file,
        "The SLO file": pair.floating.file,
        "The landmark file": pair.landmarks,
    }
    named = sorted(((path, role) for role, path in files.items() if path), key=lambda each: -len(str(each[0].parent)))
    for path, _ in named:
        problem = problem.replace(f" in {path.absolute().parent}", "")
    for path, role in sorted(named, key=lambda each: -len(each[0].name)):
        problem = problem.replace(path.name, role if problem.startswith(path.name) else role.replace("The", "the"))
    return problem


def run_row(index: int, setting: int, pair: StudyPair, key: str, run: Run) -> Row:
    try:
        truth = pair.truth((run.reference, run.floating))
    except InputError as error:
        return error_row(index, setting, pair, str(error))
    return row_of(index, setting, key, run, None if truth is None else truth.errors(run.transform, run.floating.shape))


def row_of(index: int, setting: int, key: str, run: Run, errors: TransformErrors | None) -> Row:
    place = Placement(run.transform, run.floating.shape)
    return Row(
        index,
        setting,
        str(run.assessment.verdict),
        run.assessment.reason,
        errors,
        None if errors is None else errors.landmark_median <= tolerance(run.reference.shape),
        key,
        run.model,
        run.assessment.evidence,
        math.nan if run.score is None else run.score,
        (*place.centre, place.angle, place.scale),
        run.mm_per_reference_pixel or math.nan,
        run.evaluations,
        math.nan if run.settings.tool else run.seconds,
    )


def results_table(
    rows: Iterable[Row], pairs: Sequence[StudyPair], settings: Sequence[Settings]
) -> Iterator[Sequence[object]]:
    """The header and the lines of results.csv."""
    yield (
        *("pair", "name", "setting", *_SETTING_COLUMNS, "verdict", "reason", "model", "evidence", "score"),
        *("centre_x", "centre_y", "angle", "scale", "aligned", "t_px", "r_deg", "regerr_px"),
        *("landmark_mean_px", "landmark_median_px", "landmark_mean_um", "evaluations", "seconds"),
    )
    labels = [setting.label for setting in settings]
    for row in rows:
        e = row.errors if row.errors and row.verdict != ERROR else TransformErrors(*[math.nan] * 5)
        measured = (
            e.translation,
            e.rotation,
            e.corners,
            e.landmark_mean,
            e.landmark_median,
            1000 * e.landmark_mean * row.mm_per_pixel,
        )
        yield (
            *(row.pair + 1, pairs[row.pair].name, labels[row.setting]),
            *(
                "" if settings[row.setting].tool else getattr(settings[row.setting], column)
                for column in _SETTING_COLUMNS
            ),
            *(row.verdict, row.reason, row.model, round(row.evidence, 1), round(row.score, 6)),
            *(round(value, 5) for value in row.pose),
            row.aligned,
            *(round(value, 3) for value in measured),
            *(row.evaluations, round(row.seconds, 3)),
        )
