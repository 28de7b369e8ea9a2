import io

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
from scipy import ndimage

import retinalign as ra
from retinalign.images.image import Image
from retinalign.images.prepared import PreparedImage
from retinalign.images.simulation import sample_photograph, simulate_pair, view_transform
from retinalign.registration import strays
from retinalign.storage.exports import error_map_bytes
from support import distances, drawn_on, fogged, hairy, lattice, miss, striped, texture

POINTS = lattice(margin=4)


def test_the_error_map_holds_the_truth_and_is_not_idle(wobbly, local_result):
    radii = local_result.error_at(POINTS)
    assert np.mean(distances(local_result.transform, wobbly.truth, POINTS) <= radii) > 0.9
    assert np.median(radii) < 6


def test_the_error_map_measures_a_planted_offset(sample, result):
    off = ra.assess(result.reference, result.floating, sample.truth.displaced((0, 0), 2, 0))
    assert np.median(result.error_at(POINTS)) < 1.5
    assert 2 < np.median(off.error_at(POINTS)) < 4


def test_the_error_grows_where_no_vessels_show_and_beyond_the_image(wobbly, result):
    found = ra.register(result.reference, fogged(wobbly.slo.pixels, slice(190, None)))
    clear, foggy, beyond = found.error_at([[90, 190], [370, 190], [600, 190]])
    assert 3 * clear < foggy < beyond
    assert (found.verdict, found.survey.verified_share) == ("check", pytest.approx(0.45, abs=0.2))
    assert f"{int(100 * found.survey.verified_share)}%" in found.reason


def test_a_part_without_vessels_is_not_verified_though_all_around_it_holds(sample, result):
    pixels, (rows, columns) = sample.slo.pixels, np.indices(sample.slo.shape)
    share = np.interp(np.hypot(columns - 190, rows - 190), (48, 68), (1, 0))
    haze = ndimage.gaussian_filter(pixels, 25) + np.random.default_rng(0).normal(0, 12, pixels.shape)
    covered = share * haze + (1 - share) * pixels
    found = ra.assess(result.reference, covered, sample.truth)
    inside, beside = found.error_at([[190, 190], [250, 90]]) / found.survey.errors.verified_within
    assert (found.verdict, inside > 1, beside < 0.3) == ("reliable", True, True)


def test_a_failed_result_promises_nothing(result):
    failed = ra.assess(result.reference, result.floating.image.pixels[::-1], result.transform)
    assert (failed.verdict, failed.error_at([[5, 5]]).tolist()) == ("failed", [np.inf])


@pytest.mark.parametrize(("rows", "shift"), [(slice(300, None), 20), (slice(70), -35), (slice(320, None), 90)])
def test_an_eye_movement_is_followed_or_found(rows, shift, result):
    """The last shift is beyond any search, so the part matches nowhere."""
    pair = simulate_pair(view_transform((330, 0), 3, 28))
    scan, sources = pair.slo.pixels.copy(), POINTS.copy()
    scan[rows] = simulate_pair(pair.truth.after(np.array([[1, 0, shift], [0, 1, 0], [0, 0, 1.0]]))).slo.pixels[rows]
    sources[np.isin(POINTS[:, 1], np.arange(384)[rows]), 0] += shift
    found = ra.register(result.reference, scan)
    errors = np.hypot(*(found.transform(POINTS) - pair.truth(sources)).T)
    assert found.verdict == "check"
    assert (
        np.mean(found.error_at(POINTS)[errors > found.survey.errors.limit] > found.survey.errors.verified_within) > 0.9
    )


def test_a_side_that_jumped_beyond_any_search_is_found_though_it_leaves_no_seam(sample, result):
    rows, columns = np.indices(sample.slo.shape)
    moved = ndimage.map_coordinates(
        sample.slo.pixels, [rows, columns + np.interp(rows, (315, 335), (0, 110))], mode="wrap"
    )
    found = ra.assess(result.reference, moved, sample.truth)
    assert (found.verdict, found.error_at((190, 365)) > found.survey.errors.limit) == ("check", True)


