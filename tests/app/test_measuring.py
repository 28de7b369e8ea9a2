"""Marks, layers, OCT and sharing, through clicks and keys."""

import csv
import dataclasses
from functools import partial

import imageio.v3 as iio
import numpy as np
import pypdf
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtPrintSupport import QPrintDialog
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit

import retinalign as ra
from charts import YEARS, eye_of, square, with_spacing
from driving import (
    add_layer,
    click,
    colour_at,
    drag,
    drop,
    hiding_dialog,
    hover,
    keys,
    menu_entry,
    mouse,
    open_tab,
    press,
    settle,
)
from oct_files import SPACING, raster, thickness_um, volume_bytes
from retinalign.geometry.shapes import circle, subdivided
from retinalign.measuring.drawing import MARK_COLOUR
from retinalign.measuring.growth import growths
from retinalign.model.project import Project
from retinalign_app.widgets.dialogs import Dialogs
from retinalign_app.workspaces.review.referral_form import ReferralForm
from visits import LESION

SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def opened(window, path, eye):
    ra.write_project(path, Project((eye,)))
    drop(window, path)
    settle(window)
    open_tab(window.tabs, "Review")
    settle(window)
    return window.review


@pytest.fixture
def review(window, visits, tmp_path):
    """Three visits, of which the first has a scale and a segmented volume."""
    paths = [tmp_path / "first.vol", *visits.write(tmp_path)[1:]]
    paths[0].write_bytes(volume_bytes(visits.pixels[0], raster()))
    eye = eye_of(paths, with_spacing(visits.eye.runs, {0: (SPACING, SPACING)}))
    return opened(window, tmp_path / "eye.retinalign", eye)


def at(review, pane, point):
    """Where a point of the first visit is in a pane."""
    return pane.to_view(tuple(review.kit.marks.chart.aligned.to_frame[0](point)))


def stroke(view, positions, modifiers=Qt.KeyboardModifier.NoModifier):
    mouse(view, QEvent.Type.MouseButtonPress, positions[0], modifiers)
    for position in positions[1:]:
        mouse(view, QEvent.Type.MouseMove, position, modifiers)
    mouse(view, QEvent.Type.MouseButtonRelease, positions[-1], modifiers)


def size_of(kit):
    return kit.marks.chart.size(kit.marks.selected).value


def listed(review):
    review.measurements.show()
    settle(review.window())
    items = review.measurements.tree.findItems("", Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive)
    return {item.text(0): item.text(1) for item in items}


def test_a_known_shape_measures_the_same_on_a_bent_slo_and_its_photograph(
    window, local_result, wobbly, files, tmp_path
):
    (tmp_path / "slo.vol").write_bytes(volume_bytes(wobbly.slo.pixels, []))
    fundus, slo = (ra.load_image(path).facts for path in (files[0], tmp_path / "slo.vol"))
    runs = {(0, 1): dataclasses.replace(local_result.run, reference=fundus, floating=slo)}
    eye = eye_of([files[0], tmp_path / "slo.vol"], runs, [None] * 2, ["Colour", "Infrared"])
    review = opened(window, tmp_path / "eye.retinalign", eye)
    places, ends = wobbly.truth(190 + circle(75, 60)), wobbly.truth([(100, 150), (280, 150)])
    for zoom in (1.0, 1.45):
        for pane in review.stage.shown:
            pane.look_at(tuple(places.mean(axis=0)), zoom)
            keys(window, "O")
            stroke(pane, [pane.to_view(tuple(each)) for each in places])
            assert size_of(review.kit) == pytest.approx(np.pi * (75 * SPACING) ** 2, rel=0.01)
            keys(window, "R")
            drag(pane, *(pane.to_view(tuple(each)) for each in ends))
            assert size_of(review.kit) == pytest.approx(180 * SPACING, rel=0.01)
    assert [len(image.marks) for image in window.context.document.eye.images] == [4, 4]
    shown = size_of(review.kit)
    open_tab(window.tabs, "Register")
    settle(window)
    kit, view = window.register.kit, window.register.overlay.view
    kit.commands.tools["ruler"].trigger()
    view.look_at(tuple(ends.mean(axis=0)), 1.2)
    drag(view, *(view.to_view(tuple(each)) for each in ends))
    assert (len(kit.marks.chart.marks), size_of(kit)) == (9, pytest.approx(shown, rel=0.01))


