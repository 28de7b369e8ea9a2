"""An eye's common frame, its change map and its montage, against simulated views whose truth is known."""

import dataclasses
import gc
import itertools
import weakref

import numpy as np
import pytest
from scipy import ndimage

import retinalign as ra
from retinalign.eyes.aligned import AlignedEye
from retinalign.eyes.links import Linkage
from retinalign.geometry.transform import Transform
from retinalign.images.prepared import PreparedImage
from retinalign.images.simulation import sample_photograph, sample_visit
from support import distances, lattice, write_dicom
from visits import LESION

MIDDLE = lattice(margin=100)


def shift(x, y):
    return Transform.from_matrix([[1, 0, x], [0, 1, y], [0, 0, 1]])


def test_visits_are_reliable_in_one_frame_although_their_lesion_grows(visits):
    assert visits.eye.verdicts == ["reliable"] * 3
    for source, target in itertools.permutations(range(3), 2):
        assert distances(visits.eye.mapping(source, target), visits.between(source, target), MIDDLE).max() < 0.4


def test_one_path_is_not_taken_for_a_list(tmp_path):
    with pytest.raises(ra.RetinalignError, match="list of images"):
        ra.align_eye(tmp_path / "eye.png")


def test_the_order_does_not_matter_and_a_stranger_is_set_apart(visits):
    eye = ra.align_eye([visits.pixels[2], visits.stranger, visits.pixels[0], visits.pixels[1]])
    assert eye.verdicts == ["reliable", "failed", "reliable", "reliable"]
    assert distances(eye.mapping(0, 2), visits.between(2, 0), MIDDLE).max() < 0.4
    with pytest.raises(ra.RetinalignError, match=r"Image 1 is not aligned.*another eye"):
        eye.map([(0, 0)], 1, 0)


def test_one_more_image_repeats_no_registration(visits):
    grown = visits.eye.with_images([visits.view(1, 0.9, 50)[20:, 30:]])
    assert all(grown.runs[ends] is run for ends, run in visits.eye.runs.items())
    assert all(3 in ends for ends in grown.runs.keys() - visits.eye.runs.keys())
    assert distances(grown.mapping(3, 1), shift(30, 20), MIDDLE).max() < 0.4


def test_an_eye_that_is_let_go_frees_its_images_at_once(visits):
    gc.disable()
    try:
        eye = ra.align_eye(visits.pixels[:2])
        image = weakref.ref(eye.canvas(0).prepared)
        del eye
        assert image() is None
    finally:
        gc.enable()


def loop(visits, error):
    """All three links, at their truth, but one of them off by `error` px."""
    run = next(iter(visits.eye.runs.values()))
    poses = {
        (0, 1): visits.between(1, 0),
        (1, 2): visits.between(2, 1),
        (0, 2): visits.between(2, 0).then(shift(error, 0)),
    }
    return {ends: dataclasses.replace(run, transform=pose) for ends, pose in poses.items()}


def test_a_loop_shares_out_a_small_error_and_doubts_a_large_one(visits):
    eye = AlignedEye(3, visits.eye.canvas, loop(visits, 0.9))
    assert distances(eye.mapping(2, 0), visits.between(2, 0), MIDDLE).mean() == pytest.approx(0.6, abs=0.12)
    assert eye.verdicts == ["reliable"] * 3
    assert [each.verdict for each in Linkage(3, loop(visits, 40)).assessments].count("check") == 2


def test_a_small_third_image_does_not_vouch_for_a_tear_beyond_it(visits):
    whole, torn = visits.pixels[0], visits.view(0, 0.9, 30)
    torn[290:] = np.roll(torn[290:], 18, axis=1)
    assert ra.align_eye([whole, torn, whole[10:230, 40:300]]).verdicts == ["check", "check", "reliable"]


def test_an_image_without_a_header_does_not_hide_that_two_others_name_different_eyes(visits, tmp_path):
    for side, pixels in zip("RL", (visits.pixels[0][:300, :300], visits.pixels[0][40:330, 30:320]), strict=True):
        write_dicom(tmp_path / f"{side}.dcm", pixels, ImageLaterality=side)
    images = [visits.pixels[0], tmp_path / "R.dcm", tmp_path / "L.dcm"]
    assert ra.align_eye(images).verdicts == ["reliable", "check", "check"]


