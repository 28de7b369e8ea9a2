"""Default settings on the real sets, on harder views of them, and on different eyes. Needs RETINALIGN_DATA."""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from datasets import LABELLED_SETS, different_eyes, hard_case, labelled, view_of_another_eye
from reporting import check, describe_machine, finish, note

import retinalign as ra
from retinalign.study.summary import fire_auc

FIRST_VIEW_SEED = 3000  # lower ones were used in development


def outcome(case):
    """The median error in tolerances, the mean error in pixels, and whether the verdict is reliable."""
    case = hard_case(case) if isinstance(case, int) else case
    result = ra.register(case.reference, case.floating, threads=1)
    errors = case.errors(result.transform)
    return np.median(errors) / case.tolerance, errors.mean(), result.verdict == "reliable"


def assessment(pair):
    pair = view_of_another_eye(pair) if isinstance(pair, int) else pair
    return ra.register(*pair, threads=1).run.assessment


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hard", type=int, default=300, help="how many hard cases")
    parser.add_argument("--first-seed", type=int, default=1000, help="seeds under 240 were used in development")
    parser.add_argument("--different", type=int, default=1000, help="how many pairings of different eyes")
    parser.add_argument("--views", type=int, default=500, help="how many more, between a hard view and another eye")
    options = parser.parse_args()
    describe_machine()
    sets = {name: list(labelled(name)) for name in LABELLED_SETS}
    sets["hard"] = range(options.first_seed, options.first_seed + options.hard)
    everything = []
    with ProcessPoolExecutor() as pool:
        for name, cases in filter(lambda item: item[1], sets.items()):
            everything.append(np.array(list(pool.map(outcome, cases))))
            misses, means, reliable = everything[-1].T
            what = (
                f"{name}: aligned {(misses <= 1).sum()} of {len(misses)}, "
                f"{reliable.sum():.0f} reliable, AUC {fire_auc(means):.3f}"
            )
            check(what, 100 * np.mean(misses <= 1), "≥", 97 if name == "hard" else 100, "%")
            if name == "fire-p":
                check("fire-p: AUC", fire_auc(means), "≥", 0.92)
        misses, _, reliable = np.concatenate(everything).T
        check("Falsely reliable", (reliable * (misses > 2)).sum(), "≤", 0)
        check("Aligned pairs called reliable", 100 * reliable[misses <= 1].mean(), "≥", 95, "%")
        mismatched = {
            "Different eyes": different_eyes(options.different, seed=1),
            "Views of different eyes": range(FIRST_VIEW_SEED, FIRST_VIEW_SEED + options.views),
        }
        for name, pairs in filter(lambda item: item[1], mismatched.items()):
            verdicts = list(pool.map(assessment, pairs))
            counts = Counter(str(each.verdict) for each in verdicts)
            check(f"{name} called reliable, of {dict(counts)}", counts["reliable"], "≤", 0)
            note(f"{name}: highest evidence", max(each.evidence for each in verdicts))
    finish()


if __name__ == "__main__":
    main()
