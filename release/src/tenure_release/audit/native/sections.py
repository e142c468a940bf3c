"""Reads an ELF file's sections in pieces, so that a large library costs little memory."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tenure_release.audit.native.binary import string_at

_PIECE_BYTES = 3 * 2**18  # a whole number of entries, in any table


class Elf:
    """pyelftools parses the headers. Its own objects take seconds to read a large table."""

    def __init__(self, stream: BinaryIO) -> None:
        self.file, self._stream = ELFFile(stream), stream
        self.is_64_bit = self.file.elfclass == 64
        structs = self.file.structs
        self.segments = self._headers(structs.Elf_Phdr, "ph")
        sections = self._headers(structs.Elf_Shdr, "sh")
        names = self.data(sections[self.file.get_shstrndx()]) if sections else b""
        self.sections = {string_at(names, each.sh_name): each for each in sections}

    def _headers(self, layout: Any, kind: str) -> list[Any]:
        start, size, count = (self.file[f"e_{kind}{key}"] for key in ("off", "entsize", "num"))
        return [layout.parse(self.read(start + at * size, size)) for at in range(count)]

    def segment(self, kind: str) -> Any:
        return next((each for each in self.segments if each.p_type == kind), None)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.file.stream_len:
            raise ELFError("it ends before the end that its headers give")
        self._stream.seek(offset)
        return self._stream.read(size)

    def data(self, section: Any) -> bytes:
        return self.read(section.sh_offset, section.sh_size)

    def offset_of(self, address: int) -> int:
        for each in self.segments:
            if each.p_type == "PT_LOAD" and 0 <= address - each.p_vaddr < each.p_filesz:
                return int(address - each.p_vaddr + each.p_offset)
        raise ELFError(f"no segment holds the address {address:#x}")

    def pieces(self, name: str, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield each piece of a section, with its offset there. A missing section has none."""
        section = self.sections.get(name)
        if section and section.sh_type != "SHT_NOBITS":
            for start in range(0, section.sh_size, _PIECE_BYTES):
                size = min(_PIECE_BYTES + overlap, section.sh_size - start)
                yield start, self.read(section.sh_offset + start, size)

    def unpack(self, layout: str, table: bytes) -> Iterator[tuple[int, ...]]:
        """`layout` is as for `struct`, where W and w are an unsigned and a signed address."""
        words = str.maketrans("Ww", "Qq" if self.is_64_bit else "Ii")
        return struct.iter_unpack("><"[self.file.little_endian] + layout.translate(words), table)

    def rows(self, name: str, layout: str) -> Iterator[tuple[int, ...]]:
        for _, piece in self.pieces(name):
            yield from self.unpack(layout, piece)
