"""Heidelberg's raw export: a header, the SLO image, and then each B-scan behind a header of its own."""

import datetime
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.images.decoded import Decoded, chosen_frame, laterality_of, plausible_spacing
from retinalign.images.image import Laterality, Patient, check_size
from retinalign.images.scans import Scan, scan_path, spacing_along, valid_depths
from retinalign.reading import read_part

VOL_START, HEADER_BYTES = b"HSF-OCT", 2048
# Where the header has each field, in bytes.
_SCAN_SIZES_AT, _AXIAL_SPACING_AT, _SLO_SIZE_AT, _EXAM_TIME_AT, _PATTERN_AT = 12, 40, 48, 88, 96
_SIDE_BYTES, _PATIENT_ID_BYTES = slice(84, 86), slice(140, 161)
_CIRCLE_PATTERN = 2
_BOUNDARIES = ("ILM", "BM", "RNFL", "GCL", "IPL", "INL", "OPL", "ONL", "ELM", *[""] * 5, "PR1", "PR2", "RPE")
_SCAN_HEADER = struct.Struct("<16x4d2i")
_MAX_SCANS, _MAX_SIDE = 4096, 8192
# The file is known by a hash of this much, which takes in its SLO. Reading the rest would make a volume slow to open.
_IDENTIFYING_BYTES = 2**22
_TICKS_PER_DAY = 86_400 * 10**7


@dataclass(frozen=True)
class _Volume:
    path: Path
    width: int
    depth: int

    def floats(self, offset: int, rows: int) -> Array:
        return np.frombuffer(read_part(self.path, offset, 4 * rows * self.width), "<f4").reshape(rows, self.width)

    def pixels(self, offset: int) -> Array:
        stored = self.floats(offset, self.depth)
        return np.sqrt(np.sqrt(np.where((stored > 0) & (stored < 2), np.minimum(stored, 1), 0)))

    def layers(self, offset: int, count: int) -> dict[str, Array]:
        named = zip(_BOUNDARIES, self.floats(offset, count), strict=False)
        return {name: valid_depths(depths, self.depth) for name, depths in named if name}


def identifying_size(header: bytes) -> int:
    """How many of the file's first bytes are needed to show its SLO and to tell it from others."""
    width, height = struct.unpack_from("<II", header.ljust(HEADER_BYTES, b"\0"), _SLO_SIZE_AT)
    return max(_IDENTIFYING_BYTES, HEADER_BYTES + int(width * height))


def decode_vol(path: Path, data: bytes, frame: int | None, labels: bool) -> Decoded:
    """`data` need only reach to the end of the SLO."""
    chosen_frame(path.name, 1, frame)
    width, height, *stated = struct.unpack_from("<IIdd", data, _SLO_SIZE_AT)
    check_size(path.name, width, height)
    pixels = np.frombuffer(data, np.uint8, width * height, HEADER_BYTES).reshape(height, width).copy()
    spacing, (patient, side) = plausible_spacing(*stated), vol_identity(data)
    scans, problem = _scans(path, data, HEADER_BYTES + pixels.size, spacing)
    return Decoded(pixels, spacing, side, patient, scans=scans, scan_problem=problem)


def vol_identity(header: bytes) -> tuple[Patient, Laterality | None]:
    identifier = header[_PATIENT_ID_BYTES].split(b"\0")[0].decode("latin-1")
    return Patient.of(identifier), laterality_of(header[_SIDE_BYTES].decode("latin-1"))


def vol_day(header: bytes) -> str:
    """The day of the examination, in eight digits."""
    (ticks,) = struct.unpack_from("<q", header, _EXAM_TIME_AT)  # of 100 ns since 1601
    day = datetime.date(1601, 1, 1).toordinal() + ticks // _TICKS_PER_DAY
    return f"{datetime.date.fromordinal(day):%Y%m%d}" if 0 < day < 10**6 else ""


def _scans(path: Path, header: bytes, first: int, spacing: tuple[float, float] | None) -> tuple[tuple[Scan, ...], str]:
    """Those that are whole, and what is wrong if that is not all of them."""
    width, count, depth = struct.unpack_from("<3i", header, _SCAN_SIZES_AT)
    (axial,) = struct.unpack_from("<d", header, _AXIAL_SPACING_AT)
    pattern, header_size = struct.unpack_from("<2i", header, _PATTERN_AT)
    damaged = f"{path.name} has a damaged header, so its OCT scans cannot be shown: export it again."
    if count == 0:
        return (), ""
    are_sizes_valid = 0 < count <= _MAX_SCANS and 1 < min(width, depth) <= max(width, depth) <= _MAX_SIDE
    if spacing is None or not (are_sizes_valid and plausible_spacing(axial, axial)) or header_size < _SCAN_HEADER.size:
        return (), damaged
    volume, stride, scans = _Volume(path, width, depth), header_size + 4 * width * depth, []
    whole = min(count, (path.stat().st_size - first) // stride)
    for offset in range(first, first + whole * stride, stride):
        *ends, layers, layers_at = _SCAN_HEADER.unpack(read_part(path, offset, _SCAN_HEADER.size))
        has_layers = layers > 0 and 0 < layers_at <= header_size - 4 * layers * width
        if not np.isfinite(ends).all() or ends[:2] == ends[2:]:
            return (), damaged
        places = scan_path((ends[0], ends[1]), (ends[2], ends[3]), width, spacing, is_circle=pattern == _CIRCLE_PATTERN)
        read_layers = partial(volume.layers, offset + layers_at, layers) if has_layers else dict
        read_pixels = partial(volume.pixels, offset + header_size)
        scans.append(Scan(places, (spacing_along(places, spacing), axial), read_pixels, read_layers))
    cut_short = f"{path.name} is cut short: it holds {whole} of its {count} OCT scans. Export or copy it again."
    return tuple(scans), cut_short * (whole < count)
