import io
import struct
import subprocess
import sys

import imagecodecs
import matplotlib
import numpy as np
import PIL.Image
import PIL.ImageDraw
import pydicom
import pytest
import tifffile
from scipy import ndimage

import retinalign as ra
from retinalign.images.filters import blur, shrink
from retinalign.images.prepared import PreparedImage
from retinalign.images.roles import looks_swapped
from retinalign.images.simulation import degraded
from support import miss, texture, vol_bytes, write_compressed_dicom, write_dicom

# How a camera stores upright pixels under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def pillow(kind, mode=None, **options):
    return lambda path, pixels: PIL.Image.fromarray(pixels).convert(mode).save(path, kind, **options)


def exif_rotated(path, pixels):
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(np.rot90(pixels)).save(path, "JPEG", quality=95, exif=exif)


def with_alpha(path, pixels):
    alpha = np.full(pixels.shape[:2], 255, np.uint8)
    alpha[:40, :40] = 0
    PIL.Image.fromarray(
        np.dstack([np.where(np.atleast_3d(alpha), np.atleast_3d(pixels), 255), alpha]).astype(np.uint8)
    ).save(path, "PNG")


def surround(level):
    def save(path, pixels):
        picture = PIL.Image.fromarray(np.where(pixels.max(axis=2, keepdims=True) < 12, level, pixels).astype(np.uint8))
        PIL.ImageDraw.Draw(picture).text((20, 20), "SMITH, J. 1950-01-01", fill=(255 - level,) * 3, font_size=22)
        picture.save(path, "PNG")

    return save


def with_strip(path, pixels):
    picture = PIL.Image.fromarray(np.vstack([pixels, np.zeros((50, pixels.shape[1]), np.uint8)]))
    PIL.ImageDraw.Draw(picture).text((10, pixels.shape[0] + 12), "01/01/2020, OD  IR 30 ART", fill=255, font_size=14)
    picture.save(path, "PNG")


def jpeg_lossless(path, pixels):
    write_compressed_dicom(path, pixels, pydicom.uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(pixels, lossless=True))


def twelve_bit(pixels):
    return pixels.astype(np.uint16) * 16


def tiff(change=lambda pixels: pixels, **options):
    return lambda path, pixels: tifffile.imwrite(path, change(pixels), **options)


REVERSED_GREYS = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
FUNDUS_VARIANTS = {
    "photo.JPG": pillow("JPEG", quality=95),
    "глаз é.png": pillow("PNG", compress_level=1),
    "rotated.jpg": exif_rotated,
    "rotated.tif": tiff(np.rot90, extratags=[(274, "H", 1, 6)]),
    "deep.png": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(twelve_bit(pixels), level=1)),
    "deep.tif": tiff(twelve_bit),
    "lzw.tif": tiff(compression="lzw"),
    "jpeg.tif": tiff(compression="jpeg"),
    "planar.tif": tiff(lambda pixels: np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"),
    "cmyk.jpg": pillow("JPEG", "CMYK", quality=95),
    "cmyk.tif": pillow("TIFF", "CMYK"),
    "palette.png": lambda path, pixels: PIL.Image.fromarray(pixels).quantize(method=0).save(path, "PNG"),
    "white.png": surround(255),
    "grey.png": surround(128),
    "colour.dcm": lambda path, pixels: write_dicom(path, pixels, "RGB"),
    "ybr.dcm": lambda path, pixels: write_dicom(
        path, pydicom.pixels.convert_color_space(pixels, "RGB", "YBR_FULL"), "YBR_FULL"
    ),
}
SLO_VARIANTS = {
    "slo.bmp": pillow("BMP"),
    "slo.jp2": pillow("JPEG2000"),
    "deep.png": lambda path, pixels: PIL.Image.fromarray(twelve_bit(pixels)).save(path, "PNG"),
    "float.tif": tiff(lambda pixels: pixels / 255),
    "white-is-zero.tif": tiff(lambda pixels: 255 - pixels, photometric="miniswhite"),
    "palette.tif": tiff(lambda pixels: 255 - pixels, photometric="palette", colormap=REVERSED_GREYS),
    "alpha.png": with_alpha,
    "false-colour.png": lambda path, pixels: PIL.Image.fromarray(matplotlib.colormaps["hot"](pixels, bytes=True)).save(
        path, "PNG"
    ),
    "strip.png": with_strip,
    "IM000001": write_dicom,
    "inverted.dcm": lambda path, pixels: write_dicom(path, 255 - pixels, "MONOCHROME1"),
    "lossless.dcm": jpeg_lossless,
    "slo.vol": lambda path, pixels: path.write_bytes(vol_bytes(pixels)),
}
LOSSLESS = {"slo.bmp", "slo.jp2", "white-is-zero.tif", "IM000001", "inverted.dcm", "lossless.dcm", "slo.vol"}


