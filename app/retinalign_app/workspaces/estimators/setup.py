"""What a comparison is of: the estimators, and the conditions that they share."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QFormLayout, QFrame, QGridLayout, QWidget

from retinalign.density.rules import RULES
from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.registration.capture import Capture
from retinalign.registration.capture_trial import MAX_STARTS
from retinalign.registration.choices import all_choices
from retinalign.registration.settings import Settings
from retinalign_app.widgets.controls import action, choose, column, combo, label, number, row, slider, tool_button
from retinalign_app.widgets.tables import TickList

_SETS = {"Rules": list(RULES), "Legg's 22": list(LEGG_ESTIMATORS), "None": []}
_FIRST_TICKS = ("scott", "freedman-diaconis", "sturges", "fixed:256", "fixed:32", "fixed:8")
_MAX_VARIANCE = 0.8


class Setup(QFrame):
    """`changed` follows the conditions, and not the ticks."""

    changed = Signal()

    def __init__(self, run_button: QWidget) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.setMinimumWidth(270)
        choices = all_choices()
        self.lists = {name: combo(name.capitalize(), choices[name]) for name in ("preset", "optimizer", "measure")}
        choose(self.lists["preset"], "legg")
        self.estimators = TickList("Estimators", choices["estimator"])
        self.estimators.tick(_FIRST_TICKS)
        self.noise = slider("Noise", 0, 100, 0, "Gaussian noise on the SLO; its variance is on a 0-1 scale")
        self.blur = slider("Blur", 0, 60, 0, "Gaussian blur of the SLO, after the noise")
        self.starts = number("Starts", 8, MAX_STARTS, 0, 8, "How many starts each estimator is run from")
        self.seed = number("Seed", 0, 2**31, 0, 1, "Another seed gives other starts, the same for all estimators")
        self.starts.setValue(64)
        self._amounts = label(role="muted"), label(role="muted")
        form, degrading = QFormLayout(), QGridLayout()
        for box in self.lists.values():
            form.addRow(box.accessibleName(), box)
        form.addRow("Starts", row((self.starts, 1), label("Seed"), (self.seed, 1)))
        for line, (control, amount) in enumerate(zip((self.noise, self.blur), self._amounts, strict=True)):
            amount.setFixedWidth(62)
            for place, widget in enumerate((label(control.accessibleName()), control, amount)):
                degrading.addWidget(widget, line, place)
        sets = [
            tool_button(action(self, name, partial(self.estimators.tick, names), tip=f"Tick: {name}"), flat=False)
            for name, names in _SETS.items()
        ]
        side = column(row(label("Tick"), None, *sets, spacing=4), (self.estimators, 1), run_button, margin=10)
        side.insertLayout(0, form)
        side.insertLayout(3, degrading)
        self.setLayout(side)
        self.lists["preset"].currentIndexChanged.connect(self._apply_preset)
        for box in self.lists.values():
            box.currentIndexChanged.connect(self._announce)
        for field in (self.noise, self.blur, self.starts, self.seed):
            field.valueChanged.connect(self._announce)
        self._announce()

    @property
    def degradation(self) -> tuple[float, float]:
        """The noise's variance, which grows slowly at first, and the blur's σ."""
        return _MAX_VARIANCE * (self.noise.value() / 100) ** 3, self.blur.value() / 10

    def settings(self) -> Settings:
        return Settings.of(**{name: box.currentData() for name, box in self.lists.items()})

    def show_conditions(self, captures: Sequence[Capture]) -> None:
        """Those of a stored comparison, without announcing a change."""
        first = captures[0]
        with QSignalBlocker(self):
            for name, box in self.lists.items():
                choose(box, getattr(first.settings, name))
            self.noise.setValue(round(100 * (first.noise / _MAX_VARIANCE) ** (1 / 3)))
            self.blur.setValue(round(10 * first.blur))
            self.starts.setValue(len(first.attempts))
            self.seed.setValue(first.seed)
            self.estimators.tick([each.settings.estimator for each in captures])

    def _apply_preset(self) -> None:
        usual = Settings.of(self.lists["preset"].currentData())
        choose(self.lists["optimizer"], usual.optimizer)
        choose(self.lists["measure"], usual.measure)

    def _announce(self) -> None:
        variance, sigma = self.degradation
        self._amounts[0].setText(f"σ² {variance:.2g}" if variance >= 1e-4 else "σ² 0")
        self._amounts[1].setText(f"σ {sigma:.1f} px")
        self.changed.emit()
