"""An eye's images in their common frame. The window, the command line and scripts all use this."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Mapping as Lookup
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from retinalign.arrays import Array
from retinalign.display.canvas import Canvas, Look
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.display.placed import Placed, bounds_of
from retinalign.errors import InputError
from retinalign.eyes.change import Change, Difference
from retinalign.eyes.frame import solve_frame
from retinalign.eyes.links import Ends, Linkage
from retinalign.eyes.matching import Matcher
from retinalign.eyes.scales import Scale, Scales, size_under
from retinalign.eyes.tones import montage_tones
from retinalign.geometry.mapping import Mapping, as_points
from retinalign.geometry.shapes import subdivided
from retinalign.geometry.transform import IDENTITY
from retinalign.images.image import ImageFacts
from retinalign.images.loading import ImageSource, as_image
from retinalign.images.modality import COLOUR, modality_of
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import Overlap
from retinalign.registration.result import Run
from retinalign.registration.verdict import Assessment, Provenance, Verdict, judge
from retinalign.work import limit_threads, spread

MOST_IMAGES = 60
_LONGEST_MONTAGE = 12_000


class AlignedEye:
    """Images are known by their index. `canvas` gives one, and `runs` are by the indices of their two images.

    With `pair`, the frame is not solved: it is the pixels of that pair's reference, and its run is kept exactly.
    """

    def __init__(
        self, count: int, canvas: Callable[[int], Canvas], runs: Lookup[Ends, Run], pair: Ends | None = None
    ) -> None:
        self.count, self.canvas, self.runs, self._pair = count, canvas, dict(runs), pair
        self.linkage = Linkage(count, runs)
        self._judged: dict[Ends, Assessment] = {}

    def __repr__(self) -> str:
        counts = Counter(map(str, self.verdicts))
        return f"<AlignedEye of {self.count} images: {', '.join(f'{n} {verdict}' for verdict, n in counts.items())}>"

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each image; `failed` for one that matches none of the rest."""
        return [each.verdict for each in self.linkage.assessments]

    @property
    def reasons(self) -> list[str]:
        return [each.reason for each in self.linkage.assessments]

    @property
    def aligned(self) -> list[int]:
        """The images that are in the common frame."""
        return [index for index, verdict in enumerate(self.verdicts) if verdict != Verdict.FAILED]

    @cached_property
    def to_frame(self) -> dict[int, Mapping]:
        """From the pixels of each aligned image to the common frame."""
        if self._pair is None:
            return solve_frame(self.linkage) if self.aligned else {}
        (reference, floating), run = self._pair, self.runs.get(self._pair)
        if run is None or run.failed:
            return {reference: IDENTITY}
        group = next(group for group in self.linkage.groups if reference in group)
        chained = {index: self.linkage.between(index, reference) for index in group}
        return chained | {reference: IDENTITY, floating: run.transform}

    def mapping(self, source: int, target: int) -> Mapping:
        """From the pixels of one aligned image to those of another."""
        for index in (source, target):
            self._require_image(index)
            if index not in self.to_frame:
                raise InputError(f"Image {index} is not aligned. {self.reasons[index]}")
        return IDENTITY if source == target else self.to_frame[source].then(self.to_frame[target].inverted())

    def map(self, points: ArrayLike, source: int, target: int) -> Array:
        """Carry (N, 2) points of the image `source` to the image `target`."""
        return self.mapping(source, target)(points)

    def assess(self, reference: int, floating: int) -> Assessment:
        """The verdict and the error map of two images as the common frame lays them on each other."""
        if (reference, floating) not in self._judged:
            images = (self.canvas(index).prepared for index in (reference, floating))
            self._judged[reference, floating] = self._judge(reference, floating, *images)
        return self._judged[reference, floating]

    def _judge(self, reference: int, floating: int, *images: PreparedImage) -> Assessment:
        by_hand = any(link.run.manual and {reference, floating} & {*link.ends} for link in self.linkage.links)
        overlap = Overlap(images[0], images[1], self.mapping(floating, reference))
        return judge(overlap, Provenance.HAND if by_hand else Provenance.GIVEN_START)

    def best_partner(self, index: int) -> int:
        """The image to align a doubtful one with by hand: a reliable one, that it overlaps if that is known."""
        linked, verdicts = self.linkage.partners(index), self.verdicts
        return max(
            (other for other in range(self.count) if other != index),
            key=lambda other: (verdicts[other] == Verdict.RELIABLE, other in linked, other == self.linkage.anchor),
        )

    def worst(self, indices: Iterable[int]) -> Assessment:
        """The verdict on a picture made of these images."""
        return worst_of(self.linkage.assessments[index] for index in indices)

    def facts(self, index: int) -> ImageFacts:
        return self.linkage.facts.get(index) or self.canvas(index).prepared.image.facts

    def scales(self, photographs: Sequence[int], given: Sequence[Scale] = ()) -> Scales:
        return Scales(self.linkage, self.to_frame, self.facts, photographs, given)

    @cached_property
    def _stated_scales(self) -> Scales:
        stating = (index for index in self.aligned if self.facts(index).spacing_mm)
        return self.scales([index for index in stating if modality_of(self.canvas(index).prepared) == COLOUR])

    @property
    def mm_per_pixel(self) -> float | None:
        """Of the common frame, if an image states a scale and none is too wide to have a single one."""
        return self._stated_scales.frame_mm(self.aligned) if self.aligned else None

    def length_mm(self, points: ArrayLike, image: int = 0) -> float:
        """The length of the line through (N, 2) points of an image.

        The scale comes from any image of the eye that states one. Where none is known to hold, this is an error.
        """
        return self._size_mm(points, image, closed=False)

    def area_mm2(self, outline: ArrayLike, image: int = 0) -> float:
        """The area inside (N, 2) points of an image, by the same scale as `length_mm`."""
        return self._size_mm(outline, image, closed=True)

    def _size_mm(self, points: ArrayLike, image: int, *, closed: bool) -> float:
        given, fewest = as_points(points), 3 if closed else 2
        self._require_image(image)
        if given.ndim != 2 or len(given) < fewest or not np.isfinite(given).all():
            raise InputError(f"{'An area' if closed else 'A length'} needs {fewest} or more finite points, as (N, 2).")
        gauge = self._stated_scales.gauge(subdivided(given, closed=closed), image)
        if gauge is None or gauge.is_estimate:
            raise InputError(
                f"No scale is known to hold at those points of image {image}: they lie outside the images that state "
                "one, far from the centre of a wide field, or where the alignment is in doubt."
                if self._stated_scales.has_any(image)
                else f"Neither image {image} nor any that is aligned with it states a scale."
            )
        return size_under(gauge.to_mm, [given], closed=closed)

    def _require_image(self, index: int) -> None:
        if index not in range(self.count):
            raise InputError(f"There is no image {index}: they are counted from 0 to {self.count - 1}.")

    def placed(self, index: int, look: Look | None = None) -> Placed:
        """One that is not aligned stays in its own pixels."""
        return Placed(self.canvas(index), self.to_frame.get(index), look or Look())

    def change(self, baseline: int, later: int) -> Change:
        """Where the later image is brighter or darker than the baseline, as far as their alignment is verified."""
        assessment = self.assess(baseline, later)
        difference = Difference(self.placed(baseline), self.placed(later), assessment)
        return difference.change(partial(self._judge, baseline, later))

    def most_alike(self, modalities: Sequence[str] | None = None) -> list[int]:
        """The aligned images of the commonest modality: a photograph and an angiogram do not blend."""
        kinds = {
            index: modalities[index] if modalities else modality_of(self.canvas(index).prepared)
            for index in self.aligned
        }
        counts = Counter(kinds.values())
        commonest = max(
            kinds.values(), key=lambda kind: (counts[kind], kind == kinds.get(self.linkage.anchor)), default=""
        )
        return [index for index, kind in kinds.items() if kind == commonest]

    def montage_scene(self, images: Sequence[Placed]) -> Scene:
        toned = zip(images, montage_tones(images), strict=True)
        return Scene(tuple(dataclasses.replace(image, tone=tone) for image, tone in toned))

    def montage(self, indices: Sequence[int] | None = None) -> Array:
        """RGB of the whole blended field at the images' own resolution, without text.

        By default it is made of the aligned images of the commonest modality.
        """
        indices = self.most_alike() if indices is None else indices
        if not indices:
            raise InputError("No two of the images match, so there is no montage.")
        for index in indices:
            self.mapping(index, index)
        images = [self.placed(index).shared() for index in indices]
        return self.montage_scene(images).render_rgb(self.whole_view(images), Style("montage"))

    @staticmethod
    def whole_view(images: Sequence[Placed]) -> Viewport:
        """Around all of them, with pixels as fine as those of the median image."""
        left, top, right, bottom = bounds = bounds_of(images)
        step = sorted(image.scale for image in images)[(len(images) - 1) // 2]
        return Viewport.around(bounds, min(round(max(right - left, bottom - top) / step), _LONGEST_MONTAGE))

    def with_images(self, images: Iterable[ImageSource]) -> "AlignedEye":
        """With more images, after the present ones. No earlier registration is done again."""
        sources = list(enumerate(images, self.count))
        if not 0 < self.count + len(sources) <= MOST_IMAGES:
            raise InputError(f"An eye needs 1 to {MOST_IMAGES} images, not {self.count + len(sources)}.")
        added = spread(lambda each: Canvas(PreparedImage(as_image(each[1], f"Image {each[0]}"))), sources)
        canvases = [*map(self.canvas, range(self.count)), *added]
        runs = Matcher(len(canvases), lambda index: canvases[index].prepared, self.runs).run()
        return AlignedEye(len(canvases), canvases.__getitem__, runs)


def worst_of(assessments: Iterable[Assessment]) -> Assessment:
    """The first, among equally good ones."""
    return max(assessments, key=lambda each: [*Verdict].index(each.verdict))


def align_eye(images: Iterable[ImageSource], *, threads: int | None = None) -> AlignedEye:
    """Bring an eye's images into one frame. Each is a path, an array or a loaded image, and their order is free."""
    if isinstance(images, str):
        raise InputError("align_eye takes a list of images, not a single path.")
    with limit_threads(threads):
        return AlignedEye(0, list[Canvas]().__getitem__, {}).with_images(images)
