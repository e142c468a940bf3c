"""Finds out how a process ended, even one that is not the supervisor's own child."""

import contextlib
import fcntl
import os
import signal
import struct
import time

from _tenure_run import cgroups
from _tenure_run.mounts import read

KILLED_FOR_MEMORY = "killed for lack of memory"

# Linux 6.15 and later give the status of a process that its parent has already waited for.
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT, _PIDFD_INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")

_EXITING = 0x4  # in the flags of /proc/PID/stat

# The kernel counts a kill at once, but a large process can take this long to die.
_SECONDS_TO_DIE = 10


def status_of(pid: int, pidfd: int | None) -> int | None:
    """The wait status of a process that has ended, if the kernel still knows it."""
    fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if len(fields) > 49 and int(fields[6]) & _EXITING:
        return int(fields[49])
    if pidfd is not None:
        with contextlib.suppress(OSError):
            answer = fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
            known, status = _PIDFD_INFO.unpack(answer)
            return int(status) if known & _PIDFD_INFO_EXIT else None
    return None


class Endings:
    """Tells a kill for memory from any other SIGKILL, by the kernel's count of such kills."""

    def __init__(self, root: str = "") -> None:
        self._counter = f"{root}/proc/vmstat"
        for group in cgroups.limited(root):  # the innermost comes last
            self._counter = (
                f"{group.folder}/memory.{'events' if group.version == 2 else 'oom_control'}"
            )
        self._explained = self._recent = self._count()
        self._next_look = time.monotonic() + _SECONDS_TO_DIE

    def _count(self) -> int:
        words = read(self._counter).split()
        return int(words[words.index("oom_kill") + 1]) if "oom_kill" in words else 0

    def forget_old_kills(self) -> None:
        """Those that no process of the tree has died of by now were another program's."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _SECONDS_TO_DIE
            self._explained, self._recent = max(self._explained, self._recent), self._count()

    def describe(self, status: int | None) -> str:
        code = None if status is None else os.waitstatus_to_exitcode(status)
        if code in (None, -signal.SIGKILL) and self._count() > self._explained:
            self._explained += 1
            return KILLED_FOR_MEMORY if code else f"probably {KILLED_FOR_MEMORY}"
        if code is None:
            return "ended"
        if code >= 0:
            return f"exited with status {code}"
        names = {each.value: each.name for each in signal.Signals}
        return f"killed by {names.get(-code, f'signal {-code}')}"
