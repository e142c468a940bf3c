"""Runs a program as a child, and watches all its processes until it ends."""

import argparse
import errno
import os
import time

from _tenure_run import cgroups, spill_folder
from _tenure_run.limit import Limit
from _tenure_run.messages import say
from _tenure_run.program import environment, interpreter, signals
from _tenure_run.program.start import start
from _tenure_run.sizes import parse_size
from _tenure_run.tree import Tree

# It samples this often, unless that would take more than this share of a core.
_INTERVAL, _TIME_SHARE = 0.01, 0.02
_MAX_INTERVAL = 0.5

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


def _command(options: argparse.Namespace) -> list[str]:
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


def _reap(pid: int) -> int | None:
    """Wait for the children that have ended. Return the program's status if it is one of them."""
    while True:
        child, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if not child:
            return None
        if child == pid and not os.WIFSTOPPED(status):
            return status
        if child == pid:
            signals.stop_like_program(os.WSTOPSIG(status))


def _watch(pid: int, tree: Tree, limit: Limit | None) -> int:
    relay = signals.Relay(pid)
    tree.add_helper(relay.witness)
    if limit:
        from _tenure_run import write_back

        write_back.start(limit.folder, lambda: tree.resident)
    next_sample = cost = 0.0
    while (status := _reap(pid)) is None:
        if time.monotonic() >= next_sample:
            before = time.thread_time()
            if limit:
                limit.measure(tree)
            else:
                tree.measure()
            cost += (time.thread_time() - before - cost) / 16  # a running mean
            next_sample = time.monotonic() + min(max(_INTERVAL, cost / _TIME_SHARE), _MAX_INTERVAL)
        relay.wait(max(next_sample - time.monotonic(), 0))
    relay.close()
    return status


def supervise(options: argparse.Namespace) -> int:
    """Return the program's exit status, or die of the signal that killed it."""
    try:
        if not os.path.exists(f"/proc/self/task/{os.getpid()}"):
            raise ValueError("--memory and --report need /proc, mounted for this process")
        command, variables = _command(options), environment.for_program()
        limit = None if options.memory is None else _limit(options.memory, options.spill)
        variables |= limit.environment if limit else {}
        tree = Tree()
        pid = start(command, variables)
    except (OSError, ValueError) as error:
        has_name = not isinstance(error, OSError) or error.filename
        say(f"error: {error if has_name else error.strerror}")  # type: ignore[union-attr]
        return 2
    status = _watch(pid, tree, limit)
    if limit:
        limit.lift()
        say(limit.summary())
    if os.WIFSIGNALED(status):
        signals.die_like_program(os.WTERMSIG(status))
        return 128 + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)
