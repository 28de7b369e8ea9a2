"""Register many pairs under many settings. Run it again with the same --out to resume."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from retinalign.errors import SettingsError
from retinalign.study.grid import PAPER_GRIDS, cross
from retinalign.study.pairs import Pairing, find_pairs, simulated_pairs
from retinalign.study.rows import ERROR
from retinalign.study.runner import cluster, run_study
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
    settings = PAPER_GRIDS[options.paper] if options.paper else cross(**lists)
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
        study = run_study(
            pairing.pairs,
            options.out,
            settings,
            executor=executor,
            workers=options.workers or width,
            save_images=options.images,
            names=options.names,
            overwrite=options.force,
            progress=lambda progress: bar.update(),
            **chosen_sharing(options),
        )
    print_table(study.table())
    for problem in dict.fromkeys(row.reason for row in study.rows if row.verdict == ERROR):
        print(problem)
    if study.not_run:
        print(f"{study.not_run} could not be run.")
    print(f"Wrote results.csv, summary.csv, differences.csv and report.html in {options.out}")
    return 0
