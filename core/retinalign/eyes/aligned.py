"""An eye's images in their common frame. The window, the command line and scripts all use this."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Mapping as Lookup
from functools import partial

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
from retinalign.lazy import cached_property
from retinalign.registration.comparison import Overlap
from retinalign.registration.result import Run
from retinalign.registration.verdict import Assessment, Provenance, Verdict, judge
from retinalign.work import limit_threads, spread

MAX_IMAGES = 60
_MAX_MONTAGE_SIZE = 12_000


class AlignedEye:
    """An eye's images in their common frame, as `align_eye` returns them.

    An image is known by its index, in the order given.

    Attributes
    ----------
    count : int
        The number of images.
    verdicts : list of Verdict
        One for each image; "failed" for one that matches none of the rest.
    reasons : list of str
        The reason for each verdict.
    aligned : list of int
        The images that are in the common frame.
    to_frame : dict of int to Mapping
        From the pixels of each aligned image to the common frame.
    mm_per_pixel : float or None
        The scale of the common frame, if an image states one and none is too wide to have a single one.

    Methods
    -------
    map, mapping, length_mm, area_mm2, change, montage, with_images
    """

    count: int

    def __init__(
        self,
        count: int,
        canvas: Callable[[int], Canvas],
        runs: Lookup[Ends, Run],
        pair: Ends | None = None,
        linkage: Linkage | None = None,
    ) -> None:
        """`canvas` gives an image by its index, and `runs` are by the indices of their two images.

        With `pair`, the frame is not solved: it is the pixels of that pair's reference, and its run is kept exactly.
        """
        self.count, self.canvas, self.runs, self._pair = count, canvas, dict(runs), pair
        self.linkage = linkage or Linkage(count, runs)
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
        """Give the mapping between two aligned images.

        Parameters
        ----------
        source, target : int
            The indices of the images.

        Returns
        -------
        Mapping
            From the pixels of `source` to those of `target`.
        """
        for index in (source, target):
            self._require_image(index)
            if index not in self.to_frame:
                raise InputError(f"Image {index} is not aligned. {self.reasons[index]}")
        return IDENTITY if source == target else self.to_frame[source].then(self.to_frame[target].inverted())

    def map(self, points: ArrayLike, source: int, target: int) -> Array:
        """Carry points from one aligned image to another.

        Parameters
        ----------
        points : (N, 2) array
            (x, y) in the pixels of `source`.
        source, target : int
            The indices of the images.

        Returns
        -------
        (N, 2) array
            (x, y) in the pixels of `target`.
        """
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
        """Measure the line through some points of an image.

        The scale comes from any image of the eye that states one. Where none is known to hold, this is an error.

        Parameters
        ----------
        points : (N, 2) array
            Two or more (x, y), in the pixels of `image`.
        image : int
            The index of the image.

        Returns
        -------
        float
            The length in mm.
        """
        return self._size_mm(points, image, closed=False)

    def area_mm2(self, outline: ArrayLike, image: int = 0) -> float:
        """Measure the area inside an outline, by the same scale as `length_mm`.

        Parameters
        ----------
        outline : (N, 2) array
            Three or more (x, y), in the pixels of `image`.
        image : int
            The index of the image.

        Returns
        -------
        float
            The area in mm².
        """
        return self._size_mm(outline, image, closed=True)

    def _size_mm(self, points: ArrayLike, image: int, *, closed: bool) -> float:
        given, fewest = as_points(points), 3 if closed else 2
        self._require_image(image)
        if given.ndim != 2 or len(given) < fewest or not np.isfinite(given).all():
            raise InputError(f"{'An area' if closed else 'A length'} needs {fewest} or more finite points, as (N, 2).")
        calibration = self._stated_scales.calibration(subdivided(given, closed=closed), image)
        if calibration is None or calibration.is_estimate:
            raise InputError(
                f"No scale is known to hold at those points of image {image}: they lie outside the images that state "
                "one, far from the centre of a wide field, or where the alignment is in doubt."
                if self._stated_scales.has_any(image)
                else f"Neither image {image} nor any that is aligned with it states a scale."
            )
        return size_under(calibration.to_mm, [given], closed=closed)

    def _require_image(self, index: int) -> None:
        if index not in range(self.count):
            raise InputError(f"There is no image {index}: they are counted from 0 to {self.count - 1}.")

    def placed(self, index: int, look: Look | None = None) -> Placed:
        """One that is not aligned stays in its own pixels."""
        return Placed(self.canvas(index), self.to_frame.get(index), look or Look())

    def change(self, baseline: int, later: int) -> Change:
        """Find where a later image is brighter or darker than the baseline, as far as their alignment is verified.

        Parameters
        ----------
        baseline, later : int
            The indices of the images.

        Returns
        -------
        Change
        """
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
        """Blend images into one picture of the whole field, without text.

        Parameters
        ----------
        indices : sequence of int, optional
            The images to blend. By default, the aligned ones of the commonest modality.

        Returns
        -------
        (H, W, 3) uint8 array
            RGB at the images' own resolution, up to 12,000 px a side.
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
        return Viewport.around(bounds, min(round(max(right - left, bottom - top) / step), _MAX_MONTAGE_SIZE))

    def with_images(self, images: Iterable[ImageSource]) -> "AlignedEye":
        """Add more images, without doing any earlier registration again.

        Parameters
        ----------
        images : iterable of path, array or Image
            Their indices follow those of the present images.

        Returns
        -------
        AlignedEye
            A new one, whose common frame may differ.
        """
        sources = list(enumerate(images, self.count))
        if not 0 < self.count + len(sources) <= MAX_IMAGES:
            raise InputError(f"An eye needs 1 to {MAX_IMAGES} images, not {self.count + len(sources)}.")
        added = spread(lambda each: Canvas(PreparedImage(as_image(each[1], f"Image {each[0]}"))), sources)
        canvases = [*map(self.canvas, range(self.count)), *added]
        matcher = Matcher(len(canvases), lambda index: canvases[index].prepared, self.runs, self.linkage.links)
        runs = matcher.run()
        return AlignedEye(len(canvases), canvases.__getitem__, runs, linkage=matcher.linkage)


def worst_of(assessments: Iterable[Assessment]) -> Assessment:
    """The first, among equally good ones."""
    return max(assessments, key=lambda each: [*Verdict].index(each.verdict))


def align_eye(images: Iterable[ImageSource], *, threads: int | None = None) -> AlignedEye:
    """Bring the images of one eye into a common frame.

    Parameters
    ----------
    images : iterable of path, array or Image
        1 to 60 images, in any order.
    threads : int, optional
        The most threads to use.

    Returns
    -------
    AlignedEye

    Examples
    --------
    >>> eye = ra.align_eye(["fundus.png", "slo.png"])
    >>> eye.map([[192, 192]], source=1, target=0)
    """
    if isinstance(images, str | os.PathLike):
        raise InputError("align_eye takes a list of images, not a single path.")
    with limit_threads(threads):
        return AlignedEye(0, list[Canvas]().__getitem__, {}).with_images(images)