def test_a_side_without_vessels_in_either_image_is_adrift_only_beyond_a_seam(sample):
    def faded(pixels, fog, columns):
        share = np.clip((columns - 290) / 40, 0, 1)
        return np.rint((1 - share) * pixels + share * fog).astype(np.uint8)

    photograph, slo = sample.fundus.pixels, sample.slo.pixels
    slo_columns = sample.truth.inverse(np.dstack(np.indices(sample.fundus.shape)[::-1]))[..., :1]
    reference = faded(photograph, np.dstack([fogged(photograph[..., k], slice(None)) for k in range(3)]), slo_columns)
    fading, hazy = faded(slo, fogged(slo, slice(None)), np.arange(384)), fogged(slo, slice(330, None))
    hazy[:, 330:] -= 25
    verdicts = [ra.assess(reference, pixels, sample.truth).verdict for pixels in (fading, hazy)]
    assert verdicts == ["reliable", "check"]


@pytest.mark.parametrize("rows", [slice(130, 142), slice(240, 258)])
def test_a_thin_strip_that_jumped_is_found_between_the_blocks(rows, sample, result):
    pixels = sample.slo.pixels.copy()
    pixels[rows] = np.roll(pixels[rows], 16, axis=1)
    found = ra.assess(result.reference, pixels, sample.truth)
    inside, beside = found.error_at([[190, (rows.start + rows.stop) / 2], [190, rows.start - 60]])
    assert found.verdict == "check"
    assert beside < 5 < 16 * sample.truth.scale_at((190, 190)) < inside


@pytest.mark.parametrize(("x", "y", "shift"), [(105, 215, (12, -15)), (105, 270, (-5, 17)), (160, 50, (0, 18))])
def test_a_small_patch_that_belongs_elsewhere_is_found_with_its_distance(x, y, shift, sample, result):
    pixels, (rows, columns) = sample.slo.pixels, np.indices(sample.slo.shape)
    patched = np.where(np.hypot(columns - x, rows - y) < 30, np.roll(pixels, shift, axis=(0, 1)), pixels)
    found = ra.assess(result.reference, patched, sample.truth)
    inside, beside = found.error_at([[x, y], [190, 190]]) / sample.truth.scale_at((x, y))
    assert found.verdict == "check"
    assert (inside, beside) == (pytest.approx(np.hypot(*shift) + 1, abs=2.5), pytest.approx(1, abs=1))


def test_the_groups_of_a_long_strip_stay_within_their_scores(monkeypatch):
    """The kernel checks no bounds, and a turn moves the ends of a long line of blocks far."""
    margins, kernel = [], strays._sum_groups

    def checked(correlations, near, starts, ends, found):
        margins.extend([*starts, *(correlations.size - correlations.shape[1] - starts)])
        kernel(correlations, near, starts, ends, found)

    monkeypatch.setattr(strays, "_sum_groups", checked)
    strip = sample_photograph().pixels[600:800, 200:1200]
    torn = np.concatenate([np.roll(strip[:50], 14, axis=1), strip[50:]])
    assert (ra.assess(strip, torn, np.eye(3)).verdict, min(margins) >= 0) == ("check", True)


@pytest.mark.parametrize("rows", [40, 75])
def test_a_strip_that_is_longer_than_the_other_image_is_searched(rows):
    assert ra.register(texture(1, (600, 600)), texture(2, (rows, 900))).verdict == "failed"


def test_the_exported_error_map_keeps_the_sharp_peaks_of_a_small_view(result):
    pair = simulate_pair(view_transform(degrees=5))
    pixels = pair.slo.pixels.copy()
    pixels[200:] = np.roll(pixels[200:], 60, axis=1)
    found = ra.assess(result.reference, pixels, pair.truth)
    exported = np.load(io.BytesIO(error_map_bytes(found, ".npy")))
    places = np.argwhere(np.isfinite(exported))
    wanted = found.error_at(pair.truth.inverse(places[:, ::-1]))
    assert wanted.max() > 5 * wanted.min()
    assert exported[tuple(places.T)] == pytest.approx(wanted, rel=0.01)


