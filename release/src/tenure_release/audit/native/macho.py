"""Reads a macOS library or program."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

from macholib import mach_o
from macholib.MachO import MachO, lc_str_value

from tenure_release.audit.native.binary import MACOS, Binary, string_at

_LOADABLE = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
# A weak library may be absent, so it is not among these.
_NEEDS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
# An import's library, if `-undefined dynamic_lookup` left it to be found in whatever is loaded.
_NO_LIBRARY = (mach_o.DYNAMIC_LOOKUP_ORDINAL, mach_o.SELF_LIBRARY_ORDINAL)
_PLATFORM_MACOS = 1
_MAX_COMMAND_BYTES = 2**12


class _HeadersOnly(io.FileIO):
    """macholib would keep every section in memory. Through this, it gets only their starts."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(size or 0, _MAX_COMMAND_BYTES))


class _MachO(MachO):  # type: ignore[misc]
    def load(self, _: BinaryIO) -> None:
        with _HeadersOnly(self.filename) as file:
            super().load(file)


def read_macho(copy: Path, name: str) -> list[Binary]:
    parts = _MachO(str(copy), allow_unknown_load_commands=True).headers
    if any(part.offset + part.size > copy.stat().st_size for part in parts):
        raise ValueError("it ends before the end that its headers give")
    with copy.open("rb") as file:
        return [_describe(file, part, name) for part in parts if part.header.filetype in _LOADABLE]


def _describe(file: BinaryIO, part: Any, name: str) -> Binary:
    def commands(*kinds: int) -> list[Any]:
        return [command for header, command, _ in part.commands if header.cmd in kinds]

    def texts(field: str, *kinds: int) -> tuple[str, ...]:
        chosen = (each for each in part.commands if each[0].cmd in kinds)
        return tuple(string_at(lc_str_value(getattr(each[1], field), each), 0) for each in chosen)

    segments = commands(mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64)
    if any(each.fileoff + each.filesize > part.size for each in segments):
        raise ValueError("it ends before the end that its headers give")
    builds = commands(mach_o.LC_BUILD_VERSION)
    versions = [each.minos for each in builds if each.platform == _PLATFORM_MACOS]
    versions += [each.version for each in commands(mach_o.LC_VERSION_MIN_MACOSX)]
    is_for_ios = not versions and (builds or commands(mach_o.LC_VERSION_MIN_IPHONEOS))
    oldest = int(max(versions, default=0))
    imports, unbound, exports = _symbols(file, part)
    return Binary(
        name,
        "iOS" if is_for_ios else MACOS,
        mach_o.CPU_TYPE_NAMES.get(part.header.cputype, "an unknown CPU").lower(),
        is_program=part.header.filetype == mach_o.MH_EXECUTE,
        needed=texts("name", *_NEEDS),
        soname="".join(texts("name", mach_o.LC_ID_DYLIB)),
        search_path=texts("path", mach_o.LC_RPATH),
        imports=imports,
        unbound=unbound,
        exports=exports,
        oldest_system=(oldest >> 16, oldest >> 8 & 255),
        is_signed=bool(commands(mach_o.LC_CODE_SIGNATURE)),
    )


def _symbols(file: BinaryIO, part: Any) -> tuple[frozenset[str], ...]:
    """Return the imports, the unbound ones among them, and the exports, as C names them."""
    imports, unbound, exports = groups = [set[str]() for _ in range(3)]
    names_libraries = part.header.flags & mach_o.MH_TWOLEVEL
    if table := part.getSymbolTableCommand():
        is_64_bit = part.mach_header is mach_o.mach_header_64
        entry = struct.Struct(part.endian + ("IBxH8x" if is_64_bit else "IBxH4x"))
        names = _read(file, part, table.stroff, table.strsize)
        for start, kind, details in entry.iter_unpack(
            _read(file, part, table.symoff, table.nsyms * entry.size)
        ):
            if kind & mach_o.N_STAB or not kind & mach_o.N_EXT:
                continue
            name = string_at(names, start).removeprefix("_")
            if kind & mach_o.N_TYPE != mach_o.N_UNDF:
                exports.add(name)
            elif not details & mach_o.N_WEAK_REF:
                imports.add(name)
                if names_libraries and details >> 8 in _NO_LIBRARY:
                    unbound.add(name)
    return tuple(map(frozenset, groups))


def _read(file: BinaryIO, part: Any, offset: int, size: int) -> bytes:
    if offset + size > part.size:
        raise ValueError("its symbol table ends after the file does")
    file.seek(part.offset + offset)
    return file.read(size)
