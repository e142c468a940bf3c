"""Reads a Linux library or program."""

import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.constants import P_FLAGS
from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_DT_FLAGS_1
from elftools.elf.gnuversions import GNUVerNeedSection
from elftools.elf.notes import iter_notes

from tenure_release.audit.native.binary import LINUX, Binary, string_at
from tenure_release.audit.native.instructions import flushes_subnormals, newer_instruction
from tenure_release.audit.native.sections import Elf

# By machine, word size, and whether it is little-endian.
_ARCHITECTURES = {
    ("EM_386", 32, True): "i686",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_ARM", 32, True): "armv7l",
    ("EM_LOONGARCH", 64, True): "loongarch64",
    ("EM_PPC64", 64, False): "ppc64",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_S390", 64, False): "s390x",
    ("EM_X86_64", 64, True): "x86_64",
}
_GPUS = ("EM_CUDA", "EM_AMDGPU")
_LINUX_ABIS = ("ELFOSABI_SYSV", "ELFOSABI_LINUX")
_FUNCTIONS = (2, 10)  # STT_FUNC and STT_GNU_IFUNC
_GLOBAL = 1  # STB_GLOBAL, and also the version index of a symbol that has no version

# Where a compiler leaves the path of a source file. The system's headers are ignored.
_STRING_SECTIONS = (".rodata", ".debug_str", ".debug_line_str")
_SOURCE_SUFFIX = re.compile(rb"\.(?:c|cc|cpp|cxx|cu|h|hpp|f|f90|pyx)\0")
_BUILD_PATH = re.compile(rb"/(?!usr/|opt/rh/)[\w.@+ -]+/[\w.@+/ -]+\0")
_MAX_PATH_BYTES = 500

# NVIDIA does not document these two headers; they agree with what cuobjdump lists.
_FATBIN = struct.Struct("<IxxHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<HxxIQ12xI")  # kind, header size, payload size, architecture
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_CUBIN = 2


def read_elf(copy: Path, name: str) -> list[Binary]:
    with copy.open("rb") as stream:
        elf = Elf(stream)
        if elf.file["e_type"] not in ("ET_DYN", "ET_EXEC") or elf.file["e_machine"] in _GPUS:
            return []
        if ".text" in elf.sections and elf.sections[".text"].sh_type == "SHT_NOBITS":
            return []  # it holds only another file's debugging information
        return [_describe(elf, name)]


def _describe(elf: Elf, name: str) -> Binary:
    file, dynamic = elf.file, _Dynamic(elf)
    machine, abi = file["e_machine"], file["e_ident"]["EI_OSABI"]
    architecture = _ARCHITECTURES.get((machine, file.elfclass, file.little_endian), str(machine))
    is_program = file["e_type"] == "ET_EXEC" or any(
        flags & ENUM_DT_FLAGS_1["DF_1_PIE"] for flags in dynamic.values("DT_FLAGS_1")
    )
    needed, runpath = dynamic.texts("DT_NEEDED"), dynamic.texts("DT_RUNPATH")
    imports, unbound, exports, variables = _symbols(elf, dynamic.strings)
    return Binary(
        name,
        LINUX if abi in _LINUX_ABIS else str(abi).removeprefix("ELFOSABI_"),
        architecture,
        is_program,
        needed,
        soname="".join(dynamic.texts("DT_SONAME")),
        search_path=tuple(filter(None, ":".join(runpath or dynamic.texts("DT_RPATH")).split(":"))),
        imports=imports,
        unbound=unbound,
        exports=exports,
        variables=variables,
        libc=_libc(needed),
        has_runpath=bool(runpath),
        symbol_versions=_symbol_versions(elf),
        max_page_size=_max_page_size(elf),
        executable_stack=_wants_executable_stack(elf, architecture),
        flushes_subnormals=not is_program and flushes_subnormals(elf, architecture),
        gpu_architectures=frozenset(_cubins(elf)),
        build_path=next(_build_paths(elf), None),
        newer_instruction=newer_instruction(elf) if architecture == "x86_64" else None,
        x86_64_level=_x86_64_level(elf) if architecture == "x86_64" else 1,
    )


class _Dynamic:
    """The dynamic segment, which a static program may lack."""

    def __init__(self, elf: Elf) -> None:
        segment = elf.segment("PT_DYNAMIC")
        table = elf.read(segment.p_offset, segment.p_filesz) if segment else b""
        self._entries = list(itertools.takewhile(lambda entry: entry[0], elf.unpack("wW", table)))
        places = zip(self.values("DT_STRTAB"), self.values("DT_STRSZ"), strict=True)
        self.strings = next((elf.read(elf.offset_of(at), size) for at, size in places), b"")

    def values(self, tag: str) -> list[int]:
        return [value for number, value in self._entries if number == ENUM_D_TAG_COMMON[tag]]

    def texts(self, tag: str) -> tuple[str, ...]:
        return tuple(string_at(self.strings, start) for start in self.values(tag))