def test_a_part_that_turned_about_its_own_middle_is_found(sample, result):
    arms = np.dstack(np.indices(sample.slo.shape)) @ (1j, 1) - (280 + 110j)
    sources = 280 + 110j + arms * np.exp(1j * np.radians(11) * (np.abs(arms) < 65))
    turned = ndimage.map_coordinates(sample.slo.pixels, [sources.imag, sources.real], order=1)
    found = ra.assess(result.reference, turned, sample.truth)
    errors = found.error_at([[230, 110], [330, 110], [280, 160], [100, 300]]) / sample.truth.scale_at((280, 110))
    assert found.verdict == "check"
    assert errors == pytest.approx([*[50 * np.radians(11)] * 3, 1], abs=4)


def test_a_small_patch_whose_clear_vessels_match_nowhere_is_not_trusted(sample, result):
    pixels, (rows, columns) = sample.slo.pixels, np.indices(sample.slo.shape)
    patched = np.where(np.hypot(columns - 105, rows - 130) < 30, np.roll(pixels.T, (25, -25), axis=(0, 1)), pixels)
    found, in_patch = ra.assess(result.reference, patched, sample.truth), np.hypot(*(POINTS - (105, 130)).T) < 30
    assert found.verdict == "check"
    assert found.error_at((250, 130)) < 3 < found.survey.errors.limit < found.error_at(POINTS[in_patch]).max()


def test_the_vessels_under_a_tint_are_kept_for_the_matching(sample):
    pixels, inside = np.dstack([sample.slo.pixels] * 3), np.s_[90:230, 60:150]
    pixels[70:250, 40:170] = pixels[70:250, 40:170] * (0.5, 1, 0.7)
    kept = PreparedImage(Image(pixels)).plane(1).values[inside]
    assert np.corrcoef(kept.ravel(), sample.slo.pixels[inside].ravel())[0, 1] > 0.98


def test_a_seam_is_found_where_it_is_and_nowhere_else(sample):
    pixels = texture(0, (300, 400), 3)
    assert [len(each) for each in PreparedImage(Image(pixels)).seams] == [0, 0]
    assert [len(each) for each in PreparedImage(sample.fundus).seams] == [0, 0]
    pixels[200:] = np.roll(pixels[200:], 12, axis=1)
    assert [each.tolist() for each in PreparedImage(Image(pixels)).seams] == [[], [199.5]]


def test_a_persons_alignment_of_faint_images_is_not_called_failed(sample, result):
    faint = fogged(sample.slo.pixels, slice(None))
    assessment = ra.assess(result.reference, faint, sample.truth).run.assessment
    assert (assessment.verdict, assessment.title) == ("check", "Aligned by hand")


@pytest.mark.parametrize("ink", ["white", "lime", "black"])
def test_one_eye_under_two_grids_aligns_on_its_vessels(ink, sample):
    fundus = drawn_on(sample.fundus.pixels, sample.truth((225, 170)), 140 * sample.truth.scale_at((0, 0)), ink, 3)
    found = ra.register(fundus, drawn_on(sample.slo.pixels, (192, 192), 140, ink))
    assert found.verdict == "reliable"
    assert miss(found.transform, sample.truth) < 1


