"""The cibuildwheel engine. It runs with the project's own settings, or with ones that it derives
from `packaging/`."""

import importlib.metadata
import os
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tenure_release.archives.manylinux import tags_up_to
from tenure_release.build.cibw import Cibuildwheel
from tenure_release.build.engines import AS_CONFIGURED, Engine
from tenure_release.build.host import Built, repair_command
from tenure_release.build.images import container_settings, find_image, image_name, query
from tenure_release.environments.toolchain import (
    CROSS_PACKAGES,
    build_variables,
    cross_packages,
    python_for,
)
from tenure_release.environments.venvs import cached_downloads, cached_environment
from tenure_release.errors import BadInput
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.settings.platforms import WheelTag, native_architecture
from tenure_release.settings.project import Project

_WHEELHOUSE, _CROSS = "toolchain", "cross-packages"
_CONFIG_FILES = ("cibuildwheel.toml", ".cibuildwheel.toml")
_NO_AUDIT = {"CIBW_AUDIT_COMMAND": ""}  # the audit is the next stage


class OwnSettingsBuilder:
    """Builds all that the project's [tool.cibuildwheel] and the caller's CIBW_ variables select."""

    engine, image, image_id = "cibuildwheel", None, None  # each wheel has its own image
    tag, python = None, ""

    def __init__(self, project: Project, engine: Engine) -> None:
        self._project, self._engine = project, engine
        self.versions = {"cibuildwheel": importlib.metadata.version("cibuildwheel")}

    def build(self, root: Path, work: Path) -> list[Built]:
        # Few backends put these files in the sdist.
        files = (self._project.root / name for name in _CONFIG_FILES)
        config = next((str(file) for file in files if file.is_file()), "")
        variables = _NO_AUDIT | dict(os.environ)
        if self._engine.program != AS_CONFIGURED:  # a container was asked for, on any system
            variables["CIBW_PLATFORM"] = "linux"
        if image := self._engine.image:
            variables |= _image_variables(native_architecture(), image)
        run = Cibuildwheel(Path(sys.executable), root, root, config, variables)
        return run.build(self._project.name, self._engine, work / "built")


class ContainerBuilder:
    """Takes the host engine's steps with its pinned toolchain, in a manylinux container.

    The container has no network and sees nothing of the host. The toolchain's wheels are fetched
    beforehand, with the caller's pip settings, and copied in beside the source.
    """

    engine = "cibuildwheel"

    def __init__(
        self, packaging: Packaging, target: Target, engine: Engine, tag: WheelTag | None = None
    ) -> None:
        assert engine.program
        self._packaging, self._target, self._engine = packaging, target, engine
        self.tag = tag or packaging.own_tag()
        found = find_image(packaging, image_name(packaging, engine.image))
        self.image = found.name
        self.image_id = found.require_in(engine.program, engine.pull_seconds)

        # Python's headers are the one input that is not pinned, so use the host engine's version.
        python = python_for(self.tag)
        self.python = python.release.rpartition(".")[0]
        self._identifier = f"cp{self.python.replace('.', '')}" + "t" * python.version.endswith("t")
        if self.tag.abi and not self.tag.abi.is_stable:
            self.python = self._exact_python(engine.program)

        self._cibuildwheel = cached_environment("cibuildwheel", ["cibuildwheel"], packaging.pins)
        self._wheels = sorted(
            cached_downloads(
                f"{target.name}'s toolchain, for the container",
                ("build", *packaging.tools, *target.build_requires),
                packaging.pins,
                python.path,
                platforms=tags_up_to(packaging.require_native_platform().tag),
            ).glob("*.whl")
        )
        names = (parse_wheel_filename(wheel.name)[:2] for wheel in self._wheels)
        self.versions = {str(name): str(version) for name, version in names}
        self.versions["cibuildwheel"] = self._cibuildwheel.versions()["cibuildwheel"]
        self._cross = cross_packages(target, self.tag, python, self.versions)

    def build(self, root: Path, work: Path) -> list[Built]:
        (work / _WHEELHOUSE).mkdir()
        for wheel in self._wheels:
            shutil.copyfile(wheel, work / _WHEELHOUSE / wheel.name)
        if self._cross:
            shutil.copytree(self._cross, work / _CROSS)
        config = work / _CONFIG_FILES[0]
        config.write_bytes(b"[tool.cibuildwheel]\n")  # so that a project's own is not read
        variables = container_settings() | self._settings()
        package = root / self._target.source
        run = Cibuildwheel(self._cibuildwheel.python, work, package, str(config), variables)
        built = run.build(self._target.name, self._engine, work / "built")
        return [replace(each, python=self.python) for each in built]

    def _exact_python(self, program: str) -> str:
        """Outside the stable ABI, any release of Python may change what its headers compile to."""
        path = f"/opt/python/{self._identifier.removesuffix('t')}-{self._identifier}/bin/python"
        options = ("--rm", "--pull=never", "--network=none")
        if not (result := query(program, "run", *options, self.image, path, "-V")).ok:
            raise BadInput(
                f"cannot run {path} in {self.image}\n{result.excerpt()}",
                tip="Name another image with --image, or pass --engine host, which needs none.",
            )
        return result.stdout.split()[-1]

    def _settings(self) -> dict[str, str]:
        architecture = native_architecture()
        passed = build_variables(self._packaging, self.tag)
        if self._cross:
            passed[CROSS_PACKAGES] = f"/project/{_CROSS}"  # where cibuildwheel puts the folder
        # The tools are for this machine, even in a cross-build.
        install = "env -u _PYTHON_HOST_PLATFORM python -m pip install --no-index --no-deps"
        install += " --no-compile --force-reinstall"
        isolation = "disable_host_mount: true; create_args: --network=none"
        return {
            **passed,
            **_NO_AUDIT,
            **_image_variables(architecture, self.image),
            "CIBW_PLATFORM": "linux",
            "CIBW_ARCHS": architecture,
            "CIBW_BUILD": f"{self._identifier}-manylinux_{architecture}",
            "CIBW_ENABLE": "all",
            "CIBW_CONTAINER_ENGINE": f"{self._engine.program}; {isolation}",
            "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(passed),
            "CIBW_BEFORE_BUILD": f"{install} {{project}}/{_WHEELHOUSE}/*.whl",
            "CIBW_BUILD_FRONTEND": "build; args: --no-isolation",
            "CIBW_REPAIR_WHEEL_COMMAND": shlex.join(repair_command(self.tag))
            + " {dest_dir} {wheel}",
        }


def _image_variables(architecture: str, image: str) -> dict[str, str]:
    """Name the manylinux image of one architecture, for CPython and for PyPy."""
    return {f"CIBW_MANYLINUX_{kind}{architecture.upper()}_IMAGE": image for kind in ("", "PYPY_")}
