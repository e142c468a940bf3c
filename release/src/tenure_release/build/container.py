"""The cibuildwheel engine: the host engine's steps and toolchain, in a manylinux container.

The container has no network and sees nothing of the host. The toolchain's wheels are fetched
beforehand, with the caller's pip settings, and copied in beside the source.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tenure_release.archives.manylinux import architecture_of, tags_up_to
from tenure_release.archives.packing import EPOCH_VARIABLE
from tenure_release.build.host import repair_command
from tenure_release.build.images import PULL_SECONDS, container_settings, find_image, image_name
from tenure_release.environments.venvs import cached_downloads, cached_environment
from tenure_release.errors import BadInput
from tenure_release.settings.packaging import Packaging, Target
from tenure_release.system import process

_WHEELHOUSE = "toolchain"
_CONFIG = "cibuildwheel.toml"
_ID_FILE = "container.id"
_ISOLATION = (
    f"disable_host_mount: true; create_args: --network=none --pull=never --rm --cidfile={_ID_FILE}"
)

# The project is at fault if its build or repair command failed without being killed (137), or if it
# made the wrong files. Any other error of cibuildwheel's is the container's fault.
_PROJECT_FAILED = re.compile(
    r"Command \[('python', '-m', 'build'|'sh', '-c', .auditwheel).* failed with code (?!137)"
)
_WRONG_FILES = (5, 8, 10)  # exit statuses


class ContainerBuilder:
    engine = "cibuildwheel"

    def __init__(
        self,
        packaging: Packaging,
        target: Target,
        program: str,
        image: str | None = None,
        pull_seconds: float = PULL_SECONDS,
    ) -> None:
        self._packaging, self._target, self._program = packaging, target, program
        self._architecture = architecture_of(packaging.platform)
        found = find_image(packaging, image_name(packaging, image))
        self.image, self.image_id = found.name, found.require_in(program, pull_seconds)

        self._cibuildwheel = cached_environment("cibuildwheel", ["cibuildwheel"], packaging.pins)
        self._wheels = sorted(
            cached_downloads(
                f"{target.name}'s toolchain, for the container",
                ("build", *packaging.tools, *target.build_requires),
                packaging.pins,
                platforms=tags_up_to(packaging.platform),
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
        # Python's headers are the one input that is not pinned, so use the host's version.
        identifier = f"cp3{sys.version_info.minor}-manylinux_{self._architecture}"
        options = ("--only", identifier, "--config-file", _CONFIG, "--output-dir", "built")
        command = (self._cibuildwheel.python, "-m", "cibuildwheel", *options)
        try:
            result = process.attempt(
                [*command, root / self._target.source],
                cwd=work,
                env=container_settings() | self._settings(),
            )
        except BaseException:
            self._remove_container(work / _ID_FILE)
            raise
        action = f"build {self._target.name} with cibuildwheel"
        if result.status in _WRONG_FILES or _PROJECT_FAILED.search(result.stderr):
            result.require_ok(action)
        elif not result.ok:
            raise BadInput(
                f"cannot {action}: the container failed, on {self._program}\n{result.excerpt()}",
                tip=f"Check {self._program} and the image, or pass --engine host, which needs "
                f"neither. The whole output is in {result.save(action)}",
            )
        return next((work / "built").glob("*.whl"))

    def _remove_container(self, id_file: Path) -> None:
        """Podman or Docker owns the container, so it would outlive an interrupted cibuildwheel."""
        if id_file.exists() and (container := id_file.read_text().strip()):
            process.clean_up([self._program, "rm", "--force", container], container_settings())

    def _settings(self) -> dict[str, str]:
        variables = dict(self._packaging.environment) | EPOCH_VARIABLE
        install = "python -m pip install --no-index --no-deps --no-compile --force-reinstall"
        return variables | {
            "CIBW_CONTAINER_ENGINE": f"{self._program}; {_ISOLATION}",
            f"CIBW_MANYLINUX_{self._architecture.upper()}_IMAGE": self.image,
            "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(variables),
            "CIBW_BEFORE_BUILD": f"{install} {{project}}/{_WHEELHOUSE}/*.whl",
            "CIBW_BUILD_FRONTEND": "build; args: --no-isolation",
            "CIBW_REPAIR_WHEEL_COMMAND": shlex.join(repair_command(self._packaging))
            + " {dest_dir} {wheel}",
            "CIBW_AUDIT_COMMAND": "",  # the audit is the next stage
        }
