import logging
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import imageio.v3 as iio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

import retinalign as ra
from driving import drop, keys, open_tab, press, settle, wait_until
from retinalign.model.eye import Pair
from retinalign.model.mark import Mark
from retinalign.model.project import Project
from retinalign.model.sample import sample_eye
from retinalign.storage.project_file import write_autosave
from retinalign_app import project_actions
from retinalign_app.document.preferences import log_path
from retinalign_app.jobs import autosave
from retinalign_app.jobs.pair_images import SIDES
from retinalign_app.launch import log_handler


@pytest.fixture
def edited(window, files):
    open_tab(window.tabs, "Ground truth")
    drop(window, *files)
    settle(window)
    window.ground_truth.editor.place("reference", (10, 20))
    return window


@pytest.fixture
def saved(edited, choose_file, tmp_path):
    choose_file(tmp_path / "work")
    keys(edited, "Ctrl+S")
    settle(edited)
    return tmp_path / "work.retinalign"


def answer(text):
    QTimer.singleShot(0, lambda: press(QApplication.activeModalWidget(), text))


points = st.tuples(st.floats(0, 380), st.floats(0, 380))
edits = st.one_of(
    st.tuples(st.just("place"), st.sampled_from(SIDES), points),
    st.tuples(st.sampled_from(["delete", "toggle", "nudge"]), st.integers(0, 3), points),
    st.tuples(st.sampled_from(["drag", "clear", "run", "import", "approve"]), st.none(), points),
    st.tuples(st.sampled_from(["notes", "annotator"]), st.text(max_size=8), st.none()),
)


def test_any_edits_undo_to_the_start_redo_to_the_end_and_survive_saving(edited, result, tmp_path):
    document, editor, start = edited.context.document, edited.ground_truth.editor, edited.context.document.project

    @given(st.lists(edits, max_size=20))
    def check(sequence):
        document.reset(start)
        for kind, which, point in sequence:
            editor.select(which if isinstance(which, int) else None)
            {
                "place": lambda which=which, point=point: editor.place(which, point),
                "nudge": lambda point=point: (
                    editor.selected is None or editor.place("floating", point, editor.selected, "nudge")
                ),
                "delete": editor.delete_selected,
                "toggle": editor.toggle,
                "drag": lambda point=point: editor.drag_to(editor.placement.moved(*point), "drag"),
                "clear": editor.clear,
                "run": lambda: document.add_run(document.pair, result.run),
                "import": lambda point=point: editor.set_landmarks("import", (ra.Landmark(point, point),)),
                "approve": lambda: editor.change("approve", approved=True),
                "notes": lambda which=which: editor.change("notes", "notes", notes=which),
                "annotator": lambda which=which: editor.set_annotator(which),
            }[kind]()
        end = document.project
        document.history.setIndex(0)
        assert (document.project, document.is_modified) == (start, False)
        document.history.setIndex(document.history.count())
        assert document.project == end
        ra.write_project(tmp_path / "any.retinalign", end, overwrite=True)
        assert ra.read_project(tmp_path / "any.retinalign")[0] == end

    check()


def test_a_saved_project_opens_in_another_window(edited, saved, new_window):
    assert not edited.isWindowModified()
    other = new_window()
    open_tab(other.tabs, "Ground truth")
    recent = other.context.preferences.recent_projects
    drop(other, *recent)
    settle(other)
    assert (other.context.document.project, recent) == (edited.context.document.project, [saved])
    assert other.context.pair_images.canvases is not None


def test_marks_on_the_sample_are_not_dropped_unasked(window):
    document = window.context.document
    document.edit("open", ra.Project(eyes=(eye := sample_eye(),)))
    document.edit_image("mark", eye.images[0].link, marks=(Mark("pin", "pin", 1, (((5.0, 5.0),),)),))
    answer("Cancel")
    window.close()
    assert window.isVisible()


def test_closing_with_changes_asks_first(edited, choose_file, tmp_path):
    answer("Cancel")
    edited.close()
    assert edited.isVisible()
    choose_file(tmp_path / "late.retinalign")
    answer("Save")
    edited.close()
    wait_until(lambda: not edited.isVisible())
    assert ra.read_project(tmp_path / "late.retinalign")[0] == edited.context.document.project
    assert not list((tmp_path / "home" / "autosave").iterdir())


def test_unsaved_work_is_recovered_but_never_taken_from_a_live_window(edited, new_window):
    project, copy = edited.context.document.project, edited.projects.autosave.path
    wait_until(lambda: copy.exists() and ra.read_project(copy)[0] == project)
    later = new_window()
    assert not later.projects.recover()
    edited.shut_down(discard=False)
    assert later.projects.recover()
    assert (later.context.document.project, later.context.document.is_modified) == (project, True)
    assert "recovered" in later.context.notice.text


def test_an_autosave_that_another_program_holds_waits_for_the_next_start(new_window, held_open):
    window = new_window()
    copy = window.projects.autosave.path.with_stem("abandoned")
    write_autosave(copy, Project(), None)
    with held_open(copy):
        assert not window.projects.recover()
    assert window.projects.recover()


def test_the_log_rotates_while_a_second_window_has_it_open(held_open):
    log_path().parent.mkdir()
    log_path().write_bytes(b"old " * 80_000)
    with held_open(log_path()), closing(log_handler()) as handler:
        handler.handle(logging.makeLogRecord({"msg": "σ"}))
    assert log_path().read_text("utf-8") == "σ\n"
    assert log_path().with_suffix(".log.1").stat().st_size == 320_000


