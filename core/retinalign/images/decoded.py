"""What a decoder hands over, and the checks of a header that all decoders share."""

import math
from dataclasses import dataclass, field

from retinalign.arrays import Array
from retinalign.errors import InputError, SeveralFramesError
from retinalign.images.image import PIXEL_FRAME, Affine, Laterality, Patient
from retinalign.images.scans import Scan

_PLAUSIBLE_MM_PER_PIXEL = (1e-4, 10.0)


@dataclass(frozen=True)
class Decoded:
    """The fields are those of `Image`, but the pixels may still have an alpha channel."""

    pixels: Array
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    patient: Patient = field(default_factory=Patient)
    itk_frame: Affine = PIXEL_FRAME
    has_text: bool = False
    stated_aspect: float = 1.0
    imagej_spacing: tuple[float, float] | None = None
    scans: tuple[Scan, ...] = ()
    scan_problem: str = ""


def chosen_frame(name: str, count: int, frame: int | None) -> int:
    if frame is None and count > 1:
        choice = f"choose one of 0 to {count - 1} with frame= (on the command line, --fundus-frame or --slo-frame)"
        raise SeveralFramesError(f"{name} holds {count} frames: {choice}.", count)
    if frame is not None and not 0 <= frame < count:
        raise InputError(f"{name} has no frame {frame}: its frames are 0 to {count - 1}.")
    return frame or 0


def plausible_spacing(x: float, y: float) -> tuple[float, float] | None:
    low, high = _PLAUSIBLE_MM_PER_PIXEL
    return (x, y) if all(math.isfinite(value) and low <= value <= high for value in (x, y)) else None


def laterality_of(code: str) -> Laterality | None:
    sides: dict[str, Laterality] = {"R": "R", "OD": "R", "L": "L", "OS": "L"}
    return sides.get(code.strip().upper())
