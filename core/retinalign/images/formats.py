"""One decoder for each family of file. Each checks the size in the header before it decodes."""

import hashlib
import io
import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, SeveralFramesError
from retinalign.images.image import PIXEL_FRAME, Affine, Laterality, check_size

_EXIF_ORIENTATION = 274
_VOL_HEADER_BYTES = 2048
_BAND_PIXELS = 100_000
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "JPEG2000", "GIF", "WEBP", "PPM")
# Ophthalmic photography and multi-frame secondary capture, whose Pixel Spacing ITK does not read.
_UNSPACED_IN_ITK = (
    "1.2.840.10008.5.1.4.1.1.77.1.5.1",
    "1.2.840.10008.5.1.4.1.1.77.1.5.2",
    "1.2.840.10008.5.1.4.1.1.7.",
)
_MM_A_JFIF_UNIT = {1: 25.4, 2: 10.0}
_MM_A_TIFF_UNIT = {2: 25.4, 3: 10.0}
_PLAUSIBLE_MM_PER_PIXEL = (1e-4, 10.0)


@dataclass(frozen=True)
class Decoded:
    pixels: Array
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    patient_key: bytes | None = None
    itk_frame: Affine = PIXEL_FRAME


def decode_picture(name: str, data: bytes, frame: int | None, labels: bool) -> Decoded:
    """JPEG, PNG, BMP, JPEG 2000 and the like. With `labels`, a palette's indices are kept."""
    import imagecodecs
    import PIL.Image

    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of 150 megapixels.") from None
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image, or is damaged: JPEG, PNG, TIFF, DICOM and .vol can be read."
        ) from None
    check_size(name, *picture.size)
    # A camera's JPEG may carry previews as further frames.
    picture.seek(_chosen_frame(name, 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1), frame))
    # Pillow would cut 16-bit colour to 8 bits.
    if picture.format == "PNG" and data[24] == 16:
        pixels = imagecodecs.png_decode(data)
    elif picture.format == "JPEG2000":
        pixels = imagecodecs.jpeg2k_decode(data)
    elif picture.mode in ("L", "LA", "RGB", "RGBA", "I", "I;16", "F") or (labels and picture.mode == "P"):
        pixels = _pixels_of(picture)
    else:
        pixels = _pixels_of(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
    upright, to_stored = _upright(pixels, picture.getexif().get(_EXIF_ORIENTATION, 1))
    unit = _MM_A_JFIF_UNIT.get(picture.info.get("jfif_unit", 0))
    return Decoded(upright, itk_frame=_itk_frame(to_stored, unit, picture.info.get("jfif_density", ())))


def decode_tiff(name: str, data: bytes, frame: int | None, labels: bool) -> Decoded:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages
        page = pages[_chosen_frame(name, len(pages), frame)]
        check_size(name, page.imagewidth, page.imagelength * page.imagedepth)
        if page.samplesperpixel > 5:
            raise InputError(f"{name} has {page.samplesperpixel} channels; save it as grey or RGB.")
        if any(at + size > len(data) for at, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
            raise EOFError
        pixels = page.asarray()
        if "S" in page.axes:
            pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
        white = 2**page.bitspersample - 1 if pixels.dtype.kind in "ub" else pixels.max()
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            pixels = ~pixels if pixels.dtype == bool else white - pixels
        elif page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None and not labels:
            colours = page.colormap.T
            pixels = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[pixels]
        elif page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            light = (white - pixels).astype(np.float32)
            pixels = np.rint(light[..., :3] * light[..., 3:4] / white).astype(pixels.dtype)
        orientation = page.tags.valueof(_EXIF_ORIENTATION, 1)
        upright, to_stored = _upright(pixels, orientation)
        if orientation == tifffile.ORIENTATION.BOTLEFT:  # the one orientation that ITK applies itself
            to_stored = np.eye(3)
        unit = _MM_A_TIFF_UNIT.get(page.resolutionunit) if "XResolution" in page.tags else None
        return Decoded(upright, itk_frame=_itk_frame(to_stored, unit, page.resolution))


def decode_dicom(name: str, data: bytes, frame: int | None, labels: bool) -> Decoded:
    import pydicom
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import pixel_array

    dataset = pydicom.dcmread(io.BytesIO(data))
    if not any(key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError(f"{name} is a DICOM file without an image in it; export the image itself.")
    check_size(name, dataset.Columns, dataset.Rows)
    pixels = pixel_array(dataset, index=_chosen_frame(name, int(dataset.get("NumberOfFrames") or 1), frame))
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = ~pixels if pixels.dtype.kind == "i" else 2**dataset.BitsStored - 1 - pixels
    elif dataset.PhotometricInterpretation == "PALETTE COLOR" and not labels:
        pixels = apply_color_lut(pixels, dataset)
    spacing = dataset.get("PixelSpacing") or _shared_pixel_spacing(dataset)
    spacing_mm = _spacing(float(spacing[1]), float(spacing[0])) if np.shape(spacing) == (2,) else None
    return Decoded(
        pixels,
        spacing_mm,
        _laterality(str(dataset.get("ImageLaterality") or dataset.get("Laterality"))),
        _patient_key(str(dataset.get("PatientID") or dataset.get("PatientName") or "")),
        (spacing_mm[0], 0, 0, 0, spacing_mm[1], 0)
        if spacing_mm and not str(dataset.get("SOPClassUID")).startswith(_UNSPACED_IN_ITK)
        else PIXEL_FRAME,
    )


def decode_vol(name: str, data: bytes, frame: int | None, labels: bool) -> Decoded:
    """The SLO image of a Heidelberg Spectralis raw export."""
    _chosen_frame(name, 1, frame)
    width, height, spacing_x, spacing_y = struct.unpack_from("<IIdd", data, 48)
    check_size(name, width, height)
    return Decoded(
        np.frombuffer(data, np.uint8, width * height, _VOL_HEADER_BYTES).reshape(height, width).copy(),
        _spacing(spacing_x, spacing_y),
        _laterality(data[84:86].decode("latin-1")),
        _patient_key(data[140:161].split(b"\0")[0].decode("latin-1")),
    )


def _pixels_of(picture: Any) -> Array:
    """Band by band: `np.asarray` on the whole goes through two more copies, and takes longer than the decoding."""
    width, height = picture.size
    rows = max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        band = np.asarray(picture.crop((0, top, width, min(top + rows, height))))
        if top == 0:
            pixels = np.empty((height, *band.shape[1:]), band.dtype)
        pixels[top : top + rows] = band
    return pixels


def _shared_pixel_spacing(dataset: Any) -> Any:
    for groups in dataset.get("SharedFunctionalGroupsSequence", []):
        for measures in groups.get("PixelMeasuresSequence", []):
            return measures.get("PixelSpacing")
    return None


def _chosen_frame(name: str, count: int, frame: int | None) -> int:
    if frame is None and count > 1:
        choice = f"choose one of 0 to {count - 1} with frame= (on the command line, --fundus-frame or --slo-frame)"
        raise SeveralFramesError(f"{name} holds {count} frames: {choice}.", count)
    if frame is not None and not 0 <= frame < count:
        raise InputError(f"{name} has no frame {frame}: its frames are 0 to {count - 1}.")
    return frame or 0


def _upright(pixels: Array, orientation: int) -> tuple[Array, Array]:
    """The pixels as displayed, and the matrix from those to the pixels as stored."""
    swap = orientation in (5, 6, 7, 8)
    across, down = -1 if orientation in (2, 3, 6, 7) else 1, -1 if orientation in (3, 4, 7, 8) else 1
    upright = (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
    last_x, last_y = upright.shape[1] - 1, upright.shape[0] - 1
    unflip = np.array([[across, 0, last_x * (across < 0)], [0, down, last_y * (down < 0)], [0, 0, 1]], float)
    return upright, unflip[[1, 0, 2]] if swap else unflip


def _itk_frame(to_stored: Array, mm_a_unit: float | None, dots_a_unit: tuple[float, ...]) -> Affine:
    """ITK takes a file's print resolution for its spacing."""
    known = mm_a_unit is not None and all(0 < dots < math.inf for dots in dots_a_unit)
    spacing = (mm_a_unit or 1) / np.array(dots_a_unit) if known else np.ones(2)
    a, b, c, d, e, f = (to_stored[:2] * spacing[:, None]).ravel().tolist()
    return a, b, c, d, e, f


def _spacing(x: float, y: float) -> tuple[float, float] | None:
    low, high = _PLAUSIBLE_MM_PER_PIXEL
    return (x, y) if all(math.isfinite(value) and low <= value <= high for value in (x, y)) else None


def _laterality(code: str) -> Laterality | None:
    sides: dict[str, Laterality] = {"R": "R", "OD": "R", "L": "L", "OS": "L"}
    return sides.get(code.strip().upper())


def _patient_key(identifier: str) -> bytes | None:
    return hashlib.sha256(identifier.strip().casefold().encode()).digest() if identifier.strip() else None
