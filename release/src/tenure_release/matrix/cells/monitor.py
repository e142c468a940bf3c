"""Enforces a cell's limits on time and memory, and records its memory over time.

It samples resident memory. An rlimit would be exact, but sanitizers cannot run under one, and the
library under test may react to a failed allocation by spilling to disk.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from typing import IO

import psutil

from tenure_release.system.process import kill_group

_INTERVAL = 0.2
_MAX_POINTS = 240
_TEST = re.compile(
    rb"^(\S+\.py::.*?) ?(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|CLEAN|LEAK|KNOWN|NOT CHECKED|\r?$)",
    re.MULTILINE,
)


class Monitor:
    def __init__(self, seconds: int, memory_mib: int, *, stretch: int = 1) -> None:
        """A child that keeps printing may take `stretch` times the `seconds`."""
        self._longest = seconds * stretch
        self._printed, self._printed_at = 0, 0.0
        self._seconds, self._memory_mib = seconds, memory_mib
        self._points: list[tuple[float, int]] = []
        self.exceeded = ""  # describes the limit that the cell exceeded
        self.peak_mib, self.peak_test, self.seconds = 0, "", 0.0

    def __call__(self, child: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
        """Wait until the child ends or exceeds a limit, then kill every process that it started."""
        start, root = time.monotonic(), psutil.Process(child.pid)
        processes = {root}
        try:
            while not self.exceeded:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_INTERVAL)
                    return
                processes = _live_processes(processes, root)
                self._record(time.monotonic() - start, _resident_mib(processes), output)
            if sys.platform != "win32":
                child.send_signal(signal.SIGABRT)  # faulthandler then prints every thread's stack
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(2)
        finally:
            self.seconds = time.monotonic() - start
            kill_group(child)  # includes those started since the last sample
            for each in processes - {root}:
                with contextlib.suppress(psutil.Error):
                    each.kill()  # psutil makes sure that the id is still that process's

    def curve(self) -> tuple[tuple[float, int], ...]:
        """Return (seconds, MiB) samples, reduced in number without losing the peaks."""
        step = -(-len(self._points) // _MAX_POINTS) or 1
        groups = (self._points[at : at + step] for at in range(0, len(self._points), step))
        return tuple(max(group, key=lambda point: point[1]) for group in groups)

    def _record(self, seconds: float, mib: int, output: IO[bytes]) -> None:
        self._points.append((round(seconds, 1), mib))
        if (size := output.seek(0, os.SEEK_END)) > self._printed:
            self._printed, self._printed_at = size, seconds
        if mib > self.peak_mib:
            output.seek(max(size - 1000, 0))
            self.peak_mib, self.peak_test = mib, last_test(output.read(1000))
        if mib > self._memory_mib:
            self.exceeded = f"took {mib} MiB, over its cap of {self._memory_mib} MiB"
        elif seconds > self._longest:
            self.exceeded = f"timed out after {self._longest} s"
        elif seconds - self._printed_at > self._seconds:
            self.exceeded = f"timed out after {self._seconds} s with no output"


def last_test(output: bytes) -> str:
    """Return the test that started last. pytest -v prints each name as its test starts."""
    return next(reversed(_TEST.findall(output)), b"").decode(errors="replace")[:300]


def _live_processes(known: set[psutil.Process], root: psutil.Process) -> set[psutil.Process]:
    """An orphan is no longer among the root's children, so the known ones are kept."""
    with contextlib.suppress(psutil.Error):
        known = known | set(root.children(recursive=True))
    return {each for each in known if each.is_running()}


def _resident_mib(processes: set[psutil.Process]) -> int:
    total = 0
    for each in processes:
        with contextlib.suppress(psutil.Error):
            total += each.memory_info().rss
    return total >> 20
