"""The suite of a project with no ci/matrix.toml. It takes the steps that cibuildwheel takes to test
a wheel, but on this machine and not in a container."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cibuildwheel.errors import FatalError
from cibuildwheel.projectfiles import resolve_dependency_groups
from cibuildwheel.util.file import copy_test_sources
from cibuildwheel.util.helpers import prepare_command

from tenure_release.environments.venvs import Environment
from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import read_metadata
from tenure_release.matrix.cells import imports
from tenure_release.matrix.cells.suite import CannotRun, site_packages
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.history import SKIPPED
from tenure_release.matrix.pythons import Python
from tenure_release.matrix.sources import PYTEST_FILES, TEST_NAMES, confine_pytest, find_tests
from tenure_release.matrix.tags import platform_of, short_tag, split_platform
from tenure_release.settings.cibuildwheel import WheelTests, wheel_tests
from tenure_release.settings.project import Project
from tenure_release.settings.table import read_toml
from tenure_release.system import process
from tenure_release.system.process import Result, Waiter

_PLUGIN = "_matrix_pytest_reports"
_PIN = re.compile(r"\w[\w.-]*==[\w.!+]+", re.ASCII)  # which leaves no room for an option of pip
_CMD = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"


def wheel_python(wheel: Path, fixtures: SharedFixtures) -> Python:
    """Return the Python that runs the matrix if it can install the wheel, or else the newest that
    can."""
    own = fixtures.own_python()
    if own.choose([wheel]):
        return own
    if able := [each for each in fixtures.pythons() if each.choose([wheel])]:
        return max(able, key=lambda each: each.numbers)
    interpreter = short_tag(wheel.name).rpartition("-")[0]
    raise CannotRun(own.wrong_system(wheel) or f"the test machine has no Python for {interpreter}")


def build_identifier(wheel: Path, python: Python) -> str:
    """Return cibuildwheel's name for this pair, such as cp312-manylinux_x86_64."""
    platform = platform_of(wheel)
    family, architecture = split_platform(
        python.platform if platform.startswith(("any", "linux_")) else platform
    )
    system = "win32" if (family, architecture) == ("win", "x86") else f"{family}_{architecture}"
    return f"{'pp' if python.pypy_abi else 'cp'}{python.version.replace('.', '')}-{system}"


