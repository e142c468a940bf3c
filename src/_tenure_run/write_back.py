"""Sends spilled pages to the disk before they fill a cgroup.

The kernel can drop a spilled page only once it is written. Under cgroup v1 it starts writing only
when the group is full, and some kernels then kill the program instead of waiting for the disk.
"""

import _thread
import os
import time
from collections.abc import Callable, Iterable

from _tenure_run import cgroups
from _tenure_run.messages import say

# Writing starts when unwritten pages fill this share of the room that a cgroup has for files. A
# lower share would write pages again and again that could simply have stayed in RAM.
DIRTY_SHARE = 0.75

# In seconds. The wait between two looks is as long as a fast program needs to fill the room.
MIN_WAIT, MAX_WAIT = 0.01, 1.0
FILL_RATE = 8 << 30  # bytes a second


def flush(folder: str, pid: int) -> None:
    """Start writing a process's scratch files in the folder, which have no name."""
    descriptors = f"/proc/{pid}/fd"
    try:
        numbers = os.listdir(descriptors)
    except OSError:  # it has ended
        return
    for number in numbers:
        link = f"{descriptors}/{number}"
        try:
            if os.readlink(link).startswith((f"{folder}/#", f"{folder}/tenure-")):
                descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                try:
                    # This also drops the pages that are clean and unmapped. It loses no data.
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                finally:
                    os.close(descriptor)
        except OSError:  # it has been closed
            continue


def _watch(groups: list[cgroups.Cgroup], folder: str, pids: Callable[[], Iterable[int]]) -> None:
    while True:
        uses = [group.room_and_dirty() for group in groups]
        spare = min(room * DIRTY_SHARE - dirty for room, dirty in uses)
        if spare < 0:
            for pid in pids():
                flush(folder, pid)
        time.sleep(min(max(spare / FILL_RATE, MIN_WAIT), MAX_WAIT))


def start(folder: str, pids: Callable[[], Iterable[int]]) -> None:
    """Under a cgroup's limit, watch from a thread until this process ends.

    `pids` returns the processes that may spill to the folder.
    """
    groups = cgroups.limited()
    if groups and folder:
        try:
            _thread.start_new_thread(_watch, (groups, folder, pids))
        except RuntimeError:  # at a limit on processes
            say("cannot start a thread, so only the kernel will write spilled pages to the disk.")
