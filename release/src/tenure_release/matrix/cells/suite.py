"""What the two kinds of suite have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tenure_release.environments.venvs import Environment
from tenure_release.system.process import Result, Waiter


class CannotRun(Exception):
    """The cell cannot test the wheel on this machine. It is no verdict on the wheel."""


class Suite(Protocol):
    """An environment with a wheel installed, and the means to run its tests."""

    environment: Environment
    command: str  # for the evidence

    def run(
        self, reports: Path, arguments: Sequence[str], variables: Mapping[str, str], waiter: Waiter
    ) -> Result:
        """Run the tests. Each run of pytest gets `arguments`, and a new folder in `reports`, whose
        path replaces `{reports}` in them."""

    def require_tested(self) -> None:
        """After a run that passed, raise CannotRun if it was no test of the wheel after all."""


def site_packages(environment: Environment) -> Path:
    return next(environment.path.glob("[Ll]ib/**/site-packages"))
