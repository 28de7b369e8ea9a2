"""The real window on the sample, and on the sample enlarged to 3504 px. Exits non-zero on a missed target.

Run it on a display, or under Xvfb; without one it draws off screen.
"""

import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
if not os.environ.get("DISPLAY") and sys.platform == "linux":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import PIL.Image
from PySide6.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from reporting import check, describe_machine, finish, note

import retinalign as ra
from driving import drop, idleness, mouse, open_tab, pick, press
from retinalign.study.rows import Row
from retinalign.study.runner import StudyProgress
from retinalign_app.jobs.worker import Worker
from retinalign_app.launch import make_application, open_main_window
from retinalign_app.workspaces.register import workspace


def run_until(condition, every=5, tick=lambda: None):
    """In Qt's own event loop, as in the product."""
    loop, timer = QEventLoop(), QTimer(interval=every, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: loop.quit() if condition() else tick())
    timer.start()
    loop.exec()
    timer.stop()


def settle(window):
    run_until(idleness(window), 20)


def timed(window, act):
    started = time.perf_counter()
    act()
    settle(window)
    return time.perf_counter() - started


@contextmanager
def watching_for_stalls(what):
    beats, timer = [time.perf_counter()], QTimer(interval=5)
    timer.timeout.connect(lambda: beats.append(time.perf_counter()))
    timer.start()
    yield
    timer.stop()
    check(f"{what}: longest stall of the event loop", 1000 * max(map(float.__sub__, beats[1:], beats)), "≤", 50, "ms")


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def frame_rate(view, move):
    """New frames a second, while the pointer moves 125 times a second."""
    frames, started, steps = [], time.perf_counter(), iter(range(10**6))
    view.frame_shown.connect(lambda: frames.append(1))
    run_until(lambda: time.perf_counter() - started > 1.5, 8, lambda: move(abs(next(steps) % 160 - 80)))
    return len(frames) / (time.perf_counter() - started)


def dragging_rate(view):
    mouse(view, QEvent.Type.MouseButtonPress, QPointF(100, 100))
    rate = frame_rate(view, lambda step: mouse(view, QEvent.Type.MouseMove, QPointF(110 + step, 100 + step / 3)))
    mouse(view, QEvent.Type.MouseButtonRelease, QPointF(110, 100))
    return rate


def watched_run(window):
    """A run's own time, the same run's with nobody watching, and the wait for its first surface."""
    space, times, register = window.register, {}, workspace.register

    def noting(*pair, progress, **options):
        def listen(event):
            if event.objective is not None:
                times.setdefault("measure", time.perf_counter())
            progress(event)

        return register(*pair, progress=listen, **options)

    workspace.register = noting
    space.live.surface_shown.connect(lambda: times.setdefault("surface", time.perf_counter()))
    timed(window, space.start)
    workspace.register, watched, unwatched = register, space.run.seconds, []
    worker, pair = Worker(window, sys.exit), [canvas.prepared for canvas in window.context.pair_images.canvases]
    timed(
        window,
        lambda: worker.start(lambda _: register(*pair, settings=space.run.settings).run.seconds, unwatched.append),
    )
    return watched, unwatched[0], times["surface"] - times["measure"]


def measure(window, name, paths, folder):
    space, view = window.register, window.register.overlay.view
    open_tab(window.tabs, "Register")
    with watching_for_stalls(name):
        note(
            f"{name}: from the drop to the verdict and the whole surface",
            timed(window, lambda: drop(window, *paths)),
            "s",
        )
        for preset, optimizer in (("legg", "annealing"), ("automatic", "simplex")):
            pick(space.form.lists["preset"], preset)
            pick(space.form.lists["optimizer"], optimizer)
            watched, unwatched, first = map(
                statistics.median, zip(*(watched_run(window) for _ in range(7)), strict=True)
            )
            check(f"{name}, {preset}: first surface after the MI stage begins", first, "≤", 0.3, "s")
            check(
                f"{name}, {preset}: a watched run against {unwatched:.2f} s unwatched",
                100 * (watched / unwatched - 1),
                "≤",
                25,
                "%",
            )
        check(f"{name}: blending", frame_rate(view, space.overlay.modes.amount.setValue), "≥", 30, "fps")
        view.zoom_by(2)
        check(f"{name}: panning", dragging_rate(view), "≥", 30, "fps")
        press(window, "3-D")
        settle(window)
        check(f"{name}: turning the 3-D surface", dragging_rate(space.live.relief), "≥", 30, "fps")
        press(window, "Map")
        result = space.result
        export = lambda: ra.export_result(result, folder / name, report=True)  # noqa: E731
        note(f"{name}: exporting everything", timed(window, lambda: window.context.write_in_background(export)), "s")
        # A person's clicks come in separate turns of the event loop.
        timed(window, lambda: open_tab(window.tabs, "Estimators"))
        timed(window, lambda: press(window, "Rules"))
        check(f"{name}: capture maps of all the binning rules", timed(window, window.estimators.start), "≤", 3, "s")
        assert len(window.estimators.capture_page.captures) == 8
        if name != "Sample":  # which comes second, under the same peak
            check(f"{name}: peak memory through all of that", peak_memory(), "≤", 700, "MB")
        window.context.document.reset(type(window.context.document.project)())


def measure_study_table(window):
    space = window.study
    open_tab(window.tabs, "Study")
    space.pairs = ra.simulated_pairs(100)
    space.tabs.results.show_lines([("Pair", "Name", "Setting", "Verdict", *"abcde", "Reason")])
    space.tabs.setCurrentIndex(1)
    events = [
        StudyProgress(Row(index % 100, 0, "reliable", "Why", seconds=index % 77 / 7), index, 10_000, 1)
        for index in range(10_000)
    ]
    with watching_for_stalls("Filling, sorting and scrolling 10,000 rows"):
        space.runner.start(
            lambda post: [post(event) for event in events], news=lambda batch: space._follow(["Setting"], batch)
        )
        settle(window)
        for column in range(10):
            timed(
                window,
                lambda column=column: (
                    space.tabs.results.sortByColumn(column, Qt.SortOrder.DescendingOrder),
                    space.tabs.results.scrollToBottom(),
                ),
            )
    assert space.tabs.results.model().rowCount() == 10_000


def write_pairs(folder):
    pair = ra.sample_pair()
    for name, image in (("fundus", pair.fundus), ("slo", pair.slo)):
        picture = PIL.Image.fromarray(image.pixels)
        picture.save(folder / f"{name}.jpg", quality=95)
        picture.resize((3504, 3504), PIL.Image.Resampling.BICUBIC).save(folder / f"large-{name}.jpg", quality=95)


def main(folder):
    os.environ["RETINALIGN_HOME"] = str(folder)
    describe_machine("PySide6-Essentials", "pyqtgraph")
    # A process without helper threads here, so that making the files adds nothing to the window's memory.
    elsewhere = multiprocessing.Process(target=write_pairs, args=[folder])
    elsewhere.start()
    elsewhere.join()
    application = make_application()
    window = open_main_window([], False)
    settle(window)
    print(f"Window of {window.width()} × {window.height()} on {application.platformName()}")
    measure(window, "3504 px", [folder / "large-fundus.jpg", folder / "large-slo.jpg"], folder)
    measure(window, "Sample", [folder / "fundus.jpg", folder / "slo.jpg"], folder)
    measure_study_table(window)
    window.shut_down(discard=True)
    finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
