"""What Windows refuses and other systems forgive. On Windows the refusals are real; elsewhere they are imitated."""

import errno
import io
import os
import sqlite3
import weakref
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import retinalign as ra
from retinalign import file_systems
from retinalign.file_systems import file_names
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from retinalign.storage.project_file import relative_path
from retinalign.storage.writing import remove_files, write_files
from retinalign.study.pairs import read_manifest
from retinalign.study.store import STORE_NAME, open_store
from retinalign.study.upgrading import set_aside
from retinalign_app.cli import main
from support import project_of

IN_USE = "could not be .*: it is open in another program"


@pytest.fixture
def as_on_windows(monkeypatch):
    monkeypatch.setattr(file_systems, "IS_WINDOWS", True)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_one_open_file_leaves_all_of_a_set_as_it_was(held_open, tmp_path):
    paths = write_files({tmp_path / name: b"old" for name in ("a.tif", "a-mask.png")})
    before = contents(tmp_path)
    with held_open(paths[1]):
        with pytest.raises(ra.RetinalignError, match=f"a-mask.png {IN_USE}"):
            write_files(dict.fromkeys(paths, b"new"), overwrite=True)
        with pytest.raises(ra.RetinalignError, match=f"a-mask.png {IN_USE}"):
            remove_files(paths[1:])
    assert contents(tmp_path) == before


def test_an_earlier_report_in_a_viewer_stops_an_export_before_it_begins(result, held_open, tmp_path):
    write_files({tmp_path / name: b"old" for name in ("result.json", "report.pdf")})
    before = contents(tmp_path)
    with held_open(tmp_path / "report.pdf"), pytest.raises(ra.RetinalignError, match=f"report.pdf {IN_USE}"):
        ra.export_result(result, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_table_in_a_spreadsheet_stops_a_study_before_it_begins(held_open, tmp_path):
    (tmp_path / "summary.csv").write_bytes(b"old")
    with held_open(tmp_path / "summary.csv"), pytest.raises(ra.RetinalignError, match=f"summary.csv {IN_USE}"):
        ra.run_study(ra.simulated_pairs(1), tmp_path, overwrite=True, progress=pytest.fail)


def test_a_study_sets_aside_all_of_its_files_or_none(held_open, tmp_path):
    write_files({tmp_path / name: b"old" for name in ("results.csv", "images/a.tif")})
    before = contents(tmp_path)
    with held_open(tmp_path / "images" / "a.tif"), pytest.raises(ra.RetinalignError, match=f"a.tif {IN_USE}"):
        set_aside(tmp_path, ["results.csv", "images"])
    assert contents(tmp_path) == before


def test_a_store_that_is_in_use_is_not_called_damaged(tmp_path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, timeout: connect(path, timeout=0))
    with closing(connect(tmp_path / STORE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ra.RetinalignError, match=r"locked\. Close any program"), open_store(tmp_path):
            pass


def test_a_read_only_file_stays_and_leaves_no_draft(tmp_path, monkeypatch):
    (path,) = write_files({tmp_path / "a.csv": b"old"})
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # root may write anything
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(ra.RetinalignError, match=r"a\.csv .*read-only"):
        write_files({path: b"new"}, overwrite=True)
    assert contents(tmp_path) == {path: b"old"}


def test_a_refused_array_is_not_kept_mapped_by_its_error(tmp_path, monkeypatch):
    load, maps = np.load, []

    def watched(*arguments, **options):
        maps.append(weakref.ref(mapped := load(*arguments, **options)))
        return mapped

    np.save(tmp_path / "a.npy", np.zeros(9))
    monkeypatch.setattr(np, "load", watched)
    with pytest.raises(ra.RetinalignError) as kept:
        ra.read_layer(tmp_path / "a.npy")
    assert ("shape (9,)" in str(kept.value), maps[0]()) == (True, None)
    (tmp_path / "a.npy").unlink()


def test_no_label_names_a_device_or_another_labels_file(tmp_path):
    names = file_names(["NUL.txt", "com1", "Aux .1", "LPT²", "CONOUT$", "console", "a. ", "A", '<>:"|?*'])
    assert names == ["NUL_.txt", "com1_", "Aux_ .1", "LPT²_", "CONOUT$_", "console", "a", "A-2", "_______"]
    written = write_files({tmp_path / name / f"{name}.tif": name.encode() for name in names})
    assert [path.read_bytes().decode() for path in written] == names


@pytest.mark.parametrize("name", ["NUL", "con.png", "visit:1.png", "what?.png"])
def test_a_name_that_windows_refuses_is_refused_in_words(name, as_on_windows, tmp_path):
    with pytest.raises(ra.RetinalignError, match="Windows does not allow the name"):
        write_files({tmp_path / name: b"new"}, overwrite=True)
    with pytest.raises(ra.RetinalignError, match="Windows does not allow the name"), open_store(tmp_path / name):
        pass
    assert not contents(tmp_path)


@pytest.mark.parametrize("call", ["mkdir", "resolve"])
def test_a_path_that_is_too_long_is_named_as_the_cause(call, as_on_windows, tmp_path, monkeypatch):
    def missing(*_, **__):
        raise FileNotFoundError(errno.ENOENT, "The system cannot find the path specified")

    path = tmp_path.joinpath(*["long" * 20] * 3, "a.retinalign")
    monkeypatch.setattr(Path, call, missing)
    for attempt in (
        lambda: ra.read_project(path),
        lambda: ra.write_project(path, project_of()),
        lambda: ra.run_study(ra.simulated_pairs(1), path.parent),
    ):
        with pytest.raises(ra.RetinalignError, match="too long for Windows"):
            attempt()


@pytest.mark.parametrize("error", [ValueError("path is on mount 'D:'"), OSError(0, "The network name is gone")])
def test_an_image_on_another_drive_is_stored_by_its_whole_path(error, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(os.path, "relpath", fail)
    assert relative_path(Path("a.png"), tmp_path) == (Path.cwd() / "a.png").as_posix()


@pytest.mark.parametrize("stored", ["Q:/visits/Zoë.png", "../visits/Zoë.png"])
def test_a_path_from_another_system_is_named_when_missing_and_survives_a_save(stored, tmp_path):
    path = tmp_path / "a.retinalign"
    ra.write_project(path, project_of(Pair("one", ImageLink(str(tmp_path / "x.png")))))
    path.write_bytes(before := path.read_bytes().replace(b"x.png", stored.encode()))
    project, origin = ra.read_project(path)
    with pytest.raises(ra.RetinalignError, match=r"Zoë\.png was not found in .*visits"):
        project.pairs[0].reference.load()
    ra.write_project(path, project, origin)
    assert path.read_bytes() == before


def test_a_console_that_lacks_a_letter_does_not_end_a_command(files, monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["eye", str(files[1].rename(files[1].with_stem("σ"))), "--list", "--out", "unused"]) == 0
    assert b"\\u03c3.png" in console.buffer.getvalue()


def test_a_manifest_may_give_whole_paths_with_backslashes(tmp_path):
    image = tmp_path / "in" / "Zoë.png"
    cell = str(image).replace("/", "\\")
    (tmp_path / "a.csv").write_text(f"reference,floating\n{cell},in\\Zoë.png\n", "cp1252")
    (pair,) = read_manifest(tmp_path / "a.csv")
    assert pair.reference.file == pair.floating.file == image
