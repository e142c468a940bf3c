"""What a check reports."""

from typing import Literal, NamedTuple

# "error-if-own" is an error in the project's own wheels, and a warning in anyone else's.
Severity = Literal["error", "error-if-own", "warning"]


class Problem(NamedTuple):
    check: str  # the name that users see, such as "rpath"
    message: str
    severity: Severity = "error"
