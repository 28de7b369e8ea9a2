import csv
import dataclasses
import io
from xml.etree import ElementTree

import imageio.v3 as iio
import numpy as np
import pytest

import retinalign as ra
from retinalign.comparing.bench import Bench
from retinalign.comparing.paper_figures import PAPER_FIGURES
from retinalign.comparing.rajwade import affine_experiment, rotation_experiment
from retinalign.display.canvas import Canvas, Look
from retinalign.display.figures import Curves, Figure, HeatMap, Series
from retinalign.display.layers import colour_table, map_layer
from retinalign.display.modes import MODES
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.display.placed import Placed
from retinalign.display.relief import Camera, Relief
from retinalign.geometry.accuracy import truth_from_transform
from retinalign.geometry.transform import IDENTITY
from retinalign.images.prepared import PreparedImage
from retinalign.storage.exports import figure_bytes
from support import scene_of, texture


@pytest.fixture(scope="module")
def shifted():
    """A floating image that is the negative of a part of the reference."""
    reference = texture(0, (120, 160), 3) // 2 + 60
    canvases = (Canvas(PreparedImage(ra.Image(pixels))) for pixels in (reference, 255 - reference[20:100, 50:130]))
    return reference, scene_of(*canvases, ra.Transform.from_matrix([[1, 0, 50], [0, 1, 20], [0, 0, 1]]))


def test_the_overlay_puts_each_pixel_where_the_transform_says(shifted):
    reference, scene = shifted
    expected = reference.copy()
    assert np.array_equal(scene.render_whole(Style("blend", 0))[..., 0], expected)
    expected[20:100, 50:130] = 255 - expected[20:100, 50:130]
    assert np.array_equal(scene.render_whole(Style("blend", 1))[..., 0], expected)
    assert np.abs(scene.render_whole(Style("blend", 0.5))[20:100, 50:130] - 127.5).max() <= 1


@pytest.mark.parametrize("mode", ["checkerboard", "swipe", "lens"])
def test_cutting_modes_show_each_image_in_part(mode, shifted):
    reference, scene = shifted
    shown, fundus = scene.render_whole(Style(mode))[20:100, 50:130, 0], reference[20:100, 50:130]
    assert 0.1 < np.mean(shown == fundus) < 0.9
    assert np.mean((shown == fundus) | (shown == 255 - fundus)) > 0.95


def test_green_and_magenta_turn_grey_when_aligned_whatever_the_polarity(shifted):
    _, scene = shifted

    def colourfulness(pose):
        picture = scene_of(scene.reference, scene.floating, pose).render_whole(Style("green-magenta"))[35:85, 65:115]
        return np.abs(picture[..., 0] - picture[..., 1].astype(float)).mean()

    assert 3 * colourfulness(scene.pose) < colourfulness(scene.pose.displaced((0, 0), 4, 3))


