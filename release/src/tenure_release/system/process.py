"""Runs other programs: their failures become one message, and none outlives the command.

A failure is a finding (CheckFailed) unless this machine caused it (MachineFault).
"""

import contextlib
import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from tenure_release.errors import CheckFailed, MachineFault, ReleaseError
from tenure_release.output.console import size_text
from tenure_release.system.files import cache_folder, scratch

Command = Sequence[str | Path]
Waiter = Callable[["subprocess.Popen[bytes]", IO[bytes]], None]
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

_PACKAGES = {"gpg": "gnupg", "gpgconf": "gnupg"}
_INSTALLER = {"darwin": "brew", "win32": "winget"}.get(sys.platform, "apt-get")
_INHERITED = ["PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH"]
if sys.platform == "win32":
    _INHERITED += ["SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP"]
    _INHERITED += ["USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROCESSOR_ARCHITECTURE"]

_SIGKILL = 9
_WINDOWS_EXCEPTIONS = range(0xC000_0000, 0xD000_0000)  # the status of a process that crashed there

# A project's scripts print this when the network fails. It is the only output that is taken on
# trust: for a full disk or a lack of memory, a measurement must agree.
_NO_DOWNLOAD = "^error: cannot download"
_NO_SPACE = f"{os.strerror(errno.ENOSPC)}|NoSpaceLeft"
_FULL_BYTES = 2**20  # a disk with less than this free is full
# A linker can fail silently on a full disk, and the build then deletes the files that filled it.
# So after a failure, a disk with less than this free may have been the cause.
_WORKING_BYTES = 2**29

_children: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


@dataclass(frozen=True)
class Result:
    status: int | None  # None after a timeout; negative for a signal
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def killed(self) -> bool:
        """Whether SIGKILL ended it, as happens when the machine runs out of memory."""
        return self.status == -_SIGKILL

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def exit_text(self) -> str:
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        if self.status in _WINDOWS_EXCEPTIONS:
            return f"crashed (exception 0x{self.status:X})"
        return f"exited with status {self.status}"

    @property
    def last_error_line(self) -> str:
        return self.stderr.strip().rpartition("\n")[2]

    def require_ok(self, to: str, error: type[ReleaseError] = CheckFailed) -> None:
        """After a failure, raise "cannot `to`": as `error`, or as MachineFault if it may be one."""
        if self.ok:
            return
        if re.search(_NO_DOWNLOAD, self.output, re.MULTILINE):
            raise MachineFault(
                f"cannot {to}, because a download failed\n{self.excerpt(_NO_DOWNLOAD)}",
                tip="Check the network, and run again.",
            )
        message = f"cannot {to}: the command {self.exit_text}\n{self.excerpt()}"
        try:
            require_disk_space()
        except MachineFault as fault:
            raise MachineFault(f"{fault}\n{message}", tip=fault.tip) from None
        raise error(message, tip=f"Its whole output is in {self.save(to)}")

    def excerpt(self, pattern: str = r"\berror\b") -> str:
        """Return the lines that most likely say what went wrong, each with the line after it."""
        lines = [line for line in self.output.splitlines() if line.strip()]
        hits = {at for at, line in enumerate(lines) if re.search(pattern, line, re.IGNORECASE)}
        chosen = [line for at, line in enumerate(lines) if at in hits or at - 1 in hits]
        return "\n".join(f"  | {line[:300]}" for line in chosen[:12] or lines[-8:])

    def save(self, name: str) -> Path:
        """Write the whole output to a log, which the next failure with this name replaces."""
        log = cache_folder() / "logs" / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())[:80]}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(self.output, encoding="utf-8")
        return log


def plain_environment(*more: str) -> dict[str, str]:
    """Return the variables that any program needs, without those that affect a build or a test."""
    return {name: os.environ[name] for name in (*_INHERITED, *more) if name in os.environ}


def network_settings() -> dict[str, str]:
    """Return the caller's variables that pip needs to reach its index."""
    wanted = re.compile(r"PIP_.*|(HTTPS?|ALL|NO)_PROXY|.*_CA_BUNDLE|SSL_CERT_.*", re.IGNORECASE)
    return {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}


def require(program: str | Path, path: str | None = None) -> str:
    if sys.platform == "win32":
        # There `which` tries the current folder first, and that may be the candidate's.
        folders = filter(None, (path or os.environ.get("PATH", "")).split(os.pathsep))
        files = (Path(folder, f"{str(program).removesuffix('.exe')}.exe") for folder in folders)
        found = next(filter(None, map(shutil.which, map(str, files))), None)
    else:
        found = shutil.which(program, path=path)
    if not found:
        package = _PACKAGES.get(str(program), Path(program).name)
        raise MachineFault(
            f"{program} is not installed, or is not on PATH",
            tip=f"Install the package that has it, such as with: {_INSTALLER} install {package}",
        )
    return found


