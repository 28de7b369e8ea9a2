import json
import os
import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest

import retinalign as ra
from retinalign.registration.choices import all_choices
from retinalign_app.cli import main, with_wildcards_expanded
from retinalign_app.commands import register, window
from support import texture


def run(*words):
    return main([str(word) for word in words])


def test_register_writes_what_the_library_finds_and_warp_uses_it(files, result, tmp_path, capsys):
    out = tmp_path / "out"
    assert run("register", *files, "--out", out, "--report") == 0
    assert capsys.readouterr().out.startswith("reliable: ")
    assert json.loads((out / "result.json").read_bytes())["matrix"] == result.transform.matrix.tolist()
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "points.csv").write_text("Name;X;Y\n@fovea;10,5;20\n")
    assert run("warp", out, tmp_path / "points.csv", "--out", tmp_path / "moved.csv") == 0
    header, (name, *point, error) = (line.split(",") for line in (tmp_path / "moved.csv").read_text().splitlines())
    assert (name, [float(value) for value in point]) == ("'@fovea", pytest.approx(result.transform((10.5, 20))))
    assert (header[3], float(error)) == ("error_px", pytest.approx(result.error_at((10.5, 20)), abs=0.005))
    assert run("warp", out / "result.json", files[1], "--out", tmp_path / "moved.png") == 0
    assert np.array_equal(iio.imread(tmp_path / "moved.png"), iio.imread(out / "registered.tif"))


