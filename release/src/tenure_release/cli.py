"""The command line. Exit status: 0 for success, 1 for a finding, 2 for bad input."""

import argparse
import re
import signal
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from tenure_release import commands
from tenure_release.console import printable
from tenure_release.errors import BadInput, ReleaseError

_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, tip=f"See: {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    try:
        arguments = _parser().parse_args(argv)
        status: int = arguments.handler(arguments)
    except ReleaseError as error:
        return _fail(str(error), error.tip, error.exit_code)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(cause, "Check the path, its permissions and the disk's free space.", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", "No file was left half-written.", 130)
    return status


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
        handler: Callable[[argparse.Namespace], int], *, project: bool = False, out: bool = False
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
        return add

    command(commands.sdist, out=True)

    add = command(commands.build, out=True)
    add("variants", nargs="*", metavar="VARIANT", help="default: all")
    add("--gpu", action="store_true", help="choose among the GPU variants only")

    add = command(commands.audit, project=True)
    add("wheels", nargs="+", type=_path, metavar="WHEEL")
    add("--json", action="store_true")

    add = command(commands.matrix, out=True)
    add("variants", nargs="*", metavar="VARIANT", help="default: all")

    add = command(commands.rc, out=True)
    add("--number", type=_rc_number, required=True, help="the N of rcN")
    add("--base-url", required=True, help="where the candidate's folder will be hosted")
    add("--key", help="the gpg key to sign with (default: your one key in release/KEYS)")

    add = command(commands.verify)
    add("candidate", metavar="CANDIDATE", help="the candidate's folder or URL")
    add("--keys", type=_path, required=True, help="KEYS, from the repository")
    add("--expect", type=_sha256, metavar="SHA256", help="the manifest's hash, from the vote mail")
    add("--quick", action="store_true", help="signatures, hashes and audit only; runs nothing")

    add = command(commands.tally)
    add("thread", type=_path, metavar="THREAD.mbox")
    add("--voters", type=_path, required=True, help="voters.toml")
    add("--policy", type=_path, help="policy.toml (default: a quorum of 3, and 72 hours)")
    add("--subject", metavar="TEXT", help="picks one vote among several")
    add(
        "--now",
        type=_time,
        metavar="ISO_TIME",
        help="count as of this time (UTC if it has no zone)",
    )
    add("--json", action="store_true")

    add = command(commands.publish)
    add("candidate", type=_path, metavar="CANDIDATE", help="the candidate's folder")
    add("--thread", type=_path, required=True, metavar="MBOX", help="the vote")
    add("--repository-url", required=True, metavar="URL", help="the index; there is no default")
    add("--keys", type=_path, default="release/KEYS", help="default: release/KEYS")
    add(
        "--waive",
        type=_waiver,
        action="append",
        default=[],
        metavar="VARIANT=REASON",
        help="publish a GPU variant that no real GPU has tested",
    )

    command(commands.rehearse, out=True)

    add = command(commands.run, project=True)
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


def _rc_number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 9999")
    return int(text)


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
    return variant, reason.strip()
