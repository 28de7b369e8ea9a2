"""The settings that a study crosses."""

import itertools
from collections.abc import Sequence
from typing import Any

from retinalign.density.table import LEGG_ESTIMATORS
from retinalign.registration.settings import Settings


def cross(**choices: Sequence[Any] | None) -> tuple[Settings, ...]:
    """Every combination of the listed values, as in `cross(preset=["legg"], estimator=["scott", "fixed:8"])`.

    A setting that is not listed is left to the preset. The last one listed varies fastest.
    """
    listed = {name: values for name, values in choices.items() if values}
    combinations = (dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values()))
    return tuple(dict.fromkeys(Settings.of(**combination) for combination in combinations))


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
