"""Works out how much of `--memory` the large blocks may take, and publishes that to the tree."""

import errno
import os

from _tenure_run.messages import say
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
        self._peak = self._peak_spilled = self._unmovable = 0
        self._said: set[str] = set()

    def measure(self, tree: Tree) -> None:
        """Measure the tree, and bring the room up to date."""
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
        if min(unmovable, self._unmovable) > self.size:  # one sample alone can be a fluke
            self._say_once(
                "unmovable",
                f"memory that cannot be moved to a file has passed the limit of "
                f"{format_size(self.size)}: interpreters, small objects and private allocators "
                f"take {format_size(unmovable)}. The program goes on.",
            )
        self._unmovable = unmovable
        self._explain_failed_spill()

    def lift(self) -> None:
        """End the limit, for processes that outlive the program."""
        self._explain_failed_spill()
        self._table.set_room(UNLIMITED)

    def summary(self) -> str:
        spilled = f"{format_size(self._peak_spilled)} of spill files in {self.folder}"
        return (
            f"peak {format_size(self._peak)} of a limit of {format_size(self.size)}; "
            f"{spilled if self._peak_spilled else 'nothing spilled'}"
        )

    def _explain_failed_spill(self) -> None:
        """malloc cannot say why it failed."""
        if code := self._table.spill_error:
            is_full = code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            self._say_once(
                "spill",
                f"an allocation failed: it does not fit in --memory, and cannot spill to "
                f"{self.folder} ({os.strerror(code)})."
                + " Free some space there, or give --spill another folder."
                * is_full,
            )

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            say(message)
