"""A decoded image, and the checks that every one must pass."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.errors import InputError
from retinalign.images.scans import Scan
from retinalign.lazy import cached_property

Laterality = Literal["R", "L"]

Affine = tuple[float, float, float, float, float, float]

PIXEL_FRAME: Affine = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
MAX_PIXELS = 150_000_000
MIN_SIDE = 32
MAX_ELONGATION = 50
_SQUARE_PIXEL_TOLERANCE = 0.002
# About 60°. A wider image cannot show the curved retina at one scale.
_MAX_WIDTH_AT_ONE_SCALE_MM = 18.0
# A camera's frame is up to this many times as wide as the round field in it.
_MAX_FRAME_TO_FIELD_RATIO = 1.5
_RANGE_SAMPLES, _OUTLIER_PERCENT = 512, 0.1
# A value that stands for "missing" lies this many times the span of all the others away from them.
_SENTINEL_GAP = 10
# An image with no more values than this is a label map, whose gaps mean nothing.
_MAX_LABEL_VALUES = 16


@dataclass(frozen=True)
class Patient:
    """Hashes of a header's ID and name, which are only compared, and never shown or stored.

    Attributes
    ----------
    id, name : bytes
        Empty if the header has none.
    """

    id: bytes = b""
    name: bytes = b""

    @classmethod
    def of(cls, identifier: str, name: str = "") -> "Patient":
        words = (" ".join(text.replace("^", " ").casefold().split()) for text in (identifier, name))
        return cls(*(hashlib.sha256(text.encode(errors="replace")).digest() if text else b"" for text in words))

    def differs_from(self, other: "Patient") -> bool:
        """By the IDs if both have one, or else by the names."""
        if self.id and other.id:
            return self.id != other.id
        return bool(self.name and other.name) and self.name != other.name


@dataclass(frozen=True)
class ImageFacts:
    """What may be stored about an image: nothing here names a patient.

    Attributes
    ----------
    width, height : int
        In pixels.
    sha256 : str
        The hash of the file, or of the pixels of an array.
    spacing_mm, laterality
        As in `Image`.
    itk_frame : tuple of 6 floats
        The first two rows of the matrix from our pixels to the physical space that ITK gives the file.
    imagej_spacing : (x, y) or None
        The size that ImageJ gives a pixel, in whatever unit.
    """

    width: int
    height: int
    sha256: str
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    itk_frame: Affine = PIXEL_FRAME
    imagej_spacing: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if min(self.shape) < 1 or self.width * self.height > MAX_PIXELS:
            raise InputError(f"No image can be {self.width} × {self.height} px.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def mm_per_pixel(self) -> float | None:
        return None if self.spacing_mm is None else float(np.sqrt(abs(np.prod(self.spacing_mm))))

    def is_wide_at(self, spacing_mm: tuple[float, float]) -> bool:
        shorter, longer = sorted((self.width * spacing_mm[0], self.height * spacing_mm[1]))
        return max(shorter, longer / _MAX_FRAME_TO_FIELD_RATIO) > _MAX_WIDTH_AT_ONE_SCALE_MM


@dataclass(frozen=True, eq=False)
class Image:
    """An image's pixels, and what its file says about them.

    `load_image` makes one from a file. Make one from an array to give that a scale.

    Parameters
    ----------
    pixels : (H, W) or (H, W, 3) array
        Upright grey or RGB values, at the file's depth.
    spacing_mm : (x, y), optional
        The width and the height of a pixel, in mm.
    laterality : {"R", "L"}, optional
        The right or the left eye.
    path : Path, optional
        Its file.
    name : str
        What messages call it.
    opaque : (H, W) bool array, optional
        False where there is no value.

    Other Parameters
    ----------------
    file_sha256, itk_frame, imagej_spacing
        As in `ImageFacts`.
    patient
        Hashes of the header's ID and name, which are only compared.
    has_text : bool
        Whether the header says that text is burnt into the pixels.
    stated_aspect : float
        A pixel's width over its height, for a file that gives no spacing.
    scans : tuple of Scan
        The OCT scans of which it is the localizer; empty for an image without OCT.
    scan_problem : str
        Why some of the scans cannot be shown.

    Attributes
    ----------
    shape : (height, width)
        In pixels.
    """

    pixels: Array = field(repr=False)
    spacing_mm: tuple[float, float] | None = None
    laterality: Laterality | None = None
    path: Path | None = None
    name: str = "The image"
    opaque: Array | None = field(default=None, repr=False)
    file_sha256: str | None = field(default=None, repr=False)
    patient: Patient = field(default=Patient(), repr=False)
    itk_frame: Affine = field(default=PIXEL_FRAME, repr=False)
    # The header says that text is burnt into the pixels.
    has_text: bool = field(default=False, repr=False)
    # A pixel's width over its height, for a file that gives no spacing.
    stated_aspect: float = field(default=1.0, repr=False)
    imagej_spacing: tuple[float, float] | None = field(default=None, repr=False)
    # The OCT scans of which it is the localizer, and why some of them cannot be shown.
    scans: tuple[Scan, ...] = field(default=(), repr=False)
    scan_problem: str = field(default="", repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def pixel_aspect(self) -> float:
        """A pixel's width over its height."""
        aspect = self.stated_aspect if self.spacing_mm is None else self.spacing_mm[0] / self.spacing_mm[1]
        return 1.0 if abs(aspect - 1) < _SQUARE_PIXEL_TOLERANCE else aspect

    @cached_property
    def facts(self) -> ImageFacts:
        digest = self.file_sha256 or hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()
        return ImageFacts(
            self.shape[1], self.shape[0], digest, self.spacing_mm, self.laterality, self.itk_frame, self.imagej_spacing
        )

    @cached_property
    def grey_range(self) -> tuple[float, float]:
        """The values that stand for 0 and 255: 8-bit pixels are taken as they are, all others by their own range."""
        return (0.0, 255.0) if self.pixels.dtype == np.uint8 else usual_range(self.pixels)

    def to_levels(self, values: Array) -> Array:
        """Some of its pixels, or averages of them, on the 0-255 scale."""
        if self.pixels.dtype == np.uint8:
            return values
        low, high = self.grey_range
        scaled: Array = (np.clip(values, np.float32(low), np.float32(high)) - np.float32(low)) * np.float32(
            255 / (high - low)
        )
        return scaled


