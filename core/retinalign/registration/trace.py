"""What happened during a run: events as it goes, and a plain record of every pose for replay and storage."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.transform import PACKED_NUMBERS, Transform, map_packed, packed, split_polynomial, unpacked
from retinalign.lazy import cached_property
from retinalign.scoring.objective import Objective
from retinalign.work import checkpoint

StageKind = Literal["prepare", "search", "vessels", "global", "local", "check"]

_NUMBERS_PER_STEP = PACKED_NUMBERS + 1
_MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class Stage:
    """A part of a run, from step `first` on. Scores at different levels are not comparable.

    `level` is the size of a pyramid's pixels over the finest's. `evaluations` is set where a grid knows their number
    beforehand. Each of the stage's poses is `base`, if there is one, followed by the step's own polynomial.
    """

    kind: StageKind
    name: str
    first: int = 0
    level: int | None = None
    evaluations: int | None = None
    base: Mapping | None = None


@dataclass(frozen=True)
class Trace:
    """Each step's packed polynomial and its score, as zlib-compressed columns of little-endian float32."""

    stages: tuple[Stage, ...] = ()
    length: int = 0
    data: bytes = zlib.compress(b"")

    def __post_init__(self) -> None:
        if not all(0 <= stage.first <= self.length for stage in self.stages) or not 0 <= self.length <= _MAX_STEPS:
            raise InputError("A run's trace has stages beyond its steps.")
        self._columns()

    def _columns(self) -> Array:
        try:
            raw = zlib.decompressobj().decompress(self.data, 4 * _NUMBERS_PER_STEP * self.length + 4)
            return np.frombuffer(raw, "<f4").reshape(_NUMBERS_PER_STEP, self.length)
        except (zlib.error, ValueError):
            raise InputError("A run's trace is damaged.") from None

    @cached_property
    def steps(self) -> "Steps":
        columns = self._columns().astype(float)
        return Steps(self.stages, columns[:-1].T, columns[-1])


@dataclass(frozen=True, eq=False)
class Steps:
    """A trace as arrays: a packed polynomial and a score for each step. Scores are NaN before the measure is used."""

    stages: tuple[Stage, ...]
    polynomials: Array
    scores: Array

    def __len__(self) -> int:
        return len(self.scores)

    def up_to(self, count: int) -> "Steps":
        stages = tuple(stage for stage in self.stages if stage.first < count)
        return Steps(stages, self.polynomials[:count], self.scores[:count])

    def stage_of(self, index: int) -> Stage:
        return next((stage for stage in reversed(self.stages) if stage.first <= index), Stage("prepare", ""))

    def pose(self, index: int) -> Mapping:
        base, polynomial = self.stage_of(index).base, unpacked(self.polynomials[index])
        return polynomial if base is None else base.then(polynomial)

    def places(self, points: Array) -> Array:
        """Where each step's pose puts each of M floating points, as (N, M, 2)."""
        places = map_packed(self.polynomials, points)
        for stage, after in zip(self.stages, [*(stage.first for stage in self.stages[1:]), len(self)], strict=False):
            if stage.base is not None:
                places[stage.first : after] = map_packed(self.polynomials[stage.first : after], stage.base(points))
        return places

    def best(self, maximised: bool) -> Mapping | None:
        """The best pose of the latest stage so far, or the latest pose of a stage without scores."""
        if not len(self):
            return None
        first = self.stage_of(len(self) - 1).first
        scores = self.scores[first:] * (1 if maximised else -1)
        return self.pose(len(self) - 1 if np.isnan(scores).all() else first + int(np.nanargmax(scores)))


@dataclass(frozen=True)
class Progress:
    """One event of a run, as `register` reports it.

    Attributes
    ----------
    stage : str
        The name of the current stage.
    fraction : float
        About how much of the run is done, from 0 to 1.

    Notes
    -----
    `objective` is set while the measure is optimised, and `candidates` during the search. `steps()` gives the trace up
    to this event; it may be called from any thread.
    """

    current: Stage
    fraction: float
    steps: Callable[[], Steps]
    objective: Objective | None = None
    candidates: tuple[Mapping, ...] = ()

    @property
    def stage(self) -> str:
        """The name of the current stage."""
        return self.current.name


class Recorder:
    """Collects a run's trace, and tells a listener of each step."""

    def __init__(self, listener: Callable[[Progress], None] | None = None) -> None:
        self._listener = listener
        self._stages: list[Stage] = []
        self._polynomials: list[Transform] = []
        self._packed = packed([])
        self._scores: list[float] = []
        self._fraction = self._stride = self._limit = 0.0
        self._objective: Objective | None = None
        self._candidates: tuple[Mapping, ...] = ()

    def begin(
        self, stage: Stage, fraction: float, objective: Objective | None = None, until: float = 0, steps: int = 1
    ) -> None:
        """Start a stage at a fraction of the run; over about `steps` steps it advances to `until`."""
        checkpoint()
        self._stages.append(dataclasses.replace(stage, first=len(self._scores)))
        self._fraction, self._objective, self._candidates = max(fraction, self._fraction), objective, ()
        self._limit = max(until, self._fraction)
        self._stride = (self._limit - self._fraction) / steps
        self._tell()

    def offer(self, candidates: Sequence[Mapping]) -> None:
        self._candidates = tuple(candidates)
        self._tell()

    def add(self, pose: Mapping, score: float = math.nan) -> None:
        """A pose with another base continues the stage as a new one of the same name."""
        checkpoint()
        base, polynomial = split_polynomial(pose)
        if base is not self._stages[-1].base:
            self._stages.append(dataclasses.replace(self._stages[-1], first=len(self._scores), base=base))
        self._polynomials.append(polynomial)
        self._scores.append(score)
        self._fraction = min(self._fraction + self._stride, self._limit)
        self._tell()

    def trace(self) -> Trace:
        steps = self._steps(len(self._scores))
        with np.errstate(over="ignore"):
            columns = np.vstack([steps.polynomials.T, steps.scores]).astype("<f4")
        return Trace(tuple(self._stages), len(steps), zlib.compress(columns.tobytes(), 1))

    def _steps(self, count: int) -> Steps:
        stages = tuple(stage for stage in self._stages[:] if stage.first < count)
        # A watched run asks many times a second, so only the new steps are packed.
        known = self._packed
        if len(known) < count:
            self._packed = known = np.concatenate([known, packed(self._polynomials[len(known) : count])])
        return Steps(stages, known[:count], np.array(self._scores[:count]))

    def _tell(self) -> None:
        if self._listener is not None:
            count, stage = len(self._scores), self._stages[-1]
            self._listener(
                Progress(stage, self._fraction, lambda: self._steps(count), self._objective, self._candidates)
            )
