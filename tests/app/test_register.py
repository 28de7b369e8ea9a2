import os
import random
import threading

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QInputDialog,
    QScrollBar,
)

import retinalign as ra
from driving import (
    LEFT,
    add_layer,
    check_details,
    choose_mode,
    click,
    drag,
    drop,
    hover,
    keys,
    menu_entry,
    open_tab,
    pick,
    press,
    settle,
    wait_until,
)
from retinalign.display.modes import MODES
from retinalign.images.simulation import simulate_pair, view_transform
from retinalign_app.jobs.worker import THREAD_NAME
from retinalign_app.workspaces import context
from support import miss, texture, vol_bytes


def test_two_files_dropped_in_any_order_are_aligned(window, files, result):
    drop(window, *files[::-1])
    settle(window)
    assert window.context.document.pair.reference.file == files[0]
    assert window.register.verdict.word.text() == "Reliable."
    assert window.register.overlay.view.scene.pose == result.transform


def test_the_sample_is_one_click_away_and_shows_its_errors(window):
    press(window, "Try the sample")
    settle(window)
    assert "Simulated" in window.context.document.pair.floating.name
    assert "Landmark error 0." in window.register.verdict.details.text()
    assert window.register.live.panel.truth == pytest.approx((0, 0), abs=0.5)


def test_files_open_one_at_a_time_and_swap(window, files, choose_file):
    choose_file(files[1])
    QTest.mouseClick(window.register.welcome.targets["floating"], LEFT)
    settle(window)
    drop(window, files[0])
    settle(window)
    assert window.register.run.assessment.verdict == "reliable"
    keys(window, "Ctrl+T")
    settle(window)
    first, swapped = window.context.document.project.pairs
    assert (swapped.reference, swapped.floating, len(first.runs)) == (first.floating, first.reference, 1)


def test_a_bad_file_is_named_and_the_open_pair_stays(registered, tmp_path):
    before = registered.context.document.project
    name = "&lt;bad.png" if os.name == "nt" else "<b>bad.png"  # Qt takes either for markup, and Windows forbids "<"
    (tmp_path / name).write_bytes(b"no")
    drop(registered, tmp_path / name)
    settle(registered)
    assert registered.context.notice.text.startswith(f"{name} is not an image")
    assert registered.context.document.project is before
    assert registered.register.overlay.view.scene.pose is not None


def test_the_user_picks_a_frame_and_spacing_gives_a_scale_bar(window, files, sample, tmp_path, monkeypatch):
    tifffile.imwrite(
        tmp_path / "stack.tif", np.array([texture(0, (384, 384)), sample.slo.pixels]), photometric="minisblack"
    )
    monkeypatch.setattr(QInputDialog, "getInt", lambda *_: (2, True))
    drop(window, files[0], tmp_path / "stack.tif")
    settle(window)
    assert (window.context.document.pair.floating.frame, window.register.run.assessment.verdict) == (1, "reliable")
    (tmp_path / "slo.vol").write_bytes(vol_bytes(sample.slo.pixels, (0.012, 0.012)))
    drop(window, tmp_path / "slo.vol")
    settle(window)
    assert window.register.overlay.view.mm_per_pixel == pytest.approx(0.012 / sample.truth.scale_at((0, 0)), rel=0.01)


def test_settings_run_and_a_click_brings_a_run_back(registered):
    space = registered.register
    pick(space.form.lists["estimator"], "sturges")
    pick(space.form.lists["optimizer"], "annealing")
    assert "settings have changed" in space.verdict.details.text()
    press(registered, "Register")
    settle(registered)
    assert (space.run.settings.estimator, space.run.settings.optimizer, space.runs.count()) == (
        "sturges",
        "annealing",
        2,
    )
    QTest.mouseClick(space.runs.viewport(), LEFT, pos=space.runs.visualItemRect(space.runs.item(1)).center())
    settle(registered)
    assert space.form.settings == space.run.settings == ra.Settings()
    assert "changed" not in space.verdict.details.text()


def test_an_impossible_combination_says_why_and_cannot_start(registered):
    pick(registered.register.form.lists["optimizer"], "exhaustive")
    pick(registered.register.form.lists["model"], "quadratic")
    assert not registered.register.run_button.isEnabled()
    assert "12 parameters" in registered.register.form._problem.text()


def test_a_run_is_shown_live_and_cancel_restores_the_last_result(registered):
    space, earlier = registered.register, registered.register.run
    pick(space.form.lists["preset"], "rajwade")
    press(registered, "Register")
    wait_until(lambda: space.live.panel is not None and space.live.joint.picture is not None)
    assert "evaluations" in space.verdict.reason.text()
    assert space.overlay.view.scene.pose != earlier.transform
    press(registered, "Cancel")
    settle(registered)
    assert (space.runs.count(), space.overlay.view.scene.pose) == (1, earlier.transform)


