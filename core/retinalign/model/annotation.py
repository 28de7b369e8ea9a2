"""One person's ground truth for one pair."""

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from retinalign.errors import InputError
from retinalign.geometry.accuracy import GroundTruth, truth_from_transform
from retinalign.geometry.landmarks import LANDMARK_MODELS, Landmark, LandmarkFit, fit_landmarks
from retinalign.geometry.mapping import Mapping, Point
from retinalign.lazy import cached_property

Side = Literal["reference", "floating"]

_MIN_SCALE, _MAX_SCALE = 1e-3, 1e3
# Beyond these years, some systems cannot convert a date to local time.
_MIN_YEAR, _MAX_YEAR = 1972, 2999
_MAX_LANDMARKS_NAMED = 12


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Annotation:
    """One person's ground truth for one pair.

    Attributes
    ----------
    annotator, notes : str
    approved : bool
        False for a draft.
    transform : Mapping or None
        From floating points to reference points.
    method : {"landmarks", "drag"}
        Which of `landmarks` and `dragged` gives the transform; the other is kept.
    landmarks : tuple of Landmark
    dragged : Mapping or None
        The alignment that was made by dragging the SLO.
    model, scale
        As in `fit_landmarks`.
    saw_automatic, from_automatic : bool
        Set for good once an automatic result has been shown during the work, and once one has been its start.
    """

    annotator: str
    created: str
    modified: str
    method: Literal["landmarks", "drag"] = "landmarks"
    model: str = "auto"
    scale: float = 1.0
    landmarks: tuple[Landmark, ...] = ()
    dragged: Mapping | None = None
    approved: bool = False
    notes: str = ""
    from_automatic: bool = False
    saw_automatic: bool = False

    def __post_init__(self) -> None:
        if self.model not in LANDMARK_MODELS or not _MIN_SCALE <= self.scale <= _MAX_SCALE:
            raise InputError("An annotation has an unknown model or an impossible scale.")
        for stamp in filter(None, (self.created, self.modified)):
            if not _MIN_YEAR <= datetime.fromisoformat(stamp).year <= _MAX_YEAR:
                raise InputError("An annotation has an impossible date.")

    @property
    def credit(self) -> str:
        return f"{self.annotator}{'' if self.approved else ' (draft)'}"

    @cached_property
    def fit(self) -> LandmarkFit:
        return fit_landmarks(self.landmarks, self.model, self.scale)

    @property
    def transform(self) -> Mapping | None:
        return self.dragged if self.method == "drag" else self.fit.transform

    @property
    def doubt(self) -> str:
        """What speaks against approving it, if anything."""
        unfinished = [index for index, mark in enumerate(self.landmarks) if mark.enabled and not mark.is_usable]
        kinds = (("Unfinished", unfinished), ("At odds with the rest", sorted(self.fit.outliers)))
        return " ".join(
            f"{kind}: landmark{'s' * (len(numbers) > 1)} {', '.join(numbers[:_MAX_LANDMARKS_NAMED])}."
            for kind, found in kinds
            if (numbers := [str(index + 1) for index in found]) and self.method == "landmarks"
        )

    def truth(self, floating_shape: tuple[int, int]) -> GroundTruth | None:
        if self.method == "landmarks":
            return self.fit.truth
        return None if self.dragged is None else truth_from_transform(self.dragged, floating_shape)

    def as_landmarks(self, floating_shape: tuple[int, int]) -> tuple[Landmark, ...]:
        """What to export: a dragged alignment becomes a grid of points that it maps."""
        if self.method == "landmarks" or self.dragged is None:
            return self.landmarks
        truth = truth_from_transform(self.dragged, floating_shape)
        points = zip(truth.reference_points.tolist(), truth.floating_points.tolist(), strict=True)
        return tuple(Landmark(tuple(reference), tuple(floating)) for reference, floating in points)

    def waiting(self, side: Side) -> int | None:
        """The first landmark that lacks its point in this image."""
        return next((index for index, mark in enumerate(self.landmarks) if getattr(mark, side) is None), None)

    def predicted(self, side: Side) -> Point | None:
        """Where the fit expects the missing point of the `waiting` landmark."""
        index, transform = self.waiting(side), self.fit.transform
        if index is None or transform is None:
            return None
        mark = self.landmarks[index]
        if mark.floating is None and mark.reference is None:
            return None
        x, y = (
            transform(mark.floating or ()) if side == "reference" else transform.inverse(mark.reference or ())
        ).tolist()
        return (x, y) if x == x else None

    def with_point(self, side: Side, point: Point, index: int | None = None) -> "Annotation":
        """Move a landmark's point, or place a new one: it completes the waiting landmark, or else begins another."""
        index = self.waiting(side) if index is None else index
        marks = [*self.landmarks, Landmark()] if index is None else list(self.landmarks)
        at = -1 if index is None else index
        moved = marks[at]
        marks[at] = (
            dataclasses.replace(moved, reference=point)
            if side == "reference"
            else dataclasses.replace(moved, floating=point)
        )
        return self.with_landmarks(tuple(marks))

    def with_landmarks(self, landmarks: tuple[Landmark, ...]) -> "Annotation":
        """They take over from a dragged pose only once they give a fit, so a stray click costs no ground truth."""
        changed = dataclasses.replace(self, landmarks=landmarks)
        return (
            dataclasses.replace(changed, method="landmarks") if changed.fit.transform or not self.dragged else changed
        )


def disagreement(first: Annotation, second: Annotation, floating_shape: tuple[int, int]) -> float | None:
    """The mean distance, in reference pixels, between two alignments at the places that either annotator used."""
    truths = [annotation.truth(floating_shape) for annotation in (first, second)]
    one, other = first.transform, second.transform
    if one is None or other is None:
        return None
    points = [truth.floating_points for truth in truths if truth is not None]
    means = [GroundTruth(None, one(at), at).errors(other, floating_shape).landmark_mean for at in points]
    return sum(means) / len(means)
