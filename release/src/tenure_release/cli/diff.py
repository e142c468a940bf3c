"""`tenure-release diff`."""

from argparse import ArgumentParser, Namespace

from tenure_release.archives.differences import differences
from tenure_release.cli import options
from tenure_release.output.console import show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=options.path, metavar="FIRST", help="a wheel or an sdist")
    parser.add_argument("second", type=options.path, metavar="SECOND", help="another build of it")


def run(args: Namespace) -> int:
    found = differences(args.first, args.second)
    show("\n".join(found) or "They are the same bytes.")
    return 1 if found else 0