@pytest.mark.parametrize("mode", ["edges", "fusion"])
def test_the_slos_detail_is_drawn_where_the_pose_puts_it(mode):
    slo = (120 + texture(1, (200, 200), 6) // 16).astype(np.uint8)
    slo[:, 58:63] -= 60
    canvases = (Canvas(PreparedImage(ra.Image(pixels))) for pixels in (100 + texture(0, (300, 400), 9) // 8, slo))
    slo_at = ra.Transform.from_matrix([[1, 0, 150], [0, 1, 40], [0, 0, 1]])
    scene = scene_of(*canvases, slo_at)
    change = np.abs(scene.render_whole(Style(mode, 1)) - scene.render_whole(Style("blend", 0)).astype(int)).sum(axis=2)
    assert abs(change.sum(axis=0).argmax() - 210) <= 5
    assert not change[:, :148].any()


def test_agreement_dots_what_lines_up_and_crosses_what_does_not(sample, result):
    torn = sample.slo.pixels.copy()
    torn[:, 230:] = np.roll(torn[:, 230:], 9, axis=0)
    picture = Scene.of(ra.assess(result.reference, torn, sample.truth)).render_whole(Style("agreement"))
    for colour, is_torn in (((60, 200, 255), False), ((255, 215, 0), True)):
        places = sample.truth.inverse(np.argwhere((picture == colour).all(axis=2))[:, ::-1])
        assert len(places) > 50
        assert np.mean((places[:, 0] > 215) == is_torn) > 0.8


def test_the_photographs_surround_does_not_dim_the_slo(result):
    slo = 180 + texture(0, (384, 384)) // 16
    across_the_rim = ra.Transform.from_matrix(np.eye(3))
    scene = scene_of(Canvas(result.reference), Canvas(PreparedImage(ra.Image(slo))), across_the_rim)
    shown, exported = scene.render_whole(Style()), scene.export(result.run.assessment, Style())
    assert np.array_equal(shown[:120, :120, 1], slo[:120, :120])
    assert np.array_equal(exported[:1411], shown)
    # Along the diagonal, it passes from the SLO alone to the blend without a dark band.
    diagonal = shown[np.arange(120, 380), np.arange(120, 380), 1]
    assert diagonal.min() > diagonal[-60:].min() - 15


def test_contrast_turns_about_a_dark_images_own_level():
    dark = 20 + texture(0, (100, 100)) // 16
    picture = scene_of(Canvas(PreparedImage(ra.Image(dark)))).with_looks([Look(contrast=0.5)]).render_whole(Style())
    assert (np.median(picture), picture.std() / dark.std()) == pytest.approx((np.median(dark), 2), rel=0.06)


def test_an_export_has_both_whole_images_and_a_true_scale_bar(result):
    fundus, slo = (100 + texture(seed, (300, 400)) // 4 for seed in (0, 1))
    images = (PreparedImage(ra.Image(pixels, spacing_mm=(0.01, 0.01))) for pixels in (fundus, slo))
    scene = scene_of(*map(Canvas, images), ra.Transform.from_matrix([[1, 0, -200], [0, 1, 0], [0, 0, 1]]))
    picture = scene.export(result.run.assessment, Style("blend", 0))
    assert np.array_equal(picture[:300, -400:, 0], fundus)
    assert np.array_equal(picture[:300, -600:-400, 0], slo[:, :200])
    middle = picture[(300 + len(picture)) // 2, -112:, 1]
    assert np.count_nonzero(middle > 100) == pytest.approx(100, abs=1)  # 1 mm


def test_all_modes_differ_and_a_look_changes_only_the_picture(result):
    layer = map_layer(texture(0, (96, 96)).astype(float), (384, 384))
    scene = scene_of(Canvas(result.reference), Canvas(result.floating), result.transform, layer)
    assert len({scene.render_whole(Style(mode), 300).tobytes() for mode in MODES}) == len(MODES)
    plain, red = (
        scene.with_looks([look, Look()]).render_whole(Style("blend", 0), 300) for look in (Look(), Look("red"))
    )
    assert np.array_equal(red[..., 2], plain[..., 0])
    assert (
        scene.with_looks([Look(brightness=0.5), Look()]).render_whole(Style("blend", 0), 300).mean() > plain.mean() + 10
    )


def test_a_layer_is_coloured_by_value_and_missing_values_show_the_fundus(shifted):
    reference, scene = shifted
    heights = np.full((80, 80), np.nan)
    heights[:40, :40], heights[:40, 40:] = -3, 9
    picture = scene_of(scene.reference, scene.floating, scene.pose, map_layer(heights, (80, 80))).render_whole(
        Style("layer", 1)
    )
    assert np.array_equal(picture[30, [60, 120]], colour_table("viridis")[[0, -1]])
    assert picture[90, 60, 0] == reference[90, 60]


def test_zooming_in_shows_whole_pixels(shifted):
    reference, scene = shifted
    frame = scene_of(scene.reference).render(Viewport(10, 20, 1 / 9, 27, 27), Style())
    assert np.array_equal(frame[..., 0], reference[19:22, 9:12].repeat(9, 0).repeat(9, 1))


@pytest.fixture
def hill():
    axis = np.linspace(-10, 10, 21)
    return HeatMap(
        "$1 <b>",
        "x shift (px)",
        "y shift (px)",
        "MI (bits)",
        axis,
        axis,
        np.exp(-((axis - 4) ** 2 + (axis[:, None] + 6) ** 2) / 9),
    )


def test_the_relief_shows_and_picks_the_peak_in_its_place(hill):
    relief, camera = Relief(hill), Camera(35, 30, 300, 240)
    ((x, y),) = relief.on_surface(camera, [(4, -6)])
    red, _, blue, alpha = relief.render(camera)[round(y) + 2, round(x)]
    assert (alpha, red > blue) == (255, True)
    assert relief.under(camera, x, y) == pytest.approx((4, -6), abs=1)


def test_a_figure_exports_on_white_with_its_labels_and_numbers(hill):
    figure = Figure(
        "", (hill, Curves("", "Angle (°)", "MI (bits)", (Series("=Scott", np.arange(3), np.array([5.0, 6, 7])),))), 2
    )
    assert iio.imread(figure_bytes(figure, ".png"))[0, 0, :3].tolist() == [255, 255, 255]
    assert {"(a) $1 <b>", "x shift (px)", "MI (bits)", "=Scott"} <= set(
        ElementTree.fromstring(figure_bytes(figure, ".svg")).itertext()
    )
    rows = list(csv.reader(io.StringIO(figure_bytes(figure, ".csv").decode())))
    assert ["$1 <b>", "MI (bits)", "4.0", "-6.0", "1.0", "x shift (px)", "y shift (px)", ""] in rows
    assert rows[-1][1:4] == ["'=Scott", "2", "7.0"]


@pytest.mark.parametrize("relief", [None, (35, 30)])
def test_a_result_off_the_map_is_still_marked(hill, relief):
    figure = Figure("", (dataclasses.replace(hill, result=(500, 2), truth=(4, -6), relief=relief),))
    texts = set(ElementTree.fromstring(figure_bytes(figure, ".svg")).itertext())
    assert {"Result, beyond the edge", "Ground truth"} <= texts


def test_a_figure_of_a_degraded_pair_says_so(result):
    bench = Bench(result.reference, result.floating, None, noise=0.05, blur=1.5)
    assert "noise of variance 0.05 and a blur of σ 1.5 px" in PAPER_FIGURES[0].draw(bench, ra.Settings()).title


@pytest.fixture(scope="module")
def bench(sample, result):
    return Bench(result.reference, result.floating, truth_from_transform(sample.truth, sample.slo.shape))


def test_the_papers_figures_have_their_panels(bench):
    figures = {each.label: each.draw(bench, ra.Settings.of("legg")) for each in PAPER_FIGURES}
    assert [len(figure.panels) for figure in figures.values()] == [12, 4, 6, 2, 4, 8, 8, 8]
    for panel in figures["Legg 5"].panels[2:]:
        near = np.abs(panel.series[0].x) < 15
        assert abs(panel.series[0].x[near][np.nanargmax(panel.series[0].y[near])]) < 4
    assert "The search failed" in figures["Legg 6"].title
    assert "agree" in PAPER_FIGURES[3].draw(bench, ra.Settings()).title


def test_noise_lowers_a_cards_surface(bench, result):
    noisy = Bench(result.reference, result.floating, bench.truth, noise=0.05)
    clean_card, noisy_card = (each.card(ra.Settings()) for each in (bench, noisy))
    assert clean_card.errors.landmark_mean < 0.5
    assert noisy_card.surface.values.max() < clean_card.surface.values.max() / 2


def test_rajwades_experiments_find_the_planted_angles():
    image = ra.Image(texture(2, (72, 72), 4))
    table, figures = rotation_experiment(image, 2, lambda: None)
    errors = {line[:3]: line[3] for line in table[1:]}
    assert (len(errors), list(figures)) == (16, [0.1, 0.8])
    assert errors[0.1, "MI", "Isocontour"] <= 1.5
    assert affine_experiment(image, image, 1, lambda: None)[2][1] < 3


def test_a_large_image_is_drawn_at_its_full_resolution_when_close():
    pixels = np.tile(texture(0, (64, 300), 0.6), (1, 8)) // 2 + 60
    scene = scene_of(Canvas(PreparedImage(ra.Image(pixels))))
    assert np.array_equal(scene.render_whole(Style())[..., 0], pixels)
    assert np.array_equal(
        scene.render(Viewport(2000, 20, 1 / 9, 9, 9), Style())[..., 0], np.full((9, 9), pixels[20, 2000])
    )


def test_the_binned_pictures_leave_out_an_information_strip(sample, result):
    strip = np.zeros((60, 384), np.uint8)
    strip[25:35, 20:200:6] = 255
    bench = Bench(result.reference, PreparedImage(ra.Image(np.vstack([sample.slo.pixels, strip]))), None)
    slo = PAPER_FIGURES[0].draw(bench, ra.Settings()).panels[2].pixels
    assert slo[:250].any()
    assert not slo[-35:].any()


def test_a_map_is_darker_and_never_brighter_over_what_is_hidden():
    image = PreparedImage(ra.Image(texture(0, (200, 200)) // 4 + 90))
    hidden = Placed(Canvas(image)).corrected(ra.Corrections((ra.Region(50, 50, 100, 100, exclude=True),))).shared()
    layer = map_layer(np.arange(4.0).reshape(2, 2)[::-1, ::-1], (200, 200))
    picture = Scene((hidden,), ((layer, IDENTITY),)).render_whole(Style("pane", layer_opacity=0.5))
    assert picture[70, 70, 1] == pytest.approx(0.5 * layer.scale.colours[-1, 1], abs=15)
    assert picture[30, 30, 1] > picture[70, 70, 1] + 30
