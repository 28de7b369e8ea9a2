"""No picture that is written by default shows a caption, and none passes for better than its verdict."""

import dataclasses
import sqlite3
from contextlib import closing

import imageio.v3 as iio
import matplotlib
import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
from PIL import ImageFont
from scipy import ndimage

import retinalign as ra
from lettering import Caption, is_legible, lettered
from retinalign.display.modes import MODES
from retinalign.display.overlay import Scene, Style
from retinalign.images.prepared import PreparedImage
from retinalign.storage.exports import blanked
from retinalign_app.cli import main
from support import write_dicom


def caption(text, place, size, ink=(255, 255, 255), font="DejaVuSans"):
    return Caption(text, place, ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/{font}.ttf", size), ink)


ON_FUNDUS = (
    caption("DOE, Jane 1950-03-04", (700, 400), 9),
    caption("Li", (900, 900), 14, (200, 200, 200), "STIXGeneral"),
    caption("4711", (330, 560), 16, (0, 255, 0)),
    caption("Müller", (600, 1100), 60, (0, 0, 0), "DejaVuSerif"),
    caption("ID 20250304 across the rim", (20, 300), 22),
)
ON_SLO = (caption("Ng 1961", (200, 40), 12), caption("OKAFOR", (180, 300), 24, (255, 255, 0)))


@pytest.fixture(scope="module")
def captioned(sample):
    fundus, slo = lettered(sample.fundus.pixels, ON_FUNDUS, 90), lettered(sample.slo.pixels, ON_SLO)
    return ra.assess(fundus, slo, sample.truth)


def legible(result, picture):
    fundus, slo = result.reference.image.pixels, result.floating.image.pixels
    on_fundus = [each.text for each in ON_FUNDUS if is_legible(each, fundus, picture)]
    return on_fundus + [each.text for each in ON_SLO if is_legible(each, slo, picture, result.transform)]


def test_the_judge_reads_what_is_not_hidden(captioned):
    assert legible(captioned, captioned.reference.image.pixels) == [each.text for each in ON_FUNDUS]
    assert legible(captioned, ra.warp_image(captioned, captioned.floating.image)[0]) == [each.text for each in ON_SLO]


@pytest.mark.parametrize("mode", MODES)
def test_no_overlay_mode_shows_a_caption(mode, captioned):
    assert legible(captioned, Scene.of(captioned).export(captioned.run.assessment, Style(mode))) == []


def test_blurred_captions_are_hidden_as_in_a_photograph_of_a_screen(sample):
    captions = [
        caption("BROWN Ann 4471", (150, 100), 16, (255, 255, 0)),
        caption("Ivy Okafor", (200, 400), 20, (0, 0, 0)),
    ]
    pixels = ndimage.gaussian_filter(lettered(sample.fundus.pixels[400:900, 600:1100], captions), (1.6, 1.6, 0))
    shown = blanked(PreparedImage(ra.Image(pixels)).hiding)
    assert [is_legible(each, pixels, pixels) for each in captions] == [True, True]
    assert [is_legible(each, pixels, shown.pixels * shown.opaque[..., None]) for each in captions] == [False, False]


def test_the_registered_image_is_blank_under_text_and_its_mask_says_so(captioned, tmp_path):
    ra.export_result(captioned, tmp_path / "default")
    ra.export_result(captioned, tmp_path / "whole", keep_every_pixel=True)
    default, whole = (iio.imread(tmp_path / name / "registered.tif") for name in ("default", "whole"))
    mask = iio.imread(tmp_path / "default" / "registered-mask.png") > 0
    assert (legible(captioned, default), len(legible(captioned, whole))) == ([], 2)
    assert np.array_equal(default, whole * mask[..., None])
    assert 0.88 < mask.sum() / whole.any(axis=2).sum() < 0.97


@pytest.mark.filterwarnings("ignore:Text in")
@pytest.mark.parametrize(
    ("kind", "nearest"), [(np.uint8, False), (np.uint8, True), (np.int16, False), (np.float32, False)]
)
def test_warp_hides_the_text_of_any_picture_unless_told_not_to(kind, nearest, captioned, tmp_path):
    iio.imwrite(tmp_path / "map.tif", captioned.floating.image.pixels[..., 1].astype(kind))
    found = []
    for keep in (False, True):
        ra.warp_file(captioned, tmp_path / "map.tif", tmp_path / f"{keep}.tif", nearest=nearest, keep_every_pixel=keep)
        found.append(len(legible(captioned, np.nan_to_num(iio.imread(tmp_path / f"{keep}.tif")))))
    assert found == [0, 2]


def test_thumbnails_beside_the_retina_are_not_part_of_it(sample):
    screen, photograph = PIL.Image.new("RGB", (1000, 700)), PIL.Image.fromarray(sample.fundus.pixels)
    screen.paste(photograph.resize((680, 680)), (300, 10))
    screen.paste(photograph.resize((220, 220)), (20, 20))
    hiding = PreparedImage(ra.Image(np.asarray(screen))).hiding
    assert hiding.covers(np.array([[130.0, 130], [640, 350]])).tolist() == [False, True]


def test_a_user_hides_more_and_restores(captioned):
    corrections = ra.Corrections((ra.Region(320, 550, 400, 590), ra.Region(1000, 600, 1100, 700, exclude=True)))
    corrected = captioned.corrected(corrections, ra.Corrections())
    picture = Scene.of(corrected).export(corrected.run.assessment, Style("blend", 0))
    assert legible(captioned, picture) == ["4711"]
    assert not picture[601:700, 1001:1100].any()


def test_clean_retina_is_left_alone(result):
    for image in (result.reference, result.floating):
        assert np.array_equal(image.hiding.shown, image.hiding.field)


@pytest.mark.parametrize("panels", [("#00579e", "#d8dce4", "#f0f0f0"), ("#3c3c3c", "#252526", "#1e1e1e")])
@pytest.mark.parametrize("which", ["fundus", "slo"])
def test_of_a_screenshot_only_the_retina_is_shown(panels, which, sample):
    screen = PIL.Image.new("RGB", (1280, 720), panels[2])
    pen = PIL.ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 1280, 30), panels[0])
    pen.rectangle((0, 31, 260, 720), panels[1])
    for line in range(36):
        pen.text((8, 8 + 19 * line), "DOE, Jane 1950-03-04 ID 4711", "grey", font_size=15)
    screen.paste(PIL.Image.fromarray(getattr(sample, which).pixels).resize((600, 600)), (400, 80))
    hiding = PreparedImage(ra.Image(np.asarray(screen))).hiding
    points = np.argwhere(np.ones((160, 90))) * 8.0
    shown = points[hiding.covers(points)]
    assert (*shown.min(axis=0), *shown.max(axis=0)) == pytest.approx((400, 80, 1000, 680), abs=17)


