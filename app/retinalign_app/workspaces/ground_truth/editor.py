"""The current annotator's annotation of the current pair. Every change goes through the document's undo history."""

import dataclasses
from typing import Any

from PySide6.QtCore import QObject, Signal

from retinalign.geometry.landmarks import Landmark
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.placement import Placement
from retinalign.model.annotation import Annotation, Side, now
from retinalign.registration.pipeline import spacing_scale
from retinalign_app.workspaces.context import Context


class Editor(QObject):
    """`changed` also follows the selection, the annotator and the images."""

    changed = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._context, self._document, self._pair_images = context, context.document, context.pair_images
        self._selected: int | None = None
        self._document.changed.connect(self.changed)
        self._pair_images.changed.connect(lambda: self.select(None))

    @property
    def annotator(self) -> str:
        return self._context.annotator.name

    @property
    def is_ready(self) -> bool:
        return self._pair_images.canvases is not None

    @property
    def known_scale(self) -> float | None:
        canvases, given = self._pair_images.canvases, self._document.pair.scale if self._document.pair else None
        return given or (canvases and spacing_scale(canvases[0].prepared, canvases[1].prepared))

    @property
    def annotation(self) -> Annotation:
        """A blank one, not yet in the project, until the first edit."""
        stored = self._document.pair.annotations if self._document.pair else ()
        mine = next((each for each in stored if each.annotator == self.annotator), None)
        return mine or Annotation(self.annotator, "", "", scale=self.known_scale or 1.0)

    @property
    def selected(self) -> int | None:
        return (
            self._selected if self._selected is not None and self._selected < len(self.annotation.landmarks) else None
        )

    @property
    def placement(self) -> Placement | None:
        """What a drag would start from: the present alignment, or else the SLO in the middle."""
        if (canvases := self._pair_images.canvases) is None:
            return None
        pose = self.annotation.transform or self.annotation.dragged
        return (
            Placement(pose, canvases[1].shape)
            if pose
            else Placement.centred(canvases[0].shape, canvases[1].shape, self.known_scale)
        )

    def select(self, index: int | None) -> None:
        self._selected = index
        self.changed.emit()

    def set_annotator(self, name: str) -> None:
        self._context.annotator.rename(name)
        self.select(None)

    def change(self, text: str, gesture: object = None, **changes: Any) -> None:
        self._store(text, dataclasses.replace(self.annotation, **changes), gesture)

    def place(self, side: Side, point: Point, index: int | None = None, gesture: object = None) -> None:
        before = self.annotation
        waiting = before.waiting(side)
        self._selected = index if index is not None else len(before.landmarks) if waiting is None else waiting
        self._store(
            "place landmark" if index is None else "move landmark", before.with_point(side, point, index), gesture
        )

    def drag_to(self, pose: Mapping, gesture: object = None) -> None:
        self.change("move the SLO", gesture, dragged=pose, method="drag")

    def set_landmarks(self, text: str, landmarks: tuple[Landmark, ...]) -> None:
        self._store(text, self.annotation.with_landmarks(landmarks), None)

    def delete_selected(self) -> None:
        if (index := self.selected) is not None:
            marks, self._selected = self.annotation.landmarks, None
            self.set_landmarks("delete landmark", marks[:index] + marks[index + 1 :])

    def toggle(self, index: int | None = None) -> None:
        if (index := self.selected if index is None else index) is not None:
            marks = list(self.annotation.landmarks)
            marks[index] = dataclasses.replace(marks[index], enabled=not marks[index].enabled)
            self.set_landmarks("switch landmark", tuple(marks))

    def approve(self) -> bool:
        """False if the landmarks leave a doubt, and the annotator would rather look again."""
        doubt = self.annotation.doubt
        if (
            doubt
            and not self.annotation.approved
            and not self._context.dialogs.confirm(f"{doubt} Approve the alignment all the same?", "Approve anyway")
        ):
            self.changed.emit()
            return False
        self.change("approve", approved=True)
        return True

    def clear(self) -> None:
        self.change("clear", landmarks=(), dragged=None)

    def _store(self, text: str, edited: Annotation, gesture: object) -> None:
        pair, before, stamp = self._document.pair, self.annotation, now()
        if pair is None or not self.is_ready or edited == before:
            return
        is_moved = (edited.landmarks, edited.transform) != (before.landmarks, before.transform)
        # What was approved was the alignment as it stood.
        still_approved = edited.approved and (not before.approved or edited.transform == before.transform)
        edited = dataclasses.replace(edited, created=before.created or stamp, modified=stamp, approved=still_approved)
        if self._context.annotator.has_seen(pair) and is_moved:
            edited = dataclasses.replace(edited, saw_automatic=True)
        others = tuple(each for each in pair.annotations if each is not before)
        self._document.edit_pair(text, dataclasses.replace(pair, annotations=(*others, edited)), gesture)
