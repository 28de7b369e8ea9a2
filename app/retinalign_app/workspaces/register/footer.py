"""Under the overlay: the verdict or the progress."""

import dataclasses

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

from retinalign.display.errors import describe_survey
from retinalign.display.report import describe_errors, describe_run
from retinalign.geometry.accuracy import TransformErrors
from retinalign.geometry.mapping import Mapping
from retinalign.registration.result import Run
from retinalign.registration.settings import Settings
from retinalign.version import ALGORITHM_VERSION
from retinalign_app.theme import COLOURS, icon
from retinalign_app.widgets.controls import (
    column,
    label,
    progress_bar,
    row,
    tooltip,
)

_ERROR_NAMES = "T is the error at the SLO's centre, R that of its angle, and Regerr the mean error at its corners."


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

    def show_run(self, run: Run, errors: TransformErrors | None, credit: str, stale: str) -> None:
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


def staleness(run: Run, settings: Settings | None, images_differ: bool) -> str:
    """What has changed since the run, if anything."""
    own = run.settings
    # A start from a click or from Ground truth is not a setting that the user changed.
    if settings and isinstance(own.start, Mapping):
        kept = ("start", "match_vessels", "local", *("keep_shape", "model", "pyramid") * own.keep_shape)
        settings = dataclasses.replace(settings, **{name: getattr(own, name) for name in kept})
    causes = {
        "Out of date: the images have changed": images_differ,
        "Made by another version: register again to check it as this one does": run.algorithm_version
        != ALGORITHM_VERSION,
        "The settings have changed since this run": not run.manual and own != settings,
    }
    return next((text for text, applies in causes.items() if applies), "")
