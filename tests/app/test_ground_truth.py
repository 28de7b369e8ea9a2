import dataclasses
import os
import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

import retinalign as ra
from driving import click, drag, drop, keys, open_tab, pick, press, settle
from retinalign.storage.landmark_files import LANDMARK_FORMATS
from retinalign_app.workspaces.ground_truth.agreement import AgreementDialog
from support import Wobble, miss, texture

SHIFT = Qt.KeyboardModifier.ShiftModifier
POINTS = [(60, 70), (320, 60), (330, 310), (70, 320), (200, 180), (120, 250)]


@pytest.fixture
def space(window, files):
    open_tab(window.tabs, "Ground truth")
    drop(window, *files)
    settle(window)
    return window.ground_truth


def click_at(view, point, zoom=None):
    if zoom:
        view.look_at((point[0] + 0.7, point[1] - 0.4), zoom)
    click(view, view.to_view(tuple(point)))


def place_pairs(space, truth, points, zoom=None):
    for index, point in enumerate(points):
        clicks = [("reference", truth(point)), ("floating", point)]
        for side, at in clicks[:: 1 if index % 2 else -1]:
            click_at(space.views.views[side], at, zoom)


@pytest.mark.parametrize("screen_pixels", [1, 3, 7, 15, 31])
def test_precision_a_click_on_a_pixels_centre_is_stored_as_that_pixel(screen_pixels, window, tmp_path):
    """The pixel is found in a picture of the view, not through the view's own arithmetic."""
    pixels = np.dstack([texture(0, (120, 150)) // 2 + 20] * 3)
    pixels[47, 83] = (255, 0, 255)
    iio.imwrite(tmp_path / "marked.png", pixels)
    open_tab(window.tabs, "Ground truth")
    drop(window, tmp_path / "marked.png", tmp_path / "marked.png")
    settle(window)
    for side, view in window.ground_truth.views.views.items():
        ratio = view.devicePixelRatioF()
        assert ratio == float(os.environ.get("QT_SCALE_FACTOR", 1))
        # Off-centre, and so that the image's pixels begin on the screen's.
        halves = [(round(size * ratio) + 1) % 2 / 2 / screen_pixels for size in (view.width(), view.height())]
        view.look_at((80 + halves[0], 49 + halves[1]), screen_pixels / ratio)
        view.zoom, view.pointer = screen_pixels / ratio, None
        view.show_scene(view.scene)
        settle(window)
        picture = view.grab().toImage()
        shown = np.array(picture.constBits()).reshape(picture.height(), -1, 4).astype(int)
        rows, columns = np.nonzero((shown[..., 0] - shown[..., 1] > 200) & (shown[..., 2] > 200))
        click(view, QPointF(columns.mean(), rows.mean()) / ratio)
        assert getattr(window.ground_truth.editor.annotation.landmarks[0], side) == pytest.approx((83, 47), abs=0.05)


def test_precision_landmarks_recover_a_planted_transform(space, sample):
    place_pairs(space, sample.truth, POINTS, 10)
    assert miss(space.editor.annotation.transform, sample.truth) < 0.1


def test_precision_dragging_recovers_a_planted_transform(space, sample):
    press(space, "Drag")
    view = space.overlay.view
    for closeness in (0.3, 2, 16):
        for point, modifiers in ((POINTS[0], Qt.KeyboardModifier.NoModifier), (POINTS[2], SHIFT)):
            now, wanted = space.editor.placement.transform(point), sample.truth(point)
            view.look_at(tuple(wanted), closeness)
            drag(view, view.to_view(tuple(now)), view.to_view(tuple(wanted)), modifiers)
    assert miss(space.editor.annotation.transform, sample.truth) < 0.1


@pytest.mark.skipif("QT_SCALE_FACTOR" in os.environ, reason="this is that run")
def test_the_same_at_a_device_pixel_ratio_of_2():
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-n0", "-p", "no:cacheprovider", "-k", "precision"]
    done = subprocess.run(
        command, env=os.environ | {"QT_SCALE_FACTOR": "2"}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout


def test_handles_keys_and_fields_move_the_slo(space):
    press(space, "Drag")
    view, start = space.overlay.view, space.editor.placement
    centre = view.to_view(start.centre)
    drag(view, view.to_view(start.corners[2]), centre + (view.to_view(start.corners[2]) - centre) / 2)
    top = view.to_view(space.drag_tool.turn_handle(space.editor.placement))
    drag(view, top, centre + QPointF(100, -100))
    moved = space.editor.placement
    assert (moved.scale / start.scale, moved.angle / 45, *moved.centre) == pytest.approx(
        (0.5, 1, *start.centre), abs=0.02
    )
    QTest.keyClick(view, Qt.Key.Key_Right)
    QTest.keyClick(view, Qt.Key.Key_Up, SHIFT)
    QTest.keyClicks(view, "]]")
    place = space.editor.placement
    assert (*place.centre, place.angle) == pytest.approx(
        (moved.centre[0] + 1, moved.centre[1] - 0.1, moved.angle + 0.2)
    )
    space.fields.fields[3].selectAll()
    QTest.keyClicks(space.fields.fields[3], "1.25")
    QTest.keyClick(space.fields.fields[3], Qt.Key.Key_Return)
    assert (space.editor.placement.scale, space.editor.placement.angle) == pytest.approx((1.25, place.angle))


def test_three_clicks_on_one_image_wait_for_their_partners_in_order(space, sample):
    for point in POINTS[:3]:
        click_at(space.views.views["floating"], point)
    assert space.editor.annotation.transform is None
    assert "point 1 in the Fundus" in space.hint.text()
    for point in POINTS[:2]:
        click_at(space.views.views["reference"], sample.truth(point), 8)
    assert space.editor.annotation.predicted("reference") == pytest.approx(sample.truth(POINTS[2]), abs=3)
    assert not space.editor.annotation.transform.is_mirrored


def test_collinear_points_say_what_is_needed(space, sample):
    place_pairs(space, sample.truth, [(50, 50), (150, 150), (300, 300)], 8)
    pick(space.model, "affine")
    assert "one line" in space.fit_text.text()
    assert space.preview.view.scene is None


def test_an_outlier_is_flagged_and_the_fit_follows_every_edit(space, sample, window):
    place_pairs(space, sample.truth, POINTS, 8)
    view, good = space.views.views["reference"], space.editor.annotation
    view.look_at(good.landmarks[4].reference, 2)
    at = view.to_view(good.landmarks[4].reference)
    drag(view, at, at + QPointF(50, 0))
    assert space.table.lines[5][2] == "⚠ outlier"
    assert miss(space.preview.view.scene.pose, sample.truth) > 2
    QTest.keyClick(view, Qt.Key.Key_Space)
    assert miss(space.preview.view.scene.pose, sample.truth) < 0.3
    QTest.keyClick(view, Qt.Key.Key_Delete)
    assert len(space.editor.annotation.landmarks) == 5
    press(space, "Clear")
    assert space.preview.view.scene is None
    for _ in range(4):
        keys(window, "Ctrl+Z")
    assert space.editor.annotation == good


def test_a_drag_overrides_the_landmarks_until_they_are_chosen_again(space, sample):
    place_pairs(space, sample.truth, POINTS[:3], 8)
    fitted = space.editor.annotation.transform
    press(space, "Drag")
    QTest.keyClick(space.overlay.view, Qt.Key.Key_Right)
    press(space, "Landmarks")
    assert miss(space.editor.annotation.transform, fitted) == pytest.approx(1)
    assert "not these landmarks" in space.fit_text.text()
    press(space, "Use the landmarks instead")
    assert space.editor.annotation.transform == fitted


def test_the_views_follow_each_other(space, sample):
    place_pairs(space, sample.truth, POINTS[:3], 8)
    fundus, slo = space.views.views.values()
    drag(slo, QPointF(30, 30), QPointF(90, 140))
    assert fundus.centre.toTuple() == pytest.approx(sample.truth(slo.centre.toTuple()), abs=0.5)
    assert slo.zoom / fundus.zoom == pytest.approx(sample.truth.scale_at((0, 0)), rel=0.01)


def test_annotating_is_blind_and_records_when_it_is_not(registered):
    space, automatic = registered.ground_truth, registered.register.run.transform
    open_tab(registered.tabs, "Ground truth")
    assert space.preview.view.scene is None
    press(space, "Drag")
    assert miss(space.overlay.view.scene.pose, automatic) > 50
    space.show_automatic.trigger()
    assert (space.editor.annotation.saw_automatic, space.editor.annotation.from_automatic) == (True, False)
    press(space, "Start from the automatic result")
    assert (space.editor.annotation.from_automatic, space.editor.annotation.transform) == (True, automatic)


def test_two_annotators_see_their_disagreement_and_an_edit_ends_approval(space, sample):
    place_pairs(space, sample.truth, POINTS[:3], 10)
    press(space, "Approved")
    QTest.keyClicks(space.record.notes, "hazy")
    assert (space.editor.annotation.approved, space.editor.annotation.notes) == (True, "hazy")
    space.record.annotator.selectAll()
    QTest.keyClicks(space.record.annotator, "Second")
    QTest.keyClick(space.record.annotator, Qt.Key.Key_Return)
    assert space.editor.annotation.landmarks == ()
    place_pairs(space, sample.truth.displaced((0, 0), 3, 4), POINTS[:3], 10)
    assert "px" not in space.record.others.text()
    press(space, "Approved")
    assert "(approved): 5.0 px from yours" in space.record.others.text()
    QTest.keyClick(space.views.views["reference"], Qt.Key.Key_Left)
    assert not space.editor.annotation.approved


@pytest.mark.parametrize("kind", LANDMARK_FORMATS)
def test_landmarks_go_out_and_come_back_and_an_import_can_be_undone(kind, space, sample, window, choose_file, tmp_path):
    place_pairs(space, sample.truth, POINTS[:3])
    placed = space.editor.annotation.transform
    choose_file(tmp_path / "marks.txt", kind=LANDMARK_FORMATS[kind])
    for text in ("Export…", "Clear", "Import…"):
        press(space, text)
        settle(window)
    assert ("Pt-0" in (tmp_path / "marks.txt").read_text()) == (kind == "bigwarp")
    assert miss(space.preview.view.scene.pose, placed) < 1e-4
    keys(window, "Ctrl+Z")
    assert space.editor.annotation.landmarks == ()


def test_landmarks_of_other_images_are_refused(space, window, choose_file, tmp_path):
    ra.write_landmarks(tmp_path / "other.csv", [ra.Landmark((100, 100), (900, 900))])
    choose_file(tmp_path / "other.csv")
    press(space, "Import…")
    settle(window)
    assert "outside the SLO" in window.context.notice.text


def test_a_manual_alignment_stands_as_the_result_or_starts_a_refinement(space, sample, window):
    place_pairs(space, sample.truth.displaced((0, 0), 3, 2), POINTS[:3], 8)
    manual = space.editor.annotation.transform
    press(space, "Use this alignment")
    settle(window)
    assert (window.workspace.name, window.register.run.transform, window.register.run.manual) == (
        "Register",
        manual,
        True,
    )
    assert window.register.export_button.isEnabled()
    open_tab(window.tabs, "Ground truth")
    press(space, "Refine automatically")
    settle(window)
    assert miss(window.register.run.transform, sample.truth) < 0.5
    assert "T 3." in window.register.verdict.details.text()


@pytest.mark.parametrize(("off", "words"), [(0, "now in use. Reliable"), (90, "kept. Failed")])
def test_a_manual_alignment_is_said_to_be_in_use_only_if_it_holds(off, words, space, sample, window):
    place_pairs(space, sample.truth.displaced((0, 0), off, 0), POINTS[:3], 8)
    press(space, "Use this alignment")
    settle(window)
    assert window.statusBar().currentMessage().startswith(f"Your alignment is {words}")


def test_a_spline_through_clicked_landmarks_is_shown_and_becomes_a_result(space, window, sample):
    bent = Wobble().then(sample.truth)
    place_pairs(space, bent, POINTS, zoom=4)
    pick(space.model, "spline")
    settle(window)
    assert space.preview.view.scene.pose(POINTS) == pytest.approx(bent(POINTS), abs=0.3)
    press(window, "Use this alignment")
    settle(window)
    assert (window.register.run.model, window.register.run.manual) == ("spline", True)
    assert window.register.overlay.view.scene.pose(POINTS) == pytest.approx(bent(POINTS), abs=0.3)


def test_agreement_is_listed_and_its_consensus_becomes_the_truth(window, choose_file, tmp_path):
    open_tab(window.tabs, "Ground truth")
    window.context.open_sample()
    document = window.context.document
    (first,) = document.pair.annotations
    second = dataclasses.replace(first, annotator="Bea", dragged=first.dragged.displaced((0, 0), 6, 8))
    document.edit_pair("add", dataclasses.replace(document.pair, annotations=(first, second)))
    window.ground_truth.commands.agreement.trigger()
    settle(window)
    dialog = window.findChild(AgreementDialog)
    assert dialog.table.lines[1][:4] == ("Bea", "Simulator", 1, 10)
    press(dialog, "Use the consensus as truth")
    assert document.pair.ground_truth.transform((9, 9)) - first.dragged((9, 9)) == pytest.approx((3, 4), abs=0.01)
    choose_file(tmp_path / "all.csv")
    window.ground_truth.commands.save_all.trigger()
    settle(window)
    assert (tmp_path / "all.csv").read_text().count("1,Bea,True") == 25
