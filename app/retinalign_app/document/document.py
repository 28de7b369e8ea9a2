"""The open project. It changes only through undo commands, each of which swaps one immutable project for another."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from retinalign.registration.result import Run
from retinalign.storage.project import Pair, Project
from retinalign.storage.project_file import Origin


class _State(NamedTuple):
    project: Project
    current: str | None


class Document(QObject):
    """`changed` follows every edit, undo and change of the current pair."""

    changed = Signal()
    replaced = Signal()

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
    def path(self) -> Path | None:
        return None if self.origin is None else Path(self.origin.path)

    @property
    def is_modified(self) -> bool:
        return self.project is not self._saved

    def reset(self, project: Project, origin: Origin | None = None, *, saved: bool = True) -> None:
        """Replace everything, and go to the pair that was annotated last."""
        self.replaced.emit()
        self.history.clear()
        self.origin, self._saved = origin, project if saved else None
        latest = max(
            project.pairs, key=lambda pair: max((note.modified for note in pair.annotations), default=""), default=None
        )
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

    def add_run(self, pair_id: str, run: Run) -> None:
        if (pair := self.project.find(pair_id)) is not None:
            self.edit("add run", self.project.with_pair(dataclasses.replace(pair, runs=(*pair.runs, run))))

    def _show(self, state: _State) -> None:
        self._state = state
        self.changed.emit()


class _Edit(QUndoCommand):
    def __init__(self, document: Document, text: str, before: _State, after: _State, gesture: object) -> None:
        super().__init__(text)
        self._document, self._before, self._after, self._gesture = document, before, after, gesture

    def id(self) -> int:
        return -1 if self._gesture is None else 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, _Edit) or (other._gesture, other._after.current) != (
            self._gesture,
            self._after.current,
        ):
            return False
        self._after = other._after
        return True

    def undo(self) -> None:
        self._document._show(self._before)

    def redo(self) -> None:
        self._document._show(self._after)
