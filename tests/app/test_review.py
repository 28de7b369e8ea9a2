"""The Review workspace and the list of eyes, through clicks and keys."""

import dataclasses
import shutil

import imageio.v3 as iio
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog

import retinalign as ra
from driving import (
    LEFT,
    colour_at,
    drag,
    drop,
    hiding_dialog,
    hover,
    keys,
    menu_entry,
    open_tab,
    place,
    press,
    settle,
    wait_until,
)
from retinalign.display.footer import with_caption
from retinalign.eyes.grouping import group_files
from retinalign.model.eye import Pair
from retinalign.model.project import Project
from retinalign.registration.verdict import Verdict
from retinalign.sharing.views import Shot
from support import distances, fogged, lattice
from visits import LESION, NAMES


@pytest.fixture
def project_file(visits, tmp_path):
    """The visits, aligned, and a fourth image that is too foggy to match."""
    paths = [*visits.write(tmp_path / "in"), tmp_path / "in" / "1002_OS_faf_fog.png"]
    iio.imwrite(paths[3], fogged(visits.pixels[1], slice(None)) // 2)
    (eye,), some = group_files(paths)[0], next(iter(visits.eye.runs.values()))
    failure = dataclasses.replace(some, assessment=dataclasses.replace(some.assessment, verdict=Verdict.FAILED))
    runs = visits.eye.runs | {(0, 3): failure}
    pairs = (Pair(str(ends), *(eye.images[end].link for end in ends), (run,)) for ends, run in runs.items())
    ra.write_project(tmp_path / "eye.retinalign", Project((dataclasses.replace(eye, pairs=tuple(pairs)),)))
    return tmp_path / "eye.retinalign"


@pytest.fixture
def review(window, project_file):
    drop(window, project_file)
    settle(window)
    return window.review


def rows(window):
    return {item.text(0).split("\n")[0]: item for item in window.eyes.tree.items_by_key.values()}


def click_row(window, text, x=120):
    tree = window.eyes.tree
    QTest.mouseClick(tree.viewport(), LEFT, pos=QPoint(x, tree.visualItemRect(rows(window)[text]).center().y()))
    settle(window)


def tick(window, name):
    click_row(window, name[12:-4], 18)


def in_frame(review, visits, point):
    """Where a point of the sample photograph is."""
    first = next(pane.scene.images[0] for pane in review.stage.shown)
    return tuple(first.to_frame(visits.truths[0].inverse(point)))


def test_a_dropped_folder_becomes_eyes_with_the_doubtful_first_and_undoes_as_one(window, visits, tmp_path):
    paths = visits.write(tmp_path / "in")
    shutil.copy(paths[0], tmp_path / "in" / "a second copy of the first visit.png")
    iio.imwrite(tmp_path / "in" / "2000_OD_ir.png", visits.stranger)
    (tmp_path / "in" / "2000_OD_fa.png").write_bytes(paths[1].read_bytes()[:9000])
    drop(window, tmp_path / "in")
    wait_until(lambda: window.review.stage.shown)
    assert window.review.stage.shown[0].word.text() == "Aligning…"
    settle(window)
    tree = window.eyes.tree
    assert [tree.topLevelItem(index).text(0) for index in range(tree.topLevelItemCount())] == [
        "2000 OD\n1 of 2 to check",
        "1002 OS\n3 images aligned",
        "Left out\n1 file",
    ]
    click_row(window, "2000 OD")
    assert "2000_OD_fa.png is damaged" in window.review.stage.shown[0].reason.text()
    click_row(window, "Left out")
    click_row(window, "a second copy of the first visit.png")
    assert window.context.notice.text.endswith(f"is a copy of {NAMES[0]}.")
    keys(window, "Ctrl+Z")
    assert window.context.document.project.eyes == ()
    window.context.document.history.redo()
    assert len(window.context.document.project.eyes[0].runs) >= 2


def test_panes_show_one_place_with_one_zoom_and_leave_the_unaligned_apart(window, review, visits):
    *linked, apart = review.stage.shown
    assert [pane.caption for pane in linked[:2]] == [
        f"Autofluorescence · OS · {day}" for day in ("4 Mar 2024", "13 Jan 2025")
    ]
    assert [pane.word.text() for pane in review.stage.shown] == ["Reliable"] * 3 + ["Not this eye?"]
    assert review.stage.width() * review.stage.height() >= 0.7 * window.width() * window.height()
    keys(window, "Ctrl++")
    drag(linked[1], QPointF(200, 150), QPointF(150, 130))
    settle(window)
    assert len({(pane.zoom, pane.centre.x(), pane.centre.y()) for pane in linked}) == 1
    assert (linked[0].is_fitted, apart.is_fitted) == (False, True)
    ring = in_frame(review, visits, np.add(LESION, (0, 50)))  # reached by the third visit alone
    assert [colour_at(pane, ring)[0] < 70 for pane in linked] == [False, False, True]
    hover(linked[0], QPointF(100, 100))
    assert (linked[2].linked_pointer, apart.linked_pointer) == (linked[0].pointer, None)
    assert window.context.annotator.has_seen(window.context.document.eye.pairs[0])


def test_a_look_follows_its_own_image_alone(window, review, visits):
    lesion = in_frame(review, visits, LESION)
    click_row(window, "2025-01-13")
    review.look_menu.controls[0].inverted.click()
    settle(window)
    assert [colour_at(pane, lesion)[0] > 128 for pane in review.stage.shown[:3]] == [False, True, False]


def test_the_overlay_takes_any_two_aligned_images(window, review, visits):
    ring = in_frame(review, visits, np.add(LESION, (0, 52)))
    press(window, "Overlay")
    settle(window)
    assert rows(window)["fog"].data(0, Qt.ItemDataRole.CheckStateRole) is None
    for name in NAMES[1:]:
        if rows(window)[name[12:-4]].checkState(0) == Qt.CheckState.Unchecked:
            tick(window, name)
    (pane,), brightness = review.stage.shown, []
    assert pane.caption.endswith("9 Feb 2026")
    for key in (Qt.Key.Key_Home, Qt.Key.Key_End):
        QTest.keyClick(review.overlay.modes.amount, key)
        settle(window)
        brightness.append(colour_at(pane, ring)[0])
    assert brightness[0] > 1.5 * brightness[1] > 0


def test_follow_up_matches_brightness_names_the_visit_and_marks_the_growth(window, review, visits):
    ring, calm = (in_frame(review, visits, np.add(LESION, offset)) for offset in ((0, 38), (-150, -120)))
    keys(window, "F7")
    settle(window)
    (pane,), line, seen = review.stage.shown, review.follow_up.time_line, []
    for index in (0, 1):
        QTest.mouseClick(line, LEFT, pos=line.stop(index).toPoint())
        settle(window)
        seen.append((pane.caption[-4:], colour_at(pane, calm)[0]))
    assert seen == [("2024", seen[0][1]), ("2025", pytest.approx(seen[0][1], rel=0.15))]
    keys(window, "Ctrl+D")
    settle(window)
    (red, _, blue), grey = colour_at(pane, ring), colour_at(pane, calm)
    assert (red - blue > 50, len(set(grey)), review.key.isVisible()) == (True, 1, True)
    press(window, "Flicker")
    wait_until(lambda: pane.caption.endswith("2024") and pane.scene_style.phase, 5)
    keys(window, "Ctrl+K")
    wait_until(lambda: pane.caption.endswith("2026"), 5)


def test_rescue_returns_to_the_same_view_with_the_image_in_the_frame(window, review, visits):
    review.stage.shown[0].zoom_by(2)
    zoom = review.stage.shown[0].zoom
    press(window, "Align by hand")
    settle(window)
    partner = NAMES.index(window.context.document.pair.reference.name)
    place(window, visits.between(1, partner), [(90, 90), (290, 100), (190, 300)])
    press(window, "Use this alignment")
    settle(window)
    first, *_, rescued = review.stage.shown
    assert (window.workspace, rescued.word.text(), rescued.zoom) == (review, "Aligned by hand", zoom)
    found = rescued.scene.images[0].to_frame.then(first.scene.images[0].to_frame.inverted())
    assert distances(found, visits.between(1, 0), lattice(margin=100)).max() < 1


def test_an_image_is_corrected_reordered_and_moved_and_all_is_saved(window, review):
    def labels():
        return [[image.label[-3:] for image in eye.images] for eye in window.context.document.project.eyes]

    click_row(window, "fog")
    keys(window, "Alt+Up")
    assert labels() == [["-04", "-13", "fog", "-09"]]
    window.eyes.edits.details.trigger()
    (form,) = [each for each in window.findChildren(QDialog) if each.isVisible()]
    form.label.setText("<b>new")
    QTest.keyClicks(form.date, "2020-5-66")
    assert form.problem.isVisible()
    QTest.keyClick(form.date, Qt.Key.Key_Backspace)
    QTest.keyClick(form, Qt.Key.Key_Return)
    settle(window)
    assert review.stage.shown[0].caption.endswith("6 May 2020")
    destinations = window.eyes.edits.destinations
    destinations.aboutToShow.emit()
    menu_entry(destinations.actions(), "A new eye").trigger()
    assert labels() == [["-04", "-13", "-09"], ["new"]]
    window.context.aligner.pause()
    window.eyes.edits.joins.aboutToShow.emit()
    window.eyes.edits.joins.actions()[0].trigger()
    assert labels() == [["new", "-04", "-13", "-09"]]
    keys(window, "Ctrl+Z")
    keys(window, "Ctrl+S")
    settle(window)
    project = ra.read_project(window.context.document.path)[0]
    assert (project, project.left_at.workspace) == (window.context.document.project, "Review")


def test_any_pair_of_the_eye_opens_in_register_and_folds_are_remembered(window, review, new_window):
    window.eyes.edits.new_pair.trigger()
    (form,) = [each for each in window.findChildren(QDialog) if each.isVisible()]
    for side, index in zip(form.sides, (2, 1), strict=True):
        side.setCurrentIndex(index)
    press(form, "OK")
    settle(window)
    assert [link.name for link in window.context.document.pair.links] == [NAMES[2], NAMES[1]]
    assert (window.workspace.name, window.eyes.isVisible(), window.register.run.failed) == ("Register", False, False)
    width = window.register.overlay.width()
    keys(window, "Ctrl+B")
    wait_until(lambda: window.register.overlay.width() > width + 150, 5)
    assert (new_window().register._left.isHidden(), window.register.live.isVisible()) == (True, True)


def test_an_exported_montage_is_the_view_and_hides_what_was_marked(window, review, visits, choose_file, tmp_path):
    lesion = in_frame(review, visits, LESION)
    press(window, "Montage")
    settle(window)
    (pane,) = review.stage.shown
    assert pane.caption == "Montage of 1 · Autofluorescence · 9 Feb 2026"
    for name in NAMES[:2]:
        tick(window, name)
    assert pane.caption == "Montage of 3 · Autofluorescence · 3 different visits"
    choose_file(tmp_path / "view.png")
    keys(window, "Ctrl+E")
    dialog = hiding_dialog(window)
    for view, truth in zip(dialog.views, visits.truths, strict=True):
        drag(view, *(view.to_view(tuple(truth.inverse(np.add(LESION, (-150, -120)) + side))) for side in (-30, 30)))
    press(dialog, "Continue")
    settle(window)
    picture = iio.imread(tmp_path / "view.png")
    view = Shot(pane.content.card, pane.scene_style).viewport(10_000, at_most=True)
    top = len(with_caption(picture, "")) - len(picture)

    def exported_at(point):
        x, y = view.from_image(np.array(point)).round().astype(int)
        return int(picture[top + y, x, 0])

    assert exported_at(lesion) == pytest.approx(colour_at(pane, lesion)[0], abs=8)
    hidden = tuple(pane.scene.images[0].to_frame(visits.truths[0].inverse(np.add(LESION, (-150, -120)))))
    assert (exported_at(hidden), colour_at(pane, hidden)[0] > 60) == (0, True)


def test_the_whole_eye_is_exported_without_its_labels_unless_asked(window, review, choose_file, tmp_path):
    (folder := tmp_path / "shared").mkdir()
    choose_file(folder)
    keys(window, "Ctrl+Shift+E")
    dialog = hiding_dialog(window)
    QTimer.singleShot(0, lambda: QTest.keyClick(QApplication.activeModalWidget(), Qt.Key.Key_Return))
    press(dialog, "Continue")
    settle(window)
    assert (folder / "images" / "3 Autofluorescence.tif").exists()
    assert "1002" not in "".join(path.name for path in folder.rglob("*")) + (folder / "images.csv").read_text()


def test_a_file_that_has_gone_is_marked_and_found_again(window, project_file, choose_file, tmp_path):
    moved = (tmp_path / "in" / NAMES[0]).rename(tmp_path / "elsewhere.png")
    drop(window, project_file)
    settle(window)
    assert rows(window)["2024-03-04"].text(0).endswith("Cannot be read")
    choose_file(moved)
    press(window, "Locate…")
    settle(window)
    assert (window.review.stage.shown[0].word.text(), window.review.stage.shown[0].is_linked) == ("Reliable", True)


def test_the_sample_eye_needs_no_files(window):
    open_tab(window.tabs, "Review")
    press(window, "Try a sample eye")
    settle(window)
    assert [(pane.word.text(), "Simulated" in pane.caption) for pane in window.review.stage.shown] == [
        ("Reliable", False),
        *[("Reliable", True)] * 3,
    ]
