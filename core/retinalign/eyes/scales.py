"""Millimetres for any image of an eye, carried over from one whose scale is known."""

from collections.abc import Callable, Iterator, Sequence
from collections.abc import Mapping as Lookup
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.eyes.links import Linkage
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.matrices import centre_of
from retinalign.geometry.shapes import area_of, length_of, subdivided
from retinalign.geometry.transform import IDENTITY, Transform
from retinalign.images.image import ImageFacts
from retinalign.registration.verdict import Verdict

TYPICAL_DISC_MM = 1.8
# Within this radius, the scale of a wide field changes by 2%.
_CENTRAL_RADIUS_MM = 3.5
# Beyond its image's edge, a scale depends on an extrapolated mapping. Up to these shares of the image's width it
# counts as exact, and as an estimate.
_EXACT_REACH, _ESTIMATE_REACH = 0.02, 0.12
_CONFIRMED_SHARE = 0.9
_TESTED_POINTS = 24


@dataclass(frozen=True)
class Scale:
    """The size of one image's pixels. `at` is where a person measured it, if no header states it."""

    image: int
    spacing_mm: tuple[float, float]
    at: Point | None = None

    def holds_at(self, points: Array, facts: ImageFacts, reach: float) -> bool:
        middle = centre_of(facts.shape)
        if facts.is_wide_at(self.spacing_mm):
            return bool((np.hypot(*((points - (self.at or middle)) * self.spacing_mm).T) <= _CENTRAL_RADIUS_MM).all())
        return bool((np.abs(points - middle) <= (0.5 + reach) * np.array(facts.shape[::-1])).all())


@dataclass(frozen=True)
class Calibration:
    """`to_mm` leads from an image's pixels to a plane in millimetres, near the points for which it was found."""

    to_mm: Mapping
    scale: Scale
    is_estimate: bool


class Scales:
    """All of an eye is measured by the first scale that holds, so that its visits can be compared.

    Stated scales come before the `given` ones, and those of `photographs` last among them: a camera's is nominal.
    """

    def __init__(
        self,
        linkage: Linkage,
        to_frame: Lookup[int, Mapping],
        facts: Callable[[int], ImageFacts],
        photographs: Sequence[int] = (),
        given: Sequence[Scale] = (),
    ) -> None:
        self._linkage, self._to_frame, self._facts = linkage, to_frame, facts
        self._photographs, self._given = photographs, given

    def calibration(self, points: Array, image: int) -> Calibration | None:
        """None where no scale is known to hold at all the points."""
        extremes = [*points.argmin(axis=0), *points.argmax(axis=0)]
        some = points[[*extremes, *range(0, len(points), 1 + len(points) // _TESTED_POINTS)]]
        estimates = []
        for scale in self._candidates(image):
            mapping, facts = self._between(image, scale.image), self._facts(scale.image)
            places = mapping(some)
            is_carried = scale.image == image or (
                self._is_confirmed(image, some) and self._is_confirmed(scale.image, places)
            )
            if is_carried and scale.holds_at(places, facts, _ESTIMATE_REACH):
                to_mm = mapping.then(Transform.from_matrix(np.diag([*scale.spacing_mm, 1])))
                if scale.at is None and scale.holds_at(places, facts, _EXACT_REACH):
                    return Calibration(to_mm, scale, False)
                estimates.append(Calibration(to_mm, scale, True))
        return next(iter(estimates), None)

    def has_any(self, image: int) -> bool:
        return any(self._candidates(image))

    def frame_mm(self, images: Sequence[int]) -> float | None:
        """The width of a pixel of the frame that shows these images, unless one of them is too wide for one scale."""
        for scale in self._candidates(images[0]):
            middle = scale.at or centre_of(self._facts(scale.image).shape)
            across = np.linalg.inv(self._to_frame.get(scale.image, IDENTITY).jacobian(middle))[:, 0]
            mm = float(np.hypot(*(across * scale.spacing_mm)))
            for each in images:
                size = mm * self._to_frame.get(each, IDENTITY).scale_at(centre_of(self._facts(each).shape))
                if self._facts(each).is_wide_at((size, size)):
                    return None
            return mm
        return None

    def _candidates(self, image: int) -> Iterator[Scale]:
        joined = sorted(self._to_frame) if image in self._to_frame else [image]
        stated = [Scale(each, spacing) for each in joined if (spacing := self._facts(each).spacing_mm)]
        yield from sorted(
            stated,
            key=lambda each: (self._facts(each.image).is_wide_at(each.spacing_mm), each.image in self._photographs),
        )
        yield from (each for each in self._given if each.image in joined)

    def _between(self, source: int, target: int) -> Mapping:
        return IDENTITY if source == target else self._to_frame[source].then(self._to_frame[target].inverted())

    def _is_confirmed(self, image: int, points: Array) -> bool:
        """A doubtful image carries a scale only where its vessels, or a person, confirm its alignment."""
        if self._linkage.assessments[image].verdict == Verdict.RELIABLE:
            return True
        links = [link for link in self._linkage.links if image in link.ends]
        if any(link.run.manual for link in links):
            return True
        confirmed = [link.confirms(image, np.nan_to_num(points)) for link in links if link.run.assessment.survey]
        return bool(confirmed) and bool(np.any(confirmed, axis=0).mean() >= _CONFIRMED_SHARE)


def size_under(mapping: Mapping, rings: Sequence[Sequence[Point] | Array], *, closed: bool) -> float:
    """The area of an outline, or the length of a line, after a mapping."""
    mapped = [mapping(subdivided(ring, closed=closed)) for ring in rings]
    return area_of(mapped) if closed else length_of(mapped[0])
