"""The settings that a study crosses, and what it writes."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.registration.choices import all_choices
from retinalign.registration.settings import Settings
from retinalign.study.grid import cross
from retinalign_app.widgets.controls import action, check_box, column, label, row, tool_button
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
_MOST_LINES = 6


class PlanPanel(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.lists = {name: TickList(title, all_choices().get(name, _PYRAMID)) for name, title in _TITLES.items()}
        self.save_images = check_box(
            "Write the registered images", "Into the images folder of the study, except for failures"
        )
        self.names = check_box(
            "Name the pairs in the report", "File names may identify patients, so the report uses numbers by default"
        )
        self.quick_actions = [
            action(self, name, partial(self.apply, plan), tip=tip) for name, (tip, plan) in _QUICK_PLANS.items()
        ]
        self._given: Sequence[Settings] = ()
        parts = {}
        for name, ticks in self.lists.items():
            line_height = self.fontMetrics().height() + 4
            lines = ticks.count() if ticks.count() <= 4 else 4 if name == "measure" else _MOST_LINES
            ticks.setMinimumHeight(lines * line_height + 4)
            if name != "estimator":
                ticks.setMaximumHeight(max(lines, 3) * line_height + 4)
            ticks.itemChanged.connect(self._edited)
            parts[name] = column(label(_TITLES[name], "muted"), ticks, spacing=2)
        self.setLayout(
            column(
                row(label("Settings", "heading"), None, *map(tool_button, self.quick_actions), spacing=0),
                label("Every combination is run. A list with no tick is left to the preset.", "muted", wrap=True),
                row((parts["preset"], 1), (parts["pyramid"], 1)),
                row((parts["optimizer"], 1), (parts["measure"], 1)),
                (parts["estimator"], 1),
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

    def show_settings(self, settings: Sequence[Settings]) -> None:
        """An earlier study's. They are run as they are, even if ticks cannot say all of them, until a tick changes."""
        plan = {"preset": [each.preset for each in settings]}
        for name in set(_TITLES) - {"preset"}:
            if any(getattr(each, name) != getattr(Settings.of(each.preset), name) for each in settings):
                values = [getattr(each, name) for each in settings]
                plan[name] = [("on" if value else "off") if isinstance(value, bool) else value for value in values]
        self.apply(plan)
        self._given = settings

    def _edited(self) -> None:
        self._given = ()
        self.changed.emit()

    @property
    def count(self) -> int:
        total = 1
        for ticks in self.lists.values():
            total *= len(ticks.ticked) or 1
        return len(self._given) or total

    def settings(self) -> tuple[Settings, ...]:
        ticked = {name: ticks.ticked for name, ticks in self.lists.items()}
        return tuple(self._given) or cross(**ticked | {"pyramid": [word == "on" for word in ticked["pyramid"]]})
