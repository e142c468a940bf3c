"""Disassembles parts of an ELF file, to find the traces of two harmful compiler options."""

import bisect
import random
import re
from collections.abc import Iterator
from typing import NamedTuple

import capstone

from tenure_release.audit.native.sections import Elf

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


class _Flush(NamedTuple):
    """How code turns on flush-to-zero: it sets a bit, and then writes the control register."""

    decoder: tuple[int, int]
    sets_bit: str
    writes: str


_X86_BIT = r"(or|mov) .*, 0x80[04]0$|or .*, 0x40$|or [a-d]h, 0x80$"
_FLUSHES = {
    "x86_64": _Flush((capstone.CS_ARCH_X86, capstone.CS_MODE_64), _X86_BIT, "ldmxcsr"),
    "i686": _Flush((capstone.CS_ARCH_X86, capstone.CS_MODE_32), _X86_BIT, "ldmxcsr"),
    "aarch64": _Flush(
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM), r"(mov|orr) .*#0x1000000$", "msr fpcr"
    ),
}
_MAX_CONSTRUCTOR_BYTES = 256  # the compilers' own is far shorter
_JUMP = re.compile(r"(?:j|b\.|[ct]bn?z).*?(0x[0-9a-f]+)$")


def flushes_subnormals(elf: Elf, architecture: str) -> bool:
    """Whether a constructor turns on flush-to-zero, as the one that -ffast-math links in does."""
    if not (flush := _FLUSHES.get(architecture)):
        return False
    decoder = capstone.Cs(*flush.decoder)
    for code in _constructors(elf):
        has_bit, last_target = False, 0
        for address, _, name, operands in decoder.disasm_lite(code, 0):
            text = f"{name} {operands}"
            if has_bit and flush.writes in text:
                return True
            has_bit = has_bit or bool(re.match(flush.sets_bit, text))
            if name in ("ret", "jmp", "b", "br") and address >= last_target:
                break  # what follows is another function
            if (jump := _JUMP.match(text)) and int(jump[1], 16) < len(code):
                last_target = max(last_target, int(jump[1], 16))
    return False


def _constructors(elf: Elf) -> Iterator[bytes]:
    """Yield the first bytes of each function that runs when the file is loaded."""
    if not ((table := elf.sections.get(".init_array")) and (text := elf.sections.get(".text"))):
        return
    word = 8 if elf.is_64_bit else 4
    rows = enumerate(elf.rows(".init_array", "W"))
    slots = {table.sh_addr + word * number: address for number, (address,) in rows}
    if not all(slots.values()):  # some linkers leave the addresses to the relocations
        slots |= {slot: addend for slot, _, addend in elf.rows(".rela.dyn", "WWw") if slot in slots}
    for start in {address - text.sh_addr for address in slots.values()}:
        if 0 <= start < text.sh_size:
            size = min(_MAX_CONSTRUCTOR_BYTES, text.sh_size - start)
            yield elf.read(text.sh_offset + start, size)


class _Code:
    """The functions in an x86-64 file's .text section."""

    def __init__(self, elf: Elf) -> None:
        self._elf, self._text = elf, elf.sections[".text"]
        starts = (each - self._text.sh_addr for each in _function_starts(elf))
        self.starts = sorted(each for each in starts if 0 <= each < self._text.sh_size) or [0]
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)

    def function(self, number: int, max_bytes: int) -> Iterator[tuple[str, str]]:
        """Return the name and operands of each instruction in the function with this index."""
        start, end = [*self.starts[number : number + 2], self._text.sh_size][:2]
        code = self._elf.read(self._text.sh_offset + start, min(end - start, max_bytes))
        return ((name, operands) for _, _, name, operands in self._decoder.disasm_lite(code, 0))

    def runs_cpuid(self) -> bool:
        suspects = {
            max(bisect.bisect_right(self.starts, offset + match.start()) - 1, 0)
            for offset, piece in self._elf.pieces(".text", overlap=1)
            for match in _CPUID.finditer(piece)
        }
        functions = (self.function(each, _MAX_FUNCTION_BYTES) for each in suspects)
        return any(name == "cpuid" for function in functions for name, _ in function)


def newer_instruction(elf: Elf) -> str | None:
    """Return an instruction that shows that the file was compiled for the builder's own CPU.

    Under -march=native, a compiler writes all its vector instructions in their AVX form. A portable
    library has AVX only in chosen functions, and runs CPUID before it calls them. So this reads a
    sample of the functions, and reports the file if nearly all use AVX and none runs CPUID.
    """
    if ".text" not in elf.sections:
        return None
    code, old, new = _Code(elf), 0, []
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
    return new[0] if new and old <= _MAX_OLD * len(new) and not code.runs_cpuid() else None


def _function_starts(elf: Elf) -> Iterator[int]:
    """Read the functions' addresses from the unwind table, which even a stripped file has."""
    segment = elf.segment("PT_GNU_EH_FRAME")
    table = elf.read(segment.p_offset, segment.p_filesz) if segment else b""
    if table.startswith(_TABLE_HEADER):
        entries = table[12 : 12 + 8 * int.from_bytes(table[8:12], "little")]
        yield from (segment.p_vaddr + start for (start,) in elf.unpack("i4x", entries))
