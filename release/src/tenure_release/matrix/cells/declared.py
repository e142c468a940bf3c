"""The suite of a cell in ci/matrix.toml: pytest, with pinned tools, in a mode and on a device."""

import contextlib
import shlex
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from tenure_release.environments.installs import Installation
from tenure_release.environments.venvs import Environment
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.matrix.cells.suite import CannotRun, site_packages
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.plan import fits
from tenure_release.matrix.pythons import Python, inspect_python
from tenure_release.matrix.sources import confine_pytest
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.settings.matrix import Cell, Matrix
from tenure_release.system import process
from tenure_release.system.process import Result, Waiter

# pytest captures only Python's output, so that a crash message from native code reaches the log.
_PYTEST = ("-m", "pytest", "-rfEs", "--capture=sys", "-p", "no:cacheprovider")
_UNUSED = "site-packages/.*/tests/"  # packages' own tests, which are most of NumPy's code

# One cell at a time uses a real GPU, since tests read the free memory of the whole device.
_real_gpu = threading.Lock()


def require_wheel(cell: Cell, build: BuildUnderTest) -> None:
    """Call this first, so that no Python or emulator is fetched for a wheel that was not built."""
    if not any(fits(cell, wheel) for wheel in build.wheels(cell.variant)):
        needs = filter(None, [cell.python and f"Python {cell.python}", cell.mode.architecture])
        raise CannotRun(f"no wheel for {' on '.join(needs)} was built")


def cell_python(cell: Cell, fixtures: SharedFixtures) -> Python:
    setup, mode = fixtures.mode_setup(cell), cell.mode
    if setup.missing:
        raise CannotRun(setup.missing)
    python = inspect_python(Path(setup.python)) if setup.python else _python(cell.python, fixtures)
    if python is None:
        raise CheckFailed(f"the mode {mode.name} brings {setup.python}, which does not run")
    if cell.python not in (None, python.version):
        raise CheckFailed(f"the mode {mode.name} brings {python.name}, not {cell.python}")
    if mode.architecture not in (None, python.architecture):
        raise CannotRun(f"the mode is for {mode.architecture}, not {python.architecture}")
    if python.numbers < (3, 11):
        raise CannotRun("a cell in ci/matrix.toml needs Python 3.11 or later")
    return python


def is_emulated(cell: Cell, python: Python, fixtures: SharedFixtures) -> bool:
    """A Python for another processor is emulated, whatever the mode's script says."""
    foreign = python.architecture != fixtures.own_python().architecture
    return foreign or fixtures.mode_setup(cell).emulated


def _python(version: str | None, fixtures: SharedFixtures) -> Python:
    python = fixtures.python(version)
    if not python and version and fixtures.matrix and fixtures.matrix.fetch_pythons:
        try:
            python = fixtures.fetched_python(version)
        except BadInput as error:
            raise CannotRun(error.headline) from None
    if not python:
        raise CannotRun(f"Python {version} is not on PATH, nor among pyenv's or uv's")
    return python


def _compile_natively(environment: Environment, version: str, fixtures: SharedFixtures) -> None:
    """Bytecode is the same on every processor, and an emulator is slow to write it."""
    with contextlib.suppress(CannotRun):
        command = [_python(version, fixtures).path, "-I", "-m", "compileall", "-qq", "-x", _UNUSED]
        process.attempt([*map(str, command), site_packages(environment)])


class DeclaredSuite:
    def __init__(
        self,
        cell: Cell,
        matrix: Matrix,
        build: BuildUnderTest,
        fixtures: SharedFixtures,
        python: Python,
        wheels: Sequence[Path],
        folder: Path,
    ) -> None:
        setup, variant = fixtures.mode_setup(cell), build.project.target(cell.variant)
        simulated = cell.device == "simulated"
        real_gpu = variant.gpu_architectures and not simulated
        self._device = _real_gpu if real_gpu else contextlib.nullcontext()
        tests = cell.tests or build.profile.tests
        self._arguments = (*tests, *build.profile.pytest, *cell.pytest, *cell.mode.pytest)
        self.command = shlex.join(["pytest", *self._arguments])
        self._installation = installation = Installation(
            build.project,
            matrix,
            variant,
            folder,
            python=python.path,
            prefix=setup.prefix,
            launcher=setup.launcher,
            variables={
                "MATRIX_VARIANT": cell.variant,
                "MATRIX_MODE": cell.mode.name,
                "MATRIX_PYTHON": cell.python or "",
                **cell.mode.environment,
                **cell.environment,
                **setup.environment,
            },
            simulator=fixtures.simulator(matrix, variant, wheels[-1]) if simulated else None,
            versions=matrix.dependencies[cell.dependencies] if cell.dependencies else (),
        )
        confine_pytest(folder / "run")
        self.environment = installation.environment
        tested = fixtures.rebuilt_wheels(cell, wheels) if cell.mode.rebuild else wheels
        installation.add("the wheels' dependencies", (), tested)
        if emulated := is_emulated(cell, python, fixtures):
            _compile_natively(self.environment, python.version, fixtures)
        with self._device:
            probe = installation.probe()
        if probe.device != cell.device:
            reason = (
                probe.summary if probe.device == "none" else f"the device here is {probe.device}"
            )
            # A machine may lack a GPU. It cannot lack the simulator, which was just built.
            raise (CannotRun if cell.device == "real" else CheckFailed)(reason)
        # Install these only after the probe has passed, since a real GPU's libraries are large.
        installation.add(f"what {cell.family} needs", (*matrix.requires, *cell.requires))
        if emulated:
            _compile_natively(self.environment, python.version, fixtures)

    def run(
        self, reports: Path, arguments: Sequence[str], variables: Mapping[str, str], waiter: Waiter
    ) -> Result:
        (folder := reports / "pytest").mkdir()
        added = (each.replace("{reports}", str(folder)) for each in arguments)
        with self._device:
            return self._installation.python(
                *_PYTEST, *added, *self._arguments, variables=variables, waiter=waiter
            )

    def require_tested(self) -> None:
        """The probe has used the wheel, and the cell has no copy of the source."""
