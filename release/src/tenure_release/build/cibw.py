"""Runs cibuildwheel, one container at a time, and never lets it pull an image by itself."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tenure_release.build.engines import AS_CONFIGURED, Engine, why_unusable
from tenure_release.build.host import NO_REQUIREMENT, Built
from tenure_release.build.images import Image, container_settings
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.artifacts import wheel_tags
from tenure_release.output.console import listed, progress
from tenure_release.system import process
from tenure_release.system.files import scratch

_PRINT_STEPS = Path(__file__).with_name("print_steps.py")

# The project is at fault if one of its commands failed without being killed (137), or if it made
# the wrong files. Any other error of cibuildwheel's is the fault of this machine or the container.
_COMMAND_FAILED = re.compile(r"Command (.*) failed with code (?!137)", re.DOTALL)
_PROJECT_COMMANDS = ("['sh', '-c'", "['python', '-m'", "['uv'", "['pip'")  # in a container
_WRONG_FILES = (5, 6, 8, 9, 10)  # exit statuses
_NO_ENGINE_TIP = "Or pass --engine host, which builds one wheel with this machine's compiler."


@dataclass(frozen=True)
class Container:
    image: Image
    program: str
    create_args: tuple[str, ...]
    disable_host_mount: bool


@dataclass(frozen=True)
class Step:
    identifiers: tuple[str, ...]  # such as cp312-manylinux_x86_64
    container: Container | None = None  # None on macOS and Windows


@dataclass(frozen=True)
class Cibuildwheel:
    """One run of cibuildwheel: where it runs, and all the settings that it sees."""

    python: Path  # of the environment that has cibuildwheel
    project: Path  # cibuildwheel copies this whole folder into the container
    package: Path
    config_file: str  # "" for cibuildwheel to find it in the package
    variables: Mapping[str, str]

    def build(self, name: str, engine: Engine, out: Path) -> list[Built]:
        steps = [_on(engine, step) for step in self._steps()]
        _require_images([step.container for step in steps if step.container], engine.pull_seconds)
        built = []
        for number, step in enumerate(steps):
            image = step.container.image.name if step.container else None
            where = f" in {image}" if image else ""
            progress("build", f"{name}: {listed(step.identifiers)}{where}")
            self._run(step, out / str(number), f"build {name} with cibuildwheel")
            for wheel in sorted((out / str(number)).glob("*.whl")):
                built.append(Built(wheel, _python_of(wheel), image))
        return built

    def _steps(self) -> list[Step]:
        command = [self.python, "-P", _PRINT_STEPS, self.package, self.config_file]
        output = process.run(
            [str(each) for each in command],
            cwd=self.project,
            env=self.variables,
            to="read cibuildwheel's settings",
            error=BadInput,
        )
        if not (steps := msgspec.json.decode(output.splitlines()[-1], type=list[Step])):
            raise BadInput(
                "cibuildwheel's settings select no wheel to build",
                tip="Check build, skip and archs in [tool.cibuildwheel], and the CIBW_ variables.",
            )
        return steps

    def _run(self, step: Step, out: Path, action: str) -> None:
        options = ("--config-file", self.config_file, "--output-dir", str(out), str(self.package))
        with scratch() as work:
            id_file = work / "container.id"
            variables = {**self.variables, **_only(step, id_file), "TMPDIR": str(work)}
            try:
                result = process.attempt(
                    [self.python, "-P", "-m", "cibuildwheel", *options],
                    cwd=self.project,
                    env=variables,
                    merged=True,
                )
            except BaseException:
                # Podman or Docker owns the container, so it would outlive cibuildwheel.
                if (
                    step.container
                    and id_file.exists()
                    and (found := id_file.read_text("utf-8").strip())
                ):
                    remove = [step.container.program, "rm", "--force", found]
                    process.clean_up(remove, container_settings())
                raise
        _require_success(result, step, action)


def _on(engine: Engine, step: Step) -> Step:
    if step.container and engine.program and engine.program != AS_CONFIGURED:
        return replace(step, container=replace(step.container, program=engine.program))
    return step


def _only(step: Step, id_file: Path) -> dict[str, str]:
    """Return the variables that confine cibuildwheel to this step, and forbid it to pull."""
    variables = {"CIBW_BUILD": " ".join(step.identifiers)}
    if container := step.container:
        arguments = (*container.create_args, "--pull=never", f"--cidfile={id_file}")  # last wins
        variables["CIBW_CONTAINER_ENGINE_LINUX"] = (
            f"{container.program}; disable_host_mount: {container.disable_host_mount}; "
            f"create_args: {shlex.join(arguments)}"
        )
    return variables


def _require_images(containers: list[Container], pull_seconds: float) -> None:
    """Get every image before the first build starts, or name all that are missing."""
    images = list(dict.fromkeys((each.program, each.image) for each in containers))
    for program in sorted({program for program, _ in images}):
        if fault := why_unusable(program):
            raise BadInput(
                f"cibuildwheel builds Linux wheels in a container, and {fault}",
                tip=f"Install or start it, or name another with --engine. {_NO_ENGINE_TIP}",
            )
    missing = [(program, image) for program, image in images if not image.id_in(program)]
    if missing and not pull_seconds:
        lines = (f"  {image.name} for {image.platform}" for _, image in missing)
        raise BadInput(
            "\n".join([f"{missing[0][0]} lacks these images, which the settings select:", *lines]),
            tip="Pass --engine cibuildwheel to pull them, or select fewer wheels with CIBW_BUILD "
            f"or CIBW_ARCHS. {_NO_ENGINE_TIP}",
        )
    for program, image in images:
        image.require_in(program, pull_seconds)
        image.require_runs(program)


def _require_success(result: process.Result, step: Step, action: str) -> None:
    if result.ok:
        return
    # The output starts with all the settings, and may hold many builds. Show the one that failed.
    last = result.output.rpartition("    + ")[2]
    excerpt = replace(result, stdout=last, stderr="").excerpt(r"\berror\b|^FAILED")
    log = f"The whole output is in {result.save(action)}"
    if NO_REQUIREMENT.search(last):
        raise BadInput(
            f"cannot {action}: it could not install a requirement\n{excerpt}",
            tip=f"A container does not see your pip settings: pass them in CIBW_ENVIRONMENT. {log}",
        )
    failed = _COMMAND_FAILED.search(last.rpartition("cibuildwheel: ")[2])
    own_command = failed and (not step.container or failed[1].startswith(_PROJECT_COMMANDS))
    if own_command or result.status in _WRONG_FILES:
        process.require_disk_space()
        in_tests = result.output.rfind("Testing wheel...") > result.output.rfind("Building ")
        tip = "The tests ran from the sdist. CIBW_TEST_SKIP='*' leaves them out. " * in_tests
        raise CheckFailed(f"cannot {action}\n{excerpt}", tip=tip + log)
    what = f"the container failed, on {step.container.program}" if step.container else "it failed"
    raise BadInput(
        f"cannot {action}: {what}\n{excerpt}",
        tip=f"Check the engine and the image, or pass --engine host, which needs neither. {log}",
    )


def _python_of(wheel: Path) -> str:
    """Return the version in the wheel's Python tag, such as 3.12 for cp312."""
    tag = min(each.interpreter for each in wheel_tags(wheel.name))
    return re.sub(r"^[a-z]+(\d)(?=\d)", r"\1.", tag).lstrip("py")
