"""Under the overlay: the verdict or the progress, and the replay of a run."""

from PySide6.QtCore import QElapsedTimer, Qt, QTimer, Signal
from PySide6.QtWidgets import QLabel, QWidget

from retinalign.display.errors import describe_survey
from retinalign.display.report import describe_errors, describe_run
from retinalign.geometry.accuracy import Errors
from retinalign.registration.result import Run
from retinalign.registration.trace import Steps
from retinalign_app.theme import COLOURS, icon
from retinalign_app.widgets.controls import (
    action,
    choose,
    column,
    combo,
    label,
    progress_bar,
    row,
    slider,
    tool_button,
    tooltip,
)

# A whole replay takes this long at normal speed, however short the run was.
_REPLAY_SECONDS = 6
_ERROR_NAMES = "T is the error at the SLO's centre, R that of its angle, and Regerr the mean error at its corners."
_SPEEDS = ((0.1, "0.1×"), (0.25, "0.25×"), (1.0, "1×"), (3.0, "3×"))


class VerdictLine(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Verdict")
        self.setMinimumHeight(42)
        self._mark, self.word, self.reason, self.details = (
            QLabel(),
            label(role="heading"),
            label(wrap=True),
            label(role="muted", wrap=True),
        )
        self.word.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.reason.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._mark.setFixedWidth(28)
        self.bar = progress_bar("Progress of the run")
        self.bar.setMaximumWidth(420)
        for text in (self.reason, self.details):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setLayout(
            row(self._mark, (column(row(self.word, (self.reason, 1)), self.details, self.bar, spacing=1), 1))
        )

    def show_message(self, text: str) -> None:
        self._show("info", "", text, "", None)

    def show_progress(self, stage: str, fraction: float) -> None:
        self._show("play", "", f"{stage}…", "", fraction)

    def show_run(self, run: Run, errors: Errors | None, credit: str, stale: str) -> None:
        """`stale` says what has changed since the run; `credit` whose ground truth the errors are against."""
        verdict = str(run.assessment.verdict)
        survey, mm = run.trusted_survey, run.mm_per_reference_pixel
        facts = [
            stale,
            describe_survey(survey, mm) if survey else "",
            f"{describe_errors(errors, mm)} · against {credit}"
            if errors
            else f"{run.assessment.overlap:.0%} of the SLO overlaps",
            "made by hand" if run.manual else f"{run.seconds:.2f} s",
        ]
        self._show(verdict, f"{run.assessment.title}.", run.assessment.reason, " · ".join(filter(None, facts)), None)
        self.details.setStyleSheet(f"color: {COLOURS['check']}" if stale else "")
        self.setToolTip(
            "".join(tooltip(f"{name}: {text}") for name, text in describe_run(run))
            + tooltip(_ERROR_NAMES if errors else "")
        )

    def _show(self, mark: str, word: str, reason: str, details: str, fraction: float | None) -> None:
        if (word, reason) != (self.word.text(), self.reason.text()):
            self._mark.setPixmap(icon(mark).pixmap(24, 24))
            self.word.setStyleSheet(f"color: {COLOURS.get(mark, COLOURS['text'])}")
            self.setAccessibleDescription(f"{word} {reason}")
        for widget, text in ((self.word, word), (self.reason, reason), (self.details, details)):
            widget.setText(text)
            widget.setVisible(bool(text))
        self.bar.setVisible(fraction is not None)
        self.bar.setValue(round(1000 * (fraction or 0)))
        self.setToolTip("")


class Replay(QWidget):
    """`moved` carries the steps up to the moment shown, or None at the end of the run."""

    moved = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._steps: Steps | None = None
        self._position = 0.0
        self.play = action(self, "Re&play the run", self._toggle, "Ctrl+P", "play", "Replay the run, or pause")
        self.position = slider("Moment of the run", 1, 1, 1, "Drag to any evaluation of the run")
        self.speed = combo("Speed of the replay", _SPEEDS)
        self.speed.setFixedWidth(76)
        choose(self.speed, 1.0)
        self.moment = ""
        self._clock, self._timer = QElapsedTimer(), QTimer(self, interval=33)
        self._timer.timeout.connect(self._advance)
        self.position.valueChanged.connect(self._announce)
        self.position.sliderPressed.connect(self._pause)
        self.setLayout(row(tool_button(self.play), label("Replay", "muted"), (self.position, 1), self.speed))
        self.show_steps(None)

    def show_steps(self, steps: Steps | None) -> None:
        self._pause()
        self._steps = steps if steps is not None and len(steps) > 1 else None
        self.position.blockSignals(True)
        self.position.setMaximum(len(self._steps) if self._steps else 1)
        self.position.setValue(self.position.maximum())
        self.position.blockSignals(False)
        self.setEnabled(self._steps is not None)
        self.play.setEnabled(self._steps is not None)
        self.moment = ""

    def _toggle(self) -> None:
        if self._timer.isActive():
            self._pause()
            return
        self._position = self.position.value() % self.position.maximum()
        self.play.setIcon(icon("pause"))
        self._clock.start()
        self._timer.start()

    def _pause(self) -> None:
        self._timer.stop()
        self.play.setIcon(icon("play"))

    def _advance(self) -> None:
        self._position += (
            self._clock.restart() / 1000 * self.speed.currentData() * self.position.maximum() / _REPLAY_SECONDS
        )
        self.position.setValue(int(self._position))
        if self._position >= self.position.maximum():
            self._pause()

    def _announce(self, count: int) -> None:
        if self._steps is not None:
            so_far = self._steps.up_to(count)
            self.moment = f"Step {count:,} of {len(self._steps):,}: {so_far.stages[-1].name if so_far.stages else ''}"
            self.moved.emit(so_far if count < len(self._steps) else None)
