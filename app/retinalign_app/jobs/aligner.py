"""Aligning the project's eyes in the background, one at a time, and the one in view first."""

from PySide6.QtCore import QObject, Signal

from retinalign.errors import RetinalignError
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.updating import Findings, align, is_due
from retinalign.model.eye import Eye
from retinalign.model.image import ImageLink
from retinalign_app.document.document import Document
from retinalign_app.jobs.memory import return_free_memory
from retinalign_app.jobs.worker import Complaint, Post, Worker


class Aligner(QObject):
    """`problems` are the images that cannot be read. `changed` follows them, and each start and stop."""

    changed = Signal()

    def __init__(self, document: Document, cache: ImageCache, complain: Complaint) -> None:
        super().__init__(document)
        self._document, self._cache, self._complain = document, cache, complain
        self.worker = Worker(self, self._failed)
        self.problems: dict[ImageLink, str] = {}
        self.is_paused = False
        self._is_wanted = False
        self._aligning: Eye | None = None
        self._given_up: set[str] = set()
        document.changed.connect(self._go_on)
        document.replaced.connect(self._forget)

    @property
    def due(self) -> list[Eye]:
        return [eye for eye in self._document.project.eyes if self.is_due(eye)]

    def is_due(self, eye: Eye) -> bool:
        return is_due(eye, self.problems)

    def is_waiting(self, eye: Eye) -> bool:
        """Whether it will be aligned without another word from the user."""
        return self.is_due(eye) and not self.is_paused and eye.id not in self._given_up

    def set_wanted(self, wanted: bool) -> None:
        """While it is not wanted, it finishes the eye at hand and leaves the cores to other work."""
        self._is_wanted = wanted
        self._go_on()

    def note_problems(self, problems: dict[ImageLink, str]) -> None:
        """Found elsewhere, as when a file has gone since its eye was aligned."""
        if problems.keys() - self.problems.keys():
            self.problems |= problems
            self.changed.emit()

    def pause(self) -> None:
        self.is_paused = True
        self.worker.cancel()
        self.changed.emit()

    def resume(self) -> None:
        """Also tries again the files that could not be read."""
        self.is_paused, self.problems, self._given_up = False, {}, set()
        self._go_on()
        self.changed.emit()

    def _forget(self) -> None:
        self.worker.cancel()
        self.is_paused, self.problems, self._given_up = False, {}, set()

    def _go_on(self) -> None:
        current, at_hand = self._document.eye, self._aligning if self.worker.busy else None
        if at_hand and self._document.project.eye_of(at_hand.id) is None:
            self.worker.cancel()
            at_hand = None
        if not self._is_wanted:
            return
        if current and self.is_waiting(current) and (at_hand is None or at_hand.id != current.id):
            self._start(current)
        elif at_hand is None and (eye := next(filter(self.is_waiting, self._document.project.eyes), None)):
            self._start(eye)

    def _start(self, eye: Eye) -> None:
        def work(_: Post) -> Findings:
            return_free_memory()
            return align(eye, self._cache.load)

        self._aligning = eye
        self.worker.start(work, self._absorb)

    def _absorb(self, findings: Findings) -> None:
        self.problems |= findings.problems
        assert self._aligning is not None
        eye, tried = findings.applied(self._document.project).eye_of(findings.eye_id), self._aligning.images
        if eye and self.is_due(eye) and {each.link.key for each in eye.images} <= {each.link.key for each in tried}:
            self._given_up.add(eye.id)  # another round would end the same
        self._document.absorb(findings.applied)
        self.changed.emit()

    def _failed(self, error: RetinalignError) -> None:
        assert self._aligning is not None
        self._given_up.add(self._aligning.id)
        self._complain(RetinalignError(f"{self._aligning.title} could not be aligned. {error}"))
        self._go_on()
        self.changed.emit()
