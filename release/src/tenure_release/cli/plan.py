"""`tenure-release plan`."""

import json
import math
from argparse import ArgumentParser, Namespace

from tenure_release.cli import options
from tenure_release.settings.matrix import PROFILES, has_matrix, load_matrix
from tenure_release.settings.project import load_project

_CELLS_PER_SHARD = 6


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project(parser)
    parser.add_argument(
        "--profile",
        choices=PROFILES,
        default="release",
        help="the profile to split into shards (default: release)",
    )


def run(args: Namespace) -> int:
    project = load_project(args.project)
    # Without ci/matrix.toml the wheels decide the cells, and nothing is built yet.
    cells = load_matrix(project).profiles[args.profile].cells if has_matrix(project) else ()
    shards = math.ceil(len(cells) / _CELLS_PER_SHARD) or 1
    abis = project.packaging.abis if project.packaging else ()
    lists = {
        "targets": [target.name for target in project.released],
        "shards": [f"{number}/{shards}" for number in range(1, shards + 1)],
        "pythons": sorted(
            {cell.python for cell in cells if cell.python} | {a.python for a in abis}
        ),
    }
    print("\n".join(f"{name}={json.dumps(values)}" for name, values in lists.items()))
    return 0
