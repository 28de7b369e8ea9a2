"""The settings of a run, and the presets that fill them in."""

import dataclasses
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, get_args

import numpy as np

from retinalign.additions import Addition, added
from retinalign.density.table import find_estimator
from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping, as_mapping
from retinalign.geometry.models import MODELS
from retinalign.images.prepared import Channel
from retinalign.images.region import Region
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
AUTO_MODEL_SUMMARY = "The simplest model that fits the vessels, then a local field where that fits better."
SCALE_LIMITS = (0.01, 100.0)
RANGE_LIMITS: dict[str, Range] = {
    "angle_range": (-180, 180),
    "shift_range": (-9999, 9999),
    "scale_range": (0.1, 10),
    "shear_range": (-45, 45),
}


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
    # A baseline for studies ends where it starts, whatever the estimator and the optimizer.
    optimises: bool = True


_PAPER = {
    "start": "centre",
    "values": "raw",
    "pyramid": True,
    "share_bins": False,
    "match_vessels": False,
    "local": False,
}
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("automatic", "Automatic", "Finds the pose from the vessels, then settles it by MI.", {}),
        Preset(
            "legg",
            "Legg et al.",
            "The paper's protocol: rigid, from the centre, within ±3°. It often fails, as the paper reports.",
            _PAPER | {"model": "rigid", "rebin": True},
            paper_frames=True,
            sweeps_angles=True,
        ),
        Preset(
            "rajwade",
            "Rajwade et al.",
            "The paper's protocol: isocontour MI on an exhaustive affine grid, from the centre.",
            _PAPER | {"estimator": "isocontour:128", "optimizer": "exhaustive", "model": "affine"},
            paper_frames=True,
            default_scale=1.0,
        ),
        Preset(
            "none",
            "No registration",
            "The SLO centred on the fundus, where the papers' protocols start.",
            {"start": "centre", "model": "similarity", "local": False},
            optimises=False,
        ),
        Preset(
            "vessels", "Vessels only", "The pose from the vessels, before any MI.", {"local": False}, optimises=False
        ),
    )
}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result. Each field is also an option of `register`.

    Make one with `Settings.of`, which applies the preset. `retinalign methods` lists the names of the methods.

    Parameters
    ----------
    preset : {"automatic", "legg", "rajwade", "none", "vessels"}
        The protocol, which also sets the defaults of the other fields. The last two are baselines for studies.
    estimator : str
        A binning rule or an estimator of the joint distribution, such as "scott", "fixed:32" or "isocontour:64".
    measure : str
        The measure of similarity, such as "mi" or "nmi".
    optimizer : {"simplex", "annealing", "powell", "exhaustive"}
        What moves the pose to the measure's best value.
    model : {"auto", "translation", "rigid", "similarity", "affine", "quadratic", "radial", "cubic"}
        The kind of transform. A named one stays global, and those up to "affine" have a matrix.
    start : {"search", "centre"}, Mapping or (3, 3) array
        Find the start from the vessels, centre the SLO on the fundus, or begin at this mapping from SLO to fundus.
    values : {"flattened", "raw"}
        Compare local contrast, or grey values as they are.
    pyramid : bool or None
        Whether to optimise at a quarter and at half size first. None does so unless the vessels placed the start.
    scale : float or None
        Fundus pixels per SLO pixel. "rigid" and "translation" keep it, and the search tries it first.
    seed : int
        For annealing.
    share_bins : bool
        Whether a value is shared linearly between the two nearest bins.
    rebin : bool
        Whether the binning rule is applied afresh at each pose.
    match_vessels : bool
        Whether a given start is fitted to the vessels before the optimizer runs.
    angle_range, shear_range : (low, high) or None
        In degrees about the start, for "exhaustive". `angle_range` also bounds the angles that "legg" tries.
    shift_range, scale_range : (low, high) or None
        In fundus pixels and as factors, about the start, for "exhaustive".
    reference_channel, floating_channel : {"auto", "luminance", "red", "green", "blue"}
        The channel of the fundus and of the SLO that is compared.
    reference_regions, floating_regions : tuple of Region
        Parts of the fundus and of the SLO to keep or to leave out, in their own pixels.
    local : bool
        Whether the local stage follows the "auto" model.
    keep_shape : bool
        Whether a given start is only moved as a whole, and keeps any curves that the model lacks.
    tool : str
        A folder of another program's transforms, which a study measures in place of registering; see `other_tool`.

    Methods
    -------
    of, changed
    """

    preset: str = "automatic"
    estimator: str = "scott"
    measure: str = "mi"
    optimizer: str = "simplex"
    model: str = "auto"
    start: Literal["search", "centre"] | Mapping = "search"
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
    local: bool = True
    # A given start is only moved as a whole, and keeps any curves that the model lacks.
    keep_shape: bool = False
    # A folder of another program's transforms, which a study measures in place of registering.
    tool: str = ""

    @classmethod
    def of(cls, preset: str = "automatic", **changes: Any) -> "Settings":
        """Make a preset's settings, with some changed.

        Parameters
        ----------
        preset : str
            As in `Settings`.
        **changes
            Other fields. None leaves one to the preset.

        Returns
        -------
        Settings

        Examples
        --------
        >>> ra.Settings.of("legg", estimator="sturges", optimizer="annealing")
        """
        return cls().changed(preset=preset, **changes)

    def changed(self, **changes: Any) -> "Settings":
        """Copy these settings, with some changed.

        Parameters
        ----------
        **changes
            Fields of `Settings`. Another preset first fills in its own values, and None changes nothing.

        Returns
        -------
        Settings
        """
        for name in changes:
            _require_one_of("setting", name, [field.name for field in dataclasses.fields(self)])
        given: dict[str, Any] = {
            name: tuple(v) if isinstance(v, list) else v for name, v in changes.items() if v is not None
        }
        if isinstance(given.get("start"), np.ndarray | tuple):
            given["start"] = as_mapping(given["start"])
        if given.get("preset", self.preset) != self.preset:
            _require_one_of("preset", given["preset"], PRESETS)
            undone = {name: getattr(Settings(), name) for name in self.protocol.values}
            given = undone | PRESETS[given["preset"]].values | given
        return dataclasses.replace(self, **given).runnable()

    def runnable(self) -> "Settings":
        """These settings, if their methods exist and go together. A stored run may name one that is not installed."""
        _require_one_of("preset", self.preset, PRESETS)
        find_estimator(self.estimator)
        find_measure(self.measure)
        _require_one_of("optimizer", self.optimizer, OPTIMIZERS)
        _require_one_of("model", self.model, ["auto", *MODELS])
        if OPTIMIZERS[self.optimizer].is_grid and self.model != "auto" and MODELS[self.model].degree > 1:
            raise SettingsError(
                f"An exhaustive grid over the {self.model} model's {2 * MODELS[self.model].points_needed} parameters "
                "would take days: choose another optimizer, or a model no richer than affine."
            )
        return self

    def __post_init__(self) -> None:
        _require_one_of("kind of values", self.values, VALUES)
        for channel in (self.reference_channel, self.floating_channel):
            _require_one_of("channel", channel, get_args(Channel))
        if not isinstance(self.start, Mapping):
            _require_one_of("start", self.start, STARTS)
        for name in ("pyramid", "share_bins", "rebin", "match_vessels", "local", "keep_shape"):
            if getattr(self, name) not in (True, False, None):
                raise SettingsError(f"The setting {name} must be True or False, not {getattr(self, name)!r}.")
        if self.scale is not None and not _is_within(self.scale, *SCALE_LIMITS):
            raise SettingsError(f"The scale, in fundus pixels per SLO pixel, must be 0.01 to 100, not {self.scale}.")
        if not _is_within(self.seed, 0, 2**63) or self.seed != int(self.seed):
            raise SettingsError(f"The seed must be a whole number from 0 up, not {self.seed}.")
        for name in RANGE_LIMITS:
            _require_range(name, getattr(self, name))

    @property
    def protocol(self) -> Preset:
        return PRESETS.get(self.preset) or Preset(self.preset, self.preset, "", {})

    @property
    def has_local_stage(self) -> bool:
        """A named model stays global."""
        return self.local and self.model == "auto"

    @property
    def starts_near(self) -> bool:
        """Whether the vessels place the start, so that the measure has only to settle it."""
        return self.start == "search" or (isinstance(self.start, Mapping) and self.match_vessels)

    @property
    def estimator_label(self) -> str:
        return label_of(find_estimator, self.estimator)

    @property
    def additions(self) -> list[Addition]:
        """The user's own methods among these settings."""
        own = added("rule", "estimator").get(self.estimator), added("measure").get(self.measure)
        return [each for each in own if each]

    @property
    def label(self) -> str:
        """The estimator and optimizer, then whatever else differs from the preset."""
        if self.tool or not self.protocol.optimises:
            return f"Another tool: {PurePath(self.tool).name}" if self.tool else self.protocol.label
        usual = Settings(**self.protocol.values)
        parts = [self.estimator_label, label_of(OPTIMIZERS.__getitem__, self.optimizer).lower()]
        others = {
            "measure": label_of(find_measure, self.measure),
            "model": self.model,
            "local": "local stage" if self.local else "global only",
            "values": f"{self.values} values",
            "pyramid": "pyramid" if self.pyramid else "no pyramid",
            "start": f"from the {self.start}" if isinstance(self.start, str) else "from a given pose",
            "seed": f"seed {self.seed}",
            "reference_regions": "fundus regions",
            "floating_regions": "SLO regions",
        }
        parts += [text for name, text in others.items() if getattr(self, name) != getattr(usual, name)]
        return f"{self.protocol.label}: {', '.join(parts)}"


def label_of(find: Callable[[str], Any], name: str) -> str:
    """A method's label, or its name if it is not installed."""
    try:
        return str(find(name).label)
    except (SettingsError, KeyError):
        return name


def _require_one_of(kind: str, name: object, choices: Any) -> None:
    if not isinstance(name, str) or name not in choices:
        raise SettingsError(f"There is no {kind} called {name!r}: choose from {', '.join(choices)}.")


def _require_range(name: str, limits: Range | None) -> None:
    low, high = RANGE_LIMITS[name]
    if limits is not None and not (
        isinstance(limits, tuple)
        and len(limits) == 2
        and _is_within(limits[0], low, high)
        and _is_within(limits[1], limits[0], high)
    ):
        raise SettingsError(f"The {name.replace('_', ' ')} must be two numbers from {low} to {high}, the lower first.")


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, numbers.Real) and low <= float(value) <= high
