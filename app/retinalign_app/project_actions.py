"""Opening, saving, recovering and closing projects, and repairing their links to images."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from retinalign.errors import ConflictError, InputError, RetinalignError
from retinalign.model.image import ImageLink
from retinalign.model.project import Project
from retinalign.storage.project_file import PROJECT_SUFFIX, Origin, read_autosave, read_project, write_project
from retinalign_app.jobs.autosave import Autosave
from retinalign_app.jobs.pair_images import Trouble
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.dialogs import IMAGE_FILTER
from retinalign_app.workspaces.context import Context

_FILTER = f"Retinalign projects (*{PROJECT_SUFFIX})"


class ProjectActions(QObject):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._context, self._document = context, context.document
        self.autosave = Autosave(self._document, self._autosave_failed, lambda: context.place)
        self.reader, self.writer = Worker(self, context.complain), Worker(self, self._save_failed, finish_each=True)
        context.watch("Opening the project…", self.reader)
        context.watch("Saving…", self.writer, cancellable=False)
        self._trouble_text = ""
        self._after_save: list[Callable[[], object]] = []
        context.pair_images.changed.connect(self._report_trouble)
        context.repair_wanted.connect(self._repair)

    def recover(self) -> bool:
        """Bring back the work of a window that did not close, if there is any."""
        if (path := self.autosave.claim_abandoned()) is None:
            return False
        try:
            project, origin = read_autosave(path)
        except InputError:
            self._context.notice.tell(
                f"Unsaved work from last time could not be read; it is kept as {self.autosave.set_aside()}."
            )
            return False
        self._show(project, origin, saved=False)
        self._context.notice.tell(
            "Your unsaved work from last time has been recovered.", ("Save", self.save), mark="info"
        )
        return True

    def _show(self, project: Project, origin: Origin | None, *, saved: bool) -> None:
        """The workspace comes first: Register would show a blind annotator the answer."""
        is_annotated = any(pair.annotations for pair in project.pairs)
        if project.left_at is not None or is_annotated:
            self._context.workspace_wanted.emit(project.left_at.workspace if project.left_at else "Ground truth")
        elif any(len(eye.images) > 2 for eye in project.eyes):
            self._context.workspace_wanted.emit("Review")
        self._document.reset(project, origin, saved=saved)
        if self._context.workspace_name == "Review" and self._document.eye:
            self._document.select(self._document.eye.id)

    def new(self) -> None:
        self.leave(lambda: self._document.reset(Project()))

    def browse(self) -> None:
        if path := self._context.dialogs.file("Open a project", _FILTER, "projects"):
            self.open(path)

    def open(self, path: Path) -> None:
        """The file is read first, so a bad one never costs the open project."""

        def show(project: Project, origin: Origin) -> None:
            self._context.preferences.add_recent(path.absolute())
            self._show(project, origin, saved=True)

        def read(loaded: tuple[Project, Origin]) -> None:
            before = self._document.origin
            # Saving first may rewrite the very file that was read.
            self.leave(lambda: show(*loaded) if self._document.origin == before else self.open(path))

        self.reader.start(lambda _: read_project(path), read)

    def save(self, then: Callable[[], object] = lambda: None) -> None:
        if self.writer.busy:
            self._after_save.append(partial(self.save, then))
            return
        path = self._document.path
        if path is None:
            self.save_as(then)
        else:
            self._write(path, False, then)

    def save_as(self, then: Callable[[], object] = lambda: None) -> None:
        if target := self._context.dialogs.destination("Save the project", "project", [_FILTER], "projects"):
            self._write(target.path, target.replace, then)

    def leave(self, then: Callable[[], object]) -> None:
        """Go on once the changes are saved, or the user has discarded them."""
        if self.writer.busy:  # the save that is under way belongs to this project, and may yet fail
            self._after_save.append(partial(self.leave, then))
            return
        project = self._document.project
        only_the_sample = (
            self._document.path is None
            and not project.files
            and all(note.annotator == "Simulator" for pair in project.pairs for note in pair.annotations)
            and not any(image.has_work for eye in project.eyes for image in eye.images)
        )
        if not self._document.is_modified or only_the_sample:
            then()
            return
        answer = self._context.dialogs.ask("This project has changes that are not saved.", "Save", "Discard")
        if answer == "Save":
            self.save(partial(self.leave, then))
        elif answer == "Discard":
            then()

    def _write(self, path: Path, replace: bool, then: Callable[[], object]) -> None:
        if self.writer.busy:
            self._after_save.append(partial(self._write, path, replace, then))
            return
        project, origin = self._document.project, self._document.origin

        def saved(new_origin: Origin) -> None:
            self._document.mark_saved(project, new_origin)
            self._context.preferences.add_recent(path)
            self._context.notice.hide()
            self._context.say(f"Saved {path}")
            waiting, self._after_save = self._after_save, []
            for step in (then, *waiting):
                step()

        placed = dataclasses.replace(project, left_at=self._context.place)
        self.writer.start(lambda _: write_project(path, placed, origin, overwrite=replace), saved)

    def _save_failed(self, error: RetinalignError) -> None:
        self._after_save = []
        reassurance = "" if isinstance(error, ConflictError) else " Your work is still here, and the file is as it was."
        self._context.notice.tell(f"{error}{reassurance}", ("Save as…", self.save_as))

    def _autosave_failed(self, error: RetinalignError) -> None:
        self._context.notice.tell(f"Autosave is not working, so save soon. {error}", ("Save", self.save))

    def _report_trouble(self) -> None:
        trouble, notice = self._context.pair_images.trouble, self._context.notice
        if trouble is not None:
            self._offer_repair(trouble)
        elif notice.text == self._trouble_text:
            notice.hide()
        self._trouble_text = str(trouble.error) if trouble else ""

    def _repair(self, trouble: Trouble) -> None:
        if trouble.changed:
            self._offer_repair(trouble)
        else:
            self._locate(trouble.link)

    def _offer_repair(self, trouble: Trouble) -> None:
        accept = [("Use it as it is now", partial(self._accept_change, trouble.link))] if trouble.changed else []
        self._context.notice.tell(str(trouble.error), ("Locate…", partial(self._locate, trouble.link)), *accept)

    def _locate(self, link: ImageLink) -> None:
        if path := self._context.dialogs.file(f"Locate {link.name}", IMAGE_FILTER, "images"):
            self._document.edit("locate image", self._document.project.relocated(Path(link.path), path))
            if str(path) == link.path:
                self._context.pair_images.reload()
                self._context.aligner.resume()
        self._report_trouble()

    def _accept_change(self, link: ImageLink) -> None:
        self.reader.start(
            lambda _: link.with_present_hash(),
            lambda present: self._document.edit(
                "accept changed image", self._document.project.with_link(link, present)
            ),
        )
