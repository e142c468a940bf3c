"""Samples one process of the tree, through /proc and through its record."""

import contextlib
import ctypes
import functools
import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from _tenure_run import syscalls
from _tenure_run.mounts import read
from _tenure_run.program.environment import library
from _tenure_run.report import holdings
from _tenure_run.report.holdings import Accountant, Heap, Holdings, Site, Sizes
from _tenure_run.report.records import read_blocks, read_names
from _tenure_run.report.structs import FILES, PLACES, Record
from _tenure_run.report.touched import LargeBlocks
from _tenure_run.report.trace import PACKAGES, split_site

_ROLES = {
    "resource_tracker": "resource tracker",
    "multiprocessing.forkserver": "fork server",
    "multiprocessing.spawn": "spawned worker",
    "popen_loky_posix": "loky worker",
}
_MAX_COMMAND_LENGTH = 200

_STATUS = re.compile(
    rb"Name:(.*?)\n.*?VmHWM:\s*(\d+).*?VmRSS:\s*(\d+).*?RssAnon:\s*(\d+)", re.DOTALL
)
_FORKED = 0x40  # in the flags of /proc/PID/stat: it has not called exec since it was forked
_LINE_SIZE = 2304  # TN_LINE_SIZE
_REFUSED = "the system did not let Tenure read a process's stack"
_UNKNOWN_PYTHON = "this version of Tenure cannot read the stacks of that Python"

# After this many samples during which blocks came and went, the next one is used anyway.
_MAX_UNSETTLED = 4

# How often to look at the line of a worker whose memory does not change.
_IDLE_SECONDS = 0.05


class Status(NamedTuple):
    name: bytes
    high_water: int
    resident: int
    anonymous: int


def _status(pid: int) -> Status | None:
    """None once the process has ended, or is hidden from this user."""
    try:
        file = os.open(f"/proc/{pid}/status", os.O_RDONLY)
        try:
            found = _STATUS.match(os.read(file, 2**16))
        finally:
            os.close(file)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return found and Status(found[1], *(int(each) * 1024 for each in found.groups()[1:]))


@functools.cache
def _line_reader() -> Callable[[int, int, ctypes.Array[ctypes.c_char]], int]:
    function = ctypes.CDLL(library("libtenure_core.so")).tn_running_line_of
    function.argtypes = ctypes.c_int, ctypes.c_size_t, ctypes.c_char_p
    return function


def _without_importer(text: str) -> str:
    """Whatever an import takes is put down to the imports, and not to the line that began it."""
    return holdings.IMPORTS if text.endswith(holdings.IMPORTS) else text