def test_every_overlay_mode_draws_its_own_picture(registered):
    pictures = set()
    for name in set(MODES) - {"layer"}:
        choose_mode(registered.register.overlay, name)
        settle(registered)
        picture = registered.register.overlay.view.grab().toImage()  # its bits do not keep it alive
        pictures.add(bytes(picture.constBits()))
    assert len(pictures) == len(MODES) - 1


def test_the_plotted_surface_is_the_results_own(registered):
    live, result = registered.register.live, registered.register.result
    assert np.array_equal(live.panel.values, result.surface(dx=live.panel.x, dy=live.panel.y))
    pick(live.axes, 5)
    settle(registered)
    assert np.array_equal(live.panel.values, result.surface(angle=live.panel.x, scale=live.panel.y))
    pick(live.axes, 0)
    press(registered, "Whole image")
    settle(registered)
    assert np.ptp(live.panel.x) == pytest.approx(1411)
    assert np.nanmax(live.panel.values) == pytest.approx(result.run.score, abs=1e-6)


@pytest.mark.whole_surfaces
def test_the_peak_is_drawn_at_the_planted_shift_and_leads_there(registered, sample):
    space, document = registered.register, registered.context.document
    off = ra.assess(space.result.reference, space.result.floating, sample.truth.displaced((0, 0), -9, 4))
    document.add_run(document.pair, off.run)
    settle(registered)
    press(registered, "Whole image")  # a failed run opens on it
    settle(registered)
    plot = space.live.map
    picture = plot.canvas.viewport().grab().toImage()
    pixels = np.array(picture.constBits()).reshape(picture.height(), -1, 4).astype(int)
    rows, columns = np.nonzero((pixels[..., 1] > 200) & (pixels[..., 0] < 90))  # the yellow end of the colour map
    peak = QPointF(columns.mean(), rows.mean())
    assert plot.axes.vb.mapSceneToView(peak).toTuple() == pytest.approx((9, -4), abs=1)
    middle = plot.axes.vb.mapViewToScene(QPointF(0, 0))
    assert (peak.x() > middle.x(), peak.y() < middle.y()) == (True, True)
    hover(plot.canvas.viewport(), peak)
    assert miss(space.overlay.view.scene.pose, sample.truth) < 1.5
    click(plot.canvas.viewport(), peak)
    settle(registered)
    assert isinstance(space.run.settings.start, ra.Transform)
    assert not space.run.manual
    assert miss(space.run.transform, sample.truth) < 0.7


@pytest.mark.whole_surfaces
def test_the_relief_turns_and_the_cuts_pass_through_the_result(registered):
    live = registered.register.live
    press(registered, "3-D")
    settle(registered)
    before = live.relief.grab().toImage()
    drag(live.relief, QPointF(100, 100), QPointF(160, 120))
    settle(registered)
    assert live.relief.grab().toImage() != before
    press(registered, "Cuts")
    settle(registered)
    assert np.array_equal(live.cuts[1].curves[0].yData, live.panel.values[:, 16])
    space, cut = registered.register, live.cuts[1]
    cut.grab()  # the axes take their range when they are painted
    hover(cut.canvas.viewport(), cut.axes.vb.mapViewToScene(QPointF(10, cut.curves[0].yData.mean())))
    assert space.overlay.view.scene.pose((0, 0)) - space.run.transform((0, 0)) == pytest.approx((0, 10), abs=0.3)
    assert "MI (bits) 0." in space.overlay.view.caption


def test_the_exported_convergence_has_every_evaluation(registered, choose_file, tmp_path):
    space = registered.register
    space.start(ra.Settings.of("legg", scale=1.21))
    settle(registered)
    choose_file(tmp_path / "curve.csv")
    menu_entry(space.live.exports, "Convergence").trigger()
    settle(registered)
    exported = (tmp_path / "curve.csv").read_text("utf-8").count("Each evaluation")
    assert exported == np.isfinite(space.run.trace.steps.scores).sum() > len(space.live.convergence.curves[0].xData)


