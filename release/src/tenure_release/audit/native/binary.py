"""What the checks know about a native file, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

LINUX, MACOS, WINDOWS = "Linux", "macOS", "Windows"

_MAX_NAME_BYTES = 2**14


@dataclass(frozen=True, eq=False)
class Binary:
    """A library or a program for one architecture. A universal Mach-O file holds several."""

    name: str  # in the wheel
    system: str
    architecture: str  # as the system's platform tags spell it
    is_program: bool
    needed: tuple[str, ...]  # the libraries without which it does not load
    soname: str = ""
    search_path: tuple[str, ...] = ()
    imports: frozenset[str] = frozenset()  # not weak ones; on Windows, only those from Python
    unbound: frozenset[str] = frozenset()  # the imports that the linker found in no library
    exports: frozenset[str] = frozenset()  # functions
    variables: frozenset[str] = frozenset()  # its other exports

    # Mach-O only
    oldest_system: tuple[int, int] = (0, 0)
    is_signed: bool = False

    # ELF only
    libc: str = ""  # "glibc" or "musl", if it needs one
    has_runpath: bool = False  # unlike an RPATH, it does not apply to indirect dependencies
    symbol_versions: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by library
    max_page_size: int | None = None  # the largest that its segments suit; 0 if there is none
    executable_stack: bool = False
    flushes_subnormals: bool = False
    gpu_architectures: frozenset[int] = frozenset()  # those with a cubin
    build_path: str | None = None  # the first path of the build machine that it holds
    newer_instruction: str | None = None  # an example, if it needs more than a baseline x86-64 CPU
    x86_64_level: int = 1  # the N of x86-64-vN, if a note in the file states it

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def is_extension(self) -> bool:
        if self.system == WINDOWS:
            return self.name.endswith(".pyd")
        module = self.file_name.partition(".")[0]
        if module == "__init__":
            module = PurePosixPath(self.name).parent.name
        return not self.exports.isdisjoint({f"PyInit_{module}", f"PyModExport_{module}"})

    @property
    def is_vendored(self) -> bool:
        """Whether it is where auditwheel, delvewheel and delocate put bundled libraries."""
        return PurePosixPath(self.name).parent.name.endswith((".libs", ".dylibs"))

    @property
    def built_for(self) -> str:
        return " ".join(filter(None, (self.architecture, self.libc, self.system)))

    def defines(self, symbol: str) -> bool:
        return symbol in self.exports or symbol in self.variables


def string_at(table: bytes, start: int) -> str:
    """Read a name from a table of zero-terminated strings. A very long one is cut short."""
    limit = start + _MAX_NAME_BYTES
    end = table.find(0, start, limit)
    return table[start : end if end >= 0 else limit].decode(errors="replace")
