"""Runs a temporary pypiserver on loopback."""

import importlib.util
import secrets
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenure_release.candidate.manifest import Rehearsal
from tenure_release.errors import BadInput
from tenure_release.network.urls import page_contains
from tenure_release.system import process

_HOST = "127.0.0.1"
_START_SECONDS = 60


def require_pypiserver() -> None:
    if not importlib.util.find_spec("pypiserver"):
        raise BadInput("pypiserver is not installed", tip="Run: pip install pypiserver")


@contextmanager
def loopback_index(folder: Path) -> Iterator[Rehearsal]:
    """Start an index that accepts any upload, and never redirects a client to another index."""
    (folder / "packages").mkdir(parents=True)
    with socket.create_server((_HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    index = Rehearsal(f"http://{_HOST}:{port}/", secrets.token_hex(16))
    (folder / "welcome.html").write_text(index.token, "utf-8")
    command: list[str | Path] = [
        *(sys.executable, "-m", "pypiserver", "run", "--interface", _HOST, "--port", str(port)),
        *("--disable-fallback", "--authenticate", ".", "--passwords", "."),
        *("--welcome", folder / "welcome.html", folder / "packages"),
    ]
    log = folder / "server.log"
    with process.background(command, log) as server:
        deadline = time.monotonic() + _START_SECONDS
        while not page_contains(index.index, index.token):
            if server.poll() is not None or time.monotonic() > deadline:
                last = "".join(log.read_text("utf-8", errors="replace").splitlines()[-1:])
                raise BadInput(
                    f"pypiserver did not start at {index.index}: {last}",
                    tip="Check that programs may listen on loopback, and run again.",
                )
            time.sleep(0.05)
        yield index
