"""What the supervisor calls for `--report`.

Whatever is imported before the program starts delays it, so most of the work is imported later.
"""

import os
import time

from _tenure_run import cgroups
from _tenure_run.report import saving
from _tenure_run.report.records import Records
from _tenure_run.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _tenure_run.report.trace import Report
    from _tenure_run.report.watch import Watch

# A cgroup can have the kernel kill all its processes at once, the supervisor too. So the report is
# also saved whenever the program first passes one of these shares of a cgroup's limit.
_CHECKPOINTS = 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95


class Recorder:
    def __init__(self, path: str, title: str, limit: int | None) -> None:
        """Raise ValueError or OSError if no report could be saved at `path`."""
        self._name, self._title, self._limit = path, title, limit
        self._path = os.path.join(os.getcwd(), path) if path[:1] != "/" else path
        saving.check(self._path)
        self._records = Records()
        self._start = time.monotonic()
        self._watch: Watch
        self._checkpoints: list[float] = []
        self._error: Exception | None = None
        self.environment = {"TENURE_REPORT": self._records.link}

    def start(self, program: int) -> None:
        try:
            # All of it now, so that an upgrade of Tenure during a long job cannot mix two versions.
            from _tenure_run.report import page, text  # noqa: F401
            from _tenure_run.report.watch import Watch

            self._watch = Watch(self._records, program, self._start)
            self._checkpoints = [
                share * group.limit for group in cgroups.limited() for share in _CHECKPOINTS
            ]
        except Exception as error:  # noqa: BLE001 (the program would die with the supervisor)
            self._error = error

    def sample(self, tree: Tree) -> None:
        """Call it just after the tree was measured."""
        try:
            if not self._error:
                self._watch.sample(tree.resident, tree.anonymous, tree.supervisor)
                self._save_at_checkpoint(tree.anonymous)
        except Exception as error:  # noqa: BLE001 (the program would die with the supervisor)
            self._error = error

    def _save_at_checkpoint(self, anonymous: int) -> None:
        ahead = [each for each in self._checkpoints if each > anonymous]
        if ahead != self._checkpoints:
            self._checkpoints = ahead
            try:
                saving.save(self._with_limit(self._watch.report(self._title)), self._path)
            except (OSError, ValueError, MemoryError):  # `finish` tries again, and says why not
                return

    def _with_limit(self, report: "Report") -> "Report":
        return report | {"tree": {"limit": self._limit} | report["tree"]}

    def finish(self, status: int, high_water: int) -> tuple[str, bool]:
        """Save the report. Return a line that sums it up, and whether that line has bad news.

        `status` and `high_water` are the program's wait status and its peak resident bytes.
        """
        line = ""
        try:
            if self._error:
                raise self._error
            from _tenure_run.report.layout import casualty, printable
            from _tenure_run.report.text import summary

            report = self._with_limit(self._watch.finish(self._title, status, high_water))
            line = f"{summary(report)}; "
            saving.save(report, self._path)
        except Exception as error:  # noqa: BLE001 (the program's exit status must be passed on)
            cause = error if isinstance(error, OSError) else repr(error)
            return f"{line}no report was written: {cause}", True
        return f"{line}report in {printable(self._name)}", bool(casualty(report))
