"""Keeping a copy of unsaved work, and finding the copies that a crash left behind."""

import contextlib
import dataclasses
import uuid
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QTimer

from retinalign.errors import OutputError, RetinalignError
from retinalign.model.project import Place, Project
from retinalign.storage.project_file import PROJECT_SUFFIX, write_autosave
from retinalign.storage.writing import remove_files, require_replaceable
from retinalign_app.document.document import Document
from retinalign_app.document.preferences import data_folder
from retinalign_app.jobs.worker import Complaint, Post, Worker

_DELAY_MS = 400


class Autosave(QObject):
    """Each window locks its own copy, so a copy whose lock can be taken belongs to a window that is gone."""

    def __init__(self, document: Document, complain: Complaint, place: Callable[[], Place]) -> None:
        super().__init__(document)
        self._place = place
        self._document, self._folder = document, data_folder() / "autosave"
        with contextlib.suppress(OSError):  # the first write reports it
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.path = self._folder / f"{uuid.uuid4().hex}{PROJECT_SUFFIX}"
        self._lock = _lock_of(self.path)
        self._lock.tryLock(0)
        self._written: Project | None = None
        self._complain, self._failing = complain, False
        self._writer = Worker(self, self._failed, finish_each=True)
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._timer.timeout.connect(self._write)
        document.changed.connect(self._schedule)

    def claim_abandoned(self) -> Path | None:
        """The newest abandoned copy, which this window then keeps as its own. Call it before any edit."""
        copies = sorted(self._folder.glob(f"*{PROJECT_SUFFIX}"), key=lambda path: -path.stat().st_mtime)
        for path in copies:
            lock = _lock_of(path)
            if path != self.path and lock.tryLock(0):
                try:
                    require_replaceable([path])
                except OutputError:  # held by a backup or a virus scanner: it waits for the next start
                    lock.unlock()
                    continue
                self._lock.unlock()
                self.path, self._lock = path, lock
                return path
        return None

    def set_aside(self) -> Path:
        """Keep a copy that cannot be read, under a name that is not tried again."""
        return self.path.replace(self.path.with_suffix(".damaged"))

    def close(self, *, discard: bool) -> None:
        self._timer.stop()
        self._writer.close()
        if discard:
            with contextlib.suppress(OSError):
                self.path.unlink()
        self._lock.unlock()

    def _schedule(self) -> None:
        # Not restarted by further edits: a long drag must be saved as it goes.
        if not self._timer.isActive():
            self._timer.start()

    def _write(self) -> None:
        project, origin = self._document.project if self._document.is_modified else None, self._document.origin
        path, place = self.path, self._place()

        def write(_: Post) -> None:
            if project is None:
                remove_files([path])
            else:
                write_autosave(path, dataclasses.replace(project, left_at=place), origin)

        def written(_: None) -> None:
            self._written, self._failing = project, False

        if project is not self._written or self._writer.busy or (project is None and path.exists()):
            self._writer.start(write, written)

    def _failed(self, error: RetinalignError) -> None:
        """Say so once, and keep trying."""
        if not self._failing:
            self._complain(error)
        self._failing = True
        self._timer.start()


def _lock_of(path: Path) -> QLockFile:
    # A power cut can leave a lock empty, and Qt then never finds out that its process is gone.
    with contextlib.suppress(OSError):
        if not path.with_suffix(".lock").read_bytes().strip(b"\0"):
            path.with_suffix(".lock").unlink()
    lock = QLockFile(str(path.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # stale only when its process is gone, never by age
    return lock
