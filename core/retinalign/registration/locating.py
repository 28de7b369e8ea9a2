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
from retinalign.registration.comparison import Overlap, compare
from retinalign.registration.refinement import Pass, correspondences, refit, supported_model
from retinalign.registration.search import Search, Sweep
from retinalign.registration.shared_edges import SharedEdges
from retinalign.registration.trace import Recorder, Stage
from retinalign.registration.verdict import FAILED_EVIDENCE
from retinalign.work import checkpoint, spread

_VERIFY = (Pass(128, 24, 6, "affine"), Pass(128, 24, 4, "quadratic"))
_REFINE = (Pass(220, 28, 6, "quadratic"), Pass(300, 32, 5, "quadratic"), Pass(560, 40, 4, "auto"))
# It leaves out the coarse grids, on which lesions can outweigh the few thin vessels.
_REFINE_STIFFLY = (Pass(300, 40, 8, "similarity"), Pass(300, 32, 4, "affine"), Pass(300, 32, 4, "affine"))
_RANKING_GRID, _LAST_GRID = 200, 300
_WORTH_BENDING = 1.15
_SHORT_LIST = 3
# Far above what different eyes reach on the ranking grid, so no later candidate needs a look.
_CONVINCING = 22.0
_RATIO_STEP = 1.07
# As shares of the other field's width.
_SMALL_VIEWS = (0.085, 0.21)
_NOMINAL_SPACING_ERROR = 1.15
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
    reference: PreparedImage, floating: PreparedImage, scale_hint: float | None, recorder: Recorder
) -> Located | None:
    """The best pose that the vessels support, however weakly; None if they offer no candidate at all."""
    ratio = None if scale_hint is None else scale_hint * floating.diameter / reference.diameter
    located = _search(reference, floating, _sweeps(ratio), recorder)
    if located is None:
        return None
    kept = _beside_graphics(reference, floating, located)
    if kept is not located:
        recorder.add(kept.transform)
    return kept


def glance(reference: PreparedImage, floating: PreparedImage, scale_hint: float | None) -> Located | None:
    """A pose that convinces in the first passes of the search; None, and soon, if there is none."""
    ratio = None if scale_hint is None else scale_hint * floating.diameter / reference.diameter
    likeliest = (each for each in _sweeps(ratio) if each[0] == _FIRST_STAGE)
    located = _search(reference, floating, likeliest, Recorder(), weakly=False)
    return located and _beside_graphics(reference, floating, located)


def _beside_graphics(reference: PreparedImage, floating: PreparedImage, first: Located) -> Located:
    """Where a match rests on the strongest edges, another match without them is that of the vessels."""
    overlap, drawn = Overlap(reference, floating, first.transform), None
    if overlap.evidence < _CONVINCING or not (edges := SharedEdges(overlap)).carry_the_match:
        return first
    # A pattern that repeats can match itself again elsewhere.
    for _ in range(_GRAPHICS_ROUNDS):
        more = edges.pixels()
        drawn = more if drawn is None else (drawn[0] | more[0], drawn[1] | more[1])
        pair = reference.without(drawn[0]), floating.without(drawn[1])
        likeliest = itertools.islice(_sweeps(overlap.scale * floating.diameter / reference.diameter), 2)
        if (found := _search(*pair, likeliest, Recorder())) is None:
            break
        other = Overlap(*pair, found.transform)
        # On a distorted pair the second match may be another part of the same vessels, and then the first lives on.
        if other.evidence < max(_SECOND_MATCH, _GAIN_OVER_FIRST * other.under(first.transform).evidence):
            break
        if not (edges := SharedEdges(other)).are_drawn:
            return dataclasses.replace(found, drawn=drawn)
    return first


