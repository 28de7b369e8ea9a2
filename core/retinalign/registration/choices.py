"""Every setting that is picked from a list, with a label and a line of explanation for each entry."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from retinalign.additions import added
from retinalign.density.table import ESTIMATOR_GROUPS, ESTIMATORS
from retinalign.geometry.models import MODELS
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.registration.settings import AUTO_MODEL_SUMMARY, PRESETS, STARTS, VALUES
from retinalign.scoring.measures import MEASURES


class Choice(NamedTuple):
    name: str
    label: str
    summary: str


def _listed(entries: Iterable[Any]) -> tuple[Choice, ...]:
    return tuple(Choice(entry.name, entry.label, entry.summary) for entry in entries)


def all_choices() -> dict[str, tuple[Choice, ...]]:
    """By setting, with the user's own methods last."""
    return {
        "preset": _listed(each for each in PRESETS.values() if each.optimises),
        "estimator": _listed([*ESTIMATORS.values(), *map(added("rule", "estimator").get, _own_estimators())]),
        "optimizer": _listed(OPTIMIZERS.values()),
        "measure": _listed(
            [*MEASURES.values(), *(each for name, each in added("measure").items() if name not in MEASURES)]
        ),
        "model": (Choice("auto", "Automatic", AUTO_MODEL_SUMMARY), *_listed(MODELS.values())),
        "values": tuple(Choice(name, name.capitalize(), summary) for name, summary in VALUES.items()),
        "start": tuple(Choice(name, name.capitalize(), summary) for name, summary in STARTS.items()),
    }


def estimator_groups() -> dict[str, tuple[str, ...]]:
    return ESTIMATOR_GROUPS | ({"Your own": own} if (own := _own_estimators()) else {})


def _own_estimators() -> tuple[str, ...]:
    return tuple(name for name in added("rule", "estimator") if name not in ESTIMATORS)
