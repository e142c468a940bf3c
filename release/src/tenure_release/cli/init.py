"""`tenure-release init`."""

from argparse import ArgumentParser, Namespace

from tenure_release.candidate.readiness import check_settings
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import show
from tenure_release.settings.policy import POLICY_FILE
from tenure_release.settings.project import KEYS_FILE, require_source
from tenure_release.settings.roster import ROSTER_FILE
from tenure_release.settings.templates import template


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project(parser)


def run(args: Namespace) -> int:
    require_source(args.project)
    for name in (KEYS_FILE, ROSTER_FILE, POLICY_FILE):
        path = args.project / name
        path.parent.mkdir(exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(template(name))
            show(f"wrote {name}")
        except FileExistsError:
            show(f"kept {name}, which exists")
    try:
        check_settings(args.project)
    except BadInput as error:
        show(f"\nBefore you can make a candidate: {error}\n{error.tip}".rstrip())
    show("\nCommit the files in release/, and then make a candidate. See: tenure-release rc --help")
    return 0
