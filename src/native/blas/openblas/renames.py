"""Print a new name for each symbol that OpenBLAS exports without its prefix: renames.py LIBRARY

Its routines take 64-bit integers, and its Arm kernels are called by name. So neither must ever be
mixed up with another BLAS's, such as NumPy's own copy. The output is for patchelf.
"""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

SHT_DYNSYM, STB_LOCAL, SHN_UNDEF = 11, 0, 0


def exports(elf: bytes) -> Iterator[str]:
    """Read a little-endian, 64-bit library."""
    table, entry_size, count = struct.unpack_from("<40xQ10xHH", elf)
    # Each section's type, offset, size and link.
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + n * entry_size) for n in range(count)]
    _, start, size, link = next(each for each in sections if each[0] == SHT_DYNSYM)
    names = sections[link][1]
    for name, info, section in struct.iter_unpack("<IBxH16x", elf[start : start + size]):
        if info >> 4 != STB_LOCAL and section != SHN_UNDEF:
            yield elf[names + name : elf.index(0, names + name)].decode()


if __name__ == "__main__":
    for symbol in sorted(set(exports(Path(sys.argv[1]).read_bytes()))):
        if not symbol.startswith("scipy_"):
            print(symbol, f"tenure_{symbol}")
