"""Transforms for ITK, which map the fixed image (our reference) to the moving one: the inverse of ours.

They are written in the physical space that ITK gives the original files, so they apply to those as they are.
"""

import math

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import OutputError
from retinalign.geometry.lattice import lattice
from retinalign.geometry.matrices import apply_matrix, corners_of
from retinalign.images.image import ImageFacts
from retinalign.registration.result import Run

_MAX_NODES = 1024
_UNMAPPED_DISPLACEMENT = 1e9


def itk_suffix(run: Run) -> str:
    return ".tfm" if run.transform.is_affine else ".mha"


def itk_bytes(run: Run, suffix: str) -> bytes:
    if suffix == ".mha":
        return _displacement_field(run)
    if not run.transform.is_affine:
        raise OutputError("A curved transform has no .tfm: export it as a displacement field (.mha).")
    to_moving = itk_frame(run.floating) @ np.linalg.inv(itk_frame(run.reference) @ run.transform.matrix)
    parameters = " ".join(map(repr, [*to_moving[:2, :2].ravel().tolist(), *to_moving[:2, 2].tolist()]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_2_2\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0\n"
    ).encode()


def itk_frame(facts: ImageFacts) -> Array:
    return np.array([*facts.itk_frame, 0, 0, 1]).reshape(3, 3)


def _displacement_field(run: Run) -> bytes:
    """A MetaImage with a node at each reference pixel, or at every few of a large image."""
    fixed, moving = itk_frame(run.reference), itk_frame(run.floating)
    corners = apply_matrix(fixed, corners_of(run.reference.shape))
    spacing = np.abs(fixed[:2, :2]).sum(axis=1)
    columns, rows = np.rint(np.ptp(corners, axis=0) / spacing).astype(int) + 1
    step, origin = math.ceil(max(rows, columns) / _MAX_NODES), corners.min(axis=0)

    def displacement(nodes: Array) -> Array:
        physical = nodes * spacing + origin
        moved: Array = (
            apply_matrix(moving, run.transform.inverse(apply_matrix(np.linalg.inv(fixed), physical))) - physical
        )
        return moved

    field = np.nan_to_num(lattice(displacement, (rows, columns), step), nan=_UNMAPPED_DISPLACEMENT)
    header = {
        "ObjectType": "Image",
        "NDims": "2",
        "BinaryData": "True",
        "BinaryDataByteOrderMSB": "False",
        "Offset": " ".join(map(repr, origin.tolist())),
        "ElementSpacing": " ".join(map(repr, (spacing * step).tolist())),
        "DimSize": f"{field.shape[1]} {field.shape[0]}",
        "ElementNumberOfChannels": "2",
        "ElementType": "MET_DOUBLE",
        "ElementDataFile": "LOCAL",
    }
    return "".join(f"{key} = {value}\n" for key, value in header.items()).encode() + field.astype("<f8").tobytes()
