"""Whole eyes: the error through the common frame, the change map, and speed in the library and in the window.

Run it on a display, or under Xvfb. It reads RETINALIGN_DATA.
"""

import argparse
import hashlib
import os
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from window import dragging_rate, peak_memory, run_until, settle, watching_for_stalls  # isort: skip

import numpy as np
import PIL.Image
from clinic_hazards import WRONG_SHARE, hazards
from datasets import data_folder
from reporting import check, describe_machine, finish, note, seconds
from scipy import ndimage

import retinalign as ra
from driving import drop
from retinalign.display.overlay import Style
from retinalign.display.picture import Viewport
from retinalign.eyes.cards import Cards
from retinalign.warming import warm_up
from retinalign_app.launch import make_application, open_main_window


def fire_eyes():
    """Each eye's distinct files and its pairs, for pairs that share a file. The one with most files is first."""
    eyes, files = [], {}
    for table in sorted((data_folder() / "fire-p").glob("P*.csv")):
        paths = (table.with_name(f"{table.stem}_{side}.jpg") for side in (1, 2))
        ends = [files.setdefault(hashlib.sha256(path.read_bytes()).digest(), path) for path in paths]
        joined = [eye for eye in eyes if any(end in pair[:2] for pair in eye for end in ends)]
        eyes = [eye for eye in eyes if eye not in joined]
        eyes.append([*(pair for eye in joined for pair in eye), (*ends, ra.read_landmarks(table))])
    found = [(sorted({path for pair in eye for path in pair[:2]}), eye) for eye in eyes]
    return sorted(found, key=lambda each: -len(each[0]))


def accuracy():
    errors, verdicts, strangers = [], [], []
    for number, (files, pairs) in enumerate(each for each in fire_eyes() if len(each[0]) > 2):
        paths = [*files, stranger := data_folder() / "unlabelled" / "HRF_04_g.jpg"]
        random.Random(number).shuffle(paths)
        eye, own = ra.align_eye(paths), []
        for reference, floating, marks in pairs:
            found = eye.map([mark.floating for mark in marks], paths.index(floating), paths.index(reference))
            own += [*np.hypot(*(found - [mark.reference for mark in marks]).T)]
        note(f"The eye of {files[0].stem}, {len(files)} views: mean landmark error", np.mean(own), "px")
        errors += own
        verdicts += [eye.verdicts[paths.index(path)] for path in files]
        strangers.append(eye.verdicts[paths.index(stranger)])
    note("All of those: mean landmark error", np.mean(errors), "px")
    check("All of those: median", np.median(errors), "≤", 1.6, "px")
    note(f"Reliable, of {len(verdicts)} views", verdicts.count("reliable"))
    check(f"Strangers that failed, of {len(strangers)}", strangers.count("failed"), "≥", len(strangers))


def under_hazards():
    """An eye's pairs take shorter paths than a registration, which must not cost a verdict its truth."""
    outcomes = defaultdict(list)
    for hazard in (each for each in hazards(1, graphics_per_pair=1) if each.points is not None):
        eye = ra.align_eye([hazard.reference, hazard.floating])
        is_false = eye.verdicts[1] == "reliable" and hazard.error_share(eye.mapping(1, 0)) > WRONG_SHARE
        outcomes["Small displaced parts" if hazard.is_small_part else "Other hazards"].append(is_false)
    for name, own in outcomes.items():
        check(f"{name}: wrong and reliable, of {len(own)}", sum(own), "≤", 0)


def changes():
    """Two views of one visit, the second darker, and then with spots that are 0.5% of the field wide."""
    shares, blobs, found = [], [], []
    rows, columns = np.mgrid[-12:13, -12:13]
    spot, places = np.clip(7.5 - np.hypot(rows, columns), 0, 1)[..., None], np.mgrid[300:2700:400, 500:2500:400]
    for first in sorted((data_folder() / "fire-p").glob("*_1.jpg"))[1::3]:
        later = 0.75 * 255 * (ra.load_image(str(first).replace("_1.", "_2.")).pixels / np.float32(255)) ** 1.15
        change = ra.align_eye([first, later.astype(np.uint8)]).change(0, 1)
        shares.append(100 * change.marked.sum() / np.isfinite(change.scores).sum())
        blobs.append(ndimage.label(ndimage.binary_dilation(change.marked, iterations=5))[1])
        for index, (x, y) in enumerate(places.reshape(2, -1).T):
            later[y - 12 : y + 13, x - 12 : x + 13] *= 1 + spot * (-0.35 if index % 2 else 0.4)
        eye = ra.align_eye([first, later.clip(0, 255).astype(np.uint8)])
        change = eye.change(0, 1)
        at = change.view.from_image(eye.to_frame[1](places.reshape(2, -1).T)).T[::-1]
        verified, marked = (
            ndimage.map_coordinates(plane, np.nan_to_num(at, nan=-1), order=0)
            for plane in (np.isfinite(change.scores), ndimage.maximum_filter(change.marked, 5))
        )
        found += [*marked[verified]]
    check(f"Marked of an unchanged eye, at worst of {len(shares)}", max(shares), "≤", 0.5, "%")
    note("Marks on an unchanged eye, median", np.median(blobs))
    check(f"Planted spots that are marked, of {len(found)}", 100 * np.mean(found), "≥", 90, "%")


