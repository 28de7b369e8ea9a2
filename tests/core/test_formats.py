"""Every kind of mapping through every stored format, and the files of version 1."""

import dataclasses
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scipy import ndimage

import retinalign as ra
from retinalign.geometry.thin_plate import fit_thin_plate
from retinalign.model.annotation import disagreement
from retinalign.model.eye import Pair
from support import Wobble, lattice, project_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
POINTS = lattice(step=40)


def test_every_kind_of_mapping_is_stored_exactly(local_result, tmp_path):
    spline = fit_thin_plate(POINTS, Wobble()(POINTS))
    chain = spline.inverted().then(local_result.transform)
    project = project_of(Pair("one", runs=(local_result.run, dataclasses.replace(local_result.run, transform=chain))))
    ra.write_project(tmp_path / "a.retinalign", project)
    assert ra.read_project(tmp_path / "a.retinalign")[0] == project


def test_every_export_carries_the_local_field(wobbly, local_result, tmp_path):
    ra.export_result(local_result, tmp_path)
    places = local_result.transform(POINTS)
    stored = ra.read_result(tmp_path / "result.json")
    assert (stored.transform, stored.assessment) == (local_result.transform, local_result.run.assessment)
    field = sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "transform.mha"))
    assert np.array([field.TransformPoint(place) for place in places.tolist()]) == pytest.approx(POINTS, abs=0.01)
    columns, rows = np.rint(places).astype(int).T
    sources = local_result.transform.inverse(np.rint(places))
    expected = ndimage.map_coordinates(wobbly.slo.pixels, sources.T[::-1], float, order=1)
    assert tifffile.imread(tmp_path / "registered.tif")[rows, columns] == pytest.approx(expected, abs=1.5)
    radii = tifffile.imread(tmp_path / "error-map.tif")
    assert radii[rows, columns] == pytest.approx(local_result.error_at(sources), rel=0.15)
    assert np.isnan(radii[0, 0])


def test_warped_points_state_their_error_in_micrometres_where_a_scale_is_known(sample, result, tmp_path):
    spaced = ra.register(result.reference, dataclasses.replace(sample.slo, spacing_mm=(0.012, 0.012)))
    (tmp_path / "in.csv").write_text("x,y\n100,200\n")
    ra.warp_file(spaced.run, tmp_path / "in.csv", tmp_path / "out.csv")
    written = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True, encoding="utf-8-sig")
    micrometres = 12 / sample.truth.scale_at((0, 0))
    assert written["error_um"] == pytest.approx(micrometres * spaced.error_at((100, 200)), rel=0.01)


def test_a_run_with_an_unknown_method_opens_and_says_so_only_when_it_is_run(result, tmp_path):
    ra.export_result(result, tmp_path)
    path = tmp_path / "result.json"
    path.write_bytes(path.read_bytes().replace(b'"scott"', b'"later"'))
    run = ra.read_result(path)
    assert run.transform == result.transform
    with pytest.raises(ra.RetinalignError, match="later"):
        ra.register(result.reference, result.floating, settings=run.settings)


def leaves(value, place=()):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*place, key))
    else:
        yield place, value


def test_a_version_1_project_opens_whole(tmp_path):
    path = Path(shutil.copy(FIXTURES / "version-1.retinalign", tmp_path))
    before, (project, origin) = dict(leaves(json.loads(path.read_bytes()))), ra.read_project(path)
    (pair,) = project.pairs
    assert pair.ground_truth.transform((0, 0)) == pytest.approx((10, 20))
    assert disagreement(*pair.annotations, (384, 384)) == pytest.approx(5)
    (run,) = pair.runs
    assert run.transform((191.5, 191.5)) == pytest.approx((290, 640), abs=0.5)
    assert np.nanmax(run.trace.steps.scores) == pytest.approx(run.score)
    assert [stage.kind for stage in run.trace.stages] == ["prepare", "search", "vessels", "global", "check"]
    ra.write_project(path, project, origin)
    after = dict(leaves(json.loads(path.read_bytes())))
    moved = {("eyes", 0, *place) if place[0] == "pairs" else place: value for place, value in before.items()}
    assert {place: after[place] for place in moved} == moved | {("version",): 2}
    assert [image.link for image in project.eyes[0].images] == pair.links
    assert list(project.eyes[0].runs.values()) == [run]


def test_a_version_1_result_maps_as_it_did_and_repeats_without_the_local_stage():
    run = ra.read_result(FIXTURES / "version-1-result.json")
    expected = np.array([[317.2866, 245.6797], [921.8476, 1023.0844]])
    assert run.transform([[10, 20], [300, 350]]) == pytest.approx(expected, abs=1e-4)
    assert (run.model, run.assessment.verdict, run.settings.local) == ("cubic", "reliable", False)
    assert np.isnan(run.error_at((10, 20)))


def study_in(folder):
    with ThreadPoolExecutor(1) as executor:
        return ra.run_study(ra.simulated_pairs(1), folder, executor=executor, workers=1)


def test_a_version_1_study_folder_resumes_and_keeps_all_that_it_held(tmp_path):
    original = FIXTURES / "version-1-study"
    folder = shutil.copytree(original, tmp_path / "study")
    for _ in range(2):
        assert study_in(folder).rows[0].aligned
    for name in ("results.csv", "summary.csv", "differences.csv"):
        assert (folder / "version-1" / name).read_bytes() == (original / name).read_bytes()
    (kept,) = (folder / "version-1").glob("*.json")
    assert ra.read_result(kept).transform((191.5, 191.5)) == pytest.approx((455.59927, 566.32677), abs=1e-5)


def test_a_newer_study_folder_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(ra.RetinalignError, match="newer Retinalign"):
        study_in(tmp_path)
