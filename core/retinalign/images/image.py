"""A decoded image, and the checks that every one must pass."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError

Laterality = Literal["R", "L"]

Affine = tuple[float, float, float, float, float, float]

PIXEL_FRAME: Affine = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
MAX_PIXELS = 150_000_000
MIN_SIDE = 32
_AS_GOOD_AS_SQUARE = 0.002


@dataclass(frozen=True)
class ImageFacts:
    """What may be stored about an image: nothing here names a patient.

    `itk_frame` holds the first two rows of the matrix from our pixels to the physical space that ITK gives the file.
    """

    width: int
    height: int
    sha256: str
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    itk_frame: Affine = PIXEL_FRAME

    def __post_init__(self) -> None:
        if min(self.shape) < 1 or self.width * self.height > MAX_PIXELS:
            raise InputError(f"No image can be {self.width} × {self.height} px.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def mm_per_pixel(self) -> float | None:
        return None if self.spacing_mm is None else float(np.sqrt(abs(np.prod(self.spacing_mm))))


@dataclass(frozen=True, eq=False)
class Image:
    """Upright pixels, (H, W) or (H, W, 3), at the file's depth."""

    pixels: Array = field(repr=False)
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    path: Path | None = None
    name: str = "The image"
    opaque: Array | None = field(default=None, repr=False)
    file_sha256: str | None = field(default=None, repr=False)
    # Only ever compared, to notice two different patients; never shown or stored.
    patient_key: bytes | None = field(default=None, repr=False)
    itk_frame: Affine = field(default=PIXEL_FRAME, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def pixel_aspect(self) -> float:
        """A pixel's width over its height."""
        aspect = 1.0 if self.spacing_mm is None else self.spacing_mm[0] / self.spacing_mm[1]
        return 1.0 if abs(aspect - 1) < _AS_GOOD_AS_SQUARE else aspect

    @cached_property
    def facts(self) -> ImageFacts:
        digest = self.file_sha256 or hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()
        return ImageFacts(self.shape[1], self.shape[0], digest, self.spacing_mm, self.laterality, self.itk_frame)

    @cached_property
    def grey_range(self) -> tuple[float, float]:
        return grey_range(self.pixels)


def grey_range(pixels: Array) -> tuple[float, float]:
    """The values that stand for 0 and 255: 8-bit pixels are taken as they are, all others by their own range."""
    if pixels.dtype == np.uint8:
        return 0.0, 255.0
    low, high = float(np.fmin.reduce(pixels, axis=None)), float(np.fmax.reduce(pixels, axis=None))
    return low, high if high > low else low + 1


def check_size(name: str, width: int, height: int) -> None:
    """Refuse, from the header alone, what would be too large to decode."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width:,} × {height:,} px, over the limit of {MAX_PIXELS // 10**6} megapixels.")


def split_alpha(name: str, array: ArrayLike) -> tuple[Array, Array | None]:
    """Grey or RGB pixels of a type that the kernels take, and where they are opaque if not everywhere."""
    pixels = np.asarray(array)
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or not 1 <= channels <= 4 or not pixels.size:
        raise InputError(f"{name} is not a grey or colour image: it has the shape {pixels.shape} ({pixels.dtype}).")
    check_size(name, pixels.shape[1], pixels.shape[0])
    opaque = None
    if channels in (2, 4):
        opaque = pixels[..., -1] > pixels[..., -1].max() / 2
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if channels > 2 else pixels[..., 0]
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if pixels.dtype.kind == "f" and np.isinf(pixels).any():
        pixels = np.where(np.isinf(pixels), np.nan, pixels)
    return pixels, None if opaque is None or opaque.all() else opaque


def kernel_pixels(pixels: Array) -> Array:
    """The pixels as one of the three types for which kernels are compiled."""
    return pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32, copy=False)


def require_content(image: Image) -> Image:
    """Refuse an image that nothing could be aligned with."""
    height, width = image.shape
    if min(height, width) < MIN_SIDE:
        raise InputError(f"{image.name} is only {width} × {height} px; at least {MIN_SIDE} px a side are needed.")
    hidden = image.opaque is not None and not image.opaque.any()
    # A sparse look settles nearly every image without reading all of it.
    if hidden or (_is_uniform(image.pixels[::16, ::16]) and _is_uniform(image.pixels)):
        raise InputError(f"{image.name} is blank: every pixel is the same.")
    return image


def _is_uniform(pixels: Array) -> bool:
    return not np.any(np.fmax.reduce(np.fmax.reduce(pixels)) > np.fmin.reduce(np.fmin.reduce(pixels)))
