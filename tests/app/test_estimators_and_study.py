import csv

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import retinalign as ra
from driving import LEFT, drop, keys, menu_entry, open_tab, pick, press, settle, wait_until
from retinalign.study.pairs import Pairing


@pytest.fixture
def compare(window):
    open_tab(window.tabs, "Estimators")
    window.context.open_sample()
    settle(window)
    press(window, "None")
    ticks = window.estimators.estimators
    for row in (0, 5):
        QTest.mouseClick(ticks.viewport(), LEFT, pos=ticks.visualItemRect(ticks.item(row)).center())
    return window.estimators


def test_cards_fill_in_on_shared_axes_and_the_table_sorts(compare, window, choose_file, tmp_path):
    pick(compare.lists["preset"], "automatic")
    press(compare, "Compare")
    wait_until(lambda: len(compare.cards) == 2)
    wait_until(lambda: compare.plot.panel and len(compare.plot.panel.series) == 2)
    scott, sturges = compare.cards
    assert "hardly differ" in compare.heading.text()
    assert [view.card for view in compare.grid.views.values()] == [scott, sturges]
    assert np.array_equal(scott.surface.x, sturges.surface.x)
    assert np.array_equal(compare.plot.curves[1].yData, sturges.cut.y, equal_nan=True)
    assert max(card.errors.landmark_mean for card in compare.cards) < 0.5
    header = compare.table.horizontalHeader()
    QTest.mouseClick(header.viewport(), LEFT, pos=QPoint(header.sectionViewportPosition(3) + 15, 5))
    assert [line[0] for line in compare.table.lines[1:]] == ["Sturges", "Scott"]
    wait_until(lambda: compare.grid.views["Sturges"].x() < compare.grid.views["Scott"].x())
    QTest.mouseClick(compare.grid.views["Sturges"], LEFT)
    wait_until(lambda: compare.card_view.image is not None)
    for text in ("All cuts", "All surfaces", "Table", "The enlarged card"):
        choose_file(tmp_path / f"{text}.csv")
        menu_entry(compare.export_entries, text).trigger()
        settle(window)
        assert all(word in (tmp_path / f"{text}.csv").read_text("utf-8") for word in ("Sturges", "Automatic preset"))


def test_the_noise_slider_clears_the_cards_and_runs_them_again(compare):
    press(compare, "Compare")
    wait_until(lambda: len(compare.cards) == 2)
    clean = np.nanmax(compare.cards[0].surface.values)
    QTest.keyClick(compare.noise, Qt.Key.Key_End)
    assert compare.cards == []
    wait_until(lambda: len(compare.cards) == 2)
    assert np.nanmax(compare.cards[0].surface.values) < clean / 2
    assert "noise of variance 0.8" in compare.cards[0].conditions


def test_one_click_draws_a_papers_figure_and_another_pair_clears_it(compare, window, files):
    open_tab(compare.tabs.tabBar(), "The papers' figures")
    press(compare, "Legg 5: MI against x shift")
    wait_until(lambda: compare.figure_view.image is not None)
    assert len(compare.figure_view.figure.panels) == 6
    drop(window, *files)
    settle(window)
    assert compare.figure_view.figure is None


def test_a_study_pauses_resumes_and_opens_its_pairs(window, choose_file, tmp_path):
    space = window.study
    open_tab(window.tabs, "Study")
    space.show_pairing(Pairing(ra.simulated_pairs(4)))
    choose_file(tmp_path / "out")
    press(space, "Run")
    wait_until(lambda: space.tabs.results.model().rowCount() > 0)
    press(space, "Pause")
    assert space.tabs.study is None
    press(space, "Resume")
    settle(window)
    assert dict(zip(*space.tabs.summary.lines, strict=True))["Aligned"] == 4
    with (tmp_path / "out" / "results.csv").open(encoding="utf-8") as lines:
        assert len(list(csv.DictReader(lines))) == space.tabs.results.model().rowCount() == 4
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
