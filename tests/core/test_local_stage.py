import dataclasses

import numpy as np
import pytest
from scipy import ndimage

import retinalign as ra
from retinalign.density.table import find_estimator
from retinalign.geometry.matrices import resize_matrix
from retinalign.images.simulation import simulate_pair, view_transform
from retinalign.registration.blocks import Blocks
from retinalign.registration.comparison import VESSEL_EDGES, Overlap, compare
from retinalign.registration.local import LocalStage
from support import distances, lattice, miss

POINTS = lattice()


def test_the_field_follows_what_no_polynomial_can(wobbly, local_result):
    plain = ra.register(local_result.reference, local_result.floating, local=False)
    assert (local_result.run.model, plain.verdict) == ("local", "check")
    assert np.percentile(distances(plain.transform, wobbly.truth, POINTS), 90) > 5
    assert np.percentile(distances(local_result.transform, wobbly.truth, POINTS), 90) < 1.5


def test_the_field_never_folds_and_is_affine_far_away(local_result):
    everywhere = lattice((2400, 2400), 0, 7) - 1000
    assert np.linalg.det(local_result.transform.slopes(everywhere)).min() > 0
    assert local_result.transform.inverse(local_result.transform(everywhere)) == pytest.approx(everywhere, abs=1e-5)
    far = local_result.transform([[900, 900], [1900, 1400], [2900, 1900]])
    assert far[1] == pytest.approx(far[::2].mean(axis=0))


def test_a_flat_pair_stays_flat(result):
    assert "local" in {stage.kind for stage in result.run.trace.stages}
    assert result.transform.is_affine


def test_the_estimator_changes_the_field(wobbly, local_result):
    start = Overlap(local_result.reference, local_result.floating, local_result.run.anchor)
    few, many = (LocalStage(start, find_estimator(name)).run(lambda _: None).pose for name in ("fixed:4", "scott"))
    assert distances(few, many, POINTS).mean() > 0.03
    assert distances(few, wobbly.truth, POINTS).mean() < 1


@pytest.mark.parametrize("name", ["fixed:8", "scott", "kde:17", "isocontour:32"])
def test_a_blocks_information_peaks_at_a_planted_offset(name, sample, result):
    slo = sample.slo.pixels.copy()
    slo[:96] = np.roll(slo[:96], 2, axis=1)
    floating = ra.assess(result.reference, slo, sample.truth).floating
    blocks = Blocks(compare(result.reference, floating, sample.truth, 384, VESSEL_EDGES), 32, 3)
    scores, is_moved = blocks.information(find_estimator(name)), blocks.centres[:, 1] < 80
    peaks = [np.unravel_index(scores[part].sum(axis=0).argmax(), (7, 7)) for part in (is_moved, ~is_moved)]
    assert peaks == [(3, 1), (3, 3)]


def test_the_trace_replays_the_local_passes(wobbly, local_result):
    steps = local_result.run.trace.steps
    local = [index for index in range(len(steps)) if steps.stage_of(index).kind == "local"]
    assert len(local) == 4
    assert miss(steps.pose(local[-1]), local_result.transform) < 1e-3
    assert steps.scores[local[-1]] > 1.2 * steps.scores[local[0] - 1]
    assert steps.places(POINTS)[local[1]] == pytest.approx(steps.pose(local[1])(POINTS))


def test_a_tenth_of_the_field_is_found_without_a_scale(sample):
    """The photograph is shrunk into the middle of a wide, vessel-less field."""
    wide = np.pad(sample.fundus.pixels[250:1150, 150:1050, 1], 1050, mode="linear_ramp", end_values=90)
    wide = np.clip(wide + np.random.default_rng(0).normal(0, 2, wide.shape), 0, 255).astype(np.uint8)
    pair = simulate_pair(view_transform((60, 0), 2, 10))
    assert pair.truth.scale_at((0, 0)) * 384 / len(wide) < 0.11
    found = ra.register(wide, pair.slo)
    assert miss(found.transform, pair.truth.displaced((0, 0), 900, 800)) < 1.5


@pytest.mark.parametrize("rows", [49, 192])
def test_pixels_that_are_not_square_are_squared_up(rows, sample, result):
    pixels = ndimage.zoom(sample.slo.pixels, (rows / 384, 1), order=1, grid_mode=True, mode="nearest")
    scan = dataclasses.replace(sample.slo, pixels=pixels, spacing_mm=(0.012, 0.012 * 384 / rows))
    found = ra.register(result.reference, scan)
    assert found.verdict == "reliable"
    assert miss(found.transform, sample.truth.after(resize_matrix(pixels.shape, (384, 384))), pixels.shape) < 2
