"""The tools that make the sdist, and that build wheels on the host.

With `packaging/`, they are pinned packages from PyPI and nothing of the system's. Without it, the
project's backend is installed for each build, and uses the system's compiler.
"""

import os
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.packing import EPOCH_VARIABLE
from tenure_release.environments.venvs import Environment, cached_environment
from tenure_release.errors import BadInput
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.system.files import cache_folder
from tenure_release.system.process import plain_environment

DEFAULT_PINS = Path(__file__).with_name("toolchain.txt")  # for a project without packaging/


@dataclass(frozen=True)
class Toolchain:
    """The PATH in `variables` has the target's `python` first, and then the shared tools."""

    variables: dict[str, str]
    versions: dict[str, str]
    build_options: tuple[str, ...]  # for python -m build


def system_toolchain(*, repair: bool = False) -> Toolchain:
    """Return pypa/build with the caller's variables, and with auditwheel if `repair` needs it."""
    tools = ["build", "pip"]  # without pip here, build would install one for each build
    if repair and sys.platform == "linux":
        tools += ["auditwheel", "patchelf"]
    environment = cached_environment("the build tools", tools, DEFAULT_PINS)
    path = os.pathsep.join([str(environment.bin), os.environ.get("PATH", os.defpath)])
    return Toolchain(os.environ | {"PATH": path}, environment.versions(), ())


def toolchain_for(packaging: Packaging, target: Target) -> Toolchain:
    environments: list[Environment] = []
    if target.native:
        _check_machine(packaging)
        environments.append(cached_environment("the toolchain", packaging.tools, packaging.pins))
    needs = ("build", *target.build_requires)
    environments.insert(
        0, cached_environment(f"{target.name}'s build tools", needs, packaging.pins)
    )

    variables = plain_environment() | dict(packaging.environment) | EPOCH_VARIABLE
    folders = [str(each.bin) for each in environments]
    variables["PATH"] = os.pathsep.join([*folders, variables.get("PATH", os.defpath)])
    variables["XDG_CACHE_HOME"] = str(cache_folder() / "tools")  # for the compiler's own cache
    versions = {name: version for each in environments for name, version in each.versions().items()}
    return Toolchain(variables, dict(sorted(versions.items())), ("--no-isolation",))


def _check_machine(packaging: Packaging) -> None:
    machine = sysconfig.get_platform()
    if not machine.startswith("linux-") or not packaging.platform.endswith(
        machine[len("linux-") :]
    ):
        raise BadInput(
            f"cannot build {packaging.platform} wheels on {machine}",
            tip="Build on a Linux machine of that architecture.",
        )
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BadInput(
            "a free-threaded Python cannot build abi3 wheels", tip="Use a Python with the GIL."
        )
    header = Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h")
    if not header.is_file():
        raise BadInput(
            f"Python's headers are not installed: there is no {header}",
            tip="Install them, such as with: apt-get install libpython3-dev",
        )
