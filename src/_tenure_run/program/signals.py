"""Passes signals to the program, so that each reaches it once, as it would without a supervisor.

The program stays in the supervisor's process group, so pipelines and job control work as usual.
A signal for the whole group, such as Ctrl-C, thus reaches it directly, and only one that was sent
to the supervisor alone must be passed on. The kernel does not tell the two apart. So an idle third
process of the group, the witness, is asked whether it got the signal too.
"""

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
_FROM_KERNEL = 0x80


class Relay:
    """Create it while the signals in CAUGHT are blocked."""

    def __init__(self, program: int) -> None:
        self._program = program
        (questions, self._questions), (self._answers, answers) = os.pipe(), os.pipe()
        self.witness = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-S", "-c", _WITNESS],
            {name: value for name, value in os.environ.items() if not name.startswith("TENURE_")},
            file_actions=[(os.POSIX_SPAWN_DUP2, questions, 0), (os.POSIX_SPAWN_DUP2, answers, 1)],
        )
        os.close(questions)
        os.close(answers)

    def wait(self, seconds: float) -> None:
        """Sleep until a signal arrives or a child changes its state, for at most `seconds`."""
        info = signal.sigtimedwait(CAUGHT, seconds)
        # A process that is stopped past its timeout can be handed an empty answer.
        if not info or info.si_signo not in CAUGHT or info.si_signo == signal.SIGCHLD:
            return
        if info.si_pid == os.getpid():  # SIGPIPE or SIGXFSZ, from a write of our own
            return
        to_group = self._witnessed(info.si_signo)
        to_group = info.si_code == _FROM_KERNEL if to_group is None else to_group
        try:
            if not (to_group and os.getpgid(self._program) == os.getpgrp()):
                os.kill(self._program, info.si_signo)
        except PermissionError:  # it has become another user
            pass

    def _witnessed(self, number: int) -> bool | None:
        """Whether the witness got this signal too, or None if it does not answer."""
        try:
            os.write(self._questions, bytes([number]))
        except OSError:
            return None
        poll = select.poll()
        poll.register(self._answers)
        answers = poll.poll(1000 * _WITNESS_SECONDS) and os.read(self._answers, 4096)
        return answers[-1] == number if answers else None

    def close(self) -> None:
        """End the witness, unless it has ended and been waited for."""
        try:
            if not os.waitpid(self.witness, os.WNOHANG)[0]:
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
