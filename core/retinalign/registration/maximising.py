"""Optimising the measure from a start, down a pyramid. What this returns is the result, good or bad."""

import math
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of
from retinalign.geometry.models import MODELS, Model
from retinalign.images.prepared import PreparedImage
from retinalign.optimizers.problem import Problem
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.registration.comparison import Overlap
from retinalign.registration.objectives import make_objective
from retinalign.registration.poses import CurvedSpace, LinearSpace
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Recorder, Stage
from retinalign.scoring.objective import Objective
from retinalign.work import spread

LEVEL_NAMES = {8: "eighth size", 4: "quarter size", 2: "half size", 1: "full size"}
_SWEPT_ANGLES = (-3.0, 3.0)
_ANGLE_STEP = 0.5
_MATLAB_FIRST_STEP = 0.05
_FIRST_PROGRESS = 0.5
_NEAR_STEP = 0.5
_MIN_GRID_LEVEL_SIDE = 24
# In pixels of the level: before the local stage refits a curved pose, on a coarse level, and at the end.
_ROUGH_TOLERANCE, _EARLY_TOLERANCE, _FINAL_TOLERANCE = 0.2, 0.1, 0.05


@dataclass(frozen=True, eq=False)
class Maximum:
    transform: Mapping
    objective: Objective
    evaluations: int


def _pyramid_levels(settings: Settings, floating_shape: tuple[int, int]) -> tuple[int, ...]:
    """How many times smaller each level is, from the coarsest."""
    if settings.pyramid is False or (settings.pyramid is None and settings.starts_near):
        return (1,)
    # A grid over the whole box has points several pixels apart, for which a smaller copy is sharp enough.
    is_coarse = OPTIMIZERS[settings.optimizer].is_grid and not settings.protocol.sweeps_angles
    return (8, 4, 2, 1) if is_coarse and min(floating_shape) >= 8 * _MIN_GRID_LEVEL_SIDE else (4, 2, 1)


class Maximiser:
    """`until` is the share of the whole run that is done when this stage is."""

    def __init__(
        self,
        reference: PreparedImage,
        floating: PreparedImage,
        settings: Settings,
        model: Model,
        recorder: Recorder,
        until: float,
    ) -> None:
        self._progress = (_FIRST_PROGRESS, until)
        self._reference, self._floating, self._settings, self._recorder = reference, floating, settings, recorder
        self._optimizer = OPTIMIZERS[settings.optimizer]
        self._near = settings.starts_near
        self._levels = _pyramid_levels(settings, floating.image.shape)
        self._sweeps = settings.protocol.sweeps_angles and model.name == "rigid"
        # The local stage refits a curved pose, and a grid cannot afford curvature: both keep the start's curve.
        self._is_rough = model.degree > 1 and settings.has_local_stage
        keeps_curve = self._is_rough or (model.degree > 1 and self._optimizer.is_grid)
        self._model = MODELS["translation"] if self._sweeps else MODELS["affine"] if keeps_curve else model
        self._centre = centre_of(floating.image.shape)
        self._evaluations = 0

    def run(self, pose: Mapping) -> Maximum:
        low, high = self._settings.angle_range or _SWEPT_ANGLES
        angles = np.arange(low, high + 1e-9, _ANGLE_STEP).tolist() if self._sweeps else [0.0]
        angle = 0.0
        for index, level in enumerate(self._levels):
            objective = make_objective(self._reference, self._floating, self._settings, pose, level)
            starts = [pose.displaced(pose(self._centre), angle=other - angle) for other in angles]
            jobs = [self._problem(objective, start, index, turn) for turn, start in enumerate(starts)]
            self._announce(objective, index, sum(self._optimizer.evaluations(problem) for _, problem in jobs))
            found = [space.pose(self._optimizer.minimise(problem)) for space, problem in jobs]
            best = int(np.argmin([objective.evaluate(end)[1] for end in found])) if len(found) > 1 else 0
            pose, angle = found[best], angles[best]
            angles = angles[max(0, best - 1) : best + 2] if level == 4 else [angle]
        return Maximum(pose, objective, self._evaluations)

    def _announce(self, objective: Objective, index: int, evaluations: int) -> None:
        name = f"{'Maximising' if objective.measure.maximised else 'Minimising'} {objective.measure.label}"
        if len(self._levels) > 1:
            name += f", {LEVEL_NAMES[self._levels[index]]}"
        if self._optimizer.is_grid:
            name += f", {evaluations:,} evaluations"
        first, last = np.linspace(*self._progress, len(self._levels) + 1)[index : index + 2]
        level = self._levels[index] if len(self._levels) > 1 else None
        stage = Stage("global", name, level=level, evaluations=evaluations if self._optimizer.is_grid else None)
        self._recorder.begin(stage, first, objective, last, evaluations)

    def _problem(
        self, objective: Objective, start: Mapping, index: int, turn: int
    ) -> tuple[LinearSpace | CurvedSpace, Problem]:
        overlap, pixel = Overlap(self._reference, self._floating, start), objective.reference.pixel_size
        space = (LinearSpace if self._model.degree == 1 else CurvedSpace)(overlap, self._model, pixel)

        def costs(batch: Array) -> list[float]:
            poses = [space.pose(point) for point in batch]
            outcomes = spread(objective.evaluate, poses) if len(poses) > 1 else [objective.evaluate(poses[0])]
            for pose, (score, _) in zip(poses, outcomes, strict=True):
                self._recorder.add(pose, score)
            self._evaluations += len(poses)
            return [cost for _, cost in outcomes]

        roams = index == 0 and (self._settings.start == "centre" or self._settings.keep_shape)
        size = math.sqrt(objective.reference.values.size)
        settled = self._near and len(self._levels) == 1
        steps = np.full(space.dimensions, _NEAR_STEP if settled else _MATLAB_FIRST_STEP * size / 2 if roams else 1.0)
        if self._settings.protocol.sweeps_angles and not self._near:
            steps[:2] = np.maximum(_MATLAB_FIRST_STEP * np.abs(start(self._centre)) / pixel, 0.25)
        low, high = -1.5 * np.ones(space.dimensions), 1.5 * np.ones(space.dimensions)
        if index == 0 and isinstance(space, LinearSpace):
            low, high = space.box(self._settings, None if roams else 1.5 if self._near else 4.0)
        grid_points = 81 if index or self._near else 6000
        reach = size / 6 if roams else float(steps.max())
        is_last = index == len(self._levels) - 1
        tolerance = _ROUGH_TOLERANCE if self._is_rough else _FINAL_TOLERANCE if is_last else _EARLY_TOLERANCE
        return space, Problem(
            costs, steps, reach, low, high, grid_points, tolerance, (int(self._settings.seed), index, turn)
        )
