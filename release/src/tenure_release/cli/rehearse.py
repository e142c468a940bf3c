"""`tenure-release rehearse`."""

from argparse import ArgumentParser, Namespace

from tenure_release.cli import options
from tenure_release.cli.rc import show_summary
from tenure_release.output.console import show
from tenure_release.rehearsal import rehearse
from tenure_release.settings.project import load_project


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_engine(parser)


def run(args: Namespace) -> int:
    project = load_project(args.project)
    candidate = rehearse(
        project, options.dist_folder(args), options.chosen_engine(args, project.packaging)
    )
    show("")
    show_summary(candidate)
    return 0
