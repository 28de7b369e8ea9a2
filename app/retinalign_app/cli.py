"""The `retinalign` command. Each subcommand imports what it needs only when it runs, so --help is quick."""

import argparse
import glob
import io
import os
import sys
from collections.abc import Sequence

_DESCRIPTION = """\
Align a colour fundus photograph with an SLO image of the same eye.

  retinalign [IMAGES | FOLDER | PROJECT | --sample]  open the window
  retinalign register FUNDUS SLO --out DIR           align one pair
  retinalign eye FILES_OR_FOLDER --out DIR           align all the images of each eye
  retinalign warp RESULT IMAGE_OR_POINTS --out FILE  carry a map or points through a result
  retinalign study PAIRS --out DIR                   run many pairs under many settings
  retinalign rajwade IMAGE [SECOND] --out DIR        repeat the experiments of Rajwade et al.
  retinalign methods                                 list the presets, estimators, measures and optimizers

Add --help to a command for its options."""
_COMMANDS = ("register", "eye", "warp", "study", "rajwade", "methods")
BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    # The matrices here are tiny, and a BLAS pool that spins beside ours only takes its cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from retinalign.errors import NO_MEMORY, RetinalignError, TakenError

    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks σ or a name's letter must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    if sys.platform == "win32":
        words = with_wildcards_expanded(words)
    try:
        return _command(words[0], words[1:]) if words and words[0] in _COMMANDS else _window(words)
    except RetinalignError as error:
        print(f"retinalign: {error}{' Or add --force.' if isinstance(error, TakenError) else ''}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print(f"retinalign: {NO_MEMORY}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("retinalign: stopped.", file=sys.stderr)
        return INTERRUPTED


def with_wildcards_expanded(words: Sequence[str]) -> list[str]:
    """Windows' shells leave `*` and `?` to the program. No file's name has them there, but it may have brackets."""
    matches = (sorted(glob.glob(word.replace("[", "[[]"))) if {*word} & {*"*?"} else [] for word in words)  # noqa: PTH207
    return [each for word, found in zip(words, matches, strict=True) for each in found or [word]]


def _command(name: str, words: list[str]) -> int:
    import importlib
    import warnings

    from retinalign.images.loading import silence_decoders

    silence_decoders()
    module = importlib.import_module(f"retinalign_app.commands.{name}")
    parser = argparse.ArgumentParser(f"retinalign {name}", description=module.__doc__)
    module.add_arguments(parser)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"retinalign: {message}", file=sys.stderr)
        return int(module.run(parser.parse_args(words)))


def _window(words: list[str]) -> int:
    from retinalign.version import __version__

    parser = argparse.ArgumentParser(
        "retinalign", description=_DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", metavar="FILE", help="images of an eye, a folder of eyes, or a project")
    parser.add_argument(
        "--sample", action="store_true", help="register the built-in sample; without a display, to a file"
    )
    parser.add_argument("--version", action="version", version=f"Retinalign {__version__}")
    options = parser.parse_args(words)
    if options.files and (options.sample or (len(options.files) > 2 and not os.path.exists(options.files[0]))):  # noqa: PTH110
        parser.error(f"give images, a folder, one project, --sample, or one of the commands {', '.join(_COMMANDS)}")
    from retinalign_app.commands.window import open_window

    return open_window(options.files, options.sample)
