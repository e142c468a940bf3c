"""`tenure-release matrix`."""

import dataclasses
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tenure_release.candidate.manifest import MANIFEST
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import find_sdist, only_sdist
from tenure_release.matrix import Request, merge_matrix, run_matrix
from tenure_release.matrix.plan import SEEDS, choose_cells, new_seed
from tenure_release.matrix.under_test import open_build
from tenure_release.output.console import show
from tenure_release.settings.matrix import MATRIX_FILE, PROFILES, Cell, load_matrix
from tenure_release.settings.packaging import BUILD_SETTINGS
from tenure_release.settings.policy import policy_of
from tenure_release.settings.project import (
    declared_identity,
    is_source,
    load_project,
    sdist_identity,
    select,
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_variants(parser, "test")
    add = parser.add_argument
    add("--profile", choices=PROFILES, help="the set of cells to run (default: quick)")
    add("--duration", type=options.duration, help="how long a soak runs, such as 90s, 20m or 8h")
    add(
        "--cell",
        action="append",
        metavar="PATTERN",
        help="run only the cells that match, such as 'cpu-*'; can be repeated",
    )
    add("--shard", type=_shard, metavar="I/N", help="split the cells into N parts, and run part I")
    add("--seed", type=options.number(0, SEEDS - 1), help="the tests' seed (default: a random one)")
    add(
        "--jobs",
        type=options.number(1, 1024),
        metavar="N",
        help="how many cells run at once (default: one per core)",
    )
    add("--list", action="store_true", help="list the cells without running them")
    add(
        "--merge",
        nargs="+",
        type=options.path,
        metavar="REPORT",
        help="merge the report folders of finished runs into the evidence",
    )


def run(args: Namespace) -> int:
    request = _request(args)
    if args.list:
        show("\n".join(cell.name for cell in _listed_cells(args, request)))
        return 0
    sdist = _sdist_to_test(args)
    request = _with_checkout(request, args.project, sdist)
    outcome = merge_matrix(sdist, args.merge, request) if args.merge else run_matrix(sdist, request)
    show(outcome.describe())
    outcome.require_pass()
    return 0


def _request(args: Namespace) -> Request:
    run_options = (args.cell, args.shard, args.seed, args.duration, args.jobs, args.list or None)
    if args.merge and (args.variants or any(each is not None for each in run_options)):
        raise BadInput("--merge joins finished runs, and takes only --profile and --dist")
    if not (args.merge or args.list) and (args.profile == "soak") != (args.duration is not None):
        raise BadInput(
            "--profile soak and --duration go together",
            tip="For example: --profile soak --duration 2h",
        )
    return Request(
        args.profile or ("" if args.merge else "quick"),
        tuple(args.variants),
        tuple(args.cell or ()),
        args.shard,
        new_seed() if args.seed is None else args.seed,
        args.duration or 0,
        args.jobs,
    )


def _listed_cells(args: Namespace, request: Request) -> list[Cell]:
    """ci/matrix.toml names its cells before anything is built. Without it, the wheels do."""
    if (args.project / MATRIX_FILE).is_file() and declared_identity(args.project):
        project = load_project(args.project)
        return choose_cells(project, load_matrix(project).profiles[request.profile], request)
    sdist = _sdist_to_test(args)
    with open_build(sdist, _with_checkout(request, args.project, sdist)) as build:
        return choose_cells(build.project, build.profile, request)


def _with_checkout(request: Request, root: Path, sdist: Path) -> Request:
    """Use the project in `root`, unless it says that it is another project than the sdist's."""
    name, _ = sdist_identity(sdist)
    if not is_source(root) or (declared_identity(root) or [name])[0] != name:
        return request
    # A pinned build's sdist holds its policy, which decided what was built.
    policy = None if (root / BUILD_SETTINGS).exists() else policy_of(root)
    again = () if root == Path.cwd() else ("--project", str(root))
    return dataclasses.replace(request, source=root, policy=policy, options=again)


def _sdist_to_test(args: Namespace) -> Path:
    """A machine that only tests needs no checkout: the built files are enough."""
    folder = options.dist_folder(args)
    if (folder / MANIFEST).exists():
        raise BadInput(
            f"{folder} is a candidate, which never changes",
            tip="Test it with: tenure-release verify",
        )
    if not (args.project / BUILD_SETTINGS).exists():
        return only_sdist(folder)
    project = load_project(args.project)
    select(project.variants, args.variants)  # rejects an unknown name
    return find_sdist(project, folder)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text!r} is not a shard such as 1/3, 2/3 or 3/3")
    return int(match[1]), int(match[2])
