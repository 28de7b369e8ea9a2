"""Images and grids of numbers, to and from files, at their full depth."""

import io
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, OutputError
from retinalign.images.image import Image, split_alpha
from retinalign.images.loading import read_image
from retinalign.reading import PathLike
from retinalign.storage.grids import read_grid
from retinalign.storage.tables import TABLE_SUFFIXES, read_text
from retinalign.storage.writing import csv_bytes


def read_layer(
    path: PathLike, *, labels: bool = False, frame: int | None = None, covers: tuple[int, int] | None = None
) -> Image:
    """A map that goes with an image: any image format, NPY or a grid in a table. NaN is missing.

    `covers` is that image's shape, which settles whether a table's last blank rows and columns count.
    """
    path = Path(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return Image(read_grid(path.name, read_text(path), covers), path=path, name=path.name)
    if path.suffix.lower() != ".npy":
        return read_image(path, labels=labels, frame=frame)
    try:
        mapped = np.load(path, mmap_mode="r")  # checks the size against the file before anything is allocated
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None
    except Exception:  # numpy reports a broken header with the errors of Python's parser
        raise InputError(f"{path.name} is damaged, or is not an array of numbers.") from None
    return Image(np.array(split_alpha(path.name, mapped)[0]), path=path, name=path.name)


def read_map(path: PathLike, covers: tuple[int, int], *, labels: bool = False) -> Image:
    """Like `read_layer`, for a file that is to be shown as heights or labels."""
    if Path(path).suffix.lower() == ".vol":
        raise InputError(f"{Path(path).name} holds an SLO image and OCT scans, not a map: export its thickness map.")
    return read_layer(path, labels=labels, covers=covers)


def array_bytes(
    values: Array, suffix: str, mm_per_pixel: tuple[float, float] | None = None, note: str | None = None
) -> bytes:
    """Encode by the suffix, without loss, unless it is .jpg. A TIFF keeps the spacing and the note."""
    import imagecodecs
    import tifffile

    suffix, buffer = suffix.lower(), io.BytesIO()
    values = np.ascontiguousarray(values * np.uint8(255) if values.dtype == bool and suffix != ".npy" else values)
    if suffix in (".tif", ".tiff"):
        tifffile.imwrite(
            buffer,
            values,
            photometric="rgb" if values.ndim == 3 else "minisblack",
            description=note,
            metadata=None,
            compression="zlib",
            compressionargs={"level": 1},
            resolution=(10 / mm_per_pixel[0], 10 / mm_per_pixel[1]) if mm_per_pixel else None,
            resolutionunit="centimeter" if mm_per_pixel else None,
        )
    elif suffix == ".npy":
        np.save(buffer, values)
    elif suffix == ".csv" and values.ndim == 2:
        return csv_bytes([[value if value == value else "NaN" for value in row] for row in values.tolist()])
    elif suffix == ".png" and values.dtype in (np.uint8, np.uint16):
        return bytes(imagecodecs.png_encode(values, level=2))
    elif suffix in (".jpg", ".jpeg") and values.dtype == np.uint8:
        return bytes(imagecodecs.jpeg8_encode(values, level=88))
    else:
        raise OutputError(f"A {suffix or 'suffixless'} file cannot hold these {values.dtype} values: use .tif or .npy.")
    return buffer.getvalue()
