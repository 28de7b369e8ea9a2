import dataclasses
import json

import imageio.v3 as iio
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

import retinalign as ra
from retinalign.geometry.matrices import similarity_matrix
from retinalign.storage.itk_files import itk_bytes
from support import texture, write_dicom


def with_pose(result, matrix):
    return dataclasses.replace(result.run, transform=ra.Transform.from_matrix(matrix))


def turned_jpeg(path, pixels):
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(np.rot90(pixels)).save(path, quality=95, dpi=(300, 150), exif=exif)


WRITERS = {
    "plain.png": lambda path, pixels: PIL.Image.fromarray(pixels).save(path, dpi=(200, 200), compress_level=1),
    "plain.bmp": lambda path, pixels: PIL.Image.fromarray(pixels).save(path, dpi=(200, 200)),
    "300dpi.jpg": lambda path, pixels: PIL.Image.fromarray(pixels).save(path, quality=95, dpi=(300, 300)),
    "turned.jpg": turned_jpeg,
    "plain.tif": tifffile.imwrite,
    "72dpi.tif": lambda path, pixels: tifffile.imwrite(path, pixels, resolution=(72, 72)),
    "flipped.tif": lambda path, pixels: tifffile.imwrite(path, pixels[::-1], extratags=[(274, "H", 1, 4)]),
    "spaced.dcm": lambda path, pixels: write_dicom(path, pixels, PixelSpacing=[0.012, 0.011]),
    "capture.dcm": lambda path, pixels: write_dicom(
        path, pixels, PixelSpacing=[0.012, 0.011], SOPClassUID="1.2.840.10008.5.1.4.1.1.7"
    ),
}


@pytest.mark.parametrize("model", ["affine", "quadratic"])
@pytest.mark.parametrize("name", WRITERS)
def test_simpleitk_reproduces_our_image_and_points(name, model, sample, tmp_path):
    paths = tmp_path / f"fundus-{name}", tmp_path / "slo.jpg"
    WRITERS[name](paths[0], sample.fundus.pixels[300:1000, :600, 1])
    PIL.Image.fromarray(sample.slo.pixels).save(paths[1], dpi=(96, 96))
    result = ra.register(*paths, model=model)
    ra.export_result(result, tmp_path / "out")
    if model == "affine":
        transform = sitk.ReadTransform(tmp_path / "out" / "transform.tfm")
    else:
        transform = sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "out" / "transform.mha"))
    fixed, moving = (sitk.ReadImage(path) for path in paths)
    fixed = fixed[:, :, 0] if fixed.GetDimension() == 3 else fixed
    theirs = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform, sitk.sitkLinear, 0, sitk.sitkFloat32))
    ours, valid = (iio.imread(tmp_path / "out" / file) for file in ("registered.tif", "registered-mask.png"))
    assert valid.any()
    # We round to whole grey levels.
    assert np.abs((np.rot90(theirs, -1) if name == "turned.jpg" else theirs) - ours)[valid > 0].max() < 0.6
    x, y = result.transform((100.0, 250.0))
    index = (y, 599 - x) if name == "turned.jpg" else (x, y)
    mapped = transform.TransformPoint(fixed.TransformContinuousIndexToPhysicalPoint(index))
    assert moving.TransformPhysicalPointToContinuousIndex(mapped) == pytest.approx((100, 250), abs=0.01)


def test_a_curved_transform_is_never_written_as_a_tfm(result):
    curved = dataclasses.replace(result.transform, x=(*result.transform.x[:3], 1e-5, *[0] * 6))
    with pytest.raises(ra.RetinalignError, match="displacement field"):
        itk_bytes(dataclasses.replace(result.run, transform=curved), ".tfm")


