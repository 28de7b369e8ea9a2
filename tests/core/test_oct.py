import hashlib

import eyepy
import numpy as np
import pytest
from scipy import ndimage

import retinalign as ra
from oct_files import AXIAL, DEPTH, SPACING, WIDTH, raster, thickness_um, volume_bytes, write_heyex
from retinalign.errors import Incomplete, InputError
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.grouping import group_files
from retinalign.images.scans import mapped_thicknesses, thickness_map
from retinalign.model.image import ImageLink
from support import texture

SLO = texture(0, (384, 384))


@pytest.fixture(params=["vol", "xml", "xml with commas"])
def volume(request, tmp_path):
    if request.param != "vol":
        return write_heyex(tmp_path / "heyex", SLO, raster(), "," if "commas" in request.param else ".")
    (tmp_path / "scan.vol").write_bytes(volume_bytes(SLO, raster()))
    return tmp_path / "scan.vol"


def test_scans_have_their_places_pixels_and_boundaries(volume):
    image = ra.load_image(volume)
    assert (np.array_equal(image.pixels, SLO), image.spacing_mm, image.laterality) == (True, (SPACING, SPACING), "R")
    assert [scan.pixels[0].argmax() for scan in image.scans] == list(range(10, 19))
    scan = image.scans[0]
    assert scan.pixels.shape == (DEPTH, WIDTH)
    assert scan.pixels.min() / scan.pixels.max() == pytest.approx(0.2)
    assert scan.path[[0, -1]] == pytest.approx(np.array([(49.5, 329.5), (329.5, 329.5)]))
    assert np.isnan(scan.thickness_um()).tolist() == [True] + [False] * (WIDTH - 1)
    assert scan.thickness_um()[-1] == pytest.approx(thickness_um(6.6, 6.6), abs=0.01)


@pytest.mark.parametrize("pattern", ["raster", "radial"])
def test_a_thickness_map_has_the_planted_values_between_the_scans(tmp_path, pattern):
    arms = [2.8 * np.array([np.cos(angle), np.sin(angle)]) for angle in np.arange(6) * np.pi / 6]
    lines = raster() if pattern == "raster" else [(3.8 - arm, 3.8 + arm) for arm in arms]
    (tmp_path / "scan.vol").write_bytes(volume_bytes(SLO, lines))
    scans = ra.load_image(tmp_path / "scan.vol").scans
    assert mapped_thicknesses(scans) == ["Retinal thickness"]
    values = thickness_map(scans, "Retinal thickness", SLO.shape)
    ys, xs = (np.indices(values.shape) + 0.5) * 384 * SPACING / len(values)
    assert np.isfinite(values[np.hypot(xs - 3.8, ys - 3.8) < 2.4]).all()
    assert np.isnan(values[:40]).all()
    assert np.nanmax(np.abs(values - thickness_um(xs, ys))) < 0.01


