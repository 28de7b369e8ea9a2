"""Another program's result for a pair, as a mapping from the floating image's pixels to the reference's."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, RetinalignError
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import apply_matrix, matrix_about
from retinalign.geometry.shapes import as_ring
from retinalign.geometry.thin_plate import MAX_LANDMARKS, ThinPlate
from retinalign.geometry.transform import Transform
from retinalign.images.image import ImageFacts
from retinalign.storage.arrays_on_disk import read_layer
from retinalign.storage.itk_files import itk_frame
from retinalign.storage.landmark_files import read_landmarks
from retinalign.storage.point_files import find_points
from retinalign.storage.tables import TABLE_SUFFIXES, is_number, read_text

_ITK_FIELDS = (".mha", ".mhd", ".nii", ".nii.gz", ".nrrd")
TRANSFORM_SUFFIXES = (".tfm", ".h5", ".mat", *_ITK_FIELDS, ".npy", *TABLE_SUFFIXES)
_ITK_TEXT = "#Insight Transform File"
# As many as a thin-plate spline takes.
_SAMPLES_ACROSS = int(MAX_LANDMARKS**0.5)
PairFacts = tuple[ImageFacts, ImageFacts]


def read_transform(path: Path, images: PairFacts, landmarks: Array | None = None) -> Mapping:
    """A table of x and y alone gives the places in the reference of the floating `landmarks`, in their order."""
    if path.suffix.lower() == ".npy":
        return _from_matrix(path, read_layer(path).pixels)
    if path.suffix.lower() not in (".tfm", *TABLE_SUFFIXES):
        return _from_itk(path, images)
    if (text := read_text(path)).startswith(_ITK_TEXT):
        return _from_linear_itk(path, text, images) or _from_itk(path, images)
    plain = text.replace(",", ".") if ";" in text and "[" not in text else text
    lines = [words for line in plain.splitlines() if (words := re.findall(r'[^\s,;"\[\]]+', line.partition("#")[0]))]
    if len(lines) in (2, 3) and all(len(words) == 3 and all(map(is_number, words)) for words in lines):
        return _from_matrix(path, np.array([[float(word.replace("−", "-")) for word in words] for words in lines]))
    if "floating" in text[:2000].lower() or (table := find_points(path.name, text, "reference")) is None:
        try:
            usable = [each for each in read_landmarks(path, images) if each.is_usable]
        except InputError as error:
            raise InputError(f"{error} Nor is it a matrix: two or three lines of three plain numbers.") from None
        return _through(
            path, np.array([each.floating for each in usable]), np.array([each.reference for each in usable])
        )
    if landmarks is None or len(landmarks) != len(table.points):
        count = "no" if landmarks is None else len(landmarks)
        raise InputError(f"{path.name} has {len(table.points)} mapped points, and the pair has {count} landmarks.")
    return _through(path, landmarks, table.points)


def _from_matrix(path: Path, matrix: Array) -> Mapping:
    whole = np.vstack([matrix, (0, 0, 1)]) if matrix.shape == (2, 3) else matrix
    if whole.shape != (3, 3) or not np.isfinite(whole).all() or np.linalg.matrix_rank(whole) < 3:
        raise InputError(f"{path.name} is not a 2×3 or 3×3 matrix that can be inverted.")
    if whole[2, :2].any() and not whole[:2, 2].any():
        raise InputError(f"{path.name} has its shift in the last row: transpose it, so that it acts on column vectors.")
    return Transform.from_matrix(whole)


def _through(path: Path, sources: Array, targets: Array) -> Mapping:
    try:
        if not (np.isfinite(sources).all() and np.isfinite(targets).all()):
            raise InputError("Some are missing.")
        return ThinPlate(as_ring(sources), as_ring(targets))
    except (RetinalignError, ValueError) as error:
        raise InputError(f"The points of {path.name} give no mapping. {error}") from None


def _from_linear_itk(path: Path, text: str, images: PairFacts) -> Mapping | None:
    """None for any other kind than a single affine, similarity, rigid or translation transform."""
    kinds = re.findall(r"^Transform: *([A-Za-z]+)(?:2D)?Transform\w*_2_2\s*$", text, re.MULTILINE)
    if (
        len(kinds) != 1
        or text.count("\nTransform:") != 1
        or kinds[0] not in ("Affine", "Similarity", "Euler", "Translation")
    ):
        return None
    try:
        values, centre = (
            [*map(float, re.findall(rf"^{key}:(.*)", text, re.MULTILINE)[0].split())]
            for key in ("Parameters", "FixedParameters")
        )
        *own, dx, dy = values
        scale, angle = [1.0, 0.0][: 2 - len(own)] + own if kinds[0] == "Euler" or not own else own[:2]
        turned = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear, pivot = np.reshape(own, (2, 2)) if kinds[0] == "Affine" else turned, np.array(centre or (0, 0))
        to_moving = matrix_about(linear, pivot, np.add(pivot, (dx, dy)))
        return _from_matrix(path, np.linalg.inv(to_moving @ itk_frame(images[0])) @ itk_frame(images[1]))
    except (ValueError, IndexError):
        raise InputError(f"{path.name} is a damaged ITK transform.") from None


def _from_itk(path: Path, images: PairFacts) -> Mapping:
    """Sampled over the part of the reference that it takes into the floating image."""
    try:
        import SimpleITK as sitk
    except ImportError:
        raise InputError(f"{path.name} needs ITK to be read: pip install SimpleITK.") from None
    itk: Any = sitk
    try:
        is_field = path.name.lower().endswith(_ITK_FIELDS)
        field = itk.ReadImage(str(path), itk.sitkVectorFloat64) if is_field else None
        transform = itk.DisplacementFieldTransform(field) if is_field else itk.ReadTransform(str(path))
        low, high = np.zeros(2), np.subtract(images[0].shape[::-1], 1.001)
        for count in (4 * _SAMPLES_ACROSS, _SAMPLES_ACROSS):
            targets = np.stack(np.meshgrid(*np.linspace(low, high, count).T), axis=-1).reshape(-1, 2)
            moving = [transform.TransformPoint(each) for each in apply_matrix(itk_frame(images[0]), targets).tolist()]
            sources = apply_matrix(np.linalg.inv(itk_frame(images[1])), np.array(moving))
            inside = ((sources >= 0) & (sources <= images[1].shape[::-1])).all(axis=1)
            low, high = targets[inside].min(axis=0), targets[inside].max(axis=0)
    except (RuntimeError, ValueError):
        raise InputError(f"{path.name} is no 2-D ITK transform under which the two images overlap.") from None
    return _through(path, sources[inside], targets[inside])
