"""Less common ways of storing an image give the pixels that a viewer shows, or their true cause for not opening."""

import subprocess
import sys

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from pydicom import uid

import retinalign as ra
from retinalign.images.prepared import PreparedImage
from support import texture, write_compressed_dicom, write_dicom

GREY = texture(0, (96, 112), 5)
COLOUR = np.dstack([texture(seed, (96, 112), 5) for seed in range(3)])
DEEP = GREY.astype(np.uint16) * 16
PLANES = np.moveaxis(COLOUR, 2, 0)
RAMPS = [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in np.eye(3)]


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def dicom(pixels, syntax, stream, *rest):
    return lambda path: write_compressed_dicom(path, pixels, syntax, stream, *rest)


def without_preamble(path):
    write_dicom(path, COLOUR, "RGB")
    path.write_bytes(path.read_bytes()[132:])


def without_meta(path):
    write_dicom(path, GREY)
    pydicom.dcmwrite(path, pydicom.Dataset(dict(pydicom.dcmread(path).items())), implicit_vr=True)


YCBCR = np.asarray(PIL.Image.fromarray(COLOUR).convert("YCbCr"))
JPEG = imagecodecs.jpeg8_encode
# The writer, the pixels that it holds, and the mean error that its compression allows.
FILES = {
    "ycbcr": (tiff(YCBCR, photometric="ycbcr", subsampling=(1, 1), compression="lzw"), COLOUR, 1.5),
    "extra sample": (tiff(np.dstack([COLOUR, GREY]), photometric="rgb", extrasamples=[0]), COLOUR, 0),
    "grey and extra": (tiff(np.dstack([GREY, 0 * GREY]), photometric="minisblack", extrasamples=[0]), GREY, 0),
    "composite": (tiff(PLANES, imagej=True, metadata={"axes": "CYX", "mode": "composite"}), COLOUR, 0),
    "composite with tables": (
        tiff(PLANES[::-1], imagej=True, metadata={"axes": "CYX", "mode": "composite", "LUTs": RAMPS[::-1]}),
        COLOUR,
        0,
    ),
    "deep ppm": (
        lambda path: path.write_bytes(b"P6\n# note\n112 96\n4095\n" + (COLOUR * np.uint16(16)).astype(">u2").tobytes()),
        COLOUR * np.uint16(16),
        0,
    ),
    "12-bit jpeg": (dicom(DEEP, uid.JPEGExtended12Bit, JPEG(DEEP, 99, bitspersample=12), "MONOCHROME2", 12), DEEP, 4),
    "colour jpeg": (
        dicom(COLOUR, uid.JPEGBaseline8Bit, JPEG(COLOUR, 98, subsampling="422"), "YBR_FULL_422"),
        COLOUR,
        3,
    ),
    "lossless colour": (dicom(COLOUR, uid.JPEGLosslessSV1, JPEG(COLOUR, lossless=True), "RGB"), COLOUR, 0),
    "jpeg-ls": (dicom(DEEP, uid.JPEGLSLossless, imagecodecs.jpegls_encode(DEEP), "MONOCHROME2", 16), DEEP, 0),
    "jpeg 2000": (
        dicom(COLOUR, uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(COLOUR, codecformat="j2k"), "YBR_RCT"),
        COLOUR,
        0,
    ),
    "htj2k": (dicom(GREY, uid.HTJ2KLossless, imagecodecs.htj2k_encode(GREY, reversible=True)), GREY, 0),
    "no preamble": (without_preamble, COLOUR, 0),
    "no meta": (without_meta, GREY, 0),
    "inverse": (lambda path: write_dicom(path, GREY, PresentationLUTShape="INVERSE"), 255 - GREY, 0),
    "two extras": (tiff(np.dstack([COLOUR, GREY, GREY]), photometric="rgb", extrasamples=[0, 0]), COLOUR, 0),
    "rescaled": (lambda path: write_dicom(path, GREY, RescaleSlope=-0.5, RescaleIntercept=7), 7 - GREY / 2, 0),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_pixels_that_a_viewer_shows(kind, tmp_path):
    write, pixels, tolerance = FILES[kind]
    write(tmp_path / "file")
    image = ra.load_image(tmp_path / "file")
    assert (image.pixels.shape, image.opaque) == (pixels.shape, None)
    assert np.abs(image.pixels - pixels.astype(float)).mean() <= tolerance


@pytest.mark.parametrize(
    ("pixels", "odd", "part"),
    [(DEEP, 65535, 1), (GREY / np.float32(255), 3e38, 1), (GREY / np.float32(255), -9999, 30)],
)
def test_a_hot_pixel_or_a_code_for_missing_does_not_set_the_range(pixels, odd, part):
    spoilt = pixels.copy()
    spoilt[40 : 40 + part, 40 : 40 + part] = odd
    levels = PreparedImage(ra.Image(spoilt)).colour[..., 0]
    assert np.abs(levels - GREY)[spoilt == pixels].max() < 6


def item(**values):
    made = pydicom.Dataset()
    made.update(values)
    return made


def test_a_frames_own_spacing_and_side_are_read(tmp_path):
    groups = [
        item(PixelMeasuresSequence=[item(PixelSpacing=[mm, 0.01])], FrameAnatomySequence=[item(FrameLaterality=side)])
        for mm, side in ((0.02, "R"), (0.03, "L"))
    ]
    write_dicom(tmp_path / "two.dcm", np.array([GREY, GREY]), PerFrameFunctionalGroupsSequence=groups)
    found = [ra.load_image(tmp_path / "two.dcm", frame=frame) for frame in (0, 1)]
    assert [(each.spacing_mm, each.laterality) for each in found] == [((0.01, 0.02), "R"), ((0.01, 0.03), "L")]
    write_dicom(tmp_path / "tall.dcm", GREY, PixelAspectRatio=[2, 1])
    assert ra.load_image(tmp_path / "tall.dcm").pixel_aspect == 0.5


@pytest.mark.parametrize(
    ("identifier", "name", "differs"),
    [("7", "Roe^Jo", False), ("8", "Doe^Jo", True), ("", "DOE^JO^^", False), ("", "Roe^Jo", True), ("", "", False)],
)
def test_patients_are_compared_like_with_like(identifier, name, differs, tmp_path):
    write_dicom(tmp_path / "a.dcm", GREY, PatientID="7", PatientName="Doe^Jo")
    write_dicom(tmp_path / "b.dcm", GREY, PatientID=identifier, PatientName=name)
    first, second = (ra.load_image(tmp_path / each).patient for each in ("a.dcm", "b.dcm"))
    assert first.differs_from(second) == differs


def test_a_zeroed_stretch_of_a_lossless_jpeg_is_damage_and_a_black_surround_is_not(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    pixels[:200] = pixels[-20:] = 0
    stream = bytearray(JPEG(pixels, lossless=True))
    assert bytes(2000) in stream
    write_compressed_dicom(tmp_path / "whole.dcm", pixels, uid.JPEGLosslessSV1, stream)
    assert np.array_equal(ra.load_image(tmp_path / "whole.dcm").pixels, pixels)
    stream[15000:19096] = bytes(4096)
    write_compressed_dicom(tmp_path / "zeroed.dcm", pixels, uid.JPEGLosslessSV1, stream)
    with pytest.raises(ra.RetinalignError, match=r"zeroed\.dcm is damaged"):
        ra.load_image(tmp_path / "zeroed.dcm")


def unknown_compression(path):
    tifffile.imwrite(path, GREY)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(32809)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(b"%PDF-1.7\n"), "a PDF.*export the image"),
        (lambda path: path.write_bytes(b"\0\0\0\x18ftypheic"), "HEIC.*save"),
        (dicom(GREY, uid.MPEG4HP41, b"video!"), "MPEG-4.*export it uncompressed"),
        (dicom(GREY, uid.JPEGBaseline8Bit, JPEG(GREY)[:1000]), "cut short"),
        (unknown_compression, "compressed in a way.*LZW"),
        (tiff(np.tile(GREY[:40], 180)), "20,160 × 40 px, too narrow"),
    ],
)
def test_what_cannot_be_read_is_told_its_true_cause(write, cause, tmp_path):
    write(tmp_path / "file")
    with pytest.raises(ra.RetinalignError, match=f"^file .*{cause}"):
        ra.load_image(tmp_path / "file")


def test_a_decoders_failure_is_logged_without_the_files_name(tmp_path, caplog):
    write_dicom(tmp_path / "doe.dcm", GREY)
    (tmp_path / "doe.dcm").write_bytes((tmp_path / "doe.dcm").read_bytes()[:-999])
    with caplog.at_level("INFO", "retinalign"), pytest.raises(ra.RetinalignError):
        ra.load_image(tmp_path / "doe.dcm")
    assert "Decoding raised ValueError" in caplog.text
    assert "doe" not in caplog.text


def test_the_library_leaves_its_hosts_logs_and_warnings_alone(tmp_path):
    write_dicom(tmp_path / "a.dcm", GREY)
    script = (
        "import logging, sys, warnings, retinalign as ra; ra.load_image(sys.argv[1])\n"
        "logging.basicConfig()\n"
        "logging.getLogger('pydicom').warning('one'); logging.getLogger('tifffile').error('two')\n"
        "warnings.warn_explicit('three', UserWarning, 'Image.py', 1, 'PIL.Image')"
    )
    said = subprocess.run([sys.executable, "-c", script, tmp_path / "a.dcm"], capture_output=True, text=True).stderr
    assert all(word in said for word in ("one", "two", "three"))
