"""Decoders of ordinary pictures and TIFF. Each checks the size in the header before it decodes."""

import io
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.images.decoded import Decoded, chosen_frame
from retinalign.images.image import Affine, check_size

_JPEG_END = b"\xff\xd9"
_EXIF_ORIENTATION = 274
_BAND_PIXELS = 100_000
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "JPEG2000", "GIF", "WEBP", "PPM")
_MM_PER_JFIF_UNIT = {1: 25.4, 2: 10.0}
_MM_PER_TIFF_UNIT = {2: 25.4, 3: 10.0}
# Red, green, blue and grey, for the channels of a composite that has no colour tables.
_IMAGEJ_COLOURS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1))


def open_picture(name: str, file: BinaryIO) -> Any:
    """Only its header is read."""
    import PIL.Image

    try:
        picture = PIL.Image.open(file, formats=_PILLOW_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of 150 megapixels.") from None
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image, or is damaged: JPEG, PNG, TIFF, DICOM, .vol and HEYEX XML can be read."
        ) from None
    check_size(name, *picture.size)
    return picture


def decode_picture(path: Path, data: bytes, frame: int | None, labels: bool) -> Decoded:
    """JPEG, PNG, BMP, JPEG 2000 and the like. With `labels`, a palette's indices are kept."""
    import imagecodecs

    name = path.name
    picture = open_picture(name, io.BytesIO(data))
    # A camera's JPEG may carry previews as further frames.
    picture.seek(chosen_frame(name, 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1), frame))
    # Pillow would cut 16-bit colour to 8 bits.
    if picture.format == "PNG" and data[24] == 16:
        pixels = imagecodecs.png_decode(data)
    elif data.startswith(b"P6") and (tile := picture.tile[0]).codec_name == "ppm" and _ppm_maximum(tile) > 255:
        pixels = np.frombuffer(data, ">u2", 3 * math.prod(picture.size), tile.offset).reshape(picture.height, -1, 3)
    elif picture.format == "JPEG" and picture.mode in ("L", "RGB") and data.endswith(_JPEG_END):
        # Without Pillow's own copy of the pixels. Only Pillow notices that a file is cut short.
        pixels = imagecodecs.jpeg8_decode(data)
    elif picture.format == "JPEG2000":
        pixels = imagecodecs.jpeg2k_decode(data)
    elif picture.mode in ("L", "LA", "RGB", "RGBA", "I", "I;16", "F") or (labels and picture.mode == "P"):
        pixels = _pixels_of(picture)
    else:
        pixels = _pixels_of(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
    upright, to_stored = _upright(pixels, picture.getexif().get(_EXIF_ORIENTATION, 1))
    unit = _MM_PER_JFIF_UNIT.get(picture.info.get("jfif_unit", 0))
    return Decoded(upright, itk_frame=_itk_frame(to_stored, unit, picture.info.get("jfif_density", ())))


def decode_tiff(path: Path, data: bytes, frame: int | None, labels: bool) -> Decoded:
    import tifffile

    name = path.name
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages
        colours = _composite_colours(tiff.imagej_metadata or {}, pages)
        first = len(colours) * chosen_frame(name, len(pages) // len(colours), frame)
        page, planes = (
            pages[first],
            [_page_pixels(name, each, len(data), labels) for each in pages[first:][: len(colours)]],
        )
        pixels = planes[0] if len(planes) == 1 else _composite(planes, colours)
        orientation = page.tags.valueof(_EXIF_ORIENTATION, 1)
        upright, to_stored = _upright(pixels, orientation)
        if orientation == tifffile.ORIENTATION.BOTLEFT:  # the one orientation that ITK applies itself
            to_stored = np.eye(3)
        unit = _MM_PER_TIFF_UNIT.get(page.resolutionunit) if "XResolution" in page.tags else None
        return Decoded(
            upright, itk_frame=_itk_frame(to_stored, unit, page.resolution), imagej_spacing=_imagej_spacing(page)
        )


def _page_pixels(name: str, page: Any, file_size: int, labels: bool) -> Array:
    """One page as a viewer shows it."""
    import PIL.Image
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF

    check_size(name, page.imagewidth, page.imagelength * page.imagedepth)
    is_raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (
        COMPRESSION.JPEG,
        COMPRESSION.OJPEG,
    )
    unreadable = {
        f"has {page.samplesperpixel} channels": page.samplesperpixel > 5,
        f"is compressed in a way that cannot be read (code {page.compression:d})": page.compression
        not in TIFF.DECOMPRESSORS,
        "has subsampled or 16-bit YCbCr colours": is_raw_ycbcr and (page.is_subsampled or page.bitspersample != 8),
        "has Lab or a camera's raw colours": page.photometric > PHOTOMETRIC.YCBCR,
    }
    if cause := next((text for text, applies in unreadable.items() if applies), None):
        raise InputError(f"{name} {cause}: save it as a grey or RGB TIFF, uncompressed or with LZW.")
    if any(at + size > file_size for at, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
        raise EOFError
    pixels: Array = page.asarray()
    if "S" in page.axes:
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
    if page.extrasamples and page.samplesperpixel != 3:
        has_alpha = page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
        pixels = pixels[..., : page.samplesperpixel - len(page.extrasamples) + has_alpha]
    white = 2**page.bitspersample - 1 if pixels.dtype.kind in "ub" else np.nanmax(pixels)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels if pixels.dtype == bool else white - pixels
    elif page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and not labels:
        colours = page.colormap.T
        pixels = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[pixels]
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        light = (white - pixels).astype(np.float32)
        pixels = np.rint(light[..., :3] * light[..., 3:4] / white).astype(pixels.dtype)
    elif is_raw_ycbcr:
        pixels = _pixels_of(PIL.Image.frombytes("YCbCr", pixels.shape[1::-1], pixels[..., :3].tobytes()).convert("RGB"))
    return pixels


def _composite_colours(imagej: dict[str, Any], pages: list[Any]) -> Array:
    """The colour of each page that ImageJ lays over the others to show one frame."""
    count = imagej.get("channels", 1) if imagej.get("mode") == "composite" and pages[0].samplesperpixel == 1 else 1
    if len(tables := imagej.get("LUTs", ())) == count:
        return np.array([table[:, -1] / 255 for table in tables])
    return np.array(_IMAGEJ_COLOURS[: count if count <= len(_IMAGEJ_COLOURS) else 1])


def _composite(planes: list[Array], colours: Array) -> Array:
    added, kind = np.dstack(planes) @ colours.astype(np.float32), planes[0].dtype
    return np.asarray(added if kind.kind == "f" else np.minimum(np.rint(added), np.iinfo(kind).max), kind)


def _imagej_spacing(page: Any) -> tuple[float, float] | None:
    """ImageJ takes a TIFF's resolution for its calibration, in whatever unit, unless that is 72 dots an inch."""
    across, down = page.resolution
    is_default = across == 1 or (across == 72 and page.resolutionunit == 2)
    return (1 / across, 1 / down) if 0 < across * down < math.inf and not is_default else None


def _ppm_maximum(tile: Any) -> int:
    return int(tile.args[-1])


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


def _upright(pixels: Array, orientation: int) -> tuple[Array, Array]:
    """The pixels as displayed, and the matrix from those to the pixels as stored."""
    swap = orientation in (5, 6, 7, 8)
    across, down = -1 if orientation in (2, 3, 6, 7) else 1, -1 if orientation in (3, 4, 7, 8) else 1
    upright = (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
    last_x, last_y = upright.shape[1] - 1, upright.shape[0] - 1
    unflip = np.array([[across, 0, last_x * (across < 0)], [0, down, last_y * (down < 0)], [0, 0, 1]], float)
    return upright, unflip[[1, 0, 2]] if swap else unflip


def _itk_frame(to_stored: Array, mm_per_unit: float | None, dots_per_unit: tuple[float, ...]) -> Affine:
    """ITK takes a file's print resolution for its spacing."""
    known = mm_per_unit is not None and all(0 < dots < math.inf for dots in dots_per_unit)
    spacing = (mm_per_unit or 1) / np.array(dots_per_unit) if known else np.ones(2)
    a, b, c, d, e, f = (to_stored[:2] * spacing[:, None]).ravel().tolist()
    return a, b, c, d, e, f
