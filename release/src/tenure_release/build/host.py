"""The host engine: `build` and auditwheel on this machine, in the pinned toolchain."""

from collections.abc import Mapping
from pathlib import Path

from tenure_release.archives.packing import EPOCH_VARIABLE
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.system import process


def repair_command(packaging: Packaging) -> list[str]:
    """Return both engines' auditwheel command. The caller adds the output folder and the wheel."""
    return ["auditwheel", "repair", "--plat", packaging.platform, "--only-plat", "--wheel-dir"]


class HostBuilder:
    engine, image, image_id = "host", None, None

    def __init__(self, packaging: Packaging, target: Target) -> None:
        self._packaging, self._target = packaging, target
        self._toolchain = toolchain_for(packaging, target)
        self.versions = self._toolchain.versions

    def build(self, root: Path, work: Path) -> Path:
        wheel = self.build_untagged(root, work, {})
        if not self._target.native:
            return wheel
        command = [*repair_command(self._packaging), str(work / "repair"), str(wheel)]
        return self._run("repair", command, work, {})

    def build_untagged(self, root: Path, work: Path, variables: Mapping[str, str]) -> Path:
        source, out = str(root / self._target.source), str(work / "build")
        command = ["python", "-m", "build", source, "--wheel", "--no-isolation", "--outdir", out]
        return self._run("build", command, work, variables)

    def _run(self, step: str, command: list[str], work: Path, more: Mapping[str, str]) -> Path:
        # The backend's own scratch goes here too, so that an interrupted build leaves none.
        variables = {**self._toolchain.variables, **EPOCH_VARIABLE, "TMPDIR": str(work), **more}
        process.run(command, cwd=work, env=variables, to=f"{step} {self._target.name}")
        return next((work / step).glob("*.whl"))
