import csv
import dataclasses
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import imageio.v3 as iio
import numpy as np
import pytest
from distributed import LocalCluster
from scipy import stats

import retinalign as ra
from retinalign.inference import mean_interval
from retinalign.study import worker
from retinalign.study.grid import PAPER_GRIDS
from retinalign.study.summary import fire_auc
from retinalign_app.cli import main


@pytest.fixture
def manifest(files, sample, tmp_path):
    points = np.array([[40.0, 50], [300, 60], [320, 330], [60, 300]])
    ra.write_landmarks(
        tmp_path / "eye.csv", [ra.Landmark(tuple(sample.truth(point)), tuple(point)) for point in points]
    )
    (tmp_path / "broken.png").write_bytes(b"broken")
    lines = [
        "name,reference,floating,landmarks",
        "=Smith<b>,eye_fundus.bmp,eye_slo.png,eye.csv",
        "Jones,eye_fundus.bmp,broken.png,eye.csv",
    ]
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    return tmp_path / "pairs.csv"


@pytest.fixture
def registered(monkeypatch):
    """The settings of each registration that this process really runs."""
    calls, register = [], worker.register
    monkeypatch.setattr(
        worker, "register", lambda *pair, settings: calls.append(settings) or register(*pair, settings=settings)
    )
    return calls


def rows_of(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as lines:
        return [row | {"seconds": ""} for row in csv.DictReader(lines)]


def test_a_bad_pair_is_a_row_and_counts_as_a_miss(manifest, tmp_path):
    study = ra.run_study(manifest, tmp_path / "out", workers=1, save_images=True)
    good, bad = rows_of(tmp_path / "out")
    assert (good["name"], good["verdict"], good["aligned"]) == ("'=Smith<b>", "reliable", "True")
    assert float(good["regerr_px"]) < 1
    assert (bad["verdict"], bad["aligned"]) == ("error", "False")
    assert bad["reason"].startswith("The SLO file is not an image")
    assert study.rows[1].reason.startswith("broken.png is not an image")
    summary = dict(zip(*study.table(), strict=True))
    assert (summary["Pairs"], summary["Aligned"], summary["AUC"], summary["Not run"]) == (2, 1, 0.5, 1)
    assert len(list((tmp_path / "out" / "images").iterdir())) == 2


def test_the_report_is_self_contained_and_names_nobody_unless_asked(manifest, tmp_path):
    ra.run_study(manifest, tmp_path, workers=1)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not any(word in page for word in ("Smith", "Jones", "broken.png", "http", str(tmp_path)))
    assert page.index("Pair 2") < page.index("Pair 1")
    assert page.count('src="data:') == page.count("src=") == 3
    ra.run_study(manifest, tmp_path, workers=1, names=True)
    assert "=Smith&lt;b&gt;" in (tmp_path / "report.html").read_text("utf-8")


def test_only_what_changed_is_done_again(manifest, files, registered, tmp_path):
    settings = ra.cross(estimator=["scott", "sturges"])
    ra.run_study(manifest, tmp_path / "out", settings[:1], workers=1)
    ra.run_study(manifest, tmp_path / "out", settings, workers=1)
    assert registered == list(settings)
    iio.imwrite(files[1], 255 - iio.imread(files[1]))
    ra.run_study(manifest, tmp_path / "out", settings[:1], workers=1)
    assert len(registered) == 3


def test_a_run_on_fewer_pairs_or_settings_keeps_the_rest_and_the_folder_reopens(manifest, files, registered, tmp_path):
    settings, pairs = ra.cross(estimator=["scott", "sturges"], model="affine"), ra.find_pairs(manifest).pairs
    whole = ra.run_study(pairs, tmp_path / "out", settings, workers=1)
    before = rows_of(tmp_path / "out")
    part = ra.run_study(pairs[:1], tmp_path / "out", settings[1:], workers=1)
    assert (len(part.rows), len(registered), rows_of(tmp_path / "out")) == (1, 2, before)
    files[1].rename(tmp_path / "away")
    ra.run_study(pairs, tmp_path / "out", settings, workers=1)
    assert rows_of(tmp_path / "out")[:2] == before[:2]
    reopened = ra.read_study(tmp_path / "out")
    assert (tuple(reopened.pairs), tuple(reopened.settings)) == (pairs, settings)
    assert [row.errors for row in reopened.rows] == [row.errors for row in whole.rows]
    ra.run_study(pairs[1:], tmp_path / "out", settings[:1], workers=1, overwrite=True)
    assert [row["name"] for row in rows_of(tmp_path / "out")] == ["Jones"]
    assert rows_of(tmp_path / "out" / "earlier-1")[:2] == before[:2]


def test_a_second_ground_truth_is_a_pair_of_its_own_and_changed_images_outdate_their_rows(manifest, files, tmp_path):
    first, settings = ra.find_pairs(manifest).pairs[0], ra.cross(estimator=["scott", "doane"], model="affine")
    second = dataclasses.replace(first, name="second", landmarks=shutil.copy(first.landmarks, tmp_path / "other.csv"))
    for pairs in ([first], [second], [second, first]):
        ra.run_study(pairs, tmp_path / "out", settings, workers=1)
    assert [(row["pair"], row["name"]) for row in rows_of(tmp_path / "out")][1:3] == [
        ("1", "'=Smith<b>"),
        ("2", "second"),
    ]
    iio.imwrite(files[1], 255 - iio.imread(files[1]))
    second.landmarks.write_text("broken")
    ra.run_study([first, second], tmp_path / "out", settings[0], workers=1)
    reasons = [row["reason"][:27] for row in rows_of(tmp_path / "out")[1:3]]
    assert reasons == ["Its images have changed sin", "The landmark file holds no "]


def test_each_image_is_prepared_once(tmp_path, monkeypatch):
    prepared, prepare = [], worker.PreparedImage
    monkeypatch.setattr(worker, "PreparedImage", lambda image: prepared.append(image.name) or prepare(image))
    worker._canvas.cache_clear()
    ra.run_study(ra.simulated_pairs(2), tmp_path, ra.cross(estimator=["scott", "doane", "fixed:8"]), workers=1)
    assert len(prepared) == 3


def test_a_foreign_results_file_is_not_replaced(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ra.RetinalignError, match="exists already"):
        ra.run_study(ra.simulated_pairs(1), tmp_path)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    ra.run_study(ra.simulated_pairs(6), folder, workers=1)
    return rows_of(folder)


def stored_count(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder / 'study.sqlite'}?mode=ro", uri=True)) as store,
    ):
        return store.execute("SELECT count(*) FROM runs").fetchone()[0]
    return 0


