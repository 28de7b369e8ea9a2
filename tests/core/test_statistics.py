import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import retinalign as ra
from retinalign.errors import InputError
from retinalign.geometry.accuracy import TransformErrors
from retinalign.geometry.shapes import as_ring
from retinalign.inference import Paired, holm, mean_interval, share_interval, sign_flip_p
from retinalign.model.annotation import Annotation
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from retinalign.storage.foreign_transforms import read_transform
from retinalign.storage.itk_files import itk_bytes
from retinalign.study.comparisons import eye_numbers
from retinalign.study.pairs import StudyPair
from retinalign.study.rows import Row
from support import distances, lattice, project_of


def study_of(errors, settings, eyes):
    """`errors` has a row for each pair, and a column for each setting."""
    pairs = [StudyPair(str(index), ImageLink(f"f{eye}"), ImageLink(f"s{index}")) for index, eye in enumerate(eyes)]
    rows = [
        Row(*at, "check", "", TransformErrors(*[error] * 5), bool(error < 5)) for at, error in np.ndenumerate(errors)
    ]
    return ra.Study(pairs, settings, rows)


def differences(study):
    header, *lines = study.differences()
    return [dict(zip(header, line, strict=True)) for line in lines]


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 9))
def test_counts_get_scipys_exact_tests_and_intervals(wins, losses, ties):
    test = stats.binomtest(wins, wins + losses)
    assert sign_flip_p(np.repeat([100.0, -100, 0], (wins, losses, ties))) == pytest.approx(test.pvalue)
    assert share_interval(wins, wins + losses) == pytest.approx(test.proportion_ci(), abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_means_get_scipys_permutation_test_and_an_interval_that_inverts_it(seed):
    values = np.random.default_rng(seed).normal(0.7, 1, 11)
    exact = stats.permutation_test((values,), np.mean, permutation_type="samples", n_resamples=np.inf).pvalue
    assert sign_flip_p(values) == pytest.approx(exact, abs=2 / 2**10)
    low, high = Paired(values, np.arange(11)).interval()
    assert [sign_flip_p(values - end) <= 0.05 for end in (low - 0.001, low + 0.001, high - 0.001, high + 0.001)] == [
        True,
        False,
        False,
        True,
    ]


def test_holms_correction_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_three_discordant_pairs_or_one_eye_show_no_difference_and_twelve_eyes_do():
    settings, errors = ra.cross(estimator=["scott", "doane"]), np.ones((24, 2))
    errors[:3, 1] = 9
    (few,) = differences(study_of(errors, settings, range(24)))
    assert (few["More aligned (%)"], few["Aligned, high"], few["Aligned, p"], few["Differs"]) == (
        -12.5,
        0,
        0.5,
        "not shown",
    )
    errors[:, 1] = 9
    (one,), (many,) = (differences(study_of(errors, settings, np.arange(24) % count)) for count in (1, 12))
    assert (one["Eyes"], one["Differs"], np.isnan(one["Error, low"])) == (1, "too few eyes", True)
    assert (many["Eyes"], many["Differs"], many["Error, p"]) == (12, "yes", pytest.approx(2 * 2**-11, rel=0.01))


def test_a_mean_has_no_interval_from_few_eyes_or_from_eyes_that_all_agree():
    assert np.isnan([mean_interval(np.arange(8.0), np.arange(8) // 2), mean_interval(np.ones(8), np.arange(8))]).all()


def test_seeds_are_pooled_and_the_baseline_is_the_one_chosen():
    settings = ra.cross(estimator=["scott", "doane"], seed=[0, 1])
    study = dataclasses.replace(study_of(np.tile([1.0, 9, 2, 2], (8, 1)), settings, range(8)), baseline=2)
    (line,) = differences(study)
    assert (line["Against"], line["More error (px)"], line["More aligned (%)"]) == (
        "Automatic: Doane, simplex, 2 seeds",
        3,
        -50,
    )
    assert [each[1:3] for each in study.table()] == [("Pairs", "Aligned"), (8, 4), (8, 8)]


def test_alike_settings_seldom_differ_though_an_eyes_pairs_go_together():
    random, eyes, found = np.random.default_rng(0), np.arange(36) // 3, []
    settings = ra.cross(estimator=["scott", "doane", "sturges"])
    for _ in range(200):
        errors = np.exp(random.normal(1.5, 1, (12, 3))[eyes] + random.normal(0, 0.3, (36, 3)))
        lines = differences(study_of(errors, settings, eyes))
        found.append(
            any(line["Differs"] == "yes" or line["Error, low"] > 0 or line["Error, high"] < 0 for line in lines)
        )
    assert 0 < np.mean(found) <= 0.06


def test_pairs_that_share_an_image_or_a_name_are_of_one_eye():
    links = [("a", "b", ""), ("c", "d", ""), ("b", "e", ""), ("a", "f", "x"), ("g", "h", "x"), ("g", "i", "y")]
    assert eye_numbers([StudyPair("", ImageLink(a), ImageLink(b), eye=eye) for a, b, eye in links]) == [
        0,
        1,
        0,
        0,
        0,
        2,
    ]


@pytest.mark.parametrize(
    "kind", ["matrix", "numpy", "affine", "euler", "similarity", "translation", "field", "mapped", "pairs"]
)
def test_another_tools_transform_means_what_that_tool_means(result, tmp_path, kind):
    run, points = result.run, lattice(step=60)
    itk = {
        "affine": sitk.AffineTransform((0.8, 0.1, -0.05, 0.9), (-20, -300), (200, 600)),
        "euler": sitk.Euler2DTransform((200, 600), 0.1, (-20, -300)),
        "similarity": sitk.Similarity2DTransform(0.8, 0.1, (-20, -300), (200, 600)),
        "translation": sitk.TranslationTransform(2, (-20, -300)),
    }.get(kind)
    truth, path = ra.Transform.from_matrix([[1.2, 0.1, 30], [-0.1, 1.1, 400], [0, 0, 1]]), tmp_path / "pair.csv"
    if itk:
        sitk.WriteTransform(itk, path := tmp_path / "pair.tfm")
    elif kind == "field":
        (path := tmp_path / "pair.mha").write_bytes(itk_bytes(dataclasses.replace(run, transform=truth), ".mha"))
    elif kind == "numpy":
        np.save(path := tmp_path / "pair.npy", truth.matrix[:2])
    else:
        tables = {
            "matrix": (truth.matrix, ""),
            "mapped": (truth(points), "x,y"),
            "pairs": (np.hstack([points, truth(points)]), "floating_x,floating_y,reference_x,reference_y"),
        }
        np.savetxt(path, tables[kind][0], "%.6f", ",", header=tables[kind][1], comments="")
    found = read_transform(path, (run.reference, run.floating), points)
    if itk:
        assert [itk.TransformPoint(each) for each in found(points).tolist()] == pytest.approx(points)
    else:
        assert distances(found, truth, points).max() < 0.01
    if kind == "matrix":
        np.savetxt(path, truth.matrix.T)
        with pytest.raises(InputError, match="transpose it"):
            read_transform(path, (run.reference, run.floating))
    if kind == "mapped":
        with pytest.raises(InputError, match="has 36 mapped points, and the pair has 5 landmarks"):
            read_transform(path, (run.reference, run.floating), points[:5])


def test_a_study_has_rows_for_no_registration_the_vessels_and_another_tool(tmp_path):
    pairs = ra.simulated_pairs(2)
    (tmp_path / "theirs").mkdir()
    np.savetxt(tmp_path / "theirs" / "simulated-1.txt", pairs[0].annotation.dragged.displaced((0, 0), 3, 4).matrix)
    np.savetxt(tmp_path / "theirs" / "simulated-2.txt", np.linalg.inv(pairs[1].annotation.dragged.matrix))
    settings = [*ra.cross(preset=["vessels", "none"], estimator=["scott", "doane"]), ra.other_tool(tmp_path / "theirs")]
    study = ra.run_study(pairs, tmp_path / "out", settings, baseline=1, workers=1)
    vessels, nothing, theirs = (study.errors(index, "translation") for index in range(3))
    centred = [np.hypot(*(pair.annotation.dragged((191.5, 191.5)) - 705)) for pair in pairs]
    assert (vessels.max() < 1, nothing, theirs) == (True, pytest.approx(centred), pytest.approx([5, np.inf]))
    assert {line["Against"] for line in differences(ra.read_study(tmp_path / "out"))} == {"No registration"}
    assert [differences(study)[-1][column] for column in ("Pairs", "Error, pairs")] == [2, 1]
    assert "only the other way round" in study.rows[-1].reason
    report = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert all(
        text in report for text in ("2 image pairs of 2 eyes", "2 had ground truth, from Simulator (2)", "<dt>AUC")
    )
    assert str(tmp_path) not in report + (tmp_path / "out" / "results.csv").read_text("utf-8")


def test_a_capture_study_resumes_and_names_a_pair_without_truth(tmp_path):
    pairs = [*ra.simulated_pairs(1), dataclasses.replace(ra.simulated_pairs(2)[1], annotation=None)]
    settings, done = ra.cross(preset="legg", estimator=["scott", "fixed:2"]), []
    first, again = (
        ra.run_capture_study(
            pairs, tmp_path, settings, starts=8, workers=1, progress=lambda *news: done.append(news[0])
        )
        for _ in range(2)
    )
    assert (done, first.rows) == ([1, 2, 3, 4, 3, 4], again.rows)
    assert [line[1:4] for line in first.table()[1:]] == [(1, 1, 100 * row.capture.success) for row in first.rows[:2]]
    assert "no ground truth" in (tmp_path / "capture.csv").read_text("utf-8")
    assert "the same 8 starts" in (tmp_path / "capture-report.html").read_text("utf-8")


def test_annotators_agreement_consensus_and_export():
    def note(name, shift, approved=True):
        points = lattice(step=150)
        marks = tuple(map(ra.Landmark, as_ring(2 * points + (shift, 0)), as_ring(points)))
        return Annotation(name, "", "2025-01-01T00:00:00+00:00", landmarks=marks, approved=approved)

    notes = [
        (note("B", 0), note("A", 3), note("=C", 10), note("D", 50, False)),
        (note("A", 0), note("B", 5)),
        (note("A", 0),),
    ]
    agreement = ra.Agreement(
        project_of(*(Pair(str(i), ImageLink(f"f{i}"), ImageLink(f"s{i}"), annotations=n) for i, n in enumerate(notes)))
    )
    assert agreement.table()[-1] == pytest.approx(("A", "B", 2, 4, np.nan, np.nan, 4, 5, 2), nan_ok=True)
    pairs = agreement.with_consensus().pairs
    assert [pair.ground_truth.transform((0, 0))[0] for pair in pairs] == pytest.approx([3, 2.5, 0], abs=1e-6)
    assert ra.Agreement(agreement.with_consensus()).table()[-1][:4] == agreement.table()[-1][:4]
    assert len(list(agreement.annotations())) == 1 + 7 * 9
