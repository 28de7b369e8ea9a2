"""The settings of a run: three in view, and every choice of both papers under More."""

from typing import Any, get_args

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QFormLayout, QLabel, QToolButton, QWidget

from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping
from retinalign.images.prepared import Channel
from retinalign.images.region import Region
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.registration.choices import all_choices, estimator_groups
from retinalign.registration.settings import RANGE_LIMITS, Settings
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import check_box, column, combo, frame, label, named, number, row
from retinalign_app.widgets.grouped_combo import GroupedCombo

_TITLES = {
    "preset": "Preset",
    "estimator": "Binning rule",
    "optimizer": "Optimizer",
    "measure": "Measure",
    "model": "Model",
    "values": "Values",
    "start": "Start",
}
_IN_VIEW = ("preset", "estimator", "optimizer")
_GIVEN = "given"
_PYRAMIDS = {"As needed": None, "On": True, "Off": False}
_SWITCHES = {
    "local": (
        "Fit locally after the global model",
        "Follow what no global model can, with a smooth field. It applies to the automatic model",
    ),
    "share_bins": (
        "Share samples between bins",
        "Share each sample linearly between the nearest bins, for a smooth surface",
    ),
    "rebin": (
        "Rebin at each pose",
        "Apply the binning rule afresh to the fundus at every evaluation, as Legg et al. did",
    ),
    "match_vessels": (
        "Fit a given start to the vessels",
        "Match vessels around a given pose before the optimizer runs",
    ),
}
# Title, decimals, and the range first offered.
_RANGES = {
    "angle_range": ("Angle (°)", 1, (-25, 25)),
    "shift_range": ("Shift (px)", 0, (-20, 20)),
    "scale_range": ("Scale (×)", 2, (0.7, 1.4)),
    "shear_range": ("Shear (°)", 1, (0, 0)),
}


