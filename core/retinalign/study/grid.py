"""The settings that a study crosses."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.images.region import Region
from retinalign.registration.settings import Settings


def cross(**choices: object) -> tuple[Settings, ...]:
    """Every combination of the listed values, as in `cross(preset=["legg"], estimator=["scott", "fixed:8"])`.

    A setting that is not listed is left to the preset. The last one listed varies fastest, and a single value needs no
    list.
    """
    listed = {name: values for name, given in choices.items() if (values := _listed(name, given))}
    combinations = (dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values()))
    return tuple(dict.fromkeys(Settings.of(**combination) for combination in combinations))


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


PAPER_GRIDS = {
    "table1": _legg(["simplex"]),
    "table2": _legg(["annealing"]),
    "tables": (*_legg(["simplex", "annealing"]), Settings.of("legg", optimizer="annealing", pyramid=False), Settings()),
    "full": _legg(["simplex", "annealing"], ["mi", "nmi"], [True, False]),
}