def attempt(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    terminal: bool = False,
    waiter: Waiter | None = None,
    merged: bool = False,
) -> Result:
    """Run a program and return its result. A failure raises only if this machine caused it.

    With `terminal`, the program can ask for a passphrase. With `merged`, its standard error goes to
    its standard output. `waiter` replaces `timeout`: it is called with the process and a reader of
    its output, and the process is killed when it returns.
    """
    program, kills = require(command[0], (env or os.environ).get("PATH")), _memory_kills()
    # Files, not pipes: a daemon that the program starts may hold them open.
    with (
        scratch() as work,
        (work / "stdout").open("wb") as stdout,
        (work / "stderr").open("wb") as stderr,
    ):
        child = subprocess.Popen(
            [program, *command[1:]],
            cwd=cwd,
            env=env,
            stdin=None if terminal else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stdout if merged else stderr,
            process_group=None if terminal else 0,  # so that its own children can be ended too
        )
        _children.add(child)
        try:
            if waiter and not _stopping.is_set():
                with (work / "stdout").open("rb", buffering=0) as reader:
                    waiter(child, reader)
            status = None if _stopping.is_set() else child.wait(0 if waiter else timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _kill(child)
            child.wait()
            _children.discard(child)
        if _stopping.is_set():
            raise InterruptedError("stopped, since other work failed")
        outputs = [(work / name).read_bytes() for name in ("stdout", "stderr")]
    texts = (each.decode(errors="replace").replace(os.linesep, "\n") for each in outputs)
    result = Result(status, *texts)
    # A waiter may have killed the program on purpose, so its caller must find the cause.
    if not (result.ok or waiter):
        _raise_if_machine_fault(_name(command), result, kills)
    return result


def run(
    command: Command,
    *,
    to: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    error: type[ReleaseError] = CheckFailed,
) -> str:
    """Return a program's standard output, or raise "cannot `to`"."""
    result = attempt(command, cwd=cwd, env=env)
    result.require_ok(to, error)
    return result.stdout


def kill_group(child: subprocess.Popen[bytes], number: int = _SIGKILL) -> None:
    """Signal a program that `attempt` started, and the processes that the program started."""
    if sys.platform == "win32":  # which has no groups, and can only end a process at once
        import psutil

        with contextlib.suppress(psutil.Error):
            for each in psutil.Process(child.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    each.kill()
        child.kill()
    else:
        # It may lead no group, or have ended. macOS refuses to signal a group of zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)


def clean_up(command: Command, env: Mapping[str, str]) -> None:
    """Run a short program even while all other work is being stopped. Its failure is ignored."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, env=env, input=b"", capture_output=True, timeout=30, check=False)


def require_disk_space(minimum: int = _WORKING_BYTES) -> None:
    """Raise MachineFault if the temporary folder or the cache has less than `minimum` free."""
    for folder in filter(Path.exists, (Path(tempfile.gettempdir()), cache_folder())):
        total, _, free = shutil.disk_usage(folder)
        if total and free < minimum:  # some file systems give no figures
            raise MachineFault(
                f"the disk is too full: {folder} has {size_text(free)} free",
                tip="Free some space, or point TMPDIR and TENURE_RELEASE_CACHE at another disk.",
            )


@contextlib.contextmanager
def background(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server until the `with` statement ends. It stays in this process group, so a signal to
    the group ends it too."""
    with log.open("wb") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


def in_parallel(
    work: Callable[[_Item], _Value], items: Iterable[_Item], jobs: int | None = None
) -> list[_Value]:
    """Do `work` for each item, one per core. The first error, or Ctrl-C, ends all the rest."""
    with ThreadPoolExecutor(jobs or _cores()) as pool:
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
            return [future.result() for future in futures]
        except BaseException:
            _stopping.set()
            for child in list(_children):
                _kill(child)
            pool.shutdown(cancel_futures=True)
            raise
        finally:
            _stopping.clear()


def _raise_if_machine_fault(name: str, failure: Result, kills_before: list[str]) -> None:
    # On a completely full disk, the program's error message could not be written either.
    require_disk_space(_WORKING_BYTES if re.search(_NO_SPACE, failure.output) else _FULL_BYTES)
    child_was_killed = "killed" in failure.output.lower() and _memory_kills() != kills_before
    if failure.killed or child_was_killed:
        raise MachineFault(
            f"{name} was killed, as happens when the machine runs out of memory",
            tip="Free some memory, and run again.",
        )


def _memory_kills() -> list[str]:
    """Return a value that changes whenever Linux kills a process for lack of memory."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return re.findall(r"oom_kill \d+", Path("/proc/vmstat").read_text(encoding="ascii"))
    return []


def _name(command: Command) -> str:
    """Return the name of the program, or of the module that Python runs."""
    words = [str(each) for each in command[:4]]
    return words[words.index("-m") + 1] if "-m" in words[:-1] else Path(words[0]).name


def _cores() -> int:
    count = os.cpu_count() or 1
    if sys.platform == "linux":
        count = len(os.sched_getaffinity(0))
    return count


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        # SIGTERM first: ninja keeps its jobs in other groups, and only it can end them.
        kill_group(child, signal.SIGTERM)
        time.sleep(0.3)
        kill_group(child)
        child.kill()
