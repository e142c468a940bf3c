"""Runs every check on every wheel, and turns the problems into evidence."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from tenure_release.audit.checks import CHECKS
from tenure_release.audit.inputs import Inputs, gather_inputs
from tenure_release.audit.problems import Severity
from tenure_release.evidence.results import AuditEvidence, Finding
from tenure_release.settings.project import Project
from tenure_release.system.files import digest


def audit(
    paths: Sequence[Path], project: Project | None = None, sdist: Path | None = None
) -> list[AuditEvidence]:
    """Return one result for each wheel. A project's own wheels must also match its settings."""
    return [
        AuditEvidence(each.wheel.path.name, digest(each.wheel.path), tuple(_findings(each)))
        for each in gather_inputs(paths, project, sdist)
    ]


def _findings(inputs: Inputs) -> Iterator[Finding]:
    # A check may meet one problem on each of a wheel's platforms.
    for name, message, severity in dict.fromkeys(each for run in CHECKS for each in run(inputs)):
        yield Finding(inputs.wheel.path.name, name, _resolved(severity, inputs), message)


def _resolved(severity: Severity, inputs: Inputs) -> Literal["error", "warning", "not checked"]:
    if severity == "error-if-own":
        return "error" if inputs.own else "warning"
    if severity == "error-if-strict":
        return "error" if inputs.own and inputs.own.project.packaging else "warning"
    return severity
