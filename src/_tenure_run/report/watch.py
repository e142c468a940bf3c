"""Follows every process of the tree from its start to its end, and gives the report's `tree`."""

import contextlib
import json
import os
import resource
import time
from collections.abc import Hashable, Iterable
from typing import Any

from _tenure_run.cells import import_cells
from _tenure_run.report import trace
from _tenure_run.report.endings import KILLED_FOR_MEMORY, Endings, status_of
from _tenure_run.report.holdings import Holdings
from _tenure_run.report.peaks import Peaks
from _tenure_run.report.processes import Process
from _tenure_run.report.records import Records, read_names, read_trace
from _tenure_run.report.structs import Record, Tracer

# Of the processes that have ended, it lists at least this many, and counts the others by role.
_MAX_LISTED = 100


class Watch:
    def __init__(self, records: Records, program: int, start: float) -> None:
        self._records, self._start = records, start
        self._main = Process(program, 0.0)
        self._live = {program: self._main}
        self._numbers: dict[int, int] = {}  # of each live process's record
        self._main_record: Record | None = None
        self._ended: list[Process] = []
        self._unlisted: dict[str, dict[str, Any]] = {}
        self._peaks, self._endings = Peaks(), Endings()
        self._supervisor = self._unheld = 0
        self._no_lines: set[str] = set()
        # Each process takes two descriptors. The program has started, so it keeps its own limit.
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
            )

    def sample(self, pids: Iterable[int], anonymous: int, supervisor: int) -> None:
        self._supervisor = supervisor
        self._find_new(pids)
        before = self._holdings()
        may_share = self._any_forked()
        gone = [each for each in self._live.values() if not each.sample(may_share=may_share)]
        if self._main in gone:  # `finish` will come, and knows more
            gone.remove(self._main)
        if gone:  # a record that one began just before it ended would count as another process
            self._find_new(())
        for process in gone:
            process.end()
        self._add_missed_peak(before)
        for process in gone:
            self._close(process, status_of(process.pid, process.pidfd))
        for process in self._live.values():
            process.peak = max(process.peak, process.holdings.total)
            self._no_lines.add(process.no_lines)
        self._unheld = self._peaks.add(self._now(), self._holdings(), supervisor, anonymous)
        self._endings.forget_old_kills()

    def finish(self, title: str, status: int, high_water: int) -> trace.Report:
        """The program has ended with this wait status and this peak resident size."""
        main = self._main
        self._find_new(())
        before = self._holdings()
        # The kernel's figure is the highest of the program and of the children that it waited for.
        main.end(high_water if len(self._live) == 1 and not self._ended else 0)
        others = [each for each in self._live.values() if each is not main]
        gone = [each for each in others if not each.sample(may_share=True)]
        for process in gone:
            process.end()
        self._add_missed_peak(before)
        main.ended, main.ending = self._now(), self._endings.describe(status)
        for process in gone:
            self._close(process, status_of(process.pid, process.pidfd))
        self._peaks.timeline.add(main.ended, 0, 0)
        return self.report(title)

    def report(self, title: str) -> trace.Report:
        """The report so far."""
        main = self._main
        main.role, main.command = "main", title
        listed = sorted([*self._live.values(), *self._ended], key=lambda each: each.started)
        report = self._trace(title)
        cells = import_cells(report.pop("cells", {}))
        tree = self._peaks.to_dict() | {
            "processes": [*map(self._describe, listed), *self._unlisted.values()],
            "seconds": self._now() if main.ended is None else main.ended,
            "ending": main.ending,
            "no_lines": sorted(self._no_lines - {""}),
            "timeline": self._peaks.timeline.to_dict(),
        }
        return trace.with_cells(report | {"tree": tree}, cells)

    def _now(self) -> float:
        return time.monotonic() - self._start

    def _holdings(self) -> dict[Hashable, Holdings]:
        return {each: each.holdings for each in self._live.values()}

    def _find_new(self, pids: Iterable[int]) -> None:
        for pid in pids:
            self._process(pid)
        for number, pid, record in self._records.new():
            self._process(pid).begin(record)
            if pid in self._numbers:  # from before an exec
                self._records.release(self._numbers[pid])
            self._numbers[pid] = number
            if pid == self._main.pid:
                self._main_record = record

    def _process(self, pid: int) -> Process:
        if pid not in self._live:
            self._live[pid] = Process(pid, self._now(), self._main)
            self._live[pid].open_pidfd()
        return self._live[pid]

    def _add_missed_peak(self, before: dict[Hashable, Holdings]) -> None:
        """Several processes may have peaked since the last sample, but perhaps not together."""
        missed = {each: each.missed_peak for each in self._live.values() if each.missed_peak}
        for process, held in missed.items():
            process.peak = max(process.peak, held.total)
        if missed:
            highest = max(missed, key=lambda each: missed[each].total - before[each].total)
            all_held = before | {highest: missed[highest]}
            in_ram = sum(each.total - each.spilled for each in all_held.values())
            anonymous = self._supervisor + in_ram + self._unheld * self._any_forked()
            self._peaks.add(self._now(), all_held, self._supervisor, anonymous)

    def _any_forked(self) -> bool:
        return any(each.is_forked for each in self._live.values())

    def _close(self, process: Process, status: int | None) -> None:
        process.ended, process.ending = self._now(), self._endings.describe(status)
        process.close()
        del self._live[process.pid]
        if process.pid in self._numbers:
            self._records.release(self._numbers.pop(process.pid))
        self._ended.append(process)
        if len(self._ended) > 2 * _MAX_LISTED:
            self._ended.sort(key=self._interest, reverse=True)
            for each in self._ended[_MAX_LISTED:]:
                self._count(self._describe(each))
            del self._ended[_MAX_LISTED:]

    def _interest(self, process: Process) -> tuple[bool, bool, bool, int]:
        ending = process.ending
        return (
            KILLED_FOR_MEMORY in ending,
            process in self._peaks.held,
            "killed" in ending,
            process.peak,
        )

    def _count(self, row: dict[str, Any]) -> None:
        """A group's `at_peak` is left at 0, since a later peak may replace the present one."""
        blank = {
            "pid": None,
            "command": "",
            "count": 0,
            "at_peak": 0,
            "ending": "ended",
            "line": "",
            "source": "",
        }
        group = self._unlisted.setdefault(row["role"], row | blank)
        group["count"] += 1
        for key, choose in ("peak", max), ("started", min), ("ended", max):
            group[key] = choose(group[key], row[key])

    def _describe(self, process: Process) -> dict[str, Any]:
        held, last = self._peaks.held.get(process), trace.locate(process.line)
        return {
            "pid": process.pid,
            "role": process.role,
            "command": process.command,
            "count": 1,
            "peak": process.peak,
            "at_peak": held.total if held else 0,
            "started": process.started,
            "ended": process.ended,
            "ending": process.ending,
            "line": last["line"],
            "source": last["source"],
        }

    def _trace(self, title: str) -> trace.Report:
        """The main process's own trace, or if it left none, what its record can tell."""
        if not (record := self._main_record):
            return trace.build(title, Tracer(), [], {})
        if text := read_trace(record):
            return dict(json.loads(text))
        sites = os.fsdecode(read_names(record, 0)).split("\0")[:-1]
        return trace.build(title, record.tracer, sites, {})
