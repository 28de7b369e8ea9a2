"""What several commands share: the settings as options, and tables as text."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from retinalign.geometry.models import MODELS
from retinalign.images.prepared import Channel
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.registration.settings import PRESETS, VALUES

NOT_RELIABLE = 3

_CHOICES: dict[str, dict[str, Any]] = {
    "preset": {"choices": PRESETS, "help": "fills in the other settings (default: automatic)"},
    "estimator": {"metavar": "NAME", "help": "such as scott, fixed:32 or isocontour:64; see `retinalign methods`"},
    "measure": {"metavar": "NAME", "help": "such as mi, nmi or renyi:2"},
    "optimizer": {"choices": OPTIMIZERS},
    "model": {"choices": ["auto", *MODELS]},
    "values": {"choices": VALUES, "help": "the grey values to compare"},
    "seed": {"type": int, "help": "for annealing"},
}
_SHARING = {
    "keep_every_pixel": "do not blank text and surround, which may name the patient",
    "keep_failed": "write the registered image of a failure too",
    "checked": "write pictures though a header announces text that is not found",
}
_RANGES = {"angle": "degrees", "shift": "fundus pixels", "scale": "factors", "shear": "degrees"}


def add_output(parser: argparse.ArgumentParser, metavar: str = "DIR") -> None:
    parser.add_argument("--out", required=True, type=Path, metavar=metavar, help="where to write")
    parser.add_argument("--force", action="store_true", help="replace files that exist, but never an input")


def add_sharing(parser: argparse.ArgumentParser, *names: str) -> None:
    """Those that are named, or else all."""
    group = parser.add_argument_group("what pictures show")
    for name in names or _SHARING:
        group.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=_SHARING[name])


def chosen_sharing(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _SHARING}


def add_settings(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """With `several`, each choice takes a list of values."""
    group = parser.add_argument_group("settings to cross" if several else "settings")
    repeated: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
    for name, details in _CHOICES.items():
        group.add_argument(f"--{name}", **details, **repeated)
    if several:
        group.add_argument("--pyramid", nargs="+", choices=("on", "off"))
        group.add_argument("--local", nargs="+", choices=("on", "off"))
        return
    group.add_argument("--pyramid", action=argparse.BooleanOptionalAction, help="work from quarter to full size")
    group.add_argument(
        "--local", action=argparse.BooleanOptionalAction, help="fit a local field after the automatic model"
    )
    group.add_argument("--start", metavar="FROM", help="search, centre, a result.json or a landmark file")
    group.add_argument("--scale", type=float, help="fundus pixels per SLO pixel, if known")
    group.add_argument("--share-bins", action=argparse.BooleanOptionalAction, help="share samples between near bins")
    group.add_argument("--rebin", action=argparse.BooleanOptionalAction, help="apply the binning rule at each pose")
    group.add_argument(
        "--match-vessels", action=argparse.BooleanOptionalAction, help="fit a given start to the vessels first"
    )
    for name, unit in _RANGES.items():
        group.add_argument(
            f"--{name}-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help=f"of a grid, in {unit}"
        )
    for role, side in (("fundus", "reference"), ("slo", "floating")):
        group.add_argument(f"--{role}-channel", dest=f"{side}_channel", choices=get_args(Channel))


def chosen_lists(options: argparse.Namespace) -> dict[str, Any]:
    switches = {name: [word == "on" for word in getattr(options, name) or ()] for name in ("pyramid", "local")}
    return {name: getattr(options, name) for name in _CHOICES} | switches


def print_table(lines: Sequence[Sequence[object]]) -> None:
    cells = [["-" if value != value else str(value) for value in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line, values in zip(cells, lines, strict=True):
        texts = [isinstance(value, str) for value in (lines[-1] if values is lines[0] else values)]
        print(
            "  ".join(
                c.ljust(w) if text else c.rjust(w) for c, w, text in zip(line, widths, texts, strict=True)
            ).rstrip()
        )
