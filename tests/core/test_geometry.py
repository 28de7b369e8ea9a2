import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage
from skimage import transform as skimage

import retinalign as ra
from retinalign.errors import FitError
from retinalign.geometry.accuracy import truth_from_transform
from retinalign.geometry.matrices import similarity_matrix
from retinalign.geometry.models import MODELS, fit_transform
from retinalign.geometry.warp import warp_plane
from support import texture

seeds = st.integers(0, 10_000)


def bent(points):
    x, y = points.T
    return np.column_stack([30 + 1.1 * x - 0.1 * y + 1e-4 * x * y, -20 + 0.1 * x + 1.2 * y - 2e-4 * x * x])


@pytest.mark.parametrize("model", MODELS)
@given(seed=seeds)
def test_every_model_has_an_inverse(model, seed):
    random = np.random.default_rng(seed)
    floating = random.uniform(0, 500, (40, 2))
    fitted = fit_transform(model, floating, bent(floating) + random.normal(0, 0.5, (40, 2)), scale=1.15)
    assert fitted.inverse(fitted(floating)) == pytest.approx(floating, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "oracle"),
    [("rigid", skimage.EuclideanTransform), ("similarity", skimage.SimilarityTransform)],
)
def test_fits_agree_with_scikit_image(model, oracle):
    floating = np.random.default_rng(0).uniform(0, 500, (12, 2))
    expected = oracle.from_estimate(floating, bent(floating)).params
    assert fit_transform(model, floating, bent(floating)).matrix == pytest.approx(expected, abs=1e-7)


def test_a_quadratic_is_recovered_from_six_pairs():
    points = np.random.default_rng(3).uniform(0, 500, (20, 2))
    assert fit_transform("quadratic", points[:6], bent(points[:6]))(points) == pytest.approx(bent(points), abs=1e-5)


def test_a_homography_maps_as_scikit_image_does():
    matrix = np.array([[1.1, 0.1, 5], [-0.2, 0.9, 7], [1e-4, -2e-4, 1]])
    points = np.random.default_rng(0).uniform(0, 500, (10, 2))
    ours, theirs = ra.Transform.from_matrix(matrix), skimage.ProjectiveTransform(matrix)
    assert ours(points) == pytest.approx(theirs(points))
    assert ours.inverse(points) == pytest.approx(theirs.inverse(points))


def test_the_inverse_is_nan_beyond_a_fold():
    parabola = ra.Transform((0, 1, 0, -0.001, 0, 0, 0, 0, 0, 0), (0, 0, 1, 0, 0, 0, 0, 0, 0, 0))
    reachable, beyond = parabola.inverse([[160, 5], [300, 5]])
    assert reachable == pytest.approx([200, 5])
    assert np.isnan(beyond).all()


@pytest.mark.parametrize("matrix", [np.zeros((3, 3)), np.eye(2), np.full((3, 3), np.nan)])
def test_a_bad_matrix_is_refused(matrix):
    with pytest.raises(ra.RetinalignError, match="3×3"):
        ra.Transform.from_matrix(matrix)


def test_too_few_or_collinear_points_say_what_is_needed():
    line = np.array([[0, 0], [100, 100.2], [200, 200], [300, 300.1]])
    with pytest.raises(FitError, match="add 1 more"):
        fit_transform("affine", line[:2], line[:2])
    with pytest.raises(FitError, match="one line"):
        fit_transform("affine", line, line + 5)


@given(seed=seeds)
def test_the_warp_agrees_with_scipy(seed):
    source = texture(seed, (60, 70)).astype(np.float32)
    points = np.random.default_rng(seed).uniform(0, 50, (30, 2))
    pose = fit_transform("cubic", points, bent(points * 8) / 8)
    places = pose(np.stack(np.meshgrid(np.arange(53), np.arange(45)), axis=-1))
    expected = ndimage.map_coordinates(source, places.T[::-1], order=1, cval=np.nan).T
    found = warp_plane(source, pose, (45, 53))
    # A place within a thousandth of a pixel of the edge counts as inside; float32 places are good to about 1e-5 px.
    assert np.count_nonzero(np.isnan(found) != np.isnan(expected)) <= 2
    assert np.nanmax(np.abs(found - expected)) < 0.01


def test_errors_are_the_papers_t_r_and_regerr():
    truth = ra.Transform.from_matrix([[1.2, 0.3, 4], [0.1, 0.9, 8], [0, 0, 1]])
    found = truth.displaced(truth((50, 40)), 3, 4, angle=2)
    errors = truth_from_transform(truth, (81, 101)).errors(found, (81, 101))
    corners = np.array([[0, 0], [100, 0], [100, 80], [0, 80]])
    assert (errors.translation, errors.rotation) == pytest.approx((5, 2))
    assert errors.corners == pytest.approx(np.linalg.norm(found(corners) - truth(corners), axis=1).mean())
    rotation = linalg.polar(truth.matrix[:2, :2])[0]
    assert truth.angle_at((0, 0)) == pytest.approx(np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0])))


def landmarks_under(mapping, count, noise=0.4, seed=0):
    random = np.random.default_rng(seed)
    floating = random.uniform(0, 500, (count, 2))
    reference = mapping(floating) + random.normal(0, noise, (count, 2))
    return [ra.Landmark(tuple(a), tuple(b)) for a, b in zip(reference.tolist(), floating.tolist(), strict=True)]


@pytest.mark.parametrize("seed", range(5))
def test_only_the_misplaced_landmark_is_flagged(seed):
    marks = landmarks_under(ra.Transform.from_matrix(similarity_matrix(1.3, 5)), 8, seed=seed)
    assert not ra.fit_landmarks(tuple(marks), "similarity").outliers
    marks[3] = ra.Landmark((marks[3].reference[0] + 12, marks[3].reference[1]), marks[3].floating)
    assert ra.fit_landmarks(tuple(marks), "similarity").outliers == {3}


def test_the_automatic_landmark_model_is_as_rich_as_the_points_show():
    assert ra.fit_landmarks(tuple(landmarks_under(lambda points: 1.3 * points, 12))).model == "similarity"
    assert ra.fit_landmarks(tuple(landmarks_under(bent, 12))).model == "quadratic"
