"""Each feature through the library, the command line and the window, at a usual size and with ten times the pixels.

Run it on a display, or under Xvfb. It reads RETINALIGN_DATA, for a photograph that has no ground truth.
"""

import os
import tempfile
from pathlib import Path

from window import settle, timed  # isort: skip

import PIL.Image
import PIL.ImageDraw
from datasets import data_folder
from reporting import check, describe_machine, finish, seconds
from scaling import COMMAND, run

import retinalign as ra
from driving import drop, open_tab, press
from retinalign.model.project import Project
from retinalign_app.launch import make_application, open_main_window

WIDTHS = (1108, 3504)


def visits(folder, width):
    """Three turned and shifted views, of which the last has a new spot."""
    photograph, paths = PIL.Image.open(data_folder() / "unlabelled" / "HRF_04_g.jpg"), []
    for number, (turn, shift) in enumerate(((0, (0, 0)), (4, (150, -60)), (-7, (-210, 90)))):
        if number == 2:
            PIL.ImageDraw.Draw(photograph).circle((1900, 1400), 30, (90, 20, 10))
        paths.append(folder / f"{width}_OD_202{number}-01-01.jpg")
        view = photograph.rotate(turn, PIL.Image.BILINEAR, translate=shift)
        view.resize((width, width * 2 // 3), PIL.Image.LANCZOS).save(paths[-1], quality=92)
    return paths


def library(paths, out):
    results, eyes = [], []
    yield "register", seconds(lambda: results.append(ra.register(*paths[:2])), 2)
    yield "export_result", seconds(lambda: ra.export_result(results[-1], out / "library", overwrite=True))
    yield "capture", seconds(lambda: ra.capture(*paths[:2], truth=results[-1].transform, starts=16))
    yield "align_eye", seconds(lambda: eyes.append(ra.align_eye(paths)) or eyes[-1].to_frame)
    yield "change", seconds(lambda: eyes[-1].change(0, 2))
    yield "montage", seconds(eyes[-1].montage)


def command_line(paths, out):
    yield "register", run(*COMMAND, "register", *paths[:2], "--out", out / "pair")[0]
    yield "warp", run(*COMMAND, "warp", out / "pair", paths[1], "--out", out / "warped.tif")[0]
    yield "eye", run(*COMMAND, "eye", *paths, "--out", out / "eye")[0]


def in_the_window(window, paths):
    window.context.document.reset(Project())
    open_tab(window.tabs, "Register")
    yield "a pair, from the drop", timed(window, lambda: drop(window, *paths[:2]))
    yield "its error map", timed(window, lambda: press(window, "Error"))
    press(window, "Blend")
    window.context.document.reset(Project())
    yield "an eye, from the drop", timed(window, lambda: drop(window, *paths))
    timed(window, lambda: press(window, "Follow-up"))
    yield "its change map", timed(window, lambda: press(window, "Changes"))
    press(window, "Changes")
    yield "its montage", timed(window, lambda: press(window, "Montage"))
    press(window, "Panes")


def main(folder):
    os.environ["RETINALIGN_HOME"] = str(folder / "home")
    describe_machine("PySide6-Essentials")
    make_application()
    window, times = open_main_window([], False), []
    settle(window)
    for width in WIDTHS:
        paths, out = visits(folder, width), folder / str(width)
        parts = {
            "Library": library(paths, out),
            "Command": command_line(paths, out),
            "Window": in_the_window(window, paths),
        }
        times.append({f"{way}, {what}": spent for way, part in parts.items() for what, spent in part})
    for what, usual in times[0].items():
        check(f"{what}: {usual:.2f} s, and {times[1][what]:.2f} s", times[1][what] / usual, "≤", 10, "×")
    window.shut_down(discard=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
    finish()