def test_marks_appear_on_every_image_and_are_edited_by_mouse_and_keys(window, review):
    first, second, third = review.stage.shown
    keys(window, "F4")
    keys(window, "P")
    click(second, at(review, second, (120, 250)))
    QTest.keyClick(second, Qt.Key.Key_Escape)
    place = review.kit.marks.chart.aligned.to_frame[0]((120, 250))
    assert [colour_at(pane, place) for pane in (first, third)] == [QColor(MARK_COLOUR).getRgb()[:3]] * 2
    keys(window, "A")
    drag(first, at(review, first, (60, 60)), at(review, first, (160, 60)))
    QTest.keyClicks(box := first.findChild(QLineEdit), "<b>Drusen")
    QTest.keyClick(box, Qt.Key.Key_Return)
    keys(window, "O")
    for corner in square((200, 200), 100):
        click(first, at(review, first, corner))
    QTest.keyClick(first, Qt.Key.Key_Return)
    assert (size_of(review.kit), [*listed(review)]) == (pytest.approx(4, rel=0.02), ["<b>Drusen", "Outline 1", "Pin 1"])
    drag(first, at(review, first, (250, 200)), at(review, first, (290, 200)))
    assert size_of(review.kit) == pytest.approx(4.8, rel=0.03)
    stroke(first, [at(review, first, each) for each in subdivided(square((200, 200), 50), closed=True)], CONTROL)
    assert size_of(review.kit) == pytest.approx(3.8, rel=0.03)
    before = np.array(review.kit.marks.selected.mark.rings[0])
    for key in (Qt.Key.Key_V, Qt.Key.Key_Left, Qt.Key.Key_Left):
        QTest.keyClick(first, key, SHIFT if key == Qt.Key.Key_Left else Qt.KeyboardModifier.NoModifier)
    moves = np.hypot(*(review.kit.marks.selected.mark.rings[0] - before).T) * first.zoom
    assert moves == pytest.approx([20] + [0] * (len(moves) - 1), abs=0.5)
    QTest.keyClick(first, Qt.Key.Key_Delete)
    assert "Outline 1" not in listed(review)
    for _ in range(4):
        keys(window, "Ctrl+Z")
    assert size_of(review.kit) == pytest.approx(4, rel=0.02)


def test_correcting_an_outline_at_the_next_visit_leaves_the_first_as_it_was(window, review):
    first, second, third = review.stage.shown
    keys(window, "O")
    stroke(first, [at(review, first, each) for each in 200 + circle(50, 40)])
    baseline = window.context.document.eye.images[0].marks
    keys(window, "Ctrl+J")
    assert (listed(review)["2025-01-13"], growths(review.kit.marks.chart)) == ("a copy", [])
    drag(second, at(review, second, (250, 200)), at(review, second, (270, 200)))
    drag(third, at(review, third, (150, 200)), at(review, third, (130, 200)))
    (growth,) = growths(review.kit.marks.chart)
    assert growth.sizes[0].value < growth.sizes[1].value < growth.sizes[2].value
    assert window.context.document.eye.images[0].marks == baseline


