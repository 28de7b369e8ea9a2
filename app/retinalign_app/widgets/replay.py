"""Playing a run again, and going to any moment of it."""

from PySide6.QtCore import QElapsedTimer, QTimer, Signal
from PySide6.QtWidgets import QWidget

from retinalign.registration.trace import Steps
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, choose, combo, label, row, slider, tool_button

# A whole replay takes this long at normal speed, however short the run was.
_REPLAY_SECONDS = 6
_SPEEDS = ((0.1, "0.1×"), (0.25, "0.25×"), (1.0, "1×"), (3.0, "3×"))


class Replay(QWidget):
    """`moved` carries the steps up to the moment shown, or None at the end of the run."""

    moved = Signal(object)

    def __init__(self, keys: str | None = "Ctrl+K") -> None:
        super().__init__()
        self._steps: Steps | None = None
        self._position = 0.0
        self.play = action(self, "Re&play the run", self._toggle, keys, "play", "Replay the run, or pause")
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
