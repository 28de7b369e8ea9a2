"""Choosing which pairs of an eye's images to register: few, and none of them twice."""

import dataclasses
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from collections.abc import Mapping as Lookup
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import Canvas
from retinalign.display.placed import Placed
from retinalign.eyes.change import Difference
from retinalign.eyes.links import Ends, Link, Linkage
from retinalign.images.image import Laterality, Patient
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import AMPLE_EVIDENCE, Overlap
from retinalign.registration.locating import Located, glance, locate_near
from retinalign.registration.pipeline import register, run_from, short_run, spacing_scale
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Recorder, Trace
from retinalign.registration.verdict import Verdict, header_doubt
from retinalign.work import spread

# An image glances at this many others in one round, and in all.
_GLANCES_PER_ROUND, _MAX_GLANCES = 2, 10
# A full search takes as long as fifteen glances.
_MAX_SEARCHES = 2
# Shares of the smaller field: the least overlap worth a link, and the least that no third image ties together.
_MIN_OVERLAP, _MIN_LOOSE_OVERLAP = 0.15, 0.1
_MAX_PARTNERS = 4


@dataclass(frozen=True)
class _Summary:
    """What is needed of an image between registrations, so that it need not stay in memory."""

    rank: tuple[object, ...]
    points: Array
    covers: Callable[[Array], Array]
    patient: Patient
    laterality: Laterality | None


def untried_parts(indices: Iterable[int], runs: Iterable[Ends]) -> list[set[int]]:
    """The sets of images between which there is no run, not even a failed one. The largest is first."""
    part_of = {index: {index} for index in indices}
    for first, second in runs:
        joined = part_of.get(first, {first}) | part_of.get(second, {second})
        part_of |= dict.fromkeys(joined, joined)
    return sorted({min(part): part for part in part_of.values()}.values(), key=len, reverse=True)


