"""Finds the program's processes, and measures their anonymous memory, each page once."""

import mmap
import os
import time

# In the flags of /proc/PID/stat: the process was forked, and has not called exec since.
_FORKED = 0x40

# New processes are looked for when the kernel has handed out an id, and at least this often.
_SEARCH_SECONDS = 0.25

# The supervisor's own size changes little, and is measured this often.
_OWN_SECONDS = 0.5

# To find which pages are shared, the kernel walks the page tables. That may take this share of the
# time, and may run this many seconds ahead of it.
_SHARING_TIME_SHARE, _SHARING_ADVANCE = 0.01, 0.01


def _read(path: str) -> bytes:
    """The start of a file in /proc, or nothing if its process has ended."""
    try:
        file = os.open(f"/proc/{path}", os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(file, 4096)
    except OSError:
        return b""
    finally:
        os.close(file)


def _all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}


def _parent_and_flags(pid: int) -> tuple[int, int]:
    fields = _read(f"{pid}/stat").rpartition(b")")[2].split()  # the name may hold anything
    return (int(fields[1]), int(fields[6])) if fields else (-1, 0)


def _resident(pid: int) -> int:
    """A process's anonymous bytes in RAM, shared or not. 0 once it has ended."""
    fields = _read(f"{pid}/statm").split()
    return (int(fields[1]) - int(fields[2])) * mmap.PAGESIZE if fields else 0


def _excess(pid: int) -> int | None:
    """By how much a process's anonymous bytes exceed its fair share of them, if that is known."""
    words = _read(f"{pid}/smaps_rollup").split()
    if b"Pss_Anon:" not in words:  # before Linux 5.3, or the process is another user's
        return None
    whole, share = (int(words[words.index(key) + 1]) for key in (b"Anonymous:", b"Pss_Anon:"))
    return (whole - share) * 1024


class Tree:
    """The descendants of this process. Create it before the first of them is started."""

    def __init__(self) -> None:
        self.resident: dict[int, int] = {}
        """The anonymous bytes of each live process, shared ones included, oldest process first."""
        self.anonymous = 0
        """The anonymous bytes of all of them and of the supervisor."""
        self.supervisor = 0
        """The supervisor's part of that."""
        self._supervisor = [os.getpid()]
        self._strangers = _all_pids()
        self._members: list[int] = []
        self._inherited: dict[int, int] = {}  # a forked process's bytes that another one counts
        self._relatives: set[int] = set()  # they have forked, or were forked
        self._last_id = b""
        self._next_search = self._next_sharing = self._next_own = 0.0

    def add_helper(self, pid: int) -> None:
        """Count a forked child as a part of the supervisor, and not of the program."""
        self._supervisor.append(pid)
        self._strangers.add(pid)

    def measure(self) -> None:
        self._search()
        self._follow_forks()
        resident = {pid: size for pid in self._members if (size := _resident(pid))}
        self._inherited = {
            pid: min(size, resident[pid])
            for pid, size in self._inherited.items()
            if pid in resident
        }
        self.resident = resident
        self._measure_supervisor()
        self.anonymous = self.supervisor + sum(resident.values()) - sum(self._inherited.values())

    def _measure_supervisor(self) -> None:
        if (now := time.monotonic()) >= self._next_own:
            self._next_own = now + _OWN_SECONDS
            sizes = (_resident(pid) - (_excess(pid) or 0) for pid in self._supervisor)
            self.supervisor = sum(sizes)

    def _search(self) -> None:
        last_id, now = _read("loadavg").rpartition(b" ")[2], time.monotonic()
        if last_id == self._last_id and now < self._next_search:
            return
        self._last_id, self._next_search = last_id, now + _SEARCH_SECONDS
        pids = _all_pids()
        self._strangers &= pids
        self._relatives &= pids
        self._members = [pid for pid in self._members if pid in pids]
        ours = {self._supervisor[0], *self._members}
        # A process whose parent is not known yet is looked at again in the next search.
        for pid in sorted(pids - ours - self._strangers):
            parent, flags = _parent_and_flags(pid)
            if parent in ours:
                ours.add(pid)
                self._members.append(pid)
                if flags & _FORKED:
                    self._inherited[pid] = min(_resident(pid), _resident(parent) or 2**63)
                    self._relatives |= {pid, parent}
            elif not parent or parent in self._strangers:
                self._strangers.add(pid)

    def _follow_forks(self) -> None:
        """Update how much the forked processes still share. At first, that is all they have."""
        parents = {}
        for pid in list(self._inherited):
            parents[pid], flags = _parent_and_flags(pid)
            if not flags & _FORKED:
                del self._inherited[pid], parents[pid]
        now = time.monotonic()
        if parents and now >= self._next_sharing:
            start = time.thread_time()
            self._measure_sharing(parents)
            cost = time.thread_time() - start
            earliest = now - _SHARING_ADVANCE / _SHARING_TIME_SHARE
            self._next_sharing = max(self._next_sharing, earliest) + cost / _SHARING_TIME_SHARE

    def _measure_sharing(self, parents: dict[int, int]) -> None:
        """Put the pages that are counted twice down to the forked processes.

        The total is then still about right when one of those ends, before it is measured again.
        """
        # After vfork, the child runs in its parent's own memory until it calls exec.
        forked = [
            pid
            for pid, parent in parents.items()
            if _read(f"{pid}/statm") != _read(f"{parent}/statm")
        ]
        others = [pid for pid in self._relatives - parents.keys() if pid in self.resident]
        excess = {pid: size for pid in forked + others if (size := _excess(pid)) is not None}
        forked = [pid for pid in forked if pid in excess]
        # One that ended meanwhile has changed the shares of the rest.
        if all(_resident(pid) and _parent_and_flags(pid)[1] & _FORKED for pid in parents):
            total, theirs = sum(excess.values()), sum(excess[pid] for pid in forked)
            self._inherited |= {pid: excess[pid] * total // (theirs or 1) for pid in forked}
