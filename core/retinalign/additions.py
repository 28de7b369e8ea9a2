"""The user's own binning rules, estimators and measures, from a script or from an installed package."""

import functools
import hashlib
import pickle
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from retinalign.errors import SettingsError
from retinalign.fingerprints import fingerprint

Kind = Literal["rule", "estimator", "measure"]

_ENTRY_POINT_GROUPS: dict[Kind, str] = {
    "rule": "retinalign.rules",
    "estimator": "retinalign.estimators",
    "measure": "retinalign.measures",
}


@dataclass(frozen=True)
class Addition:
    kind: Kind
    name: str
    function: Callable[..., Any]
    label: str
    summary: str
    maximised: bool = True

    def call(self, *arguments: object) -> Any:
        try:
            return self.function(*arguments)
        except Exception as error:
            raise self.error(f"raised {type(error).__name__}: {error}") from error

    def error(self, problem: str) -> SettingsError:
        return SettingsError(f"Your {self.kind} {self.name} {problem.rstrip('.')}.")


# Rules and estimators are both chosen as the estimator, so they share their names.
_added: dict[tuple[bool, str], Addition] = {}


def add(
    kind: Kind, name: str, function: Callable[..., Any], label: str = "", summary: str = "", maximised: bool = True
) -> None:
    """It replaces an earlier one of that name."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.-]{0,39}", name) or not callable(function):
        raise SettingsError(f"A {kind} needs a name of one word, such as 'rice', and then a function.")
    summary = summary or (function.__doc__ or f"Your own {kind}.").strip().partition("\n")[0]
    _added[kind == "measure", name] = Addition(
        kind, name, function, label or name[0].upper() + name[1:], summary, maximised
    )


def added(*kinds: Kind) -> dict[str, Addition]:
    _load_entry_points()
    return {each.name: each for each in _added.values() if each.kind in kinds}


@functools.cache
def _load_entry_points() -> None:
    from importlib import metadata

    found = metadata.entry_points()
    for kind, group in _ENTRY_POINT_GROUPS.items():
        for entry in (each for each in found.select(group=group) if (kind == "measure", each.name) not in _added):
            try:
                add(kind, entry.name, function := entry.load(), maximised=getattr(function, "maximised", True))
            except Exception as error:  # another package's fault must not stop the program
                warnings.warn(f"The {kind} {entry.name} of {entry.value} cannot be loaded: {error!r}", stacklevel=1)


@dataclass(frozen=True)
class PickledAdditions:
    """Additions on their way to another process. It is never stored. `digest` changes when their code does."""

    data: bytes = b""
    digest: str = ""

    @classmethod
    def of(cls, additions: Iterable[Addition]) -> "PickledAdditions":
        if not (listed := list(additions)):
            return cls()
        import cloudpickle

        try:
            data = cloudpickle.dumps(listed)
        except Exception as error:
            raise listed[0].error(f"cannot be sent to the study's workers: {error}") from error
        described = [(each.name, each.maximised, fingerprint(each.function)) for each in listed]
        return cls(data, hashlib.sha256(repr(described).encode()).hexdigest())

    def unpack(self) -> None:
        for each in pickle.loads(self.data) if self.data else ():
            _added[each.kind == "measure", each.name] = each
