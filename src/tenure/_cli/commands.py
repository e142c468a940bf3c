"""Parses the command line, and runs `tenure run` or `tenure info`."""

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

# Memory that is set aside, so that the report can be written after the program has run out.
_RESERVE = 8 * 2**20


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tenure", description="Memory-managed arrays under NumPy.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"tenure {_core.VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "info", help="print the build, the back ends, and the GPUs or why none can be used"
    )
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program with Tenure as NumPy's allocator",
        description="Run an unchanged Python program with Tenure as NumPy's allocator. "
        "The program's output and exit status are passed through.",
        usage="tenure run [OPTIONS] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    run.add_argument("--budget", metavar="SIZE", help="limit its arrays to SIZE, such as 2GiB")
    run.add_argument("--spill", metavar="DIR", help="put arrays that do not fit in a file in DIR")
    run.add_argument(
        "--report", metavar="FILE", help="at exit, write a memory report to FILE (.html or .json)"
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a script")
    run.add_argument(
        "program", nargs=argparse.REMAINDER, help="the script or module, and its own arguments"
    )
    return parser


class _Report:
    """The trace behind --report. It is saved after the program's threads and exit handlers end."""

    def __init__(self, path: str, title: str) -> None:
        self._path = saving.checked_path(path)
        with NewFile(self._path):  # fail now, not at exit, if the folder is unusable
            self._pid = os.getpid()
        self._reserve = mmap.mmap(-1, _RESERVE, mmap.MAP_PRIVATE)
        self._trace = Trace(title)._start()
        self.error: BaseException | None = None

    def write(self) -> None:
        if os.getpid() != self._pid:  # a forked child
            return
        self._reserve.close()
        try:
            self._trace._end(self.error)
            self._trace.save(self._path)
        except (TenureError, MemoryError) as error:
            cause = str(error) or "out of memory"
            print(f"tenure: no report was written: {cause}", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    command_line = options.program[options.program[:1] == ["--"] :]
    try:
        program = Program(command_line, is_module=options.is_module)
        size = None if options.budget is None else parse_size(options.budget)
        install_budget(
            BudgetSettings(size, options.spill, origin="tenure run", spill_option="--spill DIR")
        )
        report = None if options.report is None else _Report(options.report, command_line[0])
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
