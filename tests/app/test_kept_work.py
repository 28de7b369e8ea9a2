"""What a person did, set or saw stays as it was, with the image or the pair that it belongs to."""

import shutil
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolButton

import retinalign as ra
from driving import (
    LEFT,
    add_layer,
    click,
    colour_at,
    drag,
    drop,
    hiding_dialog,
    keys,
    open_tab,
    place,
    press,
    saved,
    settle,
    wait_until,
)
from retinalign.density.table import ESTIMATORS
from retinalign.display.layers import colour_table
from retinalign.model.eye import Pair
from support import fogged, miss, texture, vol_bytes, write_dicom

POINTS = [(60, 70), (320, 60), (330, 310), (70, 320), (200, 180), (120, 250)]


@pytest.fixture
def blind(window, files):
    open_tab(window.tabs, "Ground truth")
    drop(window, *files)
    settle(window)
    return window


def test_a_run_that_ends_after_an_undo_leaves_it_to_be_redone(blind, sample):
    place(blind, sample.truth, POINTS[:2])
    work = blind.ground_truth.editor.annotation
    open_tab(blind.tabs, "Register")
    assert blind.register.runner.busy
    for _ in range(2):
        keys(blind, "Ctrl+Z")
    settle(blind)
    for _ in range(2):
        blind.context.document.history.redo()
    assert (blind.ground_truth.editor.annotation, len(blind.context.document.pair.runs)) == (work, 1)


def test_a_layer_and_a_look_stay_with_their_image_and_are_saved(blind, new_window, sample, choose_file, tmp_path):
    blind.context.document.add_run(
        blind.context.document.pair,
        ra.assess(*(each.prepared for each in blind.context.pair_images.canvases), sample.truth).run,
    )
    open_tab(blind.tabs, "Register")
    np.save(tmp_path / "heights.npy", np.kron([[0.0, 1.0]], np.ones((96, 48))))
    choose_file(tmp_path / "heights.npy")
    add_layer(blind.register, "Add a map")
    settle(blind)
    QTest.keyClick(blind.register.overlay.look_menu.controls[0].brightness, Qt.Key.Key_End)
    iio.imwrite(tmp_path / "other.png", texture(0, (200, 200)))
    open_tab(blind.tabs, "Ground truth")
    drop(blind, tmp_path / "other.png", tmp_path / "other.png")
    settle(blind)
    assert blind.ground_truth.views.views["reference"].scene.images[0].look.brightness == 0
    keys(blind, "Ctrl+PgUp")
    open_tab(blind.tabs, "Register")
    reopened = new_window()
    drop(reopened, saved(blind, choose_file, tmp_path / "work.retinalign"))
    for window in (blind, reopened):
        settle(window)
        QTest.keyClick(window.register.overlay.modes.amount, Qt.Key.Key_End)
        settle(window)
        view = window.register.overlay.view
        assert colour_at(view, sample.truth((300, 190))) == tuple(colour_table("viridis")[-1])
        assert colour_at(view, (1000, 700))[1] > sample.fundus.pixels[700, 1000, 1] + 50


def test_an_slo_export_is_not_taken_for_a_map(blind, choose_file, tmp_path):
    (tmp_path / "scan.vol").write_bytes(vol_bytes(texture(0, (96, 96))))
    choose_file(tmp_path / "scan.vol")
    add_layer(blind.register, "Add a map")
    settle(blind)
    assert "scan.vol holds an SLO image and OCT scans, not a map" in blind.context.notice.text
    assert blind.context.document.sides[1].layers == ()


def test_a_project_opens_where_it_was_left_and_runs_nothing(blind, new_window, sample, choose_file, tmp_path):
    place(blind, sample.truth, POINTS[:3])
    press(blind, "Approved")
    left = blind.context.document.pair
    blind.context.document.edit("add", blind.context.document.project.with_new_pairs([Pair()]))
    reopened = new_window()
    drop(reopened, saved(blind, choose_file, tmp_path / "work.retinalign"))
    settle(reopened)
    assert (reopened.workspace.name, reopened.context.document.pair) == ("Ground truth", left)
    open_tab(reopened.tabs, "Register")
    settle(reopened)
    assert (reopened.context.document.is_modified, reopened.context.annotator.has_seen(left)) == (False, False)


