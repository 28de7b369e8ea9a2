import dataclasses
import io
import os
import subprocess
import sys

import numpy as np
import pypdf
import pytest
from scipy import optimize

import retinalign as ra
from retinalign import additions
from retinalign.comparing.bench import Bench
from retinalign.comparing.capturing import capture_ranges, ranking
from retinalign.display.capture_figures import attempt_map, maps_figure
from retinalign.display.panels import convergence_panel
from retinalign.errors import InputError, SettingsError
from retinalign.geometry.accuracy import truth_from_transform
from retinalign.optimizers.problem import Problem
from retinalign.optimizers.simplex import simplex
from retinalign.registration.choices import all_choices
from retinalign.registration.poses import displaced_start
from retinalign.storage.exports import figure_bytes
from support import miss, texture


@pytest.fixture(scope="module")
def captures(result, sample):
    names = ("scott", "fixed:2")
    return [
        ra.capture(result.reference, result.floating, truth=sample.truth, starts=24, estimator=name) for name in names
    ]


def test_estimators_get_the_same_starts_and_are_judged_by_where_they_end(captures, result, sample):
    good, coarse = captures
    distances = np.hypot(*good.starts.T) / (384 * sample.truth.scale_at((0, 0)))
    assert np.array_equal(good.starts, coarse.starts)
    assert np.histogram(distances, np.linspace(0.02, 0.2, 7))[0].tolist() == [4] * 6
    for each in captures:
        assert each.success == np.mean(np.hypot(*each.ends.T) <= each.tolerance)
    assert good.success > 0.8 > coarse.success
    other = ra.capture(result.reference, result.floating, truth=sample.truth, starts=2, seed=1)
    assert not np.isin(other.starts, good.starts).any()
    header, first, second = ranking(captures[::-1])
    assert (first[:2], first[2], header[2], second[1]) == (
        (1, "Scott"),
        round(100 * good.success, 1),
        "Success (%)",
        "2 fixed bins",
    )
    assert np.unravel_index(np.nanargmax(good.surface), good.surface.shape) == (10, 10)


def test_a_failure_is_the_measures_only_where_a_wrong_pose_scores_better():
    # Broad hills lead to their own place. Fine grain has a narrow peak, which a search misses.
    def outcomes(sigma, wrong_by):
        fundus = texture(1, (500, 500), sigma)
        truth = [[1, 0, 120 + wrong_by], [0, 1, 120], [0, 0, 1]]
        return set(ra.capture(fundus, fundus[120:380, 120:380], truth=truth, starts=12, preset="legg").outcomes)

    assert ("measure" in outcomes(25, 0), "reached" in outcomes(25, 0), "measure" in outcomes(25, 22)) == (
        False,
        True,
        True,
    )
    assert ("reached" in outcomes(25, 22), outcomes(1.5, 0) - {"reached"}) == (False, {"search"})


def test_the_capture_range_is_where_nine_in_ten_still_arrive():
    distances = np.arange(1.0, 21)
    assert capture_ranges(distances[::-1], (distances <= 12)[::-1]) == 12
    assert capture_ranges(distances, (distances != 5) & (distances <= 15)) == 15
    assert capture_ranges(distances, distances > 10) == 0


def test_a_replay_ends_where_its_attempt_did(captures, result, sample):
    bench = Bench(result.reference, result.floating, truth_from_transform(sample.truth, (384, 384)))
    for each, index in ((captures[0], captures[0].reached.argmax()), (captures[1], captures[1].reached.argmin())):
        steps = bench.replay(each, index)
        assert len(steps) == each.attempts[index].evaluations
        assert steps.best(True)((9, 9)) - sample.truth((9, 9)) == pytest.approx(each.ends[index], abs=0.01)
        assert attempt_map(each, index, steps).trail[-1] == pytest.approx(each.ends[index], abs=1.5)


def test_a_displaced_run_climbs_back_and_keeps_the_local_field(local_result):
    settings = displaced_start(ra.Settings(), local_result.transform, (384, 384), 0)
    again = ra.register(local_result.reference, local_result.floating, settings=settings)
    assert miss(settings.start, local_result.transform) > 50
    assert miss(again.transform, local_result.transform) < 0.5
    assert again.verdict == local_result.verdict != "failed"
    marks = convergence_panel(again.run.trace.steps, again.objective.measure).rules
    assert [mark.label for mark in marks] == ["¼ size", "½ size", "full size"]


def test_a_figure_for_a_journal_has_its_width_its_letters_and_truetype_fonts(captures, result):
    (page,) = pypdf.PdfReader(io.BytesIO(figure_bytes(maps_figure(captures), ".pdf", 85))).pages
    fonts = [font.get_object()["/DescendantFonts"][0].get_object() for font in page["/Resources"]["/Font"].values()]
    assert float(page.mediabox.width) == pytest.approx(85 / 25.4 * 72)
    assert all("/FontFile2" in font["/FontDescriptor"] for font in fonts)
    assert "(b) 2 fixed bins" in page.extract_text()
    plot = result.plot(175)
    assert [axes.get_title("left")[:6] for axes in plot.axes[:2]] == ["(a) Ch", "(b) Ex"]
    assert captures[0]._repr_png_().startswith(b"\x89PNG")


