"""The open project. It changes only through undo commands, each of which swaps one immutable project for another."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage, ImageLink
from retinalign.model.project import Project
from retinalign.registration.result import Run
from retinalign.storage.project_file import Origin


class _State(NamedTuple):
    """`current` is the id of a pair, or of an eye."""

    project: Project
    current: str | None


class Document(QObject):
    """`changed` follows every edit, undo and change of the current eye or pair."""

    changed = Signal()
    replaced = Signal(Project)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.history = QUndoStack(self)
        self.origin: Origin | None = None
        self._state = _State(Project(), None)
        self._saved: Project | None = self.project

    @property
    def project(self) -> Project:
        return self._state.project

    @property
    def pair(self) -> Pair | None:
        return self.project.find(self._state.current)

    @property
    def eye(self) -> Eye | None:
        return self.project.eye_of(self._state.current)

    @property
    def current(self) -> str | None:
        return self._state.current

    @property
    def sides(self) -> list[EyeImage | None]:
        """The current pair's fundus and SLO."""
        pair = self.pair or Pair()
        return [link and self.project.image(link) for link in (pair.reference, pair.floating)]

    @property
    def path(self) -> Path | None:
        return None if self.origin is None else Path(self.origin.path)

    @property
    def is_modified(self) -> bool:
        return self.project is not self._saved

    def reset(self, project: Project, origin: Origin | None = None, *, saved: bool = True) -> None:
        """Replace everything, and go to where the project was left, or else to the pair annotated last."""
        self.replaced.emit(project)
        self.history.clear()
        self.origin, self._saved = origin, project if saved else None
        latest = max(
            project.pairs, key=lambda pair: max((note.modified for note in pair.annotations), default=""), default=None
        )
        left = project.left_at.current if project.left_at else None
        first = latest or next(iter(project.eyes), None)
        self._show(_State(project, left if project.eye_of(left) else first.id if first else None))

    def mark_saved(self, project: Project, origin: Origin) -> None:
        """`project` is what was written; edits made meanwhile still count as changes."""
        self.origin, self._saved = origin, project
        self.changed.emit()

    def select(self, eye_or_pair_id: str) -> None:
        if eye_or_pair_id != self._state.current:
            self._show(_State(self.project, eye_or_pair_id))

    def select_pair(self, reference: ImageLink, floating: ImageLink) -> None:
        """Of two images of the current eye. It is made if need be."""
        if (eye := self.eye) is not None:
            pair = eye.pair_of(reference, floating)
            self.edit("add pair", self.project.with_eyes(eye.with_pair(pair)), pair.id)
            self.select(pair.id)

    def edit(self, text: str, project: Project, current: str | None = None, gesture: object = None) -> None:
        """Edits in a row with the same `gesture`, such as the moves of one drag, undo as one."""
        current = self._nearest(project, current or self._state.current)
        if project != self.project:
            self.history.push(_Edit(self, text, self._state, _State(project, current), gesture))

    def edit_pair(self, text: str, pair: Pair, gesture: object = None) -> None:
        self.edit(text, self.project.with_pair(pair), pair.id, gesture)

    def edit_image(self, text: str, link: ImageLink, gesture: object = None, **changes: Any) -> None:
        image = self.project.image(link)
        if (changed := dataclasses.replace(image, **changes)) != image:
            self.edit(text, self.project.with_image(changed), gesture=gesture)

    def add_run(self, of: Pair, run: Run) -> None:
        """A run may finish after an undo. It is then added to every step, so that redo stays possible."""

        def with_run(project: Project) -> Project:
            pair = project.find(of.id)
            if pair is None or (pair.reference, pair.floating) != (of.reference, of.floating):
                return project
            return project.with_pair(dataclasses.replace(pair, runs=(*pair.runs, run)))

        if self.history.canRedo():
            self.absorb(with_run)
        else:
            self.edit("add run", with_run(self.project))

    def absorb(self, change: Callable[[Project], Project]) -> None:
        """What was found in the background is no step of the user's, so it joins every step of the history."""
        edits = [each for each in map(self.history.command, range(self.history.count())) if isinstance(each, _Edit)]
        projects = [self.project, *(state.project for edit in edits for state in (edit.before, edit.after))]
        changed = {key: change(project) for key, project in {id(each): each for each in projects}.items()}

        def with_change(state: _State) -> _State:
            project = changed[id(state.project)]
            return _State(project, self._nearest(project, state.current) if state.current else None)

        for edit in edits:
            edit.before, edit.after = with_change(edit.before), with_change(edit.after)
        self._show(with_change(self._state))

    def _nearest(self, project: Project, wanted: str | None) -> str | None:
        """In place of what the project no longer has, another of its kind."""
        if project.eye_of(wanted):
            return wanted
        eye = project.eye_of(self.eye and self.eye.id) or (project.eyes[-1] if project.eyes else None)
        return eye and (eye.pairs[-1].id if self.pair and eye.pairs else eye.id)

    def _show(self, state: _State) -> None:
        self._state = state
        self.changed.emit()


class _Edit(QUndoCommand):
    def __init__(self, document: Document, text: str, before: _State, after: _State, gesture: object) -> None:
        super().__init__(text)
        self._document, self.before, self.after, self._gesture = document, before, after, gesture

    def id(self) -> int:
        return -1 if self._gesture is None else 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, _Edit) or (other._gesture, other.after.current) != (
            self._gesture,
            self.after.current,
        ):
            return False
        self.after = other.after
        return True

    def undo(self) -> None:
        self._document._show(self.before)

    def redo(self) -> None:
        self._document._show(self.after)
