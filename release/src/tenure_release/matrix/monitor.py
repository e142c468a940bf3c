"""Holds a cell's processes to its caps, and records their memory over time.

It samples resident memory. An rlimit would be exact, but sanitizers cannot run under one, and a
library under test may take the refusal for its cue to spill.
"""

import contextlib
import os
import re
import signal
import subprocess
import time
from typing import IO

import psutil

_INTERVAL = 0.2
_MOST_POINTS = 240
_TEST = re.compile(rb"^(\S+\.py::.*?) ?(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|$)", re.MULTILINE)


class Monitor:
    def __init__(self, seconds: int, memory_mib: int) -> None:
        self._seconds, self._memory_mib = seconds, memory_mib
        self._points: list[tuple[float, int]] = []
        self.exceeded = ""  # the cap that ended it
        self.peak_mib, self.peak_test = 0, ""

    def __call__(self, child: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
        """Returns when the child has ended, or must be killed. Nothing that it started lives on."""
        start, root = time.monotonic(), psutil.Process(child.pid)
        processes = {root}
        try:
            while not self.exceeded:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_INTERVAL)
                    return
                processes = _live_processes(processes, root)
                self._record(time.monotonic() - start, _resident_mib(processes), output)
            child.send_signal(signal.SIGABRT)  # for which faulthandler shows every thread's stack
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # which has those too young for a sample
            for each in processes - {root}:
                with contextlib.suppress(psutil.Error):
                    each.kill()  # psutil makes sure that the id is still that process's

    def curve(self) -> tuple[tuple[float, int], ...]:
        """Seconds and MiB, thinned so that the peaks stay."""
        step = -(-len(self._points) // _MOST_POINTS) or 1
        groups = (self._points[at : at + step] for at in range(0, len(self._points), step))
        return tuple(max(group, key=lambda point: point[1]) for group in groups)

    def _record(self, seconds: float, mib: int, output: IO[bytes]) -> None:
        self._points.append((round(seconds, 1), mib))
        if mib > self.peak_mib:
            start = max(os.fstat(output.fileno()).st_size - 1000, 0)
            self.peak_mib, self.peak_test = mib, last_test(os.pread(output.fileno(), 1000, start))
        if mib > self._memory_mib:
            self.exceeded = f"took {mib} MiB, over its cap of {self._memory_mib} MiB"
        elif seconds > self._seconds:
            self.exceeded = f"timed out after {self._seconds} s"


def last_test(output: bytes) -> str:
    """pytest -v names each test as it starts."""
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
