import dataclasses
import io
import re

import imageio.v3 as iio
import numpy as np
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import draw

import retinalign as ra
from charts import DATES, YEARS, eye_of, marked, square, with_spacing
from retinalign.display.canvas import Canvas
from retinalign.display.overlay import Style
from retinalign.errors import InputError
from retinalign.eyes.aligned import AlignedEye
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.cards import Cards
from retinalign.geometry.shapes import area_of, circle, contours_of, subdivided
from retinalign.images.lesions import grow_outline
from retinalign.images.prepared import PreparedImage
from retinalign.measuring.chart import Chart
from retinalign.measuring.editing import combined, copied, with_mark, with_text
from retinalign.measuring.growth import growths
from retinalign.measuring.listing import all_sector_means, measurements
from retinalign.model.image import LayerLink
from retinalign.model.project import Project
from retinalign.registration.verdict import Verdict
from retinalign.sharing.referral import Letter, referral_pdf
from retinalign.sharing.table import measurement_table
from retinalign.sharing.views import Shot, close_ups, view_picture
from retinalign.storage.layer_files import load_layer
from support import texture
from visits import LESION, NAMES

MM = 0.02
# The visits' lesions are half as dark as they get 2 px inside these radii, in the sample photograph's pixels.
RADII = np.array([30, 45, 60]) - 2


def aligned_with(visits, spacings):
    return AlignedEye(3, visits.eye.canvas, with_spacing(visits.eye.runs, spacings))


@pytest.fixture(scope="module")
def scaled(visits):
    return aligned_with(visits, {0: (MM, MM)})


@pytest.fixture
def chart(scaled):
    return Chart(eye_of(NAMES, scaled.runs), scaled)


def outlined(chart, visits):
    for index in range(3):
        seed = tuple(visits.truths[index].inverse(LESION))
        chart = marked(chart, index, "outline", grow_outline(visits.eye.canvas(index).prepared, seed)[0])
    return chart


def with_layer(chart, index, link):
    image = dataclasses.replace(chart.eye.images[index], layers=(link,))
    (eye,) = Project((chart.eye,)).with_image(image).eyes
    return chart.updated(
        eye, {(image.link.key, link.content): load_layer(link, chart.aligned.canvas(index).prepared.image)}
    )


@given(st.lists(st.tuples(st.integers(5, 300), st.integers(5, 300)), min_size=3, max_size=3))
def test_an_area_is_that_of_the_pixels_inside(corners):
    pixels = len(draw.polygon(*(4 * np.array(corners).T + 0.123))[0]) / 16
    assert area_of([corners]) == pytest.approx(pixels, rel=0.01, abs=80)


def test_loops_count_once_each_and_holes_do_not():
    assert area_of([[(0, 0), (2, 2), (2, 0), (0, 2)]]) == 2
    assert area_of([np.tile(square((0, 0), 2), (2, 1))]) == 4
    assert area_of([square((0, 0), 4), square((0, 0), 2)]) == 12
    assert area_of(contours_of(np.ones((10, 20)), 0.5)) == pytest.approx(200, abs=0.51)


def test_a_photograph_is_measured_in_the_millimetres_of_its_bent_slo(local_result, wobbly):
    canvases = [Canvas(local_result.reference), Canvas(local_result.floating)]
    eye = AlignedEye(2, canvases.__getitem__, with_spacing({(0, 1): local_result.run}, {1: (MM, 1.1 * MM)}))
    outline, line = subdivided(square((200, 180), 120), closed=True), np.array([(80, 120), (300, 120)])
    assert eye.area_mm2(outline, image=1) == pytest.approx(1.1 * (120 * MM) ** 2)
    assert eye.area_mm2(wobbly.truth(outline), image=0) == pytest.approx(1.1 * (120 * MM) ** 2, rel=0.01)
    assert eye.length_mm(wobbly.truth(line), image=0) == pytest.approx(220 * MM, rel=0.01)
    with pytest.raises(InputError, match="No scale is known to hold"):
        eye.length_mm([(1350, 700), (1300, 700)])


