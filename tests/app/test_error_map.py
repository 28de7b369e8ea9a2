import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from driving import check_details, choose_mode, drop, hover, keys, menu_entry, settle
from support import distances, fogged, lattice, vol_bytes

CLEAR, FOGGY = (90, 150), (360, 150)


@pytest.fixture
def half_foggy(drop_pair, files, wobbly, tmp_path):
    (tmp_path / "slo.vol").write_bytes(vol_bytes(fogged(wobbly.slo.pixels, slice(190, None)), (0.02, 0.02)))
    return drop_pair(files[0], tmp_path / "slo.vol")


def patch(window, point):
    """The RGB of the screen around an SLO point."""
    settle(window)
    view = window.register.overlay.view
    picture, at = view.grab().toImage(), view.to_view(tuple(window.register.run.transform(point))).toPoint()
    pixels = np.array(picture.constBits()).reshape(picture.height(), -1, 4)[..., 2::-1].astype(int)
    return pixels[at.y() - 8 : at.y() + 8, at.x() - 8 : at.x() + 8]


def test_only_what_is_not_verified_is_hatched(half_foggy):
    hatched = [patch(half_foggy, point) for point in (CLEAR, FOGGY)]
    keys(half_foggy, "Ctrl+H")
    assert np.array_equal(hatched[0], patch(half_foggy, CLEAR))
    changed = (hatched[1] != patch(half_foggy, FOGGY)).any(axis=2)
    assert 0.1 < changed.mean() < 0.6
    assert np.array_equal(changed[1:, :-1], changed[:-1, 1:])  # the lines are slanted


def test_the_error_view_is_dark_where_the_vessels_match_and_yellow_in_the_fog(half_foggy):
    choose_mode(half_foggy.register.overlay, "error")
    QTest.keyClick(half_foggy.register.overlay.modes.amount, Qt.Key.Key_End)
    clear, foggy = (np.median(patch(half_foggy, point), axis=(0, 1)) for point in (CLEAR, FOGGY))
    assert clear[2] > clear[1]
    assert foggy == pytest.approx((253, 231, 37), abs=3)


def test_the_pointer_reads_the_error_in_micrometres(half_foggy):
    space, view = half_foggy.register, half_foggy.register.overlay.view
    assert "µm" in space.verdict.details.text()
    for point, words in ((CLEAR, "Error here within"), (FOGGY, "Not verified here: may be off by")):
        hover(view, view.to_view(tuple(space.run.transform(point))))
        said, number, unit = view.readout.rsplit(maxsplit=2)
        expected = 1000 * space.run.mm_per_reference_pixel * space.result.error_at(point)
        assert (said, float(number), unit) == (words, pytest.approx(expected, rel=0.06), "µm")
    hover(view, view.to_view((1300, 700)))
    assert view.readout == ""


def test_the_error_map_is_exported_from_the_menu(half_foggy, choose_file, tmp_path):
    space = half_foggy.register
    check_details(half_foggy)
    choose_file(tmp_path / "errors.tif")
    menu_entry(space.export_entries, "Error map").trigger()
    settle(half_foggy)
    x, y = space.run.transform(CLEAR).round().astype(int)
    assert tifffile.imread(tmp_path / "errors.tif")[y, x] == pytest.approx(space.result.error_at(CLEAR), rel=0.05)


def test_the_joint_histogram_comes_back_with_its_panel(registered):
    for _ in range(2):
        keys(registered, "Ctrl+L")
        settle(registered)
    assert registered.register.live.joint.picture.joint.weights.sum() > 1000


def test_replay_steps_through_the_local_stage(window, files, wobbly, tmp_path):
    iio.imwrite(tmp_path / "wobbly.png", wobbly.slo.pixels)
    drop(window, files[0], tmp_path / "wobbly.png")
    settle(window)
    space, errors = window.register, []
    for _ in range(5):
        errors.append(distances(space.overlay.view.scene.pose, wobbly.truth, lattice()).mean())
        QTest.keyClick(space.replay.position, Qt.Key.Key_Left)
    assert max(errors[:4]) < 1.5 < 3 < errors[4]
