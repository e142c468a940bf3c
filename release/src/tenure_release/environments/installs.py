"""Runs the project's probe and tests against an installed variant, away from its source."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tenure_release.environments.toolchain import toolchain_for
from tenure_release.environments.venvs import Environment, cached_downloads
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import third_party_requirements
from tenure_release.settings.matrix import Matrix
from tenure_release.settings.packaging import Target
from tenure_release.settings.platforms import WheelTag
from tenure_release.settings.project import Project
from tenure_release.settings.table import MAX_MIB
from tenure_release.system import process
from tenure_release.system.files import read_text


@dataclass(frozen=True)
class Probe:
    """What the project's probe script reports: the device that it found, and what it computed."""

    device: str  # "real", "simulated" or "none"
    summary: str


class Installation:
    """A fresh environment for one variant, beside a copy of the tests and nothing else."""

    def __init__(
        self,
        project: Project,
        matrix: Matrix,
        variant: Target,
        folder: Path,
        *,
        simulator: Path | None,
        python: Path = Path(sys.executable),
        prefix: Sequence[str] = (),
        launcher: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        versions: Sequence[str] = (),
    ) -> None:
        """`prefix` is a command that wraps the first Python. `launcher` wraps every Python,
        including those that the tests start. `versions` are requirements that override pins."""
        self._project, self._matrix, self._folder = project, matrix, folder
        self.variant = variant
        self.environment = Environment.create(folder / "environment", python)
        self._base_python = python
        self._python = [*prefix, str(_wrap_python(launcher, self.environment.python))]
        self._pins = folder / "pins.txt"
        self._pins.write_text(_pins(project.root / matrix.pins, versions), encoding="utf-8")

        self._variables = process.plain_environment("CUDA_VISIBLE_DEVICES") | dict(variables or {})
        self._variables["TMPDIR"] = str(folder)
        if simulator:
            folders = filter(None, [str(simulator), self._variables.get("LD_LIBRARY_PATH")])
            self._variables["LD_LIBRARY_PATH"] = os.pathsep.join(folders)

        for name in (*matrix.copy, matrix.probe):
            source, copy = project.root / name, folder / "run" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, copy)

    def add(self, name: str, requirements: Sequence[str], wheels: Sequence[Path] = ()) -> None:
        """Install the project's `wheels`, and `requirements` at their pinned versions."""
        needs = [*requirements, *third_party_requirements(self._project, wheels)]
        downloads = cached_downloads(name, needs, self._pins, self._base_python)
        if wheels or requirements:
            self.environment.install(
                *("--no-index", "--find-links", downloads.as_uri()),
                *(wheel.as_uri() for wheel in wheels),  # pip takes a ; in a path for a marker
                *requirements,
                to=f"install {self.variant.name}",
            )

    def python(
        self,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        waiter: process.Waiter | None = None,
    ) -> process.Result:
        return process.attempt(
            [*self._python, "-P", "-s", "-X", "faulthandler", *arguments],
            cwd=self._folder / "run",
            env=self._variables | dict(variables or {}),
            timeout=self._matrix.timeout,
            waiter=waiter,
        )

    def probe(self) -> Probe:
        """Run the project's probe. Evidence names the device that it finds, not the one we want."""
        place = "gpu" if self.variant.gpu_architectures else "cpu"
        result = self.python(str(self._matrix.probe), place)
        if result.ok:
            with_keys = 'a line of JSON with "device" and "summary"'
            try:
                return Probe(**json.loads(result.stdout.splitlines()[-1]))
            except (IndexError, TypeError, ValueError):
                raise CheckFailed(f"{self._matrix.probe} did not end with {with_keys}") from None
        raise CheckFailed(
            f"{self._matrix.probe} {result.exit_text} on {self.variant.name}\n{result.excerpt()}",
            tip=f"Its whole output is in {result.save(f'probe {self._folder.name}')}",
        )


def build_simulator(
    project: Project, matrix: Matrix, variant: Target, folder: Path, tag: WheelTag | None = None
) -> Path:
    """Build the simulated driver with the variant's toolchain, and so with its CUDA headers."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    process.run(
        ["python", project.root / str(matrix.simulator), folder],
        cwd=folder.parent,
        env=toolchain_for(project.require_packaging(), variant, tag).variables
        | process.network_settings(),
        to=f"build the simulated driver for {variant.name}",
    )
    return folder


def _pins(file: Path, versions: Sequence[str]) -> str:
    replaced = {canonicalize_name(Requirement(each).name) for each in versions}
    lines = read_text(file, MAX_MIB).splitlines()
    kept = (
        line
        for line in lines
        if canonicalize_name(re.split(r"[^\w.-]", line.strip())[0]) not in replaced
    )
    return "".join(f"{line}\n" for line in (*kept, *versions))


def _wrap_python(launcher: Sequence[str], python: Path) -> Path:
    """Return a script that runs `python` under `launcher`. It becomes `sys.executable`, so that
    child Pythons run under the launcher too."""
    if not launcher:
        return python
    script = python.with_name("python-launched")
    command = shlex.join([*launcher, str(python)])
    script.write_text(f'#!/bin/sh\nPYTHONEXECUTABLE="$0" exec {command} "$@"\n', "utf-8")
    script.chmod(0o755)
    return script
