"""What cells share: Pythons, simulated drivers, prepared modes and rebuilt wheels.

Each is made once, by the first cell that needs it.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from tenure_release.build import rebuild_wheel
from tenure_release.environments.installs import build_simulator
from tenure_release.environments.interpreters import require_python
from tenure_release.errors import CheckFailed, MachineFault
from tenure_release.matrix.pythons import Python, inspect_python, installed_pythons
from tenure_release.matrix.tags import platform_of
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
    emulated: bool = False  # the tests will run on an emulated processor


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

    def fetched_python(self, version: str) -> Python | None:
        """Raises BadInput if it cannot be fetched."""
        key = "fetched", version
        return self._once(key, lambda: inspect_python(require_python(version).path))

    def simulator(self, matrix: Matrix, variant: Target, wheel: Path) -> Path:
        """Return the folder of a simulated driver for the wheel's platform."""
        project = self._build.project
        folder = self._folder / f"simulator-{variant.name}-{platform_of(wheel)}"
        tag = project.require_packaging().tag_of(wheel.name)
        return self._once(folder, lambda: build_simulator(project, matrix, variant, folder, tag))

    def mode_setup(self, cell: Cell) -> ModeSetup:
        key = "mode", cell.mode.name, cell.python
        return self._once(key, lambda: self._prepare(cell.mode, cell.python))

    def rebuilt_wheels(self, cell: Cell, wheels: Sequence[Path]) -> list[Path]:
        """Build the cell's wheels again, for the same platform and Python, as its mode says."""
        project = self._build.project
        targets = project.installed_with(project.target(cell.variant))
        pairs = zip(targets, wheels, strict=True)
        return [self._rebuilt(target, wheel, cell.mode) for target, wheel in pairs]

    def _rebuilt(self, target: Target, wheel: Path, mode: Mode) -> Path:
        project, sdist = self._build.project, self._build.sdist
        out = self._folder / mode.name / wheel.stem
        tag = project.packaging.tag_of(wheel.name) if project.packaging else None
        return self._once(
            out, lambda: rebuild_wheel(project, target, sdist, out, mode.name, mode.rebuild, tag)
        )

    def _prepare(self, mode: Mode, python: str | None) -> ModeSetup:
        if not mode.prepare:
            return ModeSetup()
        cache = cache_folder() / "modes" / mode.name
        cache.mkdir(parents=True, exist_ok=True)
        settings = (name for name in os.environ if re.match("CONDA|MAMBA|MATRIX_", name))
        variables = process.plain_environment(*settings) | process.network_settings()
        with FileLock(cache.with_name(f"{mode.name}.lock")):
            output = process.run(
                [sys.executable, "-I", self._build.project.root / mode.prepare, mode.name, cache],
                env=variables | {"MATRIX_PYTHON": python or ""},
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
