"""Finds how much of each large block was ever touched, from the kernel's map of a process's pages.

A block costs nothing until its pages are written, and `np.empty`, `calloc` and sparse solvers often
reserve far more than they use.
"""

import contextlib
import mmap
import os
import sys
from collections import deque

from _tenure_run import syscalls
from _tenure_run.report.structs import Block

# A block is read in chunks of this many pages, and one sample reads at most this many chunks.
_CHUNK_PAGES, _MAX_CHUNKS = 8192, 64

# /proc/PID/pagemap has 8 bytes for each page, and their most significant one holds these flags.
_FLAGS_AT = 7 if sys.byteorder == "little" else 0
_PRESENT, _EXCLUSIVE = 0x80, 0x01


def _has(flags: int) -> bytes:
    return bytes(byte & flags == flags for byte in range(256))


# Reading a page that was never written maps the kernel's one page of zeros, which is not exclusive.
# But neither are the pages that a process shares with its forked children, so after a fork the
# kernel has to be asked which is which.
_IS_PRESENT, _IS_OWN = _has(_PRESENT), _has(_PRESENT | _EXCLUSIVE)


class _Block:
    def __init__(self, block: Block) -> None:
        self.row: int = block.row
        self.size: int = block.size
        self.touched = 0
        self.is_live = True


class _Chunk:
    def __init__(self, block: _Block, first_page: int, count: int) -> None:
        self.block, self.first_page, self.count = block, first_page, count
        # One byte for each page. It is never cleared, since a spilled page may leave RAM again.
        self.seen = 0

    def read(self, pagemap: int, *, may_share: bool) -> bool:
        """Returns whether more of its pages have been touched."""
        flags = os.pread(pagemap, 8 * self.count, 8 * self.first_page)[_FLAGS_AT::8]
        new = int.from_bytes(flags.translate(_IS_PRESENT if may_share else _IS_OWN), "little")
        new &= ~self.seen
        if new and may_share:
            new &= ~self._zero_pages(pagemap)
        self.seen |= new
        self.block.touched += new.bit_count() * mmap.PAGESIZE
        if new:  # blocks are mostly filled from their start, which need not be read again
            left = len(self.seen.to_bytes(self.count, "little").lstrip(b"\1"))
            done, self.count = self.count - left, left
            self.first_page += done
            self.seen >>= 8 * done
        return new != 0

    def _zero_pages(self, pagemap: int) -> int:
        """One byte for each page, as in `seen`. An old kernel cannot tell, and gives none."""
        first, marks = self.first_page, bytearray(self.count)
        with contextlib.suppress(OSError):
            for run in syscalls.zero_pages(pagemap, range(first, first + self.count)):
                marks[run.start - first : run.stop - first] = b"\1" * len(run)
        return int.from_bytes(marks, "little")


class LargeBlocks:
    """The large blocks of one process."""

    def __init__(self, pid: int) -> None:
        self._path = f"/proc/{pid}/pagemap"
        self._blocks: dict[int, _Block] = {}
        self._unfilled: deque[_Chunk] = deque()
        self.measurable = True
        self.unread = 0
        """How many chunks have not been read since the process last changed."""

    def update(self, live: list[Block]) -> None:
        old, self._blocks = self._blocks, {}
        for each in live:
            is_known = each.serial in old
            self._blocks[each.serial] = old.pop(each.serial) if is_known else self._add(each)
        for block in old.values():
            block.is_live = False
        if old:
            self._unfilled = deque(chunk for chunk in self._unfilled if chunk.block.is_live)

    def _add(self, new: Block) -> _Block:
        block, first = _Block(new), new.address // mmap.PAGESIZE
        end = first - (-new.size // mmap.PAGESIZE)
        for page in reversed(range(first, end, _CHUNK_PAGES)):
            self._unfilled.appendleft(_Chunk(block, page, min(_CHUNK_PAGES, end - page)))
        return block

    def measure(self, *, changed: bool, may_share: bool) -> None:
        """Read the chunks that are being filled, and then take the others in turn."""
        self.unread = len(self._unfilled) if changed else min(self.unread, len(self._unfilled))
        if not self.unread or not self.measurable:
            return
        try:
            pagemap = os.open(self._path, os.O_RDONLY)
        except OSError:  # such as in a sandbox
            self.measurable, self.unread = False, 0
            return
        filling = []
        for _ in range(min(self.unread, _MAX_CHUNKS)):
            chunk = self._unfilled.popleft()
            self.unread -= 1
            if not chunk.read(pagemap, may_share=may_share):
                self._unfilled.append(chunk)
            elif chunk.count:
                filling.append(chunk)
        os.close(pagemap)
        self._unfilled.extendleft(filling)

    def by_row(self) -> tuple[dict[int, int], dict[int, int]]:
        """The allocated and the touched bytes of each row."""
        sizes: dict[int, int] = {}
        touched: dict[int, int] = {}
        for block in self._blocks.values():
            sizes[block.row] = sizes.get(block.row, 0) + block.size
            touched[block.row] = touched.get(block.row, 0) + min(block.touched, block.size)
        return sizes, touched
