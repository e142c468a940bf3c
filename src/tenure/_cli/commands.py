"""Runs `tenure info`, and the part of `tenure run` that is in the program's own process."""

import argparse
import atexit
import mmap
import os
import sys
from collections.abc import Sequence

from _tenure_run.options import parse
from _tenure_run.program import interpreter
from tenure._backends.config import show_config
from tenure._cli.launch import Program
from tenure._contexts import BudgetSettings, install_budget
from tenure._errors import TenureError
from tenure._tracing import Trace, saving
from tenure._util.new_files import NewFile
from tenure._util.sizes import parse_size

# Memory that is set aside, so that the report can be written after the program has run out.
_RESERVE = 8 * 2**20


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
    command_line = options.program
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


def launch() -> int:
    """What the supervisor starts for --budget and --report."""
    return _run(parse(None))


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    if options.supervised:
        # This process has NumPy and its threads, so a fresh one supervises.
        given = sys.argv[1:] if arguments is None else list(arguments)
        command = interpreter.calling("_tenure_run.cli", "main", given)
        if arguments is None:
            os.execv(command[0], command)
        return os.spawnv(os.P_WAIT, command[0], command)
    if options.command == "run":
        return _run(options)
    show_config()
    return 0
