"""What a platform tag promises: the system, its age, its CPUs, and the libraries that it has.

The lists come from the tools that repair wheels. auditwheel itself runs only on Linux, but its
policies are plain JSON, and delvewheel lists the DLLs that come with Windows.
"""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources

from delvewheel._dll_list import ignore_names

from tenure_release.archives.manylinux import architecture_of, glibc_of
from tenure_release.audit.native.binary import LINUX, MACOS, WINDOWS, Binary
from tenure_release.audit.native.pe import PYTHON_DLL

_MUSL_TAG = re.compile(r"musllinux_(\d+)_(\d+)_\w+")
_MACOS_TAG = re.compile(r"macosx_(\d+)_(\d+)_(\w+)")
_MACOS_CPUS = {
    "arm64": ("arm64",),
    "i386": ("i386",),
    "intel": ("i386", "x86_64"),
    "universal2": ("x86_64", "arm64"),
    "x86_64": ("x86_64",),
}
_WINDOWS_CPUS = {"win32": "x86", "win_amd64": "amd64", "win_arm64": "arm64"}

_C_LIBRARY = {
    "glibc": re.compile(r"ld-linux.*|ld64\.so\.[12]"),  # the policy lists the rest
    "musl": re.compile(r"(libc\.musl|ld-musl)-\w+\.so\.1"),
}
_WINDOWS_DLLS = frozenset().union(*ignore_names.values())
_WINDOWS_RUNTIME = re.compile(r"(api|ext)-ms-.*|vcruntime140(_1)?\.dll")  # Python has the second


@dataclass(frozen=True)
class LinuxPolicy:
    version: tuple[int, int]  # of the C library
    libraries: frozenset[str]
    symbol_versions: Mapping[str, list[str]]  # such as {"GLIBC": ["2.2.5", ...]}
    forbidden: Mapping[str, list[str]]  # symbols that only some builds of a library export


@dataclass(frozen=True)
class Platform:
    """One kind of machine. A tag such as universal2 names several."""

    tag: str
    system: str
    architecture: str
    version: tuple[int, int] = (0, 0)  # of macOS, or of Linux's C library
    libc: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.architecture, self.libc, self.system)))

    def runs(self, binary: Binary) -> bool:
        same = (binary.system, binary.architecture) == (self.system, self.architecture)
        return same and binary.libc in ("", self.libc)

    @property
    def policies(self) -> list[LinuxPolicy]:
        """All those for its C library and architecture, from the oldest."""
        return _policies(self.libc, self.architecture)

    @functools.cached_property
    def policy(self) -> LinuxPolicy:
        return [each for each in self.policies if each.version <= self.version][-1]

    def has_library(self, name: str) -> bool:
        if self.system == MACOS:
            return name.startswith(("/usr/lib/", "/System/"))
        if self.system == WINDOWS:
            patterns = _WINDOWS_RUNTIME, PYTHON_DLL
            return name in _WINDOWS_DLLS or any(each.fullmatch(name) for each in patterns)
        return name in self.policy.libraries or bool(_C_LIBRARY[self.libc].fullmatch(name))


def platforms_of(tag: str) -> list[Platform]:
    """Return the machines that a platform tag names, or none if the audit does not know it."""
    if tag in _WINDOWS_CPUS:
        return [Platform(tag, WINDOWS, _WINDOWS_CPUS[tag])]
    if match := _MACOS_TAG.fullmatch(tag):
        version = int(match[1]), int(match[2])
        return [
            # No Arm Mac runs anything older than macOS 11.
            Platform(tag, MACOS, cpu, max(version, (11, 0)) if cpu == "arm64" else version)
            for cpu in _MACOS_CPUS.get(match[3], ())
        ]
    if match := _MUSL_TAG.fullmatch(tag):
        linux = Platform(tag, LINUX, architecture_of(tag), (int(match[1]), int(match[2])), "musl")
    elif glibc := glibc_of(tag):
        linux = Platform(tag, LINUX, architecture_of(tag), glibc, "glibc")
    else:
        return []
    return [linux] if any(each.version <= linux.version for each in linux.policies) else []


def oldest_platforms(tags: Iterable[str]) -> list[Platform]:
    """Return the oldest of each kind of machine that the tags name. The newer ones ask no more."""
    oldest: dict[tuple[str, ...], Platform] = {}
    named = (platform for tag in sorted(tags) for platform in platforms_of(tag))
    for each in sorted(named, key=lambda platform: platform.version):
        oldest.setdefault((each.system, each.architecture, each.libc), each)
    return list(oldest.values())


@functools.cache
def _policies(libc: str, architecture: str) -> list[LinuxPolicy]:
    name = "musllinux" if libc == "musl" else "manylinux"
    text = (resources.files("auditwheel") / "policy" / f"{name}-policy.json").read_bytes()
    policies = []
    for each in json.loads(text):
        if (versions := each["symbol_versions"].get(architecture)) is not None:
            major, minor = map(int, each["name"].split("_")[1:])
            libraries = frozenset(each["lib_whitelist"])
            policies.append(LinuxPolicy((major, minor), libraries, versions, each["blacklist"]))
    return sorted(policies, key=lambda policy: policy.version)


@functools.cache
def musl_symbols() -> frozenset[str]:
    text = (resources.files(__package__) / "musl-symbols.txt").read_text(encoding="ascii")
    return frozenset(text.partition("\n")[2].split())
