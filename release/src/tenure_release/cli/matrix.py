"""`tenure-release matrix`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tenure_release.candidate.manifest import MANIFEST
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import find_sdist
from tenure_release.matrix import Request, merge_matrix, run_matrix
from tenure_release.matrix.plan import SEEDS, choose_cells, new_seed
from tenure_release.output.console import show
from tenure_release.settings.matrix import PROFILES, load_matrix
from tenure_release.settings.packaging import BUILD_SETTINGS
from tenure_release.settings.project import load_project, select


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
        project = load_project(args.project)
        cells = choose_cells(project, load_matrix(project).profiles[request.profile], request)
        show("\n".join(cell.name for cell in cells))
        return 0
    sdist = _sdist_to_test(args)
    outcome = (
        merge_matrix(sdist, args.merge, args.profile) if args.merge else run_matrix(sdist, request)
    )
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
        args.profile or "quick",
        tuple(args.variants),
        tuple(args.cell or ()),
        args.shard,
        new_seed() if args.seed is None else args.seed,
        args.duration or 0,
        args.jobs,
    )


def _sdist_to_test(args: Namespace) -> Path:
    """A machine that only tests needs no checkout: the built files are enough."""
    folder = options.dist_folder(args)
    if (folder / MANIFEST).exists():
        raise BadInput(
            f"{folder} is a candidate, which never changes",
            tip="Test it with: tenure-release verify",
        )
    sdists = list(folder.glob("*.tar.gz"))
    if len(sdists) == 1 and not (args.project / BUILD_SETTINGS).exists():
        return sdists[0]
    project = load_project(args.project)
    select(project.variants, args.variants)  # rejects an unknown name
    return find_sdist(project, folder)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text!r} is not a shard such as 1/3, 2/3 or 3/3")
    return int(match[1]), int(match[2])
