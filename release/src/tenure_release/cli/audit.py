"""`tenure-release audit`."""

import dataclasses
import json
from argparse import ArgumentParser, Namespace

from tenure_release.audit import audit
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import show
from tenure_release.settings.packaging import BUILD_SETTINGS
from tenure_release.settings.project import load_project


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project(parser)
    parser.add_argument(
        "wheels",
        nargs="+",
        type=options.path,
        metavar="WHEEL",
        help="the wheels to check; add their sdist to compare them with it",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: Namespace) -> int:
    project = load_project(args.project) if (args.project / BUILD_SETTINGS).exists() else None
    sdists = [file for file in args.wheels if file.name.endswith(".tar.gz")]
    wheels = [file for file in args.wheels if file not in sdists]
    if len(sdists) > 1 or not wheels:
        raise BadInput("give one or more wheels, and at most one sdist")
    results = audit(wheels, project, *sdists)
    if args.json:
        findings = [dataclasses.asdict(each) for result in results for each in result.findings]
        print(json.dumps({"findings": findings}, indent=2))
    else:
        for result in results:
            show("\n".join(map(str, result.findings)) or f"{result.file}: passed")
    return 0 if all(result.passed for result in results) else 1