def test_a_lesion_of_a_fifth_of_the_image_is_not_taken_for_lighting(visits):
    later, (rows, columns) = visits.pixels[0].copy(), np.indices((384, 384))
    later[np.hypot(rows - 190, columns - 200) < 97] //= 2
    change = ra.align_eye([visits.pixels[0], later]).change(0, 1)
    assert change.marked.mean() == pytest.approx(0.2, abs=0.03)


def radii_in_photograph(visits, change):
    rows, columns = np.nonzero(change.marked)
    places = visits.eye.to_frame[0].inverse(change.view.to_image(np.column_stack([columns, rows])))
    return np.linalg.norm(visits.truths[0](places) - LESION, axis=1)


def test_the_change_map_is_the_ring_by_which_the_lesion_grew(visits):
    change = visits.eye.change(0, 2)
    radii = radii_in_photograph(visits, change)
    assert 25 < radii.min() < 35
    assert 54 < radii.max() < 63
    assert (change.scores[change.marked] < 0).all()


def test_the_change_map_is_quiet_under_another_exposure_and_blank_where_it_is_not_verified(visits):
    later = visits.view(1, 0.6, 30)
    assert not ra.align_eye([visits.pixels[0], later]).change(0, 1).marked.any()
    later[:, 250:] = np.roll(later[:, 250:], 14, axis=0)
    eye = ra.align_eye([visits.pixels[0], later])
    change = eye.change(0, 1)
    torn, whole = (change.view.from_image(eye.to_frame[1](at)).round().astype(int) for at in ((290, 190), (110, 190)))
    assert (np.isnan(change.scores[*torn[::-1]]), np.isnan(change.scores[*whole[::-1]])) == (True, False)


def test_the_change_map_shows_a_lesion_of_half_a_percent_of_the_width():
    before = sample_photograph().pixels
    after = np.roll(255 * (before / 255) ** 1.2 * 0.8, (9, -14), axis=(0, 1))
    after += np.random.default_rng(0).normal(0, 2, after.shape[:2])[..., None] * (after > 8)
    rows, columns = np.indices(before.shape[:2])
    after[np.hypot(columns - 900, rows - 560) <= 0.0025 * 1400] *= 0.7
    eye = ra.align_eye([before, after.clip(0, 255).astype(np.uint8)])
    change = eye.change(0, 1)
    blobs, count = ndimage.label(change.marked)
    assert count == 1
    assert eye.to_frame[1].inverse(change.view.to_image(np.argwhere(blobs).mean(0)[::-1])) == pytest.approx(
        (900, 560), abs=2
    )


def test_the_change_map_shows_the_middle_of_a_lesion_that_hides_the_vessels():
    before = sample_photograph().pixels[::2, ::2]
    after = np.where(np.hypot(*(np.indices(before.shape[:2]) - 350))[..., None] < 60, np.uint8((70, 20, 10)), before)
    eye = ra.align_eye([before, after])
    change = eye.change(0, 1)
    errors, (x, y) = change.assessment.survey.errors, change.view.from_image(eye.to_frame[1]((350, 350))).astype(int)
    assert (errors((350, 350)) > errors.verified_within, change.marked[y, x]) == (True, True)


def test_a_montage_of_unequal_exposures_is_the_whole_picture_without_a_step():
    whole = sample_photograph().pixels[400:1000:2, 150:1250:2, 1].astype(float)
    eye = ra.align_eye([whole[:, :360].astype(np.uint8), (whole[:, 190:] * 0.55).astype(np.uint8)])
    montage = eye.montage()[..., 1].astype(float)
    assert montage.shape == pytest.approx(whole.shape, abs=3)
    ratio = (montage[40:260, 8:540].mean(axis=0) + 6) / (whole[40:260, 8:540].mean(axis=0) + 6)
    ratio = ndimage.uniform_filter1d(ratio, 15)
    assert np.ptp(ratio) < 0.08  # laid side by side, it would step by 0.45


def test_retina_as_even_as_a_grey_surround_stays_in_the_field():
    assert PreparedImage(sample_visit(2)).field.mean() > 0.99


@pytest.mark.parametrize(("images", "message"), [([], "1 to 60"), ("a.png", "list of images"), (["no.png"], "no.png")])
def test_bad_input_is_named(images, message):
    with pytest.raises(ra.RetinalignError, match=message):
        ra.align_eye(images)