@pytest.mark.parametrize("name", FUNDUS_VARIANTS)
def test_a_fundus_registers_alike_however_it_was_saved(name, sample, result, tmp_path):
    FUNDUS_VARIANTS[name](tmp_path / name, sample.fundus.pixels)
    found = ra.register(tmp_path / name, result.floating)
    assert found.verdict == "reliable"
    assert miss(found.transform, result.transform) < 0.6
    loaded = found.reference.image.pixels[500:900, 500:900] / (16 if "deep" in name else 1)
    assert np.abs(loaded - sample.fundus.pixels[500:900, 500:900]).mean() < 2
    # Surround and caption are outside the field.
    assert not found.reference.field[:12, :60].any()


@pytest.mark.parametrize("name", SLO_VARIANTS)
def test_an_slo_registers_alike_however_it_was_saved(name, sample, result, tmp_path):
    SLO_VARIANTS[name](tmp_path / name, sample.slo.pixels)
    found = ra.register(result.reference, tmp_path / name)
    assert found.verdict == "reliable"
    assert miss(found.transform, result.transform) < 0.5
    if name in LOSSLESS:
        assert np.array_equal(found.floating.image.pixels, sample.slo.pixels)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_every_orientation_is_shown_upright(orientation, kind, tmp_path):
    upright, exif = texture(0), PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(STORED[orientation](upright)).save(tmp_path / "turned", kind, exif=exif)
    assert np.array_equal(ra.load_image(tmp_path / "turned").pixels, upright)


def test_sixteen_bit_colour_keeps_its_depth(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4096, (40, 40, 3), np.uint16)
    for name, encode in (("a.png", imagecodecs.png_encode), ("a.jp2", imagecodecs.jpeg2k_encode)):
        (tmp_path / name).write_bytes(encode(pixels))
        assert np.array_equal(ra.load_image(tmp_path / name).pixels, pixels)


def test_transparent_pixels_and_the_strip_are_outside_the_field(sample, tmp_path):
    with_alpha(tmp_path / "a.png", sample.slo.pixels)
    with_strip(tmp_path / "b.png", sample.slo.pixels)
    clear, strip = (PreparedImage(ra.load_image(tmp_path / name)).plane(1) for name in ("a.png", "b.png"))
    assert clear.covers(np.array([[20, 20], [200, 200]])).tolist() == [False, True]
    assert strip.covers(np.array([[60, 404], [200, 200]])).tolist() == [False, True]


def test_three_frames_are_not_taken_for_colour(tmp_path):
    frames = np.array([texture(seed) for seed in range(3)])
    tifffile.imwrite(tmp_path / "stack.tif", frames, photometric="minisblack")
    write_dicom(tmp_path / "stack.dcm", frames)
    for name in ("stack.tif", "stack.dcm"):
        with pytest.raises(ra.RetinalignError, match=f"{name} holds 3 frames.*frame="):
            ra.load_image(tmp_path / name)
        with pytest.raises(ra.RetinalignError, match="no frame 3"):
            ra.load_image(tmp_path / name, frame=3)
        assert np.array_equal(ra.load_image(tmp_path / name, frame=1).pixels, frames[1])


def test_spacing_and_laterality_come_from_headers_and_never_from_dpi(tmp_path):
    write_dicom(tmp_path / "a.dcm", texture(0), PixelSpacing=[0.02, 0.01], ImageLaterality="L")
    (tmp_path / "a.vol").write_bytes(vol_bytes(texture(0), (0.011, 0.012)))
    PIL.Image.fromarray(texture(0)).save(tmp_path / "a.jpg", dpi=(300, 300))
    found = [ra.load_image(tmp_path / name) for name in ("a.dcm", "a.vol", "a.jpg")]
    assert [(image.spacing_mm, image.laterality) for image in found] == [
        ((0.01, 0.02), "L"),
        ((0.011, 0.012), "R"),
        (None, None),
    ]