def _libc(needed: tuple[str, ...]) -> str:
    if any(library.startswith(("libc.musl-", "ld-musl-")) for library in needed):
        return "musl"
    return "glibc" if "libc.so.6" in needed else ""


def _symbols(elf: Elf, names: bytes) -> tuple[frozenset[str], ...]:
    """Return the imports, the unbound ones among them, the functions and the variables."""
    imports, unbound, functions, variables = groups = [set[str]() for _ in range(4)]
    symbols = elf.rows(".dynsym", "IBxH16x" if elf.is_64_bit else "I8xBxH")
    versions = itertools.chain(elf.rows(".gnu.version", "H"), itertools.repeat((_GLOBAL,)))
    for (start, info, section), (version,) in zip(symbols, versions, strict=False):
        binding, kind = divmod(info, 16)
        if section and binding:  # it is not local
            (functions if kind in _FUNCTIONS else variables).add(string_at(names, start))
        elif not section and binding == _GLOBAL:
            imports.add(name := string_at(names, start))
            if version <= _GLOBAL:
                unbound.add(name)
    return tuple(map(frozenset, groups))


def _symbol_versions(elf: Elf) -> dict[str, frozenset[str]]:
    if not (header := elf.sections.get(".gnu.version_r")):
        return {}
    strings = elf.file.get_section(header.sh_link, ("SHT_STRTAB",))
    section = GNUVerNeedSection(header, ".gnu.version_r", elf.file, strings)  # type: ignore[arg-type]
    most = header.sh_size // 16  # a damaged count must not make us read one entry for ever
    return {
        str(library.name): frozenset(str(each.name) for each in itertools.islice(versions, most))
        for library, versions in itertools.islice(section.iter_versions(), most)
    }


def _max_page_size(elf: Elf) -> int | None:
    """A loader maps whole pages, so a segment's offset must match its address within a page.

    Before 2.35, glibc also checks this against the alignment that the segment states.
    """
    return min(
        (
            0 if not each.p_align or (each.p_vaddr - each.p_offset) % each.p_align else each.p_align
            for each in elf.segments
            if each.p_type == "PT_LOAD"
        ),
        default=None,
    )


def _wants_executable_stack(elf: Elf, architecture: str) -> bool:
    if stack := elf.segment("PT_GNU_STACK"):
        return bool(stack.p_flags & P_FLAGS.PF_X)
    return architecture in ("x86_64", "i686", "armv7l", "s390x")  # glibc's default there


def _x86_64_level(elf: Elf) -> int:
    if not (section := elf.sections.get(".note.gnu.property")):
        return 1
    levels = (
        each.pr_data.bit_length()
        for note in iter_notes(elf.file, section.sh_offset, section.sh_size)
        if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0"
        for each in note["n_desc"]
        if each.pr_type == "GNU_PROPERTY_X86_ISA_1_NEEDED"
    )
    return int(max(levels, default=1))


def _build_paths(elf: Elf) -> Iterator[str]:
    for name in _STRING_SECTIONS:
        for offset, strings in elf.pieces(name, overlap=_MAX_PATH_BYTES):
            for suffix in _SOURCE_SUFFIX.finditer(strings, _MAX_PATH_BYTES - 5 if offset else 0):
                before = strings[max(suffix.start() - _MAX_PATH_BYTES, 0) : suffix.end()]
                if _BUILD_PATH.fullmatch(path := before[before.rfind(b"\0", 0, -1) + 1 :]):
                    yield path[:-1].decode()


def _cubins(elf: Elf) -> Iterator[int]:
    end = 0
    for offset, piece in elf.pieces(".nv_fatbin", overlap=len(_FATBIN_MAGIC) - 1):
        base = elf.sections[".nv_fatbin"].sh_offset
        while (found := piece.find(_FATBIN_MAGIC, max(end - offset, 0))) >= 0:
            _, header, size = _FATBIN.unpack(elf.read(base + offset + found, _FATBIN.size))
            at = offset + found + max(header, _FATBIN.size)
            end = at + size
            while at < end:
                entry = _ENTRY.unpack(elf.read(base + at, _ENTRY.size))
                kind, header, payload, architecture = entry
                if kind == _CUBIN:
                    yield architecture
                at += max(header, _ENTRY.size) + payload