def test_no_millimetres_without_a_scale_in_a_wide_periphery_or_across_a_doubt(visits):
    with pytest.raises(InputError, match="states a scale"):
        visits.eye.length_mm([(0, 0), (9, 9)])
    wide = aligned_with(visits, {0: (0.1, 0.1)})
    assert (wide.length_mm([(180, 192), (200, 192)]), wide.mm_per_pixel) == (pytest.approx(2), None)
    with pytest.raises(InputError, match="No scale is known to hold"):
        wide.area_mm2(square((60, 192), 20))
    run = next(run for ends, run in with_spacing(visits.eye.runs, {0: (MM, MM)}).items() if {*ends} == {0, 1})
    doubted = dataclasses.replace(
        run, assessment=dataclasses.replace(run.assessment, verdict=Verdict.CHECK, survey=None)
    )
    eye = AlignedEye(2, visits.eye.canvas, {(0, 1) if run.reference.spacing_mm else (1, 0): doubted})
    assert eye.length_mm([(100, 100), (150, 100)], image=0) == pytest.approx(1)
    with pytest.raises(InputError, match="in doubt"):
        eye.length_mm([(100, 100), (150, 100)], image=1)


def test_a_ruler_of_known_length_gives_every_image_an_estimate(visits):
    chart = marked(Chart(eye_of(NAMES, visits.eye.runs), visits.eye), 1, "outline", square((200, 200), 60))
    assert str(measurements(chart)[0].size) == "3,600 px²"
    chart = marked(chart, 0, "ruler", [(100, 100), (190, 100)], known_mm=1.8)
    assert [str(each.size) for each in measurements(chart)] == ["1.44 mm² (estimate)", "1.80 mm (estimate)"]


def test_clicked_lesions_are_one_lesion_with_the_planted_growth(visits):
    # The later visits state scales that are 4% off, which must not pass for growth.
    aligned = aligned_with(visits, {0: (MM, MM), 1: (1.04 * MM,) * 2, 2: (0.96 * MM,) * 2})
    (growth,) = growths(outlined(Chart(eye_of(NAMES, aligned.runs), aligned), visits))
    areas = np.pi * (RADII * MM / visits.truths[0].scale_at((0, 0))) ** 2
    assert [size.value for size in growth.sizes] == pytest.approx(areas, rel=0.03)
    assert growth.rates == pytest.approx([np.polyfit(YEARS, each, 1)[0] for each in (areas, np.sqrt(areas))], rel=0.03)


def test_a_copy_a_cut_outline_and_a_missing_date_give_no_rate(chart):
    first = marked(chart, 0, "outline", square((200, 200), 50))
    assert not growths(first.updated(with_mark(first.eye, copied(first, first.marks[0], 1))))
    (cut,) = growths(marked(first, 1, "outline", square((200, 200), 400)))
    assert (cut.rates, str(cut.sizes[1])[0]) == (None, "≥")
    both = marked(first, 1, "outline", square(chart.between(0, 1)((200, 200)), 100))
    images = (both.eye.images[0], dataclasses.replace(both.eye.images[1], date=None), both.eye.images[2])
    (undated,) = growths(both.updated(dataclasses.replace(both.eye, images=images)))
    assert undated.summary == "+3.00 mm² since the first. No rate: a visit has no date."


def test_marks_of_two_joined_eyes_stay_apart_and_outlive_their_pair(chart):
    first, second = (marked(chart, index, "outline", square((200, 200), 50)).eye for index in (0, 1))
    eyes = (
        dataclasses.replace(first, images=first.images[:1]),
        dataclasses.replace(second, id="b", images=second.images[1:], pairs=()),
    )
    (joined,) = Project(eyes).with_eyes_joined(eyes[1], eyes[0]).eyes
    assert (len(chart.updated(joined).marks), growths(chart.updated(joined))) == (2, [])
    pair = next(each for each in first.pairs if first.images[0].link in each.links)
    alone = Project(
        (dataclasses.replace(first, images=tuple(map(Project((first,)).image, pair.links)), pairs=(pair,)),)
    )
    for changed in (
        alone.without_pair(pair.id),
        alone.with_pair(dataclasses.replace(pair, reference=None, floating=None)),
    ):
        assert changed.image(first.images[0].link).marks == first.images[0].marks