def test_two_eyes_under_one_grid_do_not_match():
    pair = [drawn_on(texture(seed, (400, 400), 3) // 2 + 40, (200, 200), 150, "white") for seed in (1, 2)]
    assert ra.register(*pair).verdict == "failed"


def shaded(pixels, centre, radius):
    """Rings of a translucent map, which have no strokes to find."""
    rows, columns = np.indices(pixels.shape)
    rings = (np.abs(columns - centre[0]) + np.hypot(columns - centre[0], 1.3 * (rows - centre[1]))) / radius
    return np.where((rings < 1.5) & (rings % 0.4 < 0.2), pixels + 90, pixels).astype(np.uint8)


def test_a_match_between_two_maps_gives_way_to_that_of_the_vessels():
    truths = view_transform((330, 0), 0, 34), view_transform((350, 30), 2, 34)
    first, second = (simulate_pair(truth, seed=seed).slo.pixels // 3 + 40 for seed, truth in enumerate(truths))
    found = ra.register(shaded(first, (240, 170), 130), shaded(second, (190, 200), 130))
    assert miss(found.transform, truths[1].then(truths[0].inverted())) < 2


def test_two_eyes_under_one_map_are_not_reliable():
    found = ra.register(*(shaded(texture(seed, (400, 400), 3) // 4 + 40, (200, 200), 180) for seed in (1, 2)))
    assert (found.verdict, "drawing" in found.reason) == ("check", True)


@pytest.mark.parametrize(("pattern", "word"), [(striped, "stripes"), (hairy, "drawing")])
def test_two_eyes_under_one_cameras_pattern_are_not_reliable(pattern, word):
    eyes = (texture(seed, (400, 400), 2) // 6 + 110 for seed in (1, 2))
    found = ra.register(*(pattern(eye.astype(np.uint8), seed=0) for eye in eyes))
    assert (found.verdict, word in found.reason) == ("check", True)


def test_broad_dots_are_painted_over_and_a_ticked_cross_hides_little(sample):
    picture = PIL.Image.fromarray(sample.fundus.pixels)
    pen = PIL.ImageDraw.Draw(picture)
    for place in range(200, 1250, 30):
        pen.line((place, 700, place + 30, 700, place, 700, place, 685, place, 715), "cyan", 3)
        pen.line((700, place, 700, place + 30, 700, place, 685, place, 715, place), "cyan", 3)
    dots = [(x, y) for x in (400, 550, 850, 1000) for y in (400, 1000)]
    for dot in dots:
        pen.circle(dot, 20, "white")
    marked, clean = PreparedImage(Image(np.asarray(picture))), PreparedImage(sample.fundus)
    assert marked.field.sum() > 0.8 * clean.field.sum()
    columns, rows = np.rint(np.array(dots) / clean.finest).astype(int).T
    assert np.nanmedian(np.abs(marked.plane(1).values - clean.plane(1).values)[rows, columns]) < 20


def test_the_strip_that_a_blink_cuts_off_is_judged_too(result):
    pair = simulate_pair(view_transform((330, 0), 3, 28))
    scan = pair.slo.pixels.copy()
    scan[:60], scan[60:90] = scan[:60, ::-1].copy(), 0
    found = ra.assess(
        result.reference, np.pad(scan, 20), pair.truth.after(np.array([[1, 0, -20], [0, 1, -20], [0, 0, 1]]))
    )
    assert (found.verdict, found.error_at((200, 50)) > found.survey.errors.limit) == ("check", True)


def test_images_that_are_already_aligned_are_not_taken_for_a_grid():
    first, second = (simulate_pair(view_transform((330, 0), 3, 30), seed=seed).slo for seed in (1, 2))
    assert ra.register(first, second).verdict == "reliable"


def test_ink_is_painted_over_and_the_vessels_stay(sample):
    clean = PreparedImage(sample.slo).plane(1).values
    marked = drawn_on(sample.slo.pixels, (192, 192), 140, "white")
    is_ink = marked[..., 0] != sample.slo.pixels
    changes = np.abs(PreparedImage(Image(marked)).plane(1).values - clean)
    assert np.nanmean(changes[is_ink]) < 0.1 * np.mean(255 - sample.slo.pixels[is_ink])
    assert np.mean(changes[~ndimage.binary_dilation(is_ink, iterations=4)] < 0.01) > 0.99


def test_the_retina_under_a_caption_is_judged_though_it_is_hidden(sample):
    picture = PIL.Image.fromarray(sample.slo.pixels.copy())
    PIL.ImageDraw.Draw(picture).text((120, 180), "SMITH, John 1950", 255, font_size=18)
    prepared, under = PreparedImage(Image(np.asarray(picture))), np.array([[190.0, 190]])
    assert (prepared.plane(1).covers(under)[0], prepared.covers(under)[0]) == (False, True)
