"""Starts the checkers, and replaces one that crashes, hangs or has leaked too much."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from .._messages import FOLDER_VARIABLE, NOT_CHECKED, Inbox, Launch, Orders, Result

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 5  # to tear down the fixtures after an interrupt
_START_SECONDS = 600  # to start and collect, or to finish
_OUTPUT_LINES = 15

# These options write the user's files before any hook of the checker could turn them off.
_EARLY_OPTIONS = {"cov_source": "--no-cov", "debug": "--debug="}

_MAIN = """
import json, sys
sys.path[:] = json.loads(sys.argv.pop(1))
import pytest
sys.exit(pytest.main())
"""


class Job(NamedTuple):
    config: pytest.Config
    launch: Launch
    known: Container[str]
    record: Callable[[Result], None]


def check_tests(job: Job, tests: dict[str, float]) -> list[str]:
    """Record a result for each of the `tests`, which took that many seconds to pass.

    Return what any checker printed that could not start.
    """
    notes: list[str] = []
    # pytest-xdist's workers are still there, but idle.
    count = len(job.config.getoption("tx", None) or ()) or 1
    with _unwinding_before_termination(), contextlib.ExitStack() as stack:

        def start(share: dict[str, float]) -> _Checker:
            return stack.enter_context(contextlib.closing(_Checker(job, share)))

        running = [start(share) for share in _share_out(tests, count)]
        while running:
            time.sleep(_POLL_SECONDS)
            for checker in [each for each in running if each.has_ended()]:
                running.remove(checker)
                if checker.left and checker.has_started:
                    running.append(start(checker.left))
                elif checker.left:
                    for test in checker.left:
                        job.record(
                            Result(test, NOT_CHECKED, "a second run of pytest did not start")
                        )
                    notes = ["The second run of pytest ended with:", *checker.last_output()]
                checker.close()
    return notes


@contextlib.contextmanager
def _unwinding_before_termination() -> Iterator[None]:
    """Let a signal that would end this process at once, as when CI cancels a job, wait for us."""
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        raise SystemExit

    can_handle = os.name == "posix" and threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP) if can_handle else ()
    handled = [each for each in fatal if signal.getsignal(each) == signal.SIG_DFL]
    for each in handled:
        signal.signal(each, unwind)
    try:
        yield
    finally:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _share_out(tests: dict[str, float], count: int) -> Iterator[dict[str, float]]:
    """Divide the tests into about equal shares. A file's tests stay together, and in order."""
    files: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for test in sorted(tests):
        files[test.partition("::")[0]][test] = tests[test]
    shares: list[dict[str, float]] = [{} for _ in range(count)]
    for file in sorted(files.values(), key=len, reverse=True):
        min(shares, key=len).update(file)
    return filter(None, shares)


class _Checker:
    """One checker process.

    It leads a process group, so that what its fixtures start ends with it even if it crashes, and
    so that Ctrl-C reaches it only once, from here. A second one would interrupt the teardown.
    """

    def __init__(self, job: Job, tests: dict[str, float]) -> None:
        config, launch, known, record = job
        self.left, self.has_started = dict(tests), False
        self._record, self._seconds = record, config.getoption("leaks_seconds")
        self._folder = Path(tempfile.mkdtemp(prefix="leaks-"))
        self._inbox = Inbox(self._folder)
        self._current: Result | None = None
        self._is_stopped = False
        self._deadline = time.monotonic() + _START_SECONDS
        changes = _variables(launch.environment)
        restore = {name: launch.environment.get(name) for name in changes}
        Orders(list(tests), [each for each in tests if each in known], restore).write(self._folder)
        with (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                _command(config, launch),
                cwd=config.invocation_params.dir,
                env={**launch.environment, **changes, FOLDER_VARIABLE: str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        """Pass on the new results. Stop the process if it is stuck."""
        status = self._process.poll()
        self._receive()
        if status is None and time.monotonic() < self._deadline:
            return False
        self._stop()
        if result := self._current:
            if result.verdict == NOT_CHECKED:
                result = result._replace(reason=self._describe_end(status))
            self._finish(result)
        return True

    def last_output(self) -> list[str]:
        text = (self._folder / "output").read_text("utf-8", "replace")
        return [f"  {line}" for line in text.strip().splitlines()[-_OUTPUT_LINES:]]

    def close(self) -> None:
        try:
            self._stop()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _receive(self) -> None:
        for result, final in self._inbox.receive():
            self.has_started = True
            if final:
                self._finish(result)
                self._deadline = time.monotonic() + _START_SECONDS
            else:
                # The checker keeps to the limit itself, but only between runs and by its own clock.
                patience = 3 * self._seconds + 10 * self.left.get(result.id, 0) + _GRACE_SECONDS
                self._current, self._deadline = result, time.monotonic() + patience

    def _finish(self, result: Result) -> None:
        self._current = None
        if self.left.pop(result.id, None) is not None:  # two tests can have one id
            self._record(result)

    def _describe_end(self, status: int | None) -> str:
        if status is None:
            return f"a repeat hung, or needs more than the {self._seconds:g} s of --leaks-seconds"
        if status < 0:
            return f"it crashed when repeated: {signal.strsignal(-status)}"
        return f"it ended the process when repeated, with status {status}"

    def _stop(self) -> None:
        if self._is_stopped:  # the group's id may be another's by now
            return
        self._is_stopped = True
        try:
            if self._process.poll() is None and os.name == "posix":
                self._process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_GRACE_SECONDS)
        finally:
            if os.name == "posix":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()


def _command(config: pytest.Config, launch: Launch) -> list[str]:
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    arguments = list(map(str, config.invocation_params.args))
    end = arguments.index("--") if "--" in arguments else len(arguments)
    arguments[end:end] = [off for on, off in _EARLY_OPTIONS.items() if config.getoption(on, None)]
    path = json.dumps(list(map(str, launch.path)))
    return [sys.executable, *flags, "-c", _MAIN, path, *arguments]


def _variables(environment: dict[str, str]) -> dict[str, str]:
    """Return the settings that make the counters exact, and the same from run to run."""
    tunables = filter(None, [environment.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"])
    return {
        "GLIBC_TUNABLES": ":".join(tunables),
        "PYTHONHASHSEED": environment.get("PYTHONHASHSEED") or "0",
    }
