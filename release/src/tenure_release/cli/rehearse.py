"""`tenure-release rehearse`."""

from argparse import ArgumentParser, Namespace

from tenure_release.cli import options
from tenure_release.cli.rc import show_summary
from tenure_release.output.console import show
from tenure_release.rehearsal import rehearse
from tenure_release.settings.packaging import load_packaging
from tenure_release.settings.project import require_source


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_engine(parser)


def run(args: Namespace) -> int:
    require_source(args.project)
    engine = options.chosen_engine(args, load_packaging(args.project))
    candidate = rehearse(args.project, options.dist_folder(args), engine)
    show("")
    show_summary(candidate)
    return 0
