"""Checks on a wheel's size, and on the files that it installs."""

from collections.abc import Iterator

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.audit.wheel import Wheel
from tenure_release.output.console import listed, size_text

_PYPI_LIMIT = 100 * 2**20  # unless a project has asked PyPI for more


def check_size(inputs: Inputs) -> Iterator[Problem]:
    own, size = inputs.own, inputs.wheel.path.stat().st_size
    limit = own.project.policy.max_file_bytes if own else _PYPI_LIMIT
    if size > limit:
        whose = "the index's" if own else "PyPI's usual"
        message = f"it is {size_text(size)}, over {whose} limit of {size_text(limit)}"
        yield Problem("size", message, "error-if-own")


def check_overlap(inputs: Inputs) -> Iterator[Problem]:
    """Two distributions must not install the same file: removing one would break the other."""
    wheel = inputs.wheel
    for other in inputs.all_wheels:
        if other.distribution != wheel.distribution and (
            shared := _installed_paths(wheel) & _installed_paths(other)
        ):
            yield Problem("file-overlap", f"{other.path.name} also installs {listed(shared)}")


def _installed_paths(wheel: Wheel) -> set[str]:
    """Return where its files are installed, which does not depend on its .data folder's name."""
    data = wheel.info.removesuffix("dist-info/") + "data/"
    moved = (
        name.removeprefix(f"{data}purelib/").removeprefix(f"{data}platlib/") for name in wheel.names
    )
    return {name.replace(data, "<prefix>/", 1) for name in moved}
