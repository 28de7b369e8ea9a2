"""Images and grids of numbers, to and from files, at their full depth."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from retinalign.arrays import Array
from retinalign.errors import InputError, OutputError
from retinalign.file_systems import cause_of
from retinalign.images.image import Image, split_alpha
from retinalign.images.loading import read_image
from retinalign.reading import PathLike
from retinalign.storage.grids import read_grid
from retinalign.storage.tables import TABLE_SUFFIXES, read_text
from retinalign.storage.writing import csv_bytes

_PICTURE_OPTIONS: dict[str, dict[str, Any]] = {
    **dict.fromkeys((".jpg", ".jpeg"), {"quality": 90}),  # noqa: RUF024
    **dict.fromkeys((".tif", ".tiff"), {"compression": "tiff_adobe_deflate"}),  # noqa: RUF024
}


def read_layer(
    path: PathLike, *, labels: bool = False, frame: int | None = None, covers: tuple[int, int] | None = None
) -> Image:
    """Read a map that goes with an image, such as a thickness map or a segmentation.

    Parameters
    ----------
    path : path
        Any image format, NPY, or a grid of numbers in a table.
    labels : bool
        Whether a palette image keeps its indices.
    frame : int, optional
        Counted from 0, for a file of several frames.
    covers : (height, width), optional
        The shape of its image, which settles whether a table's last blank rows and columns count.

    Returns
    -------
    Image
        At the file's depth, with NaN where a value is missing.
    """
    path = Path(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return Image(read_grid(path.name, read_text(path), covers), path=path, name=path.name)
    if path.suffix.lower() != ".npy":
        return read_image(path, labels=labels, frame=frame)
    try:
        # Mapping checks the size against the file before anything is allocated.
        pixels = np.array(split_alpha(path.name, np.load(path, mmap_mode="r"))[0])
    except InputError as error:  # its frames hold the map, and Windows lets nobody replace a mapped file
        raise error.with_traceback(None) from None
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {cause_of(error, path)}.") from None
    except MemoryError:
        raise
    except Exception:  # numpy reports a broken header with the errors of Python's parser
        raise InputError(f"{path.name} is damaged, or is not an array of numbers.") from None
    return Image(pixels, path=path, name=path.name)


def picture_bytes(picture: Array, suffix: str) -> bytes:
    """RGB bytes that are only to be looked at."""
    if suffix.lower() == ".png":
        return _png_bytes(picture)
    if (options := _PICTURE_OPTIONS.get(suffix.lower())) is None:
        raise OutputError(
            f"A picture cannot be saved as {suffix or 'a file without a suffix'}: use .png, .tif or .jpg."
        )
    import imageio.v3 as iio

    return bytes(iio.imwrite("<bytes>", picture, plugin="pillow", extension=suffix.lower(), **options))


def _png_bytes(values: Array) -> bytes:
    """One filter and plain runs: on retinal pictures that is twice as fast as the usual choice, and no larger."""
    from imagecodecs import PNG, png_encode

    return bytes(png_encode(np.ascontiguousarray(values), level=1, filter=PNG.FILTER.UP, strategy=PNG.STRATEGY.RLE))


def animation_bytes(frames: Sequence[Array], suffix: str, seconds_each: float) -> bytes:
    """RGB frames of one width in turn, without end."""
    import imageio.v3 as iio

    if (extension := suffix.lower()) not in (".gif", ".webp", ".png"):
        raise OutputError(f"An animation cannot be saved as {suffix}: use .gif, .webp or .png.")
    height = max(map(len, frames))
    stack = np.array([np.pad(frame, ((0, height - len(frame)), (0, 0), (0, 0))) for frame in frames])
    options: dict[str, Any] = {"duration": round(1000 * seconds_each), "loop": 0, "quality": 92}
    return bytes(iio.imwrite("<bytes>", stack, plugin="pillow", extension=extension, **options))


def array_bytes(
    values: Array, suffix: str, mm_per_pixel: tuple[float, float] | None = None, note: str | None = None
) -> bytes:
    """Encode by the suffix, without loss, unless it is .jpg. A TIFF keeps the spacing and the note."""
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
        return _png_bytes(values)
    elif suffix in (".jpg", ".jpeg") and values.dtype == np.uint8:
        return picture_bytes(values, suffix)
    else:
        raise OutputError(f"A {suffix or 'suffixless'} file cannot hold these {values.dtype} values: use .tif or .npy.")
    return buffer.getvalue()
