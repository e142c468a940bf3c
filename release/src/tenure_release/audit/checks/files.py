"""Checks on a wheel's size and name, and on the files that it shares with other wheels."""

import collections
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.audit.wheel import SITE_PACKAGES
from tenure_release.output.console import listed, size_text

_PYPI_LIMIT = 100 * 2**20  # unless a project has asked PyPI for more


def check_size(inputs: Inputs) -> Iterator[Problem]:
    own, size = inputs.own, inputs.wheel.path.stat().st_size
    limit = own.project.policy.max_file_bytes if own else _PYPI_LIMIT
    if size > limit:
        whose = "the index's" if own else "PyPI's usual"
        message = f"it is {size_text(size)}, over {whose} limit of {size_text(limit)}"
        yield Problem("size", message, "error-if-own")


def check_file_names(inputs: Inputs) -> Iterator[Problem]:
    """PyPI now takes only normalized names. Other indexes take any."""
    files = {inputs.wheel.path.name: inputs.wheel.path.name.partition("-")[0]}
    if inputs.sdist:
        files[inputs.sdist.path.name] = inputs.sdist.path.name.rpartition("-")[0]
    for file, name in files.items():
        if name != (normal := canonicalize_name(name).replace("-", "_")):
            message = f"PyPI refuses the name {file}; a newer backend would start it with {normal}"
            yield Problem("metadata", message, "warning")


def check_overlap(inputs: Inputs) -> Iterator[Problem]:
    """Two distributions must not install the same file: removing one would break the other."""
    wheel, shared = inputs.wheel, collections.defaultdict(set)
    for path in wheel.installed_paths:
        for distribution, other in inputs.shared_paths.get(path, {}).items():
            if distribution != wheel.distribution:
                shared[other].add(path.removeprefix(SITE_PACKAGES).lstrip("/"))
    for other, paths in shared.items():
        yield Problem("file-overlap", f"{other} also installs {listed(paths)}")
