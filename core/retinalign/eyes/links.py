"""Which registrations hold an eye's images together, and how far each image can therefore be trusted."""

from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of
from retinalign.geometry.spline import SplineGrid
from retinalign.geometry.transform import IDENTITY
from retinalign.images.image import ImageFacts
from retinalign.lazy import cached_property
from retinalign.registration.result import Run
from retinalign.registration.verdict import HEADER_DOUBTS, Assessment, Verdict

# The indices of the reference and of the floating image.
Ends = tuple[int, int]

_SAMPLED_CELLS = 28
# Of the reference's width: the error that is assumed of a run that has no error map.
_ASSUMED_ERROR = 0.005
# A chain extrapolates, so a link contradicts it only at this many times its limit, for each step.
_CONTRADICTION = 3.0
_MIN_POINTS = 8
_CLEARED_SHARE = 0.9
_REASONS = {
    "apart": "Its vessels match none of the other images: it may be of another eye.",
    "other": "Its vessels match only images that do not match the rest: they may be of another eye.",
    "alone": "There is no other image to align it with.",
    "contradicted": "Its alignments with the other images do not agree with each other.",
    "held": "Its vessels line up with the other images.",
}


@dataclass(frozen=True, eq=False)
class Link:
    reference: int
    floating: int
    run: Run

    @property
    def ends(self) -> Ends:
        return self.reference, self.floating

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """The lowest is the most trusted."""
        assessment = self.run.assessment
        return not self.run.manual, assessment.verdict != Verdict.RELIABLE, -assessment.evidence

    @property
    def limit(self) -> float:
        survey = self.run.assessment.survey
        return survey.errors.limit if survey else 3 * _ASSUMED_ERROR * self.run.reference.width

    @cached_property
    def matches(self) -> tuple[Array, Array, Array]:
        """Floating points over the overlap, their places in the reference, and the radius of the error there."""
        run, survey, size = self.run, self.run.assessment.survey, np.array(self.run.floating.shape[::-1])
        grid = survey.errors.grid if survey else SplineGrid.over(0.15 * size, 0.85 * size, size / _SAMPLED_CELLS)
        points = grid.samples(1)
        points = points[:: 1 + len(points) // _SAMPLED_CELLS // 2, :: 1 + points.shape[1] // _SAMPLED_CELLS // 2]
        points = points.reshape(-1, 2)
        places = run.transform(points)
        radii = survey.errors(points) if survey else np.full(len(points), self.limit / 3)
        if run.manual:  # a person vouches for it where the vessels cannot
            radii = np.minimum(radii, self.limit / 2)
        kept = _inside(points, run.floating) & _inside(places, run.reference)
        kept &= radii <= max(self.limit, np.percentile(radii[kept], 25) if kept.any() else 0)
        return points[kept], places[kept], radii[kept]

    @cached_property
    def disputed(self) -> Array:
        """The floating points that make it doubtful, or else all of its overlap."""
        if (survey := self.run.assessment.survey) is None:
            return self.matches[0]
        compared = survey.matches.correlations != 0
        points = survey.matches.centres[compared]
        is_off = (survey.errors(points) > self.limit) | (survey.matches.votes[compared] < 0)
        return np.asarray(points[is_off] if is_off.any() else points)

    def confirms(self, index: int, points: Array) -> Array:
        """Which points of one of its images it places within its limit."""
        run = self.run
        own = points if index == self.floating else np.nan_to_num(run.transform.inverse(points), nan=-1e6)
        inside = _inside(own, run.floating) & _inside(run.transform(own), run.reference)
        return np.asarray(inside & (run.assessment.survey is None or run.error_at(own) <= self.limit))


class Linkage:
    """`groups` are the sets of images that match each other, the largest first: that one is the eye.

    `poses` lead from each image to the anchor of its group, along the most trusted links alone. Passing the links
    of an `earlier` linkage saves sampling their runs again.
    """

    def __init__(self, count: int, runs: Lookup[Ends, Run], earlier: Iterable[Link] = ()) -> None:
        self.facts: dict[int, ImageFacts] = {}
        for (reference, floating), run in runs.items():
            self.facts |= {reference: run.reference, floating: run.floating}
        kept = {link.ends: link for link in earlier if link.run is runs.get(link.ends)}
        usable = (kept.get(ends) or Link(*ends, run) for ends, run in runs.items() if not run.failed)
        self.links: list[Link] = []
        self.poses: list[Mapping] = [IDENTITY] * count
        self._contradicted: set[int] = set()
        group_of = [{index} for index in range(count)]
        for link in sorted(
            (each for each in usable if len(each.matches[0]) >= _MIN_POINTS), key=lambda each: each.rank
        ):
            own, other = group_of[link.reference], group_of[link.floating]
            if own is not other:
                joining = self.poses[link.floating].inverted().then(link.run.transform).then(self.poses[link.reference])
                own |= other
                for index in other:
                    group_of[index], self.poses[index] = own, self.poses[index].then(joining)
            elif self._discrepancy(link) > _CONTRADICTION * link.limit * (
                1 if link.rank[1] else self._steps(*link.ends) - 1 or 1
            ):
                self._contradicted |= {*link.ends} if link.run.assessment.verdict == Verdict.RELIABLE else set()
                continue
            self.links.append(link)
        distinct = {min(group): sorted(group, key=self._rank, reverse=True) for group in group_of}
        self.groups = sorted(distinct.values(), key=lambda group: (len(group), self._rank(group[0])), reverse=True)

    @property
    def anchor(self) -> int:
        """The image whose pixels are the common frame."""
        return self.groups[0][0]

    def partners(self, index: int) -> set[int]:
        return {end for link in self.links if index in link.ends for end in link.ends} - {index}

    def between(self, source: int, target: int) -> Mapping:
        """A first estimate, for two images of one group."""
        return self.poses[source].then(self.poses[target].inverted())

    @cached_property
    def assessments(self) -> list[Assessment]:
        """For each image: reliable if reliable links alone join it to most of the eye, and no doubt on it stands."""
        eye, trusted = self.groups[0], self._most_joined([link for link in self.links if not link.rank[1]])
        found = []
        for index in range(len(self.poses)):
            own = sorted((link for link in self.links if index in link.ends), key=lambda link: link.rank)
            if len(self.poses) == 1:
                found.append(_assessment(Verdict.CHECK, "alone"))
            elif index not in eye or not own:
                found.append(_assessment(Verdict.FAILED, "other" if own else "apart"))
            elif index in self._contradicted:
                found.append(_assessment(Verdict.CHECK, "contradicted"))
            elif doubts := [
                link for link in own if link.rank[1] and index in trusted and self._blames(link, index, trusted)
            ]:
                found.append(doubts[0].run.assessment)
            elif index in trusted:
                found.append(_assessment(Verdict.RELIABLE, "held"))
            else:
                doubtful = (link for link in [*own, *self.links] if link.rank[1] and link.reference in eye)
                found.append(next(doubtful).run.assessment)
        return found

    def _blames(self, link: Link, index: int, trusted: set[int]) -> bool:
        """Whether a doubtful link counts against one of its images. Reliable links clear only the part they cover."""
        other = link.reference + link.floating - index
        if link.run.assessment.reason in HEADER_DOUBTS:
            return other in trusted
        disputed = link.disputed

        def witnesses(end: int) -> dict[int, Array]:
            points = disputed if end == link.floating else link.run.transform(disputed)
            reliable = (each for each in self.links if end in each.ends and not each.rank[1])
            return {sum(each.ends) - end: each.confirms(end, points) for each in reliable}

        def is_cleared(masks: Iterable[Array]) -> bool:
            return bool(np.mean(np.any([np.zeros(len(disputed), bool), *masks], axis=0)) >= _CLEARED_SHARE)

        # The doubt on an image that nothing reliable holds is its own.
        if other not in trusted or not len(disputed):
            return False
        own, theirs = witnesses(index), witnesses(other)
        if is_cleared(own[third] & theirs[third] for third in own.keys() & theirs.keys()):
            return False
        return not is_cleared(own.values()) or is_cleared(theirs.values())

    def _steps(self, source: int, target: int) -> int:
        reached, count = {source}, 0
        while target not in reached:
            reached, count = reached.union(*map(self.partners, reached)), count + 1
        return count

    def _most_joined(self, links: Sequence[Link]) -> set[int]:
        parts = [{index} for index in self.groups[0]]
        for link in links:
            joined = [part for part in parts if not part.isdisjoint(link.ends)]
            parts = [part for part in parts if part not in joined] + [set().union(*joined)] * bool(joined)
        largest = max(parts, key=lambda part: (len(part), self.anchor in part))
        return largest if len(largest) > 1 else set()

    def _rank(self, index: int) -> tuple[object, ...]:
        """By the images themselves and not by their order: the most linked, then the most detailed."""
        facts = self.facts.get(index)
        reliable = sum(index in link.ends and not link.rank[1] for link in self.links)
        as_reference = sum(link.reference == index for link in self.links)
        return (bool(reliable), as_reference, facts.width * facts.height, facts.sha256) if facts else (False, 0, 0, "")

    def _discrepancy(self, link: Link) -> float:
        points, places, _ = link.matches
        distances = np.hypot(*(self.between(link.floating, link.reference)(points) - places).T)
        return float(np.median(np.nan_to_num(distances, nan=np.inf)))

    def scale_of(self, index: int) -> float:
        """Pixels of the anchor for one of an image of the eye."""
        shared = (link.matches[link.reference == index] for link in self.links if index in link.ends)
        middle = next(shared, centre_of(self.facts[index].shape)[None]).mean(axis=0)
        scale = self.between(index, self.anchor).scale_at(middle)
        return scale if scale > 0 else 1.0


def _assessment(verdict: Verdict, reason: str) -> Assessment:
    return Assessment(verdict, _REASONS[reason], 0.0, 0.0, False)


def _inside(points: Array, facts: ImageFacts) -> Array:
    return np.asarray(((points >= 0) & (points <= np.subtract(facts.shape[::-1], 1))).all(axis=1))
