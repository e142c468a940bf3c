"""What cells share: Pythons, simulated drivers, prepared modes and rebuilt wheels.

Each is made once, by the first cell that needs it.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from tenure_release.build import rebuild_wheel
from tenure_release.environments.installs import build_simulator
from tenure_release.errors import CheckFailed, MachineFault
from tenure_release.matrix.pythons import Python, inspect_python, installed_pythons
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.settings.matrix import Cell, Matrix, Mode, has_matrix, load_matrix
from tenure_release.settings.packaging import Target
from tenure_release.system import process
from tenure_release.system.files import cache_folder

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class ModeSetup:
    """How to run a mode on this machine, as the mode's `prepare` script reports it."""

    missing: str = ""  # why the mode cannot run here
    environment: dict[str, str] = field(default_factory=dict)
    prefix: tuple[str, ...] = ()  # a command that runs the first Python
    launcher: tuple[str, ...] = ()  # one that runs every Python, including those that tests start
    python: str = ""


class SharedFixtures:
    def __init__(self, build: BuildUnderTest, folder: Path) -> None:
        self._build, self._folder = build, folder
        self._made: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()
        self.matrix = load_matrix(build.project) if has_matrix(build.project) else None

    def own_python(self) -> Python:
        if not (python := self._once("python", lambda: inspect_python(Path(sys.executable)))):
            raise MachineFault(f"cannot run {sys.executable}")
        return python

    def pythons(self) -> list[Python]:
        return self._once("pythons", installed_pythons)

    def python(self, version: str | None) -> Python | None:
        """Return that CPython, such as 3.12 or 3.14t, or by default the one that runs this."""
        if version in (None, self.own_python().version):
            return self.own_python()
        return next((each for each in self.pythons() if each.name == f"CPython {version}"), None)

    def simulator(self, matrix: Matrix, variant: Target) -> Path:
        project, folder = self._build.project, self._folder / f"simulator-{variant.name}"
        return self._once(folder, lambda: build_simulator(project, matrix, variant, folder))

    def mode_setup(self, mode: Mode) -> ModeSetup:
        return self._once(("mode", mode.name), lambda: self._prepare(mode))

    def rebuilt_wheels(self, cell: Cell) -> list[Path]:
        project = self._build.project
        targets = project.installed_with(project.target(cell.variant))
        return [self._rebuilt(target.name, cell.mode) for target in targets]

    def _rebuilt(self, variant: str, mode: Mode) -> Path:
        project, out = self._build.project, self._folder / mode.name / variant
        target, sdist = project.target(variant), self._build.sdist
        return self._once(
            out, lambda: rebuild_wheel(project, target, sdist, out, mode.name, mode.rebuild)
        )

    def _prepare(self, mode: Mode) -> ModeSetup:
        if not mode.prepare:
            return ModeSetup()
        cache = cache_folder() / "modes" / mode.name
        cache.mkdir(parents=True, exist_ok=True)
        conda = (name for name in os.environ if re.match("CONDA|MAMBA", name))
        with FileLock(cache.with_name(f"{mode.name}.lock")):
            output = process.run(
                [sys.executable, "-I", self._build.project.root / mode.prepare, mode.name, cache],
                env=process.plain_environment(*conda) | process.network_settings(),
                to=f"prepare the mode {mode.name}",
            )
        try:
            return msgspec.json.decode(output.splitlines()[-1], type=ModeSetup)
        except (IndexError, msgspec.DecodeError) as error:
            raise CheckFailed(
                f"{mode.prepare} did not end with its line of JSON: {error}"
            ) from None

    def _once(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """Call `make` once for each key. If it raises, every cell that needs it gets the error."""
        mine: Future[_Value] = Future()
        with self._lock:
            future: Future[_Value] = self._made.setdefault(key, mine)
        if future is mine:
            try:
                mine.set_result(make())
            except BaseException as error:  # noqa: BLE001  # raised again below
                mine.set_exception(error)
        return future.result()
