"""Every setting that is picked from a list, with a label and a line of explanation for each entry."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from retinalign.density.table import ESTIMATORS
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


CHOICES = {
    "preset": _listed(PRESETS.values()),
    "estimator": _listed(ESTIMATORS.values()),
    "optimizer": _listed(OPTIMIZERS.values()),
    "measure": _listed(MEASURES.values()),
    "model": (Choice("auto", "Automatic", AUTO_MODEL_SUMMARY), *_listed(MODELS.values())),
    "values": tuple(Choice(name, name.capitalize(), summary) for name, summary in VALUES.items()),
    "start": tuple(Choice(name, name.capitalize(), summary) for name, summary in STARTS.items()),
}
