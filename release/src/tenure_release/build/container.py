"""The cibuildwheel engine: the host engine's steps and toolchain, in a manylinux container.

The container has no network and sees nothing of the host. The toolchain's wheels are fetched
beforehand, with the caller's pip settings, and copied in beside the source.
"""

import configparser
import shlex
import shutil
import sys
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tenure_release import process
from tenure_release.build.engines import container_settings
from tenure_release.build.host import repair_command
from tenure_release.environments import Environment, cached_downloads, cached_environment
from tenure_release.manylinux import architecture_of, tags_up_to
from tenure_release.packing import EPOCH_VARIABLE
from tenure_release.settings.project import Project, Target

_WHEELHOUSE = "toolchain"
_CONFIG = "cibuildwheel.toml"
_ISOLATION = "disable_host_mount: true; create_args: --network=none --rm"


class ContainerBuilder:
    engine = "cibuildwheel"

    def __init__(self, project: Project, target: Target, program: str) -> None:
        self._project, self._target, self._program = project, target, program
        self._architecture = architecture_of(project.platform)
        self._cibuildwheel = cached_environment("cibuildwheel", ["cibuildwheel"], project.pins)
        self.image = self._pinned_image(self._cibuildwheel)

        self._wheels = sorted(
            cached_downloads(
                f"{target.name}'s toolchain, for the container",
                ("build", *project.tools, *target.build_requires),
                project.pins,
                platforms=tags_up_to(project.platform),
            ).glob("*.whl")
        )
        names = (parse_wheel_filename(wheel.name)[:2] for wheel in self._wheels)
        self.versions = {str(name): str(version) for name, version in names}
        self.versions["cibuildwheel"] = self._cibuildwheel.versions()["cibuildwheel"]

    def build(self, root: Path, work: Path) -> Path:
        """cibuildwheel copies the whole of `work` into the container."""
        (work / _WHEELHOUSE).mkdir()
        for wheel in self._wheels:
            shutil.copyfile(wheel, work / _WHEELHOUSE / wheel.name)
        (work / _CONFIG).write_text("[tool.cibuildwheel]\n")  # so that a project's own is not read
        # Python's headers are the one input that is not pinned, so both engines use this minor's.
        identifier = f"cp3{sys.version_info.minor}-manylinux_{self._architecture}"
        options = ("--only", identifier, "--config-file", _CONFIG, "--output-dir", "built")
        process.run(
            [self._cibuildwheel.python, "-m", "cibuildwheel", *options, root / self._target.source],
            cwd=work,
            env=container_settings() | self._settings(),
            to=f"build {self._target.name} with cibuildwheel",
        )
        return next((work / "built").glob("*.whl"))

    def _settings(self) -> dict[str, str]:
        variables = dict(self._project.environment) | EPOCH_VARIABLE
        install = "python -m pip install --no-index --no-deps --no-compile --force-reinstall"
        return variables | {
            "CIBW_CONTAINER_ENGINE": f"{self._program}; {_ISOLATION}",
            f"CIBW_MANYLINUX_{self._architecture.upper()}_IMAGE": self.image,
            "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(variables),
            "CIBW_BEFORE_BUILD": f"{install} {{project}}/{_WHEELHOUSE}/*.whl",
            "CIBW_BUILD_FRONTEND": "build; args: --no-isolation",
            "CIBW_REPAIR_WHEEL_COMMAND": shlex.join(repair_command(self._project))
            + " {dest_dir} {wheel}",
            "CIBW_AUDIT_COMMAND": "",  # the audit is the next stage
        }

    def _pinned_image(self, cibuildwheel: Environment) -> str:
        """Each release of cibuildwheel pins every manylinux image by its digest."""
        if self._project.image:
            return self._project.image
        pins = configparser.ConfigParser(inline_comment_prefixes="#")
        pins.read(cibuildwheel.path.glob("lib/*/*/cibuildwheel/resources/pinned_docker_images.cfg"))
        policy = self._project.platform.removesuffix(f"_{self._architecture}")
        return pins.get(self._architecture, policy, fallback=policy)
