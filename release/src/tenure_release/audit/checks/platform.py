"""Checks that a wheel runs wherever its platform tag says, using auditwheel's report."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from tenure_release.archives.manylinux import architecture_of, glibc_of
from tenure_release.audit.binaries import Binary
from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.audit.wheel import Wheel, is_test_data

_MACHINES = {
    "aarch64": "EM_AARCH64",
    "armv7l": "EM_ARM",
    "i686": "EM_386",
    "ppc64le": "EM_PPC64",
    "riscv64": "EM_RISCV",
    "s390x": "EM_S390",
    "x86_64": "EM_X86_64",
}
_DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-ml)\.so\.1")


def check_project_platform(inputs: Inputs) -> Iterator[Problem]:
    own = inputs.own
    packaging = own.project.packaging if own and own.target.native else None
    if packaging and packaging.platform not in inputs.wheel.platforms:
        yield Problem("platform-tag", f"the project's wheels must be {packaging.platform}")


def check_platform(inputs: Inputs) -> Iterator[Problem]:
    wheel, auditwheel = inputs.wheel, inputs.auditwheel
    tags = ".".join(sorted(wheel.platforms))
    machines = {_MACHINES.get(architecture_of(each)) for each in wheel.platforms}
    native = [each for each in wheel.binaries if None in machines or each.machine in machines]
    if any(platform.startswith("linux_") for platform in wheel.platforms):
        yield Problem("platform-tag", f"{tags} names no glibc version, so PyPI refuses it")
    elif "any" in wheel.platforms:
        if used := [each.name for each in native if not is_test_data(each.name)]:
            yield Problem("platform-tag", f"it is tagged for any platform but holds {used[0]}")
    elif not auditwheel:
        yield Problem("platform-tag", f"the audit does not know the platform {tags}", "not checked")
    elif foreign := [
        each for each in wheel.binaries if each not in native and (each.is_extension or not native)
    ]:
        yield Problem(
            "platform-tag",
            f"it is tagged {tags}, but {foreign[0].name} is for {foreign[0].machine}",
        )
    elif native and not auditwheel.ok and wheel.damaged:
        yield Problem("platform-tag", f"{tags} was not checked, as a file is damaged", "warning")
    elif native and not auditwheel.ok:
        why = auditwheel.output.strip().rpartition("\n")[2][:300]
        yield Problem("platform-tag", f"auditwheel cannot confirm {tags}: {why}")
    elif native:
        yield from _check_report(wheel, json.loads(auditwheel.stdout))


def _check_report(wheel: Wheel, report: dict[str, Any]) -> Iterator[Problem]:
    promised = min(filter(None, map(glibc_of, wheel.platforms)), default=None)
    if not promised:  # musl has no versions of symbols
        yield from (_missing(wheel, library) for library in report["external_libs"])
        return

    def fits_tag(platform: str) -> bool:
        needed = glibc_of(platform)
        return needed is not None and needed <= promised

    if fits_tag(report["overall_tag"]):
        return
    # The newest auditwheel policy that fits the tag lists the libraries that it does not allow.
    upgrades = report["policy_upgrades"]
    policy = max(filter(fits_tag, upgrades), key=lambda name: glibc_of(name) or (), default=None)
    missing = upgrades.get(policy, {}).get("libs_to_eliminate", [])
    yield from (_missing(wheel, library) for library in missing)
    if report["unsupported_isa"]:
        yield Problem("cpu-baseline", "a native file is marked as needing more than a baseline CPU")
    if not fits_tag(report["sym_tag"]) or not (missing or report["unsupported_isa"]):
        actual = report["overall_tag" if fits_tag(report["sym_tag"]) else "sym_tag"]
        glibc = "{}.{}".format(*promised)
        yield Problem("platform-tag", f"it is tagged for glibc {glibc} but earns {actual}")


def _missing(wheel: Wheel, library: str) -> Problem:
    message = f"it needs {library}, which is neither bundled nor allowed"
    if supplier := _supplier(wheel, library):
        return Problem(
            "missing-library", f"{message}; it may come from {supplier}", "error-if-strict"
        )
    return Problem("missing-library", message)


def _supplier(wheel: Wheel, library: str) -> str | None:
    """Guess what provides the library. Some working wheels load one from a dependency."""
    if _DRIVER_LIBRARY.fullmatch(library):
        return "NVIDIA's driver"
    stem = re.split(r"[._-]", library.removeprefix("lib").lower())[0]
    dependencies = list(wheel.dependencies)
    for name in dependencies:
        if stem in name.split("-") or (name == "cuda-toolkit" and stem.startswith(("cu", "nv"))):
            return name
    users = (each for each in wheel.binaries if library in each.needed)
    if dependencies and any(_searches_other_packages(wheel, each) for each in users):
        return "a dependency, by its RPATH"
    return None


def _searches_other_packages(wheel: Wheel, binary: Binary) -> bool:
    own = {name.split("/")[0] for name in wheel.names}
    origin = posixpath.dirname(binary.name) or "."
    folders = (
        re.sub(r"^\$\{?ORIGIN\}?", lambda _: origin, each)
        for each in binary.search_path
        if "ORIGIN" in each
    )
    tops = {posixpath.normpath(folder).split("/")[0] for folder in folders}
    return any(top not in own and top != "." and not top.endswith(".libs") for top in tops)