def test_a_run_can_be_scrubbed_and_replayed(registered):
    space = registered.register
    QTest.keyClick(space.replay.position, Qt.Key.Key_Home)
    assert space.overlay.view.scene.pose == space.run.trace.steps.up_to(1).best(True)
    track = space.replay.position
    click(track, QPointF(track.width() / 2, track.height() / 2))
    assert track.value() == pytest.approx(track.maximum() / 2, abs=1.5)
    pick(space.replay.speed, 3.0)
    keys(registered, "Ctrl+K")
    wait_until(lambda: space.replay.position.value() == space.replay.position.maximum())
    assert space.overlay.view.scene.pose == space.run.transform


def test_a_region_drawn_on_the_overlay_reaches_the_run(registered):
    space, view = registered.register, registered.register.overlay.view
    menu_entry(space.regions.menu.actions(), "Leave out a rectangle of the fundus").trigger()
    drag(view, view.to_view((150, 560)), view.to_view((300, 720)))
    keys(registered, "Ctrl+R")
    settle(registered)
    (region,) = space.run.settings.reference_regions
    assert (region.left, region.bottom, region.exclude) == pytest.approx((150, 720, True), abs=3)


def test_a_region_of_the_slo_is_kept_in_the_slos_own_pixels(registered, sample):
    space, view = registered.register, registered.register.overlay.view
    menu_entry(space.regions.menu.actions(), "Leave out a rectangle of the SLO").trigger()
    x, y = sample.truth((100, 120))
    drag(view, view.to_view((x - 30, y - 30)), view.to_view((x + 30, y + 30)))
    keys(registered, "Ctrl+R")
    settle(registered)
    (region,) = space.run.settings.floating_regions
    assert ((region.left + region.right) / 2, (region.top + region.bottom) / 2) == pytest.approx((100, 120), abs=3)
    assert not space.result.floating.plane(1).covers(np.array([[100.0, 120.0]]))[0]
    assert not space.run.settings.reference_regions


def test_one_button_starts_and_cancels_and_keeps_the_focus(registered):
    space = registered.register
    keys(registered, "Ctrl+0")
    space.run_button.setFocus()
    QTest.keyClick(space.run_button, Qt.Key.Key_Space)
    assert (space.runner.busy, space.run_button.text()) == (True, "Cancel")
    QTest.keyClick(space.run_button, Qt.Key.Key_Space)
    assert (space.runner.busy, space.run_button.text(), space.run_button.hasFocus()) == (False, "Register", True)


def test_every_export_is_written_off_the_windows_thread(registered, choose_file, tmp_path, monkeypatch):
    space, threads, write = registered.register, set(), context.write_files
    monkeypatch.setattr(
        context, "write_files", lambda *a, **k: threads.add(threading.current_thread().name) or write(*a, **k)
    )
    check_details(registered)
    np.save(tmp_path / "heights.npy", np.full((96, 96), 2.5))
    choose_file(tmp_path / "heights.npy")
    add_layer(space, "Add a map")
    settle(registered)
    assert space.overlay.modes.mode == "layer"
    for text in (
        "Overlay at",
        "Overlay as",
        "Report",
        "SLO in",
        "Fundus in",
        "Layer",
        "Result",
        "Transform",
        "Surface",
        "Convergence",
        "Joint",
        "Everything",
    ):
        choose_file(tmp_path / "out" / text)
        menu_entry(space.export_entries, text).trigger()
        settle(registered)
        assert list((tmp_path / "out").glob(f"{text}*")), registered.context.notice.text
    assert threads == {THREAD_NAME}
    assert iio.imread(tmp_path / "out" / "Overlay at.png").shape == (1411 + 100, 1411, 3)  # colour bar, verdict
    assert iio.imread(tmp_path / "out" / "Fundus in.tif").shape == (384, 384, 3)
    assert np.nanmax(iio.imread(tmp_path / "out" / "Layer.tif")) == pytest.approx(2.5)
    assert ra.read_result(tmp_path / "out" / "Result.json").transform == space.run.transform


def test_an_export_never_replaces_an_input(registered, choose_file, files):
    before = files[1].read_bytes()
    check_details(registered)
    choose_file(files[1])
    keys(registered, "Ctrl+E")
    settle(registered)
    assert "one of the inputs" in registered.context.notice.text
    assert files[1].read_bytes() == before


def test_every_control_has_a_name_and_every_workspace_help_and_fits(registered):
    for workspace in registered.workspaces:
        open_tab(registered.tabs, workspace.name)
        keys(registered, "F1")
        assert registered.help.page.toPlainText().startswith(workspace.name)
        registered.help.hide()
        for kind in (QComboBox, QAbstractSlider, QAbstractSpinBox):
            assert all(
                each.accessibleName() and each.toolTip()
                for each in workspace.findChildren(kind)
                if not isinstance(each, QScrollBar) and each.isEnabled()
            )
        assert all(
            each.accessibleName() or each.text() for each in workspace.findChildren(QAbstractButton) if each.isVisible()
        )
        assert registered.minimumSizeHint().boundedTo(registered.size()) == registered.minimumSizeHint()
        assert (registered.width(), registered.height()) == (1366, 740)


