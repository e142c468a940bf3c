"""Checks that a wheel seems to be built from its sdist. Only a build can prove that."""

import contextlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem, per_file
from tenure_release.audit.sdist import Sdist, fingerprint
from tenure_release.audit.wheel import SITE_PACKAGES
from tenure_release.output.console import listed

_NATIVE = frozenset(
    [".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".go", ".m", ".pyx", ".rs", ".zig"]
)
# The fields that decide what pip installs, and how to compare their values.
_FIELDS: dict[str, Any] = {
    "requires_dist": lambda texts: set(map(Requirement, texts or ())),
    "requires_python": lambda text: SpecifierSet(text or ""),
}
# Files that builds commonly write anew, with the version, or with how to load bundled libraries.
_REWRITTEN = re.compile(r"(?i)\w*version\w*\.py|__about__\.py|_distributor_init\.py")
_MATURIN_INIT = """\
from .{0} import *
__doc__ = {0}.__doc__
if hasattr({0}, "__all__"):
    __all__ = {0}.__all__
"""


def check_source(inputs: Inputs) -> Iterator[Problem]:
    wheel, sdist = inputs.wheel, inputs.sdist
    if sdist is None:
        return
    if not sdist.names & {PurePosixPath("pyproject.toml"), PurePosixPath("setup.py")}:
        yield Problem("sdist", "the sdist has neither pyproject.toml nor setup.py")
    own = {each.name for each in wheel.binaries if not each.is_vendored}
    is_native = own and "any" not in wheel.platforms
    if is_native and not any(path.suffix.lower() in _NATIVE for path in sdist.names):
        yield Problem("sdist", f"the sdist has no native source, so it cannot build {listed(own)}")


def check_same_metadata(inputs: Inputs) -> Iterator[Problem]:
    wheel, sdist = inputs.wheel, inputs.sdist
    if sdist is None:
        return
    if not (theirs := sdist.metadata):
        yield Problem("sdist", "the sdist has no PKG-INFO")
        return
    name, version = theirs.get("name", ""), theirs.get("version", "")
    identity = canonicalize_name(name), canonicalize_version(version)
    stem = sdist.path.name.removesuffix(".tar.gz").rpartition("-")
    if identity != (canonicalize_name(stem[0]), canonicalize_version(stem[2])):
        yield Problem("sdist", f"the PKG-INFO of {sdist.path.name} is for {name} {version}")
    elif identity[1] != canonicalize_version(wheel.version):
        yield Problem("sdist", f"its version is {wheel.version}, and the sdist's is {version}")
    # From Metadata 2.2 on, each wheel must have the sdist's fields, unless they are Dynamic.
    elif identity[0] == wheel.distribution and theirs.get("metadata_version", "") >= "2.2":
        ours = parse_email(wheel.metadata_file("METADATA"))[0]
        dynamic = {each.lower().replace("-", "_") for each in theirs.get("dynamic", [])}
        for field, parse in _FIELDS.items():
            with contextlib.suppress(ValueError):  # check_metadata reports an invalid value
                if field not in dynamic and parse(ours.get(field)) != parse(theirs.get(field)):
                    header = field.replace("_", "-").title()
                    yield Problem("sdist", f"its {header} is not the one in the sdist's PKG-INFO")


def check_same_modules(inputs: Inputs) -> Iterator[Problem]:
    wheel, sdist = inputs.wheel, inputs.sdist
    if sdist is None:
        return
    generated = inputs.own.project.policy.generated if inputs.own else ()
    absent, changed = [], []
    for name in wheel.names:
        path = wheel.installed_path(name).removeprefix(f"{SITE_PACKAGES}/")
        file_name = PurePosixPath(name).name
        if not name.endswith(".py") or _REWRITTEN.fullmatch(file_name):
            continue
        if (code := fingerprint(wheel.read(name))) in sdist.modules.get(file_name, {}).values():
            continue
        originals = _originals(sdist, path)
        if any(fnmatchcase(each, pattern) for each in (path, *originals) for pattern in generated):
            continue
        if originals:
            changed.append((name, f"differs from the sdist's {min(originals, key=len)}"))
        elif code not in _added_by_tools(PurePosixPath(path)):
            absent.append(name)
    for check, message, severity in per_file("sdist", changed):
        tip = "If the build rewrites it, add it to `generated` in release/policy.toml"
        yield Problem(check, f"{message}. {tip}", severity)
    if absent:
        message = f"the sdist lacks {listed(absent)}, which the build may generate"
        yield Problem("sdist", message, "warning")


def _added_by_tools(path: PurePosixPath) -> tuple[bytes, ...]:
    """delvewheel may add an __init__.py for its own lines, and maturin one around its module."""
    return fingerprint(b""), fingerprint(_MATURIN_INIT.format(path.parent.name).encode())


def _originals(sdist: Sdist, path: str) -> list[str]:
    """Return the sdist's files that could be installed at `path`, such as src/`path`."""
    namesakes = sdist.modules.get(PurePosixPath(path).name, {})
    return [each for each in namesakes if f"/{each}".endswith(f"/{path}")]