def encoded(pixels, kind):
    buffer = io.BytesIO()
    PIL.Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.png", None, "not found"),
        ("empty.png", b"", "empty"),
        ("notes.png", b"not an image at all", "not an image"),
        *(
            (f"cut.{kind}", encoded(texture(0, (200, 200)), kind)[:3000], "cut short")
            for kind in ("jpeg", "png", "tiff", "bmp")
        ),
        ("cut.vol", vol_bytes(texture(0))[:-1], "cut short"),
        ("blank.png", encoded(np.full((99, 99, 3), (200, 90, 20), np.uint8), "PNG"), "blank"),
        ("tiny.png", encoded(texture(0, (8, 8)), "PNG"), "only 8 × 8"),
        ("scan.E2E", b"CMDb", "Heidelberg E2E.*export"),
        ("scan.fda", b"FOCT", "Topcon.*export"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_sentence_with_its_name_and_cause(name, content, cause, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ra.RetinalignError, match=f"^{name} .*{cause}"):
        ra.load_image(tmp_path / name)


def test_a_header_of_60000_px_is_refused_before_decoding(tmp_path):
    vol, bmp = bytearray(vol_bytes(texture(0))), bytearray(encoded(texture(0), "BMP"))
    struct.pack_into("<ii", vol, 48, 60_000, 60_000)
    struct.pack_into("<ii", bmp, 18, 60_000, 60_000)
    (tmp_path / "huge.vol").write_bytes(vol)
    (tmp_path / "huge.bmp").write_bytes(bmp)
    write_dicom(tmp_path / "huge.dcm", texture(0), Rows=60_000, Columns=60_000)
    tifffile.imwrite(tmp_path / "huge.tif", texture(0), metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(60_000)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))" if sys.platform == "linux" else ""
    script = (
        f"{cap}\nimport sys, retinalign as ra\n"
        "for path in sys.argv[1:]:\n try: ra.load_image(path)\n except ra.RetinalignError as error: print(error)"
    )
    lines = subprocess.check_output([sys.executable, "-c", script, *tmp_path.glob("huge.*")], text=True).splitlines()
    assert ["limit of 150 megapixels" in line for line in lines] == [True] * 4


@pytest.mark.parametrize("sigma", [0.8, 3, 12])
def test_blur_agrees_with_scipy(sigma):
    plane = texture(1, (120, 150), 3).astype(np.float32)
    # Ours stops at 2.7 σ and does wide blurs at a lower resolution, which costs about 1% of the range.
    assert np.abs(blur(plane, sigma) - ndimage.gaussian_filter(plane, sigma)).max() < (3 if sigma > 4 else 1)


def test_shrinking_averages_areas_exactly():
    pixels = np.random.default_rng(0).integers(0, 256, (21, 35, 3), np.uint8)
    expected = pixels.repeat(4, 0).repeat(6, 1).reshape(4, 21, 6, 35, 3).mean(axis=(1, 3))
    assert shrink(pixels, (4, 6)) == pytest.approx(expected, abs=1e-3)


def test_the_photograph_is_told_from_a_false_colour_slo(sample, result):
    false_colour = PreparedImage(ra.Image(matplotlib.colormaps["hot"](sample.slo.pixels, bytes=True)[..., :3].copy()))
    assert looks_swapped(false_colour, result.reference)
    assert not looks_swapped(result.reference, false_colour)


@pytest.mark.parametrize(("ink", "size"), [(255, 12), (255, 20), (0, 14)])
def test_a_caption_over_the_retina_is_outside_the_field(ink, size, sample):
    picture = PIL.Image.fromarray(sample.slo.pixels.copy())
    PIL.ImageDraw.Draw(picture).text((70, 40), "DOE, Jane 12.03.1950", fill=ink, font_size=size)
    lettering = np.argwhere(np.abs(np.asarray(picture) - sample.slo.pixels.astype(int)) > 20)[:, ::-1]
    field = PreparedImage(ra.Image(np.asarray(picture))).plane(1)
    assert not field.covers(lettering).any()
    assert np.isfinite(field.values).mean() > 0.88


def test_an_even_retina_with_alike_corners_is_not_taken_for_a_surround():
    assert PreparedImage(ra.sample_pair(463).slo).field.mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_heavy_noise_is_not_taken_for_a_surround(seed):
    noisy = degraded(texture(2, (72, 72), 4).astype(np.float32), 0.1, 0, seed)
    noisy[:12, :12] = np.nan
    assert PreparedImage(ra.Image(noisy)).field.mean() > 0.8
