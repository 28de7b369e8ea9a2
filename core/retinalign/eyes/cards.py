"""What a view of an eye shows: scenes, each with its caption and its verdict."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from retinalign.display.overlay import Scene
from retinalign.display.placed import Bounds, Sheet, bounds_of
from retinalign.errors import InputError
from retinalign.eyes.aligned import AlignedEye, worst_of
from retinalign.eyes.tones import tone_like
from retinalign.model.eye import Eye
from retinalign.registration.verdict import Assessment
from retinalign.work import spread

MAX_PANES = 6


@dataclass(frozen=True)
class Card:
    """Of the eye's images with these `indices`. The caption is that of `captioned`, and `error` says why there is no
    scene. One that is not `in_frame` shows an image in its own pixels.
    """

    indices: tuple[int, ...]
    captioned: tuple[int, ...]
    assessment: Assessment
    scene: Scene | None = None
    bounds: Bounds | None = None
    in_frame: bool = True
    error: InputError | None = None
    is_montage: bool = False

    def with_looks(self, eye: Eye) -> Scene | None:
        return self.scene and self.scene.with_looks([eye.images[index].look for index in self.indices])

    def caption(self, eye: Eye, *, anonymous: bool = False) -> str:
        if self.is_montage:
            images = [eye.images[index] for index in self.captioned]
            kinds, days = (
                [*filter(None, dict.fromkeys(each))]
                for each in zip(*((i.modality, i.day) for i in images), strict=True)
            )
            when = f"{len(days)} different visits" if len(days) > 1 else "" if anonymous else "".join(days)
            return " · ".join(filter(None, (f"Montage of {len(images)}", ", ".join(kinds), when)))
        return "  +  ".join(map(eye.anonymous_description if anonymous else eye.description, self.captioned))


@dataclass(frozen=True, eq=False)
class Cards:
    """Makes the cards of one aligned eye. Any of them may take a second, and load images."""

    aligned: AlignedEye
    _changes: dict[tuple[int, int], tuple[Sheet, Assessment]] = field(default_factory=dict)

    def panes(self, indices: Sequence[int]) -> list[Card]:
        cards = spread(self._pane, indices)
        framed = [card.scene.images[0] for card in cards if card.scene and card.in_frame]
        bounds = bounds_of(framed) if framed else None
        return [dataclasses.replace(card, bounds=bounds) if card.in_frame else card for card in cards]

    def overlay(self, first: int, second: int) -> Card:
        own = self.aligned.assess(first, second)
        scene = Scene((self.aligned.placed(first), self.aligned.placed(second)), survey=own.survey)
        return self._card((first, second), scene, worst_of([own, self.aligned.worst((first, second))]))

    def visit(self, baseline: int, later: int, *, is_alike: bool, with_change: bool) -> Card:
        """The later takes the baseline's brightness if they are of one kind. The field is always the baseline's."""
        first, second = self.aligned.placed(baseline), self.aligned.placed(later)
        scene = Scene((first, dataclasses.replace(second, tone=tone_like(second, first) if is_alike else None)))
        assessment = self.aligned.worst((baseline, later))
        if with_change and later != baseline:
            if (baseline, later) not in self._changes:
                change = self.aligned.change(baseline, later)
                self._changes[baseline, later] = change.sheet, change.assessment
            sheet, own = self._changes[baseline, later]
            scene = dataclasses.replace(scene, survey=own.survey, change=sheet)
            assessment = worst_of([own, assessment])
        return dataclasses.replace(
            self._card((baseline, later), scene, assessment), captioned=(later,), bounds=first.bounds
        )

    def montage(self, indices: Sequence[int]) -> Card:
        scene = self.aligned.montage_scene(spread(self.aligned.placed, indices))
        return dataclasses.replace(self._card(tuple(indices), scene, self.aligned.worst(indices)), is_montage=True)

    def _pane(self, index: int) -> Card:
        assessment = self.aligned.linkage.assessments[index]
        try:
            placed = self.aligned.placed(index)
        except InputError as error:
            return Card((index,), (index,), assessment, in_frame=False, error=error)
        _ = placed.canvas.picture  # computed here, where the images are loaded in parallel
        card = self._card((index,), Scene((placed,)), assessment)
        return dataclasses.replace(card, in_frame=placed.to_frame is not None)

    def _card(self, indices: tuple[int, ...], scene: Scene, assessment: Assessment) -> Card:
        return Card(indices, indices, assessment, scene, bounds_of(scene.images))


def grid_columns(count: int, width: float, height: float, aspect: float = 1.0) -> int:
    """The number of columns in which pictures that are `aspect` times as wide as high come out largest."""
    return max(
        range(1, count + 1), key=lambda columns: min(width / columns / aspect, height / math.ceil(count / columns))
    )
