"""Chooses between the engines."""

import os
import re
import shutil
from dataclasses import dataclass

from tenure_release import process
from tenure_release.console import progress
from tenure_release.errors import BadInput, suggest

ENGINES = ("auto", "cibuildwheel", "host")
_VARIABLE = "TENURE_RELEASE_ENGINE"

# Podman is first, since it may also be installed under the name docker.
_PROGRAMS = ("podman", "docker")
_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Engine:
    program: str | None = None  # that runs cibuildwheel's containers; None for the host engine


def choose_engine(option: str | None) -> Engine:
    """Says which, and why."""
    wanted = option or os.environ.get(_VARIABLE, "").strip().lower() or "auto"
    if wanted not in ENGINES:
        raise BadInput(f"{_VARIABLE} cannot be {wanted!r}", tip=suggest(wanted, ENGINES))
    asked = f"as {'--engine' if option else _VARIABLE} asks"
    if wanted == "host":
        progress("engine", f"host, {asked}")
        return Engine()

    faults = []
    for program in _PROGRAMS:
        if fault := _fault(program):
            faults.append(fault)
        else:
            reason = f"since {program} works" if wanted == "auto" else asked
            progress("engine", f"cibuildwheel on {program}, {reason}")
            return Engine(program)
    if wanted == "cibuildwheel":
        raise BadInput(
            f"cibuildwheel needs Podman or Docker: {'; '.join(faults)}",
            tip="Start one, or pass --engine host, which builds the same bytes.",
        )
    progress("engine", f"host, since {'; '.join(faults)}")
    return Engine()


def container_settings() -> dict[str, str]:
    """The caller's variables by which Podman and Docker find their service and their registry."""
    wanted = re.compile(r"(DOCKER|CONTAINERS?|PODMAN|REGISTRY|XDG|DBUS|SSH)_.*|USER")
    own = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    return process.plain_environment() | process.network_settings() | own


def _fault(program: str) -> str | None:
    """A client alone answers `--version`; `version` needs the service too."""
    if not shutil.which(program):
        return f"{program} is not installed"
    result = process.attempt(
        [program, "version"], env=container_settings(), timeout=_ANSWER_SECONDS
    )
    if result.ok:
        return None
    last_words = result.stderr.strip().rpartition("\n")[2][:100]
    return f"{program} does not work ({last_words or f'it {result.ending}'})"
