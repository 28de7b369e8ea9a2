"""Repeat the experiments of Rajwade et al.: a rotation under noise, and with a second, aligned image an affine map."""

import argparse
from pathlib import Path

from retinalign.comparing.rajwade import affine_experiment, rotation_experiment
from retinalign.errors import SettingsError
from retinalign.images.loading import load_image
from retinalign.storage.exports import figure_bytes
from retinalign.storage.writing import csv_bytes, require_free, write_files
from retinalign_app.commands.options import add_output, print_table

_FILES = ("rotation.csv", "rotation-0.1.svg", "rotation-0.8.svg", "affine.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, help="any image; the paper's PD slice in the affine experiment")
    parser.add_argument("second", nargs="?", type=Path, help="another modality, aligned with the first")
    add_output(parser)
    parser.add_argument("--seeds", type=int, default=20, metavar="N", help="how many draws of the noise (default: 20)")


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    if options.seeds < 1:
        raise SettingsError("--seeds must be at least 1.")
    image, second = load_image(options.image), options.second and load_image(options.second)
    require_free([options.out / name for name in _FILES], overwrite=options.force)
    with tqdm(total=options.seeds * (4 if second else 2), unit="draw", disable=None) as bar:
        tables = {"affine.csv": affine_experiment(image, second, options.seeds, bar.update)} if second else {}
        tables["rotation.csv"], figures = rotation_experiment(image, options.seeds, bar.update)
    files = {options.out / name: csv_bytes(table) for name, table in tables.items()}
    files |= {
        options.out / f"rotation-{variance}.svg": figure_bytes(figure, ".svg") for variance, figure in figures.items()
    }
    write_files(files, overwrite=options.force, inputs=(options.image, options.second))
    for table in tables.values():
        print_table(table)
        print()
    print(f"Wrote {', '.join(path.name for path in files)} in {options.out}")
    return 0
