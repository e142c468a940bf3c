"""`tenure-release sdist`."""

from argparse import ArgumentParser, Namespace

from tenure_release.build import deliver, make_sdist
from tenure_release.cli import options
from tenure_release.output.console import show
from tenure_release.system.files import scratch


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)


def run(args: Namespace) -> int:
    out = options.dist_folder(args)
    with scratch() as work:
        make_sdist(args.project, work)
        show(str(deliver(work, out)[0]))
    return 0