def test_a_look_at_compare_is_recorded_even_after_a_restart(blind, new_window, files, sample):
    open_tab(blind.tabs, "Estimators")
    blind.estimators.setup.estimators.tick(["scott"])
    press(blind.estimators, "Compare")
    wait_until(lambda: blind.estimators.capture_page.captures)
    later = new_window()
    open_tab(later.tabs, "Ground truth")
    drop(later, *files)
    settle(later)
    place(later, sample.truth, POINTS[:2])
    assert "An automatic result had been seen" in later.ground_truth.record.history.text()


def test_rescue_is_one_path_that_ends_on_the_same_pair(window, files, sample, tmp_path):
    iio.imwrite(tmp_path / "dark.png", fogged(sample.slo.pixels, slice(None)) // 4)
    window.context.document.edit_pair("another patient", Pair())
    window.context.document.edit_pair("this one", Pair())
    drop(window, files[0], tmp_path / "dark.png")
    settle(window)
    pair = window.context.document.pair
    assert window.register.verdict.word.text() == "Failed."
    press(window, "Align by hand")
    place(window, sample.truth, POINTS[:3])
    (blue,) = [
        each
        for each in window.ground_truth.findChildren(type(window.register.run_button))
        if each.isVisible() and each.property("role") == "primary"
    ]
    assert blue.text() == "Use this alignment"
    QTest.mouseClick(blue, LEFT)
    settle(window)
    assert (window.workspace.name, window.context.document.pair.id) == ("Register", pair.id)
    assert window.register.verdict.word.text() == "Aligned by hand."
    assert miss(window.register.overlay.view.scene.pose, sample.truth) < 0.5
    assert "error" not in (window.register.verdict.details.text() + window.register.runs.item(0).text())
    window.context.document.add_run(window.context.document.pair, pair.runs[0])
    for step in ("Ctrl+PgUp", "Ctrl+PgDown"):
        keys(window, step)
        settle(window)
    assert window.register.verdict.word.text() == "Aligned by hand."


def test_enter_places_the_predicted_partner(blind, sample):
    place(blind, sample.truth, POINTS[:2])
    view = blind.ground_truth.views.views["reference"]
    view.look_at(at := tuple(sample.truth(POINTS[2])), 8)
    click(view, view.to_view(at))
    QTest.keyClick(view, Qt.Key.Key_Return)
    _, _, third = blind.ground_truth.editor.annotation.landmarks
    assert third.floating == pytest.approx(POINTS[2], abs=1)


def test_approving_unfinished_or_outlying_landmarks_asks_first(blind, sample, monkeypatch):
    questions, answers = [], [None, None, "Approve anyway"]
    monkeypatch.setattr(blind.context.dialogs, "ask", lambda text, *_, **__: questions.append(text) or answers.pop(0))
    place(blind, sample.truth, POINTS)
    place(blind, sample.truth.displaced((0, 0), 60, 0), [(250, 100)])
    blind.ground_truth.editor.place("floating", (9, 9))
    for text in ("Approved", "Approve and next pair"):
        press(blind, text)
        assert (blind.ground_truth.editor.annotation.approved, blind.ground_truth.record.approved.isChecked()) == (
            False,
            False,
        )
    press(blind, "Approved")
    assert (
        questions
        == ["Unfinished: landmark 8. At odds with the rest: landmark 7. Approve the alignment all the same?"] * 3
    )
    assert "✔" in blind.navigator.place.text()
    blind.ground_truth.editor.set_annotator("Second")
    assert "✔" not in blind.navigator.place.text()


def test_dragging_starts_at_the_known_scale_or_at_equal_sizes(window, files):
    open_tab(window.tabs, "Ground truth")
    drop(window, files[1], files[1])
    settle(window)
    assert window.ground_truth.editor.placement.scale == pytest.approx(1)
    (manifest := files[0].with_name("pairs.csv")).write_text("reference,floating,scale\neye_fundus.bmp,eye_slo.png,1.3")
    drop(window, manifest)
    settle(window)
    settle(window)
    assert window.ground_truth.editor.placement.scale == pytest.approx(1.3)


def test_a_tick_toggles_by_its_square_its_text_and_the_space_bar(window):
    open_tab(window.tabs, "Study")
    ticks = window.study.plan.lists["preset"]
    line, states = ticks.visualItemRect(ticks.item(0)), []
    for at in (QPoint(9, line.center().y()), QPoint(9, line.center().y()), line.center()):
        QTest.mouseClick(ticks.viewport(), LEFT, pos=at)
        states.append(bool(ticks.ticked))
    QTest.keyClick(ticks, Qt.Key.Key_Space)
    assert [*states, bool(ticks.ticked)] == [False, True, False, True]


def test_every_binning_rule_is_in_view_when_its_list_opens(window):
    box = window.register.form.lists["estimator"]
    QTest.mouseClick(box, LEFT)
    popup = QApplication.activePopupWidget()
    inside = {each.text() for each in popup.findChildren(QToolButton) if popup.rect().contains(each.geometry())}
    assert inside == {each.label for each in ESTIMATORS.values()}
    assert popup.height() < 500
    press(popup, "Isocontour, 256 bins")
    assert window.register.form.settings.estimator == "isocontour:256"


def test_an_earlier_studys_folder_shows_its_pairs_settings_and_results(window, choose_file, tmp_path):
    settings = ra.cross(estimator="sturges", seed=7, model="affine")
    study = ra.run_study(ra.simulated_pairs(1), tmp_path / "study", settings, workers=1)
    open_tab(window.tabs, "Study")
    choose_file(tmp_path / "study")
    press(window, "Results folder…")
    settle(window)
    space = window.study
    assert (space.tabs.pair_table.lines[1][1], space.tabs.summary.lines) == ("simulated-1", study.table())
    assert (space.plan.lists["estimator"].ticked, space.plan.settings()) == (["sturges"], settings)
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "version-1-study", tmp_path / "old")
    drop(window, tmp_path / "old")
    settle(window)
    assert "reliable" in space.tabs.results.lines[1]


