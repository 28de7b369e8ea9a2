import csv
from unittest import mock

import imageio.v3 as iio
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import retinalign as ra
from driving import LEFT, click, drop, keys, menu_entry, open_tab, pick, press, saved, settle, wait_until
from retinalign.study.pairs import Pairing


@pytest.fixture
def compare(window):
    open_tab(window.tabs, "Estimators")
    window.context.open_sample()
    settle(window)
    press(window, "None")
    ticks = window.estimators.setup.estimators
    for row in (0, 5):
        QTest.mouseClick(ticks.viewport(), LEFT, pos=ticks.visualItemRect(ticks.item(row)).center())
    window.estimators.setup.starts.setValue(16)
    return window.estimators


def test_compare_pressed_right_after_a_change_runs_once(compare, window, qtbot):
    compare.setup.starts.setValue(9)
    with mock.patch.object(compare.capturer, "start", wraps=compare.capturer.start) as start:
        press(compare, "Compare")
        qtbot.wait(400)
        settle(window)
    assert (start.call_count, len(compare.capture_page.captures)) == (1, 2)


def test_capture_maps_mark_each_start_replay_one_and_are_kept(compare, window, new_window, choose_file, tmp_path):
    press(compare, "Compare")
    settle(window)
    page, pair = compare.capture_page, window.context.document.pair
    scott, picture = page.maps["scott"], page.maps["scott"].grab().toImage()
    assert (pair.captures, [len(each.attempts) for each in pair.captures]) == (tuple(page.captures), [16, 16])
    for attempt in scott.capture.attempts:
        drawn = picture.pixelColor(scott.position_of(attempt.start).toPoint())
        assert (drawn.name() == "#ffffff") == (attempt.outcome == "reached")
    assert {line[1].split()[0] for line in page.table.lines[1:]} == {
        f"{100 * each.success:.0f}" for each in page.captures
    }
    index = int(np.argmax(np.hypot(*scott.capture.starts.T) * scott.capture.reached))
    click(scott, scott.position_of(scott.capture.starts[index]))
    settle(window)
    replay, truth = compare.replay_page, pair.ground_truth.transform
    for key, shift in ((Qt.Key.Key_Home, scott.capture.starts[index]), (Qt.Key.Key_End, scott.capture.ends[index])):
        QTest.keyClick(replay.replay.position, key)
        assert replay.overlay.view.scene.pose((9, 9)) - truth((9, 9)) == pytest.approx(shift, abs=1.5)
    menu_entry(window.context.figure_width.actions(), "One column").trigger()
    choose_file(tmp_path / "maps.png")
    keys(window, "Ctrl+E")
    settle(window)
    assert iio.imread(tmp_path / "maps.png").shape[1] == pytest.approx(85 / 25.4 * 600, abs=1)
    drop(reopened := new_window(), saved(window, choose_file, tmp_path / "work.retinalign"))
    settle(reopened)
    assert (reopened.estimators.capture_page.captures, reopened.estimators.capture_page.ranking) == (
        page.captures,
        page.ranking,
    )


def test_cards_fill_in_on_shared_axes_and_the_table_sorts(compare, window, choose_file, tmp_path):
    page = compare.cards_page
    open_tab(compare.tabs.tabBar(), "Cards")
    press(compare, "Compare")
    wait_until(lambda: len(page.plot.curves) == 2)
    scott, sturges = page.cards
    assert ([view.card for view in page.grid.views.values()], scott.origin) == ([scott, sturges], "ground truth")
    assert np.array_equal(scott.surface.x, sturges.surface.x)
    assert np.array_equal(page.plot.curves[1].yData, sturges.cut.y[np.isfinite(sturges.cut.y)])
    header = page.table.horizontalHeader()
    QTest.mouseClick(header.viewport(), LEFT, pos=QPoint(header.sectionViewportPosition(3) + 15, 5))
    assert [line[0] for line in page.table.lines[1:]] == ["Sturges", "Scott"]
    wait_until(lambda: page.grid.views["Sturges"].x() < page.grid.views["Scott"].x())
    QTest.mouseClick(page.grid.views["Sturges"], LEFT)
    for text in ("All cuts", "All surfaces", "Table", "The enlarged card", "Ranking", "Success"):
        choose_file(tmp_path / f"{text}.csv")
        menu_entry(compare.export_entries, text).trigger()
        settle(window)
        assert all(word in (tmp_path / f"{text}.csv").read_text("utf-8") for word in ("Sturges", "Legg et al. preset"))


