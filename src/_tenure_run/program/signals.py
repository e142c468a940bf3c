"""Passes signals to the program, so that each reaches it once, as it would without a supervisor.

The program stays in the supervisor's process group, so pipelines and job control work as usual.
A signal for the whole group, such as Ctrl-C, thus reaches it directly, and only one that was sent
to the supervisor alone must be passed on. The kernel does not tell the two apart. So an idle third
process of the group, the witness, is asked whether it got the signal too.
"""

import ctypes
import os
import select
import signal
import sys

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
CAUGHT = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP} - _FAULTS
_JOB_CONTROL = signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU

# It has a command line of its own, so that a signal sent to `tenure` by name does not reach it.
_WITNESS = """# tells which signals were sent to the whole process group
import _signal, posix
_signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
while number := posix.read(0, 1):
    posix.write(1, number if _signal.sigtimedwait(number, 0) else bytes(1))
"""
_WITNESS_SECONDS = 2

# The terminal sends these to the whole group, with the code SI_KERNEL.
_FROM_TERMINAL, _SI_KERNEL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, *_JOB_CONTROL}, 0x80


def _is_readable(file: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(file, select.POLLIN)
    return bool(poll.poll(1000 * seconds))


class Relay:
    """Create it while the signals in CAUGHT are blocked."""

    def __init__(self, program: int) -> None:
        self._program = program
        # Python's sigtimedwait can return garbage if the process is stopped while it waits.
        self._pending: int = ctypes.CDLL(None).signalfd(-1, b"\xff" * 128, os.O_CLOEXEC)
        (questions, self._questions), (self._answers, answers) = os.pipe(), os.pipe()
        pipes = [(os.POSIX_SPAWN_DUP2, questions, 0), (os.POSIX_SPAWN_DUP2, answers, 1)]
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        variables = {key: text for key, text in os.environ.items() if not key.startswith("TENURE_")}
        try:
            self.witness = os.posix_spawn(command[0], command, variables, file_actions=pipes)
        except OSError:  # at a limit on processes, the terminal's signals still arrive once
            self.witness = 0
        os.close(questions)
        os.close(answers)

    def wait(self, seconds: float) -> None:
        """Sleep until a signal arrives or a child changes its state, for at most `seconds`."""
        if not _is_readable(self._pending, seconds) and self._pending >= 0:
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
            if self.witness and not os.waitpid(self.witness, os.WNOHANG)[0]:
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
