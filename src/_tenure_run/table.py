"""The supervisor's side of the table that the tree's processes share: see core/run/table.h."""

import fcntl
import mmap
import os

from _tenure_run import cgroups, syscalls

VARIABLE = "TENURE_LIMIT"
UNLIMITED = 2**64 - 1

_VERSION, _SLOTS = 1, 4096

# Positions, in words of 8 bytes.
_ROOM, _SLOTS_USED, _SPILL_ERROR, _RAM, _FOLDER = 1, 2, 3, 4, 5
_FIRST_SLOT, _SLOT_WORDS = _FOLDER + 4096 // 8, 4


class Share:
    """What one process has published, in bytes."""

    __slots__ = ("held", "spilled", "unmovable")

    def __init__(self, held: int, spilled: int, unmovable: int) -> None:
        self.held, self.spilled, self.unmovable = held, spilled, unmovable


class Table:
    """It has no name in any file system, so nothing is left behind however the run ends."""

    def __init__(self, folder: str, room: int) -> None:
        size = 8 * (_FIRST_SLOT + _SLOTS * _SLOT_WORDS)
        self._file = syscalls.memfd_create("tenure-limit")
        os.ftruncate(self._file, size)
        os.pwrite(self._file, os.fsencode(folder), 8 * _FOLDER)
        self._words = memoryview(mmap.mmap(self._file, size)).cast("Q")
        self._words[0] = _VERSION
        self._words[_RAM] = cgroups.ram()
        self.set_room(room)

    @property
    def environment(self) -> dict[str, str]:
        """Names this table after those of any `tenure run` around this one."""
        name = f"{os.fstat(self._file).st_ino}:/proc/{os.getpid()}/fd/{self._file}"
        return {VARIABLE: f"{os.environ.get(VARIABLE, '')} {name}".strip()}

    @property
    def spill_error(self) -> int:
        return self._words[_SPILL_ERROR]

    def set_room(self, room: int) -> None:
        self._words[_ROOM] = room

    def shares(self) -> dict[int, Share]:
        """The share of each process, by its id."""
        return {slot[0]: Share(*slot[1:]) for slot in self._slots().values()}

    def sweep(self) -> None:
        """Clear the slots of processes that have ended."""
        for index, slot in self._slots().items():
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, index)
            except OSError:
                continue
            for word in range(_SLOT_WORDS):
                slot[word] = 0
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, index)

    def _slots(self) -> dict[int, memoryview]:
        starts = range(_FIRST_SLOT, len(self._words), _SLOT_WORDS)[: self._words[_SLOTS_USED]]
        return {
            index: self._words[start : start + _SLOT_WORDS]
            for index, start in enumerate(starts)
            if self._words[start]
        }
