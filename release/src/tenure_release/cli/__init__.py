"""The `tenure-release` command line.

Each command is a module with `add_arguments(parser)` and `run(args)`, which returns the exit
status. To add a command, write its module and list it in `COMMANDS`.
"""

import argparse
import importlib
import importlib.metadata
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tenure_release.errors import BadInput, ReleaseError, from_os_error
from tenure_release.output.console import printable

# The summaries are here so that a run has to import only the command that it uses.
COMMANDS = {
    "init": "Write the settings that a project lacks, and say what to fill in.",
    "sdist": "Make the sdist.",
    "build": "Make the sdist, build wheels from it, and audit them.",
    "audit": "Check wheels for problems that would break them for their users.",
    "diff": "Show where two builds of a wheel or an sdist differ.",
    "plan": "Print the builds and test shards as NAME=JSON, for a CI service to make jobs from.",
    "matrix": "Run the leak and stress tests on each built wheel, in a fresh environment.",
    "rc": "Test, sign and tag a release candidate, of files that it builds or that you give it.",
    "verify": "Check a candidate's signatures and hashes, then audit, rebuild and test it.",
    "tally": "Count a vote. The exit status is 0 only if the vote has passed.",
    "publish": "Verify a candidate and count its vote again, then upload it and check the upload.",
    "rehearse": "Run every stage on this machine, with a throwaway key and a loopback index.",
    "run": "Run a program with a variant's pinned toolchain on PATH and $CC set.",
}

_STOP_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has all four
_STOP_SIGNALS = [each for each in signal.Signals if each.name in _STOP_NAMES]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, tip=f"See: {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    stop_on_signals()
    argv = sys.argv[1:] if argv is None else argv
    try:
        command = next((word for word in argv if word in COMMANDS), None)
        args = _parser(command).parse_args(argv)
        status: int = args.handler(args)
    except (ReleaseError, OSError) as raised:
        error = from_os_error(raised) if isinstance(raised, OSError) else raised
        return _fail(str(error), error.tip, error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted", "No file was left half-written.", 130)
    return status


def stop_on_signals() -> None:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that cleanup code runs."""
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP on purpose
            signal.signal(number, _stop)


def _stop(number: int, frame: object) -> NoReturn:
    for each in _STOP_SIGNALS:  # a second signal must not interrupt the cleanup
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _fail(message: str, tip: str, status: int) -> int:
    print(printable(f"error: {message}\n{tip}".rstrip()), file=sys.stderr)
    return status


def _parser(command: str | None) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and knows the arguments of `command`."""
    parser = _Parser(
        prog="tenure-release",
        description="Build, test, sign, vote on and publish a release's wheels.",
        epilog="The exit status is 0 for success, 1 if a check or a vote fails, and 2 for bad "
        "input or a problem with this machine.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == command:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(handler=module.run)
    return parser


def _version() -> str:
    try:
        return importlib.metadata.version("tenure-release")
    except importlib.metadata.PackageNotFoundError:  # the Publish workflow runs it this way
        return "(not installed: running from its source)"
