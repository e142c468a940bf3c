"""Reads native files: ELF with pyelftools, Mach-O with macholib, and PE with pefile.

All three parsers are pure Python, so they run on any machine, and a hostile file cannot corrupt
their memory.
"""

from collections.abc import Callable
from pathlib import Path

from tenure_release.audit.native.binary import Binary
from tenure_release.audit.native.elf import read_elf
from tenure_release.audit.native.macho import read_macho
from tenure_release.audit.native.pe import read_pe

_Reader = Callable[[Path, str], list[Binary]]

# Each magic number's reader, and whether only native files start with it. Java's classes and
# universal static libraries start as universal Mach-O files do.
_FORMATS: dict[bytes, tuple[_Reader, bool]] = {
    b"\x7fELF": (read_elf, True),
    b"\xcf\xfa\xed\xfe": (read_macho, True),
    b"\xce\xfa\xed\xfe": (read_macho, True),
    b"\xca\xfe\xba\xbe\0\0\0": (read_macho, False),
    b"\xca\xfe\xba\xbf\0\0\0": (read_macho, False),
    b"MZ": (read_pe, False),
}
MAGIC_NUMBERS = tuple(_FORMATS)


class DamagedBinary(Exception):
    """A native file cannot be read."""


def read_binaries(copy: Path, name: str) -> list[Binary]:
    """Describe `copy`, which starts with one of MAGIC_NUMBERS and is called `name` in its wheel.

    The list is empty for a file that no system's loader loads, such as an object file.
    """
    with copy.open("rb") as file:
        start = file.read(8)
    read, is_certain = next(each for magic, each in _FORMATS.items() if start.startswith(magic))
    try:
        return read(copy, name)
    except Exception as error:  # the parsers raise errors of many types for a damaged file
        if is_certain or name.lower().endswith((".so", ".dylib", ".pyd", ".dll", ".exe")):
            raise DamagedBinary(str(error)[:200] or type(error).__name__) from error
        return []
