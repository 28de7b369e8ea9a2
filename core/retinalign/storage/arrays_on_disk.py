"""Images and grids of numbers, to and from files, at their full depth."""

import io
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, OutputError
from retinalign.images.image import Image, split_alpha
from retinalign.images.loading import read_image
from retinalign.reading import PathLike
from retinalign.storage.tables import Table, read_text, split_lines
from retinalign.storage.writing import csv_bytes

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_MISSING = ("", "nan", "na", "n/a", "#n/a")


def read_layer(path: PathLike, *, labels: bool = False, frame: int | None = None) -> Image:
    """A map that goes with an image: any image format, NPY or a CSV grid. NaN is missing."""
    path = Path(path)
    if path.suffix.lower() in TEXT_SUFFIXES:
        return Image(_grid(path.name, read_text(path)), path=path, name=path.name)
    if path.suffix.lower() != ".npy":
        return read_image(path, labels=labels, frame=frame)
    try:
        mapped = np.load(path, mmap_mode="r")  # checks the size against the file before anything is allocated
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None
    except Exception:  # numpy reports a broken header with the errors of Python's parser
        raise InputError(f"{path.name} is damaged, or is not an array of numbers.") from None
    return Image(np.array(split_alpha(path.name, mapped)[0]), path=path, name=path.name)


def array_bytes(values: Array, suffix: str, mm_per_pixel: tuple[float, float] | None = None) -> bytes:
    """Encode by the suffix, without loss, unless it is .jpg. A TIFF keeps the spacing."""
    import imagecodecs
    import tifffile

    suffix, buffer = suffix.lower(), io.BytesIO()
    values = np.ascontiguousarray(values * np.uint8(255) if values.dtype == bool and suffix != ".npy" else values)
    if suffix in (".tif", ".tiff"):
        tifffile.imwrite(
            buffer,
            values,
            photometric="rgb" if values.ndim == 3 else "minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            resolution=(10 / mm_per_pixel[0], 10 / mm_per_pixel[1]) if mm_per_pixel else None,
            resolutionunit="centimeter" if mm_per_pixel else None,
        )
    elif suffix == ".npy":
        np.save(buffer, values)
    elif suffix == ".csv" and values.ndim == 2:
        return csv_bytes(values.tolist())
    elif suffix == ".png" and values.dtype in (np.uint8, np.uint16):
        return bytes(imagecodecs.png_encode(values, level=2))
    elif suffix in (".jpg", ".jpeg") and values.dtype == np.uint8:
        return bytes(imagecodecs.jpeg8_encode(values, level=88))
    else:
        raise OutputError(f"A {suffix or 'suffixless'} file cannot hold these {values.dtype} values: use .tif or .npy.")
    return buffer.getvalue()


def _grid(name: str, text: str) -> Array:
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    # A row of empty cells is a row of missing values here, so it must not be dropped as blank.
    rows = [
        f"nan{row}" if row.startswith(delimiter) and delimiter != " " else row.rstrip(" ") for row in text.splitlines()
    ]
    lines = split_lines(name, "\n".join(rows), delimiter)
    if len(lines) < 2 or len(lines[0].cells) < 2:
        raise InputError(f"{name} is neither a grid of numbers nor a table with the columns x and y.")
    table = Table(name, delimiter, {str(index): index for index in range(len(lines[0].cells))}, lines)
    for line in lines:
        if len(line.cells) != len(table.columns):
            raise table.error(line, f"a grid needs {len(table.columns)} cells on every line, as on its first")
    return np.array(table.numbers(list(table.columns), _MISSING), float)
