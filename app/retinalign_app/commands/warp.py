"""Carry an image, a map or points from the SLO's frame into the fundus photograph's."""

import argparse
import sys
from pathlib import Path

from retinalign.registration.verdict import Verdict
from retinalign.storage.exports import warp_file
from retinalign.storage.result_file import read_result
from retinalign_app.commands.options import add_output, add_sharing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, help="a result.json, or the folder that holds it")
    parser.add_argument("source", type=Path, help="an image, an NPY or CSV grid, or a CSV with the columns x and y")
    add_output(parser, "FILE")
    parser.add_argument("--inverse", action="store_true", help="from the fundus frame to the SLO's instead")
    parser.add_argument("--nearest", action="store_true", help="keep the labels of a segmentation")
    parser.add_argument("--frame", type=int, metavar="N", help="of a file with several, from 0")
    add_sharing(parser, "keep_every_pixel")


def run(options: argparse.Namespace) -> int:
    path = options.result / "result.json" if options.result.is_dir() else options.result
    result = read_result(path)
    written = warp_file(
        result,
        options.source,
        options.out,
        inverse=options.inverse,
        nearest=options.nearest,
        frame=options.frame,
        keep_every_pixel=options.keep_every_pixel,
        overwrite=options.force,
        inputs=[path],
    )
    if result.assessment.verdict != Verdict.RELIABLE:
        print(f"This result is marked {result.assessment.verdict}. {result.assessment.reason}", file=sys.stderr)
    print(f"Wrote {', '.join(map(str, written))}")
    return 0
