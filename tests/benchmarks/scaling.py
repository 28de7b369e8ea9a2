"""Start-up, large images, large projects and large studies, through the command line and the library. For Linux."""

import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import PIL.Image
from reporting import check, describe_machine, finish, note, seconds

import retinalign as ra
from retinalign.model.eye import Pair
from support import project_of

COMMAND = [sys.executable, "-m", "retinalign_app"]
SHOW_WINDOW = """
import os, sys, time
os.environ["RETINALIGN_HOME"] += f"/{os.getpid()}"  # or it would recover the work of the start before
from retinalign_app import launch
application = launch.make_application()
window = launch.open_main_window([], len(sys.argv) > 1)
application.processEvents()
longest, last = 0, time.time()
while len(sys.argv) > 1 and window.register.run is None:
    time.sleep(0.005)
    application.processEvents()
    longest, last = max(longest, time.time() - last), time.time()
print(longest, flush=True)
os._exit(0)
"""


def run(*command, **environment):
    """Seconds, and peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def start_up(folder):
    def median(*command):
        return statistics.median(run(*command)[0] for _ in range(5))

    base = median(sys.executable, "-c", "import os, pyqtgraph, numba, scipy.fft; os._exit(0)")
    note("Importing pyqtgraph, numba and scipy.fft", base, "s")
    check("The window is shown, against that", median(sys.executable, "-c", SHOW_WINDOW) / base, "≤", 1.5, "×")
    check("--help, against that", median(*COMMAND, "--help") / base, "≤", 0.3, "×")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cold")}
    started = time.perf_counter()
    stall = float(subprocess.check_output([sys.executable, "-c", SHOW_WINDOW, "sample"], env=cold))
    check("The very first start, until the sample is registered", time.perf_counter() - started, "≤", 20, "s")
    note("  longest stall of the window meanwhile", stall, "s")
    note("A later start, until the sample is registered", median(sys.executable, "-c", SHOW_WINDOW, "sample"), "s")


def widening(_):
    pair = ra.sample_pair()
    usual = seconds(lambda: ra.register(pair.fundus, pair.slo), 5)
    mirrored = seconds(lambda: ra.register(pair.fundus, pair.slo.pixels[::-1]), 5)
    note(f"A mirrored, upside-down sample: {mirrored:.2f} s against the usual {usual:.2f} s", mirrored / usual, "×")


def large_images(folder):
    pair, costs = ra.sample_pair(), {}
    for side in (1000, 3163, 10_000):
        paths = [folder / f"{name}-{side}.jpg" for name in ("fundus", "slo")]
        for path, image in zip(paths, (pair.fundus, pair.slo), strict=True):
            PIL.Image.fromarray(image.pixels).resize((side, side), PIL.Image.Resampling.BILINEAR).save(path, quality=92)
        script = "import sys, retinalign; assert retinalign.register(*sys.argv[1:]).verdict == 'reliable'"
        costs[side], label = run(sys.executable, "-c", script, *paths), f"{side**2 / 1e6:.0f} MP pair"
        note(f"{label}: a script that registers it, {costs[side][1]:.0f} MB", costs[side][0], "s")
        whole, memory = run(*COMMAND, "register", *paths, "--out", folder / f"out-{side}")
        note(f"{label}: `retinalign register`, exports included, {memory:.0f} MB", whole, "s")
        warp = run(*COMMAND, "warp", folder / f"out-{side}", paths[1], "--out", folder / f"warped-{side}.tif")
        note(f"{label}: `retinalign warp`", warp[0], "s")
        note(f"{label}: load_image of the photograph", seconds(lambda path=paths[0]: ra.load_image(path), 2), "s")
    for index, what in enumerate(("time", "memory")):
        check(
            f"Ten times the pixels, from 10 to 100 MP: {what}", costs[10_000][index] / costs[3163][index], "≤", 10, "×"
        )
    (folder / "huge.vol").write_bytes(b"HSF-OCT".ljust(48, b"\0") + struct.pack("<ii", 60_000, 60_000) + bytes(3000))
    refuse = (
        "import sys, retinalign as ra\ntry: ra.load_image(sys.argv[1]); sys.exit(1)\nexcept ra.RetinalignError: pass"
    )
    check(
        "A script that refuses a header of 60,000 × 60,000 px",
        run(sys.executable, "-c", refuse, folder / "huge.vol")[0],
        "≤",
        1,
        "s",
    )


def large_projects(folder):
    pair = ra.sample_pair()
    result = ra.register(pair.fundus, pair.slo)
    for count in (100, 1000):
        project, path = project_of(*(Pair(runs=(result.run,)) for _ in range(count))), folder / f"{count}.retinalign"
        note(
            f"Saving a project of {count} runs",
            seconds(lambda p=project, to=path: ra.write_project(to, p, overwrite=True), 3),
            "s",
        )
        note(
            f"Opening it, {path.stat().st_size / 1e6:.1f} MB", seconds(lambda path=path: ra.read_project(path), 3), "s"
        )


def large_studies(folder):
    def study(count, workers):
        return run(
            *COMMAND, "study", "--simulated", count, "--workers", workers, "--out", folder / f"{count}-{workers}"
        )

    alone, together, large = study(100, 1), study(100, 2), study(1000, 2)
    note(
        f"100 pairs, start-up and report included: {alone[0]:.1f} s on one core, {together[0]:.1f} s on two",
        alone[0] / together[0],
        "×",
    )
    # The difference between two sizes leaves out what a study costs once.
    per_pair = (study(300, 1)[0] - alone[0]) / 200, (large[0] - together[0]) / 900
    check(
        f"Throughput: {1 / per_pair[0]:.1f} pairs a second on one core, {1 / per_pair[1]:.1f} on two",
        per_pair[0] / per_pair[1],
        "≥",
        1.7,
        "×",
    )
    check(
        f"1,000 pairs in {large[0]:.0f} s: {large[1]:.0f} MB against {together[1]:.0f} MB for 100",
        large[1] / together[1],
        "≤",
        1.15,
        "×",
    )
    note("The same study again, with everything stored", study(1000, 2)[0], "s")


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETINALIGN_HOME"] = scratch
        if not os.environ.get("DISPLAY"):
            os.environ["QT_QPA_PLATFORM"] = "offscreen"
        # What enlarges this process comes last, because a child's peak memory starts at its parent's.
        for part in (start_up, large_studies, large_images, widening, large_projects):
            if len(sys.argv) == 1 or part.__name__ in sys.argv:
                part(Path(scratch))
    finish()