def test_different_kinds_of_image_give_no_rate_and_a_scale_beyond_its_image_only_an_estimate(scaled):
    chart = Chart(eye_of(NAMES, scaled.runs, modalities=("Colour", "Infrared", "")), scaled)
    chart = marked(marked(chart, 0, "outline", square((200, 200), 90)), 1, "outline", square((160, 230), 90))
    assert growths(chart)[0].summary.endswith("No rate: the outlines are on different kinds of image.")
    line = chart.between(0, 1)([(300, 150), (410, 150)])
    assert str(measurements(marked(chart, 1, "ruler", line))[-1].size) == "2.20 mm (estimate)"
    with pytest.raises(InputError, match="No scale is known to hold"):
        scaled.length_mm(line, image=1)


@pytest.mark.parametrize(
    ("modalities", "visited"),
    [(("Infrared", "", "Infrared"), [0, 1, 2]), (("Greyscale", "Colour", "Infrared"), [0, 2])],
)
def test_growth_takes_every_visit_that_may_be_of_one_kind(scaled, modalities, visited):
    chart = Chart(eye_of(NAMES, scaled.runs, modalities=modalities), scaled)
    for index in range(3):
        chart = marked(chart, index, "outline", square(chart.between(0, index)((200, 200)), 50))
    assert [each.image for each in growths(chart)[0].outlines] == visited


def test_a_correction_that_changes_nothing_leaves_a_copy_unconfirmed(chart):
    first = marked(chart, 0, "outline", square((200, 200), 50))
    draft = copied(first, first.marks[0], 1)
    assert combined(draft, (), subtract=False).mark.is_draft
    assert not combined(draft, (tuple(map(tuple, square(draft.mark.rings[0][0], 20))),), subtract=False).mark.is_draft


def test_a_mask_that_runs_off_its_image_is_a_lower_bound(chart, tmp_path):
    np.save(tmp_path / "mask.npy", np.pad(np.ones((50, 50), np.uint8), ((0, 142), (70, 72))))
    (found,) = measurements(with_layer(chart, 1, LayerLink("mask", str(tmp_path / "mask.npy"))))
    assert str(found.size).startswith("≥ 4.0")


def test_a_missing_image_costs_the_table_only_its_own_marks(chart):
    eye = dataclasses.replace(marked(chart, 0, "ruler", [(9, 9), (50, 9)]).eye, pairs=())
    _, line = measurement_table(Project((eye,)), ImageCache().load)
    assert (line[6], line[-1]) == ("Ruler 1", "its image could not be read")


