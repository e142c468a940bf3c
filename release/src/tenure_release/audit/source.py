"""Whether an sdist holds what its wheel is made of. Only a build from it can prove that it does."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tenure_release.archives.reading import sdist_members
from tenure_release.audit.wheel import Problem, Wheel
from tenure_release.output.console import listed

_NATIVE = frozenset(
    [".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".go", ".pyx", ".rs", ".zig"]
)


def list_sdist(sdist: Path) -> list[PurePosixPath]:
    return [PurePosixPath(member.name) for member, _ in sdist_members(sdist)]


def check_source(wheel: Wheel, sdist: list[PurePosixPath]) -> Iterator[Problem]:
    if not any(path.parts[1:] in (("pyproject.toml",), ("setup.py",)) for path in sdist):
        yield Problem("sdist", "the sdist has neither pyproject.toml nor setup.py")
    own = [each.name for each in wheel.binaries if not each.is_vendored]
    if own and not any(path.suffix.lower() in _NATIVE for path in sdist):
        yield Problem("sdist", f"the sdist has no native source, so it cannot build {listed(own)}")
    names = {path.name for path in sdist}
    modules = (name for name in wheel.names if name.endswith(".py"))
    if absent := [name for name in modules if PurePosixPath(name).name not in names]:
        yield Problem(
            "sdist", f"the sdist lacks {listed(absent)}, unless the build makes that", "note"
        )
