"""Runs the project's probe and tests against an installed variant, away from its source."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tenure_release import process
from tenure_release.artifacts import outside_requirements
from tenure_release.environments import Environment, cached_downloads
from tenure_release.errors import CheckFailed
from tenure_release.settings.matrix import Device, Matrix
from tenure_release.settings.project import Project, Target
from tenure_release.toolchain import toolchain_for


@dataclass(frozen=True)
class Probe:
    """What the project's probe computed, and on what."""

    device: str  # "real", "simulated" or "none"
    summary: str


class Installation:
    """A fresh environment for one variant, beside a copy of the tests and nothing else."""

    def __init__(self, project: Project, matrix: Matrix, variant: Target, folder: Path) -> None:
        self._project, self._matrix, self._variant = project, matrix, variant
        self.folder = folder
        self.environment = Environment.create(folder / "environment")
        (folder / "run").mkdir()
        for name in (*matrix.copy, matrix.probe):
            source, copy = project.root / name, folder / "run" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, copy)

    def add(self, name: str, requirements: Sequence[str], wheels: Sequence[Path] = ()) -> None:
        """Install the project's `wheels`, and `requirements` at their pinned versions."""
        needs = [*requirements, *outside_requirements(self._project, wheels)]
        downloads = cached_downloads(name, needs, self._project.root / self._matrix.pins)
        self.environment.install(
            *("--no-index", "--find-links", str(downloads)),
            *wheels,
            *requirements,
            to=f"install {self._variant.name}",
        )

    def python(self, device: Device, *arguments: str | Path) -> process.Result:
        variables = process.plain_environment("CUDA_VISIBLE_DEVICES")
        variables["TMPDIR"] = str(self.folder)
        if device == "simulated":
            folders = filter(None, [str(self._simulator()), variables.get("LD_LIBRARY_PATH")])
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
        return process.attempt(
            [self.environment.python, "-I", "-X", "faulthandler", *arguments],
            cwd=self.folder / "run",
            env=variables,
            timeout=self._matrix.timeout,
        )

    def probe(self, device: Device) -> Probe:
        """The probe, not the request, says which device answered."""
        place = "gpu" if self._variant.gpu_architectures else "cpu"
        result = self.python(device, str(self._matrix.probe), place)
        if result.ok:
            with_keys = 'a line of JSON with "device" and "summary"'
            try:
                return Probe(**json.loads(result.stdout.splitlines()[-1]))
            except (IndexError, TypeError, ValueError):
                raise CheckFailed(f"{self._matrix.probe} did not end with {with_keys}") from None
        raise CheckFailed(
            f"{self._matrix.probe} {result.ending} on {self._variant.name}\n{result.excerpt()}",
            tip=f"Its whole output is in {result.save(f'probe {self._variant.name}')}",
        )

    def _simulator(self) -> Path:
        """Built with the variant's own toolchain, and so against its own CUDA headers."""
        folder = self.folder / "simulator"
        if not folder.exists():
            process.run(
                ["python", self._project.root / str(self._matrix.simulator), folder],
                cwd=self.folder,
                env=toolchain_for(self._project, self._variant).variables
                | process.network_settings(),
                to=f"build the simulated driver for {self._variant.name}",
            )
        return folder
