"""Align one pair. The exit code is 0 if the result is reliable, 3 if it needs a check or failed, 2 for bad input."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from retinalign.display.errors import describe_survey
from retinalign.display.modes import MODES
from retinalign.display.report import describe_errors
from retinalign.errors import InputError
from retinalign.geometry.landmarks import fit_landmarks
from retinalign.geometry.mapping import Mapping
from retinalign.images.loading import load_image
from retinalign.registration.pipeline import register
from retinalign.registration.settings import STARTS, Settings
from retinalign.registration.trace import Progress
from retinalign.registration.verdict import Verdict
from retinalign.storage.exports import export_result, result_paths
from retinalign.storage.landmark_files import Images, read_landmarks
from retinalign.storage.result_file import read_result
from retinalign.storage.writing import require_free
from retinalign.work import spread
from retinalign_app.commands.options import NOT_RELIABLE, add_output, add_settings, add_sharing, chosen_sharing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fundus", type=Path, help="the reference image")
    parser.add_argument("slo", type=Path, help="the floating image")
    add_output(parser)
    modes = [mode for mode in MODES if mode not in ("flicker", "layer")]
    parser.add_argument("--overlay", choices=modes, default="checkerboard", metavar="MODE", help=", ".join(modes))
    parser.add_argument("--report", action="store_true", help="also write a one-page PDF")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="ground truth, to print the errors against")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one a core")
    for role in ("fundus", "slo"):
        parser.add_argument(f"--{role}-frame", type=int, metavar="N", help="of a file with several, from 0")
    add_sharing(parser)
    add_settings(parser)


def run(options: argparse.Namespace) -> int:
    given: dict[str, Any] = {field.name: getattr(options, field.name, None) for field in dataclasses.fields(Settings)}
    sources = [(options.fundus, options.fundus_frame), (options.slo, options.slo_frame)]
    fundus, slo = spread(lambda source: load_image(source[0], frame=source[1]), sources)
    settings = Settings().changed(**given | {"start": _start(options.start, (fundus, slo))})
    truth = fit_landmarks(read_landmarks(options.landmarks, (fundus, slo))).truth if options.landmarks else None
    inputs = (fundus.path, slo.path, options.landmarks, options.start and Path(options.start))
    require_free(result_paths(options.out, options.report), overwrite=options.force, inputs=inputs)
    announced = set()

    def announce(progress: Progress) -> None:
        if progress.current.evaluations is not None and progress.stage not in announced:
            announced.add(progress.stage)
            print(progress.stage, flush=True)

    result = register(fundus, slo, settings=settings, threads=options.threads, progress=announce)
    written = export_result(
        result,
        options.out,
        overlay=options.overlay,
        report=options.report,
        overwrite=options.force,
        inputs=inputs,
        **chosen_sharing(options),
    )
    print(f"{result.verdict}: {result.reason}")
    if result.run.assessment.survey is not None and not result.run.failed:
        print(describe_survey(result.run.assessment.survey, result.run.mm_per_reference_pixel))
    if truth is not None:
        print(describe_errors(truth.errors(result.transform, slo.shape), result.run.mm_per_reference_pixel))
    print(f"Wrote {', '.join(path.name for path in written)} in {options.out}")
    return 0 if result.verdict == Verdict.RELIABLE else NOT_RELIABLE


def _start(word: str | None, images: Images) -> str | Mapping | None:
    if word is None or word in STARTS:
        return word
    if word.lower().endswith(".json"):
        return read_result(word).transform
    fit = fit_landmarks(read_landmarks(word, images))
    if fit.transform is None:
        raise InputError(f"{Path(word).name} gives no start. {fit.problem}")
    return fit.transform
