"""Runs `tenure info`, and the part of `tenure run` that is in the program's own process."""

import atexit
import contextlib
import json
import mmap
import os
import sys
from collections.abc import Sequence

from _tenure_run.cells import export_cells
from _tenure_run.options import Options, parse
from _tenure_run.program import interpreter
from tenure import _core
from tenure._backends.config import show_config
from tenure._cli.launch import Program
from tenure._contexts import BudgetSettings, install_budget
from tenure._errors import TenureError
from tenure._tracing import Trace
from tenure._tracing import report as _report  # noqa: F401 (now, before the program can shadow its imports)
from tenure._util.sizes import parse_size

# Memory that is set aside, so that the trace can be handed over after the program has run out.
_RESERVE = 8 * 2**20


class _Report:
    """The main process's own trace, for --report.

    It goes to the supervisor after the program's threads and exit handlers have ended.
    """

    def __init__(self, title: str) -> None:
        self._pid = os.getpid()
        self._reserve = mmap.mmap(-1, _RESERVE, mmap.MAP_PRIVATE)
        self._trace = Trace(title)._start()
        self._error: BaseException | None = None

    def ran_out(self, error: MemoryError) -> None:
        self._reserve.close()  # Python needs memory to print the error, too
        self._error = error

    def hand_over(self) -> None:
        if os.getpid() != self._pid:  # a forked child
            return
        self._reserve.close()
        with contextlib.suppress(
            MemoryError
        ):  # the supervisor then has the record, as after a kill
            self._trace._end(self._error)
            trace = self._trace.to_dict() | {"cells": export_cells()}
            _core.leave_trace(json.dumps(trace).encode())


def _run(options: Options) -> int:
    command_line = options.program
    try:
        program = Program(command_line, is_module=options.is_module)
        size = None if options.budget is None else parse_size(options.budget)
        install_budget(
            BudgetSettings(size, options.spill, origin="tenure run", spill_option="--spill DIR")
        )
    except TenureError as error:
        print(f"tenure: error: {error}", file=sys.stderr)
        return 2
    is_recorded = options.report is not None and _core.start_record()
    report = _Report(command_line[0]) if is_recorded else None
    if report:
        atexit.register(report.hand_over)
    try:
        program.run()
    except MemoryError as error:
        if report:
            report.ran_out(error)
        raise
    return 0


def launch() -> int:
    """What the supervisor starts for --budget and --report."""
    return _run(parse(sys.argv[1:]))


def main(arguments: Sequence[str] | None = None) -> int:
    given = sys.argv[1:] if arguments is None else list(arguments)
    options = parse(given)
    if options.need_supervisor:
        # This process has NumPy and its threads, so a fresh one supervises.
        command = interpreter.calling("_tenure_run.cli", "main", given)
        if arguments is None:
            os.execv(command[0], command)
        return os.spawnv(os.P_WAIT, command[0], command)
    if options.command == "run":
        return _run(options)
    show_config()
    return 0
