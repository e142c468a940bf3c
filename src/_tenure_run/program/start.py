"""Starts the program as a child that notices as little of the supervisor as possible."""

import ctypes
import os
import sys

from _tenure_run.messages import say
from _tenure_run.program import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same without `enum`, which is slow to import

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

_prctl = signals.libc["prctl"]
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def start(command: list[str], environment: dict[str, str]) -> int:
    """Return the program's process id. From now on, this process has its signals blocked."""
    supervisor = os.getpid()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a worker whose parent ends stays in the tree
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals.CAUGHT)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the status would be lost
    pid = os.fork()
    if pid:
        _close_inherited_files()
        return pid
    try:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() == supervisor:
            signal.signal(signal.SIGCHLD, on_child)
            if callable(signal.getsignal(signal.SIGINT)):
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.execve(command[0], command, environment)
    except OSError as error:
        say(f"error: cannot start {command[0]}: {error.strerror}")
    finally:
        os._exit(2)


def _close_inherited_files() -> None:
    """The other end of a pipe must notice when the program closes its own."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            if number != 2 and os.get_inheritable(number):
                os.dup2(null, number)
        except OSError:  # the listing's own descriptor
            continue
    if sys.__stdin__ and sys.__stdout__:
        os.close(null)
