"""Finding the pose from vessel geometry alone: search, verify the candidates, widen if none holds, then refine."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.mapping import Mapping
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import AMPLE_EVIDENCE, Overlap, compare
from retinalign.registration.refinement import Pass, correspondences, refit, supported_model
from retinalign.registration.search import Search, Sweep
from retinalign.registration.shared_edges import SharedEdges
from retinalign.registration.trace import Recorder, Stage
from retinalign.registration.verdict import FAILED_EVIDENCE
from retinalign.work import checkpoint, spread

_SIMILARITY, _AFFINE, _QUADRATIC = ("similarity",), ("affine",), ("quadratic",)
_UP_TO_QUADRATIC = (*_SIMILARITY, *_AFFINE, *_QUADRATIC)
_VERIFY = (Pass(128, 24, 6, _AFFINE), Pass(128, 24, 4, _QUADRATIC))
_REFINE = (
    Pass(220, 28, 6, _QUADRATIC),
    Pass(300, 32, 5, _QUADRATIC),
    Pass(560, 40, 4, (*_UP_TO_QUADRATIC, "radial", "cubic")),
)
# The local stage does the fine work itself, and with ample evidence one pass is enough for it.
_REFINE_ROUGHLY = (_REFINE[0], Pass(300, 32, 5, _UP_TO_QUADRATIC))
_REFINE_AT_ONCE = (Pass(300, 32, 7, _UP_TO_QUADRATIC),)
# It leaves out the coarse grids, on which lesions can outweigh the few thin vessels.
_REFINE_STIFFLY = (Pass(300, 40, 8, _SIMILARITY), Pass(300, 32, 4, _AFFINE), Pass(300, 32, 4, _AFFINE))
_RANKING_GRID, _FINE_GRID = 200, 300
_MIN_GAIN_FOR_CURVED_MODEL = 1.15
_SHORT_LIST = 3
# Far above what different eyes reach on the ranking grid, so no later candidate needs a look.
_CONVINCING = 22.0
# Under this, finer grids do not save an ordinary peak.
_HOPELESS = 8.0
_RATIO_STEP = 1.07
# As shares of the other field's width.
_SMALL_VIEWS = (0.085, 0.21)
_FEW_PIXELS_SHARE = 0.3
# A stated scale may be off by the first factor, and is not believed if it makes one field the second times the other.
_NOMINAL_SPACING_ERROR, _MAX_RATIO = 1.15, 10
_FIRST_STAGE = "Searching"
_GRAPHICS_ROUNDS = 3
_SECOND_MATCH, _GAIN_OVER_FIRST = 30.0, 4.0


@dataclass(frozen=True)
class Located:
    """`drawn` are the working pixels of the reference and of the floating image that proved to be graphics."""

    transform: Mapping
    model: str
    drawn: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class _Verified:
    candidate: Mapping
    transform: Mapping
    evidence: float


def locate(
    reference: PreparedImage, floating: PreparedImage, scale_hint: float | None, recorder: Recorder, *, roughly: bool
) -> Located | None:
    """The best pose that the vessels support, however weakly; None if they offer no candidate at all.

    `roughly` is enough before the local stage.
    """
    locator = _Locator(reference, floating, recorder, roughly)
    located = locator.search(locator.sweeps(scale_hint))
    kept = located and locator.beside_graphics(located)
    if kept is not None and kept is not located:
        recorder.add(kept.transform)
    return kept


def glance(reference: PreparedImage, floating: PreparedImage, scale_hint: float | None) -> Located | None:
    """A rough pose that convinces in the first passes of the search; None, and soon, if there is none."""
    locator = _Locator(reference, floating, Recorder(), roughly=True)
    likeliest = (each for each in locator.sweeps(scale_hint) if each[0] == _FIRST_STAGE)
    located = locator.search(likeliest, weakly=False)
    return located and locator.beside_graphics(located)


def locate_near(
    reference: PreparedImage, floating: PreparedImage, pose: Mapping, recorder: Recorder, *, roughly: bool
) -> Located | None:
    """The pose that the vessels support close to a given one; None if they support none."""
    locator = _Locator(reference, floating, recorder, roughly)
    verified = locator.verify(pose)
    return locator.refine([verified]) if verified.evidence >= FAILED_EVIDENCE else None


@dataclass(frozen=True)
class _Locator:
    reference: PreparedImage
    floating: PreparedImage
    recorder: Recorder
    roughly: bool

    def sweeps(self, scale: float | None) -> Iterator[tuple[str, Sweep]]:
        """From the likeliest poses to all of them. A ratio is the floating field's width over the reference's."""
        in_pixels = self.floating.diameter / self.reference.diameter
        if scale is not None and 1 / _MAX_RATIO < (ratio := scale * in_pixels) < _MAX_RATIO:
            near = _ratios(1 / _NOMINAL_SPACING_ERROR, _NOMINAL_SPACING_ERROR)
            yield _FIRST_STAGE, Sweep([ratio * factor for factor in near], range(-12, 13, 4), keep=3)
        yield _FIRST_STAGE, Sweep(_ratios(0.3, 1.6), (-4, 0, 4), keep=3)
        small = _ratios(*_SMALL_VIEWS, 1.06)
        small = sorted(small + [1 / each for each in small], key=lambda each: abs(math.log(each / in_pixels)))
        later = [
            ("Searching further", Sweep(_ratios(0.2, 5), range(-32, 33, 4), keep=7)),
            ("Searching for a small view", Sweep(small, (-4, 0, 4), span=72, keep=3)),
        ]
        # An image with far fewer pixels than its partner is more likely a small view than a turned one.
        yield from later[::-1] if min(in_pixels, 1 / in_pixels) < _FEW_PIXELS_SHARE else later
        angles, turns = np.arange(-41.25, 45, 7.5).tolist(), (0, 90, 180, 270)
        wide = Sweep(_ratios(0.25, 4, 1.12), angles, turns, (False, True), span=40, keep=3)
        yield "Trying every rotation and a mirror", wide

    def search(self, sweeps: Iterable[tuple[str, Sweep]], *, weakly: bool = True) -> Located | None:
        search = Search(self.reference, self.floating)
        tried: list[_Verified] = []
        for stage, sweep in sweeps:
            self.recorder.begin(Stage("search", stage), 0.1)
            for candidates in search.run(sweep):
                self.recorder.offer(candidates)
                # The first candidate is usually right, so it is tried alone.
                for batch in filter(None, (candidates[:1], candidates[1:3], candidates[3:7], candidates[7:])):
                    tried = sorted([*tried, *spread(self.verify, batch)], key=lambda verified: -verified.evidence)
                    self.recorder.add(tried[0].transform)
                    if tried[0].evidence >= _CONVINCING:
                        return self.refine(tried)
            if search.has_outstanding_peak:  # its vessels are few or bent, but no other pose will do better
                return self.refine(tried[:1]) if weakly else None
        if not (tried and weakly):
            return None
        return self.refine(tried) if tried[0].evidence >= _HOPELESS else Located(tried[0].transform, "affine")

    def verify(self, candidate: Mapping) -> _Verified:
        pose = self._follow(candidate, _VERIFY).transform
        return _Verified(candidate, pose, self._evidence(pose, _RANKING_GRID))

    def refine(self, ranked: list[_Verified]) -> Located:
        self.recorder.begin(Stage("vessels", "Matching vessels"), 0.35)

        def attempt(job: tuple[Mapping, tuple[Pass, ...], float]) -> tuple[float, Located]:
            pose, passes, handicap = job
            located = self._follow(pose, passes)
            return self._evidence(located.transform, _FINE_GRID) / handicap, located

        curved = _REFINE_ROUGHLY if self.roughly else _REFINE
        if ranked[0].evidence >= _CONVINCING:
            is_ample = self.roughly and ranked[0].evidence >= AMPLE_EVIDENCE
            located = self._follow(ranked[0].transform, _REFINE_AT_ONCE if is_ample else curved)
        else:
            # Thin vessels that the coarse grid missed may still decide between the best few. And with few vessels a
            # curved model bends to fit the noise where there are none, so it must earn its freedom against a stiff one.
            jobs = [(each.transform, curved, _MIN_GAIN_FOR_CURVED_MODEL) for each in ranked[:_SHORT_LIST]]
            stiff = [(each.candidate, _REFINE_STIFFLY, 1.0) for each in ranked[:_SHORT_LIST]]
            located = max(spread(attempt, [*jobs, *stiff]), key=lambda outcome: outcome[0])[1]
        self.recorder.add(located.transform)
        return located

    def beside_graphics(self, first: Located) -> Located:
        """Where a match rests on the strongest edges, another match without them is that of the vessels."""
        overlap, drawn = Overlap(self.reference, self.floating, first.transform), None
        if not (edges := SharedEdges(overlap)).carry_the_match or not overlap.has_evidence(_CONVINCING):
            return first
        # A small view is found only after the usual ratios have failed, so then only its own scale is searched again.
        ratio = overlap.scale * self.floating.diameter / self.reference.diameter
        count = 1 if 1 / _MAX_RATIO < min(ratio, 1 / ratio) < _SMALL_VIEWS[1] else 2
        # A pattern that repeats can match itself again elsewhere.
        for _ in range(_GRAPHICS_ROUNDS):
            more = edges.pixels()
            drawn = more if drawn is None else (drawn[0] | more[0], drawn[1] | more[1])
            pair = self.reference.without(drawn[0]), self.floating.without(drawn[1])
            beside = _Locator(*pair, Recorder(), self.roughly)
            if (found := beside.search(itertools.islice(beside.sweeps(overlap.scale), count), weakly=False)) is None:
                break
            other = Overlap(*pair, found.transform)
            # On a distorted pair the second match may be another part of the same vessels, and then the first lives on.
            if other.evidence < max(_SECOND_MATCH, _GAIN_OVER_FIRST * other.under(first.transform).evidence):
                break
            if not (edges := SharedEdges(other)).are_drawn:
                return dataclasses.replace(found, drawn=drawn)
        return first

    def _evidence(self, pose: Mapping, size: int) -> float:
        return compare(self.reference, self.floating, pose, size).evidence

    def _follow(self, pose: Mapping, passes: tuple[Pass, ...]) -> Located:
        model = "similarity"
        for step in passes:
            checkpoint()
            pairs = correspondences(Overlap(self.reference, self.floating, pose), step)
            if pairs is not None:
                model = supported_model(pairs, step.models)
                pose = refit(pairs, model)
        return Located(pose, model)


def _ratios(low: float, high: float, step: float = _RATIO_STEP) -> list[float]:
    """From the nearest to 1 outwards."""
    powers = range(round(math.log(low, step)), round(math.log(high, step)) + 1)
    return [step**power for power in sorted(powers, key=abs)]
