"""The hand-arranged inner loops, against scipy and plain numpy. They check no bounds, so odd and tiny shapes count."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import resources

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from threadpoolctl import threadpool_info, threadpool_limits

import retinalign as ra
from retinalign import work
from retinalign.display.picture import Viewport
from retinalign.geometry.spline import SplineField, SplineGrid
from retinalign.images import ink_network
from retinalign.images.filters import enlarge, halved
from retinalign.images.morphology import dilated, eroded, opened
from retinalign.images.ridges import ridges
from retinalign.lazy import cached_property
from retinalign.optimizers.exhaustive import exhaustive, exhaustive_evaluations
from retinalign.optimizers.problem import Problem
from retinalign.registration.blocks import Blocks
from retinalign.registration.comparison import VESSEL_EDGES, compare
from retinalign.registration.consensus import _consensus_offsets
from retinalign.registration.fourier import fast_size, transposed_spectra

sides, odd, seeds = st.integers(1, 30), st.sampled_from([1, 3, 5, 13, 25]), st.integers(0, 99)


@given(sides, sides, odd, odd, seeds)
def test_morphology_is_scipys(height, width, down, across, seed):
    grey, size = np.random.default_rng(seed).random((height, width)), (down, across)
    assert np.array_equal(dilated(grey, size), ndimage.maximum_filter(grey, size, mode="nearest"))
    assert np.array_equal(eroded(grey > 0.02, size), ndimage.minimum_filter(grey > 0.02, size, mode="nearest"))
    assert np.array_equal(opened(grey > 0.02, size), ndimage.binary_opening(grey > 0.02, np.ones(size, bool)))


@pytest.mark.parametrize(("size", "reach"), [(16, 2), (28, 5), (24, 9)])
def test_block_correlations_are_the_plain_sums(size, reach, sample, result):
    comparison = compare(result.reference, result.floating, sample.truth, 150, VESSEL_EDGES)
    blocks = Blocks(comparison, size, reach)
    margins = ((0, 0), (reach, reach + size), (reach, reach + size))
    floating, reference = (
        np.pad(side.field, margins).astype(float) for side in (comparison.floating, comparison.reference)
    )
    for index in (0, len(blocks) // 2, len(blocks) - 1):
        top, left = blocks.places[index] * size // 2
        own = floating[:, top + reach :, left + reach :][:, :size, :size]
        for dy, dx in np.ndindex(2 * reach + 1, 2 * reach + 1):
            other = reference[:, top + dy :, left + dx :][:, :size, :size]
            expected = (own * other).sum() / np.sqrt(((own**2).sum() + 1e-4) * ((other**2).sum() + 1e-4))
            assert blocks.correlations[index, dy, dx] == pytest.approx(expected, abs=1e-5)  # float32 sums


@given(sides, sides, seeds)
def test_halving_and_doubling_are_the_plain_means(height, width, seed):
    plane = np.random.default_rng(seed).random((height + 1, width + 1), np.float32)
    even = np.pad(plane, [(0, side % 2) for side in plane.shape], mode="edge")
    assert halved(plane) == pytest.approx(even.reshape(len(even) // 2, 2, -1, 2).mean(axis=(1, 3)), abs=1e-6)
    doubled = ndimage.zoom(plane, 2, order=1, mode="nearest", grid_mode=True)
    assert enlarge(plane, doubled.shape) == pytest.approx(doubled, abs=1e-6)


@given(st.integers(16, 60), st.integers(0, 200), seeds)
def test_the_fourier_transform_is_numpys(side, padding, seed):
    planes, size = np.random.default_rng(seed).normal(size=(2, 2, side, side)), fast_size(side + padding)
    real, imaginary = transposed_spectra(planes.astype(np.float32), size).transpose(1, 0, 3, 2)
    assert side + padding <= size < 1.3 * (side + padding)
    assert np.abs(real + 1j * imaginary - np.fft.fft2(planes[:, 0] + 1j * planes[:, 1], (size, size))).max() < 1e-3


@pytest.mark.parametrize("degrees", [0, 33, 90, 140])
@pytest.mark.parametrize("contrast", [-40, 40])
def test_ridges_follow_a_line_of_either_contrast_and_not_a_dot(degrees, contrast):
    places = np.dstack(np.indices((91, 103))) @ (1j, 1) - (50 + 45j)
    turned = places * np.exp(-1j * np.radians(degrees))
    shapes = np.exp(-(turned.imag**2) / 3) + np.exp(-(np.abs(turned - 9j) ** 2) / 3)
    plane = 128 + contrast * shapes + np.random.default_rng(0).normal(0, 4, places.shape)
    plane[:9] = np.nan
    (found,) = ridges(plane.astype(np.float32))
    on_line = found[(np.abs(turned.imag) < 0.5) & (np.abs(places) < 30)]
    assert on_line.min() > 1.5 * np.abs(found[np.abs(turned - 9j) < 3]).max()
    assert not found[:9].any()


@pytest.mark.parametrize("reach", [3, 15, 23])
def test_the_consensus_is_plain_belief_propagation(reach):
    rows, columns = 3, 4
    scores = np.random.default_rng(reach).normal(0, 0.15, (rows, columns, *[2 * reach + 1] * 2)).astype(np.float32)
    offsets = np.arange(reach + 1) * 2 - reach - 0.5
    labels = np.stack(np.meshgrid(offsets, offsets), axis=-1).reshape(-1, 2)
    own = ndimage.maximum_filter(scores, 2, axes=(2, 3), mode="nearest")[..., ::2, ::2].reshape(rows, columns, -1)
    own = own - 0.001 * np.hypot(*labels.T)
    costs, messages = np.minimum(0.015 * np.abs(labels[:, None] - labels).sum(axis=2), 0.5), np.zeros((4, *own.shape))
    for way, step in 2 * list(enumerate([(0, 1), (0, -1), (1, 0), (-1, 0)])):
        for y, x in list(np.ndindex(rows, columns))[:: sum(step)]:
            if 0 <= y + step[0] < rows and 0 <= x + step[1] < columns:
                belief = own[y, x] + np.delete(messages[:, y, x], way ^ 1, axis=0).sum(axis=0)
                messages[way, y + step[0], x + step[1]] = (belief - costs).max(axis=1)
    blocks = Blocks.__new__(Blocks)
    blocks.places, blocks.areas, blocks.size = np.argwhere(np.ones((rows, columns))), np.ones(rows * columns), 1
    blocks.correlations, blocks.reach = scores.reshape(-1, *scores.shape[2:]), reach
    assert np.array_equal(_consensus_offsets(blocks), labels[(own + messages.sum(axis=0)).argmax(axis=2).ravel()])


@pytest.mark.parametrize("shape", [(8, 8), (8, 136), (56, 24), (264, 200)])
def test_the_network_is_scipys_convolutions(shape):
    with (resources.files("retinalign.images") / ink_network.WEIGHTS_FILE).open("rb") as stream:
        weights = {name: values.astype(float) for name, values in np.load(stream).items()}

    def stage(name, planes):
        for index, layer in enumerate(ink_network.LAYERS[name]):
            taps, gap = weights[f"{name}.{index}.taps"], layer.dilation
            padded, (height, width) = np.pad(planes, ((0, 0), (gap, gap), (gap, gap))), planes.shape[1:]
            moved = [padded[:, y * gap :, x * gap :][:, :height, :width] for y, x in np.ndindex(3, 3)]
            planes = np.tensordot(taps, np.stack(moved, axis=1), 2) + weights[f"{name}.{index}.biases"][:, None, None]
            planes = planes if name == "scores" else np.maximum(planes, 0)
        return planes

    def halved(planes):
        return planes.reshape(len(planes), planes.shape[1] // 2, 2, -1, 2).max(axis=(2, 4))

    colour = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    middle = stage("middle", halved(stage("fine", ink_network.network_input(colour))))
    middle += stage("coarse", halved(middle)).repeat(2, axis=1).repeat(2, axis=2)
    expected = stage("scores", stage("merged", middle))[4]
    assert ink_network.ink_scores(colour)[1] == pytest.approx(expected, abs=1e-3)  # float32, through nine layers


@given(seeds, st.floats(0.1, 30))
def test_the_quick_bound_on_a_fields_stretch_is_safe(seed, roughness):
    grid = SplineGrid((0, 0), (10, 25), 5, 4)
    field = SplineField.of(grid, np.random.default_rng(seed).normal(0, roughness, (*grid.shape, 2)))
    least = field.least_stretch()
    assert field.keeps_stretch(least - 0.01)
    assert not field.keeps_stretch(least + 0.01)


@given(seeds)
def test_the_grid_finds_a_slanted_bowls_floor_in_the_evaluations_that_it_announced(seed):
    random, counts = np.random.default_rng(seed), []
    floor, slant = random.uniform(-8, 8, 4) * (1, 1, 1, 0), np.eye(4) + random.uniform(-0.2, 0.2, (4, 4))

    def costs(points):
        counts.append(len(points))
        return (((points - floor) @ slant) ** 2).sum(axis=1).tolist()

    high = np.array([10.0, 10, 10, 0])
    problem = Problem(costs, np.ones(4), 1, -high, high, 200, 0.05, (0,))
    assert exhaustive(problem) == pytest.approx(floor, abs=0.15)  # the last steps are 0.1 long
    assert sum(counts) == exhaustive_evaluations(problem)


def test_work_of_low_priority_waits_for_the_foreground(monkeypatch):
    monkeypatch.setattr(work, "_GIVE_WAY_SECONDS", 60)
    passed = {priority: threading.Event() for priority in (False, True)}

    def job(is_low):
        with work.stoppable(threading.Event(), low_priority=is_low):
            work.checkpoint()
        passed[is_low].set()

    work.foreground.wake()
    try:
        for is_low in (True, False):
            threading.Thread(target=job, args=[is_low]).start()
        assert passed[False].wait(30)
        assert not passed[True].wait(0.05)
    finally:
        work.foreground.rest()
    assert passed[True].wait(30)


def test_blas_keeps_to_one_thread_until_the_last_run_ends_and_then_gets_its_own_back(sample):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    seen = set()
    with work.limit_threads(None):  # loads scipy's
        pass
    with threadpool_limits(2):
        with ExitStack() as first, ExitStack() as second:
            first.enter_context(work.limit_threads(None))
            second.enter_context(work.limit_threads(None))
            first.close()
            assert threads() == {1}
        ra.register(sample.slo, sample.slo, local=False, progress=lambda step: step.fraction or seen.update(threads()))
        assert (seen, threads()) == ({1}, {2})


def test_a_cached_property_is_found_once_for_each_object_and_for_two_objects_at_once():
    both_inside, calls = threading.Barrier(2, timeout=30), []

    class Slow:
        @cached_property
        def value(self):
            calls.append(self)
            both_inside.wait()
            return id(self)

    objects = [Slow(), Slow()] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: each.value, objects)) == list(map(id, objects))
    assert len(calls) == 2


@pytest.mark.parametrize("band", [None, range(3, 8)])
def test_a_halved_views_pixels_lie_amid_each_four(band):
    view = Viewport(10.2, -4, 0.7, 9, 12, band)
    half, top = view.halved(), view.rows.start
    pixels = np.argwhere(np.ones((half.width, half.height)))
    assert (half.width, half.height) == (5, 3 if band else 6)
    assert half.to_image(pixels) == pytest.approx(view.to_image(2 * pixels + (0.5, top + 0.5)))
