"""Gathers all that the checks look at. The audit's slow work is here, and runs in parallel."""

import functools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import parse_wheel_filename

from tenure_release.archives.reading import sdist_members
from tenure_release.audit.wheel import Wheel, read_wheel, require_wheel
from tenure_release.errors import CheckFailed
from tenure_release.settings.packaging import Target
from tenure_release.settings.project import Project
from tenure_release.system import process
from tenure_release.system.files import scratch


@dataclass(frozen=True)
class OwnSettings:
    """What the project's settings say about one of its own wheels."""

    project: Project
    target: Target


@dataclass(frozen=True)
class Inputs:
    """What a check is given, for one wheel."""

    wheel: Wheel
    all_wheels: Sequence[Wheel]  # those that are audited together, this one included
    sdist: Sequence[PurePosixPath] | None  # the names of its files, if an sdist was given
    own: OwnSettings | None  # None for another project's wheel
    auditwheel: process.Result | None  # None unless it has a manylinux or musllinux tag
    twine: process.Result
    abi3audit: Mapping[str, Any]  # its result for each native file that uses Python's C API


def gather_inputs(
    paths: Sequence[Path], project: Project | None, sdist: Path | None
) -> list[Inputs]:
    paths = [path.absolute() for path in paths]
    for path in paths:  # before any other tool opens it
        require_wheel(path)
    source = [PurePosixPath(member.name) for member, _ in sdist_members(sdist)] if sdist else None
    # auditwheel is the slowest, so it starts first and the other steps run beside it.
    steps: tuple[Callable[[Path], Any], ...] = (_run_auditwheel, _read, _run_twine)
    jobs = [functools.partial(step, path) for path in paths for step in steps]
    done = process.in_parallel(lambda job: job(), jobs)
    auditwheels, reads, twines = (done[at :: len(steps)] for at in range(len(steps)))
    wheels = [wheel for wheel, _ in reads]
    return [
        Inputs(wheel, wheels, source, _own_settings(wheel, project), auditwheel, twine, abi3audit)
        for auditwheel, (wheel, abi3audit), twine in zip(auditwheels, reads, twines, strict=True)
    ]


def _own_settings(wheel: Wheel, project: Project | None) -> OwnSettings | None:
    targets = project.targets if project else ()
    target = next((each for each in targets if each.distribution == wheel.distribution), None)
    if not (project and target):
        return None
    return OwnSettings(project, target)


def _read(path: Path) -> tuple[Wheel, dict[str, Any]]:
    with scratch() as work:
        wheel = read_wheel(path, work)
        return wheel, _run_abi3audit(wheel)  # it reads the copies in `work`


def _run_tool(module: str, *arguments: str | Path) -> process.Result:
    # With -P, a module in the current folder cannot take the tool's place.
    return process.attempt([sys.executable, "-P", "-m", module, *arguments])


def _run_auditwheel(path: Path) -> process.Result | None:
    *_, tags = parse_wheel_filename(path.name)
    if not any(tag.platform.startswith(("manylinux", "musllinux")) for tag in tags):
        return None
    # No search path: a library that this machine happens to have is still missing for users.
    return _run_tool("auditwheel", "show", "--json", "--ldpaths", "", path)


def _run_twine(path: Path) -> process.Result:
    return _run_tool("twine", "--no-color", "check", "--", path)


def _run_abi3audit(wheel: Wheel) -> dict[str, Any]:
    names = {
        str(each.copy): each.name
        for each in wheel.binaries
        if any(symbol.startswith(("Py", "_Py")) for symbol in each.imports)
    }
    if wheel.abi3_minor is None or not names:
        return {}
    minimum = f"--assume-minimum-abi3=3.{max(wheel.abi3_minor, 2)}"
    result = _run_tool("abi3audit", "--report", "--strict", minimum, *names)
    if not result.stdout.startswith("{"):
        raise CheckFailed(f"abi3audit cannot read {wheel.path.name}\n{result.excerpt()}")
    reports = json.loads(result.stdout)["specs"]
    return {names[copy]: report["object"]["result"] for copy, report in reports.items()}
