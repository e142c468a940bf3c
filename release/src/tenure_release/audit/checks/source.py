"""Checks that an sdist seems to hold its wheel's source. Only a build from it can prove that."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.output.console import listed

_NATIVE = frozenset(
    [".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".go", ".pyx", ".rs", ".zig"]
)


def check_source(inputs: Inputs) -> Iterator[Problem]:
    wheel, sdist = inputs.wheel, inputs.sdist
    if sdist is None:
        return
    if not any(path.parts[1:] in (("pyproject.toml",), ("setup.py",)) for path in sdist):
        yield Problem("sdist", "the sdist has neither pyproject.toml nor setup.py")
    own = [each.name for each in wheel.binaries if not each.is_vendored]
    if own and not any(path.suffix.lower() in _NATIVE for path in sdist):
        yield Problem("sdist", f"the sdist has no native source, so it cannot build {listed(own)}")
    names = {path.name for path in sdist}
    modules = (name for name in wheel.names if name.endswith(".py"))
    if absent := [name for name in modules if PurePosixPath(name).name not in names]:
        yield Problem(
            "sdist", f"the sdist lacks {listed(absent)}, which the build may generate", "warning"
        )
