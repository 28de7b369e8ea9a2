"""The settings that a study crosses, and what it writes."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.errors import SettingsError
from retinalign.registration.choices import all_choices
from retinalign.registration.settings import PRESETS, Settings
from retinalign.study.grid import cross, other_tool
from retinalign_app.widgets.controls import action, check_box, choose, column, combo, label, row, tool_button
from retinalign_app.widgets.tables import TickList

_TITLES = {
    "preset": "Presets",
    "pyramid": "Pyramid",
    "measure": "Measures",
    "optimizer": "Optimizers",
    "estimator": "Estimators",
}
_PYRAMID = (("on", "On", "From quarter size, through half, to full"), ("off", "Off", "Full size only"))
_TABLE_1 = {"preset": ["legg"], "estimator": list(LEGG_ESTIMATORS)}
_QUICK_PLANS: dict[str, tuple[str, dict[str, list[str]]]] = {
    "Default": ("The automatic preset alone", {"preset": ["automatic"]}),
    "Table 1": ("Legg's 22 estimators, with MI, simplex and a pyramid", _TABLE_1),
    "Full grid": (
        "Legg's 22 estimators in all 8 scenarios",
        _TABLE_1 | {"pyramid": ["on", "off"], "measure": ["mi", "nmi"], "optimizer": ["simplex", "annealing"]},
    ),
}


class PlanPanel(QWidget):
    changed = Signal()

    def __init__(self, choose_folder: Callable[[], Path | None]) -> None:
        super().__init__()
        self._choose_folder, self._tools = choose_folder, list[Settings]()
        self.lists = {name: TickList(title, all_choices().get(name, _PYRAMID)) for name, title in _TITLES.items()}
        self.save_images = check_box(
            "Write the registered images", "Into the images folder of the study, except for failures"
        )
        self.names = check_box(
            "Name the pairs in the report", "File names may identify patients, so the report uses numbers by default"
        )
        kinds = (
            ("runs", "One run a pair", "Register each pair once"),
            ("capture", "Capture maps", "Run each pair from 64 starts around its ground truth"),
        )
        self.kind, self.baseline = (
            combo("Kind of study", kinds),
            combo("Baseline", [], "Chosen before the run: every other setting is compared with it"),
        )
        self.extras = {
            name: check_box(each.label, each.summary) for name, each in PRESETS.items() if not each.optimises
        }
        self.tool = check_box(
            "Another tool's transforms…", "From a folder of ITK files, matrices or mapped points, named after the pairs"
        )
        self.tool.clicked.connect(self._choose_tool)
        for box in self.extras.values():
            box.toggled.connect(self._edited)
        self.kind.currentIndexChanged.connect(self._follow_kind)
        self.quick_actions = [
            action(self, name, partial(self.apply, plan), tip=tip) for name, (tip, plan) in _QUICK_PLANS.items()
        ]
        self._given: Sequence[Settings] = ()
        parts = {}
        for name, ticks in self.lists.items():
            line_height = self.fontMetrics().height() + 4
            lines = min(ticks.count(), 3 if name == "estimator" else 4)
            ticks.setMinimumHeight(lines * line_height + 4)
            if name == "estimator":
                ticks.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
            else:
                ticks.setMaximumHeight(max(lines, 3) * line_height + 4)
            ticks.itemChanged.connect(self._edited)
            parts[name] = column(label(_TITLES[name], "muted"), (ticks, 1), spacing=2)
        self.setLayout(
            column(
                row(label("Settings", "heading"), None, *map(tool_button, self.quick_actions), spacing=0),
                self.kind,
                label("Every combination is run. A list with no tick is left to the preset.", "muted", wrap=True),
                row((parts["preset"], 1), (parts["pyramid"], 1)),
                row((parts["optimizer"], 1), (parts["measure"], 1)),
                (parts["estimator"], 1),
                row(*self.extras.values(), None),
                self.tool,
                row(label("Baseline"), (self.baseline, 1)),
                self.save_images,
                self.names,
                spacing=5,
            )
        )
        self.apply(_QUICK_PLANS["Default"][1])

    def apply(self, plan: dict[str, list[str]]) -> None:
        self.blockSignals(True)
        for name, ticks in self.lists.items():
            ticks.tick(plan.get(name, ()))
        self.blockSignals(False)
        self._edited()

    def show_settings(self, settings: Sequence[Settings], baseline: int) -> None:
        """An earlier study's. They are run as they are, even if ticks cannot say all of them, until a tick changes."""
        plan = {"preset": [each.preset for each in settings]}
        for name in set(_TITLES) - {"preset"}:
            if any(getattr(each, name) != getattr(Settings.of(each.preset), name) for each in settings):
                values = [getattr(each, name) for each in settings]
                plan[name] = [("on" if value else "off") if isinstance(value, bool) else value for value in values]
        self.apply(plan)
        choose(self.kind, "runs")
        self._given = settings
        self._list_baselines()
        self.baseline.setCurrentIndex(baseline)

    @property
    def is_capture(self) -> bool:
        return bool(self.kind.currentData() == "capture")

    def _follow_kind(self) -> None:
        for box in (*self.extras.values(), self.tool, self.save_images, self.names):
            box.setEnabled(not self.is_capture)
        if self.is_capture and self.lists["preset"].ticked == ["automatic"]:
            self.lists["preset"].tick(["legg"])
        self._edited()

    def _choose_tool(self, is_wanted: bool) -> None:
        folder = self._choose_folder() if is_wanted else None
        self._tools = [other_tool(folder)] if folder else []
        self.tool.setChecked(bool(folder))
        self._edited()

    def _edited(self) -> None:
        self._given = ()
        if not self.signalsBlocked():
            self._list_baselines()
        self.changed.emit()

    def _list_baselines(self) -> None:
        """The choice stays while its setting does."""
        chosen = self.baseline.currentText()
        self.baseline.clear()
        with contextlib.suppress(SettingsError):  # Run says what is wrong
            self.baseline.addItems([each.label for each in self.settings()])
        self.baseline.setCurrentIndex(max(self.baseline.findText(chosen), 0))

    @property
    def count(self) -> int:
        return self.baseline.count()

    def settings(self) -> tuple[Settings, ...]:
        ticked = {name: ticks.ticked for name, ticks in self.lists.items()}
        crossed = cross(**ticked | {"pyramid": [word == "on" for word in ticked["pyramid"]]})
        extras = [*(Settings.of(name) for name, box in self.extras.items() if box.isChecked()), *self._tools]
        return tuple(self._given) or (*crossed, *(() if self.is_capture else extras))
