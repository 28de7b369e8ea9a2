import imageio.v3 as iio
import numpy as np
import pytest
from scipy import ndimage

import retinalign as ra
from benchmarks.datasets import different_eyes, hard_case, labelled, view_of_another_eye
from retinalign.images.image import Image
from retinalign.images.prepared import PreparedImage
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from support import drawn_on, miss, project_of

pytestmark = pytest.mark.usefixtures("data")


# The accuracy benchmark runs every pair. Here each set is sampled, to keep the suite quick.
@pytest.mark.parametrize(
    ("name", "stride"),
    [("fundus-slo", 1), ("fundus-angiogram", 4), ("small-field", 7), ("fire-p", 6), ("small-in-wide", 6)],
)
def test_real_pairs_are_reliable_and_a_displaced_pose_is_not(name, stride):
    for case in list(labelled(name))[1::stride]:
        result = ra.register(case.reference, case.floating)
        assert (np.median(case.errors(result.transform)) <= case.tolerance, result.verdict) == (True, "reliable")
        displaced = result.transform.displaced((0, 0), dx=0.01 * result.reference.image.shape[1])
        assert ra.assess(result.reference, result.floating, displaced).verdict != "reliable"


@pytest.mark.parametrize(("x", "y"), [(100, 200), (220, 200), (280, 200)])
def test_a_displaced_patch_is_found_by_vessels_too_thin_for_their_edges_to_match(x, y, data):
    clean = ra.register(data / "fundus-slo" / "jrcA_cf.jpg", data / "fundus-slo" / "jrcA_ir.jpg")
    pixels, (rows, columns) = clean.floating.image.pixels, np.indices(clean.floating.image.shape)
    patched = np.where(np.hypot(columns - x, rows - y)[..., None] < 42, np.roll(pixels, (9, -12), axis=(0, 1)), pixels)
    found = ra.assess(clean.reference, patched, clean.transform)
    distance = found.error_at((x, y)) / clean.transform.scale_at((x, y))
    assert (found.verdict, distance) == ("check", pytest.approx(15, abs=3))


@pytest.mark.parametrize(("name", "index"), [("wide-field", 1), ("infant-series", 0)])
def test_a_pair_that_no_polynomial_fits_aligns_and_says_where_it_is_not_verified(name, index):
    case = list(labelled(name))[index]
    result = ra.register(case.reference, case.floating)
    assert np.median(case.errors(result.transform)) <= case.tolerance
    assert (result.verdict, 0.3 < result.survey.verified_share < 0.9) == ("check", True)


def test_the_local_stage_takes_a_fifth_off_the_error_on_fire():
    errors = np.zeros(2)
    for case in list(labelled("fire-p"))[::8]:
        local = ra.register(case.reference, case.floating)
        plain = ra.register(local.reference, local.floating, local=False)
        errors += [case.errors(each.transform).mean() for each in (local, plain)]
    assert errors[0] < 0.8 * errors[1]


def test_different_eyes_fail():
    assert {ra.register(*pair).verdict for pair in different_eyes(3)} == {"failed"}


def test_a_few_thick_vessels_that_fit_another_eye_are_not_reliable():
    assert ra.register(*view_of_another_eye(1386)).verdict != "reliable"


def test_a_field_that_follows_the_noise_of_a_dark_view_is_not_kept():
    case = hard_case(1213)
    assert case.errors(ra.register(case.reference, case.floating).transform).max() < 1.5 * case.tolerance


def test_stray_light_beside_the_stop_is_not_retina(data):
    photograph = PreparedImage(ra.load_image(data / "fundus-angiogram" / "24_floating.png"))
    assert photograph.covers(np.array([[580, 230], [612, 230]])).tolist() == [True, False]


def test_a_grid_that_fills_a_tiny_image_is_not_a_caption(data):
    pixels = ra.load_image(data / "fundus-slo" / "legg_slo.png").pixels
    for radius in range(22, 34, 2):
        assert PreparedImage(Image(drawn_on(pixels, (41, 40), radius, width=1))).field.mean() > 0.15