def test_a_killed_study_resumes_to_the_same_rows(unbroken, registered, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "retinalign_app", "study", "--simulated", "6", "--workers", "2", "--out", tmp_path]
    ) as study:
        while study.poll() is None and stored_count(tmp_path) < 2:
            time.sleep(0.01)
        study.kill()
    ra.run_study(ra.simulated_pairs(6), tmp_path, workers=1)
    assert 0 < len(registered) <= 4
    assert rows_of(tmp_path) == unbroken
    assert {row["aligned"] for row in unbroken} == {"True"}


def test_any_executor_gives_the_same_rows(unbroken, tmp_path):
    with ThreadPoolExecutor(2) as executor:
        ra.run_study(ra.simulated_pairs(3), tmp_path, executor=executor)
    assert rows_of(tmp_path) == unbroken[:3]


def test_a_dask_cluster_gives_the_same_rows(unbroken, tmp_path, monkeypatch):
    # On Windows, Dask waits for five equal readings of the clock, which Wine's finer one never gives.
    monkeypatch.setattr("distributed.metrics._WindowsTime.resync", lambda clock: None)
    monkeypatch.setattr("distributed.metrics._WindowsTime.delta", time.time() - time.perf_counter(), raising=False)
    with LocalCluster(
        processes=sys.platform != "win32",  # another process would not have that patch
        protocol="tcp",
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        assert (
            main(["study", "--simulated", "3", "--out", str(tmp_path), "--scheduler", cluster.scheduler_address]) == 0
        )
        assert cluster.scheduler.n_tasks >= 3
    assert rows_of(tmp_path) == unbroken[:3]


def test_folders_pair_up_by_name(files, tmp_path):
    folder = tmp_path / "clinic"
    names = [
        "A_fundus.JPG",
        "a-SLO.png",
        "b_cf.jpg",
        "b_ir.png",
        "b_fa.png",
        "b_ir.csv",
        "P01_1.jpg",
        "P01_2.jpg",
        "control_points_P01_1_2.txt",
    ]
    for name in [*names, "c/fundus.png", "c/slo.png", "alone_slo.png", "two/photos/x.jpg", "two/scans/x.vol"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    split = ra.find_pairs(folder / "two" / "photos", folder / "two" / "scans")
    assert [(pair.reference.name, pair.floating.name) for pair in split.pairs] == [("x.jpg", "x.vol")]
    shutil.rmtree(folder / "two")
    pairing = ra.find_pairs(folder)
    assert {
        (pair.reference.name, pair.floating.name, pair.landmarks and pair.landmarks.name) for pair in pairing.pairs
    } == {
        ("A_fundus.JPG", "a-SLO.png", None),
        ("b_cf.jpg", "b_ir.png", "b_ir.csv"),
        ("b_cf.jpg", "b_fa.png", None),
        ("P01_1.jpg", "P01_2.jpg", "control_points_P01_1_2.txt"),
        ("fundus.png", "slo.png", None),
    }
    assert [path.name for path in pairing.unmatched] == ["alone_slo.png"]


def test_the_papers_grid_is_22_estimators_in_8_scenarios():
    assert [len(PAPER_GRIDS[name]) for name in ("table1", "tables", "full")] == [22, 48, 176]


def test_auc_and_intervals_agree_with_their_definitions():
    assert fire_auc(np.array([0.5, 10.5, np.inf])) == pytest.approx((25 + 15) / 75)
    sample = np.random.default_rng(0).exponential(size=60)
    theirs = stats.bootstrap((sample,), np.mean, method="percentile", rng=1).confidence_interval
    # Both are random; the standard error of the mean is 0.15.
    assert mean_interval(sample, np.arange(60)) == pytest.approx(tuple(theirs), abs=0.04)


def test_another_study_and_the_manifest_itself_are_not_replaced(manifest, tmp_path):
    ra.run_study(ra.simulated_pairs(1), tmp_path / "out", workers=1)
    with pytest.raises(ra.RetinalignError, match="exists already"):
        ra.run_study(manifest, tmp_path / "out", workers=1)
    before = manifest.rename(tmp_path / "summary.csv").read_bytes()
    assert main(["study", str(tmp_path / "summary.csv"), "--out", str(tmp_path), "--force"]) == 2
    assert (tmp_path / "summary.csv").read_bytes() == before