def test_random_interruptions_leave_no_crash_stale_plot_or_thread(new_window, tmp_path):
    paths = [tmp_path / f"{name}.png" for name in ("fundus", "one", "two")]
    iio.imwrite(paths[0], ra.sample_pair().fundus.pixels[300:1000, :700])
    for path, offset in zip(paths[1:], ((60, 0), (120, 40)), strict=True):
        iio.imwrite(path, simulate_pair(view_transform(offset, 2, 12, 200), size=200).slo.pixels)
    chance, window = random.Random(0), new_window()
    for _ in range(16):
        space = window.register
        if not window.context.document.pair or chance.random() < 0.3:
            drop(window, paths[0], chance.choice(paths[1:]))
        else:
            space.start()
        QTest.qWait(chance.randrange(120))
        match chance.choices(["cancel", "settings", "undo", "close"], [8, 8, 3, 1])[0]:
            case "cancel":
                space.cancel_action.trigger()
            case "settings":
                pick(space.form.lists["estimator"], chance.choice(["scott", "doane", "fixed:32"]))
                pick(space.live.axes, chance.randrange(3))
            case "undo":
                window.context.document.history.undo()
            case "close":
                window.shut_down(discard=True)
                assert not [thread for thread in threading.enumerate() if thread.name == THREAD_NAME]
                window = new_window()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if chance.random() < 0.15:
            settle(window)
            assert_plots_match_the_run(window)


def assert_plots_match_the_run(window):
    space, pair = window.register, window.context.document.pair
    if space.run is None:
        assert space.live.panel is None
        assert space.overlay.view.scene is None or space.overlay.view.scene.pose is None
    else:
        assert any(run is space.run for run in pair.runs)
        assert (space.run.floating.sha256, space.overlay.view.scene.pose) == (pair.floating.sha256, space.run.transform)
        middle = len(space.live.panel.values) // 2
        assert space.live.panel.values[middle, middle] == pytest.approx(space.run.score, abs=1e-6)


def test_two_quick_drops_make_one_pair(window, files):
    for path in files:
        drop(window, path)
    wait_until(lambda: window.register.run is not None)
    assert window.context.document.project.files == list(files)


def test_a_mask_of_the_same_name_is_not_replaced_unasked(registered, choose_file, tmp_path, monkeypatch):
    (tmp_path / "moved-mask.png").write_bytes(b"mine")
    questions = []
    check_details(registered)
    monkeypatch.setattr(registered.context.dialogs, "ask", lambda text, *_: questions.append(text))
    choose_file(tmp_path / "moved.tif")
    menu_entry(registered.register.export_entries, "SLO in").trigger()
    settle(registered)
    assert (questions, (tmp_path / "moved-mask.png").read_bytes()) == (["This replaces moved-mask.png."], b"mine")


def test_a_watched_run_replays_each_level_and_a_failed_one_opens_on_the_whole(registered, sample):
    space, live = registered.register, registered.register.live
    press(space, "Watch it climb")
    # The replay starts by itself. Its plots keep drawing, so the window would not settle until its end.
    wait_until(lambda: space.replay.position.value() < space.replay.position.maximum())
    assert (space.run.settings.keep_shape, space.run.assessment.verdict) == (True, "reliable")
    space.replay.play.trigger()
    pixels = []
    for stage in (each for each in space.run.trace.stages if each.kind == "global"):
        space.replay.position.setValue(stage.first + 6)
        settle(registered)
        pixels.append(live.subject.objective.reference.pixel_size)
        assert len(live.map.markers[0].data) == 6
        assert live.joint.picture.joint.floating_bins == live.subject.objective.joint(sample.truth).floating_bins
    assert pixels[0] > pixels[1] >= pixels[2]
    space.start(ra.Settings.of("legg", estimator="fixed:4", start=sample.truth.displaced((0, 0), 600)))
    settle(registered)
    start, automatic = (marker.points[0] for marker in live.panel.markers)
    assert (space.run.failed, live.whole.isChecked()) == (True, True)
    assert (live.panel.result - automatic, start - automatic) == (
        pytest.approx(space.run.transform((191.5, 191.5)) - sample.truth((191.5, 191.5)), abs=2),
        pytest.approx((600, 0), abs=30),
    )
    assert live.panel.value_at(*automatic) == np.nanmax(live.panel.values)