@pytest.mark.parametrize("scale", [0.4, 2.5])
@pytest.mark.parametrize("inverse", [False, True])
def test_images_and_points_go_the_same_way_to_a_fraction_of_a_pixel(scale, inverse, result):
    """A wrong direction, a half-pixel shift and an empty export under a scale of 1 would each show here."""
    run = with_pose(result, similarity_matrix(scale, 10, (200, 150), (500, 600)))
    shape, (x, y) = ((1411, 1411), (505, 590)) if inverse else ((384, 384), (190, 160))
    blob = np.exp(-((np.arange(shape[1]) - x) ** 2 + (np.arange(shape[0])[:, None] - y) ** 2) / 60)
    moved = np.nan_to_num(ra.warp_image(run, blob, inverse=inverse)[0])
    centre = [np.average(axis, weights=moved) for axis in np.indices(moved.shape)[::-1]]
    assert centre == pytest.approx((run.transform.inverse if inverse else run.transform)((x, y)), abs=0.02)


def test_depth_and_calibration_survive_an_export(sample, tmp_path):
    slo = ra.Image(sample.slo.pixels.astype(np.uint16) * 16, spacing_mm=(0.012, 0.012))
    ra.export_result(ra.register(sample.fundus, slo), tmp_path)
    registered = sitk.ReadImage(tmp_path / "registered.tif")
    assert sitk.GetArrayFromImage(registered).max() > 3000
    assert registered.GetSpacing() == pytest.approx([0.012 / sample.truth.scale_at((0, 0))] * 2, rel=0.002)


def test_maps_keep_their_missing_values_and_segmentations_their_labels(result, tmp_path):
    run = with_pose(result, similarity_matrix(1, 0, (0, 0), (100, 200)))
    (tmp_path / "map.csv").write_text("1,5;2,5;;4\n" * 2 + ";;;\n-1;-1;-1;NaN\n")
    ra.warp_file(run, tmp_path / "map.csv", tmp_path / "map.npy", nearest=True)
    found = np.load(tmp_path / "map.npy")[[210, 210, 210, 440, 540, 0], [110, 240, 340, 110, 110, 0]]
    assert found == pytest.approx([1.5, 2.5, np.nan, np.nan, -1, np.nan], nan_ok=True)
    labels = PIL.Image.fromarray(texture(0, (384, 384), 9) // 100 * 7)
    labels.putpalette(list(range(256)) * 3)
    labels.save(tmp_path / "labels.png")
    ra.warp_file(result.run, tmp_path / "labels.png", tmp_path / "moved.png", nearest=True)
    assert set(np.unique(iio.imread(tmp_path / "moved.png"))) == {0, 7, 14}


def test_a_map_of_another_shape_is_refused(result):
    with pytest.raises(ra.RetinalignError, match="not the shape of the SLO"):
        ra.warp_image(result, np.zeros((100, 200)))


def test_the_result_file_repeats_the_run(sample, result, tmp_path):
    ra.export_result(result, tmp_path)
    stored, run = json.loads((tmp_path / "result.json").read_bytes()), ra.read_result(tmp_path / "result.json")
    assert np.array(stored["matrix"]) @ (10, 20, 1) == pytest.approx((*result.transform((10, 20)), 1))
    assert ra.register(sample.fundus, sample.slo, settings=run.settings).transform == run.transform == result.transform


def test_nothing_is_replaced_unasked_and_an_input_never(files, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "overlay.png").write_bytes(b"mine")
    result = ra.register(*files)
    with pytest.raises(ra.RetinalignError, match=r"overlay\.png exists"):
        ra.export_result(result, tmp_path / "out")
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [b"mine"]
    with pytest.raises(ra.RetinalignError, match="one of the inputs"):
        ra.warp_file(result.run, files[1], files[1], overwrite=True)


def test_a_burnt_in_caption_is_not_in_the_overlay(sample, tmp_path):
    captioned = sample.fundus.pixels.copy()
    captioned[20:34, 20:200:6] = 255
    ra.export_result(ra.register(captioned, sample.slo), tmp_path)
    assert not iio.imread(tmp_path / "overlay.png")[:60, :220].any()
