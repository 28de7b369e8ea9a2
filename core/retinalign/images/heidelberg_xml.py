"""HEYEX's XML export: a list of picture files, with the place of each B-scan on its localizer."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.geometry.mapping import Point
from retinalign.images.decoded import Decoded, chosen_frame, laterality_of, plausible_spacing
from retinalign.images.image import Laterality, Patient
from retinalign.images.scans import Scan, scan_path, spacing_along, valid_depths

Element = ElementTree.Element
PictureReader = Callable[[Path], Array]

_CONTEXT = "OphthalmicAcquisitionContext"
_MAX_SIDE, _MAX_FILES_NAMED = 8192, 3


def is_xml(data: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*<(\?xml|HEDX)|\xff\xfe<\0", data) is not None


class Export:
    """Each series of the export is a frame of the file."""

    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._root = path, ElementTree.fromstring(data)
        self._series = [each for each in self._root.iter("Series") if each.find("Image/ImageData/ExamURL") is not None]
        if self._root.tag != "HEDX" or not self._series:
            raise InputError(f"{path.name} is an XML file, but not a HEYEX export with an image in it.")

    @property
    def patient(self) -> Patient:
        names = (self._root.findtext(f"BODY/Patient/{tag}", "") for tag in ("LastName", "FirstNames"))
        return Patient.of(self._root.findtext("BODY/Patient/PatientID", ""), " ".join(names))

    def laterality(self, index: int) -> Laterality | None:
        return laterality_of(self._series[index].findtext("Laterality", ""))

    def day(self, index: int) -> str:
        """Of a series' own study, in eight digits."""
        studies = (each for each in self._root.iter("Study") if self._series[index] in each.iter("Series"))
        study = next(studies, self._root)
        return "".join(
            study.findtext(f".//StudyDate/Date/{tag}", "").strip().zfill(2) for tag in ("Year", "Month", "Day")
        )

    def light_source(self, index: int) -> str:
        return self._series[index].findtext("Image/ImageType/LightSource", "")

    @property
    def files(self) -> list[Path]:
        return [self._file(image) for series in self._series for image in series.findall("Image")]

    def decoded(self, frame: int | None, read: PictureReader) -> Decoded:
        index = chosen_frame(self._path.name, len(self._series), frame)
        images = self._series[index].findall("Image")
        localizers = [image for image in images if image.findtext("ImageType/Type") != "OCT"]
        if not localizers:
            raise InputError(f"{self._path.name} lists OCT scans without their localizer image: export both.")
        if not (file := self._file(localizers[0])).is_file():
            raise InputError(f"{self._path.name} needs its localizer {file.name}, which is not in its folder.")
        pixels = read(file)
        height, width = pixels.shape[:2]
        if [width, height] != _numbers(localizers[0], "Width", "Height"):
            raise InputError(f"{file.name} has another size than {self._path.name} states: export both again.")
        spacing = plausible_spacing(*_numbers(localizers[0], "ScaleX", "ScaleY"))
        decoded = Decoded(pixels, spacing, self.laterality(index), self.patient)
        listed = [image for image in images if image not in localizers]
        try:
            scans = tuple(self._scan(image, spacing, read) for image in listed)
        except ValueError:
            problem = f"{self._path.name} does not say where all its OCT scans lie, so they cannot be shown."
            return replace(decoded, scan_problem=problem)
        return replace(decoded, scans=scans, scan_problem=self._missing(listed))

    def _file(self, image: Element) -> Path:
        """Its address is a path on the computer that exported it, whose folders may name the patient."""
        address = PureWindowsPath(unquote(image.findtext("ImageData/ExamURL", "")))
        return self._path.parent / (address.name if address.suffix else "(unnamed)")

    def _missing(self, images: list[Element]) -> str:
        if not (names := [file.name for file in map(self._file, images) if not file.is_file()]):
            return ""
        some = ", ".join(names[:_MAX_FILES_NAMED]) + ", …" * (len(names) > _MAX_FILES_NAMED)
        return f"{len(names)} of the {len(images)} OCT scans of {self._path.name} are missing from its folder: {some}."

    def _scan(self, image: Element, spacing: tuple[float, float] | None, read: PictureReader) -> Scan:
        width, depth, axial = _numbers(image, "Width", "Height", "ScaleY")
        is_circle = image.find(f"{_CONTEXT}/Center") is not None
        ends = _place(image, "Start"), _place(image, "Center" if is_circle else "End")
        is_valid = 1 < width <= _MAX_SIDE and 1 < depth <= _MAX_SIDE and plausible_spacing(axial, axial)
        if spacing is None or not is_valid or not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError
        shape = int(depth), int(width)
        path = scan_path(*ends, shape[1], spacing, is_circle=is_circle)
        # Only the texts are kept, since the rest of the document names the patient.
        texts = {line.findtext("Name", ""): line.findtext("Array", "") for line in image.iter("SegLine")}
        pixels, layers = partial(_pixels, self._file(image), shape, read), partial(_layers, texts, shape)
        return Scan(path, (spacing_along(path, spacing), axial), pixels, layers)


def _numbers(image: Element, *names: str) -> list[float]:
    """HEYEX writes the decimal mark of its computer."""
    return [float((image.findtext(f"{_CONTEXT}/{name}") or "nan").replace(",", ".")) for name in names]


def _place(image: Element, name: str) -> Point:
    x, y = _numbers(image, f"{name}/Coord/X", f"{name}/Coord/Y")
    return x, y


def _pixels(file: Path, shape: tuple[int, int], read: PictureReader) -> Array:
    pixels = np.atleast_3d(read(file))
    if pixels.shape[:2] != shape:
        raise InputError(f"{file.name} has another size than its export states: export it again.")
    return pixels[..., 0]


def _layers(texts: dict[str, str], shape: tuple[int, int]) -> dict[str, Array]:
    rows = {name: re.findall(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?", text) for name, text in texts.items()}
    depths = {name: [float(word.replace(",", ".")) for word in row] for name, row in rows.items()}
    return {name: valid_depths(np.array(row), shape[0]) for name, row in depths.items() if len(row) == shape[1]}
