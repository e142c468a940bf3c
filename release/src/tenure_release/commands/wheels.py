"""The commands that build, audit and test wheels."""

import dataclasses
import json
import math
import subprocess
from argparse import Namespace
from pathlib import Path

from tenure_release import audit as auditing
from tenure_release import pipeline
from tenure_release.archives.differences import differences
from tenure_release.build import Engine, choose_engine
from tenure_release.build.cache import Cache
from tenure_release.build.sdist import make_sdist
from tenure_release.candidate.manifest import MANIFEST
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import find_sdist
from tenure_release.matrix import Request, merge_matrix, run_matrix
from tenure_release.matrix.plan import choose_cells, new_seed
from tenure_release.output.console import show, size_text, table
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import BUILD_SETTINGS, Project, load_project, select
from tenure_release.system import process
from tenure_release.system.files import require_writable

_CELLS_IN_A_SHARD = 6


def sdist(args: Namespace) -> int:
    """Make the sdist."""
    show(str(make_sdist(load_project(args.project), dist_folder(args))))
    return 0


def build(args: Namespace) -> int:
    """Make the sdist, and audited wheels from it."""
    project = load_project(args.project)
    choices = tuple(each for each in project.targets if each.gpu_architectures or not args.gpu)
    targets = select(choices, args.variants, "GPU variant" if args.gpu else "variant")
    out, cache = dist_folder(args), Cache(enabled=not args.no_cache)
    files = pipeline.build_audited(
        project, targets, out, engine=chosen_engine(args, project), cache=cache
    )
    show(table(("file", "size"), [(str(file), size_text(file.stat().st_size)) for file in files]))
    return 0


def audit(args: Namespace) -> int:
    """Find what would break wheels for their users."""
    project = load_project(args.project) if (args.project / BUILD_SETTINGS).exists() else None
    sdists = [file for file in args.wheels if file.name.endswith(".tar.gz")]
    wheels = [file for file in args.wheels if file not in sdists]
    if len(sdists) > 1 or not wheels:
        raise BadInput("give one wheel or more, and at most the one sdist that they come from")
    results = auditing.audit(wheels, project, *sdists)
    if args.json:
        findings = [dataclasses.asdict(each) for result in results for each in result.findings]
        print(json.dumps({"findings": findings}, indent=2))
    else:
        for result in results:
            show("\n".join(map(str, result.findings)) or f"{result.file}: passed")
    return 0 if all(result.passed for result in results) else 1


def diff(args: Namespace) -> int:
    """Say where two builds of a wheel or an sdist differ."""
    found = differences(args.first, args.second)
    show("\n".join(found) or "They are the same bytes.")
    return 1 if found else 0


def plan(args: Namespace) -> int:
    """Print the builds and the matrix's shards as NAME=JSON, for a CI service to fan out."""
    project = load_project(args.project)
    cells = load_matrix(project).profiles[args.profile].cells
    shards = math.ceil(len(cells) / _CELLS_IN_A_SHARD)
    lists = {
        "targets": [target.name for target in project.released],
        "shards": [f"{number}/{shards}" for number in range(1, shards + 1)],
        "pythons": sorted({cell.python for cell in cells if cell.python}),
    }
    print("\n".join(f"{name}={json.dumps(values)}" for name, values in lists.items()))
    return 0


def matrix(args: Namespace) -> int:
    """Run the leak and stress tests on each built wheel, installed in a fresh environment."""
    request = _matrix_request(args)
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


def run(args: Namespace) -> int:
    """Run a program with a variant's pinned toolchain on PATH, and $CC set."""
    project = load_project(args.project)
    variables = toolchain_for(project, project.target(args.variant)).variables
    variables |= process.network_settings()
    program = process.require(args.program, variables["PATH"])
    return subprocess.call([program, *args.arguments], env=variables)


def dist_folder(args: Namespace) -> Path:
    folder: Path = args.dist or args.project / "dist"
    require_writable(folder, "Choose another folder with --dist.")
    return folder


def chosen_engine(args: Namespace, project: Project) -> Engine:
    return choose_engine(args.engine, project, image=args.image, pull_seconds=args.pull_timeout)


def _matrix_request(args: Namespace) -> Request:
    options = (args.cell, args.shard, args.seed, args.duration, args.jobs, args.list or None)
    if args.merge and (args.variants or any(each is not None for each in options)):
        raise BadInput("--merge joins finished runs, and takes only --profile and --dist")
    if not (args.merge or args.list) and (args.profile == "soak") != (args.duration is not None):
        raise BadInput(
            "--profile soak and --duration go together", tip="Such as: --profile soak --duration 2h"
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
    folder = dist_folder(args)
    if (folder / MANIFEST).exists():
        raise BadInput(
            f"{folder} is a candidate, which never changes",
            tip="Test it with: tenure-release verify",
        )
    if (
        not (args.project / BUILD_SETTINGS).exists()
        and len(found := list(folder.glob("*.tar.gz"))) == 1
    ):
        return found[0]
    project = load_project(args.project)
    select(project.variants, args.variants)
    return find_sdist(project, folder)