class Process:
    def __init__(self, pid: int, started: float, main: "Process | None" = None) -> None:
        self.pid, self.started, self._main = pid, started, main
        self.ended: float | None = None
        self.role, self.command, self.ending = "child process", "", "still running"
        self.line = ""  # the last that was seen running
        self.no_lines = ""  # why its lines cannot be read
        self.is_forked = False
        self.peak = 0
        self.pidfd: int | None = None
        self.holdings = holdings.NOTHING
        self.missed_peak: Holdings | None = None
        """Its holdings at a peak between the last two samples, if there was one."""
        self.begin(None)

    def begin(self, record: Record | None) -> None:
        """Start afresh, because the process has begun a record or has become another program."""
        self.record = record
        self.names: list[str] = []
        self._names_size = 0
        self._rows: dict[int, tuple[int, Site | None]] = {}  # each one's allocations and site
        self._blocks = LargeBlocks(self.pid)
        self._counts = (0, 0)
        self._read_under: tuple[Status, bool] | None = None  # as it was when the blocks were read
        self._epochs = [0] * PLACES
        self._unsettled = self._resident_in_record = 0
        self._next_line = 0.0
        self._stack = ""
        inherited = record.inherited if record and record.forked else None
        self._accountant, self._inherited = Accountant(inherited), 0
        self._status = Status(b"", 0, inherited or 0, inherited or 0)
        if record:
            self.is_forked, self.holdings = record.forked, holdings.NOTHING
            self.role = "forked worker" if record.forked else "child process"

    def sample(self, *, may_share: bool) -> bool:
        """Update the holdings. Returns False if the process has ended."""
        self.missed_peak = None
        resident_in_record = self.record.tracer.last.resident if self.record else 0
        if not (status := _status(self.pid)):
            return False
        self._resident_in_record = resident_in_record
        if status.name != self._status.name:
            self._identify(status)
        record, last = self.record, self._status
        if not record:
            self._status = status
            own = max(status.anonymous - self._inherited, 0)
            self.holdings = holdings.NOTHING._replace(layers=((holdings.PROGRAM, own),))
            return True
        counts = record.large_allocated, record.large_freed
        changed = status != last or counts != self._counts
        # The last reading may have missed pages that were filled, or shared by a fork, during it.
        changed |= (status, may_share) != self._read_under
        self._read_under = status, may_share
        if not (changed or self._blocks.unread or self._unsettled):
            self._accountant.rest()
            if not self._main or time.monotonic() >= self._next_line:
                self._running_line(record)
            return True
        line = self._running_line(record)
        if counts != self._counts:
            self._blocks.update(read_blocks(record))
        self._blocks.measure(changed=changed, may_share=may_share)
        # Growth since the blocks were read then looks unseen, and the next sample takes it back.
        if not (status := _status(self.pid)):
            return False
        new = self._accountant.divide(status.anonymous, self._read_heap(record, counts), line)
        if record.large_freed != self._counts[1]:
            top = status.high_water if status.high_water > last.high_water else status.resident
            self._look_back(record, top, status.resident - status.anonymous, new)
        self._status, self._counts, self.holdings = status, counts, new
        self._epochs = [space.epoch for space in record.tracer.spaces]
        return True

    def end(self, high_water: int = 0) -> None:
        """Read what the record holds from after the last sample. `high_water` is the kernel's."""
        self.missed_peak = None
        if record := self.record:
            top = max(high_water, record.tracer.high_water)
            last = record.tracer.last
            if top <= self._status.high_water:  # its own reading may be older than the last sample
                top = last.resident if last.resident != self._resident_in_record else 0
            self._look_back(record, top, last.resident_files, holdings.NOTHING)
        self.holdings = holdings.NOTHING

    def _identify(self, status: Status) -> None:
        fields = read(f"/proc/{self.pid}/stat").rpartition(")")[2].split()
        if not fields:
            return
        is_forked, stack = bool(int(fields[6]) & _FORKED), fields[25]
        if is_forked < self.is_forked or self._stack not in ("", stack):  # it has called exec
            self.begin(None)
        if is_forked and not self._stack:
            self._inherited = status.anonymous
        self.is_forked, self._stack = is_forked, stack
        command = read(f"/proc/{self.pid}/cmdline").replace("\0", " ").strip()
        roles = [role for sign, role in _ROLES.items() if sign in command]
        self.role = "forked worker" if is_forked else roles[0] if roles else "child process"
        self.command = "" if is_forked or roles else command[:_MAX_COMMAND_LENGTH]

    def open_pidfd(self) -> None:
        with contextlib.suppress(OSError):  # it has ended, or the kernel is old
            self.pidfd = syscalls.pidfd_open(self.pid)

    def close(self) -> None:
        """Keep only what the report says about it."""
        self.begin(None)
        self.missed_peak = None
        if self.pidfd is not None:
            os.close(self.pidfd)

    def _running_line(self, record: Record) -> str:
        self._next_line = time.monotonic() + _IDLE_SECONDS
        text = ctypes.create_string_buffer(_LINE_SIZE)
        length = _line_reader()(self.pid, record.python, text) if record.python else -1
        if length < 0:
            self.no_lines = _REFUSED if record.python else _UNKNOWN_PYTHON
        if length <= 0:
            return holdings.UNKNOWN if length else holdings.INTERPRETER
        self.line = self._for_user(os.fsdecode(text.value))
        return _without_importer(self.line)

    def _for_user(self, site: str) -> str:
        """A worker that runs none of the user's code, as joblib's do, works for the main line."""
        caller = split_site(self._main.line)[0] if self._main else ""
        is_orphan = split_site(site)[0] == site and PACKAGES.match(site)
        is_users = caller and caller != holdings.IMPORTS and not PACKAGES.match(caller)
        return f"{caller} via {site}" if is_orphan and is_users else site

    def _sites(self, record: Record) -> list[Site | None]:
        """What each row stands for. Rows of devices hold no memory of the host's heap."""
        new = read_names(record, self._names_size)
        self._names_size += len(new)
        self.names += os.fsdecode(new).split("\0")[:-1]
        for number, (name, row) in enumerate(zip(self.names, record.tracer.rows, strict=False)):
            if number not in self._rows or self._rows[number][0] != row.count:
                site = Site(_without_importer(self._for_user(name)), row.place == FILES)
                self._rows[number] = row.count, site if record.tracer.is_on_host(row) else None
        return [site for _, site in self._rows.values()]

    def _read_heap(self, record: Record, counts: tuple[int, int]) -> Heap:
        sites = self._sites(record)
        large, touched = (_by_site(sites, each) for each in self._blocks.by_row())
        small = _by_site(sites, dict(enumerate(record.small[: len(sites)])))
        allocated = large | {site: size + large.get(site, 0) for site, size in small.items()}
        is_still = counts == (record.large_allocated, record.large_freed) and not record.trimming
        self._unsettled = 0 if is_still else self._unsettled + 1
        return Heap(
            allocated,
            touched,
            small if self._blocks.measurable else allocated,
            record.cached,
            has_changed=counts != self._counts or not is_still,
            is_still=self._unsettled % (_MAX_UNSETTLED + 1) == 0,
        )

    def _look_back(self, record: Record, top: int, in_files: int, now: Holdings) -> None:
        """Work out the peak before blocks were freed. `top` is the highest resident size since the
        last sample, and `in_files` the part that is mapped from files now."""
        old, last, tracer = self.holdings, self._status, record.tracer
        other_files = in_files - now.spilled - (last.resident - last.anonymous - old.spilled)
        growth = top - last.resident - max(other_files, 0)
        if growth <= 0:
            return
        sites = self._sites(record)
        most = {}
        for number, row in enumerate(tracer.rows[: len(sites)]):
            space = tracer.places[row.place].space
            has_peaked = tracer.spaces[space].epoch != self._epochs[space]
            most[number] = max(row.live, tracer.at_peak(row) if has_peaked else 0)
        allocated = _by_site(sites, most)
        room = {}
        for site in allocated.keys() | old.allocated.keys():
            gone = max(allocated.get(site, 0), old.allocated.get(site, 0)) - now.allocated.get(
                site, 0
            )
            room[site] = max(gone + now.touched.get(site, 0) - old.touched.get(site, 0), 0)
        self.missed_peak = old.raised(growth, room)
        if now is holdings.NOTHING:
            new = {
                site: max(size - old.allocated.get(site, 0), 0) for site, size in allocated.items()
            }
            self.missed_peak = self._accountant.at_end(old, growth, new) or self.missed_peak


def _by_site(sites: list[Site | None], by_row: dict[int, int]) -> Sizes:
    sizes: Sizes = {}
    for number, size in by_row.items():
        if size and number < len(sites) and (site := sites[number]):
            sizes[site] = sizes.get(site, 0) + size
    return sizes
