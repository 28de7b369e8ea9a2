"""Default settings on the real sets, harder views, clinics' hazards and different eyes. Needs RETINALIGN_DATA."""

import argparse
import os
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from clinic_hazards import ALIGNED_SHARE, DISTORTIONS, WRONG_SHARE, hazards
from datasets import LABELLED_SETS, different_eyes, hard_case, labelled, view_of_another_eye
from reporting import check, describe_machine, finish, note

import retinalign as ra
from retinalign.study.summary import fire_auc

FIRST_VIEW_SEED = 3000  # lower ones were used in development
MIN_ALIGNED = {"hard": 97, "infant-series": 90, "drift": 85, "lens": 85, "graphics, same eye": 90}
# Their whole overlap shows vessels, so nearly all should be called reliable.
CLEAN_SETS = ("fundus-slo", "fundus-angiogram", "small-field", "fire-p", "small-in-wide")


class Outcome(NamedTuple):
    """`errors` and `radii` are at the case's points. `by_stage` are the mean errors before the last two stages."""

    aligned: bool
    wrong: bool
    reliable: bool
    errors: np.ndarray
    radii: np.ndarray
    by_stage: tuple = ()


def outcome(case):
    """Landmarks are judged by their median, since some are misplaced. A hard view has a truth all over its overlap."""
    is_hard = isinstance(case, int)
    case = hard_case(case) if is_hard else case
    result = ra.register(case.reference, case.floating, threads=1)
    errors, steps = case.errors(result.transform), result.run.trace.steps
    wrong = np.percentile(errors, 90) > 1.5 * case.tolerance if is_hard else np.median(errors) > 2 * case.tolerance
    firsts = {stage.kind: stage.first for stage in reversed(steps.stages)}
    poses = steps.pose(firsts["global"] - 1), steps.up_to(firsts.get("local", len(steps))).best(True)
    by_stage = tuple(case.errors(pose).mean() for pose in poses)
    aligned, radii = np.median(errors) <= case.tolerance, result.error_at(case.floating_points)
    return Outcome(aligned, wrong, result.verdict == "reliable", errors, radii, by_stage)


def hazard_outcome(hazard):
    result = ra.register(hazard.reference, hazard.floating, threads=1)
    if hazard.points is None:
        return hazard.kind, Outcome(False, True, result.verdict == "reliable", np.zeros(0), np.zeros(0))
    errors, share = hazard.errors(result.transform), hazard.error_share(result.transform)
    radii, reliable = result.error_at(hazard.points), result.verdict == "reliable"
    return hazard.kind, Outcome(share <= ALIGNED_SHARE, share > WRONG_SHARE, reliable, errors, radii)


def assessment(pair):
    pair = view_of_another_eye(pair) if isinstance(pair, int) else pair
    return ra.register(*pair, threads=1).run.assessment


def report(name, outcomes, least_aligned):
    aligned, wrong, reliable = np.array([each[:3] for each in outcomes]).T
    what = f"{name}: aligned {aligned.sum()} of {len(outcomes)}, {reliable.sum()} reliable"
    if least_aligned is None:
        note(what, 100 * aligned.mean(), "%")
    else:
        check(what, 100 * aligned.mean(), "≥", least_aligned, "%")
    check(f"{name}: falsely reliable", (wrong & reliable).sum(), "≤", 0)


def real_sets(pool, hard_seeds):
    sets, clean = {name: list(labelled(name)) for name in LABELLED_SETS} | {"hard": hard_seeds}, []
    for name, cases in filter(lambda item: item[1], sets.items()):
        outcomes = list(pool.map(outcome, cases))
        report(name, outcomes, MIN_ALIGNED.get(name, 100))
        means = np.array([(*each.by_stage, each.errors.mean()) for each in outcomes])
        typical = np.median if name == "hard" else np.mean
        for stage, errors in zip(("the vessels", "the global stage", "the local stage"), means.T, strict=True):
            note(f"{name}: AUC {fire_auc(errors):.3f}, and the error, after {stage}", typical(errors), "px")
        if name == "fire-p":
            check("fire-p: mean error", means[:, -1].mean(), "≤", 1.55, "px")
            check("fire-p: AUC", fire_auc(means[:, -1]), "≥", 0.955)
            check(
                "fire-p: median of the error map", np.median(np.hstack([each.radii for each in outcomes])), "≤", 5, "px"
            )
        clean += [each.reliable for each in outcomes if each.aligned and name in CLEAN_SETS]
    check("Aligned clean pairs called reliable", 100 * np.mean(clean), "≥", 95, "%")


def hazard_sets(pool, seeds):
    by_kind = defaultdict(list)
    for seed in seeds:
        for kind, found in pool.map(hazard_outcome, hazards(seed)):
            by_kind[kind].append(found)
    covered = []
    for kind, outcomes in by_kind.items():
        report(kind, outcomes, MIN_ALIGNED.get(kind))
        if kind in {distortion.__name__ for distortion in DISTORTIONS}:
            covered.append(np.mean([np.mean(each.errors <= each.radii) for each in outcomes]))
            note(f"{kind}: true errors within the error map", 100 * covered[-1], "%")
    check("True errors within the error map", 100 * np.mean(covered), "≥", 90, "%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("real", "hazards", "different"), help="one part of the benchmark")
    parser.add_argument("--hard", type=int, default=300, help="how many hard cases")
    parser.add_argument("--first-seed", type=int, default=2000, help="lower seeds were used in development")
    parser.add_argument("--hazards", type=int, default=2, help="how many rounds of hazards")
    parser.add_argument("--different", type=int, default=200, help="how many pairings of different eyes")
    parser.add_argument("--views", type=int, default=200, help="how many more, between a hard view and another eye")
    options = parser.parse_args()
    describe_machine()
    mismatched = {
        "Different eyes": different_eyes(options.different, seed=1),
        "Views of different eyes": range(FIRST_VIEW_SEED, FIRST_VIEW_SEED + options.views),
    }
    with ProcessPoolExecutor() as pool:
        if options.only in (None, "real"):
            real_sets(pool, range(options.first_seed, options.first_seed + options.hard))
        if options.only in (None, "hazards"):
            hazard_sets(pool, range(options.first_seed, options.first_seed + options.hazards))
        for name, pairs in mismatched.items():
            if pairs and options.only in (None, "different"):
                verdicts = list(pool.map(assessment, pairs))
                counts = Counter(str(each.verdict) for each in verdicts)
                check(f"{name} called reliable, of {dict(counts)}", counts["reliable"], "≤", 0)
                note(f"{name}: highest evidence", max(each.evidence for each in verdicts))
    finish()


if __name__ == "__main__":
    main()