def test_a_noisy_image_has_no_caption(data):
    assert PreparedImage(ra.load_image(data / "fundus-slo" / "jrcA_baf.jpg")).field.all()


@pytest.mark.parametrize(
    ("name", "mm", "mean"),
    [
        ("spectralis_macula.vol", 0.011821, 153.347),
        ("spectralis_disc.vol", 0.011715, 143.311),
        ("spectralis_jpeg_lossless.dcm", 0.010994, 167.067),
        ("spectralis_uncompressed.dcm", 0.011807, 79.794),
    ],
)
def test_clinic_files_give_their_known_values(name, mm, mean, data):
    image = ra.load_image(data / "clinic-files" / name)
    assert (image.pixels.shape, image.laterality) == ((768, 768), "R")
    assert image.spacing_mm == pytest.approx((mm, mm), abs=1e-6)
    assert image.pixels.mean() == pytest.approx(mean, abs=1e-3)


def test_a_dicom_without_pixels_says_so(data):
    with pytest.raises(ra.RetinalignError, match="without an image"):
        ra.load_image(data / "clinic-files" / "heyex_no_pixels.dcm")


def test_the_vol_files_register_and_no_output_names_the_patient(data, tmp_path, caplog, capfd):
    caplog.set_level("DEBUG")
    folder = data / "clinic-files"
    result = ra.register(folder / "spectralis_macula.vol", folder / "spectralis_disc.vol")
    assert result.verdict == "reliable"
    ra.export_result(result, tmp_path, report=True)
    links = [ImageLink(str(path)) for path in sorted(folder.iterdir())]
    project = project_of(*(Pair(str(index), links[-2], link, (result.run,)) for index, link in enumerate(links[:3])))
    ra.write_project(tmp_path / "clinic.retinalign", project)
    ra.run_study(tmp_path / "clinic.retinalign", tmp_path / "study", workers=1, names=True)
    assert b"TESTPATIENT" in (folder / "spectralis_disc.vol").read_bytes()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"TESTPATIENT" in path.read_bytes()]
    assert "TESTPATIENT" not in caplog.text + "".join(capfd.readouterr()) + repr(result.floating.image)


def test_a_known_rotation_of_a_brain_slice_is_recovered(data):
    moved, plain = (data / "brain" / f"BrainProtonDensitySlice{name}.png" for name in ("R10X13Y17", "Border20"))
    truth = ra.Transform.from_matrix([[0.9848, -0.1736, 37.00], [0.1736, 0.9848, -1.23], [0, 0, 1]])
    assert miss(ra.register(moved, plain, preset="rajwade", estimator="fixed:64").transform, truth, (257, 221)) < 0.5


def test_four_modalities_of_one_eye_are_reliable_in_one_frame(data):
    pairs = [pair for pair in ra.find_pairs(data / "fundus-slo" / "pairs.csv").pairs if "jrcA" in pair.floating.name]
    eye = ra.align_eye([*(pair.floating.file for pair in pairs), pairs[0].reference.file])
    assert eye.verdicts == ["reliable"] * 4
    for index, pair in enumerate(pairs):
        marks = ra.read_landmarks(pair.landmarks)
        found = eye.map([mark.floating for mark in marks], index, 3)
        assert np.hypot(*(found - [mark.reference for mark in marks]).T).mean() < 1.2


def test_a_turned_inset_with_thin_vessels_is_not_reliable(data):
    reference, floating = (
        iio.imread(data / "fundus-angiogram" / f"58_{side}.png") for side in ("reference", "floating")
    )
    inset, middle = floating.copy(), np.s_[115:225, 150:290]
    inset[middle] = ndimage.rotate(floating, 10, reshape=False, order=1)[middle]
    assert [ra.register(reference, each).verdict for each in (floating, inset)] == ["reliable", "check"]
