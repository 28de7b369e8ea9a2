"""Whether a mapping can be trusted all over the overlap, judged from the vessels and not from the measure."""

import math
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Protocol

import numpy as np

from retinalign.geometry.mapping import Mapping
from retinalign.geometry.transform import Transform
from retinalign.images.image import Laterality, Patient
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import Overlap
from retinalign.registration.error_map import ErrorMap
from retinalign.registration.inspection import Inspection
from retinalign.registration.matches import Matches
from retinalign.registration.shared_edges import SharedEdges, is_striped
from retinalign.registration.uncertainty import error_map
from retinalign.work import side_by_side

RELIABLE_EVIDENCE = 20.0
FAILED_EVIDENCE = 15.0

# A local field raises the evidence between different eyes by about this factor.
_LOCAL_FIELD_GAIN = 1.3
_MIN_DISTINCTNESS = 11.0
_MAX_MISALIGNED_SHARE = 0.05
# Of the limit. With a larger median error the result is not known to be aligned, even if it is nowhere far out.
_MAX_MEDIAN_SHARE = 0.6
# With clear vessels in fewer of the blocks than this, their not matching says nothing.
_MIN_CLEAR_SHARE = 0.005
HEADER_DOUBTS = (
    "The files' headers name different patients: confirm that they belong together.",
    "The files' headers name different eyes, one left and one right: confirm that they belong together.",
)
WHERE_TO_LOOK = "The Error view shows where."


class Verdict(StrEnum):
    """Whether an alignment can be trusted. Each member equals its name in lower case.

    Attributes
    ----------
    RELIABLE
        The vessels agree across the overlap.
    CHECK
        A person should look; the reason says why.
    FAILED
        The vessels do not line up.
    """

    RELIABLE = "reliable"
    CHECK = "check"
    FAILED = "failed"


class Provenance(Enum):
    """After a search of every pose, a failure speaks against the images; otherwise it may be the start's."""

    SEARCH = auto()
    GIVEN_START = auto()
    HAND = auto()


_ADVICE = {
    Provenance.SEARCH: "check that both images show the same eye, or align them by hand",
    Provenance.GIVEN_START: "try the automatic search for a better start",
    Provenance.HAND: "correct the alignment, or check that both images show the same eye",
}


@dataclass(frozen=True)
class Survey:
    """The error map, the matches behind it, and its summary over the overlap.

    Attributes
    ----------
    verified_share : float
        The share of the overlap, from 0 to 1, whose error is small enough to count as verified.
    median_error, largest_error : float
        Of the 95% error radius over the overlap, in reference pixels.
    """

    errors: ErrorMap = field(repr=False)
    matches: Matches = field(repr=False)
    verified_share: float
    median_error: float
    largest_error: float


@dataclass(frozen=True)
class Assessment:
    """A verdict, and what it rests on.

    Attributes
    ----------
    verdict : Verdict
    reason : str
        Why, in words that are fit to show.
    evidence : float
        How strongly the vessels match; higher is better.
    overlap : float
        The share of the floating field that lies in the reference's.
    mirrored : bool
        Whether the images match with one of them mirrored.
    unconfirmed : bool
        Marks a person's alignment that the vessels can neither confirm nor contradict.
    survey : Survey or None
        None for a run that was stored in format 1.
    """

    verdict: Verdict
    reason: str
    evidence: float
    overlap: float
    mirrored: bool
    unconfirmed: bool = False
    survey: Survey | None = None

    @property
    def title(self) -> str:
        return "Aligned by hand" if self.unconfirmed else self.verdict.capitalize()


class Identified(Protocol):
    @property
    def patient(self) -> Patient: ...

    @property
    def laterality(self) -> Laterality | None: ...


def judge(overlap: Overlap, provenance: Provenance) -> Assessment:
    inspection = Inspection(overlap)
    survey, match = side_by_side(lambda: _survey(inspection), lambda: _match(overlap))
    evidence, match_doubt = match
    is_faint = provenance == Provenance.HAND and not overlap.is_empty and inspection.clear_share < _MIN_CLEAR_SHARE
    unconfirmed = is_faint and evidence < FAILED_EVIDENCE
    if unconfirmed:
        verdict, reason = Verdict.CHECK, "The vessels are too faint to confirm or contradict this alignment."
    elif evidence < FAILED_EVIDENCE:
        advice = _ADVICE[provenance]
        verdict, reason = Verdict.FAILED, f"The vessels do not line up: {advice}."
    elif doubt := (
        header_doubt(overlap.reference.image, overlap.floating.image) or match_doubt or _local_doubt(overlap, survey)
    ):
        verdict, reason = Verdict.CHECK, doubt
    else:
        verdict, reason = Verdict.RELIABLE, f"Vessels agree across the overlap; {_percent(survey)} of it is verified."
    mirrored = overlap.pose.is_mirrored and verdict != Verdict.FAILED
    return Assessment(verdict, reason, evidence, overlap.share, mirrored, unconfirmed, survey)


def survey_of(reference: PreparedImage, floating: PreparedImage, pose: Mapping) -> Survey:
    """Over the whole overlap, whatever regions the images were prepared with."""
    return _survey(Inspection(Overlap(reference, floating, pose).whole()))


def _survey(inspection: Inspection) -> Survey:
    errors = error_map(inspection)
    radii = errors(inspection.overlap.points)
    verified = float(np.mean(radii <= errors.verified_within))
    return Survey(errors, inspection.matches, verified, float(np.median(radii)), float(radii.max()))


def _percent(survey: Survey) -> str:
    return f"{math.floor(100 * survey.verified_share)}%"


def header_doubt(first: Identified, second: Identified) -> str | None:
    if first.patient.differs_from(second.patient):
        return HEADER_DOUBTS[0]
    return HEADER_DOUBTS[1] if {first.laterality, second.laterality} == {"R", "L"} else None


def _match(overlap: Overlap) -> tuple[float, str | None]:
    """The evidence, and any doubt that it leaves."""
    evidence = overlap.evidence / (1 if isinstance(overlap.pose, Transform) else _LOCAL_FIELD_GAIN)
    return evidence, _match_doubt(overlap, evidence) if evidence >= FAILED_EVIDENCE else None


def _match_doubt(overlap: Overlap, evidence: float) -> str | None:
    """Whether these are images of one eye at all."""
    if overlap.pose.is_mirrored:
        return "The images match only when one is mirrored: confirm the eye, and how the image was exported."
    if SharedEdges(overlap).are_drawn:
        return "The match rests on a few sharp edges, such as a drawing on both images: check that the vessels line up."
    if is_striped(overlap.fine):
        return "The match rests on stripes that both images have: check that the vessels line up."
    is_distinct = (
        each.evidence >= _MIN_DISTINCTNESS * each.chance_evidence() for each in (overlap.coarse, overlap.fine)
    )
    if evidence < RELIABLE_EVIDENCE or not any(is_distinct):
        return "Few vessels can be matched: check in the checkerboard that they run on unbroken."
    return None


def _local_doubt(overlap: Overlap, survey: Survey) -> str | None:
    votes, errors = survey.matches.votes, survey.errors
    if np.count_nonzero(votes < 0) > _MAX_MISALIGNED_SHARE * np.count_nonzero(votes):
        doubt = f"The vessels line up in only part of the overlap; {_percent(survey)} of it is verified."
    elif survey.largest_error > errors.limit or survey.median_error > _MAX_MEDIAN_SHARE * errors.limit:
        doubt = f"Only {_percent(survey)} of the overlap is verified; the rest may be off."
    else:
        return None
    return f"{doubt} {WHERE_TO_LOOK}"
