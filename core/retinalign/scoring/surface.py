"""The objective over a grid of poses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping
from retinalign.scoring.objective import Objective
from retinalign.work import spread

AXES = {"dx": "x shift (px)", "dy": "y shift (px)", "angle": "Rotation (°)", "scale": "Scale (×)"}
_MAX_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class PoseGrid:
    """Poses around `origin`, turned and scaled about where it puts the floating point `centre`.

    `axes` maps one or two names in `AXES` to their values. Columns follow the first and rows the second.
    """

    origin: Mapping
    centre: Array
    axes: dict[str, Array]

    @classmethod
    def over(cls, origin: Mapping, centre: Array, **axes: ArrayLike | None) -> "PoseGrid":
        given = {name: np.asarray(axes[name], float).ravel() for name in AXES if axes.get(name) is not None}
        if len(given) not in (1, 2):
            raise SettingsError("A surface needs values for one or two of dx, dy, angle and scale.")
        if not all(np.isfinite(values).all() for values in given.values()) or np.any(given.get("scale", 1) <= 0):
            raise SettingsError("A surface's values must be finite, and its scales factors above 0.")
        if np.prod([len(values) for values in given.values()]) > _MAX_CELLS:
            raise SettingsError(f"A surface can have at most {_MAX_CELLS:,} cells.")
        return cls(origin, centre, given)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())[::-1]

    def pose(self, *values: float) -> Mapping:
        return self.origin.displaced(self.origin(self.centre), **dict(zip(self.axes, values, strict=True)))

    @property
    def probes(self) -> Array:
        """The floating points from whose places `coordinates` tells a pose."""
        return np.asarray(self.centre + np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) * self.centre.min() / 2)

    def coordinates(self, places: Array) -> Array:
        """Project N poses, given as the (N, 5, 2) places of the probes, onto the axes: (N, number of axes)."""
        mapped = np.concatenate([self.origin(self.probes)[None], places]) @ (1, 1j)
        arms, shift = mapped[:, 1:] - mapped[:, :1], mapped[1:, 0] - mapped[0, 0]
        turn = arms[1:] @ arms[0].conj() / np.vdot(arms[0], arms[0])
        found = {"dx": shift.real, "dy": shift.imag, "angle": np.angle(turn, deg=True), "scale": np.abs(turn)}
        return np.column_stack([found[name] for name in self.axes])


def surface(objective: Objective, grid: PoseGrid) -> Array:
    """The score at every pose of the grid; NaN where a pose is not allowed."""
    scores = np.empty(grid.shape)
    _fill(objective, grid, scores, np.argwhere(np.ones(grid.shape)))
    return scores


def coarse_to_fine(objective: Objective, grid: PoseGrid) -> Iterator[Array]:
    """Ever finer previews of a 2-D `surface`, each cell showing the nearest one computed. The last is exact."""
    scores, done = np.empty(grid.shape), np.zeros(grid.shape, bool)
    for stride in (16, 8, 4, 2, 1) if max(grid.shape) > 64 else (8, 4, 2, 1):
        rows, columns = (np.minimum((np.arange(n) + stride // 2) // stride * stride, n - 1) for n in grid.shape)
        due = np.zeros(grid.shape, bool)
        due[np.ix_(rows, columns)] = True
        _fill(objective, grid, scores, np.argwhere(due & ~done))
        done |= due
        yield scores[np.ix_(rows, columns)]


def count_local_optima(scores: Array, maximised: bool = True) -> int:
    """How many inner cells of a surface or a cut beat all their neighbours."""
    heights = np.nan_to_num(scores if maximised else -scores, nan=np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(heights, (3,) * heights.ndim).reshape(-1, 3**heights.ndim)
    middle = windows[:, windows.shape[1] // 2]
    return int(np.count_nonzero(((windows >= middle[:, None]).sum(axis=1) == 1) & np.isfinite(middle)))


def _fill(objective: Objective, grid: PoseGrid, scores: Array, cells: Array) -> None:
    pivot, axes = grid.origin(grid.centre), list(grid.axes.items())[::-1]

    def score(cell: list[int]) -> float:
        moves = {name: values[index] for (name, values), index in zip(axes, cell, strict=True)}
        return objective(grid.origin.displaced(pivot, **moves))

    scores[tuple(cells.T)] = spread(score, cells.tolist())
