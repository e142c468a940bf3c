"""`tenure-release diff`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tenure_release.archives.differences import differences
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "first", type=options.path, metavar="FIRST", help="a wheel, an sdist or a folder of them"
    )
    parser.add_argument("second", type=options.path, metavar="SECOND", help="another build of it")


def run(args: Namespace) -> int:
    compare = _folders if args.first.is_dir() and args.second.is_dir() else differences
    found = compare(args.first, args.second)
    show("\n".join(found) or "They are the same bytes.")
    return 1 if found else 0


def _folders(first: Path, second: Path) -> list[str]:
    files = (file for each in (first, second) for file in each.iterdir())
    if not (names := {file.name for file in files if file.name.endswith((".whl", ".tar.gz"))}):
        raise BadInput(f"neither {first} nor {second} holds a wheel or an sdist")
    found = []
    for name in sorted(names):
        if lacking := [folder for folder in (first, second) if not (folder / name).exists()]:
            found.append(f"{name} is not in {lacking[0]}")
        else:
            found += (f"{name}: {line}" for line in differences(first / name, second / name))
    return found