def views(folder, files, count, stem):
    """The files, and then turned and shifted copies of them."""
    chance, paths = random.Random(stem), [folder / f"{stem}_field{number + 1}.jpg" for number in range(count)]
    for index, path in enumerate(paths):
        image = PIL.Image.open(files[index % len(files)])
        turn, shift = chance.uniform(-6, 6), (chance.randint(-60, 60), chance.randint(-60, 60))
        (image if index < len(files) else image.rotate(turn, PIL.Image.BILINEAR, translate=shift)).save(
            path, quality=92
        )
        path.write_bytes(path.read_bytes() + stem.encode())  # no two files alike
    return paths


def library(folder):
    paths, eyes = views(folder, fire_eyes()[0][0], 30, "one"), []
    six = seconds(lambda: eyes.append(ra.align_eye(paths[:6])) or eyes[-1].to_frame, 3)
    check("Six images of 2912 px, from their files to the common frame", six, "≤", 3, "s")

    def on_the_screen():
        card = Cards(eyes[-1]).montage(range(6))
        card.scene.render(Viewport.around(card.bounds, 1400), Style("montage"))

    check("Their montage on the screen", seconds(on_the_screen), "≤", 3, "s")
    check("Their montage at full resolution, with the search for text", seconds(eyes[-1].montage), "≤", 3, "s")
    seventh = seconds(lambda: eyes[-1].with_images(paths[6:7]).to_frame, 3)
    check("A seventh, as a share of the six", seventh / six, "≤", 1 / 3)
    eyes.clear()
    check("Thirty, against the six", seconds(lambda: ra.align_eye(paths).to_frame) / six, "≤", 8, "×")


def in_the_window(folder):
    eyes = [files for files, _ in fire_eyes()]
    originals = [views(folder, files, 6, f"{1000 + number}_OD") for number, files in enumerate(eyes[:5])]
    for number in range(5, 50):
        for path in originals[number % 5]:
            (folder / f"{1000 + number}{path.name[4:]}").write_bytes(path.read_bytes() + bytes(number))
    os.environ["RETINALIGN_HOME"] = str(folder / ".home")
    application = make_application()
    window = open_main_window([], sample=False)
    settle(window)
    stage, started, drawn = window.review.stage, time.perf_counter(), set()
    for pane in stage.panes:
        pane.frame_shown.connect(lambda pane=pane: drawn.add(pane))
    with watching_for_stalls("300 images"):
        drop(window, folder)
        run_until(lambda: len(drawn) == 6)
        check("300 images: all six of the first eye are on the screen", time.perf_counter() - started, "≤", 2, "s")
        run_until(lambda: all(pane.is_linked for pane in stage.panes))
        note("300 images: they are in one frame", time.perf_counter() - started, "s")
        settle(window)
    note("300 images: all 50 eyes are aligned", time.perf_counter() - started, "s")
    check("300 images: peak memory", peak_memory(), "≤", 1500, "MB")
    stage.panes[0].zoom_by(3)
    settle(window)
    frames, started = [], time.perf_counter()
    stage.panes[-1].frame_shown.connect(lambda: frames.append(1))
    rate = min(dragging_rate(stage.panes[0]), len(frames) / (time.perf_counter() - started))
    check("Panning six linked panes", rate, "≥", 30, "fps")
    window.shut_down(discard=True)
    application.quit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("window", "accuracy", "hazards", "changes", "library"))
    only = parser.parse_args().only
    describe_machine("PySide6-Essentials")
    warm_up()
    with tempfile.TemporaryDirectory() as clinic, tempfile.TemporaryDirectory() as single:
        parts = {
            "window": lambda: in_the_window(Path(clinic)),  # first, so that the peak of memory is its own
            "accuracy": accuracy,
            "hazards": under_hazards,
            "changes": changes,
            "library": lambda: library(Path(single)),
        }
        for name in [only] if only else parts:
            parts[name]()
    finish()
