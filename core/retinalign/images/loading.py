"""Opening an image by what the file holds, whatever its suffix says."""

import hashlib
import logging
import os
import re
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from retinalign.arrays import Array
from retinalign.errors import Incomplete, InputError, RetinalignError
from retinalign.images.decoded import Decoded
from retinalign.images.dicom import decode_dicom, is_dicom
from retinalign.images.formats import decode_picture, decode_tiff
from retinalign.images.heidelberg_vol import HEADER_BYTES, VOL_START, decode_vol, identifying_size
from retinalign.images.heidelberg_xml import Export, is_xml
from retinalign.images.image import Image, require_content, split_alpha
from retinalign.reading import PathLike, file_size, read_bytes, read_part

ImageSource = Image | Array | PathLike

OCT_SUFFIXES = (".vol", ".xml")
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".jp2",
    ".j2k",
    ".webp",
    ".ppm",
    ".dcm",
    *OCT_SUFFIXES,
)
_MAX_FILE_BYTES = 2**31
_CLOSED_FORMATS = {
    ".e2e": "a Heidelberg E2E archive; in HEYEX, export the image as .vol, DICOM or TIFF instead",
    ".sdb": "a Heidelberg database file; in HEYEX, export the image as .vol, DICOM or TIFF instead",
    ".fda": "a Topcon FDA archive; export the image as DICOM, TIFF or PNG instead",
    ".fds": "a Topcon FDS archive; export the image as DICOM, TIFF or PNG instead",
}
_OTHER_CONTENTS = {
    rb"%PDF": "a PDF, not an image; export the image itself as DICOM, TIFF or PNG",
    rb"PK\x03\x04": "a ZIP archive or an Office document; take the image out of it first",
    rb"....ftyp": "a HEIC or AVIF picture, or a video; save the picture as TIFF, PNG or JPEG",
}
_log = logging.getLogger(__name__)


def silence_decoders() -> None:
    """For a process of our own. These libraries quote header values, which may name a patient, in their complaints."""
    for library in ("pydicom", "tifffile"):
        logging.getLogger(library).propagate = False
        logging.getLogger(library).addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module=r"pydicom|PIL|openpyxl")


def load_image(path: PathLike, *, frame: int | None = None) -> Image:
    """Open a retinal image, by what the file holds and whatever its suffix says.

    Parameters
    ----------
    path : path
        A picture, a TIFF, a DICOM file, a Heidelberg `.vol` or a HEYEX XML export.
    frame : int, optional
        Counted from 0. A file of several frames needs it.

    Returns
    -------
    Image
        If some of its OCT scans are missing or cut off, it still loads, with a warning.

    Examples
    --------
    >>> ra.load_image("slo.dcm").spacing_mm
    """
    image = require_content(read_image(path, frame=frame))
    if image.scan_problem:
        warnings.warn(image.scan_problem, Incomplete, stacklevel=2)
    return image


def read_image(path: PathLike, *, frame: int | None = None, labels: bool = False) -> Image:
    """Open any image, even a blank or tiny one. With `labels`, a palette image keeps its indices."""
    path = Path(path)
    data = identifying_bytes(path)
    decode = decoder_for(path, data)
    try:
        decoded = decode(path, data, frame, labels)
    except RetinalignError:
        raise
    except MemoryError:
        raise InputError(f"{path.name} is too large for this computer's free memory.") from None
    except ImportError as error:
        raise InputError(f"{path.name} needs a decoder that is missing ({error.name}): reinstall Retinalign.") from None
    except Exception as error:  # each decoder has its own errors for a broken file, and their text may quote the header
        last = traceback.extract_tb(error.__traceback__)[-1]
        _log.info("Decoding raised %s in %s, line %s", type(error).__name__, Path(last.filename).name, last.lineno)
        raise InputError(f"{path.name} is damaged or cut short; export or copy it again.") from None
    pixels, opaque = split_alpha(path.name, decoded.pixels)
    digest = hashlib.sha256(data).hexdigest()
    stated: dict[str, Any] = vars(decoded) | {"pixels": pixels}
    return Image(**stated, path=path, name=path.name, opaque=opaque, file_sha256=digest)


def identifying_bytes(path: Path) -> bytes:
    """Those that an image is decoded from and known by: all of the file, but only the start of an OCT volume."""
    size = file_size(path)
    if (header := read_part(path, 0, min(size, HEADER_BYTES))).startswith(VOL_START):
        return read_part(path, 0, min(size, identifying_size(header)))
    return read_bytes(path, _MAX_FILE_BYTES)


def decode_xml(path: Path, data: bytes, frame: int | None, labels: bool) -> Decoded:
    def read_picture(file: Path) -> Array:
        if is_xml(identifying_bytes(file)):
            raise InputError(f"{path.name} lists {file.name}, which is not a picture.")
        return read_image(file).pixels

    return Export(path, data).decoded(frame, read_picture)


def as_image(source: ImageSource, name: str = "The image") -> Image:
    """A path, an array or a loaded image, as an image that can be registered."""
    if isinstance(source, Image):
        return require_content(source)
    if isinstance(source, str | os.PathLike):
        return load_image(source)
    pixels, opaque = split_alpha(name, source)
    return require_content(Image(pixels, name=name, opaque=opaque))


def decoder_for(path: Path, data: bytes) -> Callable[[Path, bytes, int | None, bool], Decoded]:
    """By the first bytes of a file."""
    known = (text for start, text in _OTHER_CONTENTS.items() if re.match(start, data, re.DOTALL))
    if content := _CLOSED_FORMATS.get(path.suffix.lower()) or next(known, None):
        raise InputError(f"{path.name} is {content}.")
    if is_dicom(data):
        return decode_dicom
    if data.startswith(VOL_START):
        return decode_vol
    if is_xml(data):
        return decode_xml
    if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return decode_tiff
    return decode_picture
