"""Running the attempts of a capture map.

All starts share one objective for each level of the pyramid, built at the truth, and only the shift is optimised.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, SettingsError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.matrices import centre_of
from retinalign.geometry.models import MODELS
from retinalign.geometry.transform import Transform
from retinalign.images.prepared import PreparedImage
from retinalign.optimizers.problem import Problem
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.registration.capture import MAX_START_SHARE, REACHED_SHARE, Attempt
from retinalign.registration.comparison import Overlap
from retinalign.registration.maximising import LEVEL_NAMES
from retinalign.registration.objectives import make_objective
from retinalign.registration.poses import conform
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Recorder, Stage
from retinalign.scoring.objective import Objective

MAX_STARTS = 4096
# The optimizer's first step, and the distance beyond which the small steps of a finer level cannot bring a run back.
_FIRST_STEP_SHARE, _LOST_SHARE = 0.05, 0.06
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
# In a level's pixels. Shifts are rounded to a share of the tolerance, so that starts share their evaluations.
_COARSE_TOLERANCE, _FINAL_TOLERANCE, _ROUNDING = 0.5, 0.125, 0.5
# A finer level only corrects the one before it, so its step and reach are about a pixel and its grid is small.
_FINE_STEP, _FINE_REACH = 1.0, 1.5
_COARSE_GRID_POINTS, _FINE_GRID_POINTS = 30**2, 9**2


def seeded_starts(count: int, seed: int, width: float) -> Array:
    """Evenly spread in distance and in direction, and in an order that fills a map evenly. None has arrived yet."""
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_STARTS) or seed < 0:
        raise SettingsError(f"A capture map needs 1 to {MAX_STARTS:,} starts, and a seed from 0 up.")
    random, order = np.random.default_rng(seed), np.arange(count)
    radii = width * (REACHED_SHARE + (MAX_START_SHARE - REACHED_SHARE) * (order + random.random(count)) / count)
    angles = _GOLDEN_ANGLE * order + random.uniform(0, 2 * np.pi)
    return np.asarray(random.permutation(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])))


class _Level:
    """The objective at one size, as a function of a shift in its pixels."""

    def __init__(self, objective: Objective, truth: Mapping, factor: int, tolerance: float) -> None:
        self.objective, self.factor, self.tolerance = objective, factor, tolerance
        self.pixel, self._truth, self._step = objective.reference.pixel_size, truth, _ROUNDING * tolerance
        self._known: dict[Point, tuple[float, float]] = {}
        self._seconds = 0.0

    @property
    def seconds_per_evaluation(self) -> float:
        return self._seconds / max(len(self._known), 1)

    def rounded(self, x: float, y: float) -> Point:
        return round(x / self._step) * self._step, round(y / self._step) * self._step

    def evaluate(self, x: float, y: float) -> tuple[float, float]:
        """The score and the cost."""
        if (at := self.rounded(x, y)) not in self._known:
            started = time.perf_counter()
            self._known[at] = self.objective.evaluate(self._truth, (at[0] * self.pixel, at[1] * self.pixel))
            self._seconds += time.perf_counter() - started
        return self._known[at]


class CaptureTrial:
    """Runs the attempts of one estimator. A truth that is no polynomial is replaced by the nearest cubic."""

    def __init__(self, reference: PreparedImage, floating: PreparedImage, settings: Settings, truth: Mapping) -> None:
        if not settings.protocol.optimises:
            raise SettingsError(f"{settings.protocol.label} optimises nothing, so it has no capture map.")
        if (overlap := Overlap(reference, floating, truth)).is_empty:
            raise InputError("Under the given truth the two images do not overlap: it must map the SLO to the fundus.")
        self.settings, self._images, self._optimizer = settings, (reference, floating), OPTIMIZERS[settings.optimizer]
        self.pose = truth if isinstance(truth, Transform) else conform(overlap, MODELS["cubic"])
        self.width = floating.image.shape[1] * self.pose.scale_at(centre_of(floating.image.shape))
        self._factors = (1,) if settings.pyramid is False else (4, 2, 1)
        self._levels: dict[int, _Level] = {}
        self._optimised: dict[tuple[int, Point, int], tuple[Point, int]] = {}

    def objective(self, factor: int) -> Objective:
        return self._level(self._factors.index(factor)).objective

    def _level(self, index: int) -> _Level:
        if index not in self._levels:
            factor = self._factors[index]
            objective = make_objective(*self._images, self.settings, self.pose, factor)
            tolerance = _FINAL_TOLERANCE if factor == 1 else _COARSE_TOLERANCE
            self._levels[index] = _Level(objective, self.pose, factor, tolerance)
        return self._levels[index]

    def surface_data(self, axis: Array) -> bytes:
        level = self._level(0)
        shifts = (axis / level.pixel).tolist()
        return np.array([[level.evaluate(x, y)[0] for x in shifts] for y in shifts], "<f4").tobytes()

    def attempt(self, start: Point, number: int, recorder: Recorder | None = None) -> Attempt:
        """`number` seeds an optimizer that needs a seed."""
        end, evaluations, seconds = start, 0, 0.0
        for index in range(len(self._factors)):
            level = self._level(index)
            end, count = self._optimise(index, end, 0 if index else number, recorder)
            evaluations, seconds = evaluations + count, seconds + count * level.seconds_per_evaluation
            if math.hypot(*end) > _LOST_SHARE * self.width:
                break
        if math.hypot(*end) <= REACHED_SHARE * self.width:
            return Attempt(start, end, "reached", evaluations, seconds)
        is_misled = level.evaluate(end[0] / level.pixel, end[1] / level.pixel)[1] < self._best_near_truth(level)
        return Attempt(start, end, "measure" if is_misled else "search", evaluations, seconds)

    def _best_near_truth(self, level: _Level) -> float:
        """The lowest cost among the poses that count as the truth."""
        reach = REACHED_SHARE * self.width / level.pixel
        shifts = reach * np.linspace(-1, 1, 5)
        return min(
            level.evaluate(x, y)[1] for x in shifts.tolist() for y in shifts.tolist() if math.hypot(x, y) <= reach
        )

    def _optimise(self, index: int, start: Point, number: int, recorder: Recorder | None) -> tuple[Point, int]:
        """Where the optimizer ends, and after how many evaluations."""
        level, count = self._level(index), 0
        if recorder is None and (known := self._optimised.get((index, start, number))):
            return known
        origin = np.divide(start, level.pixel)

        def costs(batch: Array) -> list[float]:
            nonlocal count
            points = (origin + batch).tolist()
            outcomes, count = [level.evaluate(x, y) for x, y in points], count + len(points)
            if recorder:
                for point, (score, _) in zip(points, outcomes, strict=True):
                    recorder.add(self.shifted(np.multiply(level.rounded(*point), level.pixel)), score)
            return [cost for _, cost in outcomes]

        if recorder:
            name = f"{level.objective.measure.label}, {LEVEL_NAMES[level.factor]}"
            recorder.begin(Stage("global", name, level=level.factor), 0)
        x, y = level.rounded(*(origin + self._optimizer.minimise(self._problem(costs, index, number))).tolist())
        self._optimised[index, start, number] = found = (x * level.pixel, y * level.pixel), count
        return found

    def _problem(self, costs: Callable[[Array], list[float]], index: int, number: int) -> Problem:
        level = self._level(index)
        width = self.width / level.pixel
        step, reach = (_FIRST_STEP_SHARE * width, MAX_START_SHARE * width) if index == 0 else (_FINE_STEP, _FINE_REACH)
        box, seed = np.full(2, reach), (int(self.settings.seed), index, number)
        grid_points = _FINE_GRID_POINTS if index else _COARSE_GRID_POINTS
        return Problem(costs, np.full(2, step), reach, -box, box, grid_points, level.tolerance, seed)

    def shifted(self, shift: Array | Point) -> Mapping:
        return self.pose.displaced((0, 0), *shift)