def test_from_three_clicks_to_a_referral_a_table_an_animation_and_a_copy(
    window, review, visits, choose_file, tmp_path, monkeypatch
):
    keys(window, "W")
    for pane in review.stage.shown:
        click(pane, at(review, pane, visits.truths[0].inverse(LESION)))
    settle(window)
    areas = np.pi * (np.array([28, 43, 58]) * SPACING / visits.truths[0].scale_at((0, 0))) ** 2
    rate = listed(review)["Growth a year"]
    assert float(rate.split()[0]) == pytest.approx(np.polyfit(YEARS, areas, 1)[0], rel=0.03)
    assert review.measurements.plot.curves[0].yData == pytest.approx(areas, rel=0.03)
    keys(window, "Ctrl+L")
    QTest.keyClicks((form := window.findChild(ReferralForm)).comment, "Please see.")
    choose_file(tmp_path / "letter.pdf")
    press(form, "The B-scan")
    press(form, "Save as PDF…")
    press(hiding_dialog(window), "Continue")
    settle(window)
    (page,) = pypdf.PdfReader(tmp_path / "letter.pdf").pages
    assert (f"{rate} a year" in page.extract_text(), "Please see." in page.extract_text(), len(page.images)) == (
        True,
        True,
        6,
    )

    monkeypatch.setattr(Dialogs, "ask", lambda *_: "By number")
    choose_file(tmp_path / "table.csv")
    review.kit.table.trigger()
    keys(window, "F7")
    settle(window)
    with (tmp_path / "table.csv").open() as table:
        assert [float(row["value"]) for row in csv.DictReader(table)][:3] == pytest.approx(areas, rel=0.03)
    choose_file(tmp_path / "visits.gif")
    menu_entry(review.export_entries, "This view as an animation").trigger()
    keys(window, "Ctrl+C")
    settle(window)
    frames, view = iio.imread(tmp_path / "visits.gif"), review.stage.shown[0].content.card.bounds
    x, y = (
        review.kit.marks.chart.aligned.to_frame[0](visits.truths[0].inverse(np.add(LESION, (0, 50)))) - view[:2]
    ) / (view[2] - view[0])
    width = frames.shape[2]
    assert (frames[:, round(y * width) + width // 28, round(x * width), 0] < 70).tolist() == [False, False, True]
    assert QApplication.clipboard().image().height() > 1.2 * QApplication.clipboard().image().width()  # with the B-scan

    def to_file(dialog):
        dialog.printer().setOutputFileName(str(tmp_path / "printed.pdf"))
        return QDialog.DialogCode.Accepted

    monkeypatch.setattr(QPrintDialog, "exec", to_file)
    keys(window, "Ctrl+P")
    settle(window)
    assert (
        pypdf.PdfReader(tmp_path / "printed.pdf").pages[0].images[0].image.width
        == QApplication.clipboard().image().width()
    )


def test_clicks_in_a_row_outline_a_lesion_once_though_the_alignment_is_withdrawn(window, review, visits):
    pane, marks = review.stage.shown[1], review.kit.marks
    keys(window, "W")
    for _ in range(2):
        click(pane, at(review, pane, visits.truths[0].inverse(LESION)))
    marks.show_eye(None, None)
    settle(window)
    assert [len(image.marks) for image in window.context.document.eye.images] == [0, 1, 0]


def test_the_b_scan_follows_the_pointer_both_ways(window, review):
    scans, later = review.kit.scans, review.stage.shown[2]
    lines = scans.current.lines.scans
    hover(later, at(review, later, lines[6].path[16]))
    settle(window)
    assert scans.caption.text() == f"B-scan 7 of 9\nRetinal thickness {thickness_um(1 + 5.6 * 16 / 63, 2.4):.0f} µm"
    row = scans.view.grab().toImage()
    beside = (scans.view.position_of(column, 48).toPoint() + QPoint(3, 0) for column in (16, 20))
    assert [row.pixelColor(each).red() > 150 for each in beside] == [True, False]
    QApplication.sendEvent(later, QEvent(QEvent.Type.Leave))
    assert scans.current.place.scan == 4
    notch = (
        QPoint(),
        QPoint(0, -240),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
    )
    QApplication.sendEvent(scans.view, QWheelEvent(QPointF(), QPointF(), *notch, False))
    settle(window)
    hover(scans.view, scans.view.position_of(40, 48))
    assert tuple(scans.current.place) == (2, 40)
    assert colour_at(later, review.kit.marks.chart.aligned.to_frame[0](lines[2].path[40])) == (0x55, 0xFF, 0x88)


def test_layers_say_their_values_on_another_image_and_a_bad_one_changes_nothing(window, review, choose_file, tmp_path):
    add = partial(add_layer, review)
    add("Add the retinal thickness")
    (tmp_path / "field.csv").write_text("x,y,dB\n200,150,24\n100,100,3")
    choose_file(tmp_path / "field.csv")
    add("Add points")
    np.save(tmp_path / "wide.npy", np.ones((10, 30)))
    choose_file(tmp_path / "wide.npy")
    add("Add a map")
    assert "wide.npy is 30 × 10 px" in window.context.notice.text
    assert [link.name for link in window.context.document.eye.images[0].layers] == ["Retinal thickness", "field"]
    later = review.stage.shown[1]
    hover(later, at(review, later, (200, 150)))
    assert later.readout == f"Retinal thickness: {thickness_um(4, 3):.0f} µm · field: 24"
    red, green, blue = colour_at(later, review.kit.marks.chart.aligned.to_frame[0]((315, 312)))
    assert min(red, green) > blue + 60  # the thickest corner is yellow
    keys(window, "G")
    click(later, at(review, later, (190, 190)))
    assert listed(review)["Mean of Retinal thickness"] == "µm"
    centre = review.measurements.tree.findItems("Centre", Qt.MatchFlag.MatchRecursive)[0]
    assert float(centre.text(1)) == pytest.approx(thickness_um(3.81, 3.81), abs=1)
