"""What a file says of whose eye it shows, and when, without decoding it."""

import contextlib
import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from retinalign.errors import InputError, RetinalignError
from retinalign.images.dicom import decode_dicom, identity_of
from retinalign.images.formats import decode_picture, open_picture
from retinalign.images.heidelberg_vol import HEADER_BYTES, decode_vol, vol_day, vol_identity
from retinalign.images.heidelberg_xml import Export
from retinalign.images.image import Laterality, Patient
from retinalign.images.loading import decode_xml, decoder_for, identifying_bytes
from retinalign.images.modality import modality_named, words_of

_EXIF_DIRECTORY, _EXIF_TAKEN = 0x8769, 0x9003
_FIRST_YEAR, _LAST_YEAR = 1950, 2200


@dataclass(frozen=True)
class Header:
    """`parts` are other files that belong to this one."""

    patient: Patient = field(default_factory=Patient)
    laterality: Laterality | None = None
    date: datetime.date | None = None
    modality: str = ""
    parts: tuple[Path, ...] = ()


def read_header(path: Path, frame: int | None = None) -> Header:
    """A file that is plainly no image is refused. Other damage shows when it is decoded."""
    try:
        with path.open("rb") as file:
            if not (start := file.read(HEADER_BYTES)):
                raise InputError(f"{path.name} is empty.")
            decoder = decoder_for(path, start)
            file.seek(0)
            if decoder is decode_dicom:
                return _dicom_header(path.name, file)
            if decoder is decode_vol:
                return Header(*vol_identity(start), plausible_date(vol_day(start)), "Infrared")
            if decoder is decode_xml:
                return _xml_header(Export(path, identifying_bytes(path)), frame or 0)
            return _picture_header(path.name, file) if decoder is decode_picture else Header()
    except RetinalignError:
        raise
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror or 'it is damaged'}.") from None
    except Exception:  # as in decoding, each library has its own errors, whose text may quote the header
        raise InputError(f"{path.name} is damaged or cut short; export or copy it again.") from None


def plausible_date(digits: str) -> datetime.date | None:
    """From a year, a month and a day in eight digits."""
    with contextlib.suppress(ValueError):
        date = datetime.date(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
        return date if _FIRST_YEAR <= date.year <= _LAST_YEAR else None
    return None


def _dicom_header(name: str, file: BinaryIO) -> Header:
    import pydicom

    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in dataset:
        raise InputError(f"{name} is a DICOM file without an image in it.")
    stamps = (dataset.get(key) for key in ("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "StudyDate"))
    said = words_of(f"{dataset.get('ImageType', '')} {dataset.get('SeriesDescription', '')}")
    date = next(filter(None, (plausible_date(str(stamp)) for stamp in stamps)), None)
    return Header(*identity_of(dataset), date, modality_named(said))


def _xml_header(export: Export, series: int) -> Header:
    modality = modality_named(words_of(export.light_source(series)))
    return Header(
        export.patient, export.laterality(series), plausible_date(export.day(series)), modality, tuple(export.files)
    )


def _picture_header(name: str, file: BinaryIO) -> Header:
    picture = open_picture(name, file)
    # A PNG would be decoded to find its EXIF.
    taken = picture.getexif().get_ifd(_EXIF_DIRECTORY).get(_EXIF_TAKEN, "") if picture.format != "PNG" else ""
    return Header(date=plausible_date(str(taken).replace(":", "")))
