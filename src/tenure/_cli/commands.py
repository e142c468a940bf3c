"""The `tenure` command."""

import argparse
import atexit
import mmap
import os
import sys
from collections.abc import Sequence

from tenure import _core
from tenure._backends.config import show_config
from tenure._cli.launch import Program
from tenure._contexts import BudgetSettings, install_budget
from tenure._errors import TenureError
from tenure._tracing import Trace, saving
from tenure._util.new_files import NewFile
from tenure._util.sizes import parse_size

_RESERVE = 8 * 2**20  # of the process's limit, for writing the report when all else is gone


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tenure", description="Memory-managed arrays under NumPy.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"tenure {_core.VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print the build, the back ends, and why a GPU cannot be used")
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program on Tenure's memory",
        description="Run an unchanged Python program. Its output and exit status stay its own.",
        usage="tenure run [OPTIONS] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    run.add_argument("--budget", metavar="SIZE", help="a hard limit on its arrays, such as 2GiB")
    run.add_argument("--spill", metavar="DIR", help="a folder for the arrays that do not fit")
    run.add_argument("--report", metavar="FILE", help="a .html or .json file for where memory went")
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a script")
    run.add_argument("program", nargs=argparse.REMAINDER, help="all that follows is the program's")
    return parser


class _Report:
    """Written last of all: after the program's threads and its own exit handlers."""

    def __init__(self, path: str, title: str) -> None:
        self._path = saving.checked_path(path)
        with NewFile(self._path):  # a folder that will not do is better known now
            self._process = os.getpid()
        self._reserve = mmap.mmap(-1, _RESERVE, mmap.MAP_PRIVATE)
        self._trace = Trace(title)._start()
        self.error: BaseException | None = None

    def write(self) -> None:
        if os.getpid() != self._process:  # a forked child
            return
        self._reserve.close()
        try:
            self._trace._end(self.error)
            self._trace.save(self._path)
        except (TenureError, MemoryError) as error:
            cause = str(error) or "out of memory"
            print(f"tenure: no report was written: {cause}", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    words = options.program[options.program[:1] == ["--"] :]
    try:
        program = Program(words, is_module=options.is_module)
        size = None if options.budget is None else parse_size(options.budget)
        install_budget(
            BudgetSettings(size, options.spill, origin="tenure run", spill_option="--spill DIR")
        )
        report = None if options.report is None else _Report(options.report, words[0])
    except TenureError as error:
        print(f"tenure: error: {error}", file=sys.stderr)
        return 2
    if report:
        atexit.register(report.write)
    try:
        program.run()
    except MemoryError as error:
        if report:
            report.error = error
        raise
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.command == "run":
        return _run(options)
    show_config()
    return 0
