"""Legg's conclusions, tested on the folders of a capture study and of `--paper tables` over small-field."""

import csv
import sys
from pathlib import Path

import numpy as np
from datasets import data_folder

import retinalign as ra
from retinalign.inference import SIGNIFICANCE, Paired, holm
from retinalign.study.comparisons import eye_numbers

FOUR = ["scott", "scott-skew", "devroye", "freedman-diaconis"]
# The first group is said to be worse than the second.
CLAIMS = {
    "256 bins are worse than the four": (["fixed:256"], FOUR),
    "The best fixed counts (8, 16, 32) are worse than the four": (["fixed:8", "fixed:16", "fixed:32"], FOUR),
    "Too few bins harm: 4 against 32": (["fixed:4"], ["fixed:32"]),
    "Taylor's rule is worse than the four": (["taylor"], FOUR),
    "Sturges' rule and its variants are worse than the four": (["sturges", "doane", "sturges-kurtosis"], FOUR),
    "KDE, kNN and NP-windows are no better than the four": (["kde:17", "knn:16", "np-windows:64"], FOUR),
}


def cells(path, column, optimizer, eyes):
    """Each claim's difference, its interval and its p, corrected for the six."""
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def mean(names):
        labels = (ra.Settings.of("legg", estimator=name, optimizer=optimizer).label for name in names)
        return np.mean([[float(row[column]) for row in rows if row["setting"] == label] for label in labels], axis=0)

    tests = [Paired(mean(worse) - mean(better), eyes) for worse, better in CLAIMS.values()]
    for test, p in zip(tests, holm([each.p for each in tests]), strict=True):
        low, high = test.interval(SIGNIFICANCE / len(tests))
        yield f"{test.mean:.0f} ({low:.1f} to {high:.1f}), p {p:.2g}"


if __name__ == "__main__":
    capture, tables = map(Path, sys.argv[1:])
    eyes = np.array(eye_numbers(ra.find_pairs(data_folder() / "small-field" / "pairs.csv").pairs))
    errors = (cells(tables / "results.csv", "regerr_px", optimizer, eyes) for optimizer in ("simplex", "annealing"))
    for line in zip(CLAIMS, cells(capture / "capture.csv", "success_percent", "simplex", eyes), *errors, strict=True):
        print(f"| {' | '.join(line)} |")
