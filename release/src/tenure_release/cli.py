"""The command line. Exit status: 0 for success, 1 for a finding, 2 for bad input or a fault of
this machine."""

import argparse
import re
import signal
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from tenure_release.build import ENGINES, PULL_SECONDS
from tenure_release.commands import releases, wheels
from tenure_release.errors import BadInput, ReleaseError, from_os_error
from tenure_release.matrix.plan import SEEDS
from tenure_release.output.console import printable
from tenure_release.publish.run import PATIENCE_SECONDS
from tenure_release.settings.matrix import PROFILES

_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_THREAD = "an mbox, a folder of .eml files, or the JSON of gh issue view"
_RULINGS = "rulings on doubtful mails (default for a candidate: rulings.toml in its record)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, tip=f"See: {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    stop_on_signals()
    try:
        arguments = _parser().parse_args(argv)
        status: int = arguments.handler(arguments)
    except (ReleaseError, OSError) as raised:
        error = from_os_error(raised) if isinstance(raised, OSError) else raised
        return _fail(str(error), error.tip, error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted", "No file was left half-written.", 130)
    return status


def stop_on_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def _stop(number: int, frame: object) -> NoReturn:
    """Every polite signal unwinds as Ctrl-C does, and a second one cannot cut that short."""
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _fail(message: str, tip: str, status: int) -> int:
    print(printable(f"error: {message}\n{tip}".rstrip()), file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tenure-release", description=__doc__, allow_abbrev=False)
    stages = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        handler: Callable[[argparse.Namespace], int],
        *,
        project: bool = False,
        out: bool = False,
        builds: bool = False,
    ) -> Callable[..., object]:
        summary = handler.__doc__
        sub = stages.add_parser(
            handler.__name__, help=summary, description=summary, allow_abbrev=False
        )
        sub.set_defaults(handler=handler)
        add = sub.add_argument
        if project or out:
            add("--project", type=_path, default=".", help="the project's top folder (default: .)")
        if out:
            add(
                "--dist",
                type=_path,
                help="the folder of built files (default: dist in the project)",
            )
        if builds:
            add(
                "--engine",
                choices=ENGINES,
                help="cibuildwheel, podman and docker build in a container, and may pull its image "
                "(default: $TENURE_RELEASE_ENGINE, or auto: a container only if its image is here)",
            )
            add(
                "--image",
                help="the container's (default: $TENURE_RELEASE_IMAGE, or the project's)",
            )
            add(
                "--pull-timeout",
                type=_duration,
                default=PULL_SECONDS,
                metavar="TIME",
                help=f"how long a pull may take; 0 forbids one (default: {PULL_SECONDS // 60}m)",
            )
        return add

    command(wheels.sdist, out=True)

    add = command(wheels.build, out=True, builds=True)
    add("variants", nargs="*", metavar="VARIANT", help="default: all that are released")
    add("--gpu", action="store_true", help="choose among the GPU variants only")
    add("--no-cache", action="store_true", help="build and audit even if nothing has changed")

    add = command(wheels.audit, project=True)
    add("wheels", nargs="+", type=_path, metavar="WHEEL", help="and their sdist, if you wish")
    add("--json", action="store_true")

    add = command(wheels.diff)
    add("first", type=_path, metavar="FIRST")
    add("second", type=_path, metavar="SECOND")

    add = command(wheels.plan, project=True)
    add("--profile", choices=PROFILES, default="release", help="default: release")

    add = command(wheels.matrix, out=True)
    add("variants", nargs="*", metavar="VARIANT", help="default: all that are released")
    add("--profile", choices=PROFILES, help="default: quick")
    add("--duration", type=_duration, help="of a soak, such as 90s, 20m or 8h")
    add(
        "--cell", action="append", metavar="PATTERN", help="only these, such as 'cpu-*'; repeatable"
    )
    add("--shard", type=_shard, metavar="I/N", help="only this machine's share of the cells")
    add("--seed", type=_number(0, SEEDS - 1), help="default: a new one")
    add("--jobs", type=_number(1, 1024), metavar="N", help="cells at once (default: one per core)")
    add("--list", action="store_true", help="name the cells, and run none")
    add(
        "--merge",
        nargs="+",
        type=_path,
        metavar="REPORT",
        help="join these runs' folders into the evidence",
    )

    add = command(releases.rc, out=True, builds=True)
    add("--number", type=_number(1, 9999), required=True, help="the N of rcN")
    add("--base-url", required=True, help="where the candidate's folder will be hosted")
    add("--key", help="the gpg key to sign with (default: your one key in release/KEYS)")

    add = command(releases.verify, builds=True)
    add("candidate", metavar="CANDIDATE", help="the candidate's folder or URL")
    add("--keys", type=_path, required=True, help="KEYS, from the repository")
    add("--expect", type=_sha256, metavar="SHA256", help="the manifest's hash, from the vote mail")
    add("--quick", action="store_true", help="signatures, hashes and audit only; runs nothing")
    add("--no-rebuild", action="store_true", help="run the matrix without the rebuild")
    add("--report", type=_path, metavar="FILE", help="write what was found, for you to sign")
    add("--save", type=_path, metavar="FOLDER", help="keep what is downloaded, if it verifies")
    add(
        "--profile",
        choices=("quick", "release"),
        default="quick",
        help="the matrix's (default: quick)",
    )

    add = command(releases.tally)
    add("thread", type=_path, metavar="THREAD", help=_THREAD)
    add(
        "--candidate",
        type=_path,
        metavar="FOLDER",
        help="count its call, by its own rules, into its record",
    )
    add("--voters", type=_path, metavar="FILE", help="voters.toml, if there is no --candidate")
    add("--policy", type=_path, help="policy.toml (default: a quorum of 3, and 72 hours)")
    add("--subject", metavar="TEXT", help="picks one vote among several")
    add(
        "--now",
        type=_time,
        metavar="ISO_TIME",
        help="measure the vote's length to this time (UTC if it has no zone)",
    )
    add("--resolve", type=_path, metavar="FILE", help=_RULINGS)
    add(
        "--result",
        type=_path,
        metavar="FILE",
        help="write the result mail; as Markdown if FILE ends in .md",
    )
    add("--json", action="store_true")

    add = command(releases.publish)
    add("candidate", type=_path, metavar="CANDIDATE", help="the candidate's folder")
    add("--thread", type=_path, required=True, help=_THREAD)
    add("--repository-url", required=True, metavar="URL", help="the index; there is no default")
    add(
        "--index-url",
        metavar="URL",
        help="its simple pages, unless it is PyPI, pypiserver or devpi",
    )
    add("--dry-run", action="store_true", help="check everything, and send and record nothing")
    add("--resolve", type=_path, metavar="FILE", help=_RULINGS)
    add(
        "--report",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="a voter's report, with FILE.asc beside it; repeatable",
    )
    add(
        "--patience",
        type=_duration,
        default=PATIENCE_SECONDS,
        metavar="TIME",
        help=f"how long a step may go on failing or hanging (default: {PATIENCE_SECONDS // 60}m)",
    )
    add("--keys", type=_path, default="release/KEYS", help="default: release/KEYS")
    add(
        "--waive",
        type=_waiver,
        action="append",
        default=[],
        metavar="VARIANT=REASON",
        help="publish a GPU variant that no real GPU has tested",
    )

    command(releases.rehearse, out=True, builds=True)

    add = command(wheels.run, project=True)
    add("variant", metavar="VARIANT")
    add("program", metavar="PROGRAM")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT")
    return parser


def _path(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError(
            "give a path on this machine, not a URL: download it first"
        )
    return Path(text).absolute()


def _number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"0|[1-9][0-9]{0,18}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return int(text)

    return parse


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shard such as 1/3, 2/3 or 3/3")
    return int(match[1]), int(match[2])


def _duration(text: str) -> float:
    units = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 24 * 3600}
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([a-z]*)", text.strip().lower())
    if not match or (match[2] or "s") not in units:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 20m or 8h")
    return float(match[1]) * units[match[2] or "s"]


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text.strip().lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not 64 hexadecimal digits")
    return text.strip().lower()


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        example = "2030-01-31T12:00Z"
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as {example}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _waiver(text: str) -> tuple[str, str]:
    variant, _, reason = text.partition("=")
    if not reason.strip():
        raise argparse.ArgumentTypeError(f"{text!r} gives no reason: write VARIANT=REASON")
    return variant.strip(), reason.strip()
