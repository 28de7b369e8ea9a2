"""The open project. It changes only through undo commands, each of which swaps one immutable project for another."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from retinalign.registration.result import Run
from retinalign.storage.image_notes import ImageNotes
from retinalign.storage.project import Pair, Project
from retinalign.storage.project_file import Origin


class _State(NamedTuple):
    project: Project
    current: str | None


class Document(QObject):
    """`changed` follows every edit, undo and change of the current pair."""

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
    def notes(self) -> list[ImageNotes]:
        """On the current pair's fundus and SLO."""
        pair = self.pair or Pair()
        return [self.project.notes_on(link) for link in (pair.reference, pair.floating)]

    @property
    def path(self) -> Path | None:
        return None if self.origin is None else Path(self.origin.path)

    @property
    def is_modified(self) -> bool:
        return self.project is not self._saved

    def reset(self, project: Project, origin: Origin | None = None, *, saved: bool = True) -> None:
        """Replace everything, and go to the pair where the project was left, or else to the one annotated last."""
        self.replaced.emit(project)
        self.history.clear()
        self.origin, self._saved = origin, project if saved else None
        latest = max(
            project.pairs, key=lambda pair: max((note.modified for note in pair.annotations), default=""), default=None
        )
        latest = project.find(project.left_at.pair if project.left_at else None) or latest
        self._show(_State(project, None if latest is None else latest.id))

    def mark_saved(self, project: Project, origin: Origin) -> None:
        """`project` is what was written; edits made meanwhile still count as changes."""
        self.origin, self._saved = origin, project
        self.changed.emit()

    def select(self, pair_id: str) -> None:
        if pair_id != self._state.current:
            self._show(_State(self.project, pair_id))

    def edit(self, text: str, project: Project, current: str | None = None, gesture: object = None) -> None:
        """Edits in a row with the same `gesture`, such as the moves of one drag, undo as one."""
        current = current or self._state.current
        if project.find(current) is None:
            current = project.pairs[-1].id if project.pairs else None
        if project != self.project:
            self.history.push(_Edit(self, text, self._state, _State(project, current), gesture))

    def edit_pair(self, text: str, pair: Pair, gesture: object = None) -> None:
        self.edit(text, self.project.with_pair(pair), pair.id, gesture)

    def edit_notes(self, text: str, index: int, gesture: object = None, **changes: Any) -> None:
        """Change the notes on the current pair's fundus (0) or SLO (1)."""
        if (notes := self.notes[index]).image and (changed := dataclasses.replace(notes, **changes)) != notes:
            self.edit(text, self.project.with_notes(changed), gesture=gesture)

    def add_run(self, of: Pair, run: Run) -> None:
        """A run arrives when it likes, so it must not end what can be redone: it then joins every step instead."""

        def with_run(project: Project) -> Project:
            pair = project.find(of.id)
            if pair is None or (pair.reference, pair.floating) != (of.reference, of.floating):
                return project
            return project.with_pair(dataclasses.replace(pair, runs=(*pair.runs, run)))

        if self.history.canRedo():
            self._change_every_step(with_run)
        else:
            self.edit("add run", with_run(self.project))

    def _change_every_step(self, change: Callable[[Project], Project]) -> None:
        for edit in map(self.history.command, range(self.history.count())):
            assert isinstance(edit, _Edit)
            edit.before, edit.after = (_State(change(each.project), each.current) for each in (edit.before, edit.after))
        self._show(_State(change(self.project), self._state.current))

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