class Matcher:
    """`image` gives an image by its index, and may be asked for one many times. `links` are of `known` runs."""

    def __init__(
        self, count: int, image: Callable[[int], PreparedImage], known: Lookup[Ends, Run], links: Iterable[Link] = ()
    ) -> None:
        self._count, self._image, self.runs = count, image, dict(known)
        first, *others = untried_parts(range(count), known)
        self._new = set().union(*others, first if len(first) == 1 else ())
        self._tried = {frozenset(ends) for ends in known}
        self._looped: set[frozenset[int]] = set()
        self._glances = dict.fromkeys(range(count), 0)
        self._summaries: dict[int, _Summary] = {}
        self.linkage = Linkage(count, self.runs, links)

    def run(self) -> dict[Ends, Run]:
        """All the runs, after each image that had none has been matched."""
        spread(self._summary, sorted(self._new))
        # The widest photograph comes first, since it overlaps the most.
        seeds = sorted(self._new, key=lambda index: self._summary(index).rank, reverse=True)
        for seed in [self.linkage.anchor] * bool(self.linkage.links) + seeds:
            self._grow(seed)
        self._search_for_the_rest(seeds)
        while self._close_loops():
            pass
        return self.runs

    def _summary(self, index: int) -> _Summary:
        if index not in self._summaries:
            image = self._image(index)
            rank = image.has_natural_colour, round(np.log2(image.diameter) * 4), image.image.facts.sha256
            self._summaries[index] = _Summary(
                rank, image.points[::3], image.extent.covers, image.image.patient, image.image.laterality
            )
        return self._summaries[index]

    def _group(self, index: int) -> list[int]:
        return next(group for group in self.linkage.groups if index in group)

    def _add(self, outcomes: Iterable[tuple[Ends, Run] | None]) -> None:
        if fresh := dict(filter(None, outcomes)):
            self.runs |= fresh
            self._tried |= {frozenset(ends) for ends in fresh}
            self.linkage = Linkage(self._count, self.runs, self.linkage.links)

    def _grow(self, seed: int) -> None:
        """Let each image that is alone glance at the seed's group, in rounds, until none is left to try."""
        while True:
            group = self._group(seed)
            alone = [each[0] for each in self.linkage.groups if len(each) == 1 and each[0] != seed]
            jobs = [(index, partners) for index in alone if (partners := self._to_glance_at(index, group, seed))]
            if not jobs:
                return
            self._add(spread(lambda job: self._first_match(*job), jobs))

    def _to_glance_at(self, index: int, group: list[int], seed: int) -> list[int]:
        """The seed, and then its neighbours in the user's order, which are the likeliest to overlap it."""
        untried = [each for each in group if frozenset((each, index)) not in self._tried and {each, index} & self._new]
        most = min(_GLANCES_PER_ROUND, _MAX_GLANCES - self._glances[index])
        return sorted(untried, key=lambda each: (each != seed, abs(each - index)))[:most]

    def _first_match(self, index: int, partners: Sequence[int]) -> tuple[Ends, Run] | None:
        for partner in partners:
            self._tried.add(frozenset((partner, index)))
            self._glances[index] += 1
            started, reference, floating = time.perf_counter(), self._image(partner), self._image(index)
            if located := glance(reference, floating, spacing_scale(reference, floating)):
                return (partner, index), _finished(reference, floating, Settings(), located, started)
        return None

    def _search_for_the_rest(self, seeds: list[int]) -> None:
        """A full search between the eye and each group that no glance has joined to it."""
        for attempt in range(_MAX_SEARCHES):
            eye = self.linkage.groups[0] if self.linkage.links or not seeds else seeds[:1]
            jobs = []
            for group in self.linkage.groups:
                index = next(
                    (each for each in group if each in self._new), None if self._new.isdisjoint(eye) else group[0]
                )
                unsearched = [each for each in eye if not {(each, index), (index, each)} & set(self.runs)]
                if index is not None and index not in eye and unsearched:
                    nearest = min(unsearched, key=lambda each: abs(each - (index or 0)))
                    jobs.append((nearest if attempt else unsearched[0], index))
            self._add(spread(self._searched, jobs))
            self._grow(self.linkage.anchor)

    def _searched(self, ends: Ends) -> tuple[Ends, Run]:
        reference, floating = map(self._image, ends)
        return ends, _kept(register(reference, floating))

    def _close_loops(self) -> bool:
        """Link new images that rest on a doubtful link, or that overlap where nothing ties them together."""
        wanted: list[Ends] = []
        for index in (each for each in self.linkage.groups[0] if each in self._new):
            busy = {each for ends in wanted for each in ends}
            if index not in busy and (partner := self._most_needed(index, busy)) is not None:
                wanted.append((index, partner))
        # A lone link would leave a core idle, so the image's next is found now, as if this one had held.
        if len(wanted) == 1 and (partner := self._most_needed(wanted[0][0], set(), {wanted[0][1]})) is not None:
            wanted.append((wanted[0][0], partner))
        ranked = (sorted(ends, key=lambda each: self._summary(each).rank, reverse=True) for ends in wanted)
        self._add(spread(self._refined, [(first, second) for first, second in ranked]))
        self._looped |= set(map(frozenset, wanted))
        return bool(wanted)

    def _most_needed(self, index: int, busy: set[int], assumed: Collection[int] = ()) -> int | None:
        """The partner that would tie the most of an image in. `assumed` are partners whose links are still to come."""
        linkage, points = self.linkage, self._summary(index).points
        partners = linkage.partners(index) | set(assumed)
        if sum(index in ends for ends in self._looped) + len(partners) + len(assumed) > _MAX_PARTNERS:
            return None
        inside = {
            other: self._summary(other).covers(linkage.between(index, other)(points))
            for other in linkage.groups[0]
            if other != index
        }
        is_doubtful = linkage.assessments[index].verdict != Verdict.RELIABLE
        needs = {}
        for other, shared in inside.items():
            if other in partners | busy or frozenset((index, other)) in self._looped or shared.mean() < _MIN_OVERLAP:
                continue
            tied = np.any([inside[each] for each in partners & linkage.partners(other)], axis=0)
            # Only their own link can tell of headers that disagree.
            is_odd = header_doubt(self._summary(index), self._summary(other)) is not None
            needs[other] = float(np.mean(shared & (is_doubtful | ~tied))) + is_odd
        best = max(needs, key=needs.__getitem__, default=None)
        return best if best is not None and needs[best] >= _MIN_LOOSE_OVERLAP else None

    def _refined(self, ends: Ends) -> tuple[Ends, Run] | None:
        """From where the other links put it, which needs no search."""
        started, (reference, floating) = time.perf_counter(), map(self._image, ends)
        start = self.linkage.between(ends[1], ends[0])
        if run := _short(Overlap(reference, floating, start), Settings(start=start), started):
            return ends, run
        located = locate_near(reference, floating, start, Recorder(), roughly=True)
        if located is None:
            return None
        return (ends, _finished(reference, floating, Settings(start=located.transform), located, started))


def _finished(
    reference: PreparedImage, floating: PreparedImage, settings: Settings, located: Located, started: float
) -> Run:
    if located.drawn is None and (run := _short(Overlap(reference, floating, located.transform), settings, started)):
        return run
    return _kept(run_from(reference, floating, settings, located, Recorder(), started))


def _short(overlap: Overlap, settings: Settings, started: float) -> Run | None:
    """Most pairs of an eye need no more. Any that it leaves in doubt gets the whole pipeline."""
    run = short_run(overlap, settings, started) if overlap.has_evidence(AMPLE_EVIDENCE) else None
    return run if run and run.assessment.verdict == Verdict.RELIABLE else None


def _kept(result: Result) -> Run:
    """Without its trace. A doubtful one is tried again without what has changed between the visits."""
    run, images = result.run, (result.reference, result.floating)
    if run.assessment.verdict == Verdict.CHECK and images[0].has_natural_colour == images[1].has_natural_colour:
        started, (under, over) = time.perf_counter() - run.seconds, (Canvas(each, full_detail=False) for each in images)
        rest = Difference(Placed(under), Placed(over, run.transform), run.assessment).without_lesions()
        if rest and (located := glance(*rest, spacing_scale(*rest))):
            again = run_from(*rest, Settings(), located, Recorder(), started).run
            run = again if again.assessment.verdict == Verdict.RELIABLE else run
    return dataclasses.replace(run, trace=Trace())
