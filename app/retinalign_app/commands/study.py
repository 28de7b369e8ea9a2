"""Register many pairs under many settings. Run it again with the same --out to resume."""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from retinalign.arrays import Table
from retinalign.errors import SettingsError
from retinalign.study.captures import CAPTURE_OUTPUTS, run_capture_study
from retinalign.study.grid import PAPER_GRIDS, baseline_named, cross, other_tool
from retinalign.study.pairs import Pairing, find_pairs, simulated_pairs
from retinalign.study.rows import ERROR
from retinalign.study.runner import OUTPUTS, cluster, run_study
from retinalign_app.commands.options import (
    add_output,
    add_settings,
    add_sharing,
    chosen_lists,
    chosen_sharing,
    print_table,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("pairs", nargs="?", type=Path, help="a manifest (CSV), a project, or a folder")
    source.add_argument("--simulated", type=int, metavar="N", help="use N simulated pairs instead")
    parser.add_argument("slo_folder", nargs="?", type=Path, help="a second folder, if the SLO images have their own")
    add_output(parser)
    parser.add_argument("--list", action="store_true", help="show the pairing, and stop")
    parser.add_argument("--paper", choices=PAPER_GRIDS, help="Legg's tables, or all 22 estimators in 8 scenarios")
    parser.add_argument(
        "--capture",
        type=int,
        nargs="?",
        const=64,
        metavar="STARTS",
        help="make capture maps instead, from 64 starts or so many",
    )
    parser.add_argument("--capture-seed", type=int, default=0, metavar="N", help="of those starts")
    parser.add_argument(
        "--tool",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="add a row for another program's transforms",
    )
    parser.add_argument(
        "--baseline", metavar="NAME", help="the preset, estimator or tool to compare the rest with (default: the first)"
    )
    parser.add_argument("--images", action="store_true", help="also write every registered image")
    parser.add_argument(
        "--names", action="store_true", help="name the pairs in the report; names may identify patients"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="default: one a core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_sharing(parser)
    add_settings(parser, several=True)


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    lists = chosen_lists(options)
    if options.paper and any(lists.values()):
        raise SettingsError("--paper sets the whole grid, so it cannot be combined with other settings.")
    lists["preset"] = lists["preset"] or (["legg"] if options.capture is not None else None)
    settings = (*(PAPER_GRIDS[options.paper] if options.paper else cross(**lists)), *map(other_tool, options.tool))
    baseline = 0 if options.baseline is None else baseline_named(options.baseline, settings)
    pairing = (
        find_pairs(options.pairs, options.slo_folder) if options.pairs else Pairing(simulated_pairs(options.simulated))
    )
    if options.list or (options.pairs and options.pairs.is_dir()):
        rows = [
            (p.name, p.reference.name, p.floating.name, p.landmarks.name if p.landmarks else "") for p in pairing.pairs
        ]
        print_table([("Name", "Fundus", "SLO", "Landmarks"), *rows])
    for path in pairing.unmatched:
        print(f"Unmatched: {path}")
    if options.list:
        return 0
    connection = cluster(options.scheduler) if options.scheduler else nullcontext((None, None))
    with (
        connection as (executor, width),
        tqdm(total=len(pairing.pairs) * len(settings), unit="run", disable=None) as bar,
    ):
        shared = {
            "baseline": baseline,
            "executor": executor,
            "workers": options.workers or width,
            "overwrite": options.force,
        }
        if options.capture is not None:
            starts, seed = options.capture, options.capture_seed
            trial = run_capture_study(
                pairing.pairs,
                options.out,
                settings,
                starts=starts,
                seed=seed,
                progress=lambda done, *_: bar.update(done - bar.n),
                **shared,
            )
            return _report(
                trial.table(), [row.problem for row in trial.rows if row.problem], CAPTURE_OUTPUTS, options.out
            )
        study = run_study(
            pairing.pairs,
            options.out,
            settings,
            save_images=options.images,
            names=options.names,
            progress=lambda progress: bar.update(),
            **shared,
            **chosen_sharing(options),
        )
    return _report(study.table(), [row.reason for row in study.rows if row.verdict == ERROR], OUTPUTS, options.out)


def _report(table: Table, problems: list[str], files: Sequence[str], folder: Path) -> int:
    print_table(table)
    for problem in dict.fromkeys(problems):
        print(problem)
    if problems:
        print(f"{len(problems)} could not be run.")
    print(f"Wrote {', '.join(files[:-1])} and {files[-1]} in {folder}")
    return 0
