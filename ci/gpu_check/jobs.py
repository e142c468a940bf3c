"""Runs programs side by side, until a deadline that ends each one's whole process group."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_POLL_SECONDS = 0.05
_SECONDS_FOR_A_STACK = 1
_MAX_OUTPUT = 2**17  # bytes from each end


@dataclass(eq=False)
class Job:
    command: Sequence[str | Path]
    cwd: Path
    variables: Mapping[str, str]
    log: Path
    alone: bool = False  # no other job may run beside it
    status: int | None = None  # once it has ended by itself; negative for a signal

    @property
    def ending(self) -> str:
        if self.status is None:
            return "was cut off"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def output(self) -> str:
        raw = self.log.read_bytes() if self.log.exists() else b""
        if len(raw) > 2 * _MAX_OUTPUT:
            raw = raw[:_MAX_OUTPUT] + b"\n[...]\n" + raw[-_MAX_OUTPUT:]
        return raw.decode(errors="replace")

    def last_line(self) -> str:
        return self.output().strip().rpartition("\n")[2][:600]


def run_jobs(
    jobs: Sequence[Job],
    deadline: float,
    *,
    at_once: int = 1,
    hang_seconds: float = float("inf"),
    on_poll: Callable[[], None] = lambda: None,
    on_end: Callable[[Job], None] = lambda job: None,
) -> None:
    """Start the jobs in order, until `time.monotonic()` reaches `deadline`. One that prints nothing
    for `hang_seconds` seconds is cut off sooner if others are waiting."""
    waiting, running = list(jobs), dict[Job, subprocess.Popen[bytes]]()

    def may_start(job: Job) -> bool:
        shared = not any(each.alone for each in (job, *running))
        return not running or (shared and len(running) < at_once)

    def end(ended: Sequence[Job]) -> None:
        _stop([running[job] for job in ended])
        for job in ended:
            del running[job]
            on_end(job)

    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and may_start(waiting[0]):
                job = waiting.pop(0)
                running[job] = _start(job)
            time.sleep(_POLL_SECONDS)
            for job, child in list(running.items()):
                status = child.poll()
                # That signal comes from outside, as when the machine runs out of memory.
                job.status = None if status == -signal.SIGKILL else status
                silent = time.time() - job.log.stat().st_mtime > hang_seconds
                if status is not None or (silent and waiting):
                    end([job])
            on_poll()
    finally:
        end(list(running))


def _start(job: Job) -> subprocess.Popen[bytes]:
    with job.log.open("wb") as log:
        return subprocess.Popen(
            job.command,
            cwd=job.cwd,
            env=job.variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )


def _stop(children: Sequence[subprocess.Popen[bytes]]) -> None:
    """Send SIGABRT before SIGKILL, so that Python prints every thread's stack."""
    for number in signal.SIGABRT, signal.SIGKILL:
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, number)
        limit = time.monotonic() + _SECONDS_FOR_A_STACK
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
                child.wait(max(limit - time.monotonic(), 0))
