"""Reads the facts that the checks need from a native (ELF) file."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from tenure_release.audit.instructions import newer_instruction

ELF_MAGIC = b"\x7fELF"

# Where a compiler leaves the path of a source file. The system's headers are ignored.
_STRING_SECTIONS = (".rodata", ".debug_str", ".debug_line_str")
_SOURCE_SUFFIX = re.compile(rb"\.(?:c|cc|cpp|cxx|cu|h|hpp|f|f90|pyx)\0")
_BUILD_PATH = re.compile(rb"/(?!usr/|opt/rh/)[\w.@+ -]+/[\w.@+/ -]+\0")
_MAX_PATH_BYTES = 500

_GPUS = ("EM_CUDA", "EM_AMDGPU")
_PIE = 0x08000000  # DF_1_PIE
_FUNCTIONS = (2, 10)  # STT_FUNC and STT_GNU_IFUNC

# NVIDIA does not document these two headers; they agree with what cuobjdump lists.
_FATBIN = struct.Struct("<IxxHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<HxxIQ12xI")  # kind, header size, payload size, architecture
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_CUBIN = 2


@dataclass(frozen=True)
class Binary:
    name: str
    copy: Path
    machine: str
    is_program: bool
    soname: str
    needed: tuple[str, ...]
    search_path: tuple[str, ...]  # RPATH and RUNPATH
    imports: frozenset[str]
    exports: frozenset[str]  # functions
    executable_stack: bool
    gpu_architectures: frozenset[int]  # those with a cubin
    build_path: str | None  # the first path of the build machine that it holds
    newer_instruction: str | None  # an example, if it needs more than a baseline x86-64 CPU

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def is_extension(self) -> bool:
        return any(name.startswith(("PyInit_", "PyModExport_")) for name in self.exports)

    @property
    def is_vendored(self) -> bool:
        """Whether it is in a NAME.libs folder, where auditwheel puts bundled libraries."""
        return PurePosixPath(self.name).parent.name.endswith(".libs")


def read_binary(copy: Path, name: str) -> Binary | None:
    """Return None for a file that the system's loader never loads. Raise ELFError if damaged."""
    try:
        with copy.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_type"] not in ("ET_DYN", "ET_EXEC") or elf["e_machine"] in _GPUS:
                return None
            return _describe(elf, copy, name)
    except Exception as error:  # pyelftools raises errors of many types for a damaged file
        raise ELFError(str(error) or type(error).__name__) from error


def _describe(elf: ELFFile, copy: Path, name: str) -> Binary:
    segments: list[Any] = list(elf.iter_segments("PT_DYNAMIC"))
    tags = [tag for segment in segments for tag in segment.iter_tags()]

    def texts(key: str) -> tuple[str, ...]:
        return tuple(getattr(tag, key) for tag in tags if hasattr(tag, key))

    imports, exports = _symbols(elf)
    return Binary(
        name,
        copy,
        machine=str(elf["e_machine"]),
        is_program=elf["e_type"] == "ET_EXEC"
        or any(tag["d_tag"] == "DT_FLAGS_1" and tag["d_val"] & _PIE for tag in tags),
        soname="".join(texts("soname")),
        needed=texts("needed"),
        search_path=tuple(filter(None, ":".join(texts("rpath") + texts("runpath")).split(":"))),
        imports=imports,
        exports=exports,
        executable_stack=_wants_executable_stack(elf),
        gpu_architectures=frozenset(_cubins(_bytes_of(elf, ".nv_fatbin"))),
        build_path=next(_build_paths(elf), None),
        newer_instruction=newer_instruction(elf) if elf["e_machine"] == "EM_X86_64" else None,
    )


def _bytes_of(elf: ELFFile, name: str) -> bytes:
    section = elf.get_section_by_name(name)
    if not section or section["sh_type"] == "SHT_NOBITS":
        return b""
    if section.data_size > 20 * elf.stream_len:  # even if it is compressed
        raise ELFError(f"{name} claims to be far larger than the file")
    return section.data()


def _symbols(elf: ELFFile) -> tuple[frozenset[str], frozenset[str]]:
    """Return the imports and exported functions. pyelftools takes seconds on a large library."""
    layout = "IBxH16x" if elf.elfclass == 64 else "I8xBxH"
    names, imports, exports = _bytes_of(elf, ".dynstr"), set(), set()
    for start, kind, section in struct.iter_unpack(
        "><"[elf.little_endian] + layout, _bytes_of(elf, ".dynsym")
    ):
        name = names[start : names.find(b"\0", start, start + _MAX_PATH_BYTES * 20) + 1][:-1]
        if not section:
            imports.add(name.decode(errors="replace"))
        elif kind >> 4 and kind & 15 in _FUNCTIONS:
            exports.add(name.decode(errors="replace"))
    return frozenset(imports), frozenset(exports)


def _build_paths(elf: ELFFile) -> Iterator[str]:
    for name in _STRING_SECTIONS:
        strings = _bytes_of(elf, name)
        for suffix in _SOURCE_SUFFIX.finditer(strings):
            before = strings[max(suffix.start() - _MAX_PATH_BYTES, 0) : suffix.end()]
            if _BUILD_PATH.fullmatch(path := before[before.rfind(b"\0", 0, -1) + 1 :]):
                yield path[:-1].decode()


def _wants_executable_stack(elf: ELFFile) -> bool:
    stack = next(elf.iter_segments("PT_GNU_STACK"), None)
    # Without this segment, the loader makes the stack executable.
    return stack is None or bool(stack["p_flags"] & P_FLAGS.PF_X)


def _cubins(section: bytes) -> Iterator[int]:
    start = section.find(_FATBIN_MAGIC)
    while start >= 0:
        _, header, size = _FATBIN.unpack_from(section, start)
        at = start + max(header, _FATBIN.size)
        end = at + size
        while at < end:
            kind, header, payload, architecture = _ENTRY.unpack_from(section, at)
            if kind == _CUBIN:
                yield architecture
            at += max(header, _ENTRY.size) + payload
        start = section.find(_FATBIN_MAGIC, end)
