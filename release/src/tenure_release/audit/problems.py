"""What a check reports."""

from typing import Literal, NamedTuple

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
