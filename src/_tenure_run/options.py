"""The command line of `tenure`."""

import argparse
from collections.abc import Sequence


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"tenure {version('tenure')}")
        parser.exit()


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Without a width, argparse imports shutil to ask for one, which delays the program."""
    return argparse.HelpFormatter(prog, width=80)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tenure",
        description="Memory-managed arrays under NumPy.",
        allow_abbrev=False,
        formatter_class=_formatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "info",
        help="print the build, the back ends, and the GPUs or why none can be used",
        formatter_class=_formatter,
    )
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program within a memory limit, or see what takes its memory",
        description="Run an unchanged Python program with Tenure as its allocator. "
        "The program's output and exit status are passed through.",
        usage="tenure run [OPTIONS] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
        formatter_class=_formatter,
    )
    run.add_argument(
        "--memory",
        metavar="SIZE",
        help="keep all its processes together within SIZE, such as 2GiB, by putting large "
        "allocations in files; `auto` takes the container's limit or the available memory",
    )
    run.add_argument(
        "--budget", metavar="SIZE", help="limit the NumPy and CuPy arrays of a process to SIZE"
    )
    run.add_argument("--spill", metavar="DIR", help="put what does not fit in files in DIR")
    run.add_argument(
        "--report", metavar="FILE", help="at exit, write a memory report to FILE (.html or .json)"
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a script")
    run.add_argument(
        "program", nargs=argparse.REMAINDER, help="the script or module, and its own arguments"
    )
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """`supervised` says whether the command needs a supervisor."""
    options = parser().parse_args(arguments)
    options.supervised = (
        options.command == "run" and (options.memory, options.report) != (None,) * 2
    )
    if options.command == "run":
        options.program = options.program[options.program[:1] == ["--"] :]
    return options
