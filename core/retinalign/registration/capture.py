"""From how far away a measure leads an optimizer to the truth: many seeded starts, each shifted from it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, final

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.lazy import cached_property
from retinalign.registration.settings import Settings

if TYPE_CHECKING:
    from retinalign.display.notebook import Plot

Outcome = Literal["reached", "search", "measure"]

# Shares of the SLO's width: how near an end must be to the truth, and how far the farthest start is.
REACHED_SHARE, MAX_START_SHARE = 0.02, 0.2
_SURFACE_CELLS, _SURFACE_MARGIN = 21, 1.2


@dataclass(frozen=True)
class Attempt:
    """`start` and `end` are shifts from the truth, in reference pixels.

    A run that has not "reached" the truth failed by its "search" if the truth scores better than its end, and by its
    "measure" if not. `seconds` is what its evaluations would have taken alone.
    """

    start: Point
    end: Point
    outcome: Outcome
    evaluations: int
    seconds: float


@final
@dataclass(frozen=True)
class Capture:
    """One estimator's attempts to reach the truth on one pair, as `capture` returns them.

    Attributes
    ----------
    success : float
        The share of the starts that reached the truth, from 0 to 1.
    starts, ends : (N, 2) array
        Shifts from the truth, in reference pixels.
    outcomes : (N,) array of str
        "reached", or else what failed: the "search" if the truth scores better than the end, and the "measure" if not.
    tolerance : float
        How near an end must be to have reached the truth, in reference pixels.
    width : float
        The SLO's, in reference pixels.
    settings : Settings
    truth : Mapping
        From SLO points to fundus points.

    Methods
    -------
    plot

    Notes
    -----
    `surface_data` is the coarsest level's score over a square of shifts, as little-endian float32. `noise` and `blur`
    are what was added to the SLO.
    """

    settings: Settings
    truth: Mapping
    width: float
    seed: int
    attempts: tuple[Attempt, ...] = field(default=(), repr=False)
    surface_data: bytes = field(default=b"", repr=False)
    noise: float = 0.0
    blur: float = 0.0
    truth_is_automatic: bool = False

    def __post_init__(self) -> None:
        if len(self.surface_data) not in (0, 4 * _SURFACE_CELLS**2) or not self.width > 0:
            raise InputError("A capture map is damaged.")

    @property
    def starts(self) -> Array:
        """(N, 2) shifts from the truth, in reference pixels."""
        return np.array([each.start for each in self.attempts]).reshape(-1, 2)

    @property
    def ends(self) -> Array:
        """(N, 2) shifts from the truth, in reference pixels."""
        return np.array([each.end for each in self.attempts]).reshape(-1, 2)

    @property
    def outcomes(self) -> Array:
        """For each start "reached", or else what failed: the "search" or the "measure"."""
        return np.array([each.outcome for each in self.attempts], str)

    @property
    def reached(self) -> Array:
        return np.asarray(self.outcomes == "reached")

    @property
    def success(self) -> float:
        """The share of starts that reached the truth."""
        return float(self.reached.mean()) if self.attempts else math.nan

    @property
    def tolerance(self) -> float:
        """How near an end must be to have reached the truth, in reference pixels."""
        return REACHED_SHARE * self.width

    @cached_property
    def axis(self) -> Array:
        """The shifts of the surface's columns, and of its rows."""
        return np.linspace(-1, 1, _SURFACE_CELLS) * _SURFACE_MARGIN * MAX_START_SHARE * self.width

    @cached_property
    def surface(self) -> Array:
        """NaN where a pose is not allowed, or until it has been worked out."""
        values = np.frombuffer(self.surface_data, "<f4") if self.surface_data else np.full(_SURFACE_CELLS**2, np.nan)
        return values.reshape(_SURFACE_CELLS, -1).astype(float)

    def __repr__(self) -> str:
        return f"<Capture {self.settings.label}: {self.reached.sum()} of {len(self.attempts)} starts reached the truth>"

    def plot(self, width_mm: float | None = None) -> "Plot":
        """Draw the capture map, and success against distance.

        Parameters
        ----------
        width_mm : float, optional
            The width at which the figure is to be printed.

        Returns
        -------
        Plot
        """
        from retinalign.display.notebook import capture_plot

        return capture_plot(self, width_mm)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()
