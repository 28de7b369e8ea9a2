"""An eye with everything that lies on its images, and what each mark measures."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from collections.abc import Mapping as Lookup
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np

from retinalign.arrays import Array
from retinalign.display.layers import Layer
from retinalign.errors import InputError
from retinalign.eyes.aligned import AlignedEye
from retinalign.eyes.scales import Calibration, Scale, size_under
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.shapes import length_of, subdivided
from retinalign.geometry.transform import IDENTITY
from retinalign.images.modality import COLOUR
from retinalign.model.eye import Eye
from retinalign.model.image import LayerLink
from retinalign.model.mark import Mark

# The images in one picture, by their indices. A new mark goes to the first that lies under it.
Shown = Sequence[int]
# By the key of an image's link, and the content of the layer.
LayerKey = tuple[tuple[str, int], tuple[str, ...]]
LoadedLayers = Lookup[LayerKey, Layer]

T = TypeVar("T")

_MAX_CACHED = 600
_EDGE_MARGIN = 1.0


class PlacedMark(NamedTuple):
    image: int
    mark: Mark


class PlacedLayer(NamedTuple):
    image: int
    link: LayerLink
    layer: Layer


@dataclass(frozen=True)
class Size:
    """In millimetres if it has a `calibration`, and else in pixels. One that `is_cut` reaches the edge of its image."""

    value: float
    is_area: bool
    calibration: Calibration | None
    is_cut: bool = False

    @property
    def unit(self) -> str:
        return ("mm" if self.calibration else "px") + "²" * self.is_area

    @property
    def is_estimate(self) -> bool:
        return self.calibration is not None and self.calibration.is_estimate

    def __str__(self) -> str:
        return f"{'≥ ' * self.is_cut}{rounded(self.value)} {self.unit}{' (estimate)' * self.is_estimate}"


def rounded(value: float, sign: str = "") -> str:
    """To three significant digits, or to a whole number, and never with an exponent."""
    decimals = min(max(2 - math.floor(math.log10(abs(value) or 1)), 0), 4)
    return f"{value:{sign},.{decimals}f}".replace("-", "−")


class Chart:
    def __init__(self, eye: Eye, aligned: AlignedEye, layers: LoadedLayers | None = None) -> None:
        self.eye, self.aligned, self._layers = eye, aligned, layers or {}
        self._sources = _scale_sources(eye)
        self.scales = aligned.scales(*self._sources)
        self._known: dict[object, object] = {}

    def updated(self, eye: Eye, layers: LoadedLayers | None = None) -> "Chart":
        """For an eye that is aligned alike. What has been measured is kept while the scale stays."""
        layers = self._layers if layers is None else layers
        if _scale_sources(eye) != self._sources:
            return Chart(eye, self.aligned, layers)
        changed = copy.copy(self)
        changed.eye, changed._layers = eye, layers
        return changed

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """For what depends only on the key, the alignment and the scale."""
        if (found := self._known.pop(key, self)) is self:
            found = make()
        self._known[key] = found
        if len(self._known) > _MAX_CACHED:
            self._known.pop(next(iter(list(self._known))), None)
        return cast(T, found)

    @property
    def marks(self) -> list[PlacedMark]:
        return [PlacedMark(index, mark) for index, image in enumerate(self.eye.images) for mark in image.marks]

    @property
    def layers(self) -> list[PlacedLayer]:
        """Those that have loaded, whether or not they are shown."""
        return [
            PlacedLayer(index, link, self._layers[image.link.key, link.content])
            for index, image in enumerate(self.eye.images)
            for link in image.layers
            if (image.link.key, link.content) in self._layers
        ]

    def find(self, mark_id: str | None) -> PlacedMark | None:
        return next((each for each in self.marks if each.mark.id == mark_id), None)

    def to_view(self, image: int, shown: Shown) -> Mapping | None:
        """From an image's pixels to a picture of others; None if they are not aligned with each other."""
        if shown[0] in self.aligned.to_frame:
            return self.aligned.to_frame.get(image)
        return IDENTITY if image == shown[0] else None

    def between(self, source: int, target: int) -> Mapping | None:
        if source == target:
            return IDENTITY
        return self.aligned.mapping(source, target) if {source, target} <= self.aligned.to_frame.keys() else None

    def image_under(self, point: Point, shown: Shown) -> tuple[int, Mapping] | None:
        """The first of the shown images that has this point of the view, and the mapping from it to the view."""
        for index in shown:
            mapping = self.to_view(index, shown)
            if mapping is not None and self.is_within(mapping.inverse(point), index, -0.5):
                return index, mapping
        return None

    def is_within(self, points: Array, image: int, margin: float) -> bool:
        last = np.subtract(self.aligned.facts(image).shape[::-1], 1)
        return bool(((points >= margin) & (points <= last - margin)).all())

    def layers_in(self, shown: Shown) -> Iterator[tuple[PlacedLayer, Mapping]]:
        for each in self.layers:
            if each.link.is_shown and (mapping := self.to_view(each.image, shown)) is not None:
                yield each, mapping

    def mm_per_pixel(self, shown: Shown) -> float | None:
        """Of a picture of these images, for its scale bar."""
        return self.cached(("bar", *shown), lambda: self.scales.frame_mm(shown))

    def size(self, placed: PlacedMark) -> Size | None:
        """Of a ruler or an outline."""
        is_measured = placed.mark.kind in ("ruler", "outline") and not placed.mark.is_draft
        if not (is_measured and self.is_readable(placed.image)):
            return None
        return self.cached(placed, lambda: self._measure(*placed))

    def is_readable(self, image: int) -> bool:
        """Whether its size and scale are known: from a run, or else from its file."""

        def attempt() -> bool:
            with suppress(InputError):
                return bool(self.aligned.facts(image))
            return False

        return self.cached(("readable", image), attempt)

    def _measure(self, image: int, mark: Mark) -> Size:
        is_area = mark.kind == "outline"
        points = np.concatenate([subdivided(ring, closed=is_area) for ring in mark.rings])
        calibration = self.scales.calibration(points, image)
        value = size_under(calibration.to_mm if calibration else IDENTITY, mark.rings, closed=is_area)
        return Size(value, is_area, calibration, is_area and not self.is_within(points, image, _EDGE_MARGIN))

    def mask_sizes(self, placed: PlacedLayer) -> dict[int, tuple[Size, Point]]:
        """For each label of a mask its area, and a point near its top."""
        return self.cached(placed, lambda: dict(self._measure_mask(placed.image, placed.layer)))

    def _measure_mask(self, image: int, layer: Layer) -> Iterator[tuple[int, tuple[Size, Point]]]:
        for label, (area, points) in layer.regions.items():
            calibration = self.scales.calibration(points, image)
            magnification = np.abs(np.linalg.det(calibration.to_mm.slopes(points))).mean() if calibration else 1.0
            x, y = points[0].tolist()
            yield label, (Size(float(area * magnification), True, calibration, label in layer.cut_labels), (x, y))

    def why_in_pixels(self, image: int) -> str:
        if self.scales.has_any(image):
            return "In pixels: the eye's scale is not known to hold here."
        return "In pixels: no image states a scale. Draw a ruler, right-click it, and give its length."


def _scale_sources(eye: Eye) -> tuple[list[int], list[Scale]]:
    """Which images are photographs, and the scales that rulers of a known length give."""
    given = []
    for index, image in enumerate(eye.images):
        for ends, known_mm in ((np.array(mark.rings[0]), mark.known_mm) for mark in image.marks if mark.known_mm):
            mm, (x, y) = known_mm / max(length_of(ends), 1e-6), ends.mean(axis=0).tolist()
            given.append(Scale(index, (mm, mm), (x, y)))
    return [index for index, image in enumerate(eye.images) if image.modality == COLOUR], given
