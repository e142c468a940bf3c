"""The options that several commands share, and the parsers of their values."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tenure_release.build import ENGINES, PULL_SECONDS, Engine, choose_engine
from tenure_release.errors import BadInput
from tenure_release.settings.packaging import Packaging
from tenure_release.system.files import require_writable

THREAD_HELP = "the vote's messages: an mbox, a folder of .eml files, or JSON from gh issue view"


def add_project(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", type=path, default=".", help="the project's top folder (default: .)"
    )


def add_project_and_dist(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "--dist", type=path, help="the folder of built files (default: dist in the project)"
    )


def dist_folder(args: Namespace) -> Path:
    folder: Path = args.dist or args.project / "dist"
    require_writable(folder, "Choose another folder with --dist.")
    return folder


def add_variants(parser: ArgumentParser, verb: str) -> None:
    parser.add_argument(
        "variants",
        nargs="*",
        metavar="VARIANT",
        help=f"the variants to {verb} (default: all that are released)",
    )


def add_tags(parser: ArgumentParser, *, several: bool) -> None:
    """Add the options that choose among a variant's wheels."""
    more = ", or all; may be repeated" if several else ""
    add = partial(parser.add_argument, action="append", default=[], metavar="NAME")
    add("--platform", help=f"an architecture such as aarch64{more} (default: this machine's)")
    default = "this Python's" + ", or all with --platform all" * several
    add("--abi", help=f"a Python ABI such as abi3 or cp314t{more} (default: {default})")


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        help="where to build. cibuildwheel, podman and docker use a container, and pull its image "
        "if needed; auto never pulls; host uses no container "
        "(default: $TENURE_RELEASE_ENGINE, or auto)",
    )
    parser.add_argument(
        "--image",
        help="the container image (default: $TENURE_RELEASE_IMAGE, or the project's image)",
    )
    parser.add_argument(
        "--pull-timeout",
        type=duration,
        default=PULL_SECONDS,
        metavar="TIME",
        help=f"how long pulling the image may take; 0 never pulls (default: {PULL_SECONDS // 60}m)",
    )


def chosen_engine(args: Namespace, packaging: Packaging | None) -> Engine:
    return choose_engine(args.engine, packaging, image=args.image, pull_seconds=args.pull_timeout)


def add_rulings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--resolve",
        type=path,
        metavar="FILE",
        help="rulings that say how to count unclear messages "
        "(default for a candidate: rulings.toml in its record)",
    )


def require_new_file(file: Path, option: str, *, candidate: Path | None) -> None:
    """Check that `option` names an output file that is new, writable and not in `candidate`."""
    if file.exists():
        raise BadInput(f"{file} exists", tip=f"Give {option} a new file, or remove that one.")
    if candidate and file.resolve().is_relative_to(candidate.resolve()):
        raise BadInput(
            f"{file} is in the candidate, which never changes",
            tip=f"Give {option} a file outside the candidate's folder.",
        )
    require_writable(file.parent, f"Choose another folder for {option}.")


def path(text: str) -> Path:
    if "://" in text:
        raise ArgumentTypeError("give a path on this machine, not a URL: download it first")
    return Path(text).absolute()


def number(minimum: int, maximum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"0|[1-9][0-9]{0,18}", text) or not minimum <= int(text) <= maximum:
            raise ArgumentTypeError(f"{text!r} is not a number from {minimum} to {maximum}")
        return int(text)

    return parse


def duration(text: str) -> float:
    """Return the time in seconds."""
    units = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 24 * 3600}
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([a-z]*)", text.strip().lower())
    if not match or (match[2] or "s") not in units:
        raise ArgumentTypeError(f"{text!r} is not a time such as 90s, 20m or 8h")
    return float(match[1]) * units[match[2] or "s"]
