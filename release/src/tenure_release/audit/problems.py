"""What a check reports."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tenure_release.audit.wheel import is_test_data

LOCAL_VERSION = "PyPI refuses the local version"  # the one error that a plain build lets through

Severity = Literal[
    "error",
    "error-if-own",  # an index would refuse it: an error in a project's own wheels, else a warning
    "error-if-strict",  # untidy: an error in wheels that `packaging/` describes, else a warning
    "warning",
    "not checked",
]


class Problem(NamedTuple):
    check: str  # the name that users see, such as "rpath"
    message: str
    severity: Severity = "error"


def per_file(
    check: str, faults: Iterable[tuple[str, str]], severity: Severity = "error"
) -> Iterator[Problem]:
    """Report files that have one kind of fault together, since a wheel often has hundreds.

    Each fault is a file's name, and the rest of a sentence about it. Users do not load test data,
    so a fault there is at most untidy.
    """
    groups: dict[Severity, dict[str, str]] = {}
    for name, fault in faults:
        level = "error-if-strict" if severity == "error" and is_test_data(name) else severity
        groups.setdefault(level, {}).setdefault(name, fault)
    for level, files in groups.items():
        first, others = min(files), len(files) - 1
        more = f" (and {others} more {'file' if others == 1 else 'files'})" if others else ""
        yield Problem(check, f"{first} {files[first]}{more}", level)
