"""`tenure-release sdist`."""

from argparse import ArgumentParser, Namespace

from tenure_release.build.sdist import make_sdist
from tenure_release.cli import options
from tenure_release.output.console import show


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)


def run(args: Namespace) -> int:
    show(str(make_sdist(args.project, options.dist_folder(args))))
    return 0
