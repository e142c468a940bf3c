"""Runs other programs: their failures become one message, and none outlives the command."""

import contextlib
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

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.files import cache_folder

Command = Sequence[str | Path]
Waiter = Callable[["subprocess.Popen[bytes]", IO[bytes]], None]
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

_PACKAGES = {"gpg": "gnupg", "gpgconf": "gnupg"}
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH")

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
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def ending(self) -> str:
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def excerpt(self, pattern: str = r"\berror\b") -> str:
        """The lines that most likely say what went wrong, each with the line after it."""
        lines = [line for line in self.output.splitlines() if line.strip()]
        hits = {at for at, line in enumerate(lines) if re.search(pattern, line, re.IGNORECASE)}
        chosen = [line for at, line in enumerate(lines) if at in hits or at - 1 in hits]
        return "\n".join(f"  | {line[:300]}" for line in chosen[:12] or lines[-8:])

    def save(self, name: str) -> Path:
        """Keep the whole output, until the next failure of the same name."""
        log = cache_folder() / "logs" / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())[:80]}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(self.output, encoding="utf-8")
        return log


def plain_environment(*more: str) -> dict[str, str]:
    """The caller's variables that any program needs, and none that steer a build or a test."""
    return {name: os.environ[name] for name in (*_INHERITED, *more) if name in os.environ}


def network_settings() -> dict[str, str]:
    """The caller's variables that pip needs to reach its index."""
    wanted = re.compile(r"PIP_.*|(HTTPS?|ALL|NO)_PROXY|.*_CA_BUNDLE|SSL_CERT_.*", re.IGNORECASE)
    return {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}


def require(program: str | Path, path: str | None = None) -> str:
    found = shutil.which(program, path=path)
    if not found:
        package = _PACKAGES.get(str(program), Path(program).name)
        raise BadInput(
            f"{program} is not installed, or is not on PATH",
            tip=f"Install the package that has it, such as with: apt-get install {package}",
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
) -> Result:
    """Run a program to its end. With `terminal`, it can ask for a passphrase. `waiter` takes the
    place of `timeout`: it is given the output and the process, which ends when it returns."""
    program = require(command[0], (env or os.environ).get("PATH"))
    # Files, not pipes: a daemon that the program starts may hold them open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            [program, *command[1:]],
            cwd=cwd,
            env=env,
            stdin=None if terminal else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=None if terminal else 0,  # so that its own children can be ended too
        )
        _children.add(child)
        try:
            if waiter and not _stopping.is_set():
                waiter(child, stdout)
            status = None if _stopping.is_set() else child.wait(0 if waiter else timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _kill(child)
            child.wait()
            _children.discard(child)
        if _stopping.is_set():
            raise InterruptedError("stopped, since other work failed")
        stdout.seek(0)
        stderr.seek(0)
        return Result(status, *(file.read().decode(errors="replace") for file in (stdout, stderr)))


def run(
    command: Command, *, to: str, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Return a program's standard output, or raise "cannot `to`"."""
    result = attempt(command, cwd=cwd, env=env)
    if not result.ok:
        raise CheckFailed(
            f"cannot {to}: the command {result.ending}\n{result.excerpt()}",
            tip=f"Its whole output is in {result.save(to)}",
        )
    return result.stdout


@contextlib.contextmanager
def background(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block. It stays in this process group, so whatever kills
    the group takes it too."""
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


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError):  # it leads no group, or has just ended
            # Politely first: ninja keeps its jobs in other groups, and only it can end them.
            os.killpg(child.pid, signal.SIGTERM)
            time.sleep(0.3)
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
