"""Whether a pose can be trusted, judged from the vessels and not from the measure that chose it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.transform import Transform, apply_matrix, resize_matrix
from retinalign.images.prepared import PreparedImage
from retinalign.registration.blocks import Comparison
from retinalign.work import spread

RELIABLE_EVIDENCE = 20.0
FAILED_EVIDENCE = 15.0

# As (grid, block, reach): the first sees thin vessels, the second sees through noise and further off.
_LOOKS = ((300, 40, 8), (150, 28, 8))
# A block with a peak this high has vessels in both images, and knows where it belongs.
_CONFIDENT_PEAK = 0.3
# A block with one straight vessel can slide along it at no cost; it dissents only if staying costs this much.
_MUCH_WORSE = 0.5
_MOST_OFFSET = 0.006
_MOST_DISSENT = 0.15
_LEAST_HOLDING = 5
_LEAST_DISTINCTNESS = 11.0
_SHARE_BEYOND_GRAPHICS = 0.7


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


class Poll:
    """Each block's vote on a pose: 1 if it holds, -1 if it belongs elsewhere, 0 if it cannot tell."""

    def __init__(
        self, reference: PreparedImage, floating: PreparedImage, pose: Transform, look: tuple[int, int, int] = _LOOKS[0]
    ) -> None:
        grid, block, reach = look
        self._comparison = comparison = Comparison(reference, floating, pose, grid)
        matches = comparison.match(block, reach)
        self.evidence, self.overlap, self.centres = comparison.evidence, comparison.overlap, matches.centres
        offsets = pose(matches.places) - pose(matches.centres)
        self.most_offset = _MOST_OFFSET * reference.image.shape[1]
        confident, near = matches.peak > _CONFIDENT_PEAK, np.hypot(*offsets.T) < self.most_offset
        content = matches.here > _MUCH_WORSE * matches.peak
        self.votes: Array = confident * np.where(content, 1, np.where(near, 0, -1))
        self.common_offset = float(np.hypot(*np.median(offsets[confident], axis=0))) if confident.any() else 0.0

    @property
    def is_distinct(self) -> bool:
        return self.evidence > 0 and self.evidence >= _LEAST_DISTINCTNESS * self._comparison.chance_evidence()

    def count(self, vote: int) -> int:
        return int(np.count_nonzero(self.votes == vote))


def judge(reference: PreparedImage, floating: PreparedImage, pose: Transform, searched: bool = True) -> Assessment:
    """`searched` if every pose was tried, so that a failure speaks against the images and not against the start."""
    polls = spread(lambda look: Poll(reference, floating, pose, look), _LOOKS)
    evidence, mirrored = max(poll.evidence for poll in polls), pose.is_mirrored
    if evidence < FAILED_EVIDENCE:
        verdict = Verdict.FAILED
        advice = "check that both images show the same eye, or align them by hand"
        reason = f"The vessels do not line up: {advice if searched else 'try the automatic search for a better start'}."
    elif doubt := (
        _header_doubt(reference, floating)
        or _vessel_doubt(polls, evidence, mirrored)
        or _graphics_doubt(reference, floating, pose, polls[0])
    ):
        verdict, reason = Verdict.CHECK, doubt
    else:
        verdict, reason = Verdict.RELIABLE, "Vessels agree across the overlap."
    return Assessment(verdict, reason, evidence, polls[0].overlap, mirrored and verdict != Verdict.FAILED)


def _header_doubt(reference: PreparedImage, floating: PreparedImage) -> str | None:
    first, second = reference.image, floating.image
    if first.patient_key and second.patient_key and first.patient_key != second.patient_key:
        return "The files' headers name different patients: confirm that they belong together."
    if first.laterality and second.laterality and first.laterality != second.laterality:
        return "The files' headers name different eyes, one left and one right: confirm that they belong together."
    return None


def _graphics_doubt(reference: PreparedImage, floating: PreparedImage, pose: Transform, poll: Poll) -> str | None:
    """A device draws its grid alike on every eye, and two such grids match without the least turn or stretch."""
    frames = resize_matrix(floating.image.shape, reference.image.shape)
    shifts = pose(poll.centres) - apply_matrix(frames, poll.centres)
    if poll.count(1) < _SHARE_BEYOND_GRAPHICS * len(poll.votes) and shifts.std(axis=0).max() < poll.most_offset / 8:
        return "What matches may be a grid or marks drawn on both images: check the vessels, or export without them."
    return None


def _vessel_doubt(polls: list[Poll], evidence: float, mirrored: bool) -> str | None:
    if mirrored:
        return "The images match only when one is mirrored: confirm the eye, and how the image was exported."
    clearest = max(polls, key=lambda poll: poll.count(1) + poll.count(-1))
    if clearest.common_offset > clearest.most_offset:
        return f"The vessels are still about {clearest.common_offset:.0f} px apart: register with the automatic preset."
    holding, dissenting = (sum(poll.count(vote) for poll in polls) for vote in (1, -1))
    if dissenting > _MOST_DISSENT * (holding + dissenting):
        return "The alignment holds in only part of the overlap: see where in the Agreement view."
    # The coarse look is the cheaper, and usually settles it.
    if evidence < RELIABLE_EVIDENCE or holding < _LEAST_HOLDING or not any(poll.is_distinct for poll in polls[::-1]):
        return "Few vessels can be matched: check in the checkerboard that they run on unbroken."
    return None
