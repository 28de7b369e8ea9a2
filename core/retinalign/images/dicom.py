"""DICOM files: one frame's pixels, and what the header says of that frame."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.images.decoded import Decoded, chosen_frame, laterality_of, plausible_spacing
from retinalign.images.image import PIXEL_FRAME, Laterality, Patient, check_size

# Ophthalmic photography and multi-frame secondary capture, whose Pixel Spacing ITK does not read.
_UNSPACED_IN_ITK = (
    "1.2.840.10008.5.1.4.1.1.77.1.5.1",
    "1.2.840.10008.5.1.4.1.1.77.1.5.2",
    "1.2.840.10008.5.1.4.1.1.7.",
)
_PIXEL_KEYS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def is_dicom(data: bytes) -> bool:
    """A file without the preamble begins with an element of group 2 or 8, whose number is below 256."""
    return data[128:132] == b"DICM" or (data[:2] in (b"\2\0", b"\x08\0") and data[3:4] == b"\0")


def decode_dicom(path: Path, data: bytes, frame: int | None, labels: bool) -> Decoded:
    import pydicom

    name, dataset = path.name, pydicom.dcmread(io.BytesIO(data), force=True)
    if not any(key in dataset for key in _PIXEL_KEYS):
        content = "that holds a PDF and no image" if "EncapsulatedDocument" in dataset else "without an image in it"
        raise InputError(f"{name} is a DICOM file {content}; export the image itself.")
    check_size(name, dataset.Columns, dataset.Rows)
    index = chosen_frame(name, int(dataset.get("NumberOfFrames") or 1), frame)

    def of_frame(group: str, key: str) -> Any:
        """An enhanced file keeps a value with the frame, or with all frames."""
        own = dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
        holders = [*own, *dataset.get("SharedFunctionalGroupsSequence", [])]
        items = [*(item for holder in holders for item in holder.get(group, [])), dataset]
        return next((item.get(key) for item in items if item.get(key) not in (None, "")), None)

    pixels = _shown_pixels(name, dataset, index, labels)
    slope, intercept = (of_frame("PixelValueTransformationSequence", f"Rescale{key}") for key in ("Slope", "Intercept"))
    if pixels.ndim == 2 and not labels and ((slope or 1) != 1 or intercept):
        pixels = (pixels * float(slope or 1) + float(intercept or 0)).astype(np.float32)
    spacing = _pair(of_frame("PixelMeasuresSequence", "PixelSpacing"))
    spacing_mm = spacing and plausible_spacing(*spacing)
    proportions = _pair(dataset.get("PixelAspectRatio")) or _pair(dataset.get("ImagerPixelSpacing")) or (1, 1)
    patient, side = identity_of(dataset)
    is_spaced_in_itk = not str(dataset.get("SOPClassUID")).startswith(_UNSPACED_IN_ITK)
    return Decoded(
        pixels,
        spacing_mm,
        laterality_of(str(of_frame("FrameAnatomySequence", "FrameLaterality"))) or side,
        patient,
        (spacing_mm[0], 0, 0, 0, spacing_mm[1], 0) if spacing_mm and is_spaced_in_itk else PIXEL_FRAME,
        has_text=str(dataset.get("BurnedInAnnotation")).strip().upper() == "YES",
        stated_aspect=proportions[0] / proportions[1],
        imagej_spacing=spacing_mm,
    )


def identity_of(dataset: Any) -> tuple[Patient, Laterality | None]:
    patient = Patient.of(str(dataset.get("PatientID") or ""), str(dataset.get("PatientName") or ""))
    return patient, laterality_of(str(dataset.get("ImageLaterality") or dataset.get("Laterality")))


def _pair(value: Any) -> tuple[float, float] | None:
    """DICOM gives the vertical measure first."""
    return (float(value[1]), float(value[0])) if np.shape(value) == (2,) and all(value) and min(value) > 0 else None


def _shown_pixels(name: str, dataset: Any, index: int, labels: bool) -> Array:
    from pydicom import uid
    from pydicom.pixels.processing import apply_color_lut

    from retinalign.images.dicom_codecs import decoder_for

    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian  # without a header, the pixels are plain
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = decoder_for(syntax)
    except NotImplementedError:
        advice = "export it uncompressed, or as JPEG Lossless"
        raise InputError(f"{name} is compressed in a way that cannot be read ({syntax.name:.60}): {advice}.") from None
    pixels: Array = decoder.as_array(dataset, index=index)[0]
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        return ~pixels if pixels.dtype.kind == "i" else np.asarray(2**dataset.BitsStored - 1 - pixels)
    if dataset.PhotometricInterpretation == "PALETTE COLOR" and not labels:
        return apply_color_lut(pixels, dataset)
    return pixels