def test_wildcards_are_expanded_as_a_shell_would(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b [1].png", "a.png", "a.txt"):
        (tmp_path / name).touch()
    words = ["eye", "*.png", "b [1].p?g", "*.jpg", "--list"]
    assert with_wildcards_expanded(words) == ["eye", "a.png", "b [1].png", "b [1].png", "*.jpg", "--list"]


def test_exit_codes_tell_doubt_from_bad_input(files, tmp_path, capsys):
    iio.imwrite(tmp_path / "other.png", texture(0, (200, 200)))
    assert run("register", files[0], tmp_path / "other.png", "--out", tmp_path / "out") == 3
    assert run("register", *files, "--out", tmp_path / "out") == 2
    assert "--force" in capsys.readouterr().err
    assert run("register", files[0], tmp_path / "gone.png", "--out", tmp_path / "new") == 2
    assert capsys.readouterr().err == f"retinalign: gone.png was not found in {tmp_path}.\n"
    assert not (tmp_path / "new").exists()


def test_options_reach_the_settings(files, tmp_path):
    options = [
        "--preset",
        "legg",
        "--estimator",
        "fixed:48",
        "--measure",
        "nmi",
        "--scale",
        "1.2",
        "--no-pyramid",
        "--seed",
        "4",
    ]
    run("register", *files, "--out", tmp_path, *options, "--angle-range", "-1", "0", "--slo-channel", "red")
    settings = json.loads((tmp_path / "result.json").read_bytes())["run"]["settings"]
    expected = {
        "estimator": "fixed:48",
        "measure": "nmi",
        "scale": 1.2,
        "pyramid": False,
        "seed": 4,
        "angle_range": [-1, 0],
    }
    assert settings.items() >= (expected | {"values": "raw", "floating_channel": "red"}).items()


def test_rajwade_writes_its_tables_and_figures(tmp_path, capsys):
    iio.imwrite(tmp_path / "slice.png", texture(2, (72, 72), 4))
    assert run("rajwade", tmp_path / "slice.png", "--out", tmp_path / "out", "--seeds", 1) == 0
    lines = (tmp_path / "out" / "rotation.csv").read_text("utf-8").splitlines()
    assert float(next(line for line in lines if line.startswith("0.1,MI,Isocontour")).split(",")[3]) <= 2
    assert "Isocontour" in capsys.readouterr().out
    assert "Isocontour" in (tmp_path / "out" / "rotation-0.8.svg").read_text("utf-8")


def test_running_out_of_memory_is_one_sentence(files, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(register, "register", lambda *_, **__: np.empty(2**60, np.uint8))
    assert run("register", *files, "--out", tmp_path / "out") == 2
    assert capsys.readouterr().err.startswith("retinalign: There is not enough free memory")


def test_the_window_starts_on_its_files_and_collects_garbage_after_a_failed_warm_up(files, tmp_path):
    script = """
import gc, pathlib, sys
from PySide6.QtCore import QTimer
from retinalign_app import launch
launch.warm_up = lambda _: 1 / 0
application, window = launch.make_application(), launch.open_main_window(list(map(pathlib.Path, sys.argv[1:])), False)
timer = QTimer(interval=20, timeout=lambda: window.register.run and application.exit())
timer.start()
application.exec()
print(window.register.verdict.word.text(), gc.isenabled())
window.shut_down(discard=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True, timeout=250) == "Reliable. True\n"
    assert "ZeroDivisionError" in (tmp_path / "home" / "retinalign.log").read_text("utf-8")


def test_methods_explains_every_choice(capsys):
    assert run("methods") == 0
    listing = capsys.readouterr().out
    assert all(choice.summary and choice.summary in listing for choices in all_choices().values() for choice in choices)


def test_study_shows_the_pairing_before_it_runs(files, tmp_path, capsys):
    assert run("study", tmp_path, "--out", tmp_path / "out", "--list") == 0
    assert "eye_fundus.bmp  eye_slo.png" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_sample_goes_to_a_file_and_qt_is_never_imported(tmp_path):
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    script = "import sys; from retinalign_app.cli import main; main(['--sample']); assert 'PySide6' not in sys.modules"
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment | {"TMPDIR": str(tmp_path)}, text=True
    )
    assert iio.imread(output.split("The overlay is ")[1].strip()).shape == (1411 + 50, 1411, 3)  # with the verdict


@pytest.mark.skipif(sys.platform != "linux", reason="Qt's wheels are complete elsewhere")
def test_missing_qt_libraries_are_named(monkeypatch, capsys):
    monkeypatch.setattr(window, "_loads", lambda library: library != "libEGL.so.1")
    assert run("--sample") == 2
    assert "sudo apt-get install libegl1\n" in capsys.readouterr().err


def test_an_eye_is_written_in_one_frame_under_its_labels_and_nothing_stale_stays(visits, tmp_path):
    paths, out = visits.write(tmp_path / "in"), tmp_path / "out"
    assert main(["eye", *map(str, paths[:2]), "--out", str(out)]) == 0
    first, second = (
        iio.imread(out / "1002 OS" / "images" / f"{path.stem}.tif")[130:210, 130:280] for path in paths[:2]
    )
    unaligned = np.corrcoef(*(pixels[130:210, 130:280].ravel() for pixels in visits.pixels[:2]))[0, 1]
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.8 > 2 * unaligned
    assert len(ra.read_project(out / "eyes.retinalign")[0].eyes[0].runs) == 1
    (own := out / "1002 OS" / "images" / "mine.tif").write_bytes(paths[0].read_bytes())
    assert main(["eye", str(paths[1]), "--out", str(out)]) == 2
    main(["eye", str(paths[1]), "--out", str(out), "--force"])
    assert {path.stem for path in own.parent.glob("*.tif")} == {paths[1].stem, "mine"}


def test_qt_does_not_pry_into_modules_that_are_imported_later(tmp_path):
    (tmp_path / "lazy.py").write_text("def __getattr__(name):\n    raise ImportError(name)\n")
    script = "from retinalign_app.launch import make_application; application = make_application(); import lazy"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 0


def test_once_warm_a_start_compiles_nothing():
    script = (
        "import retinalign as ra; from retinalign.warming import warm_up\n"
        "warm_up(); pair = ra.sample_pair(); ra.register(pair.fundus, pair.slo)"
    )
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    logs = (subprocess.check_output([sys.executable, "-c", script], text=True, env=environment) for _ in range(2))
    assert any("data loaded from" in log and "data saved to" not in log for log in logs)
