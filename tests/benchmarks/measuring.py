"""Measuring, OCT and sharing in the window: accuracy through mouse events, and speed.

Run it on a display, or under Xvfb, and again with QT_SCALE_FACTOR=1.5 or 2. It reads RETINALIGN_DATA.
"""

import os
import struct
import tempfile
import time
from pathlib import Path

from window import run_until, settle, watching_for_stalls  # isort: skip

import imageio.v3 as iio
import numpy as np
from datasets import data_folder
from PySide6.QtCore import QEvent, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from reporting import check, describe_machine, finish, note, seconds
from scipy import ndimage

import retinalign as ra
from driving import click, drag, drop, hover, mouse, open_tab
from retinalign.display.overlay import Style
from retinalign.eyes.cards import Cards
from retinalign.geometry.shapes import area_of, circle
from retinalign.measuring.growth import growths
from retinalign.model.project import Project
from retinalign.sharing.referral import Letter, referral_pdf
from retinalign.sharing.views import Shot, animation_frames, close_ups, view_picture
from retinalign.storage.arrays_on_disk import animation_bytes, picture_bytes
from retinalign.warming import warm_up
from retinalign_app.launch import make_application, open_main_window
from support import vol_bytes


def opened(window, *paths):
    window.context.document.reset(Project())
    open_tab(window.tabs, "Review")
    drop(window, *paths)
    settle(window)
    return window.review


def sampled(pixels, places):
    return ndimage.map_coordinates(pixels, np.moveaxis(places, -1, 0)[::-1], order=1)


def pixel_grid(size):
    return np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1).astype(float)