def test_a_conflict_a_closed_folder_and_a_damaged_file_cost_nothing(edited, saved, choose_file, tmp_path):
    document, notice = edited.context.document, edited.context.notice
    edited.ground_truth.editor.place("floating", (30, 40))
    work = document.project
    ra.write_project(saved, Project(), overwrite=True)
    keys(edited, "Ctrl+S")
    settle(edited)
    assert "another window" in notice.text
    assert ra.read_project(saved)[0] == Project()
    choose_file(saved / "not a folder.retinalign")
    press(notice, "Save as…")
    settle(edited)
    assert "could not be written" in notice.text
    (tmp_path / "bad.retinalign").write_text("{")
    drop(edited, tmp_path / "bad.retinalign")
    settle(edited)
    assert "bad.retinalign is damaged" in notice.text
    assert (document.project, document.is_modified) == (work, True)


def test_a_missing_image_is_located_and_a_changed_one_noticed(saved, new_window, files, choose_file, tmp_path):
    moved = files[1].rename(tmp_path / "renamed.png")
    iio.imwrite(files[0], iio.imread(files[0]) // 2)
    window = new_window()
    open_tab(window.tabs, "Ground truth")
    drop(window, saved)
    settle(window)
    assert "eye_fundus.bmp has changed" in window.context.notice.text
    press(window, "Use it as it is now")
    settle(window)
    assert "eye_slo.png was not found" in window.context.notice.text
    choose_file(moved)
    press(window, "Locate…")
    settle(window)
    assert window.context.pair_images.canvases is not None
    assert window.ground_truth.editor.annotation.landmarks[0].reference == (10, 20)


def test_killing_at_random_moments_leaves_whole_files_with_all_that_was_saved(tmp_path):
    def kept(home):
        notes = (ra.read_project(path)[0].pairs[0].annotations[0].notes for path in home.rglob("*.retinalign"))
        return max(map(int, notes), default=0)

    def edit_and_kill(seed):
        chance, home = random.Random(seed), tmp_path / str(seed)
        # Some save all the time, so that a kill lands inside a save; others never, and rest on the autosave.
        saves_every = (1, 20, 10**6)[seed % 3]
        command = [
            sys.executable,
            Path(__file__).with_name("editing_process.py"),
            home / "a.retinalign",
            str(saves_every),
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | {"RETINALIGN_HOME": str(home)}, text=True
        ) as process:
            # The edits never pause, so an autosave that waited for a pause would never come.
            lines = [process.stdout.readline()]
            while not any(home.rglob("*.retinalign")):
                lines.append(process.stdout.readline())
                assert len(lines) < 3000
            time.sleep(chance.uniform(0, 0.6))
            process.kill()
            words = [line.split() for line in [*lines, *process.stdout] if line.endswith("\n")]
        saved, edited = (max((int(n) for word, n in words if word == kind), default=1) for kind in ("saved", "edited"))
        return saved <= kept(home) <= edited

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(edit_and_kill, range(6))) == [True] * 6


def test_work_is_recovered_though_a_power_cut_left_its_lock_empty(edited, new_window):
    project, copy = edited.context.document.project, edited.projects.autosave.path
    wait_until(lambda: copy.exists() and ra.read_project(copy)[0] == project)
    edited.shut_down(discard=False)
    copy.with_suffix(".lock").touch()
    later = new_window()
    assert later.projects.recover()
    assert (later.context.document.project, later.workspace.name) == (project, "Ground truth")


def test_requests_during_a_slow_save_wait_for_it(edited, saved, monkeypatch):
    gate, write = threading.Event(), project_actions.write_project
    monkeypatch.setattr(project_actions, "write_project", lambda *a, **k: gate.wait(30) and write(*a, **k))
    keys(edited, "Ctrl+S")
    edited.ground_truth.editor.place("floating", (30, 40))
    work = edited.context.document.project
    keys(edited, "Ctrl+S")
    keys(edited, "Ctrl+N")
    gate.set()
    settle(edited)
    assert ra.read_project(saved)[0] == work
    assert (edited.context.document.project, edited.context.document.path) == (Project(), None)


def test_a_failed_autosave_is_reported_and_tried_again(window, monkeypatch):
    def fail(*_):
        monkeypatch.setattr(autosave, "write_autosave", write)
        raise ra.RetinalignError("The disk is full.")

    write = autosave.write_autosave
    monkeypatch.setattr(autosave, "write_autosave", fail)
    window.context.document.edit_pair("add", Pair())
    wait_until(window.projects.autosave.path.exists)
    assert "Autosave is not working" in window.context.notice.text


def test_looking_at_register_keeps_what_can_be_redone(edited):
    keys(edited, "Ctrl+Z")
    open_tab(edited.tabs, "Register")
    settle(edited)
    edited.context.document.history.redo()
    assert edited.ground_truth.editor.annotation.landmarks[0].reference == (10, 20)


def test_an_image_that_comes_back_is_loaded_again(saved, new_window, files, choose_file, tmp_path):
    files[1].rename(tmp_path / "away")
    window = new_window()
    drop(window, saved)
    settle(window)
    choose_file((tmp_path / "away").rename(files[1]))
    press(window, "Locate…")
    settle(window)
    assert window.context.pair_images.canvases is not None