class DefaultSuite:
    def __init__(
        self,
        project: Project,
        python: Python,
        wheels: Sequence[Path],
        folder: Path,
        cibw_variables: Mapping[str, str],
        packages: Mapping[str, str],
    ) -> None:
        """The last of `wheels` is the one under test. `packages` pins what the tests install."""
        self._wheel, self._folder, self._root = wheels[-1], folder, folder / "project"
        self._timeout = project.policy.tests.timeout
        identifier = build_identifier(self._wheel, python)
        cell = short_tag(self._wheel.name)
        tests = wheel_tests(project.root, identifier, project.policy.tests, cibw_variables, cell)
        if tests.skipped:
            raise CannotRun(SKIPPED)
        if tests.command == "":
            raise CannotRun("the project's settings give this wheel no test command")
        self._cwd = folder / "run" if tests.command else self._root
        tests = tests if tests.command else _with_pytest(tests, project.root, self._wheel)
        self.command = str(tests.command)

        shutil.copytree(project.root, self._root)  # each cell has its own, since tests may write
        self.environment = _create_environment(python, folder / "environment")
        self._variables = self._test_variables(tests)
        if tests.before and not (before := self._shell(tests.before, self._root)).ok:
            raise CannotRun(f"before-test {before.exit_text}\n{before.excerpt()}")
        self._install(wheels, tests, packages)
        self._cwd.mkdir(exist_ok=True)
        try:
            copy_test_sources(list(tests.sources), self._root, self._cwd)
        except FatalError as error:
            raise CannotRun(f"the sdist lacks a file of test-sources: {error}") from None
        confine_pytest(self._root)
        confine_pytest(self._cwd)
        imports.copy_module("pytest_reports", self.environment, _PLUGIN)
        self._witness = imports.pin_to_wheel(self._wheel, self.environment, self._root)

    def run(
        self, reports: Path, arguments: Sequence[str], variables: Mapping[str, str], waiter: Waiter
    ) -> Result:
        plugins = filter(
            None, [_PLUGIN, *(each.get("PYTEST_PLUGINS") for each in (variables, self._variables))]
        )
        added = {
            "PYTEST_PLUGINS": ",".join(plugins),
            "MATRIX_PYTEST": json.dumps([str(reports), arguments]),
            # A test file inside a package is imported from the wheel, whatever path names it.
            "PY_IGNORE_IMPORTMISMATCH": "1",
        }
        return self._shell(
            self.command, self._cwd, {**variables, **self._variables, **added}, waiter
        )

    def require_tested(self) -> None:
        name = read_metadata(self._wheel)["Name"]
        installed = distributions(name=name, path=[str(site_packages(self.environment))])
        origins = [json.loads(each.read_text("direct_url.json") or "{}") for each in installed]
        if [each.get("url", "").endswith(".whl") for each in origins] != [True]:
            raise CannotRun(f"the test command replaced the wheel with another {name}")
        if self._witness and not self._witness.exists():
            raise CannotRun("the test command never imported the installed wheel")

    def _test_variables(self, tests: WheelTests) -> dict[str, str]:
        variables = process.plain_environment(*tests.passed_variables) | process.network_settings()
        (temporary := self._folder / "tmp").mkdir()
        variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
        variables |= {"CIBUILDWHEEL": "1", "VIRTUAL_ENV": str(self.environment.path)}
        variables["PATH"] = os.pathsep.join([str(self.environment.bin), *os.get_exec_path()])
        try:
            variables = tests.environment.as_dictionary(variables)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise CannotRun(f"the project's environment setting fails here: {error}") from None
        # The project's own PATH may start with another Python's folder.
        return variables | {"PATH": os.pathsep.join([str(self.environment.bin), variables["PATH"]])}

    def _install(
        self, wheels: Sequence[Path], tests: WheelTests, packages: Mapping[str, str]
    ) -> None:
        def pip(*arguments: str) -> Result:
            command = ("-m", "pip", "install", "--disable-pip-version-check", "--no-input")
            return process.attempt(
                [self.environment.python, "-I", *command, "--no-compile", *arguments],
                cwd=self._root,
                env=self._variables,
            )

        # The wheels go in first, so that pip never asks an index for the project's own name.
        files = [each.as_uri() for each in wheels]  # pip takes a ; in a path for a marker
        installed = pip("--no-index", "--no-deps", "--force-reinstall", *files)
        installed.require_ok(f"install {self._wheel.name}")

        needs = [*tests.requires, *_group_requirements(self._root, tests.groups)]
        metadata = read_metadata(self._wheel)
        if not (needs or metadata.get_all("Requires-Dist")):
            return
        extras = f"[{','.join(tests.extras)}]" if tests.extras else ""
        pins = (f"{name}=={version}" for name, version in packages.items())
        constraints = self._folder / "constraints.txt"
        constraints.write_text("\n".join(filter(_PIN.fullmatch, pins)), encoding="ascii")
        wanted = (*files[:-1], f"{metadata['Name']}{extras} @ {files[-1]}", *needs)
        result = pip("--constraint", constraints.as_uri(), *wanted)
        if not result.ok:
            name = short_tag(self._wheel.name)
            raise BadInput(
                f"cannot install what the tests of {name} need\n{result.excerpt('^ERROR|total=0')}",
                tip="Check the network and pip's index settings. If this wheel cannot be tested, "
                "name it in cibuildwheel's test-skip. pip's whole output is in "
                f"{result.save(f'install {name}')}",
            )

    def _shell(
        self,
        command: str,
        cwd: Path,
        variables: Mapping[str, str] | None = None,
        waiter: Waiter | None = None,
    ) -> Result:
        line = prepare_command(command, project=self._root, package=self._root, wheel=self._wheel)
        # cmd.exe does not read quotes as other programs do, so Python's `shell` option starts it.
        shell = [sys.executable, "-I", "-c", _CMD, line] if os.name == "nt" else ["sh", "-c", line]
        return process.attempt(
            shell,
            cwd=cwd,
            env=variables or self._variables,
            timeout=self._timeout,
            waiter=waiter,
            merged=True,
        )


def _create_environment(python: Python, folder: Path) -> Environment:
    """It gets its Python's own pip: commands expect one, and ours may be too new for it."""
    made = process.attempt([python.path, "-I", "-m", "venv", folder])
    if not made.ok:
        raise CannotRun(f"{python.name} cannot make an environment with pip\n{made.excerpt()}")
    return Environment(folder)


def _with_pytest(tests: WheelTests, root: Path, wheel: Path) -> WheelTests:
    """Run pytest as a developer would, with the project's group or extra for tests."""
    settings = (root / name for name in PYTEST_FILES if (root / name).is_file())
    paths = find_tests(root)
    if not paths:
        raise CannotRun("the project has no test command, and no tests were found")
    if any(b"\ntestpaths" in file.read_bytes() for file in settings):
        paths = []
    groups = _pyproject(root).get("dependency-groups", {})
    extras = read_metadata(wheel).get_all("Provides-Extra", [])
    return dataclasses.replace(
        tests,
        command=" ".join(["pytest", *paths]),
        requires=(*tests.requires, "pytest"),
        groups=tests.groups or tuple(name for name in TEST_NAMES if name in groups),
        extras=tests.extras or tuple(name for name in TEST_NAMES if name in extras),
        sources=(),
    )


def _pyproject(root: Path) -> dict[str, Any]:
    return read_toml(root / "pyproject.toml")[0] if (root / "pyproject.toml").is_file() else {}


def _group_requirements(root: Path, groups: Sequence[str]) -> tuple[str, ...]:
    try:
        return resolve_dependency_groups(_pyproject(root), *groups)
    except (LookupError, TypeError, ValueError) as error:
        raise BadInput(f"cannot read the test-groups in pyproject.toml: {error}") from None