def usual_range(values: Array) -> tuple[float, float]:
    """The lowest and the highest value, without hot pixels and codes for "missing" such as -9999. Never equal."""
    some = values[:: 1 + len(values) // _RANGE_SAMPLES, :: 1 + values.shape[1] // _RANGE_SAMPLES].astype(float)
    some = some[np.isfinite(some)]
    distinct = np.unique(some)
    if len(distinct) > _MAX_LABEL_VALUES:
        gaps = np.diff(distinct)[[0, -1]] > _SENTINEL_GAP * (distinct[-2] - distinct[1])
        some = some[(some >= distinct[int(gaps[0])]) & (some <= distinct[-1 - int(gaps[1])])]
    low, high = np.percentile(some, (_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT)) if len(some) else (0.0, 0.0)
    reach = (high - low) / 2 or np.inf
    usual = values[(values >= low - reach) & (values <= high + reach)]
    lowest, highest = (float(usual.min()), float(usual.max())) if len(usual) else (0.0, 0.0)
    return lowest, highest if highest > lowest else lowest + 1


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
        opaque = pixels[..., -1] >= pixels[..., -1].max() / 2
    if np.ma.is_masked(array):
        opaque = ~np.atleast_3d(np.ma.getmaskarray(np.ma.array(array))).any(axis=2) & (
            True if opaque is None else opaque
        )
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
    if max(height, width) > MAX_ELONGATION * min(height, width):
        limit = f"one side may be at most {MAX_ELONGATION} times the other"
        raise InputError(f"{image.name} is {width:,} × {height:,} px, too narrow to show a retina: {limit}.")
    hidden = image.opaque is not None and not image.opaque.any()
    # A sparse look settles nearly every image without reading all of it.
    if hidden or (_is_uniform(image.pixels[::16, ::16]) and _is_uniform(image.pixels)):
        raise InputError(f"{image.name} is blank: every pixel is the same.")
    return image


def _is_uniform(pixels: Array) -> bool:
    return not np.any(np.fmax.reduce(np.fmax.reduce(pixels)) > np.fmin.reduce(np.fmin.reduce(pixels)))
