"""Follows a native file's needs as each system's loader would, in the installed wheel."""

import collections
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tenure_release.audit.native.binary import LINUX, MACOS, WINDOWS, Binary
from tenure_release.audit.platforms import Platform
from tenure_release.audit.wheel import Wheel

_ORIGIN = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path)(?=/|$)")
_PYTHON_FOLDER = re.compile(r"/python3\.\d+t?/")
# macOS finds these in /usr/lib even if a file asks for them through @rpath.
_APPLE_RUNTIME = re.compile(r"/usr/lib/(swift/.*|libc\+\+.*)")


@dataclass(frozen=True)
class Load:
    """What the loader does when a program starts, or when Python opens a library."""

    platform: Platform
    binaries: Sequence[Binary]  # the file that was asked for, and then all that it brings in
    system_libraries: frozenset[str]
    missing: Sequence[tuple[Binary, str]]  # a file, and a library of its that is not found


def loads_of(wheel: Wheel, platform: Platform) -> Iterator[Load]:
    """Load each module and program, and then each library that none of them brought in."""
    loader, seen = _Loader(wheel, platform), set[Binary]()
    needed = {library_name(name) for each in loader.binaries for name in each.needed}
    for binary in sorted(loader.binaries, key=lambda each: library_name(each.name) in needed):
        if binary.is_extension or binary.is_program or binary not in seen:
            yield (load := loader.load(binary))
            seen.update(load.binaries)


def library_name(path: str) -> str:
    return posixpath.basename(path).lower()


def search_folders(wheel: Wheel, binary: Binary) -> list[str]:
    origin = posixpath.dirname(wheel.installed_path(binary.name))
    return [_expand(folder, origin) for folder in binary.search_path]


def _expand(path: str, origin: str) -> str:
    absolute = posixpath.normpath(_ORIGIN.sub(lambda _: origin, path))
    return _PYTHON_FOLDER.sub("/python/", absolute)


class _Loader:
    def __init__(self, wheel: Wheel, platform: Platform) -> None:
        self._wheel, self._platform = wheel, platform
        self.binaries = [each for each in wheel.binaries if platform.runs(each)]
        self._by_path = {self._key(wheel.installed_path(each.name)): each for each in self.binaries}
        self._by_name = {library_name(each.name): each for each in self.binaries}

    def _key(self, path: str) -> str:
        return path if self._platform.system == LINUX else path.lower()

    def load(self, first: Binary) -> Load:
        binaries, system, missing = {first: None}, set(), []
        loaded = {first.soname: first}  # a loader does not search for a name twice
        queue = collections.deque([(first, list[str]())])
        while queue:
            binary, inherited = queue.popleft()
            own = search_folders(self._wheel, binary)
            stops = binary.has_runpath and self._platform.libc == "glibc"
            folders = own if stops else list(dict.fromkeys(own + inherited))
            for name in binary.needed:
                paths = self._paths(name, first, binary, folders)
                if found := loaded.get(name) or self._find(name, paths):
                    loaded[name] = found
                    if found not in binaries:
                        binaries[found] = None
                        queue.append((found, inherited if stops else folders))
                elif self._platform.has_library(name) or any(map(_APPLE_RUNTIME.fullmatch, paths)):
                    system.add(name)
                else:
                    missing.append((binary, name))
        return Load(self._platform, list(binaries), frozenset(system), missing)

    def _paths(self, name: str, first: Binary, user: Binary, folders: list[str]) -> list[str]:
        """Return the paths at which the loader looks for a library that `user` needs."""
        home, origin = (
            posixpath.dirname(self._wheel.installed_path(each.name)) for each in (first, user)
        )
        system = self._platform.system
        if system == WINDOWS:
            return [f"{home}/{name}"]
        if name.startswith("@rpath/") if system == MACOS else "/" not in name:
            paths = [f"{folder}/{name.removeprefix('@rpath/')}" for folder in folders]
        else:
            paths = [name]
        if first.is_program:
            paths = [path.replace("@executable_path", home) for path in paths]
        return [_expand(path, origin) for path in paths]

    def _find(self, name: str, paths: list[str]) -> Binary | None:
        for path in paths:
            if found := self._by_path.get(self._key(path)):
                return found
        if self._platform.system == WINDOWS and self._wheel.finds_dlls:
            return self._by_name.get(name)
        return None
