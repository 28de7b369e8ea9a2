"""Align all the images of each eye. The exit code is 0 if every image is reliable, and 3 if any is not."""

import argparse
from pathlib import Path

from retinalign.errors import InputError
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.grouping import group_files
from retinalign.eyes.updating import align, in_one_frame
from retinalign.file_systems import file_names
from retinalign.model.project import Project
from retinalign.registration.verdict import Verdict
from retinalign.storage.eye_exports import export_eye, eye_paths
from retinalign.storage.project_file import PROJECT_SUFFIX, write_project
from retinalign.storage.writing import require_free
from retinalign_app.commands.options import NOT_RELIABLE, add_output, add_sharing, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILES_OR_FOLDER", help="images, or folders of them")
    add_output(parser)
    parser.add_argument("--list", action="store_true", help="show how the files are grouped, and stop")
    add_sharing(parser, "keep_every_pixel", "checked")


def run(options: argparse.Namespace) -> int:
    eyes, skipped = group_files(options.sources, outside=options.out)
    for each in skipped:
        print(f"Left out: {each.reason}")
    if not eyes:
        raise InputError("None of these files is an image that can be read.")
    if options.list:
        print_table(
            [("Eye", "Image", "Kind"), *((eye.title, i.link.name, i.description) for eye in eyes for i in eye.images)]
        )
        return 0
    saved, names = options.out / f"eyes{PROJECT_SUFFIX}", file_names(eye.title for eye in eyes)
    planned = [
        path for eye, name in zip(eyes, names, strict=True) for path in eye_paths(options.out / name, eye.images)
    ]
    project, cache, verdicts = Project(tuple(eyes)), ImageCache(), set[Verdict]()
    require_free([saved, *planned], overwrite=options.force, inputs=project.files)
    for eye in eyes:
        found = align(eye, cache.load)
        project = found.applied(project)
        folders = dict(
            zip((each.id for each in project.eyes), file_names(each.title for each in project.eyes), strict=True)
        )
        problems = {link.key: problem for link, problem in found.problems.items()}
        for part in filter(None, map(project.eye_of, (eye.id, *found.others))):
            aligned, reasons = in_one_frame(part, cache.load), [problems.get(each.link.key, "") for each in part.images]
            export_eye(
                aligned,
                part.images,
                options.out / folders[part.id],
                problems=reasons,
                keep_every_pixel=options.keep_every_pixel,
                checked=options.checked,
                overwrite=options.force,
            )
            verdicts |= set(aligned.verdicts)
            lines = zip(part.images, aligned.verdicts, reasons, aligned.reasons, strict=True)
            print_table(
                [(part.title, "", ""), *((f"  {i.label}", str(v), problem or why) for i, v, problem, why in lines)]
            )
    write_project(saved, project, overwrite=options.force)
    print(f"Wrote a folder for each eye, and {saved.name} for the window, in {options.out}")
    return 0 if verdicts == {Verdict.RELIABLE} else NOT_RELIABLE