def test_text_that_is_announced_and_not_found_holds_pictures_back_until_checked(files, sample, tmp_path, capsys):
    write_dicom(tmp_path / "slo.dcm", sample.slo.pixels, BurnedInAnnotation="YES")
    words = ["register", str(files[0]), str(tmp_path / "slo.dcm"), "--out", str(tmp_path / "out"), "--model", "affine"]
    assert main(words) == 0
    assert "slo.dcm says that text is burnt into it" in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"result.json", "transform.tfm", "error-map.tif"}
    assert main([*words, "--checked", "--force"]) == 0
    assert (tmp_path / "out" / "overlay.png").exists()
    write_dicom(tmp_path / "found.dcm", lettered(sample.slo.pixels, ON_SLO)[..., 0].copy(), BurnedInAnnotation="YES")
    assert not PreparedImage(ra.load_image(tmp_path / "found.dcm")).hiding.is_doubtful


def test_a_failure_is_marked_in_red_and_has_no_registered_image_unless_asked(sample, result, tmp_path):
    failed = ra.assess(result.reference, result.floating, sample.truth.displaced((0, 0), 300, 90))
    written = [path.name for path in ra.export_result(failed, tmp_path)]
    assert "registered.tif" not in written
    for name in ("overlay.png", "error-map.png"):
        assert iio.imread(tmp_path / name)[-1, -1].tolist() == [198, 40, 40]
    ra.export_result(failed, tmp_path, keep_failed=True, overwrite=True)
    assert b"Retinalign verdict: failed" in (tmp_path / "registered.tif").read_bytes()
    doubtful = dataclasses.replace(result.run.assessment, verdict=ra.Verdict.CHECK)
    assert Scene.of(result).export(doubtful, Style(), longest=240)[-1, -1].tolist() == [242, 193, 78]


def test_a_study_names_no_file_or_folder_of_a_pair_that_cannot_be_run(tmp_path):
    (tmp_path / "pairs.csv").write_text("name,reference,floating\nP7,Doe Jane/doe.png,Doe Jane/doe_ir.png\n")
    ra.run_study(tmp_path / "pairs.csv", tmp_path / "out", workers=1, names=True)
    texts = [path.read_text("utf-8") for path in (tmp_path / "out").iterdir() if path.suffix != ".sqlite"]
    assert not any(word in text for text in texts for word in ("Doe", "doe.", tmp_path.name))
    assert "The fundus file was not found." in (tmp_path / "out" / "results.csv").read_text("utf-8")
    with closing(sqlite3.connect(tmp_path / "out" / "study.sqlite")) as store:
        assert tmp_path.name not in str(store.execute("SELECT * FROM plan, results").fetchall())