@pytest.mark.parametrize("temporal", [-1, 1])
def test_a_circle_passes_above_its_centre_first_in_either_eye(tmp_path, temporal):
    (tmp_path / "disc.vol").write_bytes(volume_bytes(SLO, [((4 + 1.8 * temporal, 4), (4, 4))], pattern=2))
    path = (ra.load_image(tmp_path / "disc.vol").scans[0].path + 0.5) * SPACING - 4
    assert path[[0, WIDTH // 4, WIDTH // 2]] == pytest.approx(1.8 * np.array([(temporal, 0), (0, -1), (-temporal, 0)]))


def stored_values(reader):
    return np.array([scan.data for scan in reader.parsed_file.bscans])


def test_a_segmented_volume_reads_as_eyepy_reads_it(tmp_path):
    (tmp_path / "scan.vol").write_bytes(volume_bytes(SLO, raster()))
    reader, scans = eyepy.io.HeVolReader(tmp_path / "scan.vol"), ra.load_image(tmp_path / "scan.vol").scans
    assert np.array([scan.pixels for scan in scans]) ** 4 == pytest.approx(stored_values(reader), abs=1e-6)
    thicknesses = 1000 * AXIAL * (reader.layers[1] - reader.layers[0])[:, 1:]
    assert np.array([scan.thickness_um()[1:] for scan in scans]) == pytest.approx(thicknesses, abs=1e-3)
    assert (scans[2].path[0] + 0.5) * SPACING == pytest.approx(reader.bscan_meta[2]["start_pos"])


def test_a_volume_cut_anywhere_keeps_its_slo_and_its_whole_scans(tmp_path):
    whole, start = volume_bytes(SLO, raster()), 2048 + SLO.size
    for kept, count in ((start, 0), (start + 30, 0), ((start + len(whole)) // 2, 4), (len(whole) - 1, 8)):
        (tmp_path / "cut.vol").write_bytes(whole[:kept])
        with pytest.warns(Incomplete, match=f"cut.vol is cut short: it holds {count} of its 9"):
            image = ra.load_image(tmp_path / "cut.vol")
        assert np.array_equal(image.pixels, SLO)
        assert [scan.pixels.shape for scan in image.scans] == [(DEPTH, WIDTH)] * count


def test_an_export_with_missing_files_names_them(tmp_path):
    export = write_heyex(tmp_path, SLO, raster())
    (tmp_path / "B3.tif").unlink()
    with pytest.warns(Incomplete, match=r"1 of the 9 OCT scans of export.xml are missing from its folder: B3.tif"):
        scans = ra.load_image(export).scans
    assert scans[4].pixels[0].argmax() == 14
    with pytest.raises(InputError, match=r"B3\.tif was not found"):
        _ = scans[3].pixels
    (tmp_path / "A0.tif").unlink()
    with pytest.raises(InputError, match=r"export\.xml needs its localizer A0\.tif"):
        ra.load_image(export)
    export.write_text("<notes>Zebulon</notes>".join(["<?xml version='1.0'?>", ""]))
    with pytest.raises(InputError, match="not a HEYEX export"):
        ra.load_image(export)


def test_an_export_is_one_image_of_its_folder_and_its_names_reach_no_project(tmp_path):
    write_heyex(tmp_path / "heyex", SLO, raster())
    (tmp_path / "photo.bmp").write_bytes((tmp_path / "heyex" / "A0.tif").read_bytes() + b"\0")
    (eye,), skipped = group_files([tmp_path])
    assert ([image.description for image in eye.images], skipped) == (
        ["Infrared · OD · 4 Mar 2024", "Colour · photo"],
        [],
    )
    assert "zebulon" not in repr((eye, ra.load_image(tmp_path / "heyex" / "export.xml"))).lower()


def test_a_large_volume_is_known_by_its_start_and_by_the_whole_hash_of_format_1(tmp_path):
    data, path = volume_bytes(SLO, raster(200)), tmp_path / "large.vol"
    path.write_bytes(data)
    present, old = ImageLink(str(path)).with_present_hash(), ImageLink(str(path), hashlib.sha256(data).hexdigest())
    assert present.sha256 == ra.load_image(path).facts.sha256 == hashlib.sha256(data[: 2**22]).hexdigest() != old.sha256
    assert (ImageCache().load(old).prepared.image.facts.sha256, old.with_present_hash()) == (old.sha256, old)
    path.write_bytes(data[:3000] + b"changed" + data[3007:])
    with pytest.raises(InputError, match="has changed"):
        ImageCache().load(old)


def shadow_correlation(image, flipped=False):
    def detail(values):
        return ndimage.gaussian_filter1d(values, 1.5) - ndimage.gaussian_filter1d(values, 12)

    along = (ndimage.map_coordinates(image.pixels, scan.path.T[::-1], float, 1, "nearest") for scan in image.scans)
    pairs = zip(image.scans, along, strict=True)
    return np.mean([np.corrcoef(detail(s.pixels.mean(axis=0)), detail(a[:: 1 - 2 * flipped]))[0, 1] for s, a in pairs])


@pytest.mark.parametrize(
    ("name", "first", "last", "median"),
    [("macula", (0, 384), (768, 384), 321), ("disc", (477 - 154, 344), (477 - 154, 345), 342)],
)
def test_real_scans_lie_on_their_vessels_and_agree_with_eyepy(data, name, first, last, median):
    path = data / "clinic-files" / f"spectralis_{name}.vol"
    image, reader = ra.load_image(path), eyepy.io.HeVolReader(path)
    (scan,), stored = image.scans, np.where(stored_values(reader)[0] > 1, 0, stored_values(reader)[0])
    assert scan.path[[0, -1]] == pytest.approx(np.array([first, last]), abs=1)
    assert round(np.nanmedian(scan.thickness_um())) == median
    assert np.allclose(scan.pixels**4, stored, atol=1e-6)
    assert np.array_equal(
        scan.layers["BM"], np.where(reader.layers[1, 0] < 1e9, reader.layers[1, 0], np.nan), equal_nan=True
    )
    assert shadow_correlation(image) > 0.15 > 0.03 > shadow_correlation(image, flipped=True)


def test_a_real_export_lies_on_its_vessels_and_agrees_with_eyepy(data):
    image, theirs = ra.load_image(data / "oct/heyex/export.xml"), eyepy.import_heyex_xml(data / "oct/heyex/export.xml")
    assert image.scans[0].path[[0, -1]] == pytest.approx(np.array([(127.4, 639.2), (639.2, 639.2)]), abs=0.1)
    assert np.array_equal([scan.pixels for scan in image.scans], theirs.data)
    assert shadow_correlation(image) > 0.12 > 0.03 > shadow_correlation(image, flipped=True)
