import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, ndimage

import retinalign as ra
from retinalign.errors import FitError
from retinalign.geometry.matrices import similarity_matrix
from retinalign.geometry.smoothing import Displacements, FieldFitter, Prior
from retinalign.geometry.spline import SplineField, SplineGrid
from retinalign.geometry.thin_plate import fit_thin_plate
from retinalign.geometry.warp import warp_plane
from support import Wobble, lattice, texture

seeds = st.integers(0, 10_000)
GRID = SplineGrid((-10.0, 5.0), (50.0, 40.0), 8, 9)
POINTS = lattice(step=24)
CURVED = ra.Transform((30, 1.1, -0.1, 1e-4, 0, 0, 0, 0, 0, 0), (-20, 0.1, 1.2, 0, 1e-4, 0, 0, 0, 0, 0))
PRIOR = Prior(0.6, 0.09)


def random_field(seed):
    return SplineField.of(GRID, np.random.default_rng(seed).uniform(-12, 12, (*GRID.shape, 2)))


def random_spline(seed):
    sources = lattice(step=110) + np.random.default_rng(seed).uniform(-20, 20, (16, 2))
    return fit_thin_plate(sources, Wobble()(sources) * 1.3)


@given(seed=seeds)
def test_a_field_is_scipys_cubic_b_spline(seed):
    field = random_field(seed)
    controls = np.frombuffer(field.data, "<f4").reshape(*GRID.shape, 2).astype(float)
    cells = ((POINTS - GRID.origin) / GRID.spacing + 1).T[::-1]
    expected = [ndimage.map_coordinates(controls[..., axis], cells, prefilter=False) for axis in (0, 1)]
    assert field(POINTS) - POINTS == pytest.approx(np.transpose(expected))


def test_beyond_its_grid_a_field_bends_no_further():
    outside = np.array([[390.0, 100], [900, 100], [90_000, 100]])
    assert np.ptp(random_field(0)(outside) - outside, axis=0) == pytest.approx((0, 0), abs=1e-8)


@given(seed=seeds)
def test_a_thin_plate_spline_is_scipys(seed):
    spline = random_spline(seed)
    expected = interpolate.RBFInterpolator(np.array(spline.sources), np.array(spline.targets))
    assert spline(POINTS) == pytest.approx(expected(POINTS), abs=1e-5)


def test_landmarks_that_cross_give_no_spline():
    sources = lattice(step=110)
    with pytest.raises(FitError, match="fold"):
        fit_thin_plate(sources, sources[[0, 1, 2, 3, 4, 6, 5, *range(7, 16)]])


def test_landmarks_can_be_fitted_by_a_spline_that_passes_through_them():
    sources = lattice(step=110)
    marks = [ra.Landmark(tuple(Wobble()(point)), tuple(point)) for point in sources]
    assert ra.fit_landmarks(marks, "spline").transform(sources) == pytest.approx(Wobble()(sources))


@given(seed=seeds, order=st.permutations(range(5)))
def test_any_chain_applies_its_links_in_turn_and_inverts(seed, order):
    turn = ra.Transform.from_matrix(similarity_matrix(0.9, 20, (190, 190), (200, 180)))
    kinds = random_field(seed), random_spline(seed), CURVED, turn, random_field(seed + 1).inverted()
    first, second, third = (kinds[index] for index in order[:3])
    chain, expected = first.then(second).then(third), third(second(first(POINTS)))
    assert chain(POINTS) == pytest.approx(expected, abs=1e-5)
    assert chain.inverse(expected) == pytest.approx(POINTS, abs=1e-4)
    assert chain.inverted()(expected) == pytest.approx(POINTS, abs=1e-4)
    assert third.after(second).after(first)(POINTS) == pytest.approx(expected, abs=1e-5)


def test_matrices_compose_into_one_and_a_field_has_none():
    first, second = similarity_matrix(2, 30), similarity_matrix(0.7, -5, (3, 4), (9, 1))
    assert ra.Transform.from_matrix(first).then(second).matrix == pytest.approx(second @ first)
    with pytest.raises(ra.RetinalignError, match='model="affine"'):
        _ = random_field(0).then(first).matrix


def test_warping_through_a_field_is_scipys_interpolation():
    values, field = texture(0, (420, 420), 6).astype(np.float32), random_field(3)
    expected = ndimage.map_coordinates(values, field(POINTS).T[::-1], order=1)
    columns, rows = POINTS.astype(int).T
    assert warp_plane(values, field, (384, 384), np.eye(3))[rows, columns] == pytest.approx(expected, abs=1)


def fitter_for(points, values, precisions=None):
    precisions = np.tile(np.eye(2), (len(points), 1, 1)) if precisions is None else precisions
    return FieldFitter(GRID, Displacements(points, values, precisions), 384)


def test_a_fit_follows_a_wobble_through_noise():
    points = lattice()
    truth = Wobble()(points) - points
    noisy = truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    fit = fitter_for(points, noisy).fit(np.ones(len(points)), PRIOR)
    assert np.sqrt(np.mean((fit.field(points) - points - truth) ** 2)) < 0.25


@given(seed=seeds)
def test_matches_that_cross_each_other_do_not_fold_a_field(seed):
    points, direction = lattice(), np.exp(1j * seed)
    along = np.array([direction.real, direction.imag])
    fitter = fitter_for(points, -70 * np.outer(np.sign((points - 192) @ along), along))
    plain = fitter.fit(weights := np.ones(len(points)), PRIOR)
    least = [np.linalg.det(fit.field.slopes(points)).min() for fit in (plain, fitter.unfolded(weights, plain))]
    assert least[0] < 0 < least[1]


def test_a_fits_covariance_is_how_it_answers_a_nudge():
    """In a Gaussian process, the mean at a datum moves with that datum by its covariance times its precision."""
    random = np.random.default_rng(0)
    roots = random.normal(0, 1, (len(POINTS), 2, 2))
    precisions, weights = roots @ roots.transpose(0, 2, 1), np.ones(len(POINTS))
    for axis in (0, 1):
        nudge = np.zeros_like(POINTS)
        nudge[70, axis] = 1
        fit = fitter_for(POINTS, nudge, precisions).fit(weights, PRIOR)
        assert fit.predicted[70] == pytest.approx((fit.covariances(POINTS)[70] @ precisions[70])[:, axis])


def test_the_likelier_prior_is_the_one_that_suits_the_data():
    noise, weights, stiff = np.random.default_rng(0).normal(0, 1, POINTS.shape), np.ones(len(POINTS)), Prior(0.06, 1)
    for values, likelier, other in ((noise, stiff, PRIOR), (noise + Wobble()(POINTS) - POINTS, PRIOR, stiff)):
        fitter = fitter_for(POINTS, values)
        assert fitter.fit(weights, likelier).log_evidence > fitter.fit(weights, other).log_evidence
