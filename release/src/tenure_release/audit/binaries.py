"""What the native files in a wheel hold."""

import io
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from tenure_release.errors import BadInput

# NVIDIA does not document these two headers; they agree with what cuobjdump lists.
_FATBIN = struct.Struct("<IxxHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<HxxIQ12xI")  # kind, header size, payload size, architecture
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_CUBIN = 2


@dataclass(frozen=True)
class Binary:
    name: str
    executable_stack: bool
    gpu_architectures: frozenset[int]  # those with a cubin


def read_binaries(wheel: zipfile.ZipFile) -> Iterator[Binary]:
    for name in wheel.namelist():
        with wheel.open(name) as member:
            if member.read(4) != b"\x7fELF":
                continue
        try:
            elf = ELFFile(io.BytesIO(wheel.read(name)))
            if elf["e_type"] not in ("ET_DYN", "ET_EXEC") or elf["e_machine"] == "EM_CUDA":
                continue  # the system's loader never sees it
            section = elf.get_section_by_name(".nv_fatbin")
            cubins = frozenset(_cubins(section.data())) if section else frozenset()
            yield Binary(name, _wants_executable_stack(elf), cubins)
        except (ELFError, struct.error) as error:
            raise BadInput(f"{wheel.filename}: {name} is damaged: {error}") from None


def _wants_executable_stack(elf: ELFFile) -> bool:
    stack = next(elf.iter_segments("PT_GNU_STACK"), None)
    return stack is None or bool(stack["p_flags"] & P_FLAGS.PF_X)  # silence asks for one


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
