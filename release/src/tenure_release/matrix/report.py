"""Saves a run's evidence and reports, and decides whether the run passed."""

import contextlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tenure_release.errors import CheckFailed, ReleaseError
from tenure_release.evidence.records import write_record
from tenure_release.evidence.results import CellResult, MatrixEvidence, load_evidence, save_evidence
from tenure_release.matrix.history import add_run
from tenure_release.matrix.junit import junit
from tenure_release.matrix.page import page
from tenure_release.matrix.run import FILE, Run
from tenure_release.matrix.tags import short_tag
from tenure_release.output.console import duration_text, table
from tenure_release.settings.policy import POLICY_FILE
from tenure_release.system.files import write_atomic

_NEW_LEAKS = "new-leaks.txt"


class NothingTested(CheckFailed):
    """No cell failed, but too few could run on this machine to make a pass."""


@dataclass(frozen=True)
class Outcome:
    run: Run
    folder: Path  # where its reports are
    failures: tuple[CellResult, ...]  # every failure in the evidence, including earlier runs'

    def describe(self) -> str:
        header = ("cell", "device", "tested", "status", "time", "peak", "detail")
        rows = [_row(label, cell) for label, cell in self.run.labelled().items()]
        leaks = [
            f"{label}: leaks: {cell.leaks.summary}"
            for label, cell in self.run.labelled().items()
            if cell.leaks
        ]
        ending = "\n".join([*leaks, self.run.summary, f"Reports: {self.folder}/"])
        return f"{table(header, rows)}\n\n{ending}"

    def require_no_failure(self) -> None:
        """A partial run is judged only on its own cells."""
        run = self.run
        failed = {label: cell for label, cell in run.labelled().items() if cell.status == "failed"}
        if failed:
            raise CheckFailed(
                "\n\n".join(["the matrix failed", *map(self._explain, failed, failed.values())]),
                tip=self._tip(failed.values()),
            )
        if self.failures and not run.missing:
            earlier = (
                f"{each.name}: {each.detail}\nTo repeat it: {each.repeat}" for each in self.failures
            )
            raise CheckFailed(
                "\n\n".join(["an earlier failure of these bytes still stands", *earlier])
            )

    def require_pass(self) -> None:
        """Raise unless no cell failed, and each variant has a wheel that passed."""
        self.require_no_failure()
        run = self.run
        if run.merged and run.missing:
            raise CheckFailed(
                f"the {run.profile} profile is incomplete: no run has {', '.join(run.missing)}",
                tip="Merge every shard.",
            )
        names = {each.file.partition("-")[0] for each in run.evidence}
        tested = {
            each.file.partition("-")[0] for each in run.evidence if run.missing or each.passed
        }
        if names - tested or not run.count("passed"):
            what = ", ".join(sorted(names - tested)) or "anything"
            headline = f"no cell that could run here tested {what}, and that is no pass"
            raise NothingTested("\n".join([headline, *run.gaps()]))

    def _tip(self, failed: Iterable[CellResult]) -> str:
        where = f"under [tests] in {POLICY_FILE}"
        if _new_leaks(self.run):
            return (
                f"To accept these leaks, add the lines of {self.folder / _NEW_LEAKS} to a file "
                f"in your repository, and name it as known-leaks {where}."
            )
        wheels = {short_tag(each.file) for each in self.run.evidence}
        return "\n".join(
            f"{cell.name} ran: {cell.command}\nIf that is not how to test this wheel, set "
            f'`command`, or skip = ["{cell.name}"], {where}.'
            for cell in failed
            if cell.command and cell.name in wheels  # a cell of ci/matrix.toml has its own name
        )

    def _explain(self, label: str, cell: CellResult) -> str:
        log = _log(self.folder, label)
        lines = [f"{label}: {cell.detail}"]
        lines += [f"Its whole output is in {log}"] if log.exists() else []
        return "\n".join([*lines, f"Its seed was {cell.seed}. To repeat it: {cell.repeat}"])


def save_results(run: Run, logs: dict[str, str], built: Path, name: str) -> Outcome:
    """Save the evidence beside the wheels in `built`, and the reports in `built`/matrix/`name`."""
    folder = built / "matrix" / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(".lock")):  # shards can share a folder
        known = [_add_to_evidence(each, built) for each in run.evidence]
    shutil.rmtree(folder / "logs", ignore_errors=True)
    for cell, text in logs.items():
        write_atomic(_log(folder, cell), text.encode())
    (folder / _NEW_LEAKS).unlink(missing_ok=True)
    if leaking := _new_leaks(run):
        write_atomic(folder / _NEW_LEAKS, "".join(f"{each}\n" for each in leaking).encode())
    write_record(folder / FILE, run)
    write_atomic(folder / "junit.xml", junit(run))
    write_atomic(folder / "index.html", page(run).encode())
    failures = (cell for each in known for cell in each.cells if cell.status == "failed")
    return Outcome(run, folder, tuple(failures))


def _add_to_evidence(new: MatrixEvidence, built: Path) -> MatrixEvidence:
    with contextlib.suppress(ReleaseError):  # there is none, or it is damaged
        old = load_evidence(built / new.file, MatrixEvidence)
        new = add_run(old, new) if old.tested_hashes == new.tested_hashes else new
    save_evidence(built, new)
    return new


def _new_leaks(run: Run) -> list[str]:
    return sorted({test.id for cell in run.cells if cell.leaks for test in cell.leaks.new})


def _log(folder: Path, cell: str) -> Path:
    return folder / "logs" / f"{cell}.log"


def _row(label: str, cell: CellResult) -> tuple[str, ...]:
    ran = cell.status != "not run" and cell.seconds
    runs = f", {cell.runs} times" if cell.runs > 1 and cell.status == "passed" else ""
    return (
        label,
        cell.hardware,
        "-" if cell.status == "not run" else "a rebuild" if cell.rebuilt else "the wheel",
        cell.status,
        duration_text(cell.seconds) if ran else "-",
        f"{cell.peak_mib} MiB" if ran and cell.peak_mib else "-",
        cell.headline + runs,
    )
