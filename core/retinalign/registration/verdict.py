"""Whether a pose can be trusted, judged from the vessels and not from the measure that chose it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.transform import Transform, centre_of
from retinalign.images.prepared import PreparedImage
from retinalign.registration.blocks import Comparison, Matches

RELIABLE_EVIDENCE = 22.0
FAILED_EVIDENCE = 15.0

_GRID, _BLOCK, _REACH = 300, 40, 8
# A block with a peak this high has vessels in both images, and knows where it belongs.
_CONFIDENT_PEAK = 0.3
_MOST_OFFSET = 0.006
_MOST_DISSENT = 0.12


class Verdict(StrEnum):
    RELIABLE = "reliable"
    CHECK = "check"
    FAILED = "failed"


@dataclass(frozen=True)
class Assessment:
    """`overlap` is the share of the floating field that lies in the reference's."""

    verdict: Verdict
    reason: str
    evidence: float
    overlap: float
    mirrored: bool


def judge(reference: PreparedImage, floating: PreparedImage, pose: Transform) -> Assessment:
    comparison = Comparison(reference, floating, pose, _GRID)
    evidence, mirrored = comparison.evidence, pose.is_mirrored_at(centre_of(floating.image.shape))
    if evidence < FAILED_EVIDENCE:
        verdict = Verdict.FAILED
        reason = "The vessels do not line up: check that both images show the same eye, or align them by hand."
    elif doubt := _header_doubt(reference, floating) or _vessel_doubt(reference, comparison, pose, evidence, mirrored):
        verdict, reason = Verdict.CHECK, doubt
    else:
        verdict, reason = Verdict.RELIABLE, "Vessels agree across the overlap."
    return Assessment(verdict, reason, evidence, comparison.overlap, mirrored and verdict != Verdict.FAILED)


def block_agreement(reference: PreparedImage, floating: PreparedImage, pose: Transform) -> tuple[Array, Array]:
    """Floating points at the middle of blocks, and for each 1 if it holds, -1 if it belongs elsewhere, else 0."""
    comparison = Comparison(reference, floating, pose, _GRID)
    matches = comparison.match(_BLOCK, _REACH)
    return matches.centres, _votes(reference, comparison, matches, pose)[0]


def _header_doubt(reference: PreparedImage, floating: PreparedImage) -> str | None:
    first, second = reference.image, floating.image
    if first.patient_key and second.patient_key and first.patient_key != second.patient_key:
        return "The files' headers name different patients: confirm that they belong together."
    if first.laterality and second.laterality and first.laterality != second.laterality:
        return "The files' headers name different eyes, one left and one right: confirm that they belong together."
    return None


def _votes(reference: PreparedImage, comparison: Comparison, matches: Matches, pose: Transform) -> tuple[Array, Array]:
    """Each block's vote, and its remaining offset as a share of the reference's width."""
    offsets = np.hypot(*(pose(matches.places) - pose(matches.centres)).T) / reference.image.shape[1]
    in_grid = np.hypot(*(matches.places - matches.centres).T) / comparison.pixel_size
    holds = (offsets < _MOST_OFFSET) & (in_grid < _REACH / 2)
    return np.where(matches.peak > _CONFIDENT_PEAK, np.where(holds, 1, -1), 0), offsets


def _vessel_doubt(
    reference: PreparedImage, comparison: Comparison, pose: Transform, evidence: float, mirrored: bool
) -> str | None:
    if mirrored:
        return "The images match only when one is mirrored: confirm the eye, and how the image was exported."
    votes, offsets = _votes(reference, comparison, comparison.match(_BLOCK, _REACH), pose)
    confident = votes != 0
    if confident.any() and np.median(offsets[confident]) > _MOST_OFFSET:
        pixels = np.median(offsets[confident]) * reference.image.shape[1]
        return f"The vessels are still about {pixels:.0f} px apart: refine from here, or use the automatic preset."
    if np.count_nonzero(votes < 0) > _MOST_DISSENT * np.count_nonzero(confident):
        return "The alignment holds in only part of the overlap: see where in the Agreement view."
    if evidence < RELIABLE_EVIDENCE:
        return "Few vessels can be matched: check in the checkerboard that they run on unbroken."
    return None
