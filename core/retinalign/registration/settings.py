"""The settings of a run, and the presets that fill them in."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

from retinalign.density.table import find_estimator
from retinalign.errors import SettingsError
from retinalign.geometry.models import MODELS
from retinalign.geometry.transform import Transform
from retinalign.images.prepared import Channel, Region
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.scoring.measures import find_measure

Range = tuple[float, float]

STARTS = {
    "search": "Find the start from the pattern of the vessels.",
    "centre": "Start with the SLO centred on the fundus, as the papers do.",
}
VALUES = {
    "flattened": "Compare local contrast, with the illumination removed.",
    "raw": "Compare grey values as they are, as the papers do.",
}
AUTO_MODEL_SUMMARY = "The simplest model that fits the vessels about as well as any."
SCALE_LIMITS = (0.01, 100.0)


@dataclass(frozen=True)
class Preset:
    """`values` are the settings that the preset fills in; the flags are parts of its protocol."""

    name: str
    label: str
    summary: str
    values: dict[str, Any]
    # Compare whole frames at the papers' size, not fields of view at the best resolution.
    paper_frames: bool = False
    # Try a fixed list of angles, moving only the shift, and keep the SLO inside the fundus frame.
    sweeps_angles: bool = False
    default_scale: float | None = None


_PAPER = {"start": "centre", "values": "raw", "pyramid": True, "share_bins": False, "match_vessels": False}
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("automatic", "Automatic", "Finds the pose from the vessels, then settles it by MI.", {}),
        Preset(
            "legg",
            "Legg et al.",
            "The 2013 protocol: rigid, from the centre, within ±3°. It often fails, as the paper reports.",
            _PAPER | {"model": "rigid", "rebin": True},
            paper_frames=True,
            sweeps_angles=True,
        ),
        Preset(
            "rajwade",
            "Rajwade et al.",
            "The 2006 protocol: isocontour MI on an exhaustive affine grid, from the centre.",
            _PAPER | {"estimator": "isocontour:128", "optimizer": "exhaustive", "model": "affine"},
            paper_frames=True,
            default_scale=1.0,
        ),
    )
}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result. Make one with `Settings.of`, which applies the preset."""

    preset: str = "automatic"
    estimator: str = "scott"
    measure: str = "mi"
    optimizer: str = "simplex"
    model: str = "auto"
    start: Literal["search", "centre"] | Transform = "search"
    values: Literal["flattened", "raw"] = "flattened"
    pyramid: bool | None = None
    scale: float | None = None
    seed: int = 0
    share_bins: bool = True
    rebin: bool = False
    match_vessels: bool = True
    angle_range: Range | None = None
    shift_range: Range | None = None
    scale_range: Range | None = None
    shear_range: Range | None = None
    reference_channel: Channel = "auto"
    floating_channel: Channel = "auto"
    reference_regions: tuple[Region, ...] = ()
    floating_regions: tuple[Region, ...] = ()

    @classmethod
    def of(cls, preset: str = "automatic", **changes: Any) -> "Settings":
        """A preset's settings with some changed. None leaves a setting to the preset."""
        _require_one_of("preset", preset, PRESETS)
        for name in changes:
            _require_one_of("setting", name, [field.name for field in dataclasses.fields(cls)])
        given: dict[str, Any] = {
            name: tuple(v) if isinstance(v, list) else v for name, v in changes.items() if v is not None
        }
        return cls(preset, **PRESETS[preset].values | given)

    def __post_init__(self) -> None:
        _require_one_of("preset", self.preset, PRESETS)
        find_estimator(self.estimator)
        find_measure(self.measure)
        _require_one_of("optimizer", self.optimizer, OPTIMIZERS)
        _require_one_of("model", self.model, ["auto", *MODELS])
        _require_one_of("kind of values", self.values, VALUES)
        for channel in (self.reference_channel, self.floating_channel):
            _require_one_of("channel", channel, get_args(Channel))
        if not isinstance(self.start, Transform):
            _require_one_of("start", self.start, STARTS)
        if self.scale is not None and not SCALE_LIMITS[0] <= self.scale <= SCALE_LIMITS[1]:
            raise SettingsError(f"The scale, in fundus pixels per SLO pixel, must be 0.01 to 100, not {self.scale}.")
        if self.seed < 0 or self.seed != int(self.seed):
            raise SettingsError(f"The seed must be a whole number from 0 up, not {self.seed}.")
        for name in ("angle_range", "shift_range", "scale_range", "shear_range"):
            _require_range(name, getattr(self, name))
        if OPTIMIZERS[self.optimizer].is_grid and self.model != "auto" and MODELS[self.model].degree > 1:
            raise SettingsError(
                f"An exhaustive grid over the {self.model} model's {2 * MODELS[self.model].points_needed} parameters "
                "would take days: choose another optimizer, or a model no richer than affine."
            )

    @property
    def protocol(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def starts_near(self) -> bool:
        """Whether the vessels place the start, so that the measure has only to settle it."""
        return self.start == "search" or (isinstance(self.start, Transform) and self.match_vessels)

    @property
    def label(self) -> str:
        """The estimator and optimizer, then whatever else differs from the preset."""
        usual = Settings.of(self.preset)
        parts = [find_estimator(self.estimator).label, OPTIMIZERS[self.optimizer].label.lower()]
        others = {
            "measure": find_measure(self.measure).label,
            "model": self.model,
            "values": f"{self.values} values",
            "pyramid": "pyramid" if self.pyramid else "no pyramid",
            "start": f"from the {self.start}" if isinstance(self.start, str) else "from a given pose",
            "seed": f"seed {self.seed}",
        }
        parts += [text for name, text in others.items() if getattr(self, name) != getattr(usual, name)]
        return f"{self.protocol.label}: {', '.join(parts)}"


def _require_one_of(kind: str, name: object, choices: Any) -> None:
    if not isinstance(name, str) or name not in choices:
        raise SettingsError(f"There is no {kind} called {name!r}: choose from {', '.join(choices)}.")


def _require_range(name: str, limits: Range | None) -> None:
    if limits is None:
        return
    if len(limits) != 2 or not all(map(math.isfinite, limits)) or limits[0] > limits[1]:
        raise SettingsError(f"The {name.replace('_', ' ')} must be two finite numbers, the lower first.")
    if name == "scale_range" and limits[0] <= 0:
        raise SettingsError("The scale range holds factors, which must be above 0.")
