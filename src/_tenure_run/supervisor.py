"""Runs a program as a child, and watches all its processes until it ends."""

import errno
import os
import time

from _tenure_run import cgroups, spill_folder
from _tenure_run.limit import Limit
from _tenure_run.messages import say, say_once
from _tenure_run.options import Options
from _tenure_run.program import environment, interpreter, signals
from _tenure_run.program.start import start
from _tenure_run.sizes import parse_size
from _tenure_run.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from _tenure_run.report.recorder import Recorder

# It samples this often, unless that would take more than this share of a core for each two
# cores that the tree can use.
_INTERVAL, _TIME_SHARE, _TIME_SHARE_TO_REPORT = 0.01, 0.01, 0.04
_MAX_INTERVAL, _MAX_CORES = 0.5, 32

_MIN_MEMORY = 2**20


def _check_script(name: str) -> None:
    """It is not opened, since it may be a pipe."""
    try:
        os.stat(name)
        code = 0 if os.access(name, os.R_OK) else errno.EACCES
    except OSError as error:
        code = 0 if error.errno == errno.ENOTDIR else error.errno or 0  # a folder in a zip file
    if code:
        raise OSError(code, f"cannot read this script: {os.strerror(code)}", name)


def _command(options: Options) -> list[str]:
    if not options.program:
        raise ValueError("give a script to run, or -m and a module")
    if not options.is_module:
        _check_script(options.program[0])
    if options.budget is None and options.report is None:
        is_odd = options.program[0].startswith("-")
        return interpreter.python(
            *["-m"] if options.is_module else ["--"] * is_odd, *options.program
        )
    # These two need Tenure as NumPy's allocator, which the program's own process must set up.
    arguments = ["run", *["-m"] * options.is_module]
    if options.budget is not None:
        arguments += [f"--budget={parse_size(options.budget)}"]
    if options.spill is not None and (options.budget is not None or options.memory is None):
        spill_folder.choose(options.spill)
        arguments += [f"--spill={options.spill}"]
    if options.report is not None:
        arguments += [f"--report={options.report}"]
    return interpreter.calling(
        "tenure._cli.commands", "launch", [*arguments, "--", *options.program]
    )


def _limit(memory: str, spill: str | None) -> Limit:
    try:
        size = cgroups.auto_limit() if memory == "auto" else parse_size(memory)
    except ValueError as error:
        raise ValueError(f"--memory takes a size or `auto`: {error}") from None
    if size < _MIN_MEMORY and memory != "auto":
        raise ValueError(f"--memory {memory} is under 1 MiB. Give a unit, as in 512MiB")
    folder, warning = spill_folder.choose(spill)
    if warning:
        say(warning)
    return Limit(size, folder)


def _recorder(path: str, title: str, limit: Limit | None) -> "Recorder":
    from _tenure_run.report.recorder import Recorder

    return Recorder(path, title, limit.size if limit else None)


def _reap(pid: int) -> tuple[int, int] | None:
    """Wait for the children that have ended. If the program is one of them, return its status and
    its peak resident size."""
    while True:
        child, status, usage = os.wait4(-1, os.WNOHANG | os.WUNTRACED)
        if not child:
            return None
        if child == pid and not os.WIFSTOPPED(status):
            return status, usage.ru_maxrss * 1024
        if child == pid:
            signals.stop_like_program(os.WSTOPSIG(status))


def _sample(tree: Tree, limit: Limit | None, recorder: "Recorder | None") -> None:
    try:
        if limit:
            limit.measure(tree)
        else:
            tree.measure()
    except Exception as error:  # noqa: BLE001 (the program would die with the supervisor)
        say_once("sample", f"cannot measure the program's memory: {error!r}. The program goes on.")
        return
    if recorder:
        recorder.sample(tree)


def _watch(
    pid: int, tree: Tree, limit: Limit | None, recorder: "Recorder | None"
) -> tuple[int, int]:
    relay = signals.Relay(pid)
    tree.add_helper(relay.witness)
    if limit:
        from _tenure_run import write_back

        write_back.start(limit.folder, lambda: tree.resident)
    if recorder:
        recorder.start(pid)
    share = _TIME_SHARE_TO_REPORT if recorder else _TIME_SHARE
    cores = min(len(os.sched_getaffinity(0)), _MAX_CORES)
    next_sample, cost, spent = 0.0, 0.0, time.thread_time()
    while (ending := _reap(pid)) is None:
        if time.monotonic() >= next_sample:
            _sample(tree, limit, recorder)
            before, spent = spent, time.thread_time()
            cost += (spent - before - cost) / 16  # a running mean, with the cost of waking up
            pairs = max(min(cores, len(tree.resident)) / 2, 1)
            interval = min(max(_INTERVAL, cost / (share * pairs)), _MAX_INTERVAL)
            next_sample = time.monotonic() + interval
        relay.wait(max(next_sample - time.monotonic(), 0))
    relay.close()
    return ending


def _run(options: Options) -> int:
    try:
        if not os.path.exists(f"/proc/self/task/{os.getpid()}"):
            raise ValueError("--memory and --report need /proc, mounted for this process")
        command, variables = _command(options), environment.for_program()
        limit = None if options.memory is None else _limit(options.memory, options.spill)
        variables |= limit.environment if limit else {}
        recorder = (
            None if options.report is None else _recorder(options.report, options.program[0], limit)
        )
        variables |= recorder.environment if recorder else {}
        tree = Tree()
        pid = start(command, variables)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) and not error.filename else error
        say(f"error: {cause}")
        return 2
    status, high_water = _watch(pid, tree, limit, recorder)
    if limit:
        limit.lift()
    if recorder:
        summary, is_bad_news = recorder.finish(status, high_water)
        # With --report alone, a script that captures the output gets only the program's own.
        if limit or is_bad_news or os.isatty(2):
            say(summary)
    elif limit:
        # A budget spills to files of its own, which the limit does not see.
        say(limit.summary(with_spills=None in (options.budget, options.spill)))
    if os.WIFSIGNALED(status):
        signals.die_like_program(os.WTERMSIG(status))
        return 128 + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


def supervise(options: Options) -> "NoReturn":
    """Exit with the program's status, or die of the signal that killed it."""
    os._exit(_run(options))  # nothing is buffered, and Python takes 10 ms to shut down
