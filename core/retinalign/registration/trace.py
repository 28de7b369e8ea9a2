"""What happened during a run: events as it goes, and a plain record of every pose for replay and storage."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.transform import Transform
from retinalign.scoring.objective import Objective
from retinalign.work import checkpoint

_NUMBERS_A_STEP = 33
_MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class Stage:
    """A named part of a run, from step `first` on. Scores of different stages are not comparable."""

    name: str
    first: int


@dataclass(frozen=True)
class Trace:
    """Each step's 30 coefficients, its home and its score, as zlib-compressed columns of little-endian float32."""

    stages: tuple[Stage, ...] = ()
    length: int = 0
    data: bytes = zlib.compress(b"")

    def __post_init__(self) -> None:
        if not all(0 <= stage.first <= self.length for stage in self.stages) or not 0 <= self.length <= _MOST_STEPS:
            raise InputError("A run's trace has stages beyond its steps.")
        self._unpacked()

    def _unpacked(self) -> Array:
        try:
            raw = zlib.decompressobj().decompress(self.data, 4 * _NUMBERS_A_STEP * self.length + 4)
            return np.frombuffer(raw, "<f4").reshape(_NUMBERS_A_STEP, self.length)
        except (zlib.error, ValueError):
            raise InputError("A run's trace is damaged.") from None

    @cached_property
    def steps(self) -> "Steps":
        columns = self._unpacked().astype(float)
        return Steps(self.stages, columns[:30].T.reshape(-1, 3, 10), columns[30:32].T, columns[32])


@dataclass(frozen=True, eq=False)
class Steps:
    """A trace as arrays: (N, 3, 10) coefficients, (N, 2) homes, and N scores, NaN before the measure is used."""

    stages: tuple[Stage, ...]
    poses: Array
    homes: Array
    scores: Array

    def __len__(self) -> int:
        return len(self.scores)

    def up_to(self, count: int) -> "Steps":
        stages = tuple(stage for stage in self.stages if stage.first < count)
        return Steps(stages, self.poses[:count], self.homes[:count], self.scores[:count])

    def best(self, maximised: bool) -> Transform | None:
        """The best pose of the latest stage so far, or the latest pose of a stage without scores."""
        if not len(self):
            return None
        first = max((stage.first for stage in self.stages if stage.first < len(self)), default=0)
        scores = self.scores[first:] * (1 if maximised else -1)
        index = -1 if np.isnan(scores).all() else first + int(np.nanargmax(scores))
        return Transform.from_coefficients(self.poses[index], tuple(self.homes[index].tolist()))


@dataclass(frozen=True)
class Progress:
    """One event of a run. `objective` is set while the measure is optimised, `candidates` during the search.

    `steps()` gives the trace up to this event; it may be called from any thread.
    """

    stage: str
    fraction: float
    steps: Callable[[], Steps]
    objective: Objective | None = None
    candidates: tuple[Transform, ...] = ()


class Recorder:
    """Collects a run's trace, and tells a listener of each step."""

    def __init__(self, listener: Callable[[Progress], None] | None = None) -> None:
        self._listener = listener
        self._stages: list[Stage] = []
        self._poses: list[Transform] = []
        self._scores: list[float] = []
        self._fraction = self._stride = self._limit = 0.0
        self._objective: Objective | None = None
        self._candidates: tuple[Transform, ...] = ()

    def begin(
        self, stage: str, fraction: float, objective: Objective | None = None, until: float = 0, steps: int = 1
    ) -> None:
        """Start a stage at a fraction of the run; over about `steps` steps it advances to `until`."""
        checkpoint()
        self._stages.append(Stage(stage, len(self._scores)))
        self._fraction, self._objective, self._candidates = max(fraction, self._fraction), objective, ()
        self._limit = max(until, self._fraction)
        self._stride = (self._limit - self._fraction) / steps
        self._tell()

    def offer(self, candidates: Sequence[Transform]) -> None:
        self._candidates = tuple(candidates)
        self._tell()

    def add(self, pose: Transform, score: float = math.nan) -> None:
        checkpoint()
        self._poses.append(pose)
        self._scores.append(score)
        self._fraction = min(self._fraction + self._stride, self._limit)
        self._tell()

    def trace(self) -> Trace:
        steps = self._steps(len(self._scores))
        with np.errstate(over="ignore"):
            columns = np.vstack([steps.poses.reshape(-1, 30).T, steps.homes.T, steps.scores]).astype("<f4")
        return Trace(tuple(self._stages), len(steps), zlib.compress(columns.tobytes(), 1))

    def _steps(self, count: int) -> Steps:
        stages = tuple(stage for stage in self._stages[:] if stage.first < count)
        poses = np.array([pose.coefficients for pose in self._poses[:count]]).reshape(-1, 3, 10)
        homes = np.array([pose.home for pose in self._poses[:count]]).reshape(-1, 2)
        return Steps(stages, poses, homes, np.array(self._scores[:count]))

    def _tell(self) -> None:
        if self._listener is not None:
            count, stage = len(self._scores), self._stages[-1].name
            self._listener(
                Progress(stage, self._fraction, lambda: self._steps(count), self._objective, self._candidates)
            )
