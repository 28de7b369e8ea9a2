"""The outcome of a registration."""

from dataclasses import dataclass, field
from functools import cached_property

from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.density.estimator import Bins
from retinalign.geometry.transform import Transform, centre_of
from retinalign.images.image import ImageFacts
from retinalign.images.prepared import PreparedImage
from retinalign.registration.objectives import make_objective
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Trace
from retinalign.registration.verdict import Assessment, Verdict
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import PoseGrid, surface
from retinalign.version import ALGORITHM_VERSION


@dataclass(frozen=True)
class Run:
    """A registration as plain data, which is what projects and result files keep.

    `anchor` is the pose around which the last level's objective was built. `bins` are the reference's and the floating
    image's at the result. `manual` marks an alignment that a person made, which was judged but not optimised.
    """

    transform: Transform
    model: str
    assessment: Assessment
    settings: Settings
    reference: ImageFacts
    floating: ImageFacts
    anchor: Transform
    score: float | None
    bins: tuple[Bins, Bins]
    evaluations: int
    seconds: float
    manual: bool = False
    algorithm_version: int = ALGORITHM_VERSION
    trace: Trace = field(default=Trace(), repr=False)

    @property
    def label(self) -> str:
        return "Manual alignment" if self.manual else self.settings.label

    @property
    def mm_per_reference_pixel(self) -> float | None:
        return reference_spacing(self.reference, self.floating, None if self.failed else self.transform)

    @property
    def failed(self) -> bool:
        return self.assessment.verdict == Verdict.FAILED


def reference_spacing(reference: ImageFacts, floating: ImageFacts, pose: Transform | None) -> float | None:
    """Millimetres per reference pixel: as its file says, or else carried over from the floating image."""
    if reference.mm_per_pixel or pose is None or not floating.mm_per_pixel:
        return reference.mm_per_pixel
    return floating.mm_per_pixel / (pose.scale_at(centre_of(floating.shape)) or 1)


@dataclass(frozen=True, eq=False)
class Result:
    """A run together with its images, so that its objective can be explored."""

    run: Run
    reference: PreparedImage = field(repr=False)
    floating: PreparedImage = field(repr=False)

    @property
    def transform(self) -> Transform:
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
        return make_objective(self.reference, self.floating, self.run.settings, self.run.anchor)

    def surface(
        self,
        *,
        dx: ArrayLike | None = None,
        dy: ArrayLike | None = None,
        angle: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> Array:
        """The run's own objective around its result, over one or two parameters; rows follow the later one.

        Shifts are in reference pixels, angles in degrees and scales are factors. A pose that is not allowed is NaN.
        """
        centre = centre_of(self.floating.image.shape)
        return surface(self.objective, PoseGrid.over(self.transform, centre, dx=dx, dy=dy, angle=angle, scale=scale))
