"""Reads a Windows library or program."""

import mmap
import re
from pathlib import Path

import pefile

from tenure_release.audit.native.binary import WINDOWS, Binary

PYTHON_DLL = re.compile(
    r"python(?P<cpython>\d+t?)(_d)?\.dll|libpypy(?P<pypy>[\d.]+)-c\.dll|python-native\.dll"
)

_ARCHITECTURES = {0x14C: "x86", 0x8664: "amd64", 0xAA64: "arm64"}
_IMPORTS = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]

# Past its default of 8,192 symbols, pefile would silently leave the remaining DLLs out.
pefile.MAX_IMPORT_SYMBOLS = 2**18


def read_pe(copy: Path, name: str) -> list[Binary]:
    with copy.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pe = pefile.PE(data=data, fast_load=True)
        if any(each.PointerToRawData + each.SizeOfRawData > len(data) for each in pe.sections):
            raise ValueError("it ends before the end that its headers give")
        pe.parse_data_directories([_IMPORTS])
    # A DLL that is loaded on first use has a table of its own, and may be absent.
    entries = getattr(pe, "DIRECTORY_ENTRY_IMPORT", [])
    libraries = [(each.dll.decode(errors="replace").lower(), each.imports) for each in entries]
    needed = tuple(dict.fromkeys(library for library, _ in libraries))
    if needed == ("mscoree.dll",):
        return []  # a .NET assembly, which is not native code
    machine = pe.FILE_HEADER.Machine
    imports = frozenset(
        symbol.name.decode(errors="replace")
        for library, symbols in libraries
        if PYTHON_DLL.fullmatch(library)
        for symbol in symbols
        if symbol.name
    )
    architecture = _ARCHITECTURES.get(machine, f"machine {machine:#x}")
    is_program = not pe.FILE_HEADER.IMAGE_FILE_DLL
    return [Binary(name, WINDOWS, architecture, is_program, needed, imports=imports)]
