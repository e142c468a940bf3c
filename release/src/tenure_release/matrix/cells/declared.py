"""The suite of a cell in ci/matrix.toml: pytest, with pinned tools, in a mode and on a device."""

import contextlib
import shlex
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from tenure_release.environments.installs import Installation
from tenure_release.errors import CheckFailed
from tenure_release.matrix.cells.suite import CannotRun
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.pythons import Python, inspect_python
from tenure_release.matrix.sources import confine_pytest
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.settings.matrix import Cell, Matrix
from tenure_release.system.process import Result, Waiter

# pytest captures only Python's output, so that a crash message from native code reaches the log.
_PYTEST = ("-m", "pytest", "-rfEs", "--capture=sys", "-p", "no:cacheprovider")

# One cell at a time uses a real GPU, since tests read the free memory of the whole device.
_real_gpu = threading.Lock()


def cell_python(cell: Cell, fixtures: SharedFixtures) -> Python:
    setup = fixtures.mode_setup(cell.mode)
    if setup.missing:
        raise CannotRun(setup.missing)
    if setup.python and cell.python:
        raise CheckFailed(
            f"the mode {cell.mode.name} brings its own Python, so its cells cannot name one"
        )
    python = inspect_python(Path(setup.python)) if setup.python else fixtures.python(cell.python)
    if python is None and setup.python:
        raise CheckFailed(f"the mode {cell.mode.name} brings {setup.python}, which does not run")
    if python is None:
        raise CannotRun(f"Python {cell.python} is not on PATH, nor among pyenv's or uv's")
    if python.numbers < (3, 11):
        raise CannotRun("a cell in ci/matrix.toml needs Python 3.11 or later")
    return python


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
        setup, variant = fixtures.mode_setup(cell.mode), build.project.target(cell.variant)
        real_gpu = variant.gpu_architectures and cell.device == "real"
        self._device = _real_gpu if real_gpu else contextlib.nullcontext()
        self._arguments = (*build.profile.pytest, *cell.pytest, *cell.mode.pytest)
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
                **cell.mode.environment,
                **setup.environment,
            },
            simulator=fixtures.simulator(matrix, variant) if cell.device == "simulated" else None,
            versions=matrix.dependencies[cell.dependencies] if cell.dependencies else (),
        )
        confine_pytest(folder / "run")
        self.environment = installation.environment
        tested = fixtures.rebuilt_wheels(cell) if cell.mode.rebuild else wheels
        installation.add("the wheels' dependencies", (), tested)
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
