"""The host engine: pypa/build and auditwheel on this machine."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tenure_release.environments.interpreters import Interpreter, this_python
from tenure_release.environments.toolchain import (
    Toolchain,
    python_for,
    system_toolchain,
    toolchain_for,
)
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.settings.platforms import WheelTag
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


def repair_command(tag: WheelTag | None) -> list[str]:
    """Return both engines' auditwheel command. The caller adds the output folder and the wheel.

    auditwheel can be asked only for this machine's tags, so it chooses one for a cross-build. The
    wheel gets its own tag when it is repacked, and the audit checks that it has earned it.
    """
    options = []
    if tag:
        options = ["--plat", tag.platform.tag if tag.platform.is_native else "auto", "--only-plat"]
    return ["auditwheel", "repair", *options, "--wheel-dir"]


def run_backend(
    toolchain: Toolchain, source: Path, kind: Literal["sdist", "wheel"], work: Path, *, to: str
) -> Path:
    """Make an sdist or a wheel with the project's build backend, in the scratch folder `work`."""
    options = (f"--{kind}", *toolchain.build_options, "--outdir", str(work / kind))
    _run(toolchain, ["python", "-m", "build", str(source), *options], work, to)
    return next((work / kind).iterdir())


class HostBuilder:
    """Builds one wheel. With no tag, that is for the Python that runs tenure-release."""

    engine, image, image_id = "host", None, None

    def __init__(
        self,
        packaging: Packaging | None,
        target: Target,
        tag: WheelTag | None = None,
        python: Interpreter | None = None,
    ) -> None:
        self._target, self.tag = target, tag
        python = python or (python_for(tag) if tag else this_python())
        self._toolchain = (
            toolchain_for(packaging, target, tag, python)
            if packaging
            else system_toolchain(repair=True)
        )
        self.python = python.release
        self.versions = self._toolchain.versions

    def build(self, root: Path, work: Path) -> list[Built]:
        name, source = self._target.name, root / self._target.source
        wheel = run_backend(self._toolchain, source, "wheel", work, to=f"build {name}")
        if sys.platform == "linux" and not wheel.name.endswith("-any.whl"):
            command = [*repair_command(self.tag), str(work / "repaired"), str(wheel)]
            _run(self._toolchain, command, work, f"repair {name}")
            wheel = next((work / "repaired").iterdir())
        return [Built(wheel, self.python)]


def _run(toolchain: Toolchain, command: list[str], work: Path, to: str) -> None:
    # The backend's own scratch goes in `work` too, so that an interrupted build leaves none.
    variables = toolchain.variables | {"TMPDIR": str(work)}
    result = process.attempt(command, cwd=work, env=variables)
    result.require_ok(to, BadInput if NO_REQUIREMENT.search(result.output) else CheckFailed)
