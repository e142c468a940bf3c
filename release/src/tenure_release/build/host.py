"""The host engine: pypa/build and auditwheel on this machine."""

import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tenure_release.environments.toolchain import Toolchain, system_toolchain, toolchain_for
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.system import process

# What pip and uv print when they cannot get a build's requirements.
NO_REQUIREMENT = re.compile(
    "No matching distribution found|No solution found when resolving|Failed to fetch"
)


@dataclass(frozen=True)
class Built:
    """A wheel that an engine has just made."""

    wheel: Path
    python: str
    image: str | None = None


def repair_command(packaging: Packaging | None) -> list[str]:
    """Return both engines' auditwheel command. The caller adds the output folder and the wheel."""
    tag = ["--plat", packaging.platform, "--only-plat"] if packaging else []
    return ["auditwheel", "repair", *tag, "--wheel-dir"]


def run_backend(
    toolchain: Toolchain, source: Path, kind: Literal["sdist", "wheel"], work: Path, *, to: str
) -> Path:
    """Make an sdist or a wheel with the project's build backend, in the scratch folder `work`."""
    options = (f"--{kind}", *toolchain.build_options, "--outdir", str(work / kind))
    _run(toolchain, ["python", "-m", "build", str(source), *options], work, to)
    return next((work / kind).iterdir())


class HostBuilder:
    """Builds one wheel, for the Python that runs tenure-release."""

    engine, image, image_id = "host", None, None

    def __init__(self, packaging: Packaging | None, target: Target) -> None:
        self._packaging, self._target = packaging, target
        self._toolchain = (
            toolchain_for(packaging, target) if packaging else system_toolchain(repair=True)
        )
        self.versions = self._toolchain.versions

    def build(self, root: Path, work: Path) -> list[Built]:
        name, source = self._target.name, root / self._target.source
        wheel = run_backend(self._toolchain, source, "wheel", work, to=f"build {name}")
        if sys.platform == "linux" and not wheel.name.endswith("-any.whl"):
            command = [*repair_command(self._packaging), str(work / "repaired"), str(wheel)]
            _run(self._toolchain, command, work, f"repair {name}")
            wheel = next((work / "repaired").iterdir())
        return [Built(wheel, platform.python_version())]


def _run(toolchain: Toolchain, command: list[str], work: Path, to: str) -> None:
    # The backend's own scratch goes in `work` too, so that an interrupted build leaves none.
    variables = toolchain.variables | {"TMPDIR": str(work)}
    result = process.attempt(command, cwd=work, env=variables)
    result.require_ok(to, BadInput if NO_REQUIREMENT.search(result.output) else CheckFailed)
