"""The outcome of a registration."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.density.estimator import Bins
from retinalign.geometry.mapping import Mapping, as_points
from retinalign.geometry.matrices import centre_of
from retinalign.images.hiding import Corrections
from retinalign.images.image import ImageFacts
from retinalign.images.prepared import PreparedImage
from retinalign.lazy import cached_property
from retinalign.registration.objectives import make_objective
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Stage, Trace
from retinalign.registration.verdict import Assessment, Survey, Verdict, survey_of
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid, surface
from retinalign.version import ALGORITHM_VERSION

if TYPE_CHECKING:
    from retinalign.display.notebook import Plot


@dataclass(frozen=True)
class Run:
    """A registration as plain data, which is what projects and result files keep.

    Attributes
    ----------
    transform : Mapping
        From floating points to reference points.
    model : str
        The kind of the transform: a model of `Settings`, or "local".
    assessment : Assessment
        The verdict and its reason.
    settings : Settings
        Those that repeat the run.
    reference, floating : ImageFacts
    score : float or None
        The measure at the result.
    evaluations : int
        How many times the optimizer evaluated the measure.
    seconds : float
        How long the run took.
    manual : bool
        Marks an alignment that a person made, which was judged but not optimised.

    Methods
    -------
    error_at

    Notes
    -----
    `anchor` is the pose around which the last level's objective was built. `bins` are the reference's and the floating
    image's at the result.
    """

    transform: Mapping
    model: str
    assessment: Assessment
    settings: Settings
    reference: ImageFacts
    floating: ImageFacts
    anchor: Mapping
    score: float | None
    bins: tuple[Bins, Bins]
    evaluations: int
    seconds: float
    manual: bool = False
    algorithm_version: int = ALGORITHM_VERSION
    trace: Trace = field(default=Trace(), repr=False)

    @property
    def label(self) -> str:
        is_short = not self.evaluations and self.settings.protocol.optimises and not self.settings.tool
        return "Manual alignment" if self.manual else "Local stage only" if is_short else self.settings.label

    @property
    def mm_per_reference_pixel(self) -> float | None:
        return reference_spacing(self.reference, self.floating, None if self.failed else self.transform)

    @property
    def failed(self) -> bool:
        return self.assessment.verdict == Verdict.FAILED

    @property
    def trusted_survey(self) -> Survey | None:
        """None where the vessels say nothing of the error."""
        return None if self.failed or self.assessment.unconfirmed else self.assessment.survey

    def error_at(self, points: ArrayLike) -> Array:
        """Give the radius that holds the truth 95% of the time, as `Result.error_at` does.

        Parameters
        ----------
        points : (N, 2) array
            (x, y) in floating pixels.

        Returns
        -------
        (N,) array
            In reference pixels. It is NaN for a run from format 1, which has no error map.
        """
        if self.assessment.survey is None or self.failed:
            return np.full(as_points(points).shape[:-1], np.inf if self.failed else np.nan)
        return self.assessment.survey.errors(points)


def best_run(runs: Sequence[Run]) -> Run | None:
    """Of one pair: the latest that a person made or that is reliable, or else the latest that has not failed."""
    return max(
        runs[::-1],
        key=lambda run: (not run.failed, run.manual or run.assessment.verdict == Verdict.RELIABLE),
        default=None,
    )


def reference_spacing(reference: ImageFacts, floating: ImageFacts, pose: Mapping | None) -> float | None:
    """Millimetres per reference pixel: as its file says, or else carried over from the floating image."""
    if reference.mm_per_pixel or pose is None or not floating.mm_per_pixel:
        return reference.mm_per_pixel
    return floating.mm_per_pixel / (pose.scale_at(centre_of(floating.shape)) or 1)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A registration together with its images, as `register` and `assess` return it.

    Attributes
    ----------
    transform : Mapping
        From floating (SLO) points to reference (fundus) points. A failed result keeps its best guess.
    verdict : Verdict
        "reliable", "check" or "failed".
    reason : str
        Why, in words that are fit to show.
    survey : Survey
        A summary of the error over the overlap.
    settings : Settings
    run : Run
        The part that files keep.
    reference, floating : PreparedImage
        Passing one to another registration saves preparing it again.

    Methods
    -------
    error_at, surface, plot, corrected
    """

    run: Run
    reference: PreparedImage
    floating: PreparedImage

    @property
    def transform(self) -> Mapping:
        """From floating points to reference points. A failed result keeps its best guess."""
        return self.run.transform

    @property
    def verdict(self) -> Verdict:
        return self.run.assessment.verdict

    @property
    def reason(self) -> str:
        return self.run.assessment.reason

    @property
    def settings(self) -> Settings:
        return self.run.settings

    @cached_property
    def objective(self) -> Objective:
        return make_objective(self.reference, self.floating, self.run.settings.runnable(), self.run.anchor)

    def objective_at(self, stage: Stage) -> Objective:
        """That of an earlier level of the pyramid, rebuilt around the pose with which its stage began."""
        if stage.level in (None, 1):
            return self.objective
        anchor = self.run.trace.steps.pose(stage.first)
        return make_objective(self.reference, self.floating, self.run.settings.runnable(), anchor, stage.level or 1)

    @cached_property
    def survey(self) -> Survey:
        """The error map and the matches. For a run from format 1, which stored neither, they are found now."""
        return self.run.assessment.survey or survey_of(self.reference, self.floating, self.transform)

    def error_at(self, points: ArrayLike) -> Array:
        """Give the radius around each mapped point that holds the truth 95% of the time.

        Parameters
        ----------
        points : (N, 2) array
            (x, y) in floating pixels.

        Returns
        -------
        (N,) array
            In reference pixels; infinite for a failed result.
        """
        return dataclasses.replace(
            self.run, assessment=dataclasses.replace(self.run.assessment, survey=self.survey)
        ).error_at(points)

    def corrected(self, reference: Corrections, floating: Corrections) -> "Result":
        """Change what the exports of this result hide.

        Parameters
        ----------
        reference, floating : Corrections
            For each image.

        Returns
        -------
        Result
            The same run, with more or less of each image hidden.
        """
        return Result(self.run, self.reference.corrected(reference), self.floating.corrected(floating))

    def __repr__(self) -> str:
        return f"<Result {self.verdict}, {self.run.model} model: {self.reason}>"

    def plot(self, width_mm: float | None = None) -> "Plot":
        """Draw the checkerboard, the error map, the surface and the convergence.

        Parameters
        ----------
        width_mm : float, optional
            The width at which the figure is to be printed.

        Returns
        -------
        Plot
        """
        from retinalign.display.notebook import result_plot

        return result_plot(self, width_mm)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def surface(
        self,
        *,
        dx: ArrayLike | None = None,
        dy: ArrayLike | None = None,
        angle: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> Array:
        """Evaluate the run's own objective around its result, over one or two parameters.

        Parameters
        ----------
        dx, dy : 1-D array, optional
            Shifts, in reference pixels.
        angle, scale : 1-D array, optional
            Clockwise turns in degrees, and factors, about the SLO's centre.

        Returns
        -------
        array
            Rows follow the later parameter, so `dx` and `dy` give (len(dy), len(dx)). A pose that is not allowed is
            NaN.
        """
        centre = centre_of(self.floating.image.shape)
        return surface(self.objective, PoseGrid.over(self.transform, centre, dx=dx, dy=dy, angle=angle, scale=scale))
