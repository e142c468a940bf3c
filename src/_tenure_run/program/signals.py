"""Passes signals to the program, so that each reaches it once, as it would without a supervisor.

The program stays in the supervisor's process group, so pipelines and job control work as usual.
A signal for the whole group, such as Ctrl-C, thus reaches it directly, and only one that was sent
to the supervisor alone must be passed on. The kernel does not tell the two apart. So an idle third
process of the group, the witness, is asked whether it got the signal too.
"""

import ctypes
import os
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same without `enum`, which is slow to import

libc = ctypes.CDLL(None)

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
CAUGHT = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP} - _FAULTS
_JOB_CONTROL = signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU

_PR_SET_NAME = 15
_WITNESS_NAME = b"signal-witness"
_WITNESS_SECONDS = 2

# The terminal sends these to the whole group, with the code SI_KERNEL.
_FROM_TERMINAL, _SI_KERNEL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, *_JOB_CONTROL}, 0x80


def _is_readable(file: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(file, select.POLLIN)
    return bool(poll.poll(1000 * seconds))


def _bear_witness(questions: int, answers: int) -> None:
    """It renames itself first, so that a signal sent to `tenure` by name does not reach it."""
    libc.prctl(_PR_SET_NAME, _WITNESS_NAME)
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[45:47] or (0, 0))
    if end > start:  # where its command line is
        ctypes.memmove(start, _WITNESS_NAME.ljust(end - start, b"\0"), end - start - 1)
    while number := os.read(questions, 1):
        os.write(answers, number if signal.sigtimedwait(number, 0) else b"\0")


class Relay:
    """Create it while the signals in CAUGHT are blocked."""

    def __init__(self, program: int) -> None:
        self._program = program
        # Python's sigtimedwait can return garbage if the process is stopped while it waits.
        self._pending: int = libc.signalfd(-1, b"\xff" * 128, os.O_CLOEXEC)
        (questions, self._questions), (self._answers, answers) = os.pipe(), os.pipe()
        try:
            self.witness = os.fork()
        except OSError:  # at a limit on processes, the terminal's signals still arrive once
            self.witness = -1
        if not self.witness:
            try:
                os.close(self._questions)
                _bear_witness(questions, answers)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    def wait(self, seconds: float) -> None:
        """Sleep until a signal arrives or a child changes its state, for at most `seconds`."""
        if not _is_readable(self._pending, seconds):
            return
        info = signal.sigtimedwait(CAUGHT, 0)
        # A failed write of our own raises SIGPIPE or SIGXFSZ.
        if not info or info.si_signo == signal.SIGCHLD or info.si_pid == os.getpid():
            return
        number = info.si_signo
        to_group = self._witnessed(number) or (
            info.si_code == _SI_KERNEL and number in _FROM_TERMINAL
        )
        try:
            if not (to_group and os.getpgid(self._program) == os.getpgrp()):
                os.kill(self._program, number)
        except PermissionError:  # it has become another user
            pass

    def _witnessed(self, number: int) -> bool:
        try:
            os.write(self._questions, bytes([number]))
        except OSError:
            return False
        answered = _is_readable(self._answers, _WITNESS_SECONDS)
        return answered and os.read(self._answers, 4096)[-1:] == bytes([number])

    def close(self) -> None:
        """End the witness, unless it has ended and been waited for."""
        try:
            if self.witness > 0 and not os.waitpid(self.witness, os.WNOHANG)[0]:
                os.kill(self.witness, signal.SIGKILL)
                os.waitpid(self.witness, 0)
        except ChildProcessError:
            pass


def stop_like_program(number: int) -> None:
    """Stop if job control has stopped the program, since the shell watches only this process."""
    if number in _JOB_CONTROL:
        _take_default_action(number)


def die_like_program(number: int) -> None:
    """It returns if this process is a container's first, which no signal of its own can kill."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core file must stay
    _take_default_action(number)


def _take_default_action(number: int) -> None:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]))
