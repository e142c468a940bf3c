"""The tools that make the sdist, and that build wheels on the host.

With `packaging/`, they are pinned packages from PyPI and nothing of the system's. Without it, the
project's backend is installed for each build, and uses the system's compiler.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.manylinux import tags_up_to
from tenure_release.archives.packing import EPOCH_VARIABLE
from tenure_release.environments.interpreters import Interpreter, require_python, this_python
from tenure_release.environments.venvs import Environment, cached_environment, cached_packages
from tenure_release.errors import BadInput
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.settings.platforms import WheelTag, is_free_threaded
from tenure_release.system.files import cache_folder
from tenure_release.system.process import plain_environment

DEFAULT_PINS = Path(__file__).with_name("toolchain.txt")  # for a project without packaging/
CROSS_PACKAGES = "TENURE_RELEASE_CROSS_PACKAGES"  # tells a cross-build where those are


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


def toolchain_for(
    packaging: Packaging,
    target: Target,
    tag: WheelTag | None = None,
    python: Interpreter | None = None,
) -> Toolchain:
    """Return what builds the wheel with this tag, by default for this machine and this Python.

    Every tool runs on this machine, so a cross-build needs no emulator.
    """
    environments: list[Environment] = []
    if target.native:
        packaging.require_native_platform()
        tag = tag or packaging.own_tag()
        python = python or python_for(tag)
        _require_buildable(packaging, python)
        environments.append(cached_environment("the toolchain", packaging.tools, packaging.pins))
    python = python or this_python()
    needs = ("build", *target.build_requires)
    environments.insert(
        0, cached_environment(f"{target.name}'s build tools", needs, packaging.pins, python.path)
    )
    versions = {name: version for each in environments for name, version in each.versions().items()}

    variables = plain_environment() | build_variables(packaging, tag)
    folders = [str(each.bin) for each in environments]
    variables["PATH"] = os.pathsep.join([*folders, variables.get("PATH", os.defpath)])
    variables["XDG_CACHE_HOME"] = str(cache_folder() / "tools")  # for the compiler's own cache
    if tag and (packages := cross_packages(target, tag, python, versions)):
        variables[CROSS_PACKAGES] = str(packages)
    return Toolchain(variables, dict(sorted(versions.items())), ("--no-isolation",))


def python_for(tag: WheelTag) -> Interpreter:
    """Return a Python for this machine that has the tag's ABI, and so the headers for it."""
    if tag.abi and not tag.abi.fits_this_python:
        return require_python(tag.abi.python)
    return this_python()


def build_variables(packaging: Packaging, tag: WheelTag | None) -> dict[str, str]:
    """Return the variables that both engines give a build. `tag` is None for pure Python."""
    if not tag:
        return dict(packaging.environment) | EPOCH_VARIABLE
    variables = packaging.variables(tag.platform) | EPOCH_VARIABLE
    if not tag.platform.is_native:
        # Build backends take the wheel's platform, and the names of its modules, from these.
        architecture = tag.platform.architecture
        python = (tag.abi.python if tag.abi else f"3.{sys.version_info.minor}").replace(".", "")
        variables["_PYTHON_HOST_PLATFORM"] = f"linux-{architecture}"
        variables["SETUPTOOLS_EXT_SUFFIX"] = f".cpython-{python}-{architecture}-linux-gnu.so"
    return variables


def cross_packages(
    target: Target, tag: WheelTag, python: Interpreter, versions: Mapping[str, str]
) -> Path | None:
    """For a cross-build, fetch the other platform's copy of each of the `cross-requires`."""
    wanted = [f"{name}=={versions[name]}" for name in target.cross_requires if name in versions]
    if tag.platform.is_native or not wanted:
        return None
    name = f"{target.name}'s libraries for {tag.platform.architecture}"
    return cached_packages(name, wanted, python.path, tags_up_to(tag.platform.tag))


def _require_buildable(packaging: Packaging, python: Interpreter) -> None:
    if not packaging.abis and is_free_threaded():
        raise BadInput(
            "a free-threaded Python cannot build abi3 wheels",
            tip="Use a Python with the GIL, or list the ABIs in packaging/build.toml.",
        )
    if not python.has_headers:
        raise BadInput(
            f"Python's headers are not installed: there is no {python.headers / 'Python.h'}",
            tip="Install them, such as with: apt-get install libpython3-dev",
        )