def test_own_methods_give_what_the_built_in_ones_do_and_are_listed():
    a, b = texture(0), texture(1)
    ra.add_rule("rice", lambda values: 2 * len(values) ** (1 / 3))
    ra.add_estimator("plain", lambda a, b: np.histogram2d(a, b, 16, [(0, 255)] * 2)[0], label="Plain")
    ra.add_measure("entropy", lambda p: -np.sum(p[p > 0] * np.log2(p[p > 0])), maximised=False)
    assert ra.bin_count(a, "rice") == np.ceil(2 * a.size ** (1 / 3))
    own = ra.similarity(a, b, estimator="plain", measure="entropy")
    assert own == pytest.approx(ra.similarity(a, b, estimator="fixed:16", measure="joint-entropy"))
    assert [each.label for each in all_choices()["estimator"][-2:]] == ["Rice", "Plain"]


@pytest.mark.parametrize(
    ("add", "function", "message"),
    [
        (ra.add_rule, lambda values: 1 / 0, "Your rule own raised ZeroDivisionError"),
        (ra.add_rule, lambda values: "many", "must return a number of bins"),
        (ra.add_estimator, lambda a, b: np.ones((3, 4)), "must return a square array"),
        (ra.add_estimator, np.histogram2d, "must return one array"),
        (ra.add_measure, lambda joint: np.nan, "must return a finite number"),
    ],
)
def test_a_faulty_method_is_named(add, function, message):
    add("own", function)
    with pytest.raises(SettingsError, match=message):
        ra.similarity(texture(0), texture(1), **{"measure" if add is ra.add_measure else "estimator": "own"})
    with pytest.raises(SettingsError, match="built-in"):
        add("mi" if add is ra.add_measure else "scott", function)


def test_a_rule_of_a_script_runs_in_workers_and_its_study_opens_without_it(tmp_path, monkeypatch):
    pairs, settings = ra.simulated_pairs(2), dataclasses.replace(ra.Settings.of("legg"), estimator="own")
    ra.add_rule("own", lambda values: 7)
    study = ra.run_study(pairs, tmp_path / "out", settings, workers=2)
    ra.add_rule("own", lambda values: 9)
    changed = ra.run_study(pairs[:1], tmp_path / "out", settings, workers=1)
    assert ([row.verdict != "error" for row in study.rows], changed.rows[0].score != study.rows[0].score) == (
        [True] * 2,
        True,
    )
    monkeypatch.setattr(additions, "_added", {})
    assert ra.read_study(tmp_path / "out").table()[1][:2] == ("Legg et al.: own, simplex", 2)


def test_a_method_is_another_once_anything_that_it_computes_with_changes():
    def digest(body="np.mean(values) * K if 'a' in {'a', 'b'} else 0", factor=2):
        script = {"np": np, "K": factor, "__name__": "__main__"}
        exec(f"def helper(values): return {body}\ndef rule(values): return helper(values)", script)
        return additions.PickledAdditions.of([additions.Addition("rule", "own", script["rule"], "", "")]).digest

    assert digest() == digest()
    assert len({digest(), digest(factor=3), digest("np.median(values) * K if 'a' in {'a', 'b'} else 0")}) == 3


def test_a_truth_that_is_given_backwards_is_refused(sample):
    with pytest.raises(InputError, match="only under the inverse"):
        ra.capture(sample.slo, sample.slo.pixels[40:, 40:], truth=[[1, 0, -40], [0, 1, -40], [0, 0, 1]], starts=2)


def test_an_entry_point_adds_a_rule_and_a_broken_one_stops_nothing(tmp_path):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text(
        "[retinalign.rules]\nlost = gone:rule\nfive = mine:five"
    )
    (tmp_path / "mine.py").write_text('def five(values):\n    """Always five bins."""\n    return 5')
    command, environment = (
        [sys.executable, "-m", "retinalign_app", "methods"],
        os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert ("Always five bins." in done.stdout, "lost of gone:rule cannot be loaded" in done.stderr) == (True, True)


@pytest.mark.parametrize("dimensions", [2, 5])
def test_the_simplex_tries_the_points_that_scipys_does(dimensions):
    ours, theirs, steps = [], [], np.linspace(0.3, 0.5, dimensions)

    def cost(point, tried):
        tried.append(point.copy())
        return optimize.rosen(point) + 3 * np.sin(40 * point).sum()

    box = np.ones(dimensions)
    simplex(Problem(lambda points: [cost(each, ours) for each in points], steps, 1, -box, box, 9, 1e-3, (0,)))
    options = {"initial_simplex": np.vstack([0 * box, np.diag(steps)]), "xatol": 1e-3, "fatol": np.inf}
    optimize.minimize(cost, 0 * box, (theirs,), "Nelder-Mead", options=options)
    assert np.array(ours) == pytest.approx(np.array(theirs), abs=1e-9)