def test_the_first_export_shows_what_is_hidden_and_takes_corrections(window, files, sample, choose_file, tmp_path):
    write_dicom(tmp_path / "slo.dcm", sample.slo.pixels, BurnedInAnnotation="YES")
    drop(window, files[0], tmp_path / "slo.dcm")
    settle(window)
    choose_file(tmp_path / "first.png")
    keys(window, "Ctrl+E")
    press(hiding_dialog(window), "Cancel")
    settle(window)
    assert not (tmp_path / "first.png").exists()
    keys(window, "Ctrl+E")
    dialog = hiding_dialog(window)
    assert "The SLO file says that text is written on its image" in dialog.doubt.text()
    view = dialog.views[0]
    settle(window)
    plain = colour_at(view, (1000, 700))
    drag(view, view.to_view((900, 600)), view.to_view((1200, 800)))
    press(dialog, "Restore")
    drag(view, view.to_view((1100, 550)), view.to_view((1250, 850)))
    assert colour_at(view, (1000, 700))[2] > plain[2] + 50
    press(dialog, "Continue")
    settle(window)
    choose_file(tmp_path / "second.png")
    keys(window, "Ctrl+E")
    settle(window)
    for name in ("first.png", "second.png"):
        picture = iio.imread(tmp_path / name)
        assert (picture[700, 1000].tolist(), picture[700, 1150].tolist()) == (
            [0, 0, 0],
            sample.fundus.pixels[700, 1150].tolist(),
        )
