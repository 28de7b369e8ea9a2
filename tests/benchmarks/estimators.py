"""Capture maps: their speed in the library and in the window, their agreement between seeds, and false findings.

Run it on a display, or under Xvfb. It reads RETINALIGN_DATA.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from window import run_until, settle, watching_for_stalls  # isort: skip

import numpy as np
from datasets import data_folder
from reporting import check, describe_machine, finish, note, seconds
from scipy import stats

import retinalign as ra
from driving import open_tab, press
from retinalign.density.rules import RULES
from retinalign.density.table import FAMILIES
from retinalign.images.prepared import PreparedImage
from retinalign.study.adoption import prepare_merge
from retinalign.study.comparisons import differences_table
from retinalign.warming import warm_up
from retinalign_app.launch import make_application, open_main_window


def speed(pairs):
    make_application()
    window = open_main_window([], False)
    open_tab(window.tabs, "Estimators")
    press(window, "Rules")
    space, figures = window.estimators, []
    for pair in pairs[::9]:
        images = [PreparedImage(link.load()) for link in (pair.reference, pair.floating)]
        truth = pair.truth([image.image.facts for image in images]).transform
        library = seconds(lambda: [ra.capture(*images, truth=truth, estimator=name) for name in RULES])  # noqa: B023
        project, first = prepare_merge([pair])(window.context.document.project)
        window.context.document.edit("open", project, first)
        settle(window)
        with watching_for_stalls("Capture maps"):
            started = time.perf_counter()
            space.start()
            run_until(lambda: space.capture_page.captures)
            first_marks = time.perf_counter() - started
            run_until(lambda: not space.capturer.busy)
        figures.append((library, time.perf_counter() - started, first_marks))
    library, whole, first_marks = np.median(figures, axis=0)
    check("Eight rules × 64 starts in the library, the median of five pairs", library, "≤", 3, "s")
    check("The same in the window", whole, "≤", 3, "s")
    check("Its first marks", first_marks, "≤", 0.3, "s")
    window.shut_down(discard=True)


def seeds(pairs, folder):
    names = [*RULES, *(f"fixed:{count}" for count in FAMILIES["fixed"].offered)]
    studies = (
        ra.run_capture_study(pairs, folder, ra.cross(preset="legg", estimator=names), seed=seed) for seed in (0, 1)
    )
    successes = np.array([[np.mean([*each.values()]) for each in study.successes] for study in studies])
    for name, some in (("15 binnings", successes), ("the eight rules alone", successes[:, :8])):
        check(f"Two seeds over small-field, {name}: Pearson's r", stats.pearsonr(*some).statistic, "≥", 0.9)
        note("Spearman's", stats.spearmanr(*some).statistic)


def false_findings():
    """Studies of settings that are alike, with three pairs an eye that go together."""
    random, found = np.random.default_rng(1), []
    for _ in range(1000):
        eyes, settings = np.arange(3 * random.integers(8, 30)) // 3, random.integers(2, 7)
        errors = np.exp(
            random.normal(1.5, 1, (eyes.max() + 1, settings))[eyes] + random.normal(0, 0.3, (len(eyes), settings))
        )
        quantities = {
            ("", name): [dict(enumerate(each)) for each in values.T]
            for name, values in (("e", errors), ("a", 100.0 * (errors < 5)))
        }
        lines = differences_table([*map(str, range(settings))], 0, eyes, quantities)[1:]
        found.append(
            any(line[-1] == "yes" or line[4] > 0 or line[5] < 0 or line[7] > 0 or line[8] < 0 for line in lines)
        )
    check("Null studies in which any p or any interval shows a difference", 100 * np.mean(found), "≤", 6, "%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("speed", "seeds", "null"))
    only = parser.parse_args().only
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETINALIGN_HOME"] = scratch
        small_field = ra.find_pairs(data_folder() / "small-field" / "pairs.csv").pairs
        if only in (None, "speed"):
            warm_up()
            speed(small_field)
        if only in (None, "seeds"):
            seeds(small_field, Path(scratch) / "study")
        if only in (None, "null"):
            false_findings()
    finish()
