"""Works out how much of `--memory` the large blocks may take, and publishes that to the tree."""

import errno
import os

from _tenure_run.messages import say_once
from _tenure_run.sizes import format_size
from _tenure_run.table import UNLIMITED, Table
from _tenure_run.tree import Tree

_AMPLE_RESERVE = 2**30

# About what the supervisor and a new interpreter take, until the first sample tells.
_INITIAL_UNMOVABLE = 16 * 2**20


def room(size: int, unmovable: int) -> int:
    """The bytes that large blocks may hold in RAM.

    A block stays where it was put, so some of what is left is kept for small objects and workers
    that come later: half of it, or a quarter once that is ample.
    """
    left = max(size - unmovable, 0)
    return left - max(min(left // 2, _AMPLE_RESERVE), left // 4)


class Limit:
    def __init__(self, size: int, folder: str) -> None:
        """With an empty `folder`, nothing can spill, and the limit is only watched."""
        self.size, self.folder = size, folder
        self._table = Table(folder, room(size, _INITIAL_UNMOVABLE))
        self.environment = self._table.environment if folder else {}
        self._peak = self._peak_spilled = self._samples_over = 0

    def measure(self, tree: Tree) -> None:
        """Measure the tree, and bring the room up to date."""
        self._table.sweep()
        before = self._table.shares()
        tree.measure()
        after = self._table.shares()
        unmovable = tree.anonymous
        for pid, resident in tree.resident.items():
            # A block may be allocated or freed while its process is being measured.
            if shares := [each[pid] for each in (before, after) if pid in each]:
                held = max(share.held for share in shares)
                unmovable -= min(max(resident - shares[-1].unmovable, 0), held)
        self._table.set_room(room(self.size, max(unmovable, 0)))
        self._peak = max(self._peak, tree.anonymous)
        self._peak_spilled = max(self._peak_spilled, sum(each.spilled for each in after.values()))
        self._explain_excess(tree.anonymous, unmovable)
        self._explain_failed_spill()

    def lift(self) -> None:
        """End the limit, for processes that outlive the program."""
        self._explain_failed_spill()
        self._table.set_room(UNLIMITED)

    def summary(self, *, with_spills: bool) -> str:
        peak = f"peak {format_size(self._peak)} of a limit of {format_size(self.size)}"
        files = f"{format_size(self._peak_spilled)} of spill files in {self.folder}"
        return (
            f"{peak}; {files if self._peak_spilled else 'nothing spilled'}" if with_spills else peak
        )

    def _explain_excess(self, anonymous: int, unmovable: int) -> None:
        self._samples_over = self._samples_over + 1 if anonymous > self.size else 0
        if self._samples_over < 2 or not self.folder:  # one sample alone can be a fluke
            return
        what = "interpreters, small objects and private allocators"
        cause = (
            f"{what} alone take {format_size(unmovable)}, and cannot be moved to a file"
            if unmovable > self.size
            else f"{what}, which cannot be moved to a file, have grown to {format_size(unmovable)} "
            f"since large blocks took {format_size(anonymous - unmovable)}. A lower --memory would "
            "spill more of those blocks"
        )
        limit = format_size(self.size)
        say_once("excess", f"over the limit of {limit}: {cause}. The program goes on.")

    def _explain_failed_spill(self) -> None:
        """malloc cannot say why it failed."""
        if code := self._table.spill_error:
            is_full = code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            say_once(
                "spill",
                f"an allocation failed: it does not fit in --memory, and cannot spill to "
                f"{self.folder} ({os.strerror(code)})."
                + " Free some space there, or give --spill another folder."
                * is_full,
            )