def _search(
    reference: PreparedImage,
    floating: PreparedImage,
    sweeps: Iterable[tuple[str, Sweep]],
    recorder: Recorder,
    *,
    weakly: bool = True,
) -> Located | None:
    search = Search(reference, floating)
    tried: list[_Verified] = []
    for stage, sweep in sweeps:
        recorder.begin(Stage("search", stage), 0.1)
        candidates = search.run(sweep)
        recorder.offer(candidates)
        # The first candidate is usually right, so it is tried alone.
        for batch in (candidates[:1], candidates[1:3], candidates[3:7], candidates[7:]):
            tried += spread(lambda candidate: _verify(reference, floating, candidate), batch)
            tried.sort(key=lambda verified: -verified.evidence)
            if tried:
                recorder.add(tried[0].transform)
                if tried[0].evidence >= _CONVINCING:
                    return _refine(reference, floating, tried, recorder)
    return _refine(reference, floating, tried, recorder) if tried and weakly else None


def locate_near(reference: PreparedImage, floating: PreparedImage, pose: Mapping, recorder: Recorder) -> Located | None:
    """The pose that the vessels support close to a given one; None if they support none."""
    verified = _verify(reference, floating, pose)
    return _refine(reference, floating, [verified], recorder) if verified.evidence >= FAILED_EVIDENCE else None


def _verify(reference: PreparedImage, floating: PreparedImage, candidate: Mapping) -> _Verified:
    pose = _follow(reference, floating, candidate, _VERIFY).transform
    return _Verified(candidate, pose, compare(reference, floating, pose, _RANKING_GRID).evidence)


def _refine(reference: PreparedImage, floating: PreparedImage, ranked: list[_Verified], recorder: Recorder) -> Located:
    recorder.begin(Stage("vessels", "Matching vessels"), 0.35)

    def attempt(job: tuple[Mapping, tuple[Pass, ...], float]) -> tuple[float, Located]:
        pose, passes, handicap = job
        located = _follow(reference, floating, pose, passes)
        return compare(reference, floating, located.transform, _LAST_GRID).evidence / handicap, located

    if ranked[0].evidence >= _CONVINCING:
        located = _follow(reference, floating, ranked[0].transform, _REFINE)
    else:
        # Thin vessels that the coarse grid missed may still decide between the best few. And with few vessels a
        # curved model bends to fit the noise where there are none, so it must earn its freedom against a stiff one.
        jobs = [(verified.transform, _REFINE, _WORTH_BENDING) for verified in ranked[:_SHORT_LIST]]
        stiff = [(verified.candidate, _REFINE_STIFFLY, 1.0) for verified in ranked[:_SHORT_LIST]]
        located = max(spread(attempt, [*jobs, *stiff]), key=lambda outcome: outcome[0])[1]
    recorder.add(located.transform)
    return located


def _follow(reference: PreparedImage, floating: PreparedImage, pose: Mapping, passes: tuple[Pass, ...]) -> Located:
    model = "similarity"
    for step in passes:
        checkpoint()
        pairs = correspondences(Overlap(reference, floating, pose), step)
        if pairs is not None:
            model = supported_model(pairs) if step.model == "auto" else step.model
            pose = refit(pairs, model)
    return Located(pose, model)


def _ratios(low: float, high: float, step: float = _RATIO_STEP) -> list[float]:
    return [step**power for power in range(round(math.log(low, step)), round(math.log(high, step)) + 1)]


def _sweeps(ratio: float | None) -> Iterator[tuple[str, Sweep]]:
    """From the likeliest poses to all of them."""
    if ratio is not None and 0.1 < ratio < 10:
        near = _ratios(1 / _NOMINAL_SPACING_ERROR, _NOMINAL_SPACING_ERROR)
        yield _FIRST_STAGE, Sweep([ratio * factor for factor in near], range(-12, 13, 4), keep=4)
    yield _FIRST_STAGE, Sweep(_ratios(0.3, 1.6), (-4, 0, 4), keep=3)
    small = _ratios(*_SMALL_VIEWS, 1.06)
    yield "Searching for a small view", Sweep(small + [1 / each for each in small], (-4, 0, 4), span=72, keep=7)
    yield "Searching further", Sweep(_ratios(0.2, 5), range(-32, 33, 4), keep=15)
    turns = (0, 90, 180, 270)
    wide = Sweep(_ratios(0.25, 4, 1.1), np.arange(-42, 45, 6).tolist(), turns, (False, True), span=48)
    yield "Trying every rotation and a mirror", wide
