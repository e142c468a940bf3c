"""The supervisor's side of the processes' records: see core/run/record.c."""

import ctypes
import fcntl
import mmap
import os
import resource

from _tenure_run import syscalls
from _tenure_run.report.structs import MAX_RECORDS, PART_SIZE, Block, Directory, Record


class Records:
    """A file in memory, which has no name, so nothing is left behind however the run ends."""

    def __init__(self) -> None:
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        count = MAX_RECORDS if limit < 0 else min(MAX_RECORDS, limit // PART_SIZE - 1)
        if count < 1:
            raise ValueError("--report needs a limit on file sizes (ulimit -f) of 16 MiB or more")
        self._file = syscalls.memfd_create("tenure-report")
        os.ftruncate(self._file, (count + 1) * PART_SIZE)
        self._directory = Directory.from_buffer(mmap.mmap(self._file, ctypes.sizeof(Directory)))
        self._directory.record_size, self._directory.count = ctypes.sizeof(Record), count
        self._owners_seen = b""
        self._pages: dict[int, mmap.mmap] = {}
        self._unwanted: set[int] = set()
        self.link = f"{os.fstat(self._file).st_ino}:/proc/{os.getpid()}/fd/{self._file}"

    def new(self) -> list[tuple[int, int, Record]]:
        """The number, the process id and the record of each one begun since the last call."""
        self._unwanted = {number for number in self._unwanted if not self._clear(number)}
        owners = bytes(self._directory.owners).rstrip(b"\0")
        if owners == self._owners_seen:
            return []
        self._owners_seen = owners
        found = []
        for number, pid in enumerate(self._directory.owners[: (len(owners) + 3) // 4]):
            if not pid or number in self._pages:
                continue
            offset = (number + 1) * PART_SIZE
            if os.pread(self._file, 1, offset) == b"\1":  # Record.ready
                self._pages[number] = mmap.mmap(self._file, PART_SIZE, offset=offset)
                found.append((number, pid, Record.from_buffer(self._pages[number])))
            else:
                self._owners_seen = b"to be read again"
                if not os.path.exists(f"/proc/{pid}"):
                    self._pages[number] = mmap.mmap(self._file, PART_SIZE, offset=offset)
                    self.release(number)
        return sorted(found, key=lambda each: each[2].tracer.start)

    def release(self, number: int) -> None:
        """Let another process have this record, as soon as its owner no longer has it mapped."""
        if not self._clear(number):
            self._unwanted.add(number)

    def _clear(self, number: int) -> bool:
        offset = (number + 1) * PART_SIZE
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
            self._pages[number].madvise(mmap.MADV_REMOVE)
        except OSError:
            return False
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, offset)
        del self._pages[number]
        self._directory.owners[number] = 0
        self._owners_seen = b"to be read again"
        return True


def read_blocks(record: Record) -> list[Block]:
    """A copy, since the process may change them at any moment."""
    return [Block.from_buffer_copy(each) for each in record.blocks[: record.block_count]]


def read_names(record: Record, start: int) -> bytes:
    """The rows' names that are complete, from this offset on."""
    return bytes(memoryview(record.names)[start : record.names_size])


def read_trace(record: Record) -> bytes:
    """The JSON that the launcher left when the program exited, or nothing."""
    return bytes(memoryview(record.trace)[: record.trace_size])