def test_the_noise_slider_clears_the_maps_and_runs_them_again(compare, window):
    press(compare, "Compare")
    settle(window)
    clean = np.nanmax(compare.capture_page.captures[0].surface)
    QTest.keyClick(compare.setup.noise, Qt.Key.Key_End)
    assert compare.capture_page.captures == []
    wait_until(lambda: len(compare.capture_page.ranking) == 3)
    assert np.nanmax(compare.capture_page.captures[0].surface) < clean * 0.75
    assert "noise of variance 0.8" in compare.capture_page.note.text()


def test_one_click_draws_a_papers_figure_and_another_pair_clears_it(compare, window, files):
    open_tab(compare.tabs.tabBar(), "The papers' figures")
    press(compare, "Legg 5: MI against x shift")
    wait_until(lambda: compare.figures_page.view.image is not None)
    assert len(compare.figures_page.view.figure.panels) == 6
    drop(window, *files)
    settle(window)
    assert compare.figures_page.view.figure is None


def test_a_study_pauses_resumes_and_opens_its_pairs(window, choose_file, tmp_path):
    space = window.study
    open_tab(window.tabs, "Study")
    space.show_pairing(Pairing(ra.simulated_pairs(3)))
    choose_file(tmp_path / "out")
    press(space, "Run")
    wait_until(lambda: space.tabs.results.model().rowCount() > 0)
    press(space, "Pause")
    assert space.tabs.study is None
    press(space, "Resume")
    settle(window)
    assert dict(zip(*space.tabs.summary.lines, strict=True))["Aligned"] == 3
    with (tmp_path / "out" / "results.csv").open(encoding="utf-8") as lines:
        assert len(list(csv.DictReader(lines))) == space.tabs.results.model().rowCount() == 3
    open_tab(space.tabs.tabBar(), "Box plot")
    choose_file(tmp_path / "boxes.svg")
    keys(window, "Ctrl+E")
    settle(window)
    assert "Regerr (px)" in (tmp_path / "boxes.svg").read_text("utf-8")
    open_tab(space.tabs.tabBar(), "Contact sheet")
    first = space.tabs.sheet.model().index(0)
    for act in (QTest.mouseClick, QTest.mouseDClick):
        act(space.tabs.sheet.viewport(), LEFT, pos=space.tabs.sheet.visualRect(first).center())
    settle(window)
    assert window.workspace.name == "Register"
    assert [run.assessment.evidence for run in window.context.document.pair.runs] == [
        min(row.evidence for row in space.tabs.study.rows)
    ]


def test_a_dropped_folder_shows_its_pairing_and_leads_into_annotate(window, files, tmp_path):
    for name in ("second_fundus.bmp", "second_slo.png", "stray_slo.png"):
        (tmp_path / name).write_bytes(files["slo" in name].read_bytes())
    open_tab(window.tabs, "Ground truth")
    drop(window, tmp_path)
    settle(window)
    assert (window.workspace.name, len(window.context.document.project.pairs)) == ("Ground truth", 2)
    assert "stray_slo.png" in window.context.notice.text
    keys(window, "Ctrl+Z")
    open_tab(window.tabs, "Study")
    drop(window, tmp_path)
    settle(window)
    assert [line[1] for line in window.study.tabs.pair_table.lines[1:]] == ["eye", "second", "Unmatched"]
    press(window, "Annotate these pairs")
    settle(window)
    editor, document = window.ground_truth.editor, window.context.document
    editor.drag_to(editor.placement.transform)
    press(window, "Approve and next pair")
    assert (document.project.pairs[0].ground_truth.approved, document.pair.floating.name) == (True, "second_slo.png")


def test_a_capture_study_runs_against_the_chosen_baseline(window, choose_file, tmp_path):
    space = window.study
    open_tab(window.tabs, "Study")
    space.show_pairing(Pairing(ra.simulated_pairs(1)))
    pick(space.plan.kind, "capture")
    space.plan.lists["estimator"].tick(["scott", "fixed:4"])
    QTest.keyClick(space.plan.baseline, Qt.Key.Key_Down)
    choose_file(tmp_path / "out")
    with mock.patch("retinalign.study.lanes.CORES", 1):
        press(space, "Run")
        settle(window)
    assert space.tabs.differences.lines[1][:2] == ("Legg et al.: Scott, simplex", "Legg et al.: 4 fixed bins, simplex")
    assert {line[3] for line in space.tabs.summary.lines[1:]} == {
        round(100 * row.capture.success, 1) for row in space.tabs.captures.rows
    }
    drop(window, tmp_path / "out")
    settle(window)
    assert window.context.notice.text.startswith("These are a capture study's tables.")
