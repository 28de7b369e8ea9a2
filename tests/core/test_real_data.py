import numpy as np
import pytest

import retinalign as ra
from benchmarks.datasets import different_eyes, labelled, view_of_another_eye
from retinalign.registration.verdict import RELIABLE_EVIDENCE
from retinalign.storage.project import ImageLink, Pair, Project
from retinalign.study.summary import fire_auc
from support import miss

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("name", "least"), [("fundus-slo", 4), ("fundus-angiogram", 14), ("small-field", 44), ("fire-p", 25)]
)
def test_real_pairs_align_and_the_verdict_is_honest(name, least):
    aligned, means = 0, []
    for case in labelled(name):
        result = ra.register(case.reference, case.floating)
        errors = case.errors(result.transform)
        aligned += np.median(errors) <= case.tolerance
        means.append(errors.mean())
        assert result.verdict != "reliable" or np.median(errors) <= 2 * case.tolerance
        displaced = result.transform.displaced((0, 0), dx=0.01 * result.reference.image.shape[1])
        assert ra.assess(result.reference, result.floating, displaced).verdict != "reliable"
    assert aligned >= least
    assert name != "fire-p" or fire_auc(np.array(means)) >= 0.92


def test_different_eyes_fail():
    assert {ra.register(*pair).verdict for pair in different_eyes(10)} == {"failed"}


def test_a_few_thick_vessels_that_fit_another_eye_are_not_reliable():
    result = ra.register(*view_of_another_eye(1386))
    assert result.run.assessment.evidence > RELIABLE_EVIDENCE, "this pairing no longer tests the other guards"
    assert result.verdict == "check"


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
    project = Project(tuple(Pair(str(index), links[-2], link, (result.run,)) for index, link in enumerate(links[:3])))
    ra.write_project(tmp_path / "clinic.retinalign", project)
    ra.run_study(tmp_path / "clinic.retinalign", tmp_path / "study", workers=1, names=True)
    assert b"TESTPATIENT" in (folder / "spectralis_disc.vol").read_bytes()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"TESTPATIENT" in path.read_bytes()]
    assert "TESTPATIENT" not in caplog.text + "".join(capfd.readouterr()) + repr(result.floating.image)


def test_a_known_rotation_of_a_brain_slice_is_recovered(data):
    moved, plain = (data / "brain" / f"BrainProtonDensitySlice{name}.png" for name in ("R10X13Y17", "Border20"))
    truth = ra.Transform.from_matrix([[0.9848, -0.1736, 37.00], [0.1736, 0.9848, -1.23], [0, 0, 1]])
    assert miss(ra.register(moved, plain, preset="rajwade", estimator="fixed:64").transform, truth, (257, 221)) < 0.5
