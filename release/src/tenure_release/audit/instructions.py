"""Detects x86-64 code that was compiled for the builder's own CPU.

Under -march=native, a compiler writes all its vector instructions in their AVX form. A portable
library has AVX only in chosen functions, and runs CPUID before it calls them. So this reads a
sample of the functions, and reports the file if nearly all use AVX and none runs CPUID.
"""

import bisect
import random
import re
import struct
from collections.abc import Iterator
from typing import Any

import capstone
from elftools.elf.elffile import ELFFile

_SAMPLE = 400
_BYTES_PER_FUNCTION = 1024
# "Old" functions use SSE, and "new" ones AVX. A few old ones may come from a static library.
_MAX_OLD = 0.1  # as a fraction of the new ones
_ENOUGH_OLD = 12  # this many more show that the file is portable, so sampling stops
_MAX_FUNCTION_BYTES = 2**16

# The instructions of x86-64-v3 that do not start with a v.
_NEWER = frozenset(
    [
        "andn",
        "bextr",
        "blsi",
        "blsmsk",
        "blsr",
        "bzhi",
        "lzcnt",
        "movbe",
        "mulx",
        "pdep",
        "pext",
        "rorx",
        "sarx",
        "shlx",
        "shrx",
    ]
)
_CPUID = re.compile(b"\x0f\xa2")

# How every linker encodes .eh_frame_hdr: a count, then each function's start, as 32-bit offsets.
_TABLE_HEADER = b"\x01\x1b\x03\x3b"


class _Code:
    def __init__(self, elf: ELFFile, text: Any, starts: list[int]) -> None:
        self._stream, self._offset = elf.stream, text["sh_offset"]
        self.size: int = min(text["sh_size"], elf.stream_len)
        self.starts = [each - text["sh_addr"] for each in starts]
        self.starts = [each for each in self.starts if 0 <= each < self.size] or [0]
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)

    def read(self, start: int, size: int) -> bytes:
        self._stream.seek(self._offset + start)
        return self._stream.read(size)

    def function(self, number: int, max_bytes: int) -> Iterator[tuple[str, str]]:
        """Return the name and operands of each instruction in the function with this index."""
        start, end = [*self.starts[number : number + 2], self.size][:2]
        code = self.read(start, min(end - start, max_bytes))
        return ((name, operands) for _, _, name, operands in self._decoder.disasm_lite(code, 0))


def newer_instruction(elf: ELFFile) -> str | None:
    """Return one of the file's newer instructions if it depends on them, and otherwise None."""
    if not (text := elf.get_section_by_name(".text")):
        return None
    code, old, new = _Code(elf, text, _function_starts(elf)), 0, []
    count = len(code.starts)
    for number in random.Random(0).sample(range(count), min(count, _SAMPLE)):
        for name, operands in code.function(number, _BYTES_PER_FUNCTION if count > 1 else 2**20):
            if name in _NEWER or (name.startswith("v") and "mm" in operands):
                new.append(f"{name} {operands}")
                break
            if "xmm" in operands:
                old += 1
                break
        if old > _ENOUGH_OLD + _MAX_OLD * len(new):
            return None
    return new[0] if new and old <= _MAX_OLD * len(new) and not _runs_cpuid(code) else None


def _function_starts(elf: ELFFile) -> list[int]:
    """Read the functions' addresses from the unwind table, which even a stripped file has."""
    segment = next(elf.iter_segments("PT_GNU_EH_FRAME"), None)
    table = segment.data() if segment and segment["p_filesz"] < elf.stream_len else b""
    if not segment or not table.startswith(_TABLE_HEADER):
        return []
    entries = table[12 : 12 + 8 * int.from_bytes(table[8:12], "little")]
    return sorted(segment["p_vaddr"] + start for (start,) in struct.iter_unpack("<i4x", entries))


def _runs_cpuid(code: _Code) -> bool:
    offsets = (match.start() for match in _CPUID.finditer(code.read(0, code.size)))
    suspects = {max(bisect.bisect_right(code.starts, offset) - 1, 0) for offset in offsets}
    return any(
        name == "cpuid" for each in suspects for name, _ in code.function(each, _MAX_FUNCTION_BYTES)
    )
