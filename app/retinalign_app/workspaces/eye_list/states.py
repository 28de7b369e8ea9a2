"""The state of each image and each eye, in a clinician's words."""

from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from retinalign.eyes.links import Linkage
from retinalign.model.eye import Eye
from retinalign.registration.verdict import WHERE_TO_LOOK, Assessment, Verdict
from retinalign.work import checkpoint
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.workspaces.context import Context


class State(NamedTuple):
    """`mark` names its icon."""

    mark: str
    word: str
    reason: str

    @classmethod
    def of(cls, assessment: Assessment, failure: str = "Not this eye?") -> "State":
        word = failure if assessment.verdict == Verdict.FAILED else assessment.title
        return cls(
            str(assessment.verdict), word, assessment.reason.replace(WHERE_TO_LOOK, "Overlay shows where, by hatching.")
        )

    @property
    def is_doubtful(self) -> bool:
        return self.mark in ("check", "failed", "error")


_ALONE = State("info", "Only image", "Add another image of this eye to compare it with.")
_WAITING = State("waiting", "Aligning…", "")
_STOPPED = State("waiting", "Not aligned yet", "Tools ▸ Go on aligning starts it.")


class EyeStates(QObject):
    """Verdicts are worked out in the background, for the eyes that are asked about."""

    changed = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._aligner, self._judge = context.aligner, Worker(self, context.complain, finish_each=True)
        self._known: dict[str, tuple[Eye, list[Assessment]]] = {}
        self._aligner.changed.connect(self.changed)
        context.document.replaced.connect(lambda: self._known.clear())

    def ask_about(self, eyes: Iterable[Eye]) -> None:
        def judge(_: Post) -> dict[str, tuple[Eye, list[Assessment]]]:
            found = {}
            for eye in unknown:
                checkpoint()
                found[eye.id] = eye, Linkage(len(eye.images), eye.runs).assessments
            return found

        def store(found: dict[str, tuple[Eye, list[Assessment]]]) -> None:
            self._known |= found
            self.changed.emit()

        unknown = [eye for eye in eyes if eye.runs and self._assessments(eye) is None]
        if unknown and not self._judge.busy:
            self._judge.start(judge, store)

    def of_image(self, eye: Eye, index: int, assessment: Assessment | None = None) -> State:
        known = self._assessments(eye)
        assessment = assessment or (known[index] if known else None)
        if problem := self._aligner.problems.get(eye.images[index].link):
            return State("error", "Cannot be read", problem)
        if not any(index in ends for ends in eye.runs):
            return _WAITING if self._aligner.is_waiting(eye) else _STOPPED if self._aligner.is_due(eye) else _ALONE
        return State.of(assessment) if assessment else _WAITING

    def of_eye(self, eye: Eye) -> State:
        """One image that does not belong makes the eye one to check, not a failure."""
        states = [self.of_image(eye, index) for index in range(len(eye.images))] or [_ALONE]
        if waiting := next((state for state in states if state.mark == "waiting"), None):
            return waiting
        if doubts := sum(state.is_doubtful for state in states):
            return State("check", f"{doubts} of {len(states)} to check", "")
        return _ALONE if len(states) == 1 else State("reliable", f"{len(states)} images aligned", "")

    def _assessments(self, eye: Eye) -> list[Assessment] | None:
        judged, assessments = self._known.get(eye.id, (None, None))
        return assessments if judged is not None and judged.is_aligned_like(eye) else None