def shapes(window, folder):
    """A real SLO, and a photograph of it at 2.3 times the scale, which changes by a fifth over the field."""
    source = data_folder() / "clinic-files" / "spectralis_macula.vol"
    slo, turn = ra.load_image(source), np.exp(0.1j)

    def to_slo(points):
        arms = (points - 900) @ (1, 1j) * turn / 2.3
        bent = arms * (1 + 0.07 * np.abs(arms / 384) ** 2)
        return np.stack([bent.real, bent.imag], axis=-1) + 383.5

    grey = sampled(slo.pixels, to_slo(pixel_grid(1800)))
    iio.imwrite(folder / "photo.png", np.dstack([grey, grey // 2, grey // 5]), compress_level=1)
    review, errors = opened(window, source, folder / "photo.png"), []
    marks, mm = review.kit.marks, slo.spacing_mm[0]
    review.kit.scans.switch.trigger()
    settle(window)
    for pane in review.stage.shown:
        index = pane.images[0]
        to_mm = (
            (lambda points: points * mm)
            if marks.chart.eye.images[index].link.file == source
            else lambda points: to_slo(points) * mm
        )
        size, to_view = marks.chart.aligned.facts(index).width, marks.chart.aligned.to_frame[index]
        for zoom, middle in ((1, (0.5, 0.5)), (1.7, (0.3, 0.35)), (2.5, (0.7, 0.68))):
            ring = size * (middle + circle(0.14, 80))
            pane.fit()
            pane.look_at(tuple(to_view(ring.mean(axis=0))), pane.zoom * zoom)
            positions = [pane.to_view(tuple(each)) for each in to_view(ring)]
            marks.use("outline")
            mouse(pane, QEvent.Type.MouseButtonPress, positions[0])
            for position in positions:
                mouse(pane, QEvent.Type.MouseMove, position)
            mouse(pane, QEvent.Type.MouseButtonRelease, positions[-1])
            errors.append(marks.chart.size(marks.selected).value / area_of([to_mm(ring)]) - 1)
            marks.use("ruler")
            drag(pane, positions[5], positions[45])
            errors.append(marks.chart.size(marks.selected).value / np.hypot(*(to_mm(ring[5]) - to_mm(ring[45]))) - 1)
    review.kit.scans.switch.trigger()
    check(
        f"Worst error of {len(errors)} shapes, at a pixel ratio of {window.devicePixelRatioF():g}",
        100 * np.abs(errors).max(),
        "≤",
        1,
        "%",
    )


def growth(window, folder):
    """A lobed patch is planted beside the fovea of three turned and scaled views of a real SLO."""
    slo, paths = ra.load_image(data_folder() / "clinic-files" / "spectralis_macula.vol"), []
    visits = {"2023-02-01": (38, 0, 1.0, 1.0), "2024-03-15": (52, 4, 1.03, 0.8), "2025-01-20": (61, -3, 0.98, 1.1)}
    for day, (radius, angle, scale, exposure) in visits.items():
        arms = (pixel_grid(768) - 383.5) @ (1, 1j) * scale * np.exp(1j * np.radians(angle))
        offset, places = arms - (60 + 70j), np.stack([arms.real, arms.imag], axis=-1) + 383.5
        inside = np.clip((radius * (1 + 0.15 * np.cos(3 * np.angle(offset))) - np.abs(offset)) / 3 + 0.5, 0, 1)
        pixels = np.clip(sampled(slo.pixels, places) * exposure * (1 - 0.65 * inside), 0, 255).astype(np.uint8)
        paths.append(folder / f"faf_{day}.vol")
        paths[-1].write_bytes(vol_bytes(pixels, slo.spacing_mm))
    review = opened(window, *paths)
    marks = review.kit.marks
    marks.use("grow")
    started = time.perf_counter()
    for pane in review.stage.shown:
        click(pane, pane.to_view(tuple(marks.chart.aligned.to_frame[0]((443, 453)))))
    settle(window)
    note("An outline from a click", (time.perf_counter() - started) / 3, "s")
    (found,), chart = growths(marks.chart), marks.chart
    areas = [np.pi * (radius * slo.spacing_mm[0]) ** 2 * (1 + 0.15**2 / 2) for radius, *_ in visits.values()]
    check(
        "Error of a planted growth rate, from three clicks",
        100 * abs(found.rates[0] / np.polyfit(found.years, areas, 1)[0] - 1),
        "≤",
        3,
        "%",
    )
    cards = Cards(chart.aligned).panes([0, 1, 2])
    shots = [Shot(card, Style("pane")) for card in cards]
    note(
        "The referral page",
        seconds(lambda: referral_pdf(chart, [shots, close_ups(chart, cards, Style("pane"))], Letter())),
        "s",
    )
    note("A picture of three panes", seconds(lambda: picture_bytes(view_picture(chart, shots, 3), ".png")), "s")
    note("A GIF of three visits", seconds(lambda: animation_bytes(animation_frames(chart, shots), ".gif", 1)), "s")


def scrolling_rate(window, step):
    view, shown = window.review.kit.scans.view, []
    view.scan_shown.connect(lambda *_: shown.append(view.loaded.shown.place.scan))
    started = time.perf_counter()
    for turn in range(1, 41):
        before = view.loaded.shown.place.scan
        step(turn)
        run_until(lambda before=before: shown and shown[-1] != before, 1)
        QApplication.processEvents()  # paints what has changed
    return 40 / (time.perf_counter() - started)


def real_volume(window):
    with watching_for_stalls("Opening and scrolling a real volume"):
        review = opened(window, data_folder() / "oct")
        scans, chart, pane = review.kit.scans, review.kit.marks.chart, review.stage.shown[1]
        lines, to_view = scans.current.lines.scans, chart.aligned.to_frame[0]
        scans.number.setValue(0)
        settle(window)
        check(
            "Scrolling 49 B-scans",
            scrolling_rate(window, lambda _: QTest.keyClick(scans.view, Qt.Key.Key_Up)),
            "≥",
            30,
            "fps",
        )
        rate = scrolling_rate(window, lambda turn: hover(pane, pane.to_view(tuple(to_view(lines[turn].path[200])))))
        check("Following the pointer over them", rate, "≥", 30, "fps")
    microperimetry, own = chart.aligned.canvas(1).prepared.image.pixels, chart.aligned.mapping(0, 1)
    for name, shift in (("On the microperimeter's image", 0), ("The same, 20 px off", 20)):
        along = (sampled(np.atleast_3d(microperimetry)[..., 0].astype(float), own(scan.path) + shift) for scan in lines)
        pairs = (
            [
                ndimage.gaussian_filter1d(v, 1.5) - ndimage.gaussian_filter1d(v, 12)
                for v in (a, scan.pixels.mean(axis=0))
            ]
            for a, scan in zip(along, lines, strict=True)
        )
        note(f"{name}: correlation with the B-scans' shadows", np.mean([np.corrcoef(*each)[0, 1] for each in pairs]))


def large_volume(window, folder):
    small = data_folder() / "clinic-files" / "spectralis_macula.vol"
    data, start = bytearray(small.read_bytes()), 2048 + 768 * 768
    del data[start + struct.unpack_from("<i", data, 100)[0] + 4 * 768 * 496 :]
    struct.pack_into("<i", data, 16, 193)
    with (folder / "large.vol").open("wb") as file:
        struct.pack_into("<i", data, 96, 3)  # a raster
        file.write(data[:start])
        for y in np.linspace(7, 2, 193):
            struct.pack_into("<4d", data, start + 16, 0.5, y, 8.5, y)
            file.write(data[start:])
    for name, path in (
        ("one scan", small),
        (f"{(folder / 'large.vol').stat().st_size / 1e6:.0f} MB", folder / "large.vol"),
    ):
        note(f"Loading a .vol of {name}", 1000 * seconds(lambda path=path: ra.load_image(path), 5), "ms")
        note("Opening it in the window", seconds(lambda path=path: opened(window, path)), "s")
    scans = window.review.kit.scans
    check(
        "Scrolling its B-scans",
        scrolling_rate(window, lambda _: QTest.keyClick(scans.view, Qt.Key.Key_Up)),
        "≥",
        30,
        "fps",
    )
    add = lambda: (window.review.kit.layers.fill(), window.review.kit.layers.actions()[4].trigger(), settle(window))  # noqa: E731
    note("Its thickness map", seconds(add), "s")
    assert window.review.kit.marks.chart.layers


def main(folder):
    os.environ["RETINALIGN_HOME"] = str(folder / "home")
    describe_machine("PySide6-Essentials")
    warm_up()
    make_application()
    window = open_main_window([], False)
    settle(window)
    shapes(window, folder)
    growth(window, folder)
    real_volume(window)
    large_volume(window, folder)
    window.shut_down(discard=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
    finish()
