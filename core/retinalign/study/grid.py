"""The settings that a study crosses."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.errors import InputError, SettingsError
from retinalign.images.region import Region
from retinalign.reading import PathLike
from retinalign.registration.settings import Settings


def cross(**choices: object) -> tuple[Settings, ...]:
    """Make the settings for every combination of the listed values.

    Parameters
    ----------
    **choices
        Fields of `Settings`, each with a list of values or a single one. The last varies fastest, and a field that is
        not listed is left to the preset.

    Returns
    -------
    tuple of Settings
        The presets "none" and "vessels" give one each, whatever else is listed.

    Examples
    --------
    >>> ra.cross(preset="legg", estimator=["scott", "fixed:8"], seed=range(3))
    """
    listed = {name: values for name, given in choices.items() if (values := _listed(name, given))}
    combinations = (dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values()))
    crossed = (Settings.of(**combination) for combination in combinations)
    return tuple(dict.fromkeys(each if each.protocol.optimises else Settings.of(each.preset) for each in crossed))


def other_tool(folder: PathLike) -> Settings:
    """Make a study's setting that measures another program's transforms.

    A matrix (2×3 or 3×3, as text or .npy) leads from the SLO's pixels to the fundus's. An ITK file leads from the
    fundus to the SLO, in the physical units in which ITK reads the two files: for a JPEG or PNG that states dots per
    inch, those are not pixels. Mapped points are the places in the fundus of the SLO's landmarks.

    Parameters
    ----------
    folder : path
        It holds a file for each pair, under the pair's name.

    Returns
    -------
    Settings
    """
    if not Path(folder).is_dir():
        raise InputError(f"{Path(folder).name} is not a folder of transforms.")
    return Settings(tool=str(Path(folder).absolute()), local=False)


def baseline_named(name: str, settings: Sequence[Settings]) -> int:
    """The index of the first with that preset, estimator, measure, optimizer or tool."""
    for index, each in enumerate(settings):
        methods = (each.estimator, each.measure, each.optimizer) * each.protocol.optimises
        if name in ((Path(each.tool).name,) if each.tool else (each.preset, *methods)):
            return index
    raise SettingsError(f"No setting of this study has {name!r} as its preset, estimator, measure, optimizer or tool.")


def _listed(name: str, given: object) -> list[Any]:
    values = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    listed = [each.item() if isinstance(each, np.generic) else each for each in values]
    # A range and a set of regions are single values that are themselves sequences.
    is_single = name.endswith(("_range", "_regions")) and any(isinstance(each, int | float | Region) for each in listed)
    return [tuple(listed)] if is_single else listed


def _legg(
    optimizers: Sequence[str], measures: Sequence[str] = ("mi",), pyramids: Sequence[bool] = (True,)
) -> tuple[Settings, ...]:
    return cross(preset=["legg"], pyramid=pyramids, measure=measures, optimizer=optimizers, estimator=LEGG_ESTIMATORS)


def _in_brief(optimizer: str) -> tuple[Settings, ...]:
    """The paper's other three scenarios, for the estimators that stand for its findings."""
    scenarios = (("nmi", True), ("mi", False), ("nmi", False))
    estimators = ["fixed:256", "fixed:32", "fixed:8", "scott"]
    return tuple(
        each
        for measure, pyramid in scenarios
        for each in cross(preset="legg", optimizer=optimizer, measure=measure, pyramid=pyramid, estimator=estimators)
    )


_BASELINES = cross(preset=["none", "vessels"])
PAPER_GRIDS = {
    "table1": _legg(["simplex"]),
    "table2": _legg(["annealing"]),
    "tables": (
        *_legg(["simplex", "annealing"]),
        Settings.of("legg", optimizer="annealing", pyramid=False),
        Settings(),
        *_BASELINES,
    ),
    "table3": _in_brief("simplex"),
    "table4": _in_brief("annealing"),
    "full": _legg(["simplex", "annealing"], ["mi", "nmi"], [True, False]),
}
