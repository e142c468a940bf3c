"""`tenure-release audit`."""

import dataclasses
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tenure_release.audit import audit
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import counted, show
from tenure_release.settings.packaging import BUILD_SETTINGS
from tenure_release.settings.project import KEYS_FILE, Project, declared_identity, load_project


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
    files = [file for given in args.wheels for file in _expanded(given)]
    sdists = [file for file in files if file.name.endswith(".tar.gz")]
    wheels = [file for file in files if not file.name.endswith(".tar.gz")]
    if len(sdists) > 1 or not wheels:
        raise BadInput("give one or more wheels, and at most one sdist")
    sdist = sdists[0] if sdists else None
    results = audit(wheels, _project(args.project, sdist), sdist)
    if args.json:
        findings = [dataclasses.asdict(each) for result in results for each in result.findings]
        print(json.dumps({"findings": findings}, indent=2))
    else:
        for result in results:
            show("\n".join([*map(str, result.findings), f"{result.file}: {result.status}"]))
    if any(result.errors for result in results):
        return 1
    if unchecked := sum(not result.passed for result in results):
        raise BadInput(f"the audit could not check {counted(unchecked, 'wheel')} in full")
    return 0


def _expanded(path: Path) -> list[Path]:
    """Shells on Windows leave a pattern such as dist/*.whl to the program."""
    return (
        [path]
        if path.exists()
        else sorted(path.parent.glob(path.name.replace("**", "*"))) or [path]
    )


def _project(root: Path, sdist: Path | None) -> Project | None:
    """Return the project in `root`, if it has release settings and its name is known."""
    if not any((root / name).exists() for name in (BUILD_SETTINGS, KEYS_FILE)):
        return None
    if (root / BUILD_SETTINGS).exists() or declared_identity(root):
        return load_project(root)
    return load_project(root, sdist) if sdist else None
