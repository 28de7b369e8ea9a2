"""List every choice, with a line on each."""

import argparse

from retinalign.registration.choices import all_choices
from retinalign_app.commands.options import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The number after a colon is yours to choose, as in fixed:48 or renyi:1.5."


def run(options: argparse.Namespace) -> int:
    for setting, choices in all_choices().items():
        print_table([(f"--{setting}", ""), *((f"  {choice.name}", choice.summary) for choice in choices)])
        print()
    return 0