class SettingsForm(QWidget):
    """`settings` is None while the choices are at odds; the form then says why."""

    changed = Signal()
    more_toggled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.settings: Settings | None = Settings()
        self.regions: dict[str, tuple[Region, ...]] = {}
        self._given: Mapping | None = None
        self._filling = False
        self.lists = {
            name: combo(
                title,
                all_choices()[name],
                f"{title}: see the line below",
                GroupedCombo(estimator_groups()) if name == "estimator" else None,
            )
            for name, title in _TITLES.items()
        }
        self._summaries = {name: label(role="muted", wrap=True) for name in _TITLES}
        self._pyramid = combo(
            "Pyramid", [(text, text) for text in _PYRAMIDS], "Work from quarter size, through half, to full"
        )
        channels = [(name, name.capitalize()) for name in get_args(Channel)]
        self._channels = {
            f"{side}_channel": combo(
                f"{role} channel", channels, "The channel to compare; Auto takes green from a photograph"
            )
            for side, role in (("reference", "Fundus"), ("floating", "SLO"))
        }
        self._scale = number("Scale", 0, 100, 4, 0.01, "Fundus pixels per SLO pixel, if known")
        self._scale.setSpecialValueText("Not given")
        self._seed = number("Seed", 0, 2**31, 0, 1, "Annealing repeats exactly under the same seed")
        self._switches = {name: check_box(*texts) for name, texts in _SWITCHES.items()}
        self._ranges = {
            name: (
                check_box(title, "Set this range of the grid; otherwise it suits the start"),
                number(f"{title}, from", *RANGE_LIMITS[name], decimals, 10**-decimals * 5),
                number(f"{title}, to", *RANGE_LIMITS[name], decimals, 10**-decimals * 5),
            )
            for name, (title, decimals, _) in _RANGES.items()
        }
        self._problem = label(role="warning", wrap=True)
        self._lay_out()
        self.show_settings(Settings())
        self.lists["preset"].currentIndexChanged.connect(self._apply_preset)
        for box in (*list(self.lists.values())[1:], self._pyramid, *self._channels.values()):
            box.currentIndexChanged.connect(self._read)
        for field in (self._scale, self._seed, *(each for _, *ends in self._ranges.values() for each in ends)):
            field.valueChanged.connect(self._read)
        for switch in (*self._switches.values(), *(used for used, _, _ in self._ranges.values())):
            switch.toggled.connect(self._read)

    def _lay_out(self) -> None:
        def choice(name: str) -> Any:
            title = label(_TITLES[name])
            title.setFixedWidth(82)
            return column(row(title, (self.lists[name], 1)), self._summaries[name], spacing=2)

        rest = QFormLayout()
        for field in (self._pyramid, self._scale, self._seed, *self._channels.values()):
            rest.addRow(field.accessibleName(), field)
        self._grid = frame(
            column(label("Ranges of the grid", "heading"), *(row(*parts, spacing=4) for parts in self._ranges.values()))
        )
        for used, *_ in self._ranges.values():
            used.setFixedWidth(88)
        hidden = [choice(name) for name in _TITLES if name not in _IN_VIEW]
        self._more = frame(column(*hidden, *self._switches.values()))
        self._more.layout().addItem(rest)  # type: ignore[union-attr]
        self._more.hide()
        self.more_button = named(QToolButton(), "More settings", "Every choice of both papers")
        self.more_button.setText("More")
        self.more_button.setProperty("role", "flat")
        self.more_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.more_button.setIcon(icon("next"))
        self.more_button.clicked.connect(self._toggle_more)
        self.setLayout(
            column(*map(choice, _IN_VIEW), self._problem, self._grid, row(self.more_button, None), self._more, None)
        )

    def _toggle_more(self) -> None:
        self._more.setVisible(self._more.isHidden())
        self.more_button.setIcon(icon("next" if self._more.isHidden() else "down"))
        self.more_toggled.emit()

    def show_settings(self, settings: Settings) -> None:
        self._filling = True
        self._given = settings.start if isinstance(settings.start, Mapping) else None
        self.regions = {"reference_regions": settings.reference_regions, "floating_regions": settings.floating_regions}
        starts = self.lists["start"]
        starts.removeItem(starts.findData(_GIVEN))
        if self._given is not None:
            starts.addItem("A given pose", _GIVEN)
        for name, box in (self.lists | self._channels).items():
            _select(box, _GIVEN if name == "start" and self._given else getattr(settings, name))
        self._pyramid.setCurrentIndex(list(_PYRAMIDS.values()).index(settings.pyramid))
        self._scale.setValue(settings.scale or 0)
        self._seed.setValue(settings.seed)
        for name, switch in self._switches.items():
            switch.setChecked(getattr(settings, name))
        for name, (used, *ends) in self._ranges.items():
            used.setChecked(getattr(settings, name) is not None)
            *_, offered = _RANGES[name]
            for end, value in zip(ends, getattr(settings, name) or offered, strict=True):
                end.setValue(value)
        self._filling = False
        self._announce(settings)

    def forget_pair(self) -> None:
        """Drop what made sense only for the previous images."""
        self.regions = {}
        self._scale.setValue(0)
        starts = self.lists["start"]
        if starts.currentData() == _GIVEN:
            _select(starts, Settings.of(self.lists["preset"].currentData()).start)
        starts.removeItem(starts.findData(_GIVEN))
        self._read()

    def set_regions(self, regions: dict[str, tuple[Region, ...]]) -> None:
        self.regions = regions
        self._read()

    def _apply_preset(self) -> None:
        if not self._filling:
            kept = {**self.regions, "scale": self._scale.value() or None}
            self.show_settings(Settings.of(self.lists["preset"].currentData(), **kept))

    def _read(self) -> None:
        if self._filling:
            return
        values: dict[str, Any] = {name: box.currentData() for name, box in (self.lists | self._channels).items()}
        values |= {name: switch.isChecked() for name, switch in self._switches.items()}
        values |= {
            name: (low.value(), high.value()) for name, (used, low, high) in self._ranges.items() if used.isChecked()
        }
        values |= {"pyramid": _PYRAMIDS[self._pyramid.currentData()], "scale": self._scale.value() or None}
        values |= {"start": self._given} if values["start"] == _GIVEN else {}
        values |= self.regions
        try:
            self._announce(Settings(**values, seed=int(self._seed.value())).runnable())
        except SettingsError as error:
            self._announce(None, str(error))

    def _announce(self, settings: Settings | None, problem: str = "") -> None:
        self.settings = settings
        self._problem.setText(problem)
        self._problem.setVisible(bool(problem))
        for name, summary in self._summaries.items():
            _explain(summary, name, self.lists[name].currentData())
        optimizer = OPTIMIZERS.get(self.lists["optimizer"].currentData())
        self._grid.setVisible(optimizer is not None and optimizer.is_grid)
        for used, *ends in self._ranges.values():
            for end in ends:
                end.setEnabled(used.isChecked())
        self.changed.emit()


def _select(box: QComboBox, value: object) -> None:
    """A run from a script may use a value that the list does not offer, such as fixed:48."""
    if box.findData(value) < 0:
        box.addItem(str(value), value)
    box.setCurrentIndex(box.findData(value))


def _explain(summary: QLabel, setting: str, value: str) -> None:
    otherwise = "A pose from a click on the surface, or from Ground truth." if value == _GIVEN else ""
    summary.setText(next((choice.summary for choice in all_choices()[setting] if choice.name == value), otherwise))
