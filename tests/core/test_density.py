import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, ndimage, optimize, signal, stats
from sklearn.metrics import mutual_info_score

import retinalign as ra
from retinalign.density.estimator import Bins
from retinalign.density.histogram import shared_histogram
from retinalign.density.table import ESTIMATORS, LEGG_ESTIMATORS, find_estimator
from retinalign.scoring.measures import MEASURES
from support import texture

seeds = st.integers(0, 10_000)
CONTINUOUS = ("np-windows", "isocontour")


def skewed(seed):
    random = np.random.default_rng(seed)
    return random.gamma(random.uniform(2, 9), 15, random.integers(500, 9000))


@pytest.mark.parametrize(
    ("rule", "theirs"), [("sturges",) * 2, ("doane",) * 2, ("scott",) * 2, ("freedman-diaconis", "fd")]
)
@given(seed=seeds)
def test_counts_agree_with_numpy(rule, theirs, seed):
    assert abs(ra.bin_count(skewed(seed), rule) - (len(np.histogram_bin_edges(skewed(seed), theirs)) - 1)) <= 1


@given(seed=seeds)
def test_the_other_counts_agree_with_their_formulas(seed):
    values = skewed(seed) / 3
    n, sigma, skew = len(values), values.std(), abs(stats.skew(values))
    s = optimize.brentq(lambda s: (math.exp(s * s) + 2) * math.sqrt(math.expm1(s * s)) - skew, 1e-9, 3)
    factor = 2 ** (1 / 3) * s / (math.exp(5 * s * s / 4) * (s * s + 2) ** (1 / 3) * math.expm1(s * s) ** 0.5)
    widths = {"devroye": 2.72 * sigma, "taylor": 2.29 * sigma ** (2 / 3), "scott-skew": 3.49 * sigma * factor}
    expected = {rule: np.ptp(values) / (width * n ** (-1 / 3)) for rule, width in widths.items()}
    expected["sturges-kurtosis"] = (
        1 + math.log2(n) + math.log2(1 + stats.kurtosis(values, fisher=False) * (n / 6) ** 0.5)
    )
    assert {rule: ra.bin_count(values, rule) for rule in expected} == {
        rule: min(256, math.ceil(count)) for rule, count in expected.items()
    }


def test_counts_are_capped_and_fall_back():
    assert ra.bin_count(np.arange(259 * 266) % 200, "sturges") == 18
    assert ra.bin_count(np.arange(100_000) % 5, "scott") == 5
    assert ra.bin_count(np.zeros(50), "scott") == 2
    assert find_estimator("taylor").bins(np.random.default_rng(0).normal(128, 30, 70_000)).capped
    mostly_one_value = np.r_[np.zeros(900), np.linspace(1, 50, 100)]
    assert ra.bin_count(mostly_one_value, "freedman-diaconis") == ra.bin_count(mostly_one_value, "scott")


def test_the_papers_22_rows_are_all_offered():
    assert len(set(LEGG_ESTIMATORS) & set(ESTIMATORS)) == 22