def test_a_map_keeps_rare_values_and_drops_codes_for_missing(tmp_path):
    values = np.zeros((200, 200))
    values[:3, :3], values[100:] = 400, -9999
    np.save(tmp_path / "map.npy", values)
    layer = load_layer(LayerLink("map", str(tmp_path / "map.npy")), ra.Image(values))
    assert layer.values_at(np.array([(1, 1), (50, 50), (50, 150)])) == pytest.approx([400, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize("kind", ["numbered", "resized", "transparent"])
def test_a_mask_as_programs_save_it_has_one_region_with_its_area(tmp_path, kind):
    spots = np.kron(np.arange(1, 65).reshape(8, 8), np.pad(np.ones((12, 12)), 6)).astype(np.uint8)
    soft = np.rint(ndimage.shift(255.0 * (spots > 0), (0.3, 0.3), order=1)).astype(np.uint8)
    files = {
        "numbered": spots,
        "resized": soft,
        "transparent": np.dstack([0 * spots] * 3 + [np.uint8(255) * (spots > 0)]),
    }
    iio.imwrite(tmp_path / "mask.png", files[kind])
    ((area, _),) = load_layer(LayerLink("mask", str(tmp_path / "mask.png")), ra.Image(spots)).regions.values()
    assert area == pytest.approx(64 * 144, rel=0.01)


def test_a_click_on_nothing_grows_nothing_and_more_grows_further(visits):
    with pytest.raises(InputError, match="No clear edge"):
        grow_outline(PreparedImage(ra.Image(texture(0, (300, 300), 1) // 20 + 120)), (150, 150))
    image, seed = visits.eye.canvas(2).prepared, tuple(visits.truths[2].inverse(LESION))
    smaller, usual, larger = (area_of(grow_outline(image, seed, more)) for more in (-2, 0, 2))
    assert smaller < usual < larger < 1.15 * smaller


def test_sector_means_are_those_of_the_planted_slopes(chart, visits, tmp_path):
    ys, xs = (np.indices((192, 192)) * 2 + 0.5 - 190) * MM
    np.save(tmp_path / "map.npy", np.where(ys < 2, 100 + 10 * xs - ys, -9999))
    chart = with_layer(marked(chart, 0, "grid", [(190, 190)]), 0, LayerLink("map", str(tmp_path / "map.npy")))
    (found,) = all_sector_means(chart)
    inner, outer = (
        2 / 3 * (b**3 - a**3) / (b**2 - a**2) * np.sin(np.pi / 4) / (np.pi / 4) for a, b in ((0.5, 1.5), (1.5, 3))
    )
    expected = 100 + np.array([0, inner, 10 * inner, -inner, -10 * inner, outer, 10 * outer, np.nan, -10 * outer])
    assert found.means == pytest.approx(expected, abs=0.1, nan_ok=True)
    assert found.grid.names[1:3] == ("Inner superior", "Inner nasal")
    points = visits.between(0, 1)([(190, 190), (195, 190), (240, 190), (190, 320)])
    lines = (f"{x};{y};{value}" for (x, y), value in zip(points, ("20", "<0", "7", "3"), strict=True))
    (tmp_path / "points.csv").write_text("\n".join(["x;y;Threshold", *lines]).replace(".", ","))
    (found,) = all_sector_means(with_layer(chart, 1, LayerLink("points", str(tmp_path / "points.csv"))))
    assert np.nan_to_num(found.means).tolist() == [9.5, 0, 7, 0, 0, 0, 0, 3, 0]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".npy"])
def test_a_mask_has_its_area_in_any_format(chart, tmp_path, suffix):
    mask = np.zeros((192, 192), np.uint8)
    mask[draw.disk((90, 100), 30)] = 255
    (np.save if suffix == ".npy" else iio.imwrite)(tmp_path / f"mask{suffix}", mask)
    (found,) = measurements(with_layer(chart, 1, LayerLink("mask", str(tmp_path / f"mask{suffix}"))))
    assert found.size.value == pytest.approx(np.count_nonzero(mask) * (2 * MM) ** 2, rel=0.005)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("map", "7,2,3.5\n4,9,6", "3 × 2 px, which is not the shape"),
        ("points", "x,y,a,b\n1,2,3,4", "which column holds the values"),
        ("points", "x,y,value\n1,2,3\n-4,2,3", "line 3: the point lies outside"),
        ("points", "x,y,value\n1,2,many", "line 2: 'many' is not a plain number"),
        ("points", "x,y,value\n1,2,3\n,2,3", "line 3: the value has no x or no y"),
        ("mask", "0,0,0\n0,0,0\n0,0,0", "marks nothing"),
    ],
)
def test_a_bad_layer_names_its_file_and_the_cause(tmp_path, kind, text, message):
    (tmp_path / "layer.csv").write_text(text)
    with pytest.raises(InputError, match=f"layer.csv.*{re.escape(message)}"):
        load_layer(LayerLink(kind, str(tmp_path / "layer.csv")), ra.Image(np.zeros((384, 384))))


def test_marks_and_layers_are_saved_and_move_with_their_project(chart, tmp_path):
    chart = marked(marked(chart, 1, "outline", 200 + circle(30)[:-1]), 0, "arrow", [(1, 2), (3, 4)], text="=1+1 <b>é")
    layers = (
        LayerLink("points", str(tmp_path / "a" / "points.csv"), unit="dB"),
        LayerLink("thickness", "Retinal thickness"),
    )
    project = Project((chart.eye,)).with_image(dataclasses.replace(chart.eye.images[2], layers=layers))
    ra.write_project(tmp_path / "a" / "eye.retinalign", project)
    (tmp_path / "a").rename(tmp_path / "b")
    (eye,) = ra.read_project(tmp_path / "b" / "eye.retinalign")[0].eyes
    assert [image.marks for image in eye.images] == [image.marks for image in chart.eye.images]
    assert eye.images[2].layers == (
        dataclasses.replace(layers[0], source=str(tmp_path / "b" / "points.csv")),
        layers[1],
    )


def test_the_table_has_every_value_and_no_name_or_date_unless_asked(chart, visits):
    chart = marked(outlined(chart, visits), 0, "ruler", [(100, 100), (200, 100)], text="Disc")
    project, load = Project((chart.eye,)), lambda link: visits.eye.canvas(NAMES.index(link.path))
    header, *lines = measurement_table(project, load)
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert [(row["day"], row["unit"]) for row in rows] == [
        (0, "mm2"),
        (315, "mm2"),
        (707, "mm2"),
        (0, "mm"),
        ("", "mm2/year"),
        ("", "mm/year"),
    ]
    assert [row["value"] for row in rows[3:]] == pytest.approx([2, *growths(chart)[0].rates], rel=1e-4)
    assert not re.search("Zebulon|202[456]", repr(lines))
    assert measurement_table(project, load, with_names=True)[1][-3:] == (
        "Zebulon",
        f"Zebulon {DATES[0]}",
        str(DATES[0]),
    )


def test_the_referral_gives_the_growth_and_only_what_was_asked_for(chart, visits):
    chart = outlined(chart, visits)
    chart = chart.updated(with_text(chart.eye, chart.marks[0].mark, r"$\alpha$ <b>GA"))
    views = [close_ups(chart, Cards(chart.aligned).panes([0, 2]), Style("pane"))]

    def pages(letter, views):
        return [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(referral_pdf(chart, views, letter))).pages]

    (page,) = pages(Letter(comment="Costs $5 or $6."), views)
    for text in (r"$\alpha$ <b>GA: from", growths(chart)[0].summary, "Right eye", "month 23", "Costs $5 or $6."):
        assert text in page
    assert not re.search("Zebulon|202[456]", page.partition("Made on")[0])
    first, *_, last = pages(Letter("Ann Other", "Dr Sign", "A line.\n" * 60 + "x" * 300, with_dates=True), [])
    assert ("Ann Other" in first, "9 Feb 2026" in first, "Dr Sign" in last, last.count("x") >= 300) == (True,) * 4


def test_an_exported_view_has_a_pin_on_the_same_place_of_each_image(chart, visits):
    chart = marked(chart, 0, "pin", [visits.truths[0].inverse(LESION)])
    (card,) = Cards(chart.aligned).panes([2])
    picture = view_picture(chart, [Shot(card, Style("pane"))], 1).astype(int)
    is_pin = (np.abs(picture - (255, 225, 77)) < 8).all(axis=2)
    rows, columns = np.nonzero(is_pin[:, : np.flatnonzero(is_pin.any(axis=0))[0] + 9])
    around = picture[round(rows.mean()) + np.array([-45, 45, 0]), round(columns.mean()) + np.array([0, 0, -45]), 0]
    assert (around < 70).all()