@pytest.mark.parametrize("count", [4, 5, 32, 51, 256])
@given(seed=seeds)
def test_histogram_mi_agrees_with_scikit_learn(count, seed):
    a, b = texture(seed), texture(seed + 1)
    labels = [np.minimum(image.ravel().astype(int) * count // 255, count - 1) for image in (a, b)]
    assert ra.similarity(a, b, estimator=f"fixed:{count}") == pytest.approx(
        mutual_info_score(*labels) / math.log(2), abs=1e-9
    )


def test_a_rule_bins_each_image_over_its_own_range():
    a, b = texture(0) // 2 + 30, texture(1, sigma=0.5)
    counts = [ra.bin_count(image, "scott") for image in (a, b)]
    expected = np.histogram2d(a.ravel(), b.ravel(), counts)[0]
    assert counts[0] != counts[1]
    assert ra.joint_distribution(a, b, estimator="scott") == pytest.approx(expected / a.size)


def test_floats_are_mapped_from_their_own_range():
    a, b = np.random.default_rng(0).normal(size=(2, 80, 80))
    expected = np.histogram2d(a.ravel(), b.ravel(), 32)[0] / a.size
    assert ra.joint_distribution(a, b, estimator="fixed:32") == pytest.approx(expected)


def full_histogram(a, b):
    return np.histogram2d(a.ravel(), b.ravel(), 256, [[0, 256]] * 2)[0]


@pytest.mark.parametrize("width", [9, 17, 33])
def test_kde_is_the_histogram_under_a_gaussian_window(width):
    a, b = texture(0), texture(1) // 2
    window = signal.windows.gaussian(width, (width - 1) / 5)
    expected = ndimage.convolve1d(ndimage.convolve1d(full_histogram(a, b), window, 0), window, 1)
    assert ra.joint_distribution(a, b, estimator=f"kde:{width}") == pytest.approx(expected / expected.sum(), abs=1e-12)


def test_knn_is_the_count_over_the_area_of_the_smallest_window():
    a, b = texture(0), texture(1)
    counts, found = full_histogram(a, b), ra.joint_distribution(a, b, estimator="knn:16")
    ratios = []
    for row, column in np.random.default_rng(0).integers(0, 256, (150, 2)):
        windows = (counts[max(0, row - r) : row + r + 1, max(0, column - r) : column + r + 1] for r in range(256))
        ratios.append(found[row, column] / next(window for window in windows if window.sum() >= 16).mean())
    assert ratios == pytest.approx([ratios[0]] * len(ratios))


@pytest.mark.parametrize(
    ("estimate", "knots"), [(ESTIMATORS["bspline:32"].joint, range(-2, 3)), (shared_histogram, range(-1, 2))]
)
def test_spline_windows_agree_with_scipys_basis(estimate, knots):
    a, b = texture(0) * 0.7 + 38, texture(1) * 0.7 + 38
    basis = interpolate.BSpline.basis_element(list(knots), extrapolate=False)
    rows, columns = (np.nan_to_num(basis(image.reshape(-1, 1) * 32 / 255 - 0.5 - np.arange(32))) for image in (a, b))
    # The linear shares are worked out in float32.
    assert estimate(a, b, Bins(32), Bins(32)) == pytest.approx(rows.T @ columns, abs=1e-3)


@pytest.mark.parametrize(("kind", "low", "high"), [("np-windows", 0, 255), ("isocontour", -8.5, 263.5)])
def test_ramps_give_their_analytic_distributions(kind, low, high):
    across = np.tile(np.arange(16, dtype=np.uint8) * 17, (16, 1))
    edges = np.r_[low, np.arange(1, 40) * 255 / 40, high]
    shares, name = np.diff(edges) / (high - low), f"{kind}:40"
    assert ra.joint_distribution(across, across.T, estimator=name) == pytest.approx(np.outer(shares, shares), abs=1e-9)
    # Parallel gradients give a segment, and one flat image a line of cells.
    assert ra.joint_distribution(across, across, estimator=name) == pytest.approx(np.diag(shares), abs=1e-9)
    assert ra.joint_distribution(np.full_like(across, 100), across, estimator=name)[15] == pytest.approx(
        shares, abs=1e-9
    )
    assert ra.joint_distribution(*[np.full_like(across, 100)] * 2, estimator=name)[15, 15] == 1


def densely_sampled(image, kind, count):
    """The bins of many points in each of the same triangles."""
    nodes = image.astype(float)
    if kind == "isocontour":
        nodes = signal.convolve2d(np.pad(nodes, 1, "reflect", reflect_type="odd"), np.ones((2, 2)) / 4, "valid")
    u, v = stats.qmc.Sobol(2, seed=0).random(8192).T[..., None, None]
    corner, right, below, far = nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, :-1], nodes[1:, 1:]
    values = np.where(
        u + v < 1,
        corner + u * (right - corner) + v * (below - corner),
        far + (1 - u) * (below - far) + (1 - v) * (right - far),
    )
    return np.clip(values.ravel() * count // 255, 0, count - 1)


@pytest.mark.parametrize("kind", CONTINUOUS)
@pytest.mark.parametrize("images", [2, 3])
def test_exact_areas_agree_with_dense_sampling(kind, images):
    pictures = [texture(seed, (9, 10), 1) for seed in range(images)]
    pictures[0][:4, :4] = 90
    expected = np.histogramdd([densely_sampled(picture, kind, 12) for picture in pictures], [np.arange(13)] * images)[0]
    # What is left is the error of the sampling.
    assert np.abs(ra.joint_distribution(*pictures, estimator=f"{kind}:12") - expected / expected.sum()).sum() < 0.006


@pytest.mark.parametrize("images", [2, 3])
def test_the_areas_of_a_long_noisy_strip_with_holes_are_those_of_its_parts(images):
    random, estimator = np.random.default_rng(0), find_estimator("np-windows:100")
    strips = random.uniform(-20, 275, (images, 3, 1201))
    strips[random.random(strips.shape) < 0.05] = np.nan

    def areas(columns):
        parts = [np.ascontiguousarray(strip[:, columns]) for strip in strips]
        return estimator.triple(*parts, Bins(100)) if images == 3 else estimator.joint(*parts, Bins(100), Bins(100))

    whole, known = areas(slice(None)), np.isfinite(strips).all(axis=0)
    diagonals = known[1:, :-1] & known[:-1, 1:]
    assert whole.sum() == pytest.approx(((diagonals & known[:-1, :-1]).sum() + (diagonals & known[1:, 1:]).sum()) / 2)
    assert np.abs(whole - sum(areas(slice(left, left + 101)) for left in range(0, 1200, 100))).max() < 1e-9


@pytest.mark.parametrize(("kind", "area"), [("np-windows", 47 * 55), ("isocontour", 48 * 56)])
@given(seed=seeds, sigma=st.sampled_from([0.1, 2.0]))
def test_exact_areas_conserve_mass(kind, area, seed, sigma):
    a, b, c = (texture(seed + offset, sigma=sigma) // 8 * 8.0 for offset in range(3))
    estimator = find_estimator(f"{kind}:16")
    joint = estimator.joint(a, b, Bins(16), Bins(16))
    assert joint.sum() / area == pytest.approx(1, abs=1e-9)
    assert estimator.triple(a, b, c, Bins(16)).sum(axis=2) / area == pytest.approx(joint / area, abs=1e-9)


@pytest.mark.parametrize("name", ["fixed:32", "scott", "np-windows:32", "isocontour:32"])
def test_only_the_continuous_estimators_notice_a_shuffle(name):
    a, b = texture(0), texture(1)
    order = np.random.default_rng(0).permutation(a.size).reshape(a.shape)
    change = np.abs(
        ra.joint_distribution(a, b, estimator=name)
        - ra.joint_distribution(a.flat[order], b.flat[order], estimator=name)
    )
    assert change.sum() > 0.1 if name.startswith(CONTINUOUS) else change.sum() == 0


@pytest.mark.parametrize("name", ESTIMATORS)
def test_properties_of_every_estimator(name):
    smooth = texture(3, (20, 24))
    awkward = [np.full_like(smooth, 7), (smooth > 128) * np.uint8(255), np.minimum(smooth * 3.0, 255).astype(np.uint8)]
    for a, b in [
        (smooth, texture(4, (20, 24))),
        *((image, smooth) for image in awkward),
        *((image, image) for image in awkward),
    ]:
        joint = ra.joint_distribution(a, b, estimator=name)
        assert joint.sum() == pytest.approx(1, abs=1e-12)
        assert joint.min() >= 0
        assert np.abs(ra.joint_distribution(b, a, estimator=name) - joint.T).max() < 1e-9
        assert np.isfinite([measure.score(joint) for measure in MEASURES.values()]).all()
        assert MEASURES["mi"].score(joint) >= 0


@given(seed=seeds)
def test_measures_agree_with_their_definitions(seed):
    a, b = texture(seed), texture(seed) // 2 + texture(seed + 1) // 2
    joint = ra.joint_distribution(a, b, estimator="doane")
    parts = joint.sum(axis=1), joint.sum(axis=0), joint.ravel()
    first, second, both = (stats.entropy(part, base=2) for part in parts)
    renyi = [-math.log2((part**2).sum()) for part in parts]

    def residual_entropy(weights):
        survival = [weights[level + 1 :].sum() / weights.sum() for level in range(len(weights))]
        return -sum(share * math.log2(share) for share in survival if share > 0)

    expected = {
        "mi": first + second - both,
        "nmi": (first + second) / both,
        "joint-entropy": both,
        "normalised-joint-entropy": both / (0.5 * math.log2(joint.size)),
        "rho": 2 * both - first - second,
        "renyi:2": renyi[0] + renyi[1] - renyi[2],
        "renyi:1": first + second - both,
        "ccre": residual_entropy(parts[0])
        - sum(column.sum() * residual_entropy(column) for column in joint.T if column.any()),
    }
    assert {name: ra.similarity(a, b, estimator="doane", measure=name) for name in expected} == pytest.approx(
        expected, abs=1e-9
    )


def test_nmi_of_two_constants_is_one():
    assert ra.similarity(np.zeros((9, 9)), np.zeros((9, 9)), estimator="fixed:8", measure="nmi") == 1


def test_a_mask_leaves_pixels_out_and_an_empty_one_is_an_error():
    a, b, mask = texture(0), texture(1), np.zeros((48, 56), bool)
    with pytest.raises(ra.RetinalignError, match="no pixels in common"):
        ra.similarity(a, b, mask=mask)
    mask[:20] = True
    assert ra.similarity(a, b, mask=mask) == pytest.approx(ra.similarity(a[:20], b[:20]))


@pytest.mark.parametrize("name", ["fixed:1", "fixed:300", "kde:8", "knn", "magic", "fixed:x"])
def test_a_bad_estimator_says_what_is_allowed(name):
    with pytest.raises(ra.RetinalignError, match=r"choose from|needs a"):
        ra.similarity(texture(0), texture(1), estimator=name)


@pytest.mark.parametrize("name", ["fixed:32", "scott", "isocontour:32"])
def test_a_surface_peaks_at_the_planted_shift_with_rows_along_y(name):
    reference = texture(0, (90, 100))
    floating, start = reference[23:63, 35:85], ra.Transform.from_matrix([[1, 0, 30], [0, 1, 25], [0, 0, 1]])
    dx, dy = np.arange(-8, 9), np.arange(-4, 5)
    surface = ra.similarity_surface(reference, floating, start, dx=dx, dy=dy, estimator=name)
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    assert (surface.shape, dx[column], dy[row]) == ((9, 17), 5, -2)
    assert surface[0, 1] == pytest.approx(ra.similarity(reference[21:61, 23:73], floating, estimator=name), abs=1e-6)


@pytest.mark.parametrize(("estimator", "measure"), [("fixed:16", "mi"), ("fixed:16", "ccre"), ("fixed:256", "mi")])
@pytest.mark.parametrize(("step", "dy"), [(2, [-30, 0, 33]), (1, [1, 2, 2, 0]), (1.7, np.arange(9) * 0.6)])
def test_a_surface_is_the_same_whole_or_cell_by_cell_and_nan_without_overlap(step, dy, estimator, measure):
    reference, floating = texture(0, (90, 100)).astype(float), texture(1, (40, 50))
    reference[40:43, 50:55] = np.nan
    pose = ra.Transform.from_matrix([[1.1, -0.1, 30.3], [0.1, 1.1, 25.6], [0, 0, 1]])
    dx, options = np.arange(-95, 80, step) + 0.25, {"estimator": estimator, "measure": measure}
    whole = ra.similarity_surface(reference, floating, pose, dx=dx, dy=dy, **options)
    cells = [
        [ra.similarity_surface(reference, floating, pose, dx=[x], dy=[y], **options).item() for x in dx] for y in dy
    ]
    assert np.isnan(whole[:, 0]).all()
    # In float32 a rare sample falls on the other side of a bin's edge.
    assert whole == pytest.approx(np.array(cells), abs=0.02 if estimator == "fixed:256" else 0.01, nan_ok=True)
    assert np.nanmedian(np.abs(whole - cells)) < 1e-9
